//! Who goes next: control planes singly and their leader last, then workers by budget and failure domain.

use std::collections::BTreeSet;

use ichor_api::operation::LegOutline;
use jiff::Timestamp;

use super::fleet::{Fleet, Member};
use super::order::{Leg, Policy, Task};
use super::wait::Wait;
use super::{Assignment, Engine};
use crate::text::few;

const MAX_OUTLINED_BATCHES: usize = 50;

impl<'a> Engine<'a> {
    pub(super) fn next_batch(&mut self, pending: &[Assignment<'a>]) -> Result<Vec<Assignment<'a>>, Wait> {
        let (fleet, policy) = (self.fleet, &self.order.policy);
        let control_planes = pending.iter().filter(|it| it.member.is_control_plane() && it.task.stalls_etcd());
        let leader = if control_planes.count() > 1 { self.etcd_leader()? } else { None };
        let queue = queue(pending.to_vec(), fleet, policy, leader);
        let Some(&first) = queue.first() else { return Ok(vec![]) };
        if first.member.is_control_plane() {
            self.check_quorum(first)?;
            return Ok(take(&queue, 1, fleet, policy));
        }

        let waiting: BTreeSet<_> = pending.iter().map(|it| it.member.name).collect();
        let others = || fleet.members.values().filter(|it| !it.is_control_plane() && !waiting.contains(it.name));
        let is_in_leg = |worker: &&Member| self.leg().is_some_and(|leg| leg.tasks.contains_key(worker.name));
        let done: Vec<_> = others().filter(is_in_leg).collect();
        let counted = others().filter(|worker| is_in_leg(worker) || policy.bystanders.contains(worker.name));
        // What a shutdown or a reset leaves behind is down on purpose, and a worker that is down already can cost nothing.
        let is_free = matches!(first.task, Task::Shutdown | Task::Reset(_)) || first.member.is_down();
        let is_sick = |worker: &&Member| worker.is_unavailable();
        let sick: Vec<_> = counted.filter(|worker| !is_free && is_sick(worker)).collect();
        let unavailable = || Wait::Unavailable(sick.iter().map(|worker| worker.name.to_owned()).collect());

        let mut limit = policy.max_unavailable.saturating_sub(sick.len());
        if policy.canaries > done.len() {
            limit = limit.min(policy.canaries - done.len());
        } else if policy.canaries > 0 && !self.run.soaked {
            if done.iter().any(is_sick) && !is_free {
                self.run.soaking_since = None;
                return Err(unavailable());
            }
            let until =
                self.run.soaking_since.get_or_insert(self.now).checked_add(policy.soak).unwrap_or(Timestamp::MAX);
            if self.now < until {
                return Err(Wait::Soaking(until));
            }
            (self.run.soaked, self.run.soaking_since) = (true, None);
        }
        if limit == 0 || sick.iter().any(|worker| domain(worker, policy) != domain(first.member, policy)) {
            return Err(unavailable());
        }
        Ok(take(&queue, limit, fleet, policy))
    }
}

/// The batches that a leg would take if every machine stayed healthy and no control plane led etcd.
pub(crate) fn outline(leg: &Leg, fleet: &Fleet, policy: &Policy) -> LegOutline {
    let all =
        leg.tasks.iter().filter_map(|(name, task)| Some(Assignment { member: fleet.members.get(&**name)?, task }));
    let mut queue = queue(all.collect(), fleet, policy, None);
    let count = |count: usize| count.try_into().unwrap_or(u32::MAX);
    let (machines, reboots) = (count(queue.len()), count(queue.iter().filter(|it| it.task.reboots()).count()));

    let (mut batches, mut workers) = (Vec::new(), 0);
    while !queue.is_empty() {
        let canaries = policy.canaries.checked_sub(workers).filter(|&left| left > 0);
        let batch = take(&queue, policy.max_unavailable.min(canaries.unwrap_or(usize::MAX)), fleet, policy);
        workers += batch.iter().filter(|it| !it.member.is_control_plane()).count();
        batches.push(few(&batch.iter().map(|it| it.member.name).collect::<Vec<_>>()));
        queue.drain(..batch.len());
    }
    if batches.len() > MAX_OUTLINED_BATCHES {
        let more = batches.drain(MAX_OUTLINED_BATCHES..).count();
        batches.push(format!("{more} more batches"));
    }
    LegOutline { title: leg.title.clone(), machines, reboots, batches }
}

/// Those that are down go first, since they cost nothing. The operator's own machine goes as late as it can.
fn queue<'a>(
    mut all: Vec<Assignment<'a>>,
    fleet: &Fleet,
    policy: &Policy,
    leader: Option<&str>,
) -> Vec<Assignment<'a>> {
    all.sort_by_key(|&Assignment { member, .. }| {
        let is_leader = Some(member.name) == leader;
        let place = (!member.is_down(), !member.is_unavailable(), is_leader, fleet.hosts_operator(member));
        (!member.is_control_plane(), place, domain(member, policy), member.name)
    });
    all
}

/// The head of the queue, and up to `limit` in all of those right behind it that may go with it.
fn take<'a>(queue: &[Assignment<'a>], limit: usize, fleet: &Fleet, policy: &Policy) -> Vec<Assignment<'a>> {
    let Some((first, rest)) = queue.split_first() else { return vec![] };
    if matches!(first.task, Task::PowerOff) {
        return queue.to_vec();
    }
    let goes_alone = |member: &Member| member.is_control_plane() || fleet.hosts_operator(member);
    let is_alike = |other: &&Assignment| {
        !goes_alone(first.member)
            && !goes_alone(other.member)
            && other.member.is_down() == first.member.is_down()
            && domain(other.member, policy) == domain(first.member, policy)
    };
    std::iter::once(first).chain(rest.iter().take_while(is_alike)).take(limit.max(1)).copied().collect()
}

fn domain<'a>(member: &Member<'a>, policy: &Policy) -> Option<&'a String> {
    member.node?.1.labels.get(policy.topology_key.as_ref()?)
}
