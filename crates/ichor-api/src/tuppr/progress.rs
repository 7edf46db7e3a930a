//! What the statuses of both kinds have in common.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::condition::{Condition, Conditions};
use crate::is_default;
use crate::run::Run;

/// How far an upgrade has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    /// Where it stands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// What it is doing or waiting for.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Progressing while nodes or hooks are being worked on, and Ready unless it has failed.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    /// When this status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub last_updated: Option<Timestamp>,
    /// When the run first passed its gates.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub started_at: Option<Timestamp>,
    /// When it completed or failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub completed_at: Option<Timestamp>,
    /// When the window that it waits for opens.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub next_maintenance_window: Option<Timestamp>,
    /// The last ten runs that had something to do, newest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<PastRun>,
    /// How often it was reopened after it had completed.
    #[serde(skip_serializing_if = "is_default")]
    pub completion_cycles: u32,
    /// How often each Node, by uid, was the reason for that.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reopened_for: BTreeMap<String, u32>,
    /// When the run joined the queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub queued_at: Option<Timestamp>,
    /// Whether the run has started and all others wait for it.
    #[serde(skip_serializing_if = "is_default")]
    pub has_turn: bool,
    /// What the run resumes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
}

impl Progress {
    /// The type of the condition that is true while nodes or hooks are being worked on.
    pub const PROGRESSING: &str = "Progressing";

    /// The condition of this type, if it is reported.
    pub fn condition(&self, r#type: &str) -> Option<&Condition> {
        self.conditions.0.iter().find(|condition| condition.r#type == r#type)
    }

    /// The run, unless it has ended.
    pub fn open_run(&self) -> Option<&Run> {
        self.run.as_ref().filter(|run| run.end.is_none())
    }
}

/// Where an upgrade stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    /// It waits for a window to open.
    MaintenanceWindow,
    /// It waits for its health checks to pass.
    HealthChecking,
    /// A pre-hook runs.
    PreHook,
    /// Pods are leaving the batch.
    Draining,
    /// The batch is being upgraded.
    Upgrading,
    /// The batch is on its way back.
    Rebooting,
    /// A post-hook runs.
    PostHook,
    /// Every node is done.
    Completed,
    /// It has stopped, until it is reset or edited.
    Failed,
    /// It waits for what its conditions name.
    #[default]
    // Early releases of tuppr had other words for an unfinished run.
    #[serde(other)]
    Pending,
}

impl Phase {
    /// All of them.
    pub const ALL: [Self; 10] = [
        Self::Pending,
        Self::MaintenanceWindow,
        Self::HealthChecking,
        Self::PreHook,
        Self::Draining,
        Self::Upgrading,
        Self::Rebooting,
        Self::PostHook,
        Self::Completed,
        Self::Failed,
    ];

    /// Whether nodes or hooks are being worked on.
    pub fn is_in_flight(self) -> bool {
        matches!(self, Self::PreHook | Self::Draining | Self::Upgrading | Self::Rebooting | Self::PostHook)
    }

    /// Whether the run has ended.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Completed | Self::Failed)
    }
}

impl std::fmt::Display for Phase {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// A run that has ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PastRun {
    /// The release that it was to reach.
    pub to_version: String,
    /// When it started.
    #[schemars(with = "Time")]
    pub started_at: Timestamp,
    /// When it ended.
    #[schemars(with = "Time")]
    pub completed_at: Timestamp,
    /// How it ended.
    pub phase: Phase,
    /// For Talos: the nodes that were done.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub completed_nodes: Vec<String>,
    /// For Talos: the nodes that failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_nodes: Vec<String>,
    /// For Kubernetes: the release that it started from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_version: Option<String>,
    /// For Kubernetes: which attempt it was.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: u32,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_error: Option<String>,
}
