//! `cargo xtask bench`: the release build, measured beside something else in the same run.

mod backup;
mod cluster_api;
mod config;
mod curl;
mod discovery;
mod drain;
mod fleet;
mod scale;
mod ui;
mod upgrade;
mod witness;

use anyhow::Result;

use crate::{cargo, tools};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Benchmark {
    /// Patching and rendering, beside the real talosctl
    Config,
    /// An upgrade on the simulator, beside the time that the nodes and their pods take
    Upgrade,
    /// 1,000 TalosConfigs made ready, beside a bare client that makes the same writes
    ClusterApi,
    /// A scan of 1,024 addresses, and a patch's way to a machine with and without one
    Discovery,
    /// A backup of a 2 GiB snapshot, beside `zstd | age`
    Backup,
    /// The web UI's list of 1,000 machines, beside the API server's own
    Ui,
    /// The operator's memory while it drains one of five machines with 5,000 pods
    Drain,
    /// The operator with 100 and with 1,000 machines: a restart, rest, drift and rollouts. It takes over an hour
    Scale,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only this benchmark
    only: Option<Benchmark>,
    /// For scale: the sizes of the clusters
    #[arg(long, value_delimiter = ',', default_value = "100,1000", value_parser = clap::value_parser!(u16).range(2..))]
    machines: Vec<u16>,
    /// For scale: how many patches to roll out in each
    #[arg(long, default_value_t = 20)]
    rollouts: usize,
}

pub(crate) fn run(Args { only, machines, rollouts }: Args) -> Result<()> {
    let (tools, binaries) = (tools::ensure()?, cargo::build_release()?);
    let is_wanted = |benchmark| only.is_none_or(|only| only == benchmark);
    if is_wanted(Benchmark::Config) {
        config::run(&tools, binaries.join("ichor"))?;
    }
    if is_wanted(Benchmark::Upgrade) {
        upgrade::run(&tools, &binaries)?;
    }
    if is_wanted(Benchmark::ClusterApi) {
        cluster_api::run(&tools, &binaries)?;
    }
    if is_wanted(Benchmark::Discovery) {
        discovery::run(&tools, &binaries)?;
    }
    if is_wanted(Benchmark::Backup) {
        backup::run(&tools, &binaries)?;
    }
    if is_wanted(Benchmark::Ui) {
        ui::run(&tools, &binaries)?;
    }
    if is_wanted(Benchmark::Drain) {
        drain::run(&tools, &binaries)?;
    }
    if is_wanted(Benchmark::Scale) {
        machines.into_iter().try_for_each(|machines| scale::run(&tools, &binaries, machines.into(), rollouts))?;
    }
    Ok(())
}
