//! Booting, and the sequences that take a machine down: reboot, shutdown and reset.

use talos_proto::common;
use talos_proto::machine::reboot_request::Mode as RebootMode;
use talos_proto::machine::reset_request::WipeMode;
use talos_proto::machine::{MachineStage, ResetRequest, SequenceEvent, TaskEvent, sequence_event, task_event};
use tonic::Code;

use super::journal::{Record, Violation};
use super::machine::{StatePartition, Timer};
use super::{Boot, Happening, Machine, MachineId, Refusal, Time, World};

/// The way down that a machine is on.
pub(super) struct Sequence {
    kind: Kind,
    actor: String,
    pub(super) drains: bool,
    wipe: Wipe,
    comes_back: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Reboot,
    Shutdown,
    Reset,
}

#[derive(Clone, Copy, Default)]
struct Wipe {
    state: bool,
    ephemeral: bool,
    talos: bool,
}

impl Sequence {
    fn new(kind: Kind, actor: String) -> Self {
        Self { kind, actor, drains: false, wipe: Wipe::default(), comes_back: kind != Kind::Shutdown }
    }
}

impl Kind {
    fn event(self, action: sequence_event::Action, error: Option<(common::Code, &str)>) -> Happening {
        let sequence = match self {
            Self::Reboot => "reboot",
            Self::Shutdown => "shutdown",
            Self::Reset => "reset",
        };
        let error = error.map(|(code, message)| common::Error { code: code.into(), message: message.to_owned() });
        Happening::Sequence(SequenceEvent { sequence: sequence.to_owned(), action: action.into(), error })
    }
}

impl Machine {
    pub(super) fn switch_off(&mut self) {
        self.boot = None;
        self.faults.hung = false;
        self.timers.clear();
    }

    pub(super) fn switch_on(&mut self, now: Time) {
        let delay = std::mem::take(&mut self.faults.slow_boot);
        self.set(Timer::PowerUp, now + delay);
    }

    /// Begins a sequence, whatever else is under way.
    fn take_over(&mut self, sequence: Sequence, now: Time) {
        self.emit(&sequence.actor, sequence.kind.event(sequence_event::Action::Start, None));
        let Some(boot) = &mut self.boot else { return };
        boot.stage = match sequence.kind {
            Kind::Reboot => MachineStage::Rebooting,
            Kind::Shutdown => MachineStage::ShuttingDown,
            Kind::Reset => MachineStage::Resetting,
        };
        boot.sequence = Some(sequence);
        self.timers.retain(|timer, _| matches!(timer, Timer::EtcdStart | Timer::KubeletStart | Timer::ApiServerStart));
        self.set(Timer::StopServices, now);
    }

    /// A reboot that no caller is told the actor of.
    pub(super) fn restart(&mut self, now: Time) {
        self.take_over(Sequence::new(Kind::Reboot, String::new()), now);
    }

    /// The caller has had its OK; this event is the only sign that its sequence lost the lock.
    fn report_locked(&mut self, kind: Kind) {
        self.emit("", kind.event(sequence_event::Action::Noop, Some((common::Code::Locked, "locked"))));
    }

    fn stage(&self) -> Result<MachineStage, Refusal> {
        self.boot.as_ref().map(|boot| boot.stage).ok_or_else(Refusal::down)
    }

    fn plan_wipe(&self, request: &ResetRequest) -> Result<Wipe, String> {
        let (partitions, mode) = (&request.system_partitions_to_wipe, request.mode());
        if mode == WipeMode::SystemDisk && !request.user_disks_to_wipe.is_empty() {
            return Err("reset failed: invalid input, wipe mode SYSTEM_DISK takes no user disks".into());
        }
        if mode == WipeMode::UserDisks && !partitions.is_empty() {
            return Err("reset failed: invalid input, wipe mode USER_DISKS takes no system partitions".into());
        }
        for path in &request.user_disks_to_wipe {
            let system_disk = self.installation.as_ref().map(|installation| installation.disk);
            let problem = match self.hardware.disks.iter().enumerate().find(|(_, disk)| disk.path() == *path) {
                None => "wasn't found",
                Some((_, disk)) if disk.cdrom => "is readonly",
                Some((index, _)) if Some(index) == system_disk => "is the system disk",
                Some(_) => continue,
            };
            return Err(format!("reset user disk failed: device {path} {problem}"));
        }
        let wipes = |label: &str| partitions.iter().any(|partition| partition.wipe && partition.label == label);
        let wipes_directories = self.boot.as_ref().is_some_and(|boot| boot.release.minor >= 14);
        for partition in partitions {
            let label = partition.label.as_str();
            match label {
                "META" | "STATE" | "EPHEMERAL" if self.installation.is_some() => {}
                "ETCD" | "CRI" | "KUBELET" | "LOG" if wipes_directories => {
                    if partition.wipe && !wipes("EPHEMERAL") {
                        return Err(format!("volume {label:?} cannot be wiped without wiping \"EPHEMERAL\""));
                    }
                }
                "META" | "STATE" | "EPHEMERAL" | "ETCD" => {
                    return Err(format!("failed to reset: volume {label:?} is not located"));
                }
                _ => return Err(format!("failed to get volume status with label {label:?}: it doesn't exist")),
            }
        }
        let talos = partitions.is_empty() && mode != WipeMode::UserDisks;
        Ok(Wipe { state: talos || wipes("STATE"), ephemeral: talos || wipes("EPHEMERAL"), talos })
    }
}

impl World {
    /// Returns the actor id that the sequence's events carry, as do [`Self::shutdown`] and [`Self::reset`].
    pub(crate) fn reboot(&mut self, id: MachineId, mode: RebootMode) -> Result<String, Refusal> {
        let (stage, actor, now) = (self.machines[id].stage()?, self.random.uuid(), self.now);
        self.record(id, Record::Call { call: "Reboot" });
        self.watching_quorum(id, |world| {
            let machine = &mut world.machines[id];
            if matches!(stage, MachineStage::Installing | MachineStage::ShuttingDown) {
                return machine.report_locked(Kind::Reboot);
            }
            machine.take_over(Sequence::new(Kind::Reboot, actor.clone()), now);
            if mode == RebootMode::Force && machine.boot.as_ref().is_some_and(|boot| boot.release.minor >= 12) {
                machine.timers.remove(&Timer::StopServices);
                machine.set(Timer::PowerDown, now);
            }
        });
        Ok(actor)
    }

    pub(crate) fn shutdown(&mut self, id: MachineId, force: bool) -> Result<String, Refusal> {
        self.machines[id].stage()?;
        let (actor, now) = (self.random.uuid(), self.now);
        self.record(id, Record::Call { call: "Shutdown" });
        let sequence = Sequence { drains: !force, ..Sequence::new(Kind::Shutdown, actor.clone()) };
        self.watching_quorum(id, |world| world.machines[id].take_over(sequence, now));
        Ok(actor)
    }

    pub(crate) fn reset(&mut self, id: MachineId, request: &ResetRequest) -> Result<String, Refusal> {
        let stage = self.machines[id].stage()?;
        let wipe = self.machines[id].plan_wipe(request).map_err(|problem| Refusal::new(Code::Unknown, problem))?;
        let (actor, now) = (self.random.uuid(), self.now);
        self.record(id, Record::Call { call: "Reset" });
        if wipe.talos {
            self.record_violation(id, Violation::WholeDiskWipe);
        }
        if stage == MachineStage::Resetting {
            self.record_violation(id, Violation::SecondReset);
        }
        self.watching_quorum(id, |world| {
            if !matches!(stage, MachineStage::Booting | MachineStage::Running) {
                return world.machines[id].report_locked(Kind::Reset);
            }
            let stuck = request.graceful && world.machines[id].is_control_plane() && !world.leave_etcd(id);
            // A failed leave is fatal to the sequence: the machine reboots with nothing wiped.
            let (wipe, comes_back) = if stuck { (Wipe::default(), true) } else { (wipe, request.reboot) };
            let machine = &mut world.machines[id];
            let drains = request.graceful;
            machine.take_over(Sequence { kind: Kind::Reset, actor: actor.clone(), drains, wipe, comes_back }, now);
            if stuck {
                let error = (common::Code::Fatal, "sequence failed: failed to leave cluster");
                machine.emit(&actor, Kind::Reset.event(sequence_event::Action::Noop, Some(error)));
            }
        });
        Ok(actor)
    }

    pub(super) fn power_up(&mut self, id: MachineId) {
        let machine = &mut self.machines[id];
        if std::mem::take(&mut machine.faults.fail_boot) {
            machine.faults.hung = true;
            return;
        }
        let release = machine.installation.as_ref().map_or(&machine.medium, |installation| &installation.release);
        machine.boot = Some(Boot::new(self.random.uuid(), release.clone(), machine.state.config.clone()));
        self.record_event(id, "boot");
        self.leave_maintenance(id);
    }

    pub(super) fn leave_maintenance(&mut self, id: MachineId) {
        let machine = &mut self.machines[id];
        let Some(boot) = machine.boot.as_mut().filter(|boot| boot.config().is_some()) else { return };
        boot.stage = MachineStage::Booting;
        // With Talos on the disk nothing is installed, whatever image the config names.
        machine
            .set(if machine.installation.is_some() { Timer::StartServices } else { Timer::StartInstaller }, self.now);
    }

    pub(super) fn start_services(&mut self, id: MachineId) {
        let machine = &mut self.machines[id];
        let Some(boot) = &mut machine.boot else { return };
        boot.services_started = true;
        for timer in [Timer::KubeletStart, Timer::EtcdStart, Timer::ApiServerStart] {
            machine.set(timer, self.now);
        }
    }

    pub(super) fn stop_services(&mut self, id: MachineId) {
        let machine = &mut self.machines[id];
        let Some(boot) = &mut machine.boot else { return };
        boot.services_started = false;
        let actor = boot.sequence.as_ref().map(|sequence| sequence.actor.clone()).unwrap_or_default();
        for action in [task_event::Action::Start, task_event::Action::Stop] {
            machine.emit(&actor, Happening::Task(TaskEvent { task: "stopAllServices".into(), action: action.into() }));
        }
        machine.set(Timer::PowerDown, self.now);
    }

    /// Wiping comes last, so an interrupted reset leaves the machine configured.
    pub(super) fn power_down(&mut self, id: MachineId) {
        let machine = &mut self.machines[id];
        let Some(sequence) = machine.boot.as_mut().and_then(|boot| boot.sequence.take()) else { return };
        machine.switch_off();
        if sequence.wipe.state {
            machine.state = StatePartition::empty(&mut self.random);
        }
        if sequence.wipe.ephemeral {
            machine.etcd = None;
        }
        if sequence.wipe.talos {
            machine.installation = None;
        }
        if sequence.comes_back {
            machine.switch_on(self.now);
        }
    }
}
