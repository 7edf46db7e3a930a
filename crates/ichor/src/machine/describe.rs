//! `ichor machine describe`

use anyhow::Result;
use ichor_api::condition::Condition;
use ichor_api::{ResourceExt, TalosMachine};
use ichor_engine::kubernetes::{Happening, events_of};

use super::inspect;
use crate::connection::Connection;
use crate::output::{self, Output, optional};

const RECENT_EVENTS: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The TalosMachine.
    name: String,
    #[command(flatten)]
    output: Output,
}

pub(crate) async fn run(args: Args, connection: &Connection) -> Result<()> {
    let machine: TalosMachine = connection.get(&connection.api().await?, &args.name).await?;
    let events = recent_events(connection, &machine).await?;
    args.output.print(&machine, || {
        let status = machine.status.clone().unwrap_or_default();
        let mut sections = vec![summary(&machine), condition_table(&status.conditions.0)];
        if let Some(hardware) = status.hardware.as_ref().filter(|_| status.applied.is_none()) {
            sections.extend([inspect::disk_table(&hardware.disks), inspect::link_table(&hardware.links)]);
        }
        sections.extend(status.pending.as_ref().map(|_| format!("Pending change\n{}", change(&machine))));
        sections.push(events);
        sections.join("\n")
    })
}

/// A table of an object's recent events.
pub(crate) async fn recent_events(connection: &Connection, object: &impl ResourceExt) -> Result<String> {
    let (namespace, uid) = (&connection.namespace, object.uid().unwrap_or_default());
    // Reading events is a right of its own, and the rest is worth showing without them.
    let events = events_of(connection.client().await?, Some(namespace), &uid).await;
    Ok(events.map_or_else(|error| ichor_engine::describe(&error), event_table))
}

/// The machine's pending change, indented to stand under a heading.
pub(crate) fn change(machine: &TalosMachine) -> String {
    let Some(pending) = machine.status.as_ref().and_then(|status| status.pending.as_ref()) else {
        return String::new();
    };
    let stakes = ichor_plan::consent::at_stake(machine);
    let lines: String = pending.paths.iter().chain(&stakes).map(|line| format!("  {line}\n")).collect();
    format!("  plan {}, impact {}\n{lines}", pending.plan, pending.impact)
}

fn summary(machine: &TalosMachine) -> String {
    let (spec, status) = (&machine.spec, machine.status.clone().unwrap_or_default());
    let labels: Vec<_> = spec.node_labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let rows = [
        ("Machine", machine.name_any()),
        ("Cluster", spec.cluster_ref.name.clone()),
        ("Endpoint", machine.address().to_owned()),
        ("Approval", spec.approval_state.to_string()),
        ("Role", optional(spec.role)),
        ("Node", optional(status.node_name)),
        ("Node labels", labels.join(", ")),
        ("Talos", optional(status.talos_version)),
        ("Identity", optional(spec.identity.as_ref().or(status.identity.as_ref()))),
        ("Model", optional(status.hardware.as_ref().map(|hardware| &hardware.model))),
        ("Rule", optional(spec.defaults_rule.as_ref())),
        ("Install disk", optional(spec.install.disk.as_ref())),
        ("Patches", optional(status.applied.map(|applied| applied.patches.join(", ")))),
    ];
    output::table(rows.map(|(label, value)| [label.to_owned(), value]))
}

fn condition_table(conditions: &[Condition]) -> String {
    let row = |condition: &Condition| {
        let Condition { r#type, status, reason, message, last_transition_time, .. } = condition.clone();
        [r#type, status.to_string(), last_transition_time.to_string(), reason, message]
    };
    output::headed(["CONDITION", "STATUS", "SINCE", "REASON", "MESSAGE"], conditions.iter().map(row))
}

fn event_table(mut events: Vec<Happening>) -> String {
    let row = |Happening { at, is_warning, reason, message }| {
        [format!("{at:.0}"), if is_warning { "Warning" } else { "Normal" }.into(), reason, message]
    };
    let recent = events.split_off(events.len().saturating_sub(RECENT_EVENTS));
    output::headed(["EVENT", "TYPE", "REASON", "MESSAGE"], recent.into_iter().map(row))
}
