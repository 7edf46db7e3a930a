//! The driver for real machines.

mod perform;
mod read;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;

use ichor_plan::{Contact, Outcome, Step};
use jiff::{SignedDuration, Timestamp};
use talos_client::Credentials;
use talos_config::SecretsBundle;
use tokio::sync::Notify;

pub use self::read::look;
use self::watch::Watcher;
use crate::drivers::{Machines, Target};
use crate::error::{Error, describe};

/// Keeps a watch open on each machine, and takes steps on connections of their own.
pub struct TalosMachines {
    changed: Arc<Notify>,
    bundle: String,
    watchers: BTreeMap<String, Watcher>,
}

impl TalosMachines {
    /// `changed` is notified whenever a machine is seen to change.
    pub fn new(changed: Arc<Notify>) -> Self {
        Self { changed, bundle: String::new(), watchers: BTreeMap::new() }
    }
}

impl Machines for TalosMachines {
    fn observe(&mut self, bundle: &SecretsBundle, targets: BTreeMap<String, Target>) -> BTreeMap<String, Contact> {
        let text = bundle.to_yaml();
        self.watchers.retain(|name, watcher| text == self.bundle && targets.get(name) == Some(watcher.target()));
        self.bundle = text;

        let bundle = Arc::new(bundle.clone());
        for (name, target) in targets {
            self.watchers.entry(name).or_insert_with(|| Watcher::start(target, &bundle, self.changed.clone()));
        }
        self.watchers.iter().filter_map(|(name, watcher)| Some((name.clone(), watcher.latest()?))).collect()
    }

    async fn perform(&self, bundle: &SecretsBundle, step: &Step) -> Outcome {
        match credentials(bundle) {
            Ok(credentials) => perform::perform(step, &credentials).await,
            Err(error) => Outcome::NotDone(describe(&error)),
        }
    }

    fn forget(&mut self, machine: &str) {
        self.watchers.remove(machine);
        self.changed.notify_one();
    }

    fn forget_all(&mut self) {
        self.watchers.clear();
    }
}

/// From a little before now, since a node's clock may be behind, until `lifetime` from now.
pub fn validity(lifetime: SignedDuration) -> std::ops::Range<Timestamp> {
    let now = Timestamp::now();
    now - SignedDuration::from_mins(10)..now + lifetime
}

/// A certificate is checked only in the handshake, so each connection gets a short-lived one of its own.
fn credentials(bundle: &SecretsBundle) -> Result<Credentials, Error> {
    let issued =
        bundle.talos_client(&["os:admin"], validity(SignedDuration::from_hours(1))).map_err(Error::credentials)?;
    Credentials::from_pem(&issued.ca, &issued.certificate, &issued.key).map_err(Error::credentials)
}
