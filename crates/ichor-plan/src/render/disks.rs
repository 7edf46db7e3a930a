//! A machine's `disks`, `systemDiskLayout` and `encryption`, as Talos documents.

use std::collections::BTreeSet;

use ichor_api::machine::{DiskRole, DiskSelector, DiskUse, Encryption, KeySource, MachineSpec, SystemDiskLayout};
use serde_json::{Value, json};
use talos_config::Contract;

use super::system::document;
use crate::fault::Fault;
use crate::report::ObjectName;

/// Left to itself, EPHEMERAL grows until the disk is full.
const SHARED_EPHEMERAL: &str = "40GiB";

/// Talos wants one of the two sizes.
pub(super) const LEAST_VOLUME: &str = "100MiB";

/// The first contract in which a system volume's own document says how it is encrypted.
const ENCRYPTION_IN_VOLUMES: Contract = Contract::new(1, 11);

/// The CEL expression with which Talos finds a disk.
pub(crate) fn expression(selector: &DiskSelector) -> String {
    // A JSON string is also a CEL string, so the user's text cannot end the literal.
    match selector {
        DiskSelector::DevPath(path) => format!("disk.dev_path == {}", json!(path)),
        DiskSelector::Wwid(wwid) => format!("disk.wwid == {}", json!(wwid)),
        DiskSelector::Serial(serial) => format!("disk.serial == {}", json!(serial)),
        DiskSelector::ByIdPath(path) => format!("{} in disk.symlinks", json!(path)),
        DiskSelector::BusPath(path) => format!("disk.bus_path == {}", json!(path)),
    }
}

/// The kind and name of the document that an entry becomes. A whole disk that stays unformatted has none.
pub(crate) fn document_of(entry: &DiskUse) -> Option<(&'static str, &str)> {
    match entry.role {
        DiskRole::Ephemeral => Some(("VolumeConfig", "EPHEMERAL")),
        DiskRole::UserVolume => Some(("UserVolumeConfig", entry.name.as_deref()?)),
        DiskRole::Storage => entry.disk.is_none().then_some(("RawVolumeConfig", entry.name.as_deref()?)),
    }
}

pub(super) fn documents(contract: Contract, name: &ObjectName, spec: &MachineSpec) -> Result<Vec<Value>, Fault> {
    let mut taken = BTreeSet::new();
    for (index, entry) in spec.disks.iter().enumerate() {
        let problem = objection(spec, entry).or((!taken.insert(&entry.name)).then_some("is there twice"));
        problem.map_or(Ok(()), |problem| Err(Fault::in_spec(name, &format!("disks[{index}]"), problem)))?;
    }
    let encryption = spec.encryption.as_ref().map(encryption).transpose();
    let encryption = encryption.map_err(|problem| Fault::in_spec(name, "encryption.kmsEndpoint", problem))?;

    let is_shared = spec.system_disk_layout == SystemDiskLayout::Shared;
    let mut documents = Vec::new();
    if is_shared && spec.disks.iter().all(|entry| entry.role != DiskRole::Ephemeral || entry.disk.is_none()) {
        let provisioning = json!({"maxSize": SHARED_EPHEMERAL});
        documents.push(document("VolumeConfig", json!({"name": "EPHEMERAL", "provisioning": provisioning})));
    }
    for (entry, (kind, name)) in spec.disks.iter().filter_map(|entry| Some((entry, document_of(entry)?))) {
        let is_user_volume = entry.role == DiskRole::UserVolume;
        let body = json!({
            "name": name,
            "provisioning": provisioning(entry),
            "filesystem": entry.filesystem.as_ref().map(|filesystem| json!({"type": filesystem})),
            "encryption": encryption.as_ref().filter(|_| is_user_volume),
        });
        documents.push(document(kind, body));
    }
    match encryption {
        Some(it) if contract < ENCRYPTION_IN_VOLUMES => {
            documents.push(json!({"machine": {"systemDiskEncryption": {"state": it, "ephemeral": it}}}));
        }
        Some(it) => documents.extend(
            ["STATE", "EPHEMERAL"].map(|name| document("VolumeConfig", json!({"name": name, "encryption": it}))),
        ),
        None => {}
    }
    Ok(documents)
}

fn objection(spec: &MachineSpec, entry: &DiskUse) -> Option<&'static str> {
    let DiskUse { role, name, disk, min_size, max_size, filesystem } = entry;
    let (is_ephemeral, is_storage) = (*role == DiskRole::Ephemeral, *role == DiskRole::Storage);
    Some(match name {
        Some(_) if is_ephemeral => "takes no name, since there is one EPHEMERAL",
        None if !is_ephemeral => "needs a name",
        _ if filesystem.is_some() && *role != DiskRole::UserVolume => "takes a filesystem only as a userVolume",
        _ if disk.is_none() && !is_ephemeral && spec.system_disk_layout == SystemDiskLayout::Dedicated => {
            "needs a disk, unless systemDiskLayout is shared"
        }
        _ if disk.is_some() && *disk == spec.install.disk => {
            "names the install disk; leave that out, and set systemDiskLayout to shared"
        }
        _ if is_storage && disk.is_some() && (min_size.is_some() || max_size.is_some()) => {
            "is a whole disk, and takes no size"
        }
        _ => {
            let partition = name.as_ref().filter(|_| is_storage && disk.is_none());
            return objection_to_sizes([min_size, max_size]).or_else(|| objection_of_ceph(partition?));
        }
    })
}

pub(crate) fn objection_to_sizes(sizes: [&Option<String>; 2]) -> Option<&'static str> {
    let lacks_unit = sizes.into_iter().flatten().any(|size| size.ends_with(|it: char| it.is_ascii_digit()));
    lacks_unit.then_some("needs a unit on its size, such as GiB")
}

pub(crate) fn objection_of_ceph(partition: &str) -> Option<&'static str> {
    partition
        .contains("ceph")
        .then_some("has ceph in its name, and Ceph would take such a partition for one that is in use")
}

fn provisioning(DiskUse { role, disk, min_size, max_size, .. }: &DiskUse) -> Value {
    let is_ephemeral = *role == DiskRole::Ephemeral;
    let selector = disk.as_ref().map(expression).or((!is_ephemeral).then(|| "system_disk".to_owned()));
    json!({
        "diskSelector": selector.map(|selector| json!({"match": selector})),
        "minSize": min_size.as_deref().or((!is_ephemeral && max_size.is_none()).then_some(LEAST_VOLUME)),
        "maxSize": max_size,
    })
}

pub(super) fn encryption(Encryption { key, kms_endpoint }: &Encryption) -> Result<Value, &'static str> {
    let key = match (key, kms_endpoint) {
        (KeySource::NodeId, None) => json!({"slot": 0, "nodeID": {}}),
        (KeySource::Tpm, None) => json!({"slot": 0, "tpm": {}}),
        (KeySource::Kms, Some(endpoint)) => json!({"slot": 0, "kms": {"endpoint": endpoint}}),
        _ => return Err("goes with the key kms, and only with that"),
    };
    Ok(json!({"provider": "luks2", "keys": [key]}))
}
