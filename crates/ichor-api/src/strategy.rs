//! How disruptive work spreads over a cluster, and what gates it. tuppr's kinds share the gates.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::cluster::VERSION;
use crate::{DNS_LABEL, any_object, is_default};

pub(crate) const DURATION: &str = r"^([0-9]{1,4}h)?([0-9]{1,4}m)?([0-9]{1,6}s)?$";

/// The durations that tuppr takes, whose units may come in any order.
pub const ANY_ORDER_DURATION: &str = r"^([0-9]+[smh])+$";

/// How changes and operations spread over the machines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UpgradeStrategy {
    /// How long canaries must stay healthy before other machines follow. Defaults to 30s.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 2), pattern(DURATION))]
    pub soak: Option<String>,
    /// How long a machine may be unhealthy after a live change before the change counts as failed. Defaults to 2m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 2), pattern(DURATION))]
    pub health_timeout: Option<String>,
    /// Whether an operation that Ichor proposes waits for approval (manual) or starts by itself (automatic).
    #[serde(default, skip_serializing_if = "is_default")]
    pub start: Start,
    /// How many workers an operation may have down at once: a number, or a percentage such as 25%. Defaults to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<IntOrString>,
    /// The Node label that names a failure domain. Workers that go down together are all in one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 317))]
    pub topology_key: Option<String>,
    /// How many workers an operation takes first, to soak before the rest. Defaults to none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub canary: u32,
    /// How long each step on a machine may take in an operation, the drain aside. Defaults to 30m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 2), pattern(DURATION))]
    pub timeout: Option<String>,
    /// With stop, a machine whose upgrade failed is left as it is. With rollback, it is put back first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
    /// With powercycle, machines reboot through their firmware and not by kexec.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reboot_mode: RebootMode,
    /// How pods leave a machine before it goes down.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drain: Drain,
    /// What must hold before each batch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub health_checks: Vec<HealthCheck>,
    /// When a batch may start. Without any, always.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub windows: Vec<Window>,
    /// Jobs that run in the managed cluster before and after an operation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hooks: Hooks,
    /// The namespace that hooks run in. Defaults to kube-system.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub hook_namespace: Option<String>,
    /// The releases to pass through on the way to a later minor, in place of those that Ichor knows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub via: Via,
}

impl UpgradeStrategy {
    /// The soak time, or its default.
    pub fn soak(&self) -> &str {
        self.soak.as_deref().unwrap_or("30s")
    }

    /// The health timeout, or its default.
    pub fn health_timeout(&self) -> &str {
        self.health_timeout.as_deref().unwrap_or("2m")
    }

    /// How many of so many workers may be down at once. A percentage is rounded down, but not to none.
    pub fn max_unavailable_of(&self, workers: usize) -> Result<usize, &'static str> {
        let count = match &self.max_unavailable {
            None => Some(1),
            Some(IntOrString::Int(count)) => usize::try_from(*count).ok().filter(|&count| count > 0),
            Some(IntOrString::String(text)) => (text.strip_suffix('%').and_then(|number| number.parse().ok()))
                .filter(|percent| (1..=100).contains(percent))
                .map(|percent: usize| (workers * percent / 100).max(1)),
        };
        count.ok_or("must be a number from 1, or a percentage from 1% to 100%")
    }

    /// The time for each step, or its default.
    pub fn timeout(&self) -> &str {
        self.timeout.as_deref().unwrap_or("30m")
    }

    /// The hooks' namespace, or its default.
    pub fn hook_namespace(&self) -> &str {
        self.hook_namespace.as_deref().unwrap_or("kube-system")
    }
}

/// What starts an operation that Ichor proposes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    /// An approval.
    #[default]
    Manual,
    /// Nothing, unless it is of a sort that always needs approval.
    Automatic,
}

/// What becomes of a machine whose upgrade failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    /// It is left as it is.
    #[default]
    Stop,
    /// It is put back on the version that it had.
    Rollback,
}

/// How a machine reboots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RebootMode {
    /// By kexec, where that is available.
    #[default]
    Default,
    /// Through its firmware.
    PowerCycle,
}

/// How pods leave a machine before it goes down.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Drain {
    /// How long a drain may take before the operation fails. Without it, a blocked drain waits for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 2), pattern(DURATION))]
    pub timeout: Option<String>,
    /// The pods that are not evicted, and go down with the machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spare_pods: Option<LabelSelector>,
    /// Whether pods that no controller would make again are evicted too. Otherwise one blocks the drain.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force: bool,
}

/// Releases to pass through, at most one for each minor.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Via {
    /// Talos releases.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 64), pattern(VERSION)))]
    pub talos: Vec<String>,
    /// Kubernetes releases.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 64), pattern(VERSION)))]
    pub kubernetes: Vec<String>,
}

/// A CEL expression that objects in the cluster must satisfy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.name) || self.name == '' || !has(self.labelSelector)",
    "message": "give name or labelSelector, not both",
}]))]
pub struct HealthCheck {
    /// The objects' group and version, such as apps/v1.
    #[schemars(length(min = 1))]
    pub api_version: String,
    /// Their kind.
    #[schemars(length(min = 1))]
    pub kind: String,
    /// What must be true of each, in terms of `object` and `status`.
    #[schemars(length(min = 1))]
    pub expr: String,
    /// The one object, which must exist. Without this or labelSelector, every object of the kind, if there is any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The objects with these labels, of which there must be one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
    /// Their namespace. Without it, all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// What to call the check in messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// How long it may fail before a warning event says so. It never fails the run. Defaults to 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 2), pattern(ANY_ORDER_DURATION))]
    pub timeout: Option<String>,
}

/// A recurring time in which disruptive work may start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Window {
    /// When it opens, as five cron fields. The day of the month and the day of the week must both match.
    #[schemars(length(min = 9))]
    pub start: String,
    /// How long it stays open, up to 168h.
    #[schemars(pattern(ANY_ORDER_DURATION))]
    pub duration: String,
    /// The IANA time zone of start.
    #[serde(default = "Window::utc")]
    pub timezone: String,
}

impl Window {
    fn utc() -> String {
        "UTC".into()
    }
}

/// Jobs that run one after the other, once for a whole run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hooks {
    /// Before the first machine. If one fails, no machine is touched.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pre: Vec<Hook>,
    /// After the last machine, and after a failure or an abort. One that fails is only reported.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub post: Vec<Hook>,
}

/// A Job with one container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    /// Its name, which no other in the list has.
    #[schemars(length(min = 1, max = 63), pattern(DNS_LABEL))]
    pub name: String,
    /// The container's image.
    #[schemars(length(min = 1))]
    pub image: String,
    /// Always, Never or IfNotPresent, which is the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["Always", "Never", "IfNotPresent"]))]
    pub image_pull_policy: Option<String>,
    /// The container's entry point.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// Its arguments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// As in a container.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<AsInPod>,
    /// As in a container.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env_from: Vec<AsInPod>,
    /// As in a container.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volume_mounts: Vec<AsInPod>,
    /// As in a pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<AsInPod>,
    /// The pod's ServiceAccount.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
    /// How long the Job may take. Defaults to 600.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub active_deadline_seconds: Option<i64>,
    /// How often a failed pod is tried again. Defaults to 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub backoff_limit: Option<i32>,
}

/// Part of a pod, which the API server checks when the Job is made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AsInPod(#[schemars(schema_with = "any_object")] pub Map<String, Value>);
