//! `cargo xtask demo`: the real CLI, from five blank simulated machines through an upgrade to a caught drift.

use std::fs;
use std::time::Instant;

use anyhow::{Context as _, Result};
use serde_json::Value;

use crate::stage::Stage;
use crate::{cargo, tools};

const PATCH: &str = include_str!("../../examples/inotify.yaml");

/// What someone in a hurry might do to a node behind Ichor's back.
const HOTFIX: &str =
    "---\napiVersion: v1alpha1\nkind: StaticHostConfig\nname: 192.0.2.99\nhostnames: [hotfix.example.com]\n";

const JOINERS: [(&str, &str); 4] =
    [("cp-2", "controlplane"), ("cp-3", "controlplane"), ("w-1", "worker"), ("w-2", "worker")];

pub(crate) fn run(exit: bool) -> Result<()> {
    let tools = tools::ensure()?;
    let binaries = cargo::build_binaries()?;
    let began = Instant::now();
    let stage = Stage::set_up("demo", &tools, &binaries, 5, "v1.14.3")?;

    let shown = show(&stage, began).and_then(|()| {
        heading("The web UI shows the same, and follows it live.");
        let (_ui, link) = stage.serve_ui()?;
        println!("\n$ ichor ui\n{link}");
        if exit {
            return Ok(());
        }
        println!("\nThe cluster stays up until Ctrl-C. In another terminal:\n\n{}", stage.exports());
        println!("  ichor status\n  ichor machine release w-1\n  kubectl get nodes\n  talosctl etcd members");
        stage.wait_for_interrupt()
    });
    if stage.is_interrupted() { Ok(()) } else { shown }
}

fn show(stage: &Stage, began: Instant) -> Result<()> {
    let nodes = stage.addresses()?;
    build_cluster(stage, &nodes)?;
    println!("\nFive nodes were Ready {:.1} s after the binaries were built.", began.elapsed().as_secs_f32());

    heading("A patch for the workers goes to one, which must stay healthy for a while, and then to the other.");
    fs::write(stage.path("inotify.yaml"), PATCH)?;
    let short_soak = r#"{"spec":{"upgradeStrategy":{"soak":"3s"}}}"#;
    stage.show(&format!("kubectl -n ichor-system patch taloscluster demo --type merge --patch {short_soak}"))?;
    stage.show("kubectl apply -f inotify.yaml")?;
    stage.show("kubectl -n ichor-system wait talosconfigpatch/inotify --for condition=Ready --timeout 2m")?;
    stage.show("ichor status")?;

    heading("An upgrade takes the control planes one at a time, etcd's leader last, and then the workers.");
    stage.show("ichor upgrade talos v1.14.4 --yes")?;
    stage.show("kubectl get nodes --output wide")?;

    heading("Someone edits a node by hand. Ichor reports where, and leaves the edit until a person decides.");
    let worker = &nodes[3];
    let live: Value =
        serde_json::from_str(&stage.read(&format!("talosctl -n {worker} get machineconfig v1alpha1 -o json"))?)?;
    fs::write(stage.path("edited.yaml"), [live["spec"].as_str().context("the node has no config")?, HOTFIX].concat())?;
    stage.show(&format!("talosctl -n {worker} apply-config -f edited.yaml"))?;
    stage.show("kubectl -n ichor-system wait talosmachine/w-1 --for condition=Drifted --timeout 2m")?;
    stage.show("ichor machine describe w-1")
}

pub(crate) fn build_cluster(stage: &Stage, nodes: &[String]) -> Result<()> {
    let first = &nodes[0];
    let vip = format!("{}.10", first.rsplit_once('.').context("the simulator gave no IPv4 address")?.0);

    heading("Five blank machines wait in maintenance mode. Ichor builds a cluster on the first.");
    stage.show(&format!("ichor machine inspect {first}"))?;
    stage.show(&format!(
        "ichor init --cluster demo --node {first} --hostname cp-1 --vip {vip} --preset standard --install-disk /dev/sda \
         --image registry.example.com/ichor:dev --yes"
    ))?;

    heading("The operator now runs in that cluster, and provisions each machine that is approved.");
    for (address, (name, role)) in nodes[1..].iter().zip(JOINERS) {
        stage.show(&format!("ichor machine add {address} --name {name}"))?;
        stage.show(&format!(
            "ichor machine approve {name} --role {role} --install-disk /dev/sda --hostname {name} --yes"
        ))?;
    }
    stage.show("kubectl -n ichor-system wait talosmachines --all --for condition=Ready --timeout 3m")?;
    stage.show("kubectl get nodes")
}

fn heading(text: &str) {
    println!("\n\n# {text}");
}
