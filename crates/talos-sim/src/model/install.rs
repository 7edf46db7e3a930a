//! Putting Talos on a disk, by the legacy sequence or by 1.14's unattended controller.

use std::time::Duration;

use serde_json::json;
use talos_config::Platform;
use talos_proto::machine::MachineStage;
use talos_proto::resource::UnattendedInstallPhase as Phase;

use super::journal::Record;
use super::machine::{Installation, Timer};
use super::settings::Target;
use super::{Machine, MachineId, Settings, World};

/// The unattended controller is restarted after a failure, and tries again.
const RETRY_AFTER: Duration = Duration::from_secs(3);

/// How far the install has come during this boot.
#[derive(Clone)]
pub(crate) enum Installer {
    Idle,
    NoDiskMatches,
    /// Holds what the run will have come to.
    Running(Result<Installation, &'static str>),
    Failed(&'static str),
    AwaitingReboot,
}

impl Machine {
    /// The phase and error of the unattended install, if the config asks for one.
    pub(crate) fn unattended_install(&self) -> Option<(Phase, &'static str)> {
        self.config()?.install.as_ref().filter(|install| install.unattended)?;
        Some(match self.boot.as_ref()?.installer {
            Installer::Idle if self.installation.is_some() => (Phase::Installed, ""),
            Installer::Idle => (Phase::Pending, ""),
            Installer::NoDiskMatches => (Phase::Pending, "no disk matched the selector"),
            Installer::Running(_) => (Phase::Installing, ""),
            Installer::Failed(error) => (Phase::Failed, error),
            Installer::AwaitingReboot => (Phase::WaitingForReboot, ""),
        })
    }

    pub(super) fn find_disk(&self, target: &Target) -> Option<usize> {
        self.hardware.disks.iter().position(|disk| match target {
            Target::Path(path) => disk.path() == *path || disk.symlinks.contains(path),
            Target::Legacy(selector) => super::selector::matches_legacy(selector, disk),
            Target::Expression(expression) => super::selector::evaluate(expression, disk) == Ok(true),
        })
    }

    /// The image's name decides which Talos ends up on the disk, and that release must understand the config.
    fn run_installer(
        &self,
        settings: &Settings,
        image: &str,
        disk: Option<usize>,
    ) -> Result<Installation, &'static str> {
        let disk = disk.ok_or("the install disk does not exist")?;
        if self.hardware.disks[disk].cdrom {
            return Err("the install disk is read-only");
        }
        let image = self.medium.written_by(image).filter(|_| self.can_pull(image));
        let image = image.ok_or("error pulling image: not found")?;
        if settings
            .parsed
            .validate(Platform::Metal, image.release.contract())
            .iter()
            .any(|problem| !problem.talos_accepts)
        {
            return Err("the installer cannot load the machine configuration");
        }
        Ok(Installation::new(disk, image))
    }
}

impl World {
    pub(super) fn start_installer(&mut self, id: MachineId) {
        let machine = &mut self.machines[id];
        let Some(settings) = machine.config().cloned() else { return };
        // With nothing to say where to install, the boot waits for volumes that never come.
        let Some(install) = &settings.install else { return };
        let disk = machine.find_disk(&install.target);
        let outcome = machine.run_installer(&settings, &install.image, disk);
        let Some(boot) = &mut machine.boot else { return };
        if install.unattended && disk.is_none() {
            boot.installer = Installer::NoDiskMatches;
            return;
        }
        if !install.unattended {
            boot.stage = MachineStage::Installing;
        }
        let sabotaged = std::mem::take(&mut machine.faults.fail_install);
        boot.installer = Installer::Running(if sabotaged { Err("the installer exited with code 1") } else { outcome });
        machine.set(Timer::FinishInstaller, self.now);
        self.record_with(id, Record::Event { event: "install" }, json!({"image": install.image}));
    }

    pub(super) fn finish_installer(&mut self, id: MachineId) {
        let machine = &mut self.machines[id];
        let Some(boot) = &mut machine.boot else { return };
        let Installer::Running(outcome) = std::mem::replace(&mut boot.installer, Installer::Idle) else { return };
        let is_legacy = boot.stage == MachineStage::Installing;
        match outcome {
            Ok(installation) => {
                machine.installation = Some(installation);
                machine.state.config = boot.persistent.clone();
                let install = boot.config().and_then(|settings| settings.install.as_ref());
                if is_legacy || install.is_some_and(|install| install.reboots) {
                    boot.installer = Installer::AwaitingReboot;
                    machine.restart(self.now);
                } else {
                    machine.set(Timer::StartServices, self.now);
                }
            }
            Err(error) => {
                boot.installer = Installer::Failed(error);
                if is_legacy {
                    // The config was only ever in memory, so the machine comes back blank.
                    machine.restart(self.now);
                } else {
                    machine.timers.insert(Timer::StartInstaller, self.now + RETRY_AFTER);
                }
                self.record_event(id, "install-failed");
            }
        }
    }
}
