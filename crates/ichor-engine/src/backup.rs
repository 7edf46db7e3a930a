//! Backups of etcd: taking, storing, fetching and verifying them. No snapshot is ever held whole, or written in the
//! clear.
//!
//! ```text
//! control plane ─▶ checksum ─▶ zstd ─▶ age ─▶ parts ─▶ bucket or file
//! ```

mod bucket;
mod file;
mod format;
mod jobs;
mod keys;
mod snapshot;

use futures::stream::BoxStream;
use ichor_plan::backup::Flaw;

pub use self::bucket::{Bucket, Entry};
pub use self::file::{read_file, write_file};
pub(crate) use self::format::unseal;
pub use self::format::{Manifest, Verified, into_sealed, is_restorable, verify};
pub(crate) use self::jobs::Jobs;
pub use self::keys::{check_recipient, secret_keys};
pub use self::snapshot::Snapshot;

/// A file's bytes, a piece at a time. One that is not whole ends in an error.
pub type Pieces = BoxStream<'static, Result<Vec<u8>, BackupError>>;

/// Why a backup could not be taken, stored or read. None holds a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BackupError {
    /// A file or the bundle could not be used.
    #[error(transparent)]
    Local(#[from] crate::Error),
    /// A call to a control plane failed.
    #[error(transparent)]
    Talos(#[from] talos_client::Error),
    /// The snapshot is not fit to restore.
    #[error(transparent)]
    Flaw(#[from] Flaw),
    /// An object store failed, or its settings are wrong.
    #[error("{0}")]
    Store(String),
    /// There is nothing to take a snapshot of.
    #[error("{0}")]
    NoSource(String),
    /// A further recipient is no key.
    #[error("recipient {0} is not an age public key")]
    Recipient(usize),
    /// It is neither of the two things that can be restored.
    #[error("it is neither a backup of Ichor's nor a snapshot of etcd")]
    Unknown,
    /// It is encrypted to other keys.
    #[error("this bundle's key does not open it: it is another cluster's, or newer than the bundle")]
    WrongKey,
    /// It does not decrypt or decompress to its end.
    #[error("it is truncated or altered")]
    Damaged,
    /// A later Ichor wrote it.
    #[error("it has format {0}, which takes a newer Ichor")]
    Newer(u32),
    /// Compressing or encrypting failed.
    #[error("encrypting the snapshot")]
    Sealing(#[source] std::io::Error),
}
