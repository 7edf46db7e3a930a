//! What can go wrong in running the simulator.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::{io, iter};

/// A failure of the simulator itself, as opposed to one that it simulates.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what each variant means")]
pub enum Error {
    #[error("{0:?} is not a Talos release from v1.10.0 to v1.14")]
    Release(String),
    #[error("{0:?} is not a platform of Talos, such as metal, aws or hcloud")]
    Platform(String),
    #[error("the number of machines must be from 1 to {max}")]
    Count { max: usize },
    #[error("{0} is not on PATH")]
    MissingProgram(&'static str),
    #[error("another simulator is using {}", .0.display())]
    Busy(PathBuf),
    #[error("writing {}", path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error("listening on loopback")]
    Listen(#[source] io::Error),
    #[error("starting {program}")]
    Spawn { program: String, source: io::Error },
    #[error("issuing a certificate")]
    Certificate(#[from] rcgen::Error),
    #[error("no machine has the address {0}")]
    UnknownMachine(Ipv4Addr),
    /// A machine cannot move there.
    #[error("{0} is not a free address in the machine's subnet")]
    Taken(Ipv4Addr),
    #[error("the machines serve no call named {0:?}")]
    UnknownCall(String),
    #[error("reaching the simulator of {}", dir.display())]
    Control { dir: PathBuf, source: io::Error },
    #[error("the simulator refused: {0}")]
    Refused(String),
}

impl Error {
    pub(crate) fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Write { path: path.to_owned(), source }
    }
}

/// An error with all its causes, on one line.
pub(crate) fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
