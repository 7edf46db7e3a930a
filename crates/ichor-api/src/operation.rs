//! `TalosOperation`: one run of something disruptive.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::condition::Conditions;
use crate::run::Run;
use crate::{LocalRef, is_default};

/// The annotation that, set to `true`, pauses an operation.
pub const PAUSE: &str = "ichor.dev/pause";

/// The annotation that, set to `true`, calls an operation off.
pub const ABORT: &str = "ichor.dev/abort";

/// The annotation that, set to a value that it has not had, has a failed operation tried again.
pub const RETRY: &str = "ichor.dev/retry";

/// The annotation that, set to `status.plan.keys`, says that someone holds the new keys, and lets the old ones go.
pub const KEYS_HELD: &str = "ichor.dev/keys-held";
/// The label, set to `true`, of the operations that Ichor has proposed.
pub const PROPOSED: &str = "ichor.dev/proposed";

/// Keeps an operation that is under way until its cordons are lifted.
pub const FINALIZER: &str = "ichor.dev/operation";

/// What is to be done.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "ichor.dev",
    version = "v1alpha1",
    kind = "TalosOperation",
    doc = "One run of something disruptive on a Talos Linux cluster, with its plan and progress.",
    namespaced,
    category = "ichor",
    status = "OperationStatus",
    derive = "PartialEq",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterRef.name"),
    printcolumn(name = "Type", type_ = "string", json_path = ".spec.type"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "self.clusterRef == oldSelf.clusterRef && self.type == oldSelf.type",
        "message": "clusterRef and type cannot change",
    },
    {
        "rule": "(self.type in ['reboot', 'shutdown', 'serviceRestart', 'reset']) == has(self.machines)",
        "message": "reboot, shutdown, serviceRestart and reset need machines, and no other type takes them",
    },
    {"rule": "self.type == 'rotation' || !has(self.grace)", "message": "only a rotation takes a grace"},
    {"rule": "self.type != 'destroy'", "message": "only `ichor destroy` takes a cluster apart"},
    {
        "rule": "(self.type == 'serviceRestart') == has(self.service)",
        "message": "serviceRestart needs a service, and no other type takes one",
    },
]))]
pub struct OperationSpec {
    /// The cluster.
    pub cluster_ref: LocalRef,
    /// What to do. An upgrade and a configRollout bring the machines to what the cluster's objects say.
    pub r#type: OperationType,
    /// The TalosMachines to reboot, shut down, reset or restart a service on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 5000), inner(length(min = 1, max = 253)))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "machines cannot change"}]))]
    pub machines: Vec<String>,
    /// The Talos service to restart, such as kubelet.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "service cannot change"}]))]
    pub service: Option<String>,
    /// How long a rotation gives the pods to take up the new keys: 2m for CAs and 90m for keys, unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), pattern(r"^([0-9]+h)?([0-9]+m)?([0-9]+s)?$"))]
    pub grace: Option<String>,
    /// The gates that this operation does not wait for. Each leaves an event. Quorum is never among them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub skip_gates: Vec<Gate>,
}

impl TalosOperation {
    /// Where it stands.
    pub fn phase(&self) -> Phase {
        self.status.as_ref().map(|status| status.phase).unwrap_or_default()
    }

    /// What it will do, once that is known.
    pub fn plan(&self) -> Option<&OperationPlan> {
        self.status.as_ref()?.plan.as_ref()
    }

    /// Whether it may have something in the cluster to clean up.
    pub fn is_under_way(&self) -> bool {
        self.status.as_ref().and_then(|status| status.run.as_ref()).is_some_and(|run| run.end.is_none())
    }

    /// Whether it has stopped by itself, and goes on only when it is resumed.
    pub fn has_halted(&self) -> bool {
        self.status.as_ref().is_some_and(OperationStatus::has_halted)
    }

    /// Whether it has the finalizer and no longer needs it.
    pub fn has_spent_finalizer(&self) -> bool {
        !self.is_under_way() && self.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
    }

    /// Whether this annotation is set to `true`.
    pub fn is_asked_to(&self, annotation: &str) -> bool {
        self.annotations().get(annotation).is_some_and(|value| value == "true")
    }
}

impl OperationSpec {
    /// An operation that names no machine and skips no gate.
    pub fn new(cluster: &str, r#type: OperationType) -> Self {
        Self { cluster_ref: cluster.into(), r#type, machines: vec![], service: None, grace: None, skip_gates: vec![] }
    }
}

/// What an operation does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum OperationType {
    /// Moves Talos, its schematic and Kubernetes to what is wanted, hop by hop.
    Upgrade,
    /// Applies the config changes that need a reboot or restart the API server.
    ConfigRollout,
    /// Drains and reboots machines.
    Reboot,
    /// Drains machines and powers them off.
    Shutdown,
    /// Restarts one of Talos's services.
    ServiceRestart,
    /// Powers off the workers, and then all control planes at once.
    ClusterShutdown,
    /// Drains machines, takes them out of etcd, wipes them back to maintenance mode and deletes their Nodes.
    Reset,
    /// The same for every machine, undrained. No operator carries it out.
    Destroy,
    /// Replaces CAs or keys by those that `ichor rotate` has saved.
    Rotation,
    /// Defragments etcd, one member at a time.
    Defragment,
}

impl OperationType {
    /// What it is, in words.
    pub fn title(self) -> &'static str {
        match self {
            Self::Upgrade => "upgrade",
            Self::ConfigRollout => "config rollout",
            Self::Reboot => "reboot",
            Self::Shutdown => "shutdown",
            Self::ServiceRestart => "service restart",
            Self::ClusterShutdown => "shutdown of the whole cluster",
            Self::Rotation => "rotation",
            Self::Defragment => "defragmentation of etcd",
            Self::Reset => "reset, which erases each machine's config and all that Kubernetes and etcd keep on it",
            Self::Destroy => "destruction of the whole cluster, with etcd and all that Kubernetes keeps",
        }
    }
}

/// Something that an operation waits for unless told not to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Gate {
    /// The maintenance windows.
    Window,
    /// The health checks.
    HealthChecks,
    /// The hooks.
    Hooks,
    /// The drain.
    Drain,
    /// The backup before an upgrade or a rotation.
    Backup,
    /// Longhorn and Ceph.
    Storage,
}

/// What an operation will do, and how far it has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct OperationStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// Ready once it is complete, and Reconciling or Stalled while they hold.
    pub conditions: Conditions,
    /// Where it stands.
    pub phase: Phase,
    /// What it will do. This follows the cluster until it is approved, and is fixed from then on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<OperationPlan>,
    /// How far it has come. Absent until it is approved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
    /// Why it can no longer be carried out as approved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superseded: Option<String>,
    /// The value of the annotation ichor.dev/retry that was last acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_retry: Option<String>,
    /// When it came to be over.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub ended_at: Option<Timestamp>,
}

impl OperationStatus {
    /// Whether it has failed, or has paused because storage took too long.
    pub fn has_halted(&self) -> bool {
        let has_ended = self.run.as_ref().is_some_and(|run| run.end.is_some());
        self.phase == Phase::Failed || self.phase == Phase::Paused && has_ended
    }
}

/// Where an operation stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    /// It is not approved.
    #[default]
    Pending,
    /// It is approved, and works or waits for a gate.
    Running,
    /// It starts on no further machine.
    Paused,
    /// It has stopped, until it is resumed or aborted.
    Failed,
    /// It is done.
    Completed,
    /// It was called off.
    Aborted,
    /// It is no longer what the objects ask for, or no longer needed.
    Superseded,
}

impl Phase {
    /// Whether nothing more can come of it.
    pub fn is_over(self) -> bool {
        matches!(self, Self::Completed | Self::Aborted | Self::Superseded)
    }
}

/// What an operation will do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct OperationPlan {
    /// Set the annotation ichor.dev/approve to this, on the operation or its cluster, to approve it.
    pub hash: String,
    /// Why it needs approval even under start: automatic.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cautions: Vec<String>,
    /// The Talos release that an upgrade ends at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub talos_version: Option<String>,
    /// The Kubernetes release that an upgrade ends at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes_version: Option<String>,
    /// The fingerprint of the bundle that a rotation ends at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<String>,
    /// The releases that an upgrade goes to, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hops: Vec<Hop>,
    /// The machines that take part.
    pub machines: Vec<PlannedMachine>,
    /// The passes over those machines, in order.
    pub legs: Vec<LegOutline>,
}

/// One release on an upgrade's path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Hop {
    /// Of what.
    pub of: Software,
    /// The release.
    pub version: String,
}

/// What has a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Software {
    /// The operating system.
    Talos,
    /// The control plane's components, kube-proxy and the kubelet.
    Kubernetes,
}

/// A machine that takes part in an operation, as it was when that was planned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PlannedMachine {
    /// The TalosMachine.
    pub name: String,
    /// The Talos release that an upgrade finds it on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub talos_version: Option<String>,
    /// The oldest Kubernetes component that an upgrade finds on it, unless all are as wanted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes_version: Option<String>,
    /// The installer that an upgrade ends with, unless Talos is as wanted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installer: Option<String>,
    /// The hash of the config that a rollout gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<String>,
    /// The hash of what that config replaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    /// Whether that config needs a reboot.
    #[serde(skip_serializing_if = "is_default")]
    pub reboot: bool,
}

/// One pass over the machines, as foreseen. The order within it follows etcd's leader and the machines' health.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LegOutline {
    /// What it does.
    pub title: String,
    /// On how many machines.
    pub machines: u32,
    /// How many of them reboot.
    pub reboots: u32,
    /// The machines of each batch. A long list is cut short, and says so.
    pub batches: Vec<String>,
}
