//! The web UI's pages for 1,000 machines, beside the API server's list of the same objects.
//!
//! The machines are objects alone, each with the status of a real one. No operator runs by then, so none is dialled.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;

use super::curl::Curl;
use crate::process::{self, Running};
use crate::stage::Stage;
use crate::tools::Tools;

const MACHINES: usize = 1_000;
const ROUNDS: usize = 51;
const PATH: &str = "/apis/ichor.dev/v1alpha1/namespaces/ichor-system/talosmachines";

pub(super) fn run(tools: &Tools, binaries: &Path) -> Result<()> {
    let stage = Stage::set_up("bench-ui", tools, binaries, 1, "v1.14.3")?;
    let node = &stage.addresses()?[0];
    stage.read(&format!("ichor init --cluster demo --node {node} --preset single --install-disk /dev/sda --yes"))?;
    let operator = Running(stage.command("ichor operator").stderr(File::create(stage.path("operator.log"))?).spawn()?);
    stage.read("kubectl -n ichor-system wait taloscluster/demo --for condition=Ready --timeout 5m")?;
    drop(operator);
    let curl = Curl::new(&stage)?;
    populate(&curl)?;

    let (_ui, link) = stage.serve_ui()?;
    let browser = |url: &str| {
        let mut command =
            stage.command("curl --disable --silent --show-error --fail --noproxy * --cookie jar --cookie-jar jar");
        command.arg(url);
        command
    };
    process::read(&mut browser(&link))?;
    let cluster = format!("{}/clusters/ichor-system/demo", link.split("/login").next().unwrap_or_default());

    println!("\n{MACHINES} machines, to the last byte: the median and the slowest of {ROUNDS} requests");
    for (name, command, row, rows) in [
        ("The UI's list", browser(&format!("{cluster}/machines")), "<tr id=", MACHINES),
        (
            "Searched and sorted",
            browser(&format!("{cluster}/machines?q=worker&sort=-address")),
            "<tr id=",
            MACHINES - 1,
        ),
        ("The UI's overview", browser(&cluster), "id=\"tile-", MACHINES),
        ("The API server's list", curl.get(&format!("{PATH}?pretty=false")), "\"kind\":\"TalosMachine\"", MACHINES),
    ] {
        let [first, median, slowest] = milliseconds(command)?;
        let body = fs::read_to_string(stage.path("body"))?;
        ensure!(body.matches(row).count() >= rows, "{name} lacks machines");
        println!(
            "  {name:<22} {median:>5.0} ms {slowest:>5.0} ms   {:>4} KiB, {first:.0} ms the first time",
            body.len() >> 10
        );
    }
    Ok(())
}

fn populate(curl: &Curl) -> Result<()> {
    let status = curl.list(PATH)?[0]["status"].take();
    curl.send((1..MACHINES).map(|number| {
        let spec = json!({
            "clusterRef": {"name": "demo"},
            "endpoint": format!("127.1.{}.{}", number / 250, number % 250 + 1),
            "approvalState": "approved",
            "role": "worker",
            "hostname": format!("w-{number}"),
            "nodeLabels": {"topology.kubernetes.io/zone": format!("zone-{}", number % 3)},
            "install": {"disk": {"devPath": "/dev/sda"}},
        });
        let metadata = json!({"name": format!("w-{number}")});
        (
            "POST",
            PATH.into(),
            json!({"apiVersion": "ichor.dev/v1alpha1", "kind": "TalosMachine", "metadata": metadata, "spec": spec}),
        )
    }))?;
    curl.send(curl.list(PATH)?.into_iter().map(|mut machine| {
        machine["status"] = status.clone();
        ("PUT", format!("{PATH}/{}/status", machine["metadata"]["name"].as_str().unwrap_or_default()), machine)
    }))?;
    Ok(())
}

/// The first request's time, and the median and the greatest of those after two more. By then the UI has its watch.
fn milliseconds(mut curl: Command) -> Result<[f64; 3]> {
    curl.args(["--output", "body", "--write-out", "%{time_total}"]).env("LC_ALL", "C");
    let times = (0..ROUNDS + 3).map(|_| Ok(process::read(&mut curl)?.parse::<f64>()? * 1e3));
    let mut times = times.collect::<Result<Vec<_>>>()?;
    times[3..].sort_by(f64::total_cmp);
    Ok([times[0], times[3 + ROUNDS / 2], times[ROUNDS + 2]])
}
