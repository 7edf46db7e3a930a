//! One cluster's loop. Each has a task of its own, so that a dead cluster slows no other.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ichor_engine::integrations::Integrations;
use ichor_engine::kubernetes::{Claimant, KubeCluster, KubeStore, Publisher, Tenure};
use ichor_engine::talos::TalosMachines;
use ichor_engine::{Error, Reconciler, SystemClock};
use ichor_plan::run::Name;
use ichor_plan::shard::Shard;
use jiff::Timestamp;
use kube::Client;
use tokio::sync::Notify;
use tracing::Instrument;

use crate::pace;
use crate::server::Health;

/// No watch tells that another shard has let go.
const WHILE_CONTESTED: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ClusterKey {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

/// What the loops of all clusters share.
#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) client: Client,
    pub(crate) shard: Shard,
    pub(crate) own_pod: Option<Name>,
    pub(crate) health: Arc<Health>,
}

/// Why a loop has ended.
#[derive(PartialEq)]
enum End {
    Deleted,
    Unclaimed,
}

/// Runs for as long as the cluster exists and is this shard's.
pub(crate) async fn run(site: Site, key: ClusterKey, waker: Arc<Notify>) -> ClusterKey {
    let ClusterKey { namespace, name } = &key;
    let (mut claimant, mut told) = (Claimant::new(site.client.clone(), namespace, name, site.shard.clone()), None);
    let tenures = async {
        loop {
            let recheck = match claimant.settle().await {
                Ok(Tenure::Foreign) => return,
                Ok(Tenure::Ours) => {
                    let end = serve(&site, &key, &waker).await;
                    site.health.metrics.clusters.forget(&key);
                    if end == End::Deleted {
                        return;
                    }
                    Ok(Duration::ZERO)
                }
                Ok(Tenure::Contested(rival)) => {
                    if told.replace(rival.clone()).as_ref() != Some(&rival) {
                        tracing::warn!("leaving it to the holder of Lease {rival}, until that lets go or stops");
                    }
                    Ok(WHILE_CONTESTED)
                }
                Err(error) => Err(error),
            };
            pace::rest(recheck, &waker).await;
        }
    };
    tenures.instrument(tracing::info_span!("cluster", %namespace, %name)).await;
    key
}

async fn serve(Site { client, shard, own_pod, health }: &Site, key: &ClusterKey, waker: &Arc<Notify>) -> End {
    let ClusterKey { namespace, name } = key;
    let store = KubeStore::new(client.clone(), namespace, name).held_by(shard.clone());
    let managed = KubeCluster::new(format!("rollout/{namespace}/{name}"), waker.clone(), own_pod.clone());
    let mut reconciler = Reconciler::new(store, TalosMachines::new(waker.clone()), managed, SystemClock);
    let mut publisher = Publisher::new(client.clone(), namespace);

    let meters = health.metrics.clusters.meters(key);
    let failures = meters.integration_failures.clone();
    let mut integrations = Integrations::new(Arc::new(move || _ = failures.inc()));
    let mut has_seen_all = false;
    loop {
        let began = Instant::now();
        let result = reconciler.pass().await;
        meters.count_turn(began.elapsed(), result.as_ref().err());
        let recheck = match result {
            Ok(Some(pass)) => {
                if pass.saw_all && !std::mem::replace(&mut has_seen_all, true) {
                    tracing::info!("has checked all of its {} machines", pass.inputs.machines.len());
                }
                integrations.serve(&pass, Timestamp::now());
                health.metrics.clusters.update(key, &pass.inputs);
                publisher.serve(&pass, Timestamp::now()).await.unwrap_or_else(|error| error.log());
                Ok(pass.recheck)
            }
            Ok(None) => match reconciler.store().mark_orphans(Timestamp::now()).await {
                Ok(()) => return End::Deleted,
                Err(error) => Err(error),
            },
            Err(Error::OtherShard) => return End::Unclaimed,
            Err(error) if error.has_code(404) => {
                reconciler.store().release_machines_if_uninstalled().await.and(Err(error))
            }
            Err(error) => Err(error),
        };
        pace::rest(recheck, waker).await;
    }
}
