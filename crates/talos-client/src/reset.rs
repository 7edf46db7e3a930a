//! What a reset wipes.

use std::collections::BTreeSet;

use talos_proto::machine::reset_request::WipeMode;
use talos_proto::machine::{ResetPartitionSpec, ResetRequest};

use crate::reader::predates;

/// A part of the system disk that a [`Reset`] can wipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Partition {
    /// The node's config and identity. Without them it boots into maintenance mode.
    State,
    /// Its working data: etcd, images, the kubelet's files and logs. Talos 1.14 can keep these four on partitions of
    /// their own, which are then wiped too.
    Ephemeral,
}

/// A request to wipe some partitions and reboot. Talos stays installed, and other disks are left alone.
///
/// There is no way to name no partition, which Talos would take as an order to erase the whole system disk.
///
/// ```
/// use talos_client::{Partition, Reset};
///
/// let back_to_maintenance = Reset::immediate(Partition::State).and(Partition::Ephemeral);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reset {
    graceful: bool,
    partitions: BTreeSet<Partition>,
}

impl Reset {
    /// The node first drains itself and leaves etcd. If it cannot leave, as the last member cannot, it reboots unwiped.
    pub fn graceful(partition: Partition) -> Self {
        Self { graceful: true, partitions: [partition].into() }
    }

    /// The node wipes at once. A control plane stays on etcd's list of members.
    pub fn immediate(partition: Partition) -> Self {
        Self { graceful: false, partitions: [partition].into() }
    }

    /// Wipes this partition too.
    #[must_use]
    pub fn and(mut self, partition: Partition) -> Self {
        self.partitions.insert(partition);
        self
    }

    pub(crate) fn request(&self, version: &str) -> ResetRequest {
        let labels = self.partitions.iter().flat_map(|partition| match partition {
            Partition::State => ["STATE"].as_slice(),
            Partition::Ephemeral if predates_split_volumes(version) => &["EPHEMERAL"],
            Partition::Ephemeral => &["EPHEMERAL", "ETCD", "CRI", "KUBELET", "LOG"],
        });
        ResetRequest {
            graceful: self.graceful,
            reboot: true,
            system_partitions_to_wipe: labels
                .map(|&label| ResetPartitionSpec { label: label.into(), wipe: true })
                .collect(),
            user_disks_to_wipe: Vec::new(),
            mode: WipeMode::SystemDisk.into(),
        }
    }
}

/// An unreadable version counts as new: a node refuses labels it does not know, but wipes too little in silence.
fn predates_split_volumes(version: &str) -> bool {
    predates(version, 14)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wiped(reset: &Reset, version: &str) -> Vec<String> {
        let partitions = reset.request(version).system_partitions_to_wipe.into_iter();
        partitions.filter(|partition| partition.wipe).map(|partition| partition.label).collect()
    }

    #[test]
    fn working_data_takes_four_more_labels_from_talos_1_14() {
        let reset = Reset::immediate(Partition::Ephemeral).and(Partition::State).and(Partition::State);
        assert_eq!(wiped(&reset, "v1.13.9"), ["STATE", "EPHEMERAL"]);
        for version in ["v1.14.0-rc.1", "v2.0.0"] {
            assert_eq!(wiped(&reset, version), ["STATE", "EPHEMERAL", "ETCD", "CRI", "KUBELET", "LOG"]);
        }
        assert_eq!(wiped(&Reset::immediate(Partition::State), "v1.14.3"), ["STATE"]);
    }

    #[test]
    fn a_reset_always_reboots_and_keeps_to_the_system_disk() {
        for (reset, graceful) in
            [(Reset::graceful(Partition::State), true), (Reset::immediate(Partition::State), false)]
        {
            let request = reset.request("v1.12.6");
            assert_eq!((request.graceful, request.reboot, request.mode()), (graceful, true, WipeMode::SystemDisk));
        }
    }
}
