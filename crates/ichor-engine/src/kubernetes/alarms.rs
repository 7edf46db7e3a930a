//! Watches that only wake the loop, for as long as a run is waiting on what they watch.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;

use futures::StreamExt;
use ichor_plan::run::{Name, Questions};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::api::PartialObjectMeta;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Watched {
    Nodes,
    PodsOn(String),
    Volumes,
    Job(Name),
}

#[derive(Default)]
pub(super) struct Alarms(BTreeMap<Watched, AbortOnDropHandle<()>>);

impl Alarms {
    pub(super) fn set(&mut self, client: &Client, questions: &Questions, changed: &Arc<Notify>) {
        let wanted: BTreeSet<_> = (questions.pods_on.iter().cloned().map(Watched::PodsOn))
            .chain(questions.jobs.iter().cloned().map(Watched::Job))
            .chain((!questions.volumes_on.is_empty()).then_some(Watched::Volumes))
            .chain((!questions.awaited.is_empty()).then_some(Watched::Nodes))
            .collect();
        self.0.retain(|watched, _| wanted.contains(watched));
        for watched in wanted {
            self.0.entry(watched).or_insert_with_key(|watched| start(client.clone(), watched, changed.clone()));
        }
    }
}

fn start(client: Client, watched: &Watched, changed: Arc<Notify>) -> AbortOnDropHandle<()> {
    match watched {
        Watched::Nodes => watch::<Node>(Api::all(client), "", changed),
        Watched::Volumes => watch::<VolumeAttachment>(Api::all(client), "", changed),
        Watched::PodsOn(node) => watch::<Pod>(Api::all(client), &format!("spec.nodeName={node}"), changed),
        Watched::Job(Name { namespace, name }) => {
            watch::<Job>(Api::namespaced(client, namespace), &format!("metadata.name={name}"), changed)
        }
    }
}

fn watch<K>(api: Api<PartialObjectMeta<K>>, fields: &str, changed: Arc<Notify>) -> AbortOnDropHandle<()>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let events = watcher(api, watcher::Config::default().fields(fields).page_size(super::PAGE)).default_backoff();
    AbortOnDropHandle::new(tokio::spawn(events.for_each(move |event| {
        // The end of the first list counts, since something may have changed before the watch began.
        if matches!(event, Ok(watcher::Event::Apply(_) | watcher::Event::Delete(_) | watcher::Event::InitDone)) {
            changed.notify_one();
        }
        async {}
    })))
}
