//! What a large cluster costs the operator. The machines, the API server and etcd share the cores with it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};

use super::fleet::{Fleet, TALOS, memory, object};
use super::witness::{Watch, journal};
use crate::process::{self, Running};
use crate::stage::Stage;
use crate::tools::Tools;

/// The longest period of anything that the operator does at rest.
const REST: Duration = Duration::from_secs(62);

pub(super) fn run(tools: &Tools, binaries: &Path, machines: usize, rollouts: usize) -> Result<()> {
    let options = format!("--nodes {machines} --talos-version {TALOS} --real-pace");
    let (stage, began) = (Stage::set_up_with("bench-scale", tools, binaries, &options)?, Instant::now());
    let fleet = Fleet::build(&stage)?;
    println!("\n{machines} machines, built in {:.0?}", began.elapsed());

    let (operator, took) = restart(&fleet)?;
    println!("  restart, to all checked   {took:.1?}; {}", memory(&operator)?);
    let (share, writes) = rest(&fleet, &operator)?;
    println!("  at rest                   {:.2}% of a core; writes other than of leases: {writes:?}", share * 100.0);
    println!("  edit by hand, to Drifted  {:.2?}", drift(&fleet)?);
    for round in 1..=rollouts {
        let before = operator.processor_time()?;
        let (live, verified) = roll_out(&fleet, round)?;
        let used = operator.processor_time()? - before;
        println!(
            "  patch {round:<2}: live in {live:.0?}, verified in {verified:.0?}, {used:.1?} of a core; {}",
            memory(&operator)?
        );
    }
    Ok(())
}

fn restart(fleet: &Fleet) -> Result<(Running, Duration)> {
    let began = SystemTime::now();
    let (operator, took) = (fleet.start_operator()?, began.elapsed()?);
    fleet.wait_until_ready()?;
    let entries = journal(fleet.stage, began)?;
    ensure!(entries.is_empty(), "the restart changed a machine: {entries:?}");
    Ok((operator, took))
}

/// The operator's share of a core, and all that anybody has written meanwhile.
fn rest(fleet: &Fleet, operator: &Running) -> Result<(f64, BTreeMap<String, u64>)> {
    // Machines are first read again a minute after the start.
    std::thread::sleep(REST);
    let (earlier, used) = (writes(fleet)?, operator.processor_time()?);
    std::thread::sleep(REST);
    let (used, mut written) = (operator.processor_time()? - used, writes(fleet)?);
    written.iter_mut().for_each(|(resource, count)| *count -= earlier.get(resource).unwrap_or(&0));
    written.retain(|resource, count| *count > 0 && resource != "leases");
    Ok((used.div_duration_f64(REST), written))
}

/// The API server's own count, by resource.
fn writes(fleet: &Fleet) -> Result<BTreeMap<String, u64>> {
    let (metrics, mut counts) = (process::read(&mut fleet.curl.get("/metrics"))?, BTreeMap::new());
    for line in metrics.lines().filter(|line| line.starts_with("apiserver_request_total{")) {
        let label = |name: &str| line.split(&format!(",{name}=\"")).nth(1)?.split('"').next();
        if label("verb").is_some_and(|verb| !["GET", "LIST", "WATCH"].contains(&verb)) {
            let count: f64 = line.rsplit(' ').next().unwrap_or_default().parse()?;
            *counts.entry(label("resource").unwrap_or_default().to_owned()).or_default() += count as u64;
        }
    }
    ensure!(counts.contains_key("talosmachines"), "the API server's metrics count no write of a machine");
    Ok(counts)
}

/// The median of three, from the machine's taking the edit to a watch's showing the condition.
fn drift(fleet: &Fleet) -> Result<Duration> {
    let watch = Watch::start(fleet.stage, "talosmachine w-1 -n ichor-system")?;
    let until_drifted_is = |truth: &str| {
        let is_it = |condition: &Value| condition["type"] == "Drifted" && condition["status"] == truth;
        watch.until(|it| it["status"]["conditions"].as_array().is_some_and(|all| all.iter().any(is_it)))
    };
    let edit = |value: Value| {
        let (patch, node) = (json!({"machine": {"sysctls": value}}), &fleet.addresses[1]);
        fleet.stage.read(&format!("talosctl -e {node} -n {node} patch machineconfig --mode no-reboot --patch {patch}"))
    };
    let mut times = Vec::new();
    for _ in 0..3 {
        until_drifted_is("False")?;
        let began = SystemTime::now();
        edit(json!({"vm.swappiness": "1"}))?;
        let (seen, _) = until_drifted_is("True")?;
        times.push(seen.duration_since(*applies(fleet, began)?.first().context("the edit did not arrive")?)?);
        edit(json!({"$patch": "delete"}))?;
    }
    until_drifted_is("False")?;
    fleet.wait_until_ready()?;
    times.sort();
    Ok(times[1])
}

/// From the edit to the last machine's taking it, and to that machine's renewing its lease on it.
fn roll_out(fleet: &Fleet, round: usize) -> Result<(Duration, Duration)> {
    let documents = json!([{"machine": {"sysctls": {"kernel.domainname": format!("round-{round}")}}}]);
    let spec = json!({"clusterRef": {"name": "demo"}, "layer": "cluster", "documents": documents});
    fs::write(fleet.stage.path("patch.json"), object("TalosConfigPatch", "round", &spec).to_string())?;
    let (began, machines) = (SystemTime::now(), fleet.addresses.len());
    fleet.stage.read("kubectl -n ichor-system apply --filename patch.json")?;
    fleet.wait_for("the patch to reach every machine", || Ok(applies(fleet, began)?.len() >= machines))?;
    fleet.wait_until_ready()?;
    let (verified, applies) = (began.elapsed()?, applies(fleet, began)?);
    ensure!(applies.len() == machines, "{machines} machines were sent {} configs", applies.len());
    Ok((applies[machines - 1].duration_since(began)?, verified))
}

fn applies(fleet: &Fleet, since: SystemTime) -> Result<Vec<SystemTime>> {
    let entries = journal(fleet.stage, since)?.into_iter();
    Ok(entries.filter(|(_, entry)| entry["call"] == "ApplyConfiguration").map(|(time, _)| time).collect())
}
