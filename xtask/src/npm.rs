//! The packages that the browser tests need.

use std::process::Command;

use anyhow::{Context as _, Result};

use crate::{cargo, process};

/// Installs them, unless that was done after the lock file last changed.
pub(crate) fn ensure() -> Result<()> {
    let root = cargo::checkout();
    let modified = |file: &str| root.join(file).metadata().and_then(|it| it.modified()).ok();
    if modified("node_modules/.package-lock.json") >= modified("package-lock.json") {
        return Ok(());
    }
    process::run(Command::new("npm").args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]).current_dir(&root))
        .context("installing the browser tests' packages, which needs Node.js 20 or later")
}
