//! The definitions and admission policies of each module. No setting changes them.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, ResourceExt};
use serde_json::{Value, json};

use super::NAME;
use super::template::{Test, all, set};

pub(super) struct Part {
    pub(super) name: &'static str,
    /// Whether it is installed.
    pub(super) test: Test,
    pub(super) objects: Vec<Value>,
}

pub(super) fn parts() -> [Part; 4] {
    let mut bootstrap = ichor_api::capi::definitions();
    for definition in &mut bootstrap {
        // `clusterctl move` takes only the kinds that have this label.
        definition.labels_mut().insert("clusterctl.cluster.x-k8s.io".into(), String::new());
    }
    [
        part("installation", all([]), [ichor_api::IchorInstallation::crd()], []),
        part("clusters", set("modules.clusters"), ichor_api::definitions(), ichor_api::admission_policies()),
        part(
            "upgrades",
            set("modules.upgrades"),
            ichor_api::tuppr::definitions(),
            ichor_api::tuppr::admission_policies(),
        ),
        part("cluster-api", set("modules.clusterApi"), bootstrap, ichor_api::capi::admission_policies()),
    ]
}

fn part(
    name: &'static str,
    test: Test,
    definitions: impl IntoIterator<Item = CustomResourceDefinition>,
    policies: impl IntoIterator<Item = Value>,
) -> Part {
    let mut objects: Vec<_> = definitions.into_iter().map(|it| json!(it)).chain(policies).collect();
    objects.iter_mut().for_each(mark_as_kept);
    Part { name, test, objects }
}

/// Marks an object as Ichor's, and as one that no tool is to delete on uninstalling: users' objects and keys would go with it.
pub(super) fn mark_as_kept(object: &mut Value) {
    object["metadata"]["labels"]["app.kubernetes.io/name"] = json!(NAME);
    for (key, value) in [
        ("argocd.argoproj.io/sync-options", "Delete=false,Prune=false"),
        ("helm.sh/resource-policy", "keep"),
        ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ] {
        object["metadata"]["annotations"][key] = json!(value);
    }
}
