//! A worker's kubelet, kube-proxy and CNI go on from revisions that the restored etcd has yet to reach, and so miss
//! all that has gone back. Starting anew makes them list everything again.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, Client, ResourceExt};
use talos_client::Node;
use talos_config::{Config, MachineType, SecretsBundle};
use tokio::time::{Instant, sleep};

use super::{connect, words};
use crate::kubernetes::{call, list, nodes};

const AT_ONCE: usize = 16;
const KUBELET_PATIENCE: Duration = Duration::from_secs(120);

/// Returns a warning for each worker that it could not see to.
pub(super) async fn refresh(
    client: &Client,
    control_plane: &Node,
    keys: &SecretsBundle,
) -> Result<Vec<String>, String> {
    let restored = nodes(client).await.map_err(words)?.into_iter();
    let restored = restored.filter(|(_, node)| !node.labels.contains_key("node-role.kubernetes.io/control-plane"));
    let mut workers: BTreeMap<_, _> = restored.filter_map(|(name, node)| Some((name, node.address?))).collect();
    // Those that have joined since the snapshot have no Node.
    for member in control_plane.members().await.into_iter().flatten().filter(|member| !member.is_control_plane) {
        if let Some(address) = member.addresses.first() {
            workers.entry(member.node_name).or_insert(address.to_string());
        }
    }
    let refresh = async |(name, address): (String, String)| {
        let why = restart(client, &address, keys).await.err()?;
        Some(format!("warning: worker {name} may have stale state, so reboot it: {why}"))
    };
    Ok(stream::iter(workers).map(refresh).buffered(AT_ONCE).filter_map(std::future::ready).collect().await)
}

async fn restart(client: &Client, address: &str, keys: &SecretsBundle) -> Result<(), String> {
    let node = connect(address, keys).await?;
    let config = Config::parse_lenient(&node.active_config().await.map_err(words)?);
    let name = node.node_name().await.map_err(words)?.ok_or("it has no node name")?;
    if config.is_ok_and(|config| config.machine_type() == Some(MachineType::ControlPlane)) {
        return Ok(());
    }
    node.restart_service("kubelet").await.map_err(words)?;

    // A pod that is deleted before the kubelet is back would hang.
    let (before, deadline) = (renewal(client, &name).await?, Instant::now() + KUBELET_PATIENCE);
    while renewal(client, &name).await.unwrap_or(before) == before {
        if Instant::now() > deadline {
            return Err("its kubelet has not renewed its lease since it was restarted".into());
        }
        sleep(Duration::from_millis(500)).await;
    }
    let network_pod = |pod: Pod| {
        let is_daemon = pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet");
        (is_daemon && pod.spec.as_ref()?.host_network?).then_some((pod.namespace()?, pod.name_any()))
    };
    let on_node = ListParams::default().fields(&format!("spec.nodeName={name}"));
    for (namespace, pod) in list(Api::all(client.clone()), on_node, network_pod).await.map_err(words)? {
        let api = Api::<Pod>::namespaced(client.clone(), &namespace);
        match call(format!("deleting pod {namespace}/{pod}"), api.delete(&pod, &DeleteParams::default())).await {
            Err(error) if !error.has_code(404) => return Err(words(error)),
            _ => {}
        }
    }
    Ok(())
}

async fn renewal(client: &Client, node: &str) -> Result<Option<Timestamp>, String> {
    let leases = Api::<Lease>::namespaced(client.clone(), "kube-node-lease");
    let lease = call("reading its lease", leases.get_opt(node)).await.map_err(words)?;
    Ok(lease.and_then(|lease| Timestamp::from_microsecond(lease.spec?.renew_time?.0.as_microsecond()).ok()))
}
