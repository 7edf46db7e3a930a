//! Makes a run's edits to the managed cluster, and remembers which were refused.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use ichor_plan::run::{Edit, Name, Refusal, Subject};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, Client};
use serde_json::json;
use tokio::time::Instant;

use super::{call, storage};
use crate::error::{ApiError, Error, describe};
use crate::install::create_if_absent;

const CONCURRENT_EDITS: usize = 16;

/// The same edit is not made more often than this, however often the loop turns.
const REPEAT_PAUSE: Duration = Duration::from_millis(900);

#[derive(Default)]
pub(super) struct Editor {
    /// The last turn's edits.
    made: BTreeMap<Subject, Attempt>,
}

struct Attempt {
    edit: Edit,
    at: Instant,
    refusal: Option<Refusal>,
}

impl Editor {
    /// Returns whether any edit is new, or went otherwise than last time.
    pub(super) async fn edit(&mut self, client: &Client, edits: Vec<Edit>) -> bool {
        let (mut earlier, mut due) = (std::mem::take(&mut self.made), Vec::new());
        for edit in edits {
            match earlier.remove(&edit.subject()).filter(|attempt| attempt.edit == edit) {
                Some(attempt) if attempt.at.elapsed() < REPEAT_PAUSE => drop(self.made.insert(edit.subject(), attempt)),
                attempt => due.push((edit, attempt.map(|attempt| attempt.refusal))),
            }
        }
        let attempts = stream::iter(due).map(|(edit, before)| async move {
            let refusal = make(client, &edit).await.err().map(|error| refusal(&error));
            (before.as_ref() != Some(&refusal), Attempt { edit, at: Instant::now(), refusal })
        });
        let mut is_news = false;
        for (differs, attempt) in attempts.buffered(CONCURRENT_EDITS).collect::<Vec<_>>().await {
            is_news |= differs;
            self.made.insert(attempt.edit.subject(), attempt);
        }
        is_news
    }

    pub(super) fn refusals(&self) -> impl Iterator<Item = (Subject, Refusal)> {
        self.made.iter().filter_map(|(subject, attempt)| Some((subject.clone(), attempt.refusal.clone()?)))
    }
}

pub(super) fn refusal(error: &Error) -> Refusal {
    let budgets = match error {
        // Only the causes name the budget.
        Error::Kubernetes { source: ApiError::Refused(status), .. } if status.code == 429 => {
            status.details.iter().flat_map(|details| &details.causes).map(|cause| cause.message.as_str()).collect()
        }
        _ => vec![],
    };
    let message = if budgets.is_empty() { describe(error) } else { budgets.join("; ") };
    Refusal { message, is_final: !error.is_passing() }
}

async fn make(client: &Client, edit: &Edit) -> Result<(), Error> {
    let result = match edit {
        Edit::CreateJob { manifest, .. } => return create_if_absent(client, manifest).await,
        Edit::PatchNode { node, patch } => {
            let (nodes, params) = (Api::<Node>::all(client.clone()), PatchParams::default());
            call(format!("editing Node {node}"), nodes.patch_metadata(node, &params, &Patch::Merge(patch)))
                .await
                .map(drop)
        }
        Edit::PatchLonghornNode { node, patch } => storage::patch_longhorn_node(client, node, patch).await,
        Edit::DeleteNode { node, uid } => {
            call(format!("deleting Node {node}"), Api::<Node>::all(client.clone()).delete(node, &only(uid)))
                .await
                .map(drop)
        }
        Edit::Evict { pod, uid, by_deletion: true } => {
            let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace);
            call(format!("deleting pod {pod}"), pods.delete(&pod.name, &only(uid))).await.map(drop)
        }
        Edit::Evict { pod, uid, by_deletion: false } => {
            call(format!("evicting pod {pod}"), evict(client, pod, uid)).await
        }
        Edit::DeleteJob(job) => {
            let jobs = Api::<Job>::namespaced(client.clone(), &job.namespace);
            call(format!("deleting Job {job}"), jobs.delete(&job.name, &DeleteParams::background())).await.map(drop)
        }
    };
    result.or_else(|error| if error.has_code(404) { Ok(()) } else { Err(error) })
}

fn only(uid: &str) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid: Some(uid.to_owned()), resource_version: None })
}

async fn evict(client: &Client, Name { namespace, name }: &Name, uid: &str) -> kube::Result<()> {
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name, "namespace": namespace},
        "deleteOptions": {"preconditions": {"uid": uid}},
    });
    let request = http::Request::post(format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction"));
    let request =
        request.header(http::header::CONTENT_TYPE, "application/json").body(eviction.to_string().into_bytes());
    client.request_text(request.map_err(kube::Error::HttpError)?).await.map(drop)
}
