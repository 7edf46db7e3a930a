//! Watches that keep no cache. They only wake a loop, which reads what it needs when it runs.

use std::collections::HashMap;
use std::fmt::Debug;
use std::hash::{BuildHasher, RandomState};

use futures::stream::BoxStream;
use futures::{StreamExt, future};
use ichor_engine::kubernetes::PAGE;
use kube::runtime::watcher::Event;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

/// Each object of a kind, and again whenever it changes or goes.
pub(crate) fn watch<K>(api: Api<K>) -> BoxStream<'static, K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    watch_for(api, |_, _| true)
}

/// The same without changes to a status alone. Those are the loop's own, and a turn for each would delay the next.
pub(crate) fn watch_edits<K>(api: Api<K>) -> BoxStream<'static, K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let (mut seen, hasher) = (HashMap::new(), RandomState::new());
    watch_for(api, move |object: &K, must_tell| {
        let meta = object.meta();
        if must_tell || meta.generation.is_none() {
            seen.remove(&meta.uid);
            return true;
        }
        let edits =
            hasher.hash_one((meta.generation, &meta.labels, &meta.annotations, meta.deletion_timestamp.is_some()));
        seen.insert(meta.uid.clone(), edits) != Some(edits)
    })
}

fn watch_for<K>(api: Api<K>, mut matters: impl FnMut(&K, bool) -> bool + Send + 'static) -> BoxStream<'static, K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let events = watcher(api, watcher::Config::default().page_size(PAGE)).default_backoff();
    let told = move |event: Result<Event<K>, watcher::Error>| {
        future::ready(match event.inspect_err(|error| tracing::warn!("watching {}: {error}", K::plural(&()))) {
            Ok(Event::Apply(object)) => matters(&object, false).then_some(object),
            // After a gap in the watch, another object may have gone unseen.
            Ok(Event::InitApply(object) | Event::Delete(object)) => matters(&object, true).then_some(object),
            Ok(Event::Init | Event::InitDone) | Err(_) => None,
        })
    };
    events.filter_map(told).boxed()
}
