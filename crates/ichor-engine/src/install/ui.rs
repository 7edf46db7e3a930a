//! The web UI's Deployment, and the roles for people.

use serde_json::{Value, json};

use super::Modules;
use super::operator::{READ, grant, rule, workload};

const NAME: &str = "ichor-ui";
const PORT: u16 = 8080;
const TUPPR: &str = "tuppr.home-operations.com";
const UPGRADES: [&str; 2] = ["talosupgrades", "kubernetesupgrades"];
const WRITE: [&str; 4] = ["create", "update", "patch", "delete"];
const KINDS: [&str; 6] =
    ["talosclusters", "talosmachines", "talosconfigpatches", "talosoperations", "talosetcdbackups", "talosstorages"];

/// The variable in which the UI takes its OIDC client's secret.
pub const CLIENT_SECRET: &str = "ICHOR_OIDC_CLIENT_SECRET";

/// No role reads a Secret. `live` and `log` are subresources in name only: the UI asks whether a person may get them.
pub(super) fn roles(modules: Modules) -> [Value; 3] {
    let viewer = vec![
        rule("ichor.dev", &KINDS, &READ),
        rule("ichor.dev", &["talosmachines/live"], &["get"]),
        rule(TUPPR, &UPGRADES, &READ),
        rule("", &["events"], &["list"]),
    ];
    let operating = vec![
        rule("ichor.dev", &["talosoperations"], &WRITE),
        rule("ichor.dev", &["talosmachines/log"], &["get"]),
        rule("events.k8s.io", &["events"], &["create"]),
    ];
    let operator = [viewer.clone(), operating].concat();
    let admin = [operator.clone(), vec![rule("ichor.dev", &KINDS, &WRITE), rule(TUPPR, &UPGRADES, &WRITE)]].concat();
    let is_enabled = |rule: &Value| match rule["apiGroups"][0].as_str() {
        Some("ichor.dev") => modules.clusters,
        Some(TUPPR) => modules.upgrades,
        _ => true,
    };
    [("ichor-viewer", viewer), ("ichor-operator", operator), ("ichor-admin", admin)].map(|(name, mut rules)| {
        rules.retain(is_enabled);
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules})
    })
}

/// The UI behind a Service, run with these further arguments. It writes only as the person who has signed in.
pub fn ui_manifests(namespace: &str, image: &str, arguments: &[String]) -> Vec<Value> {
    let mut leader = rule("coordination.k8s.io", &["leases"], &["list"]);
    leader["resourceNames"] = json!([crate::kubernetes::OPERATOR_LEASE]);
    let rules = vec![
        rule("", &["users", "groups"], &["impersonate"]),
        rule("", &["secrets"], &["get"]),
        rule("ichor.dev", &KINDS, &READ),
        rule(TUPPR, &UPGRADES, &READ),
        leader,
    ];
    let (local, labels) = (json!({"name": NAME, "namespace": namespace}), json!({"app.kubernetes.io/name": NAME}));
    let own = ["ui", "--namespace", namespace, "--listen", &format!("$(POD_IP):{PORT}")].map(str::to_owned);
    let container = json!({
        "name": "ui",
        "image": image,
        "args": ([&own[..], arguments].concat()),
        "env": [
            {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            {"name": CLIENT_SECRET, "valueFrom": {"secretKeyRef": {"name": NAME, "key": "client-secret", "optional": true}}},
        ],
        "ports": [{"name": "http", "containerPort": PORT}],
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": "http"}},
    });
    let service = json!({"selector": labels, "ports": [{"name": "http", "port": 80, "targetPort": "http"}]});

    let mut objects = vec![json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": local})];
    objects.extend(grant("ClusterRole", json!({"name": NAME}), rules, (namespace, NAME)));
    objects.push(workload(namespace, NAME, container));
    objects.push(json!({"apiVersion": "v1", "kind": "Service", "metadata": local, "spec": service}));
    objects.iter_mut().for_each(|object| object["metadata"]["labels"] = labels.clone());
    objects
}
