//! What an operation would do if it were approved now.

use std::collections::{BTreeMap, BTreeSet};

use ichor_api::TalosOperation;
use ichor_api::operation::{OperationPlan, OperationType, PlannedMachine};

use super::{reset, rotation, upgrade};
use crate::fault::Fault;
use crate::hash::Hasher;
use crate::inputs::Inputs;
use crate::machine::Subject;
use crate::observed::{Configured, NodeView};
use crate::plan::Context;
use crate::report::ObjectName;
use crate::state::State;
use crate::text::few;

pub(super) type Seen<'s, 'a> = (&'s Subject<'a>, &'a Configured);

/// Whether any machine is seen to need an operation of this type.
pub(super) fn is_needed(context: &Context, subjects: &[Subject], r#type: OperationType) -> bool {
    let mut seen = subjects.iter().filter(|it| takes_part(it)).filter_map(|it| Some((it, it.live?)));
    seen.any(|(subject, live)| match r#type {
        OperationType::Upgrade => subject.needs_upgrade(context, live),
        _ => subject.disruption.is_some(),
    })
}

/// The plan without its legs, which is empty if there is nothing to do.
pub(super) fn draft(
    context: &Context,
    inputs: &Inputs,
    subjects: &[Subject],
    operation: &TalosOperation,
) -> Result<OperationPlan, State> {
    let (name, spec) = (operation.metadata.name.clone().unwrap_or_default(), &operation.spec);
    let mut plan = match spec.r#type {
        OperationType::Upgrade => upgrade::draft(context, subjects)?,
        OperationType::ConfigRollout => config_rollout(subjects)?,
        OperationType::ClusterShutdown => cluster_shutdown(context, subjects, &name)?,
        OperationType::Reset => reset::reset(context, subjects, operation)?,
        OperationType::Destroy => reset::destroy(inputs.agreed.is_some(), subjects, &name)?,
        OperationType::Rotation => rotation::draft(context, inputs, subjects, operation)?,
        OperationType::Defragment => {
            of_machines(subjects.iter().filter(|it| it.has_joined() && it.is_control_plane()).collect())
        }
        _ => on_named_machines(subjects, operation)?,
    };
    // The boot ids keep an object that is made again, from Git or a backup, from being carried out again.
    let boots = plan.machines.iter().filter_map(|machine| super::find(subjects, &machine.name)?.live).map(|live| {
        let restarted = spec.service.as_ref().and_then(|id| live.service(id)?.changed);
        format!("{} {restarted:?}", live.boot_id)
    });
    let hasher = Hasher::default().add(name).add_json(&(spec.r#type, &spec.service)).add_json(&plan);
    plan.hash = hasher.add_all(boots).finish_short();
    Ok(plan)
}

pub(super) fn takes_part(subject: &Subject) -> bool {
    let is_leaving = subject.object.metadata.deletion_timestamp.is_some();
    subject.has_joined() && subject.status.provisioning.is_none() && !subject.object.spec.upgrade_hold && !is_leaving
}

/// A machine that cannot be read may be the one that the last attempt broke.
pub(super) fn all_seen<'s, 'a>(subjects: &'s [Subject<'a>]) -> Result<Vec<Seen<'s, 'a>>, State> {
    let seen =
        |subject: &'s Subject<'a>| Ok((subject, subject.live.ok_or(State::Unreadable(subject.name.to_owned()))?));
    subjects.iter().filter(|subject| takes_part(subject)).map(seen).collect()
}

fn config_rollout(subjects: &[Subject]) -> Result<OperationPlan, State> {
    let (mut plan, mut cautions) = (OperationPlan::default(), BTreeMap::<_, Vec<_>>::new());
    for (subject, live) in all_seen(subjects)? {
        let Some((disruption, render)) = subject.disruption.as_ref().zip(subject.wanted().ok()) else { continue };
        disruption.caution.iter().for_each(|caution| cautions.entry(caution).or_default().push(subject.name));
        plan.machines.push(PlannedMachine {
            name: subject.name.to_owned(),
            config: Some(render.record.hash.clone()),
            replaces: Some(live.config_state()),
            reboot: disruption.reboot,
            ..PlannedMachine::default()
        });
    }
    // A list of machines may be cut short, but never that of the reasons.
    plan.cautions.extend(cautions.iter().map(|(caution, names)| format!("{}: {caution}", few(names))));
    Ok(plan)
}

/// Those of the Nodes that matter for which no member stands.
pub(super) fn strangers<'c>(
    context: &Context<'c>,
    subjects: &[Subject],
    matters: impl Fn(&NodeView) -> bool,
) -> Vec<&'c String> {
    let known: BTreeSet<_> = subjects.iter().filter(|it| it.has_joined()).flat_map(|it| &it.status.node_name).collect();
    let nodes = context.observed.kubernetes.iter().flat_map(|kubernetes| &kubernetes.nodes);
    nodes.filter(|(name, node)| matters(node) && !known.contains(name)).map(|(name, _)| name).collect()
}

fn cluster_shutdown(context: &Context, subjects: &[Subject], name: &str) -> Result<OperationPlan, State> {
    // Someone may cut the power on the word that the whole cluster is off.
    let strangers = strangers(context, subjects, |node| node.ready);
    if !strangers.is_empty() {
        let problem = format!("no approved TalosMachine stands for {}, which would stay on", few(&strangers));
        return Err(Fault::new(&ObjectName::Operation(name.to_owned()), "MachinesMissing", problem).into());
    }
    let (up, silent): (Vec<_>, Vec<_>) = subjects.iter().filter(|it| it.has_joined()).partition(|it| it.live.is_some());
    let silent: Vec<_> = silent.iter().map(|subject| subject.name).collect();
    let caution = (!silent.is_empty()).then(|| format!("it leaves out what cannot be read: {}", few(&silent)));
    Ok(OperationPlan { cautions: caution.into_iter().collect(), ..of_machines(up) })
}

fn on_named_machines(subjects: &[Subject], operation: &TalosOperation) -> Result<OperationPlan, State> {
    let (own, spec) = (ObjectName::Operation(operation.metadata.name.clone().unwrap_or_default()), &operation.spec);
    if spec.machines.is_empty() {
        return Err(Fault::in_spec(&own, "machines", "is needed").into());
    }
    let service = spec.service.as_deref().unwrap_or_default();
    if spec.r#type == OperationType::ServiceRestart && service != "kubelet" && !service.starts_with("ext-") {
        let problem = "Talos restarts only kubelet and the extensions' services, whose names start with ext-";
        return Err(Fault::in_spec(&own, "service", problem).into());
    }
    let named = |name: &String| {
        let unknown = || Fault::in_spec(&own, "machines", format!("the cluster has no configured machine {name}"));
        let subject = super::find(subjects, name).filter(|subject| subject.has_joined()).ok_or_else(unknown)?;
        subject.live.map(|_| subject).ok_or_else(|| subject.state.of_machine(name))
    };
    let names: BTreeSet<_> = spec.machines.iter().collect();
    Ok(of_machines(names.into_iter().map(named).collect::<Result<_, _>>()?))
}

pub(super) fn of_machines(subjects: Vec<&Subject>) -> OperationPlan {
    let planned = |subject: &Subject| PlannedMachine { name: subject.name.to_owned(), ..PlannedMachine::default() };
    OperationPlan { machines: subjects.into_iter().map(planned).collect(), ..OperationPlan::default() }
}
