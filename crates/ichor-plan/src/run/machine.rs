//! One machine's turn, from its start to its being done, failed or given back.

mod act;
mod kubernetes;
mod reset;
mod talos;
mod upkeep;

use std::collections::BTreeMap;

use ichor_api::run::{Before, Failure, NodeRun, NodeStep};
use jiff::Timestamp;

use super::fleet::{Member, Sight};
use super::order::{Installer, Request, Task};
use super::wait::{Note, Wait};
use super::work::Deed;
use super::{Assignment, Engine};
use crate::observed::Configured;

const TIMEOUT: &str = "Timeout";

/// Why a machine is not done.
pub(super) enum Stop {
    Wait(NodeStep, String),
    Fail(Failure),
    /// Nothing has been done to it, and it takes its place in the queue again.
    GiveBack,
}

impl Stop {
    pub(super) fn wait(step: NodeStep, message: impl Into<String>) -> Self {
        Self::Wait(step, message.into())
    }

    fn fail(reason: &str, message: impl Into<String>) -> Self {
        Self::Fail(Failure { reason: reason.to_owned(), message: message.into() })
    }
}

/// A look at one machine that is being worked on.
pub(super) struct Visit<'e, 'a> {
    pub(super) engine: &'e mut Engine<'a>,
    pub(super) member: &'a Member<'a>,
    pub(super) task: &'a Task,
    pub(super) node: &'e mut NodeRun,
}

/// Readies a failed machine for another try, and says whether that picks up where it stopped and not from the queue.
pub(super) fn resume(node: &mut NodeRun, now: Timestamp) -> bool {
    let may_yet_arrive = node.failure.take().is_some_and(|it| it.reason == TIMEOUT) && node.changes > 0;
    (node.since, node.call, node.displaced, node.resumed) = (now, None, None, true);
    may_yet_arrive
}

impl<'a> Engine<'a> {
    pub(super) fn start_machine(&mut self, assignment @ Assignment { member, task }: Assignment) {
        let title = self.leg().map(|leg| leg.title.clone()).unwrap_or_default();
        self.turn.notes.push(Note::MachineStarted { machine: member.name.to_owned(), title });
        let Some(live) = member.live() else {
            return self.run.nodes.push(NodeRun::new(
                member.name,
                Before { was_down: true, ..Before::default() },
                self.now,
            ));
        };
        let images = match task {
            Task::Retag(retag) => retag.components,
            _ => &[],
        };
        let image = |&component| Some((component, live.active.config.image(component)?.reference));
        let extensions = live.services.iter().filter(|service| service.running && service.id.starts_with("ext-"));
        let before = Before {
            boot_id: live.boot_id.clone(),
            talos_version: live.hardware.talos_version.to_string(),
            ready: member.node.is_some_and(|(_, node)| node.ready),
            was_down: assignment.is_repair() && member.is_down(),
            extensions: extensions.map(|service| service.id.clone()).collect(),
            faults: member.faults(),
            process: None,
            lease: None,
            etcd_member: None,
            images: images.iter().filter_map(image).map(|(it, image)| (it.name().to_owned(), image)).collect(),
        };
        self.run.nodes.push(NodeRun::new(member.name, before, self.now));
        if let Task::Install(Installer { version, .. }) = task
            && *version < live.hardware.talos_version
        {
            let text = format!("going back from Talos {} to {version}", live.hardware.talos_version);
            self.turn.notes.push(Note::Warning { machine: member.name.to_owned(), reason: "Downgrade", text });
        }
    }

    /// Takes each machine that is being worked on as far as it can go, and waits until none is.
    pub(super) fn follow_machines(&mut self) -> Result<(), Wait> {
        let is_aborted = self.order.request == Request::Abort;
        if let Some(held) = self.lock_held().filter(|_| !is_aborted && self.run.working().next().is_some()) {
            return Err(held);
        }
        let mut has_failure = self.run.failed().next().is_some();
        let mut kept = Vec::new();
        for mut node in std::mem::take(&mut self.run.nodes) {
            if !node.is_working() || self.follow_machine(&mut node, has_failure) {
                has_failure |= node.failure.is_some();
                kept.push(node);
            }
        }
        self.run.nodes = kept;

        let working: BTreeMap<_, _> = self.run.working().map(|node| (node.name.clone(), &node.message)).collect();
        let messages: Vec<_> = working.iter().map(|(name, message)| format!("{name}: {message}")).collect();
        self.turn.questions.awaited.extend(working.into_keys());
        if messages.is_empty() { Ok(()) } else { Err(Wait::Machines(messages)) }
    }

    /// Returns whether the machine stays among those that are worked on or have failed.
    fn follow_machine(&mut self, node: &mut NodeRun, has_failure: bool) -> bool {
        let Some(member) = self.fleet.members.get(node.name.as_str()) else { return false };
        let refusal = self.follow_machine_call(member, node);
        let task = self.leg().and_then(|leg| leg.tasks.get(&node.name));
        let Some(task) = task.filter(|_| self.order.request != Request::Abort) else {
            return !self.lets_go(member, node);
        };
        // A drain would wait for ever for one that is gone, and keep out the operation that removes it.
        let is_lost = member.is_gone() && !matches!(task, Task::Reset(_));
        let is_halted = is_lost || has_failure || matches!(self.order.request, Request::Pause(_));
        if is_halted && node.changes == 0 && refusal.is_none() && node.failure.is_none() {
            return false;
        }

        let mut visit = Visit { engine: self, member, task, node };
        let result = refusal.map_or_else(|| visit.carry_out(), |failure| Err(Stop::Fail(failure)));
        visit.conclude(result)
    }
}

impl<'a> Visit<'_, 'a> {
    pub(super) fn assignment(&self) -> Assignment<'a> {
        Assignment { member: self.member, task: self.task }
    }

    pub(super) fn warn(&mut self, reason: &'static str, text: String) {
        self.engine.turn.notes.push(Note::Warning { machine: self.node.name.clone(), reason, text });
    }

    fn carry_out(&mut self) -> Result<(), Stop> {
        let is_rolling_back = self.node.step == NodeStep::RollingBack;
        match self.task {
            Task::Install(_) if is_rolling_back => self.roll_talos_back(),
            Task::Retag(_) if is_rolling_back => self.roll_images_back(),
            Task::Install(installer) => self.install(installer),
            Task::Retag(retag) => self.retag(retag),
            Task::SyncManifests => self.sync_manifests(),
            Task::SurveyApis(version) => self.survey_apis(version),
            Task::Configure(new) if new.reboot => self.configure_and_reboot(new),
            Task::Configure(new) => self.configure_api_server(new),
            Task::Reboot => self.reboot(),
            Task::Shutdown | Task::PowerOff => self.shut_down(),
            Task::Restart(service) => self.restart(service),
            Task::Reset(reset) => self.reset(reset),
            Task::Rekey(rekey) => self.rekey(rekey),
            Task::Chore(chore) => {
                self.ask(NodeStep::Syncing, "working through its API server", Deed::Chore(chore.clone()))
            }
            Task::Pause(length) => self.pause(*length),
            Task::Defragment => self.defragment(),
        }
    }

    /// The machine, or the wait for it.
    fn live(&self) -> Result<&'a Configured, Stop> {
        match &self.member.sight {
            Sight::Live(live) => Ok(live),
            Sight::NotYet => Err(Stop::wait(self.node.step, self.node.message.clone())),
            // The reason changes from one attempt to the next, and each change would be a write.
            Sight::Absent(_) if self.was_sent_down() => {
                Err(Stop::wait(NodeStep::Rebooting, "waiting for it to come back"))
            }
            Sight::Absent(why) => Err(Stop::wait(self.node.step, format!("it cannot be read: {why}"))),
        }
    }

    /// Records where the machine stands, and returns whether it stays in the run's list.
    fn conclude(&mut self, result: Result<(), Stop>) -> bool {
        let failure = match result {
            Ok(()) if self.node.failure.is_some() => return self.end_rollback("RolledBack", "it has been put back"),
            Ok(()) => {
                self.engine.run.installed.remove(&self.node.name);
                self.engine.run.done.push(self.node.name.clone());
                self.engine.turn.notes.push(Note::MachineDone(self.node.name.clone()));
                return false;
            }
            Err(Stop::GiveBack) => return false,
            Err(Stop::Fail(failure)) => failure,
            Err(Stop::Wait(step, message)) => match self.wait(step, message) {
                Some(timeout) => timeout,
                None => return true,
            },
        };
        if self.node.failure.is_some() {
            return self.end_rollback("RollbackFailed", &format!("putting it back failed too: {}", failure.message));
        }
        self.engine.turn.notes.push(Note::MachineFailed { machine: self.node.name.clone(), failure: failure.clone() });
        (self.node.message, self.node.failure) = (String::new(), Some(failure));
        if self.engine.order.policy.rolls_back {
            self.begin_rollback();
        }
        true
    }

    /// Notes a wait, and returns the failure that it is if it has gone on for too long.
    fn wait(&mut self, step: NodeStep, message: String) -> Option<Failure> {
        // A step that is taken up again gets no more time.
        if step > self.node.step {
            (self.node.step, self.node.since) = (step, self.engine.now);
        }
        self.node.message = message;
        let policy = &self.engine.order.policy;
        let limit = match self.node.step {
            NodeStep::Draining => policy.drain.as_ref().map_or(Some(policy.timeout), |drain| drain.timeout)?,
            NodeStep::Evacuating => policy.storage.timeout?,
            NodeStep::Detaching | NodeStep::Waiting => return None,
            _ => policy.timeout,
        };
        let silence = if let Sight::Absent(why) = &self.member.sight { format!(" ({why})") } else { String::new() };
        let message = format!("gave up after {limit:#}: {}{silence}", self.node.message);
        self.is_late(limit).then(|| Failure { reason: TIMEOUT.into(), message })
    }

    /// Only what was changed and can still be reached can be put back.
    fn begin_rollback(&mut self) {
        let Some(live) = self.member.live() else { return };
        let is_changed = match self.task {
            Task::Install(_) => self.has_rebooted(live) && self.task.is_done_on(self.member),
            Task::Retag(_) => self.node.changes > 0 && !self.node.before.images.is_empty(),
            _ => false,
        };
        if is_changed {
            let node = &mut *self.node;
            (node.step, node.since) = (NodeStep::RollingBack, self.engine.now);
            (node.call, node.displaced, node.resumed) = (None, None, false);
            node.message = "putting it back".into();
            node.before.boot_id.clone_from(&live.boot_id);
        }
    }

    fn end_rollback(&mut self, reason: &'static str, how: &str) -> bool {
        (self.node.step, self.node.message) = (NodeStep::Verifying, String::new());
        if let Some(failure) = &mut self.node.failure {
            *failure = Failure { reason: reason.into(), message: format!("{}; {how}", failure.message) };
        }
        self.warn(reason, how.to_owned());
        true
    }
}
