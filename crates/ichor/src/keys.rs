//! `ichor secrets`, `ichor talosconfig` and `ichor kubeconfig`

pub(crate) mod clients;
pub(crate) mod destination;

use std::path::{Path, PathBuf};

use anyhow::Result;
use ichor_api::BUNDLE_KEY;
use ichor_engine::{describe, input};
use ichor_plan::SecretData;
use jiff::Timestamp;
use talos_config::{Config, Contract, SecretsBundle, SecretsError};

use self::destination::Destination;
use crate::config::MAX_FILE_BYTES;
use crate::connection::Connection;
use crate::diagnostic::Diagnostic;
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a secrets bundle, or recover one from a control plane's config.
    #[command(subcommand)]
    Secrets(Secrets),
    /// Issue a talosconfig, which only reads and lasts a day unless told otherwise. No machine is contacted.
    Talosconfig(clients::TalosArgs),
    /// Issue an administrator's kubeconfig, which lasts a day unless told otherwise. No machine is contacted.
    Kubeconfig(clients::KubernetesArgs),
}

#[derive(clap::Subcommand)]
pub(crate) enum Secrets {
    /// Make the keys, CAs and tokens of a new cluster.
    Generate {
        /// The oldest Talos release that will use them, such as 1.14.
        #[arg(long, value_name = "V", default_value_t = Contract::LATEST)]
        talos_version: Contract,
        #[command(flatten)]
        file: BundleFile,
    },
    /// Take the bundle out of a control plane's config.
    Recover {
        /// The config, or - for standard input.
        #[arg(value_name = "FILE")]
        config: PathBuf,
        #[command(flatten)]
        file: BundleFile,
    },
}

#[derive(clap::Args)]
pub(crate) struct BundleFile {
    /// Where the bundle goes, or - for standard output. An existing file is never overwritten.
    #[arg(short, long, visible_alias = "out", value_name = "FILE", default_value = "secrets.yaml")]
    output_file: PathBuf,
}

pub(crate) fn run(command: Command, connection: &Connection) -> Result<()> {
    match command {
        Command::Secrets(Secrets::Generate { talos_version, file }) => {
            let destination = Destination::for_bundle(&file.output_file)?;
            destination.write(&SecretsBundle::generate(talos_version, Timestamp::now())?.to_yaml())
        }
        Command::Secrets(Secrets::Recover { config, file }) => recover(&config, &file.output_file),
        Command::Talosconfig(args) => clients::talosconfig(&args, connection),
        Command::Kubeconfig(args) => clients::kubeconfig(&args, connection),
    }
}

fn recover(config: &Path, output_file: &Path) -> Result<()> {
    let destination = Destination::for_bundle(output_file)?;
    let file = input::read(config, MAX_FILE_BYTES)?;
    // A config that a newer Talos wrote still has its secrets where they were.
    let config = Config::parse_lenient(&file.text).map_err(|error| Diagnostic::refusal(&error, &file))?;
    let recovered =
        SecretsBundle::recover(&config).map_err(|error| Diagnostic::error(describe(&error)).at(&file, None))?;
    for loss in recovered.losses {
        output::note(&Diagnostic::warning(loss).at(&file, None).to_string());
    }
    destination.write(&recovered.bundle.to_yaml())
}

/// Reads a bundle, which may be encrypted. A missing one is an error: keys are made only on request.
pub(crate) fn read_bundle(path: &Path) -> Result<SecretsBundle> {
    let file = input::read(path, MAX_FILE_BYTES).map_err(|error| {
        let diagnostic = Diagnostic::error(describe(&error));
        if path == Path::new("-") || path.exists() {
            return diagnostic;
        }
        diagnostic
            .note("if the cluster exists, find its bundle or get it back with `ichor secrets recover`")
            .note("for a new cluster, make one with `ichor secrets generate`")
    })?;
    Ok(parse_bundle(&file)?)
}

pub(crate) fn parse_bundle(file: &input::Text) -> Result<SecretsBundle, Diagnostic> {
    SecretsBundle::parse(&file.text).map_err(|error| match error {
        SecretsError::Syntax(error) => Diagnostic::refusal(&error, file),
        _ if Config::parse_lenient(&file.text).is_ok_and(|config| config.machine_type().is_some()) => {
            Diagnostic::error("this is a machine config, not a secrets bundle")
                .at(file, None)
                .note("`ichor secrets recover` takes the bundle out of a control plane's config")
        }
        error => Diagnostic::error(describe(&error)).at(file, None),
    })
}

pub(crate) fn bundle_in(data: &SecretData) -> Option<SecretsBundle> {
    SecretsBundle::parse(str::from_utf8(data.get(BUNDLE_KEY)?).ok()?).ok()
}

/// Whether two Secrets hold the same keys, however they are spelled.
pub(crate) fn is_same_bundle(one: &SecretData, other: &SecretData) -> bool {
    let [one, other] = [one, other].map(|data| bundle_in(data).map(|bundle| bundle.to_yaml()));
    one == other
}

pub(crate) fn other_bundle(place: impl std::fmt::Display) -> String {
    format!("{place} holds another secrets bundle, and a bundle is never overwritten")
}
