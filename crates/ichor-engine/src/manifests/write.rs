//! Objects as they belong in Git.

use ichor_plan::SecretData;
use k8s_openapi::ByteString;
use serde::Serialize;
use serde_json::{Value, json};

use super::parse;

/// Annotations that describe one moment in one cluster.
const PASSING: [&str; 4] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    ichor_api::APPROVE,
    ichor_api::cluster::RESUME,
    ichor_api::backup::REQUEST,
];

/// How the labels and annotations begin with which a GitOps tool or Helm knows its own objects.
const TRACKING: [&str; 4] = [
    "kustomize.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/name",
    "argocd.argoproj.io/tracking-id",
    "meta.helm.sh/",
];

const NO_ENDPOINT: &str = "\n  endpoint: \"\"\n";
const ASK_FOR_ENDPOINT: &str = "\n  endpoint: \"\" # Fill in the machine's own address, never the cluster's VIP.\n";

/// An object without its status and without the metadata that an API server or an approval adds.
pub fn clean(object: &impl Serialize) -> Value {
    let mut object = json!(object);
    let Value::Object(fields) = &mut object else { return object };
    fields.shift_remove("status");
    let mut old = fields.get_mut("metadata").map(Value::take).unwrap_or_default();
    if let Some(Value::Object(annotations)) = old.get_mut("annotations") {
        annotations.retain(|key, _| !PASSING.contains(&key.as_str()));
    }
    let kept = ["name", "namespace", "labels", "annotations"].into_iter().filter_map(|key| {
        let value = old.get_mut(key)?.take();
        (value != json!({})).then_some((key, value))
    });
    fields.insert("metadata".into(), kept.collect());
    // The API server sorts a patch's keys.
    let documents = object.pointer_mut("/spec/documents").and_then(Value::as_array_mut);
    for document in documents.into_iter().flatten().filter_map(Value::as_object_mut) {
        for key in ["name", "kind", "apiVersion"] {
            if let Some(value) = document.shift_remove(key) {
                document.shift_insert(0, key.into(), value);
            }
        }
    }
    object
}

/// The same, without the marks of the tool that applied it.
pub fn untracked(object: &impl Serialize) -> Value {
    let mut object = clean(object);
    for field in ["/metadata/labels", "/metadata/annotations"] {
        if let Some(Value::Object(marks)) = object.pointer_mut(field) {
            marks.retain(|key, _| !TRACKING.iter().any(|start| key.starts_with(start)));
        }
    }
    clean(&object)
}

/// A Secret's manifest, with text where the values are text.
pub fn secret(namespace: &str, name: &str, data: &SecretData) -> Value {
    let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace}});
    for (key, bytes) in data {
        match str::from_utf8(bytes) {
            Ok(text) => secret["stringData"][key] = json!(text),
            Err(_) => secret["data"][key] = json!(ByteString(bytes.clone())),
        }
    }
    secret
}

/// A Secret as the API server gives it back, with every value in base64.
pub fn encoded_secret(namespace: &str, name: &str, data: &SecretData) -> Value {
    let data: Value = data.iter().map(|(key, bytes)| (key, json!(ByteString(bytes.clone())))).collect();
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace}, "data": data})
}

/// The [`clean`] form of an object, as YAML that reads back the same here and in kubectl.
pub fn to_yaml(object: &impl Serialize) -> String {
    yaml_of(&clean(object))
}

/// The same with the approval that it has, for a cluster whose approvals go through Git.
pub(crate) fn with_approval(object: &Value) -> String {
    let mut manifest = untracked(object);
    if let Some(plan) = object["metadata"]["annotations"].get(ichor_api::APPROVE) {
        manifest["metadata"]["annotations"][ichor_api::APPROVE] = plan.clone();
    }
    yaml_of(&manifest)
}

pub(crate) fn yaml_of(object: &Value) -> String {
    let reads_back = |text: &String| {
        serde_saphyr::from_str_with_options::<Value>(text, parse::options()).is_ok_and(|read| read == *object)
    };
    let styles = [
        serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX },
        serde_saphyr::ser_options! { quote_all: true, prefer_block_scalars: false },
    ];
    let mut texts = styles.into_iter().filter_map(|style| serde_saphyr::to_string_with_options(object, style).ok());
    let text = texts.find(reads_back).unwrap_or_else(|| format!("{object:#}\n"));
    if object["kind"] == "TalosMachine" { text.replacen(NO_ENDPOINT, ASK_FOR_ENDPOINT, 1) } else { text }
}

/// Where an object goes, below a cluster's folder.
pub fn file_of(manifest: &Value) -> String {
    let [kind, name] = [&manifest["kind"], &manifest["metadata"]["name"]].map(|it| it.as_str().unwrap_or_default());
    format!("{}/{}-{name}.yaml", if kind == "Secret" { "secrets" } else { "objects" }, kind.to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn status_runtime_metadata_and_approvals_stay_out_of_git() {
        let metadata = json!({
            "uid": "1", "name": "a", "resourceVersion": "2", "finalizers": ["f"], "labels": {"rack": "1"},
            "annotations": {"ichor.dev/approve": "3"},
        });
        let object = json!({"kind": "TalosMachine", "metadata": metadata, "spec": {"endpoint": ""}, "status": {}});
        let expected = "kind: TalosMachine\nmetadata:\n  name: a\n  labels:\n    rack: \"1\"\nspec:";
        assert_eq!(to_yaml(&object), format!("{expected}{ASK_FOR_ENDPOINT}"));
    }
}
