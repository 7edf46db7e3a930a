use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::condition::Conditions;
use crate::is_default;

/// What Ichor has seen of the cluster, and what it has set out to do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// Ready, and Reconciling, Stalled, CAExpiring, BundleOutdated or IntegrationInvalid while they hold.
    pub conditions: Conditions,
    /// How many approved control planes are configured.
    pub control_planes: u32,
    /// How many approved workers are configured.
    pub workers: u32,
    /// How many machines are ready.
    pub ready_machines: u32,
    /// The Lease, as NAMESPACE/NAME, whose holder runs the cluster. No other operator does while that is held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<String>,
    /// The founding of etcd.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bootstrap: Option<Bootstrap>,
    /// The hash of all changes that await approval. Set the annotation ichor.dev/approve to it to approve them all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    /// The machines' plans that were approved through the cluster and are yet to be carried out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approved_plans: Vec<String>,
    /// The number of the last operation that Ichor proposed.
    #[serde(skip_serializing_if = "is_default")]
    pub proposals: u32,
    /// By type and machine, the last proposal if it failed or was called off. The next one then needs approval.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub halted: BTreeMap<String, String>,
    /// Hashes of the identities of the machines last removed. No discovery rule approves those again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<String>,
    /// When each of the CAs expires: talos, kubernetes, etcd and aggregator.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, Time>")]
    pub ca_expiry: BTreeMap<String, Timestamp>,
    /// The fingerprint of the bundle that the last rotation brought to every machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotated_to: Option<String>,
    /// By control plane, the UUID of the filesystem that holds etcd. If none is as it was, etcd has been restored.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub etcd_volumes: BTreeMap<String, String>,
    /// When etcd was restored. Ichor touches no machine until the annotation ichor.dev/resume is set to this.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub restored_at: Option<Timestamp>,
    /// The start of the last backup after which a defragmentation was proposed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub defragmented_after: Option<Timestamp>,
}

/// The founding of etcd. Talos would let a second machine found a second cluster, so the choice is recorded first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Bootstrap {
    /// The machine chosen to found etcd. Absent if the cluster existed already.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    /// When a request whose fate is not known was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub requested_at: Option<Timestamp>,
    /// Whether etcd has been founded. Ichor never asks again afterwards.
    #[serde(default, skip_serializing_if = "is_default")]
    pub done: bool,
}
