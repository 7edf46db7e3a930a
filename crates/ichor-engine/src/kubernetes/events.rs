//! Recording events, and reading them back.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, ObjectReference};
use kube::api::ListParams;
use kube::runtime::events::{self, Recorder};
use kube::{Api, Client};

use super::call;
use crate::Error;

const REMEMBERED_NOTES: usize = 256;

/// Folds an event into an earlier one only if both say the same. kube's recorder does not compare notes, and would
/// report every machine of an operation under the first one's name.
pub(crate) struct Chronicle {
    client: Client,
    by_note: Mutex<HashMap<Option<String>, Recorder>>,
}

impl Chronicle {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, by_note: Mutex::default() }
    }

    pub(crate) async fn publish(&self, event: &events::Event, about: &ObjectReference) -> Result<(), Error> {
        call("recording an event", self.recorder(event).publish(event, about)).await
    }

    fn recorder(&self, event: &events::Event) -> Recorder {
        let mut by_note = self.by_note.lock().unwrap_or_else(PoisonError::into_inner);
        if by_note.len() >= REMEMBERED_NOTES {
            by_note.clear();
        }
        by_note.entry(event.note.clone()).or_insert_with(|| Recorder::new(self.client.clone(), "ichor".into())).clone()
    }
}

/// An event, as far as a person cares.
#[derive(Clone, Debug)]
pub struct Happening {
    /// When it last happened.
    pub at: Timestamp,
    /// Whether it is a warning.
    pub is_warning: bool,
    /// One word for programs.
    pub reason: String,
    /// What happened.
    pub message: String,
}

/// The events that are still kept of an object, the oldest first. One of a kind without namespaces has them in `default`.
pub async fn events_of(client: Client, namespace: Option<&str>, uid: &str) -> Result<Vec<Happening>, Error> {
    let api = Api::<Event>::namespaced(client, namespace.unwrap_or("default"));
    let about_it = ListParams::default().fields(&format!("involvedObject.uid={uid}"));
    let happening = |event: Event| {
        let time = event.series.and_then(|series| series.last_observed_time).or(event.event_time);
        let time = time.map(|it| it.0).or(event.metadata.creation_timestamp.map(|it| it.0));
        Happening {
            at: time.and_then(|time| Timestamp::from_microsecond(time.as_microsecond()).ok()).unwrap_or_default(),
            is_warning: event.type_.is_some_and(|it| it == "Warning"),
            reason: event.reason.unwrap_or_default(),
            message: event.message.unwrap_or_default(),
        }
    };
    let mut events: Vec<_> = call("listing events", api.list(&about_it)).await?.into_iter().map(happening).collect();
    events.sort_by_key(|event| event.at);
    Ok(events)
}
