//! What machines say, fetched beside the pages that show it, so that a dead machine holds no page up.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::watch::Sender;

use crate::app::lock;

const FRESH_FOR: Duration = Duration::from_secs(5);
const SHOWN_FOR: Duration = Duration::from_secs(45);

/// What was seen, or why nothing was.
pub(crate) type Glimpse<T> = Arc<Result<T, String>>;

pub(crate) struct Glimpses<T> {
    by_uid: Arc<Mutex<HashMap<String, Entry<T>>>>,
    changes: Sender<()>,
}

struct Entry<T> {
    last: Option<(Instant, Glimpse<T>)>,
    version: String,
    is_looking: bool,
}

impl<T: Send + Sync + 'static> Glimpses<T> {
    pub(crate) fn new(changes: Sender<()>) -> Self {
        Self { by_uid: Arc::default(), changes }
    }

    /// The last glimpse of an object, if there is a recent one. It looks again if that is old, or the object has changed.
    pub(crate) fn of(
        &self,
        object: &impl kube::ResourceExt,
        look: impl Future<Output = Result<T, String>> + Send + 'static,
    ) -> Option<Glimpse<T>> {
        let (uid, version) = (object.uid().unwrap_or_default(), object.resource_version().unwrap_or_default());
        let is_within = |entry: &Entry<T>, age| entry.last.as_ref().is_some_and(|(at, _)| at.elapsed() < age);
        let mut by_uid = lock(&self.by_uid);
        by_uid.retain(|_, entry| entry.is_looking || is_within(entry, SHOWN_FOR));
        let entry =
            by_uid.entry(uid.clone()).or_insert(Entry { last: None, version: String::new(), is_looking: false });
        if !entry.is_looking && (entry.version != version || !is_within(entry, FRESH_FOR)) {
            (entry.is_looking, entry.version) = (true, version);
            let (by_uid, changes) = (self.by_uid.clone(), self.changes.clone());
            tokio::spawn(async move {
                let seen = tokio::time::timeout(SHOWN_FOR, look).await.unwrap_or(Err("no reply in time".into()));
                if let Some(entry) = lock(&by_uid).get_mut(&uid) {
                    (entry.last, entry.is_looking) = (Some((Instant::now(), Arc::new(seen))), false);
                }
                changes.send_replace(());
            });
        }
        entry.last.as_ref().map(|(_, glimpse)| glimpse.clone())
    }
}
