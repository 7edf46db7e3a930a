//! The machines alone, in memory: no socket, process or clock. Whoever drives them moves time and plays Kubernetes.

use std::net::Ipv4Addr;
use std::time::Duration;

use talos_proto::machine::apply_configuration_request::Mode;
use talos_proto::machine::{MachineStage, ResetRequest, UpgradeRequest, reboot_request};
use talos_proto::resource::UnattendedInstallPhase as Phase;
use tonic::{Code, Status};

use crate::Fault;
use crate::model::{Api, Apply, Boot, Flavour, Founding, Image, ImageStore, Machine, Record, Release, Service, World};

/// Machines, each known by its index. A clone goes its own way.
#[derive(Clone)]
pub struct Rack(World);

/// A call of the Talos API, made as an administrator.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each is the call of that name")]
pub enum Call<'a> {
    Apply { config: &'a str, mode: Mode, dry_run: bool, try_timeout: Option<Duration> },
    Bootstrap,
    Upgrade(UpgradeRequest),
    Pull { image: &'a str, for_pods: bool },
    RunInstaller(&'a str),
    Reboot,
    Shutdown,
    Rollback,
    Reset(ResetRequest),
    Restart(&'a str),
    ForfeitLeadership,
    LeaveEtcd,
    RemoveEtcdMember(u64),
}

/// What a reply tells.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// Nothing more.
    Done,
    /// The config would be applied with a reboot.
    NeedsReboot,
    /// The name of the image that was pulled.
    Pulled(String),
}

impl Rack {
    /// Blank machines booted from this release, at this time since the Unix epoch.
    pub fn new(addresses: &[Ipv4Addr], talos_version: &str, seed: u64, now: Duration) -> Option<Self> {
        let flavour = Flavour { platform: "metal", signed: false, schematic: None };
        Some(Self(World::new(addresses, &Image { release: Release::parse(talos_version)?, flavour }, seed, now)))
    }

    /// Lets everything happen that is due by then.
    pub fn advance(&mut self, now: Duration) {
        self.0.advance(now);
        if let Some(cluster) = self.0.clusters().iter().position(|it| !it.api_server_started) {
            self.0.report_api_server(cluster);
        }
    }

    /// When the next thing happens by itself.
    pub fn next_due(&self) -> Option<Duration> {
        self.0.next_due()
    }

    /// Does something to a machine from outside. Faults about calls have no effect here.
    pub fn inject(&mut self, machine: usize, fault: Fault) {
        self.0.inject(machine, fault);
    }

    /// The machine at an address.
    pub fn find(&self, address: Ipv4Addr) -> Option<usize> {
        self.0.find(address)
    }

    /// Looks at a machine, whether or not it can be reached.
    pub fn view(&self, machine: usize) -> View<'_> {
        View { world: &self.0, id: machine, machine: &self.0.machines()[machine] }
    }

    /// Whether anything about the machine has changed since the last time.
    pub fn take_change(&mut self, machine: usize) -> bool {
        self.0.take_changes(machine).is_some()
    }

    /// What the watchdog has seen since the last time, and where.
    pub fn take_violations(&mut self) -> Vec<(Ipv4Addr, String)> {
        let violation = |entry: crate::model::Entry| match entry.record {
            Record::Violation { violation } => Some((entry.address, format!("{violation:?}"))),
            _ => None,
        };
        self.0.take_journal().into_iter().filter_map(violation).collect()
    }

    /// Tells Talos's own drain that no pod is left.
    pub fn report_drained(&mut self, machine: usize) {
        self.0.report_drained(machine);
    }

    /// A call that Talos would never answer ends with `DeadlineExceeded`.
    pub fn call(&mut self, id: usize, call: Call<'_>) -> Result<Reply, Status> {
        let world = &mut self.0;
        let is_answered = match call {
            Call::Apply { config, mode, dry_run, try_timeout } => {
                let applied = world.apply(
                    id,
                    &Apply { data: config.as_bytes(), mode, dry_run, try_timeout, by_admin: true, is_trial: true },
                )?;
                return Ok(if applied.mode() == Mode::Reboot { Reply::NeedsReboot } else { Reply::Done });
            }
            Call::Pull { image, for_pods } => {
                let store = if for_pods { ImageStore::Kubernetes } else { ImageStore::System };
                return Ok(Reply::Pulled(world.pull(id, store, image)?));
            }
            Call::Bootstrap => world.bootstrap(id, Founding::Nothing).map(|()| true),
            Call::Upgrade(request) => world.upgrade(id, &request).map(|_| true),
            Call::RunInstaller(name) => world.run_installer(id, ImageStore::System, name).map(|_| true),
            Call::Reboot => world.reboot(id, reboot_request::Mode::Default).map(|_| true),
            Call::Shutdown => world.shutdown(id, true).map(|_| true),
            Call::Rollback => world.rollback(id).map(|()| true),
            Call::Reset(request) => world.reset(id, &request).map(|_| true),
            Call::Restart(service) => world.restart_service(id, service).map(|()| true),
            Call::ForfeitLeadership => world.forfeit_leadership(id).map(|heir| heir.is_some()),
            Call::LeaveEtcd => world.leave_cluster(id),
            Call::RemoveEtcdMember(member) => world.remove_member(id, member),
        }?;
        if is_answered { Ok(Reply::Done) } else { Err(Status::new(Code::DeadlineExceeded, "no reply")) }
    }
}

/// One machine at one moment.
#[derive(Clone, Copy)]
pub struct View<'a> {
    world: &'a World,
    id: usize,
    machine: &'a Machine,
}

/// What a caller finds on the Talos API's port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port<'a> {
    /// No answer.
    Closed,
    /// Maintenance mode.
    Maintenance,
    /// A certificate from this CA, and a demand for one from any of those. All are PEM.
    Mutual(&'a str, &'a [String]),
}

/// What a control plane's own member says of etcd.
#[derive(Clone, Debug)]
pub struct Etcd {
    /// Its id.
    pub member: u64,
    /// The id of the member that it follows.
    pub leader: u64,
    /// Each member's id and host name, and whether it is a learner.
    pub members: Vec<(u64, String, bool)>,
}

impl<'a> View<'a> {
    fn boot(self) -> Option<&'a Boot> {
        self.machine.boot.as_ref()
    }

    /// What answers at its address.
    pub fn port(self) -> Port<'a> {
        let trust = self.boot().and_then(|boot| boot.certified_by.as_ref().zip(boot.config()));
        match (self.machine.api(), trust) {
            (Api::Mutual, Some((signer, own))) => Port::Mutual(&signer.trust.ca.certificate, &own.trust.accepted_cas),
            (Api::Maintenance, _) => Port::Maintenance,
            _ => Port::Closed,
        }
    }

    /// Whether it has power, and is stuck before Talos starts.
    pub fn is_hung(self) -> bool {
        self.machine.is_hung()
    }

    /// Its address.
    pub fn address(self) -> Ipv4Addr {
        self.machine.address
    }

    /// Its SMBIOS UUID.
    pub fn uuid(self) -> &'a str {
        &self.machine.hardware.uuid
    }

    /// The UUID of its EPHEMERAL filesystem, if Talos is installed.
    pub fn ephemeral(self) -> Option<&'a str> {
        self.machine.installation.as_ref().map(|_| &*self.machine.ephemeral)
    }

    /// The id of this boot, while Talos runs.
    pub fn boot_id(self) -> Option<&'a str> {
        Some(&self.boot()?.id)
    }

    /// The release that runs.
    pub fn talos_version(self) -> Option<String> {
        Some(self.boot()?.release.to_string())
    }

    /// The schematic that runs.
    pub fn schematic(self) -> Option<&'a str> {
        self.boot()?.flavour.schematic.as_deref()
    }

    /// Its stage.
    pub fn stage(self) -> MachineStage {
        self.boot().map_or(MachineStage::Unknown, |boot| boot.stage)
    }

    /// The phase and error of an unattended install.
    pub fn unattended_install(self) -> Option<(Phase, &'static str)> {
        self.machine.unattended_install()
    }

    /// The active config, as it was sent.
    pub fn config(self) -> Option<&'a str> {
        Some(&self.boot()?.config()?.text)
    }

    /// The config for the next boot, if it was given one in this.
    pub fn persistent_config(self) -> Option<&'a str> {
        Some(&self.boot()?.persistent.as_ref()?.text)
    }

    /// Each service, whether it runs, and whether it is healthy.
    pub fn services(self) -> impl Iterator<Item = (&'static str, bool, bool)> {
        let status = self.machine.status();
        Vec::from_iter(status.services().map(|(id, it)| (id, it.is_running(), it == Service::Healthy))).into_iter()
    }

    /// The last installer of this boot, and its exit code once it has one.
    pub fn last_installer(self) -> Option<(&'a str, Option<i32>)> {
        self.boot()?.runs.last().map(|run| (&*run.installer, run.end.as_ref().map(|(_, code)| *code)))
    }

    /// There is no answer without a leader.
    pub fn etcd(self) -> Option<Etcd> {
        let (cluster, own) = self.world.local_etcd(self.id)?;
        let members = cluster.members.iter().map(|it| (it.id, it.hostname.clone(), it.is_learner)).collect();
        Some(Etcd { member: own.id, leader: cluster.leader.filter(|_| self.machine.is_reachable())?, members })
    }

    /// The name of its Node.
    pub fn node_name(self) -> String {
        self.machine.nodename()
    }

    /// The kubelet's image, while that runs and reaches the Kubernetes API.
    pub fn kubelet(self) -> Option<&'a str> {
        let (boot, status) = (self.boot()?, self.machine.status());
        let is_stopping = boot.is_going_down() && !self.awaits_drain();
        (status.kubelet == Service::Healthy && status.reaches.is_some() && !is_stopping)
            .then_some(&boot.config()?.kubelet.image)
    }

    /// Whether Talos is waiting for pods to leave.
    pub fn awaits_drain(self) -> bool {
        self.machine.awaits_drain()
    }

    /// Whether the Kubernetes API answers on it.
    pub fn serves_api(self) -> bool {
        self.machine.status().serves.is_some()
    }

    /// Each static pod's name and image, and what its container is made from.
    pub fn static_pods(self) -> Vec<(&'static str, &'a str, String)> {
        let Some(settings) = self.machine.config() else { return vec![] };
        let pod = |it: &'a crate::model::Component| (it.name, &*it.image, settings.kubernetes.fingerprint(it));
        settings.kubernetes.components.iter().map(pod).collect()
    }
}
