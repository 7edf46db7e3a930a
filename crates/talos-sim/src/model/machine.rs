//! One machine: what is on its disk, and what is in its memory while it runs.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use talos_proto::machine::MachineStage;

use super::etcd::Membership;
use super::fault::Faults;
use super::hardware::Hardware;
use super::install::Installer;
use super::random::Random;
use super::sequence::Sequence;
use super::status::Status;
use super::upgrade::Run;
use super::{Event, Flavour, Image, ImageStore, Release, Role, Settings, Time};

#[derive(Clone)]
pub(crate) struct Machine {
    pub(crate) address: Ipv4Addr,
    pub(crate) hardware: Hardware,
    /// Absent while Talos is not running.
    pub(crate) boot: Option<Boot>,
    pub(crate) installation: Option<Installation>,
    /// The firmware enforces Secure Boot if this is signed.
    pub(crate) medium: Image,
    /// The installer of a staged upgrade, which the next boot runs.
    pub(super) staged: Option<String>,
    /// In each store, the names of the images, each with the reference by which it was pulled.
    pub(super) images: BTreeMap<ImageStore, BTreeMap<String, String>>,
    pub(super) state: StatePartition,
    /// The etcd data directory.
    pub(super) etcd: Option<Membership>,
    pub(super) upload: Option<super::Upload>,
    /// The CA that signed the kubelet's client certificate.
    pub(super) kubelet_signer: Option<String>,
    /// The UUID of the filesystem that holds both.
    pub(crate) ephemeral: String,
    pub(super) faults: Faults,
    pub(super) timers: BTreeMap<Timer, Time>,
    pub(super) events: Vec<Event>,
    pub(super) changed: bool,
}

#[derive(Clone)]
pub(crate) struct Installation {
    /// Index into the machine's disks.
    pub(crate) disk: usize,
    /// The slot that the boot loader starts.
    pub(super) default: Image,
    pub(super) spare: Option<Image>,
    /// An upgrade has written the default slot, and no boot has started it yet.
    pub(super) is_untried: bool,
}

#[derive(Clone)]
pub(super) struct StatePartition {
    pub(super) config: Option<Arc<Settings>>,
    /// Talos derives this from a node identity that lives on the partition.
    stable_hostname: String,
}

/// All that is lost when a machine reboots.
#[derive(Clone)]
pub(crate) struct Boot {
    pub(crate) id: String,
    pub(crate) release: Release,
    pub(crate) flavour: Flavour,
    /// The upgrades of this boot, in order.
    pub(crate) runs: Vec<Run>,
    /// What machined has logged.
    pub(crate) log: String,
    /// What the other services have.
    pub(crate) service_logs: BTreeMap<String, String>,
    pub(crate) stage: MachineStage,
    pub(crate) active: Option<Arc<Settings>>,
    /// Absent until something is applied during this boot.
    pub(crate) persistent: Option<Arc<Settings>>,
    pub(crate) installer: Installer,
    pub(crate) status: Status,
    pub(super) before_try: Option<Arc<Settings>>,
    pub(super) sequence: Option<Sequence>,
    pub(super) services_started: bool,
    /// The config of the control plane that signed the API's certificate, once one has.
    pub(crate) certified_by: Option<Arc<Settings>>,
    pub(super) founding: Option<super::Founding>,
    /// Its etcd stays stopped until it boots again.
    pub(super) has_left_etcd: bool,
    pub(super) rebooting_for_config: bool,
    pub(super) node_ready: bool,
}

/// What a caller finds on the Talos API's port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Api {
    /// Connections are refused.
    Closed,
    /// Nothing comes back.
    Silent,
    Maintenance,
    Mutual,
}

/// Something that is to happen later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    PowerUp,
    LeaveMaintenance,
    StartInstaller,
    FinishInstaller,
    FinishUpgrade,
    StartServices,
    EtcdStart,
    Promote,
    KubeletStart,
    ApiServerStart,
    RollBack,
    /// The limit of an upgrade's drain.
    Drain,
    StopServices,
    PowerDown,
}

impl Timer {
    /// Far shorter than on a real machine, but long enough for a caller to meet each state.
    pub(super) fn delay(self) -> Duration {
        Duration::from_millis(match self {
            Self::LeaveMaintenance | Self::PowerDown => 200,
            Self::StartInstaller | Self::StartServices | Self::EtcdStart | Self::StopServices => 400,
            Self::Promote | Self::KubeletStart => 500,
            Self::PowerUp | Self::FinishInstaller | Self::FinishUpgrade => 1_000,
            Self::ApiServerStart => 1_500,
            Self::Drain => 15_000,
            Self::RollBack => 60_000,
        })
    }
}

impl StatePartition {
    pub(super) fn empty(random: &mut Random) -> Self {
        Self { config: None, stable_hostname: format!("talos-{}-{}", random.base36(3), random.base36(3)) }
    }
}

impl Boot {
    pub(super) fn new(id: String, Image { release, flavour }: Image, config: Option<Arc<Settings>>) -> Self {
        Self {
            id,
            release,
            flavour,
            runs: Vec::new(),
            log: String::new(),
            service_logs: BTreeMap::new(),
            stage: MachineStage::Maintenance,
            active: config,
            persistent: None,
            installer: Installer::Idle,
            status: Status::default(),
            before_try: None,
            sequence: None,
            services_started: false,
            certified_by: None,
            founding: None,
            has_left_etcd: false,
            rebooting_for_config: false,
            node_ready: false,
        }
    }

    /// The active config, if it is enough to boot with.
    pub(crate) fn config(&self) -> Option<&Arc<Settings>> {
        self.active.as_ref().filter(|settings| settings.role.is_some())
    }

    pub(crate) fn is_going_down(&self) -> bool {
        self.sequence.is_some()
    }

    /// Whether Talos is cordoning and draining its Node.
    pub(crate) fn is_draining(&self) -> bool {
        self.sequence.as_ref().is_some_and(|sequence| sequence.drains)
    }
}

impl Machine {
    pub(super) fn blank(address: Ipv4Addr, medium: Image, random: &mut Random) -> Self {
        Self {
            address,
            hardware: Hardware::new(random),
            boot: None,
            installation: None,
            medium,
            staged: None,
            images: BTreeMap::new(),
            state: StatePartition::empty(random),
            etcd: None,
            upload: None,
            kubelet_signer: None,
            ephemeral: random.uuid(),
            faults: Faults::default(),
            timers: BTreeMap::new(),
            events: Vec::new(),
            changed: true,
        }
    }

    pub(crate) fn config(&self) -> Option<&Arc<Settings>> {
        self.boot.as_ref()?.config()
    }

    pub(crate) fn is_control_plane(&self) -> bool {
        self.config().is_some_and(|settings| settings.role != Some(Role::Worker))
    }

    pub(crate) fn enforces_secure_boot(&self) -> bool {
        self.medium.flavour.signed
    }

    /// Whether an upgrade is waiting for pods to leave, while the services still run.
    pub(crate) fn awaits_drain(&self) -> bool {
        self.awaits(Timer::Drain)
    }

    /// Whether packets get to and from the machine's address.
    pub(crate) fn is_reachable(&self) -> bool {
        let active = self.boot.as_ref().and_then(|boot| boot.active.as_ref());
        !self.faults.partitioned && active.is_none_or(|settings| settings.network.keeps_address)
    }

    pub(crate) fn api(&self) -> Api {
        match &self.boot {
            _ if !self.is_reachable() => Api::Silent,
            Some(boot) if boot.certified_by.is_some() => Api::Mutual,
            Some(boot) if boot.stage == MachineStage::Maintenance => Api::Maintenance,
            _ => Api::Closed,
        }
    }

    /// The host name with its domain, if it has one.
    pub(crate) fn fqdn(&self) -> String {
        let names = self.boot.as_ref().and_then(|boot| boot.active.as_ref()).map(|settings| &settings.network);
        match names.map(|network| (&network.hostname, network.stable_hostname)) {
            Some((Some(name), _)) => name.clone(),
            Some((None, true)) => self.state.stable_hostname.clone(),
            _ => format!("talos-{}", self.address).replace('.', "-"),
        }
    }

    pub(crate) fn hostname(&self) -> String {
        self.fqdn().split('.').next().unwrap_or_default().to_owned()
    }

    /// The name of the machine's Node object.
    pub(crate) fn nodename(&self) -> String {
        let with_domain = self.config().is_some_and(|settings| settings.node.register_with_fqdn);
        if with_domain { self.fqdn() } else { self.hostname() }.to_lowercase().replace('_', "-")
    }

    pub(super) fn set(&mut self, timer: Timer, now: Time) {
        self.timers.insert(timer, now + timer.delay());
        self.changed = true;
    }

    pub(super) fn awaits(&self, timer: Timer) -> bool {
        self.timers.contains_key(&timer)
    }

    pub(super) fn next_due(&self) -> Option<Time> {
        self.timers.values().min().copied()
    }

    pub(super) fn take_due(&mut self, now: Time) -> Option<Timer> {
        let (&timer, _) = self.timers.iter().find(|&(_, &due)| due <= now)?;
        self.timers.remove(&timer);
        Some(timer)
    }
}
