//! The keys, objects and patches that scenarios are made of.

use std::net::Ipv4Addr;
use std::sync::LazyLock;
use std::time::Duration;

use ichor_api::cluster::ClusterSpec;
use ichor_api::machine::MachineSpec;
use ichor_api::patch::PatchSpec;
use ichor_api::strategy::UpgradeStrategy;
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use talos_config::{Contract, Rotation, SecretsBundle};

use crate::scenario::{Patch, Policy, Shape};

pub(crate) const CLUSTER: &str = "demo";
pub(crate) const SECRET: &str = "keys";

/// On the hour, when the window opens.
pub(crate) const BEGINNING: Duration = Duration::from_hours(500_000);
pub(crate) const WINDOW_PERIOD: u64 = 3600;
pub(crate) const WINDOW_LENGTH: u64 = 1800;

/// A cluster's keys, before and after a rotation.
pub(crate) struct Keys {
    pub(crate) rotation: Rotation,
    pub(crate) old_ca: String,
    pub(crate) new_ca: String,
}

/// They differ from one process to the next, and so do the hashes in a trace. No decision depends on that.
pub(crate) static KEYS: LazyLock<Keys> = LazyLock::new(|| {
    let now = timestamp(BEGINNING);
    let make = || {
        // An old contract's bundle has no RSA key, and is made in no time.
        let old = SecretsBundle::generate(Contract::new(1, 6), now)?;
        let new = old.with_new_cas(now)?;
        let ca = |it: &SecretsBundle| {
            it.talos_client(&["os:admin"], now..now + SignedDuration::from_hours(1)).map(|it| it.ca.trim().to_owned())
        };
        Ok::<_, talos_config::SecretsError>(Keys {
            old_ca: ca(&old)?,
            new_ca: ca(&new)?,
            rotation: Rotation::new(&old, &new)?,
        })
    };
    make().expect("keys can be made")
});

pub(crate) fn timestamp(time: Duration) -> Timestamp {
    Timestamp::UNIX_EPOCH + time
}

fn typed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).expect("a fixture fits its type")
}

pub(crate) fn address(machine: usize) -> Ipv4Addr {
    Ipv4Addr::new(192, 0, 2, 11 + machine as u8)
}

/// The machine's object, its host and its Node all have this name.
pub(crate) fn name(machine: usize) -> String {
    format!("m{machine}")
}

pub(crate) fn index(name: &str) -> usize {
    name[1..].parse().expect("a machine's name ends in its index")
}

pub(crate) fn cluster(shape: Shape) -> ClusterSpec {
    typed(json!({
        "endpoint": {"type": "address", "address": "192.0.2.10"},
        "talosVersion": format!("v1.{}.3", shape.talos),
        "kubernetesVersion": "v1.34.1",
        "versionContract": format!("v1.{}", shape.talos),
        "secretsRef": {"name": SECRET},
        "controlPlane": {"count": shape.control_planes, "schedulable": true},
    }))
}

pub(crate) fn strategy(policy: Policy) -> UpgradeStrategy {
    let window = json!({"start": "0 * * * *", "duration": format!("{WINDOW_LENGTH}s")});
    let check = json!({"apiVersion": "v1", "kind": "ConfigMap", "expr": "true"});
    typed(json!({
        "soak": "4s",
        "timeout": "5m",
        "maxUnavailable": policy.more_unavailable + 1,
        "canary": u8::from(policy.has_canary),
        "onFailure": if policy.rolls_back { "rollback" } else { "stop" },
        "windows": Vec::from_iter(policy.has_window.then_some(window)),
        "healthChecks": Vec::from_iter(policy.has_check.then_some(check)),
    }))
}

pub(crate) fn machine(index: usize, is_control_plane: bool) -> MachineSpec {
    typed(json!({
        "clusterRef": {"name": CLUSTER},
        "endpoint": address(index),
        "approvalState": "approved",
        "role": if is_control_plane { "controlplane" } else { "worker" },
        "hostname": name(index),
        "install": {"disk": {"devPath": "/dev/sda"}},
    }))
}

/// What an edit by hand leaves in a config.
pub(crate) const HOTFIX: &str =
    "---\napiVersion: v1alpha1\nkind: StaticHostConfig\nname: 192.0.2.99\nhostnames: [hotfix]\n";

impl Patch {
    pub(crate) const ALL: [Self; 5] = [Self::Live, Self::Network, Self::Reboot, Self::ApiServer, Self::BreaksKubelet];

    /// The object's name. A config that has the patch has this word, followed by the edition.
    pub(crate) fn name(self) -> &'static str {
        ["mark-live", "mark-network", "mark-reboot", "mark-api", "mark-broken"][self as usize]
    }

    pub(crate) fn is_for_workers(self) -> bool {
        self != Self::ApiServer
    }

    pub(crate) fn edition_in(self, config: &str) -> Option<u8> {
        config.split_once(self.name()).map(|(_, rest)| rest.as_bytes()[0] - b'0')
    }

    pub(crate) fn spec(self, edition: u8, contract: u8) -> PatchSpec {
        let mark = format!("{}{edition}", self.name());
        let document = |kind: &str, mut fields: Value| {
            (fields["apiVersion"], fields["kind"]) = (json!("v1alpha1"), json!(kind));
            fields
        };
        let document = match (self, contract >= 14) {
            (Self::Live, _) => json!({"machine": {"sysctls": {"kernel.domainname": mark}}}),
            (Self::Network, _) => document("DummyLinkConfig", json!({"name": mark})),
            (Self::Reboot, _) => {
                json!({"machine": {"files": [{"path": "/var/mark", "op": "create", "permissions": 420, "content": mark}]}})
            }
            (Self::ApiServer, false) => json!({"cluster": {"apiServer": {"extraArgs": {"audit-log-path": mark}}}}),
            (Self::ApiServer, true) => document("KubeAPIServerConfig", json!({"extraArgs": {"audit-log-path": mark}})),
            (Self::BreaksKubelet, false) => json!({"machine": {"kubelet": {"extraArgs": {mark: "1"}}}}),
            (Self::BreaksKubelet, true) => document("KubeletConfig", json!({"extraArgs": {mark: "1"}})),
        };
        let mut documents = vec![document];
        // Any link's document turns the default DHCP off.
        documents.extend(
            (self == Self::Network).then(|| json!({"apiVersion": "v1alpha1", "kind": "DHCPv4Config", "name": "eth0"})),
        );
        let (layer, target) =
            if self.is_for_workers() { ("cluster", json!({})) } else { ("role", json!({"role": "controlplane"})) };
        typed(json!({"clusterRef": {"name": CLUSTER}, "layer": layer, "target": target, "documents": documents}))
    }
}
