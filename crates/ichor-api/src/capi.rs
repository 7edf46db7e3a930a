//! Cluster API's Talos bootstrap kinds. Their specs have no defaults and take what CABPT takes, since the
//! control-plane provider replaces every machine whose spec is not exactly its own.

mod definitions;
mod status;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::definitions::{admission_policies, definitions};
pub use self::status::{Condition, Initialization, TalosConfigStatus};

/// The label that names an object's Cluster.
pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";

/// The annotation that, with any value, has an object left alone.
pub const PAUSED: &str = "cluster.x-k8s.io/paused";

/// The label that `--watch-filter` matches.
pub const WATCH_FILTER: &str = "cluster.x-k8s.io/watch-filter";

/// What early releases of CABPT put on their objects. Ichor only removes it.
pub const FINALIZER: &str = "talosconfig.bootstrap.cluster.x-k8s.io";

/// The machine config that is wanted.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "bootstrap.cluster.x-k8s.io",
    version = "v1alpha3",
    kind = "TalosConfig",
    doc = "The Talos config that one Machine or MachinePool boots from.",
    namespaced,
    category = "cluster-api",
    status = "TalosConfigStatus",
    derive = "PartialEq",
    printcolumn(name = "Cluster", type_ = "string", json_path = r".metadata.labels.cluster\.x-k8s\.io/cluster-name"),
    printcolumn(name = "Initialized", type_ = "boolean", json_path = ".status.initialization.dataSecretCreated"),
    printcolumn(name = "Bootstrap secret", type_ = "string", json_path = ".status.dataSecretName"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct TalosConfigSpec {
    /// controlplane, init, worker or join for a generated config, or none for the one in data.
    pub generate_type: String,
    /// A whole machine config, for generateType none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<String>,
    /// The Talos release whose config format and defaults are generated, such as v1.12. Without it, v1.13.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub talos_version: Option<String>,
    /// RFC 6902 operations on the legacy document. They go first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_patches: Option<Vec<JsonOperation>>,
    /// The texts of Talos patches, in order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strategic_patches: Option<Vec<String>>,
    /// Where the host name comes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<Hostname>,
}

/// One RFC 6902 operation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JsonOperation {
    /// add, remove, replace or test.
    pub op: String,
    /// Such as /machine/install/disk.
    pub path: String,
    /// Any value.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(default, schema_with = "anything")]
    pub value: Option<Value>,
}

fn anything(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

/// Where a host name comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Hostname {
    /// MachineName, InfrastructureName, or nothing to leave it to Talos. A MachinePool has neither name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

/// What the TalosConfigs that Cluster API makes from the template are given.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "bootstrap.cluster.x-k8s.io",
    version = "v1alpha3",
    kind = "TalosConfigTemplate",
    doc = "A TalosConfig for Cluster API to copy for each Machine.",
    namespaced,
    category = "cluster-api"
)]
pub struct TalosConfigTemplateSpec {
    /// The TalosConfig.
    pub template: Template,
}

/// A TalosConfig without a name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Template {
    /// Its spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<TalosConfigSpec>,
}
