//! The patch editor. Nothing is saved but what has been previewed, with the outcome that was shown.

mod draft;
pub(super) mod outcome;

use axum::Form;
use axum::response::{IntoResponse, Response};
use ichor_api::patch::Layer;
use ichor_api::{Reported, ResourceExt, TalosConfigPatch};
use ichor_engine::gitops::change_of;
use ichor_engine::{Error, actions};
use ichor_plan::gitops::Change;
use ichor_plan::{ObjectName, Rehearsal, patch_text};
use maud::{Markup, html};
use serde_json::{Value, json};

use self::draft::Draft;
pub(super) use self::draft::{selector_text, version};
use super::patches::{layer, target};
use crate::page::Page;
use crate::problem::Problem;
use crate::right::Right;
use crate::scope::{One, Scope, go_to};
use crate::widgets::state::{self, Tone};
use crate::widgets::{self, card, empty, facts, form, heading, message, note};
use crate::words::{fingerprint, sentence};

pub(crate) async fn blank(scope: Scope) -> Result<Page, Problem> {
    scope.require(Right::EDIT_PATCHES).await?;
    Ok(editor(&scope, None, &Draft::default(), untouched()))
}

pub(crate) async fn show(One(scope, patch): One<TalosConfigPatch>) -> Page {
    match (patch_text(&patch.spec), scope.may(Right::EDIT_PATCHES).await) {
        (Ok(text), true) => editor(&scope, Some(&patch), &Draft::of(&patch, text), untouched()),
        (text, may_edit) => {
            let spec = &patch.spec;
            let body = html! {
                (top(&scope, &patch, may_edit))
                (card("About", facts([("Layer", layer(spec)), ("For", target(spec)), ("Priority", html! { (spec.priority) })])))
                @match text {
                    Ok(text) => (widgets::to_copy("Patch", &text)),
                    Err(why) => div.card { (empty("Its text is not shown", html! { (sentence(&why.to_string())) " Edit it with kubectl, or in Git." })) },
                }
            };
            Page::live(&patch.name_any(), body)
        }
    }
}

pub(crate) async fn create(scope: Scope, Form(draft): Form<Draft>) -> Result<Response, Problem> {
    submit(&scope, None, &draft).await
}

pub(crate) async fn change(
    One(scope, patch): One<TalosConfigPatch>,
    Form(draft): Form<Draft>,
) -> Result<Response, Problem> {
    submit(&scope, Some(&patch), &draft).await
}

/// Whatever goes wrong, the text that was typed comes back.
async fn submit(scope: &Scope, stored: Option<&TalosConfigPatch>, draft: &Draft) -> Result<Response, Problem> {
    let refusal = match preview_or_save(scope, stored, draft).await {
        Ok(Some(outcome)) => return Ok(editor(scope, stored, draft, outcome).into_response()),
        Ok(None) => return go_to(&scope.url("/patches")),
        Err(problem @ (Problem::Refused(_) | Problem::Away(_))) => problem.to_string(),
        Err(problem) => return Err(problem),
    };
    let outcome = html! { div #outcome { (form::error(Some(&refusal))) } };
    Ok(editor(scope, stored, draft, outcome).refusing(true).into_response())
}

/// Returns what to show beside the editor, unless the patch has been saved.
async fn preview_or_save(
    scope: &Scope,
    stored: Option<&TalosConfigPatch>,
    draft: &Draft,
) -> Result<Option<Markup>, Problem> {
    let patch = draft.patch(&scope.name, stored)?;
    let name = patch.name_any();
    if stored.is_none() && scope.all::<TalosConfigPatch>().await?.iter().any(|other| other.name_any() == name) {
        return Err(Problem::Refused(format!("there is a patch named {name} already")));
    }
    let rehearsal = outcome::rehearse(scope, &name, Some(patch.clone())).await?;
    let digest = fingerprint(&(&name, &patch.spec, &rehearsal.previews, &rehearsal.mended));
    if !draft.is_to_be_saved() || rehearsal.has_errors() || draft.previewed != digest {
        let change = stored.map_or_else(
            || Change { old: Value::Null, new: json!(patch) },
            |it| change_of(it, |it| it.spec = patch.spec.clone()),
        );
        let is_kept = matches!(scope.desk().foresee(vec![change]).await, Err(Error::KeptInGit(_)));
        return Ok(Some(previewed(scope, &name, &rehearsal, &digest, draft.is_to_be_saved(), is_kept)));
    }
    match stored {
        Some(stored) => actions::set_patch(&scope.desk(), stored, &patch.spec).await?,
        None => actions::create(&scope.desk(), &patch).await?,
    }
    Ok(None)
}

fn untouched() -> Markup {
    html! { div #outcome { (empty("Nothing to preview yet", html! { "What an edit would do to each machine is shown here, before it can be saved." })) } }
}

fn previewed(
    scope: &Scope,
    name: &str,
    rehearsal: &Rehearsal,
    digest: &str,
    was_refused: bool,
    is_kept: bool,
) -> Markup {
    let own =
        rehearsal.findings.iter().filter(|it| !it.is_warning && it.fault.object == ObjectName::Patch(name.into()));
    let line = own.filter_map(|finding| finding.fault.position).map(|position| position.line).next();
    html! {
        div #outcome data-error-line=[line] {
            @if was_refused { (note(Tone::Warn, "Nothing was saved, since this is not the outcome that was shown.")) }
            (outcome::drawn(scope, rehearsal))
            @if !rehearsal.has_errors() {
                (form::hidden("previewed", digest))
                div.actions { button.primary #save name="action" value="save" { @if is_kept { "Show the change for Git" } @else { "Save" } } }
            }
        }
    }
}

fn top(scope: &Scope, patch: &TalosConfigPatch, may_edit: bool) -> Markup {
    let name = patch.name_any();
    let delete = html! { @if may_edit { a.button href=(scope.patch_url(&name, "/delete")) { "Delete…" } } };
    heading(
        html! { (name) (scope.git_mark(patch)) },
        html! { (state::of(patch)) (message(&patch.readiness().1)) },
        delete,
    )
}

fn editor(scope: &Scope, stored: Option<&TalosConfigPatch>, draft: &Draft, outcome: Markup) -> Page {
    let title = stored.map_or("New patch".to_owned(), ResourceExt::name_any);
    let layers = [
        (Layer::Cluster, "Every machine"),
        (Layer::Role, "One role"),
        (Layer::Selector, "Machines with labels"),
        (Layer::Machine, "One machine"),
    ];
    let roles = [("worker", "Workers"), ("controlplane", "Control planes")];
    let body = html! {
        @match stored { Some(patch) => (top(scope, patch, true)), None => (heading(&title, html! {}, html! {})) }
        form.editor #editor method="post" {
            div.card.stack {
                (form::hidden("shown", &draft.shown))
                div.inline {
                    @if stored.is_none() { (form::field("Name", "name", &draft.name, "inotify")) }
                    (form::select("For", "layer", &draft.layer, layers.map(|(layer, title)| (layer.to_string(), title))))
                    (form::select("Role", "role", &draft.role, roles.map(|(role, title)| (role.to_owned(), title))))
                    (form::field("Labels", "selector", &draft.selector, "disk=nvme, rack=a"))
                    (form::field("Machine", "machine", &draft.machine, "w-1"))
                    (form::field("Priority", "priority", &draft.priority, "0"))
                }
                div.field {
                    label for="text" { "Patch, as talosctl takes it" }
                    div.code {
                        div.gutter aria-hidden="true" {}
                        // A browser drops a line break that comes first.
                        textarea #text name="text" rows="18" wrap="off" spellcheck="false" autocapitalize="none"
                            placeholder="machine:\n  sysctls:\n    vm.swappiness: \"10\"" { "\n" (draft.text) }
                    }
                }
                div.actions {
                    button name="action" value="preview" { "Preview" }
                    label.check { input type="checkbox" name="allow_unknown" value="true" checked[draft.allow_unknown]; "Allow fields that Ichor does not know" }
                }
            }
            section.card aria-live="polite" { h2 { "What it would do" } (outcome) }
        }
    };
    Page::still(&title, body)
}
