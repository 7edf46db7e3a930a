//! `TalosCluster`: what all machines of one cluster share.

mod charts;
mod discovery;
mod images;
mod neighbours;
mod status;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::charts::{Chart, Cni, CniPreset, Component, KubeProxy};
pub use self::discovery::{DefaultsRule, Discovery, DiskMatch, DiskRule, HardwareMatch};
pub use self::images::{Images, MachineImages, Mirror, Overlay};
pub use self::neighbours::{GitOps, GitOpsMode, Integration, IntegrationType, MetricsOf, Monitoring, Occasion};
pub use self::status::{Bootstrap, ClusterStatus};
use crate::strategy::UpgradeStrategy;
use crate::{LocalRef, is_default};

/// The annotation that, set to `status.restoredAt`, lets Ichor act again after a restore.
pub const RESUME: &str = "ichor.dev/resume";

pub(crate) const VERSION: &str = r"^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$";
pub(crate) const CONTRACT: &str = r"^v?[0-9]+\.[0-9]+(\.[0-9A-Za-z.-]+)?$";

/// The cluster that is wanted.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "ichor.dev",
    version = "v1alpha1",
    kind = "TalosCluster",
    doc = "A Talos Linux cluster: its versions, endpoint, topology and network.",
    namespaced,
    category = "ichor",
    status = "ClusterStatus",
    derive = "PartialEq",
    printcolumn(name = "Talos", type_ = "string", json_path = ".spec.talosVersion"),
    printcolumn(name = "Kubernetes", type_ = "string", json_path = ".spec.kubernetesVersion"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSpec {
    /// Where clients and nodes reach the Kubernetes API.
    pub endpoint: Endpoint,
    /// The Talos release that machines run, such as v1.14.3.
    #[schemars(length(max = 64), pattern(VERSION))]
    pub talos_version: String,
    /// The Kubernetes release, such as v1.36.3.
    #[schemars(length(max = 64), pattern(VERSION))]
    pub kubernetes_version: String,
    /// The Talos release whose config format and defaults are rendered, such as v1.14. It stays as it is when Talos
    /// is upgraded.
    #[schemars(length(max = 64), pattern(CONTRACT))]
    pub version_contract: String,
    /// The Secret whose key secrets.yaml holds the cluster's keys, as `talosctl gen secrets` writes them.
    pub secrets_ref: LocalRef,
    /// Which Secrets the operator writes for the cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub credentials: Credentials,
    /// The control plane's size and use.
    pub control_plane: ControlPlane,
    /// The cluster's own address ranges.
    #[serde(default)]
    pub network: Network,
    /// Further names and addresses for the certificates of the Talos and Kubernetes APIs.
    #[serde(rename = "certSANs", default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 253)))]
    pub cert_sans: Vec<String>,
    /// The pod network.
    #[serde(default)]
    pub cni: Cni,
    /// What happens to a config that was changed behind Ichor's back: warn leaves it, correct undoes it.
    #[serde(default)]
    pub drift_policy: DriftPolicy,
    /// How changes and operations spread over the machines.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upgrade_strategy: UpgradeStrategy,
    /// Where the machines' images come from, and what is built into Talos's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: Images,
    /// Where to look for blank machines.
    #[serde(default, skip_serializing_if = "is_default")]
    pub discovery: Discovery,
    /// Charts that `ichor init` and `ichor components install` install once, after the CNI.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub components: Vec<Component>,
    /// What the CLI and the UI leave to Git.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gitops: GitOps,
    /// Exposes the metrics of etcd, the controller manager and the scheduler.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub monitoring: Option<Monitoring>,
    /// Receivers of notifications, Alertmanagers, and links for the UI.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub integrations: Vec<Integration>,
    /// Whether Ichor starts nothing on any machine. It still reports, and sees through what is under way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
}

impl ClusterSpec {
    /// A cluster with one control plane that runs no pods, whose versions are still to be given.
    pub fn new(endpoint: Endpoint, secrets: &str) -> Self {
        Self {
            endpoint,
            talos_version: String::new(),
            kubernetes_version: String::new(),
            version_contract: String::new(),
            secrets_ref: secrets.into(),
            credentials: Credentials::default(),
            control_plane: ControlPlane { count: 1, schedulable: false },
            network: Network::default(),
            cert_sans: vec![],
            cni: Cni::default(),
            drift_policy: DriftPolicy::default(),
            upgrade_strategy: UpgradeStrategy::default(),
            images: Images::default(),
            discovery: Discovery::default(),
            components: vec![],
            gitops: GitOps::default(),
            monitoring: None,
            integrations: vec![],
            suspend: false,
        }
    }
}

/// Which Secrets the operator writes for the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Credentials {
    /// Whether it makes the Secret that secretsRef names, if that is missing and every machine is blank.
    pub generate_bundle: bool,
    /// Whether it keeps an administrator's client configs in the Secrets NAME-kubeconfig and NAME-talosconfig.
    pub publish: bool,
}

impl Default for Credentials {
    fn default() -> Self {
        Self { generate_bundle: false, publish: true }
    }
}

/// Where clients and nodes reach the Kubernetes API.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Endpoint {
    /// With vip, the control planes share the address among themselves. With address, it is a node, a load balancer
    /// or a DNS name.
    pub r#type: EndpointType,
    /// An IP address or, for type address, a DNS name.
    #[schemars(length(min = 1, max = 253), pattern(r"^[0-9A-Za-z.:-]+$"))]
    pub address: String,
    /// The port.
    #[serde(default = "Endpoint::default_port")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: u16,
}

impl Endpoint {
    /// This address or name, on the port where every control plane serves the Kubernetes API.
    pub fn at(address: &str) -> Self {
        Self { r#type: EndpointType::Address, address: address.to_owned(), port: Self::default_port() }
    }

    const fn default_port() -> u16 {
        6443
    }

    /// The endpoint as a URL.
    pub fn url(&self) -> String {
        let Self { address, port, .. } = self;
        if address.contains(':') { format!("https://[{address}]:{port}") } else { format!("https://{address}:{port}") }
    }
}

/// Who holds the endpoint's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EndpointType {
    /// The control planes, in turn.
    Vip,
    /// A node, a load balancer or a DNS name.
    Address,
}

/// The control plane's size and use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ControlPlane {
    /// How many control planes there are: 1, 3 or 5.
    #[schemars(extend("enum" = ControlPlane::COUNTS))]
    pub count: u8,
    /// Whether ordinary pods run on control planes.
    pub schedulable: bool,
}

impl ControlPlane {
    /// An even count adds a member to etcd's quorum and tolerates no further failure.
    pub const COUNTS: [u8; 3] = [1, 3, 5];
}

/// The cluster's own address ranges. They cannot change after creation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.podSubnets == oldSelf.podSubnets", "message": "podSubnets cannot change after creation"},
    {"rule": "self.serviceSubnets == oldSelf.serviceSubnets", "message": "serviceSubnets cannot change after creation"},
]))]
pub struct Network {
    /// The ranges that pods get addresses from, at most one per address family.
    #[schemars(length(min = 1, max = 2), inner(length(max = 49)))]
    pub pod_subnets: Vec<String>,
    /// The ranges that Services get addresses from, at most one per address family.
    #[schemars(length(min = 1, max = 2), inner(length(max = 49)))]
    pub service_subnets: Vec<String>,
}

impl Default for Network {
    fn default() -> Self {
        Self { pod_subnets: vec!["10.244.0.0/16".into()], service_subnets: vec!["10.96.0.0/12".into()] }
    }
}

/// What happens to a config that was changed behind Ichor's back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DriftPolicy {
    /// Report it, and send the machine nothing until a person decides.
    #[default]
    Warn,
    /// Undo it, if that needs no reboot or restart.
    Correct,
}
