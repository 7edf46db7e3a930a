//! What a rotation needs done in Kubernetes between its stages.

use futures::{StreamExt, TryStreamExt, stream};
use ichor_plan::run::Chore;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{ListParams, PartialObjectMeta, Patch, PatchParams};
use kube::core::Request;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::rollout::Workload;
use super::{PAUSE, ROLLOUT_PATIENCE, without_values};
use crate::error::{Error, describe};
use crate::kubernetes::kinds::send;
use crate::kubernetes::{call, list};

const AT_ONCE: usize = 8;
const SYSTEM: &str = "kube-system";

pub(crate) async fn do_chore(client: &Client, chore: &Chore) -> Result<Vec<String>, String> {
    match chore {
        Chore::Reencrypt => {
            // The API server stores an unchanged object anew if another key than its first one decrypted it.
            let untouched = patch_secrets(client, ListParams::default(), &json!({})).await?;
            let tokens = ListParams::default().fields("type=kubernetes.io/service-account-token");
            Ok([untouched, patch_secrets(client, tokens, &json!({"data": {"token": null}})).await?].concat())
        }
        Chore::AwaitRootCa(certificate) => await_root_ca(client, certificate).await.map(|()| vec![]),
        Chore::RestartSystemPods(mark) => restart_system_pods(client, mark).await,
    }
}

/// Returns a warning for each that a rule of the cluster's keeps as it is.
async fn patch_secrets(client: &Client, which: ListParams, patch: &Value) -> Result<Vec<String>, String> {
    let name = |it: PartialObjectMeta<Secret>| Some((it.namespace()?, it.name_any()));
    let secrets = list(Api::all(client.clone()), which, name).await.map_err(|error| describe(&error))?;
    let write = |(namespace, name): (String, String)| async move {
        let (api, params) =
            (Api::<PartialObjectMeta<Secret>>::namespaced(client.clone(), &namespace), PatchParams::default());
        match call(format!("writing Secret {namespace}/{name} anew"), api.patch(&name, &params, &Patch::Merge(patch)))
            .await
        {
            Err(error) if error.is_passing() => Err(without_values(error)),
            Err(error) if !error.has_code(404) => Ok(Some(without_values(error))),
            _ => Ok(None),
        }
    };
    let warnings: Vec<_> = stream::iter(secrets).map(write).buffer_unordered(AT_ONCE).try_collect().await?;
    Ok(warnings.into_iter().flatten().collect())
}

async fn await_root_ca(client: &Client, certificate: &str) -> Result<(), String> {
    let (deadline, which) =
        (Instant::now() + ROLLOUT_PATIENCE, ListParams::default().fields("metadata.name=kube-root-ca.crt"));
    let lacking = |map: ConfigMap| {
        let has_it = map.data.as_ref()?.get("ca.crt")?.contains(certificate.trim());
        map.namespace().filter(|_| !has_it)
    };
    loop {
        match list(Api::all(client.clone()), which.clone(), lacking).await.map_err(|error| describe(&error))?.first() {
            None => return Ok(()),
            Some(_) if Instant::now() < deadline => sleep(PAUSE * 4).await,
            Some(namespace) => return Err(format!("kube-root-ca.crt in namespace {namespace} still lacks the new CA")),
        }
    }
}

/// A process reads the CA once, and so would be shut out at its next connection to an API server.
async fn restart_system_pods(client: &Client, mark: &str) -> Result<Vec<String>, String> {
    let patch = Patch::Merge(json!({"spec": {"template": {"metadata": {"annotations": {"ichor.dev/keys": mark}}}}}));
    let mut warnings = Vec::new();
    for (kind, path, namespace, name) in system_workloads(client).await.map_err(|error| describe(&error))? {
        let (requests, title) = (Request::new(path), format!("{kind} {namespace}/{name}"));
        let restart = requests.patch(&name, &PatchParams::default(), &patch);
        let workload = Workload::before_apply(client, requests, &title, &namespace, &name).await?;
        send(client, format!("restarting {title}"), restart).await.map_err(without_values)?;
        warnings.extend(workload.wait(client, Instant::now() + ROLLOUT_PATIENCE).await?);
    }
    Ok(warnings)
}

/// Each with its kind, the path of that, its namespace and its name. Those that carry the others' traffic come first.
async fn system_workloads(client: &Client) -> Result<Vec<(String, String, String, String)>, Error> {
    fn locate<K: Resource<DynamicType = ()>>(object: &K) -> Option<(String, String, String, String)> {
        let namespace = object.namespace()?;
        Some((K::kind(&()).into(), K::url_path(&(), Some(&namespace)), namespace, object.name_any()))
    }
    let daemon_set = |it: DaemonSet| {
        let has_own_network = it.spec.as_ref()?.template.spec.as_ref()?.host_network != Some(true);
        (!has_own_network || it.namespace()? == SYSTEM).then_some((has_own_network, locate(&it)?))
    };
    let mut daemon_sets = list(Api::all(client.clone()), ListParams::default(), daemon_set).await?;
    daemon_sets.sort();
    let deployments =
        list(Api::namespaced(client.clone(), SYSTEM), ListParams::default(), |it: Deployment| locate(&it)).await?;
    Ok(daemon_sets.into_iter().map(|(_, workload)| workload).chain(deployments).collect())
}
