//! Talos machines as a synchronous state machine.
//!
//! Nothing here does I/O or reads a clock. [`World::advance`] moves time, the calls of the Talos API are methods, and
//! what only a Kubernetes API server can know is reported in.

mod apply;
mod etcd;
mod event;
mod fault;
mod hardware;
mod image;
mod install;
mod journal;
mod log;
mod machine;
mod random;
mod reboot_rule;
mod recovery;
mod release;
mod selector;
mod sequence;
mod settings;
mod status;
#[cfg(test)]
mod tests;
mod upgrade;

use std::net::Ipv4Addr;
use std::time::Duration;

use tonic::Code;

pub(crate) use self::apply::Apply;
pub(crate) use self::etcd::{Cluster, ClusterId};
pub(crate) use self::event::{Event, Happening};
pub use self::fault::Fault;
pub(crate) use self::hardware::{Disk, Hardware};
pub(crate) use self::image::{Flavour, Image, ImageStore, PLATFORMS};
pub(crate) use self::journal::{Entry, Record};
use self::machine::Timer;
pub(crate) use self::machine::{Api, Boot, Machine};
use self::random::Random;
pub(crate) use self::recovery::{Founding, Upload};
pub(crate) use self::release::Release;
pub(crate) use self::settings::{Authority, Component, Kubernetes, NodeSettings, Role, Settings, image_tag};
pub(crate) use self::status::{Service, Status};

/// A moment, as the time since the Unix epoch.
pub(crate) type Time = Duration;

/// A machine's place in [`World::machines`].
pub(crate) type MachineId = usize;

/// A call that Talos turns down, with the code and the words that Talos uses.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Refusal {
    pub(crate) code: Code,
    pub(crate) message: String,
}

impl Refusal {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub(crate) fn down() -> Self {
        Self::new(Code::Unavailable, "the machine is down")
    }
}

/// All machines, and the etcd clusters that they have founded.
#[derive(Clone)]
pub(crate) struct World {
    now: Time,
    machines: Vec<Machine>,
    clusters: Vec<Cluster>,
    journal: Vec<Entry>,
    random: Random,
}

impl World {
    /// Blank machines, one for each address, booted from `medium`.
    pub(crate) fn new(addresses: &[Ipv4Addr], medium: &Image, seed: u64, now: Time) -> Self {
        let mut random = Random::new(seed);
        let machines = addresses.iter().map(|&address| Machine::blank(address, medium.clone(), &mut random)).collect();
        let mut world = Self { now, machines, clusters: Vec::new(), journal: Vec::new(), random };
        (0..addresses.len()).for_each(|id| world.power_up(id));
        world.settle();
        world
    }

    pub(crate) fn now(&self) -> Time {
        self.now
    }

    pub(crate) fn machines(&self) -> &[Machine] {
        &self.machines
    }

    pub(crate) fn clusters(&self) -> &[Cluster] {
        &self.clusters
    }

    pub(crate) fn find(&self, address: Ipv4Addr) -> Option<MachineId> {
        self.machines.iter().position(|machine| machine.address == address)
    }

    /// Lets everything happen that is due by `now`, in order. One long step equals many short ones.
    pub(crate) fn advance(&mut self, now: Time) {
        while let Some(due) = self.next_due().filter(|&due| due <= now) {
            self.now = self.now.max(due);
            for id in 0..self.machines.len() {
                while let Some(timer) = self.machines[id].take_due(self.now) {
                    self.fire(id, timer);
                }
            }
            self.settle();
        }
        self.now = self.now.max(now);
    }

    /// When the next thing happens by itself.
    pub(crate) fn next_due(&self) -> Option<Time> {
        self.machines.iter().filter_map(Machine::next_due).min()
    }

    /// Notes that the cluster's API server has started to answer.
    pub(crate) fn report_api_server(&mut self, cluster: ClusterId) {
        self.clusters[cluster].api_server_started = true;
        self.settle();
    }

    /// Notes whether the machine's Node object is Ready.
    pub(crate) fn report_node(&mut self, id: MachineId, ready: bool) {
        if let Some(boot) = &mut self.machines[id].boot {
            boot.node_ready = ready;
        }
        self.settle();
    }

    /// Notes that Talos's own drain has no pod left to wait for.
    pub(crate) fn report_drained(&mut self, id: MachineId) {
        if self.machines[id].timers.remove(&Timer::Drain).is_some() {
            self.fire(id, Timer::Drain);
        }
    }

    /// The journal entries made since the last time.
    pub(crate) fn take_journal(&mut self) -> Vec<Entry> {
        std::mem::take(&mut self.journal)
    }

    /// The machine's events since the last time, if anything about it has changed.
    pub(crate) fn take_changes(&mut self, id: MachineId) -> Option<Vec<Event>> {
        let machine = &mut self.machines[id];
        std::mem::take(&mut machine.changed).then(|| std::mem::take(&mut machine.events))
    }

    fn fire(&mut self, id: MachineId, timer: Timer) {
        self.machines[id].changed = true;
        match timer {
            Timer::PowerUp => self.power_up(id),
            Timer::LeaveMaintenance => self.leave_maintenance(id),
            Timer::StartInstaller => self.start_installer(id),
            Timer::FinishInstaller => self.finish_installer(id),
            Timer::FinishUpgrade => self.finish_upgrade(id),
            Timer::Drain => self.machines[id].set(Timer::StopServices, self.now),
            Timer::StartServices => self.start_services(id),
            Timer::Promote => self.promote(id),
            Timer::RollBack => self.roll_back(id),
            Timer::StopServices => self.stop_services(id),
            Timer::PowerDown => self.power_down(id),
            // These hold a service back for as long as they are set.
            Timer::EtcdStart | Timer::KubeletStart | Timer::ApiServerStart => {}
        }
    }
}
