//! Starts a loop for each cluster, and wakes it when its objects change.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt::Debug;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use ichor_api::{TalosCluster, TalosConfigPatch, TalosEtcdBackup, TalosMachine, TalosOperation, TalosStorage};
use k8s_openapi::api::core::v1::Secret;
use kube::api::PartialObjectMeta;
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::Options;
use crate::cluster::{self, ClusterKey, Site};
use crate::server::Health;
use crate::watches::{watch, watch_edits};

/// What a watch event may concern.
enum Touched {
    Cluster(ClusterKey),
    /// Any cluster in this namespace.
    Namespace(String),
}

pub(crate) struct Supervisor {
    site: Site,
    wakers: BTreeMap<ClusterKey, Arc<Notify>>,
    loops: JoinSet<ClusterKey>,
}

impl Supervisor {
    pub(crate) fn new(client: Client, options: &Options, health: Arc<Health>) -> Self {
        let site = Site { client, shard: options.shard.clone(), own_pod: options.own_pod(), health };
        Self { site, wakers: BTreeMap::new(), loops: JoinSet::new() }
    }

    pub(crate) async fn run(&mut self) -> Infallible {
        let of = |namespace, name| Touched::Cluster(ClusterKey { namespace, name });
        let mut events = stream::select_all([
            self.watch(move |namespace, cluster: PartialObjectMeta<TalosCluster>| of(namespace, cluster.name_any())),
            self.watch(move |namespace, machine: TalosMachine| of(namespace, machine.spec.cluster_ref.name)),
            self.watch(move |namespace, patch: TalosConfigPatch| of(namespace, patch.spec.cluster_ref.name)),
            self.watch(move |namespace, operation: TalosOperation| of(namespace, operation.spec.cluster_ref.name)),
            self.watch(move |namespace, backup: TalosEtcdBackup| of(namespace, backup.spec.cluster_ref.name)),
            self.watch(move |namespace, storage: TalosStorage| of(namespace, storage.spec.cluster_ref.name)),
        ]);
        for scope in self.site.shard.scopes() {
            let client = self.site.client.clone();
            let secrets: Api<PartialObjectMeta<Secret>> =
                scope.map_or(Api::all(client.clone()), |it| Api::namespaced(client, it));
            events.push(watch(secrets).filter_map(async |it| it.namespace().map(Touched::Namespace)).boxed());
        }
        loop {
            tokio::select! {
                Some(touched) = events.next() => self.wake(touched),
                Some(ended) = self.loops.join_next() => match ended {
                    Ok(key) => self.retire(key),
                    // A panic is a bug, and a restart is better than a cluster that nobody looks after.
                    Err(error) => std::panic::resume_unwind(error.into_panic()),
                },
            }
        }
    }

    /// Returns once no loop can make another call.
    pub(crate) async fn stop(&mut self) {
        self.loops.shutdown().await;
        self.wakers.keys().for_each(|key| self.site.health.metrics.clusters.forget(key));
    }

    fn watch<K>(&self, touched: impl Fn(String, K) -> Touched + Copy + Send + 'static) -> BoxStream<'static, Touched>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        watch_edits(Api::<K>::all(self.site.client.clone()))
            .filter_map(move |object: K| async move { Some(touched(object.namespace()?, object)) })
            .boxed()
    }

    fn wake(&mut self, touched: Touched) {
        match touched {
            Touched::Cluster(key) => match self.wakers.get(&key) {
                Some(waker) => waker.notify_one(),
                None => self.start(key),
            },
            Touched::Namespace(namespace) => {
                self.wakers.iter().filter(|(key, _)| key.namespace == namespace).for_each(|(_, it)| it.notify_one());
            }
        }
    }

    fn start(&mut self, key: ClusterKey) {
        let waker = Arc::new(Notify::new());
        self.wakers.insert(key.clone(), waker.clone());
        self.loops.spawn(cluster::run(self.site.clone(), key, waker));
    }

    /// A loop ends when its cluster does not exist, or is another's. If something happened as it ended, it has to look again.
    fn retire(&mut self, key: ClusterKey) {
        if self.wakers.remove(&key).is_some_and(|waker| waker.notified().now_or_never().is_some()) {
            self.start(key);
        }
    }
}
