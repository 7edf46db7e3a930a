//! What went wrong, and whether the node may have acted all the same.

use std::error::Error as StdError;
use std::time::Duration;
use std::{fmt, io, iter};

use tonic::{Code, Status};

const BAD_INSTALLER: &str = "error validating installer image";

/// How Talos begins the errors, sent without a fitting code, of a legacy upgrade that etcd is in no state for.
const ETCD_UNFIT: [&str; 3] =
    ["failed to create etcd client", "failed to acquire upgrade mutex", "error validating etcd for upgrade"];

/// Parts of the errors, sent without a fitting code, with which Talos turns a request down before it acts.
const TURNED_DOWN: [&str; 8] = [
    "not found in containerd store",
    "cannot rollback to",
    "previous UKI not found",
    "cannot forfeit leadership, only one member",
    "doesn't support restart operation",
    "doesn't support start operation",
    "\" not defined",
    "failed to parse image reference",
];

/// A failed operation. The message names the operation and the node; the cause is in [`source`](StdError::source).
#[derive(Debug, thiserror::Error)]
#[error("{operation}")]
pub struct Error {
    operation: String,
    #[source]
    cause: Cause,
}

/// What a caller may conclude from an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// There was no connection, so the request never left.
    NotSent,
    /// The request or its config is bad. Sending it again cannot help.
    Invalid,
    /// The node is not ready for the request and did nothing. Try again.
    NotNow,
    /// The node may not or cannot do this, and did nothing.
    Refused,
    /// The request may have been carried out. Read the node to find out.
    Unknown,
}

/// A node's answer to a call that was made by other means.
impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self::new("calling the node", status.into())
    }
}

impl Error {
    pub(crate) fn new(operation: impl Into<String>, cause: Cause) -> Self {
        Self { operation: operation.into(), cause }
    }

    pub(crate) fn cause(&self) -> &Cause {
        &self.cause
    }

    /// Whether the request may have been carried out, and whether to send it again.
    pub fn kind(&self) -> ErrorKind {
        match &self.cause {
            Cause::Connect(_) | Cause::Closed | Cause::Preparing(_) => ErrorKind::NotSent,
            Cause::BadInput(_) => ErrorKind::Invalid,
            Cause::Answer(answer) => answer.kind(),
            Cause::Absent(_) => ErrorKind::NotNow,
            Cause::Deadline(_) | Cause::Stalled(_) | Cause::Lost(_) | Cause::Malformed(_) => ErrorKind::Unknown,
        }
    }

    /// The node's own words, cut before any diff.
    ///
    /// Those about a config can quote its secrets, so they appear nowhere else: scrub them before you show them.
    pub fn node_message(&self) -> Option<&str> {
        self.answer().map(|answer| answer.text.as_str())
    }

    /// Whether a pull or a legacy upgrade failed because the registry does not have the image.
    pub fn is_image_missing(&self) -> bool {
        self.answer().is_some_and(|answer| match answer.code {
            // The check of an image's signature can be the first to miss it, and has words of its own.
            Code::NotFound => answer.text.contains("image") || answer.text.contains("not found"),
            _ => answer.text.starts_with(BAD_INSTALLER) && answer.text.contains("not found"),
        })
    }

    /// Whether the client certificate's role does not allow the call.
    pub fn is_forbidden(&self) -> bool {
        self.answer().is_some_and(|answer| answer.code == Code::PermissionDenied && !answer.is_unsupported_resource())
    }

    pub(crate) fn code(&self) -> Option<Code> {
        self.answer().map(|answer| answer.code)
    }

    fn answer(&self) -> Option<&Answer> {
        match &self.cause {
            Cause::Answer(answer) => Some(answer),
            _ => None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("{0}")]
    BadInput(&'static str),
    #[error(transparent)]
    Connect(#[from] ConnectFailure),
    #[error("the connection had already closed")]
    Closed,
    /// A read failed that the request itself had to wait for.
    #[error(transparent)]
    Preparing(Box<Error>),
    #[error("no reply within {0:?}")]
    Deadline(Duration),
    #[error("no progress for {0:?}")]
    Stalled(Duration),
    #[error("the connection was lost: {0}")]
    Lost(String),
    #[error("{0}")]
    Answer(Answer),
    #[error("the node has no {0} yet")]
    Absent(&'static str),
    #[error("the reply {0}")]
    Malformed(&'static str),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConnectFailure {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("no answer within {0:?}")]
    Deadline(Duration),
    #[error("the node's certificate is not from this cluster's CA")]
    OtherIssuer,
    #[error("the node's fingerprint is {found}, not the pinned {pinned}")]
    OtherKey { pinned: String, found: String },
    #[error("the node is already configured: it demands a client certificate")]
    CertificateDemanded {
        /// The node's own certificate and its issuers.
        chain: Vec<rustls::pki_types::CertificateDer<'static>>,
    },
    #[error("the node did not accept the client certificate, which may be out of date by the node's clock")]
    CertificateRefused(#[source] io::Error),
    #[error("what listens there is not a Talos API: it does not speak HTTP/2")]
    NotGrpc,
}

impl From<Status> for Cause {
    fn from(status: Status) -> Self {
        // Only a status made up on our side, for a broken transport, has a source.
        match iter::successors(status.source(), |&error| error.source()).last() {
            Some(root) if matches!(root.downcast_ref(), Some(Self::Closed)) => Self::Closed,
            Some(root) => Self::Lost(root.to_string()),
            None => Self::Answer(Answer::new(status.code(), status.message())),
        }
    }
}

impl Cause {
    /// The cause for a call that carried a config, whose secrets the node may quote back.
    pub(crate) fn about_config(status: Status) -> Self {
        match Self::from(status) {
            Self::Answer(answer) => Self::Answer(Answer { withheld: true, ..answer }),
            other => other,
        }
    }
}

/// An error that the node itself sent.
pub(crate) struct Answer {
    code: Code,
    text: String,
    withheld: bool,
}

impl Answer {
    pub(crate) fn new(code: Code, text: &str) -> Self {
        Self { code, text: printable(before_diff(text)), withheld: false }
    }

    pub(crate) fn is_unsupported_resource(&self) -> bool {
        self.code == Code::PermissionDenied && self.text.contains("is not supported")
    }

    fn kind(&self) -> ErrorKind {
        match self.code {
            // These take the code of whichever error they wrap.
            _ if self.text.starts_with(BAD_INSTALLER) => ErrorKind::Refused,
            _ if ETCD_UNFIT.iter().any(|start| self.text.starts_with(start)) => ErrorKind::NotNow,
            Code::Unknown | Code::Internal if TURNED_DOWN.iter().any(|part| self.text.contains(part)) => {
                ErrorKind::Refused
            }
            Code::InvalidArgument => ErrorKind::Invalid,
            // Up to Talos 1.12, maintenance mode gives this refusal no code.
            Code::Unknown if self.text.starts_with("failed to parse config") => ErrorKind::Invalid,
            // Up to Talos 1.12, a worker refuses a bootstrap with the code that means "later".
            Code::FailedPrecondition if self.text.contains("only be performed on a control plane") => {
                ErrorKind::Refused
            }
            Code::FailedPrecondition if self.text.contains("is not supported in") => ErrorKind::Refused,
            Code::FailedPrecondition => ErrorKind::NotNow,
            Code::PermissionDenied
            | Code::Unauthenticated
            | Code::Unimplemented
            | Code::NotFound
            | Code::AlreadyExists => ErrorKind::Refused,
            _ => ErrorKind::Unknown,
        }
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the node answered {:?}", self.code)?;
        if self.withheld || self.text.is_empty() { Ok(()) } else { write!(f, ": {}", self.text.replace('\n', " ")) }
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn before_diff(text: &str) -> &str {
    let starts = ["Config diff:", "diff:", "\n--- ", "\n@@ "].into_iter().filter_map(|marker| text.find(marker));
    starts.min().map_or(text, |start| &text[..start]).trim_end()
}

/// Blanks control characters, so that a node's text cannot drive a terminal. Lines are kept.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(status: Status) -> Error {
        Error::new("testing", status.into())
    }

    #[test]
    fn only_a_clear_refusal_counts_as_not_carried_out() {
        for (code, text, kind) in [
            (Code::InvalidArgument, "", ErrorKind::Invalid),
            (Code::Unknown, "failed to parse config: line 1", ErrorKind::Invalid),
            (Code::FailedPrecondition, "time is not in sync yet", ErrorKind::NotNow),
            (Code::FailedPrecondition, "bootstrap can only be performed on a control plane node", ErrorKind::Refused),
            (Code::PermissionDenied, "", ErrorKind::Refused),
            (Code::Unimplemented, "", ErrorKind::Refused),
            (Code::Unavailable, "error validating installer image \"a\": no containerd", ErrorKind::Refused),
            (Code::Unknown, "failed to acquire upgrade mutex: locked", ErrorKind::NotNow),
            (Code::FailedPrecondition, "method is not supported in container mode", ErrorKind::Refused),
            (Code::Internal, "upgrade failed: failed to send exit code", ErrorKind::Unknown),
            (Code::Unknown, "failed to save", ErrorKind::Unknown),
            (Code::Internal, "", ErrorKind::Unknown),
            (Code::Unavailable, "", ErrorKind::Unknown),
            (Code::Cancelled, "", ErrorKind::Unknown),
            (Code::DeadlineExceeded, "", ErrorKind::Unknown),
        ] {
            assert_eq!(error(Status::new(code, text)).kind(), kind, "{code:?} {text}");
        }
    }

    #[test]
    fn a_broken_transport_is_never_taken_for_a_refusal() {
        let mut status = Status::permission_denied("h2 protocol error");
        status.set_source(std::sync::Arc::new(io::Error::other("stream reset")));
        let error = error(status);
        assert_eq!((error.kind(), error.node_message()), (ErrorKind::Unknown, None));
    }

    #[test]
    fn the_nodes_text_is_cut_before_a_diff() {
        for diff in ["\ndiff:\n+ token: a", "\nConfig diff:\n\n+ token: a", "\n--- a\n+++ b", "\n@@ -1 +1 @@\n+ a"] {
            assert_eq!(error(Status::invalid_argument(format!("refused{diff}"))).node_message(), Some("refused"));
        }
    }

    #[test]
    fn the_nodes_text_is_shown_on_one_line_without_escapes() {
        let error = error(Status::internal("one\n\x1b[2Jtwo"));
        assert_eq!(error.source().unwrap().to_string(), "the node answered Internal: one  [2Jtwo");
    }
}
