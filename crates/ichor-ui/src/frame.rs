//! What surrounds every page.

use maud::{DOCTYPE, Markup, html};

use crate::page::Page;
use crate::sign_in::Session;
use crate::widgets::{self, icon};

/// A title, a path below the cluster's, and what else belongs there.
const SECTIONS: [(&str, &str, &str); 5] = [
    ("Overview", "", "suspension"),
    ("Machines", "machines", "release"),
    ("Patches", "patches", "new-patch"),
    ("Operations", "operations", "upgrade"),
    ("Backups", "backups", "backups"),
];

pub(crate) fn around(page: &Page, path: &str, session: Option<&Session>) -> Markup {
    let segments: Vec<_> = path.split('/').skip(1).collect();
    let cluster = match segments[..] {
        ["clusters", namespace, name, ref rest @ ..] if session.is_some() => Some((namespace, name, rest.first())),
        _ => None,
    };
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (page.title) @if let Some((_, name, Some(_))) = cluster { " · " (name) } " · Ichor" }
                link rel="icon" href="/assets/icon.svg" type="image/svg+xml";
                @for sheet in ["base", "widgets", "pages"] { link rel="stylesheet" href={"/assets/" (sheet) ".css"}; }
                script src="/assets/theme.js" {}
                script type="module" src="/assets/app.js" {}
            }
            body {
                header.top {
                    a.skip href="#main" { "Skip to the content" }
                    div.bar {
                        a.brand href="/" { img src="/assets/icon.svg" alt="" width="22" height="22"; "Ichor" }
                        @if let Some((namespace, name, _)) = cluster {
                            a.crumb href=(widgets::cluster_url(namespace, name)) title={"in namespace " (namespace)} { (name) }
                        }
                        (tools(session))
                    }
                    @if let Some((namespace, name, section)) = cluster {
                        (sections(&widgets::cluster_url(namespace, name), section.unwrap_or(&"")))
                    }
                    div #connection role="status" {}
                }
                main #main tabindex="-1" data-live[page.is_live] { (page.body) }
            }
        }
    }
}

fn tools(session: Option<&Session>) -> Markup {
    html! {
        div.tools {
            span #pulse hidden { "Live" }
            button.plain #theme type="button" aria-label="Switch between light and dark" { (icon::theme()) }
            @if let Some(session) = session {
                @if let Some(person) = &session.person { span.person { (person) } }
                form method="post" action="/logout" { button.plain { "Sign out" } }
            }
        }
    }
}

fn sections(base: &str, current: &str) -> Markup {
    html! {
        nav.sections aria-label="Cluster" {
            @for (title, path, also) in SECTIONS {
                @let here = [path, also].contains(&current).then_some("page");
                a href={(base) @if !path.is_empty() { "/" (path) }} aria-current=[here] { (title) }
            }
        }
    }
}
