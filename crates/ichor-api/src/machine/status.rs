//! A machine's status is also the loop's memory. It holds hashes, names and paths, never a config value.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Identity, Inventory};
use crate::cluster::CniPreset;
use crate::condition::Conditions;
use crate::is_default;

/// What Ichor has seen of the machine, and what it has set out to do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// Ready, Reachable, Drifted and RebootRequired, and Reconciling or Stalled while they hold.
    pub conditions: Conditions,
    /// The hardware that answered at first contact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<Identity>,
    /// What it said of itself while it was blank.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hardware: Option<Inventory>,
    /// The fingerprint of its maintenance certificate, which is pinned from its approval on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate: Option<String>,
    /// Where it has been followed to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved: Option<Relocation>,
    /// How Talos has laid out its volumes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layout: Option<Layout>,
    /// The Talos release that the machine runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub talos_version: Option<String>,
    /// The Image Factory schematic that it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schematic: Option<String>,
    /// The extensions that it runs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<String>,
    /// The release of the kubelet that its config names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes_version: Option<String>,
    /// The name of the machine's Node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_name: Option<String>,
    /// The installer's repository, as it follows from the cluster's images and what the machine runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installer: Option<String>,
    /// Whether it has been provisioned, and has yet to be seen on the wanted Talos.
    #[serde(skip_serializing_if = "is_default")]
    pub is_new: bool,
    /// Whether it has been taken out of the cluster, and not been installed since.
    #[serde(skip_serializing_if = "is_default")]
    pub is_removed: bool,
    /// Whether this status is from a snapshot, and the machine has not been found as wanted since.
    #[serde(skip_serializing_if = "is_default")]
    pub is_restored: bool,
    /// The link whose subnet holds the cluster's VIP.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vip_link: Option<String>,
    /// The config last applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<ConfigRecord>,
    /// The same without its versions, which tells an upgrade from drift.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub versionless: Option<Versionless>,
    /// A config that an operation has set out to send. It is no drift, and counts as applied once it is live.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected: Option<ConfigRecord>,
    /// A change that a config rollout has sent, and has not yet seen the machine healthy on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unproven: Option<Change>,
    /// Counts the configs applied or refused. It is part of every plan hash, so an approval serves once.
    #[serde(skip_serializing_if = "is_default")]
    pub revision: u32,
    /// The first config, on its way to the blank machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provisioning: Option<Provisioning>,
    /// Since when its kubelet has been seen not to be healthy. It may only be starting.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub starting_since: Option<Timestamp>,
    /// A change on its way to the machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sending: Option<Sending>,
    /// The health check that follows a change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<Verification>,
    /// The signature of the last change that left this machine healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proven_change: Option<String>,
    /// A config that the machine did not take. It is not sent again unless approved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
    /// How the wanted config differs from the live one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending: Option<PendingChange>,
    /// How the live config differs from the one last applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drift: Option<Drift>,
}

/// A machine's way from one address to another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Relocation {
    /// The endpoint in its spec. An edit to that ends the following.
    pub from: String,
    /// Where it is dialled.
    pub to: String,
}

/// The settings that Talos reads once for each volume.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Layout {
    /// The hash of the config that was last compared.
    pub of: String,
    /// By volume, the hash of the settings that it was first seen with.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub volumes: BTreeMap<String, String>,
    /// The volumes whose settings have been edited since, to no effect.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<String>,
}

/// What is remembered of a rendered config.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConfigRecord {
    /// The SHA-256 of the config's meaning.
    pub hash: String,
    /// The patches that it was rendered from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<String>,
    /// The TalosStorages that it was rendered from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub storages: Vec<String>,
    /// The contract that it was rendered for.
    pub version_contract: String,
    /// The CNI preset that it was rendered for.
    pub cni: CniPreset,
    /// Whether control planes were schedulable.
    pub schedulable: bool,
    /// The last version of Ichor that rendered it. What another renders differently needs approval.
    #[serde(default)]
    pub rendered_by: String,
}

/// The hashes of a config's parts that an upgrade leaves alone, and of its installer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Versionless {
    /// The hash of the whole config.
    pub of: String,
    /// Its hash without the installer and the versions of Kubernetes's images.
    pub hash: String,
    /// The hash of the installer's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installer: Option<String>,
}

/// The first config, on its way to the blank machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Provisioning {
    /// The config.
    pub config: ConfigRecord,
    /// The fingerprint of the maintenance certificate that it is sent to. The machine makes a new one at each boot.
    pub certificate: String,
    /// When Ichor set out to send it.
    #[schemars(with = "Time")]
    pub started_at: Timestamp,
    /// Whether the machine said that it took the config.
    #[serde(default, skip_serializing_if = "is_default")]
    pub accepted: bool,
}

/// A change on its way to the machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sending {
    /// The config.
    pub config: ConfigRecord,
    /// The change that it makes. Absent when it only undoes drift.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<Change>,
    /// When Ichor set out to send it or, once it has, when that call ended.
    #[schemars(with = "Time")]
    pub since: Timestamp,
    /// Whether it goes in try mode and is yet to be confirmed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_trial: bool,
    /// Whether the machine had it on disk before the trial. If not, finding it there shows that it was confirmed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_on_disk: bool,
    /// The boot in which it is tried. Finding it in a later one shows the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trial_boot: Option<String>,
    /// Whether the call is known to have been made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sent: bool,
    /// Whether the machine has been silent past the health timeout, which stops the rollout.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: bool,
}

/// One machine's part in a rollout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    /// Equal on the machines of one role that get the same change.
    pub signature: String,
    /// The objects that cause it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<String>,
    /// Whether the machine has yet to soak, because no other had proven the change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub canary: bool,
    /// The services that were unhealthy beforehand, and are not held against it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prior_faults: Vec<String>,
}

/// The health check that follows a change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    /// The change.
    pub change: Change,
    /// When it was seen to be live or, later, when the soak ended.
    #[schemars(with = "Time")]
    pub since: Timestamp,
    /// The Node lease's renewal time as first seen since then. Comparing with this needs no common clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub lease_baseline: Option<Timestamp>,
    /// Since when the machine has been healthy without a break.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub healthy_since: Option<Timestamp>,
    /// Whether the machine was unhealthy past the timeout, which stops the rollout.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: bool,
}

/// A config that the machine did not take.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Refusal {
    /// The config's hash.
    pub hash: String,
    /// How it was refused.
    pub kind: RefusalKind,
    /// What the machine said, without secrets.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The objects that caused the change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<String>,
}

/// How a config was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RefusalKind {
    /// The machine found it invalid.
    Invalid,
    /// The machine would have to reboot.
    NeedsReboot,
    /// It went in try mode, could not be confirmed, and undid itself.
    Reverted,
}

/// How the wanted config differs from the live one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PendingChange {
    /// The hash of this change. Set the annotation ichor.dev/approve to it to approve the change.
    pub plan: String,
    /// Whether the change goes ahead only once it is approved.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_approval: bool,
    /// The greatest impact among the paths.
    pub impact: Impact,
    /// The paths that differ. A long list is cut short, and says so.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
}

/// What a change does to a running machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Impact {
    /// Nothing until Talos is next installed.
    InstallOnly,
    /// It takes effect at once.
    Live,
    /// It takes effect at once, and may cut the network.
    Network,
    /// It restarts the Kubernetes API server.
    #[serde(rename = "APIServerRestart")]
    ApiServerRestart,
    /// It needs a reboot.
    Reboot,
    /// It installs Talos on a blank machine.
    Install,
}

impl Impact {
    /// What it means, in words.
    pub fn described(self) -> &'static str {
        match self {
            Self::InstallOnly => "no effect until the next install",
            Self::Live => "applies live",
            Self::Network => "applies live, and may cut the network",
            Self::ApiServerRestart => "restarts the API server",
            Self::Reboot => "needs a reboot",
            Self::Install => "install",
        }
    }
}

/// How the live config differs from the one last applied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Drift {
    /// The hash of the config that drifted.
    pub hash: String,
    /// The paths that differ. A long list is cut short, and says so.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
}
