//! Ichor's custom resources and admission policies.
//!
//! ```text
//!                   TalosOperation, TalosEtcdBackup, TalosStorage
//!                                   ▼
//! TalosMachine ──clusterRef──▶ TalosCluster ──secretsRef──▶ Secret
//!      ▲                            ▲
//!      └──target── TalosConfigPatch ┘──patchFrom──▶ Secret
//! ```
//!
//! References stay inside one namespace. Doc comments here are what `kubectl explain` prints.

#![expect(clippy::duplicated_attributes, reason = "it takes two printer columns of one type for a repeated attribute")]

pub mod backup;
pub mod capi;
pub mod cluster;
pub mod condition;
pub mod installation;
pub mod machine;
pub mod operation;
pub mod patch;
pub mod run;
pub mod storage;
pub mod strategy;
pub mod tuppr;

mod admission;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, JSON};
use kube::CustomResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use admission::admission_policies;
pub use backup::TalosEtcdBackup;
pub use cluster::TalosCluster;
pub use condition::Reported;
pub use installation::IchorInstallation;
pub use kube::core::ResourceExt;
pub use machine::TalosMachine;
pub use operation::TalosOperation;
pub use patch::TalosConfigPatch;
pub use storage::TalosStorage;

/// The annotation that approves one plan, named by its hash.
pub const APPROVE: &str = "ichor.dev/approve";

/// The annotation that, set to `true`, lets a protected object be deleted.
pub const ALLOW_DELETE: &str = "ichor.dev/allow-delete";

/// The annotation of a cluster that lists, with commas between them, the paths at which its machines' configs were
/// already invalid when they were adopted. Without a machine to ask, a fault at one of them is only a warning.
pub const KNOWN_FAULTS: &str = "ichor.dev/known-faults";

/// The key of the secrets bundle in the Secret that a cluster names.
pub const BUNDLE_KEY: &str = "secrets.yaml";

const DNS_LABEL: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
const OBJECT_NAME: &str = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";

/// The definitions of a cluster's kinds.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    let mut definitions = vec![
        TalosCluster::crd(),
        TalosMachine::crd(),
        TalosConfigPatch::crd(),
        TalosOperation::crd(),
        TalosEtcdBackup::crd(),
        TalosStorage::crd(),
    ];
    // kstatus, and so Flux, takes an object with no status for a healthy one.
    let schemas = definitions.iter_mut().flat_map(|it| &mut it.spec.versions).filter_map(|it| it.schema.as_mut());
    for status in schemas.filter_map(|it| it.open_api_v3_schema.as_mut()?.properties.as_mut()?.get_mut("status")) {
        status.default = Some(JSON(serde_json::json!({"observedGeneration": 0})));
    }
    definitions
}

/// Another object in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LocalRef {
    /// The object's name.
    #[schemars(length(min = 1, max = 253), pattern(OBJECT_NAME))]
    pub name: String,
}

impl From<&str> for LocalRef {
    fn from(name: &str) -> Self {
        Self { name: name.to_owned() }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A map's own schema would have the API server prune what is inside its values.
fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// Gives an enum without data the spelling that it has in objects, for messages and flags.
macro_rules! spelled_as_in_objects {
    ($($name:ty),+) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, formatter)
            }
        }

        impl std::str::FromStr for $name {
            type Err = serde::de::value::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                serde::Deserialize::deserialize(serde::de::value::StrDeserializer::new(text))
            }
        }
    )+};
}

spelled_as_in_objects!(
    cluster::CniPreset,
    cluster::KubeProxy,
    cluster::Occasion,
    condition::ConditionType,
    condition::Truth,
    installation::Manager,
    installation::SelfUpgradePhase,
    machine::ApprovalState,
    machine::DiskRole,
    machine::ImageOf,
    machine::Impact,
    machine::Role,
    operation::Gate,
    operation::OperationType,
    operation::Phase,
    operation::Software,
    patch::Layer,
    run::NodeStep,
    storage::Preset
);
