//! `TalosStorage`: the Talos side of a storage system, and how to treat it around a reboot.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::condition::Conditions;
use crate::strategy::DURATION;
use crate::{LocalRef, is_default};

/// The storage that is wanted.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "ichor.dev",
    version = "v1alpha1",
    kind = "TalosStorage",
    plural = "talosstorages",
    doc = "What a storage system needs of Talos, and what must hold before a machine is disturbed. It installs no storage system.",
    namespaced,
    category = "ichor",
    status = "StorageStatus",
    derive = "PartialEq",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterRef.name"),
    printcolumn(name = "Preset", type_ = "string", json_path = ".spec.preset"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.clusterRef == oldSelf.clusterRef", "message": "clusterRef cannot change"},
    {"rule": "self.preset == oldSelf.preset", "message": "preset cannot change"},
    {"rule": "!has(self.longhorn) || self.preset == 'longhorn'", "message": "longhorn goes with the preset longhorn"},
    {"rule": "!has(self.ceph) || self.preset == 'rook-ceph'", "message": "ceph goes with the preset rook-ceph"},
]))]
pub struct StorageSpec {
    /// The cluster.
    pub cluster_ref: LocalRef,
    /// The storage system.
    pub preset: Preset,
    /// The machines whose spec.nodeLabels match. Without it, all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    /// Partitions to make on each of them. Talos lays out each once, and ignores later edits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub volumes: Vec<StorageVolume>,
    /// Extensions that they need, besides the preset's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(min = 1, max = 128)))]
    pub extensions: Vec<String>,
    /// Kernel modules to load, besides the preset's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(min = 1, max = 64)))]
    pub kernel_modules: Vec<String>,
    /// Sysctls to set, besides the preset's or in their place.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sysctls: BTreeMap<String, String>,
    /// Labels for their Nodes. No selector of Ichor's sees these.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_labels: BTreeMap<String, String>,
    /// How long an operation waits for Longhorn or Ceph before it undoes what it asked of them and pauses. Defaults to 1h.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 2), pattern(DURATION))]
    pub timeout: Option<String>,
    /// For the preset longhorn.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<Longhorn>")]
    pub longhorn: Longhorn,
    /// For the preset rook-ceph.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<Ceph>")]
    pub ceph: Ceph,
}

/// A storage system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    /// Longhorn: its extensions and mounts, and gates on its replicas.
    Longhorn,
    /// Ceph under Rook: unformatted volumes, and a gate on its health.
    RookCeph,
    /// Filesystems below /var/mnt, with no gate.
    Filesystem,
    /// Unformatted volumes, with no gate.
    Raw,
}

/// A partition on each selected machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StorageVolume {
    /// A filesystem is mounted at /var/mnt/NAME, and an unformatted volume is /dev/disk/by-partlabel/r-NAME.
    #[schemars(length(min = 1, max = 34), pattern(r"^[A-Za-z0-9-]+$"))]
    pub name: String,
    /// The disk, as a CEL expression of Talos's, such as `disk.transport == "nvme" && !system_disk`.
    #[schemars(length(min = 1, max = 4096))]
    pub disk_selector: String,
    /// The least room that it needs, such as 100GiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32))]
    pub min_size: Option<String>,
    /// The most that it takes. Defaults to all that is free.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32))]
    pub max_size: Option<String>,
    /// Its filesystem, if the preset has one. Defaults to xfs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 16))]
    pub filesystem: Option<String>,
}

/// What is particular to Longhorn.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Longhorn {
    /// With v2, the volumes stay unformatted, and the machines get its kernel modules and huge pages.
    #[serde(default, skip_serializing_if = "is_default")]
    pub data_engine: DataEngine,
    /// Whether a machine may reboot although it holds a volume that is meant to have only that one replica.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tolerate_single_replicas: bool,
}

/// Longhorn's data engine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DataEngine {
    /// Replicas are files.
    #[default]
    V1,
    /// Replicas are on block devices.
    V2,
}

/// What is particular to Ceph.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Ceph {
    /// The health codes, such as RECENT_CRASH, with which HEALTH_WARN counts as healthy. HEALTH_ERR never does.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 64), pattern(r"^[A-Z0-9_]+$")))]
    pub tolerate: Vec<String>,
}

/// How far the machines have come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct StorageStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// Ready, and Reconciling or Stalled while they hold.
    pub conditions: Conditions,
    /// How many approved machines it is for.
    pub targeted: u32,
    /// How many of them run the config that it is part of.
    pub applied: u32,
    /// The extensions that any of them lacks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing_extensions: Vec<String>,
}
