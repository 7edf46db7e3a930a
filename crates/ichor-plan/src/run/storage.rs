//! The storage gate. A Node is ready long before what it stores has recovered.

mod ceph;
mod evacuation;
mod longhorn;

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

pub use self::ceph::CephCluster;
pub use self::longhorn::{Longhorn, LonghornNode, LonghornVolume, Replica};
use super::order::Task;
use super::wait::Wait;
use super::{Assignment, Engine};

#[derive(Default)]
pub(crate) struct StoragePolicy {
    pub(crate) longhorn: Option<LonghornGate>,
    pub(crate) ceph: Option<CephGate>,
    /// Without one, a run waits for as long as it takes.
    pub(crate) timeout: Option<SignedDuration>,
}

pub(crate) struct LonghornGate {
    pub(crate) tolerates_single_replicas: bool,
}

pub(crate) struct CephGate {
    pub(crate) tolerated: BTreeSet<String>,
    /// The machines that hold its data, of which one goes at a time.
    pub(crate) holders: BTreeSet<String>,
}

impl<'a> Engine<'a> {
    /// Returns as much of the batch as storage can do without, which is nothing once it has taken too long.
    ///
    /// `waited` is what the last turn recorded, if that got as far as this gate.
    pub(super) fn pass_storage(
        &mut self,
        mut batch: Vec<Assignment<'a>>,
        pending: &[Assignment],
        (asked_at, shut_since): (Option<Timestamp>, Option<Timestamp>),
    ) -> Result<Vec<Assignment<'a>>, Wait> {
        if !batch.iter().any(|it| self.is_gated(*it)) {
            return Ok(batch);
        }
        let asked_at = *self.run.storage_asked_at.insert(asked_at.unwrap_or(self.now));
        let verdicts = [self.spared_by_ceph(&batch, asked_at), self.spared_by_longhorn(&batch, pending)];
        match verdicts.into_iter().try_fold(batch.len(), |most, spared| spared.map(|it| it.min(most))) {
            Ok(spared) => batch.truncate(spared),
            Err(wait @ Wait::Storage(_)) => {
                let since = *self.run.storage_shut_since.insert(shut_since.unwrap_or(self.now));
                self.time_storage_out(since, &wait.to_string()).ok_or(wait)?;
                batch.clear();
            }
            Err(other) => return Err(other),
        }
        Ok(batch)
    }

    /// The stop of a lone Node is that of all its storage, and one that is down has cost what it can.
    fn is_gated(&self, Assignment { member, task }: Assignment) -> bool {
        let StoragePolicy { longhorn, ceph, .. } = &self.order.policy.storage;
        let is_lone = self.fleet.kubernetes.is_some_and(|kubernetes| kubernetes.nodes.len() == 1);
        (longhorn.is_some() || ceph.is_some()) && !is_lone && task.disturbs_storage() && !member.is_down()
    }

    /// The last look before a machine goes down, since its drain may have taken hours.
    ///
    /// The drain has stopped Ceph's daemons there, which makes warnings, so only an error counts.
    pub(super) fn recheck_storage(&mut self, assignment: Assignment) -> Result<(), Wait> {
        if !self.is_gated(assignment) {
            return Ok(());
        }
        let StoragePolicy { longhorn, ceph, .. } = &self.order.policy.storage;
        self.turn.questions.ceph |= ceph.is_some();
        if let Some(gate) = longhorn {
            let needed = self.longhorn()?.why_needed(&node_names(&[assignment]), gate.tolerates_single_replicas);
            needed.map_or(Ok(()), |why| Err(Wait::Storage(why)))?;
        }
        let clusters = if ceph.is_some() { &answer(&self.fleet.answers.ceph, "Ceph")?[..] } else { &[] };
        clusters.iter().find_map(CephCluster::failure).map_or(Ok(()), |why| Err(Wait::Storage(why)))
    }

    /// Has the run clean up and stop, if it has been waiting for too long.
    fn time_storage_out(&mut self, since: Timestamp, waiting: &str) -> Option<()> {
        let limit = self.order.policy.storage.timeout.filter(|&limit| self.has_passed(since, limit))?;
        self.run.storage_timeout = Some(format!("gave up after {limit:#} of {waiting}"));
        Some(())
    }

    fn spared_by_ceph(&mut self, batch: &[Assignment], asked_at: Timestamp) -> Result<usize, Wait> {
        let Some(gate) = &self.order.policy.storage.ceph else { return Ok(batch.len()) };
        self.turn.questions.ceph = true;
        let clusters = answer(&self.fleet.answers.ceph, "Ceph")?;
        // A restart of a kubelet leaves Ceph's daemons running, so there is no recovery to hear of.
        let since = batch.iter().any(|it| it.task.needs_care()).then_some(asked_at);
        if let Some(why) = clusters.iter().find_map(|it| it.objection(&gate.tolerated, since, self.now)) {
            return Err(Wait::Storage(why));
        }
        let mut holders = batch.iter().enumerate().filter(|(_, it)| gate.holders.contains(it.member.name));
        Ok(holders.nth(1).map_or(batch.len(), |(second, _)| second))
    }

    fn spared_by_longhorn(&mut self, batch: &[Assignment], pending: &[Assignment]) -> Result<usize, Wait> {
        let Some(gate) = &self.order.policy.storage.longhorn else { return Ok(batch.len()) };
        let longhorn = self.longhorn()?;
        if batch.iter().any(|it| matches!(it.task, Task::Reset(_))) {
            let leaving = node_names(pending);
            return longhorn.why_not_emptied(&leaving).map_or(Ok(1), |why| Err(Wait::Unevacuable { why }));
        }
        let objection = |count| longhorn.why_needed(&node_names(&batch[..count]), gate.tolerates_single_replicas);
        match (1..=batch.len()).find_map(|count| Some((count, objection(count)?))) {
            Some((1, why)) => Err(Wait::Storage(why)),
            Some((count, _)) => Ok(count - 1),
            None => Ok(batch.len()),
        }
    }

    fn longhorn(&mut self) -> Result<&'a Longhorn, Wait> {
        self.turn.questions.longhorn = true;
        answer(&self.fleet.answers.longhorn, "Longhorn")
    }
}

/// Storage that cannot be read is never taken for healthy.
fn answer<'a, T>(answer: &'a Option<Result<T, String>>, system: &'static str) -> Result<&'a T, Wait> {
    let answer = answer.as_ref().ok_or(Wait::Looking(system))?;
    answer.as_ref().map_err(|why| Wait::Storage(format!("{system} cannot be read: {why}")))
}

fn node_names<'a>(assignments: &[Assignment<'a>]) -> BTreeSet<&'a str> {
    assignments.iter().filter_map(|it| it.member.node_name).collect()
}
