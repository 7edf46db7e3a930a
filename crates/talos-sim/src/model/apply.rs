//! ApplyConfiguration in all its modes and versions.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use talos_config::{Config, Platform, supports_kubernetes};
use talos_proto::machine::apply_configuration_request::Mode;
use talos_proto::machine::{ApplyConfiguration as Applied, MachineStage};
use tonic::Code;

use super::install::Installer;
use super::journal::{Record, Violation};
use super::machine::Timer;
use super::reboot_rule::{diff, needs_reboot};
use super::settings::Target;
use super::{Machine, MachineId, Refusal, Release, Settings, Time, World, image_tag, selector};

pub(crate) struct Apply<'a> {
    pub(crate) data: &'a [u8],
    pub(crate) mode: Mode,
    pub(crate) dry_run: bool,
    pub(crate) try_timeout: Option<Duration>,
    pub(crate) by_admin: bool,
    /// Whether the caller reads no diff, and sends the same few configs a million times.
    pub(crate) is_trial: bool,
}

impl World {
    pub(crate) fn apply(&mut self, id: MachineId, request: &Apply<'_>) -> Result<Applied, Refusal> {
        let machine = &self.machines[id];
        let boot = machine.boot.as_ref().ok_or_else(Refusal::down)?;
        let (release, maintenance) = (boot.release.clone(), boot.stage == MachineStage::Maintenance);
        if maintenance && boot.config().is_some() && machine.installation.is_none() && !request.dry_run {
            self.record_violation(id, Violation::SecondInstall);
        }
        let peers = self.peers_of(id);
        self.watching_quorum(id, |world| {
            let (machine, now) = (&mut world.machines[id], world.now);
            let applied = if maintenance && release.has_maintenance_server() {
                machine.apply_in_maintenance_server(request, &release, now)?
            } else {
                machine.apply(request, &release, now)?
            };
            if !request.dry_run {
                world.record(
                    id,
                    Record::Apply { call: "ApplyConfiguration", mode: request.mode.as_str_name(), maintenance },
                );
            }
            if !peers.is_subset(&world.peers_of(id)) {
                world.record_violation(id, Violation::LockedOut);
            }
            Ok(applied)
        })
    }

    /// The machines whose CAs it accepts, and that accept its own. One that is off counts by the config on its disk.
    fn peers_of(&self, id: MachineId) -> BTreeSet<MachineId> {
        let config = |id: MachineId| self.machines[id].config().or(self.machines[id].state.config.as_ref());
        let is_peer = |own: &Settings, other: &Settings| own.accepts_cas_of(other) && other.accepts_cas_of(own);
        let others = (0..self.machines.len()).filter(|&other| other != id);
        let others =
            others.filter(|&other| config(id).zip(config(other)).is_some_and(|(own, other)| is_peer(own, other)));
        others.filter(|&other| !self.machines[id].shuts_out_kubelet_of(&self.machines[other])).collect()
    }

    pub(super) fn roll_back(&mut self, id: MachineId) {
        let machine = &mut self.machines[id];
        if let Some(settings) = machine.boot.as_mut().and_then(|boot| boot.before_try.take()) {
            machine.activate(settings, self.now);
            self.record_event(id, "try-reverted");
        }
    }
}

impl Machine {
    /// A control plane's kubelet is left out, since it has an API server of its own.
    fn shuts_out_kubelet_of(&self, other: &Self) -> bool {
        let refuses = |ca| self.config().is_some_and(|own| !own.kubernetes.accepted_cas.contains(ca));
        let is_kept = |ca: &&String| other.config().is_some_and(|its| its.kubernetes.accepted_cas.contains(ca));
        let signer = other.kubelet_signer.as_ref().filter(is_kept);
        self.is_control_plane() && !other.is_control_plane() && signer.is_some_and(refuses)
    }

    fn apply_in_maintenance_server(
        &mut self,
        request: &Apply<'_>,
        release: &Release,
        now: Time,
    ) -> Result<Applied, Refusal> {
        if matches!(request.mode, Mode::NoReboot | Mode::Staged) {
            let mode = request.mode.as_str_name().to_lowercase().replace('_', "-");
            let message = format!("apply configuration --mode='{mode}' is not supported in maintenance mode");
            return Err(Refusal::new(Code::Unimplemented, message));
        }
        let settings = (self.load(request, release))
            .map_err(|error| Refusal::new(Code::Unknown, format!("failed to parse config: {error}")))?;
        let warnings = (self.validate(&settings, release, true))
            .map_err(|error| invalid(format!("configuration validation failed: {error}")))?;
        let mut applied = Applied { warnings, ..Applied::default() };
        if request.dry_run {
            applied.mode_details =
                "Dry run summary:\nNode is running in maintenance mode and does not have a config yet.".into();
        } else {
            self.persist(&settings);
            self.activate(settings, now);
        }
        Ok(applied)
    }

    fn apply(&mut self, request: &Apply<'_>, release: &Release, now: Time) -> Result<Applied, Refusal> {
        let boot = self.boot.as_ref().ok_or_else(Refusal::down)?;
        if boot.rebooting_for_config && release.refuses_applies_while_rebooting() {
            let message = "configuration was already applied and node is rebooting";
            return Err(Refusal::new(Code::FailedPrecondition, message));
        }
        let (active, configured) = (boot.active.clone(), boot.config().is_some());
        if configured && !request.by_admin {
            return Err(Refusal::new(Code::PermissionDenied, "not authorized"));
        }
        // Before anything is checked: even a dry run or a broken config leaves a tried config in place.
        if request.mode != Mode::Try {
            self.timers.remove(&Timer::RollBack);
        }
        let settings = self.load(request, release).map_err(invalid)?;
        if configured && settings.role.is_none() {
            return Err(invalid("the applied machine configuration doesn't contain v1alpha1 config".into()));
        }
        if configured && request.mode == Mode::Reboot && release.minor >= 14 {
            return Err(Refusal::new(Code::Unimplemented, "the REBOOT mode is not supported"));
        }
        let warnings = self.validate(&settings, release, self.installation.is_none()).map_err(invalid)?;

        let obstacle = (active.as_ref().filter(|_| configured && release.minor <= 13))
            .and_then(|active| needs_reboot(active, &settings))
            .map(|diff| format!("this config change can't be applied in immediate mode\ndiff:\n{diff}"));
        let (mode, reason) = match (request.mode, obstacle) {
            (Mode::NoReboot | Mode::Try, Some(obstacle)) => return Err(invalid(obstacle)),
            (Mode::Auto, Some(obstacle)) => (Mode::Reboot, format!(": {obstacle}")),
            (Mode::Auto, None) => (Mode::NoReboot, String::new()),
            (Mode::Reboot, _) if !configured => (Mode::NoReboot, String::new()),
            (mode, _) => (mode, String::new()),
        };
        let summary = match mode {
            Mode::Reboot => "Applied configuration with a reboot",
            Mode::Staged => "Staged configuration to be applied after the next reboot",
            _ => "Applied configuration without a reboot",
        };
        if request.dry_run && request.is_trial {
            return Ok(Applied { mode: mode.into(), ..Applied::default() });
        } else if request.dry_run {
            let old = active.map(|active| active.parsed.documents()).unwrap_or_default();
            let changes = diff(&old, &settings.parsed.documents());
            let changes = if changes.is_empty() { "No changes." } else { &changes };
            let mode_details = format!("Dry run summary:\n{summary} (skipped in dry-run).\nConfig diff:\n\n{changes}");
            return Ok(Applied { mode: mode.into(), mode_details, ..Applied::default() });
        }
        let mut mode_details = format!("{summary}{reason}");
        let timeout = request.try_timeout.unwrap_or(Timer::RollBack.delay());
        if mode == Mode::Try {
            mode_details += &format!("\nThe config is applied in 'try' mode and will be reverted in {timeout:?}");
        }
        self.carry_out(settings, mode, timeout, now);
        Ok(Applied { metadata: None, warnings, mode: mode.into(), mode_details })
    }

    fn carry_out(&mut self, settings: Arc<Settings>, mode: Mode, try_timeout: Duration, now: Time) {
        if mode != Mode::Try {
            self.persist(&settings);
        }
        let Some(boot) = &mut self.boot else { return };
        match mode {
            Mode::Staged => {}
            Mode::Auto | Mode::NoReboot => self.activate(settings, now),
            Mode::Reboot => {
                boot.rebooting_for_config = true;
                self.restart(now);
            }
            Mode::Try => {
                // What is active now, so a second try falls back to the first.
                boot.before_try = boot.active.clone();
                self.timers.insert(Timer::RollBack, now.saturating_add(try_timeout));
                self.activate(settings, now);
            }
        }
    }

    fn load(&self, request: &Apply<'_>, release: &Release) -> Result<Arc<Settings>, String> {
        const KEPT: usize = 4096;
        type Known = HashMap<(Vec<u8>, String), Arc<Settings>>;
        thread_local!(static READ: RefCell<Known> = RefCell::default());
        if !request.is_trial {
            return self.read(request.data, release);
        }
        let key = (request.data.to_vec(), format!("{} {} {release}", self.address, self.hardware.mac_text()));
        READ.with_borrow_mut(|known| {
            if known.len() == KEPT {
                known.clear();
            }
            Ok(match known.entry(key) {
                Entry::Occupied(settings) => settings.get().clone(),
                Entry::Vacant(gap) => gap.insert(self.read(request.data, release)?).clone(),
            })
        })
    }

    fn read(&self, data: &[u8], release: &Release) -> Result<Arc<Settings>, String> {
        let text = str::from_utf8(data).map_err(|_| "the config is not UTF-8")?;
        let parsed = Config::parse(text).map_err(|error| crate::error::chain(&error))?;
        Ok(Arc::new(Settings::read(text, parsed, self.address, &self.hardware, release)))
    }

    /// Returns the warnings. Beyond what can be checked offline, a node checks its disks and Kubernetes versions.
    fn validate(&self, settings: &Settings, release: &Release, must_install: bool) -> Result<Vec<String>, String> {
        let (mut warnings, mut errors) = (Vec::new(), Vec::new());
        for problem in settings.parsed.validate(Platform::Metal, release.contract()) {
            let path = problem.path.to_string();
            let is_noticed = problem.is_warning || !problem.talos_accepts;
            if is_noticed && (must_install || !path.ends_with("machine.install") || settings.install.is_some()) {
                let list = if problem.is_warning { &mut warnings } else { &mut errors };
                list.push(format!("{path}: {}", problem.message));
            }
        }
        match settings.install.as_ref().map(|install| &install.target) {
            Some(target @ Target::Legacy(_)) if must_install && self.find_disk(target).is_none() => {
                errors.push("no disks matched the expression".into());
            }
            Some(Target::Expression(expression)) => {
                let problem = self.hardware.disks.iter().find_map(|disk| selector::evaluate(expression, disk).err());
                errors.extend(problem.map(|problem| format!("the disk selector is invalid: {problem}")));
            }
            _ => {}
        }
        let components = settings.kubernetes.components.iter().map(|component| (component.name, &component.image));
        for (name, image) in components.chain([("kubelet", &settings.kubelet.image)]) {
            let version = image_tag(image).and_then(|tag| tag.split('-').next()?.parse().ok());
            if version.is_none_or(|version| supports_kubernetes(release.contract(), &version) == Some(false)) {
                errors.push(format!("{name} image is not valid: {image} is not supported by Talos {release}"));
            }
        }
        match errors.len() {
            0 => Ok(warnings),
            1 => Err(format!("1 error occurred:\n\t* {}", errors[0])),
            count => Err(format!("{count} errors occurred:\n\t* {}", errors.join("\n\t* "))),
        }
    }

    /// Until Talos is installed there is no partition to write to.
    fn persist(&mut self, settings: &Arc<Settings>) {
        let Some(boot) = &mut self.boot else { return };
        boot.persistent = Some(settings.clone());
        if self.installation.is_some() {
            self.state.config = Some(settings.clone());
        }
        self.changed = true;
    }

    fn activate(&mut self, new: Arc<Settings>, now: Time) {
        let nodename = self.nodename();
        let Some(boot) = &mut self.boot else { return };
        let old = boot.active.replace(new.clone());
        // A worker asks trustd for a new certificate. Until it has one, its API is down.
        if old.as_ref().is_some_and(|old| old.trust.accepted_cas != new.trust.accepted_cas) {
            boot.certified_by = None;
        }
        self.changed = true;
        let retries_install = boot.stage == MachineStage::Booting
            && self.installation.is_none()
            && matches!(boot.installer, Installer::Idle | Installer::NoDiskMatches)
            && new.install.as_ref().is_some_and(|install| install.unattended);
        if boot.stage == MachineStage::Maintenance && new.role.is_some() {
            self.set(Timer::LeaveMaintenance, now);
        } else if retries_install {
            self.set(Timer::StartInstaller, now);
        }
        let Some(old) = old.filter(|_| self.runs_services()) else { return };
        let has_other_cas = old.kubernetes.accepted_cas != new.kubernetes.accepted_cas;
        if old.kubelet != new.kubelet || has_other_cas || nodename != self.nodename() {
            self.set(Timer::KubeletStart, now);
        }
        if old.kubernetes.api_server_inputs != new.kubernetes.api_server_inputs {
            self.set(Timer::ApiServerStart, now);
        }
    }
}

fn invalid(message: String) -> Refusal {
    Refusal::new(Code::InvalidArgument, message)
}
