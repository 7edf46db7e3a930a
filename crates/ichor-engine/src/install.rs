//! What Ichor puts into a cluster, and putting it there.

mod cabpt;
mod operator;
mod talosconfig;
mod ui;

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

pub use self::cabpt::{cabpt_remains, take_over_definitions};
pub use self::operator::set_watch_filter;
pub use self::talosconfig::{TalosconfigError, provide_talosconfig, talos_account, talosconfig_secret};
pub use self::ui::{CLIENT_SECRET, ui_manifests};
use crate::Error;
use crate::kubernetes::call;

/// The namespace that Ichor lives in unless told otherwise.
pub const DEFAULT_NAMESPACE: &str = "ichor-system";

/// The name of the operator's Deployment, ServiceAccount and roles.
const NAME: &str = "ichor";

/// The parts of Ichor that can be enabled each on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Modules {
    /// `TalosCluster` and the kinds that belong to it.
    pub clusters: bool,
    /// tuppr's `TalosUpgrade` and `KubernetesUpgrade`.
    pub upgrades: bool,
    /// Cluster API's `TalosConfig` and `TalosConfigTemplate`.
    pub cluster_api: bool,
}

impl Default for Modules {
    fn default() -> Self {
        Self { clusters: true, upgrades: false, cluster_api: false }
    }
}

/// Their names, with commas between.
impl std::fmt::Display for Modules {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names = [
            self.clusters.then_some("clusters"),
            self.upgrades.then_some("upgrades"),
            self.cluster_api.then_some("cluster-api"),
        ];
        formatter.write_str(&names.into_iter().flatten().collect::<Vec<_>>().join(","))
    }
}

impl std::str::FromStr for Modules {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split(',').try_fold(Self { clusters: false, upgrades: false, cluster_api: false }, |modules, name| {
            match name {
                "clusters" => Ok(Self { clusters: true, ..modules }),
                "upgrades" => Ok(Self { upgrades: true, ..modules }),
                "cluster-api" => Ok(Self { cluster_api: true, ..modules }),
                _ => Err("expected clusters, upgrades or cluster-api, or several with commas between"),
            }
        })
    }
}

/// The modules' API, and the operator if there is an `image` for it, in the order to apply them.
pub fn manifests(namespace: &str, image: Option<&str>, modules: Modules) -> Vec<Value> {
    let mut objects = vec![namespace_object(namespace)];
    if modules.clusters {
        objects.extend(ichor_api::definitions().iter().map(|definition| json!(definition)));
        objects.extend(ichor_api::admission_policies());
    }
    if modules.upgrades {
        objects.extend(ichor_api::tuppr::definitions().iter().map(|definition| json!(definition)));
        objects.extend(ichor_api::tuppr::admission_policies());
    }
    if modules.cluster_api {
        for mut definition in ichor_api::capi::definitions() {
            // `clusterctl move` takes only the kinds that have this label.
            definition.labels_mut().insert("clusterctl.cluster.x-k8s.io".into(), String::new());
            objects.push(json!(definition));
        }
        objects.extend(ichor_api::capi::admission_policies());
    }
    if modules.clusters || modules.upgrades {
        objects.extend(ui::roles(modules));
    }
    if let Some(image) = image {
        objects.extend(operator::access(namespace, modules));
        objects.push(operator::deployment(namespace, image, modules));
    }
    for object in &mut objects {
        object["metadata"]["labels"]["app.kubernetes.io/name"] = json!(NAME);
    }
    objects
}

fn namespace_object(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// Applies objects in order, server-side, waiting for each definition to be served before going on.
pub async fn apply(client: &Client, objects: &[Value]) -> Result<(), Error> {
    for object in objects {
        let (api, name, what) = locate(client, object);
        let params = PatchParams::apply(NAME).force();
        call(format!("applying {what}"), api.patch(name, &params, &Patch::Apply(object))).await?;
        if object["kind"] == "CustomResourceDefinition" {
            call(format!("waiting for {what} to be served"), established(client, name)).await?;
        }
    }
    Ok(())
}

/// The object as [`apply`] would store it. The API server checks it, and stores nothing.
pub(crate) async fn rehearsed(client: &Client, object: &Value) -> Result<Value, Error> {
    let (api, name, what) = locate(client, object);
    let params = PatchParams::apply(NAME).force().dry_run();
    Ok(json!(call(format!("checking {what}"), api.patch(name, &params, &Patch::Apply(object))).await?))
}

/// Creates an object, unless one of its name exists: that may have been edited since.
pub async fn create_if_absent(client: &Client, object: &Value) -> Result<(), Error> {
    let (api, _, what) = locate(client, object);
    let create = async {
        let new = serde_json::from_value(object.clone()).map_err(kube::Error::SerdeError)?;
        match api.create(&PostParams::default(), &new).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
            result => result.map(drop),
        }
    };
    call(format!("creating {what}"), create).await
}

/// The stored object of the same kind and name, if there is one.
pub async fn stored(client: &Client, object: &Value) -> Result<Option<Value>, Error> {
    let (api, name, what) = locate(client, object);
    Ok(call(format!("reading {what}"), api.get_opt(name)).await?.map(|stored| json!(stored)))
}

/// Changes in the stored object what differs between `old` and `new`, and so keeps what others have changed.
pub async fn amend(client: &Client, old: &Value, new: &Value) -> Result<(), Error> {
    let (api, name, what) = locate(client, new);
    let params = PatchParams { field_manager: Some(NAME.into()), ..PatchParams::default() };
    call(format!("changing {what}"), api.patch(name, &params, &Patch::Merge(merge_patch(old, new)))).await.map(drop)
}

fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return new.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key, Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    changed.map(|(key, value)| (key, merge_patch(old.get(key).unwrap_or(&Value::Null), value))).chain(removed).collect()
}

/// The object's API, its name, and both in words.
fn locate<'a>(client: &Client, object: &'a Value) -> (Api<DynamicObject>, &'a str, String) {
    let text = |value: &'a Value| value.as_str().unwrap_or_default();
    let (api_version, kind, name) =
        (text(&object["apiVersion"]), text(&object["kind"]), text(&object["metadata"]["name"]));
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    let api = match object["metadata"]["namespace"].as_str() {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    (api, name, format!("{kind} {name}"))
}

async fn established(client: &Client, name: &str) -> kube::Result<()> {
    let definitions = Api::<CustomResourceDefinition>::all(client.clone());
    loop {
        let definition = definitions.get(name).await?;
        let conditions = definition.status.and_then(|status| status.conditions).unwrap_or_default();
        if conditions.iter().any(|condition| condition.type_ == "Established" && condition.status == "True") {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
