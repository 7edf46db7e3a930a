//! One cluster's loop. Each has a task of its own, so that a dead cluster slows no other.

use std::sync::Arc;
use std::time::Instant;

use ichor_engine::Reconciler;
use ichor_engine::integrations::Integrations;
use ichor_engine::kubernetes::{KubeCluster, KubeStore};
use ichor_engine::talos::TalosMachines;
use ichor_plan::run::Name;
use jiff::Timestamp;
use kube::Client;
use tokio::sync::Notify;
use tracing::Instrument;

use crate::pace;
use crate::server::Health;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ClusterKey {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

/// Runs for as long as the cluster exists.
pub(crate) async fn run(
    client: Client,
    key: ClusterKey,
    own_pod: Option<Name>,
    waker: Arc<Notify>,
    health: Arc<Health>,
) -> ClusterKey {
    let ClusterKey { namespace, name } = &key;
    let store = KubeStore::new(client, namespace, name);
    let managed = KubeCluster::new(format!("rollout/{namespace}/{name}"), waker.clone(), own_pod);
    let mut reconciler = Reconciler::new(store, TalosMachines::new(waker.clone()), managed, Timestamp::now);

    let meters = health.metrics.clusters.meters(&key);
    let failures = meters.integration_failures.clone();
    let mut integrations = Integrations::new(Arc::new(move || _ = failures.inc()));

    let turns = async {
        loop {
            let began = Instant::now();
            let result = reconciler.pass().await;
            meters.count_turn(began.elapsed(), result.as_ref().err());
            let recheck = match result {
                Ok(Some(pass)) => {
                    integrations.serve(&pass, Timestamp::now());
                    health.metrics.clusters.update(&key, &pass.inputs);
                    Ok(pass.recheck)
                }
                Ok(None) => match reconciler.store().mark_orphans(Timestamp::now()).await {
                    Ok(()) => return,
                    Err(error) => Err(error),
                },
                Err(error) if error.has_code(404) => {
                    reconciler.store().release_machines_if_uninstalled().await.and(Err(error))
                }
                Err(error) => Err(error),
            };
            pace::rest(recheck, &waker).await;
        }
    };
    turns.instrument(tracing::info_span!("cluster", %namespace, %name)).await;
    health.metrics.clusters.forget(&key);
    key
}
