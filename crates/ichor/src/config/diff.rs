//! `ichor config diff`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use talos_config::{Contract, Impact};

use super::inputs::Inputs;
use crate::output::Output;

const EXIT_DIFFERENT: u8 = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The config as it is, or - for standard input.
    old: PathBuf,
    /// The config as it would be, or - for standard input.
    new: PathBuf,
    /// The Talos release that the machine runs, on which the impact depends.
    #[arg(long, value_name = "V", default_value_t = Contract::LATEST)]
    talos_version: Contract,
    /// Exit with 3 if there are differences.
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Change<'a> {
    path: &'a str,
    old: Option<&'a str>,
    new: Option<&'a str>,
    impact: &'static str,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let (old, new) = (Inputs::default().config(&args.old)?, Inputs::default().config(&args.new)?);
    let differences = talos_config::diff(&old, &new);
    let changes: Vec<_> = differences
        .iter()
        .map(|difference| Change {
            path: &difference.path,
            old: difference.old.as_deref(),
            new: difference.new.as_deref(),
            impact: name(difference.impact(args.talos_version)),
        })
        .collect();
    args.output.print(&changes, || {
        let Some(worst) = differences.iter().map(|difference| difference.impact(args.talos_version)).max() else {
            return "No differences.".to_owned();
        };
        let lines: String = changes.iter().map(Change::line).collect();
        format!("{lines}\nImpact on Talos {}: {}", args.talos_version, name(worst))
    })?;
    Ok(if args.exit_code && !changes.is_empty() { EXIT_DIFFERENT.into() } else { ExitCode::SUCCESS })
}

impl Change<'_> {
    fn line(&self) -> String {
        let Self { path, impact, .. } = self;
        match (self.old, self.new) {
            (Some(old), Some(new)) => format!("~ {path}: {old} -> {new}  [{impact}]\n"),
            (Some(old), None) => format!("- {path}: {old}  [{impact}]\n"),
            (None, new) => format!("+ {path}: {}  [{impact}]\n", new.unwrap_or_default()),
        }
    }
}

/// As a TalosMachine's status spells it.
fn name(impact: Impact) -> &'static str {
    match impact {
        Impact::InstallOnly => "InstallOnly",
        Impact::Live => "Live",
        Impact::Network => "Network",
        Impact::ApiServerRestart => "APIServerRestart",
        Impact::Reboot => "Reboot",
    }
}
