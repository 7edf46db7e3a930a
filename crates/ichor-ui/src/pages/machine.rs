//! One machine.

mod hardware;
mod sight;

use ichor_api::machine::{ApprovalState, Impact, MachineStatus};
use ichor_api::{Reported, ResourceExt, TalosMachine};
use ichor_plan::{Service, awaiting_approval};
use maud::{Markup, html};

pub(crate) use self::sight::Sight;
pub(super) use self::sight::{differences_now, service_names};
use crate::page::Page;
use crate::problem::Problem;
use crate::right::Right;
use crate::scope::{One, Scope};
use crate::widgets::state::{self, Tone, badge};
use crate::widgets::{self, card, code, diff, events, facts, form, gist, heading, loading, text, unavailable};

pub(crate) async fn show(One(scope, machine): One<TalosMachine>) -> Result<Page, Problem> {
    let (name, status) = (machine.name_any(), machine.status.clone().unwrap_or_default());
    let is_member = machine.spec.approval_state == ApprovalState::Approved;
    let glimpse = if is_member { sight::of(&scope, &machine).await } else { None };
    let sight = glimpse.as_deref().and_then(|glimpse| glimpse.as_ref().ok());
    let happenings = events::of(&scope.visit, machine.metadata.clone()).await;

    let body = html! {
        (header(&scope, &machine, "").await)
        (changes(&scope, &machine, sight).await)
        div.columns {
            div {
                @if !status.conditions.0.is_empty() { (card("Conditions", state::conditions(&status.conditions))) }
                @if let Some(inventory) = sight.and_then(|sight| sight.inventory.as_ref()).or(status.hardware.as_ref()) {
                    (hardware::cards(inventory))
                }
                (events::card(&happenings))
            }
            div {
                (card("About", about(&scope, &machine, &status)))
                @if is_member {
                    (card("Services", match glimpse.as_deref() {
                        None => loading("Asking the machine"),
                        Some(Err(why)) => unavailable(why),
                        Some(Ok(sight)) => services(&scope, &name, &sight.services),
                    }))
                }
            }
        }
    };
    Ok(Page::live(&name, body))
}

/// The top of each of a machine's pages. `here` is the path of that page below the machine's.
pub(super) async fn header(scope: &Scope, machine: &TalosMachine, here: &str) -> Markup {
    let name = machine.name_any();
    let lead = html! { (state::of_machine(machine)) (gist(&machine.readiness().1)) };
    let tabs = [("Summary", ""), ("Config", "/config"), ("Logs", "/logs")];
    html! {
        (heading(html! { (name) (scope.git_mark(machine)) }, lead, actions(scope, machine).await))
        nav.tabs aria-label="Machine" {
            @for (title, path) in tabs {
                a href=(scope.machine_url(&name, path)) aria-current=[(path == here).then_some("page")] { (title) }
            }
        }
    }
}

async fn actions(scope: &Scope, machine: &TalosMachine) -> Markup {
    let (may_edit, may_operate) = futures::join!(scope.may(Right::EDIT_MACHINES), scope.may(Right::OPERATE));
    let (state, url) = (machine.spec.approval_state, |below| scope.machine_url(&machine.name_any(), below));
    let may_operate = may_operate && state == ApprovalState::Approved;
    html! {
        @if may_edit && state != ApprovalState::Approved { a.button.primary href=(url("/approve")) { "Approve" } }
        @if may_operate { (form::post(&url("/request"), "Reboot…", &[("type", "reboot")])) }
        @if may_edit || may_operate {
            details.menu #more {
                summary.button { "More" }
                div {
                    @if may_operate {
                        (form::post(&url("/request"), "Restart the kubelet…", &[("type", "serviceRestart"), ("service", "kubelet")]))
                        (form::post(&url("/request"), "Shut down…", &[("type", "shutdown")]))
                        (form::post(&url("/request"), "Reset…", &[("type", "reset")]))
                    }
                    @if may_edit {
                        @if state != ApprovalState::Rejected { a href=(url("/reject")) { "Reject…" } }
                        a href=(url("/delete")) { "Delete…" }
                    }
                }
            }
        }
    }
}

/// The status says whether there is a difference, and the machine says what it is.
async fn changes(scope: &Scope, machine: &TalosMachine, sight: Option<&Sight>) -> Markup {
    let Some(status) = &machine.status else { return html! {} };
    let (title, about, paths) = match (&status.drift, &status.pending) {
        (Some(drift), _) => ("Drift", "This machine was edited by hand. Putting it back would do this:", &drift.paths),
        (None, Some(pending)) if pending.impact == Impact::Install => {
            ("Pending install", "Talos is to be installed on this machine.", &pending.paths)
        }
        (None, Some(pending)) => ("Pending change", "The objects ask for this change:", &pending.paths),
        (None, None) => return html! {},
    };
    let may_release = awaiting_approval(machine).is_some() && scope.may(Right::EDIT_MACHINES).await;
    let body = html! {
        p.quiet { (about) }
        @match sight.filter(|sight| !sight.differences.is_empty()) {
            Some(sight) => (diff::deltas(&sight.differences)),
            None => (diff::paths(paths)),
        }
        @if may_release { a.button.primary href=(scope.machine_url(&machine.name_any(), "/release")) { "Review and apply" } }
    };
    card(title, body)
}

fn about(scope: &Scope, machine: &TalosMachine, status: &MachineStatus) -> Markup {
    let (spec, some_code) = (&machine.spec, |value: &Option<String>| code(value.as_deref().unwrap_or_default()));
    let identity = spec.identity.as_ref().or(status.identity.as_ref()).cloned().unwrap_or_default();
    let patches = status.applied.as_ref().map_or(&[][..], |applied| &applied.patches);
    facts([
        ("Role", html! { (state::role(spec.role)) }),
        ("Address", code(machine.address())),
        ("Host name", text(spec.hostname.as_ref())),
        ("Node", text(status.node_name.as_ref().filter(|node| spec.hostname.as_ref() != Some(node)))),
        ("Talos", some_code(&status.talos_version)),
        ("Kubernetes", some_code(&status.kubernetes_version)),
        ("Extensions", html! { (status.extensions.join(", ")) }),
        ("Labels", html! { @for (key, value) in &spec.node_labels { code.line { (key) wbr; "=" (value) } } }),
        ("Patches", html! { @if !patches.is_empty() { (widgets::names(patches, |name| scope.patch_url(name, ""))) } }),
        ("Serial", code(&identity.serial)),
        ("UUID", code(&identity.uuid)),
    ])
}

fn services(scope: &Scope, machine: &str, all: &[Service]) -> Markup {
    html! {
        @if all.is_empty() { p.quiet { "It has no config yet, and so no services." } }
        ul.rows {
            @for service in all {
                li {
                    a href=(scope.machine_url(machine, &format!("/logs?{}", widgets::query(&[("service", &service.id)])))) { (service.id) }
                    @match (service.running, service.healthy) {
                        (false, _) => (badge(Tone::Idle, "Stopped")),
                        (true, Some(false)) => (badge(Tone::Bad, "Unhealthy")),
                        (true, Some(true)) => (badge(Tone::Good, "Healthy")),
                        (true, None) => (badge(Tone::Good, "Running")),
                    }
                }
            }
        }
    }
}
