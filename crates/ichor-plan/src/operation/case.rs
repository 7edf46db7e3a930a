//! What an operation and its machines say of it.

use std::collections::BTreeSet;

use ichor_api::machine::ConfigRecord;
use ichor_api::operation::{ABORT, OperationStatus, OperationType, Phase};
use ichor_api::run::{End, NodeStep, Run};
use ichor_api::{ResourceExt, TalosOperation};
use jiff::Timestamp;

use super::unproven;
use crate::fault::Fault;
use crate::hash;
use crate::machine::Subject;
use crate::report::{Event, ObjectName};
use crate::run::{self, Deed, Turn};
use crate::state::State;
use crate::text::few;

/// One operation, while it is being planned.
pub(crate) struct Case<'a> {
    pub(crate) object: &'a TalosOperation,
    pub(crate) status: OperationStatus,
    /// Absent when there is nothing new to say.
    pub(crate) state: Option<State>,
    pub(crate) turn: Turn,
    pub(crate) events: Vec<Event>,
}

pub(super) fn has_machines_in_hand(status: &OperationStatus) -> bool {
    status.run.as_ref().is_some_and(|run| run.working().next().is_some())
}

pub(super) fn has_failed_again(status: &OperationStatus) -> bool {
    status.run.as_ref().is_some_and(|run| run.end == Some(End::Failed) && !run.failures.is_empty())
}

impl<'a> Case<'a> {
    pub(super) fn new(object: &'a TalosOperation) -> Self {
        Self {
            object,
            status: object.status.clone().unwrap_or_default(),
            state: None,
            turn: Turn::default(),
            events: vec![],
        }
    }

    pub(crate) fn name(&self) -> ObjectName {
        ObjectName::Operation(self.object.name_any())
    }

    pub(super) fn label(&self) -> String {
        self.name().to_string()
    }

    pub(super) fn is_called_off(&self) -> bool {
        self.object.is_asked_to(ABORT) || self.object.metadata.deletion_timestamp.is_some()
    }

    pub(super) fn close(&mut self, phase: Phase, state: State, now: Timestamp) {
        (self.status.phase, self.status.ended_at, self.state) = (phase, Some(now), Some(state));
    }

    pub(super) fn note_skipped_gates(&mut self, run: &Run) {
        let is_edited = self.status.observed_generation != self.object.metadata.generation.unwrap_or_default();
        for gate in self.object.spec.skip_gates.iter().filter(|_| run.id.is_empty() || is_edited) {
            self.events.push(Event::warning(self.name(), "GateSkipped", format!("not waiting for the gate {gate}")));
        }
    }

    /// Tells how the run stands after its turn.
    pub(super) fn conclude(&mut self, run: &Run, fault: Option<Fault>, now: Timestamp) {
        for note in std::mem::take(&mut self.turn.notes) {
            let (reason, is_warning) = note.reason();
            self.events.push(Event { is_warning, ..Event::normal(self.name(), reason, note.to_string()) });
        }
        match (run.end, self.turn.wait.clone()) {
            (Some(End::Completed), _) => self.close(Phase::Completed, State::Ready("done".into()), now),
            (Some(End::Aborted), _) => match self.status.superseded.clone().filter(|_| !self.is_called_off()) {
                Some(why) => self.close(Phase::Superseded, State::Superseded(why), now),
                None => self.close(Phase::Aborted, State::Aborted, now),
            },
            (Some(End::Failed), _) if run.storage_timeout.is_some() => {
                let (operation, cause) = (self.object.name_any(), run.storage_timeout.clone().unwrap_or_default());
                (self.status.phase, self.state) = (Phase::Paused, Some(State::StorageTimeout { operation, cause }));
            }
            (Some(End::Failed), _) => {
                let causes = run.failed().map(|(node, failure)| format!("{}: {}", node.name, failure.message));
                let cause = few(&causes.chain(run.hook_failure.clone()).collect::<Vec<_>>());
                let operation = self.object.name_any();
                (self.status.phase, self.state) = (Phase::Failed, Some(State::OperationFailed { operation, cause }));
            }
            (None, Some(wait @ run::Wait::Paused(_))) => {
                (self.status.phase, self.state) =
                    (Phase::Paused, Some(fault.map_or(State::Running(wait), State::from)));
            }
            // It is over in a moment, and not worth a write.
            (None, Some(run::Wait::Looking(_))) if self.status.phase == Phase::Running => {}
            (None, wait) => (self.status.phase, self.state) = (Phase::Running, wait.map(State::Running)),
        }
    }

    /// New keys in the config that was last applied are no drift.
    fn expect_rekeying(&self, subject: &mut Subject) {
        let has_it = |it: &ConfigRecord| subject.live.is_some_and(|live| live.holds_only(&it.hash));
        let Some(applied) = subject.status.applied.clone().filter(has_it) else { return };
        for call in self.turn.work.calls.iter().filter(|call| call.machine == subject.name) {
            if let Deed::Apply { config, .. } = &call.deed {
                subject.status.expected = Some(ConfigRecord { hash: hash::of_config(config), ..applied.clone() });
            }
        }
    }

    /// Has the operation's machines tell of it, and keeps the ordinary rollout off those that it has in hand.
    pub(super) fn claim(&self, subjects: &mut [Subject]) {
        let (operation, run) = (self.object.name_any(), self.status.run.as_ref());
        let planned: BTreeSet<_> =
            self.status.plan.iter().flat_map(|plan| &plan.machines).map(|it| &*it.name).collect();
        for subject in subjects.iter_mut().filter(|_| !self.status.phase.is_over()) {
            let node = run.and_then(|run| run.nodes.iter().find(|node| node.name == subject.name));
            let is_sent = |call: &run::Call| call.machine == subject.name && matches!(call.deed, Deed::Apply { .. });
            let is_rollout = self.object.spec.r#type == OperationType::ConfigRollout;
            if is_rollout && self.turn.work.calls.iter().any(is_sent) {
                subject.status.expected = subject.wanted().ok().map(|render| render.record.clone());
                node.into_iter().for_each(|node| unproven::note(self, node, subject));
            }

            if self.object.spec.r#type == OperationType::Rotation {
                self.expect_rekeying(subject);
            }
            if node.is_some_and(|node| node.step == NodeStep::Leaving) {
                subject.mark_removed();
            }
            let spec = &self.object.spec;
            let takes_part = match spec.machines.is_empty() {
                true => !subject.object.spec.upgrade_hold,
                false => spec.machines.iter().any(|name| name == subject.name),
            };
            let is_for_it = subject.state.needs() == Some(spec.r#type) && takes_part;
            match (node, &self.state) {
                (Some(node), _) if node.is_working() => subject.hold(State::InOperation(operation.clone())),
                (Some(_), Some(failed @ State::OperationFailed { .. })) if subject.want.is_none() => {
                    subject.state = failed.clone();
                }
                _ if !is_for_it => {}
                _ if self.status.phase == Phase::Running && planned.contains(subject.name) => {
                    subject.state = State::InOperation(operation.clone());
                }
                (_, Some(state)) => {
                    let (need, state) = (Box::new(subject.state.clone()), Box::new(state.clone()));
                    subject.state = State::Proposed { need, operation: operation.clone(), state };
                }
                (_, None) => {}
            }
        }
    }
}
