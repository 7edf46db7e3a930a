//! Development tasks, run as `cargo xtask`.

mod bench;
mod cargo;
mod demo;
mod dist;
mod fuzz;
mod guards;
mod npm;
mod process;
mod schema_check;
mod stage;
mod suite;
mod tools;

use std::ffi::OsString;

use anyhow::Result;
use clap::Parser;

/// Development tasks. They need neither root nor Docker.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Time the release build
    Bench(bench::Args),
    /// Build a cluster on five simulated machines, patch and upgrade it, and catch a drift
    Demo {
        /// End at once instead of staying up until Ctrl-C
        #[arg(long)]
        exit: bool,
    },
    /// Write a release to target/dist: the archive, the image, the chart and their checksums
    Dist {
        /// Also write a clusterctl provider repository, whose operator runs this image
        #[arg(long, value_name = "REF")]
        image: Option<String>,
        /// The Cluster API contract for it to declare; a release can name only one
        #[arg(long, default_value = "v1beta2", value_parser = ["v1beta1", "v1beta2"], requires = "image")]
        contract: String,
        /// Then try the files out. It needs skopeo and docker-registry
        #[arg(long)]
        check: bool,
        /// With --check, also try `cargo install --git` on the last commit
        #[arg(long, requires = "check")]
        from_git: bool,
    },
    /// Fuzz the parsers. It needs a C++ compiler
    Fuzz(fuzz::Args),
    /// Take each safety guard out in turn, and see that the trials then fail
    Guards(guards::Args),
    /// Send the image to a registry, with skopeo and its logins
    Image {
        /// The name and tag to give it
        #[arg(long, value_name = "REF")]
        push: String,
        /// The .oci.tar of each architecture [default: this machine's, made anew]
        archives: Vec<std::path::PathBuf>,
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
        Task::Bench(args) => bench::run(args),
        Task::Demo { exit } => demo::run(exit),
        Task::Dist { image, contract, check, from_git } => {
            let dist = dist::run(image.as_deref().map(|image| (image, contract.as_str())))?;
            if check { dist::check::run(&dist, from_git) } else { Ok(()) }
        }
        Task::Fuzz(args) => fuzz::run(args),
        Task::Guards(args) => guards::run(args),
        Task::Image { push, archives } if archives.is_empty() => dist::image::push(&[dist::run(None)?.image()], &push),
        Task::Image { push, archives } => dist::image::push(&archives, &push),
        Task::SchemaCheck { file } => schema_check::run(&file),
        Task::Test { .. } => {
            let tools = tools::ensure()?;
            npm::ensure()?;
            cargo::build_binaries()?;
            // As typed: the parser swallows a leading `--`, which cargo needs.
            suite::run(&Vec::from_iter(std::env::args_os().skip(2)), &tools)
        }
        Task::Tools { from_releases } => {
            let tools = if from_releases { tools::ensure_from_releases() } else { tools::ensure() }?;
            println!("{}", tools.bin_dir().display());
            Ok(())
        }
    }
}
