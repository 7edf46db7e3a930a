//! Comparing the field table with a schema that Talos publishes.

use std::path::Path;
use std::process;

use anyhow::{Context as _, Result};

/// The check is an example of `talos-config`, so that the other tasks need not build that crate.
pub(crate) fn run(file: &Path) -> Result<()> {
    let arguments = ["run", "--quiet", "--package", "talos-config", "--example", "schema_check", "--"];
    let status = crate::cargo::cargo().args(arguments).arg(file).status().context("running cargo")?;
    // It has said all there is to say.
    process::exit(status.code().unwrap_or(2))
}
