//! Who may do what: the operator, the web UI, and people.

use std::collections::BTreeSet;

use ichor_api::tuppr::{KubernetesUpgrade, TalosUpgrade};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::template::{Test, all, any, each, not, set, when};
use super::workloads::{OPERATOR, SHARD, UI};
use super::{NAME, metadata, object};
use crate::Error;
use crate::capi::CABPT_LEASE;
use crate::kubernetes::call;
use crate::tuppr::TALOSCONFIG_SECRET;

pub(super) const RBAC: &str = "rbac.authorization.k8s.io/v1";
const HOME: Option<&str> = Some("${namespace}");
const READ: [&str; 3] = ["get", "list", "watch"];
const WRITE: [&str; 4] = ["create", "update", "patch", "delete"];
const LEASES: &str = "coordination.k8s.io";
const TUPPR: &str = "tuppr.home-operations.com";
const UPGRADES: [&str; 2] = ["talosupgrades", "kubernetesupgrades"];
const KINDS: [&str; 6] =
    ["talosclusters", "talosmachines", "talosconfigpatches", "talosoperations", "talosetcdbackups", "talosstorages"];

/// What health checks commonly read. RBAC cannot say "all but Secrets".
const CHECKED_KINDS: [&str; 8] = [
    "nodes",
    "pods",
    "namespaces",
    "services",
    "endpoints",
    "configmaps",
    "persistentvolumes",
    "persistentvolumeclaims",
];
const CHECKED_GROUPS: [&str; 15] = [
    "apiextensions.k8s.io",
    "apps",
    "argoproj.io",
    "batch",
    "ceph.rook.io",
    "cert-manager.io",
    "coordination.k8s.io",
    "helm.toolkit.fluxcd.io",
    "kopiur.home-operations.com",
    "kustomize.toolkit.fluxcd.io",
    "longhorn.io",
    "policy",
    "postgresql.cnpg.io",
    "storage.k8s.io",
    "volsync.backube",
];

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

fn only(mut rule: Value, names: Value) -> Value {
    rule["resourceNames"] = names;
    rule
}

fn role(app: &str, name: &str, namespace: Option<&str>, rules: Value) -> Value {
    let kind = if namespace.is_some() { "Role" } else { "ClusterRole" };
    object(RBAC, kind, &metadata(app, name, namespace), json!({"rules": rules}))
}

/// Gives a role to the ServiceAccount named like the `app`, in one namespace or in all.
fn binding(app: &str, role: &Value, name: &str, namespace: Option<&str>) -> Value {
    let kind = if namespace.is_some() { "RoleBinding" } else { "ClusterRoleBinding" };
    let fields = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role["kind"], "name": role["metadata"]["name"]},
        "subjects": [{"kind": "ServiceAccount", "name": app, "namespace": HOME}],
    });
    object(RBAC, kind, &metadata(app, name, namespace), fields)
}

fn grant(app: &str, name: &str, namespace: Option<&str>, rules: Value) -> Vec<Value> {
    let role = role(app, name, namespace, rules);
    let binding = binding(app, &role, name, namespace);
    vec![role, binding]
}

/// Cluster API's providers serve every namespace unless told otherwise.
pub(super) fn watches_everything() -> Test {
    any([set("watchAllNamespaces"), all([set("modules.clusterApi"), not(set("watchNamespaces"))])])
}

fn grant_where_watched(app: &str, rules: Value) -> Vec<Value> {
    let name = format!("{app}-watched");
    let role = role(app, &name, None, rules);
    // The list may name Ichor's own namespace too.
    let home = binding(app, &role, &format!("{name}-home"), HOME);
    let some = [home, each("watchNamespaces", [binding(app, &role, &name, Some("${item}"))])];
    let everywhere = [binding(app, &role, &name, None)];
    vec![role, when(watches_everything(), everywhere), when(not(watches_everything()), some)]
}

fn account(app: &str) -> Vec<Value> {
    vec![object("v1", "ServiceAccount", &metadata(app, app, HOME), json!({}))]
}

pub(super) fn for_operator() -> Vec<Value> {
    let (clusters, upgrades, cluster_api) =
        (set("modules.clusters"), set("modules.upgrades"), set("modules.clusterApi"));
    let everywhere = json!([
        rule("events.k8s.io", &["events"], &["create", "patch"]),
        rule("ichor.dev", &["ichorinstallations"], &["get", "create"]),
        rule("ichor.dev", &["ichorinstallations/status"], &["update"]),
        only(rule("rbac.authorization.k8s.io", &["clusterroles"], &["get"]), json!([NAME])),
        rule("", &["nodes"], &["list"]),
        when(clusters.clone(), for_clusters()),
        when(upgrades.clone(), for_upgrades()),
        when(cluster_api.clone(), [only(rule(LEASES, &["leases"], &["list"]), json!([CABPT_LEASE]))]),
    ]);
    let own = || json!([OPERATOR, each("shardSelectors", [SHARD])]);
    let for_hooks = rule("batch", &["jobs"], &["watch", "create", "delete"]);
    let at_home = json!([
        rule(LEASES, &["leases"], &["get", "create", "update"]),
        rule("", &["pods"], &["get"]),
        only(rule("apps", &["deployments"], &["get"]), own()),
        when(not(set("replicas")), [only(rule("apps", &["deployments/scale"], &["patch"]), own())]),
        rule("policy", &["poddisruptionbudgets"], &["get", "create", "delete"]),
        when(upgrades.clone(), [for_hooks, only(rule("", &["secrets"], &["get"]), json!([TALOSCONFIG_SECRET]))]),
    ]);
    let watched = json!([
        rule("", &["secrets"], &["get", "list", "watch", "create", "update"]),
        when(cluster_api.clone(), for_cluster_api()),
    ]);
    let lock = json!([
        rule(LEASES, &["leases"], &["create"]),
        only(rule(LEASES, &["leases"], &["update"]), json!(["ichor-lock"]))
    ]);
    let by_module = vec![
        when(any([clusters, cluster_api]), grant_where_watched(NAME, watched)),
        when(upgrades, grant(NAME, "ichor-lock", Some("kube-system"), lock)),
    ];
    [account(NAME), grant(NAME, NAME, None, everywhere), grant(NAME, NAME, HOME, at_home), by_module].concat()
}

/// It cannot write the `spec` of anything that a person writes, so it never fights Git. An admission policy keeps its
/// patching of machines to their finalizers. The rights hold everywhere, since a namespace that is deleted takes its
/// bindings along before those finalizers are off.
fn for_clusters() -> [Value; 7] {
    let statuses = KINDS.map(|kind| format!("{kind}/status"));
    [
        rule("ichor.dev", &KINDS, &READ),
        rule("ichor.dev", &["talosoperations"], &["create", "patch", "delete"]),
        rule("ichor.dev", &["talosmachines"], &["create", "patch"]),
        rule("ichor.dev", &statuses.each_ref().map(String::as_str), &["update"]),
        rule("apiextensions.k8s.io", &["customresourcedefinitions"], &["get"]),
        rule("", &["namespaces"], &["get"]),
        rule(LEASES, &["leases"], &["get"]),
    ]
}

fn for_upgrades() -> [Value; 10] {
    [
        rule("", &CHECKED_KINDS, &["get", "list"]),
        json!({"apiGroups": CHECKED_GROUPS, "resources": ["*"], "verbs": ["get", "list"]}),
        each("healthCheckGroups", [rule("${item}", &["*"], &["get", "list"])]),
        rule("ichor.dev", &["talosclusters", "talosmachines", "talosoperations", "talosstorages"], &["get", "list"]),
        rule(TUPPR, &UPGRADES, &["get", "list", "watch", "patch"]),
        rule(TUPPR, &["talosupgrades/status", "kubernetesupgrades/status"], &["update", "patch"]),
        rule("", &["nodes"], &["watch", "patch"]),
        rule("", &["pods"], &["watch", "delete"]),
        rule("", &["pods/eviction"], &["create"]),
        rule("storage.k8s.io", &["volumeattachments"], &["watch"]),
    ]
}

fn for_cluster_api() -> [Value; 4] {
    let (bootstrap, core) = ("bootstrap.cluster.x-k8s.io", "cluster.x-k8s.io");
    [
        // The patch removes CABPT's finalizer.
        rule(bootstrap, &["talosconfigs"], &["get", "list", "watch", "patch"]),
        // An owner reference may block deletion only if its writer may update the owner's finalizers.
        rule(bootstrap, &["talosconfigs/status", "talosconfigs/finalizers"], &["update"]),
        rule(core, &["clusters/finalizers"], &["update"]),
        rule(core, &["clusters", "machines", "machinepools"], &READ),
    ]
}

fn reading() -> Vec<Value> {
    vec![
        when(set("modules.clusters"), [rule("ichor.dev", &KINDS, &READ)]),
        when(set("modules.upgrades"), [rule(TUPPR, &UPGRADES, &READ)]),
    ]
}

/// It writes only as the person who has signed in.
pub(super) fn for_ui() -> Vec<Value> {
    let own = vec![rule("", &["users", "groups"], &["impersonate"]), rule(LEASES, &["leases"], &["list"])];
    let secrets = when(set("modules.clusters"), grant_where_watched(UI, json!([rule("", &["secrets"], &["get"])])));
    [account(UI), grant(UI, UI, None, [own, reading()].concat().into()), vec![secrets]].concat()
}

/// No role reads a Secret. `live` and `log` are subresources in name only: the UI asks whether a person may get them.
pub(super) fn for_people() -> Vec<Value> {
    let (clusters, upgrades) = (|| set("modules.clusters"), || set("modules.upgrades"));
    let viewing = vec![
        rule("", &["events"], &["list"]),
        rule("ichor.dev", &["ichorinstallations"], &READ),
        when(clusters(), [rule("ichor.dev", &["talosmachines/live"], &["get"])]),
    ];
    let operating = vec![
        rule("events.k8s.io", &["events"], &["create"]),
        when(
            clusters(),
            [rule("ichor.dev", &["talosoperations"], &WRITE), rule("ichor.dev", &["talosmachines/log"], &["get"])],
        ),
    ];
    let writing =
        vec![when(clusters(), [rule("ichor.dev", &KINDS, &WRITE)]), when(upgrades(), [rule(TUPPR, &UPGRADES, &WRITE)])];
    let viewer = [viewing, reading()].concat();
    let operator = [viewer.clone(), operating].concat();
    let admin = [operator.clone(), writing].concat();
    let roles = [("ichor-viewer", viewer), ("ichor-operator", operator), ("ichor-admin", admin)];
    vec![when(any([clusters(), upgrades()]), roles.map(|(name, rules)| role(NAME, name, None, rules.into())))]
}

/// The further API groups that the health checks of tuppr's objects in the cluster read.
pub async fn health_check_groups(client: &Client) -> Result<BTreeSet<String>, Error> {
    let mut groups = BTreeSet::new();
    for kind in [ApiResource::erase::<TalosUpgrade>(&()), ApiResource::erase::<KubernetesUpgrade>(&())] {
        let api = Api::<DynamicObject>::all_with(client.clone(), &kind);
        let upgrades = match call(format!("listing {}", kind.plural), api.list(&ListParams::default())).await {
            Err(error) if error.has_code(404) => continue,
            listed => listed?,
        };
        let checks = upgrades.iter().filter_map(|it| it.data["spec"]["healthChecks"].as_array()).flatten();
        let named = checks.filter_map(|check| Some(check["apiVersion"].as_str()?.split_once('/')?.0));
        groups.extend(named.filter(|it| it.contains('.') && !CHECKED_GROUPS.contains(it)).map(str::to_owned));
    }
    Ok(groups)
}
