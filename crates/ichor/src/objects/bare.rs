//! Objects that stand in for the files when all that is at hand is the bundle and some addresses.

use std::path::Path;

use anyhow::Result;
use ichor_api::cluster::{ClusterSpec, ControlPlane, Endpoint};
use ichor_api::machine::{ApprovalState, MachineSpec, Role, host_of};
use ichor_api::{BUNDLE_KEY, TalosCluster, TalosMachine};
use ichor_plan::Inputs;
use talos_config::Contract;

use crate::config::default_kubernetes;
use crate::keys;

/// Machines named by their addresses. They describe no real config, so they must never be used to send one.
pub(crate) fn inputs(bundle: &Path, node: &str, control_planes: &[String]) -> Result<Inputs> {
    let spec = ClusterSpec {
        talos_version: format!("{}.0", Contract::LATEST),
        kubernetes_version: default_kubernetes(Contract::LATEST).to_string(),
        version_contract: Contract::LATEST.to_string(),
        control_plane: ControlPlane { count: 1, schedulable: true },
        ..ClusterSpec::new(Endpoint::at(host_of(node)), "bundle")
    };
    let name = format!("node-{}", node.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-"));
    let machine = |address: &str, role| {
        let (cluster_ref, endpoint, approval_state) = (name.as_str().into(), address.into(), ApprovalState::Approved);
        let spec = MachineSpec { cluster_ref, endpoint, approval_state, role: Some(role), ..MachineSpec::default() };
        TalosMachine::new(address, spec)
    };
    let mut machines: Vec<_> = control_planes.iter().map(|address| machine(address, Role::ControlPlane)).collect();
    // The engine takes a machine for a control plane if its own config says so, whatever its object does.
    machines.extend(control_planes.iter().all(|address| address != node).then(|| machine(node, Role::Worker)));

    let keys = [(BUNDLE_KEY.into(), keys::read_bundle(bundle)?.to_yaml().into())].into();
    Ok(Inputs {
        machines,
        is_partial: true,
        secrets: [("bundle".into(), keys)].into(),
        ..Inputs::new(TalosCluster::new(&name, spec))
    })
}
