//! `ichor config migrate`

mod folder;
mod objects;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ichor_engine::files;
use ichor_engine::input::{self, Text};
use talos_config::migrate::{MigrateError, Migration, PatchDocuments, Report, Settings};
use talos_config::{Config, Contract, GenerateOptions, MachineType, Patch, Source};

use crate::config::{MAX_FILE_BYTES, default_kubernetes};
use crate::diagnostic::Diagnostic;
use crate::objects::stand_in_bundle;
use crate::{keys, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A config, a patch, `-` for either on standard input, or a folder of objects.
    input: PathBuf,
    /// The contract to convert to, from v1.12.
    #[arg(long, value_name = "CONTRACT", default_value_t = Contract::LATEST)]
    to: Contract,
    /// A new file for the result, in place of standard output. For a folder, a new folder.
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// For a patch: the machines that it is for [default: controlplane].
    #[arg(long, conflicts_with = "base")]
    role: Option<Role>,
    /// For a patch: the config that it applies to, to check it on in place of a generated one.
    #[arg(long, value_name = "FILE")]
    base: Option<PathBuf>,
    /// For a folder: the secrets bundle to compare the machines' configs with, in place of throwaway keys.
    #[arg(long, value_name = "FILE")]
    secrets: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Role {
    Controlplane,
    Worker,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let migration = Migration::to(args.to).context("--to")?;
    let is_patch = args.role.is_some() || args.base.is_some();
    if args.input.is_dir() {
        ensure!(!is_patch, "--role and --base are for a patch, and {} is a folder", args.input.display());
        let out = args.out.context("a folder is never converted in place; give --out and a new folder")?;
        let bundle = args.secrets.as_deref().map_or_else(stand_in_bundle, keys::read_bundle)?;
        return folder::run(&args.input, &out, args.to, &bundle);
    }
    let file = input::read(&args.input, MAX_FILE_BYTES)?;
    ensure!(args.secrets.is_none(), "--secrets is for a folder, and {} is a file", file.name);

    let text = match Config::parse_from(&file.text, file.source()) {
        Ok(config) if is_whole(&config) => {
            ensure!(!is_patch, "--role and --base are for a patch, and {} is a whole config", file.name);
            convert_config(&migration, &file, &config, args.to)?
        }
        _ => convert_patch(&migration, &file, &args)?,
    };
    if file.was_encrypted {
        output::note(&Diagnostic::warning(format!("{} is encrypted, and the result is not", file.name)).to_string());
    }
    match &args.out {
        Some(path) => Ok(files::write_new(path, &text)?),
        None => output::verbatim(&text),
    }
}

fn is_whole(config: &Config) -> bool {
    config.document("Config", None).is_some_and(|legacy| legacy["machine"]["ca"].is_object() && legacy["version"] != "")
}

fn convert_config(migration: &Migration, file: &Text, config: &Config, to: Contract) -> Result<String> {
    let (result, report) = migration.config(config).map_err(|error| refusal(error, file))?;
    let count = Settings::of(&result).count();
    output::note(&format!("{}: a config, to {to}{}\nAll {count} settings are unchanged.", file.name, steps(&report)));
    Ok(result.to_yaml())
}

fn convert_patch(migration: &Migration, file: &Text, args: &Args) -> Result<String> {
    let patch = PatchDocuments::parse(&file.text, &file.source()).map_err(|error| refusal(error, file))?;
    // More likely a config that failed to export than a patch that is meant to say nothing.
    ensure!(!patch.documents().is_empty(), "{} holds no document", file.name);
    let bases = match &args.base {
        Some(path) => vec![read_base(path)?],
        None => generated_bases(args.role == Some(Role::Worker), args.to)?,
    };
    // The first base that the patch fits decides. If it fits none, the first tells why.
    let fits = |outcome: &Result<_, _>| !matches!(outcome, Err(MigrateError::Unfit(_) | MigrateError::InvalidInput(_)));
    let mut outcomes: Vec<_> = bases.iter().map(|base| migration.patch(&patch, base)).collect();
    let index = outcomes.iter().position(fits).unwrap_or_default();
    let (result, report) = outcomes.swap_remove(index).map_err(|error| match (&error, &args.base) {
        (MigrateError::Unfit(_) | MigrateError::InvalidInput(_), None) => refusal(error, file)
            .note("it was tried on a generated config; if it builds on other patches, give their result as --base"),
        _ => refusal(error, file),
    })?;

    let is_for_workers = bases.iter().all(|base| base.machine_type() == Some(MachineType::Worker));
    let role = if is_for_workers { "workers" } else { "control planes" };
    let base = args.base.as_ref().map_or("a generated config".to_owned(), |path| path.display().to_string());
    output::note(&format!("{}: a patch for {role}, to {}{}", file.name, args.to, steps(&report)));
    output::note(&format!("Applied to {base}, each in its own form, both patches give the same settings."));
    if report.steps.iter().any(|step| step.stays.is_some() && !step.name.contains('.')) {
        output::note("What stays here must stay in the config that it is applied to, in place of the newer documents.");
    }
    if !is_for_workers
        && migration.rewrite_patch(&patch, MachineType::Worker).0
            != migration.rewrite_patch(&patch, MachineType::ControlPlane).0
    {
        output::note("Workers need another patch: convert it again with --role worker.");
    }
    Ok(if result == patch { file.text.clone() } else { result.to_yaml()? })
}

fn read_base(path: &Path) -> Result<Config> {
    let file = input::read(path, MAX_FILE_BYTES)?;
    Ok(Config::parse_from(&file.text, file.source()).map_err(|error| Diagnostic::refusal(&error, &file))?)
}

/// Configs that a patch with legacy fields may have been written for: with and without the documents of v1.12, and
/// with and without room for kernel arguments.
fn generated_bases(is_worker: bool, to: Contract) -> Result<Vec<Config>> {
    let bundle = stand_in_bundle()?;
    let generate = |contract| {
        let mut options = GenerateOptions::new(contract, "base", "https://192.0.2.1:6443", default_kubernetes(to));
        options.install_disk = Some("/dev/base".to_owned());
        talos_config::generate(
            &bundle,
            &options,
            if is_worker { MachineType::Worker } else { MachineType::ControlPlane },
        )
    };
    let old = generate(Contract::new(1, 11))?;
    let mut with_uki = old.clone();
    with_uki.apply(&Patch::parse("machine: {install: {grubUseUKICmdline: true}}", Source::new("base"))?)?;
    Ok(vec![generate(Contract::new(1, 12))?, with_uki, old, generate(to)?])
}

fn refusal(error: MigrateError, file: &Text) -> Diagnostic {
    match error {
        MigrateError::Unreadable(error) => Diagnostic::refusal(&error, file),
        MigrateError::Unfit(error) => {
            // The position is one in the patch as it was written out again.
            let place = error.position().map(|position| format!(" ({position})")).unwrap_or_default();
            Diagnostic::error(format!("{} does not apply: {}", file.name, error.to_string().trim_end_matches(&place)))
        }
        other => Diagnostic::error(format!("{} was not converted: {other}", file.name)),
    }
}

fn steps(report: &Report) -> String {
    match report.steps.as_slice() {
        [] => "\n  nothing to convert".to_owned(),
        steps => steps.iter().map(|step| format!("\n  {step}")).collect(),
    }
}
