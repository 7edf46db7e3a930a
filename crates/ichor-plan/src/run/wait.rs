//! All the words for what a run is waiting for, and for what happens in it.

use ichor_api::run::Failure;
use jiff::{SignedDuration, Timestamp};

use crate::text::few;

/// Why a run has not ended.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Wait {
    #[error("{0}")]
    Paused(String),
    #[error("waiting for {0}")]
    Queued(String),
    #[error("waiting for the cluster lock, which {0} holds")]
    LockHeld(String),
    #[error("waiting for the cluster's Kubernetes API")]
    KubernetesUnreachable,
    /// For an answer that the next turn will have.
    #[error("looking at {0}")]
    Looking(&'static str),
    #[error("{machine} cannot be read: {why}")]
    Unreachable { machine: String, why: String },
    #[error("{machine}: {why}")]
    Obstacle { machine: String, why: String },
    #[error("no installer for {machine}: {why}")]
    NoInstaller { machine: String, why: String },
    #[error("waiting for a maintenance window{}", .opens.map_or(String::new(), |at| format!(", which opens at {at}")))]
    WindowClosed { opens: Option<Timestamp> },
    #[error("fetching images on {}", few(.0))]
    Pulling(Vec<String>),
    #[error("{machine} finds no such image, and will look again: {why}")]
    ImageMissing { machine: String, why: String },
    #[error("{machine} could not fetch an image, and will try again: {why}")]
    PullFailed { machine: String, why: String },
    #[error("{machine} may not go down: {why}")]
    Quorum { machine: String, why: String },
    #[error("{machine} may not leave etcd: {why}")]
    Departure { machine: String, why: String },
    #[error("{0}")]
    RemovalRefused(String),
    #[error("the cluster has {0} control planes, and waits for one to be added or removed")]
    EvenControlPlanes(usize),
    #[error(
        "neither control plane may reboot until {0} has joined; for that, set spec.kubernetesVersion back meanwhile"
    )]
    CannotJoin(String),
    #[error("{0}")]
    ChangeFailed(String),
    #[error("{0}")]
    Unregistered(String),
    #[error("no further worker may go down until these are ready: {}", few(.0))]
    Unavailable(Vec<String>),
    #[error("the canaries soak until {0}")]
    Soaking(Timestamp),
    #[error("waiting for a backup{}", .0.as_ref().map_or(String::new(), |why| format!(", which fails ({why}); to go without: --skip-gate backup")))]
    Backup(Option<String>),
    #[error("the old keys stay until someone shows that the new ones work for them: ichor rotate {0}")]
    Handover(crate::keys::Renewal),
    #[error("{0}")]
    LeftOut(String),
    #[error("waiting for storage: {0}")]
    Storage(String),
    #[error(
        "Longhorn could never finish moving its replicas away, since {why}; mend that, or risk it with --skip-gate storage"
    )]
    Unevacuable { why: String },
    #[error("running the health checks")]
    Checking,
    #[error("waiting for the health check {name}: {why}")]
    CheckFailing { index: usize, name: String, why: String },
    #[error("waiting for the {phase}-hook {name}")]
    Hook { phase: HookPhase, name: String },
    /// For the machines that are being worked on, each with its own words.
    #[error("{}", few(.0))]
    Machines(Vec<String>),
    #[error("lifting cordons and taints{}", .0.as_ref().map_or(String::new(), |why| format!(": {why}")))]
    CleaningUp(Option<String>),
}

impl Wait {
    pub(crate) fn reason(&self) -> &'static str {
        match self {
            Self::Paused(_) => "Paused",
            Self::Queued(_) => "Queued",
            Self::LockHeld(_) => "LockHeld",
            Self::KubernetesUnreachable => "KubernetesUnreachable",
            Self::Looking(_) | Self::Machines(_) | Self::CleaningUp(_) => "Progressing",
            Self::Unreachable { .. } => "NodeUnreachable",
            Self::Obstacle { .. } => "MachineNotReady",
            Self::NoInstaller { .. } => "NoInstaller",
            Self::WindowClosed { .. } => "MaintenanceWindow",
            Self::Pulling(_) => "PrePulling",
            Self::ImageMissing { .. } => "WaitingForImage",
            Self::PullFailed { .. } => "PrePullFailed",
            Self::Quorum { .. } | Self::Departure { .. } => "QuorumAtRisk",
            Self::RemovalRefused(_) => "RemovalRefused",
            Self::ChangeFailed(_) => "RolloutFailed",
            Self::EvenControlPlanes(_) | Self::CannotJoin(_) => "EvenControlPlanes",
            Self::Unregistered(_) => "SchematicUnregistered",
            Self::Unavailable(_) => "TooManyUnavailable",
            Self::Soaking(_) => "Soaking",
            Self::Backup(_) => "WaitingForBackup",
            Self::Storage(_) => "WaitingForStorage",
            Self::Unevacuable { .. } => "EvacuationImpossible",
            Self::Handover(_) => "WaitingForHandover",
            Self::LeftOut(_) => "MachinesMissing",
            Self::Checking | Self::CheckFailing { .. } => "HealthChecking",
            Self::Hook { .. } => "RunningHook",
        }
    }

    /// Whether the run is getting on. Otherwise it gives up the lock, since other work may be what ends the wait.
    pub(crate) fn is_progress(&self) -> bool {
        matches!(
            self,
            Self::Looking(_)
                | Self::Pulling(_)
                | Self::Soaking(_)
                | Self::Checking
                | Self::Hook { .. }
                | Self::Machines(_)
                | Self::CleaningUp(_)
        )
    }

    /// Machines, Nodes, pods and calls report their own changes. The rest is asked after at a fixed pace.
    pub(super) fn recheck(&self, now: Timestamp) -> SignedDuration {
        let seconds = SignedDuration::from_secs;
        match self {
            Self::WindowClosed { opens } => opens.map_or(seconds(60), |at| at.duration_since(now).min(seconds(60))),
            Self::Soaking(until) => until.duration_since(now).min(seconds(2)),
            Self::Paused(_) => seconds(60),
            _ if self.is_progress() => seconds(1),
            _ => seconds(2),
        }
    }
}

/// When a hook runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum HookPhase {
    #[error("pre")]
    Pre,
    #[error("post")]
    Post,
}

/// Something that happened in a turn.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Note {
    #[error("passed its gates")]
    Started,
    #[error("running the health checks")]
    ChecksStarted,
    #[error("the health checks passed after {}s", .0.as_secs())]
    ChecksPassed(SignedDuration),
    #[error("the health check {name} still does not pass: {why}")]
    ChecksOverdue { index: usize, name: String, why: String },
    #[error("{machine} could not fetch an image: {why}")]
    PullFailed { machine: String, why: String },
    #[error("{0} has found the installer, but Talos before 1.13 fetches it anew when it upgrades")]
    PullNotKept(String),
    #[error("the {phase}-hook {name} {}", .failure.as_ref().map_or("succeeded".into(), |why| format!("failed: {why}")))]
    HookEnded { phase: HookPhase, name: String, failure: Option<String> },
    #[error("{machine}: starting to {title}")]
    MachineStarted { machine: String, title: String },
    #[error("{0} is done")]
    MachineDone(String),
    #[error("{0} came to be as wanted by other means")]
    FoundDone(String),
    #[error("{machine} failed: {}", .failure.message)]
    MachineFailed { machine: String, failure: Failure },
    #[error("{0} cannot stage an upgrade, since Talos from 1.13 always installs before it reboots")]
    StageIgnored(String),
    #[error("{machine}: {text}")]
    Warning { machine: String, reason: &'static str, text: String },
}

impl Note {
    /// The event's reason, and whether it is a warning.
    pub(crate) fn reason(&self) -> (&'static str, bool) {
        match self {
            Self::Started => ("Started", false),
            Self::ChecksStarted => ("HealthChecksStarted", false),
            Self::ChecksPassed(_) => ("HealthChecksPassed", false),
            Self::ChecksOverdue { .. } => ("HealthChecksFailed", true),
            Self::PullFailed { .. } => ("PrePullFailed", true),
            Self::PullNotKept(_) => ("PrePullSkipped", false),
            Self::HookEnded { failure: None, .. } => ("HookSucceeded", false),
            Self::HookEnded { .. } => ("HookFailed", true),
            Self::MachineStarted { .. } => ("MachineStarted", false),
            Self::MachineDone(_) => ("MachineDone", false),
            Self::FoundDone(_) => ("OutOfBandUpgrade", false),
            Self::MachineFailed { .. } => ("MachineFailed", true),
            Self::StageIgnored(_) => ("StageIgnored", true),
            Self::Warning { reason, .. } => (reason, true),
        }
    }
}
