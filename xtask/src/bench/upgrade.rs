//! What Ichor adds to an upgrade: all the time in which no pod is stopping and no node is installing or rebooting.
//!
//! The nodes' time is read from the simulator's journal and from watches of the benchmark's own, not from Ichor.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};

use super::witness::{Watch, journal, text};
use crate::process::Running;
use crate::stage::Stage;
use crate::tools::Tools;

/// `cp-1` is held back, so that the watches and the operator have an API server that stays up.
const JOINERS: [(&str, &str); 5] =
    [("cp-2", "controlplane"), ("cp-3", "controlplane"), ("w-1", "worker"), ("w-2", "worker"), ("w-3", "worker")];
const PODS: usize = 15;
const KUBECTL: &str = "kubectl -n ichor-system";

pub(super) fn run(tools: &Tools, binaries: &Path) -> Result<()> {
    let stage = Stage::set_up("bench-upgrade", tools, binaries, 6, "v1.12.6")?;
    let nodes = stage.addresses()?;
    let (first, disk) = (&nodes[0], "--install-disk /dev/sda --yes");
    stage.read(&format!(
        "ichor init --cluster demo --node {first} --hostname cp-1 --endpoint {first} --preset standard {disk}"
    ))?;
    let _operator =
        Running(stage.command("ichor operator").stderr(fs::File::create(stage.path("operator.log"))?).spawn()?);
    for (address, (name, role)) in nodes[1..].iter().zip(JOINERS) {
        stage.read(&format!("ichor machine add {address} --name {name}"))?;
        stage.read(&format!("ichor machine approve {name} --role {role} --hostname {name} {disk}"))?;
    }
    stage.read(&format!(
        r#"{KUBECTL} patch talosmachine cp-1 --type merge --patch {{"spec":{{"upgradeHold":true}}}}"#
    ))?;
    stage.read(&format!("kubectl create deployment web --image registry.example.com/web --replicas {PODS}"))?;

    println!("\nUpgrading two control planes and three workers, one at a time, with {PODS} pods to drain");
    for (api, version) in [("legacy call", "v1.13.9"), ("lifecycle API", "v1.14.3")] {
        stage.read(&format!("{KUBECTL} wait talosmachines --all --for condition=Ready --timeout 5m"))?;
        stage.read("kubectl rollout status deployment/web --timeout 5m")?;
        let (whole, nodes_own) = upgrade(&stage, &nodes[1..], version)?;
        let each = |time: Duration| time.div_f64(JOINERS.len() as f64);
        let added = each(whole.saturating_sub(nodes_own));
        println!(
            "  {api:<14} {:>6.2?} a node, of which node and pods {:>6.2?} and Ichor {:>4.2} s",
            each(whole),
            each(nodes_own),
            added.as_secs_f64()
        );
    }
    Ok(())
}

/// The time from approval to completion, and the part of it that is the nodes' and their pods'.
fn upgrade(stage: &Stage, addresses: &[String], version: &str) -> Result<(Duration, Duration)> {
    let [operations, nodes, pods] =
        ["talosoperations -n ichor-system", "nodes", "pods"].map(|what| Watch::start(stage, what));
    let (operations, nodes, pods) = (operations?, nodes?, pods?);
    stage.read(&format!(
        "{KUBECTL} patch taloscluster demo --type merge --patch {}",
        json!({"spec": {"talosVersion": version}})
    ))?;
    let (_, proposal) = operations.until(|it| it["status"]["plan"]["talosVersion"] == version)?;
    let (name, hash) = (text(&proposal["metadata"]["name"]), text(&proposal["status"]["plan"]["hash"]));
    stage.read(&format!("{KUBECTL} annotate talosoperation {name} ichor.dev/approve={hash}"))?;
    let is_it = |it: &Value| it["metadata"]["name"] == name;
    let (began, _) = operations.until(|it| is_it(it) && it["metadata"]["annotations"]["ichor.dev/approve"] == hash)?;
    let (ended, last) =
        operations.until(|it| is_it(it) && ["Completed", "Failed"].contains(&text(&it["status"]["phase"])))?;
    ensure!(last["status"]["phase"] == "Completed", "the upgrade failed: {}", last["status"]["conditions"]);

    let (nodes, pods): (Vec<_>, Vec<_>) = (nodes.events.try_iter().collect(), pods.events.try_iter().collect());
    let mut own = Duration::ZERO;
    for (address, (node, _)) in addresses.iter().zip(JOINERS) {
        let is_back = |it: &Value| {
            let mut conditions = it["status"]["conditions"].as_array().into_iter().flatten();
            it["metadata"]["name"] == node
                && text(&it["status"]["nodeInfo"]["osImage"]).contains(version)
                && conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
        };
        let back = nodes.iter().find(|(_, it)| is_back(it)).with_context(|| format!("{node} never ran {version}"))?.0;
        let journal = firsts(stage, address, began)?;
        let down =
            journal.get("Upgrade").or(journal.get("Reboot")).with_context(|| format!("{node} did not reboot"))?;
        own += back.duration_since(*down)?;
        if let Some(installing) = journal.get("LifecycleUpgrade") {
            own += journal.get("installed").context("an install did not end")?.duration_since(*installing)?;
        }
        // A pod's last event is that of its removal.
        let is_stopping = |it: &Value| it["spec"]["nodeName"] == node && !it["metadata"]["deletionTimestamp"].is_null();
        let stopping: Vec<_> = pods.iter().filter(|(_, it)| is_stopping(it)).map(|(time, _)| *time).collect();
        if let Some((first, last)) = stopping.first().zip(stopping.last()) {
            own += last.duration_since(*first)?;
        }
    }
    Ok((ended.duration_since(began)?, own))
}

/// When each call and event first came to a machine, from `since` on.
fn firsts(stage: &Stage, address: &str, since: SystemTime) -> Result<BTreeMap<String, SystemTime>> {
    let mut firsts = BTreeMap::new();
    for (time, entry) in journal(stage, since)?.into_iter().filter(|(_, entry)| entry["address"] == address) {
        firsts.entry([text(&entry["call"]), text(&entry["event"])].concat()).or_insert(time);
    }
    Ok(firsts)
}
