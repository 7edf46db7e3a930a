//! What goes wrong, and its end.

use std::collections::BTreeMap;
use std::time::Duration;

use talos_proto::machine::apply_configuration_request::Mode;
use talos_sim::Fault;
use talos_sim::memory::{Call, Port};

use crate::fixtures::{self, HOTFIX, WINDOW_LENGTH, WINDOW_PERIOD};
use crate::oracle::takes_down;
use crate::scenario::{Mishap, Wish};
use crate::world::World;

/// The mishaps that lie in wait.
#[derive(Clone, Default)]
pub(crate) struct Pending {
    pub(crate) lost_request: bool,
    pub(crate) lost_reply: bool,
    pub(crate) lost_write: bool,
    pub(crate) lost_write_reply: bool,
    pub(crate) abort_in_call: bool,
    stall: Option<(u8, Duration)>,
    slow_call: Option<(u8, Duration)>,
    /// A second one in the same call could outlast the ten seconds after which a call counts as not made.
    no_stall_until: Duration,
    stale_until: BTreeMap<usize, Duration>,
}

impl World {
    /// The operators' own mishaps are the stage's.
    pub(crate) fn suffer(&mut self, mishap: Mishap) {
        let (members, seconds) = (self.shape.members(), |count: u8| Duration::from_secs(count.into()));
        match mishap {
            Mishap::Crash | Mishap::SecondOperator => {}
            Mishap::LoseRequest => self.pending.lost_request = true,
            Mishap::LoseReply => self.pending.lost_reply = true,
            Mishap::LoseWrite => self.pending.lost_write = true,
            Mishap::LoseWriteReply => self.pending.lost_write_reply = true,
            Mishap::Stall(after, length) => self.pending.stall = Some((after, seconds(length))),
            Mishap::SlowCall(after, length) => self.pending.slow_call = Some((after, seconds(length))),
            Mishap::Stale(machine, length) => {
                _ = self.pending.stale_until.insert(machine % members, self.now + seconds(length))
            }
            Mishap::PowerOff(machine) => self.strike(machine % members, Fault::PowerOff),
            Mishap::Partition(machine) => self.strike(machine % members, Fault::Partition),
            Mishap::Mend(machine) => self.mend(machine % members),
            Mishap::SlowBoot(machine) => self.rack.inject(machine % members, Fault::SlowBoot { seconds: 90 }),
            Mishap::FailBoot(machine) => self.rack.inject(machine % members, Fault::FailBoot),
            Mishap::FailInstall(machine) => self.rack.inject(machine % members, Fault::FailInstall),
            Mishap::FallBack(machine) => self.rack.inject(machine % members, Fault::FallBack),
            Mishap::Swap(one, other) => self.swap(one % members, other % members),
            Mishap::Hotfix(machine) => self.edit_by_hand(machine % members),
            Mishap::ToggleCheck => {
                self.kubernetes.check_fails_since = self.kubernetes.check_fails_since.xor(Some(self.now))
            }
            Mishap::TakeLock(_) if self.kubernetes.is_locked_by_operator || !self.has_api() => {}
            Mishap::TakeLock(length) => self.kubernetes.foreign_lock = Some((self.now, self.now + seconds(length))),
            Mishap::CloseWindow => self.close_window(),
        }
        self.follow_machines();
    }

    fn strike(&mut self, machine: usize, fault: Fault) {
        self.oracle.note_strike(machine, self.now);
        self.rack.inject(machine, fault);
    }

    fn swap(&mut self, one: usize, other: usize) {
        let addresses = [other, one].map(|machine| self.rack.view(machine).address());
        // Until the first contact, an object means whichever machine has its address.
        let is_known = |it: &usize| {
            let object = self.objects.machine(*it);
            object.is_none_or(|object| object.status.as_ref().is_some_and(|status| status.identity.is_some()))
        };
        let are_known = [one, other].iter().all(is_known);
        let is_written_off = [one, other].iter().any(|it| self.person.written_off == Some(*it));
        for (machine, to) in [one, other].into_iter().zip(addresses).filter(|_| are_known && !is_written_off) {
            self.strike(machine, Fault::Move { to });
        }
    }

    fn edit_by_hand(&mut self, index: usize) {
        let machine = self.rack.view(index);
        let is_settled = matches!(machine.port(), Port::Mutual(..))
            && machine.services().any(|(id, runs, _)| id == "kubelet" && runs);
        let Some(config) = machine.config().filter(|it| is_settled && !it.contains("hotfix")) else { return };
        let config = &format!("{config}{HOTFIX}");
        if self
            .rack
            .call(index, Call::Apply { config, mode: Mode::NoReboot, dry_run: false, try_timeout: None })
            .is_ok()
        {
            self.oracle.note_hotfix(index, self.now);
        }
    }

    /// Its owner moves it, so that it has just closed. To skip ahead in time would also run out every timeout.
    fn close_window(&mut self) {
        let start = (self.now.as_secs() - WINDOW_LENGTH) % WINDOW_PERIOD / 60;
        let spec = &mut self.objects.cluster.spec;
        spec.upgrade_strategy.windows.iter_mut().for_each(|window| window.start = format!("{start} * * * *"));
        self.oracle.move_window(start * 60, self.now);
        crate::store::edited(&mut self.objects.cluster);
        self.news += 1;
    }

    fn mend(&mut self, machine: usize) {
        if self.person.written_off == Some(machine) {
            return;
        }
        self.rack.inject(machine, Fault::Heal);
        if self.rack.view(machine).is_hung() {
            self.rack.inject(machine, Fault::PowerOff);
        }
        self.rack.inject(machine, Fault::PowerOn);
    }

    /// Faults that wait for a boot or an install may still strike afterwards.
    pub(crate) fn mend_all(&mut self) {
        (self.pending, self.kubernetes.check_fails_since) = (Pending::default(), None);
        for machine in self.machines() {
            if self.rack.view(machine).address() != fixtures::address(machine) {
                let fault = Fault::Move { to: fixtures::address(machine) };
                self.strike(machine, fault);
                if self.person.written_off == Some(machine) {
                    self.rack.inject(machine, Fault::PowerOff);
                }
            }
            if self.rack.view(machine).port() == Port::Closed {
                self.mend(machine);
            }
        }
        self.follow_machines();
    }

    /// Springs what lies in wait for a call that is about to leave.
    pub(crate) fn waylay(&mut self, call: &Call) {
        if takes_down(call) && std::mem::take(&mut self.pending.abort_in_call) {
            self.note(|| "== the owner aborts".into());
            self.wish(Wish::Abort);
            self.pending.slow_call = Some((0, Duration::from_secs(8)));
        }
        match self.pending.slow_call.take() {
            Some(now @ (0, _)) => self.pending.stall = Some(now),
            later => self.pending.slow_call = later.map(|(left, length)| (left - 1, length)),
        }
    }

    pub(crate) fn take_stall(&mut self) -> Option<Duration> {
        let (left, length) = self.pending.stall.as_mut().filter(|_| self.now >= self.pending.no_stall_until)?;
        let length = *length;
        if let Some(fewer) = left.checked_sub(1) {
            *left = fewer;
            return None;
        }
        (self.pending.stall, self.pending.no_stall_until) = (None, self.now + length + Duration::from_secs(2));
        self.note(|| format!("a message takes {length:?}"));
        Some(length)
    }

    pub(crate) fn is_stale(&self, endpoint: &str) -> bool {
        self.pending.stale_until.iter().any(|(machine, until)| self.now < *until && self.at(endpoint) == Some(*machine))
    }

    /// The watches catch up by themselves.
    pub(crate) fn end_staleness(&mut self) {
        let (now, before) = (self.now, self.pending.stale_until.len());
        self.pending.stale_until.retain(|_, until| now < *until);
        self.news += u64::from(self.pending.stale_until.len() < before);
        self.pending.stale_until.values().min().copied().into_iter().for_each(|until| self.wake_by(until));
    }
}
