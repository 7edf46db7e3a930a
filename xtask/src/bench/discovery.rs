//! How long the operator takes to scan 1,024 addresses, and whether a patch takes longer to land meanwhile.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use crate::process::Running;
use crate::stage::Stage;
use crate::tools::Tools;

const ADDRESSES: u32 = 1_024;
const BLANK_MACHINES: usize = 20;
const KUBECTL: &str = "kubectl -n ichor-system";

pub(super) fn run(tools: &Tools, binaries: &Path) -> Result<()> {
    let stage = Stage::set_up("bench-discovery", tools, binaries, 1 + BLANK_MACHINES, "v1.14.3")?;
    let nodes = stage.addresses()?;
    stage.read(&format!(
        "ichor init --cluster demo --node {} --preset single --install-disk /dev/sda --yes",
        nodes[0]
    ))?;
    let log = fs::File::create(stage.path("operator.log"))?;
    let _operator = Running(stage.command("ichor operator").stderr(log).spawn()?);
    edit(&stage, &json!({"upgradeStrategy": {"soak": "0s"}}))?;
    stage.read(&format!("{KUBECTL} wait taloscluster/demo --for condition=Ready --timeout 5m"))?;

    // The range ends with the machines, and a round is told whole. Its claim keeps the last /24 to this simulator.
    let last: Ipv4Addr = nodes[BLANK_MACHINES].parse()?;
    let first = Ipv4Addr::from_bits(last.to_bits() - (ADDRESSES - 1));

    let began = Instant::now();
    edit(&stage, &json!({"discovery": {"addresses": [format!("{first}-{last}")], "interval": "1s"}}))?;
    let count = || stage.read(&format!("{KUBECTL} get talosmachines --output name")).map(|names| names.lines().count());
    stage.wait_until(|| count().is_ok_and(|count| count > BLANK_MACHINES))?;
    let scan = began.elapsed();

    // These take a connection and never answer, so that a round is always under way.
    let silent = (first.to_bits()..).take(100).map(|bits| TcpListener::bind((Ipv4Addr::from_bits(bits), 50_000)));
    let _silent = silent.collect::<Result<Vec<_>, _>>()?;
    let median = |rounds: [u32; 3]| {
        let mut times =
            rounds.map(|round| time_patch(&stage, &nodes[0], round)).into_iter().collect::<Result<Vec<_>>>()?;
        times.sort();
        Ok::<_, anyhow::Error>(times[1])
    };
    let scanning = median([1, 2, 3])?;
    edit(&stage, &json!({"discovery": null}))?;
    let at_rest = median([4, 5, 6])?;

    println!("\nScanning {ADDRESSES} loopback addresses");
    println!("  from the edit to {BLANK_MACHINES} pending machines   {scan:>6.2?}");
    println!("  a patch goes live, with no scan         {at_rest:>6.2?}");
    println!("  the same, while scanning                {scanning:>6.2?}");
    Ok(())
}

fn edit(stage: &Stage, spec: &serde_json::Value) -> Result<()> {
    stage.read(&format!("{KUBECTL} patch taloscluster demo --type merge --patch {}", json!({"spec": spec}))).map(drop)
}

/// From applying a patch to seeing it on the machine, which includes the three seconds that objects must be still.
fn time_patch(stage: &Stage, node: &str, number: u32) -> Result<Duration> {
    let (key, path) = (format!("bench.example.com/round-{number}"), stage.path("patch.json"));
    let documents = json!([{"apiVersion": "v1alpha1", "kind": "KubeNodeConfig", "labels": {&key: "yes"}}]);
    let spec = json!({"clusterRef": {"name": "demo"}, "layer": "cluster", "documents": documents});
    let metadata = json!({"name": format!("round-{number}")});
    let patch =
        json!({"apiVersion": "ichor.dev/v1alpha1", "kind": "TalosConfigPatch", "metadata": metadata, "spec": spec});
    fs::write(&path, patch.to_string())?;

    let began = Instant::now();
    stage.read(&format!("{KUBECTL} apply --filename patch.json"))?;
    let live = || stage.read(&format!("talosctl --nodes {node} get machineconfig v1alpha1 --output json"));
    stage.wait_until(|| live().is_ok_and(|config| config.contains(&key)))?;
    let taken = began.elapsed();
    stage.read(&format!("{KUBECTL} wait talosconfigpatch/round-{number} --for condition=Ready --timeout 5m"))?;
    Ok(taken)
}
