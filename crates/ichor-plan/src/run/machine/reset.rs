//! Taking a machine out of its cluster: evacuate ─▶ drain ─▶ leave etcd ─▶ reset ─▶ delete its Node.
//!
//! A kubelet that still ran would register its Node again, so that goes last.

use ichor_api::run::{CallRecord, Newcomer, NodeStep};
use jiff::SignedDuration;

use super::{Stop, Visit};
use crate::observed::{Configured, Stage};
use crate::run::call::may_have_acted;
use crate::run::fleet::Sight;
use crate::run::order::Reset;
use crate::run::work::{Deed, Edit};

/// How long a machine that need not be seen blank is given to show that it is.
const WIPE_PATIENCE: SignedDuration = SignedDuration::from_mins(2);

/// How long a control plane that is on its way into etcd is given to arrive.
const JOIN_PATIENCE: SignedDuration = SignedDuration::from_mins(1);

impl Visit<'_, '_> {
    pub(super) fn reset(&mut self, reset: &Reset) -> Result<(), Stop> {
        if self.node.step < NodeStep::Forgetting {
            self.wipe(reset)?;
        }
        if let Some((name, node)) = self.member.node {
            self.engine.turn.work.edits.push(Edit::DeleteNode { node: name.to_owned(), uid: node.uid.clone() });
            return Err(Stop::wait(NodeStep::Forgetting, self.with_refusal("deleting its Node", name)));
        }
        match self.engine.fleet.kubernetes {
            None if !reset.is_final => {
                Err(Stop::wait(NodeStep::Forgetting, "waiting for the cluster's Kubernetes API"))
            }
            // Its own status must say so before the run may end, or it would count as a member for ever.
            _ if !self.member.standing.is_out => Err(Stop::wait(NodeStep::Leaving, "recording that it has left")),
            _ => Ok(()),
        }
    }

    fn wipe(&mut self, reset: &Reset) -> Result<(), Stop> {
        let sent = self.node.call.iter().chain(&self.node.displaced).find(|call| may_have_reset(call));
        let (was_sent, sent_at) = (sent.is_some() || self.node.resumed, sent.and_then(|call| call.ended_at));
        let standing = self.member.standing;
        match self.member.sight {
            Sight::Live(live) if self.has_rebooted(live) && sent.is_some() => Err(Stop::fail(
                "ResetIncomplete",
                "it came back with its config, so it has not been wiped; it is not reset again unasked",
            )),
            Sight::Live(live) if self.has_rebooted(live) || self.node.resumed => Err(Stop::GiveBack),
            Sight::Live(live) => self.send_reset(reset, live),
            // It may have joined etcd while the reset was on its way.
            Sight::Absent(_) if was_sent && standing.is_blank => self.leave_etcd(reset),
            Sight::Absent(_) if was_sent => {
                let has_had_time = self.engine.has_passed(sent_at.unwrap_or(self.node.since), WIPE_PATIENCE);
                if !has_had_time || !standing.is_written_off && !reset.is_final {
                    let why = "waiting for it to answer in maintenance mode; if it does so at another address, set \
                               its spec.endpoint to that, or spec.forceRemove";
                    return Err(Stop::wait(NodeStep::Resetting, why));
                }
                self.leave_etcd(reset)?;
                self.warn("ResetUnconfirmed", "it has not been seen in maintenance mode, and may hold its keys".into());
                Ok(())
            }
            Sight::Absent(_) if self.member.is_gone() => {
                self.leave_etcd(reset)?;
                if !standing.is_blank {
                    self.warn("NotWiped", "it could not be reset, and its disk still holds the cluster's keys".into());
                }
                Ok(())
            }
            Sight::Absent(_) | Sight::NotYet => self.live().map(drop),
        }
    }

    /// One that was accepted is never sent again. One whose fate is unknown is, if the same boot runs on as before.
    fn send_reset(&mut self, reset: &Reset, live: &Configured) -> Result<(), Stop> {
        if self.node.displaced.as_ref().is_some_and(|call| call.accepted == Some(true)) {
            return Err(Stop::wait(NodeStep::Resetting, "resetting"));
        }
        let was_sent = self.node.call.as_ref().is_some_and(may_have_reset);
        if !was_sent {
            self.evacuate()?;
            self.drain()?;
        }
        // A machine that was joining etcd may have become a member since the first attempt.
        let is_due_again = self.node.call.as_ref().is_some_and(|it| it.ended_at.is_some() && it.accepted != Some(true));
        if !was_sent || is_due_again && live.stage != Stage::Busy {
            self.leave_etcd(reset)?;
        }
        if live.stage != Stage::Busy {
            self.ask(NodeStep::Resetting, "resetting", Deed::Reset)?;
        }
        Err(Stop::wait(NodeStep::Resetting, "resetting"))
    }

    /// Returns once etcd has no member for the machine. It is asked to leave once, and then removed through another.
    fn leave_etcd(&mut self, reset: &Reset) -> Result<(), Stop> {
        const STEP: NodeStep = NodeStep::LeavingEtcd;
        let departure = self.engine.departure(self.member, reset, self.node.before.etcd_member.as_deref());
        let Some(departure) = departure.map_err(|wait| Stop::wait(STEP, wait.to_string()))? else {
            let wait = || Err(Stop::wait(STEP, "waiting to see whether it joins etcd"));
            return if self.may_yet_join(reset) { wait() } else { Ok(()) };
        };
        let id = format!("{:x}", departure.member);
        self.forget_removal_of_other_than(&id);
        // It may be that of another control plane, whose etcd would never start without it.
        if !departure.is_nameless || !self.awaits_joiners(reset) {
            self.node.before.etcd_member = Some(id);
        } else if !self.has_had_time_to_start(&id) {
            return Err(Stop::wait(STEP, "waiting for etcd's new member to start, and show whose it is"));
        }

        let last = self.node.call.as_ref();
        let has_tried =
            last.is_some_and(|call| call.deed == "expel" || call.ended_at.is_some() && call.accepted != Some(true));
        if departure.is_healthy && !has_tried {
            self.ask(STEP, "leaving etcd", Deed::LeaveEtcd)?;
        } else {
            let doing = format!("removing its etcd member through {}", departure.survivor.name);
            self.ask_of(departure.survivor, STEP, &doing, Deed::RemoveEtcdMember(departure.member))?;
        }
        Err(Stop::wait(STEP, "waiting for etcd to drop its member"))
    }

    /// A machine that was removed while it joined may join again, under a new id.
    fn forget_removal_of_other_than(&mut self, id: &str) {
        let node = &mut *self.node;
        let last_seen = node.before.etcd_member.as_ref().or(node.newcomer.as_ref().map(|it| &it.id));
        if last_seen.is_some_and(|last| last != id) {
            node.call.take_if(|call| call.deed == "expel" && call.ended_at.is_some());
        }
    }

    /// If it joined while the reset was on its way, etcd would be left with a dead voter.
    fn may_yet_join(&self, reset: &Reset) -> bool {
        let is_booting = self.member.live().is_some_and(|live| live.stage == Stage::Booting);
        let has_waited =
            self.node.step >= NodeStep::LeavingEtcd && self.engine.has_passed(self.node.since, JOIN_PATIENCE);
        is_booting && self.member.is_control_plane() && self.awaits_joiners(reset) && !has_waited
    }

    fn awaits_joiners(&self, reset: &Reset) -> bool {
        self.node.before.etcd_member.is_none() && !reset.is_final
    }

    /// Counts from the turn that first saw this member.
    fn has_had_time_to_start(&mut self, id: &str) -> bool {
        let since = self.node.newcomer.as_ref().filter(|it| it.id == id).map_or(self.engine.now, |it| it.since);
        self.node.newcomer = Some(Newcomer { id: id.to_owned(), since });
        self.engine.has_passed(since, JOIN_PATIENCE)
    }
}

fn may_have_reset(call: &CallRecord) -> bool {
    call.deed == "reset" && may_have_acted(call)
}
