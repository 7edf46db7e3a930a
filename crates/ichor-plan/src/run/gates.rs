//! What stands between one batch and the next. The gates that go stale soonest are passed last.

use ichor_api::strategy::HealthCheck;
use jiff::{SignedDuration, Timestamp};

use super::answers::FailedCheck;
use super::fleet::Sight;
use super::order::{Installer, Request, Task};
use super::wait::{Note, Wait};
use super::{Assignment, Engine};
use crate::observed::Stage;

/// How long a check without a timeout of its own fails before that is worth a warning.
const CHECK_PATIENCE: SignedDuration = SignedDuration::from_mins(10);

/// etcd is also unhealthy while it starts, joins or elects, and then nothing needs mending.
const AILING_PATIENCE: SignedDuration = SignedDuration::from_mins(1);

impl<'a> Engine<'a> {
    /// Returns the next batch, once it may start.
    pub(super) fn pass_gates(&mut self, pending: &[Assignment<'a>]) -> Result<Vec<Assignment<'a>>, Wait> {
        let (checking_since, ailing_since) = (self.run.checking_since.take(), self.run.ailing_since.take());
        let storage_wait = (self.run.storage_asked_at.take(), self.run.storage_shut_since.take());
        // A backup from before a long wait would be old by the time that it is needed.
        if matches!(self.order.request, Request::Pause(_)) || self.order.policy.windows.closed_at(self.now).is_some() {
            self.run.snapshot_asked_at = None;
        }
        match &self.order.request {
            Request::Pause(why) => return Err(Wait::Paused(why.clone())),
            Request::Queue(first) => return Err(Wait::Queued(first.clone())),
            Request::Go | Request::Abort => {}
        }

        if let Some(hold) = self.order.final_hold.clone().filter(|_| self.run.leg as usize + 1 >= self.order.legs.len())
        {
            return Err(hold);
        }
        let repair = self.confirmed_repair(pending, ailing_since);
        if let Some(hold) =
            self.order.hold.clone().filter(|_| repair.is_none_or(|it| matches!(it.task, Task::Reset(_))))
        {
            return Err(hold);
        }
        if let Some(repair) = repair {
            self.check_can_start(&[repair])?;
            self.check_quorum(repair)?;
            self.run.ailing_since = None;
            return Ok(vec![repair]);
        }

        let policy = &self.order.policy;
        let is_impaired = policy.unbroken.contains(&self.run.leg)
            && (self.run.leg > policy.unbroken.start || !self.run.done.is_empty());
        if let Some(closed) = policy.windows.closed_at(self.now).filter(|_| !is_impaired) {
            return Err(Wait::WindowClosed { opens: closed.opens });
        }
        if self.fleet.kubernetes.is_none() && !policy.works_blind {
            return Err(Wait::KubernetesUnreachable);
        }
        self.check_can_start(pending)?;
        if policy.pre_pull {
            self.pull(pending)?;
        }
        let batch = self.next_batch(pending)?;
        self.pull(&batch)?;
        self.await_backup()?;
        let batch = self.pass_storage(batch, pending, storage_wait)?;
        if self.run.storage_timeout.is_some() {
            return Ok(vec![]);
        }

        let is_past_checks = self.run.started_at.is_some() && (policy.checks_once || self.is_in_pre_hooks());
        if !is_past_checks && !is_impaired && !policy.checks.is_empty() {
            self.run.checking_since = checking_since;
            self.check_health()?;
        }
        if self.run.started_at.is_none() {
            self.run.started_at = Some(self.now);
            self.turn.notes.push(Note::Started);
        }
        self.run_pre_hooks()?;
        self.run.storage_asked_at = None;
        Ok(if self.run.hook_failure.is_some() { vec![] } else { batch })
    }

    fn confirmed_repair(&mut self, pending: &[Assignment<'a>], since: Option<Timestamp>) -> Option<Assignment<'a>> {
        let mut repairs = pending.iter().copied().filter(Assignment::is_repair);
        repairs.clone().find(|it| !it.member.lacks_etcd()).or_else(|| {
            let (ailing, since) = (repairs.next()?, *self.run.ailing_since.insert(since.unwrap_or(self.now)));
            self.has_passed(since, AILING_PATIENCE).then_some(ailing)
        })
    }

    fn check_can_start(&self, pending: &[Assignment]) -> Result<(), Wait> {
        if let Some(held) = self.lock_held() {
            return Err(held);
        }
        for Assignment { member, task } in pending.iter().filter(|it| !it.is_burial()) {
            let machine = member.name.to_owned();
            if let Sight::Absent(why) = &member.sight {
                let is_due =
                    matches!(task, Task::Reset(_)) && (member.standing.is_blank || member.standing.is_written_off);
                let why = if is_due { "it is not taken for gone while its Node is ready" } else { why };
                return Err(Wait::Unreachable { machine, why: why.to_owned() });
            } else if let Task::Install(Installer { image: Err(why), .. }) = task {
                return Err(Wait::NoInstaller { machine, why: why.clone() });
            } else if let Some(why) = self.order.obstacles.get(member.name) {
                return Err(Wait::Obstacle { machine, why: why.clone() });
            } else if member.live().is_some_and(|live| live.stage == Stage::Busy) {
                let why = "it is installing, upgrading, resetting or going down by other means".into();
                return Err(Wait::Obstacle { machine, why });
            }
        }
        // Within a leg, the last batch's cordons are lifted in the turn that sets the next one's.
        self.own_cordon().filter(|_| self.run.done.is_empty()).map_or(Ok(()), Err)
    }

    fn await_backup(&mut self) -> Result<(), Wait> {
        let is_untouched = self.run.started_at.is_none() && self.run.failures.is_empty();
        let Some(cover) = self.order.policy.backups.as_ref().filter(|_| is_untouched) else {
            self.run.snapshot_asked_at = None;
            return Ok(());
        };
        let asked = *self.run.snapshot_asked_at.get_or_insert(self.now);
        if cover.newest >= Some(asked) { Ok(()) } else { Err(Wait::Backup(cover.problem.clone())) }
    }

    fn check_health(&mut self) -> Result<(), Wait> {
        let (run, checks) = (&mut *self.run, &self.order.policy.checks);
        let round = format!("{}/{}/{}/{}", run.id, run.leg, run.done.len(), run.pre_hooks);
        self.turn.questions.checks.insert(round.clone(), checks.clone());
        let since = *run.checking_since.get_or_insert_with(|| {
            self.turn.notes.push(Note::ChecksStarted);
            self.now
        });

        match self.fleet.answers.checks.get(&round).ok_or(Wait::Checking)? {
            Ok(()) => {
                run.checking_since = None;
                self.turn.notes.push(Note::ChecksPassed(self.now.duration_since(since)));
                Ok(())
            }
            Err(FailedCheck { index, why }) => {
                let (index, why, check) = (*index, why.clone(), checks.get(*index).ok_or(Wait::Checking)?);
                let patience = check.timeout.as_deref().and_then(|text| crate::window::duration(text).ok());
                if self.now.duration_since(since) >= patience.unwrap_or(CHECK_PATIENCE) {
                    run.checking_since = Some(self.now);
                    self.turn.notes.push(Note::ChecksOverdue { index, name: name_of(check), why: why.clone() });
                }
                Err(Wait::CheckFailing { index, name: name_of(check), why })
            }
        }
    }
}

fn name_of(check: &HealthCheck) -> String {
    check.description.as_ref().map_or_else(|| format!("on {}", check.kind), |description| format!("{description:?}"))
}
