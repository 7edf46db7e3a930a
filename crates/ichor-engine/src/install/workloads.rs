//! The Deployments of the operator and the web UI.

use serde_json::{Value, json};

use super::access::watches_everything;
use super::template::{Test, all, each, not, optional, set, when};
use super::{NAME, metadata, object};

pub(super) const OPERATOR: &str = NAME;
pub(super) const SHARD: &str = "ichor-shard-${index}";
pub(super) const UI: &str = "ichor-ui";

/// The label by which an operator's pod names its Deployment.
pub(super) const DEPLOYMENT: &str = "ichor.dev/deployment";
/// The annotation of a Deployment whose number of replicas is left to its leader.
pub(super) const FITS_REPLICAS: &str = "ichor.dev/fit-replicas";

/// The variable in which the UI takes its OIDC client's secret.
pub const CLIENT_SECRET: &str = "ICHOR_OIDC_CLIENT_SECRET";

const HOME: Option<&str> = Some("${namespace}");

pub(super) fn operators() -> Vec<Value> {
    let is_sharded = || all([set("modules.clusters"), set("shardSelectors")]);
    let shards = each("shardSelectors", operator(SHARD, &["--shard-selector=${item}"]));
    vec![when(not(is_sharded()), operator(OPERATOR, &[])), when(is_sharded(), [shards])]
}

fn operator(name: &str, own_arguments: &[&str]) -> [Value; 2] {
    let watched = [json!("--watch-namespace=$(POD_NAMESPACE)"), each("watchNamespaces", ["--watch-namespace=${item}"])];
    let mut arguments = vec![
        json!("operator"),
        json!("--namespace=$(POD_NAMESPACE)"),
        json!("--metrics-address=$(POD_IP):8081"),
        json!("--log-format=json"),
        when(set("modules.clusters"), ["--enable=clusters"]),
        when(set("modules.upgrades"), ["--enable=upgrades"]),
        when(set("modules.clusterApi"), ["--enable=cluster-api"]),
        when(all([set("modules.clusterApi"), set("watchFilter")]), ["--watch-filter=${watchFilter}"]),
        when(not(watches_everything()), watched),
    ];
    arguments.extend(own_arguments.iter().map(|it| json!(it)));
    let probe = |path: &str| json!({"httpGet": {"path": path, "port": "metrics"}});
    let mut pod = pod(
        NAME,
        json!({
            "name": "operator",
            "image": "${image}",
            "args": arguments,
            "env": [
                from_pod("POD_NAME", "metadata.name"),
                from_pod("POD_NAMESPACE", "metadata.namespace"),
                from_pod("POD_IP", "status.podIP"),
                each("env", ["${item}"]),
            ],
            "ports": [{"name": "metrics", "containerPort": 8081}],
            "livenessProbe": probe("/healthz"),
            "readinessProbe": probe("/readyz"),
            "volumeMounts": optional("volumeMounts"),
        }),
    );

    let selector = json!({"matchLabels": {"app.kubernetes.io/name": NAME, DEPLOYMENT: name}});
    // Only pods of one template keep apart, so that a new one finds room beside the one that it replaces.
    let apart = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": selector, "matchLabelKeys": ["pod-template-hash"]});
    pod["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}});
    pod["priorityClassName"] = json!("system-cluster-critical");
    pod["volumes"] = optional("volumes");

    let named = metadata(NAME, name, HOME);
    let mut deployment = deployment(&named, &selector, pod);
    deployment["metadata"]["annotations"] = when(not(set("replicas")), [json!({FITS_REPLICAS: "true"})]);
    deployment["spec"]["replicas"] = optional("replicas");
    [deployment, when(Test::Several("replicas".into()), [budget(&named, &selector)])]
}

pub(super) fn budget(metadata: &Value, selector: &Value) -> Value {
    let spec = json!({"selector": selector, "maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"});
    object("policy/v1", "PodDisruptionBudget", metadata, json!({"spec": spec}))
}

/// One replica, since sessions are in memory.
pub(super) fn ui() -> Vec<Value> {
    let secret = json!({"secretKeyRef": {"name": UI, "key": "client-secret", "optional": true}});
    let pod = pod(
        UI,
        json!({
            "name": "ui",
            "image": "${image}",
            "args": [
                "ui",
                "--namespace=${namespace}",
                "--listen=$(POD_IP):8080",
                "--public-url=${ui.publicUrl}",
                "--oidc-issuer=${ui.oidc.issuer}",
                "--oidc-client-id=${ui.oidc.clientId}",
                "--oidc-scopes=${ui.oidc.scopes}",
                "--oidc-username-claim=${ui.oidc.usernameClaim}",
                "--oidc-groups-claim=${ui.oidc.groupsClaim}",
                "--oidc-prefix=${ui.oidc.prefix}",
            ],
            "env": [from_pod("POD_IP", "status.podIP"), {"name": CLIENT_SECRET, "valueFrom": secret}],
            "ports": [{"name": "http", "containerPort": 8080}],
            "readinessProbe": {"httpGet": {"path": "/healthz", "port": "http"}},
        }),
    );
    let (named, labels) = (metadata(UI, UI, HOME), json!({"app.kubernetes.io/name": UI}));
    let service = json!({"selector": labels, "ports": [{"name": "http", "port": 80, "targetPort": "http"}]});
    vec![
        deployment(&named, &json!({"matchLabels": labels}), pod),
        object("v1", "Service", &named, json!({"spec": service})),
    ]
}

fn from_pod(name: &str, field: &str) -> Value {
    json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}})
}

fn deployment(metadata: &Value, selector: &Value, pod: Value) -> Value {
    let template = json!({"metadata": {"labels": selector["matchLabels"]}, "spec": pod});
    // A pod that starts and then dies must not count as having replaced another.
    object(
        "apps/v1",
        "Deployment",
        metadata,
        json!({"spec": {"minReadySeconds": 3, "selector": selector, "template": template}}),
    )
}

/// One container, as the restricted Pod Security Standard wants it.
pub(super) fn pod(account: &str, mut container: Value) -> Value {
    container["resources"] = optional("resources");
    container["securityContext"] =
        json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}});
    json!({
        "serviceAccountName": account,
        "imagePullSecrets": optional("imagePullSecrets"),
        "nodeSelector": optional("nodeSelector"),
        // It must run on a lone control plane, to provision the workers that it could otherwise run on.
        "tolerations": [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists", "effect": "NoSchedule"}],
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": 65532,
            "fsGroup": 65532,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
    })
}
