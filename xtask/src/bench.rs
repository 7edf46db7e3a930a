//! `cargo xtask bench`: the release build, measured beside something else in the same run.

mod config;
mod upgrade;

use anyhow::Result;

use crate::{cargo, tools};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Benchmark {
    /// Patching and rendering, beside the real talosctl
    Config,
    /// An upgrade on the simulator, beside the time that the nodes and their pods take
    Upgrade,
}

pub(crate) fn run(only: Option<Benchmark>) -> Result<()> {
    let (tools, binaries) = (tools::ensure()?, cargo::build_release()?);
    if only != Some(Benchmark::Upgrade) {
        config::run(&tools, binaries.join("ichor"))?;
    }
    if only != Some(Benchmark::Config) {
        upgrade::run(&tools, &binaries)?;
    }
    Ok(())
}
