//! The Node object and its lease.

use std::collections::BTreeMap;
use std::time::Instant;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, Pod, Taint};
use kube::api::{EvictParams, Patch, PatchParams, PostParams};
use kube::runtime::reflector::Store;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::{Kubelet, PATIENCE, Problem, TICK, View, mirror, now, object, pods};
use crate::model::{NodeSettings, image_tag};

/// Programs tell a missing CNI from other trouble by the status and reason in the kubelet's message.
const NO_CNI: &str = "NetworkReady=false reason:NetworkPluginNotReady message:no CNI is installed";

const CORDONED: &str = "talos.dev/cordoned";
const OWNED_LABELS: &str = "talos.dev/owned-labels";
const OWNED_ANNOTATIONS: &str = "talos.dev/owned-annotations";
const OWNED_TAINTS: &str = "talos.dev/owned-taints";

pub(super) async fn run(kubelet: &Kubelet, client: &Client, talos: &Client, pods: &Store<Pod>) {
    let (mut last_round, mut complaint) = (None::<(Instant, View)>, String::new());
    while let Some(view) = kubelet.view() {
        let pause = if view.draining { TICK } else { kubelet.host.options.heartbeat() };
        let is_due = last_round.as_ref().is_none_or(|(at, seen)| at.elapsed() >= pause || !seen.is_same(&view));
        if is_due && view.status.reaches.is_some() {
            last_round = Some((Instant::now(), view.clone()));
            let outcome = tokio::time::timeout(PATIENCE, round(kubelet, &view, client, talos, pods)).await;
            kubelet.complain(&mut complaint, outcome.unwrap_or_else(|elapsed| Err(elapsed.into())));
        }
        tokio::time::sleep(TICK / 4).await;
    }
}

async fn round(
    kubelet: &Kubelet,
    view: &View,
    client: &Client,
    talos: &Client,
    pods: &Store<Pod>,
) -> Result<(), Problem> {
    let nodes = Api::<Node>::all(client.clone());
    let mut node = match nodes.get_opt(&kubelet.name).await? {
        Some(node) => node,
        None if view.kubelet_runs() => {
            nodes.create(&PostParams::default(), &object(registration(kubelet, view))?).await?
        }
        None => return Ok(()),
    };
    // This part is Talos's own, so it goes on without a kubelet, and its failure does not stop the kubelet's.
    let decorated = decorate(&Api::all(talos.clone()), &node, view).await;
    if view.draining && evict(talos, pods).await && decorated.is_ok() {
        kubelet.host.change(|state| state.world.report_drained(kubelet.machine));
    }
    if view.kubelet_runs() {
        renew_lease(kubelet, client, &node).await?;
        let has_cni = view.status.has_cni || pods.state().iter().any(|pod| pods::provides_cni(pod));
        let info = node.status.as_ref().and_then(|status| status.node_info.as_ref());
        let is_current =
            info.is_some_and(|info| info.boot_id == kubelet.boot_id && info.kubelet_version == version(view));
        if !is_current || ready_condition(&node) != Some(truth(has_cni)) {
            let status = Patch::Strategic(status(kubelet, view, has_cni));
            node = nodes.patch_status(&kubelet.name, &PatchParams::default(), &status).await?;
        }
        mirror::sync(kubelet, view, client, &node, pods).await?;
    }
    let is_ready = ready_condition(&node) == Some("True");
    if is_ready != view.status.node_ready {
        kubelet.host.change(|state| state.world.report_node(kubelet.machine, is_ready));
    }
    decorated
}

fn registration(kubelet: &Kubelet, view: &View) -> Value {
    let labels =
        json!({"kubernetes.io/hostname": kubelet.name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"});
    json!({
        "metadata": {"name": kubelet.name, "labels": labels},
        "spec": {"taints": view.settings.node.first_taints},
        "status": status(kubelet, view, false)["status"],
    })
}

fn version(view: &View) -> &str {
    let tag = image_tag(&view.settings.kubelet.image).unwrap_or_default();
    tag.trim_end_matches("-fat").trim_end_matches("-slim")
}

fn status(kubelet: &Kubelet, view: &View, ready: bool) -> Value {
    let now = now();
    let condition = |kind: &str, holds: bool, reason: &str, message: &str| {
        json!({
            "type": kind, "status": truth(holds), "reason": reason, "message": message,
            "lastHeartbeatTime": now, "lastTransitionTime": now,
        })
    };
    let resources = json!({"cpu": "4", "memory": "8Gi", "ephemeral-storage": "50Gi", "pods": "110"});
    json!({"status": {
        "addresses": [{"type": "InternalIP", "address": kubelet.address}, {"type": "Hostname", "address": kubelet.name}],
        "capacity": resources,
        "allocatable": resources,
        "conditions": [
            condition("MemoryPressure", false, "KubeletHasSufficientMemory", "there is enough memory"),
            condition("DiskPressure", false, "KubeletHasNoDiskPressure", "there is enough disk space"),
            condition("PIDPressure", false, "KubeletHasSufficientPID", "there are enough process ids"),
            match ready {
                true => condition("Ready", true, "KubeletReady", "the kubelet is ready"),
                false => condition("Ready", false, "KubeletNotReady", NO_CNI),
            },
        ],
        "nodeInfo": {
            "machineID": kubelet.uuid.replace('-', ""), "systemUUID": kubelet.uuid, "bootID": kubelet.boot_id,
            "osImage": format!("Talos ({})", kubelet.release), "operatingSystem": "linux", "architecture": "amd64",
            "kernelVersion": "6.12.0-talos", "containerRuntimeVersion": "containerd://2.1.0",
            "kubeletVersion": version(view), "kubeProxyVersion": "",
        },
    }})
}

pub(super) fn truth(holds: bool) -> &'static str {
    if holds { "True" } else { "False" }
}

fn ready_condition(node: &Node) -> Option<&str> {
    let conditions = node.status.as_ref()?.conditions.as_ref()?;
    Some(&conditions.iter().find(|condition| condition.type_ == "Ready")?.status)
}

pub(super) fn owner(node: &Node) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "name": node.name_any(), "uid": node.uid(), "controller": true})
}

async fn renew_lease(kubelet: &Kubelet, client: &Client, node: &Node) -> Result<(), Problem> {
    let lease = json!({
        "metadata": {"name": kubelet.name, "ownerReferences": [owner(node)]},
        "spec": {"holderIdentity": kubelet.name, "leaseDurationSeconds": 40, "renewTime": now()},
    });
    // Looked at after the time was taken, so that no renewal is dated later than the change that stopped the kubelet.
    if !kubelet.view().is_some_and(|view| view.kubelet_runs()) {
        return Ok(());
    }
    let leases = Api::<Lease>::namespaced(client.clone(), "kube-node-lease");
    match leases.patch(&kubelet.name, &PatchParams::default(), &Patch::Merge(&lease)).await {
        Err(kube::Error::Api(status)) if status.code == 404 => {
            leases.create(&PostParams::default(), &object(lease)?).await?
        }
        outcome => outcome?,
    };
    Ok(())
}

/// Applies the config's labels, annotations and taints, and Talos's own cordon, in one update.
async fn decorate(nodes: &Api<Node>, node: &Node, view: &View) -> Result<(), Problem> {
    let NodeSettings { labels, annotations, taints, .. } = &view.settings.node;
    let mut wanted = node.clone();
    let owned =
        |record| node.annotations().get(record).and_then(|keys| serde_json::from_str(keys).ok()).unwrap_or_default();
    let label_keys = take_over(wanted.labels_mut(), labels, owned(OWNED_LABELS));
    let annotation_keys = take_over(wanted.annotations_mut(), annotations, owned(OWNED_ANNOTATIONS));

    let spec = wanted.spec.get_or_insert_default();
    let mut present = spec.taints.take().unwrap_or_default();
    let (configured, was_owned): (Vec<Taint>, Vec<String>) = (object(json!(taints))?, owned(OWNED_TAINTS));
    present.retain(|taint| configured.contains(taint) || !was_owned.contains(&taint.key));
    let is_new = |taint: &Taint| !present.iter().any(|other| other.key == taint.key);
    let new: Vec<_> = configured.iter().filter(|taint| is_new(taint)).cloned().collect();
    present.extend(new);
    spec.taints = Some(present).filter(|taints| !taints.is_empty());

    // Talos lifts only a cordon that bears its mark.
    if view.draining && spec.unschedulable != Some(true) {
        spec.unschedulable = Some(true);
        wanted.annotations_mut().insert(CORDONED.into(), "true".into());
    } else if !view.going_down && !view.draining && node.annotations().contains_key(CORDONED) {
        spec.unschedulable = None;
        wanted.annotations_mut().remove(CORDONED);
    }
    let taint_keys = taints.iter().map(|taint| taint.key.clone()).collect();
    for (record, keys) in [(OWNED_LABELS, label_keys), (OWNED_ANNOTATIONS, annotation_keys), (OWNED_TAINTS, taint_keys)]
    {
        match keys.is_empty() {
            true => wanted.annotations_mut().remove(record),
            false => wanted.annotations_mut().insert(record.into(), json!(keys).to_string()),
        };
    }
    if (wanted.labels(), wanted.annotations(), &wanted.spec) != (node.labels(), node.annotations(), &node.spec) {
        nodes.replace(&node.name_any(), &PostParams::default(), &wanted).await?;
    }
    Ok(())
}

/// Sets and removes Talos's entries, and leaves those alone that someone else gave another value. Returns its keys.
fn take_over(
    present: &mut BTreeMap<String, String>,
    wanted: &BTreeMap<String, String>,
    owned: Vec<String>,
) -> Vec<String> {
    present.retain(|key, _| !owned.contains(key));
    let is_ours =
        |(key, value): &(&String, &String)| present.entry((*key).clone()).or_insert_with(|| (*value).clone()) == *value;
    wanted.iter().filter(is_ours).map(|(key, _)| key.clone()).collect()
}

/// A round of Talos's drain, which a refused eviction does not stop. Says whether no pod was left to wait for.
async fn evict(client: &Client, pods: &Store<Pod>) -> bool {
    let mut left = pods.state();
    left.retain(|pod| pod.owner_references().iter().any(|owner| !matches!(owner.kind.as_str(), "DaemonSet" | "Node")));
    for pod in left.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
        let _ = pods::api(client, pod).evict(&pod.name_any(), &EvictParams::default()).await;
    }
    left.is_empty()
}
