//! Whose turn it is to get a live change: a canary per role, workers first, then batches that double.
//!
//! Nothing is recorded for the rollout as a whole. It follows from the machines' statuses, so it resumes by itself.

use std::collections::BTreeMap;

use ichor_api::machine::MachineStatus;

use crate::machine::Subject;
use crate::plan::Context;
use crate::state::State;

/// Among more machines than this, one that waits is not told for whom: each change of that would be a write for all.
const MOST_TOLD: usize = 20;

pub(crate) fn schedule(context: &Context, subjects: &mut [Subject]) {
    if let Some(locked) = context.lock_held() {
        return hold_offers(subjects, &locked);
    }

    // Repairs and the undoing of drift pass no gate.
    for subject in subjects.iter_mut() {
        if subject.offer().is_some_and(|offer| offer.is_repair || offer.change.is_none()) {
            subject.start_change(context.now, true);
        }
    }
    if let Some(gate) = gate(subjects) {
        return hold_offers(subjects, &gate);
    }
    if context.observed.kubernetes.is_none() {
        // Without Node leases no change can be verified, so only machines that are broken anyway get one.
        for subject in subjects.iter_mut().filter(|subject| subject.offer().is_some_and(|offer| !offer.is_ailing)) {
            subject.hold(State::KubernetesUnreachable);
        }
    }

    let (batch, canary) = next_batch(subjects);
    for &index in &batch {
        subjects[index].start_change(context.now, canary);
    }
    if let Some(&first) = batch.first() {
        hold_offers(subjects, &State::Queued(subjects[first].name.to_owned()));
    }
}

/// Whether the cluster lock is needed: a failed rollout gives it up, so that other work can mend the machine.
pub(crate) fn is_under_way(subjects: &[Subject]) -> bool {
    subjects.iter().any(is_testing)
}

fn is_testing(subject: &Subject) -> bool {
    let MachineStatus { sending, verification, .. } = &subject.status;
    subject.is_approved()
        && (sending.as_ref().is_some_and(|it| !it.failed) || verification.as_ref().is_some_and(|it| !it.failed))
}

/// The change that has failed or is still being tested, and that a new machine would be installed with.
pub(crate) fn unproven(subjects: &[Subject]) -> Option<State> {
    let testing =
        subjects.iter().find(|subject| is_testing(subject)).map(|subject| State::Queued(subject.name.to_owned()));
    subjects.iter().filter(|subject| subject.is_approved()).find_map(Subject::failure).or(testing)
}

/// What keeps the next batch from starting. A machine that has not been looked at may be the one to go first.
fn gate(subjects: &[Subject]) -> Option<State> {
    let unseen = subjects.iter().find(|subject| subject.state == State::Unobserved);
    unproven(subjects).or(unseen.map(|subject| State::Queued(subject.name.to_owned())))
}

/// The machines to change next, and whether the change is unproven.
fn next_batch(subjects: &[Subject]) -> (Vec<usize>, bool) {
    let mut proofs: BTreeMap<&str, usize> = BTreeMap::new();
    // A machine that is still to be changed proved an earlier change, though it may look the same.
    for subject in subjects.iter().filter(|subject| subject.is_approved() && subject.status.pending.is_none()) {
        subject.status.proven_change.iter().for_each(|signature| *proofs.entry(signature).or_default() += 1);
    }

    let mut queue: Vec<_> = (subjects.iter().enumerate())
        .filter_map(|(index, subject)| {
            let offer = subject.offer()?;
            Some((subject.is_control_plane(), offer.is_ailing, index, &*offer.change.as_ref()?.signature))
        })
        .collect();
    queue.sort_unstable();

    if let Some(&(_, _, canary, _)) = queue.iter().find(|(.., signature)| !proofs.contains_key(signature)) {
        return (vec![canary], true);
    }
    let batch = match queue.first() {
        None => vec![],
        // Control planes go singly, after the workers.
        Some(&(true, _, index, _)) => vec![index],
        Some(&(false, _, _, first)) => {
            let alike = queue.iter().filter(|(.., signature)| *signature == first);
            alike.take(proofs[first] + 1).map(|&(_, _, index, _)| index).collect()
        }
    };
    (batch, false)
}

fn hold_offers(subjects: &mut [Subject], state: &State) {
    let state = if matches!(state, State::Queued(_)) && subjects.len() > MOST_TOLD { &State::InLine } else { state };
    for subject in subjects.iter_mut().filter(|subject| subject.offer().is_some()) {
        let own = subject.status.verification.as_ref().map(|_| subject.state.clone());
        subject.hold(own.unwrap_or_else(|| state.clone()));
    }
}
