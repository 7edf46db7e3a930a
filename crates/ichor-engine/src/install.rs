//! What Ichor puts into a cluster, and putting it there.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::Error;
use crate::kubernetes::call;

/// The namespace that Ichor lives in unless told otherwise.
pub const DEFAULT_NAMESPACE: &str = "ichor-system";

/// The name of the operator's Deployment, ServiceAccount and roles.
const NAME: &str = "ichor";

/// Ichor's API, and the operator if there is an `image` for it, in the order to apply them.
pub fn manifests(namespace: &str, image: Option<&str>) -> Vec<Value> {
    let mut objects = vec![json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})];
    objects.extend(ichor_api::definitions().iter().map(|definition| json!(definition)));
    objects.extend(ichor_api::admission_policies());
    if let Some(image) = image {
        objects.extend(access(namespace));
        objects.push(deployment(namespace, image));
    }
    for object in &mut objects {
        object["metadata"]["labels"]["app.kubernetes.io/name"] = json!(NAME);
    }
    objects
}

/// The operator may write statuses, events and its own lease. It cannot write a `spec`, so it never fights Git.
fn access(namespace: &str) -> [Value; 5] {
    let rule = |group: &str, resources: &[&str], verbs: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
    let read = ["get", "list", "watch"];
    let everywhere = [
        rule("ichor.dev", &["talosclusters", "talosmachines", "talosconfigpatches"], &read),
        rule("ichor.dev", &["talosclusters/status", "talosmachines/status", "talosconfigpatches/status"], &["update"]),
        rule("", &["secrets"], &read),
        rule("", &["namespaces"], &["get"]),
        rule("events.k8s.io", &["events"], &["create", "patch"]),
    ];
    let at_home = [rule("coordination.k8s.io", &["leases"], &["get", "create", "update"])];

    let (global, local) = (json!({"name": NAME}), json!({"name": NAME, "namespace": namespace}));
    let version = "rbac.authorization.k8s.io/v1";
    let binding = |role: &str, metadata: &Value| {
        json!({
            "apiVersion": version,
            "kind": format!("{role}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role, "name": NAME},
            "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": namespace}],
        })
    };
    [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": local}),
        json!({"apiVersion": version, "kind": "ClusterRole", "metadata": global, "rules": everywhere}),
        binding("ClusterRole", &global),
        json!({"apiVersion": version, "kind": "Role", "metadata": local, "rules": at_home}),
        binding("Role", &local),
    ]
}

fn deployment(namespace: &str, image: &str) -> Value {
    let labels = json!({"app.kubernetes.io/name": NAME});
    let from_pod = |name: &str, field: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}});
    let container = json!({
        "name": "operator",
        "image": image,
        "args": ["operator", "--namespace", namespace],
        "env": [from_pod("POD_NAME", "metadata.name")],
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    });
    let pod = json!({
        "serviceAccountName": NAME,
        "priorityClassName": "system-cluster-critical",
        // It must run on a lone control plane, to provision the workers that it could otherwise run on.
        "tolerations": [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists", "effect": "NoSchedule"}],
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
    });
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": NAME, "namespace": namespace},
        "spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })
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

/// Has the API server check objects as [`apply`] would send them, and stores none.
pub async fn rehearse(client: &Client, objects: &[Value]) -> Result<(), Error> {
    for object in objects {
        let (api, name, what) = locate(client, object);
        let params = PatchParams::apply(NAME).force().dry_run();
        call(format!("checking {what}"), api.patch(name, &params, &Patch::Apply(object))).await?;
    }
    Ok(())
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
