//! The operator: while it is the leader, it watches objects and runs a loop for each cluster, one for upgrades,
//! and one for Cluster API.

mod cluster;
mod leader;
mod metrics;
mod pace;
mod server;
mod supervisor;
mod upgrades;

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;

use ichor_engine::alertmanager::Silencer;
use ichor_engine::capi;
use ichor_engine::install::Modules;
use ichor_plan::integration::Announcer;
use ichor_plan::run::Name;
use kube::Client;
use tokio::net::TcpListener;

pub use crate::leader::LeadershipLost;
use crate::server::Health;

/// Who and where this operator is, and what it serves.
#[derive(Clone, Debug)]
pub struct Options {
    /// The namespace of the Lease on which operators elect their leader, of the talosconfig, and of upgrades' hooks.
    pub namespace: String,
    /// This operator's name in that Lease. No two that run at once may share one.
    pub identity: String,
    /// The pod that it runs in, in that namespace.
    pub pod: Option<String>,
    /// What it serves.
    pub modules: Modules,
    /// The Secret with the talosconfig that upgrades are made with.
    pub talosconfig_secret: String,
    /// If given, only the TalosConfigs with this value in their watch-filter label are served.
    pub watch_filter: Option<String>,
}

impl Options {
    fn own_pod(&self) -> Option<Name> {
        self.pod.clone().map(|name| Name { namespace: self.namespace.clone(), name })
    }
}

/// Runs until `shutdown` completes, or until this operator can no longer be sure that it leads. It serves its metrics
/// and health on `listener`. The client must not retry by itself.
///
/// Work is dropped wherever it stands. That is safe, because the loop is built to die at any line.
pub async fn run(
    client: Client,
    options: Options,
    silencer: Silencer,
    announcer: Option<Announcer>,
    listener: Option<TcpListener>,
    shutdown: impl Future<Output = ()>,
) -> Result<(), LeadershipLost> {
    let health = Arc::new(Health::default());
    let mut election = leader::Election::new(client.clone(), &options);
    let mut supervisor = supervisor::Supervisor::new(client.clone(), options.own_pod(), health.clone());
    let lead = async {
        election.win(|| health.set_ready()).await;
        let Modules { clusters, upgrades, cluster_api } = options.modules;
        tokio::select! {
            lost = election.keep() => lost,
            never = supervisor.run(), if clusters => match never {},
            never = capi::serve(client.clone(), options.watch_filter.as_deref()), if cluster_api => match never {},
            never = upgrades::run(client, &options, silencer, announcer, &health.metrics), if upgrades => match never {},
        }
    };
    let serve = async {
        if let Some(listener) = listener {
            server::serve(listener, health.clone()).await;
        }
        pending::<Infallible>().await
    };
    let result = tokio::select! {
        lost = lead => Err(lost),
        never = serve => match never {},
        () = shutdown => Ok(()),
    };
    supervisor.stop().await;
    if result.is_ok() {
        election.resign().await;
    }
    result
}
