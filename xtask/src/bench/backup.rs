//! A backup of a 2 GiB snapshot beside `zstd | age`, with both reading a file and with both reading a machine.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::process::{self, Running};
use crate::stage::Stage;
use crate::tools::Tools;

const SIZE: usize = 2 << 30;
const ROUNDS: usize = 3;
const KUBECTL: &str = "kubectl -n ichor-system";

pub(super) fn run(tools: &Tools, binaries: &Path) -> Result<()> {
    let stage = Stage::set_up("bench-backup", tools, binaries, 1, "v1.14.3")?;
    let node = &stage.addresses()?[0];
    stage.read(&format!("ichor init --cluster demo --node {node} --preset single --install-disk /dev/sda --yes"))?;
    let operator = Running(stage.command("ichor operator").stderr(File::create(stage.path("operator.log"))?).spawn()?);
    let destination = json!({"url": format!("file://{}", stage.path("volume").display())});
    let spec = json!({"clusterRef": {"name": "demo"}, "schedule": "0 3 * * *", "suspend": true, "retention": {"last": 1}, "destination": destination});
    let object = json!({"apiVersion": "ichor.dev/v1alpha1", "kind": "TalosEtcdBackup", "metadata": {"name": "bench"}, "spec": spec});
    fs::write(stage.path("backup.json"), object.to_string())?;
    stage.read(&format!("{KUBECTL} apply --filename backup.json"))?;
    stage.read(&format!("{KUBECTL} wait taloscluster/demo --for condition=Ready --timeout 5m"))?;
    stage.read(&format!("talosctl --nodes {node} etcd snapshot small.db"))?;
    let large = stage.path("large.db");
    enlarge(&fs::read(stage.path("small.db"))?, &large)?;
    stage.read("ichor backup key --secrets demo/secrets.yaml --out key")?;

    let at_rest = operator.memory("VmRSS")?;
    let serve = format!("talos-sim fault --dir sim --node {node} serve-snapshot {}", large.display());
    let pipe =
        |file| format!("zstd --quiet --stdout {file} | age --encrypt --identity key --output out.age && sync out.age");
    let ways = [
        (
            "From a file: ichor backup seal",
            "ichor backup seal large.db --secrets demo/secrets.yaml --out out.age".to_owned(),
        ),
        ("From a file: zstd | age", pipe("large.db")),
        ("From a machine: ichor backup now", "ichor backup now".to_owned()),
        (
            "From a machine: talosctl, then zstd | age",
            format!("talosctl --nodes {node} etcd snapshot out.db && {}", pipe("out.db")),
        ),
    ];
    let mut results = ways.each_ref().map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for ((name, script), times) in ways.iter().zip(&mut results) {
            if name.contains("machine") {
                stage.read(&serve)?;
            }
            times.push(timed(|| process::run(stage.command("sh -c").arg(script).stdout(Stdio::null())))?);
            stage.read("rm -f out.age out.db")?;
        }
    }
    let added = operator.memory("VmHWM")? - at_rest;
    let compare = "age --decrypt --identity key volume/*.age | zstd --decompress | cmp - large.db";
    process::run(stage.command("sh -c").arg(compare)).context("the backup does not hold the snapshot")?;
    let stored = fs::read_dir(stage.path("volume"))?.next().context("no backup")??.metadata()?.len();

    println!("\nBacking up a snapshot of 2 GiB, the median of {ROUNDS} runs");
    for ((name, _), mut times) in ways.into_iter().zip(results) {
        times.sort();
        println!("  {name:<42} {:>6.2?}", times[ROUNDS / 2]);
    }
    println!("  Ichor stores {} MiB", stored >> 20);
    println!("  the operator's peak is {added:.0} MiB above the {at_rest:.0} MiB that it had before");
    fs::remove_file(large)?;
    Ok(fs::remove_dir_all(stage.path("volume"))?)
}

/// A real snapshot, and then its pages again and again, with every tenth replaced by noise, as encrypted Secrets are. No run of
/// pages repeats within zstd's reach, since each round shifts all bytes by another number.
fn enlarge(small: &[u8], path: &Path) -> Result<()> {
    ensure!(small.len() > 4096, "the snapshot is empty");
    let (mut file, mut hasher, mut noise) = (BufWriter::new(File::create(path)?), Sha256::new(), 1_u64);
    let used: Vec<_> = small.chunks_exact(4096).filter(|page| page.iter().any(|&byte| byte != 0)).collect();
    let database = &small[..small.len() / 4096 * 4096];
    hasher.update(database);
    file.write_all(database)?;
    for (index, page) in used.iter().cycle().take((SIZE - database.len()) / 4096).enumerate() {
        let shift = (index / used.len()) as u8;
        let mut page: Vec<u8> = page.iter().map(|byte| byte.wrapping_add(shift)).collect();
        for word in page.chunks_exact_mut(8).filter(|_| index % 10 == 9) {
            noise = noise.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            word.copy_from_slice(&(noise ^ noise >> 32).to_le_bytes());
        }
        hasher.update(&page);
        file.write_all(&page)?;
    }
    file.write_all(&hasher.finalize())?;
    Ok(file.into_inner()?.sync_all()?)
}

fn timed(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let began = Instant::now();
    work().map(|()| began.elapsed())
}
