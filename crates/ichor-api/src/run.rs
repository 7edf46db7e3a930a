//! The rollout engine's memory, which `TalosOperation` and tuppr's kinds keep in their statuses.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

/// How far a run has come. It is recorded before each step, and work resumes from it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Run {
    /// Tells this attempt's calls and Jobs from those of any other.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub id: String,
    /// When it first passed its gates.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub started_at: Option<Timestamp>,
    /// How many legs are finished.
    #[serde(skip_serializing_if = "is_default")]
    pub leg: u32,
    /// The machines that have finished the present leg.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub done: Vec<String>,
    /// The machines that are being worked on, or have failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<NodeRun>,
    /// How often each machine has failed before.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub failures: BTreeMap<String, u32>,
    /// By machine, the boot in which its new Talos was written. A second install would overwrite the running one.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub installed: BTreeMap<String, String>,
    /// The fetching of the present leg's images, by machine.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pulls: BTreeMap<String, Pull>,
    /// Since when the health checks have been holding up the next batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub checking_since: Option<Timestamp>,
    /// Since when etcd has been unhealthy on a machine that waits for its turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub ailing_since: Option<Timestamp>,
    /// Since when it has been waiting for a backup, before its first machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub snapshot_asked_at: Option<Timestamp>,
    /// When the next batch came to the storage gate. What Ceph said before does not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub storage_asked_at: Option<Timestamp>,
    /// Since when that gate has been shut.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub storage_shut_since: Option<Timestamp>,
    /// What it had been waiting for, when storage took too long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_timeout: Option<String>,
    /// Whether Longhorn may have been asked to empty a node.
    #[serde(skip_serializing_if = "is_default")]
    pub has_evacuations: bool,
    /// Since when the canaries have been healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub soaking_since: Option<Timestamp>,
    /// Whether the present leg's canaries have soaked.
    #[serde(skip_serializing_if = "is_default")]
    pub soaked: bool,
    /// How many hooks have ended, of those that run before the first machine.
    #[serde(skip_serializing_if = "is_default")]
    pub pre_hooks: u32,
    /// How many hooks have ended, of those that run after the last.
    #[serde(skip_serializing_if = "is_default")]
    pub post_hooks: u32,
    /// Since when the next hook has been running.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub hook_since: Option<Timestamp>,
    /// Why a hook before the first machine failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook_failure: Option<String>,
    /// How many calls have been made.
    #[serde(skip_serializing_if = "is_default")]
    pub calls: u32,
    /// Whether a Node may bear a cordon, taint or label of this run's.
    #[serde(skip_serializing_if = "is_default")]
    pub has_marks: bool,
    /// How it ended, once nothing is left to clean up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<End>,
}

impl Run {
    /// The machines that are being worked on.
    pub fn working(&self) -> impl Iterator<Item = &NodeRun> {
        self.nodes.iter().filter(|node| node.is_working())
    }

    /// The machines that have failed, each with the cause.
    pub fn failed(&self) -> impl Iterator<Item = (&NodeRun, &Failure)> {
        self.nodes.iter().filter_map(|node| Some((node, node.failure.as_ref()?)))
    }
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum End {
    /// Every machine is done.
    Completed,
    /// A machine or a hook failed.
    Failed,
    /// It was called off.
    Aborted,
}

/// One machine's part in a leg.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeRun {
    /// The machine.
    pub name: String,
    /// Where it stands.
    pub step: NodeStep,
    /// Since when.
    #[schemars(with = "Time")]
    pub since: Timestamp,
    /// What it is waiting for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// What the machine was like beforehand.
    pub before: Before,
    /// The latest call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<CallRecord>,
    /// An earlier call for another deed that still counts: a reset, or one without an answer that may yet take the machine down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub displaced: Option<CallRecord>,
    /// A member of etcd that has not started, and so may be this machine's or another's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub newcomer: Option<Newcomer>,
    /// How many calls may have changed it. With none, a pause gives it back; with any, a pause sees it through.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes: u32,
    /// Whether its pods and their volumes have left, as far as they must.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drained: bool,
    /// Whether it ran out of time before, and is being waited for again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resumed: bool,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
}

impl NodeRun {
    /// A machine whose turn has just come.
    pub fn new(name: &str, before: Before, now: Timestamp) -> Self {
        Self {
            name: name.to_owned(),
            step: NodeStep::Starting,
            since: now,
            message: String::new(),
            before,
            call: None,
            displaced: None,
            newcomer: None,
            changes: 0,
            drained: false,
            resumed: false,
            failure: None,
        }
    }

    /// What it is waiting for, or why it failed.
    pub fn doing(&self) -> String {
        match &self.failure {
            Some(failure) if !self.is_working() => format!("failed: {}", failure.message),
            _ => self.message.clone(),
        }
    }

    /// Whether it has not failed, or is being put back.
    pub fn is_working(&self) -> bool {
        self.failure.is_none() || self.step == NodeStep::RollingBack
    }
}

/// Where a machine stands in a leg. It only ever moves down this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum NodeStep {
    /// Its turn has come.
    Starting,
    /// Longhorn is moving its replicas away.
    Evacuating,
    /// Pods are leaving.
    Draining,
    /// Their volumes are being detached.
    Detaching,
    /// Its member is being taken out of etcd.
    LeavingEtcd,
    /// It is being wiped.
    Resetting,
    /// Its Node is being deleted.
    Forgetting,
    /// Its own status is being told that it has left.
    Leaving,
    /// It is being given a config.
    Configuring,
    /// Talos is being written to its disk.
    Installing,
    /// It is on its way down and up again.
    Rebooting,
    /// It is on its way down for good.
    ShuttingDown,
    /// One of its services is being restarted.
    Restarting,
    /// Something is being done in Kubernetes through it.
    Syncing,
    /// Its member of etcd is being defragmented.
    Defragmenting,
    /// Time must pass.
    Waiting,
    /// It must prove healthy.
    Verifying,
    /// Its config is being told of the new installer.
    Recording,
    /// It failed, and is being put back.
    RollingBack,
}

impl NodeStep {
    /// Roughly how much of a machine's turn is behind it.
    pub fn percent(self) -> u64 {
        match self {
            Self::Starting => 0,
            Self::Evacuating | Self::Draining => 10,
            Self::Detaching | Self::LeavingEtcd => 25,
            Self::Configuring
            | Self::Installing
            | Self::Syncing
            | Self::RollingBack
            | Self::Defragmenting
            | Self::Waiting => 40,
            Self::Rebooting | Self::ShuttingDown | Self::Restarting | Self::Resetting => 60,
            Self::Verifying | Self::Forgetting => 80,
            Self::Recording | Self::Leaving => 95,
        }
    }
}

/// What a machine was like before its turn. Progress is told by comparing with this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Before {
    /// Its boot id.
    #[serde(rename = "bootID")]
    pub boot_id: String,
    /// Its Talos release.
    pub talos_version: String,
    /// Whether its Node was ready. One that was not need not be afterwards.
    pub ready: bool,
    /// Whether it was down and its turn is a repair, which needs no drain.
    #[serde(skip_serializing_if = "is_default")]
    pub was_down: bool,
    /// The extensions' services that were running.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<String>,
    /// The services that were unhealthy, and are not held against the run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<String>,
    /// What tells the process that is to be restarted from its successor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<String>,
    /// The renewal of its Node's lease that was first seen after it had new keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub lease: Option<Timestamp>,
    /// The id of its etcd member, in hexadecimal, once that is to be removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub etcd_member: Option<String>,
    /// The images that are to be replaced, by component.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub images: BTreeMap<String, String>,
}

/// A member of etcd that has no name yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Newcomer {
    /// Its id, in hexadecimal.
    pub id: String,
    /// When it was first seen.
    #[schemars(with = "Time")]
    pub since: Timestamp,
}

/// A call that was recorded, and so may have been made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CallRecord {
    /// Its number in the run.
    pub number: u32,
    /// What it asks for.
    pub deed: String,
    /// When it was found to be no longer under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub ended_at: Option<Timestamp>,
    /// Whether the machine said yes. Absent while that is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<bool>,
    /// Whether it repeats an attempt that may have gone through, so that a no does not prove that nothing was done.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repeats_unanswered: bool,
    /// Why it, or the attempt before it, did not go through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// Why a machine failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// One word for programs.
    pub reason: String,
    /// The cause, for people.
    pub message: String,
}

/// The fetching of a leg's images on one machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Pull {
    /// A hash of the images and the Node. A change in either calls for a new pull.
    pub of: String,
    /// Whether they are there.
    #[serde(skip_serializing_if = "is_default")]
    pub done: bool,
    /// How many attempts have failed.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: u32,
    /// Whether the last failed because an image is not published.
    #[serde(skip_serializing_if = "is_default")]
    pub missing: bool,
    /// The latest call, until they are there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<CallRecord>,
}
