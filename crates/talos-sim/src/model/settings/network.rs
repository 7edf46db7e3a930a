//! What a config does to the machine's one link, and to its name.

use std::net::Ipv4Addr;

use serde_json::Value;

use super::{Documents, either, items, text, texts};
use crate::model::hardware::Hardware;
use crate::model::selector::glob;

/// Any one of these turns off the default DHCP on every link.
#[rustfmt::skip]
const LINK_KINDS: [&str; 10] = [
    "LinkConfig", "BondConfig", "BridgeConfig", "DummyLinkConfig", "VLANConfig", "VRFConfig", "VethConfig",
    "WireguardConfig", "DHCPv4Config", "DHCPv6Config",
];

pub(crate) struct Network {
    /// Whether the machine still has the address by which it is known.
    pub(crate) keeps_address: bool,
    pub(crate) vip: Option<Ipv4Addr>,
    pub(crate) hostname: Option<String>,
    pub(crate) stable_hostname: bool,
}

impl Network {
    pub(super) fn read(documents: &Documents, address: Ipv4Addr, hardware: &Hardware) -> Self {
        let machine = &documents.legacy["machine"];
        let links = names_of_the_link(documents, hardware);
        let is_ours = |name: &Value| links.contains(&text(name));
        let is_address = |prefix: &Value| text(prefix).split('/').next() == Some(&address.to_string());

        let legacy: Vec<&Value> = (items(&machine["network"]["interfaces"]).iter())
            .filter(|entry| {
                let members = either(&entry["bond"]["interfaces"], &entry["bridge"]["interfaces"]);
                is_ours(&entry["interface"])
                    || selects(&entry["deviceSelector"], hardware)
                    || items(members).iter().any(is_ours)
                    || items(&entry["bond"]["deviceSelectors"]).iter().any(|selector| selects(selector, hardware))
            })
            .collect();
        let modern = || documents.all.iter().filter(|document| LINK_KINDS.iter().any(|kind| document["kind"] == *kind));
        let ours = || modern().filter(|document| is_ours(&document["name"]));

        let by_default = legacy.is_empty() && modern().next().is_none();
        let by_legacy = legacy.iter().any(|entry| {
            entry["dhcp"] == true || is_address(&entry["cidr"]) || items(&entry["addresses"]).iter().any(is_address)
        });
        let by_document = ours().any(|link| {
            link["kind"] == "DHCPv4Config"
                || items(&link["addresses"]).iter().any(|entry| is_address(&entry["address"]))
        });
        let is_down = ours().any(|link| link["up"] == false);

        let vips = documents.each("Layer2VIPConfig").filter(|vip| is_ours(&vip["link"])).map(|vip| &vip["name"]);
        let naming = documents.one("HostnameConfig");
        let hostnames = [text(&naming["hostname"]), text(&machine["network"]["hostname"])];
        Self {
            keeps_address: (by_default || by_legacy || by_document) && !is_down,
            vip: vips.chain(legacy.iter().map(|entry| &entry["vip"]["ip"])).find_map(|ip| text(ip).parse().ok()),
            hostname: hostnames.into_iter().find(|name| !name.is_empty()),
            stable_hostname: naming["auto"] == "stable" || machine["features"]["stableHostname"] == true,
        }
    }
}

/// `eth0`, its aliases, and the bonds and bridges on top of it. With one link, any alias is taken to select it.
fn names_of_the_link(documents: &Documents, hardware: &Hardware) -> Vec<String> {
    let mut names = vec!["eth0".to_owned(), format!("enx{}", hex::encode(hardware.mac))];
    names.extend(documents.each("LinkAliasConfig").map(|alias| text(&alias["name"]).replace("%d", "0")));
    for upper in documents.each("BondConfig").chain(documents.each("BridgeConfig")) {
        if texts(&upper["links"]).iter().any(|lower| names.contains(lower)) {
            names.push(text(&upper["name"]));
        }
    }
    names
}

fn selects(selector: &Value, hardware: &Hardware) -> bool {
    let holds = |(key, wanted): (&String, &Value)| match key.as_str() {
        "physical" => wanted == true,
        "hardwareAddr" | "permanentAddr" => glob(&text(wanted), &hardware.mac_text()),
        "driver" => glob(&text(wanted), Hardware::LINK_DRIVER),
        "busPath" => glob(&text(wanted), Hardware::LINK_BUS_PATH),
        _ => false,
    };
    selector.as_object().is_some_and(|fields| fields.iter().all(holds))
}
