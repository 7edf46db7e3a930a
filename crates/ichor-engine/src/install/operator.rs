//! The operator's Deployment, and no more rights than its modules need.

use serde_json::{Value, json};

use super::{Modules, NAME};
use crate::capi::CABPT_LEASE;

const METRICS_PORT: u16 = 8081;
pub(super) const READ: [&str; 3] = ["get", "list", "watch"];
const LEASE: [&str; 3] = ["get", "create", "update"];

pub(super) fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

/// A role, and its binding to a ServiceAccount.
pub(super) fn grant(kind: &str, metadata: Value, rules: Vec<Value>, (namespace, account): (&str, &str)) -> [Value; 2] {
    let version = "rbac.authorization.k8s.io/v1";
    let binding = json!({
        "apiVersion": version,
        "kind": format!("{kind}Binding"),
        "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": metadata["name"]},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
    });
    [json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}), binding]
}

/// It cannot write the `spec` of anything that a person writes, so it never fights Git. An admission policy keeps its
/// patching of machines to their finalizers.
fn for_clusters() -> [Value; 7] {
    let statuses = [
        "talosclusters/status",
        "talosmachines/status",
        "talosconfigpatches/status",
        "talosoperations/status",
        "talosetcdbackups/status",
        "talosstorages/status",
    ];
    [
        rule(
            "ichor.dev",
            &["talosclusters", "talosmachines", "talosconfigpatches", "talosetcdbackups", "talosstorages"],
            &READ,
        ),
        rule("ichor.dev", &["talosoperations"], &["get", "list", "watch", "create", "patch", "delete"]),
        rule("ichor.dev", &["talosmachines"], &["create", "patch"]),
        rule("ichor.dev", &statuses, &["update"]),
        rule("apiextensions.k8s.io", &["customresourcedefinitions"], &["get"]),
        rule("", &["secrets"], &READ),
        rule("", &["namespaces"], &["get"]),
    ]
}

fn for_upgrades() -> [Value; 7] {
    let group = "tuppr.home-operations.com";
    [
        // A health check may name any kind.
        rule("*", &["*"], &["get", "list"]),
        rule(group, &["talosupgrades", "kubernetesupgrades"], &["watch", "patch"]),
        rule(group, &["talosupgrades/status", "kubernetesupgrades/status"], &["update", "patch"]),
        rule("", &["nodes"], &["watch", "patch"]),
        rule("", &["pods"], &["watch", "delete"]),
        rule("", &["pods/eviction"], &["create"]),
        rule("storage.k8s.io", &["volumeattachments"], &["watch"]),
    ]
}

fn for_cluster_api() -> [Value; 6] {
    let (bootstrap, core) = ("bootstrap.cluster.x-k8s.io", "cluster.x-k8s.io");
    let mut rival = rule("coordination.k8s.io", &["leases"], &["list"]);
    rival["resourceNames"] = json!([CABPT_LEASE]);
    [
        // The patch removes CABPT's finalizer.
        rule(bootstrap, &["talosconfigs"], &["get", "list", "watch", "patch"]),
        // An owner reference may block deletion only if its writer may update the owner's finalizers.
        rule(bootstrap, &["talosconfigs/status", "talosconfigs/finalizers"], &["update"]),
        rule(core, &["clusters/finalizers"], &["update"]),
        rule(core, &["clusters", "machines", "machinepools"], &READ),
        rule("", &["secrets"], &["get", "list", "watch", "create", "update"]),
        rival,
    ]
}

pub(super) fn access(namespace: &str, modules: Modules) -> Vec<Value> {
    let mut everywhere = vec![rule("events.k8s.io", &["events"], &["create", "patch"])];
    let mut at_home = vec![rule("coordination.k8s.io", &["leases"], &LEASE)];
    if modules.clusters {
        everywhere.extend(for_clusters());
    }
    if modules.upgrades {
        everywhere.extend(for_upgrades());
        at_home.push(rule("batch", &["jobs"], &["watch", "create", "delete"]));
    }
    if modules.cluster_api {
        everywhere.extend(for_cluster_api());
    }

    let local = json!({"name": NAME, "namespace": namespace});
    let mut objects = vec![json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": local})];
    let mut grant = |kind, metadata, rules| objects.extend(grant(kind, metadata, rules, (namespace, NAME)));
    grant("ClusterRole", json!({"name": NAME}), everywhere);
    grant("Role", local, at_home);
    if modules.upgrades {
        let mut update = rule("coordination.k8s.io", &["leases"], &["update"]);
        update["resourceNames"] = json!(["ichor-lock"]);
        let rules = vec![rule("coordination.k8s.io", &["leases"], &["create"]), update];
        grant("Role", json!({"name": "ichor-lock", "namespace": "kube-system"}), rules);
    }
    objects
}

/// Has the operator among `objects` serve only the TalosConfigs with this value in their watch-filter label.
pub fn set_watch_filter(objects: &mut [Value], value: &str) {
    let lists = objects.iter_mut().filter_map(|it| it.pointer_mut("/spec/template/spec/containers/0/args"));
    lists.filter_map(Value::as_array_mut).for_each(|args| args.extend([json!("--watch-filter"), json!(value)]));
}

pub(super) fn deployment(namespace: &str, image: &str, modules: Modules) -> Value {
    let from_pod = |name: &str, field: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}});
    let probe = |path: &str| json!({"httpGet": {"path": path, "port": "metrics"}});
    let (enabled, metrics) = (modules.to_string(), format!("$(POD_IP):{METRICS_PORT}"));
    let container = json!({
        "name": "operator",
        "image": image,
        "args": ["operator", "--namespace", namespace, "--enable", enabled, "--metrics-address", metrics, "--log-format", "json"],
        "env": [from_pod("POD_NAME", "metadata.name"), from_pod("POD_IP", "status.podIP")],
        "ports": [{"name": "metrics", "containerPort": METRICS_PORT}],
        "livenessProbe": probe("/healthz"),
        "readinessProbe": probe("/readyz"),
    });
    let mut deployment = workload(namespace, NAME, container);
    deployment["spec"]["template"]["spec"]["priorityClassName"] = json!("system-cluster-critical");
    deployment
}

/// One unprivileged replica of a container, under the ServiceAccount of the same name.
pub(super) fn workload(namespace: &str, name: &str, mut container: Value) -> Value {
    let labels = json!({"app.kubernetes.io/name": name});
    container["resources"] = json!({"requests": {"cpu": "10m", "memory": "64Mi"}});
    container["securityContext"] =
        json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}});
    let pod = json!({
        "serviceAccountName": name,
        // It must run on a lone control plane, to provision the workers that it could otherwise run on.
        "tolerations": [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists", "effect": "NoSchedule"}],
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
    });
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "replicas": 1,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    })
}
