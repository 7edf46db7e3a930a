//! Objects cut down, as they are read, to what the planner needs. Both of Cluster API's layouts give the same view.

use std::borrow::Cow;
use std::collections::BTreeMap;

use ichor_api::capi::{CLUSTER_NAME, TalosConfig};
use ichor_plan::capi::{Cluster, Owner, Reference, Secret};
use kube::Resource;
use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Key;

/// Cluster API's own group.
pub(super) const GROUP: &str = "cluster.x-k8s.io";

const CONTROL_PLANE: &str = "cluster.x-k8s.io/control-plane";

/// Annotations that hold a copy of their object.
const COPIES: [&str; 2] = ["kubectl.kubernetes.io/last-applied-configuration", "cluster.x-k8s.io/conversion-data"];

pub(super) trait View: Clone + Send + Sync + 'static {
    /// Whether metadata is all that is asked of the API server.
    const IS_METADATA: bool = false;

    /// From an object's metadata and the rest of it.
    fn read(metadata: ObjectMeta, object: Value) -> Option<Self>;

    fn is_same(&self, other: &Self) -> bool;

    /// The Cluster whose control plane this is part of, and its addresses.
    fn control_plane(&self) -> Option<(&str, &[String])> {
        None
    }
}

/// An object in a watch. One that cannot be read has no view, and so breaks nothing.
#[derive(Clone)]
pub(super) struct Seen<T> {
    metadata: ObjectMeta,
    pub(super) view: Option<T>,
}

impl<T> Seen<T> {
    pub(super) fn key(&self) -> Key {
        let ObjectMeta { namespace, name, .. } = &self.metadata;
        Key { namespace: namespace.clone().unwrap_or_default(), name: name.clone().unwrap_or_default() }
    }
}

impl<'de, T: View> Deserialize<'de> for Seen<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut object = Value::deserialize(deserializer)?;
        let whole = object.get_mut("metadata").map(Value::take).unwrap_or_default();
        let text = |field: &str| whole[field].as_str().map(str::to_owned);
        let (namespace, name, resource_version) = (text("namespace"), text("name"), text("resourceVersion"));
        let view = serde_json::from_value(whole).ok().and_then(|metadata| T::read(slim(metadata), object));
        Ok(Self { metadata: ObjectMeta { namespace, name, resource_version, ..ObjectMeta::default() }, view })
    }
}

impl<T> std::fmt::Debug for Seen<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}", self.key())
    }
}

impl<T: View> Resource for Seen<T> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }

    fn metadata_api() -> bool {
        T::IS_METADATA
    }
}

pub(super) fn slim(mut metadata: ObjectMeta) -> ObjectMeta {
    metadata.managed_fields = None;
    metadata.annotations.iter_mut().for_each(|all| all.retain(|key, _| !COPIES.contains(&key.as_str())));
    metadata.annotations.take_if(|all| all.is_empty());
    metadata
}

impl View for TalosConfig {
    fn read(metadata: ObjectMeta, object: Value) -> Option<Self> {
        let (spec, status) = (Option::deserialize(&object["spec"]).ok()?, Option::deserialize(&object["status"]).ok()?);
        Some(Self { metadata, spec: spec.unwrap_or_default(), status })
    }

    fn is_same(&self, other: &Self) -> bool {
        self.metadata.resource_version == other.metadata.resource_version
    }
}

/// A Secret without its data.
pub(super) fn outline(metadata: &ObjectMeta) -> Secret {
    let controller = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
    Secret {
        resource_version: metadata.resource_version.clone().unwrap_or_default(),
        cluster: metadata.labels.as_ref().and_then(|labels| labels.get(CLUSTER_NAME)).cloned(),
        controller: controller.map(|owner| owner.uid.clone()),
        data: None,
    }
}

impl View for Secret {
    const IS_METADATA: bool = true;

    fn read(metadata: ObjectMeta, _: Value) -> Option<Self> {
        Some(outline(&metadata))
    }

    fn is_same(&self, other: &Self) -> bool {
        self.resource_version == other.resource_version
    }
}

impl View for Cluster {
    fn read(metadata: ObjectMeta, object: Value) -> Option<Self> {
        let (spec, status) = (&object["spec"], &object["status"]);
        let (endpoint, network) = (&spec["controlPlaneEndpoint"], &spec["clusterNetwork"]);
        let port = endpoint["port"].as_u64().and_then(|port| port.try_into().ok()).filter(|port| *port > 0);
        let subnets = |of: &str| items(&network[of]["cidrBlocks"]).filter_map(text).collect();
        Some(Self {
            reference: Reference {
                api_version: text(&object["apiVersion"])?,
                kind: text(&object["kind"])?,
                name: metadata.name?,
                uid: metadata.uid?,
            },
            is_paused: spec["paused"] == true,
            is_deleted: metadata.deletion_timestamp.is_some(),
            has_infrastructure: status["infrastructureReady"] == true
                || status["initialization"]["infrastructureProvisioned"] == true,
            has_control_plane: status["controlPlaneReady"] == true
                || status["initialization"]["controlPlaneInitialized"] == true,
            endpoint: text(&endpoint["host"]).zip(port),
            service_domain: text(&network["serviceDomain"]),
            pod_subnets: subnets("pods"),
            service_subnets: subnets("services"),
        })
    }

    fn is_same(&self, other: &Self) -> bool {
        self == other
    }
}

/// A Machine or a MachinePool.
#[derive(Clone, PartialEq)]
pub(super) struct Member {
    pub(super) owner: Owner,
    pub(super) cluster: String,
    /// Only a control plane's are kept.
    addresses: Vec<String>,
}

impl View for Member {
    fn read(metadata: ObjectMeta, object: Value) -> Option<Self> {
        let is_pool = object["kind"] == "MachinePool";
        let spec = if is_pool { &object["spec"]["template"]["spec"] } else { &object["spec"] };
        let labels: BTreeMap<_, _> = metadata.labels.unwrap_or_default();
        let is_control_plane = !is_pool && labels.contains_key(CONTROL_PLANE);
        let addresses = items(&object["status"]["addresses"])
            .filter(|it| is_control_plane && (it["type"] == "InternalIP" || it["type"] == "ExternalIP"))
            .filter_map(|it| text(&it["address"]))
            .collect();
        let owner = Owner {
            name: metadata.name?,
            is_pool,
            is_deleted: metadata.deletion_timestamp.is_some(),
            version: text(&spec["version"]),
            config_name: text(&spec["bootstrap"]["configRef"]["name"]),
            data_secret_name: text(&spec["bootstrap"]["dataSecretName"]),
            infrastructure_kind: text(&spec["infrastructureRef"]["kind"]).unwrap_or_default(),
            infrastructure_name: text(&spec["infrastructureRef"]["name"]).unwrap_or_default(),
            failure_domain: text(&spec["failureDomain"]),
            labels,
            annotations: metadata.annotations.unwrap_or_default(),
        };
        Some(Self { owner, cluster: text(&object["spec"]["clusterName"])?, addresses })
    }

    fn is_same(&self, other: &Self) -> bool {
        self == other
    }

    fn control_plane(&self) -> Option<(&str, &[String])> {
        (!self.addresses.is_empty()).then_some((&self.cluster, &self.addresses))
    }
}

/// Go writes an empty string for none.
fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
