//! The cluster that a config describes: its keys, its networks and its control plane.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use serde_json::{Value, json};

use super::manifests::{self, ApiAccess, Manifest};
use super::{Authority, Documents, accepted_cas, either, image_or_default, items, pem, text, texts};
use crate::model::Release;

/// A manifest whose name or address has one of these words is taken for a CNI.
const CNI_WORDS: [&str; 6] = ["cni", "cilium", "calico", "flannel", "kube-router", "antrea"];

#[rustfmt::skip]
const API_SERVER_KINDS: [&str; 9] = [
    "KubeAPIServerConfig", "KubeAPIServerCAConfig", "KubeAggregatorCAConfig", "KubeAdmissionControlConfig",
    "KubeAuditPolicyConfig", "KubeAuthenticationConfig", "KubeAuthorizerConfig", "KubeEtcdEncryptionConfig",
    "KubeServiceAccountConfig",
];

pub(crate) struct Kubernetes {
    pub(crate) name: String,
    pub(crate) endpoint: String,
    pub(crate) ca: Authority,
    /// Includes `ca`.
    pub(crate) accepted_cas: Vec<String>,
    pub(crate) etcd_ca: Authority,
    pub(crate) aggregator_ca: Authority,
    pub(crate) token: String,
    pub(crate) service_account_key: String,
    /// The public keys whose tokens it accepts besides.
    pub(crate) accepted_token_keys: Vec<String>,
    pub(crate) service_account_issuer: String,
    /// The `resources` of an EncryptionConfiguration.
    pub(crate) encryption: Value,
    /// The `plugins` of an AdmissionConfiguration.
    pub(crate) admission: Vec<Value>,
    pub(crate) dns_domain: String,
    pub(crate) pod_subnets: Vec<IpNet>,
    pub(crate) service_subnets: Vec<IpNet>,
    pub(crate) extra_names: Vec<String>,
    pub(crate) port: u16,
    /// The static pods; none on a worker.
    pub(crate) components: Vec<Component>,
    /// None on a worker.
    pub(crate) manifests: Vec<Manifest>,
    pub(crate) api_access: Option<ApiAccess>,
    pub(crate) installs_cni: bool,
    /// Any difference here restarts the machine's API server.
    pub(crate) api_server_inputs: Vec<Value>,
}

pub(crate) struct Component {
    pub(crate) name: &'static str,
    pub(crate) image: String,
    /// Its part of the config; the static pod is replaced when that changes.
    pub(crate) section: Value,
}

impl Kubernetes {
    /// Changes whenever a static pod is replaced.
    pub(crate) fn fingerprint(&self, component: &Component) -> String {
        let mut hasher = DefaultHasher::new();
        (component.name, &component.image, component.section.to_string()).hash(&mut hasher);
        if component.name == "kube-apiserver" {
            self.api_server_inputs.hash(&mut hasher);
        }
        format!("{:016x}", hasher.finish())
    }

    pub(super) fn read(documents: &Documents, control_plane: bool, release: &Release) -> Self {
        let cluster = &documents.legacy["cluster"];
        let (identity, authority) = (documents.one("KubeClusterConfig"), documents.one("KubeAPIServerCAConfig"));
        let network = either(documents.one("KubeNetworkConfig"), &cluster["network"]);
        let (server, issuer) =
            (documents.one("KubeAPIServerConfig"), &documents.one("KubeServiceAccountConfig")["issuer"]);
        let endpoint = either(&identity["endpoint"], &cluster["controlPlane"]["endpoint"]);
        let ca = Authority::read(either(&authority["issuingCA"], &cluster["ca"]));
        let plugins =
            items(&cluster["apiServer"]["admissionControl"]).iter().chain(documents.each("KubeAdmissionControlConfig"));
        let port = either(&server["apiPort"], &cluster["controlPlane"]["localAPIServerPort"]).as_u64();
        let legacy_inputs =
            ["apiServer", "ca", "acceptedCAs", "aggregatorCA", "serviceAccount", "secretboxEncryptionSecret"];
        Self {
            name: text(either(&identity["clusterName"], &cluster["clusterName"])),
            endpoint: text(endpoint),
            accepted_cas: accepted_cas(&ca, either(&authority["acceptedCAs"], &cluster["acceptedCAs"])),
            ca,
            etcd_ca: Authority::read(&cluster["etcd"]["ca"]),
            aggregator_ca: Authority::read(either(
                &documents.one("KubeAggregatorCAConfig")["issuingCA"],
                &cluster["aggregatorCA"],
            )),
            token: text(&cluster["token"]),
            service_account_key: pem(either(&issuer["privateKey"], &cluster["serviceAccount"]["key"])),
            accepted_token_keys: texts(&documents.one("KubeServiceAccountConfig")["accepted"]["publicKeys"]),
            service_account_issuer: text(either(&issuer["issuerURL"], endpoint)),
            encryption: encryption(documents),
            admission: plugins
                .map(|plugin| json!({"name": plugin["name"], "configuration": plugin["configuration"]}))
                .collect(),
            dns_domain: network["dnsDomain"]
                .as_str()
                .filter(|name| !name.is_empty())
                .unwrap_or("cluster.local")
                .to_owned(),
            pod_subnets: subnets(&network["podSubnets"], "10.244.0.0/16"),
            service_subnets: subnets(&network["serviceSubnets"], "10.96.0.0/12"),
            extra_names: texts(either(&server["certExtraSANs"], &cluster["apiServer"]["certSANs"])),
            port: port.and_then(|port| port.try_into().ok()).filter(|&port| port != 0).unwrap_or(6443),
            components: if control_plane { components(documents, release) } else { Vec::new() },
            manifests: if control_plane { manifests::render(documents, release) } else { Vec::new() },
            api_access: ApiAccess::read(documents),
            installs_cni: installs_cni(documents),
            api_server_inputs: (legacy_inputs.iter().map(|key| &cluster[key]).chain([endpoint]))
                .chain(API_SERVER_KINDS.iter().flat_map(|kind| documents.each(kind)))
                .cloned()
                .collect(),
        }
    }

    pub(crate) fn has_keys_of(&self, other: &Self) -> bool {
        (&self.ca, &self.accepted_cas, &self.encryption) == (&other.ca, &other.accepted_cas, &other.encryption)
            && (&self.service_account_key, &self.accepted_token_keys)
                == (&other.service_account_key, &other.accepted_token_keys)
    }

    pub(crate) fn subnets_contain(&self, address: Ipv4Addr) -> bool {
        self.pod_subnets.iter().chain(&self.service_subnets).any(|subnet| subnet.contains(&IpAddr::V4(address)))
    }
}

fn subnets(listed: &Value, default: &str) -> Vec<IpNet> {
    let listed = Some(texts(listed)).filter(|listed| !listed.is_empty()).unwrap_or_else(|| vec![default.to_owned()]);
    listed.iter().filter_map(|subnet| subnet.parse().ok()).collect()
}

fn encryption(documents: &Documents) -> Value {
    if let Some(document) = documents.each("KubeEtcdEncryptionConfig").next() {
        return document["config"]["resources"].clone();
    }
    let providers: Vec<Value> = [("secretbox", "key2"), ("aescbc", "key1")]
        .into_iter()
        .map(|(provider, name)| {
            (provider, name, text(&documents.legacy["cluster"][format!("{provider}EncryptionSecret")]))
        })
        .filter(|(_, _, secret)| !secret.is_empty())
        .map(|(provider, name, secret)| json!({provider: {"keys": [{"name": name, "secret": secret}]}}))
        .chain([json!({"identity": {}})])
        .collect();
    json!([{"resources": ["secrets"], "providers": providers}])
}

fn components(documents: &Documents, release: &Release) -> Vec<Component> {
    let all = [
        ("kube-apiserver", "KubeAPIServerConfig", "apiServer"),
        ("kube-controller-manager", "KubeControllerManagerConfig", "controllerManager"),
        ("kube-scheduler", "KubeSchedulerConfig", "scheduler"),
    ];
    let component = |(name, kind, field): (&'static str, &str, &str)| {
        let section = either(documents.one(kind), &documents.legacy["cluster"][field]);
        let disabled =
            section["enabled"] == false || documents.legacy["machine"]["controlPlane"][field]["disabled"] == true;
        let image = image_or_default(section, &format!("registry.k8s.io/{name}"), release);
        (!disabled).then(|| Component { name, image, section: section.clone() })
    };
    all.into_iter().filter_map(component).collect()
}

fn installs_cni(documents: &Documents) -> bool {
    let cluster = &documents.legacy["cluster"];
    let cni = &cluster["network"]["cni"];
    let by_legacy = match cni["name"].as_str() {
        Some("none") => false,
        Some("custom") => !items(&cni["urls"]).is_empty(),
        _ => documents.one("KubeNetworkConfig").is_null(),
    };
    let manifests = (items(&cluster["inlineManifests"]).iter())
        .chain(documents.each("KubeInlineManifestConfig"))
        .chain(documents.each("KubeExternalManifestConfig"));
    let mut names =
        manifests.flat_map(|manifest| [&manifest["name"], &manifest["url"]]).chain(items(&cluster["extraManifests"]));
    by_legacy
        || !documents.one("KubeFlannelCNIConfig").is_null()
        || names.any(|name| CNI_WORDS.iter().any(|word| text(name).contains(word)))
}
