//! Taking a cluster for one shard, and letting it go.

use std::time::Duration;

use ichor_api::ResourceExt;
use ichor_plan::shard::{Claim, Shard};
use ichor_plan::{Event, Inputs, ObjectName};
use kube::{Api, Client};

use super::{KubeStore, LeaseHolder};
use crate::{Error, Store};

/// For a Lease that names no duration of its own.
const LEASE_DURATION: Duration = Duration::from_secs(60);

/// Where a shard stands with a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tenure {
    /// It runs the cluster, or the cluster does not exist.
    Ours,
    /// It has no business there.
    Foreign,
    /// It is to run the cluster, and the live operator of this other shard has not let go.
    Contested(String),
}

/// Settles that for one cluster. No loop of this process may run the cluster meanwhile.
pub struct Claimant {
    client: Client,
    store: KubeStore,
    shard: Shard,
    rival: Option<(String, LeaseHolder)>,
}

impl Claimant {
    /// For the `TalosCluster` of this namespace and name.
    pub fn new(client: Client, namespace: &str, cluster: &str, shard: Shard) -> Self {
        Self { store: KubeStore::new(client.clone(), namespace, cluster), client, shard, rival: None }
    }

    /// The write is a compare-and-swap, so of two shards only one succeeds.
    pub async fn settle(&mut self) -> Result<Tenure, Error> {
        let Some(mut cluster) = self.store.cluster().await? else { return Ok(Tenure::Ours) };
        let holder = match self.shard.claim(&cluster) {
            Claim::Held => return Ok(Tenure::Ours),
            Claim::Foreign => return Ok(Tenure::Foreign),
            Claim::Unwatched => {
                let (object, reason) = (ObjectName::Cluster(cluster.name_any()), "NamespaceNotWatched");
                let note = "the operator does not watch this namespace; install it with --watch-namespace".to_owned();
                tracing::warn!("{note}");
                let event = Event { object, is_warning: true, is_state: false, reason, note };
                self.store.publish(&Inputs::new(cluster), &event).await;
                return Ok(Tenure::Foreign);
            }
            Claim::TakeFrom(namespace, lease) if self.is_held(&namespace, &lease).await? => {
                return Ok(Tenure::Contested(format!("{namespace}/{lease}")));
            }
            Claim::Take | Claim::TakeFrom(..) => Some(self.shard.name.clone()),
            Claim::Release => None,
        };
        let tenure = if holder.is_some() { Tenure::Ours } else { Tenure::Foreign };
        cluster.status.get_or_insert_default().operator = holder;
        self.store.save_cluster(&mut cluster).await.map(|()| tenure)
    }

    async fn is_held(&mut self, namespace: &str, lease: &str) -> Result<bool, Error> {
        let name = format!("{namespace}/{lease}");
        self.rival.take_if(|(known, _)| *known != name);
        let (_, rival) = self.rival.get_or_insert((name, LeaseHolder::new(lease, String::new(), LEASE_DURATION)));
        Ok(rival.refresh(&Api::namespaced(self.client.clone(), namespace)).await?.is_some())
    }
}
