//! Operations, for people.

use ichor_api::operation::{Gate, OperationPlan, OperationType, Phase};
use ichor_api::run::{NodeRun, NodeStep};
use ichor_api::{ResourceExt, TalosOperation};

use crate::output::{self, counted, optional};
use crate::progress::{Progress, Row};

pub(crate) fn phase(operation: &TalosOperation) -> Phase {
    operation.status.as_ref().map(|status| status.phase).unwrap_or_default()
}

pub(crate) fn plan(operation: &TalosOperation) -> Option<&OperationPlan> {
    operation.status.as_ref()?.plan.as_ref()
}

/// The reason and message of its Ready condition.
pub(crate) fn state(operation: &TalosOperation) -> (String, String) {
    let status = operation.status.as_ref();
    // Nothing more is written to one that is over, whatever becomes of its spec.
    let last = status.filter(|status| status.phase.is_over()).map(|status| status.observed_generation);
    output::readiness(status.map(|status| &status.conditions), last.or(operation.metadata.generation))
}

pub(crate) fn title(r#type: OperationType) -> &'static str {
    match r#type {
        OperationType::Upgrade => "upgrade",
        OperationType::ConfigRollout => "config rollout",
        OperationType::Reboot => "reboot",
        OperationType::Shutdown => "shutdown",
        OperationType::ServiceRestart => "service restart",
        OperationType::ClusterShutdown => "shutdown of the whole cluster",
        OperationType::Rotation => "rotation",
        OperationType::Defragment => "defragmentation of etcd",
        OperationType::Reset => "reset, which erases each machine's config and all that Kubernetes and etcd keep on it",
        OperationType::Destroy => "destruction of the whole cluster, with etcd and all that Kubernetes keeps",
    }
}

pub(crate) fn table(operations: &[TalosOperation]) -> String {
    let row = |operation: &TalosOperation| {
        let (spec, message) = (&operation.spec, state(operation).1);
        let (name, cluster) = (operation.name_any(), spec.cluster_ref.name.clone());
        [name, cluster, spec.r#type.to_string(), phase(operation).to_string(), message]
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
    format!("{name}: {}{lines}", title(r#type))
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
    let (run, (reason, message)) = (status.run.unwrap_or_default(), state(operation));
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
    let row = |node: &NodeRun| [node.name.clone(), node.step.to_string(), format!("{:.0}", node.since), doing(node)];
    let machines = output::headed(["MACHINE", "STEP", "SINCE", "MESSAGE"], run.nodes.iter().map(row));
    sections.extend((!run.nodes.is_empty()).then_some(machines));
    sections.join("\n")
}

/// The present leg, and how far it has come.
fn leg(operation: &TalosOperation) -> Option<String> {
    let (run, legs) = (operation.status.as_ref()?.run.as_ref()?, &plan(operation)?.legs);
    let leg = legs.get(run.leg as usize)?;
    Some(format!("[{}/{}] {}, {} of {} done", run.leg + 1, legs.len(), leg.title, run.done.len(), leg.machines))
}

fn doing(node: &NodeRun) -> String {
    match &node.failure {
        Some(failure) if !node.is_working() => format!("failed: {}", failure.message),
        _ => node.message.clone(),
    }
}

/// Shows the present leg with a row for each machine in hand, or else what the operation waits for.
pub(crate) fn report(progress: &Progress, operation: &TalosOperation) {
    let nodes = operation.status.as_ref().and_then(|status| status.run.as_ref()).map_or(&[][..], |run| &run.nodes);
    let (reason, message) = state(operation);
    let is_told_by_rows = reason == "Progressing" && !nodes.is_empty();
    progress.report(&match leg(operation) {
        Some(leg) if is_told_by_rows => leg,
        Some(leg) => format!("{leg}: {message}"),
        None => message,
    });
    let row = |node: &NodeRun| Row {
        name: node.name.clone(),
        percent: percent(node.step),
        doing: format!("{}: {}", node.step, doing(node)),
    };
    progress.show_rows(nodes.iter().map(row).collect());
}

fn percent(step: NodeStep) -> u64 {
    match step {
        NodeStep::Starting => 0,
        NodeStep::Evacuating | NodeStep::Draining => 10,
        NodeStep::Detaching | NodeStep::LeavingEtcd => 25,
        NodeStep::Configuring
        | NodeStep::Installing
        | NodeStep::Syncing
        | NodeStep::RollingBack
        | NodeStep::Defragmenting
        | NodeStep::Waiting => 40,
        NodeStep::Rebooting | NodeStep::ShuttingDown | NodeStep::Restarting | NodeStep::Resetting => 60,
        NodeStep::Verifying | NodeStep::Forgetting => 80,
        NodeStep::Recording | NodeStep::Leaving => 95,
    }
}
