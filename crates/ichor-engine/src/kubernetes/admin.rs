//! What an upgrade or a rotation asks, as administrator, of one control plane's own API server.
//!
//! Each call returns its warnings, or why it did not succeed.

mod chores;
mod ownership;
mod rollout;

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{AsyncBufReadExt, TryStreamExt};
use kube::Client;
use serde_json::Value;
use talos_config::Version;
use tokio::time::{Instant, sleep};

pub(crate) use self::chores::do_chore;
use self::rollout::Workload;
use super::call;
use super::kinds::Served;
use crate::error::{ApiError, Error, describe};

/// Talos's own, so that its tools and Ichor can take turns.
const FIELD_MANAGER: &str = "talos";

const ROLLOUT_PATIENCE: Duration = Duration::from_secs(300);
/// How long a kind may take to be served once an earlier manifest has defined it.
const DEFINITION_PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(250);

/// Whether the server says that it is ready.
pub(crate) async fn is_ready(client: &Client) -> Result<Vec<String>, String> {
    match call("asking whether the API server is ready", async { client.request_text(get("/readyz")?).await }).await {
        Ok(_) => Ok(vec![]),
        Err(error) => {
            let text = describe(&error);
            let failing: Vec<_> = text.split("[-]").skip(1).filter_map(|rest| rest.split(' ').next()).collect();
            Err(if failing.is_empty() { text } else { format!("the API server is not ready: {}", failing.join(", ")) })
        }
    }
}

/// The kinds that others depend on. They go first, as they do with Talos's own tools.
const FOUNDATIONS: [&str; 4] = ["Namespace", "CustomResourceDefinition", "ConfigMap", "Secret"];

/// Applies Talos's manifests, prunes nothing, and waits for their workloads to roll out.
pub(crate) async fn sync_manifests(client: &Client, objects: &[Value]) -> Result<Vec<String>, String> {
    sync_within(client, objects, ROLLOUT_PATIENCE).await
}

pub(super) async fn sync_within(client: &Client, objects: &[Value], patience: Duration) -> Result<Vec<String>, String> {
    let (mut workloads, mut defined) = (Vec::new(), Vec::new());
    let mut objects = Vec::from_iter(objects);
    objects.sort_by_key(|it| FOUNDATIONS.iter().position(|kind| it["kind"] == *kind).unwrap_or(FOUNDATIONS.len()));
    for object in objects {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
        let (Some(api_version), Some(kind), Some(name)) = (text("/apiVersion"), text("/kind"), text("/metadata/name"))
        else {
            return Err("a manifest lacks its apiVersion, kind or name".into());
        };
        let served = find(client, api_version, kind, defined.contains(&kind)).await?;
        let namespace = text("/metadata/namespace").unwrap_or("default");
        let title = if served.is_namespaced { format!("{kind} {namespace}/{name}") } else { format!("{kind} {name}") };
        let requests = served.requests(Some(namespace));

        if api_version == "apps/v1" && matches!(kind, "DaemonSet" | "Deployment") {
            workloads.push(Workload::before_apply(client, requests.clone(), &title, namespace, name).await?);
        } else if kind == "CustomResourceDefinition" {
            defined.extend(text("/spec/names/kind"));
        }
        ownership::apply(client, &requests, &title, object.clone()).await.map_err(without_values)?;
    }

    let (deadline, mut warnings) = (Instant::now() + patience, Vec::new());
    for workload in workloads {
        warnings.extend(workload.wait(client, deadline).await?);
    }
    Ok(warnings)
}

async fn find(client: &Client, api_version: &str, kind: &str, is_new: bool) -> Result<Served, String> {
    let deadline = Instant::now() + DEFINITION_PATIENCE;
    loop {
        match Served::find(client, api_version, kind).await.map_err(|error| describe(&error))? {
            Some(served) => return Ok(served),
            None if is_new && Instant::now() < deadline => sleep(PAUSE).await,
            None => return Err(format!("a manifest is a {kind} of {api_version}, which the cluster does not serve")),
        }
    }
}

/// The server's message quotes what it refuses, and manifests hold Secrets. Only its reason and the fields are kept.
fn without_values(error: Error) -> String {
    let Error::Kubernetes { operation, source: ApiError::Refused(status) } = &error else { return describe(&error) };
    let causes = status.details.iter().flat_map(|details| &details.causes);
    let fields: BTreeSet<_> = causes.map(|cause| cause.field.as_str()).filter(|field| !field.is_empty()).collect();
    let place = if fields.is_empty() { String::new() } else { format!(" at {}", Vec::from_iter(fields).join(", ")) };
    format!("{operation}: refused with {} {}{place}", status.code, status.reason).trim_end().into()
}

/// Warns of each API that this server was asked for since it started, and that `target` no longer serves.
pub(crate) async fn survey_apis(client: &Client, target: &Version) -> Result<Vec<String>, String> {
    let survey = async {
        let mut lines = std::pin::pin!(client.request_stream(get("/metrics")?).await?.lines());
        let mut warnings = BTreeSet::new();
        while let Some(line) = lines.try_next().await.map_err(kube::Error::ReadEvents)? {
            warnings.extend(removed_api(&line, target));
        }
        Ok(Vec::from_iter(warnings))
    };
    call("reading the API server's metrics", survey).await.map_err(|error| describe(&error))
}

pub(super) fn removed_api(line: &str, target: &Version) -> Option<String> {
    let (labels, _) = line.strip_prefix("apiserver_requested_deprecated_apis{")?.rsplit_once('}')?;
    let label = |name: &str| {
        let mut pairs = labels.split(',').filter_map(|pair| pair.split_once('='));
        pairs.find(|(key, _)| *key == name).map(|(_, value)| value.trim_matches('"'))
    };
    let (release, resource, version) = (label("removed_release")?, label("resource")?, label("version")?);
    let (major, minor) = release.split_once('.')?;
    let is_gone = (major.parse().ok()?, minor.parse().ok()?) <= (target.contract().major(), target.contract().minor());
    let group = label("group").filter(|group| !group.is_empty()).map(|group| format!("{group}/")).unwrap_or_default();
    is_gone
        .then(|| format!("something still asks for {resource} in {group}{version}, which Kubernetes {release} removes"))
}

fn get(path: &str) -> kube::Result<http::Request<Vec<u8>>> {
    http::Request::get(path).body(Vec::new()).map_err(kube::Error::HttpError)
}
