//! `cargo xtask bench`: the release build, measured beside something else in the same run.

mod backup;
mod cluster_api;
mod config;
mod curl;
mod discovery;
mod ui;
mod upgrade;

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
}

pub(crate) fn run(only: Option<Benchmark>) -> Result<()> {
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
    Ok(())
}
