//! Reads the managed cluster's objects into the planner's terms, a page at a time.

use std::collections::BTreeMap;
use std::fmt::Debug;

use futures::{future, try_join};
use ichor_plan::run::{self, JobState, Name, Owner, Volume};
use ichor_plan::{NodeView, OwnPod};
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, Pod};
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::api::ListParams;
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::call;
use crate::Error;

/// How many objects to list at a time. A page of pods takes some 4 MiB while it is decoded.
pub const PAGE: u32 = 100;

/// Keeps only what `view` makes of each object, so that memory does not grow with the objects' size.
pub(crate) async fn list<K, T>(api: Api<K>, params: ListParams, view: impl Fn(K) -> Option<T>) -> Result<Vec<T>, Error>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    list_as(&K::plural(&()), api, params, view).await
}

/// The same, for a kind that its type does not name.
pub(super) async fn list_as<K, T>(
    what: &str,
    api: Api<K>,
    params: ListParams,
    view: impl Fn(K) -> Option<T>,
) -> Result<Vec<T>, Error>
where
    K: Clone + Debug + DeserializeOwned,
{
    let (mut params, mut views) = (params.limit(PAGE), Vec::new());
    loop {
        let page = call(format!("listing {what}"), api.list(&params)).await?;
        views.extend(page.items.into_iter().filter_map(&view));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(views);
        }
    }
}

fn timestamp(time: k8s_openapi::jiff::Timestamp) -> Option<Timestamp> {
    Timestamp::from_microsecond(time.as_microsecond()).ok()
}

pub(crate) async fn nodes(client: &Client) -> Result<BTreeMap<String, NodeView>, Error> {
    let renewal = |lease: Lease| Some((lease.name_any(), timestamp(lease.spec?.renew_time?.0)?));
    let (nodes, renewals) = try_join!(
        list(Api::all(client.clone()), ListParams::default(), |it: Node| Some((it.name_any(), node(it)))),
        list(Api::namespaced(client.clone(), "kube-node-lease"), ListParams::default(), renewal),
    )?;
    let renewals: BTreeMap<_, _> = renewals.into_iter().collect();
    let with_lease = |(name, node): (String, _)| {
        let lease_renewed = renewals.get(&name).copied();
        (name, NodeView { lease_renewed, ..node })
    };
    Ok(nodes.into_iter().map(with_lease).collect())
}

pub(crate) fn node(Node { metadata, spec, status }: Node) -> NodeView {
    let (spec, status) = (spec.unwrap_or_default(), status.unwrap_or_default());
    let ready =
        status.conditions.into_iter().flatten().find(|condition| condition.type_ == "Ready").unwrap_or_default();
    let (addresses, info) = (status.addresses.unwrap_or_default(), status.node_info.unwrap_or_default());
    let address = |kind: &str| addresses.iter().find(|it| it.type_ == kind).map(|it| it.address.clone());
    NodeView {
        ready: ready.status == "True",
        lacks_network: ready.message.is_some_and(|message| message.contains("NetworkReady=false")),
        lease_renewed: None,
        uid: metadata.uid.unwrap_or_default(),
        resource_version: metadata.resource_version.unwrap_or_default(),
        labels: metadata.labels.unwrap_or_default(),
        annotations: metadata.annotations.unwrap_or_default(),
        unschedulable: spec.unschedulable.unwrap_or_default(),
        taints: spec.taints.iter().flatten().map(|taint| serde_json::json!(taint)).collect(),
        address: address("InternalIP").or_else(|| address("ExternalIP")),
        boot_id: info.boot_id,
        kubelet_version: info.kubelet_version.split('+').next().and_then(|version| version.parse().ok()),
    }
}

pub(super) async fn pods_on(client: &Client, node: &str) -> Result<Vec<run::Pod>, Error> {
    let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
    list(Api::all(client.clone()), on_node, |it| Some(pod(it))).await
}

fn pod(pod: Pod) -> run::Pod {
    let owner = match pod.owner_references().iter().find(|owner| owner.controller == Some(true)) {
        _ if pod.annotations().contains_key("kubernetes.io/config.mirror") => Owner::Kubelet,
        Some(owner) if owner.kind == "DaemonSet" => Owner::DaemonSet,
        Some(_) => Owner::Controller,
        None => Owner::Nobody,
    };
    let name = Name { namespace: pod.namespace().unwrap_or_default(), name: pod.name_any() };
    let (metadata, spec, status) = (pod.metadata, pod.spec.unwrap_or_default(), pod.status.unwrap_or_default());
    let volumes = spec.volumes.unwrap_or_default();
    let claims = volumes.iter().filter_map(|volume| {
        let own = volume.ephemeral.as_ref().map(|_| format!("{}-{}", name.name, volume.name));
        own.or_else(|| Some(volume.persistent_volume_claim.as_ref()?.claim_name.clone()))
    });
    let is_tolerant = spec.tolerations.iter().flatten().any(|toleration| {
        ["", "node.kubernetes.io/unschedulable"].contains(&toleration.key.as_deref().unwrap_or_default())
            && ["", "NoSchedule"].contains(&toleration.effect.as_deref().unwrap_or_default())
    });
    // The scheduler's binding leaves no manager, so one that has the field made the pod for this Node.
    let mut managers = metadata.managed_fields.iter().flatten().filter_map(|it| it.fields_v1.as_ref());
    let is_pinned = managers.any(|fields| fields.0["f:spec"].get("f:nodeName").is_some());
    run::Pod {
        made_past_cordon_at: metadata
            .creation_timestamp
            .filter(|_| is_tolerant || is_pinned)
            .and_then(|time| timestamp(time.0)),
        uid: metadata.uid.unwrap_or_default(),
        labels: metadata.labels.unwrap_or_default(),
        owner,
        is_finished: matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")),
        deleted_at: metadata.deletion_timestamp.and_then(|time| timestamp(time.0)),
        has_local_data: volumes.iter().any(|volume| volume.empty_dir.is_some()),
        claims: claims.collect(),
        is_ready: status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True"),
        image: spec.containers.into_iter().next().and_then(|container| container.image).unwrap_or_default(),
        container_id: status.container_statuses.into_iter().flatten().next().and_then(|it| it.container_id),
        name,
    }
}

pub(super) async fn volumes_on(client: &Client, node: &str) -> Result<Vec<Volume>, Error> {
    let attached = |it: VolumeAttachment| it.spec.source.persistent_volume_name.filter(|_| it.spec.node_name == node);
    let volumes = Api::<PersistentVolume>::all(client.clone());
    let with_claim = async |name: String| {
        let volume = call(format!("reading PersistentVolume {name}"), volumes.get_opt(&name)).await?;
        let claim = volume.and_then(|volume| volume.spec?.claim_ref);
        Ok(Volume { name, claim: claim.and_then(|it| Some(Name { namespace: it.namespace?, name: it.name? })) })
    };
    let names = list(Api::all(client.clone()), ListParams::default(), attached).await?;
    future::try_join_all(names.into_iter().map(with_claim).collect::<Vec<_>>()).await
}

pub(super) async fn job(client: &Client, job: &Name) -> Result<JobState, Error> {
    let jobs = Api::<Job>::namespaced(client.clone(), &job.namespace);
    let Some(job) = call(format!("reading Job {job}"), jobs.get_opt(&job.name)).await? else {
        return Ok(JobState::Absent);
    };
    Ok(job_state(&job))
}

pub(crate) fn job_state(job: &Job) -> JobState {
    // `Failed` waits for the pod to end, which on a dead Node it never does.
    const ENDS: [&str; 3] = ["Complete", "Failed", "FailureTarget"];
    let mut conditions = job.status.iter().flat_map(|status| &status.conditions).flatten();
    match conditions.find(|it| it.status == "True" && ENDS.contains(&it.type_.as_str())) {
        None => JobState::Running,
        Some(end) if end.type_ == "Complete" => JobState::Succeeded,
        Some(end) => JobState::Failed(end.message.clone().or(end.reason.clone()).unwrap_or_default()),
    }
}

/// Nothing, unless the cluster has that pod on a Node.
pub(super) async fn own_pod(client: &Client, name: &Name) -> Result<Option<OwnPod>, Error> {
    let pods = Api::<Pod>::namespaced(client.clone(), &name.namespace);
    let pod = call(format!("reading pod {name}"), pods.get_opt(&name.name)).await?;
    let spec = pod.and_then(|pod| pod.spec).unwrap_or_default();
    let node_selector = spec.node_selector.unwrap_or_default();
    Ok(spec.node_name.map(|node| OwnPod { name: name.clone(), node, node_selector }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_job_has_failed_while_its_pod_is_still_ending() {
        let conditions = json!([{"type": "FailureTarget", "status": "True", "reason": "DeadlineExceeded"}]);
        let job = serde_json::from_value(json!({"status": {"conditions": conditions}})).unwrap();
        assert!(matches!(super::job_state(&job), super::JobState::Failed(why) if why == "DeadlineExceeded"));
    }

    #[test]
    fn a_pod_that_was_made_for_its_node_passes_a_cordon_and_a_scheduled_one_does_not() {
        for (field, passes) in [("f:nodeName", true), ("f:containers", false)] {
            let managers = json!([{"manager": "kube-controller-manager", "fieldsV1": {"f:spec": {field: {}}}}]);
            let metadata = json!({"creationTimestamp": "2026-01-01T00:00:00Z", "managedFields": managers});
            let pod = json!({"metadata": metadata, "spec": {"nodeName": "w-1", "containers": []}});
            assert_eq!(super::pod(serde_json::from_value(pod).unwrap()).made_past_cordon_at.is_some(), passes);
        }
    }
}
