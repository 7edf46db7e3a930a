//! The mirror pods of a control plane's static pods.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::PostParams;
use kube::runtime::reflector::Store;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::{Kubelet, Problem, View, node, object, pods};
use crate::model::{Component, image_tag};

const MIRROR: &str = "kubernetes.io/config.mirror";

pub(super) fn is_mirror(pod: &Pod) -> bool {
    pod.annotations().contains_key(MIRROR)
}

/// A mirror pod cannot be changed, so one that is out of date is deleted and made anew.
pub(super) async fn sync(
    kubelet: &Kubelet,
    view: &View,
    client: &Client,
    node: &Node,
    pods: &Store<Pod>,
) -> Result<(), Problem> {
    let components = &view.settings.kubernetes.components;
    let mut missing: Vec<&Component> = components.iter().collect();
    for pod in pods.state().iter().filter(|pod| is_mirror(pod)) {
        let is_mirrored = |component: &&Component| {
            pod.annotations().get(MIRROR) == Some(&view.settings.kubernetes.fingerprint(component))
        };
        match missing.iter().position(is_mirrored).filter(|_| pod.metadata.deletion_timestamp.is_none()) {
            Some(index) => drop(missing.remove(index)),
            None => pods::remove(client, pod).await?,
        }
    }
    let api = Api::<Pod>::namespaced(client.clone(), "kube-system");
    for component in missing {
        match api.create(&PostParams::default(), &object(manifest(kubelet, view, component, node))?).await {
            Err(kube::Error::Api(status)) if status.code == 409 => {}
            outcome => drop(outcome?),
        }
    }
    Ok(())
}

fn manifest(kubelet: &Kubelet, view: &View, component: &Component, node: &Node) -> Value {
    let (name, hash) = (component.name, view.settings.kubernetes.fingerprint(component));
    json!({
        "metadata": {
            "name": format!("{name}-{}", kubelet.name),
            "labels": {
                "k8s-app": name, "component": name, "tier": "control-plane",
                "app.kubernetes.io/name": name, "app.kubernetes.io/version": image_tag(&component.image),
            },
            "annotations": {MIRROR: hash, "kubernetes.io/config.hash": hash, "kubernetes.io/config.source": "file"},
            "ownerReferences": [node::owner(node)],
        },
        "spec": {
            "nodeName": kubelet.name,
            "hostNetwork": true,
            "priorityClassName": "system-cluster-critical",
            "tolerations": [{"operator": "Exists", "effect": "NoExecute"}],
            "containers": [{"name": name, "image": component.image}],
        },
    })
}
