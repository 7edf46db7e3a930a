//! tuppr's `TalosUpgrade` and `KubernetesUpgrade`, with the fields of every release from 0.1.10 on.

mod admission;
mod kubernetes;
mod progress;
mod talos;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::CustomResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::admission::admission_policies;
pub use self::kubernetes::{
    HostAlias, KubernetesTarget, KubernetesUpgrade, KubernetesUpgradeSpec, KubernetesUpgradeStatus,
};
pub use self::progress::{PastRun, Phase, Progress};
pub use self::talos::{
    Drain, FailedNode, MatchType, Matcher, NodeTarget, Placement, Policy, PrePullFailure, PrePulledNode, RebootingNode,
    Silence, TalosTarget, TalosUpgrade, TalosUpgradeSpec, TalosUpgradeStatus,
};
use crate::strategy::Window;

/// The annotation that, whatever its value, has an upgrade start on no further node.
pub const SUSPEND: &str = "tuppr.home-operations.com/suspend";

/// The annotation that, whatever its value, has an upgrade start over. It is removed once that is done.
pub const RESET: &str = "tuppr.home-operations.com/reset";

/// The Node annotation that replaces a TalosUpgrade's version.
pub const NODE_VERSION: &str = "tuppr.home-operations.com/version";

/// The Node annotation that names a schematic.
pub const NODE_SCHEMATIC: &str = "tuppr.home-operations.com/schematic";

/// The Node annotation that names an installer's repository, without its schematic.
pub const NODE_FACTORY_URL: &str = "tuppr.home-operations.com/factory-url";

/// The label of Nodes that are being upgraded.
pub const UPGRADING: &str = "tuppr.home-operations.com/upgrading";

/// The taint of Nodes whose upgrade is yet to come.
pub const OUTDATED: &str = "tuppr.home-operations.com/outdated";

const VERSION: &str = r"^v[0-9]+\.[0-9]+\.[0-9]+(-[a-zA-Z0-9\-\.]+)?$";

/// The definitions of both kinds.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    vec![TalosUpgrade::crd(), KubernetesUpgrade::crd()]
}

/// An object of either kind.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Upgrade {
    /// A `TalosUpgrade`.
    Talos(Box<TalosUpgrade>),
    /// A `KubernetesUpgrade`.
    Kubernetes(Box<KubernetesUpgrade>),
}

impl Upgrade {
    /// Its metadata.
    pub fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Talos(object) => &object.metadata,
            Self::Kubernetes(object) => &object.metadata,
        }
    }

    /// Its name, without its kind.
    pub fn name(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }

    /// The release that it asks for.
    pub fn version(&self) -> &str {
        match self {
            Self::Talos(object) => &object.spec.talos.version,
            Self::Kubernetes(object) => &object.spec.kubernetes.version,
        }
    }

    /// Its maintenance windows.
    pub fn windows(&self) -> &[Window] {
        match self {
            Self::Talos(object) => &object.spec.maintenance.windows,
            Self::Kubernetes(object) => &object.spec.maintenance.windows,
        }
    }

    /// The finalizer of its kind.
    pub fn finalizer(&self) -> &'static str {
        match self {
            Self::Talos(_) => "tuppr.home-operations.com/talos-finalizer",
            Self::Kubernetes(_) => "tuppr.home-operations.com/kubernetes-finalizer",
        }
    }

    /// Whether it bears an annotation, of any value.
    pub fn is_annotated(&self, key: &str) -> bool {
        self.meta().annotations.as_ref().is_some_and(|annotations| annotations.contains_key(key))
    }

    /// The part of its status that both kinds have.
    pub fn progress(&self) -> Option<&Progress> {
        match self {
            Self::Talos(object) => object.status.as_ref().map(|status| &status.progress),
            Self::Kubernetes(object) => object.status.as_ref().map(|status| &status.progress),
        }
    }

    /// The same, to be written.
    pub fn progress_mut(&mut self) -> &mut Progress {
        match self {
            Self::Talos(object) => &mut object.status.get_or_insert_default().progress,
            Self::Kubernetes(object) => &mut object.status.get_or_insert_default().progress,
        }
    }
}

/// Its kind and name, such as `TalosUpgrade/os`.
impl std::fmt::Display for Upgrade {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = if matches!(self, Self::Talos(_)) { "TalosUpgrade" } else { "KubernetesUpgrade" };
        write!(formatter, "{kind}/{}", self.name())
    }
}

/// When a batch may start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Maintenance {
    /// A batch starts while any of them is open. Without any, always.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub windows: Vec<Window>,
}

/// Has no effect, since Ichor calls the Talos API itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Talosctl {
    /// Has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<TalosctlImage>,
}

/// Has no effect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TalosctlImage {
    /// Has no effect.
    pub repository: String,
    /// Has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    /// Has no effect.
    #[schemars(extend("enum" = ["Always", "Never", "IfNotPresent"]))]
    pub pull_policy: String,
}

impl Default for TalosctlImage {
    fn default() -> Self {
        Self { repository: "ghcr.io/siderolabs/talosctl".into(), tag: None, pull_policy: "IfNotPresent".into() }
    }
}
