//! Legacy fields that Talos refuses beside the document that replaces them.

use super::{
    Check,
    network::{HOSTNAME_PATCH, is_address},
};
use crate::cursor::Cursor;

/// A document, or the part of one that must be set; then the legacy fields that it rules out, each with the field
/// that takes its place.
const CONFLICTS: &[(&str, &[(&str, &str)])] = &[
    ("DiscoveryIdentityConfig", &[("cluster.id", "clusterID"), ("cluster.secret", "clusterSecret")]),
    ("DiscoveryServiceConfig", &[("cluster.discovery", "")]),
    ("UnattendedInstallConfig", &[("machine.install", "")]),
    ("KubeClusterConfig", &[("cluster.clusterName", "clusterName"), ("cluster.controlPlane.endpoint", "endpoint")]),
    ("KubeNetworkConfig", &[("cluster.network", "")]),
    ("KubeFlannelCNIConfig", &[("cluster.network", "")]),
    ("KubeletConfig", &[("machine.kubelet", "")]),
    ("KubeCredentialProviderConfig", &[("machine.kubelet", "")]),
    (
        "KubeNodeConfig",
        &[
            ("cluster.allowSchedulingOnControlPlanes", "taints"),
            ("cluster.allowSchedulingOnMasters", "taints"),
            ("machine.nodeLabels", "labels"),
            ("machine.nodeAnnotations", "annotations"),
            ("machine.nodeTaints", "taints"),
            ("machine.kubelet.nodeIP", "nodeIP"),
            ("machine.kubelet.registerWithFQDN", "registerWithFQDN"),
            ("machine.kubelet.skipNodeRegistration", "skipNodeRegistration"),
        ],
    ),
    ("KubePrismConfig", &[("machine.features.kubePrism", "")]),
    ("KubeTalosAPIAccessConfig", &[("machine.features.kubernetesTalosAPIAccess", "")]),
    ("KubeAPIServerConfig", &[("cluster.apiServer", ""), ("cluster.controlPlane.localAPIServerPort", "apiPort")]),
    ("KubeAdmissionControlConfig", &[("cluster.apiServer.admissionControl", "")]),
    ("KubeAuditPolicyConfig", &[("cluster.apiServer.auditPolicy", "configuration")]),
    ("KubeAPIServerCAConfig", &[("cluster.ca", "")]),
    ("KubeAggregatorCAConfig", &[("cluster.aggregatorCA", "")]),
    ("KubeServiceAccountConfig", &[("cluster.serviceAccount", "")]),
    ("KubeEtcdEncryptionConfig", &[("cluster.secretboxEncryptionSecret", ""), ("cluster.aescbcEncryptionSecret", "")]),
    (
        "KubeControllerManagerConfig",
        &[("cluster.controllerManager", ""), ("machine.controlPlane.controllerManager", "enabled")],
    ),
    ("KubeSchedulerConfig", &[("cluster.scheduler", ""), ("machine.controlPlane.scheduler", "enabled")]),
    ("KubeProxyConfig", &[("cluster.proxy", "")]),
    ("KubeCoreDNSConfig", &[("cluster.coreDNS", "")]),
    ("CRIBaseRuntimeSpecConfig", &[("machine.baseRuntimeSpecOverrides", "overrides")]),
    ("ImageCacheConfig", &[("machine.features.imageCache", "")]),
    ("HostnameConfig", &[("machine.network.hostname", "hostname"), ("machine.features.stableHostname", "auto")]),
    (
        "ResolverConfig",
        &[
            ("machine.network.nameservers", "nameservers"),
            ("machine.network.searchDomains", "searchDomains.domains"),
            ("machine.network.disableSearchDomain", "searchDomains.disableDefault"),
        ],
    ),
    ("ResolverConfig.hostDNS", &[("machine.features.hostDNS", "hostDNS")]),
    (
        "TimeSyncConfig",
        &[
            ("machine.time.disabled", "enabled"),
            ("machine.time.servers", "ntp.servers"),
            ("machine.time.bootTimeout", "bootTimeout"),
        ],
    ),
    ("KubeSpanConfig", &[("machine.network.kubespan", "")]),
];

/// Any other switch conflicts even when it is off.
const HARMLESS_WHEN_FALSE: [&str; 3] =
    ["machine.features.stableHostname", "machine.network.disableSearchDomain", "machine.time.disabled"];

pub(super) fn check(check: &mut Check<'_>) {
    let config = check.config;
    for (part, fields) in CONFLICTS {
        let document = config.at(part);
        for (path, successor) in fields.iter().filter(|_| document.is_set()) {
            let legacy = config.at(path);
            if takes_effect(path, &legacy) {
                let kind = part.split('.').next().unwrap_or(part);
                check.report(&[&legacy, &document], advice(kind, successor), false);
            }
        }
    }

    // Talos means to look at `authorizationConfig` here, and looks at the admission plugins.
    let (plugins, authorizer) = (config.at("cluster.apiServer.admissionControl"), config.at("KubeAuthorizerConfig"));
    if plugins.is_set() && authorizer.is_set() {
        let message = "Talos refuses it beside KubeAuthorizerConfig; use KubeAdmissionControlConfig";
        check.report(&[&plugins, &authorizer], message, false);
    }

    for volume in config.all("VolumeConfig").filter(|volume| matches!(volume.name, "STATE" | "EPHEMERAL")) {
        let legacy = config.at("machine.systemDiskEncryption").at(&volume.name.to_lowercase());
        let encryption = volume.at("encryption");
        if legacy.is_set() && encryption.is_set() {
            check.report(&[&legacy, &encryption], advice(&volume.path, "encryption"), false);
        }
    }
}

fn takes_effect(path: &str, legacy: &Cursor<'_>) -> bool {
    match path {
        // Talos skips a name server that is no address.
        "machine.network.nameservers" => legacy.items().iter().filter_map(Cursor::text).any(is_address),
        _ => legacy.is_set() && !(legacy.is(false) && HARMLESS_WHEN_FALSE.contains(&path)),
    }
}

fn advice(document: &str, field: &str) -> String {
    let conflict = format!("conflicts with the {document} document, which replaces it");
    match field {
        "" => conflict,
        "hostname" => format!("{conflict}; set it there instead, together with `auto: off`: {HOSTNAME_PATCH}"),
        _ => format!("{conflict}; use `{field}` there"),
    }
}
