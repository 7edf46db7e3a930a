//! Where Longhorn keeps its replicas, and which nodes it can therefore do without.

use std::collections::{BTreeMap, BTreeSet};

use crate::run::Name;

/// All of Longhorn that matters. It is empty if Longhorn is not installed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Longhorn {
    /// By the name of the Kubernetes Node.
    pub nodes: BTreeMap<String, LonghornNode>,
    /// By name.
    pub volumes: BTreeMap<String, LonghornVolume>,
}

/// Longhorn's own object for a node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LonghornNode {
    /// The object.
    pub name: Name,
    /// The version that was read.
    pub resource_version: String,
    /// Its annotations.
    pub annotations: BTreeMap<String, String>,
    /// Its `spec.allowScheduling`.
    pub allows_scheduling: bool,
    /// Its `spec.evictionRequested`.
    pub is_evicting: bool,
    /// Whether its Ready condition is true.
    pub is_ready: bool,
    /// Whether it is uncordoned, and has a disk that takes replicas.
    pub has_room: bool,
    /// Its tags.
    pub tags: BTreeSet<String>,
}

/// A volume and its replicas.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LonghornVolume {
    /// How many replicas it is to have.
    pub wanted: usize,
    /// Whether it is attached.
    pub is_attached: bool,
    /// Whether two of its replicas may be on one node.
    pub shares_nodes: bool,
    /// Whether its data locality is `strict-local`.
    pub is_pinned: bool,
    /// The tags that a node must have to hold it.
    pub tags: BTreeSet<String>,
    /// Those that have a node.
    pub replicas: Vec<Replica>,
}

/// One copy of a volume.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Replica {
    /// The node that has it.
    pub node: String,
    /// Whether it has been whole, and has not failed since.
    pub is_healthy: bool,
    /// Whether its process runs.
    pub is_running: bool,
}

impl Longhorn {
    /// Why these nodes may not be down together for a while.
    pub(super) fn why_needed(&self, nodes: &BTreeSet<&str>, tolerates_single_replicas: bool) -> Option<String> {
        self.volumes.iter().find_map(|(name, volume)| {
            let here = &volume.replicas.iter().find(|it| it.is_healthy && nodes.contains(&*it.node))?.node;
            let has_copy = self.copies_outside(volume, nodes).next().is_some();
            let rebuilding = volume.replicas.iter().find(|it| it.is_running && !it.is_healthy);
            match rebuilding {
                Some(Replica { node, .. }) => Some(format!("Longhorn is rebuilding volume {name} on {node}")),
                None if has_copy || volume.wanted == 1 && tolerates_single_replicas => None,
                None if volume.wanted == 1 => Some(format!(
                    "Longhorn volume {name} has its one replica on {here}; give it another, or set longhorn.tolerateSingleReplicas"
                )),
                None => Some(format!("Longhorn volume {name} has no healthy replica but that on {here}")),
            }
        })
    }

    /// Why Longhorn would never be done with moving the replicas off these nodes. Room on disks is not counted.
    pub(super) fn why_not_emptied(&self, nodes: &BTreeSet<&str>) -> Option<String> {
        self.volumes.iter().find_map(|(name, volume)| {
            let here = &volume.replicas.iter().find(|it| nodes.contains(&*it.node))?.node;
            let holders: Vec<_> = self.copies_outside(volume, nodes).map(|it| &it.node).collect();
            let takes_one = |(name, node): &(&String, &LonghornNode)| {
                let is_open =
                    node.is_ready && node.allows_scheduling && node.has_room && node.tags.is_superset(&volume.tags);
                is_open && !nodes.contains(name.as_str()) && (volume.shares_nodes || !holders.contains(name))
            };
            let (missing, takers) =
                (volume.wanted.saturating_sub(holders.len()), self.nodes.iter().filter(takes_one).count());
            let why = if missing == 0 {
                return None;
            } else if volume.is_pinned {
                "is strict-local".to_owned()
            } else if !volume.replicas.iter().any(|it| it.is_healthy) {
                "has no healthy replica to copy".to_owned()
            } else if takers == 0 || !volume.shares_nodes && takers < missing {
                format!("wants {} replicas, and the other nodes can hold {}", volume.wanted, holders.len() + takers)
            } else {
                return None;
            };
            Some(format!("volume {name} on {here} {why}"))
        })
    }

    pub(super) fn replicas_on(&self, node: &str) -> usize {
        self.volumes.values().flat_map(|volume| &volume.replicas).filter(|it| it.node == node).count()
    }

    /// A replica stays marked healthy for a while after its process or its node has gone.
    fn copies_outside<'a>(
        &'a self,
        volume: &'a LonghornVolume,
        nodes: &'a BTreeSet<&str>,
    ) -> impl Iterator<Item = &'a Replica> {
        volume.replicas.iter().filter(move |it| {
            let is_up =
                self.nodes.get(&it.node).is_some_and(|node| node.is_ready) && (it.is_running || !volume.is_attached);
            it.is_healthy && is_up && !nodes.contains(&*it.node)
        })
    }
}
