//! Development tasks, run as `cargo xtask`.

mod bench;
mod cargo;
mod demo;
mod dist;
mod npm;
mod process;
mod schema_check;
mod stage;
mod tools;

use std::ffi::OsString;

use anyhow::Result;
use clap::Parser;

/// Development tasks. They need neither root nor Docker.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Time the release build
    Bench {
        /// Run only this benchmark
        only: Option<bench::Benchmark>,
    },
    /// Build a cluster on five simulated machines, patch and upgrade it, and catch a drift
    Demo {
        /// End at once instead of staying up until Ctrl-C
        #[arg(long)]
        exit: bool,
    },
    /// Write a clusterctl provider repository to target/dist
    Dist {
        /// The operator's container image
        #[arg(long, value_name = "REF")]
        image: String,
        /// The Cluster API contract to declare; a release can name only one
        #[arg(long, default_value = "v1beta2", value_parser = ["v1beta1", "v1beta2"])]
        contract: String,
    },
    /// List what the field table lacks against a Talos config.schema.json
    SchemaCheck {
        /// The schema of a Talos release
        file: std::path::PathBuf,
    },
    /// Get the tools, build the binaries and run every test
    Test {
        /// Passed on to `cargo test --workspace`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Get talosctl, sops, etcd and the Kubernetes programs, and print the folder to put on PATH
    Tools {
        /// Download what is missing from its makers, even if conda-forge could be used
        #[arg(long)]
        from_releases: bool,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Bench { only } => bench::run(only),
        Task::Demo { exit } => demo::run(exit),
        Task::Dist { image, contract } => dist::run(&image, &contract),
        Task::SchemaCheck { file } => schema_check::run(&file),
        Task::Test { .. } => {
            let tools = tools::ensure()?;
            npm::ensure()?;
            cargo::build_binaries()?;
            // As typed: the parser swallows a leading `--`, which cargo needs.
            cargo::test(std::env::args_os().skip(2), &tools)
        }
        Task::Tools { from_releases } => {
            let tools = if from_releases { tools::ensure_from_releases() } else { tools::ensure() }?;
            println!("{}", tools.bin_dir().display());
            Ok(())
        }
    }
}
