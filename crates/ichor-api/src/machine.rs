//! `TalosMachine`: one machine, from blank to member.

mod disks;
mod hardware;
mod network;
mod status;

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::disks::{DiskRole, DiskSelector, DiskUse, Encryption, KeySource, SystemDiskLayout};
pub use self::hardware::{Disk, Inventory, SeenLink};
pub use self::network::{Bond, Family, MachineNetwork, NetworkLink, Vlan};
pub use self::status::{
    Change, ConfigRecord, Drift, Impact, Layout, MachineStatus, PendingChange, Provisioning, Refusal, RefusalKind,
    Relocation, Sending, Verification, Versionless,
};
use crate::cluster::{CONTRACT, Endpoint, MachineImages, VERSION};
use crate::{LocalRef, is_default};

/// The annotation that, set to the machine's name, has its deletion take it out of the cluster and wipe it.
pub const RESET_ON_DELETE: &str = "ichor.dev/reset-on-delete";

/// Keeps a deleted machine until the operator has seen whether it is to be reset.
pub const FINALIZER: &str = "ichor.dev/machine";

/// The annotation with which `ichor machine replace` remembers whose place a machine takes.
pub const REPLACES: &str = "ichor.dev/replaces";

/// The label of a machine that discovery has found.
pub const DISCOVERED: &str = "ichor.dev/discovered";

/// The label that names the rule that filled in a found machine's spec.
pub const RULE: &str = "ichor.dev/rule";

/// The machine that is wanted.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "ichor.dev",
    version = "v1alpha1",
    kind = "TalosMachine",
    doc = "One machine of a Talos Linux cluster: its address, approval, role and install target.",
    namespaced,
    category = "ichor",
    status = "MachineStatus",
    derive = "PartialEq",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterRef.name"),
    printcolumn(name = "Endpoint", type_ = "string", json_path = ".spec.endpoint"),
    printcolumn(name = "Role", type_ = "string", json_path = ".spec.role"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].reason"),
    printcolumn(name = "Talos", type_ = "string", json_path = ".status.talosVersion"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.approvalState != 'approved' || has(self.role)", "message": "an approved machine needs a role"},
    {"rule": "self.clusterRef == oldSelf.clusterRef", "message": "clusterRef cannot change"},
]))]
pub struct MachineSpec {
    /// The cluster that the machine belongs to.
    pub cluster_ref: LocalRef,
    /// The machine's own address or DNS name, with a port if the Talos API is not on 50000. Never the cluster's VIP.
    #[schemars(length(min = 1, max = 260), pattern(r"^[\]\[0-9A-Za-z.:-]+$"))]
    pub endpoint: String,
    /// Only an approved machine is sent a config or shown the cluster's credentials. A rejected one is never dialled.
    #[serde(default)]
    pub approval_state: ApprovalState,
    /// What the machine does in the cluster. Needed for approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// The host name. Without it, Talos takes one from DHCP or makes one up.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub hostname: Option<String>,
    /// Labels for the machine's Node. A patch's labelSelector matches these.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_labels: BTreeMap<String, String>,
    /// Where and from what Talos is installed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub install: Install,
    /// Its volumes, and the disks that are kept for a storage system.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub disks: Vec<DiskUse>,
    /// Whether the install disk also holds volumes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub system_disk_layout: SystemDiskLayout,
    /// How its volumes are encrypted. It takes effect only at an install.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encryption: Option<Encryption>,
    /// What its Talos has beside what the cluster's images give.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: MachineImages,
    /// The discovery rule that filled in this spec. It has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub defaults_rule: Option<String>,
    /// The machine's links.
    #[serde(default, skip_serializing_if = "is_default")]
    pub network: MachineNetwork,
    /// The hardware that must answer at the endpoint. Without it, the first contact is pinned in the status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<Identity>,
    /// Whether upgrades and config rollouts that Ichor proposes leave this machine out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upgrade_hold: bool,
    /// Whether a removal goes ahead although the machine does not answer. It is then not wiped, and keeps its keys.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force_remove: bool,
    /// The Talos release that it runs, in place of the cluster's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), pattern(VERSION))]
    pub talos_version: Option<String>,
    /// The Kubernetes release that it runs, in place of the cluster's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), pattern(VERSION))]
    pub kubernetes_version: Option<String>,
    /// The contract that its config is rendered for, in place of the cluster's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), pattern(CONTRACT))]
    pub version_contract: Option<String>,
    /// Images that its config names at odds with its versions, as `talosctl upgrade` leaves the installer's. Adoption
    /// writes them, so that the config need not change. None of them is ever sent to a machine that does not have it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 6))]
    pub kept_images: Vec<KeptImage>,
}

/// An image that stays as a machine's config has it, until the next upgrade.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeptImage {
    /// Whose image it is.
    pub of: ImageOf,
    /// The image with its tag. Without it, the config names none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub image: Option<String>,
    /// It is kept while this is the machine's wanted release: of Talos for the installer, and else of Kubernetes.
    #[schemars(length(max = 64), pattern(VERSION))]
    pub while_version: String,
}

/// What has an image whose tag follows a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ImageOf {
    /// Talos's installer.
    Installer,
    /// The kubelet.
    Kubelet,
    /// The API server.
    KubeApiserver,
    /// The controller manager.
    KubeControllerManager,
    /// The scheduler.
    KubeScheduler,
    /// kube-proxy.
    KubeProxy,
}

impl TalosMachine {
    /// Where to dial it: its endpoint, unless it has been followed from there.
    pub fn address(&self) -> &str {
        let moved = self.status.as_ref().and_then(|status| status.moved.as_ref());
        moved.filter(|moved| moved.from == self.spec.endpoint).map_or(&self.spec.endpoint, |moved| &moved.to)
    }

    /// The hardware that must answer there: the one in its spec, or else the one pinned at first contact.
    pub fn expected_identity(&self) -> Option<&Identity> {
        self.spec.identity.as_ref().or_else(|| self.status.as_ref()?.identity.as_ref())
    }

    /// The URL at which it serves the Kubernetes API, if it is a control plane.
    pub fn api_server(&self) -> String {
        Endpoint::at(host_of(self.address())).url()
    }
}

/// The address or name in a machine's endpoint, without port or brackets.
pub fn host_of(endpoint: &str) -> &str {
    match endpoint.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']').map_or(bracketed, |(host, _)| host),
        // Several colons are an IPv6 address, which has no port unless it is in brackets.
        None => endpoint.split_once(':').filter(|(_, port)| !port.contains(':')).map_or(endpoint, |(host, _)| host),
    }
}

/// Whether an image is named without a tag or digest.
pub fn is_repository(image: &str) -> bool {
    !image.contains('@') && image.rsplit('/').next().is_some_and(|last| !last.is_empty() && !last.contains(':'))
}

/// Whether a machine may join.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ApprovalState {
    /// Nobody has decided.
    #[default]
    Pending,
    /// Ichor provisions and manages it.
    Approved,
    /// Ichor leaves it alone.
    Rejected,
}

/// What a machine does in the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Runs etcd and the Kubernetes API, and holds the cluster's keys.
    ControlPlane,
    /// Runs pods.
    Worker,
}

/// Where and from what Talos is installed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Install {
    /// The disk to install on. Whatever it holds is lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk: Option<DiskSelector>,
    /// The installer's repository, without a tag: the tag follows the cluster's talosVersion. Defaults to the one for
    /// the cluster's images.schematic, or else for the schematic that the machine runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512), pattern(r"^([^/@\s]+/)*[^/@:\s]+$"))]
    pub image: Option<String>,
    /// Whether the installer zeroes the disk first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wipe: bool,
}

/// What tells one machine from another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Identity {
    /// The SMBIOS UUID.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uuid: String,
    /// The SMBIOS serial number.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub serial: String,
    /// The permanent addresses of the physical links. One in common is enough.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mac_addresses: Vec<String>,
}

impl std::fmt::Display for Identity {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { uuid, serial, mac_addresses } = self;
        write!(formatter, "uuid {uuid:?}, serial {serial:?}, MAC addresses [{}]", mac_addresses.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_is_found_in_every_form_of_endpoint() {
        for (endpoint, host) in [
            ("192.0.2.11", "192.0.2.11"),
            ("192.0.2.11:50001", "192.0.2.11"),
            ("cp.example.com:1", "cp.example.com"),
            ("2001:db8::b", "2001:db8::b"),
            ("[2001:db8::b]", "2001:db8::b"),
            ("[2001:db8::b]:50001", "2001:db8::b"),
        ] {
            assert_eq!(host_of(endpoint), host);
        }
    }
}
