//! Keeps a cluster's kubeconfig and talosconfig in Secrets.

use std::collections::BTreeSet;
use std::time::Duration;

use ichor_plan::credentials::{Upkeep, publications};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::time::Instant;

use super::call;
use crate::{Error, Pass};

/// A busy loop takes many turns a second.
const PAUSE_WHILE_BUSY: Duration = Duration::from_secs(5);

/// For the clusters of one namespace.
pub struct Publisher {
    secrets: Api<Secret>,
    looked: Option<Instant>,
    /// Someone else's Secrets, of which the log has been told.
    taken: BTreeSet<String>,
}

impl Publisher {
    /// It writes nowhere but in `namespace`.
    pub fn new(client: Client, namespace: &str) -> Self {
        Self { secrets: Api::namespaced(client, namespace), looked: None, taken: BTreeSet::new() }
    }

    /// Follows a turn of the cluster's loop.
    pub async fn serve(&mut self, pass: &Pass, now: Timestamp) -> Result<(), Error> {
        if !pass.is_at_rest && self.looked.is_some_and(|then| then.elapsed() < PAUSE_WHILE_BUSY) {
            return Ok(());
        }
        self.looked = Some(Instant::now());
        for publication in publications(&pass.inputs) {
            let (name, params) = (&publication.name, PostParams::default());
            let stored = call(format!("reading Secret {name}"), self.secrets.get_metadata_opt(name)).await?;
            let stored = stored.map(|secret| secret.metadata);
            let writing = format!("writing Secret {name}");
            match publication.upkeep(stored.as_ref(), now).map_err(Error::credentials)? {
                Upkeep::Write(new) if stored.is_some() => {
                    _ = call(writing, self.secrets.replace(name, &params, &new)).await?
                }
                Upkeep::Write(new) => _ = call(writing, self.secrets.create(&params, &new)).await?,
                Upkeep::NotOurs if self.taken.insert(name.clone()) => {
                    tracing::warn!("Secret {name} is someone else's, so no client config is published in it");
                }
                Upkeep::NotOurs | Upkeep::Nothing => {}
            }
        }
        Ok(())
    }
}
