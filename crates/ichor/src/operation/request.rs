//! The operations that people ask for: `ichor machine reboot`, `shutdown` and `restart`, and `ichor shutdown`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ichor_api::operation::{OperationSpec, OperationType};
use ichor_api::{ResourceExt, TalosMachine};
use ichor_engine::actions;
use jiff::Timestamp;

use super::Launch;
use super::follow::Follower;
use crate::connection::Connection;
use crate::objects::{Files, Workspace};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct OnMachines {
    /// The TalosMachines.
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    #[command(flatten)]
    how: How,
}

#[derive(clap::Args)]
pub(crate) struct OnCluster {
    /// The cluster's name, as a safeguard.
    #[arg(long, value_name = "CLUSTER")]
    confirm: String,
    #[command(flatten)]
    how: How,
}

#[derive(clap::Args)]
struct How {
    /// The cluster [default: that of the machines, or the one that is confirmed].
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Do it from here, with no operator, by these files and folders of objects.
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1.., conflicts_with = "no_wait")]
    paths: Vec<PathBuf>,
    /// With -f, the secrets bundle.
    #[arg(long, value_name = "FILE", requires = "paths")]
    secrets: Option<PathBuf>,
    /// With -f, where progress is kept [default: .ichor beside the bundle].
    #[arg(long, value_name = "DIR", requires = "paths")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    launch: Launch,
}

impl OnMachines {
    pub(crate) async fn run(
        self,
        r#type: OperationType,
        service: Option<String>,
        connection: &Connection,
    ) -> Result<()> {
        let Self { mut names, how } = self;
        names.sort();
        names.dedup();
        let spec =
            |cluster: &str| OperationSpec { machines: names.clone(), service, ..OperationSpec::new(cluster, r#type) };
        if !how.paths.is_empty() {
            return how.run_here(spec, connection).await;
        }
        let cluster = match (&how.cluster, names.first()) {
            (None, Some(name)) => {
                connection.get::<TalosMachine>(&connection.api().await?, name).await?.spec.cluster_ref.name
            }
            (cluster, _) => connection.cluster(cluster.as_deref()).await?.name_any(),
        };
        ask_operator(spec(&cluster), &how.launch, connection).await
    }
}

impl OnCluster {
    pub(crate) async fn run(self, connection: &Connection) -> Result<()> {
        let Self { confirm, mut how } = self;
        let cluster = how.cluster.get_or_insert_with(|| confirm.clone());
        ensure!(*cluster == confirm, "--confirm names {confirm}, and the cluster is {cluster}");
        let spec = |cluster: &str| OperationSpec::new(cluster, OperationType::ClusterShutdown);
        if !how.paths.is_empty() {
            return how.run_here(spec, connection).await;
        }
        ask_operator(spec(&connection.cluster(Some(&confirm)).await?.name_any()), &how.launch, connection).await
    }
}

impl How {
    async fn run_here(self, spec: impl FnOnce(&str) -> OperationSpec, connection: &Connection) -> Result<()> {
        let files = Files { paths: self.paths, secrets: self.secrets, cluster: self.cluster };
        let (workspace, _) = Workspace::load(&files, self.state_dir.as_deref(), &connection.namespace)?;
        let spec = spec(&workspace.cluster_name());
        workspace.carry_out(spec, &self.launch).await
    }
}

/// An operation that is not approved here is not left behind for someone to approve by mistake.
async fn ask_operator(spec: OperationSpec, launch: &Launch, connection: &Connection) -> Result<()> {
    let follower = Follower::new(connection, &launch.waiting).await?;
    follower.require_operator().await?;
    let operation = actions::new_operation(spec, Timestamp::now());
    actions::add_operation(&follower.api(), &operation).await?;

    let name = operation.name_any();
    match async { follower.approve(follower.planned(&name).await?, launch).await }.await {
        Ok(approved) => follower.follow(&approved).await,
        Err(error) => {
            if let Err(error) = actions::withdraw_operation(&follower.api(), &name).await {
                output::note(&format!("warning: {}", ichor_engine::describe(&error)));
            }
            Err(error)
        }
    }
}
