//! Both versions have one schema, so the API server converts between them without a webhook.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceConversion, CustomResourceDefinition, CustomResourceDefinitionVersion,
};
use kube::{CustomResourceExt, ResourceExt};
use serde_json::{Value, json};

use super::{TalosConfig, TalosConfigTemplate};
use crate::admission::{rule, with_binding};

/// Which of our versions Cluster API is to use under each of its contracts.
const CONTRACTS: [(&str, &str); 4] =
    [("v1alpha3", "v1alpha3"), ("v1alpha4", "v1alpha3"), ("v1beta1", "v1alpha3"), ("v1beta2", "v1beta1")];

/// The definitions of both kinds, each served as v1alpha3 and v1beta1.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    let complete = |mut definition: CustomResourceDefinition| {
        let labels = CONTRACTS.map(|(contract, ours)| (format!("cluster.x-k8s.io/{contract}"), ours.to_owned()));
        definition.labels_mut().extend(labels);
        let newer =
            |old: &_| CustomResourceDefinitionVersion { name: "v1beta1".into(), storage: false, ..Clone::clone(old) };
        let spec = &mut definition.spec;
        spec.versions.extend(spec.versions.first().map(newer));
        spec.conversion = Some(CustomResourceConversion { strategy: "None".into(), webhook: None });
        definition
    };
    [TalosConfig::crd(), TalosConfigTemplate::crd()].map(complete).into()
}

/// The ValidatingAdmissionPolicy for both kinds, and its binding.
pub fn admission_policies() -> Vec<Value> {
    let rule = rule("bootstrap.cluster.x-k8s.io", &["talosconfigs", "talosconfigtemplates"], &["CREATE", "UPDATE"]);
    // A Go client writes an empty value where a manifest has none, and that is no change.
    let meaning = |spec: &str| {
        let fields = ["generateType", "data", "talosVersion", "hostname.?source"]
            .map(|it| format!("dyn({spec}.?{it}.orValue(''))"));
        let lists = ["configPatches", "strategicPatches"].map(|it| format!("dyn({spec}.?{it}.orValue([]))"));
        format!("[{}, {}]", fields.join(", "), lists.join(", "))
    };
    // A variable must not hold an optional: CEL would find no field in it, and every spec would look the same.
    let spec_of =
        |it: &str| format!("dyn(({it}.kind == 'TalosConfig' ? {it}.?spec : {it}.?spec.?template.?spec).orValue({{}}))");
    let is_rehearsal = "request.?dryRun.orValue(false) && 'topology.cluster.x-k8s.io/dry-run' in object.metadata.?annotations.orValue({})";
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "variables": [
            {"name": "spec", "expression": spec_of("object")},
            {"name": "old", "expression": spec_of("oldObject")},
            {"name": "isSame", "expression": format!("oldObject != null && {} == {}", meaning("variables.spec"), meaning("variables.old"))},
        ],
        "validations": [
            {
                "expression": format!("oldObject == null || variables.isSame || ({is_rehearsal})"),
                "message": "spec cannot change; create another object and refer to that",
            },
            {
                "expression": "variables.isSame || variables.spec.?hostname.?source.orValue('') in ['', 'MachineName', 'InfrastructureName']",
                "message": "hostname.source must be MachineName, InfrastructureName or empty",
            },
        ],
    });
    with_binding("ichor-cluster-api", policy)
}
