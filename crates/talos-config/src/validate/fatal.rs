//! What passes Talos's validation and then stops the boot, the kubelet or the API server.

use std::collections::HashSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use ipnet::IpNet;

use super::{
    Check,
    kubernetes::is_subdomain,
    machine::is_web_url,
    network::{HOSTNAME_RULE, is_hostname, is_key},
};
use crate::{
    Image,
    cursor::Cursor,
    query::KUBERNETES_IMAGES,
    version::{kubernetes_range, supports_kubernetes},
};

/// The name of the secretbox key that the legacy field implies and that is generated.
const ENCRYPTION_KEY_NAME: &str = "key2";

/// Given one of these arguments, Talos no longer writes the component's pod or service.
const RESERVED_ARGUMENTS: [([&str; 2], &[&str]); 4] = [
    (
        ["KubeletConfig.extraArgs", "machine.kubelet.extraArgs"],
        &["bootstrap-kubeconfig", "cert-dir", "config", "container-runtime-endpoint", "kubeconfig"],
    ),
    (
        ["KubeAPIServerConfig.extraArgs", "cluster.apiServer.extraArgs"],
        &[
            "client-ca-file",
            "encryption-provider-config",
            "etcd-cafile",
            "etcd-certfile",
            "etcd-keyfile",
            "etcd-servers",
            "kubelet-client-certificate",
            "kubelet-client-key",
            "proxy-client-cert-file",
            "proxy-client-key-file",
            "requestheader-client-ca-file",
            "service-account-signing-key-file",
            "tls-cert-file",
            "tls-private-key-file",
        ],
    ),
    (
        ["KubeControllerManagerConfig.extraArgs", "cluster.controllerManager.extraArgs"],
        &["cluster-signing-cert-file", "cluster-signing-key-file", "root-ca-file", "service-account-private-key-file"],
    ),
    (["KubeSchedulerConfig.extraArgs", "cluster.scheduler.extraArgs"], &["config", "kubeconfig"]),
];

pub(super) fn check(check: &mut Check<'_>) {
    // A worker ignores the settings of the control plane's components.
    let components = if check.is_control_plane() { usize::MAX } else { 1 };
    KUBERNETES_IMAGES.iter().take(components).flatten().for_each(|path| image(check, path));
    for (paths, reserved) in RESERVED_ARGUMENTS.iter().take(components) {
        let arguments = paths.iter().flat_map(|path| check.config.at(path).entries());
        for (_, argument) in arguments.filter(|(key, _)| reserved.contains(key)) {
            check.refuse(&argument, "is set by Talos, which will not start the component with another value");
        }
    }
    network(check);
    files(check);
    if check.is_worker() {
        labels(check);
    }
    if check.is_control_plane() {
        pod_security(check);
        encryption(check);
    }
}

fn image(check: &mut Check<'_>, path: &str) {
    let (place, running) = (check.config.at(path), check.running);
    let Some(version) = Image::at(&place).and_then(|image| image.version()) else { return };
    let component = check.config.at(path.trim_end_matches(".image"));
    let is_off = component.at("enabled").is(false) || component.at("disabled").is(true);
    if let (Some(false), Some(range), false) =
        (supports_kubernetes(running, &version), kubernetes_range(running), is_off)
    {
        check.refuse(&place, format!("Talos {running} runs only Kubernetes {} to {}", range.start(), range.end()));
    }
}

fn network(check: &mut Check<'_>) {
    let config = check.config;
    check.expect(&config.at("machine.network.hostname"), HOSTNAME_RULE, is_hostname);
    for (_, mirror) in config.at("machine.registries.mirrors").entries() {
        check.expect_each(&mirror.at("endpoints"), "an http:// or https:// URL", is_web_url);
    }
    for path in ["cluster.network.podSubnets", "cluster.network.serviceSubnets"] {
        check.expect_each(&config.at(path), "a subnet", |text| text.parse::<IpNet>().is_ok());
    }
    for rule in config.all("NetworkRuleConfig").filter(|rule| rule.at("portSelector").is_set()) {
        check.require(&rule.at("portSelector.protocol"), "is required, or the rule matches no packet");
    }
}

/// A file that cannot be written ends the boot, every time.
fn files(check: &mut Check<'_>) {
    for file in check.config.at("machine.files").items() {
        let (op, path) = (file.at("op"), file.at("path"));
        check.require(&op, "is required: one of create, append, overwrite");
        check.expect_one_of(&op, &["create", "append", "overwrite"]);
        let can_be_created = path.text().is_some_and(|path| {
            path.trim_start_matches('/').starts_with("var/")
                || path == "/etc/cri/conf.d/20-customization.part"
                || path.rsplit_once('/').is_some_and(|(folder, _)| folder == "/etc/kubernetes/manifests")
        });
        if op.text() == Some("create") && !can_be_created {
            check.report(&[&path, &op], "must be below /var for `op: create`, or the machine does not boot", false);
        }
    }
}

/// Kubernetes refuses the kubelet's whole update, the other labels included.
fn labels(check: &mut Check<'_>) {
    let is_reserved = |key: &str| {
        ["node-role.kubernetes.io/", "node-restriction.kubernetes.io/"].iter().any(|it| key.starts_with(it))
    };
    let labels =
        ["KubeNodeConfig.labels", "machine.nodeLabels"].iter().flat_map(|path| check.config.at(path).entries());
    for (_, label) in labels.filter(|(key, _)| is_reserved(key)) {
        check.refuse(&label, "is a label that a worker may not give itself; set it with `kubectl label node`");
    }
}

fn pod_security(check: &mut Check<'_>) {
    let config = check.config;
    let legacy = config.at("cluster.apiServer.admissionControl").items();
    let legacy = legacy.into_iter().filter(|plugin| plugin.at("name").text() == Some("PodSecurity"));
    for plugin in config.all("KubeAdmissionControlConfig").filter(|plugin| plugin.name == "PodSecurity").chain(legacy) {
        for (_, list) in plugin.at("configuration.exemptions").entries() {
            let mut seen = HashSet::new();
            for exemption in list.items().iter().filter(|item| item.text().is_some_and(|text| !seen.insert(text))) {
                let message = "is already exempt, and the API server does not start with an exemption twice; \
                               leave it out, as a patch appends to this list";
                check.refuse(exemption, message);
            }
        }
        check.expect_each(&plugin.at("configuration.exemptions.namespaces"), "the name of a namespace", |name| {
            is_subdomain(name) && !name.contains('.') && name.len() <= 63
        });
        for mode in ["enforce", "audit", "warn"] {
            let level = plugin.at("configuration.defaults").at(mode);
            check.expect_one_of(&level, &["privileged", "baseline", "restricted"]);
        }
    }
}

fn encryption(check: &mut Check<'_>) {
    check.expect(&check.config.at("cluster.secretboxEncryptionSecret"), "32 bytes in base64", is_key);
    let config = check.config.at("KubeEtcdEncryptionConfig.config");
    if !config.is_set() {
        return;
    }
    let mut reads_old_data = false;
    for entry in config.at("resources").items() {
        let covers = |resource: &Cursor<'_>| matches!(resource.text(), Some("secrets" | "*." | "*.*"));
        let covers_secrets = entry.at("resources").items().iter().any(covers);
        check.require(&entry.at("providers"), "is required");
        for provider in entry.at("providers").items() {
            encryption_provider(check, &provider);
            let keys = provider.at("secretbox.keys").items();
            reads_old_data |=
                covers_secrets && keys.iter().any(|key| key.at("name").text() == Some(ENCRYPTION_KEY_NAME));
        }
    }
    if !reads_old_data {
        // A config in one piece may be that of a cluster that never had the key, or has rewritten its Secrets since.
        let base = check.config.at("machine.ca").node.map(|node| &node.origin().source);
        let is_patched = config.node.is_some_and(|node| node.any(&|node| Some(&node.origin().source) != base));
        let message = format!(
            "has no secretbox key named {ENCRYPTION_KEY_NAME} for secrets, so Secrets that were written with it cannot be \
             read; keep that key, after any new one"
        );
        check.report(&[&config], message, !is_patched);
    }
}

fn encryption_provider(check: &mut Check<'_>, provider: &Cursor<'_>) {
    let [(kind, settings)] = &provider.entries()[..] else {
        return check.refuse(provider, "needs exactly one of secretbox, aescbc, aesgcm, kms and identity");
    };
    let (expected, lengths): (_, &[usize]) = match *kind {
        "secretbox" => ("32 bytes in base64", &[32]),
        "aescbc" | "aesgcm" => ("16, 24 or 32 bytes in base64", &[16, 24, 32]),
        _ => return,
    };
    let keys = settings.at("keys").items();
    if keys.is_empty() {
        check.refuse(&settings.at("keys"), "needs at least one key");
    }
    for key in keys {
        check.require(&key.at("name"), "is required");
        check.require(&key.at("secret"), "is required");
        check.expect(&key.at("secret"), expected, |text| {
            STANDARD.decode(text.replace(['\r', '\n'], "")).is_ok_and(|bytes| lengths.contains(&bytes.len()))
        });
    }
}
