//! `KubernetesUpgrade`

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Maintenance, Progress, Talosctl, VERSION};
use crate::is_default;
use crate::strategy::HealthCheck;

/// Which Kubernetes the cluster is to run.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tuppr.home-operations.com",
    version = "v1alpha1",
    kind = "KubernetesUpgrade",
    doc = "Keeps this cluster at one release of Kubernetes. Only the oldest object of this kind is acted on.",
    status = "KubernetesUpgradeStatus",
    derive = "PartialEq",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type=='Progressing')].reason"),
    printcolumn(name = "Current", type_ = "string", json_path = ".status.currentVersion"),
    printcolumn(name = "Target", type_ = "string", json_path = ".status.targetVersion"),
    printcolumn(name = "Controller Node", type_ = "string", json_path = ".status.controllerNode", priority = 1),
    printcolumn(name = "Retries", type_ = "integer", json_path = ".status.retries", priority = 1),
    printcolumn(name = "Completed", type_ = "date", json_path = ".status.completedAt", priority = 1),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct KubernetesUpgradeSpec {
    /// The release.
    pub kubernetes: KubernetesTarget,
    /// What must hold before the upgrade starts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub health_checks: Vec<HealthCheck>,
    /// When a step may start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub maintenance: Maintenance,
    /// Has no effect, since Ichor calls the Talos API itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub talosctl: Option<Talosctl>,
}

/// A release of Kubernetes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KubernetesTarget {
    /// The release.
    #[schemars(pattern(VERSION))]
    pub version: String,
    /// What goes before each component's name in its image. Without it, each keeps its repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_repository: Option<String>,
    /// Has no effect, and is never dialled.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^https://[^/\s]+"))]
    pub endpoint: Option<String>,
    /// Have no effect, since no Job runs the upgrade.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub host_aliases: Vec<HostAlias>,
}

/// Has no effect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HostAlias {
    /// Has no effect.
    pub ip: String,
    /// Have no effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hostnames: Vec<String>,
}

/// How far the upgrade has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct KubernetesUpgradeStatus {
    /// What both kinds report.
    #[serde(flatten)]
    pub progress: Progress,
    /// The oldest release that an API server runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_version: Option<String>,
    /// What that was when the run started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_version: Option<String>,
    /// The release that is asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_version: Option<String>,
    /// The control plane whose manifests the run applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller_node: Option<String>,
    /// The name of the run. No Job has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_name: Option<String>,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_error: Option<String>,
    /// How many runs have started since the spec last changed.
    #[serde(skip_serializing_if = "is_default")]
    pub retries: u32,
}
