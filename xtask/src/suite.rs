//! Running the tests.

use std::ffi::OsString;
use std::io::{self, Write as _};
use std::process::{Command, Stdio};
use std::{env, thread};

use anyhow::{Context as _, Result, anyhow, ensure};

use crate::cargo::{self, cargo};
use crate::process;
use crate::tools::Tools;

/// A scenario spends most of its time waiting for boots and leases.
const SCENARIOS_PER_CORE: usize = 3;

/// Runs the tests that `cargo test` picks with these arguments, or all.
pub(crate) fn run(arguments: &[OsString], tools: &Tools) -> Result<()> {
    if arguments.is_empty() {
        return run_all(tools);
    }
    let mut cargo = prepared(cargo(), SCENARIOS_PER_CORE, tools)?;
    process::run(cargo.args(["test", "--workspace"]).args(arguments)).context("running the tests")
}

/// Cargo runs one test program at a time. Here the others use the cores while the scenarios wait.
fn run_all(tools: &Tools) -> Result<()> {
    let mut scenarios = prepared(Command::new(cargo::build_scenarios()?), SCENARIOS_PER_CORE, tools)?;
    scenarios.current_dir(cargo::checkout().join("e2e")).stderr(Stdio::inherit());
    let mut others = prepared(cargo(), 1, tools)?;
    others.args(["test", "--workspace", "--exclude", "e2e"]);

    let scenarios = thread::spawn(move || scenarios.output());
    let others = process::run(&mut others).context("running the tests");
    eprintln!("Waiting for the scenarios in e2e, whose results follow when all have ended");
    let ran = scenarios.join().map_err(|_| anyhow!("lost the scenarios"))?.context("starting the scenarios")?;
    io::stdout().write_all(&ran.stdout)?;
    others?;
    ensure!(ran.status.success(), "the scenarios in e2e failed ({})", ran.status);
    Ok(())
}

fn prepared(mut command: Command, threads_per_core: usize, tools: &Tools) -> Result<Command> {
    let threads = (thread::available_parallelism()?.get() * threads_per_core).to_string();
    command.env("RUST_TEST_THREADS", env::var("RUST_TEST_THREADS").unwrap_or(threads)).env("PATH", tools.path());
    Ok(command)
}
