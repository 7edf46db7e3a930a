//! What was seen. Any of it may be stale by the time a step runs, so each step carries what it must check again.

mod live_config;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ichor_api::machine::{Disk, Identity};
use ipnet::IpNet;
use jiff::Timestamp;
use serde::Serialize;
use talos_config::{Image, MachineType, Platform, Version};

pub use self::live_config::LiveConfig;
use crate::backup::{JobId, Stored};
use crate::relocation::Lead;
use crate::run::{Answers, Name};

pub(crate) const KUBELET: &str = "kubelet";
/// Stands among the services for all of those together.
pub(crate) const STATIC_PODS: &str = "static pods";
pub(crate) const ETCD: &str = "etcd";
/// Both the label and the taint of a control plane's Node.
pub(crate) const CONTROL_PLANE_ROLE: &str = "node-role.kubernetes.io/control-plane";

/// What was seen of one cluster.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// By machine name. A machine that is missing has not been looked at since it last mattered.
    pub machines: BTreeMap<String, Contact>,
    /// The cluster's own Kubernetes API, if it answers to the cluster's keys.
    pub kubernetes: Option<Kubernetes>,
    /// What the last turn asked, and what came of its work.
    pub answers: Answers,
    /// What answers where the last turn wanted a missing machine looked for.
    pub leads: BTreeMap<Lead, Contact>,
    /// The blank machines that discovery has seen, by address.
    pub sightings: BTreeMap<String, Blank>,
    /// What came of registering schematics, by id.
    pub registrations: BTreeMap<String, Result<(), String>>,
    /// What came of the backups that have ended.
    pub backups: BTreeMap<JobId, Result<Stored, String>>,
}

/// What answers at a machine's endpoint.
#[derive(Clone, Debug, PartialEq)]
pub enum Contact {
    /// Nothing that could be read, and why.
    Unreachable(String),
    /// A configured machine that Ichor has, or may use, no credentials for.
    Foreign,
    /// A machine in maintenance mode. What it says of itself is only a claim.
    Blank(Box<Blank>),
    /// A machine that holds a certificate from this cluster's CA.
    Configured(Box<Configured>),
}

impl Contact {
    /// What it says that it is, if it could be read.
    pub fn hardware(&self) -> Option<&Hardware> {
        match self {
            Self::Blank(blank) => Some(&blank.hardware),
            Self::Configured(configured) => Some(&configured.hardware),
            Self::Unreachable(_) | Self::Foreign => None,
        }
    }

    /// What it says of itself, if it has a config and could be read.
    pub fn configured(&self) -> Option<&Configured> {
        if let Self::Configured(configured) = self { Some(configured) } else { None }
    }
}

/// A machine in maintenance mode.
#[derive(Clone, Debug, PartialEq)]
pub struct Blank {
    /// What it is.
    pub hardware: Hardware,
    /// The fingerprint of the certificate on the connection that said so.
    pub certificate: String,
}

/// A machine of this cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Configured {
    /// What it is.
    pub hardware: Hardware,
    /// Changes at each boot.
    pub boot_id: String,
    /// Where it is in its life.
    pub stage: Stage,
    /// What the installer said, if an unattended install has failed. It may quote the config.
    pub install_error: Option<String>,
    /// The config in effect.
    pub active: LiveConfig,
    /// The config that it will boot with, if it was given one since it last booted.
    pub persistent: Option<LiveConfig>,
    /// The name of its Node.
    pub node_name: Option<String>,
    /// Whether Talos finds a static pod, such as the API server, not ready.
    pub lacks_static_pods: bool,
    /// Talos's services.
    pub services: Vec<Service>,
}

impl Configured {
    /// Changes when either config does.
    pub fn config_state(&self) -> String {
        LiveConfig::state_of(&self.active, self.persistent.as_ref())
    }

    /// Whether it can be asked about etcd. The calls would wait out their deadline on one that cannot.
    pub fn runs_etcd(&self) -> bool {
        self.service(ETCD).is_some_and(|service| service.running)
    }

    /// Whether its active config is a control plane's, whatever its object or its Node says.
    pub(crate) fn is_control_plane(&self) -> bool {
        self.active.config.machine_type() == Some(MachineType::ControlPlane)
    }

    /// The active config and then the persistent one.
    pub(crate) fn configs(&self) -> impl Iterator<Item = &LiveConfig> {
        std::iter::once(&self.active).chain(&self.persistent)
    }

    /// Whether this config is in effect and stays so after a reboot.
    pub(crate) fn holds_only(&self, hash: &str) -> bool {
        self.configs().all(|config| config.hash == hash)
    }

    /// Whether a config is staged, or the active one is on trial.
    pub(crate) fn would_boot_another_config(&self) -> bool {
        !self.holds_only(&self.active.hash)
    }

    /// Whether this config has been saved since the boot, which a trial does not do.
    pub(crate) fn has_on_disk(&self, hash: &str) -> bool {
        self.persistent.as_ref().is_some_and(|config| config.hash == hash)
    }

    pub(crate) fn service(&self, id: &str) -> Option<&Service> {
        self.services.iter().find(|service| service.id == id)
    }

    /// The services that the role needs and that are not healthy, and any other that fails its health check.
    pub(crate) fn service_faults(&self, is_control_plane: bool) -> Vec<String> {
        let needed: &[_] = if is_control_plane { &[KUBELET, ETCD] } else { &[KUBELET] };
        let missing = needed.iter().copied().filter(|id| !self.is_healthy(id));
        let failing = self.services.iter().filter(|service| service.healthy == Some(false)).map(|service| &*service.id);
        missing.chain(failing).collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect()
    }

    /// The same, and [`STATIC_PODS`] if one of those is not ready.
    pub(crate) fn faults(&self, is_control_plane: bool) -> Vec<String> {
        let mut faults = self.service_faults(is_control_plane);
        faults.extend(self.lacks_static_pods.then(|| STATIC_PODS.to_owned()));
        faults
    }

    pub(crate) fn is_healthy(&self, id: &str) -> bool {
        self.service(id).is_some_and(|service| service.running && service.healthy == Some(true))
    }
}

/// What a machine tells in either mode.
#[derive(Clone, Debug, PartialEq)]
pub struct Hardware {
    /// What tells it from others.
    pub identity: Identity,
    /// Its maker and product.
    pub model: String,
    /// The Talos release that it runs.
    pub talos_version: Version,
    /// Where it runs, in Talos's words: `metal`, `container`, or the name of a cloud.
    pub platform: Option<String>,
    /// What that release was built with.
    pub build: Build,
    /// Its disks.
    pub disks: Vec<Disk>,
    /// The disk that Talos is installed on, if any.
    pub system_disk: Option<String>,
    /// The UUID of the filesystem on its EPHEMERAL partition, which is another after each wipe.
    pub ephemeral: Option<String>,
    /// Its links.
    pub links: Vec<Link>,
}

impl Hardware {
    /// The link whose subnet holds this address.
    pub fn link_towards(&self, address: IpAddr) -> Option<&str> {
        let holds_it = |link: &&Link| link.addresses.iter().any(|subnet| subnet.contains(&address));
        self.links.iter().find(holds_it).map(|link| link.name.as_str())
    }

    pub(crate) fn validation_platform(&self) -> Platform {
        match self.platform.as_deref() {
            Some("metal") | None => Platform::Metal,
            Some("container") => Platform::Container,
            Some(_) => Platform::Cloud,
        }
    }
}

/// What a running Talos was built with.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Build {
    /// Its schematic, if an Image Factory built it.
    pub schematic: Option<String>,
    /// The names of its extensions.
    pub extensions: Vec<String>,
    /// Whether it was booted with Secure Boot.
    pub secure_boot: bool,
}

/// A network link.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    /// Such as `eth0`.
    pub name: String,
    /// Its hardware address.
    pub mac_address: String,
    /// Whether it has a carrier.
    pub up: bool,
    /// Its addresses of global scope, each with its prefix length.
    pub addresses: Vec<IpNet>,
}

/// Where a configured machine is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Starting its services. A control plane stays here until etcd is up.
    Booting,
    /// All services have started.
    Running,
    /// Installing, upgrading, resetting or going down: no time to send it anything.
    Busy,
}

/// One of Talos's services.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    /// Such as `kubelet`.
    pub id: String,
    /// Whether its process runs.
    pub running: bool,
    /// The result of its health check, if it has one and that has run.
    pub healthy: Option<bool>,
    /// When its state last changed, by the machine's clock.
    pub changed: Option<Timestamp>,
}

/// What the cluster's own Kubernetes API says.
#[derive(Clone, Debug, Default)]
pub struct Kubernetes {
    /// By Node name.
    pub nodes: BTreeMap<String, NodeView>,
    /// Who else holds the cluster lock.
    pub lock_held_by: Option<String>,
    /// The pod that this process runs in, if it is in this cluster.
    pub own_pod: Option<OwnPod>,
}

/// The operator's pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnPod {
    /// Its name.
    pub name: Name,
    /// Its Node.
    pub node: String,
    /// The labels that it asks of a Node.
    pub node_selector: BTreeMap<String, String>,
}

impl OwnPod {
    pub(crate) fn fits(&self, node: &NodeView) -> bool {
        node.can_host_operator() && self.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
    }
}

/// A Node and its lease.
#[derive(Clone, Debug, Default)]
pub struct NodeView {
    /// Whether its Ready condition is true.
    pub ready: bool,
    /// Whether the kubelet says that it lacks a CNI.
    pub lacks_network: bool,
    /// When the kubelet last renewed its lease, by the node's clock.
    pub lease_renewed: Option<Timestamp>,
    /// Its uid.
    pub uid: String,
    /// The version of the object that this shows.
    pub resource_version: String,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Its annotations.
    pub annotations: BTreeMap<String, String>,
    /// Whether it is cordoned.
    pub unschedulable: bool,
    /// Its taints, as the API has them.
    pub taints: Vec<serde_json::Value>,
    /// Its first internal address, or else its first external one.
    pub address: Option<String>,
    /// The boot in which the kubelet last reported.
    pub boot_id: String,
    /// The kubelet's release, if it has said.
    pub kubelet_version: Option<Version>,
}

impl NodeView {
    pub(crate) fn claims_control_plane(&self) -> bool {
        self.labels.contains_key(CONTROL_PLANE_ROLE)
    }

    pub(crate) fn runs_kubelet(&self, image: &str) -> bool {
        let version = Image::new(image).version();
        version.is_none() || version == self.kubelet_version
    }

    /// The operator's pod tolerates the control planes' taint, and no other.
    pub(crate) fn can_host_operator(&self) -> bool {
        let is_tolerated =
            |it: &serde_json::Value| it["effect"] == "PreferNoSchedule" || it["key"] == CONTROL_PLANE_ROLE;
        self.ready && !self.unschedulable && self.taints.iter().all(is_tolerated)
    }
}
