//! The base config for a contract and a role, as `talosctl gen config` makes it.

mod documents;
mod legacy;

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use crate::{
    Config, Contract, Error, MachineType, SecretsBundle, Source, Version, decode::Decoder, error::Reason, format::Url,
    secrets::Secrets, source::Origin, yaml::Yaml,
};

const KUBE_PRISM_PORT: u16 = 7445;
const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// What a generated config depends on, beside the bundle and the role. Anything else is a patch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GenerateOptions {
    /// The shape of the config.
    pub contract: Contract,
    /// The name of the cluster.
    pub cluster_name: String,
    /// The URL of the Kubernetes API, such as `https://192.0.2.10:6443`.
    pub endpoint: String,
    /// The tag of every Kubernetes image. It is not checked against the contract.
    pub kubernetes: Version,
    /// Leaves control planes without their taint.
    pub allow_scheduling_on_control_planes: bool,
    /// Further names for the certificates of the Talos API and the Kubernetes API.
    pub cert_sans: Vec<String>,
    /// The device to install to, such as `/dev/sda`.
    pub install_disk: Option<String>,
    /// The installer image. From contract v1.14 it is written only together with a disk.
    pub install_image: Option<String>,
    /// Kernel arguments for the installation. Contract v1.14 has no place for them, and like Talos leaves them out.
    pub install_kernel_arguments: Vec<String>,
    /// The DNS domain of services; `cluster.local` by default.
    pub dns_domain: String,
    /// The port that the API server listens on, if it is not 6443.
    pub api_server_port: Option<u16>,
    /// The URL of a CNI's manifest, to use in place of Flannel.
    pub custom_cni_url: Option<String>,
    /// Kernel parameters.
    pub sysctls: BTreeMap<String, String>,
    /// The URLs of the mirrors of each registry.
    pub registry_mirrors: BTreeMap<String, Vec<String>>,
    /// Whether to use the public discovery service; on by default.
    pub discovery: bool,
    /// Joins the machines in a WireGuard mesh, which needs discovery.
    pub kubespan: bool,
    /// The port of KubePrism, where 0 turns it off. Without one it is on, at 7445, from contract v1.6.
    pub kube_prism_port: Option<u16>,
}

impl GenerateOptions {
    /// The defaults of Talos's library, which names neither an install disk nor an installer image.
    pub fn new(contract: Contract, cluster_name: &str, endpoint: &str, kubernetes: Version) -> Self {
        Self {
            contract,
            cluster_name: cluster_name.to_owned(),
            endpoint: endpoint.to_owned(),
            kubernetes,
            allow_scheduling_on_control_planes: false,
            cert_sans: Vec::new(),
            install_disk: None,
            install_image: None,
            install_kernel_arguments: Vec::new(),
            dns_domain: "cluster.local".to_owned(),
            api_server_port: None,
            custom_cni_url: None,
            sysctls: BTreeMap::new(),
            registry_mirrors: BTreeMap::new(),
            discovery: true,
            kubespan: false,
            kube_prism_port: None,
        }
    }
}

/// Generates the config of one role. The source of its values is named `generated`.
pub fn generate(bundle: &SecretsBundle, options: &GenerateOptions, machine_type: MachineType) -> Result<Config, Error> {
    let origin = Origin::from(Source::new("generated"));
    let refuse = |path, reason| Err(Error::new(path, reason, &origin));
    if !options.contract.can_be_generated() {
        return refuse("", Reason::UnsupportedContract(options.contract));
    }
    let Some(endpoint) =
        Url::parse(&options.endpoint).filter(|url| url.scheme == "https" && !url.hostname().is_empty())
    else {
        return refuse("endpoint", Reason::Expected("a URL such as https://192.0.2.10:6443"));
    };
    let generator = Generator {
        secrets: &bundle.0,
        options,
        endpoint_host: endpoint.hostname(),
        is_control_plane: machine_type == MachineType::ControlPlane,
    };
    let documents = [generator.legacy()].into_iter().chain(generator.documents());
    let documents = documents.map(|json| Yaml::from_json(&json, &origin)).collect::<Result<Vec<_>, _>>()?;
    Config::decode(&documents, Decoder::Config)
}

/// Writes documents as JSON, in which a null or empty field counts as absent and the order of keys does not matter.
struct Generator<'a> {
    secrets: &'a Secrets,
    options: &'a GenerateOptions,
    endpoint_host: &'a str,
    is_control_plane: bool,
}

impl Generator<'_> {
    fn since(&self, minor: u32) -> bool {
        self.options.contract.has(minor)
    }

    fn before(&self, minor: u32) -> bool {
        !self.since(minor)
    }

    fn kube_prism_port(&self) -> Option<u16> {
        self.options.kube_prism_port.or(self.since(6).then_some(KUBE_PRISM_PORT)).filter(|port| *port > 0)
    }

    fn kubelet_image(&self) -> String {
        format!("ghcr.io/siderolabs/kubelet:{}", self.options.kubernetes)
    }

    fn image(&self, component: &str) -> String {
        format!("registry.k8s.io/kube-{component}:{}", self.options.kubernetes)
    }
}

fn pod_security() -> Json {
    json!({
        "apiVersion": "pod-security.admission.config.k8s.io/v1alpha1",
        "kind": "PodSecurityConfiguration",
        "defaults": {
            "enforce": "baseline", "enforce-version": "latest",
            "audit": "restricted", "audit-version": "latest",
            "warn": "restricted", "warn-version": "latest",
        },
        "exemptions": {"namespaces": ["kube-system"], "runtimeClasses": [], "usernames": []},
    })
}

fn audit_policy() -> Json {
    json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata"}]})
}
