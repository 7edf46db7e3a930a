//! Booting, and the sequences that take a machine down: reboot, shutdown, reset and upgrade.

use std::sync::Arc;

use serde_json::json;
use talos_proto::common;
use talos_proto::machine::reboot_request::Mode as RebootMode;
use talos_proto::machine::reset_request::WipeMode;
use talos_proto::machine::{MachineStage, ResetRequest, SequenceEvent, TaskEvent, sequence_event, task_event};
use tonic::Code;

use super::journal::{Record, Violation};
use super::machine::{StatePartition, Timer};
use super::{Boot, Happening, Image, ImageStore, Machine, MachineId, Refusal, Settings, Time, World};

/// The way down that a machine is on.
#[derive(Clone)]
pub(super) struct Sequence {
    kind: Kind,
    actor: String,
    pub(super) drains: bool,
    /// The installer to run once the services have stopped.
    installer: Option<String>,
    wipe: Wipe,
    comes_back: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Reboot,
    Shutdown,
    Reset,
    Upgrade,
    StageUpgrade,
    /// The second half of a staged upgrade.
    Install,
}

#[derive(Clone, Copy, Default)]
struct Wipe {
    state: bool,
    ephemeral: bool,
    talos: bool,
}

impl Sequence {
    pub(super) fn new(kind: Kind, actor: String) -> Self {
        Self { kind, actor, drains: false, installer: None, wipe: Wipe::default(), comes_back: kind != Kind::Shutdown }
    }

    pub(super) fn installing(kind: Kind, actor: String, installer: String) -> Self {
        Self { drains: kind == Kind::Upgrade, installer: Some(installer), ..Self::new(kind, actor) }
    }
}

impl Kind {
    fn event(self, action: sequence_event::Action, error: Option<(common::Code, &str)>) -> Happening {
        let sequence = match self {
            Self::Reboot => "reboot",
            Self::Shutdown => "shutdown",
            Self::Reset => "reset",
            Self::Upgrade => "upgrade",
            Self::StageUpgrade => "stageUpgrade",
            Self::Install => "install",
        };
        let error = error.map(|(code, message)| common::Error { code: code.into(), message: message.to_owned() });
        Happening::Sequence(SequenceEvent { sequence: sequence.to_owned(), action: action.into(), error })
    }
}

impl Machine {
    pub(super) fn switch_off(&mut self) {
        self.boot = None;
        self.faults.hung = false;
        self.images.remove(&ImageStore::Memory);
        self.timers.clear();
    }

    pub(super) fn switch_on(&mut self, now: Time) {
        let delay = std::mem::take(&mut self.faults.slow_boot);
        self.set(Timer::PowerUp, now + delay);
    }

    /// Begins a sequence, whatever else is under way.
    pub(super) fn take_over(&mut self, sequence: Sequence, now: Time) {
        self.emit(&sequence.actor, sequence.kind.event(sequence_event::Action::Start, None));
        let Some(boot) = &mut self.boot else { return };
        boot.stage = match sequence.kind {
            Kind::Reboot => MachineStage::Rebooting,
            Kind::Shutdown => MachineStage::ShuttingDown,
            Kind::Reset => MachineStage::Resetting,
            Kind::Upgrade | Kind::StageUpgrade => MachineStage::Upgrading,
            Kind::Install => MachineStage::Installing,
        };
        let has_node = boot.status.reaches.is_some() && boot.config().is_some_and(|it| !it.node.skip_registration);
        let first = if sequence.kind == Kind::Upgrade && has_node { Timer::Drain } else { Timer::StopServices };
        boot.sequence = Some(sequence);
        self.timers.retain(|timer, _| matches!(timer, Timer::EtcdStart | Timer::KubeletStart | Timer::ApiServerStart));
        self.set(first, now);
    }

    /// The last steps of any sequence. One that has failed reboots all the same.
    pub(super) fn end_sequence(&mut self, failure: Option<String>, now: Time) {
        let Some(sequence) = self.boot.as_ref().and_then(|boot| boot.sequence.as_ref()) else { return };
        let (kind, actor) = (sequence.kind, sequence.actor.clone());
        if let Some(failure) = failure {
            let message = format!("sequence failed: {failure}");
            self.emit(&actor, kind.event(sequence_event::Action::Noop, Some((common::Code::Fatal, &message))));
        } else {
            for action in [task_event::Action::Start, task_event::Action::Stop] {
                self.emit(&actor, Happening::Task(TaskEvent { task: "stopAllServices".into(), action: action.into() }));
            }
        }
        self.set(Timer::PowerDown, now);
    }

    /// The saved config as `image` reads it, with its own defaults. Says whether the machine can come up at all.
    fn prepare_for(&mut self, image: &Image) -> bool {
        if let Some(saved) = self.state.config.as_ref().filter(|saved| saved.release != image.release) {
            if !saved.is_understood_by(&image.release) {
                return false;
            }
            let read = Settings::read(&saved.text, saved.parsed.clone(), self.address, &self.hardware, &image.release);
            self.state.config = Some(Arc::new(read));
        }
        image.flavour.signed || !self.enforces_secure_boot()
    }

    /// A reboot that no caller is told the actor of.
    pub(super) fn restart(&mut self, now: Time) {
        self.take_over(Sequence::new(Kind::Reboot, String::new()), now);
    }

    /// The caller has had its OK; this event is the only sign that its sequence lost the lock.
    pub(super) fn report_locked(&mut self, kind: Kind) {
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
        let details = json!({"mode": mode.as_str_name(), "leader": self.leads_etcd(id)});
        self.record_with(id, Record::Call { call: "Reboot" }, details);
        self.watching_quorum(id, |world| {
            let machine = &mut world.machines[id];
            if matches!(stage, MachineStage::Installing | MachineStage::ShuttingDown | MachineStage::Upgrading) {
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
        self.record_with(id, Record::Call { call: "Shutdown" }, json!({"force": force, "leader": self.leads_etcd(id)}));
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
            machine.take_over(Sequence { drains, wipe, comes_back, ..Sequence::new(Kind::Reset, actor.clone()) }, now);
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
        if let Some(installation) = &mut machine.installation
            && std::mem::take(&mut installation.is_untried)
            && std::mem::take(&mut machine.faults.fall_back)
        {
            installation.swap();
            machine.switch_on(self.now);
            return self.record_event(id, "fell-back");
        }
        let image = machine.installation.as_ref().map_or(&machine.medium, |installation| &installation.default).clone();
        if !machine.prepare_for(&image) {
            machine.faults.hung = true;
            return self.record_event(id, "boot-failed");
        }
        let details = json!({"version": image.release.to_string()});
        machine.boot = Some(Boot::new(self.random.uuid(), image, machine.state.config.clone()));
        self.record_with(id, Record::Event { event: "boot" }, details);
        self.leave_maintenance(id);
    }

    pub(super) fn leave_maintenance(&mut self, id: MachineId) {
        let machine = &mut self.machines[id];
        let Some(boot) = machine.boot.as_mut().filter(|boot| boot.config().is_some()) else { return };
        boot.stage = MachineStage::Booting;
        if let Some(installer) = machine.staged.take() {
            return machine.take_over(Sequence::installing(Kind::Install, String::new(), installer), self.now);
        }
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
        match boot.sequence.as_ref().and_then(|sequence| sequence.installer.clone()) {
            Some(installer) => self.start_upgrade(id, &installer, false),
            None => machine.end_sequence(None, self.now),
        }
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
            (machine.etcd, machine.upload, machine.ephemeral) = (None, None, self.random.uuid());
            machine.images.clear();
        }
        if sequence.wipe.talos {
            (machine.installation, machine.staged) = (None, None);
        }
        if sequence.comes_back {
            machine.switch_on(self.now);
        }
    }
}
