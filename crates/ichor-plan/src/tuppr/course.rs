//! An object's life around its runs: deletion, an edit, a reset, suspension and reopening.

use ichor_api::run::Run;
use ichor_api::tuppr::{KubernetesUpgradeStatus, Phase, Progress, RESET, SUSPEND, TalosUpgradeStatus, Upgrade};
use jiff::{SignedDuration, Timestamp};

use super::nodes::Nodes;
use super::wish::{Hold, Wish};
use super::{AT_REST, Inputs, WHILE_HELD};
use crate::run::{self, Fleet, Order, Request, Turn};
use crate::text::few;

/// A Node that keeps falling behind is being put back by something else.
const MAX_REOPENINGS: u32 = 5;

/// What is done about an object in this turn.
pub(super) enum Course {
    /// Nothing is known that could change it.
    Unseen,
    /// tuppr still looks after it.
    Yield(String),
    /// Its run has ended.
    Rest,
    /// Its progress is forgotten. The annotation goes once that is recorded, and nothing starts before.
    Reset,
    /// Its run has not started, and may not.
    Park(Hold),
    /// It has nothing to do.
    Met,
    /// It is reopened once too often.
    GiveUp(String),
    /// Its run sees through what it has begun, and starts nothing.
    Pause(Hold),
    /// Its run is called off.
    Abort,
    /// Its run goes on, after the named one if there is any.
    Go(Option<String>),
}

pub(super) struct Entry<'a> {
    pub(super) recorded: &'a Upgrade,
    /// With the status that is being made.
    pub(super) object: Upgrade,
    pub(super) wish: Wish,
    pub(super) course: Course,
    /// The Nodes that it was reopened for in this turn.
    pub(super) reopened_for: Vec<String>,
    pub(super) now: Timestamp,
}

impl<'a> Entry<'a> {
    pub(super) fn new(recorded: &'a Upgrade, inputs: &Inputs, nodes: &Nodes, now: Timestamp) -> Self {
        let (object, wish) = (recorded.clone(), Wish::of(recorded, inputs, nodes));
        let mut entry = Self { recorded, object, wish, course: Course::Unseen, reopened_for: vec![], now };
        entry.course = entry.choose(inputs, nodes);
        entry
    }

    pub(super) fn is_deleted(&self) -> bool {
        self.object.meta().deletion_timestamp.is_some()
    }

    pub(super) fn run(&self) -> Option<&Run> {
        self.object.progress()?.open_run()
    }

    pub(super) fn has_started(&self) -> bool {
        self.run().is_some_and(|run| run.started_at.is_some())
    }

    fn choose(&mut self, inputs: &Inputs, nodes: &Nodes) -> Course {
        let rival =
            inputs.rival.as_ref().map(|rival| format!("waiting for tuppr to stop, since {rival} is still there"));
        if let Some(message) = rival.clone().filter(|_| !self.has_started()) {
            return Course::Yield(message);
        }
        let credentials = inputs.lacks_credentials.clone().map(|why| Hold::stall("NoTalosconfig", why));
        // Without Nodes the engine would find nothing left to do.
        if nodes.fleet.kubernetes.is_none() && (self.has_started() || credentials.is_none()) {
            return credentials.map_or(Course::Unseen, Course::Park);
        }
        if self.is_deleted() {
            // Even without a run of ours, tuppr may have left taints.
            let progress = self.object.progress_mut();
            progress.run = Some(progress.open_run().cloned().unwrap_or_default());
            return Course::Abort;
        }

        let is_suspended = self.object.is_annotated(SUSPEND);
        if let Some(course) = self.start_over(is_suspended) {
            return course;
        }
        let phase = self.object.progress().and_then(|progress| progress.phase).filter(|_| !self.has_started());
        match phase {
            Some(Phase::Failed) => return Course::Rest,
            Some(Phase::Completed) if is_suspended || self.wish.is_blind || self.wish.stragglers.is_empty() => {
                return Course::Rest;
            }
            Some(Phase::Completed) => {
                if let Err(why) = self.reopen(nodes) {
                    return Course::GiveUp(why);
                }
            }
            _ if self.run().is_none() => self.enqueue(self.inherited_run()),
            _ => {}
        }

        let suspension =
            is_suspended.then(|| Hold::wait("Suspended", format!("suspended by the annotation {SUSPEND}")));
        let rival = rival.map(|message| Hold::wait("TupprRunning", message));
        match suspension.or(rival).or(credentials).or(self.wish.hold.clone()) {
            Some(hold) if self.has_started() => Course::Pause(hold),
            Some(hold) => Course::Park(hold),
            None if self.wish.is_met && !self.wish.is_blind && !self.has_started() => Course::Met,
            None => Course::Go(None),
        }
    }

    /// Follows an edit or a reset, and returns the course unless a new run can begin at once.
    fn start_over(&mut self, is_suspended: bool) -> Option<Course> {
        let generation = self.object.meta().generation.unwrap_or_default();
        let is_edited = self.object.progress().is_none_or(|progress| progress.observed_generation != generation);
        let is_reset = self.object.is_annotated(RESET) && !is_suspended;
        if !is_edited && !is_reset {
            return None;
        }
        if let Some(run) = self.run().filter(|_| self.has_started()) {
            // A second installer before the reboot would overwrite the Talos that runs.
            let sees_through = !is_reset && matches!(self.object, Upgrade::Talos(_)) && run.working().next().is_some();
            let hold = Hold::wait("SpecChanged", "the spec has changed, and the run starts over");
            return Some(if sees_through { Course::Pause(hold) } else { Course::Abort });
        }
        self.forget_run(is_edited);
        let progress = self.object.progress_mut();
        (progress.observed_generation, progress.completion_cycles) = (generation, 0);
        progress.reopened_for.clear();
        is_reset.then_some(Course::Reset)
    }

    /// Keeps the history and the silences that are still to be ended, and the count of attempts at the same spec.
    fn forget_run(&mut self, is_edited: bool) {
        let Progress {
            observed_generation, conditions, last_updated, history, completion_cycles, reopened_for, ..
        } = std::mem::take(self.object.progress_mut());
        let progress = Progress {
            observed_generation,
            conditions,
            last_updated,
            history,
            completion_cycles,
            reopened_for,
            ..Progress::default()
        };
        match &mut self.object {
            Upgrade::Talos(object) => {
                let old = object.status.take().unwrap_or_default();
                object.status = Some(TalosUpgradeStatus {
                    progress,
                    failed_attempts: if is_edited { [].into() } else { old.failed_attempts },
                    alert_silence_ids: old.alert_silence_ids,
                    alert_silences_since: old.alert_silences_since,
                    ..TalosUpgradeStatus::default()
                });
            }
            Upgrade::Kubernetes(object) => {
                let KubernetesUpgradeStatus { retries, current_version, .. } = object.status.take().unwrap_or_default();
                let retries = if is_edited { 0 } else { retries };
                object.status =
                    Some(KubernetesUpgradeStatus { progress, retries, current_version, ..Default::default() });
            }
        }
    }

    /// Reopenings are counted by Node, so that a cluster can grow for ever.
    fn reopen(&mut self, nodes: &Nodes) -> Result<(), String> {
        let counts = &mut self.object.progress_mut().reopened_for;
        counts.retain(|uid, _| nodes.all().any(|(_, node)| node.uid == *uid));
        let mut stubborn = Vec::new();
        for (member, node) in nodes.all().filter(|(member, _)| self.wish.stragglers.iter().any(|it| it == member.name))
        {
            let count = counts.entry(node.uid.clone()).or_default();
            *count += 1;
            stubborn.extend((*count > MAX_REOPENINGS).then_some(member.name));
        }
        self.forget_run(false);
        if !stubborn.is_empty() {
            return Err(format!("{} fell behind again after {MAX_REOPENINGS} further upgrades", few(&stubborn)));
        }
        self.object.progress_mut().completion_cycles += 1;
        self.reopened_for.clone_from(&self.wish.stragglers);
        self.enqueue(Run { done: self.wish.exempt.clone(), ..Run::default() });
        Ok(())
    }

    /// The hooks that tuppr has run are not run again, and those that undo them are not forgotten.
    fn inherited_run(&self) -> Run {
        let Upgrade::Talos(object) = &self.object else { return Run::default() };
        let inherited = object.status.as_ref().filter(|status| status.progress.run.is_none());
        let Some(status) = inherited.filter(|it| it.pre_hook_index > 0 || it.pre_hook_failed) else {
            return Run::default();
        };
        Run {
            started_at: Some(status.progress.started_at.unwrap_or(self.now)),
            pre_hooks: status.pre_hook_index,
            post_hooks: status.post_hook_index,
            hook_failure: status.pre_hook_failed.then(|| "a pre-hook failed under tuppr".into()),
            ..Run::default()
        }
    }

    fn enqueue(&mut self, run: Run) {
        let progress = self.object.progress_mut();
        (progress.run, progress.queued_at) = (Some(run), Some(self.now));
    }

    pub(super) fn advance(&mut self, fleet: &Fleet) -> Turn {
        let request = match &self.course {
            // What could stall it is not known yet.
            Course::Go(_) if self.wish.is_blind && !self.has_started() => return Turn::default(),
            Course::Go(first) => first.clone().map_or(Request::Go, Request::Queue),
            Course::Pause(hold) => Request::Pause(hold.message.clone()),
            Course::Abort => Request::Abort,
            _ => return Turn::default(),
        };
        let (legs, policy) = (std::mem::take(&mut self.wish.legs), std::mem::take(&mut self.wish.policy));
        let order = Order {
            name: self.object.to_string(),
            legs,
            policy,
            request,
            obstacles: [].into(),
            hold: None,
            final_hold: None,
        };
        let turn = run::advance(&order, fleet, self.object.progress_mut().run.get_or_insert_default(), self.now);
        (self.wish.legs, self.wish.policy) = (order.legs, order.policy);
        turn
    }

    pub(super) fn recheck(&self) -> SignedDuration {
        let has_ended = self.run().is_none();
        match self.course {
            Course::Rest => AT_REST,
            Course::Reset => SignedDuration::ZERO,
            // The next in the queue, or its own next run, need not wait.
            Course::Go(_) | Course::Pause(_) | Course::Abort if has_ended => SignedDuration::ZERO,
            Course::Go(_) if self.has_started() => AT_REST,
            _ => WHILE_HELD,
        }
    }
}
