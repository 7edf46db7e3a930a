//! Upgrades, by the legacy sequence or by the lifecycle service, and the two slots that they write to.

use serde_json::json;
use talos_config::supports_kubernetes;
use talos_proto::machine::{MachineStage, UpgradeRequest};
use tonic::Code;

use super::journal::{Record, Violation};
use super::log::Line;
use super::machine::{Installation, Timer};
use super::sequence::{Kind, Sequence};
use super::{Boot, Image, ImageStore, Machine, MachineId, Refusal, Release, Settings, World, image_tag};

/// One run of an installer over a Talos that is on the disk already.
#[derive(Clone)]
pub(crate) struct Run {
    /// The image, as its caller named it.
    pub(crate) installer: String,
    /// What it will have come to.
    outcome: Result<Image, Failure>,
    /// Begun by the lifecycle service, and so beside the live system.
    is_live: bool,
    /// Its last line and its exit code, once it has ended.
    pub(crate) end: Option<(String, i32)>,
}

#[derive(Clone)]
struct Failure {
    words: String,
    code: i32,
}

impl Failure {
    const BAD_INPUT: i32 = 2;
    const ENVIRONMENT: i32 = 4;
    const INSTALL: i32 = 7;

    /// Only the installers of 1.14 tell their failures apart.
    fn new(installer: &Release, code: i32, words: impl Into<String>) -> Self {
        Self { words: words.into(), code: if installer.minor >= 14 { code } else { 1 } }
    }
}

impl Installation {
    pub(super) fn new(disk: usize, image: Image) -> Self {
        Self { disk, default: image, spare: None, is_untried: false }
    }

    /// Keeps the boot loader's default slot, so a second run before a reboot overwrites the running Talos.
    fn write(&mut self, image: Image) {
        self.spare = Some(std::mem::replace(&mut self.default, image));
        self.is_untried = true;
    }

    /// Says whether there was another slot to turn to.
    pub(super) fn swap(&mut self) -> bool {
        self.is_untried = false;
        self.spare.as_mut().map(|spare| std::mem::swap(spare, &mut self.default)).is_some()
    }
}

impl Boot {
    fn is_installing(&self) -> bool {
        self.runs.last().is_some_and(|run| run.end.is_none())
    }
}

fn runs_kubernetes_of(release: &Release, settings: &Settings) -> bool {
    let images = settings.kubernetes.components.iter().map(|component| &component.image);
    let versions =
        images.chain([&settings.kubelet.image]).map(|image| image_tag(image)?.split('-').next()?.parse().ok());
    versions.flatten().all(|version| supports_kubernetes(release.contract(), &version) != Some(false))
}

/// What an installer checks before it writes.
fn preflight(target: &Release, host: &Release, settings: &Settings) -> Result<(), Failure> {
    let unfit =
        |words: String| Err(Failure::new(target, Failure::ENVIRONMENT, format!("pre-flight checks failed: {words}")));
    if !settings.is_understood_by(target) {
        Err(Failure::new(target, Failure::BAD_INPUT, "machine configuration is invalid"))
    } else if host.minor + 2 < target.minor {
        unfit(format!("host version {host} is too old to upgrade to Talos {target}"))
    } else if host.minor > target.minor + 1 {
        unfit(format!("host version {host} is too new to downgrade to Talos {target}"))
    } else if target.minor == 10 && !runs_kubernetes_of(target, settings) {
        // Later installers no longer look.
        unfit(format!("this version of Kubernetes cannot be used with Talos {target}"))
    } else {
        Ok(())
    }
}

impl Machine {
    fn require_installed(&self, message: &str) -> Result<&Boot, Refusal> {
        let boot = self.boot.as_ref().ok_or_else(Refusal::down)?;
        self.installation.as_ref().map(|_| boot).ok_or_else(|| Refusal::new(Code::FailedPrecondition, message))
    }

    fn rehearse(&mut self, installer: &str) -> Option<Result<Image, Failure>> {
        let (boot, settings) = (self.boot.as_ref()?, self.config()?);
        let running = Image { release: boot.release.clone(), flavour: boot.flavour.clone() };
        let Some(image) = running.written_by(installer) else {
            return Some(Err(Failure { words: "/bin/installer: no such file or directory".into(), code: 1 }));
        };
        let checked = preflight(&image.release, &boot.release, settings);
        if std::mem::take(&mut self.faults.fail_install) {
            let words = "failed to install bootloader: no space left on device";
            return Some(Err(Failure::new(&image.release, Failure::INSTALL, words)));
        }
        Some(checked.map(|()| image))
    }
}

impl World {
    /// Pulls and checks, and returns the actor id of a sequence that has only just begun.
    pub(crate) fn upgrade(&mut self, id: MachineId, request: &UpgradeRequest) -> Result<String, Refusal> {
        let (machine, image) = (&mut self.machines[id], &request.image);
        let boot = machine.require_installed("Talos is not installed")?;
        let (stage, release) = (boot.stage, boot.release.clone());
        let is_installer = machine.medium.written_by(image).is_some() && !image.is_empty();
        (machine.pull(ImageStore::Memory, image))
            .and_then(|()| if is_installer { Ok(()) } else { Err("/bin/installer: no such file or directory".into()) })
            .map_err(|why| Refusal::new(Code::Unknown, format!("error validating installer image {image:?}: {why}")))?;
        let skips_checks = request.force || (request.preserve && release.lets_preserve_skip_checks());
        if machine.is_control_plane() && !skips_checks {
            self.check_etcd_for_upgrade(id).map_err(|problem| Refusal::new(Code::Unknown, problem))?;
        }

        let (actor, now) = (self.random.uuid(), self.now);
        let details = json!({
            "image": image, "mode": request.reboot_mode().as_str_name(), "stage": request.stage, "force": request.force,
            "preserve": request.preserve, "leader": self.leads_etcd(id),
        });
        self.record_with(id, Record::Call { call: "Upgrade" }, details);
        if matches!(stage, MachineStage::Upgrading | MachineStage::Installing) || self.machines[id].staged.is_some() {
            self.record_violation(id, Violation::SecondInstall);
        }
        self.watching_quorum(id, |world| {
            let machine = &mut world.machines[id];
            let kind = if request.stage { Kind::StageUpgrade } else { Kind::Upgrade };
            if request.stage {
                // Noted before the sequence asks for the lock, so any later boot carries it out.
                machine.staged = Some(image.clone());
            }
            match (stage, request.stage) {
                (MachineStage::Running, true) => machine.take_over(Sequence::new(kind, actor.clone()), now),
                (MachineStage::Running | MachineStage::Booting, false) => {
                    machine.take_over(Sequence::installing(kind, actor.clone(), image.clone()), now);
                }
                _ => machine.report_locked(kind),
            }
        });
        Ok(actor)
    }

    /// Starts a pulled installer beside the live system, with no check of etcd. Returns its place in [`Boot::runs`].
    pub(crate) fn run_installer(&mut self, id: MachineId, store: ImageStore, name: &str) -> Result<usize, Refusal> {
        let (machine, now) = (&mut self.machines[id], self.now);
        let boot = machine.require_installed("machine is not installed")?;
        if boot.is_installing() {
            return Err(Refusal::new(Code::FailedPrecondition, "another installation/upgrade is already in progress"));
        }
        if name.is_empty() {
            return Err(Refusal::new(Code::InvalidArgument, "installer image name is required"));
        }
        let index = boot.runs.len();
        machine.log(Line::Starting(name), now);
        let Some(image) = machine.pulled(store, name).map(str::to_owned) else {
            let message = format!("upgrade failed: installer image {name:?} not found in containerd store: not found");
            machine.log(Line::CallFailed(&message), now);
            return Err(Refusal::new(Code::Internal, message));
        };
        self.record_with(id, Record::Call { call: "LifecycleUpgrade" }, json!({"image": image}));
        self.start_upgrade(id, &image, true);
        let runs = self.machines[id].boot.iter_mut().filter_map(|boot| boot.runs.get_mut(index));
        runs.for_each(|run| name.clone_into(&mut run.installer));
        Ok(index)
    }

    /// Turns to the other slot and reboots, whatever else is under way.
    pub(crate) fn rollback(&mut self, id: MachineId) -> Result<(), Refusal> {
        let (machine, now) = (&mut self.machines[id], self.now);
        machine.require_installed("system disk not found")?;
        if !machine.installation.as_mut().is_some_and(Installation::swap) {
            return Err(Refusal::new(Code::Unknown, "previous UKI not found"));
        }
        self.record_with(id, Record::Call { call: "Rollback" }, json!({"leader": self.leads_etcd(id)}));
        self.watching_quorum(id, |world| world.machines[id].restart(now));
        Ok(())
    }

    pub(super) fn start_upgrade(&mut self, id: MachineId, installer: &str, is_live: bool) {
        let machine = &mut self.machines[id];
        let is_repeated = machine.installation.as_ref().is_some_and(|installation| installation.is_untried);
        let Some(outcome) = machine.rehearse(installer) else { return };
        let strands_kubernetes = (outcome.as_ref().ok().zip(machine.config()))
            .is_some_and(|(image, settings)| !runs_kubernetes_of(&image.release, settings));
        if let Some(boot) = &mut machine.boot {
            boot.runs.push(Run { installer: installer.to_owned(), outcome, is_live, end: None });
        }
        machine.set(Timer::FinishUpgrade, self.now);
        self.record_with(id, Record::Event { event: "install" }, json!({"image": installer}));
        if is_repeated {
            self.record_violation(id, Violation::SecondInstall);
        }
        if strands_kubernetes {
            self.record_violation(id, Violation::UnsupportedKubernetes);
        }
    }

    pub(super) fn finish_upgrade(&mut self, id: MachineId) {
        let (machine, now) = (&mut self.machines[id], self.now);
        let Some(run) = machine.boot.as_mut().and_then(|boot| boot.runs.last_mut()) else { return };
        let (words, code) = match (&run.outcome, &mut machine.installation) {
            (_, None) => return,
            (Ok(image), Some(installation)) => {
                installation.write(image.clone());
                (format!("installation of {} complete", image.release), 0)
            }
            (Err(failure), _) => (format!("Error: {}", failure.words), failure.code),
        };
        run.end = Some((words.clone(), code));
        if run.is_live {
            machine.log(Line::Progress(&words), now);
            machine.log(Line::Exited(code), now);
        } else {
            machine.end_sequence((code != 0).then(|| format!("task \"upgrade\" failed: exit code {code}")), now);
        }
        self.record_event(id, if code == 0 { "installed" } else { "install-failed" });
    }
}
