//! The pod network, and the other charts that a new cluster starts with.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{DNS_LABEL, any_object, is_default};

/// The pod network.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Cni {
    /// Talos installs flannel, and the CLI installs cilium. custom takes manifests or a chart. With none, you see to it.
    pub preset: CniPreset,
    /// Whether kube-proxy runs, or the CNI does its work. `ichor components install` completes a switch.
    #[serde(skip_serializing_if = "is_default")]
    pub kube_proxy: KubeProxy,
    /// With custom, the CNI's chart. With cilium, what differs from the default one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart: Option<Chart>,
    /// With custom, the URLs of manifests that Talos applies.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(min = 1, max = 2048)))]
    pub manifests: Vec<String>,
}

/// Which CNI the cluster runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CniPreset {
    /// The flannel that Talos ships.
    #[default]
    Flannel,
    /// Cilium.
    Cilium,
    /// Another CNI.
    Custom,
    /// No CNI that Ichor knows of.
    None,
}

/// What routes traffic to Services.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum KubeProxy {
    /// kube-proxy.
    #[default]
    Enabled,
    /// The CNI.
    Replaced,
}

/// A Helm chart that the CLI installs once. It is an ordinary release from then on, and Ichor leaves it alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Component {
    /// The release's name. flux and argocd need no chart.
    #[schemars(length(min = 1, max = 53), pattern(DNS_LABEL))]
    pub name: String,
    /// The release's namespace. Defaults to its name, or to flux-system for flux.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63), pattern(DNS_LABEL))]
    pub namespace: Option<String>,
    /// Whether a namespace that is made for it admits privileged pods, which Talos otherwise refuses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub privileged: bool,
    /// The chart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub chart: Chart,
}

/// A Helm chart and its values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Chart {
    /// Its name in the repository, an oci:// reference, or a path on the machine that runs the CLI.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub name: Option<String>,
    /// The URL of its repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub repository: Option<String>,
    /// Its version. Defaults to the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub version: Option<String>,
    /// Its values. Whoever may read this object reads them.
    #[serde(skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "any_object")]
    pub values: Map<String, Value>,
}
