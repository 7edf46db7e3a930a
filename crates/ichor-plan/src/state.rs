//! Why an object is as it is. "Why is nothing happening" is data, and all the words for it are here.

use ichor_api::operation::OperationType;
use talos_config::Contract;

use crate::fault::Fault;
use crate::run::Wait;

/// What stands between an object and readiness. The text becomes the message of its conditions.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum State {
    #[error("{0}")]
    Ready(String),
    #[error(transparent)]
    Invalid(#[from] Fault),
    #[error("TalosCluster {0} does not exist in this namespace")]
    ClusterMissing(String),
    #[error("waiting for the objects to stop changing")]
    Settling,
    #[error("the object, its cluster or its namespace is being deleted, so no node is touched")]
    Terminating,
    #[error("needs a change that was not in the plan, which is left for the next run")]
    NotAgreed,
    #[error("the cluster is suspended, so it is sent nothing: ichor resume")]
    Suspended,
    #[error(
        "etcd has been restored, and these objects may be older than the machines; bring them up to date, and then: ichor resume"
    )]
    Restored,
    #[error("waiting for the rotation of the cluster's keys to end")]
    Rotating,
    #[error("taking the first backup")]
    BackingUp,
    #[error("{0}")]
    BackupFailed(String),
    #[error("suspended, so only `ichor backup now` takes a backup")]
    BackupSuspended,
    #[error("not looked at yet")]
    Unobserved,

    #[error("awaits approval: ichor machine approve {0}")]
    Pending(String),
    #[error("awaits approval, and {0}; make sure which machine it is first")]
    InDoubt(String),
    #[error(
        "its certificate is now {found}, as after a reboot or twelve hours, and not the approved one; if its console shows that: ichor machine approve {machine} --accept-new-certificate"
    )]
    CertificateChanged { machine: String, found: String },
    #[error("registering its schematic with {0}")]
    Registering(String),
    #[error(
        "its schematic is not registered with {factory}: {why}; a site that mirrors the installer sets images.skipRegistration"
    )]
    RegistrationFailed { factory: String, why: String },
    #[error("rejected, and never dialled")]
    Rejected,
    #[error("{0}")]
    Unreachable(String),
    #[error("already configured, and not with this cluster's keys")]
    Foreign,
    #[error("another machine answers at the endpoint ({found}), so it is sent nothing; expected {expected}")]
    WrongMachine { expected: String, found: String },
    #[error("reports no UUID, serial number or MAC address, so it cannot be told from another machine")]
    NoIdentity,
    #[error("has the same {what} as TalosMachine {other}")]
    Duplicate { what: &'static str, other: String },

    #[error("no keys are made until {0} is seen to be blank")]
    BundleAwaits(String),
    #[error("making the cluster's keys")]
    MakingBundle,
    #[error("Secret {secret} is missing, and Ichor makes no new keys since {sign}; put the cluster's bundle there")]
    BundleLost { secret: String, sign: String },
    #[error("waiting for a control plane with a healthy etcd")]
    WaitingForControlPlane,
    #[error("waiting for control plane {0} to join etcd")]
    WaitingForMember(String),
    #[error("etcd is not founded until {0} is seen to be blank")]
    WaitingToFound(String),
    #[error(
        "{0} is already configured, so a cluster may exist and Ichor founds none; reset that machine, or delete its object"
    )]
    MayExist(String),
    #[error("the cluster has its {0} control planes and one more; remove one, or raise spec.controlPlane.count")]
    TooManyControlPlanes(u8),
    #[error("etcd takes no member while {0} is down; mend that, or remove it first: ichor machine remove {0} --force")]
    MemberDown(String),
    #[error("installing Talos")]
    Installing,
    #[error("the installer failed, and Talos tries again with whatever config it has: {0}")]
    InstallFailed(String),
    #[error(
        "etcd was lost with the last control plane, and Ichor founds it only once; restore it, or start with new objects"
    )]
    EtcdLost,
    #[error(
        "a cluster with these keys already answers at the endpoint; add this machine to that, beside its control planes"
    )]
    ClusterExists,
    #[error("founding etcd")]
    Bootstrapping,
    #[error(
        "back in maintenance mode, so it was reset or its install failed; to install again: ichor machine release {0}"
    )]
    ReturnedToMaintenance(String),

    #[error("is deleted, and is to be reset")]
    Deleted,
    #[error(
        "taken out of the cluster; delete its object or, once it is blank, install again: ichor machine release {0}"
    )]
    Removed(String),
    #[error("taken out of the cluster, and back with its old config; wipe it: ichor machine reset {0}")]
    NotWiped(String),
    #[error("{0} cannot be read, and so not wiped; if it is gone for good, give --force or set its spec.forceRemove")]
    Unremovable(String),

    #[error("installing, upgrading, resetting or going down")]
    Busy,
    #[error("waiting for {}", .0.join(", "))]
    Starting(Vec<String>),
    #[error("not healthy: {}", .0.join(", "))]
    Unhealthy(Vec<String>),
    #[error("waiting for the cluster's Kubernetes API")]
    KubernetesUnreachable,
    #[error("its Node is not ready")]
    NodeNotReady,
    #[error("its Node is not ready until a CNI is installed{0}")]
    CniMissing(&'static str),

    #[error("applying a change")]
    Applying,
    #[error("checking its health after a change")]
    Verifying,
    #[error("waiting for the change on {0} to finish")]
    Queued(String),
    #[error("waiting for its turn in the rollout")]
    InLine,
    #[error("a change is waiting for {0} to finish")]
    Displaced(String),
    #[error("a change is waiting for the cluster lock, which {0} holds")]
    LockHeld(String),
    #[error("{machine} is unhealthy after a change from {}; no other machine gets a change until that is mended", .causes.join(", "))]
    RolloutFailed { machine: String, causes: Vec<String> },
    #[error("{machine} was cut off by a change from {}, and went back; mend it, or try again: ichor machine release {machine}", .causes.join(", "))]
    Reverted { machine: String, causes: Vec<String> },
    #[error("the machine refused the config from {}: {message}", .causes.join(", "))]
    Refused { message: String, causes: Vec<String> },
    #[error("changed behind Ichor's back at {}; to keep that: ichor adopt --machine {machine}; to overwrite it: ichor machine release {machine}", .paths.join(", "))]
    Drifted { machine: String, paths: Vec<String> },
    #[error("{why}, so the change needs approval: ichor machine release {machine}")]
    NeedsApproval { machine: String, why: String },
    #[error("not applied, since it needs a reboot: {}", .0.join(", "))]
    RebootRequired(Vec<String>),
    #[error("not applied, since it restarts the Kubernetes API server: {}", .0.join(", "))]
    RestartRequired(Vec<String>),
    #[error("does not run {0} yet")]
    UpgradeRequired(String),
    #[error("spec.versionContract cannot rise to {wanted}, since {why}")]
    ContractRefused { wanted: Contract, why: String },
    #[error("{0} cannot change on a configured machine")]
    Unchangeable(&'static str),

    #[error("{need}; TalosOperation {operation}: {state}")]
    Proposed { need: Box<State>, operation: String, state: Box<State> },
    #[error("takes part in TalosOperation {0}")]
    InOperation(String),
    #[error("{0} cannot be read; bring it back, or set its spec.upgradeHold to leave it out")]
    Unreadable(String),
    #[error("awaits approval{}: ichor operation approve {operation}", .cautions.iter().map(|it| format!(" ({it})")).collect::<String>())]
    AwaitsApproval { operation: String, cautions: Vec<String> },
    #[error("its annotation approves another plan than its own, {hash}: ichor operation approve {operation}")]
    OtherPlanApproved { operation: String, hash: String },
    #[error("{0}")]
    Running(Wait),
    #[error("{cause}; the operation goes no further until: ichor operation resume|abort {operation}")]
    OperationFailed { operation: String, cause: String },
    #[error("{cause}; nothing went ahead, and it is paused until: ichor operation resume|abort {operation}")]
    StorageTimeout { operation: String, cause: String },
    #[error("{message}")]
    ExtensionsMissing { message: String, is_under_way: bool },
    #[error("it was called off")]
    Aborted,
    #[error("ended, since {0}")]
    Superseded(String),

    #[error("control planes are not schedulable and no worker has joined")]
    NoWorkers,
    #[error("{have} of {want} control planes are approved")]
    ControlPlanesMissing { have: usize, want: u8 },
    #[error("has {have} control planes and wants {want}; remove one")]
    ControlPlanesSurplus { have: usize, want: u8 },
    #[error(
        "has an even number of control planes, {have} and not {want}, so no machine may be upgraded or rebooted; add or remove one"
    )]
    EvenControlPlanes { have: usize, want: u8 },
    #[error("{machine}: {state}")]
    OfMachine { machine: String, state: Box<State> },
}

/// How a state shows in kstatus's conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Ready,
    /// Not ready, and nothing is wrong or under way.
    Idle,
    Reconciling,
    Stalled,
}

impl State {
    /// The reason doubles as an event reason, so the set stays closed.
    pub(crate) fn reason_and_class(&self) -> (&'static str, Class) {
        use Class::{Idle, Reconciling, Stalled};
        match self {
            Self::Ready(_) => ("Ready", Class::Ready),
            Self::Invalid(fault) => (fault.reason, Stalled),
            Self::ClusterMissing(_) => ("ClusterMissing", Reconciling),
            Self::Settling => ("Settling", Reconciling),
            Self::Terminating => ("Terminating", Idle),
            Self::NotAgreed => ("NotAgreed", Idle),
            Self::Unobserved => ("Unobserved", Reconciling),
            Self::Pending(_) => ("Pending", Idle),
            Self::InDoubt(_) => ("IdentityInDoubt", Idle),
            Self::CertificateChanged { .. } => ("CertificateChanged", Stalled),
            Self::Registering(_) => ("RegisteringSchematic", Reconciling),
            Self::RegistrationFailed { .. } => ("SchematicUnregistered", Stalled),
            Self::Rejected => ("Rejected", Idle),
            Self::Unreachable(_) => ("Unreachable", Reconciling),
            Self::Foreign => ("AlreadyConfigured", Stalled),
            Self::WrongMachine { .. } => ("IdentityMismatch", Stalled),
            Self::NoIdentity => ("NoIdentity", Stalled),
            Self::Duplicate { .. } => ("Duplicate", Stalled),
            Self::WaitingForControlPlane | Self::WaitingForMember(_) => ("WaitingForControlPlane", Reconciling),
            Self::MakingBundle => ("MakingBundle", Reconciling),
            Self::BundleLost { .. } => ("SecretMissing", Stalled),
            Self::WaitingToFound(_) | Self::BundleAwaits(_) => ("WaitingForMachines", Reconciling),
            Self::MayExist(_) => ("ClusterMayExist", Stalled),
            Self::TooManyControlPlanes(_) => ("TooManyControlPlanes", Stalled),
            Self::MemberDown(_) => ("WaitingForControlPlane", Reconciling),
            Self::Deleted => ("Removing", Reconciling),
            Self::Removed(_) => ("Removed", Idle),
            Self::NotWiped(_) => ("NotWiped", Stalled),
            Self::Unremovable(_) => ("NodeUnreachable", Stalled),
            Self::ControlPlanesSurplus { .. } => ("TooManyControlPlanes", Stalled),
            Self::EvenControlPlanes { .. } => ("EvenControlPlanes", Reconciling),
            Self::Installing => ("Installing", Reconciling),
            Self::InstallFailed(_) => ("InstallFailed", Stalled),
            Self::ClusterExists => ("ClusterMayExist", Stalled),
            Self::EtcdLost => ("EtcdLost", Stalled),
            Self::Bootstrapping => ("Bootstrapping", Reconciling),
            Self::ReturnedToMaintenance(_) => ("ReturnedToMaintenance", Stalled),
            Self::Busy => ("Busy", Reconciling),
            Self::Starting(_) => ("Starting", Reconciling),
            Self::Unhealthy(_) => ("Unhealthy", Reconciling),
            Self::KubernetesUnreachable => ("KubernetesUnreachable", Reconciling),
            Self::NodeNotReady => ("NodeNotReady", Reconciling),
            Self::CniMissing(_) => ("CNIMissing", Reconciling),
            Self::Applying => ("Applying", Reconciling),
            Self::Verifying => ("Verifying", Reconciling),
            Self::Queued(_) | Self::InLine | Self::Displaced(_) => ("Queued", Reconciling),
            Self::LockHeld(_) => ("LockHeld", Reconciling),
            Self::RolloutFailed { .. } | Self::Reverted { .. } => ("RolloutFailed", Stalled),
            Self::Refused { .. } => ("ConfigRefused", Stalled),
            Self::Drifted { .. } => ("Drifted", Stalled),
            Self::NeedsApproval { .. } => ("ApprovalRequired", Stalled),
            Self::RebootRequired(_) => ("RebootRequired", Stalled),
            Self::RestartRequired(_) => ("APIServerRestartRequired", Stalled),
            Self::UpgradeRequired(_) => ("UpgradeRequired", Stalled),
            Self::ContractRefused { .. } => ("ContractRefused", Stalled),
            Self::Proposed { need, .. } => need.reason_and_class(),
            Self::InOperation(_) => ("InOperation", Reconciling),
            Self::Unreadable(_) => ("NodeUnreachable", Reconciling),
            Self::AwaitsApproval { .. } | Self::OtherPlanApproved { .. } => ("ApprovalRequired", Stalled),
            Self::Running(wait @ Wait::Paused(_)) => (wait.reason(), Idle),
            Self::Running(wait @ Wait::Unevacuable { .. }) => (wait.reason(), Stalled),
            Self::Running(wait) => (wait.reason(), Reconciling),
            Self::OperationFailed { .. } => ("OperationFailed", Stalled),
            Self::StorageTimeout { .. } => ("StorageTimeout", Stalled),
            Self::ExtensionsMissing { is_under_way, .. } => {
                ("ExtensionsMissing", if *is_under_way { Reconciling } else { Stalled })
            }
            Self::Aborted => ("Aborted", Idle),
            Self::Superseded(_) => ("Superseded", Idle),
            Self::Suspended | Self::BackupSuspended => ("Suspended", Idle),
            Self::Restored => ("Restored", Stalled),
            Self::Rotating => ("Rotating", Idle),
            Self::BackingUp => ("BackingUp", Reconciling),
            Self::BackupFailed(_) => ("BackupFailed", Stalled),
            Self::Unchangeable(_) => ("Unchangeable", Stalled),
            Self::NoWorkers => ("NoWorkers", Reconciling),
            Self::ControlPlanesMissing { .. } => ("ControlPlanesMissing", Reconciling),
            Self::OfMachine { state, .. } => state.reason_and_class(),
        }
    }

    pub(crate) fn class(&self) -> Class {
        self.reason_and_class().1
    }

    /// Whether the state ends without anybody's help.
    pub(crate) fn passes_by_itself(&self) -> bool {
        let needs_help = matches!(
            self,
            Self::Unreachable(_)
                | Self::Unreadable(_)
                | Self::Unhealthy(_)
                | Self::CniMissing(_)
                | Self::NoWorkers
                | Self::MemberDown(_)
                | Self::WaitingForControlPlane
                | Self::WaitingToFound(_)
        );
        self.class() == Class::Reconciling && !needs_help
    }

    /// The operation that would end this state.
    pub(crate) fn needs(&self) -> Option<OperationType> {
        match self {
            Self::UpgradeRequired(_) => Some(OperationType::Upgrade),
            Self::Deleted => Some(OperationType::Reset),
            Self::RebootRequired(_) | Self::RestartRequired(_) => Some(OperationType::ConfigRollout),
            _ => None,
        }
    }

    /// This state of a machine, as its cluster or a patch reports it.
    pub(crate) fn of_machine(&self, machine: &str) -> Self {
        match self {
            Self::RolloutFailed { .. } | Self::Reverted { .. } | Self::OperationFailed { .. } => self.clone(),
            _ => Self::OfMachine { machine: machine.to_owned(), state: Box::new(self.clone()) },
        }
    }
}
