//! Rules for the machine itself: its role, keys, installation and system services.

use super::{Check, Platform};
use crate::{cursor::Cursor, format::Url};

/// What Talos itself keeps in `/etc`: files, and folders with all that is in them.
const MANAGED_IN_ETC: [&str; 19] = [
    "apparmor",
    "apparmor.d",
    "ca-certificates",
    "cni",
    "cri",
    "extensions.yaml",
    "hosts",
    "iscsi",
    "kubernetes",
    "localtime",
    "lvm",
    "machine-id",
    "nvme",
    "os-release",
    "pki",
    "resolv.conf",
    "selinux",
    "ssl",
    "xattr.conf",
];

pub(super) fn check(check: &mut Check<'_>) {
    let config = check.config;
    let machine = config.at("machine");
    if machine.is_set() {
        role(check, &machine);
        install(check, &machine.at("install"));
        system(check, &machine);
    }
    if config.at("persist").is(false) {
        check.refuse(&config.at("persist"), "cannot be turned off");
    }
    let unattended = config.at("UnattendedInstallConfig");
    if unattended.is_set() && !unattended.at("installer.image").is_set() {
        check.report(&[&unattended.at("installer.image")], "is not set, so Talos chooses the installer", true);
    }
    for file in config.all("EtcFileConfig") {
        if file.name.starts_with(['/', '.']) || file.name.split('/').any(|part| part == "..") {
            check.refuse(&file, "its name must be a path inside /etc, relative to it");
        } else if file.name.split('/').next().is_some_and(|top| MANAGED_IN_ETC.contains(&top)) {
            check.refuse(&file, "Talos manages this file");
        }
    }
    for log in config.all("KmsgLogConfig") {
        check.expect(&log.at("url"), "a tcp:// or udp:// URL with a port and no path", |url| {
            Url::parse(url)
                .is_some_and(|url| is_log_sink(url) && !url.port().is_empty() && matches!(url.path, "" | "/"))
        });
    }
    for service in config.all("ExtensionServiceConfig") {
        if !service.at("configFiles").is_set() && !service.at("environment").is_set() {
            check.refuse(&service, "needs `configFiles` or `environment`");
        }
    }
    registries(check);
}

fn role(check: &mut Check<'_>, machine: &Cursor<'_>) {
    let (kind, ca) = (machine.at("type"), machine.at("ca"));
    match (check.role, kind.text()) {
        (None, _) => check.refuse(&kind, "expected controlplane or worker"),
        (_, None | Some("join")) => check.report(&[&kind], "is read as worker; say so", true),
        _ => {}
    }
    if check.is_control_plane() {
        check.require(&ca.at("key"), "is required on control planes");
    }
    if check.is_worker() {
        if !machine.at("acceptedCAs").is_set() {
            check.require(&ca.at("crt"), "is required unless there are `acceptedCAs`");
        }
        for path in ["machine.ca.key", "cluster.ca.key", "cluster.etcd"] {
            check.refuse_if_set(&check.config.at(path), "is allowed only on control planes");
        }
        let access = machine.at("features.kubernetesTalosAPIAccess");
        if access.at("enabled").is(true) {
            check.refuse(&access, "is allowed only on control planes");
        }
    }
}

fn install(check: &mut Check<'_>, install: &Cursor<'_>) {
    check.unique(&install.at("extensions"), "image");
    check.warn_if_set(&install.at("extensions"), "is deprecated; build extensions into the installer image");
    if check.platform != Platform::Metal {
        return;
    }
    if !install.is_set() {
        if !check.running.has(14) {
            check.refuse(install, "is required on metal");
        }
        return;
    }
    if !install.at("disk").is_set() && !install.at("diskSelector").is_set() {
        check.refuse(install, "needs `disk` or `diskSelector`");
    }
    check.expect_one_of(&install.at("diskSelector.type"), &["ssd", "hdd", "nvme", "sd"]);
    let (arguments, from_image) = (install.at("extraKernelArgs"), install.at("grubUseUKICmdline"));
    if arguments.is_set() && from_image.is(true) {
        let message = "needs `grubUseUKICmdline: false`; or build the arguments into the installer image";
        check.report(&[&arguments, &from_image], message, false);
    }
}

fn system(check: &mut Check<'_>, machine: &Cursor<'_>) {
    if check.running.has(14) {
        check.warn_if_set(&machine.at("files"), "is deprecated; use EtcFileConfig or CRICustomizationConfig");
        check.warn_if_set(&machine.at("baseRuntimeSpecOverrides"), "is deprecated; use CRIBaseRuntimeSpecConfig");
    }
    check.expect_one_of(&machine.at("features.nodeAddressSortAlgorithm"), &["v1", "v2"]);
    for destination in machine.at("logging.destinations").items() {
        check.expect(&destination.at("endpoint"), "a tcp:// or udp:// URL", |url| {
            Url::parse(url).is_some_and(is_log_sink)
        });
        check.expect_one_of(&destination.at("format"), &["json_lines"]);
    }
}

fn is_log_sink(url: Url<'_>) -> bool {
    matches!(url.scheme, "tcp" | "udp") && !url.hostname().is_empty()
}

fn registries(check: &mut Check<'_>) {
    let config = check.config;
    for endpoint in config.all("RegistryMirrorConfig").flat_map(|mirror| mirror.at("endpoints").items()) {
        check.expect(&endpoint.at("url"), "an http:// or https:// URL", is_web_url);
    }
    for auth in config.all("RegistryAuthConfig") {
        for (one, other) in [("identityToken", "username"), ("identityToken", "auth"), ("auth", "username")] {
            check.exclusive(&auth.at(one), &auth.at(other));
        }
    }
}

pub(super) fn is_web_url(text: &str) -> bool {
    Url::parse(text).is_some_and(|url| matches!(url.scheme, "http" | "https") && is_reachable(url))
}

/// Has a host and, if a port, one that exists.
pub(super) fn is_reachable(url: Url<'_>) -> bool {
    !url.hostname().is_empty() && (url.port().is_empty() || url.port().parse::<u16>().is_ok_and(|port| port > 0))
}
