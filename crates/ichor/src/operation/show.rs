//! Operations, for people.

use ichor_api::operation::{Gate, OperationPlan, OperationType};
use ichor_api::run::NodeRun;
use ichor_api::{Reported, ResourceExt, TalosOperation};

use crate::output::{self, counted, optional};
use crate::progress::{Progress, Row};

pub(crate) fn table(operations: &[TalosOperation]) -> String {
    let row = |operation: &TalosOperation| {
        let (spec, message) = (&operation.spec, operation.readiness().1);
        let (name, cluster) = (operation.name_any(), spec.cluster_ref.name.clone());
        [name, cluster, spec.r#type.to_string(), operation.phase().to_string(), message]
    };
    output::headed(["OPERATION", "CLUSTER", "TYPE", "PHASE", "MESSAGE"], operations.iter().map(row))
}

/// The path, each leg with its batches, the totals and the cautions.
pub(crate) fn plan_lines(plan: &OperationPlan) -> Vec<String> {
    let hops: Vec<_> = plan.hops.iter().map(|hop| format!("{} {}", hop.of, hop.version)).collect();
    let mut lines = Vec::from_iter((!hops.is_empty()).then(|| format!("path: {}", hops.join(" -> "))));
    for (number, leg) in (1..).zip(&plan.legs).filter(|(_, leg)| leg.machines > 0) {
        let reboots = (leg.reboots > 0).then(|| format!(" ({})", counted(leg.reboots as usize, "reboot")));
        lines.push(format!("{number}. {}{}: {}", leg.title, optional(reboots), leg.batches.join(" | ")));
    }
    let reboots = plan.legs.iter().map(|leg| leg.reboots as usize).sum();
    lines.push(format!(
        "plan {}: {}, {}",
        plan.hash,
        counted(plan.machines.len(), "machine"),
        counted(reboots, "reboot")
    ));
    lines.extend(plan.cautions.iter().map(|caution| format!("! {caution}")));
    lines
}

/// What a person is asked to approve.
pub(crate) fn proposal(name: &str, r#type: OperationType, plan: &OperationPlan) -> String {
    let lines: String = plan_lines(plan).iter().map(|line| format!("\n  {line}")).collect();
    format!("{name}: {}{lines}", r#type.title())
}

/// A line to add to a proposal, if any gate is skipped.
pub(crate) fn skipping(gates: &[Gate]) -> String {
    optional((!gates.is_empty()).then(|| format!("\n  ! it skips: {}", names(gates))))
}

fn names(gates: &[Gate]) -> String {
    gates.iter().map(Gate::to_string).collect::<Vec<_>>().join(", ")
}

pub(crate) fn description(operation: &TalosOperation) -> String {
    let (spec, status) = (&operation.spec, operation.status.clone().unwrap_or_default());
    let (run, (reason, message)) = (status.run.unwrap_or_default(), operation.readiness());
    let rows = [
        ("Operation", operation.name_any()),
        ("Cluster", spec.cluster_ref.name.clone()),
        ("Type", spec.r#type.to_string()),
        ("Phase", status.phase.to_string()),
        ("State", format!("{reason}: {message}")),
        ("Leg", optional(leg(operation))),
        ("Done in it", run.done.join(", ")),
        ("Skips", names(&spec.skip_gates)),
        ("Started", optional(run.started_at.map(|time| format!("{time:.0}")))),
        ("Ended", optional(status.ended_at.map(|time| format!("{time:.0}")))),
    ];
    let mut sections = vec![output::table(rows.map(|(label, value)| [label.to_owned(), value]))];
    sections.extend(status.plan.map(|plan| format!("Plan\n  {}\n", plan_lines(&plan).join("\n  "))));
    let row = |node: &NodeRun| [node.name.clone(), node.step.to_string(), format!("{:.0}", node.since), node.doing()];
    let machines = output::headed(["MACHINE", "STEP", "SINCE", "MESSAGE"], run.nodes.iter().map(row));
    sections.extend((!run.nodes.is_empty()).then_some(machines));
    sections.join("\n")
}

/// The present leg, and how far it has come.
fn leg(operation: &TalosOperation) -> Option<String> {
    let (run, legs) = (operation.status.as_ref()?.run.as_ref()?, &operation.plan()?.legs);
    let leg = legs.get(run.leg as usize)?;
    Some(format!("[{}/{}] {}, {} of {} done", run.leg + 1, legs.len(), leg.title, run.done.len(), leg.machines))
}

/// Shows the present leg with a row for each machine in hand, or else what the operation waits for.
pub(crate) fn report(progress: &Progress, operation: &TalosOperation) {
    let nodes = operation.status.as_ref().and_then(|status| status.run.as_ref()).map_or(&[][..], |run| &run.nodes);
    let (reason, message) = operation.readiness();
    let is_told_by_rows = reason == "Progressing" && !nodes.is_empty();
    progress.report(&match leg(operation) {
        Some(leg) if is_told_by_rows => leg,
        Some(leg) => format!("{leg}: {message}"),
        None => message,
    });
    let row = |node: &NodeRun| Row {
        name: node.name.clone(),
        percent: node.step.percent(),
        doing: format!("{}: {}", node.step, node.doing()),
    };
    progress.show_rows(nodes.iter().map(row).collect());
}
