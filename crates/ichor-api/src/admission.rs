//! The rules that a schema cannot state, because they read annotations, status or another object.

use serde_json::{Value, json};

use crate::ALLOW_DELETE;

/// The ValidatingAdmissionPolicies, each followed by its binding.
pub fn admission_policies() -> Vec<Value> {
    let allowed = format!(
        "has(oldObject.metadata.annotations) && oldObject.metadata.annotations[?'{ALLOW_DELETE}'].orValue('') == 'true'"
    );
    // Consent was given on the namespace; without this its contents would keep it terminating for ever.
    let allowed_or_swept = format!("({allowed}) || has(namespaceObject.metadata.deletionTimestamp)");
    let how = format!("to delete it, first annotate it with {ALLOW_DELETE}=true");

    [
        Policy {
            name: "ichor-keep-somewhere-to-run-pods",
            rule: rule("ichor.dev", &["talosclusters"], &["UPDATE"]),
            per_cluster: false,
            expression: "object.spec.controlPlane.schedulable || !oldObject.spec.controlPlane.schedulable || \
                         (has(oldObject.status) && has(oldObject.status.workers) && oldObject.status.workers > 0)"
                .into(),
            message: "controlPlane.schedulable cannot be turned off while the cluster has no workers".into(),
        },
        // It may patch a machine for the sake of the finalizer, and RBAC cannot tell fields apart.
        Policy {
            name: "ichor-operator-edits-no-machine",
            rule: rule("ichor.dev", &["talosmachines"], &["UPDATE"]),
            per_cluster: false,
            expression: "!request.userInfo.username.matches('^system:serviceaccount:[^:]+:ichor$') || \
                         object.spec == oldObject.spec && object.metadata.?annotations == oldObject.metadata.?annotations"
                .into(),
            message: "the operator never changes a machine's spec or annotations".into(),
        },
        Policy {
            name: "ichor-protect-objects",
            rule: rule("ichor.dev", &["talosclusters", "talosmachines"], &["DELETE"]),
            per_cluster: false,
            expression: allowed_or_swept.clone(),
            message: format!("Ichor protects this object; {how}. That alone changes no node"),
        },
        Policy {
            name: "ichor-protect-definitions",
            rule: rule("apiextensions.k8s.io", &["customresourcedefinitions"], &["DELETE"]),
            per_cluster: false,
            expression: format!("!oldObject.metadata.name.endsWith('.ichor.dev') || ({allowed})"),
            message: format!("deleting this definition deletes all of its objects; {how}"),
        },
        Policy {
            name: "ichor-protect-bundles",
            rule: rule("", &["secrets"], &["DELETE"]),
            per_cluster: true,
            expression: format!("!['', '-rotation'].exists(it, oldObject.metadata.name == params.spec.secretsRef.name + it) || {allowed_or_swept}"),
            message: format!("this Secret holds the keys of a TalosCluster; {how}"),
        },
        Policy {
            name: "ichor-protect-namespaces",
            rule: rule("", &["namespaces"], &["DELETE"]),
            per_cluster: true,
            expression: format!("oldObject.metadata.name != params.metadata.namespace || ({allowed})"),
            message: format!("this namespace holds a TalosCluster; {how}"),
        },
    ]
    .into_iter()
    .flat_map(Policy::into_objects)
    .collect()
}

pub(crate) fn rule(group: &str, resources: &[&str], operations: &[&str]) -> Value {
    json!({"apiGroups": [group], "apiVersions": ["*"], "resources": resources, "operations": operations})
}

struct Policy {
    name: &'static str,
    rule: Value,
    /// Whether it is evaluated for each TalosCluster in the request's namespace, which it sees as `params`.
    per_cluster: bool,
    expression: String,
    message: String,
}

impl Policy {
    fn into_objects(self) -> [Value; 2] {
        let mut policy = json!({
            "matchConstraints": {"resourceRules": [self.rule]},
            "validations": [{"expression": self.expression, "message": self.message, "reason": "Forbidden"}],
        });
        let mut binding = binding(self.name);
        if self.per_cluster {
            policy["paramKind"] = json!({"apiVersion": "ichor.dev/v1alpha1", "kind": "TalosCluster"});
            // Failing closed would stop every Secret and namespace from being deleted once the definition is gone.
            policy["failurePolicy"] = json!("Ignore");
            binding["paramRef"] = json!({"selector": {}, "parameterNotFoundAction": "Allow"});
        }
        objects(self.name, policy, binding)
    }
}

/// A policy, and the binding that has it deny.
pub(crate) fn with_binding(name: &str, policy: Value) -> Vec<Value> {
    objects(name, policy, binding(name)).into()
}

fn binding(name: &str) -> Value {
    json!({"policyName": name, "validationActions": ["Deny"]})
}

fn objects(name: &str, policy: Value, binding: Value) -> [Value; 2] {
    [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)].map(|(kind, spec)| {
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
    })
}
