//! Which machines may leave their cluster, and which deletions ask for that. Whether etcd can bear it is for the engine
//! to say, at the moment that it matters.

use ichor_api::machine::{ApprovalState, MachineStatus, RESET_ON_DELETE, host_of};
use ichor_api::operation::OperationType;
use ichor_api::{ResourceExt, TalosMachine};

use crate::goal::Goal;
use crate::inputs::Inputs;
use crate::machine::Subject;

/// Whether Ichor knows it as a part of the cluster.
fn is_member(machine: &TalosMachine) -> bool {
    let has_joined = |it: &MachineStatus| it.applied.is_some() || it.provisioning.is_some() || it.node_name.is_some();
    machine.spec.approval_state == ApprovalState::Approved
        && machine.status.as_ref().is_some_and(|it| has_joined(it) && !it.is_removed)
}

/// Whether it has been deleted on its own, with the annotation that names it.
pub(crate) fn is_to_be_reset(inputs: &Inputs, machine: &TalosMachine) -> bool {
    let Some(deleted) = &machine.metadata.deletion_timestamp else { return false };
    // A cluster that was made again had been deleted too.
    let outlived_cluster = inputs.cluster.creation_timestamp().is_some_and(|created| created.0 > deleted.0);
    let is_named = machine.annotations().get(RESET_ON_DELETE) == machine.metadata.name.as_ref();
    is_named && is_member(machine) && !inputs.is_terminating() && !outlived_cluster
}

/// Whether the object must outlast its deletion: until it is seen not to ask for a reset, or that is over.
pub fn needs_finalizer(inputs: &Inputs, machine: &TalosMachine) -> bool {
    match machine.metadata.deletion_timestamp {
        _ if inputs.is_terminating() => false,
        None => is_member(machine),
        Some(_) => is_to_be_reset(inputs, machine) || is_being_reset(inputs, &machine.name_any()),
    }
}

/// Whether an operation that wipes machines has this one in hand.
pub(crate) fn is_being_reset(inputs: &Inputs, name: &str) -> bool {
    let wipes =
        inputs.operations.iter().filter(|it| matches!(it.spec.r#type, OperationType::Reset | OperationType::Destroy));
    let mut runs = wipes.filter_map(|operation| operation.status.as_ref()?.run.as_ref());
    runs.any(|run| run.working().any(|node| node.name == name))
}

/// The fewest members that a healthy control plane may leave behind: the count, less one that is being replaced.
pub(crate) fn fewest_control_planes(goal: &Goal) -> usize {
    usize::from(goal.spec.control_plane.count).saturating_sub(1).max(1)
}

/// Why the cluster cannot do without these machines. Nothing overrides it.
pub(crate) fn refusal(goal: &Goal, subjects: &[Subject], leaving: &[&str]) -> Option<String> {
    let (going, staying): (Vec<_>, Vec<_>) =
        subjects.iter().filter(|it| it.has_joined()).partition(|it| leaving.contains(&it.name));
    let control_planes = staying.iter().filter(|it| it.is_control_plane()).count();
    going.into_iter().find_map(|machine| {
        let why = match machine.is_control_plane() {
            true if control_planes == 0 => {
                "is the last control plane; only `ichor destroy` takes a cluster apart".into()
            }
            true if machine.has_healthy_etcd() && control_planes < fewest_control_planes(goal) => format!(
                "would leave {control_planes} of {} control planes; add one first, or lower spec.controlPlane.count",
                goal.spec.control_plane.count
            ),
            true if host_of(machine.object.address()) == goal.spec.endpoint.address && machine.live.is_some() => {
                "has the address in the cluster's spec.endpoint; change that first".into()
            }
            false if !goal.spec.control_plane.schedulable && staying.len() == control_planes => {
                "is the last worker, and the control planes are not schedulable".to_owned()
            }
            _ => return None,
        };
        Some(format!("{} {why}", machine.name))
    })
}

/// How many control planes there are, if that is even. Such an etcd bears no more failures than a smaller one.
pub(crate) fn even_count(subjects: &[Subject]) -> Option<usize> {
    let count = subjects.iter().filter(|subject| subject.has_joined() && subject.is_control_plane()).count();
    (count > 0 && count % 2 == 0).then_some(count)
}
