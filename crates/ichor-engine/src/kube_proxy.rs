//! The two sides of a switch between kube-proxy and Cilium. Talos sees to neither in a cluster that runs.

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::DeleteParams;
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use crate::Error;
use crate::kubernetes::{admin, call};

const NAME: &str = "kube-proxy";
const NAMESPACE: &str = "kube-system";

fn daemon_sets(client: &Client) -> Api<DaemonSet> {
    Api::namespaced(client.clone(), NAMESPACE)
}

/// Whether kube-proxy's DaemonSet exists.
pub async fn exists(client: &Client) -> Result<bool, Error> {
    Ok(call("reading kube-proxy's DaemonSet", daemon_sets(client).get_metadata_opt(NAME)).await?.is_some())
}

/// Deletes it. Its rules stay on each node until that reboots.
pub async fn delete(client: &Client) -> Result<(), Error> {
    call("deleting kube-proxy's DaemonSet", daemon_sets(client).delete(NAME, &DeleteParams::background()))
        .await
        .map(drop)
}

/// Applies kube-proxy's objects among a control plane's manifests.
pub async fn create(client: &Client, mut manifests: Vec<Value>) -> Result<(), String> {
    manifests.retain(|object| object["metadata"]["name"].as_str().is_some_and(|name| name.starts_with(NAME)));
    if manifests.iter().all(|object| object["kind"] != "DaemonSet") {
        return Err("the control plane renders no manifest for kube-proxy".into());
    }
    admin::sync_manifests(client, &manifests).await.map(drop)
}

/// Whether a DaemonSet in kube-system has an updated and available pod on each of its Nodes.
pub async fn is_rolled_out(client: &Client, name: &str) -> Result<bool, Error> {
    let found = call(format!("reading DaemonSet {name}"), daemon_sets(client).get_opt(name)).await?;
    let Some(DaemonSet { metadata, status: Some(status), .. }) = found else { return Ok(false) };
    let wanted = Some(status.desired_number_scheduled).filter(|wanted| *wanted > 0);
    Ok(wanted.is_some()
        && status.observed_generation >= metadata.generation
        && [status.updated_number_scheduled, status.number_available] == [wanted; 2])
}

/// What Cilium's own config says.
pub struct Cilium {
    /// Whether it does kube-proxy's work.
    pub replaces: bool,
    /// Whether Flux has taken its release over.
    pub is_of_flux: bool,
}

/// `None` if Cilium is not installed.
pub async fn cilium(client: &Client) -> Result<Option<Cilium>, Error> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), NAMESPACE);
    Ok(call("reading Cilium's config", api.get_opt("cilium-config")).await?.map(|config| Cilium {
        is_of_flux: config.labels().contains_key("helm.toolkit.fluxcd.io/name"),
        replaces: config.data.is_some_and(|data| data.get("kube-proxy-replacement").is_some_and(|it| it == "true")),
    }))
}
