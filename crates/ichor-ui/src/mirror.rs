//! Watches what people are looking at, and keeps its machines, since listing a thousand takes the API server long.
//!
//! Only lists are drawn from here. Whatever a write or a consent depends on is read anew.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{StreamExt, future};
use ichor_api::tuppr::{KubernetesUpgrade, TalosUpgrade};
use ichor_api::{TalosCluster, TalosConfigPatch, TalosEtcdBackup, TalosMachine, TalosOperation, TalosStorage};
use kube::runtime::reflector::{self, Store};
use kube::runtime::watcher::{self, Event};
use kube::runtime::{WatchStreamExt, watcher as watch};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::watch::Sender;
use tokio_util::sync::CancellationToken;

use crate::app::lock;

const RETRY: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Mirror {
    client: Client,
    changes: Sender<()>,
    stopping: CancellationToken,
    /// By namespace, and `None` for tuppr's kinds.
    followed: Arc<Mutex<HashSet<Option<String>>>>,
    /// By namespace, while the watch is sound.
    machines: Arc<Mutex<HashMap<String, Store<TalosMachine>>>>,
}

impl Mirror {
    pub(crate) fn new(client: Client, changes: Sender<()>, stopping: CancellationToken) -> Self {
        Self { client, changes, stopping, followed: Arc::default(), machines: Arc::default() }
    }

    /// Begins to watch a namespace in which someone has found a cluster.
    pub(crate) fn follow(&self, namespace: &str) {
        if lock(&self.followed).insert(Some(namespace.to_owned())) {
            self.notice(Api::<TalosCluster>::namespaced(self.client.clone(), namespace));
            self.notice(Api::<TalosConfigPatch>::namespaced(self.client.clone(), namespace));
            self.notice(Api::<TalosOperation>::namespaced(self.client.clone(), namespace));
            self.notice(Api::<TalosEtcdBackup>::namespaced(self.client.clone(), namespace));
            self.notice(Api::<TalosStorage>::namespaced(self.client.clone(), namespace));
            self.spawn(self.clone().keep_machines(namespace.to_owned()));
        }
    }

    pub(crate) fn follow_tuppr(&self) {
        if lock(&self.followed).insert(None) {
            self.notice(Api::<TalosUpgrade>::all(self.client.clone()));
            self.notice(Api::<KubernetesUpgrade>::all(self.client.clone()));
        }
    }

    pub(crate) fn machines(&self, namespace: &str) -> Option<Vec<Arc<TalosMachine>>> {
        lock(&self.machines).get(namespace).map(Store::state)
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }

    fn notice<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static>(&self, api: Api<K>) {
        let changes = self.changes.clone();
        self.spawn(watch(api, watcher::Config::default()).default_backoff().for_each(move |_| {
            changes.send_replace(());
            future::ready(())
        }));
    }

    async fn keep_machines(self, namespace: String) {
        let api = Api::<TalosMachine>::namespaced(self.client.clone(), &namespace);
        // Who has written an object tells whether Git keeps it. Which fields they wrote is half its size.
        let slim =
            |it: &mut TalosMachine| it.metadata.managed_fields.iter_mut().flatten().for_each(|it| it.fields_v1 = None);
        loop {
            let (store, writer) = reflector::store();
            let mut events = watch(api.clone(), watcher::Config::default()).modify(slim).reflect(writer).boxed();
            while let Some(Ok(event)) = events.next().await {
                if matches!(event, Event::InitDone) {
                    lock(&self.machines).insert(namespace.clone(), store.clone());
                }
                self.changes.send_replace(());
            }
            lock(&self.machines).remove(&namespace);
            tokio::time::sleep(RETRY).await;
        }
    }
}
