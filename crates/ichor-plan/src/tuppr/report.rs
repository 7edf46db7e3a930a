//! A turn in tuppr's words. The same state gives the same status, so an unchanged one is not written.

mod fields;

use ichor_api::condition::{Condition, Conditions};
use ichor_api::run::{End, NodeStep, Run};
use ichor_api::tuppr::{Phase, Progress, RESET, Upgrade};
use serde_json::{Value, json};

use super::course::{Course, Entry};
use super::nodes::Nodes;
use super::wish::Hold;
use super::{Decision, Event, Fact};
use crate::report::whole;
use crate::run::{HookPhase, Note, Questions, Turn, Wait, Work};
use crate::text::{few, one_line};

const MAX_HISTORY: usize = 10;

/// The condition that is there, and false, while tuppr still runs.
const TAKEN_OVER: &str = "TakenOver";

struct State {
    phase: Phase,
    reason: String,
    message: String,
}

impl State {
    fn new(phase: Phase, message: impl AsRef<str>) -> Self {
        Self { phase, reason: phase.to_string(), message: one_line(message.as_ref()) }
    }

    fn pending(reason: &str, message: &str) -> Self {
        Self { reason: reason.to_owned(), ..Self::new(Phase::Pending, message) }
    }
}

impl Event {
    /// Cuts the note to one line that Kubernetes takes.
    pub fn new(reason: &'static str, is_warning: bool, note: &str) -> Self {
        Self { is_warning, reason, note: one_line(note) }
    }
}

impl Entry<'_> {
    pub(super) fn conclude(mut self, turn: Turn, nodes: &Nodes) -> (Decision, Questions) {
        let (mut events, mut facts) = self.tell(&turn.notes);
        let is_released = self.is_released(&turn.work);
        match &self.course {
            _ if is_released => self.object = self.recorded.clone(),
            Course::Unseen => {}
            Course::Yield(message) => events.extend(self.stand_by(&message.clone())),
            Course::Rest => self.rest(nodes),
            _ => {
                self.fill_fields(&turn.notes, nodes);
                if let Some(state) = self.state(turn.wait.as_ref()) {
                    self.end(&state, &mut events, &mut facts);
                    events.extend(self.warning(&state));
                    self.enter(state);
                }
            }
        }
        if self.object != *self.recorded {
            self.object.progress_mut().last_updated = Some(whole(self.now));
        }

        let closed = self.wish.policy.windows.closed_at(self.now);
        let decision = Decision {
            metadata: self.metadata(is_released),
            is_window_open: closed.is_none(),
            window_opens: closed.and_then(|closed| closed.opens),
            object: self.object,
            events,
            facts,
            work: turn.work,
        };
        (decision, turn.questions)
    }

    /// Whether it is being deleted, and nothing is left to clean up.
    fn is_released(&self, work: &Work) -> bool {
        self.is_deleted() && matches!(self.course, Course::Abort) && self.run().is_none() && work.edits.is_empty()
    }

    fn metadata(&self, is_released: bool) -> Option<Value> {
        let (own, meta) = (self.object.finalizer(), self.object.meta());
        let mut finalizers = meta.finalizers.clone().unwrap_or_default();
        let has_own = finalizers.iter().any(|finalizer| finalizer == own);
        let mut patch = Value::Null;
        if has_own && is_released {
            finalizers.retain(|finalizer| finalizer != own);
            patch["finalizers"] = json!(finalizers);
        } else if !has_own && !self.is_deleted() && !matches!(self.course, Course::Yield(_)) {
            finalizers.push(own.to_owned());
            patch["finalizers"] = json!(finalizers);
        }
        if matches!(self.course, Course::Reset) && self.object == *self.recorded {
            patch["annotations"][RESET] = Value::Null;
        }
        (!patch.is_null()).then(|| {
            patch["resourceVersion"] = json!(meta.resource_version);
            json!({"metadata": patch})
        })
    }

    fn tell(&self, notes: &[Note]) -> (Vec<Event>, Vec<Fact>) {
        let (mut events, mut facts) = (Vec::new(), Vec::new());
        if !self.reopened_for.is_empty() {
            events.push(Event::new("UpgradeReopened", false, &format!("reopened for {}", few(&self.reopened_for))));
        }
        for note in notes {
            let (reason, is_warning) = note.reason();
            events.push(match note {
                Note::Started => {
                    Event::new("UpgradeStarted", false, &format!("upgrading to {}", self.object.version()))
                }
                _ => Event::new(reason, is_warning, &note.to_string()),
            });
            facts.extend(self.fact(note));
        }
        (events, facts)
    }

    fn fact(&self, note: &Note) -> Option<Fact> {
        let node_ended = |node: &String, succeeded| {
            let Upgrade::Talos(object) = self.recorded else { return None };
            let took = self.now.duration_since(object.status.as_ref()?.current_targets.get(node)?.since);
            Some(Fact::NodeEnded { node: node.clone(), succeeded, took })
        };
        match note {
            Note::MachineStarted { machine, .. } if matches!(self.object, Upgrade::Talos(_)) => {
                let from = self.run()?.nodes.iter().find(|node| node.name == *machine)?.before.talos_version.clone();
                Some(Fact::NodeStarted { node: machine.clone(), from, to: self.wish.targets.get(machine)?.to_string() })
            }
            Note::MachineDone(node) => node_ended(node, true),
            Note::MachineFailed { machine, .. } => node_ended(machine, false),
            Note::ChecksPassed(took) => Some(Fact::ChecksPassed(*took)),
            Note::ChecksOverdue { index, .. } => Some(Fact::CheckOverdue(*index)),
            Note::HookEnded { phase, name, failure } => {
                Some(Fact::HookEnded { phase: phase.to_string(), name: name.clone(), succeeded: failure.is_none() })
            }
            _ => None,
        }
    }

    /// tuppr decides by the phase, so that is left to it once it has written one.
    fn stand_by(&mut self, message: &str) -> Option<Event> {
        const REASON: &str = "TupprRunning";
        let is_new = self.object.progress_mut().condition(TAKEN_OVER).is_none();
        let condition = self.condition(TAKEN_OVER, false, &State::pending(REASON, message));
        if self.object.progress_mut().phase.is_none() {
            self.enter(State::pending(REASON, message));
        }
        let conditions = &mut self.object.progress_mut().conditions.0;
        match conditions.iter_mut().find(|it| it.r#type == TAKEN_OVER) {
            Some(old) => *old = condition,
            None => conditions.push(condition),
        }
        is_new.then(|| Event::new(REASON, true, message))
    }

    /// Early releases of tuppr wrote no conditions.
    fn rest(&mut self, nodes: &Nodes) {
        let Progress { phase, message, .. } = self.object.progress_mut().clone();
        self.enter(State::new(phase.unwrap_or_default(), message));
        self.refresh_fields(nodes);
    }

    /// `None` while nothing new is known.
    fn state(&self, wait: Option<&Wait>) -> Option<State> {
        let (progress, version) = (self.object.progress()?, self.object.version());
        let completed = || State::new(Phase::Completed, format!("no node is left to upgrade to {version}"));
        let run = match &self.course {
            Course::Reset => return Some(State::new(Phase::Pending, "starting over")),
            Course::Park(Hold { reason, message, .. }) => return Some(State::pending(reason, message)),
            Course::Met => return Some(completed()),
            Course::GiveUp(why) => return Some(State::new(Phase::Failed, why)),
            _ => progress.run.as_ref()?,
        };
        match (run.end, wait) {
            (Some(End::Completed), _) => Some(completed()),
            (Some(End::Failed), _) => Some(State::new(Phase::Failed, failure(run))),
            (Some(End::Aborted), _) => Some(State::new(Phase::Pending, "the run was called off")),
            (None, None | Some(Wait::Looking(_))) => {
                progress.phase.is_none().then(|| State::new(Phase::Pending, "looking at the nodes"))
            }
            (None, Some(wait)) => Some(self.waiting(run, wait)),
        }
    }

    fn waiting(&self, run: &Run, wait: &Wait) -> State {
        let message = wait.to_string();
        let phase = match (wait, &self.course) {
            (Wait::Paused(_), Course::Pause(hold)) => return State::pending(hold.reason, &message),
            (Wait::Queued(_) | Wait::WindowClosed { .. }, _) if !self.is_window_open() => {
                let opens = self.wish.policy.windows.closed_at(self.now).and_then(|closed| closed.opens);
                return State::new(Phase::MaintenanceWindow, Wait::WindowClosed { opens }.to_string());
            }
            (Wait::Queued(_) | Wait::LockHeld(_), _) => return State::pending("WaitingForOtherUpgrade", &message),
            (Wait::NoInstaller { .. }, _) => return State::pending("BuildTargetImage", &message),
            (Wait::Checking | Wait::CheckFailing { .. }, _) => Phase::HealthChecking,
            (Wait::Hook { phase: HookPhase::Pre, .. }, _) => Phase::PreHook,
            (Wait::Hook { phase: HookPhase::Post, .. }, _) => Phase::PostHook,
            _ if !wait.is_progress() || run.started_at.is_none() => return State::pending(wait.reason(), &message),
            _ if matches!(self.object, Upgrade::Kubernetes(_)) => Phase::Upgrading,
            _ => match run.working().map(|node| node.step).max() {
                Some(NodeStep::Starting | NodeStep::Draining | NodeStep::Detaching) => Phase::Draining,
                Some(step) if step >= NodeStep::Rebooting => Phase::Rebooting,
                _ => Phase::Upgrading,
            },
        };
        State::new(phase, message)
    }

    /// A stall is told once.
    fn warning(&self, state: &State) -> Option<Event> {
        let (Course::Park(hold) | Course::Pause(hold)) = &self.course else { return None };
        let told = self.recorded.progress().and_then(|progress| progress.condition(Progress::PROGRESSING));
        let is_new = hold.is_stall && state.reason == hold.reason && told.is_none_or(|told| told.reason != hold.reason);
        is_new.then(|| Event::new(hold.reason, true, &hold.message))
    }

    /// A run that had nothing to do leaves no history, and one that failed always does.
    fn end(&mut self, state: &State, events: &mut Vec<Event>, facts: &mut Vec<Fact>) {
        if !state.phase.is_terminal() {
            return;
        }
        let (succeeded, now) = (state.phase == Phase::Completed, whole(self.now));
        let progress = self.object.progress_mut();
        progress.completed_at = Some(now);
        progress.run.get_or_insert_default().end = Some(if succeeded { End::Completed } else { End::Failed });
        let Some(started_at) = progress.started_at.or((!succeeded).then_some(now)) else { return };

        let past = self.past_run(state.phase, started_at, (!succeeded).then(|| state.message.clone()));
        let history = &mut self.object.progress_mut().history;
        history.insert(0, past);
        history.truncate(MAX_HISTORY);
        events.push(Event::new(
            if succeeded { "UpgradeCompleted" } else { "UpgradeFailed" },
            !succeeded,
            &state.message,
        ));
        facts.push(Fact::RunEnded { succeeded, took: now.duration_since(started_at) });
    }

    fn enter(&mut self, state: State) {
        let conditions = vec![
            self.condition(Progress::PROGRESSING, state.phase.is_in_flight(), &state),
            self.condition("Ready", state.phase != Phase::Failed, &state),
        ];
        let is_waiting = state.phase == Phase::MaintenanceWindow;
        let closed = self.wish.policy.windows.closed_at(self.now).filter(|_| is_waiting);
        let has_turn = matches!(self.course, Course::Go(None)) && self.has_started() && !is_waiting;
        let progress = self.object.progress_mut();
        (progress.phase, progress.message) = (Some(state.phase), state.message);
        (progress.conditions, progress.has_turn) = (Conditions(conditions), has_turn);
        progress.next_maintenance_window = closed.and_then(|closed| closed.opens);
    }

    fn condition(&self, kind: &str, holds: bool, state: &State) -> Condition {
        let progress = self.object.progress();
        let unchanged = progress.and_then(|it| it.condition(kind)).filter(|old| old.status == holds.into());
        Condition {
            r#type: kind.to_owned(),
            status: holds.into(),
            reason: state.reason.clone(),
            message: state.message.clone(),
            observed_generation: progress.map_or(0, |progress| progress.observed_generation),
            last_transition_time: unchanged.map_or(whole(self.now), |old| old.last_transition_time),
        }
    }
}

fn failure(run: &Run) -> String {
    let nodes = run.failed().map(|(node, failure)| format!("{} failed: {}", node.name, failure.message));
    few(&run.hook_failure.iter().cloned().chain(nodes).collect::<Vec<_>>())
}
