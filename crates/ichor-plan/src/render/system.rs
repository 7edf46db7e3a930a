//! The system layer: spec fields, in whichever form the contract wants.

use ichor_api::cluster::{CniPreset, KubeProxy};
use ichor_api::machine::{DiskSelector, Install, MachineSpec, Role, host_of, is_repository};
use serde_json::{Value, json};
use talos_config::{Config, Contract, Patch, Source};

use super::{disks, monitoring};
use crate::fault::Fault;
use crate::goal::{Goal, NETWORK_DOCUMENTS};
use crate::report::ObjectName;

/// The first contract that has documents for Kubernetes and the install, and refuses the legacy fields beside them.
pub(crate) const KUBERNETES_DOCUMENTS: Contract = Contract::new(1, 14);

pub(crate) fn apply(config: &mut Config, owner: &ObjectName, documents: &[Value]) -> Result<(), Fault> {
    apply_from(config, owner, Source::new, documents)
}

/// A field that is null or an empty list counts as absent. One document may add to an earlier one.
pub(super) fn apply_from(
    config: &mut Config,
    owner: &ObjectName,
    source: fn(&str) -> Source,
    documents: &[Value],
) -> Result<(), Fault> {
    if documents.is_empty() {
        return Ok(());
    }
    let documents: Vec<_> = documents.iter().cloned().map(without_absent).collect();
    Patch::from_documents(&documents, source(&owner.to_string()))
        .and_then(|patch| config.apply(&patch))
        .map_err(|error| Fault::of_patch(owner, "InvalidSpec", &error))
}

fn without_absent(value: Value) -> Value {
    let is_given = |(_, value): &(String, Value)| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty);
    match value {
        Value::Object(fields) => {
            fields.into_iter().filter(is_given).map(|(key, it)| (key, without_absent(it))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_absent).collect(),
        other => other,
    }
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

    let cni = &goal.spec.cni;
    if cni.preset != CniPreset::Flannel && !modern {
        let name = if cni.manifests.is_empty() { "none" } else { "custom" };
        documents.push(json!({"cluster": {"network": {"cni": {"name": name, "urls": cni.manifests}}}}));
    } else if cni.preset != CniPreset::Flannel && control_plane {
        documents.push(document("KubeFlannelCNIConfig", json!({"$patch": "delete"})));
        let manifest = |(index, url)| {
            document("KubeExternalManifestConfig", json!({"name": format!("cni-{index:02}"), "url": url}))
        };
        documents.extend(cni.manifests.iter().enumerate().map(manifest));
    }
    if cni.kube_proxy == KubeProxy::Replaced && control_plane {
        let legacy = json!({"cluster": {"proxy": {"disabled": true}}});
        documents.push(if modern { document("KubeProxyConfig", json!({"enabled": false})) } else { legacy });
    }
    let monitoring = goal.spec.monitoring.iter().filter(|_| control_plane);
    documents.extend(monitoring.flat_map(|it| monitoring::documents(goal.contract, it)));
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
    let expression = disks::expression(install.disk.as_ref()?);
    // Talos reads an absent `wipe` as true here.
    let provisioning = json!({"diskSelector": {"match": expression}, "wipe": install.wipe});
    Some(document("UnattendedInstallConfig", json!({"installer": {"image": image}, "provisioning": provisioning})))
}

/// Whether a config installs on this disk, and says nothing else of where.
pub(crate) fn installs_on(config: &Config, selector: &DiskSelector) -> bool {
    if let Some(install) = config.document("UnattendedInstallConfig", None) {
        return install["provisioning"]["diskSelector"]["match"] == disks::expression(selector);
    }
    let wanted = legacy_install(&Install { disk: Some(selector.clone()), ..Install::default() }, "");
    let legacy = config.document("Config", None).unwrap_or_default();
    let [wanted, own] = [&wanted, &legacy].map(|document| &document["machine"]["install"]);
    // Talos prefers the selector.
    own["diskSelector"] == wanted["diskSelector"] && (own["diskSelector"].is_object() || own["disk"] == wanted["disk"])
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

pub(super) fn document(kind: &str, mut body: Value) -> Value {
    body["apiVersion"] = json!("v1alpha1");
    body["kind"] = json!(kind);
    body
}
