//! How a cluster gets on with Git, Prometheus, and whatever is to hear of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::patch::SecretKeyRef;
use crate::strategy::DURATION;
use crate::tuppr::Silence;
use crate::{LocalRef, is_default};

/// What the CLI and the UI leave to Git.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GitOps {
    /// With detect, the specs of objects that Flux or Argo CD has applied. With strict, all specs and all approvals.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: GitOpsMode,
}

/// How much is left to Git.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GitOpsMode {
    /// The specs of objects that Flux or Argo CD has applied.
    #[default]
    Detect,
    /// All specs, and all approvals.
    Strict,
}

/// The control plane's own metrics.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Monitoring {
    /// Who may reach them. Give the pod subnets and the nodes' own for a Prometheus in the cluster.
    #[serde(rename = "allowedCIDRs")]
    #[schemars(length(min = 1, max = 64), inner(length(max = 49)))]
    pub allowed_cidrs: Vec<String>,
    /// Whose to expose. Without it, those of all three.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 3))]
    pub expose: Vec<MetricsOf>,
}

/// A part of the control plane that has metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum MetricsOf {
    /// Over HTTP on port 2381, with no authentication. It takes a reboot.
    Etcd,
    /// Over HTTPS on port 10257.
    ControllerManager,
    /// Over HTTPS on port 10259.
    Scheduler,
}

/// Something outside that hears of the cluster, or that the UI links to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.url) != has(self.urlFrom)", "message": "give exactly one of url and urlFrom"},
    {"rule": "self.type == 'alertmanager' || (self.type == 'link') == has(self.url)", "message": "a link takes url, and a receiver's URL is a secret: urlFrom"},
    {"rule": "(self.type == 'alertmanager') == has(self.silences)", "message": "alertmanager needs silences, and no other type takes any"},
]))]
pub struct Integration {
    /// What to call it in logs and metrics, and a link's text.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// What it is.
    pub r#type: IntegrationType,
    /// A link's target, or an Alertmanager's address.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048), pattern(r"^https?://"))]
    pub url: Option<String>,
    /// The key of a Secret that holds the URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url_from: Option<SecretKeyRef>,
    /// A Secret, each of whose keys is sent as an HTTP header.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headers_ref: Option<LocalRef>,
    /// What a receiver is told of. Without it, everything.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 16))]
    pub events: Vec<Occasion>,
    /// How long an operation may stand still before a receiver is told that it is blocked. Defaults to 15m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 2), pattern(DURATION))]
    pub blocked_after: Option<String>,
    /// What an Alertmanager silences while an operation is under way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 16))]
    pub silences: Vec<Silence>,
}

/// What an integration is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IntegrationType {
    /// A receiver of JSON.
    Webhook,
    /// An incoming webhook of Slack's.
    Slack,
    /// A webhook of Discord's.
    Discord,
    /// A topic of ntfy's.
    Ntfy,
    /// An Alertmanager to hold silences in.
    Alertmanager,
    /// A link for the UI.
    Link,
}

/// What a receiver can be told of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Occasion {
    /// An operation has passed its gates.
    OperationStarted,
    /// One that was approved is complete, aborted or superseded.
    OperationEnded,
    /// One waits for a person, or has stood still for long.
    OperationBlocked,
    /// One has failed.
    OperationFailed,
    /// A machine's config was changed behind Ichor's back.
    Drift,
    /// A backup has failed, after one that did not.
    BackupFailed,
}
