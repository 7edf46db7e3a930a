//! Reads the settings that have a spec field out of a config, in either of their forms.

use std::collections::BTreeMap;

use ichor_api::cluster::CniPreset;
use ichor_api::machine::{DiskSelector, Role, host_of};
use serde_json::Value;
use talos_config::Config;

use crate::observed::CONTROL_PLANE_ROLE;

/// Generated for control planes.
const GENERATED_LABELS: [&str; 2] = [CONTROL_PLANE_ROLE, "node.kubernetes.io/exclude-from-external-load-balancers"];

pub(super) struct Settings<'a> {
    config: &'a Config,
    /// A value that is secret belongs in no spec, and is read as absent.
    shown: Config,
    legacy: Value,
}

impl<'a> Settings<'a> {
    pub(super) fn of(config: &'a Config) -> Self {
        let shown = config.redacted();
        Self { config, legacy: shown.document("Config", None).unwrap_or_default(), shown }
    }

    fn document(&self, kind: &str) -> Option<Value> {
        self.shown.document(kind, None)
    }

    /// The host and the port. Every cluster has them in its spec, secret or not.
    pub(super) fn endpoint(&self) -> Option<(String, u16)> {
        let url = match self.config.document("KubeClusterConfig", None) {
            Some(document) => document["endpoint"].clone(),
            None => self.config.document("Config", None)?["cluster"]["controlPlane"]["endpoint"].clone(),
        };
        let authority = url.as_str()?.split_once("://")?.1.split(['/', '?', '#']).next()?.rsplit('@').next()?;
        let host = host_of(authority);
        let port = authority.rsplit_once(host)?.1.trim_start_matches([']', ':']).parse().ok().filter(|port| *port > 0);
        // Where the spec cannot spell it, a patch does.
        let plain = |letter: char| if letter.is_ascii_alphanumeric() || ".:".contains(letter) { letter } else { '-' };
        (!host.is_empty()).then(|| (host.chars().map(plain).collect(), port.unwrap_or(443)))
    }

    pub(super) fn vip_link(&self, vip: &str) -> Option<String> {
        text(&self.shown.document("Layer2VIPConfig", Some(vip))?["link"])
    }

    pub(super) fn is_schedulable(&self) -> bool {
        let cluster = &self.config.document("Config", None).unwrap_or_default()["cluster"];
        let allowed =
            cluster["allowSchedulingOnControlPlanes"].as_bool().or(cluster["allowSchedulingOnMasters"].as_bool());
        match self.document("KubeNodeConfig") {
            Some(node) => node["taints"][CONTROL_PLANE_ROLE].is_null(),
            None => allowed.unwrap_or_default(),
        }
    }

    /// From contract v1.14 a worker's config does not tell.
    pub(super) fn cni(&self, role: Role) -> Option<CniPreset> {
        let network = &self.config.document("Config", None)?["cluster"]["network"];
        match network["cni"]["name"].as_str() {
            _ if self.document("KubeFlannelCNIConfig").is_some() => Some(CniPreset::Flannel),
            _ if network.is_null() => (role == Role::ControlPlane).then_some(CniPreset::None),
            Some("none") => Some(CniPreset::None),
            Some("custom") => Some(CniPreset::Custom),
            _ => Some(CniPreset::Flannel),
        }
    }

    /// The further names in the certificate of the Talos API and, on a control plane, in that of Kubernetes.
    pub(super) fn name_lists(&self, role: Role) -> Vec<Vec<String>> {
        let texts = |list: &Value| list.as_array().into_iter().flatten().map_while(text).collect::<Vec<_>>();
        let talos = texts(&self.legacy["machine"]["certSANs"]);
        let mut kubernetes = match self.document("KubeAPIServerConfig") {
            Some(server) => texts(&server["certExtraSANs"]),
            None => texts(&self.legacy["cluster"]["apiServer"]["certSANs"]),
        };
        // Before contract v1.12 the endpoint's host is generated in front.
        let host = self.endpoint().map(|(host, _)| host);
        if kubernetes.first() == host.as_ref() && (talos.first() != host.as_ref() || kubernetes.get(1) == host.as_ref())
        {
            kubernetes.drain(..kubernetes.len().min(1));
        }
        [talos].into_iter().chain((role == Role::ControlPlane).then_some(kubernetes)).collect()
    }

    pub(super) fn hostname(&self) -> Option<String> {
        text(&self.shown.hostname()?.into()).filter(|name| name.len() <= 253)
    }

    pub(super) fn labels(&self) -> BTreeMap<String, String> {
        let node = self.document("KubeNodeConfig");
        let labels = node.as_ref().map_or(&self.legacy["machine"]["nodeLabels"], |node| &node["labels"]);
        let own = labels.as_object().into_iter().flatten().filter(|(key, _)| !GENERATED_LABELS.contains(&key.as_str()));
        own.filter_map(|(key, value)| Some((key.clone(), text(value).or((value == "").then(String::new))?))).collect()
    }

    /// The disk, if the spec can name it the same way, and whether it is wiped.
    pub(super) fn install(&self) -> (Option<DiskSelector>, bool) {
        if let Some(install) = self.document("UnattendedInstallConfig") {
            let provisioning = &install["provisioning"];
            let disk = text(&provisioning["diskSelector"]["match"]).and_then(|it| selector_in(&it));
            return (disk.clone(), disk.is_some() && provisioning["wipe"] != false);
        }
        let install = &self.legacy["machine"]["install"];
        // A selector beats `disk`.
        let disk =
            match install["diskSelector"].as_object().map(|selector| selector.iter().collect::<Vec<_>>()).as_deref() {
                None => text(&install["disk"]).and_then(|path| path.parse().ok()),
                Some([(key, value)]) => {
                    text(value).filter(|it| !it.contains('*')).and_then(|it| format!("{key}={it}").parse().ok())
                }
                Some(_) => None,
            };
        (disk, install["wipe"] == true)
    }
}

fn selector_in(expression: &str) -> Option<DiskSelector> {
    let literal = |text: &str| serde_json::from_str::<String>(text).ok().filter(|it| !it.is_empty());
    if let Some(link) = expression.strip_suffix(" in disk.symlinks") {
        return literal(link).map(DiskSelector::ByIdPath);
    }
    let (field, value) = expression.split_once(" == ")?;
    literal(value).map(match field {
        "disk.dev_path" => DiskSelector::DevPath,
        "disk.wwid" => DiskSelector::Wwid,
        "disk.serial" => DiskSelector::Serial,
        "disk.bus_path" => DiskSelector::BusPath,
        _ => return None,
    })
}

/// Text that is neither empty nor masked.
fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty() && !text.contains("***")).map(str::to_owned)
}
