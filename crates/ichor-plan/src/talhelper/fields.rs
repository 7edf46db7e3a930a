//! The cluster's and the node's fields, but for the installer and the links.
//!
//! Items are set one by one, so that a secret one takes no other with it into a Secret.

use serde_json::json;

use super::draft::Draft;
use super::reformat::reformat;
use super::yaml::{NULL, Yaml};
use super::{Error, template};

const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

pub(super) fn set(draft: &mut Draft<'_>) -> Result<(), Error> {
    [cluster_network, cni, certificate_names, encryption_key, names, labels, contents, hardware, documents]
        .into_iter()
        .try_for_each(|step: fn(&mut Draft<'_>) -> Result<(), Error>| step(draft))
}

fn delete() -> Yaml {
    Yaml::map([("$patch", "delete".into())])
}

/// Null in place of an empty text or list, which talhelper takes for unset.
fn filled(value: &Yaml) -> &Yaml {
    if value.text().is_empty() && value.items().is_empty() { &NULL } else { value }
}

fn cluster_network(draft: &mut Draft<'_>) -> Result<(), Error> {
    for (field, key) in
        [("domain", "dnsDomain"), ("clusterPodNets", "podSubnets"), ("clusterSvcNets", "serviceSubnets")]
    {
        let value = filled(&draft.project.root[field]);
        if draft.project.since(14) {
            draft.add("KubeNetworkConfig", [(key, value.clone())])?;
        } else {
            draft.set(&format!("cluster.network.{key}"), value)?;
        }
    }
    Ok(())
}

fn cni(draft: &mut Draft<'_>) -> Result<(), Error> {
    let cni = &draft.project.root["cniConfig"];
    if !draft.project.since(14) || cni.is_null() {
        return draft.set("cluster.network.cni", cni);
    }
    if cni["name"].text() == "custom" {
        draft.set("cluster.extraManifests", &cni["urls"])?;
    }
    if cni["name"].text() != "flannel" {
        return draft.add("KubeFlannelCNIConfig", [("$patch", "delete".into())]);
    }
    let backend = [("backendType", "vxlan".into()), ("backendPort", (&json!(4789)).into())];
    draft.add("KubeFlannelCNIConfig", backend.into_iter().chain(body(&cni["flannel"])))
}

fn certificate_names(draft: &mut Draft<'_>) -> Result<(), Error> {
    let root = &draft.project.root;
    let (own, of_role) = draft.node.joined("certSANs", "overrideMachineCertSANs");
    for name in root["additionalMachineCertSans"].items().iter().chain(own).chain(of_role) {
        draft.set("machine.certSANs", &Yaml::list([name.clone()]))?;
    }
    let names = &root["additionalApiServerCertSans"];
    match (draft.node.is_control_plane(), draft.project.since(14)) {
        (false, _) => Ok(()),
        (true, true) => draft.add("KubeAPIServerConfig", [("certExtraSANs", names.clone())]),
        (true, false) => names
            .items()
            .iter()
            .try_for_each(|name| draft.set("cluster.apiServer.certSANs", &Yaml::list([name.clone()]))),
    }
}

fn encryption_key(draft: &mut Draft<'_>) -> Result<(), Error> {
    let key = if draft.project.since(14) { &NULL } else { filled(&draft.project.secrets.aes_cbc) };
    draft.set("cluster.aescbcEncryptionSecret", &key.clone().secret_if(true))
}

/// The host's name, and the servers that resolve those of others.
fn names(draft: &mut Draft<'_>) -> Result<(), Error> {
    let node = draft.node;
    let hostname = if node.own["ignoreHostname"].is_true() { &NULL } else { &node.own["hostname"] };
    let (servers, has_no_search) = (filled(node.get("nameservers")), node.get("disableSearchDomain").is_true());
    if !draft.project.since(12) {
        draft.set("machine.network.hostname", hostname)?;
        draft.set("machine.network.nameservers", servers)?;
        return draft.set("machine.network.disableSearchDomain", &(&json!(has_no_search.then_some(true))).into());
    }
    if !hostname.is_null() {
        draft.add("HostnameConfig", [("auto", "off".into()), ("hostname", hostname.clone())])?;
    }
    if has_no_search || !servers.is_null() {
        let servers = Yaml::list(servers.items().iter().map(|address| address.clone().under("address")));
        let search = (&json!({"disableDefault": has_no_search})).into();
        draft.add("ResolverConfig", [("nameservers", servers), ("searchDomains", search)])?;
    }
    Ok(())
}

fn labels(draft: &mut Draft<'_>) -> Result<(), Error> {
    for (field, key) in [("nodeLabels", "labels"), ("nodeAnnotations", "annotations"), ("nodeTaints", "taints")] {
        let values = draft.node.get(field);
        let set = |draft: &mut Draft<'_>, name: &str, value: Yaml| {
            let entry = Yaml::map([(name, value)]);
            if draft.project.since(14) {
                draft.add("KubeNodeConfig", [(key, entry)])
            } else {
                draft.set(&format!("machine.{field}"), &entry)
            }
        };
        // The user's labels replace the generated one.
        if key == "labels" && !values.is_null() && draft.node.is_control_plane() && draft.project.since(8) {
            set(draft, EXCLUDE_FROM_LOAD_BALANCERS, delete())?;
        }
        for (name, value) in values.entries() {
            if key != "taints" && template::first_action(value.text()).is_some() {
                let is_secret = value.is_secret || draft.project.variables.names_secret(value.text());
                draft.leave_out(value.place(), format!("a Go template in {field}"), is_secret);
            } else {
                set(draft, name.text(), Yaml::from(value.text()).secret_if(value.is_secret))?;
            }
        }
    }
    Ok(())
}

/// Files and manifests, whose text may be in another file.
fn contents(draft: &mut Draft<'_>) -> Result<(), Error> {
    let lists = [
        (draft.node.get("machineFiles"), "content", "machine.files"),
        (&draft.project.root["inlineManifests"], "contents", "cluster.inlineManifests"),
    ];
    for (list, key, path) in lists {
        for item in list.items() {
            let text = embedded(draft, &item[key], item["skipEnvsubst"].is_true())?;
            let others = body(item).filter(|(name, _)| ![key, "skipEnvsubst"].contains(name));
            draft.set(path, &Yaml::list([Yaml::map(others.chain([(key, text)]))]))?;
        }
    }
    Ok(())
}

fn embedded(draft: &mut Draft<'_>, value: &Yaml, is_verbatim: bool) -> Result<Yaml, Error> {
    if !value.text().starts_with('@') {
        return Ok(value.clone());
    }
    let file = draft.project.files.named_by(value)?;
    if is_verbatim {
        return Ok(Yaml::from(file.text.as_str()).secret_if(file.was_encrypted));
    }
    let variables = &draft.project.variables;
    let (found, is_exact) = match reformat(&file) {
        Some(text) => (variables.substitute(&text), true),
        None => (variables.substitute(&file.text), false),
    };
    let (text, is_secret) = match found {
        Ok(found) => (found.text, found.is_secret || file.was_encrypted),
        Err(error) if is_exact => return Err(error.at(file.name().to_owned(), file.was_encrypted)),
        // The variable may be in a comment, which talhelper drops first.
        Err(_) => (file.text.clone(), file.was_encrypted || variables.names_secret(&file.text)),
    };
    if !is_exact {
        let what = "talhelper lays this file out anew as YAML, in a way that is not reproduced here";
        draft.leave_out(file.name().to_owned(), what, is_secret);
    }
    Ok(Yaml::from(text.as_str()).secret_if(is_secret))
}

fn hardware(draft: &mut Draft<'_>) -> Result<(), Error> {
    let node = draft.node;
    draft.set("machine.install.disk", filled(&node.own["installDisk"]))?;
    draft.set("machine.install.diskSelector", &node.own["installDiskSelector"])?;
    draft.set("machine.disks", filled(node.get("machineDisks")))?;
    draft.set("machine.kernel.modules", filled(node.get("kernelModules")))
}

/// The fields whose items are documents but for their headers.
fn documents(draft: &mut Draft<'_>) -> Result<(), Error> {
    let node = draft.node;
    let firewall = node.get("ingressFirewall");
    if !firewall.is_null() {
        draft.add("NetworkDefaultActionConfig", [("ingress", firewall["defaultAction"].clone())])?;
    }
    let lists = [
        ("NetworkRuleConfig", &firewall["rules"]),
        ("ExtensionServiceConfig", node.get("extensionServices")),
        ("VolumeConfig", node.get("volumes")),
        ("UserVolumeConfig", node.get("userVolumes")),
    ];
    lists.into_iter().try_for_each(|(kind, list)| list.items().iter().try_for_each(|item| draft.add(kind, body(item))))
}

pub(super) fn body(map: &Yaml) -> impl Iterator<Item = (&str, Yaml)> {
    map.entries().iter().map(|(key, value)| (key.text(), value.clone()))
}
