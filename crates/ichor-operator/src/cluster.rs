//! One cluster's loop. Each has a task of its own, so that a dead cluster slows no other.

use std::sync::Arc;
use std::time::Duration;

use ichor_engine::Reconciler;
use ichor_engine::kubernetes::{KubeCluster, KubeStore};
use ichor_engine::talos::TalosMachines;
use jiff::Timestamp;
use kube::Client;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

/// Lets a burst of events gather into one turn.
const BREATH: Duration = Duration::from_millis(100);

/// Fixed, since a growing delay would leave work idle long after its obstacle has gone.
const RETRY: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ClusterKey {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

/// Runs for as long as the cluster exists.
pub(crate) async fn run(client: Client, key: ClusterKey, waker: Arc<Notify>) -> ClusterKey {
    let ClusterKey { namespace, name } = &key;
    let store = KubeStore::new(client, namespace, name);
    let managed = KubeCluster::new(format!("rollout/{namespace}/{name}"));
    let mut reconciler = Reconciler::new(store, TalosMachines::new(waker.clone()), managed, Timestamp::now);

    let turns = async {
        loop {
            let recheck = match reconciler.pass().await {
                Ok(Some(pass)) => Ok(pass.recheck),
                Ok(None) => match reconciler.store().mark_orphans(Timestamp::now()).await {
                    Ok(()) => return,
                    Err(error) => Err(error),
                },
                Err(error) => Err(error),
            };
            let recheck = recheck.unwrap_or_else(|error| {
                error.log();
                RETRY
            });
            let _woken_or_due = timeout(recheck, waker.notified()).await;
            sleep(BREATH).await;
        }
    };
    turns.instrument(tracing::info_span!("cluster", %namespace, %name)).await;
    key
}
