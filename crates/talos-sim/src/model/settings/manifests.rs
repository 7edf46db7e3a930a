//! The Kubernetes objects that a control plane renders from its config: a few of those that Talos has.

use serde_json::{Value, json};

use super::{Documents, either, image_or_default, text, texts};
use crate::model::Release;

pub(crate) struct Manifest {
    pub(crate) name: &'static str,
    pub(crate) objects: Vec<Value>,
}

/// Which pods may ask for Talos credentials.
pub(crate) struct ApiAccess {
    pub(crate) roles: Vec<String>,
    pub(crate) namespaces: Vec<String>,
}

impl ApiAccess {
    pub(super) fn read(documents: &Documents) -> Option<Self> {
        let legacy = &documents.legacy["machine"]["features"]["kubernetesTalosAPIAccess"];
        let section =
            documents.each("KubeTalosAPIAccessConfig").next().or((legacy["enabled"] == true).then_some(legacy))?;
        Some(Self {
            roles: texts(&section["allowedRoles"]),
            namespaces: texts(&section["allowedKubernetesNamespaces"]),
        })
    }
}

pub(super) fn render(documents: &Documents, release: &Release) -> Vec<Manifest> {
    let cluster = &documents.legacy["cluster"];
    let proxy = either(documents.one("KubeProxyConfig"), &cluster["proxy"]);
    let has_proxy = proxy["disabled"] != true && proxy["enabled"] != false;
    let image = image_or_default(proxy, "registry.k8s.io/kube-proxy", release);
    let all = [
        ("00-kubelet-bootstrapping-token", bootstrap_token(&text(&cluster["token"]))),
        ("10-kube-proxy", has_proxy.then(|| kube_proxy(&image))),
        ("13-talos-service-account-crd", ApiAccess::read(documents).map(|_| service_account_definition())),
    ];
    all.into_iter().filter_map(|(name, objects)| Some(Manifest { name, objects: objects? })).collect()
}

/// Manifests hold this secret although Talos does not mark them as sensitive.
fn bootstrap_token(token: &str) -> Option<Vec<Value>> {
    let (id, secret) = token.split_once('.')?;
    Some(vec![json!({
        "apiVersion": "v1", "kind": "Secret", "type": "bootstrap.kubernetes.io/token",
        "metadata": {"name": format!("bootstrap-token-{id}"), "namespace": "kube-system"},
        "stringData": {"token-id": id, "token-secret": secret, "usage-bootstrap-authentication": "true"},
    })])
}

fn kube_proxy(image: &str) -> Vec<Value> {
    let labels = json!({"k8s-app": "kube-proxy", "tier": "node"});
    let daemon_set = json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet",
        "metadata": {"name": "kube-proxy", "namespace": "kube-system", "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1}},
            "template": {
                "metadata": {"labels": labels},
                "spec": {
                    "hostNetwork": true, "serviceAccountName": "kube-proxy", "tolerations": [{"operator": "Exists"}],
                    "containers": [{"name": "kube-proxy", "image": image}],
                },
            },
        },
    });
    let account = json!({
        "apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "kube-proxy", "namespace": "kube-system"},
    });
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "kube-proxy"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:node-proxier"},
        "subjects": [{"kind": "ServiceAccount", "name": "kube-proxy", "namespace": "kube-system"}],
    });
    vec![account, binding, daemon_set]
}

fn service_account_definition() -> Vec<Value> {
    let object = |properties: Value| json!({"type": "object", "properties": properties});
    let schema = object(json!({
        "spec": object(json!({"roles": {"type": "array", "items": {"type": "string"}}})),
        "status": object(json!({"failureReason": {"type": "string"}})),
    }));
    vec![json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "serviceaccounts.talos.dev"},
        "spec": {
            "group": "talos.dev", "scope": "Namespaced",
            "names": {"kind": "ServiceAccount", "plural": "serviceaccounts", "shortNames": ["tsa"]},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })]
}
