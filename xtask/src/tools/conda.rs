//! Installing tools from conda-forge.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;

use super::SearchPath;
use super::cache::Cache;
use super::catalog::Tool;
use crate::process;

pub(super) fn find(path: &SearchPath) -> Option<PathBuf> {
    ["micromamba", "mamba", "conda"].into_iter().find_map(|name| path.all(name).next())
}

/// The tools are self-contained, so the environment and its packages are thrown away once they are out of it.
pub(super) fn install(conda: &Path, tools: &[&Tool], cache: &Cache) -> Result<()> {
    let packages = tools.iter().map(|tool| format!("{}={}", tool.conda_package, tool.pinned()));
    let packages = Vec::from_iter(packages.collect::<BTreeSet<_>>());
    eprintln!("Installing {} from conda-forge", packages.join(", "));

    let scratch = cache.scratch("conda")?;
    let prefix = scratch.join("env");
    process::run(
        Command::new(conda)
            .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
            .arg(&prefix)
            .args(packages)
            .env("CONDA_PKGS_DIRS", scratch.join("packages"))
            .env("CONDA_REGISTER_ENVS", "false")
            .stdin(Stdio::null())
            .stdout(io::stderr()),
    )?;
    tools.iter().try_for_each(|tool| cache.store(tool, &prefix.join("bin").join(tool.name)).map(drop))
}
