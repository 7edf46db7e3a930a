//! What an adoption comes to.

use std::collections::BTreeMap;
use std::fmt;

use ichor_api::machine::ApprovalState;
use talos_config::SecretsError;

use crate::fault::Fault;
use crate::inputs::Inputs;

/// The objects, and how far they are proved.
#[non_exhaustive]
pub struct Adoption {
    /// All of the cluster's objects and Secrets, changed or not.
    pub inputs: Inputs,
    /// By machine name.
    pub verdicts: BTreeMap<String, Verdict>,
    /// What else a person should know.
    pub notes: Vec<String>,
}

/// How one machine stands to the objects.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// They render to its config, or at least to all that was edited on it.
    Exact,
    /// It holds what Ichor last applied, and they have moved on since.
    NotDrifted,
    /// They render to another config, which it is not sent until a person agrees.
    Held(Vec<Gap>),
    /// Its config could not be read, and why.
    Unread(String),
    /// It is not approved.
    Skipped(ApprovalState),
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact => write!(formatter, "captured; the objects render to its config"),
            Self::NotDrifted => write!(formatter, "not drifted; it holds what Ichor last applied"),
            Self::Held(_) => write!(formatter, "held until `ichor machine release`; its config is not captured whole"),
            Self::Unread(why) => write!(formatter, "not read: {why}"),
            Self::Skipped(ApprovalState::Rejected) => {
                write!(formatter, "skipped, approval state is rejected (a rejected machine is never dialled)")
            }
            Self::Skipped(state) => write!(
                formatter,
                "skipped, approval state is {state} (only an approved machine is shown the cluster's credentials)"
            ),
        }
    }
}

/// A part of one document that the objects do not capture.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// The document, such as `KubeletConfig`; `Config` for the legacy one.
    pub document: String,
    /// What the machine holds there and what the objects have, a path a line. Secrets are masked.
    pub holds: Vec<String>,
    /// Why.
    pub why: String,
}

impl fmt::Display for Gap {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "document {}: {}", self.document, self.why)?;
        self.holds.iter().try_for_each(|line| write!(formatter, "\n  {line}"))
    }
}

/// Why there are no objects.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// No machine's config is known.
    #[error("no machine's config could be read{}", .0.iter().map(|(name, it)| format!("; machine {name:?}: {it}")).collect::<String>())]
    NothingRead(BTreeMap<String, Verdict>),
    /// The machine whose drift is wanted has no object.
    #[error("the cluster has no TalosMachine {0}")]
    NoSuchMachine(String),
    /// A config is not a whole machine's.
    #[error("the config of {machine} {lack}")]
    NotAMachine {
        /// The machine.
        machine: String,
        /// What is wrong with it.
        lack: &'static str,
    },
    /// Only workers were read.
    #[error("a worker's config lacks the cluster's keys; adopt a control plane too, or give the bundle with --secrets")]
    OnlyWorkers,
    /// A control plane's config does not hold a whole bundle.
    #[error("recovering the secrets bundle from {machine}")]
    Bundle {
        /// The control plane.
        machine: String,
        /// The cause.
        source: SecretsError,
    },
    /// A machine's Talos CA is not the bundle's.
    #[error("{machine} belongs to another cluster: its Talos CA is not that of {keys}")]
    OtherCluster {
        /// The machine.
        machine: String,
        /// Where the bundle came from.
        keys: String,
    },
    /// No config names a Kubernetes image.
    #[error("no config tells the cluster's Kubernetes release; give it with --kubernetes-version")]
    NoKubernetesVersion,
    /// The objects cannot be rendered.
    #[error(transparent)]
    Invalid(#[from] Fault),
}
