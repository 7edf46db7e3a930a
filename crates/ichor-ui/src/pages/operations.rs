//! A cluster's operations, the open ones first.

use std::cmp::Reverse;

use axum::extract::Query;
use ichor_api::operation::Software;
use ichor_api::{Reported, ResourceExt, TalosOperation};
use jiff::Timestamp;
use maud::{Markup, html};
use serde::Deserialize;

use super::tuppr;
use crate::page::Page;
use crate::problem::Problem;
use crate::right::Right;
use crate::scope::Scope;
use crate::widgets::{self, empty, gist, heading, loading, state, table, text, when};
use crate::words::spaced;

#[derive(Deserialize)]
pub(crate) struct View {
    /// The operation that the operator is about to propose.
    awaited: Option<String>,
}

pub(crate) async fn list(scope: Scope, Query(View { awaited }): Query<View>) -> Result<Page, Problem> {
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
    let is_awaited =
        awaited.is_some_and(|name| operations.iter().all(|it| it.name_any() != name && it.phase().is_over()));
    let upgrade = html! { @if may_edit { a.button.primary href=(scope.url("/upgrade")) { "Upgrade" } } };
    let body = html! {
        (heading("Operations", lead(&scope), upgrade))
        @if is_awaited { div.card { (loading("Waiting for the operator to take up the upgrade")) } }
        div.card.flush hidden[is_awaited && operations.is_empty()] {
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
    let hops = operation.plan().map_or(&[][..], |plan| &plan.hops);
    let goals = [Software::Talos, Software::Kubernetes].map(|of| hops.iter().rfind(|hop| hop.of == of));
    let goals: Vec<_> =
        goals.iter().flatten().map(|hop| format!("{} {}", spaced(&hop.of.to_string()), hop.version)).collect();
    match &operation.spec.machines[..] {
        [one] => format!("{what} of {one}"),
        _ if goals.is_empty() => what,
        _ => format!("{what} to {}", goals.join(" and ")),
    }
}
