//! Conditions, in the shape that kstatus reads.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect: Ready, Reconciling, Stalled, or one of the kind's own.
    pub r#type: String,
    /// Whether it holds.
    pub status: Truth,
    /// Why, as one word for programs.
    pub reason: String,
    /// Why, for people.
    pub message: String,
    /// The generation of the object that this describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// When the status last changed.
    #[schemars(with = "Time")]
    pub last_transition_time: Timestamp,
}

/// The aspects that Ichor reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConditionType {
    /// What the object asks for is in place and healthy.
    Ready,
    /// Ichor is working towards it. Absent otherwise.
    Reconciling,
    /// Nothing moves until a person acts. Absent otherwise.
    Stalled,
    /// The machine answers on the Talos API.
    Reachable,
    /// The machine's config differs from the one last applied.
    Drifted,
    /// The wanted config would take effect only after a reboot.
    RebootRequired,
    /// A backup is more than an hour overdue.
    Stale,
    /// One of the cluster's CAs expires within 90 days. Absent otherwise.
    #[serde(rename = "CAExpiring")]
    CaExpiring,
    /// The cluster's keys have been rotated, and the Secret that it names holds the old ones. Absent otherwise.
    BundleOutdated,
    /// One of the cluster's integrations cannot be used. Absent otherwise.
    IntegrationInvalid,
}

/// Whether a condition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Truth {
    /// It holds.
    True,
    /// It does not hold.
    False,
    /// Ichor cannot tell.
    Unknown,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

/// The object's conditions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    /// The condition of this type, if it is reported.
    pub fn get(&self, wanted: ConditionType) -> Option<&Condition> {
        let wanted = wanted.to_string();
        self.0.iter().find(|condition| condition.r#type == wanted)
    }

    /// Whether the condition is reported and true.
    pub fn is_true(&self, wanted: ConditionType) -> bool {
        self.get(wanted).is_some_and(|condition| condition.status == Truth::True)
    }
}

/// A kind whose status has conditions.
pub trait Reported: kube::Resource<DynamicType = ()> {
    /// Its conditions, once it has a status.
    fn conditions(&self) -> Option<&Conditions>;

    /// The generation that a condition must describe to be current.
    fn reported_generation(&self) -> i64 {
        self.meta().generation.unwrap_or_default()
    }

    /// The condition of this type, unless that describes an older generation.
    fn current(&self, wanted: ConditionType) -> Option<&Condition> {
        self.conditions()?.get(wanted).filter(|it| it.observed_generation == self.reported_generation())
    }

    /// The reason and message of its current Ready condition.
    fn readiness(&self) -> (String, String) {
        match self.current(ConditionType::Ready) {
            Some(ready) => (ready.reason.clone(), ready.message.clone()),
            None => ("Unknown".into(), "the operator has not reported on this yet".into()),
        }
    }
}

macro_rules! reported {
    ($($kind:ident),+) => {$(
        impl Reported for crate::$kind {
            fn conditions(&self) -> Option<&Conditions> {
                Some(&self.status.as_ref()?.conditions)
            }
        }
    )+};
}

reported!(TalosCluster, TalosConfigPatch, TalosEtcdBackup, TalosMachine, TalosStorage);

impl Reported for crate::TalosOperation {
    fn conditions(&self) -> Option<&Conditions> {
        Some(&self.status.as_ref()?.conditions)
    }

    /// Nothing more is written to one that is over, whatever becomes of its spec.
    fn reported_generation(&self) -> i64 {
        let last = self.status.as_ref().filter(|status| status.phase.is_over());
        last.map(|status| status.observed_generation).or(self.metadata.generation).unwrap_or_default()
    }
}
