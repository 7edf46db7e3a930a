//! Questions about a config whose answer may be in the legacy document or in a newer one.

use ipnet::IpNet;

use crate::{Config, Version, cursor::Cursor};

pub(crate) const DEFAULT_POD_SUBNET: &str = "10.244.0.0/16";
pub(crate) const DEFAULT_SERVICE_SUBNET: &str = "10.96.0.0/12";

/// The image of each Kubernetes component: in its own document, and in the legacy one.
pub(crate) const KUBERNETES_IMAGES: [[&str; 2]; 5] = [
    ["KubeletConfig.image", "machine.kubelet.image"],
    ["KubeAPIServerConfig.image", "cluster.apiServer.image"],
    ["KubeControllerManagerConfig.image", "cluster.controllerManager.image"],
    ["KubeSchedulerConfig.image", "cluster.scheduler.image"],
    ["KubeProxyConfig.image", "cluster.proxy.image"],
];

/// The role of a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MachineType {
    /// Runs etcd and the Kubernetes control plane, and holds the cluster's keys.
    ControlPlane,
    /// Runs workloads only.
    Worker,
}

/// A container image that a config names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// The field that names it.
    pub path: String,
    /// Repository, tag and digest as written.
    pub reference: String,
}

impl Image {
    /// The version in the tag. A variant such as `-fat` is dropped; `-alpha`, `-beta` and `-rc` are kept.
    pub fn version(&self) -> Option<Version> {
        let name = self.reference.split('@').next()?.rsplit('/').next()?;
        let mut parts = name.split_once(':')?.1.split('-');
        let release = parts.next()?;
        let is_pre_release = |part: &&str| {
            matches!(part.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'), "alpha" | "beta" | "rc")
        };
        match parts.next().filter(is_pre_release) {
            Some(pre_release) => format!("{release}-{pre_release}").parse().ok(),
            None => release.parse().ok(),
        }
    }

    pub(crate) fn at(cursor: &Cursor<'_>) -> Option<Self> {
        Some(Self { reference: cursor.text()?.to_owned(), path: cursor.path.clone() })
    }
}

impl Config {
    /// The role, as Talos reads `machine.type`; `None` without `machine`, or for a word that Talos does not know.
    pub fn machine_type(&self) -> Option<MachineType> {
        let machine = Some(self.at("machine")).filter(Cursor::is_set)?;
        match machine.at("type").text() {
            Some("controlplane" | "init") => Some(MachineType::ControlPlane),
            Some("worker" | "join") | None => Some(MachineType::Worker),
            Some(_) => None,
        }
    }

    /// The static host name, if there is one.
    pub fn hostname(&self) -> Option<String> {
        self.either("HostnameConfig.hostname", "machine.network.hostname").text().map(str::to_owned)
    }

    /// The subnets that pods get addresses from. A legacy entry that is no subnet is left out.
    pub fn pod_subnets(&self) -> Vec<IpNet> {
        subnets(&self.either("KubeNetworkConfig.podSubnets", "cluster.network.podSubnets"), DEFAULT_POD_SUBNET)
    }

    /// The subnets that services get addresses from. A legacy entry that is no subnet is left out.
    pub fn service_subnets(&self) -> Vec<IpNet> {
        let list = self.either("KubeNetworkConfig.serviceSubnets", "cluster.network.serviceSubnets");
        subnets(&list, DEFAULT_SERVICE_SUBNET)
    }

    /// The images of the kubelet, the control plane's components and kube-proxy, as far as the config states them.
    pub fn kubernetes_images(&self) -> Vec<Image> {
        KUBERNETES_IMAGES.as_flattened().iter().filter_map(|path| Image::at(&self.at(path))).collect()
    }

    /// The image that installs Talos, if the config states one.
    pub fn installer_image(&self) -> Option<Image> {
        Image::at(&self.either("UnattendedInstallConfig.installer.image", "machine.install.image"))
    }
}

fn subnets(list: &Cursor<'_>, default: &str) -> Vec<IpNet> {
    let stated = list.items().into_iter().filter_map(|item| item.text());
    stated.chain((!list.is_set()).then_some(default)).filter_map(|text| text.parse().ok()).collect()
}
