//! Waiting for a DaemonSet or Deployment to roll out, without blaming it for what was broken before.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use kube::api::{GetParams, ListParams};
use kube::core::{Request, Selector};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{FIELD_MANAGER, PAUSE};
use crate::error::describe;
use crate::kubernetes::call;
use crate::kubernetes::kinds::send;

pub(super) struct Workload {
    requests: Request,
    title: String,
    name: String,
    before: Before,
}

#[derive(Default)]
struct Before {
    generation: i64,
    unready: usize,
    /// Those of the unready pods that no earlier sync can have made.
    long_unready: usize,
}

impl Workload {
    pub(super) async fn before_apply(
        client: &Client,
        requests: Request,
        title: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Self, String> {
        let mut workload = Self { requests, title: title.into(), name: name.into(), before: Before::default() };
        let Some(object) = workload.read(client).await? else { return Ok(workload) };
        let metadata = ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default();
        let selector = LabelSelector::deserialize(&object["spec"]["selector"]).ok();
        let Some(selector) = selector.and_then(|it| Selector::try_from(it).ok()) else { return Ok(workload) };

        let (pods, own) =
            (Api::<Pod>::namespaced(client.clone(), namespace), ListParams::default().labels_from(&selector));
        let pods = call(format!("listing the pods of {title}"), pods.list(&own)).await.map_err(|it| describe(&it))?;
        let synced = metadata.managed_fields.iter().flatten().find(|entry| {
            entry.manager.as_deref() == Some(FIELD_MANAGER) && entry.operation.as_deref() == Some("Apply")
        });
        let synced = synced.and_then(|entry| entry.time.as_ref());
        let unready = pods.items.iter().filter(|pod| is_unready(pod));
        let older = unready.clone().filter(|pod| synced.is_none() || pod.metadata.creation_timestamp.as_ref() < synced);
        let generation = metadata.generation.unwrap_or_default();
        workload.before = Before { generation, unready: unready.count(), long_unready: older.count() };
        Ok(workload)
    }

    /// Returns a warning if no more pods are missing than were before.
    pub(super) async fn wait(&self, client: &Client, deadline: Instant) -> Result<Option<String>, String> {
        loop {
            let is_late = Instant::now() >= deadline;
            match self.read(client).await {
                Ok(Some(object)) => {
                    if let Some(end) = self.judge(&Progress::of(&object), is_late) {
                        return end;
                    }
                }
                Ok(None) => return Err(format!("{} was deleted while it rolled out", self.title)),
                Err(why) if is_late => return Err(why),
                Err(why) => tracing::debug!("{why}"),
            }
            sleep(PAUSE).await;
        }
    }

    fn judge(&self, now: &Progress, is_late: bool) -> Option<Result<Option<String>, String>> {
        let (Self { title, before, .. }, Progress { wanted, updated, available, .. }) = (self, now);
        let is_replaced = now.is_observed && updated >= wanted && now.existing <= *updated;
        let missing = wanted.saturating_sub(*available);
        // A sync that changes nothing may be the retry of one that broke the pods.
        let excused = if now.generation == before.generation { before.long_unready } else { before.unready };
        let state = format!("{updated} of {wanted} pods are updated and {available} available");

        if is_replaced && missing == 0 {
            Some(Ok(None))
        } else if (is_replaced || is_late && now.is_observed) && (1..=excused).contains(&missing) {
            Some(Ok(Some(format!("{title} had unready pods before, and still has: {state}"))))
        } else {
            is_late.then(|| Err(format!("{title} did not roll out in time: {state}")))
        }
    }

    async fn read(&self, client: &Client) -> Result<Option<Value>, String> {
        let operation = format!("reading {}", self.title);
        match send(client, &operation, self.requests.get(&self.name, &GetParams::default())).await {
            Ok(text) => serde_json::from_str(&text).map(Some).map_err(|error| format!("{operation}: {error}")),
            Err(error) if error.has_code(404) => Ok(None),
            Err(error) => Err(describe(&error)),
        }
    }
}

fn is_unready(pod: &Pod) -> bool {
    let Some(status) = &pod.status else { return true };
    let is_finished = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
    !is_finished && !status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True")
}

struct Progress {
    generation: i64,
    is_observed: bool,
    wanted: usize,
    existing: usize,
    updated: usize,
    available: usize,
}

impl Progress {
    fn of(object: &Value) -> Self {
        let count = |pointer| object.pointer(pointer).and_then(|it| usize::deserialize(it).ok()).unwrap_or_default();
        let [wanted, existing, updated, available] = if object["kind"] == "DaemonSet" {
            [
                "/status/desiredNumberScheduled",
                "/status/currentNumberScheduled",
                "/status/updatedNumberScheduled",
                "/status/numberAvailable",
            ]
        } else {
            ["/spec/replicas", "/status/replicas", "/status/updatedReplicas", "/status/availableReplicas"]
        }
        .map(count);
        let generation = object["metadata"]["generation"].as_i64().unwrap_or_default();
        let is_observed = object["status"]["observedGeneration"].as_i64() >= Some(generation);
        // Nothing replaces the pods of these, so there is no update to wait for.
        let is_held = object["spec"]["updateStrategy"]["type"] == "OnDelete" || object["spec"]["paused"] == true;
        let updated = if is_held { existing } else { updated };
        Self { generation, is_observed, wanted, existing, updated, available }
    }
}
