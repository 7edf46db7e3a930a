//! What a run has its drivers do. It leaves nothing for them to choose.

use std::collections::{BTreeMap, BTreeSet};

use ichor_api::machine::Identity;
use ichor_api::strategy::{HealthCheck, RebootMode};
use serde_json::Value;
use talos_config::{Config, Version};

/// What to do once the run's progress is recorded.
#[derive(Clone, Debug, Default)]
pub struct Work {
    /// To be made in this order, before the calls.
    pub edits: Vec<Edit>,
    /// To be made in the background. Their outcomes come back as [`Answers`](super::Answers).
    pub calls: Vec<Call>,
}

impl Work {
    /// Adds another run's work.
    pub fn merge(&mut self, other: Self) {
        self.edits.extend(other.edits);
        self.calls.extend(other.calls);
    }
}

/// What to find out before the next turn.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Questions {
    /// The health checks to evaluate, under names that change whenever an earlier verdict no longer counts.
    pub checks: BTreeMap<String, Vec<HealthCheck>>,
    /// Whether to ask each control plane about etcd.
    pub etcd: bool,
    /// Whether to read Longhorn's objects.
    pub longhorn: bool,
    /// Whether to read Rook's.
    pub ceph: bool,
    /// The Nodes whose pods to list.
    pub pods_on: BTreeSet<String>,
    /// The Nodes whose attached volumes to list.
    pub volumes_on: BTreeSet<String>,
    /// The Jobs to look at.
    pub jobs: BTreeSet<Name>,
    /// The machines whose return to notice at once.
    pub awaited: BTreeSet<String>,
}

impl Questions {
    /// Adds another run's questions.
    pub fn merge(&mut self, other: Self) {
        self.checks.extend(other.checks);
        self.etcd |= other.etcd;
        self.longhorn |= other.longhorn;
        self.ceph |= other.ceph;
        self.pods_on.extend(other.pods_on);
        self.volumes_on.extend(other.volumes_on);
        self.jobs.extend(other.jobs);
        self.awaited.extend(other.awaited);
    }
}

/// An object in a namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    /// The namespace.
    pub namespace: String,
    /// The name in it.
    pub name: String,
}

impl std::fmt::Display for Name {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

/// A write to the managed cluster's Kubernetes API. Each may be repeated without harm.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// Apply a merge patch, which names the resource version that it was made for.
    PatchNode {
        /// The Node.
        node: String,
        /// The patch.
        patch: Value,
    },
    /// The same, to Longhorn's object for a node.
    PatchLonghornNode {
        /// The object.
        node: Name,
        /// The patch.
        patch: Value,
    },
    /// Ask a pod to leave.
    Evict {
        /// The pod.
        pod: Name,
        /// Its uid, since a StatefulSet's next pod has the same name.
        uid: String,
        /// Whether to delete it, which no budget can refuse.
        by_deletion: bool,
    },
    /// Delete a Node.
    DeleteNode {
        /// The Node.
        node: String,
        /// Its uid, since a successor may have its name.
        uid: String,
    },
    /// Create a Job, unless it exists.
    CreateJob {
        /// The Job.
        job: Name,
        /// All of it.
        manifest: Value,
    },
    /// Delete a Job and its pods.
    DeleteJob(Name),
}

impl Edit {
    /// What it is made to, as [`Answers::refusals`](super::Answers) names it.
    pub fn subject(&self) -> Subject {
        match self {
            Self::PatchNode { node, .. } | Self::DeleteNode { node, .. } => Subject::Node(node.clone()),
            Self::PatchLonghornNode { node, .. } => Subject::LonghornNode(node.clone()),
            Self::Evict { pod, .. } => Subject::Pod(pod.clone()),
            Self::CreateJob { job, .. } | Self::DeleteJob(job) => Subject::Job(job.clone()),
        }
    }
}

/// What an [`Edit`] is made to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// A Node.
    Node(String),
    /// Longhorn's object for a node.
    LonghornNode(Name),
    /// A pod.
    Pod(Name),
    /// A Job.
    Job(Name),
}

/// A call to one machine.
#[derive(Clone, Debug)]
pub struct Call {
    /// What its outcome is filed under.
    pub id: String,
    /// The machine.
    pub machine: String,
    /// Where to dial.
    pub endpoint: String,
    /// Who must answer on that connection before anything is sent.
    pub identity: Identity,
    /// The boot that it must still be in, so that nothing meant for one boot is done to the next.
    pub boot_id: String,
    /// Whether it waits for the turn's other calls, since it ends this process.
    pub goes_last: bool,
    /// What to ask of it.
    pub deed: Deed,
}

/// What a call asks of a machine.
#[derive(Clone, Debug)]
pub enum Deed {
    /// Fetch images. The outcome is `Invalid` if one is not published.
    Pull(Vec<(String, ImageUse)>),
    /// Write Talos beside the running one, unless the machine says that it has done so in this boot.
    RunInstaller(String),
    /// Install and reboot, as Talos before 1.13 does in one call.
    Upgrade {
        /// The installer.
        image: String,
        /// Whether to install during the next boot.
        stage: bool,
        /// Whether Talos skips its checks of etcd.
        force: bool,
        /// How to reboot.
        reboot_mode: RebootMode,
    },
    /// Reboot.
    Reboot(RebootMode),
    /// Reboot into the other slot.
    Rollback,
    /// Power off.
    Shutdown,
    /// Hand on etcd's leadership if it has that, and leave etcd.
    LeaveEtcd,
    /// Remove another machine's member from etcd.
    RemoveEtcdMember(u64),
    /// Wipe the config and all that Kubernetes and etcd keep, and reboot into maintenance mode.
    Reset,
    /// Restart a service.
    Restart(String),
    /// Dry-run and then apply a config.
    Apply {
        /// The config.
        config: Config,
        /// What [`Configured::config_state`](crate::Configured::config_state) must still be.
        replaces: String,
        /// Whether it waits for the next boot.
        staged: bool,
    },
    /// Ask this control plane's own API server whether it is ready.
    ProbeApiServer,
    /// Apply the manifests that this control plane renders, once kube-proxy in them has this image.
    SyncManifests(Option<String>),
    /// Return as warnings the APIs in use that this release no longer serves.
    SurveyApis(Version),
    /// Do something as an administrator of this control plane's own API server.
    Chore(Chore),
    /// Defragment its member of etcd.
    Defragment,
}

/// What a rotation needs done in Kubernetes. Each may be repeated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Chore {
    /// Write every Secret again, and have the tokens among them issued anew.
    Reencrypt,
    /// Wait until every namespace's `kube-root-ca.crt` has this certificate.
    AwaitRootCa(String),
    /// Restart what the cluster's network depends on, one workload at a time, unless it bears this mark.
    RestartSystemPods(String),
}

impl Deed {
    /// One word for it, which tells nothing of a config.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Pull(_) => "pull",
            Self::RunInstaller(_) => "install",
            Self::Upgrade { .. } => "upgrade",
            Self::Reboot(_) => "reboot",
            Self::Rollback => "rollback",
            Self::Shutdown => "shutdown",
            Self::LeaveEtcd => "leave",
            Self::RemoveEtcdMember(_) => "expel",
            Self::Reset => "reset",
            Self::Restart(_) => "restart",
            Self::Apply { .. } => "apply",
            Self::ProbeApiServer => "probe",
            Self::SyncManifests(_) => "sync",
            Self::SurveyApis(_) => "survey",
            Self::Chore(_) => "chore",
            Self::Defragment => "defragment",
        }
    }

    /// Whether the deed of this name takes the machine down.
    pub(super) fn takes_down(name: &str) -> bool {
        ["upgrade", "reboot", "rollback", "shutdown", "reset"].contains(&name)
    }
}

/// What an image is for, which decides where a machine keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageUse {
    /// The installer or the kubelet.
    System,
    /// A pod.
    Pod,
}
