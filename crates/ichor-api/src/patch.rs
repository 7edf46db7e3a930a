//! `TalosConfigPatch`: a Talos patch with a layer and a target.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use kube::core::{Selector, SelectorExt};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::condition::Conditions;
use crate::machine::Role;
use crate::{LocalRef, OBJECT_NAME, is_default};

/// The patch, and the machines that it is for.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "ichor.dev",
    version = "v1alpha1",
    kind = "TalosConfigPatch",
    doc = "A change to the Talos config of some or all machines of a cluster.",
    namespaced,
    category = "ichor",
    status = "PatchStatus",
    derive = "PartialEq",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterRef.name"),
    printcolumn(name = "Layer", type_ = "string", json_path = ".spec.layer"),
    printcolumn(name = "Priority", type_ = "integer", json_path = ".spec.priority"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "[has(self.documents), has(self.patch), has(self.patchFrom)].exists_one(given, given)",
        "message": "give exactly one of documents, patch and patchFrom",
    },
    {
        "rule": "(self.layer == 'role') == (has(self.target) && has(self.target.role))",
        "message": "layer role needs target.role, and no other layer takes it",
    },
    {
        "rule": "(self.layer == 'selector') == (has(self.target) && has(self.target.labelSelector))",
        "message": "layer selector needs target.labelSelector, and no other layer takes it",
    },
    {
        "rule": "(self.layer == 'machine') == (has(self.target) && has(self.target.machineRef))",
        "message": "layer machine needs target.machineRef, and no other layer takes it",
    },
    {"rule": "self.clusterRef == oldSelf.clusterRef", "message": "clusterRef cannot change"},
]))]
pub struct PatchSpec {
    /// The cluster that the patch belongs to.
    pub cluster_ref: LocalRef,
    /// Patches apply in the order cluster, role, selector, machine.
    pub layer: Layer,
    /// The machines that the patch is for. It must fit the layer; layer cluster takes none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: Target,
    /// Within a layer, patches apply by rising priority and then by name, so the highest wins.
    #[serde(default)]
    #[schemars(range(min = -1_000_000, max = 1_000_000))]
    pub priority: i32,
    /// Talos config documents of any kind. One with kind Config, or with no kind, is the machine and cluster document.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "free_form_documents")]
    pub documents: Option<Vec<serde_json::Value>>,
    /// The text of a talosctl patch, verbatim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    /// Where the text of a talosctl patch is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch_from: Option<PatchFrom>,
    /// Whether patch or patchFrom may name kinds and fields that Ichor does not know. A misspelling is then found
    /// later, when the config is validated.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_unknown: bool,
}

fn free_form_documents(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}})
}

/// A patch's place in the render order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Layer {
    /// Every machine.
    Cluster,
    /// The machines of one role.
    Role,
    /// The machines with certain labels.
    Selector,
    /// One machine.
    Machine,
}

/// The machines that a patch is for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    /// For layer role: the machines of this role.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// For layer selector: the machines whose spec.nodeLabels match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
    /// For layer machine: this TalosMachine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine_ref: Option<LocalRef>,
}

/// A label selector whose expressions are known to be well formed.
#[derive(Clone, Debug)]
pub struct LabelMatcher(Selector);

impl LabelMatcher {
    /// Checks a selector, or says what is wrong with it.
    pub fn new(selector: &LabelSelector) -> Result<Self, String> {
        selector.clone().try_into().map(Self).map_err(|error: kube::core::ParseExpressionError| error.to_string())
    }

    /// Whether these labels are selected.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.matches(labels)
    }
}

/// Where the text of a patch is kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PatchFrom {
    /// A key of a Secret in the same namespace. Ichor treats every value in it as secret.
    pub secret_key_ref: SecretKeyRef,
}

/// A key of a Secret in the same namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyRef {
    /// The Secret's name.
    #[schemars(length(min = 1, max = 253), pattern(OBJECT_NAME))]
    pub name: String,
    /// The key.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

/// How far the patch has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PatchStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// Ready, and Reconciling or Stalled while they hold.
    pub conditions: Conditions,
    /// How many approved machines it is for.
    pub targeted: u32,
    /// How many of them run it.
    pub applied: u32,
}
