//! What the drivers found out about a turn's [`Questions`](super::Questions), and how its work went.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::storage::{CephCluster, Longhorn};
use super::work::{Name, Subject};
use crate::outcome::Outcome;

/// A question that is missing here has not been answered yet.
#[derive(Clone, Debug, Default)]
pub struct Answers {
    /// By id, each call that this process has made lately: `None` while it is under way.
    pub calls: BTreeMap<String, Option<Outcome>>,
    /// Why the last turn's edits, or the reads for this one, failed.
    pub refusals: BTreeMap<Subject, Refusal>,
    /// The first check that did not pass in the latest round, if any.
    pub checks: BTreeMap<String, Result<(), FailedCheck>>,
    /// By machine, each control plane that answered just now.
    pub etcd: Option<BTreeMap<String, EtcdView>>,
    /// Or why it cannot be read.
    pub longhorn: Option<Result<Longhorn, String>>,
    /// Or why they cannot be read.
    pub ceph: Option<Result<Vec<CephCluster>, String>>,
    /// By Node.
    pub pods: BTreeMap<String, Vec<Pod>>,
    /// By Node.
    pub volumes: BTreeMap<String, Vec<Volume>>,
    /// By name.
    pub jobs: BTreeMap<Name, JobState>,
}

impl Answers {
    /// The words of a refusal that asking again would only repeat.
    pub(super) fn final_refusal(&self, subject: &Subject) -> Option<String> {
        self.refusals.get(subject).filter(|refusal| refusal.is_final).map(|refusal| refusal.message.clone())
    }
}

/// What the Kubernetes API said to a request that it did not carry out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Its words. For an eviction they name the budget.
    pub message: String,
    /// Whether the same request would be refused again.
    pub is_final: bool,
}

/// A health check that does not pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedCheck {
    /// Its place in the list.
    pub index: usize,
    /// Why not. It names objects, and quotes none of their values.
    pub why: String,
}

/// What one control plane says of etcd.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EtcdView {
    /// The boot of the machine that answered.
    pub boot_id: String,
    /// Its own member.
    pub member_id: u64,
    /// The member that it follows, or 0.
    pub leader: u64,
    /// Whether its member passes Talos's health check and reports no error.
    pub is_healthy: bool,
    /// All members.
    pub members: Vec<EtcdMember>,
}

impl EtcdView {
    /// Whether its member is healthy and has a leader.
    pub(crate) fn is_sound(&self) -> bool {
        self.is_healthy && self.leader != 0
    }
}

/// A member of etcd, healthy or not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EtcdMember {
    /// Its id.
    pub id: u64,
    /// Empty until it has started.
    pub hostname: String,
    /// Whether it has no vote yet.
    pub is_learner: bool,
}

impl EtcdMember {
    /// What messages call it.
    pub(crate) fn title(&self) -> String {
        if self.hostname.is_empty() { format!("{:x}", self.id) } else { self.hostname.clone() }
    }
}

/// A pod, as far as drains and restarts care.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    /// Its name.
    pub name: Name,
    /// Its uid.
    pub uid: String,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// What would make it again.
    pub owner: Owner,
    /// Whether it has succeeded or failed.
    pub is_finished: bool,
    /// When it was made, if a toleration or a `nodeName` lets it past a cordon. Such a pod may come back to a Node that
    /// is being drained.
    pub made_past_cordon_at: Option<Timestamp>,
    /// When it was to be gone, if it is being deleted.
    pub deleted_at: Option<Timestamp>,
    /// Whether it has an `emptyDir` volume.
    pub has_local_data: bool,
    /// The PersistentVolumeClaims that it uses.
    pub claims: Vec<String>,
    /// Whether its Ready condition is true.
    pub is_ready: bool,
    /// Its first container's image.
    pub image: String,
    /// That container's id, once it has one.
    pub container_id: Option<String>,
}

/// What would make a pod again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Owner {
    /// Nothing.
    #[default]
    Nobody,
    /// A DaemonSet, on the same Node.
    DaemonSet,
    /// The kubelet: it mirrors a static pod.
    Kubelet,
    /// Any other controller.
    Controller,
}

/// A volume that is attached to a Node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Volume {
    /// The PersistentVolume.
    pub name: String,
    /// The claim that it is bound to.
    pub claim: Option<Name>,
}

/// Where a Job stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobState {
    /// It does not exist.
    Absent,
    /// It has not ended.
    Running,
    /// It is complete.
    Succeeded,
    /// It failed, for this reason.
    Failed(String),
}
