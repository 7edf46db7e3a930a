//! The parts that pages are made of. maud escapes whatever is spliced in, and nothing here turns that off.

pub(crate) mod diff;
pub(crate) mod events;
pub(crate) mod form;
pub(crate) mod icon;
pub(crate) mod plan;
pub(crate) mod state;
pub(crate) mod timeline;

use ichor_api::ResourceExt;
use ichor_api::strategy::Window;
use ichor_plan::Opening;
use ichor_plan::gitops::Keeper;
use jiff::Timestamp;
use maud::{Markup, Render, html};
use serde_json::json;

use crate::words;

const MOST_NAMES: usize = 24;

pub(crate) fn cluster_url(namespace: &str, name: &str) -> String {
    format!("/clusters/{namespace}/{name}")
}

/// The pairs that have a value, as a URL's query.
pub(crate) fn query(pairs: &[(&str, &str)]) -> String {
    let given = pairs.iter().filter(|(_, value)| !value.is_empty());
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
}

pub(crate) fn heading(title: impl Render, lead: Markup, actions: Markup) -> Markup {
    html! {
        div.heading {
            div { h1 { (title) } div.lead { (lead) } }
            div.actions { (actions) }
        }
    }
}

pub(crate) fn card(title: &str, body: Markup) -> Markup {
    let id: String = title.split(|it: char| !it.is_ascii_alphanumeric()).collect::<Vec<_>>().join("-").to_lowercase();
    html! { section.card id=(id) { h2 { (title) } (body) } }
}

pub(crate) fn notice_page(title: &str, body: Markup) -> Markup {
    html! { div.notice-page { img src="/assets/icon.svg" alt="" width="40" height="40"; h1 { (title) } (body) } }
}

pub(crate) fn empty(title: &str, advice: Markup) -> Markup {
    html! { div.empty { strong { (title) } p { (advice) } } }
}

pub(crate) fn loading(what: &str) -> Markup {
    html! { p.loading aria-busy="true" { (what) "…" } }
}

pub(crate) fn note(tone: state::Tone, body: impl Render) -> Markup {
    html! { div.note.(tone.class()) { (body) } }
}

/// Says that something could not be had, in the place where it would be.
pub(crate) fn unavailable(why: &str) -> Markup {
    html! { p.quiet { "Not available: " (why.trim_end_matches('.')) "." } }
}

/// Those that have a value.
pub(crate) fn facts<'a>(all: impl IntoIterator<Item = (&'a str, Markup)>) -> Markup {
    html! {
        dl.facts { @for (name, value) in all { @if !value.0.is_empty() { div { dt { (name) } dd { (value) } } } } }
    }
}

/// Each row has an id, by which it is followed through live updates.
pub(crate) fn table<const N: usize>(
    columns: [&str; N],
    rows: impl IntoIterator<Item = (String, [Markup; N])>,
) -> Markup {
    table_under(columns, |column| html! { th scope="col" { (column) } }, rows)
}

pub(crate) fn table_under<const N: usize>(
    columns: [&str; N],
    head: impl Fn(&str) -> Markup,
    rows: impl IntoIterator<Item = (String, [Markup; N])>,
) -> Markup {
    html! {
        table {
            thead { tr { @for column in columns { (head(column)) } } }
            tbody {
                @for (id, cells) in rows {
                    tr id=(id) { @for (column, cell) in columns.iter().zip(cells) { td data-label=(column) { (cell) } } }
                }
            }
        }
    }
}

pub(crate) fn text(value: Option<impl Render>) -> Markup {
    html! { @if let Some(value) = value { (value) } }
}

pub(crate) fn code(value: &str) -> Markup {
    html! { @if !value.is_empty() { code { (value) } } }
}

/// As a status has it, since it may begin with a name or end with a command.
pub(crate) fn message(text: &str) -> Markup {
    html! { span.message { (text) } }
}

/// The same without what it advises to type, where there is a button for that.
pub(crate) fn gist(text: &str) -> Markup {
    message(&words::without_commands(text))
}

pub(crate) fn when(time: Timestamp) -> Markup {
    let exact = format!("{time:.0}");
    html! { time datetime=(exact) title=(exact) { (words::relative(time, Timestamp::now())) } }
}

pub(crate) fn date(time: Timestamp) -> Markup {
    html! { time datetime=(format!("{time:.0}")) { (time.strftime("%-d %b %Y, %H:%M UTC").to_string()) } }
}

/// When the next batch may start.
pub(crate) fn window(windows: &[Window]) -> Markup {
    match ichor_plan::opening(windows, Timestamp::now()) {
        Ok(Opening::Always) => html! { "any time" },
        Ok(Opening::Open) => html! { "open now" },
        Ok(Opening::Closed(Some(opens))) => html! { "opens " (when(opens)) ", on " (date(opens)) },
        Ok(Opening::Closed(None)) => html! { "never opens" },
        Err(why) => html! { (why) },
    }
}

/// Many names, with all but the first few folded away.
pub(crate) fn names(all: &[String], url: impl Fn(&str) -> String) -> Markup {
    let chips = |names: &[String]| html! { div.chips { @for name in names { a.chip href=(url(name)) { (name) } } } };
    let (first, rest) = all.split_at(all.len().min(MOST_NAMES));
    html! { (chips(first)) @if !rest.is_empty() { details { summary { (rest.len()) " more" } (chips(rest)) } } }
}

pub(crate) fn to_copy(title: &str, text: &str) -> Markup {
    html! {
        figure.copy {
            figcaption { (title) button type="button" data-copy { "Copy" } }
            pre { (text) }
        }
    }
}

/// Marks an object that Flux or Argo CD applies.
pub(crate) fn git_mark<K: kube::Resource<DynamicType = ()>>(object: &K) -> Markup {
    git_mark_or(object, None)
}

/// The same, with who keeps it if neither does.
pub(crate) fn git_mark_or<K: kube::Resource<DynamicType = ()>>(object: &K, otherwise: Option<Keeper>) -> Markup {
    let keeper = ichor_plan::gitops::owner(&json!({"kind": K::kind(&()), "metadata": object.meta()})).or(otherwise);
    html! {
        @if let Some(keeper) = keeper {
            " " span.git title={(object.name_any()) " " (keeper.to_string())} { (icon::git()) "Git" }
        }
    }
}
