//! One operation: its plan, where each machine stands, and what it waits for.

use ichor_api::operation::{Gate, Phase};
use ichor_api::{Reported, ResourceExt, TalosOperation};
use maud::{Markup, html};

use super::operations::title;
use crate::page::Page;
use crate::right::Right;
use crate::scope::{One, Scope};
use crate::widgets::timeline::Timeline;
use crate::widgets::{self, card, code, date, events, facts, form, gist, heading, plan, state, text};
use crate::words::spaced;

pub(crate) async fn show(One(scope, operation): One<TalosOperation>) -> Page {
    let (title, status) = (title(&operation), operation.status.clone().unwrap_or_default());
    let happenings = events::of(&scope.visit, operation.metadata.clone()).await;
    let planned = status.plan.iter().flat_map(|plan| &plan.machines).map(|machine| machine.name.as_str());
    let timeline = Timeline {
        machines: planned.collect(),
        run: status.run.as_ref(),
        is_complete: status.phase == Phase::Completed,
        happenings: happenings.as_deref().unwrap_or_default(),
    };
    let skipped: Vec<_> = operation.spec.skip_gates.iter().map(|gate: &Gate| spaced(&gate.to_string())).collect();
    let about = facts([
        ("Name", code(&operation.name_any())),
        ("Started", text(status.run.as_ref().and_then(|run| run.started_at).map(date))),
        ("Ended", text(status.ended_at.map(date))),
        (
            "Maintenance window",
            html! { @if !status.phase.is_over() { (widgets::window(&scope.cluster.spec.upgrade_strategy.windows)) } },
        ),
        ("Skips", html! { (skipped.join(", ")) }),
    ]);

    let lead = html! { (state::of_phase(status.phase)) (gist(&operation.readiness().1)) };
    let body = html! {
        (heading(&title, lead, controls(&scope, &operation).await))
        div.columns {
            div {
                (card("Timeline", timeline.drawn(|name| Some(scope.machine_url(name, "")))))
                (events::card(&happenings))
            }
            div {
                @if let Some(it) = &status.plan { (card("Plan", plan::outline(it, status.run.as_ref()))) }
                (card("About", about))
            }
        }
    };
    Page::live(&title, body)
}

async fn controls(scope: &Scope, operation: &TalosOperation) -> Markup {
    let (phase, url) = (operation.phase(), |below| scope.operation_url(&operation.name_any(), below));
    if phase.is_over() || !scope.may(Right::OPERATE).await {
        return html! {};
    }
    html! {
        a.button href=(url("/abort")) { "Abort…" }
        @match phase {
            Phase::Pending => a.button.primary href=(url("/approve")) { "Review and approve" },
            Phase::Running => (form::post(&url("/pause"), "Pause", &[])),
            _ => (form::post(&url("/resume"), if operation.has_halted() { "Try again" } else { "Resume" }, &[])),
        }
    }
}
