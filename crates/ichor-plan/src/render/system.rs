//! The system layer: spec fields, in whichever form the contract wants.

use ichor_api::cluster::CniPreset;
use ichor_api::machine::{DiskSelector, Install, MachineSpec, Role, host_of, is_repository};
use serde_json::{Value, json};
use talos_config::{Config, Contract, Patch, Source};

use crate::fault::Fault;
use crate::goal::{Goal, NETWORK_DOCUMENTS};
use crate::report::ObjectName;

/// The first contract that has documents for Kubernetes and the install, and refuses the legacy fields beside them.
pub(crate) const KUBERNETES_DOCUMENTS: Contract = Contract::new(1, 14);

pub(crate) fn apply(config: &mut Config, owner: &ObjectName, documents: &[Value]) -> Result<(), Fault> {
    Patch::from_documents(documents, Source::new(&owner.to_string()))
        .and_then(|patch| config.apply(&patch))
        .map_err(|error| Fault::of_patch(owner, "InvalidSpec", &error))
}

/// Checks what the documents below take for granted, and returns the machine's role.
pub(super) fn check(goal: &Goal, name: &ObjectName, spec: &MachineSpec) -> Result<Role, Fault> {
    if goal.vip.is_some_and(|vip| host_of(&spec.endpoint).parse() == Ok(vip)) {
        return Err(Fault::in_spec(name, "endpoint", "is the cluster's VIP; give the machine's own address"));
    }
    if spec.install.image.as_deref().is_some_and(|image| !is_repository(image)) {
        return Err(Fault::in_spec(
            name,
            "install.image",
            "must have no tag, which follows the cluster's talosVersion",
        ));
    }
    spec.role.ok_or_else(|| Fault::in_spec(name, "role", "is needed to render a config"))
}

pub(super) fn cluster_documents(goal: &Goal, role: Role) -> Vec<Value> {
    let modern = goal.contract >= KUBERNETES_DOCUMENTS;
    let control_plane = role == Role::ControlPlane;
    let (network, sans) = (&goal.spec.network, &goal.spec.cert_sans);

    let mut documents = vec![subnets_document(goal.contract, &network.pod_subnets, &network.service_subnets)];

    if !sans.is_empty() {
        documents.push(json!({"machine": {"certSANs": sans}}));
        if control_plane && modern {
            documents.push(document("KubeAPIServerConfig", json!({"certExtraSANs": sans})));
        } else if control_plane {
            documents.push(json!({"cluster": {"apiServer": {"certSANs": sans}}}));
        }
    }

    if goal.spec.cni.preset != CniPreset::Flannel {
        if !modern {
            documents.push(json!({"cluster": {"network": {"cni": {"name": "none"}}}}));
        } else if control_plane {
            documents.push(document("KubeFlannelCNIConfig", json!({"$patch": "delete"})));
        }
    }
    documents
}

pub(super) fn machine_documents(goal: &Goal, spec: &MachineSpec, image: &str, vip_link: Option<&str>) -> Vec<Value> {
    let modern = goal.contract >= KUBERNETES_DOCUMENTS;
    let install =
        if modern { unattended_install(&spec.install, image) } else { Some(legacy_install(&spec.install, image)) };
    let hostname = spec.hostname.as_ref().map(|hostname| hostname_document(goal.contract, hostname));
    let labels = Some(&spec.node_labels).filter(|labels| !labels.is_empty()).map(|labels| {
        if modern {
            document("KubeNodeConfig", json!({"labels": labels}))
        } else {
            json!({"machine": {"nodeLabels": labels}})
        }
    });
    let vip = goal.vip.zip(vip_link).map(|(vip, link)| document("Layer2VIPConfig", json!({"name": vip, "link": link})));

    [install, hostname, labels, vip].into_iter().flatten().collect()
}

/// A list that is empty keeps Talos's default.
pub(crate) fn subnets_document(contract: Contract, pods: &[String], services: &[String]) -> Value {
    let lists = [("podSubnets", pods), ("serviceSubnets", services)].into_iter().filter(|(_, list)| !list.is_empty());
    let subnets: Value = lists.map(|(key, list)| (key, json!(list))).collect();
    if contract >= KUBERNETES_DOCUMENTS {
        document("KubeNetworkConfig", subnets)
    } else {
        json!({"cluster": {"network": subnets}})
    }
}

pub(crate) fn hostname_document(contract: Contract, hostname: &str) -> Value {
    if contract >= NETWORK_DOCUMENTS {
        document("HostnameConfig", json!({"auto": "off", "hostname": hostname}))
    } else {
        json!({"machine": {"network": {"hostname": hostname}}})
    }
}

fn unattended_install(install: &Install, image: &str) -> Option<Value> {
    // A JSON string is also a CEL string, so the user's text cannot end the literal.
    let expression = match install.disk.as_ref()? {
        DiskSelector::DevPath(path) => format!("disk.dev_path == {}", json!(path)),
        DiskSelector::Wwid(wwid) => format!("disk.wwid == {}", json!(wwid)),
        DiskSelector::Serial(serial) => format!("disk.serial == {}", json!(serial)),
        DiskSelector::ByIdPath(path) => format!("{} in disk.symlinks", json!(path)),
        DiskSelector::BusPath(path) => format!("disk.bus_path == {}", json!(path)),
    };
    // Talos reads an absent `wipe` as true here.
    let provisioning = json!({"diskSelector": {"match": expression}, "wipe": install.wipe});
    Some(document("UnattendedInstallConfig", json!({"installer": {"image": image}, "provisioning": provisioning})))
}

fn legacy_install(install: &Install, image: &str) -> Value {
    let mut section = json!({"image": image, "wipe": install.wipe});
    match &install.disk {
        // The legacy selector cannot match a link, but `disk` follows one.
        Some(DiskSelector::DevPath(path) | DiskSelector::ByIdPath(path)) => section["disk"] = json!(path),
        Some(DiskSelector::Wwid(wwid)) => section["diskSelector"] = json!({"wwid": wwid}),
        Some(DiskSelector::Serial(serial)) => section["diskSelector"] = json!({"serial": serial}),
        Some(DiskSelector::BusPath(path)) => section["diskSelector"] = json!({"busPath": path}),
        None => {}
    }
    json!({"machine": {"install": section}})
}

fn document(kind: &str, mut body: Value) -> Value {
    body["apiVersion"] = json!("v1alpha1");
    body["kind"] = json!(kind);
    body
}
