//! The one rollout engine, behind `TalosOperation` and tuppr's kinds alike.
//!
//! ```text
//! for each leg, for each batch:
//!   window ─▶ pull ─▶ quorum or budget ─▶ soak ─▶ backup (once) ─▶ storage ─▶ health checks ─▶ pre-hooks (once)
//!   for each machine: cordon ─▶ evacuate (a reset) ─▶ drain ─▶ detach ─▶ quorum ─▶ act ─▶ verify ─▶ uncordon
//! post-hooks
//! ```
//!
//! A turn reads from the top each time, and stops at the first thing that is not yet so. It learns what it cannot see
//! by asking [`Questions`], which the next turn has the [`Answers`] to.

mod answers;
mod batch;
mod call;
mod departure;
mod drain;
mod fleet;
mod gates;
mod hooks;
mod machine;
mod marks;
mod order;
mod pull;
mod quorum;
mod storage;
mod task;
mod wait;
mod work;

use ichor_api::run::{End, Run};
use jiff::{SignedDuration, Timestamp};

pub use self::answers::{Answers, EtcdMember, EtcdView, FailedCheck, JobState, Owner, Pod, Refusal, Volume};
pub(crate) use self::batch::outline;
pub(crate) use self::fleet::{Fleet, Member, Sight, Standing};
pub(crate) use self::marks::lift_late_cordons;
pub(crate) use self::order::{
    DrainPolicy, HookPolicy, Installer, Leg, NewConfig, Order, Policy, Rekey, Request, Reset, Task,
};
pub use self::storage::{CephCluster, Longhorn, LonghornNode, LonghornVolume, Replica};
pub(crate) use self::storage::{CephGate, LonghornGate, StoragePolicy};
pub(crate) use self::task::kubernetes_legs;
pub(crate) use self::wait::{HookPhase, Note, Wait};
pub use self::work::{Call, Chore, Deed, Edit, ImageUse, Name, Questions, Subject, Work};
use crate::hash::Hasher;

/// What came of one turn of a run, besides its new progress.
#[derive(Default)]
pub(crate) struct Turn {
    /// Absent once the run has ended.
    pub(crate) wait: Option<Wait>,
    pub(crate) notes: Vec<Note>,
    pub(crate) work: Work,
    pub(crate) questions: Questions,
}

impl Turn {
    /// Whether nothing of this turn may be recorded or done without the cluster lock, if that is free.
    pub(crate) fn needs_lock(&self) -> bool {
        !self.work.calls.is_empty() || self.wait.as_ref().is_some_and(Wait::is_progress)
    }

    /// When to take the next turn even if nothing is seen to change.
    pub(crate) fn recheck(&self, now: Timestamp) -> SignedDuration {
        self.wait.as_ref().map_or(SignedDuration::MAX, |wait| wait.recheck(now))
    }
}

struct Engine<'a> {
    order: &'a Order,
    fleet: &'a Fleet<'a>,
    run: &'a mut Run,
    now: Timestamp,
    turn: Turn,
}

/// Takes a run as far as it can go now. Its progress must be recorded before the turn's work is done.
pub(crate) fn advance(order: &Order, fleet: &Fleet, run: &mut Run, now: Timestamp) -> Turn {
    if run.end.is_some() {
        return Turn::default();
    }
    if run.id.is_empty() {
        run.id = Hasher::default().add(&order.name).add(now.to_string()).finish_short();
    }
    let mut engine = Engine { order, fleet, run, now, turn: Turn::default() };
    let end = engine.proceed();
    let cleanup = engine.settle_marks().and(engine.settle_evacuations());
    match end.and_then(|end| cleanup.map(|()| end)) {
        Ok(end) => {
            engine.run.end = Some(end);
            engine.warn_of_leftovers();
        }
        Err(wait) => engine.turn.wait = Some(wait),
    }
    engine.turn
}

/// Has a run that failed start again where it stopped, with its gates and hooks anew.
pub(crate) fn retry(run: &mut Run, now: Timestamp) {
    let Run { leg, done, mut nodes, mut failures, installed, soaked, has_marks, .. } = std::mem::take(run);
    nodes.iter().for_each(|node| *failures.entry(node.name.clone()).or_default() += 1);
    nodes.retain_mut(|node| machine::resume(node, now));
    *run = Run { leg, done, nodes, failures, installed, soaked, has_marks, ..Run::default() };
}

impl<'a> Engine<'a> {
    fn proceed(&mut self) -> Result<End, Wait> {
        loop {
            self.follow_machines()?;
            if let Some(end) = self.ending() {
                self.run_post_hooks()?;
                return Ok(end);
            }
            let pending = self.pending()?;
            if pending.is_empty() {
                self.finish_leg();
            } else {
                self.pass_gates(&pending)?.into_iter().for_each(|turn| self.start_machine(turn));
            }
        }
    }

    /// How the run is to end, if no further machine is to be started.
    fn ending(&self) -> Option<End> {
        if self.order.request == Request::Abort {
            Some(End::Aborted)
        } else if self.run.hook_failure.is_some()
            || self.run.storage_timeout.is_some()
            || self.run.failed().next().is_some()
        {
            Some(End::Failed)
        } else {
            self.leg().is_none().then_some(End::Completed)
        }
    }

    fn leg(&self) -> Option<&'a Leg> {
        self.order.legs.get(usize::try_from(self.run.leg).ok()?)
    }

    /// The machines whose turn is yet to come in this leg. Those that are found as wanted are marked as done.
    fn pending(&mut self) -> Result<Vec<Assignment<'a>>, Wait> {
        let done: std::collections::BTreeSet<_> = self.run.done.iter().cloned().collect();
        let mut pending = Vec::new();
        for (name, task) in self.leg().iter().flat_map(|leg| &leg.tasks).filter(|(name, _)| !done.contains(*name)) {
            let Some(member) = self.fleet.members.get(name.as_str()) else { continue };
            if matches!(member.sight, Sight::NotYet) {
                return Err(Wait::Looking("the machines"));
            } else if !task.is_done_on(member) {
                pending.push(Assignment { member, task });
                continue;
            }
            self.run.done.push(name.clone());
            self.turn.notes.extend(self.run.pulls.remove(name).map(|_| Note::FoundDone(name.clone())));
        }
        Ok(pending)
    }

    /// What a run that was cut short has left on machines for their next boot.
    fn warn_of_leftovers(&mut self) {
        for (&name, member) in &self.fleet.members {
            let Some(live) = member.live() else { continue };
            let is_staged =
                |new: &NewConfig| live.active.hash != new.hash && live.configs().any(|it| it.hash == new.hash);
            let (reason, what) = match self.leg().and_then(|leg| leg.tasks.get(name)) {
                _ if self.run.installed.get(name) == Some(&live.boot_id) => ("InstalledNotRebooted", "Talos installed"),
                Some(Task::Configure(new)) if is_staged(new) => ("StagedNotRebooted", "config staged"),
                _ => continue,
            };
            let text = format!("has the new {what}, and takes it up when it next boots");
            self.turn.notes.push(Note::Warning { machine: name.to_owned(), reason, text });
        }
    }

    fn finish_leg(&mut self) {
        self.run.leg += 1;
        (self.run.soaking_since, self.run.soaked, self.run.checking_since) = (None, false, None);
        self.run.pulls.clear();
        if self.leg().is_some() {
            self.run.done.clear();
        }
    }

    fn lock_held(&self) -> Option<Wait> {
        self.fleet.kubernetes?.lock_held_by.clone().map(Wait::LockHeld)
    }

    fn has_passed(&self, since: Timestamp, duration: SignedDuration) -> bool {
        self.now.duration_since(since) >= duration
    }
}

/// A machine, and what is to be done to it.
#[derive(Clone, Copy)]
struct Assignment<'a> {
    member: &'a Member<'a>,
    task: &'a Task,
}
