//! What a person must be told before they say yes, and what they may not ask for. The CLI and the UI both ask here.

use std::collections::BTreeSet;

use ichor_api::condition::ConditionType;
use ichor_api::machine::{ApprovalState, Impact, MachineSpec, Role, host_of};
use ichor_api::operation::{OperationType, Phase};
use ichor_api::strategy::Start;
use ichor_api::{Reported, ResourceExt, TalosCluster, TalosMachine, TalosOperation};

use crate::choose_disk;

/// Why what was asked for is not passed on to the operator.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unapprovable {
    /// This machine would have no role.
    #[error("{0} has no role")]
    NoRole(String),
    /// This machine would have no install disk.
    #[error("{0} has no install disk")]
    NoDisk(String),
    /// Anything else, in words.
    #[error("{0}")]
    Other(String),
}

/// What approving a machine with this spec erases, unless Ichor has configured it already.
pub fn of_approval(machine: &TalosMachine, spec: &MachineSpec) -> Result<Option<String>, Unapprovable> {
    let (name, address, status) = (machine.name_any(), machine.address(), machine.status.clone().unwrap_or_default());
    let role = spec.role.ok_or_else(|| Unapprovable::NoRole(name.clone()))?;
    let is_configured = status.conditions.get(ConditionType::Reachable).is_some_and(|it| it.reason == "Configured");
    if let Some(installed) = machine.spec.role.filter(|installed| *installed != role && is_configured) {
        let why = format!("{name} is configured as a {installed}, and a role cannot change until the machine is reset");
        return Err(Unapprovable::Other(why));
    }
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
    if let Some(odd) =
        spec.hostname.as_ref().filter(|it| !it.chars().all(is_plain) && spec.hostname != machine.spec.hostname)
    {
        return Err(Unapprovable::Other(format!(
            "{odd:?} is no host name: it takes letters, digits, hyphens and dots"
        )));
    }
    if status.applied.is_some() {
        return Ok(None);
    }
    let disk = spec.install.disk.as_ref().ok_or_else(|| Unapprovable::NoDisk(name.clone()))?;
    if let Some(Err(why)) = status.hardware.as_ref().map(|hardware| choose_disk(disk, &hardware.disks)) {
        return Err(Unapprovable::Other(format!("{name}: {why}")));
    }
    let identity = status.identity.map(|identity| format!(" ({identity})")).unwrap_or_default();
    let certificate = status.certificate.map(|it| format!(" Its certificate is {it}.")).unwrap_or_default();
    Ok(Some(match status.hardware.and_then(|hardware| hardware.system_disk) {
        Some(own) => format!(
            "{address}{identity} will be configured as a {role}. Talos is on {own}, and stays there.{certificate}"
        ),
        None => format!("Talos will be installed on {address}{identity} as a {role}, erasing {disk}.{certificate}"),
    }))
}

/// Refuses a host name or a static address that `spec` newly gives a machine, and that one of `others` has.
pub fn check_unique(machine: &TalosMachine, spec: &MachineSpec, others: &[TalosMachine]) -> Result<(), Unapprovable> {
    let claims = |spec: &MachineSpec| {
        let addresses =
            spec.network.links.iter().flat_map(|link| &link.addresses).filter_map(|it| it.split('/').next());
        addresses.chain(spec.hostname.as_deref()).map(str::to_lowercase).collect::<BTreeSet<_>>()
    };
    let new = &claims(spec) - &claims(&machine.spec);
    let is_neighbour = |it: &&TalosMachine| {
        let is_gone =
            it.spec.approval_state == ApprovalState::Rejected || it.status.as_ref().is_some_and(|it| it.is_removed);
        it.spec.cluster_ref == spec.cluster_ref && it.metadata.name != machine.metadata.name && !is_gone
    };
    for other in others.iter().filter(is_neighbour) {
        let (held, node) = (claims(&other.spec), other.status.as_ref().and_then(|status| status.node_name.as_ref()));
        if let Some(taken) =
            new.iter().find(|it| held.contains(*it) || node == Some(it) || *it == host_of(other.address()))
        {
            return Err(Unapprovable::Other(format!("{taken} is taken by TalosMachine {}", other.name_any())));
        }
    }
    Ok(())
}

/// What approving a machine's pending change risks, beyond the paths that it changes.
pub fn at_stake(machine: &TalosMachine) -> Vec<String> {
    let installs = machine.status.iter().flat_map(|status| &status.pending).any(|it| it.impact == Impact::Install);
    let erased = machine.spec.install.disk.as_ref().filter(|_| installs);
    let erasing = erased.map(|selector| {
        let disks = machine.status.as_ref().and_then(|status| status.hardware.as_ref()).map_or(&[][..], |it| &it.disks);
        let found = choose_disk(selector, disks).ok().filter(|disk| disk.dev_path != selector.to_string());
        let found =
            found.map(|disk| format!(" ({}, {} GB)", disk.dev_path, disk.size / 1_000_000_000)).unwrap_or_default();
        format!("Talos will be installed on {}, erasing {selector}{found}.", machine.address())
    });
    let ready = machine.conditions().and_then(|conditions| conditions.get(ConditionType::Ready));
    let doubt = ready.filter(|ready| ready.reason == "CertificateChanged").and_then(|it| it.message.split(';').next());
    erasing.into_iter().chain(doubt.map(str::to_owned)).collect()
}

/// Whether a machine with this spec counts among its cluster's control planes.
pub fn is_control_plane(spec: &MachineSpec) -> bool {
    spec.approval_state == ApprovalState::Approved && spec.role == Some(Role::ControlPlane)
}

/// Refuses `more` control planes than the cluster has room for beside its `machines`.
pub fn check_room(cluster: &TalosCluster, machines: &[TalosMachine], more: usize) -> Result<(), Unapprovable> {
    let (name, count) = (cluster.name_any(), cluster.spec.control_plane.count);
    let own = machines.iter().filter(|it| it.spec.cluster_ref.name == name && is_control_plane(&it.spec));
    match own.filter(|it| !it.status.as_ref().is_some_and(|status| status.is_removed)).count() + more {
        total if total <= usize::from(count) + 1 => Ok(()),
        total => Err(Unapprovable::Other(format!(
            "cluster {name} would have {total} control planes, and may have one more than its {count}; \
             raise spec.controlPlane.count, or remove one"
        ))),
    }
}

/// Refuses new versions while one of a cluster's `operations` is taking it to others.
pub fn check_no_upgrade_begun(operations: &[TalosOperation]) -> Result<(), Unapprovable> {
    let has_begun = |it: &&TalosOperation| it.phase() != Phase::Pending && !it.phase().is_over();
    match operations.iter().filter(has_begun).find(|it| it.spec.r#type == OperationType::Upgrade) {
        None => Ok(()),
        Some(begun) => Err(Unapprovable::Other(format!(
            "{0} is not over; see it through or call it off first: ichor operation describe|resume|abort {0}",
            begun.name_any()
        ))),
    }
}

/// Those of a cluster's `operations` that may go on as soon as it is no longer suspended.
pub fn freed_by_resuming(cluster: &TalosCluster, operations: &[TalosOperation]) -> Vec<TalosOperation> {
    let is_automatic = cluster.spec.upgrade_strategy.start == Start::Automatic;
    let may_go_on = |it: &&TalosOperation| it.is_under_way() || is_automatic && it.phase() == Phase::Pending;
    operations.iter().filter(|it| !it.phase().is_over()).filter(may_go_on).cloned().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn machine(name: &str, endpoint: &str, hostname: Option<&str>, address: Option<&str>) -> TalosMachine {
        let links = Vec::from_iter(address.map(|address| json!({"name": "lan", "addresses": [address]})));
        let spec = json!({"clusterRef": {"name": "c"}, "endpoint": endpoint, "hostname": hostname, "network": {"links": links}});
        TalosMachine::new(name, serde_json::from_value(spec).unwrap())
    }

    #[test]
    fn an_approval_takes_no_name_or_address_that_another_machine_has() {
        let (new, old) = (
            machine("new", "192.0.2.2", None, None),
            machine("old", "192.0.2.1:50000", Some("a"), Some("192.0.2.9/24")),
        );
        for (hostname, address, is_free) in [
            ("b", "192.0.2.2/24", true),
            ("A", "192.0.2.2/24", false),
            ("b", "192.0.2.1/24", false),
            ("b", "192.0.2.9/25", false),
        ] {
            let spec = machine("new", "192.0.2.2", Some(hostname), Some(address)).spec;
            assert_eq!(check_unique(&new, &spec, &[new.clone(), old.clone()]).is_ok(), is_free, "{hostname} {address}");
        }
    }
}
