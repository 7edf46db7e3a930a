//! Rules for host names, links, name resolution and the firewall.

use std::{collections::HashMap, net::IpAddr};

use base64::{Engine, engine::general_purpose::STANDARD};
use ipnet::IpNet;

use super::{Check, Platform};
use crate::cursor::Cursor;

pub(super) const HOSTNAME_RULE: &str = "at most 253 characters, and 1 to 63 before the first dot";
/// The quotes keep `off` a word on its way through `kubectl`.
pub(super) const HOSTNAME_PATCH: &str = r#"{apiVersion: v1alpha1, kind: HostnameConfig, auto: "off", hostname: NAME}"#;

const KUBESPAN_MIN_MTU: i128 = 1280;

pub(super) fn check(check: &mut Check<'_>) {
    hostname(check);
    host_dns(check);
    legacy_interfaces(check);
    link_documents(check);
    kubespan(check);
    let config = check.config;
    check.exclusive(&config.at("TimeSyncConfig.ntp"), &config.at("TimeSyncConfig.ptp"));
    config.all("NetworkRuleConfig").for_each(|rule| ports(check, &rule.at("portSelector.ports")));
}

fn hostname(check: &mut Check<'_>) {
    let document = check.config.at("HostnameConfig");
    let (auto, name) = (document.at("auto"), document.at("hostname"));
    match (auto.text(), name.is_set()) {
        (None, false) if document.is_set() => check.refuse(&document, "needs `auto` or `hostname`"),
        (Some(mode), true) if mode != "off" => {
            check.report(&[&name, &auto], format!("needs `auto: off` beside it: {HOSTNAME_PATCH}"), false);
        }
        _ => {}
    }
    check.expect_one_of(&auto, &["off", "stable"]);
    check.expect(&name, HOSTNAME_RULE, is_hostname);
}

pub(super) fn is_hostname(name: &str) -> bool {
    name.len() <= 253 && name.split('.').next().is_some_and(|label| (1..=63).contains(&label.len()))
}

fn host_dns(check: &mut Check<'_>) {
    let dns = check.config.either("ResolverConfig.hostDNS", "machine.features.hostDNS");
    let (enabled, forward) = (dns.at("enabled"), dns.at("forwardKubeDNSToHost"));
    if check.running.has(14) && forward.is(true) && !enabled.is(true) {
        check.report(&[&forward, &enabled], "needs `enabled: true` beside it", false);
    }
    let members = check.config.at("ResolverConfig.hostDNS.resolveMemberNames");
    if members.is(true) && !enabled.is(true) {
        check.report(&[&members, &enabled], "needs `enabled: true` beside it", false);
    }
    if check.platform == Platform::Container && check.running.has(8) && !(enabled.is(true) && forward.is(true)) {
        check.refuse(&dns, "needs `enabled` and `forwardKubeDNSToHost` in a container");
    }
    for server in check.config.at("ResolverConfig.nameservers").items() {
        let (protocol, name) = (server.at("protocol"), server.at("tlsServerName"));
        if protocol.is_set() != name.is_set() {
            check.report(&[&name, &protocol], "goes with the protocols DoT and DoH, and only with them", false);
        }
        if protocol.is_set() && !enabled.is(true) {
            check.report(&[&protocol, &enabled], "needs host DNS to be enabled", false);
        }
    }
}

fn legacy_interfaces(check: &mut Check<'_>) {
    let interfaces = check.config.at("machine.network.interfaces").items();
    let lists = interfaces.iter().flat_map(|link| [link.at("bond.interfaces"), link.at("bridge.interfaces")]);
    let mut members = HashMap::new();
    for member in lists.flat_map(|list| list.items()) {
        if let Some(earlier) = member.text().and_then(|name| members.insert(name, member.clone())) {
            check.report(&[&member, &earlier], "is already part of a bond or bridge", false);
        }
    }
    for link in interfaces.iter().filter(|link| !link.at("ignore").is(true)) {
        let (name, selector) = (link.at("interface"), link.at("deviceSelector"));
        if name.is_set() == selector.is_set() {
            check.refuse(link, "needs exactly one of `interface` and `deviceSelector`");
        } else if selector.is_set() && selector.entries().is_empty() {
            check.refuse(&selector, "needs at least one field");
        }
        let is_addressed =
            link.at("dhcp").is(true) || ["cidr", "addresses", "vip"].iter().any(|key| link.at(key).is_set());
        if let Some(member) = name.text().and_then(|name| members.get(name)).filter(|_| is_addressed) {
            check.report(&[link, member], "is part of a bond or bridge, so it cannot have addresses", false);
        }
        check.exclusive(&link.at("bond"), &link.at("bridge"));
        legacy_bond(check, &link.at("bond"));
        wireguard_keys(check, &link.at("wireguard"));
        addressing(check, link);
        for vlan in link.at("vlans").items() {
            check.require(&vlan.at("vlanId"), "is required");
            addressing(check, &vlan);
        }
    }
}

fn addressing(check: &mut Check<'_>, link: &Cursor<'_>) {
    const ADDRESS: &str = "an IP address, with or without a prefix length";
    check.exclusive(&link.at("cidr"), &link.at("addresses"));
    check.expect(&link.at("cidr"), ADDRESS, is_address_or_subnet);
    check.expect_each(&link.at("addresses"), ADDRESS, is_address_or_subnet);
    check.expect(&link.at("vip.ip"), "an IP address", is_address);
    if check.is_worker() {
        check.refuse_if_set(&link.at("vip"), "is allowed only on control planes");
    }
    for route in link.at("routes").items() {
        if !route.at("network").is_set() && !route.at("gateway").is_set() {
            check.refuse(&route, "needs `network` or `gateway`");
        }
        check.expect(&route.at("network"), "a subnet", |text| text.parse::<IpNet>().is_ok());
        check.expect(&route.at("gateway"), "an IP address", is_address);
        check.expect(&route.at("source"), "an IP address", is_address);
    }
}

fn legacy_bond(check: &mut Check<'_>, bond: &Cursor<'_>) {
    check.exclusive(&bond.at("interfaces"), &bond.at("deviceSelectors"));
    let (mode, rate, interval) = (bond.at("mode"), bond.at("lacpRate"), bond.at("miimon"));
    for setting in [rate, bond.at("adActorSysPrio"), bond.at("adUserPortKey")] {
        if setting.is_set() && mode.text() != Some("802.3ad") {
            check.report(&[&setting, &mode], "needs the mode 802.3ad", false);
        }
    }
    for key in ["arpIPTarget", "adActorSystem"] {
        check.refuse_if_set(&bond.at(key), "is not supported by Talos");
    }
    for delay in [bond.at("updelay"), bond.at("downdelay")] {
        if delay.int().is_some_and(|delay| interval.int().and_then(|interval| delay.checked_rem(interval)) != Some(0)) {
            check.report(&[&delay, &interval], "must be a multiple of `miimon`", false);
        }
    }
}

fn wireguard_keys(check: &mut Check<'_>, device: &Cursor<'_>) {
    let peers = device.at("peers").items();
    let peer_keys = peers.iter().flat_map(|peer| [peer.at("publicKey"), peer.at("presharedKey")]);
    for key in peer_keys.chain([device.at("privateKey")]) {
        check.expect(&key, "32 bytes in base64", is_key);
    }
}

fn link_documents(check: &mut Check<'_>) {
    let config = check.config;
    config.all("VLANConfig").for_each(|vlan| check.expect_between(&vlan.at("vlanID"), 1, 4094));
    for device in config.all("WireguardConfig") {
        wireguard_keys(check, &device);
        check.expect_between(&device.at("listenPort"), 0, 65535);
    }
    for document in ["Layer2VIPConfig", "HCloudVIPConfig", "StaticHostConfig"].iter().flat_map(|kind| config.all(kind))
    {
        if !is_address(document.name) {
            check.refuse(&document, "its name must be an IP address");
        }
    }
    for client in config.all("DHCPv4Config").chain(config.all("DHCPv6Config")) {
        let (identifier, duid) = (client.at("clientIdentifier"), client.at("duidRaw"));
        if (identifier.text() == Some("duid")) != duid.is_set() {
            check.report(&[&duid, &identifier], "goes with `clientIdentifier: duid`, and only with it", false);
        }
    }
}

fn kubespan(check: &mut Check<'_>) {
    let config = check.config;
    let kubespan = config.either("KubeSpanConfig", "machine.network.kubespan");
    if !kubespan.at("enabled").is(true) {
        return;
    }
    let discovery = config.at("cluster.discovery.enabled");
    if !discovery.is(true) && !config.at("DiscoveryServiceConfig").is_set() {
        check.report(&[&kubespan, &discovery], "needs cluster discovery to be enabled", false);
    }
    // Zero stands for the default.
    if kubespan.at("mtu").int().is_some_and(|mtu| (1..KUBESPAN_MIN_MTU).contains(&mtu)) {
        check.refuse(&kubespan.at("mtu"), format!("must be at least {KUBESPAN_MIN_MTU}"));
    }
    subnet_filters(check, &kubespan.at("filters.endpoints"));
}

fn ports(check: &mut Check<'_>, list: &Cursor<'_>) {
    let bounds = |item: &Cursor<'_>| match item.text().and_then(|text| text.split_once('-')) {
        Some((low, high)) => low.parse().ok().zip(high.parse().ok()),
        None => item.int().map(|port| (port, port)),
    };
    let mut ranges: Vec<(i128, i128)> = list.items().iter().filter_map(bounds).collect();
    ranges.sort_unstable();
    if ranges.iter().any(|(low, high)| low > high) || !ranges.is_sorted_by(|earlier, later| earlier.1 < later.0) {
        check.refuse(list, "ranges must run upwards and must not overlap");
    }
}

pub(super) fn subnet_filters(check: &mut Check<'_>, list: &Cursor<'_>) {
    check.expect_each(list, "a subnet or an IP address, with `!` before it to exclude it", |text| {
        is_address_or_subnet(text.strip_prefix('!').unwrap_or(text))
    });
}

pub(super) fn is_key(text: &str) -> bool {
    STANDARD.decode(text.replace(['\r', '\n'], "")).is_ok_and(|bytes| bytes.len() == 32)
}

pub(super) fn is_address(text: &str) -> bool {
    text.parse::<IpAddr>().is_ok()
}

fn is_address_or_subnet(text: &str) -> bool {
    is_address(text) || text.parse::<IpNet>().is_ok()
}
