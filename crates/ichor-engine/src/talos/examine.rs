//! Reads a cluster for a person who wants to know what is wrong with it. Nothing here changes a machine.

use std::collections::BTreeMap;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future, stream};
use ichor_api::machine::ApprovalState;
use ichor_api::{ResourceExt, TalosMachine};
use ichor_plan::doctor::Examination;
use ichor_plan::run::EtcdView;
use ichor_plan::{Contact, Inputs};
use jiff::{SignedDuration, Timestamp};
use kube::Client;
use serde_json::Value;
use talos_client::{Credentials, Node};
use talos_config::{Config, SecretsBundle};

use super::read::{self, Unreadable};
use crate::error::describe;
use crate::kubernetes::{self, admin_client};
use crate::{Access, Error, kube_proxy};

const AT_ONCE: usize = 64;

/// A machine that has shown the cluster's certificate and its own identity.
pub struct Visited {
    node: Node,
    /// The config that it runs.
    pub config: Config,
}

impl Visited {
    /// Connects to an approved machine. The error holds no secret.
    pub async fn open(bundle: &SecretsBundle, machine: &TalosMachine) -> Result<Self, String> {
        if machine.spec.approval_state != ApprovalState::Approved {
            return Err(format!("it is {}, and is shown no credentials", machine.spec.approval_state));
        }
        let credentials = Access::from(bundle).credentials().map_err(|error| describe(&error))?;
        let open = async {
            let node = Node::connect(machine.address(), &credentials).await?;
            let found = read::identity(&node).await?;
            let pinned = machine.status.as_ref().and_then(|status| status.identity.as_ref());
            if machine.spec.identity.as_ref().or(pinned).is_some_and(|it| !ichor_plan::is_same_machine(it, &found)) {
                return Err(Unreadable(format!("another machine answers at {}: {found}", machine.address())));
            }
            let config = Config::parse_lenient(&node.active_config().await?);
            Ok(Self { node, config: config.map_err(|error| Unreadable(format!("reading its config: {error}")))? })
        };
        open.await.map_err(|Unreadable(why)| why)
    }

    /// The names of its services.
    pub async fn services(&self) -> Result<Vec<String>, String> {
        Ok(self.node.services().await.map_err(|error| describe(&error))?.into_iter().map(|it| it.id).collect())
    }

    /// A service's log in runs of whole lines, with any secrets that the service wrote.
    pub async fn logs(
        &self,
        service: &str,
        tail: Option<u32>,
        follow: bool,
    ) -> Result<BoxStream<'static, Result<String, String>>, String> {
        let lines = self.node.logs(service, tail, follow).await.map_err(|error| describe(&error))?;
        Ok(lines.map_err(|error| describe(&error)).boxed())
    }

    /// The Kubernetes objects that it renders from its config.
    pub async fn manifests(&self) -> Result<Vec<Value>, String> {
        self.node.manifests().await.map_err(|error| describe(&error))
    }
}

/// Looks once at every approved machine, at etcd, and at the cluster's Kubernetes API.
pub async fn examine(inputs: &Inputs, bundle: &SecretsBundle) -> Result<Examination, Error> {
    let access = Access::from(bundle);
    let credentials = &access.credentials()?;
    let approved = inputs.machines.iter().filter(|machine| machine.spec.approval_state == ApprovalState::Approved);
    let looks = approved.map(|machine| async move { (machine, look(machine.address(), credentials).await) });
    let looks = stream::iter(Vec::from_iter(looks));
    let (mut seen, mut members) = (Examination::default(), BTreeMap::new());
    for (machine, (contact, skew)) in looks.buffered(AT_ONCE).collect::<Vec<_>>().await {
        if matches!(&contact, Contact::Configured(live) if live.services.iter().any(|it| it.id == "etcd" && it.running))
        {
            members.insert(machine.name_any(), machine.address().to_owned());
        }
        seen.skews.extend(skew.map(|skew| (machine.name_any(), skew)));
        seen.machines.insert(machine.name_any(), contact);
    }
    let servers = inputs.machines.iter().filter(|it| members.contains_key(&it.name_any()));
    let servers: Vec<_> = servers.map(TalosMachine::api_server).collect();
    if let Ok((client, _)) = first_api_server(bundle, servers.into_iter()).await {
        seen.nodes = kubernetes::nodes(&client).await.ok();
        seen.has_kube_proxy = kube_proxy::exists(&client).await.ok();
    }
    seen.etcd = super::etcd::survey(&access, members).await;
    Ok(seen)
}

/// What each of these control planes says of etcd, by name, for those that answer.
pub async fn etcd_views(bundle: &SecretsBundle, control_planes: &[&TalosMachine]) -> BTreeMap<String, EtcdView> {
    let approved = control_planes.iter().filter(|machine| machine.spec.approval_state == ApprovalState::Approved);
    let endpoints = approved.map(|machine| (machine.name_any(), machine.address().to_owned())).collect();
    super::etcd::survey(&Access::from(bundle), endpoints).await
}

/// An administrator of the first of these servers to answer, and its URL.
pub async fn first_api_server(
    bundle: &SecretsBundle,
    servers: impl Iterator<Item = String>,
) -> Result<(Client, String), String> {
    let attempt = |server: String| async move {
        let client = admin_client(bundle, &server).await?;
        kubernetes::call(format!("connecting to {server}"), client.apiserver_version()).await?;
        Ok::<_, Error>((client, server))
    };
    let attempts: Vec<_> = servers.map(|server| Box::pin(attempt(server))).collect();
    if attempts.is_empty() {
        return Err("the cluster has no control plane".into());
    }
    future::select_ok(attempts).await.map(|(first, _)| first).map_err(|error| describe(&error))
}

/// Looks once at what answers at each of these addresses.
pub async fn contacts(
    access: &Access,
    addresses: impl IntoIterator<Item = String>,
) -> Result<BTreeMap<String, Contact>, Error> {
    let credentials = &access.credentials()?;
    let look = async |address: String| {
        let (contact, _) = look(&address, credentials).await;
        (address, contact)
    };
    Ok(stream::iter(Vec::from_iter(addresses.into_iter().map(look))).buffered(AT_ONCE).collect().await)
}

async fn look(address: &str, credentials: &Credentials) -> (Contact, Option<SignedDuration>) {
    let read = async {
        Ok(match talos_client::probe(address, Some(credentials)).await? {
            talos_client::Contact::Configured(node) => {
                let clock = node.clock().await.ok().and_then(|clock| Timestamp::try_from(clock).ok());
                let skew = clock.map(|clock| clock.duration_since(Timestamp::now()));
                (read::configured(&node).await?, skew)
            }
            talos_client::Contact::Maintenance(node) => (read::blank(&node).await?, None),
            talos_client::Contact::Foreign => (Contact::Foreign, None),
        })
    };
    read.await.unwrap_or_else(|Unreadable(why)| (Contact::Unreachable(why), None))
}
