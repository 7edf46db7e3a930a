//! The Kubernetes API of a managed cluster, reached with credentials minted from its bundle.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{FutureExt, future, try_join};
use ichor_plan::{Kubernetes, NodeView};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, ResourceExt};
use talos_config::SecretsBundle;
use tokio::time::{Instant, timeout};

use super::{LeaseHolder, call};
use crate::drivers::ManagedCluster;
use crate::error::{Error, describe};

const LOCK: &str = "ichor-lock";

/// Longer than a step can take with every call at its deadline, so that the lock never changes hands in mid-step.
const LOCK_DURATION: Duration = Duration::from_secs(300);

const CONNECT_DEADLINE: Duration = Duration::from_secs(3);
const READ_DEADLINE: Duration = Duration::from_secs(10);
const CLIENT_LIFETIME: SignedDuration = SignedDuration::from_hours(1);

/// A client that is an administrator, for an hour, of the cluster at `server`. Nothing is dialled yet.
pub async fn admin_client(bundle: &SecretsBundle, server: &str) -> Result<Client, Error> {
    let issued = bundle.kubernetes_admin(crate::talos::validity(CLIENT_LIFETIME)).map_err(Error::credentials)?;
    let kubeconfig = Kubeconfig::from_yaml(&issued.kubeconfig("managed", server)).map_err(Error::credentials)?;
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    let mut config = config.map_err(Error::credentials)?;
    (config.connect_timeout, config.default_retry) = (Some(CONNECT_DEADLINE), false);
    // The Talos API is dialled directly too, and a proxy meant for the workstation's other traffic has no way to nodes.
    config.proxy_url = None;
    Client::try_from(config).map_err(Error::credentials)
}

/// Reads Nodes and holds the cluster lock.
pub struct KubeCluster {
    connection: Option<Connection>,
    lock: LeaseHolder,
}

struct Connection {
    client: Client,
    bundle: String,
    server: String,
    opened: Instant,
}

impl KubeCluster {
    /// `holder` names us in the cluster lock. It is built from names, which outlive a restart and a restore.
    pub fn new(holder: String) -> Self {
        Self { connection: None, lock: LeaseHolder::new(LOCK, holder, LOCK_DURATION) }
    }

    fn client(&self) -> Option<Client> {
        self.connection.as_ref().map(|connection| connection.client.clone())
    }

    async fn read(&mut self) -> Option<Kubernetes> {
        let client = self.client()?;
        let locks = Api::namespaced(client.clone(), "kube-system");
        let read = async { try_join!(nodes(&client), self.lock.refresh(&locks)) };
        match timeout(READ_DEADLINE, read).await {
            Ok(Ok((nodes, lock_held_by))) => return Some(Kubernetes { nodes, lock_held_by }),
            Ok(Err(error)) => tracing::debug!("{}", describe(&error)),
            Err(_) => tracing::debug!("the cluster's Kubernetes API did not answer in time"),
        }
        self.connection = None;
        None
    }
}

impl ManagedCluster for KubeCluster {
    async fn observe(&mut self, bundle: &SecretsBundle, servers: &[String]) -> Option<Kubernetes> {
        self.connection.take_if(|open| {
            let is_old = open.opened.elapsed() > CLIENT_LIFETIME.unsigned_abs() / 2;
            is_old || !servers.contains(&open.server) || open.bundle != bundle.to_yaml()
        });
        if let Some(view) = self.read().await {
            return Some(view);
        }
        let attempts: Vec<_> = servers.iter().map(|server| connect(bundle, server).boxed()).collect();
        if !attempts.is_empty() {
            let first = timeout(CONNECT_DEADLINE * 2, future::select_ok(attempts)).await;
            self.connection = first.ok().and_then(Result::ok).map(|(connection, _)| connection);
        }
        self.read().await
    }

    async fn hold_lock(&mut self, wanted: bool) -> Result<(), Error> {
        let Some(client) = self.client() else { return Ok(()) };
        let locks = Api::namespaced(client, "kube-system");
        if wanted { self.lock.take(&locks).await } else { self.lock.release(&locks).await }
    }
}

async fn connect(bundle: &SecretsBundle, server: &str) -> Result<Connection, Error> {
    let client = admin_client(bundle, server).await?;
    call(format!("connecting to {server}"), client.apiserver_version()).await?;
    Ok(Connection { client, bundle: bundle.to_yaml(), server: server.to_owned(), opened: Instant::now() })
}

async fn nodes(client: &Client) -> Result<BTreeMap<String, NodeView>, Error> {
    let (nodes, leases) =
        (Api::<Node>::all(client.clone()), Api::<Lease>::namespaced(client.clone(), "kube-node-lease"));
    let all = ListParams::default();
    let (nodes, leases) =
        try_join!(call("listing Nodes", nodes.list(&all)), call("listing Node leases", leases.list(&all)))?;

    let renewal = |lease: Lease| {
        let renewed = lease.spec.as_ref()?.renew_time.as_ref()?.0;
        Some((lease.name_any(), Timestamp::from_microsecond(renewed.as_microsecond()).ok()?))
    };
    let renewals: BTreeMap<_, _> = leases.into_iter().filter_map(renewal).collect();
    let view = |node: Node| {
        let name = node.name_any();
        let conditions = node.status.and_then(|status| status.conditions).unwrap_or_default();
        let ready = conditions.into_iter().find(|condition| condition.type_ == "Ready").unwrap_or_default();
        let lacks_network = ready.message.is_some_and(|message| message.contains("NetworkReady=false"));
        let lease_renewed = renewals.get(&name).copied();
        (name, NodeView { ready: ready.status == "True", lacks_network, lease_renewed })
    };
    Ok(nodes.into_iter().map(view).collect())
}
