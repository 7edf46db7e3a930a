//! Things that go wrong on demand.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Machine, MachineId, World};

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
}

/// The faults that lie in wait on a machine.
#[derive(Default)]
pub(super) struct Faults {
    pub(super) partitioned: bool,
    pub(super) slow_boot: Duration,
    pub(super) fail_boot: bool,
    pub(super) fail_install: bool,
    /// Powered, but stuck before Talos starts.
    pub(super) hung: bool,
    replies: Vec<Fault>,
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
            Fault::DropReply { .. } | Fault::HoldReply { .. } => machine.faults.replies.push(fault),
            Fault::ReplaceMachine => {
                *machine = Machine::blank(machine.address, machine.medium.clone(), &mut self.random);
                self.power_up(id);
            }
        }
        self.settle();
    }

    /// Uses up the fault, if any, that waits for the reply to a call of this method.
    pub(crate) fn take_reply_fault(&mut self, id: MachineId, method: &str) -> Option<Fault> {
        let waiting = &mut self.machines[id].faults.replies;
        let is_meant =
            |fault: &Fault| matches!(fault, Fault::DropReply { call } | Fault::HoldReply { call } if call == method);
        waiting.iter().position(is_meant).map(|index| waiting.remove(index))
    }
}
