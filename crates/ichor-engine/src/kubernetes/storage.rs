//! Reads Longhorn's and Rook's objects into the planner's terms. They are looked for in every namespace.

use std::collections::{BTreeMap, BTreeSet};

use futures::try_join;
use ichor_plan::run::{CephCluster, Longhorn, LonghornNode, LonghornVolume, Name, Replica};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use super::call;
use super::views::list_as;
use crate::Error;

const SHARING_SETTING: &str = "replica-soft-anti-affinity";

fn longhorn_kind(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("longhorn.io", "v1beta2", kind))
}

/// A kind that is not installed has no objects.
async fn all<T>(
    client: &Client,
    kind: ApiResource,
    view: impl Fn(DynamicObject) -> Option<T>,
) -> Result<Vec<T>, Error> {
    let what = format!("{}.{}", kind.plural, kind.group);
    match list_as(&what, Api::all_with(client.clone(), &kind), ListParams::default(), view).await {
        Err(error) if error.has_code(404) && !is_defined(client, &what).await? => Ok(vec![]),
        result => result,
    }
}

/// An API server also answers 404 for a version that it does not serve, and while it starts.
async fn is_defined(client: &Client, name: &str) -> Result<bool, Error> {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("apiextensions.k8s.io", "v1", "CustomResourceDefinition"));
    let definitions = Api::<DynamicObject>::all_with(client.clone(), &kind);
    let named = ListParams::default().fields(&format!("metadata.name={name}"));
    Ok(!call(format!("looking for the definition {name}"), definitions.list_metadata(&named)).await?.items.is_empty())
}

pub(super) async fn ceph(client: &Client) -> Result<Vec<CephCluster>, Error> {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("ceph.rook.io", "v1", "CephCluster"));
    let view = |object: DynamicObject| {
        let status = &object.data["status"]["ceph"];
        Some(CephCluster {
            name: name_of(&object),
            health: text(&status["health"]).to_owned(),
            codes: status["details"].as_object().into_iter().flat_map(|details| details.keys().cloned()).collect(),
            checked_at: text(&status["lastChecked"]).parse().ok(),
        })
    };
    all(client, kind, view).await
}

pub(super) async fn longhorn(client: &Client) -> Result<Longhorn, Error> {
    let sharing = |it: DynamicObject| (it.name_any() == SHARING_SETTING && it.data["value"] == "true").then_some(());
    let shares_nodes = !all(client, longhorn_kind("Setting"), sharing).await?.is_empty();
    let (nodes, volumes, replicas) = try_join!(
        all(client, longhorn_kind("Node"), |it| Some((it.name_any(), node(&it)))),
        all(client, longhorn_kind("Volume"), |it| Some((it.name_any(), volume(&it.data, shares_nodes)))),
        all(client, longhorn_kind("Replica"), |it| replica(&it)),
    )?;
    let mut volumes: BTreeMap<_, _> = volumes.into_iter().collect();
    for (volume, replica) in replicas {
        volumes.entry(volume).or_default().replicas.push(replica);
    }
    Ok(Longhorn { nodes: nodes.into_iter().collect(), volumes })
}

pub(super) async fn patch_longhorn_node(client: &Client, node: &Name, patch: &Value) -> Result<(), Error> {
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), &node.namespace, &longhorn_kind("Node"));
    call(
        format!("editing Longhorn's node {node}"),
        api.patch(&node.name, &PatchParams::default(), &Patch::Merge(patch)),
    )
    .await
    .map(drop)
}

fn node(object: &DynamicObject) -> LonghornNode {
    let (spec, status) = (&object.data["spec"], &object.data["status"]);
    let takes_replicas = |(name, disk): (&String, &Value)| {
        disk["allowScheduling"] == true && holds(&status["diskStatus"][name], "Schedulable")
    };
    LonghornNode {
        name: name_of(object),
        resource_version: object.resource_version().unwrap_or_default(),
        annotations: object.annotations().clone(),
        allows_scheduling: spec["allowScheduling"] == true,
        is_evicting: spec["evictionRequested"] == true,
        is_ready: holds(status, "Ready"),
        has_room: holds(status, "Schedulable") && spec["disks"].as_object().into_iter().flatten().any(takes_replicas),
        tags: texts(&spec["tags"]),
    }
}

fn volume(object: &Value, shares_by_default: bool) -> LonghornVolume {
    let spec = &object["spec"];
    LonghornVolume {
        wanted: spec["numberOfReplicas"].as_u64().and_then(|count| count.try_into().ok()).unwrap_or_default(),
        is_attached: object["status"]["state"] == "attached",
        shares_nodes: match text(&spec["replicaSoftAntiAffinity"]) {
            "enabled" => true,
            "disabled" => false,
            _ => shares_by_default,
        },
        is_pinned: spec["dataLocality"] == "strict-local",
        tags: texts(&spec["nodeSelector"]),
        replicas: vec![],
    }
}

fn replica(object: &DynamicObject) -> Option<(String, Replica)> {
    let spec = &object.data["spec"];
    let is_staying = spec["active"] != false && object.metadata.deletion_timestamp.is_none();
    let replica = Replica {
        node: spec["nodeID"].as_str().filter(|node| !node.is_empty())?.to_owned(),
        is_healthy: is_staying && !text(&spec["healthyAt"]).is_empty() && text(&spec["failedAt"]).is_empty(),
        is_running: is_staying && object.data["status"]["currentState"] == "running",
    };
    Some((text(&spec["volumeName"]).to_owned(), replica))
}

fn holds(status: &Value, condition: &str) -> bool {
    status["conditions"].as_array().into_iter().flatten().any(|it| it["type"] == condition && it["status"] == "True")
}

fn name_of(object: &DynamicObject) -> Name {
    Name { namespace: object.namespace().unwrap_or_default(), name: object.name_any() }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn texts(list: &Value) -> BTreeSet<String> {
    list.as_array().into_iter().flatten().map(|item| text(item).to_owned()).collect()
}
