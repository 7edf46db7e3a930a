//! The cluster's Nodes as the engine's machines, and the TalosClusters that manage some of them.

use std::collections::BTreeMap;

use ichor_api::machine::host_of;
use ichor_api::operation::{OperationPlan, OperationType, Phase, Software};
use ichor_api::patch::LabelMatcher;
use ichor_api::tuppr::{TalosUpgrade, Upgrade};
use ichor_api::{ResourceExt, TalosCluster, TalosMachine, TalosOperation, TalosStorage};
use talos_config::Version;

use super::Inputs;
use super::course::Entry;
use super::wish::Hold;
use crate::machine::identity::is_same_machine;
use crate::observed::{Contact, Kubernetes, NodeView, Observed};
use crate::run::{Fleet, Member, Sight, StoragePolicy};
use crate::storage::{self, Storage};

/// What is known of a Node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeFacts {
    /// Its name.
    pub name: String,
    /// Whether it is a control plane.
    pub is_control_plane: bool,
    /// The Talos that it runs, if it is watched and answers.
    pub talos_version: Option<Version>,
    /// The release of its kubelet.
    pub kubernetes_version: Option<Version>,
    /// The release that each object wants it at, by place in [`Inputs::upgrades`].
    pub targets: BTreeMap<usize, Version>,
}

/// The addresses of the Nodes to watch, by name: those that an object may upgrade, and every control plane.
pub fn endpoints(upgrades: &[Upgrade], kubernetes: &Kubernetes) -> BTreeMap<String, String> {
    let mut endpoints = BTreeMap::new();
    for upgrade in upgrades {
        let selection = if let Upgrade::Talos(object) = upgrade { Some(Selection::of(object)) } else { None };
        for (name, node) in &kubernetes.nodes {
            if node.claims_control_plane() || selection.as_ref().is_none_or(|it| it.holds(name, node)) {
                endpoints.extend(node.address.clone().map(|address| (name.clone(), address)));
            }
        }
    }
    endpoints
}

/// The Nodes of a TalosUpgrade.
pub(super) struct Selection<'a> {
    object: &'a TalosUpgrade,
    pub(super) matcher: Result<LabelMatcher, String>,
}

impl<'a> Selection<'a> {
    pub(super) fn of(object: &'a TalosUpgrade) -> Self {
        Self { object, matcher: LabelMatcher::new(&object.spec.node_selector.clone().unwrap_or_default()) }
    }

    /// A node in mid-upgrade stays among them, whatever becomes of its labels or the selector.
    pub(super) fn holds(&self, name: &str, node: &NodeView) -> bool {
        self.matcher.as_ref().is_ok_and(|matcher| matcher.matches(&node.labels))
            || self.object.status.as_ref().is_some_and(|status| status.current_targets.contains_key(name))
    }
}

pub(super) struct Nodes<'a> {
    pub(super) fleet: Fleet<'a>,
    owners: BTreeMap<&'a str, Owner<'a>>,
}

impl<'a> Nodes<'a> {
    pub(super) fn new(inputs: &'a Inputs, observed: &'a Observed) -> Self {
        let kubernetes = observed.kubernetes.as_ref();
        let views = kubernetes.into_iter().flat_map(|kubernetes| &kubernetes.nodes);
        let members: BTreeMap<_, _> =
            views.map(|(name, node)| (name.as_str(), member(name, node, observed.machines.get(name)))).collect();
        let owners = members.values().filter_map(|it| Some((it.name, Owner::of(it, inputs)?))).collect();
        Self { fleet: Fleet { members, kubernetes, answers: &observed.answers }, owners }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (&Member<'a>, &'a NodeView)> {
        self.fleet.members.values().filter_map(|member| Some((member, member.node?.1)))
    }

    pub(super) fn owner(&self, member: &Member) -> Option<&Owner<'a>> {
        self.owners.get(member.name)
    }

    /// That of the clusters that manage these Nodes.
    pub(super) fn storage(&self, inputs: &Inputs) -> StoragePolicy {
        let is_of_an_owner = |it: &&TalosStorage| {
            let named = (&it.metadata.namespace, Some(&it.spec.cluster_ref.name));
            self.owners
                .values()
                .any(|Owner { cluster, .. }| (&cluster.metadata.namespace, cluster.metadata.name.as_ref()) == named)
        };
        let storages: Vec<_> = inputs.storages.iter().filter(is_of_an_owner).map(Storage::new).collect();
        storage::policy(&storages, &Vec::from_iter(self.owners.iter().map(|(node, owner)| (*node, owner.machine))))
    }

    pub(super) fn facts(&self, entries: &[Entry]) -> Vec<NodeFacts> {
        let facts = |(member, node): (&Member, &NodeView)| {
            let target = |(index, entry): (_, &Entry)| Some((index, entry.wish.targets.get(member.name)?.clone()));
            NodeFacts {
                name: member.name.to_owned(),
                is_control_plane: member.is_control_plane(),
                talos_version: member.live().map(|live| live.hardware.talos_version.clone()),
                kubernetes_version: node.kubelet_version.clone(),
                targets: entries.iter().enumerate().filter_map(target).collect(),
            }
        };
        self.all().map(facts).collect()
    }
}

fn member<'a>(name: &'a str, node: &'a NodeView, contact: Option<&'a Contact>) -> Member<'a> {
    let sight = match contact {
        _ if node.address.is_none() => Sight::Absent("its Node has no address".into()),
        None => Sight::NotYet,
        // An address can pass to another machine, and a kubelet can claim any.
        Some(Contact::Configured(live)) => match live.node_name.as_deref() {
            Some(found) if found == name => Sight::Live(live),
            Some(found) => Sight::Absent(format!("{found} answers at its address")),
            None => Sight::Absent("the machine at its address has no Node name yet".into()),
        },
        Some(Contact::Unreachable(why)) => Sight::Absent(why.clone()),
        Some(Contact::Foreign) => Sight::Absent("the machine at its address does not take the talosconfig".into()),
        Some(Contact::Blank(_)) => Sight::Absent("the machine at its address is in maintenance mode".into()),
    };
    Member {
        name,
        endpoint: node.address.clone().unwrap_or_default(),
        claims_control_plane: node.claims_control_plane(),
        sight,
        node: Some((name, node)),
        render: None,
        node_name: Some(name),
        standing: Default::default(),
    }
}

/// The objects by which Ichor manages a Node.
pub(super) struct Owner<'a> {
    cluster: &'a TalosCluster,
    pub(super) machine: &'a TalosMachine,
    /// The cluster's upgrade that is not over.
    operation: Option<&'a TalosOperation>,
}

impl<'a> Owner<'a> {
    fn of(member: &Member, inputs: &'a Inputs) -> Option<Self> {
        let is_it = |machine: &&TalosMachine| {
            let Some(status) = &machine.status else { return false };
            let identities = status.identity.as_ref().zip(member.live().map(|live| &live.hardware.identity));
            identities.is_some_and(|(pinned, found)| is_same_machine(pinned, found))
                || status.node_name.as_deref() == Some(member.name) && host_of(machine.address()) == member.endpoint
        };
        inputs.machines.iter().filter(is_it).find_map(|machine| {
            let (namespace, name) = (&machine.metadata.namespace, &machine.spec.cluster_ref.name);
            let mut clusters = inputs.clusters.iter();
            let cluster = clusters.find(|it| it.metadata.namespace == *namespace && it.name_any() == *name)?;
            let operation = inputs.operations.iter().find(|it| {
                (&it.metadata.namespace, &it.spec.cluster_ref.name) == (namespace, name)
                    && it.spec.r#type == OperationType::Upgrade
                    && it.status.as_ref().is_some_and(|status| !status.phase.is_over())
            });
            Some(Self { cluster, machine, operation })
        })
    }

    fn name(&self) -> String {
        format!("TalosCluster {}/{}", self.cluster.namespace().unwrap_or_default(), self.cluster.name_any())
    }

    fn wants(&self, software: Software) -> &str {
        let (own, cluster) = (&self.machine.spec, &self.cluster.spec);
        match software {
            Software::Talos => own.talos_version.as_ref().unwrap_or(&cluster.talos_version),
            Software::Kubernetes => own.kubernetes_version.as_ref().unwrap_or(&cluster.kubernetes_version),
        }
    }

    pub(super) fn agrees_on(&self, software: Software, version: &Version) -> bool {
        self.wants(software).parse().as_ref() == Ok(version)
    }

    /// The operation's plan, unless it was made for what the cluster wanted before.
    fn plan(&self, software: Software) -> Option<&'a OperationPlan> {
        let plan = self.operation?.plan()?;
        let end = if software == Software::Talos { &plan.talos_version } else { &plan.kubernetes_version };
        self.agrees_on(software, &end.as_ref()?.parse().ok()?).then_some(plan)
    }

    pub(super) fn installer(&self) -> Result<String, String> {
        let mut machines = self.plan(Software::Talos).into_iter().flat_map(|plan| &plan.machines);
        let installer = machines.find(|it| it.name == self.machine.name_any()).and_then(|it| it.installer.clone());
        installer.ok_or_else(|| format!("{} manages it, and has planned no upgrade for it yet", self.name()))
    }

    /// Why the Node may not be taken to this version just now.
    pub(super) fn objection(&self, software: Software, version: &Version, node: &str) -> Option<Hold> {
        let (cluster, wanted) = (self.name(), self.wants(software));
        let hops = self.plan(software).map_or(0, |plan| plan.hops.iter().filter(|hop| hop.of == software).count());
        let operation = self.operation.map(ResourceExt::name_any).unwrap_or_default();
        if !self.agrees_on(software, version) {
            let message = format!("{cluster} manages {node} and wants {software} {wanted}, not {version}");
            Some(Hold::stall("VersionOwnedByCluster", message))
        } else if self.cluster.spec.suspend {
            Some(Hold::wait("ClusterSuspended", format!("{cluster} manages {node}, and is suspended")))
        } else if self.operation.is_some_and(|it| it.is_under_way()) {
            Some(Hold::wait("WaitingForOtherUpgrade", format!("waiting for TalosOperation {operation} to end")))
        } else if self.operation.is_some_and(|it| it.phase() == Phase::Failed) {
            let message = format!("TalosOperation {operation} has failed: ichor operation resume|abort {operation}");
            Some(Hold::stall("WaitingForOtherUpgrade", message))
        } else if hops > 1 {
            let message =
                format!("{cluster} needs {hops} hops to {software} {wanted}: approve TalosOperation {operation}");
            Some(Hold::stall("SeveralHops", message))
        } else {
            None
        }
    }
}
