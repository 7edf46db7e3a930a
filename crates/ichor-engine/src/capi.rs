//! The driver of Cluster API's bootstrap provider. What to write is decided by [`ichor_plan::capi::plan`].
//!
//! ```text
//! survey ─▶ watches ─▶ cache ─▶ the configs that read what changed ─▶ queue ─▶ turn ─▶ secrets, status
//! ```

mod cache;
mod queue;
mod secrets;
mod survey;
mod turn;
mod views;

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use ichor_api::capi::{TalosConfig, WATCH_FILTER};
use kube::api::ApiResource;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use tokio::task::JoinSet;
use tokio::time::Instant;

use self::cache::{Cache, Shared, Table};
use self::queue::Queue;
pub(crate) use self::survey::CABPT_LEASE;
use self::survey::{Finding, Served, Surveyor};
use self::turn::Provider;
use self::views::{Seen, View};

/// How many configs have their turn at once.
const WIDTH: usize = 16;

/// Fixed, since a growing delay would leave work idle long after its obstacle has gone.
const RETRY: Duration = Duration::from_secs(2);

/// A page is held whole, with all that the cache then drops.
const PAGE: u32 = 100;

/// Serves every TalosConfig, or those with this value in the label [`WATCH_FILTER`], whenever Cluster API is installed
/// and CABPT does not run. Each of the `scopes` is a namespace, or all of them.
pub async fn serve(client: Client, scopes: &[Option<&str>], watch_filter: Option<&str>) -> Infallible {
    let mut surveyor = Surveyor::new(client.clone());
    let mut finding = surveyor.next_change(None).await;
    loop {
        let work = async {
            match &finding {
                Finding::Served(served) => {
                    future::join_all(scopes.iter().map(|scope| work((&client, *scope), served, watch_filter))).await;
                }
                Finding::Missing(kind) => {
                    tracing::info!("waiting for Cluster API's CRDs: the API server does not serve {kind}");
                }
                Finding::Rival(lease) => tracing::warn!("waiting for CABPT to stop: it still holds the Lease {lease}"),
            }
            pending().await
        };
        finding = tokio::select! {
            never = work => return never,
            changed = surveyor.next_change(Some(&finding)) => changed,
        };
    }
}

type Scope<'a> = (&'a Client, Option<&'a str>);

async fn work(scope @ (client, _): Scope<'_>, served: &Served, watch_filter: Option<&str>) -> Infallible {
    let cache = Shared::new(served.pools.is_some());
    let selector = watch_filter.map(|value| format!("{WATCH_FILTER}={value}"));
    let secrets = ApiResource::erase::<k8s_openapi::api::core::v1::Secret>(&());
    let mut watches = stream::select_all([
        watch(scope, &cache, &ApiResource::erase::<TalosConfig>(&()), selector, |it| &mut it.configs),
        watch(scope, &cache, &served.clusters, None, |it| &mut it.clusters),
        watch(scope, &cache, &served.machines, None, |it| &mut it.machines),
        watch(scope, &cache, &secrets, None, |it| &mut it.secrets),
    ]);
    watches.extend(served.pools.iter().map(|pools| watch(scope, &cache, pools, None, |it| &mut it.pools)));
    while !cache.lock().is_synced() {
        watches.next().await;
    }
    tracing::info!("serving TalosConfigs for {}", served.clusters.api_version);

    let provider = Arc::new(Provider::new(client.clone(), cache.clone()));
    let (mut queue, mut turns) = (Queue::default(), JoinSet::new());
    loop {
        cache.lock().take_woken().into_iter().for_each(|key| queue.push(key));
        while turns.len() < WIDTH
            && let Some(key) = queue.start()
        {
            let provider = provider.clone();
            turns.spawn(async move { (provider.take_turn(&key).await, key) });
        }
        tokio::select! {
            Some(()) = watches.next() => {}
            () = queue.ring() => {}
            Some(ended) = turns.join_next() => {
                // A panic is a bug, and a restart is better than a config that nobody looks after.
                let (result, key) = ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                let recheck = result.unwrap_or_else(|error| {
                    error.log();
                    Some(RETRY)
                });
                queue.finish(key, recheck.and_then(|delay| Instant::now().checked_add(delay)));
            }
        }
    }
}

/// Keeps one table of the cache up to date, and yields whenever it has done something.
fn watch<T: View>(
    (client, namespace): Scope,
    cache: &Shared,
    resource: &ApiResource,
    label_selector: Option<String>,
    table: fn(&mut Cache) -> &mut Table<T>,
) -> BoxStream<'static, ()> {
    let config = watcher::Config { label_selector, ..watcher::Config::default().page_size(PAGE) };
    let api: Api<Seen<T>> = match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::all_with(client.clone(), resource),
    };
    let events = watcher(api, config).default_backoff();
    let (cache, plural) = (cache.clone(), resource.plural.clone());
    let absorb = move |event| {
        match event {
            Ok(event) => cache.lock().absorb(table, event),
            Err(error) => tracing::warn!("watching {plural}: {error}"),
        }
        future::ready(())
    };
    events.then(absorb).boxed()
}

/// An object's namespace and name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Key {
    namespace: String,
    name: String,
}

impl Key {
    /// Another object in the same namespace.
    fn beside(&self, name: &str) -> Self {
        Self { namespace: self.namespace.clone(), name: name.to_owned() }
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}
