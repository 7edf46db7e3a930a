//! `IchorInstallation`: which Ichor runs, and who keeps it current.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::condition::Conditions;

/// The name of the only one.
pub const NAME: &str = "ichor";

/// It has no fields. The operator creates the object, and reports in its status.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "ichor.dev",
    version = "v1alpha1",
    kind = "IchorInstallation",
    doc = "Ichor itself: the version that runs, and who manages it.",
    status = "InstallationStatus",
    derive = "PartialEq",
    validation = Rule::new("self.metadata.name == 'ichor'").message("there is only one, and it is named ichor"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(name = "Managed by", type_ = "string", json_path = ".status.managedBy"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct InstallationSpec {}

/// What the leading operator says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct InstallationStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// Ready.
    pub conditions: Conditions,
    /// The operator's version.
    pub version: String,
    /// The namespace that it was started for.
    pub namespace: String,
    /// Its image, if it runs in a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Who upgrades it: Ichor, Helm, Git, Manifests for any other tool, or Nobody for an operator outside the cluster.
    pub managed_by: Manager,
    /// How the last `ichor upgrade ichor` went.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_upgrade: Option<SelfUpgrade>,
}

/// Who upgrades the operator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Manager {
    /// `ichor install` and `ichor upgrade ichor`.
    Ichor,
    /// A Helm release.
    Helm,
    /// Flux or Argo CD.
    Git,
    /// Whatever else applied its objects, such as kubectl or clusterctl.
    Manifests,
    /// It has no Deployment.
    #[default]
    Nobody,
}

/// One attempt to move Ichor to another image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SelfUpgrade {
    /// The Job that made it.
    pub job: String,
    /// The image that it was to lead to.
    pub image: String,
    /// How far it got.
    pub phase: SelfUpgradePhase,
    /// Why, for people.
    pub message: String,
}

/// How far an attempt got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SelfUpgradePhase {
    /// The new objects are being applied, or the new operator awaited.
    Running,
    /// The new operator leads.
    Succeeded,
    /// Nothing was changed.
    Refused,
    /// The old operator leads again.
    RolledBack,
    /// Neither does.
    Failed,
}
