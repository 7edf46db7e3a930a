//! Runs `ichor-fuzz` under libFuzzer, on a stable compiler. Only our own crates are instrumented.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result, ensure};

use crate::{cargo, process, tools};

const TARGETS: [&str; 4] = ["patch", "sops", "duration", "backup"];

const WRAPPER: &str = r#"#!/bin/sh
case " $* " in
*" --crate-name talos_config "* | *" --crate-name ichor_plan "* | *" --crate-name ichor_engine "*)
    exec "$@" -Copt-level=1 -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
        -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
        -Cllvm-args=-sanitizer-coverage-trace-compares ;;
# An example is built only for its dependencies' features, and has no libFuzzer to link to.
*/examples/*) exec "$@" -Clink-arg=-Wl,--unresolved-symbols=ignore-all
esac
exec "$@"
"#;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The parsers to fuzz
    #[arg(value_parser = TARGETS, default_values = TARGETS)]
    targets: Vec<String>,
    /// How long to fuzz each
    #[arg(long, default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

pub(crate) fn run(Args { targets, seconds }: Args) -> Result<()> {
    let (tools, home) = (tools::ensure()?, cargo::target_dir()?.join("fuzz"));
    let (fuzzer, mut findings) = (build(&home)?, 0);
    for target in targets {
        let dir = home.join(&target);
        fs::create_dir_all(&dir)?;
        let command = || {
            let mut command = Command::new(&fuzzer);
            command.current_dir(&dir).env_clear().env("FUZZ_TARGET", &target);
            command
        };
        process::run(command().env("FUZZ_PREPARE", "1").env("PATH", tools.path()))?;

        // With sops at hand, a mutated file could send it to a key service.
        let mut command = command();
        command.env("PATH", dir.join("no-programs")).env("SOPS_AGE_KEY_FILE", "key");
        command.args(["corpus", "-dict=words", "-timeout=10", &format!("-max_total_time={seconds}")]);
        let log = dir.join("log");
        let is_clean = command.stderr(File::create(&log)?).status()?.success();
        let text = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
        let last = text.lines().rfind(|line| line.starts_with('#') && line.contains("cov:")).unwrap_or_default();
        let verdict = if is_clean { "nothing found".into() } else { format!("FOUND something; see {}", log.display()) };
        println!("{target}: {verdict}\n  {last}");
        findings += usize::from(!is_clean);
    }
    ensure!(findings == 0, "{findings} of the parsers failed");
    Ok(())
}

fn build(home: &Path) -> Result<PathBuf> {
    let wrapper = home.join("instrument");
    fs::create_dir_all(home)?;
    fs::write(&wrapper, WRAPPER)?;
    fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755))?;
    let options = [
        "--features=ichor-fuzz/libfuzzer,libfuzzer-sys/link_libfuzzer",
        // Each encrypted input costs a key exchange.
        "--config=profile.dev.package.curve25519-dalek.opt-level=2",
    ];
    cargo::build_one(cargo::cargo().env("RUSTC_WORKSPACE_WRAPPER", wrapper), "ichor-fuzz", &options)
        .context("libFuzzer takes a C++ compiler")
}
