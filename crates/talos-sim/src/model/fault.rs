//! Things that go wrong on demand.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Machine, MachineId, Time, World};

/// Something done to a machine from outside.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, clap::Subcommand)]
#[non_exhaustive]
pub enum Fault {
    /// Cut the power
    PowerOff,
    /// Switch the machine on, if it is off
    PowerOn,
    /// Cut the machine off from the network
    Partition,
    /// End a partition
    Heal,
    /// Make the next boot take longer
    SlowBoot {
        /// How much longer
        seconds: u32,
    },
    /// Make the next boot hang until the power is cut
    FailBoot,
    /// Make the next run of the installer fail
    FailInstall,
    /// Make the next boot of a newly written image fail, so that the old one boots
    FallBack,
    /// Keep the machine from pulling some images
    Unpublish {
        /// A part of their references, such as a tag
        text: String,
    },
    /// Undo an `unpublish`
    Publish {
        /// The text given to it
        text: String,
    },
    /// Cut the connection of the next such call, and carry out nothing
    DropRequest {
        /// A gRPC method, such as Reboot
        call: String,
    },
    /// Carry out the next such call, then cut the connection before the reply
    DropReply {
        /// A gRPC method, such as ApplyConfiguration
        call: String,
    },
    /// Carry out the next such call, and never reply
    HoldReply {
        /// A gRPC method, such as ApplyConfiguration
        call: String,
    },
    /// Put another, blank machine at the same address
    ReplaceMachine,
    /// Power the machine off and on, and give it another address
    Move {
        /// A free address in its subnet
        to: Ipv4Addr,
    },
    /// Plug in a USB stick with Talos's ISO on it, as /dev/sdc
    PlugStick,
    /// Set the clock that the machine reports ahead
    SkewClock {
        /// By how much
        seconds: u32,
    },
    /// Have the next etcd snapshot be the bytes of a file
    ServeSnapshot {
        /// An absolute path
        file: PathBuf,
    },
    /// Have a service write a line to its log
    Log {
        /// Such as kubelet
        service: String,
        /// The line
        text: String,
    },
}

/// The faults that lie in wait on a machine.
#[derive(Clone, Default)]
pub(super) struct Faults {
    pub(super) partitioned: bool,
    pub(super) slow_boot: Duration,
    clock_skew: Duration,
    pub(super) fail_boot: bool,
    pub(super) fail_install: bool,
    pub(super) fall_back: bool,
    pub(super) unpublished: Vec<String>,
    /// Powered, but stuck before Talos starts.
    pub(super) hung: bool,
    pub(super) snapshot: Option<PathBuf>,
    requests: Vec<String>,
    replies: Vec<Fault>,
}

impl Machine {
    pub(crate) fn is_hung(&self) -> bool {
        self.faults.hung
    }

    /// What its clock says at this moment.
    pub(crate) fn clock(&self, now: Time) -> Time {
        now + self.faults.clock_skew
    }
}

impl World {
    pub(crate) fn inject(&mut self, id: MachineId, fault: Fault) {
        let machine = &mut self.machines[id];
        machine.changed = true;
        match fault {
            Fault::PowerOff => machine.switch_off(),
            Fault::PowerOn if machine.boot.is_some() || machine.faults.hung || machine.next_due().is_some() => {}
            Fault::PowerOn => machine.switch_on(self.now),
            Fault::Partition => machine.faults.partitioned = true,
            Fault::Heal => machine.faults.partitioned = false,
            Fault::SlowBoot { seconds } => machine.faults.slow_boot = Duration::from_secs(seconds.into()),
            Fault::FailBoot => machine.faults.fail_boot = true,
            Fault::FailInstall => machine.faults.fail_install = true,
            Fault::FallBack => machine.faults.fall_back = true,
            Fault::Unpublish { text } => machine.faults.unpublished.push(text),
            Fault::Publish { text } => machine.faults.unpublished.retain(|other| *other != text),
            Fault::DropRequest { call } => machine.faults.requests.push(call),
            Fault::DropReply { .. } | Fault::HoldReply { .. } => machine.faults.replies.push(fault),
            Fault::ReplaceMachine => {
                *machine = Machine::blank(machine.address, machine.medium.clone(), &mut self.random);
                self.power_up(id);
            }
            Fault::Move { to } => {
                machine.switch_off();
                machine.address = to;
                machine.switch_on(self.now);
            }
            Fault::PlugStick => machine.hardware.plug_in_stick(&mut self.random),
            Fault::SkewClock { seconds } => machine.faults.clock_skew = Duration::from_secs(seconds.into()),
            Fault::ServeSnapshot { file } => machine.faults.snapshot = Some(file),
            Fault::Log { service, text } => {
                let logs = machine.boot.iter_mut().map(|boot| boot.service_logs.entry(service.clone()).or_default());
                logs.for_each(|log| log.extend([&*text, "\n"]));
            }
        }
        self.settle();
    }

    /// Whether this call of the method is to be lost on its way, which uses up that fault.
    pub(crate) fn loses_request(&mut self, id: MachineId, method: &str) -> bool {
        let waiting = &mut self.machines[id].faults.requests;
        waiting.iter().position(|call| call == method).map(|index| waiting.remove(index)).is_some()
    }

    /// Uses up the fault, if any, that waits for the reply to a call of this method.
    pub(crate) fn take_reply_fault(&mut self, id: MachineId, method: &str) -> Option<Fault> {
        let waiting = &mut self.machines[id].faults.replies;
        let is_meant =
            |fault: &Fault| matches!(fault, Fault::DropReply { call } | Fault::HoldReply { call } if call == method);
        waiting.iter().position(is_meant).map(|index| waiting.remove(index))
    }
}
