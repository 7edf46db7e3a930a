//! Building and testing the workspace.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result, ensure};
use serde_json::Value;

use crate::process;
use crate::tools::Tools;

/// Builds `ichor` and `talos-sim`, and returns the folder that holds both.
pub(crate) fn build_binaries() -> Result<PathBuf> {
    // `--examples` brings in the features of the dev-dependencies, as `cargo test` does, so the two share one build.
    let arguments = ["build", "--workspace", "--bins", "--examples", "--message-format=json-render-diagnostics"];
    binaries_dir(&process::read(cargo().args(arguments)).context("building the binaries")?)
}

/// Builds one binary with the dependencies' features as the tests have them, and returns its path.
pub(crate) fn build_one(cargo: &mut Command, binary: &str, options: &[&str]) -> Result<PathBuf> {
    cargo.args(["build", "--workspace", "--examples", "--message-format=json-render-diagnostics", "--bin", binary]);
    let built = executables(&process::read(cargo.args(options)).with_context(|| format!("building {binary}"))?);
    built.into_iter().find(|path| path.ends_with(binary)).with_context(|| format!("cargo built no `{binary}`"))
}

/// Builds `ichor` as it is released, optimised and static, and returns its path.
pub(crate) fn build_shipped() -> Result<PathBuf> {
    // Given to the last crate alone, the flag keeps no macro from loading, and needs no second build of the rest.
    let arguments =
        ["rustc", "--release", "--locked", "--package", "ichor", "--message-format=json-render-diagnostics"];
    let messages = process::read(cargo().args(arguments).args(["--", "-C", "target-feature=+crt-static"]));
    executables(&messages.context("building the release binary")?).pop().context("cargo built no `ichor`")
}

/// The same with an optimised `talos-sim`, and returns the folder that holds both.
pub(crate) fn build_release() -> Result<PathBuf> {
    let ichor = build_shipped()?;
    // With `ichor` named too, the dependencies have the same features, and are not built again.
    let arguments = ["build", "--release", "--package", "ichor", "--package", "talos-sim", "--bin", "talos-sim"];
    process::run(cargo().args(arguments)).context("building the simulator")?;
    Ok(ichor.with_file_name(""))
}

pub(crate) fn test(arguments: impl IntoIterator<Item = OsString>, tools: &Tools) -> Result<()> {
    // A scenario spends most of its time waiting for boots and leases.
    let threads = (std::thread::available_parallelism()?.get() * 3).to_string();
    let mut cargo = cargo();
    cargo.env("RUST_TEST_THREADS", env::var("RUST_TEST_THREADS").unwrap_or(threads)).env("PATH", tools.path());
    process::run(cargo.args(["test", "--workspace"]).args(arguments)).context("running the tests")
}

pub(crate) fn cargo() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

pub(crate) fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}

pub(crate) fn target_dir() -> Result<PathBuf> {
    let metadata: Value = process::read(cargo().args(["metadata", "--no-deps", "--format-version=1"]))?.parse()?;
    metadata["target_directory"].as_str().map(PathBuf::from).context("cargo names no target folder")
}

/// Only cargo's own messages know the folder under every setting of target and target directory.
fn executables(messages: &str) -> Vec<PathBuf> {
    let messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    messages.filter_map(|message| message["executable"].as_str().map(PathBuf::from)).collect()
}

fn binaries_dir(messages: &str) -> Result<PathBuf> {
    let built = executables(messages);
    let ichor = built.iter().find(|path| path.ends_with("ichor"));
    let dir = ichor.map(PathBuf::as_path).and_then(Path::parent).context("cargo built no `ichor`")?;
    ensure!(built.contains(&dir.join("talos-sim")), "cargo built no `talos-sim` beside `ichor`");
    Ok(dir.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_binaries_are_found_wherever_cargo_put_them() {
        let ichor = "{\"executable\":null}\nnoise from a macro\n{\"executable\":\"/elsewhere/debug/ichor\"}\n";
        let both = format!("{ichor}{{\"executable\":\"/elsewhere/debug/talos-sim\"}}\n");
        assert_eq!(binaries_dir(&both).unwrap(), Path::new("/elsewhere/debug"));
        assert!(binaries_dir(ichor).unwrap_err().to_string().contains("no `talos-sim`"));
    }
}
