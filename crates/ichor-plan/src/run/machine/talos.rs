//! The tasks that take a machine or one of its services down.

use ichor_api::run::NodeStep;

use super::{Stop, Visit};
use crate::observed::{Configured, Stage};
use crate::run::fleet::Sight;
use crate::run::order::{Installer, NewConfig, Task};
use crate::run::task::has_lifecycle_api;
use crate::run::wait::Note;
use crate::run::work::Deed;

impl Visit<'_, '_> {
    pub(super) fn install(&mut self, installer: &Installer) -> Result<(), Stop> {
        let live = self.live()?;
        if !self.has_rebooted(live) {
            self.prepare()?;
            let image = installer.image.clone().map_err(|why| Stop::wait(NodeStep::Installing, why))?;
            return self.install_and_reboot(live, image);
        }
        if live.hardware.talos_version != installer.version || !installer.schematic_runs_on(live) {
            return Err(self.judge_old_talos(live, installer));
        }
        if self.node.step < NodeStep::Recording {
            self.verify(live)?;
        }
        installer.image.iter().try_for_each(|image| self.record_installer(live, image))
    }

    fn install_and_reboot(&mut self, live: &Configured, image: String) -> Result<(), Stop> {
        let (policy, doing) = (&self.engine.order.policy, format!("installing {image}"));
        let (stage, force, reboot_mode) = (policy.stage, policy.force, policy.reboot_mode);
        if !has_lifecycle_api(live) {
            return Err(self.insist(NodeStep::Installing, &doing, Deed::Upgrade { image, stage, force, reboot_mode }));
        }
        if !self.is_installed() {
            self.engine.ask_about_quorum(self.assignment());
            let is_first = self.node.call.is_none();
            let asked = self.ask(NodeStep::Installing, &doing, Deed::RunInstaller(image));
            if stage && is_first && self.node.call.is_some() {
                self.engine.turn.notes.push(Note::StageIgnored(self.node.name.clone()));
            }
            asked?;
        }
        Err(self.send_reboot())
    }

    /// The machine has booted anew, and not into what was to be installed.
    fn judge_old_talos(&self, live: &Configured, installer: &Installer) -> Stop {
        let (running, wanted) = (&live.hardware.talos_version, &installer.version);
        let found = if running == wanted { "its old schematic".into() } else { format!("{running} and not {wanted}") };
        match live.stage {
            _ if self.node.changes == 0 => Stop::GiveBack,
            // A staged upgrade boots the old Talos once more, to install from.
            Stage::Booting | Stage::Busy => Stop::wait(NodeStep::Rebooting, "waiting for it to finish booting"),
            Stage::Running if self.is_installed() => {
                Stop::fail("FellBack", format!("it came back on {found}: the new image failed, and Talos fell back"))
            }
            Stage::Running => {
                let why = "the installer failed, or the new image did and Talos fell back";
                Stop::fail("FellBack", format!("it came back on {found}: {why}"))
            }
        }
    }

    /// So that a later reinstall does not go back to the old Talos. The upgrade stands whether or not this works.
    fn record_installer(&mut self, live: &Configured, image: &str) -> Result<(), Stop> {
        let mut config = live.active.config.clone();
        if config.installer_image().is_none_or(|named| named.reference == image) {
            return Ok(());
        }
        let refused = self.node.call.as_ref().filter(|call| call.deed == "apply" && call.accepted == Some(false));
        let obstacle = (refused.map(|call| call.error.clone().unwrap_or_default()))
            .or_else(|| live.would_boot_another_config().then(|| "another config is staged or on trial".into()))
            .or_else(|| config.set_installer_image(image).err().map(|error| error.to_string()));
        match obstacle {
            None => Err(self.apply(NodeStep::Recording, config, live.config_state(), false)),
            Some(why) => {
                self.warn("InstallerNotRecorded", format!("its config still names the old installer: {why}"));
                Ok(())
            }
        }
    }

    pub(super) fn roll_talos_back(&mut self) -> Result<(), Stop> {
        let live = self.live()?;
        if !self.has_rebooted(live) {
            return Err(self.insist(NodeStep::RollingBack, "putting it back", Deed::Rollback));
        }
        let running = live.hardware.talos_version.to_string();
        if running != self.node.before.talos_version {
            return Err(Stop::fail("Refused", format!("it came back on {running}")));
        }
        self.verify(live)
    }

    pub(super) fn configure_and_reboot(&mut self, new: &NewConfig) -> Result<(), Stop> {
        let live = self.live()?;
        if !self.has_rebooted(live) {
            self.prepare()?;
            let is_staged = live.persistent.as_ref().is_some_and(|staged| staged.hash == new.hash);
            return Err(if is_staged { self.send_reboot() } else { self.send_config(new) });
        }
        match live.holds_only(&new.hash) {
            true => self.verify(live),
            false if self.node.changes == 0 => Err(Stop::GiveBack),
            false => Err(Stop::fail("ConfigLost", "it booted with another config than the one that it was given")),
        }
    }

    pub(super) fn send_config(&mut self, new: &NewConfig) -> Stop {
        match &new.config {
            Some(config) => self.apply(NodeStep::Configuring, config.clone(), new.replaces.clone(), new.reboot),
            None => Stop::wait(NodeStep::Configuring, "its objects do not render the approved config"),
        }
    }

    pub(super) fn reboot(&mut self) -> Result<(), Stop> {
        let live = self.live()?;
        if self.has_rebooted(live) {
            return self.verify(live);
        }
        self.prepare()?;
        Err(self.send_reboot())
    }

    pub(super) fn shut_down(&mut self) -> Result<(), Stop> {
        let has_call_ended = self.node.call.as_ref().is_none_or(|call| call.ended_at.is_some());
        if matches!(self.member.sight, Sight::Absent(_)) && self.was_sent_down() {
            return if has_call_ended { Ok(()) } else { Err(Stop::wait(NodeStep::ShuttingDown, "shutting down")) };
        }
        // It was off while nobody could look, and has been switched on again.
        if self.has_rebooted(self.live()?) {
            return if self.node.changes > 0 { Ok(()) } else { Err(Stop::GiveBack) };
        }
        if matches!(self.task, Task::Shutdown) {
            self.prepare()?;
        }
        Err(self.insist(NodeStep::ShuttingDown, "shutting down", Deed::Shutdown))
    }

    pub(super) fn restart(&mut self, id: &str) -> Result<(), Stop> {
        let live = self.live()?;
        let service = live.service(id).ok_or_else(|| Stop::fail("NoSuchService", format!("it has no service {id}")))?;
        let process = service.changed.map(|at| at.to_string()).unwrap_or_default();
        if self.node.changes == 0 || self.node.before.process.as_ref() == Some(&process) {
            self.node.before.process = Some(process);
            return Err(self.insist(NodeStep::Restarting, &format!("restarting {id}"), Deed::Restart(id.to_owned())));
        }
        if !service.running || service.healthy == Some(false) {
            return Err(Stop::wait(NodeStep::Verifying, format!("waiting for {id} to be healthy")));
        }
        self.verify(live)
    }

    /// A machine that was resumed and turns out never to have gone down passes the gates again.
    fn prepare(&mut self) -> Result<(), Stop> {
        if self.node.resumed { Err(Stop::GiveBack) } else { self.drain() }
    }

    fn send_reboot(&mut self) -> Stop {
        self.insist(NodeStep::Rebooting, "rebooting", Deed::Reboot(self.engine.order.policy.reboot_mode))
    }
}
