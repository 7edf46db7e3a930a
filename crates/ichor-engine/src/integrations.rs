//! Notifications and silences. All of it goes on beside the loop, so that a dead receiver holds up nothing.

mod courier;

use std::collections::BTreeMap;
use std::time::Duration;

use ichor_api::ResourceExt;
use ichor_api::cluster::IntegrationType;
use ichor_api::tuppr::Silence;
use ichor_plan::integration::{self, Endpoint, Herald};
use ichor_plan::silence::Hold;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

pub use self::courier::{Courier, OnFailure};
use crate::Pass;
use crate::alertmanager::Silencer;

/// The keeper of the silences has a pace of its own, which this only has to be finer than.
const SILENCE_PACE: Duration = Duration::from_secs(15);

/// Serves one cluster's `spec.integrations`.
pub struct Integrations {
    herald: Herald,
    couriers: BTreeMap<String, Courier>,
    silencers: BTreeMap<String, Silencing>,
    on_failure: OnFailure,
}

/// The silences that are wanted, and since when, if they are wanted now.
type Wish = (Vec<Silence>, Option<Timestamp>);

struct Silencing {
    endpoint: Endpoint,
    wish: watch::Sender<Wish>,
    _task: AbortOnDropHandle<()>,
}

impl Integrations {
    /// Nothing is dialled until there is something to say.
    pub fn new(on_failure: OnFailure) -> Self {
        Self { herald: Herald::default(), couriers: BTreeMap::new(), silencers: BTreeMap::new(), on_failure }
    }

    /// Takes up what a turn left behind, and waits for nothing.
    pub fn serve(&mut self, Pass { inputs, events, .. }: &Pass, now: Timestamp) {
        self.couriers.retain(|name, _| inputs.cluster.spec.integrations.iter().any(|it| it.name == *name));
        for (name, post) in self.herald.hear(inputs, events, now) {
            self.couriers.entry(name).or_insert_with_key(|name| Courier::new(name, self.on_failure.clone())).send(post);
        }

        let mut earlier = std::mem::take(&mut self.silencers);
        for (it, endpoint) in
            integration::endpoints(inputs).filter(|(it, _)| it.r#type == IntegrationType::Alertmanager)
        {
            let (Ok(endpoint), wish) = (endpoint, (it.silences.clone(), integration::disturbed_since(inputs))) else {
                continue;
            };
            let author = format!(
                "ichor/{}/{}/{}",
                inputs.cluster.namespace().unwrap_or_default(),
                inputs.cluster.name_any(),
                it.name
            );
            let silencing = earlier.remove(&it.name).filter(|old| old.endpoint == endpoint).unwrap_or_else(|| {
                let (wish, wishes) = watch::channel(wish.clone());
                let task = keep_silences(endpoint.clone(), author, wishes, self.on_failure.clone());
                Silencing { endpoint, wish, _task: AbortOnDropHandle::new(tokio::spawn(task.in_current_span())) }
            });
            silencing.wish.send_if_modified(|old| std::mem::replace(old, wish) != *old);
            self.silencers.insert(it.name.clone(), silencing);
        }
    }
}

async fn keep_silences(endpoint: Endpoint, author: String, mut wishes: watch::Receiver<Wish>, on_failure: OnFailure) {
    let warn = |why: &str| {
        tracing::warn!(integration = author, "{why}");
        on_failure();
    };
    let (mut silencer, mut hold) = match Silencer::at(&endpoint) {
        Ok(silencer) => (silencer, Hold::default()),
        Err(why) => return warn(&why),
    };
    loop {
        let (silences, since) = wishes.borrow_and_update().clone();
        hold.since = since.or(hold.since);
        for notice in silencer.keep(&author, &silences, &mut hold, since.is_some(), Timestamp::now()).await {
            if notice.is_warning { warn(&notice.note) } else { tracing::info!(integration = author, "{}", notice.note) }
        }
        if let Ok(Err(_)) = timeout(SILENCE_PACE, wishes.changed()).await {
            return;
        }
    }
}
