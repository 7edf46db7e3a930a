//! `TalosUpgrade`

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Maintenance, Progress, Talosctl, VERSION};
use crate::is_default;
use crate::strategy::{ANY_ORDER_DURATION, HealthCheck, Hooks, RebootMode};

/// Which nodes are to run which Talos, and how they get there.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tuppr.home-operations.com",
    version = "v1alpha1",
    kind = "TalosUpgrade",
    doc = "Keeps nodes of this cluster at one release of Talos Linux.",
    status = "TalosUpgradeStatus",
    derive = "PartialEq",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type=='Progressing')].reason"),
    printcolumn(name = "Current Node", type_ = "string", json_path = ".status.currentNode"),
    printcolumn(name = "Completed", type_ = "integer", json_path = ".status.completedCount", priority = 1),
    printcolumn(name = "Failed", type_ = "integer", json_path = ".status.failedCount", priority = 1),
    printcolumn(name = "Completed At", type_ = "date", json_path = ".status.completedAt", priority = 1),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct TalosUpgradeSpec {
    /// The release. Admission requires it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub talos: TalosTarget,
    /// The Nodes to upgrade. Without it, all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<LabelSelector>,
    /// How many workers go at once. Control planes always go singly.
    #[serde(default = "one")]
    #[schemars(range(min = 1))]
    pub parallelism: i32,
    /// How each node is upgraded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: Policy,
    /// How pods leave a node. Without it they leave too, unless policy.nodrain is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<Drain>,
    /// What must hold before each batch or, where there are pre-hooks, before those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub health_checks: Vec<HealthCheck>,
    /// When a batch may start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub maintenance: Maintenance,
    /// Jobs that run in the operator's namespace, before and after the nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hooks: Hooks,
    /// The alerts to silence while the run is in flight.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 8))]
    pub silences: Vec<Silence>,
    /// Has no effect, since Ichor calls the Talos API itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub talosctl: Option<Talosctl>,
}

fn one() -> i32 {
    1
}

fn yes() -> bool {
    true
}

/// A release of Talos.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TalosTarget {
    /// The release, which is also the installer's tag.
    #[schemars(pattern(VERSION))]
    pub version: String,
    /// Whether all nodes fetch the installer before the first is disturbed.
    #[serde(default = "yes")]
    pub pre_pull: bool,
}

/// How each node is upgraded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Policy {
    /// Whether the operator logs each wait, call and edit of this object.
    pub debug: bool,
    /// Whether etcd goes unchecked, by Talos and by Ichor. Control planes still go singly.
    pub force: bool,
    /// Whether Talos installs during the next boot. Talos from 1.13 cannot, and an event says so.
    pub stage: bool,
    /// With powercycle, nodes reboot through their firmware and not by kexec.
    pub reboot_mode: RebootMode,
    /// With hard, the operator leaves a node before that goes down, if it has somewhere to go.
    pub placement: Placement,
    /// How long each step on a node may take, the drain aside.
    #[schemars(pattern(ANY_ORDER_DURATION))]
    pub timeout: String,
    /// Whether pods stay, unless drain or waitForVolumeDetach is on. Talos before 1.13 evicts them even so.
    pub nodrain: bool,
    /// Has no effect, since no Job runs the upgrade.
    pub priority_class_name: String,
    /// Whether a node is drained, and its volumes are waited for, before it goes down.
    pub wait_for_volume_detach: bool,
    /// How long a drain may take before the run fails. Without it, a blocked drain waits for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(ANY_ORDER_DURATION))]
    pub drain_timeout: Option<String>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            debug: true,
            force: false,
            stage: false,
            reboot_mode: RebootMode::Default,
            placement: Placement::Hard,
            timeout: "30m".into(),
            nodrain: false,
            priority_class_name: "system-node-critical".into(),
            wait_for_volume_detach: false,
            drain_timeout: None,
        }
    }
}

/// Whether the operator may go down with a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Placement {
    /// Only if it has nowhere to go.
    Hard,
    /// It may, and resumes when it is back.
    Soft,
}

/// How pods leave a node. The switches are those of kubectl drain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Drain {
    /// Whether this block counts. It does unless this is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// Whether pods are deleted, so that no disruption budget protects them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disable_eviction: Option<bool>,
    /// If false, a pod with an emptyDir volume blocks the drain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete_local_data: Option<bool>,
    /// If false, a pod without a controller blocks the drain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub force: Option<bool>,
    /// If false, a DaemonSet's pod blocks the drain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ignore_daemon_sets: Option<bool>,
    /// For how many seconds past its deletion time a pod is waited for. Without it, or with 0, until it is gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_wait_for_delete_timeout: Option<i64>,
}

/// A silence in Alertmanager.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Silence {
    /// An alert is silenced if it meets all of them.
    #[schemars(length(min = 1))]
    pub matchers: Vec<Matcher>,
    /// For how long it is renewed at most.
    #[serde(default = "Silence::four_hours")]
    #[schemars(pattern(ANY_ORDER_DURATION))]
    pub max_duration: String,
}

impl Silence {
    fn four_hours() -> String {
        "4h".into()
    }
}

/// A test of one of an alert's labels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Matcher {
    /// The label.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The text or regular expression.
    #[schemars(length(min = 1))]
    pub value: String,
    /// How they are compared.
    #[serde(default)]
    pub match_type: MatchType,
}

/// How a label is compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MatchType {
    /// It is the text.
    #[default]
    #[serde(rename = "=")]
    Equal,
    /// It is not the text.
    #[serde(rename = "!=")]
    NotEqual,
    /// It matches the regular expression.
    #[serde(rename = "=~")]
    Matches,
    /// It does not match it.
    #[serde(rename = "!~")]
    DoesNotMatch,
}

/// How far the upgrade has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TalosUpgradeStatus {
    /// What both kinds report.
    #[serde(flatten)]
    pub progress: Progress,
    /// The batch.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub current_nodes: Vec<String>,
    /// Its first member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_node: Option<String>,
    /// What each of the batch is being given. An edit does not change that in mid-upgrade.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub current_targets: BTreeMap<String, NodeTarget>,
    /// The nodes that are done, or had nothing to do.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub completed_nodes: Vec<String>,
    /// How many those are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed_count: Option<u32>,
    /// The nodes that failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_nodes: Vec<FailedNode>,
    /// How many those are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_count: Option<u32>,
    /// How often each node has failed since the spec last changed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub failed_attempts: BTreeMap<String, u32>,
    /// The next pre-hook to run.
    #[serde(skip_serializing_if = "is_default")]
    pub pre_hook_index: u32,
    /// The next post-hook to run.
    #[serde(skip_serializing_if = "is_default")]
    pub post_hook_index: u32,
    /// Whether a pre-hook failed.
    #[serde(skip_serializing_if = "is_default")]
    pub pre_hook_failed: bool,
    /// The nodes that are on their way back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rebooting_nodes: Vec<RebootingNode>,
    /// Alertmanager's ids, in the order of spec.silences.
    #[serde(rename = "alertSilenceIDs", skip_serializing_if = "Vec::is_empty")]
    pub alert_silence_ids: Vec<String>,
    /// Since when the silences have been held.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub alert_silences_since: Option<Timestamp>,
    /// The nodes that have fetched their installer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pre_pulled_nodes: Vec<PrePulledNode>,
    /// Why a node has not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pre_pull_failure: Option<PrePullFailure>,
}

/// What a node is being given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NodeTarget {
    /// The release.
    pub version: String,
    /// The installer.
    pub image: String,
    /// When its turn came.
    #[schemars(with = "Time")]
    pub since: Timestamp,
}

/// A node whose upgrade failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailedNode {
    /// The Node.
    pub node_name: String,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub last_error: String,
    /// How many attempts have failed, this one included.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: u32,
    /// The name of the run. No Job has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_name: Option<String>,
}

/// A node that is on its way back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RebootingNode {
    /// The Node.
    pub node_name: String,
    /// When it counts as failed, unless it has come a step further.
    #[schemars(with = "Time")]
    pub deadline: Timestamp,
}

/// A node that has fetched its installer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PrePulledNode {
    /// The Node.
    pub node_name: String,
    /// Its uid.
    #[serde(rename = "nodeUID", default, skip_serializing_if = "String::is_empty")]
    pub node_uid: String,
    /// The installer.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub image: String,
}

/// Why a node has not fetched its installer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PrePullFailure {
    /// How many attempts have failed in a row.
    pub attempts: u32,
    /// What the last one said.
    pub last_error: String,
}
