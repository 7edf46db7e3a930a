//! Where to look for blank machines, and what to make of them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::machine::{DiskRole, Encryption, Role, SystemDiskLayout};
use crate::{DNS_LABEL, is_default};

/// Where to look for machines in maintenance mode. Nothing else is ever probed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Discovery {
    /// IP addresses, and IPv4 ranges of up to 4,096, such as 192.0.2.0/24 or 192.0.2.10-192.0.2.50.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 64)))]
    pub addresses: Vec<String>,
    /// The pause between two scans. Defaults to 30s.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32))]
    pub interval: Option<String>,
    /// The first rule that matches a newly found machine fills in its spec.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub defaults_rules: Vec<DefaultsRule>,
}

/// What a newly found machine of some kind is given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.approve) || !self.approve || has(self.role) && self.role == 'worker' && has(self.installDisk)",
    "message": "only a rule with role worker and an installDisk can approve",
}]))]
pub struct DefaultsRule {
    /// The name that the machine's defaultsRule and its label ichor.dev/rule get.
    #[schemars(length(min = 1, max = 63), pattern(DNS_LABEL))]
    pub name: String,
    /// What the machine must be. Without it, any machine matches.
    #[serde(default, skip_serializing_if = "is_default")]
    pub r#match: HardwareMatch,
    /// Its role.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// Labels for its Node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_labels: BTreeMap<String, String>,
    /// Its host name and the name of its object, with {serial}, {mac}, {uuid} or {address} in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub hostname: Option<String>,
    /// Which disk to install on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub install_disk: Option<DiskMatch>,
    /// Its other disks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub disks: Vec<DiskRule>,
    /// Whether the install disk also holds volumes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub system_disk_layout: SystemDiskLayout,
    /// How its volumes are encrypted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encryption: Option<Encryption>,
    /// Whether it is installed as a worker with nobody's word. Anything in the scanned ranges can claim to match.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approve: bool,
}

/// What a machine must be. In texts, * stands for anything, and case does not matter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct HardwareMatch {
    /// Its maker and product, as status.hardware.model shows them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub model: Option<String>,
    /// Its serial number.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub serial: Option<String>,
    /// One of its MAC addresses.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32))]
    pub mac: Option<String>,
    /// An address or range that it was found in.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub address: Option<String>,
}

/// What a disk must be. Exactly one of those that are still free must be that.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DiskMatch {
    /// Its device path, such as /dev/nvme*.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub dev_path: Option<String>,
    /// The maker's name for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub model: Option<String>,
    /// Its least size, in gigabytes of 10⁹ bytes.
    #[serde(rename = "minGB", skip_serializing_if = "Option::is_none")]
    pub min_gb: Option<u32>,
    /// Its greatest size, in the same unit.
    #[serde(rename = "maxGB", skip_serializing_if = "Option::is_none")]
    pub max_gb: Option<u32>,
}

/// One of a found machine's disks, and what it is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DiskRule {
    /// What it is for.
    pub role: DiskRole,
    /// The volume's name, for any role but ephemeral.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 34))]
    pub name: Option<String>,
    /// Which disk. Without it, the volume goes on a shared install disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#match: Option<DiskMatch>,
}
