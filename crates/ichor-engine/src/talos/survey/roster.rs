//! The machines that a cluster names. No one source has them all: discovery is often off, etcd knows only control
//! planes, and Kubernetes may be down.

use std::time::Duration;

use futures::{future, join};
use ichor_api::TalosMachine;
use ichor_api::cluster::Endpoint;
use ichor_api::machine::{ApprovalState, Role, host_of};
use talos_client::Node;
use tokio::time::timeout;

use super::Search;
use super::visit::Visit;
use crate::error::describe;
use crate::kubernetes::{self, KubeStore};

const KUBERNETES_DEADLINE: Duration = Duration::from_secs(15);
const CONTROL_PLANE_LABEL: &str = "node-role.kubernetes.io/control-plane";

/// A machine as the cluster names it.
pub(super) struct Named {
    pub(super) name: String,
    /// The likeliest first.
    pub(super) hosts: Vec<String>,
    pub(super) role: Option<Role>,
}

#[derive(Default)]
pub(super) struct Roster {
    pub(super) machines: Vec<Named>,
    /// The cluster's `TalosMachine`s that are not approved, if it holds its own objects.
    pub(super) unapproved: Vec<TalosMachine>,
    pub(super) asked_a_control_plane: bool,
    /// Why machines may be missing.
    pub(super) gap: Option<String>,
}

impl Roster {
    pub(super) async fn ask(informants: &[&Visit], search: &Search<'_>) -> Self {
        let mut control_planes: Vec<_> = informants.iter().copied().filter(|it| it.is_control_plane()).collect();
        control_planes.retain(|it| it.live().is_some_and(ichor_plan::Configured::runs_etcd));
        let (kubernetes, etcd, discovered) = join!(
            first_answer(&control_planes, |visit, node| in_kubernetes(visit, node, search)),
            first_answer(&control_planes, |_, node| in_etcd(node)),
            future::join_all(informants.iter().filter_map(|visit| visit.node.as_ref()).map(in_discovery)),
        );

        let mut roster = Self { asked_a_control_plane: !control_planes.is_empty(), ..Self::default() };
        let discovered: Vec<_> = discovered.into_iter().flatten().collect();
        let nodes = match kubernetes {
            Ok((nodes, unapproved)) => {
                roster.unapproved = unapproved;
                nodes
            }
            Err(why) => {
                let advice = "give each that is missing with --node";
                roster.gap =
                    Some(format!("machines may be missing, since the Nodes were not listed ({why}); {advice}"));
                Vec::new()
            }
        };
        nodes.into_iter().chain(etcd.unwrap_or_default()).chain(discovered).for_each(|named| roster.add(named));
        roster
    }

    /// etcd names a machine by its host name, which its Node's name need not be.
    fn add(&mut self, named: Named) {
        let by_name = self.machines.iter().position(|it| it.name == named.name);
        let by_address =
            || self.machines.iter().position(|it| it.hosts.first().is_some_and(|it| named.hosts.contains(it)));
        let Some(known) = by_name.or_else(by_address).and_then(|index| self.machines.get_mut(index)) else {
            return self.machines.push(named);
        };
        let further: Vec<_> = named.hosts.into_iter().filter(|host| !known.hosts.contains(host)).collect();
        known.hosts.extend(further);
        // A Node's label is the weakest word on it.
        known.role = named.role.or(known.role);
    }
}

async fn first_answer<'a, T, F: Future<Output = Result<T, String>>>(
    control_planes: &[&'a Visit],
    ask: impl Fn(&'a Visit, &'a Node) -> F,
) -> Result<T, String> {
    let asked: Vec<_> = control_planes.iter().filter_map(|it| Some(Box::pin(ask(it, it.node.as_ref()?)))).collect();
    if asked.is_empty() {
        return Err("no control plane with a running etcd was read".into());
    }
    future::select_ok(asked).await.map(|(answer, _)| answer)
}

fn role(is_control_plane: bool) -> Option<Role> {
    Some(if is_control_plane { Role::ControlPlane } else { Role::Worker })
}

async fn in_discovery(node: &Node) -> Vec<Named> {
    let named = |it: talos_client::Member| Named {
        hosts: it.addresses.iter().map(ToString::to_string).collect(),
        role: role(it.is_control_plane),
        name: it.node_name,
    };
    node.members().await.unwrap_or_default().into_iter().map(named).collect()
}

async fn in_etcd(node: &Node) -> Result<Vec<Named>, String> {
    let named = |it: talos_client::EtcdMember| {
        let hosts: Vec<_> = it.addresses.iter().map(ToString::to_string).collect();
        let name = Some(it.hostname).filter(|name| !name.is_empty()).or_else(|| hosts.first().cloned())?;
        Some(Named { name, hosts, role: role(true) })
    };
    Ok(node.etcd_members().await.map_err(|error| describe(&error))?.into_iter().filter_map(named).collect())
}

/// Asks the control plane's own API server, since the cluster's endpoint may not be reachable from here.
async fn in_kubernetes(
    visit: &Visit,
    node: &Node,
    search: &Search<'_>,
) -> Result<(Vec<Named>, Vec<TalosMachine>), String> {
    let kubeconfig = node.kubeconfig().await.map_err(|error| describe(&error))?;
    let read = async {
        let client = kubernetes::client_from(&kubeconfig, &Endpoint::at(host_of(&visit.endpoint)).url()).await?;
        let nodes = kubernetes::nodes(&client).await?;
        let mut machines = match KubeStore::new(client, search.namespace, search.cluster).members().await {
            Err(error) if error.has_code(404) => Vec::new(),
            members => members?.0,
        };
        machines.retain(|machine| machine.spec.approval_state != ApprovalState::Approved);
        Ok::<_, crate::Error>((nodes, machines))
    };
    let read = timeout(KUBERNETES_DEADLINE, read).await.map_err(|_| "Kubernetes did not answer in time")?;
    let (nodes, unapproved) = read.map_err(|error| describe(&error))?;
    let named = |(name, node): (String, ichor_plan::NodeView)| Named {
        name,
        role: role(node.labels.contains_key(CONTROL_PLANE_LABEL)),
        hosts: node.address.into_iter().collect(),
    };
    Ok((nodes.into_iter().map(named).collect(), unapproved))
}
