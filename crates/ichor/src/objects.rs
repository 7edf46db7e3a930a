//! The commands that work on a cluster's objects as plain files.

mod apply;
pub(crate) mod bare;
mod direct;
mod explain;
mod plan;
mod render;
mod source;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;

pub(crate) use self::source::{Files, refusal, stand_in_bundle};
pub(crate) use self::workspace::{Workspace, lock_folder, state_folder};
use crate::connection::Connection;
use crate::online;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Render machines' Talos configs from objects in files.
    Render(render::Args),
    /// Check objects in files, and every config that they render to.
    Validate(source::Files),
    /// Show a machine's config, each value with where it comes from and what it overrode.
    Explain(explain::Args),
    /// Show what objects in files would change, on the live machines or against other files.
    Plan(plan::Args),
    /// Write objects in files to the cluster or, with --direct, carry them out from here.
    Apply(apply::Args),
}

pub(crate) fn run(command: Command, connection: &Connection) -> Result<ExitCode> {
    let namespace = &connection.namespace;
    match command {
        Command::Plan(args) => return plan::run(&args, namespace),
        Command::Render(args) => render::render(&args, namespace),
        Command::Validate(files) => render::validate(&files, namespace),
        Command::Explain(args) => explain::run(&args, namespace),
        Command::Apply(args) => online(apply::run(&args, connection)),
    }?;
    Ok(ExitCode::SUCCESS)
}
