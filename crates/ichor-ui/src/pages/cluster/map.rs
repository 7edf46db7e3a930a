//! The machines, laid out by zone and role.

use std::collections::BTreeMap;

use ichor_api::machine::{ApprovalState, Role};
use ichor_api::{ResourceExt, TalosCluster};
use maud::{Markup, html};

use crate::pages::attention::Survey;
use crate::scope::Scope;
use crate::widgets::empty;
use crate::widgets::state::Tone;

/// Beyond this many, a machine is a dot.
const MOST_TILES: usize = 48;

/// The label by which the cluster's machines are spread.
pub(crate) fn zone_key(cluster: &TalosCluster) -> &str {
    cluster.spec.upgrade_strategy.topology_key.as_deref().unwrap_or("topology.kubernetes.io/zone")
}

pub(super) fn by_zone(scope: &Scope, survey: &Survey) -> Markup {
    let mut zones = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for machine in &survey.machines {
        let group = match (machine.spec.approval_state, machine.spec.role) {
            (ApprovalState::Rejected, _) => continue,
            (ApprovalState::Approved, Some(Role::ControlPlane)) => (0, "Control planes"),
            (ApprovalState::Approved, _) => (1, "Workers"),
            (ApprovalState::Pending, _) => (2, "Awaiting approval"),
        };
        let zone = machine.spec.node_labels.get(zone_key(&scope.cluster));
        zones.entry((zone.is_none(), zone)).or_default().entry(group).or_default().push(machine);
    }
    let (has_zones, is_dense) = (zones.keys().any(|(_, zone)| zone.is_some()), survey.machines.len() > MOST_TILES);
    html! {
        @if zones.is_empty() { (empty("No machine yet", html! { a href=(scope.url("/machines")) { "Add one" } })) }
        div.map {
            @for ((_, zone), groups) in zones {
                div.zone[has_zones] {
                    @if has_zones { h3 { (zone.map_or("No zone", String::as_str)) } }
                    @for ((_, title), members) in groups {
                        p.label { (title) }
                        div.tiles.dense[is_dense] { @for machine in members { (tile(scope, machine.name_any(), survey.standing(machine), is_dense)) } }
                    }
                }
            }
        }
    }
}

fn tile(scope: &Scope, name: String, (tone, state): (Tone, String), is_dense: bool) -> Markup {
    let label = is_dense.then(|| format!("{name}: {state}"));
    html! {
        a.tile.(tone.class()) id={"tile-" (name)} href=(scope.machine_url(&name, "")) title=[label] {
            @if !is_dense { strong { (name) } small { (state) } }
        }
    }
}
