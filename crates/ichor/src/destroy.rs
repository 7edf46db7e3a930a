//! `ichor destroy`. It runs here and not in the operator, which may go with the cluster.

use std::path::PathBuf;

use anyhow::{Context, Result};
use ichor_api::operation::{OperationSpec, OperationType};
use jiff::SignedDuration;

use crate::connection::Connection;
use crate::objects::{Files, Workspace};
use crate::operation::{Launch, Waiting};
use crate::output;
use crate::prompt::Consent;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cluster's name, as a safeguard.
    #[arg(long, value_name = "CLUSTER")]
    confirm: String,
    /// Read the objects from these files and folders, and not from the Kubernetes API.
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1..)]
    paths: Vec<PathBuf>,
    /// With -f, the secrets bundle.
    #[arg(long, value_name = "FILE", requires = "paths")]
    secrets: Option<PathBuf>,
    /// How long to wait [default: no limit].
    #[arg(long, value_name = "DURATION")]
    timeout: Option<SignedDuration>,
    #[command(flatten)]
    consent: Consent,
}

pub(crate) async fn run(
    Args { confirm, paths, secrets, timeout, consent }: Args,
    connection: &Connection,
) -> Result<()> {
    // A second run starts afresh, with the machines that still have a config.
    let progress = tempfile::tempdir().context("making a folder for the progress")?;
    let is_from_api = paths.is_empty();
    let workspace = if is_from_api {
        Workspace::of(connection.inputs(Some(&confirm)).await?, progress.path())?
    } else {
        let files = Files { paths, secrets, cluster: Some(confirm.clone()) };
        Workspace::load(&files, Some(progress.path()), &connection.namespace)?.0
    };
    let launch = Launch { skip_gate: vec![], waiting: Waiting { no_wait: false, timeout }, consent };
    workspace.carry_out(OperationSpec::new(&confirm, OperationType::Destroy), &launch).await?;
    output::say(
        "The machines that answered are wiped. Objects that are kept elsewhere, and the bundle, are as they were.",
    )
}
