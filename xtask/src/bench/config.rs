//! The release build and the real talosctl, side by side on the same work.

mod fleet;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use wait4::Wait4;

use self::fleet::{ENDPOINT, KUBERNETES, TALOS};
use crate::tools::Tools;

const PATCH_RUNS: usize = 21;
const FLEET_RUNS: usize = 5;
const FLEET_SIZES: [usize; 3] = [1_000, 2_000, 5_000];
/// talosctl keeps nothing between machines, so a sample gives its time for each.
const TALOSCTL_MACHINES: usize = 21;

pub(super) fn run(tools: &Tools, ichor: PathBuf) -> Result<()> {
    let bench = Bench { dir: ichor.with_file_name("bench"), talosctl: tools.bin_dir().join("talosctl"), ichor };
    if bench.dir.exists() {
        fs::remove_dir_all(&bench.dir)?;
    }
    fs::create_dir(&bench.dir)?;
    bench.talosctl("gen secrets")?;

    let per_machine = bench.talosctl_per_machine()?;
    bench.one_patch()?;
    bench.fleets(per_machine)
}

struct Bench {
    dir: PathBuf,
    ichor: PathBuf,
    talosctl: PathBuf,
}

struct Cost {
    time: Duration,
    peak_bytes: u64,
}

impl Bench {
    /// Leaves `machine-N.yaml` for each machine of the sample, and `base.yaml` and the patch files of the last.
    fn talosctl_per_machine(&self) -> Result<Duration> {
        let mut times = Vec::new();
        for index in 0..TALOSCTL_MACHINES {
            let (role, name) = (fleet::role(index), fleet::name(index));
            fleet::write_patch_files(&self.dir, index)?;
            let generate = format!(
                "gen config bench https://{ENDPOINT}:6443 --with-secrets secrets.yaml --talos-version {TALOS} \
                 --kubernetes-version {KUBERNETES} --install-image ghcr.io/siderolabs/installer:{TALOS} \
                 --with-docs=false --with-examples=false --output-types {role} --output base.yaml --force"
            );
            let patch = format!("machineconfig patch base.yaml {} --output {name}.yaml", fleet::patch_flags());
            let steps = [generate, patch, format!("validate --mode metal --config {name}.yaml")];
            times.push(steps.iter().map(|step| Ok(self.talosctl(step)?.time)).sum::<Result<Duration>>()?);
        }
        Ok(median(times))
    }

    fn one_patch(&self) -> Result<()> {
        let arguments = format!("patch base.yaml {}", fleet::patch_flags());
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..PATCH_RUNS {
            theirs.push(self.talosctl(&format!("machineconfig {arguments}"))?.time);
            ours.push(self.ichor(&format!("config {arguments}"))?.time);
        }
        fs::rename(self.dir.join("stdout"), self.dir.join("patched.yaml"))?;
        self.expect_same("patched.yaml", TALOSCTL_MACHINES - 1)?;

        let (ours, theirs) = (median(ours), median(theirs));
        println!("\nFive patches on one config, median of {PATCH_RUNS} runs");
        println!("  talosctl machineconfig patch  {theirs:>9.1?}");
        println!("  ichor config patch            {ours:>9.1?}   {:.0} times faster", theirs.div_duration_f64(ours));
        Ok(())
    }

    fn fleets(&self, talosctl_per_machine: Duration) -> Result<()> {
        println!("\nFive layers rendered, validated and written, median of {FLEET_RUNS} runs");
        println!("  talosctl takes {talosctl_per_machine:.0?} a machine, the median of {TALOSCTL_MACHINES}");
        for size in FLEET_SIZES {
            fs::write(self.dir.join("objects.yaml"), fleet::objects(size))?;
            let render =
                |run| self.ichor(&format!("render -f objects.yaml --secrets secrets.yaml --out out-{size}-{run}"));
            let costs = (0..FLEET_RUNS).map(render).collect::<Result<Vec<_>>>()?;
            for index in 0..TALOSCTL_MACHINES {
                self.expect_same(&format!("out-{size}-0/{}.yaml", fleet::name(index)), index)?;
            }
            (0..FLEET_RUNS).try_for_each(|run| fs::remove_dir_all(self.dir.join(format!("out-{size}-{run}"))))?;

            let peak = costs.iter().map(|cost| cost.peak_bytes).max().unwrap_or_default() >> 20;
            let time = median(costs.iter().map(|cost| cost.time).collect());
            let each = time / u32::try_from(size)?;
            let factor = talosctl_per_machine.div_duration_f64(each);
            println!(
                "  ichor render, {size} machines  {time:>7.2?}  {each:>6.0?} a machine  {peak:>3} MiB   {factor:.0} times faster"
            );
        }
        Ok(())
    }

    /// A time means nothing unless both did the same work.
    fn expect_same(&self, ours: &str, index: usize) -> Result<()> {
        let theirs = format!("{}.yaml", fleet::name(index));
        self.ichor(&format!("config diff --exit-code {theirs} {ours}"))
            .with_context(|| format!("{ours} is not {theirs}"))?;
        Ok(())
    }

    fn ichor(&self, arguments: &str) -> Result<Cost> {
        self.measure(&self.ichor, arguments)
    }

    fn talosctl(&self, arguments: &str) -> Result<Cost> {
        self.measure(&self.talosctl, arguments)
    }

    fn measure(&self, program: &Path, arguments: &str) -> Result<Cost> {
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| self.dir.join(name));
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(&self.dir).stdin(Stdio::null());
        command.stdout(fs::File::create(&stdout)?).stderr(fs::File::create(&stderr)?);

        let began = Instant::now();
        let ended = command.spawn()?.wait4()?;
        let time = began.elapsed();
        ensure!(
            ended.status.success(),
            "`{arguments}` failed:\n{}{}",
            fs::read_to_string(stdout)?,
            fs::read_to_string(stderr)?
        );
        Ok(Cost { time, peak_bytes: ended.rusage.maxrss })
    }
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times.get(times.len() / 2).copied().unwrap_or_default()
}
