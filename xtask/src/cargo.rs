//! Building the workspace.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::Value;

use crate::process;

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

/// Builds every test, and returns the program that runs those of `e2e`.
pub(crate) fn build_scenarios() -> Result<PathBuf> {
    let arguments = ["test", "--workspace", "--no-run", "--message-format=json-render-diagnostics"];
    let messages = process::read(cargo().args(arguments)).context("building the tests")?;
    scenarios(&messages)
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
    executables_of(messages, "Cargo.toml")
}

fn executables_of(messages: &str, manifest: &str) -> Vec<PathBuf> {
    let messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let is_wanted =
        |message: &Value| message["manifest_path"].as_str().is_some_and(|it| Path::new(it).ends_with(manifest));
    messages.filter(is_wanted).filter_map(|message| message["executable"].as_str().map(PathBuf::from)).collect()
}

/// A second program would be run by nobody, so it is an error.
fn scenarios(messages: &str) -> Result<PathBuf> {
    match &executables_of(messages, "e2e/Cargo.toml")[..] {
        [program] => Ok(program.clone()),
        programs => bail!("`e2e` must have one test program, and cargo built {}", programs.len()),
    }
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

    fn built(package: &str, program: &str) -> String {
        let (manifest, program) = (format!("/checkout/{package}/Cargo.toml"), format!("/elsewhere/debug/{program}"));
        format!("{}\n", serde_json::json!({"manifest_path": manifest, "executable": program}))
    }

    #[test]
    fn the_binaries_are_found_wherever_cargo_put_them() {
        let ichor = format!("{{\"executable\":null}}\nnoise from a macro\n{}", built("ichor", "ichor"));
        let both = ichor.clone() + &built("talos-sim", "talos-sim");
        assert_eq!(binaries_dir(&both).unwrap(), Path::new("/elsewhere/debug"));
        assert!(binaries_dir(&ichor).unwrap_err().to_string().contains("no `talos-sim`"));
    }

    #[test]
    fn the_scenarios_are_the_one_test_program_of_their_package() {
        let one = built("ichor", "it-1") + &built("e2e", "it-2");
        assert_eq!(scenarios(&one).unwrap(), Path::new("/elsewhere/debug/it-2"));
        assert!(scenarios(&(one + &built("e2e", "it-3"))).unwrap_err().to_string().contains("built 2"));
    }
}
