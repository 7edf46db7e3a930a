//! A cluster's operations, the open ones first.

use std::cmp::Reverse;

use ichor_api::{Reported, ResourceExt, TalosOperation};
use jiff::Timestamp;
use maud::{Markup, html};

use super::tuppr;
use crate::page::Page;
use crate::problem::Problem;
use crate::right::Right;
use crate::scope::Scope;
use crate::widgets::{self, empty, gist, heading, state, table, text, when};
use crate::words::spaced;

pub(crate) async fn list(scope: Scope) -> Result<Page, Problem> {
    let (operations, upgrades, may_edit) =
        futures::join!(scope.all::<TalosOperation>(), tuppr::all(&scope.visit), scope.may(Right::EDIT_CLUSTER));
    let mut operations = operations?;
    operations.sort_by_key(|operation| (operation.phase().is_over(), Reverse(operation.creation_timestamp())));
    let row = |operation: &TalosOperation| {
        let name = operation.name_any();
        let link = html! { a href=(scope.operation_url(&name, "")) { (title(operation)) } small { (name) } };
        let created = operation.creation_timestamp().and_then(|time| Timestamp::from_second(time.0.as_second()).ok());
        let cells = [link, state::of_phase(operation.phase()), gist(&operation.readiness().1), text(created.map(when))];
        (format!("operation-{name}"), cells)
    };
    let upgrade = html! { @if may_edit { a.button.primary href=(scope.url("/upgrade")) { "Upgrade" } } };
    let body = html! {
        (heading("Operations", lead(&scope), upgrade))
        div.card.flush {
            @if operations.is_empty() { (empty("No operation yet", html! { "Upgrades, reboots and rollouts that disturb machines are listed here." })) }
            @else { (table(["Operation", "Phase", "State", "Created"], operations.iter().map(row))) }
        }
        (tuppr::card(&upgrades))
    };
    Ok(Page::live("Operations", body))
}

fn lead(scope: &Scope) -> Markup {
    html! { span { "Maintenance window: " (widgets::window(&scope.cluster.spec.upgrade_strategy.windows)) } }
}

/// Such as `Reboot of w-1`.
pub(super) fn title(operation: &TalosOperation) -> String {
    let what = spaced(&operation.spec.r#type.to_string());
    let last_hop = operation.plan().and_then(|plan| plan.hops.last());
    match (&operation.spec.machines[..], last_hop) {
        ([one], _) => format!("{what} of {one}"),
        (_, Some(hop)) => format!("{what} to {} {}", spaced(&hop.of.to_string()), hop.version),
        _ => what,
    }
}
