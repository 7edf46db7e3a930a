//! `ichor import`

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use ichor_engine::input;
use ichor_plan::adopt;
use ichor_plan::talhelper::{self, Converted, File};

use super::{Folder, report};
use crate::config::MAX_FILE_BYTES;
use crate::output::{self, counted, some_of};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Turn a talhelper project into objects. No machine and no Image Factory is called.
    Talhelper(Args),
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder of talconfig.yaml.
    #[arg(value_name = "DIR")]
    project: PathBuf,
    /// Write the objects and secrets to this folder.
    #[arg(long, value_name = "DIR", required_unless_present = "plan")]
    out: Option<PathBuf>,
    /// Encrypt the files that hold secrets with your `sops`.
    #[arg(long, requires = "out")]
    sops: bool,
    /// Show what would be written, and write nothing.
    #[arg(long)]
    plan: bool,
    /// Write the objects even if something could not be converted and no generated config makes up for it.
    #[arg(long)]
    allow_incomplete: bool,
}

pub(crate) fn run(Command::Talhelper(args): Command, namespace: &str) -> Result<()> {
    ensure!(args.project.is_dir(), "{} is not a folder; give that of talconfig.yaml", args.project.display());
    let environment = std::env::vars_os();
    let environment = environment.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let conversion = talhelper::convert(&|path| Ok(read(&args.project, path)?), environment.collect(), namespace)?;

    let of_machines = conversion.machines.iter().flat_map(|(name, machine)| describe(name, machine));
    output::say(&conversion.notes.iter().cloned().chain(of_machines).collect::<Vec<_>>().join("\n"))?;
    let incomplete = conversion.machines.iter().filter(|(_, machine)| machine.is_incomplete());
    let incomplete: Vec<_> = incomplete.map(|(name, _)| name.clone()).collect();
    if !incomplete.is_empty() && !args.allow_incomplete {
        bail!(
            "the objects of {} would be incomplete, so nothing was written; run `talhelper genconfig` first, or accept \
             that with --allow-incomplete",
            some_of(&incomplete)
        );
    }

    let adoption = adopt::adopt(conversion.request)?;
    output::say("\nThe objects, compared with those configs:")?;
    report::print(&adoption)?;
    if !incomplete.is_empty() {
        output::say(&format!("INCOMPLETE: {}. Add what was not converted before you apply.", some_of(&incomplete)))?;
    }
    let folder = Folder { path: args.out.unwrap_or_default(), sops: args.sops };
    if args.plan {
        let changes = folder.changes(&folder.read(namespace)?, &adoption.inputs)?;
        return changes.show();
    }
    folder.write(&adoption.inputs)?;
    let dir = folder.path.display();
    output::say(&format!("To compare with the machines: ichor plan -f {dir}/objects --secrets {dir}/secrets.yaml"))
}

fn read(project: &Path, path: &str) -> Result<Option<File>, ichor_engine::Error> {
    match input::read(&project.join(path), MAX_FILE_BYTES) {
        Ok(text) => Ok(Some(File::new(path, text.text, text.was_encrypted))),
        Err(ichor_engine::Error::File { source, .. }) if source.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

fn describe(name: &str, machine: &Converted) -> Vec<String> {
    let taken = machine.generated.iter().flat_map(|generated| &generated.taken);
    let outcome = match &machine.generated {
        Some(generated) if generated.taken.is_empty() => format!("converts to exactly {}", generated.file),
        Some(generated) => format!("{} taken from {}", counted(generated.taken.len(), "value"), generated.file),
        None if machine.gaps.is_empty() => "converted, but unproven: there is no generated config".to_owned(),
        None => "incomplete and unproven: there is no generated config to close these gaps".to_owned(),
    };
    let gaps = machine.gaps.iter().map(|gap| format!("  not converted: {gap}"));
    let details = gaps.chain(taken.map(|path| format!("  taken: {path}")));
    [format!("node {name:?}: {outcome}")].into_iter().chain(details).collect()
}
