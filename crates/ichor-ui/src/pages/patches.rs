//! A cluster's patches, in the order in which they apply.

use axum::Form;
use axum::response::Response;
use ichor_api::patch::PatchSpec;
use ichor_api::{Reported, ResourceExt, TalosConfigPatch};
use ichor_engine::actions;
use maud::{Markup, html};

use super::patch::{outcome, selector_text, version};
use crate::page::Page;
use crate::problem::Problem;
use crate::right::Right;
use crate::scope::{One, Scope, go_to};
use crate::widgets::form::{Answer, Question};
use crate::widgets::state::{self, Tone};
use crate::widgets::{self, code, empty, gist, heading, table};

pub(crate) async fn list(scope: Scope) -> Result<Page, Problem> {
    let mut patches = scope.all::<TalosConfigPatch>().await?;
    patches.sort_by_key(|patch| (patch.spec.layer, patch.spec.priority, patch.name_any()));
    let row = |patch: &TalosConfigPatch| {
        let name = patch.name_any();
        let link = html! { a href=(scope.patch_url(&name, "")) { (name) } (widgets::git_mark(patch)) };
        let applied = html! { @if let Some(status) = &patch.status { (status.applied) " of " (status.targeted) } };
        let standing = html! { (state::of(patch)) @if Tone::of(patch) != Tone::Good { (gist(&patch.readiness().1)) } };
        let cells = [link, layer(&patch.spec), target(&patch.spec), html! { (patch.spec.priority) }, applied, standing];
        (format!("patch-{name}"), cells)
    };
    let new = html! { @if scope.may(Right::EDIT_PATCHES).await { a.button.primary href=(scope.url("/new-patch")) { "New patch" } } };
    let body = html! {
        (heading("Patches", html! { "They apply from top to bottom, so the last one wins." }, new))
        div.card.flush {
            @if patches.is_empty() { (empty("No patch yet", html! { "A patch changes the Talos config of some or all machines." })) }
            @else { (table(["Name", "Layer", "For", "Priority", "Applied", "State"], patches.iter().map(row))) }
        }
    };
    Ok(Page::live("Patches", body))
}

pub(super) fn layer(spec: &PatchSpec) -> Markup {
    html! { span.chip data-layer=(spec.layer.to_string()) { (spec.layer.to_string()) } }
}

pub(super) fn target(PatchSpec { target, .. }: &PatchSpec) -> Markup {
    match (target.role, &target.label_selector, &target.machine_ref) {
        (Some(role), ..) => html! { (state::role(Some(role))) "s" },
        (_, Some(selector), _) => code(&selector_text(selector)),
        (.., Some(machine)) => html! { (machine.name) },
        _ => html! { "Every machine" },
    }
}

pub(crate) async fn ask_to_delete(One(scope, patch): One<TalosConfigPatch>) -> Result<Page, Problem> {
    let name = patch.name_any();
    let consequences = html! {
        (outcome::drawn(&scope, &outcome::rehearse(&scope, &name, None).await?))
        p.quiet { "What a deletion changes on a machine awaits approval there." }
    };
    let (title, back) = (format!("Delete {name}"), scope.patch_url(&name, ""));
    Ok(Question { title: &title, to_type: Some(&name), shown: &version(&patch), button: "Delete", back: &back }
        .page(consequences))
}

pub(crate) async fn delete(
    One(scope, patch): One<TalosConfigPatch>,
    Form(answer): Form<Answer>,
) -> Result<Response, Problem> {
    answer.check(&patch.name_any(), &version(&patch))?;
    actions::delete_patch(&scope.desk(), &patch).await?;
    go_to(&scope.url("/patches"))
}
