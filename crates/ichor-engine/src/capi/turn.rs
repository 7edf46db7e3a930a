//! One config's turn: doing what the planner asks until it has a status to record.

use std::collections::BTreeMap;
use std::time::Duration;

use ichor_api::capi::{FINALIZER, TalosConfig, TalosConfigSpec};
use ichor_plan::capi::{Inputs, Next, Verdict, plan};
use jiff::Timestamp;
use kube::api::{Patch, PatchParams, PostParams};
use kube::runtime::events::{Event, EventType};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

use super::cache::{Shared, Snapshot};
use super::secrets::Secrets;
use super::views::slim;
use super::{Key, RETRY};
use crate::Error;
use crate::kubernetes::{Chronicle, call};

/// How often one Secret may be read or written in a turn.
const ROUNDS: usize = 6;

pub(super) struct Provider {
    client: Client,
    cache: Shared,
    secrets: Secrets,
    chronicle: Chronicle,
}

impl Provider {
    pub(super) fn new(client: Client, cache: Shared) -> Self {
        let chronicle = Chronicle::new(client.clone());
        Self { secrets: Secrets::new(client.clone(), cache.clone()), client, cache, chronicle }
    }

    /// Returns when to look again even if nothing changes.
    pub(super) async fn take_turn(&self, key: &Key) -> Result<Option<Duration>, Error> {
        let Some(Snapshot { config, member, has_namesake, cluster, addresses }) = self.cache.lock().snapshot(key)
        else {
            return Ok(None);
        };
        let mut inputs = Inputs {
            config: &config,
            owner: member.as_ref().map(|member| &member.owner),
            has_namesake,
            cluster: cluster.as_deref(),
            control_plane_addresses: addresses,
            secrets: BTreeMap::new(),
        };
        let mut rounds = BTreeMap::<String, usize>::new();
        loop {
            let (name, found) = match plan(&inputs, Timestamp::now()) {
                Next::Read(read) => (read.name.clone(), self.secrets.read(key, &read).await?),
                Next::Write(mut write) => {
                    let doubts = std::mem::take(&mut write.doubts);
                    let written = (write.name.clone(), self.secrets.write(key, write).await?);
                    self.warn(key, &config, doubts.into_iter().map(|doubt| ("ConfigWarning", doubt)).collect()).await;
                    written
                }
                Next::MakeBundle(contract, write) => {
                    (write.name.clone(), self.secrets.make_bundle(key, contract, write).await?)
                }
                Next::RemoveFinalizer => return self.remove_finalizer(key, &config).await.map(|()| None),
                Next::Record(_) if self.forget_false_absences(key, &mut inputs) => continue,
                Next::Record(verdict) => return self.record(key, &config, *verdict).await,
            };
            let count = rounds.entry(name.clone()).or_default();
            *count += 1;
            if *count > ROUNDS {
                tracing::warn!("TalosConfig {key}: the Secret {name} keeps changing");
                return Ok(Some(RETRY));
            }
            inputs.secrets.insert(name, found);
        }
    }

    /// Secrets are read one by one, so a bundle that another config has just made could pass for lost beside its CA.
    fn forget_false_absences(&self, key: &Key, inputs: &mut Inputs) -> bool {
        let (cache, before) = (self.cache.lock(), inputs.secrets.len());
        inputs.secrets.retain(|name, found| found.is_some() || cache.secrets.get(&key.beside(name)).is_none());
        inputs.secrets.len() < before
    }

    /// The resource version makes the write fail if the config is stale, and then nothing is told either.
    async fn record(&self, key: &Key, config: &TalosConfig, verdict: Verdict) -> Result<Option<Duration>, Error> {
        let recheck = verdict.recheck.map(|delay| delay.try_into().unwrap_or(RETRY));
        if config.status.clone().unwrap_or_default() == verdict.status {
            return Ok(recheck);
        }
        // The API server takes only the status, so the spec need not travel.
        let (metadata, spec) = (config.metadata.clone(), TalosConfigSpec::default());
        let new = TalosConfig { metadata, spec, status: Some(verdict.status) };
        let (api, params) = (self.api(key), PostParams::default());
        let operation = format!("writing the status of TalosConfig {key}");
        let mut written = match call(operation, api.replace_status(&key.name, &params, &new)).await {
            Err(error) if error.has_code(404) => return Ok(None),
            result => result?,
        };
        written.metadata = slim(written.metadata);
        let version = written.resource_version().unwrap_or_default();
        self.cache.lock().learn(|it| &mut it.configs, key, &key.name, Some((&version, written)));
        self.warn(key, config, verdict.warnings).await;
        Ok(recheck)
    }

    async fn warn(&self, key: &Key, config: &TalosConfig, warnings: Vec<(&str, String)>) {
        for (reason, note) in warnings {
            tracing::warn!("TalosConfig {key}: {note}");
            let (reason, action) = (reason.to_owned(), "Reconcile".to_owned());
            let event = Event { type_: EventType::Warning, reason, note: Some(note), action, secondary: None };
            if let Err(error) = self.chronicle.publish(&event, &config.object_ref(&())).await {
                error.log();
            }
        }
    }

    async fn remove_finalizer(&self, key: &Key, config: &TalosConfig) -> Result<(), Error> {
        let others: Vec<_> = config.finalizers().iter().filter(|it| *it != FINALIZER).collect();
        let patch = json!({"metadata": {"resourceVersion": config.resource_version(), "finalizers": others}});
        let operation = format!("removing the finalizer of TalosConfig {key}");
        match call(operation, self.api(key).patch(&key.name, &PatchParams::default(), &Patch::Merge(patch))).await {
            Err(error) if !error.has_code(404) => Err(error),
            _ => Ok(()),
        }
    }

    fn api(&self, key: &Key) -> Api<TalosConfig> {
        Api::namespaced(self.client.clone(), &key.namespace)
    }
}
