//! A config that a rollout has sent is on record as unproven until the machine is healthy on it. Otherwise a rollout
//! that ended early would leave the live one to spread what broke the machine.

use ichor_api::machine::{Change, Verification};
use ichor_api::run::NodeRun;
use jiff::Timestamp;

use super::Case;
use crate::machine::{Subject, faults_before, verification_of};

pub(super) fn note(case: &Case, node: &NodeRun, subject: &mut Subject) {
    subject.status.unproven = subject.status.expected.as_ref().map(|config| Change {
        signature: config.hash.clone(),
        causes: vec![case.label()],
        canary: false,
        prior_faults: faults_before(&node.before),
    });
}

/// Has the machine verified as after a live change, once its rollout has let go of it unfinished.
pub(super) fn follow(cases: &[Case], subject: &mut Subject, now: Timestamp) {
    let (name, status) = (subject.name, &mut subject.status);
    let Some(change) = status.unproven.take() else { return };
    let run = cases.iter().find(|case| change.causes.contains(&case.label())).and_then(|it| it.status.run.as_ref());
    let node = run.and_then(|run| run.nodes.iter().find(|node| node.name == name));
    let is_done = run.is_some_and(|run| run.done.iter().any(|it| it == name));
    let has_refused = node.is_some_and(|node| node.changes == 0);
    // While an edit by hand stands, the config has not arrived, and nothing could prove it.
    if !is_done && (node.is_some_and(NodeRun::is_working) || status.drift.is_some()) {
        status.unproven = Some(change);
    } else if !is_done && !has_refused {
        status.verification.get_or_insert(Verification { failed: node.is_some(), ..verification_of(change, now) });
    }
}
