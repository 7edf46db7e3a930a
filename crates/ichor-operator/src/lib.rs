//! The operator: while it is the leader, it watches objects and runs a loop for each cluster, one for upgrades,
//! and one for Cluster API.

mod cluster;
mod leader;
mod metrics;
mod pace;
mod server;
mod supervisor;
mod upgrades;
mod watches;

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use ichor_engine::alertmanager::Silencer;
use ichor_engine::capi;
use ichor_engine::install::{Modules, Presence};
use ichor_plan::integration::Announcer;
use ichor_plan::run::Name;
use ichor_plan::shard::{OPERATOR_LEASE, Shard};
use kube::Client;
use tokio::net::TcpListener;

use crate::leader::Election;
use crate::server::Health;
use crate::supervisor::Supervisor;

/// How often a leader looks at its own Deployment and at the room for it.
const PRESENCE: Duration = Duration::from_secs(5);

/// Who and where this operator is, and what it serves.
pub struct Options {
    /// The namespace of the Lease on which operators elect their leader, of the talosconfig, and of upgrades' hooks.
    pub namespace: String,
    /// This operator's name in that Lease. No two that run at once may share one.
    pub identity: String,
    /// The pod that it runs in, in that namespace.
    pub pod: Option<String>,
    /// What it serves.
    pub modules: Modules,
    /// Which namespaces, and which of the clusters in them.
    pub shard: Shard,
    /// The Secret with the talosconfig that upgrades are made with.
    pub talosconfig_secret: String,
    /// Where upgrades hold their silences.
    pub silencer: Silencer,
    /// Whom upgrades tell of their starts.
    pub announcer: Option<Announcer>,
    /// If given, only the TalosConfigs with this value in their watch-filter label are served.
    pub watch_filter: Option<String>,
}

impl Options {
    fn own_pod(&self) -> Option<Name> {
        self.pod.clone().map(|name| Name { namespace: self.namespace.clone(), name })
    }
}

/// What the holder of one Lease does.
#[derive(Clone, Copy)]
struct Office<'a> {
    lease: &'a str,
    modules: Modules,
    /// Whether it looks after the operator's own Deployment.
    has_presence: bool,
}

/// Runs until `shutdown` completes, and serves its metrics and health on `listener`. The client must not retry by itself.
///
/// Work is dropped wherever it stands. That is safe, because the loop is built to die at any line.
pub async fn run(client: Client, options: Options, listener: Option<TcpListener>, shutdown: impl Future<Output = ()>) {
    let (health, shutdown) = (Arc::new(Health::default()), futures::FutureExt::shared(shutdown));
    let terms = offices(&options).into_iter().map(|office| hold(&client, &options, office, &health, shutdown.clone()));
    let serve = async {
        if let Some(listener) = listener {
            server::serve(listener, health.clone()).await;
        }
        pending::<Infallible>().await
    };
    tokio::select! {
        _ = futures::future::join_all(terms) => {}
        never = serve => match never {},
    }
}

/// Only clusters come in shards. The other modules have one leader among the operators of all shards.
fn offices(Options { shard, modules, .. }: &Options) -> Vec<Office<'_>> {
    let own = Office { lease: &shard.lease, modules: *modules, has_presence: true };
    if shard.lease == OPERATOR_LEASE || !(modules.upgrades || modules.cluster_api) {
        return vec![own];
    }
    let shared =
        Office { lease: OPERATOR_LEASE, modules: Modules { clusters: false, ..*modules }, has_presence: false };
    vec![Office { modules: Modules::default(), ..own }, shared]
}

/// Leads whenever it can. A leader that has lost its Lease stops all work, and stands for election again.
async fn hold(
    client: &Client,
    options: &Options,
    office: Office<'_>,
    health: &Arc<Health>,
    shutdown: impl Future<Output = ()>,
) {
    let mut election = Election::new(client.clone(), office.lease, options);
    let (mut shutdown, Modules { clusters, upgrades, cluster_api }) = (std::pin::pin!(shutdown), office.modules);
    let scopes = options.shard.scopes();
    loop {
        tokio::select! {
            () = election.win(|| health.set_ready()) => {}
            () = &mut shutdown => break,
        }
        let mut supervisor = Supervisor::new(client.clone(), options, health.clone());
        let lost = tokio::select! {
            // In this order, so that after a pause of the whole process no work comes before the deadline is seen.
            biased;
            lost = election.keep() => Some(lost),
            () = &mut shutdown => None,
            never = supervisor.run(), if clusters => match never {},
            never = capi::serve(client.clone(), &scopes, options.watch_filter.as_deref()), if cluster_api => match never {},
            never = upgrades::run(client.clone(), options, &health.metrics), if upgrades => match never {},
            never = be_present(client, options), if office.has_presence => match never {},
        };
        supervisor.stop().await;
        if upgrades {
            health.metrics.forget_upgrades();
        }
        match lost {
            Some(lost) => tracing::warn!("stopped all work: {lost}"),
            None => break,
        }
    }
    election.resign().await;
}

async fn be_present(client: &Client, options: &Options) -> Infallible {
    let mut presence = Presence::new(client.clone(), &options.namespace, options.pod.clone());
    loop {
        presence.pass().await.unwrap_or_else(|error| error.log());
        tokio::time::sleep(PRESENCE).await;
    }
}
