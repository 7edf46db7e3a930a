//! The fields of both versions at once, so that neither needs converting into the other.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::condition::Truth;
use crate::is_default;

/// Whether the bootstrap data exists, and why not.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TalosConfigStatus {
    /// Whether the bootstrap data exists, for Cluster API's contract v1beta1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready: bool,
    /// The same, for its contract v1beta2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initialization: Option<Initialization>,
    /// The Secret that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_secret_name: Option<String>,
    /// On control planes, an administrator's talosconfig. The control-plane provider reads it for clusters that have
    /// an init config.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub talos_config: Option<String>,
    /// Set when the spec, which cannot change, can never give a config.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_reason: Option<String>,
    /// The same, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_message: Option<String>,
    /// The last generation that was handled without an error.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Ready, DataSecretAvailable and ClientConfigAvailable, and Paused while it holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// For a MachinePool, its version as last seen. The data is made anew when that changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool_version: Option<String>,
}

/// It holds a private key.
impl std::fmt::Debug for TalosConfigStatus {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = formatter.debug_struct("TalosConfigStatus");
        fields.field("ready", &self.ready).field("conditions", &self.conditions).finish_non_exhaustive()
    }
}

/// What has happened once and for all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Initialization {
    /// Whether the bootstrap data exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_secret_created: Option<bool>,
}

/// A condition that both of Cluster API's contracts can read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect.
    pub r#type: String,
    /// Whether it holds.
    pub status: Truth,
    /// Info or Warning, while it does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<String>,
    /// Why, as one word for programs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Why, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The generation of the object that this describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When the status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub last_transition_time: Option<Timestamp>,
}
