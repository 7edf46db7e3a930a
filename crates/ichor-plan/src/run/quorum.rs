//! Whether etcd can do without a control plane. Talos from 1.13 checks nothing, and before that only when it upgrades.

use std::collections::BTreeMap;

use super::answers::EtcdView;
use super::order::Task;
use super::wait::Wait;
use super::{Assignment, Engine};
use crate::text::few;

impl<'a> Engine<'a> {
    /// Has the next turn know about etcd if this assignment must, and returns whether it must.
    pub(super) fn ask_about_quorum(&mut self, Assignment { member, task }: Assignment) -> bool {
        let matters = member.is_control_plane() && task.stalls_etcd() && !self.order.policy.force;
        self.turn.questions.etcd |= matters;
        matters
    }

    pub(super) fn check_quorum(&mut self, assignment @ Assignment { member, task }: Assignment) -> Result<(), Wait> {
        if let Task::Reset(reset) = task {
            return self.departure(member, reset, None).map(drop);
        } else if !self.ask_about_quorum(assignment) {
            return Ok(());
        }
        let can_mend = matches!(task, Task::Reboot | Task::Configure(_));
        let views = &self.etcd()?;
        // Without a healthy member there is no quorum to lose, and a reboot may be what brings it back.
        if can_mend && member.lacks_etcd() && !views.values().any(|view| view.is_healthy) {
            return Ok(());
        }
        let known = self.fleet.members.values().filter(|member| member.is_control_plane()).count();
        can_spare(views, member.name, known).map_err(|why| Wait::Quorum { machine: member.name.to_owned(), why })
    }

    /// The machine whose member leads, if any is known to.
    pub(super) fn etcd_leader(&mut self) -> Result<Option<&'a str>, Wait> {
        let leader = self.etcd()?.into_iter().find(|(_, view)| view.leader == view.member_id);
        Ok(leader.and_then(|(machine, _)| Some(self.fleet.members.get(machine.as_str())?.name)))
    }

    /// What each machine says. An answer from another that has its address would name the wrong member as its own.
    pub(super) fn etcd(&mut self) -> Result<BTreeMap<String, EtcdView>, Wait> {
        self.turn.questions.etcd = true;
        let mut views = self.fleet.answers.etcd.clone().ok_or(Wait::Looking("etcd"))?;
        let live = |machine: &str| self.fleet.members.get(machine)?.live();
        views.retain(|machine, _| live(machine).is_some());
        let is_current = views.iter().all(|(machine, view)| live(machine).is_some_and(|it| it.boot_id == view.boot_id));
        if is_current { Ok(views) } else { Err(Wait::Looking("etcd")) }
    }
}

/// Members are matched to machines by id, since host names can be wrong or taken twice.
fn can_spare(views: &BTreeMap<String, EtcdView>, machine: &str, control_planes: usize) -> Result<(), String> {
    let healthy: Vec<_> = views.values().filter(|view| view.is_sound()).collect();
    let members = &healthy.first().ok_or("no member of etcd is healthy")?.members;
    if healthy.iter().any(|view| view.members != *members) {
        return Err("the control planes disagree on who is a member of etcd".into());
    }
    if let Some(learner) = members.iter().find(|member| member.is_learner) {
        return Err(format!("etcd's member {:x} is still joining", learner.id));
    }

    let own = views.get(machine).filter(|view| view.is_healthy).map(|view| view.member_id);
    let is_up = |id: u64| healthy.iter().any(|view| view.member_id == id);
    let down: Vec<_> = members.iter().filter(|member| !is_up(member.id)).map(|member| &member.hostname).collect();
    let left = members.iter().filter(|member| is_up(member.id) && Some(member.id) != own).count();
    match members.len() {
        // A lone member has no quorum but itself, and its owner knows that.
        1 => Ok(()),
        count if left > count / 2 && (down.is_empty() || own.is_none()) => Ok(()),
        count if down.is_empty() => Err(format!("etcd has {count} members, and loses quorum without any one")),
        count if count > control_planes => Err(format!(
            "etcd has {count} members, and Ichor was told of {control_planes}; it cannot see {}",
            few(&down)
        )),
        _ => Err(format!("etcd is not healthy on {}", few(&down))),
    }
}
