//! `ichor config`: plain Talos config files, with talosctl's flags.

mod diff;
mod generate;
mod inputs;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use talos_config::{Contract, Platform};

pub(crate) use self::generate::default_kubernetes;
use self::inputs::Inputs;
use crate::keys::destination::Destination;
use crate::output;

/// The most that `talos-config` reads.
pub(crate) const MAX_FILE_BYTES: usize = 4 << 20;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Generate the configs of a control plane and a worker, and a talosconfig, from a secrets bundle.
    Generate(Box<generate::Args>),
    /// Apply patches to a config and print the result.
    Patch(PatchArgs),
    /// Check a config for what Talos would refuse, or accept and then fail at.
    Validate(ValidateArgs),
    /// Show how two configs differ in meaning, with secrets masked, and what each difference takes to apply.
    Diff(diff::Args),
    /// Convert a config, a patch or a folder of objects to a newer contract's documents.
    Migrate(crate::migrate::Args),
}

#[derive(clap::Args)]
pub(crate) struct PatchArgs {
    /// The config, or - for standard input.
    #[arg(value_name = "FILE")]
    config: PathBuf,
    /// A patch: @FILE, or its text. May be repeated; later ones win.
    #[arg(short, long, value_name = "PATCH", allow_hyphen_values = true)]
    patch: Vec<String>,
    /// The file to write, or - for standard output.
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// Overwrite the file if it exists.
    #[arg(short, long)]
    force: bool,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("configs").required(true).multiple(true))]
pub(crate) struct ValidateArgs {
    /// The configs, or - for standard input.
    #[arg(value_name = "FILE", group = "configs")]
    files: Vec<PathBuf>,
    /// A config, named as talosctl wants it.
    #[arg(short, long, value_name = "FILE", group = "configs")]
    config: Option<PathBuf>,
    /// Where the machine runs.
    #[arg(short, long, default_value = "metal")]
    mode: Mode,
    /// Treat warnings as errors.
    #[arg(long)]
    strict: bool,
    /// The Talos release that the machine runs.
    #[arg(long, value_name = "V", default_value_t = Contract::LATEST)]
    talos_version: Contract,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mode {
    Metal,
    Cloud,
    Container,
}

pub(crate) fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Diff(args) => return diff::run(&args),
        Command::Generate(args) => generate::run(&args),
        Command::Patch(args) => patch(&args),
        Command::Validate(args) => validate(&args),
        Command::Migrate(args) => crate::migrate::run(args),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn patch(args: &PatchArgs) -> Result<()> {
    let destination = Destination::new(&args.output, args.force)?;
    let mut inputs = Inputs::default();
    let mut config = inputs.config(&args.config)?;
    let patches = inputs.patches("--patch", &args.patch)?;
    inputs.apply(&mut config, &patches)?;
    destination.write(&config.to_yaml())
}

fn validate(args: &ValidateArgs) -> Result<()> {
    let (platform, mode) = match args.mode {
        Mode::Metal => (Platform::Metal, "metal"),
        Mode::Cloud => (Platform::Cloud, "cloud"),
        Mode::Container => (Platform::Container, "container"),
    };
    let mut invalid = Vec::new();
    for path in args.config.iter().chain(&args.files) {
        let mut inputs = Inputs::default();
        let problems = inputs.config(path)?.validate(platform, args.talos_version);
        let is_error = |problem: &talos_config::Problem| args.strict || !problem.is_warning;
        problems.iter().for_each(|problem| output::note(&format!("{}\n", inputs.report(problem, is_error(problem)))));
        if problems.iter().any(is_error) {
            invalid.push(inputs.config_name().to_owned());
        } else {
            output::say(&format!("{} is valid for {mode} mode", inputs.config_name()))?;
        }
    }
    ensure!(invalid.is_empty(), "not valid for {mode} mode on Talos {}: {}", args.talos_version, invalid.join(", "));
    Ok(())
}
