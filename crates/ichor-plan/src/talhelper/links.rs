//! `networkInterfaces`: as written up to contract v1.11, and as talhelper's documents from v1.12.
//!
//! What talhelper leaves out of those documents is left out here, since the nodes do not have it.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use serde_json::{Value as Json, json};
use talos_config::Config;

use super::Error;
use super::draft::{Draft, refusal};
use super::fields::body;
use super::files::source;
use super::project::TALCONFIG;
use super::yaml::Yaml;

/// The legacy name of each option of a bond, and its name in `BondConfig`.
const BOND_OPTIONS: [(&str, &str); 24] = [
    ("mode", "bondMode"),
    ("xmitHashPolicy", "xmitHashPolicy"),
    ("lacpRate", "lacpRate"),
    ("arpValidate", "arpValidate"),
    ("arpAllTargets", "arpAllTargets"),
    ("primaryReselect", "primaryReselect"),
    ("failOverMac", "failOverMac"),
    ("adSelect", "adSelect"),
    ("miimon", "miimon"),
    ("updelay", "updelay"),
    ("downdelay", "downdelay"),
    ("arpInterval", "arpInterval"),
    ("resendIgmp", "resendIGMP"),
    ("minLinks", "minLinks"),
    ("lpInterval", "lpInterval"),
    ("packetsPerSlave", "packetsPerSlave"),
    ("numPeerNotif", "numPeerNotif"),
    ("tlbDynamicLb", "tlbLogicalLb"),
    ("allSlavesActive", "allSlavesActive"),
    ("useCarrier", "useCarrier"),
    ("adActorSysPrio", "adActorSysPrio"),
    ("adUserPortKey", "adUserPortKey"),
    ("peerNotifyDelay", "peerNotifDelay"),
    ("arpIPTarget", "arpIpTargets"),
];

/// Each field of a device selector, and what CEL calls it.
const SELECTOR_FIELDS: [(&str, &str); 5] = [
    ("hardwareAddr", "mac(link.hardware_addr)"),
    ("permanentAddr", "mac(link.permanent_addr)"),
    ("busPath", "link.bus_path"),
    ("driver", "link.driver"),
    ("pciID", "link.pciid"),
];

type Document = (&'static str, Json);

pub(super) fn set(draft: &mut Draft<'_>) -> Result<(), Error> {
    let written = draft.node.get("networkInterfaces");
    if written.items().is_empty() {
        return Ok(());
    }
    let mut legacy = written.clone().under("machine.network.interfaces");
    draft.drop_unknown_keys(&mut legacy)?;
    if !draft.project.since(12) {
        // A merge would join two entries for one interface.
        let value = legacy["machine"]["network"]["interfaces"].clone();
        let operation =
            Yaml::map([("op", "add".into()), ("path", "/machine/network/interfaces".into()), ("value", value)]);
        return draft.merge(Yaml::list([operation]));
    }
    let text = legacy.write();
    let decoded = Config::parse_from(&text.text, source(TALCONFIG, written.holds_secret()));
    let decoded = decoded.map_err(|error| refusal(&error, &text))?.document("Config", None).unwrap_or_default();
    let devices = items(&decoded["machine"]["network"]["interfaces"]);
    let named: Vec<_> = names(devices).into_iter().zip(devices).zip(written.items()).collect();
    // The order of aliases matters, and talhelper writes those of bond members after all others.
    for documents in [own_alias, member_aliases, settings] {
        for ((name, device), written) in &named {
            for (kind, document) in documents(name, device) {
                let document = Yaml::from(&document);
                let entries = body(&document).map(|(key, value)| {
                    (key, Yaml { origin: written.origin.clone(), ..value.secret_if(written.holds_secret()) })
                });
                draft.add(kind, entries)?;
            }
        }
    }
    Ok(())
}

/// A device that is only selected gets the first free name of its type.
fn names(devices: &[Json]) -> Vec<String> {
    let mut used: HashSet<_> = devices.iter().map(|device| text(&device["interface"]).to_owned()).collect();
    let name = |device: &Json| match text(&device["interface"]) {
        "" if !device["deviceSelector"].is_null() => {
            let types = [("bond", "bond"), ("bridge", "br"), ("wireguard", "wg")];
            let prefix = types.iter().find(|(key, _)| !device[key].is_null()).map_or("ethSel", |(_, prefix)| prefix);
            (0..=devices.len())
                .map(|n| format!("{prefix}{n}"))
                .find(|name| used.insert(name.clone()))
                .unwrap_or_default()
        }
        name => name.to_owned(),
    };
    devices.iter().map(name).collect()
}

fn own_alias(name: &str, device: &Json) -> Vec<Document> {
    alias(name, &device["deviceSelector"]).into_iter().collect()
}

fn member_aliases(name: &str, device: &Json) -> Vec<Document> {
    members(name, device).filter_map(|(name, selector)| alias(&name, selector)).collect()
}

fn members<'a>(bond: &'a str, device: &'a Json) -> impl Iterator<Item = (String, &'a Json)> {
    let selectors = items(&device["bond"]["deviceSelectors"]).iter().enumerate();
    selectors.map(move |(index, selector)| (format!("{bond}-m{index}"), selector))
}

fn alias(name: &str, selector: &Json) -> Option<Document> {
    let glob =
        |(key, subject): &(&str, &str)| Some(format!("glob(\"{}\", {subject})", filled(&selector[key])?.as_str()?));
    let physical = selector["physical"].as_bool().map(|is| format!("link.type {} 1", if is { "==" } else { "!=" }));
    let tests: Vec<_> = SELECTOR_FIELDS.iter().filter_map(glob).chain(physical).collect();
    (!tests.is_empty()).then(|| ("LinkAliasConfig", json!({"name": name, "selector": {"match": tests.join(" && ")}})))
}

fn settings(name: &str, device: &Json) -> Vec<Document> {
    let special = [
        ("BondConfig", "bond", bond(name, device)),
        ("WireguardConfig", "wireguard", wireguard(&device["wireguard"])),
        ("BridgeConfig", "bridge", bridge(&device["bridge"])),
    ];
    let special = special.into_iter().filter(|(_, key, _)| !device[key].is_null());
    let mut documents: Vec<_> = special.map(|(kind, _, own)| (kind, link(name, device, own))).collect();
    if documents.is_empty() && ["addresses", "routes", "mtu"].iter().any(|key| filled(&device[key]).is_some()) {
        documents.push(("LinkConfig", link(name, device, json!({}))));
    }
    documents.extend(addressing(name, device));
    for vlan in items(&device["vlans"]) {
        let Some(id) = filled(&vlan["vlanId"]) else { continue };
        let vlan_name = format!("{name}.{id}");
        documents.push(("VLANConfig", link(&vlan_name, vlan, json!({"vlanID": id, "parent": name}))));
        documents.extend(addressing(&vlan_name, vlan));
    }
    documents
}

/// Adds what every link has.
fn link(name: &str, device: &Json, mut document: Json) -> Json {
    let address = |written: &Json| {
        let alone = text(written).parse::<IpAddr>().map(|address| IpNet::from(address).to_string());
        json!({"address": alone.unwrap_or_else(|_| text(written).to_owned())})
    };
    let route = |route: &Json| {
        let is_default = |network: &&Json| ["0.0.0.0/0", "::/0"].contains(&text(network));
        json!({
            "destination": filled(&route["network"]).filter(|network| !is_default(network)),
            "gateway": filled(&route["gateway"]),
            "source": route["source"],
            "metric": route["metric"],
            "mtu": route["mtu"],
        })
    };
    document["name"] = name.into();
    document["mtu"] = device["mtu"].clone();
    document["addresses"] = items(&device["addresses"]).iter().map(address).collect();
    document["routes"] = items(&device["routes"]).iter().map(route).collect();
    document
}

/// DHCP and the virtual IP.
fn addressing(name: &str, device: &Json) -> impl Iterator<Item = Document> {
    let (is_on, options) = (device["dhcp"] == true, &device["dhcpOptions"]);
    let dhcp = |kind| (kind, json!({"name": name, "routeMetric": options["routeMetric"]}));
    let documents = [
        (is_on && options["ipv4"] != false).then(|| dhcp("DHCPv4Config")),
        (is_on && options["ipv6"] == true).then(|| dhcp("DHCPv6Config")),
        filled(&device["vip"]["ip"]).map(|ip| ("Layer2VIPConfig", json!({"name": ip, "link": name}))),
    ];
    documents.into_iter().flatten()
}

fn bond(name: &str, device: &Json) -> Json {
    let bond = &device["bond"];
    let selected = members(name, device).map(|(name, _)| name.into());
    let links: Json = items(&bond["interfaces"]).iter().cloned().chain(selected).collect();
    let options = BOND_OPTIONS.iter().map(|(old, new)| (*new, json!(filled(&bond[old]))));
    options.chain([("links", links)]).collect()
}

fn bridge(bridge: &Json) -> Json {
    let filtering = (bridge["vlan"]["vlanFiltering"] == true).then_some(true);
    json!({"links": bridge["interfaces"], "stp": bridge["stp"], "vlan": {"filtering": filtering}})
}

fn wireguard(wireguard: &Json) -> Json {
    let peer = |peer: &Json| {
        let allowed = items(&peer["allowedIPs"]).iter().filter(|network| text(network).parse::<IpNet>().is_ok());
        json!({
            "publicKey": peer["publicKey"],
            "endpoint": text(&peer["endpoint"]).parse::<SocketAddr>().ok(),
            "persistentKeepaliveInterval": peer["persistentKeepaliveInterval"],
            "allowedIPs": allowed.collect::<Vec<_>>(),
        })
    };
    json!({
        "privateKey": wireguard["privateKey"],
        "listenPort": wireguard["listenPort"],
        "firewallMark": wireguard["firewallMark"],
        "peers": items(&wireguard["peers"]).iter().map(peer).collect::<Json>(),
    })
}

fn filled(value: &Json) -> Option<&Json> {
    Some(value).filter(|value| !value.is_null() && **value != "" && **value != 0 && **value != json!([]))
}

fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Json) -> &[Json] {
    value.as_array().map_or(&[], Vec::as_slice)
}
