//! The operations that Ichor proposes by itself: one of each type at a time and one for each deleted machine, numbered.

use ichor_api::cluster::ClusterStatus;
use ichor_api::operation::{OperationSpec, OperationType, PROPOSED};
use ichor_api::{ResourceExt, TalosOperation};

use super::case::has_machines_in_hand;
use super::{Case, draft};
use crate::backup;
use crate::inputs::Inputs;
use crate::machine::Subject;
use crate::plan::Context;
use crate::restore::hold::RESTORED;

/// How many of each type that are over are kept.
const HISTORY: usize = 10;

fn number(operation: &TalosOperation) -> Option<u32> {
    operation.labels().get(PROPOSED)?;
    operation.metadata.name.as_ref()?.rsplit('-').next()?.parse().ok()
}

/// The operations that the machines need and that do not exist.
pub(super) fn missing(
    context: &Context,
    inputs: &Inputs,
    subjects: &[Subject],
    cluster: &mut ClusterStatus,
) -> Vec<TalosOperation> {
    let open = |r#type| {
        inputs.operations.iter().filter(move |it| it.spec.r#type == r#type && !it.phase().is_over() && !is_leaving(it))
    };
    // An upgrade changes the configs that a rollout would be planned on. But it may be waiting for what that mends.
    let may_mend = subjects.iter().any(|it| it.disruption.is_some() && it.is_ailing());
    let mut upgrades = open(OperationType::Upgrade).filter(|it| it.is_under_way()).flat_map(|it| &it.status);
    let is_upgrading = upgrades.any(|it| !may_mend || has_machines_in_hand(it));
    let is_due = |r#type| !is_upgrading && open(r#type).next().is_none() && draft::is_needed(context, subjects, r#type);
    let for_all = [(OperationType::Upgrade, "upgrade"), (OperationType::ConfigRollout, "config")];
    let for_all =
        for_all.into_iter().filter(|(r#type, _)| is_due(*r#type)).map(|(r#type, word)| (r#type, word, vec![]));
    let resets = || open(OperationType::Reset).filter(|it| is_proposal(it) || it.is_under_way());
    let is_unattended = |name: &String| !resets().any(|it| it.spec.machines.contains(name));
    let deleted = subjects.iter().filter(|it| it.is_to_be_reset).map(|it| it.name.to_owned()).filter(is_unattended);

    let backed_up =
        backup::last_to_defragment(inputs).filter(|_| inputs.agreed.is_none() && !context.goal.spec.suspend);
    let is_fragmented = backed_up > cluster.defragmented_after && open(OperationType::Defragment).next().is_none();
    cluster.defragmented_after = cluster.defragmented_after.max(backed_up);
    let for_all = for_all.chain(is_fragmented.then(|| (OperationType::Defragment, "defragment", vec![])));
    let propose = |(r#type, word, machines)| {
        cluster.proposals =
            inputs.operations.iter().filter_map(number).fold(cluster.proposals, u32::max).saturating_add(1);
        let of = inputs.cluster.name_any();
        let name = format!("{}-{word}-{}", of.get(..200).unwrap_or(&of).trim_end_matches('.'), cluster.proposals);
        let mut operation = TalosOperation::new(&name, OperationSpec { machines, ..OperationSpec::new(&of, r#type) });
        operation.metadata.namespace = inputs.cluster.namespace();
        operation.labels_mut().insert(PROPOSED.into(), "true".into());
        operation
    };
    for_all.chain(deleted.map(|name| (OperationType::Reset, "reset", vec![name]))).map(propose).collect()
}

pub(super) fn is_proposal(operation: &TalosOperation) -> bool {
    number(operation).is_some()
}

/// Whether it is on its way out with no machine in hand. Its cleanup may be waiting for what its successor mends.
fn is_leaving(operation: &TalosOperation) -> bool {
    operation.status.as_ref().is_some_and(|it| it.superseded.is_some() && it.run.is_some() && !has_machines_in_hand(it))
}

/// One machine's reset going ahead says nothing of another's that was called off.
fn halt_key(TalosOperation { spec, .. }: &TalosOperation) -> String {
    std::iter::once(spec.r#type.to_string()).chain(spec.machines.clone()).collect::<Vec<_>>().join("/")
}

/// Remembers a proposal that failed or was called off, since the object may be deleted.
pub(super) fn note_halt(case: &Case, cluster: &mut ClusterStatus) {
    let (key, name) = (halt_key(case.object), case.object.name_any());
    if !is_proposal(case.object) {
        return;
    }
    if case.is_called_off() || case.status.has_halted() {
        cluster.halted.insert(key, name);
    } else if case.status.run.is_some() {
        cluster.halted.remove(&key);
    }
}

/// An abort would mean nothing if the next proposal started by itself.
pub(super) fn follows_halt(inputs: &Inputs, operation: &TalosOperation) -> Option<String> {
    let halted = inputs.cluster.status.as_ref()?.halted.get(&halt_key(operation))?;
    Some(if halted == RESTORED { halted.clone() } else { format!("{halted} was aborted") })
}

pub(super) fn expired(inputs: &Inputs) -> Vec<String> {
    let mut over: Vec<_> =
        inputs.operations.iter().filter(|it| it.phase().is_over()).filter_map(|it| Some((number(it)?, it))).collect();
    over.sort_by_key(|(number, _)| std::cmp::Reverse(*number));
    let mut counts = std::collections::BTreeMap::new();
    let is_surplus = |operation: &&TalosOperation| {
        let count = counts.entry(operation.spec.r#type.to_string()).or_insert(0);
        *count += 1;
        *count > HISTORY
    };
    over.into_iter().map(|(_, operation)| operation).filter(is_surplus).map(ResourceExt::name_any).collect()
}
