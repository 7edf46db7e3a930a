//! Making a call once. A reply proves nothing and may be lost, so the machine is asked what came of it.

use ichor_api::run::{CallRecord, Failure, NodeRun, NodeStep};
use jiff::SignedDuration;
use talos_config::Config;

use super::{Stop, Visit};
use crate::machine::GRACE;
use crate::observed::{Configured, Stage};
use crate::outcome::Outcome;
use crate::run::Engine;
use crate::run::call::may_have_acted;
use crate::run::fleet::{Member, Sight};
use crate::run::wait::Note;
use crate::run::work::Deed;
use crate::text::few;

/// How long to leave a machine alone after it has said no.
const RETRY_PAUSE: SignedDuration = SignedDuration::from_secs(2);

/// Talos says yes before it has the lock for a sequence, and drops one that does not get it.
const SEQUENCE_PATIENCE: SignedDuration = SignedDuration::from_secs(60);

fn may_take_down(call: &CallRecord) -> bool {
    Deed::takes_down(&call.deed) && may_have_acted(call)
}

impl Engine<'_> {
    /// Folds in the outcome of a machine's call, and returns the failure that it is if asking again cannot help.
    pub(super) fn follow_machine_call(&mut self, member: &Member, node: &mut NodeRun) -> Option<Failure> {
        let call = node.call.as_mut()?;
        let outcome = self.follow_call(member, call)?;
        if call.accepted == Some(false) {
            node.changes = node.changes.saturating_sub(1);
        }
        match outcome {
            Outcome::Accepted { warnings } => {
                if call.deed == "install" {
                    self.run.installed.insert(node.name.clone(), node.before.boot_id.clone());
                }
                let reason = if call.deed == "survey" { "RemovedAPIInUse" } else { "ConfigWarning" };
                let warn =
                    |text: &String| Note::Warning { machine: node.name.clone(), reason, text: member.scrub(text) };
                self.turn.notes.extend(warnings.iter().map(warn));
                None
            }
            Outcome::Invalid(_) | Outcome::NeedsReboot if node.step != NodeStep::Recording => {
                let reason = if call.deed == "install" { "InstallFailed" } else { "Refused" };
                Some(Failure { reason: reason.into(), message: call.error.clone().unwrap_or_default() })
            }
            _ => None,
        }
    }

    /// Whether a run that is called off can leave the machine. It cannot while that is about to go down, or the next
    /// run would find it healthy and take another down beside it. Nor while a call may yet arrive, and undo a later one.
    pub(super) fn lets_go(&self, member: &Member, node: &mut NodeRun) -> bool {
        let is_as_before = match member.sight {
            Sight::Live(live) => live.boot_id == node.before.boot_id,
            Sight::NotYet => true,
            Sight::Absent(_) => false,
        };
        let may_act = |call: &CallRecord| match call.ended_at {
            None => true,
            Some(ended) if call.accepted.is_none() && !self.has_passed(ended, GRACE) => true,
            Some(ended) => {
                let is_down_soon = may_take_down(call) && is_as_before;
                let is_busy = member.live().is_some_and(|live| live.stage == Stage::Busy);
                is_down_soon
                    && !self.has_passed(ended, if is_busy { self.order.policy.timeout } else { SEQUENCE_PATIENCE })
            }
        };
        if node.call.iter().chain(&node.displaced).any(may_act) {
            node.message = "waiting for the call that is under way".into();
            return false;
        }
        true
    }
}

impl Visit<'_, '_> {
    /// Returns once the machine has said yes to the deed, which is asked for again while it has not.
    pub(super) fn ask(&mut self, step: NodeStep, doing: &str, deed: Deed) -> Result<(), Stop> {
        self.live()?;
        self.ask_of(self.member, step, doing, deed)
    }

    /// The same, of any machine, on this one's behalf.
    pub(super) fn ask_of(&mut self, member: &Member, step: NodeStep, doing: &str, deed: Deed) -> Result<(), Stop> {
        let live = member.live().ok_or_else(|| Stop::wait(step, format!("{doing}: it cannot be read")))?;
        let is_under_way = self.node.call.as_ref().is_some_and(|call| call.ended_at.is_none());
        let earlier = self.node.call.as_ref().filter(|call| call.deed == deed.name());
        let error = earlier.and_then(|call| call.error.as_ref());
        let waiting = Stop::wait(step, error.map_or(doing.to_owned(), |error| format!("{doing}: {error}")));
        let rest = match earlier.map(|call| (call.accepted, call.ended_at)) {
            Some((Some(true), _)) => return Ok(()),
            Some((Some(false), Some(ended))) => Some((ended, RETRY_PAUSE)),
            Some((None, Some(ended))) => Some((ended, GRACE)),
            _ => None,
        };
        if is_under_way || rest.is_some_and(|(ended, pause)| !self.engine.has_passed(ended, pause)) {
            return Err(waiting);
        }
        // A timeout that has run out ends the attempts too.
        let is_out_of_time = self.engine.has_passed(self.node.since, self.engine.order.policy.timeout);
        if earlier.is_some() && self.node.step >= step && is_out_of_time {
            return Err(waiting);
        }

        if Deed::takes_down(deed.name()) || matches!(deed, Deed::RunInstaller(_)) {
            self.engine.check_quorum(self.assignment()).map_err(|wait| Stop::wait(step, wait.to_string()))?;
        }
        if Deed::takes_down(deed.name()) && step != NodeStep::RollingBack && !self.node.before.was_down {
            self.engine.recheck_storage(self.assignment()).map_err(|wait| Stop::wait(step, wait.to_string()))?;
        }
        let call = self.engine.call(member, live, deed, earlier);
        let still_counts =
            |last: &CallRecord| may_take_down(last) && (last.accepted != Some(true) || last.deed == "reset");
        if let Some(last) = self.node.call.take_if(|last| last.deed != call.deed && still_counts(last)) {
            self.node.displaced = Some(last);
        }
        self.node.call = Some(call);
        self.node.changes += 1;
        Err(waiting)
    }

    /// A call is given the time to end, and a machine that was sent down late in its step the time to come back.
    pub(super) fn is_late(&self, limit: SignedDuration) -> bool {
        let is_as_before = self.member.live().is_some_and(|it| !self.has_rebooted(it) && it.stage != Stage::Busy);
        let allowance = if is_as_before { SEQUENCE_PATIENCE.min(limit) } else { limit };
        let has_had_time = self.node.call.as_ref().is_none_or(|call| {
            let is_going = may_take_down(call);
            call.ended_at.is_some_and(|ended| !is_going || self.engine.has_passed(ended, allowance))
        });
        has_had_time && self.engine.has_passed(self.node.since, limit) && !matches!(self.member.sight, Sight::NotYet)
    }

    pub(super) fn is_installed(&self) -> bool {
        self.engine.run.installed.get(&self.node.name) == Some(&self.node.before.boot_id)
    }

    /// Asks for a deed whose effect the caller does not see yet, and asks anew if a yes was followed by nothing.
    pub(super) fn insist(&mut self, step: NodeStep, doing: &str, deed: Deed) -> Stop {
        if self.member.live().is_some_and(|live| live.stage == Stage::Busy) {
            return Stop::wait(step, doing);
        }
        if let Err(stop) = self.ask(step, doing, deed) {
            return stop;
        }
        let is_overdue =
            |call: &&mut CallRecord| call.ended_at.is_some_and(|it| self.engine.has_passed(it, SEQUENCE_PATIENCE));
        if let Some(call) = self.node.call.as_mut().filter(is_overdue) {
            (call.accepted, call.error) = (None, Some("it said yes, and nothing came of it".into()));
        }
        Stop::wait(step, doing)
    }

    pub(super) fn apply(&mut self, step: NodeStep, config: Config, replaces: String, staged: bool) -> Stop {
        let doing = if staged { "staging its config" } else { "applying its config" };
        self.insist(step, doing, Deed::Apply { config, replaces, staged })
    }

    pub(super) fn has_rebooted(&self, live: &Configured) -> bool {
        live.boot_id != self.node.before.boot_id
    }

    pub(super) fn was_sent_down(&self) -> bool {
        self.node.call.as_ref().is_some_and(may_take_down) || self.node.resumed
    }

    /// Returns once the machine is as healthy as it was before, in the boot that it is in now.
    pub(super) fn verify(&self, live: &Configured) -> Result<(), Stop> {
        let (before, wait) = (&self.node.before, |message: String| Err(Stop::wait(NodeStep::Verifying, message)));
        let mut faults: Vec<_> =
            self.member.faults().into_iter().filter(|fault| !before.faults.contains(fault)).collect();
        let has_stopped = |id: &&String| live.service(id).is_some_and(|service| !service.running);
        faults.extend(before.extensions.iter().filter(has_stopped).cloned());
        if !faults.is_empty() {
            return wait(format!("waiting for {} to be healthy", few(&faults)));
        }
        if live.stage == Stage::Busy || live.stage == Stage::Booting && before.faults.is_empty() {
            return wait("waiting for it to finish booting".into());
        }
        // A Node goes on looking ready for most of a minute after its machine has gone.
        let is_back = self.member.node.is_some_and(|(_, node)| node.ready && node.boot_id == live.boot_id);
        if before.ready && !is_back { wait("waiting for its Node to be ready".into()) } else { Ok(()) }
    }
}
