//! A machine that waits for its first config.

use std::ops::Deref;

use crate::address::Address;
use crate::connection::Connection;
use crate::error::{Cause, Error};
use crate::tls::{self, Trust};
use crate::{Applied, DryRun, Reader, apply};

/// One connection to a machine in maintenance mode.
///
/// No CA vouches for such a machine, and a config holds its cluster's keys. Before you send one, even in a dry run,
/// make sure of the [fingerprint](Self::fingerprint).
#[derive(Clone, Debug)]
pub struct MaintenanceNode {
    reader: Reader,
}

impl MaintenanceNode {
    /// Connects without a client certificate. With a `pinned` fingerprint, any other key fails the handshake.
    pub async fn connect(address: &str, pinned: Option<&str>) -> Result<Self, Error> {
        let address = Address::parse(address)?;
        let trust = match pinned {
            Some(pinned) if tls::is_fingerprint(pinned) => Trust::Pinned(pinned.to_owned()),
            Some(pinned) => {
                let cause = Cause::BadInput("expected a SHA-256 hash in base64");
                return Err(Error::new(format!("parsing the fingerprint {pinned:?}"), cause));
            }
            None => Trust::Anyone,
        };
        Connection::open(&address, trust).await.map(Self::over)
    }

    pub(crate) fn over(connection: Connection) -> Self {
        Self { reader: Reader { connection } }
    }

    /// The SHA-256 of its public key in base64, as its console shows it and `talosctl --cert-fingerprint` takes it.
    ///
    /// It changes with a reboot, a new address or host name, and every twelve hours.
    pub fn fingerprint(&self) -> &str {
        self.connection.fingerprint()
    }

    /// Has the machine validate a config against its hardware, and changes nothing.
    pub async fn dry_run(&self, config: &str) -> Result<DryRun, Error> {
        // Up to Talos 1.12 the reply leaves its mode unset, which reads as "reboot".
        Ok(DryRun { needs_reboot: false, ..apply::dry_run(&self.connection, config).await? })
    }

    /// Gives the machine its first config. Success means only that it was accepted.
    ///
    /// The machine then leaves maintenance mode, which ends this connection. Unless Talos is on its disk already, it
    /// installs and reboots.
    pub async fn install(&self, config: &str) -> Result<Applied, Error> {
        apply::install(&self.connection, config).await
    }
}

impl Deref for MaintenanceNode {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.reader
    }
}
