//! Rules for the cluster and the components of Kubernetes.

use ipnet::IpNet;

use super::{
    Check,
    machine::{is_reachable, is_web_url},
    network::{is_key, subnet_filters},
};
use crate::{cursor::Cursor, format::Url};

/// Kubelet settings that Talos keeps for itself.
const PROTECTED_KUBELET_SETTINGS: [&str; 13] = [
    "apiVersion",
    "authentication",
    "authorization",
    "cgroupRoot",
    "kind",
    "kubeletCgroups",
    "port",
    "protectKernelDefaults",
    "resolvConf",
    "rotateCertificates",
    "seccompDefault",
    "staticPodPath",
    "systemCgroups",
];

/// The starts of API server arguments that other documents have taken over.
const SUPERSEDED_ARGUMENTS: [(&str, &str); 6] = [
    ("anonymous-auth", "KubeAuthenticationConfig"),
    ("authentication-config", "KubeAuthenticationConfig"),
    ("oidc-", "KubeAuthenticationConfig"),
    ("authorization-config", "KubeAuthorizerConfig"),
    ("authorization-mode", "KubeAuthorizerConfig"),
    ("authorization-webhook-", "KubeAuthorizerConfig"),
];

const TALOS_ROLES: [&str; 7] = [
    "os:admin",
    "os:operator",
    "os:reader",
    "os:etcd:backup",
    "os:image:verifier",
    "os:meta:writer",
    "os:impersonator",
];

pub(super) fn check(check: &mut Check<'_>) {
    cluster(check);
    discovery(check);
    subnets(check);
    node(check);
    api_server(check);
    components(check);
    manifests(check);
}

fn cluster(check: &mut Check<'_>) {
    let config = check.config;
    for path in ["KubeClusterConfig.endpoint", "cluster.controlPlane.endpoint"] {
        check.expect(&config.at(path), "a URL with a host, and a port up to 65535", |url| {
            Url::parse(url).is_some_and(is_reachable)
        });
    }
    if !check.running.has(14) && config.at("cluster").is_set() {
        check.require(&config.at("cluster.controlPlane"), "is required");
    }
    check.expect(&config.at("cluster.network.dnsDomain"), "a DNS name", |name| {
        let is_label = |label: &str| {
            (1..=63).contains(&label.len()) && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
        };
        name.strip_suffix('.').unwrap_or(name).split('.').all(|label| is_label(label) && !label.starts_with('-'))
    });
    check.expect_between(&config.at("KubePrismConfig.port"), 1, 65535);
    for path in ["cluster.etcd.advertisedSubnets", "cluster.etcd.listenSubnets"] {
        subnet_filters(check, &config.at(path));
    }
    check.exclusive(&config.at("cluster.etcd.subnet"), &config.at("cluster.etcd.advertisedSubnets"));
    let legacy_access =
        Some(config.at("machine.features.kubernetesTalosAPIAccess")).filter(|access| access.at("enabled").is(true));
    for access in config.all("KubeTalosAPIAccessConfig").chain(legacy_access) {
        access.at("allowedRoles").items().iter().for_each(|role| check.expect_one_of(role, &TALOS_ROLES));
    }
    if !check.is_control_plane() {
        return;
    }
    if config.at("cluster.etcd").is_set() {
        check.require(&config.at("cluster.etcd.ca"), "is required");
    }
    let (name, urls) = (config.at("cluster.network.cni.name"), config.at("cluster.network.cni.urls"));
    check.expect_one_of(&name, &["flannel", "custom", "none"]);
    match (name.text() == Some("custom"), urls.is_set()) {
        (true, false) => check.report(&[&urls, &name], "is empty, so no CNI is installed", true),
        (false, true) => check.report(&[&urls, &name], "needs the CNI's name to be custom", false),
        _ => {}
    }
    let encryption = config.at("KubeEtcdEncryptionConfig");
    let is_encrypted = encryption.is_set()
        || config.either("cluster.secretboxEncryptionSecret", "cluster.aescbcEncryptionSecret").is_set();
    if check.running.has(14) && config.either("KubeAPIServerCAConfig", "cluster.ca").is_set() && !is_encrypted {
        check.refuse(&encryption, "is required on control planes");
    }
}

fn discovery(check: &mut Check<'_>) {
    let config = check.config;
    check.expect(&config.at("DiscoveryIdentityConfig.clusterSecret"), "32 bytes in base64", is_key);
    let legacy = config.at("cluster.discovery");
    let is_used = config.at("DiscoveryServiceConfig").is_set()
        || (legacy.at("enabled").is(true) && !legacy.at("registries.service.disabled").is(true));
    if is_used {
        check.expect(&legacy.at("registries.service.endpoint"), "a URL without a path", |url| {
            Url::parse(url).is_some_and(|url| matches!(url.path, "" | "/"))
        });
    }
    if is_used && !config.at("DiscoveryIdentityConfig").is_set() {
        for path in ["cluster.id", "cluster.secret"] {
            check.require(&config.at(path), "is required for discovery, unless there is a DiscoveryIdentityConfig");
        }
    }
}

/// Talos does not check the legacy subnets at all.
fn subnets(check: &mut Check<'_>) {
    let network = check.config.at("KubeNetworkConfig");
    let (pods, services) = (network.at("podSubnets"), network.at("serviceSubnets"));
    if pods.items().len() != services.items().len() {
        check.report(&[&pods, &services], "must have as many subnets as `serviceSubnets`", false);
    }
    for (list, is_for_pods) in [(&pods, true), (&services, false)] {
        let mut families = Vec::new();
        for item in list.items() {
            let Some(subnet) = item.text().and_then(|text| text.parse::<IpNet>().ok()) else { continue };
            let is_v4 = matches!(subnet, IpNet::V4(_));
            if families.contains(&is_v4) {
                check.refuse(&item, "only one subnet of each IP family is allowed");
            } else {
                families.push(is_v4);
            }
            let (mask, default) = if is_v4 { ("nodeCIDRMaskSizeIPv4", 24) } else { ("nodeCIDRMaskSizeIPv6", 64) };
            let mask = network.at(mask);
            let node_bits = mask.int().unwrap_or(default) - i128::from(subnet.prefix_len());
            let host_bits = subnet.max_prefix_len() - subnet.prefix_len();
            let message = match () {
                () if subnet != subnet.trunc() => "has host bits set",
                () if host_bits < 4 => "is too small: it needs at least 4 host bits",
                () if !is_for_pods && host_bits > 20 => "is too large: it may have at most 20 host bits",
                () if is_for_pods && node_bits < 0 => "is smaller than the subnet of one node",
                () if is_for_pods && node_bits > 16 => "may be at most 16 bits shorter than the subnet of one node",
                () => continue,
            };
            check.report(&[&item, &mask], message, false);
        }
    }
}

fn node(check: &mut Check<'_>) {
    let config = check.config;
    for settings in [config.at("KubeletConfig.config"), config.at("machine.kubelet.extraConfig")] {
        for (_, setting) in settings.entries().iter().filter(|(key, _)| PROTECTED_KUBELET_SETTINGS.contains(key)) {
            check.refuse(setting, "is set by Talos and cannot be overridden");
        }
    }
    for path in ["KubeNodeConfig.nodeIP.validSubnets", "machine.kubelet.nodeIP.validSubnets"] {
        subnet_filters(check, &config.at(path));
    }
    let both = |paths: [&str; 2]| paths.map(|path| config.at(path).entries()).concat();
    let labels = both(["KubeNodeConfig.labels", "machine.nodeLabels"]);
    let annotations = both(["KubeNodeConfig.annotations", "machine.nodeAnnotations"]);
    let taints = both(["KubeNodeConfig.taints", "machine.nodeTaints"]);
    for (_, entry) in labels.iter().chain(&taints).filter(|(key, _)| !is_qualified_name(key)) {
        check.refuse(entry, "is not a valid key in Kubernetes");
    }
    for (_, entry) in annotations.iter().filter(|(key, _)| !is_qualified_name(&key.to_lowercase())) {
        check.refuse(entry, "is not a valid key in Kubernetes");
    }
    for (_, label) in &labels {
        check.expect(
            label,
            "at most 63 letters, digits, `-`, `_` and `.`, with none of the last three at an end",
            is_label_value,
        );
    }
    for (_, taint) in &taints {
        check.expect(
            taint,
            "NoSchedule, PreferNoSchedule or NoExecute, after an optional value and a colon",
            |taint| {
                let (value, effect) = taint.split_once(':').unwrap_or(("", taint));
                is_label_value(value) && matches!(effect, "NoSchedule" | "PreferNoSchedule" | "NoExecute")
            },
        );
    }
}

fn api_server(check: &mut Check<'_>) {
    let config = check.config;
    for (key, argument) in config.at("KubeAPIServerConfig.extraArgs").entries() {
        if let Some((_, kind)) = SUPERSEDED_ARGUMENTS.iter().find(|(start, _)| key.starts_with(start)) {
            check.refuse(&argument, format!("is not allowed; use {kind}"));
        }
    }
    let authorizers = config.at("cluster.apiServer.authorizationConfig");
    for (key, argument) in config.at("cluster.apiServer.extraArgs").entries() {
        if key == "authorization-mode" || key.starts_with("authorization-webhook-") {
            check.exclusive(&argument, &authorizers);
        }
    }
    for authorizer in config.all("KubeAuthorizerConfig").chain(authorizers.items()) {
        check.expect_one_of(&authorizer.at("type"), &["Node", "RBAC", "Webhook"]);
    }
    for authorizer in config.all("KubeAuthorizerConfig").filter(|each| each.at("type").text() == Some("Webhook")) {
        check.require(&authorizer.at("webhook"), "is required for the type Webhook");
    }
}

fn components(check: &mut Check<'_>) {
    let config = check.config;
    let switchable = ["KubeControllerManagerConfig", "KubeSchedulerConfig", "KubeProxyConfig"];
    for component in switchable.iter().flat_map(|kind| config.all(kind)).filter(|each| !each.at("enabled").is(false)) {
        check.require(&component.at("image"), "is required unless `enabled` is false");
        check.expect_one_of(&component.at("mode"), &["iptables", "ipvs", "nftables"]);
        resources(check, &component);
    }
    for path in ["KubeAPIServerConfig", "cluster.apiServer", "cluster.controllerManager", "cluster.scheduler"] {
        resources(check, &config.at(path));
    }
}

fn resources(check: &mut Check<'_>, component: &Cursor<'_>) {
    let amounts = ["resources.requests", "resources.limits"].map(|side| component.at(side).entries()).concat();
    for (_, amount) in amounts.iter().filter(|(resource, _)| !matches!(*resource, "cpu" | "memory")) {
        check.refuse(amount, "only cpu and memory are supported");
    }
}

fn manifests(check: &mut Check<'_>) {
    let config = check.config;
    check.unique(&config.at("cluster.inlineManifests"), "name");
    let kinds = ["KubeInlineManifestConfig", "KubeExternalManifestConfig", "KubeStaticPodConfig"];
    for document in kinds.iter().flat_map(|kind| config.all(kind)).filter(|document| !is_subdomain(document.name)) {
        check.refuse(&document, "its name must be lower-case letters, digits, `-` and `.`, as in DNS");
    }
    for manifest in config.all("KubeExternalManifestConfig") {
        check.expect(&manifest.at("url"), "an http:// or https:// URL", is_web_url);
    }
    let provider = config.at("cluster.externalCloudProvider");
    if provider.at("manifests").is_set() && !provider.at("enabled").is(true) {
        check.refuse(&provider, "has manifests but is not enabled");
    }
}

fn is_qualified_name(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_subdomain) && !name.is_empty() && is_label_value(name)
}

fn is_label_value(text: &str) -> bool {
    let marks = ['-', '_', '.'];
    text.len() <= 63
        && text.trim_matches(marks) == text
        && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(&c))
}

pub(super) fn is_subdomain(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
    };
    name.len() <= 253 && name.split('.').all(is_label)
}
