//! After a restore the objects may be older than the machines, so nothing is done until a person has looked.
//!
//! The operator may run before whoever restored can tell it, so it also finds out for itself: it keeps the id of each
//! control plane's data partition in the cluster's status, and no restore leaves one of those as it was.

use ichor_api::cluster::{ClusterStatus, RESUME};
use ichor_api::condition::ConditionType;
use ichor_api::machine::ApprovalState;
use ichor_api::operation::OperationType;
use ichor_api::{ResourceExt, TalosOperation};
use jiff::Timestamp;

use crate::backup::created_at;
use crate::inputs::Inputs;
use crate::machine::Subject;
use crate::machine::identity::is_same_machine;
use crate::observed::{Contact, Observed};
use crate::report::whole;
use crate::state::State;

/// Stands in `halted` for the operation that was called off.
pub(crate) const RESTORED: &str = "etcd has been restored";

pub(crate) enum Evidence {
    None,
    /// No control plane that has been seen has its old data, and some are yet to be seen.
    Incomplete,
    RestoredAt(Timestamp),
}

pub(crate) fn evidence(inputs: &Inputs, observed: &Observed, now: Timestamp) -> Evidence {
    // At a terminal, a person reads the plan first.
    let Some(status) = inputs.cluster.status.as_ref().filter(|_| inputs.agreed.is_none()) else {
        return Evidence::None;
    };
    if let Some(time) = status.restored_at {
        return Evidence::RestoredAt(time);
    }
    let (mut is_complete, mut has_changed) = (true, false);
    for machine in inputs.machines.iter().filter(|it| it.spec.approval_state == ApprovalState::Approved) {
        let Some(recorded) = status.etcd_volumes.get(&machine.name_any()) else { continue };
        let contact = observed.machines.get(&machine.name_any());
        let live = contact.and_then(Contact::configured).filter(|live| {
            machine.expected_identity().is_some_and(|expected| is_same_machine(expected, &live.hardware.identity))
        });
        match live.and_then(|live| live.hardware.ephemeral.as_ref()) {
            Some(found) if found == recorded => return Evidence::None,
            Some(_) => has_changed = true,
            None => is_complete &= contact.is_some(),
        }
    }
    match (is_complete, has_changed) {
        (false, _) => Evidence::Incomplete,
        (true, true) => Evidence::RestoredAt(whole(now)),
        (true, false) => Evidence::None,
    }
}

/// The inputs as they are to be taken: suspended, with all that was under way at the snapshot called off.
pub(crate) fn held(inputs: &Inputs, restored_at: Timestamp) -> Inputs {
    let mut inputs = inputs.clone();
    inputs.cluster.spec.suspend = true;
    let cluster = inputs.cluster.status.get_or_insert_default();
    (cluster.restored_at, cluster.approved_plans) = (Some(restored_at), vec![]);

    let deleted = inputs.machines.iter().filter(|machine| machine.metadata.deletion_timestamp.is_some());
    let resets = deleted.map(|machine| format!("{}/{}", OperationType::Reset, machine.name_any()));
    let halts =
        [OperationType::Upgrade, OperationType::ConfigRollout].map(|it| it.to_string()).into_iter().chain(resets);
    cluster.halted.extend(halts.map(|key| (key, RESTORED.to_owned())));
    for status in inputs.machines.iter_mut().filter_map(|machine| machine.status.as_mut()) {
        (status.sending, status.unproven, status.verification, status.is_new) = (None, None, None, false);
        status.is_restored = status.applied.is_some();
    }
    for operation in inputs.operations.iter_mut().filter(|it| is_left_over(it, restored_at)) {
        operation.status.get_or_insert_default().superseded = Some(RESTORED.into());
    }
    inputs
}

fn is_left_over(operation: &TalosOperation, restored_at: Timestamp) -> bool {
    !operation.phase().is_over() && created_at(operation) <= Some(restored_at)
}

/// Keeps the ids current, or ends the hold once it has been asked to and an earlier turn has recorded [`held`].
pub(crate) fn record(inputs: &Inputs, subjects: &[Subject], cluster: &mut ClusterStatus) {
    if let Some(time) = cluster.restored_at {
        let is_noted = cluster
            .conditions
            .get(ConditionType::Ready)
            .is_some_and(|it| it.reason == State::Restored.reason_and_class().0);
        let is_resumed = inputs.cluster.annotations().get(RESUME).and_then(|text| text.parse().ok()) == Some(time);
        if !is_noted || !is_resumed || inputs.operations.iter().any(|it| is_left_over(it, time)) {
            return;
        }
        (cluster.restored_at, cluster.etcd_volumes) = Default::default();
    }
    let members = || subjects.iter().filter(|it| it.has_joined() && it.is_control_plane());
    cluster.etcd_volumes.retain(|name, _| members().any(|member| member.name == name));
    // One that has been wiped and is not back in etcd may be the first of all.
    let in_etcd = members().filter(|it| it.has_healthy_etcd());
    cluster
        .etcd_volumes
        .extend(in_etcd.filter_map(|it| Some((it.name.to_owned(), it.live?.hardware.ephemeral.clone()?))));
}
