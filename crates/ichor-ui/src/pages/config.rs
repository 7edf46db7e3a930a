//! A machine's wanted config, value by value, with the layer that each comes from.

use axum::extract::Query;
use ichor_api::{ResourceExt, TalosMachine};
use ichor_plan::{Censor, Explained, Setting};
use maud::{Markup, html};
use serde::Deserialize;

use super::machine::header;
use crate::page::Page;
use crate::problem::Problem;
use crate::right::Right;
use crate::scope::{One, Scope};
use crate::widgets::{self, diff, empty, form};

/// The heading of the values that are in no section.
const TOP: &str = "Config";
const LAYERS: [&str; 6] = ["base", "system", "cluster", "role", "selector", "machine"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct View {
    q: String,
    layer: String,
}

pub(crate) async fn show(One(scope, machine): One<TalosMachine>, Query(view): Query<View>) -> Result<Page, Problem> {
    let inputs = scope.inputs_for(Right::LIVE, &machine).await?;
    let config = match ichor_plan::explain(&inputs, &machine).and_then(|all| Ok((all, diff::censor(&inputs)?))) {
        Ok((all, censor)) => values(&scope, cleaned(all, &censor), &view),
        Err(fault) => {
            html! { div.card { (empty("No config can be rendered for it", widgets::message(&fault.to_string()))) } }
        }
    };
    let body = html! { (header(&scope, &machine, "/config").await) (config) };
    Ok(Page::live(&format!("Config of {}", machine.name_any()), body))
}

/// Before anything is searched, or a search would tell what a mask hides.
fn cleaned(mut all: Vec<Explained>, censor: &Censor) -> Vec<Explained> {
    all.retain(|it| !it.is_from_bundle);
    for Explained { path, effective, overrode, .. } in &mut all {
        let values = overrode.iter_mut().chain([effective]).filter_map(|setting| setting.value.as_mut());
        values.chain([path]).for_each(|text| *text = censor.clean_own(text));
    }
    all
}

fn values(scope: &Scope, all: Vec<Explained>, View { q, layer }: &View) -> Markup {
    let wanted = q.trim().to_lowercase();
    let has_text = |it: &&Explained| {
        [Some(&it.path), it.effective.value.as_ref()].iter().flatten().any(|text| text.to_lowercase().contains(&wanted))
    };
    let found: Vec<_> = all.iter().filter(has_text).collect();
    let mut shown: Vec<_> = found.iter().filter(|it| layer.is_empty() || it.effective.layer == *layer).collect();
    shown.sort_by_key(|it| document(&it.path).0 == TOP);
    let filter = |name: &str, title: &str| {
        let count = found.iter().filter(|it| name.is_empty() || it.effective.layer == name).count();
        html! {
            a.chip data-layer=[(!name.is_empty()).then_some(name)] href={"?" (widgets::query(&[("q", q), ("layer", name)]))}
                aria-current=[(name == layer).then_some("true")] { (title) " " small { (count) } }
        }
    };
    html! {
        div.toolbar {
            nav.chips aria-label="Layers" { (filter("", "all")) @for name in LAYERS { (filter(name, name)) } }
            (form::search("Search the config", q, &[("layer", layer)]))
        }
        @if shown.is_empty() { div.card { (empty("No value matches", html! { "Paths and values are searched." })) } }
        @for run in shown.chunk_by(|a, b| document(&a.path).0 == document(&b.path).0) {
            section.card.flush.config {
                h2 { code { (document(&run[0].path).0) } }
                @for it in run { (value(scope, it)) }
            }
        }
        p.quiet { "The cluster's keys are left out, and whatever is secret is masked." }
    }
}

/// The first segment of a path, and the rest. A name in brackets may hold dots.
fn document(path: &str) -> (&str, &str) {
    let mut depth = 0;
    let dot = path.find(|letter| {
        depth += i32::from(letter == '[') - i32::from(letter == ']');
        letter == '.' && depth == 0
    });
    dot.map_or((TOP, path), |dot| (&path[..dot], &path[dot + 1..]))
}

fn value(scope: &Scope, Explained { path, effective, overrode, .. }: &Explained) -> Markup {
    html! {
        div.setting data-layer=(effective.layer) {
            code.path { (document(path).1) }
            div.value {
                @match &effective.value { Some(value) => code { (value) }, None => em { "removed" } }
                @for old in overrode {
                    small { "was " code { (old.value.as_deref().unwrap_or("removed")) } " by " (source(scope, old)) }
                }
            }
            span.source { (source(scope, effective)) }
        }
    }
}

fn source(scope: &Scope, Setting { layer, object, .. }: &Setting) -> Markup {
    match object.as_deref().and_then(|object| object.split_once('/')) {
        Some(("TalosConfigPatch", name)) => {
            html! { a href=(scope.patch_url(name, "")) { (layer) ": " (name) } }
        }
        Some((kind, _)) => html! { (layer) ": " (kind) },
        None => html! { (layer) },
    }
}
