//! The operations that people ask for: `ichor machine reboot`, `shutdown` and `restart`, and `ichor shutdown`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use ichor_api::operation::{OperationSpec, OperationType};
use ichor_api::{ResourceExt, TalosMachine, TalosOperation};
use ichor_engine::actions;

use super::Launch;
use super::follow::Follower;
use crate::connection::Connection;
use crate::objects::{Files, Workspace};
use crate::{gitops, output};

#[derive(clap::Args)]
pub(crate) struct OnMachines {
    /// The TalosMachines.
    #[arg(value_name = "NAME", required_unless_present = "node")]
    names: Vec<String>,
    /// Do it from here to the machine at this address, with no operator and no files but the bundle.
    #[arg(long, value_name = "ADDR", group = "here", requires = "secrets", conflicts_with_all = ["names", "cluster"])]
    node: Option<String>,
    /// With --node, each other control plane. They vouch for etcd's quorum, and serve the drain. May be repeated.
    #[arg(long, value_name = "ADDR", requires = "node", conflicts_with = "names")]
    control_plane: Vec<String>,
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
#[command(group = clap::ArgGroup::new("here").conflicts_with("no_wait"))]
struct How {
    /// The cluster [default: that of the machines, or the one that is confirmed].
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Do it from here, with no operator, by these files and folders of objects.
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1.., group = "here")]
    paths: Vec<PathBuf>,
    /// From here, the secrets bundle.
    #[arg(long, value_name = "FILE", requires = "here")]
    secrets: Option<PathBuf>,
    /// From here, where progress is kept [default: .ichor beside the bundle].
    #[arg(long, value_name = "DIR", requires = "here")]
    state_dir: Option<PathBuf>,
    /// From here, call off what an earlier run left unfinished, and do nothing else.
    #[arg(long, requires = "here")]
    abort: bool,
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
        let Self { names, node, control_plane, how } = self;
        let machines = Vec::from_iter(names.into_iter().chain(node.clone()).collect::<BTreeSet<_>>());
        let first = machines.first().cloned().unwrap_or_default();
        let spec = |cluster: &str| OperationSpec { machines, service, ..OperationSpec::new(cluster, r#type) };
        let workspace = match node.zip(how.secrets.as_ref()) {
            Some((node, bundle)) => Some(Workspace::around(&node, &control_plane, bundle, how.state_dir.as_deref())?),
            None => how.workspace(connection)?,
        };
        if let Some(workspace) = workspace {
            return how.run_here(workspace, spec).await;
        }
        let cluster = match &how.cluster {
            Some(name) => connection.cluster(Some(name)).await?.name_any(),
            None => connection.get::<TalosMachine>(&connection.api().await?, &first).await?.spec.cluster_ref.name,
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
        if let Some(workspace) = how.workspace(connection)? {
            return how.run_here(workspace, spec).await;
        }
        ask_operator(spec(&connection.cluster(Some(&confirm)).await?.name_any()), &how.launch, connection).await
    }
}

impl How {
    /// The files, if the work is to be done from them.
    fn workspace(&self, connection: &Connection) -> Result<Option<Workspace>> {
        if self.paths.is_empty() {
            return Ok(None);
        }
        let files = Files { paths: self.paths.clone(), secrets: self.secrets.clone(), cluster: self.cluster.clone() };
        Ok(Some(Workspace::load(&files, self.state_dir.as_deref(), &connection.namespace)?.0))
    }

    async fn run_here(&self, workspace: Workspace, spec: impl FnOnce(&str) -> OperationSpec) -> Result<()> {
        let spec = spec(&workspace.cluster_name());
        match self.abort {
            true => workspace.abort(self.launch.consent, self.launch.waiting.deadline()).await,
            false => workspace.carry_out(spec, &self.launch).await,
        }
    }
}

/// Why an operation was never approved.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(crate) struct NotBegun(pub(crate) anyhow::Error);

pub(crate) async fn ask_operator(spec: OperationSpec, launch: &Launch, connection: &Connection) -> Result<()> {
    let follower = Follower::new(connection, &launch.waiting).await.map_err(NotBegun)?;
    follower.require_operator().await.map_err(NotBegun)?;
    follower.follow(&propose(spec, launch, &follower).await?).await
}

/// An operation that is not approved here is not left behind for someone to approve by mistake.
pub(crate) async fn propose(spec: OperationSpec, launch: &Launch, follower: &Follower) -> Result<TalosOperation> {
    let api = follower.api();
    let name = actions::request_operation(&api, spec).await?;
    let approved = async { follower.approve(follower.planned(&name).await?, launch).await }.await;
    // Its approval is on its way through Git.
    if approved.as_ref().is_err_and(|error| gitops::kept(error).is_some()) {
        return approved;
    }
    if approved.is_err()
        && let Err(error) = actions::withdraw_operation(&api, &name).await
    {
        output::note(&format!("warning: {}", ichor_engine::describe(&error)));
    }
    Ok(approved.map_err(NotBegun)?)
}
