//! One fleet, written twice: as Ichor's objects, and as patch files for talosctl.

use std::fs;
use std::path::Path;

use anyhow::Result;

pub(super) const ENDPOINT: &str = "192.0.2.10";
pub(super) const TALOS: &str = "v1.12.6";
pub(super) const KUBERNETES: &str = "v1.34.3";

const ZONES: usize = 3;
/// A cluster may have 2,000 patches, so in a larger fleet the machines after these have four layers.
const MACHINES_WITH_A_PATCH: usize = 2_000 - 3 - ZONES;
const LAYERS: [&str; 5] = ["system", "cluster", "role", "selector", "machine"];

const CLUSTER_PATCH: &str = "\
machine:
  time:
    servers: [time.example.com]
  sysctls:
    fs.inotify.max_user_watches: '1048576'
    net.core.somaxconn: '4096'
---
apiVersion: v1alpha1
kind: RegistryMirrorConfig
name: docker.io
endpoints:
  - url: https://mirror.example.com
";

pub(super) fn name(index: usize) -> String {
    format!("machine-{index}")
}

pub(super) fn role(index: usize) -> &'static str {
    if index < 3 { "controlplane" } else { "worker" }
}

fn role_patch(role: &str) -> String {
    let pods = if role == "worker" { 250 } else { 110 };
    format!(
        "machine:\n  kubelet:\n    extraArgs:\n      rotate-server-certificates: 'true'\n    extraConfig:\n      maxPods: {pods}\n"
    )
}

fn zone_patch(zone: usize) -> String {
    format!("apiVersion: v1alpha1\nkind: ResolverConfig\nnameservers:\n  - address: 192.0.2.{}\n", 50 + zone)
}

fn address(index: usize) -> String {
    format!("198.18.{}.{}", index / 250, 1 + index % 250)
}

fn machine_patch(index: usize) -> String {
    let address = address(index);
    format!(
        "apiVersion: v1alpha1\nkind: LinkConfig\nname: eth0\naddresses:\n  - address: {address}/16\nroutes:\n  - gateway: 198.18.255.254\n"
    )
}

pub(super) fn patch_flags() -> String {
    LAYERS.map(|layer| format!("--patch @{layer}.yaml")).join(" ")
}

pub(super) fn write_patch_files(dir: &Path, index: usize) -> Result<()> {
    let (name, zone) = (name(index), index % ZONES);
    let system = format!(
        "machine:\n  nodeLabels:\n    zone: z{zone}\n---\napiVersion: v1alpha1\nkind: HostnameConfig\nauto: 'off'\nhostname: {name}\n"
    );
    let patches = [system, CLUSTER_PATCH.into(), role_patch(role(index)), zone_patch(zone), machine_patch(index)];
    Ok(LAYERS.iter().zip(patches).try_for_each(|(layer, patch)| fs::write(dir.join(format!("{layer}.yaml")), patch))?)
}

pub(super) fn objects(size: usize) -> String {
    let object = |kind: &str, name: &str, spec: &str| {
        format!(
            "---\napiVersion: ichor.dev/v1alpha1\nkind: {kind}\nmetadata:\n  name: {name}\nspec:\n{}",
            indented(spec)
        )
    };
    let patch = |name: &str, layer: &str, target: &str, text: &str| {
        let spec =
            format!("clusterRef: {{name: bench}}\nlayer: {layer}\ntarget: {{{target}}}\npatch: |\n{}", indented(text));
        object("TalosConfigPatch", name, &spec)
    };
    let cluster = format!(
        "endpoint: {{type: address, address: {ENDPOINT}}}\ntalosVersion: {TALOS}\nkubernetesVersion: {KUBERNETES}\n\
         versionContract: {TALOS}\nsecretsRef: {{name: keys}}\ncontrolPlane: {{count: 3, schedulable: false}}\n"
    );

    let mut text = object("TalosCluster", "bench", &cluster) + &patch("all", "cluster", "", CLUSTER_PATCH);
    for role in ["controlplane", "worker"] {
        text += &patch(role, "role", &format!("role: {role}"), &role_patch(role));
    }
    for zone in 0..ZONES {
        let target = format!("labelSelector: {{matchLabels: {{zone: z{zone}}}}}");
        text += &patch(&format!("zone-{zone}"), "selector", &target, &zone_patch(zone));
    }
    for index in 0..size {
        let (name, address, role, zone) = (name(index), address(index), role(index), index % ZONES);
        let spec = format!(
            "clusterRef: {{name: bench}}\nendpoint: {address}\napprovalState: approved\nrole: {role}\nhostname: {name}\n\
             nodeLabels: {{zone: z{zone}}}\ninstall: {{disk: {{devPath: /dev/sda}}}}\n"
        );
        text += &object("TalosMachine", &name, &spec);
        if index < MACHINES_WITH_A_PATCH {
            text += &patch(&name, "machine", &format!("machineRef: {{name: {name}}}"), &machine_patch(index));
        }
    }
    text
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}\n")).collect()
}
