use std::path::PathBuf;

use ichor_plan::consent::Unapprovable;
use ichor_plan::gitops::Keeper;
pub use ichor_plan::with_causes as describe;

use crate::gitops::Kept;

/// Why the loop, or something asked of it, could not go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A call to a Kubernetes API failed.
    #[error("{operation}")]
    Kubernetes {
        /// What was being done.
        operation: String,
        /// What went wrong.
        source: ApiError,
    },
    /// A file could not be read or written.
    #[error("{operation} {}", path.display())]
    File {
        /// What was being done.
        operation: &'static str,
        /// The file.
        path: PathBuf,
        /// What went wrong.
        source: std::io::Error,
    },
    /// Credentials could not be made or read.
    #[error("preparing credentials")]
    Credentials(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// The cluster lock could not be taken.
    #[error("the cluster lock is held by {0}")]
    Locked(String),
    /// Another operator runs the cluster, or is to.
    #[error("the cluster is not this operator's")]
    OtherShard,
    /// Ichor's own installation was left as it is, for this reason.
    #[error("{0}")]
    Installation(String),
    /// What was asked for would not do, and nothing was written.
    #[error(transparent)]
    Unapprovable(#[from] Unapprovable),
    /// These changes are for Git to make, and nothing was written.
    #[error("the change belongs in Git, so it was not made here")]
    KeptInGit(Vec<Kept>),
    /// The same for a Secret, whose change is not shown.
    #[error("Secret {name} {keeper}, and is to be changed in Git")]
    SecretKeptInGit {
        /// The Secret.
        name: String,
        /// Whose it is.
        keeper: Keeper,
    },
}

/// What a Kubernetes API answered, or why it did not.
#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// The server refused.
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    /// The server did not answer in time.
    #[error("no reply in time")]
    Deadline,
    /// The server could not be reached or understood. Only the root cause is kept: kube repeats it at every level.
    #[error("{0}")]
    Transport(String),
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            other => {
                let cause = root_cause(&other);
                let is_other_ca = cause.ends_with("BadSignature") || cause.ends_with("UnknownIssuer");
                Self::Transport(
                    cause
                        + if is_other_ca {
                            "; if the CA has been rotated, `ichor kubeconfig` makes a new kubeconfig"
                        } else {
                            ""
                        },
                )
            }
        }
    }
}

impl Error {
    /// Whether a Kubernetes API answered with this HTTP status.
    pub fn has_code(&self, code: u16) -> bool {
        matches!(self, Self::Kubernetes { source: ApiError::Refused(status), .. } if status.code == code)
    }

    /// Whether trying again can help: the API did not answer, was overloaded or failed, or lost a race.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Kubernetes { source: ApiError::Refused(status), .. } => matches!(status.code, 409 | 429 | 500..),
            Self::Kubernetes { .. } | Self::Locked(_) => true,
            _ => false,
        }
    }

    /// Logs an error that the next turn of the loop may not meet again.
    pub fn log(&self) {
        // A conflict only means that someone edited the object, which starts the next turn anyway.
        if self.has_code(409) {
            tracing::debug!("{}", describe(self));
        } else {
            tracing::warn!("{}", describe(self));
        }
    }

    pub(crate) fn credentials(source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Credentials(Box::new(source))
    }
}

pub(crate) fn root_cause(error: &dyn std::error::Error) -> String {
    match error.source() {
        Some(cause) => root_cause(cause),
        None => error.to_string(),
    }
}
