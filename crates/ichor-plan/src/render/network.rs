//! A machine's `network`, in whichever form the contract wants.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ichor_api::machine::{Bond, Family, MachineNetwork, NetworkLink, Vlan};
use ipnet::IpNet;
use serde_json::{Value, json};
use talos_config::Contract;

use super::system::document;
use crate::fault::Fault;
use crate::goal::{NETWORK_DOCUMENTS, parse};
use crate::report::ObjectName;

/// How often a bond looks for its links' carriers, in milliseconds. Linux's default is never.
const CARRIER_CHECK: u32 = 100;
const CARRIER_DELAY: u32 = 200;

/// A machine's links, checked.
pub(crate) struct Network<'a> {
    links: Vec<Link<'a>>,
    nameservers: Vec<IpAddr>,
}

struct Link<'a> {
    spec: &'a NetworkLink,
    own: Addressing<'a>,
    vlans: Vec<(u16, Addressing<'a>)>,
}

/// What a link and a VLAN both have.
struct Addressing<'a> {
    name: String,
    dhcp: &'a [Family],
    addresses: Vec<IpNet>,
    gateways: Vec<IpAddr>,
    mtu: Option<u32>,
}

/// The permanent addresses of a link's physical links.
pub(crate) fn macs(link: &NetworkLink) -> impl Iterator<Item = String> {
    link.mac.iter().chain(link.bond.iter().flat_map(|bond| &bond.macs)).map(|mac| mac.to_ascii_lowercase())
}

impl<'a> Network<'a> {
    pub(crate) fn new(object: &ObjectName, spec: &'a MachineNetwork) -> Result<Self, Fault> {
        let (mut links, mut taken) = (Vec::new(), BTreeSet::new());
        for (index, link) in spec.links.iter().enumerate() {
            let field = format!("network.links[{index}]");
            let vlans = link.vlans.iter().map(|vlan| format!("{}.{}", link.name, vlan.id));
            let twice = macs(link).chain(vlans).chain([link.name.clone()]).find(|it| !taken.insert(it.clone()));
            if let Some(problem) = objection(link).or(twice.map(|it| format!("has {it}, which is there twice"))) {
                return Err(Fault::in_spec(object, &field, problem));
            }
            let NetworkLink { name, dhcp, addresses, gateways, mtu, .. } = link;
            let own = Addressing::new(object, &field, name.clone(), dhcp, (addresses, gateways), *mtu)?;
            let vlan = |(index, Vlan { id, dhcp, addresses, gateways, mtu }): (usize, &'a Vlan)| {
                let (field, name) = (format!("{field}.vlans[{index}]"), format!("{name}.{id}"));
                Ok((*id, Addressing::new(object, &field, name, dhcp, (addresses, gateways), *mtu)?))
            };
            let vlans = link.vlans.iter().enumerate().map(vlan).collect::<Result<_, Fault>>()?;
            links.push(Link { spec: link, own, vlans });
        }
        let nameservers = spec.nameservers.iter().map(|text| parse(object, "network.nameservers", text));
        let network = Self { links, nameservers: nameservers.collect::<Result<_, _>>()? };
        if !network.links.is_empty() && network.all().all(|it| it.dhcp.is_empty() && it.addresses.is_empty()) {
            return Err(Fault::in_spec(
                object,
                "network.links",
                "would leave it with no address; give dhcp or addresses",
            ));
        }
        Ok(network)
    }

    fn all(&self) -> impl Iterator<Item = &Addressing<'a>> {
        self.links.iter().flat_map(|link| std::iter::once(&link.own).chain(link.vlans.iter().map(|(_, vlan)| vlan)))
    }

    /// Its static addresses.
    pub(crate) fn addresses(&self) -> impl Iterator<Item = IpNet> {
        self.all().flat_map(|it| it.addresses.clone())
    }

    /// The link for a VIP. `seen` is the one in whose subnet the machine was found to have it.
    pub(super) fn link_for<'s>(&'s self, vip: IpAddr, seen: Option<&'s str>) -> Option<&'s str> {
        if let Some(link) = self.all().find(|it| it.addresses.iter().any(|subnet| subnet.contains(&vip))) {
            return Some(&link.name);
        }
        let family = if vip.is_ipv4() { Family::Ipv4 } else { Family::Ipv6 };
        match self.all().filter(|it| it.dhcp.contains(&family)).collect::<Vec<_>>()[..] {
            [only] => Some(&only.name),
            // What was seen may since have become a part of a bond.
            _ => seen.filter(|_| self.links.iter().all(|link| link.spec.bond.is_none() && !link.own.dhcp.is_empty())),
        }
    }

    pub(super) fn documents(&self, contract: Contract) -> Vec<Value> {
        let servers = Some(&self.nameservers).filter(|servers| !servers.is_empty());
        if contract < NETWORK_DOCUMENTS {
            let interfaces: Vec<_> = self.links.iter().map(Link::legacy).collect();
            let interfaces = Some(interfaces).filter(|it| !it.is_empty());
            let settings =
                [interfaces.map(|it| json!({"interfaces": it})), servers.map(|it| json!({"nameservers": it}))];
            return settings.into_iter().flatten().map(|it| json!({"machine": {"network": it}})).collect();
        }
        let resolver = servers.map(|servers| {
            let servers: Vec<_> = servers.iter().map(|address| json!({"address": address})).collect();
            document("ResolverConfig", json!({"nameservers": servers}))
        });
        self.links.iter().flat_map(Link::documents).chain(resolver).collect()
    }
}

fn objection(link: &NetworkLink) -> Option<String> {
    let is_mac = |text: &str| {
        text.len() == 17 && text.split(':').all(|pair| pair.len() == 2 && pair.bytes().all(|it| it.is_ascii_hexdigit()))
    };
    let is_word = link.name.len() <= 10
        && link.name.starts_with(|letter: char| letter.is_ascii_lowercase())
        && link.name.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit());
    let is_kernels =
        link.name == "lo" || ["eth", "eno", "enp", "ens", "enx", "end"].iter().any(|it| link.name.starts_with(it));
    if !is_word {
        Some("needs a name of up to 10 lower-case letters and digits".into())
    } else if is_kernels {
        Some(format!("is called {}, as the kernel may call another link; choose a name such as lan", link.name))
    } else if link.mac.is_some() == link.bond.is_some() || macs(link).next().is_none() {
        Some("needs either a mac, or a bond with macs".into())
    } else {
        macs(link).find(|mac| !is_mac(mac)).map(|mac| format!("{mac:?} is not a MAC address"))
    }
}

impl Link<'_> {
    fn documents(&self) -> Vec<Value> {
        let name = &self.own.name;
        let alias = |name: &str, mac: String| {
            let selector = json!({"match": format!("mac(link.permanent_addr) == {}", json!(mac))});
            document("LinkAliasConfig", json!({"name": name, "selector": selector}))
        };
        let mut documents = Vec::new();
        if let Some(bond) = &self.spec.bond {
            let members: Vec<_> = (0..bond.macs.len()).map(|index| format!("{name}-{index}")).collect();
            documents.extend(members.iter().zip(macs(self.spec)).map(|(name, mac)| alias(name, mac)));
            let settings = with(carrier_settings(), json!({"links": members, "bondMode": mode(bond)}));
            documents.extend(self.own.documents("BondConfig", settings));
        } else {
            documents.extend(macs(self.spec).map(|mac| alias(name, mac)));
            documents.extend(self.own.documents("LinkConfig", json!({})));
        }
        let vlans = self.vlans.iter().map(|(id, it)| it.documents("VLANConfig", json!({"vlanID": id, "parent": name})));
        documents.into_iter().chain(vlans.flatten()).collect()
    }

    fn legacy(&self) -> Value {
        let selectors: Vec<_> = macs(self.spec).map(|mac| json!({"permanentAddr": mac})).collect();
        let which = match &self.spec.bond {
            Some(bond) => {
                let bond = with(carrier_settings(), json!({"deviceSelectors": selectors, "mode": mode(bond)}));
                json!({"interface": self.own.name, "bond": bond})
            }
            None => json!({"deviceSelector": selectors.first()}),
        };
        let vlans: Vec<_> = self.vlans.iter().map(|(id, vlan)| with(json!({"vlanId": id}), vlan.legacy())).collect();
        with(with(which, self.own.legacy()), json!({"vlans": vlans}))
    }
}

fn mode(bond: &Bond) -> &str {
    bond.mode.as_deref().unwrap_or("active-backup")
}

fn carrier_settings() -> Value {
    json!({"miimon": CARRIER_CHECK, "updelay": CARRIER_DELAY, "downdelay": CARRIER_DELAY})
}

impl<'a> Addressing<'a> {
    fn new(
        object: &ObjectName,
        field: &str,
        name: String,
        dhcp: &'a [Family],
        (addresses, gateways): (&[String], &[String]),
        mtu: Option<u32>,
    ) -> Result<Self, Fault> {
        let address = |text: &String| {
            let problem = || format!("{text:?} is not an address with a prefix length, such as 192.0.2.11/24");
            text.parse::<IpNet>().map_err(|_| Fault::in_spec(object, &format!("{field}.addresses"), problem()))
        };
        if mtu.is_some_and(|mtu| !(576..=65_535).contains(&mtu)) {
            return Err(Fault::in_spec(object, &format!("{field}.mtu"), "must be from 576 to 65535"));
        }
        let addresses = addresses.iter().map(address).collect::<Result<Vec<_>, _>>()?;
        let field = format!("{field}.gateways");
        let gateways = gateways.iter().map(|text| parse(object, &field, text)).collect::<Result<Vec<IpAddr>, _>>()?;
        let is_on_link = |gateway: &IpAddr| match gateway {
            IpAddr::V6(gateway) if gateway.is_unicast_link_local() => true,
            _ => addresses.iter().any(|subnet| subnet.contains(gateway)),
        };
        if let Some(gateway) = gateways.iter().find(|gateway| dhcp.is_empty() && !is_on_link(gateway)) {
            return Err(Fault::in_spec(object, &field, format!("{gateway} is in none of the link's subnets")));
        }
        if let Some(own) = gateways.iter().find(|gateway| addresses.iter().any(|it| it.addr() == **gateway)) {
            return Err(Fault::in_spec(object, &field, format!("{own} is the link's own address")));
        }
        Ok(Self { name, dhcp, addresses, gateways, mtu })
    }

    fn documents(&self, kind: &str, settings: Value) -> Vec<Value> {
        let addresses: Vec<_> = self.addresses.iter().map(|address| json!({"address": address})).collect();
        let routes: Vec<_> = self.gateways.iter().map(|gateway| json!({"gateway": gateway})).collect();
        let link = json!({"name": self.name, "up": true, "mtu": self.mtu, "addresses": addresses, "routes": routes});
        let clients = [(Family::Ipv4, "DHCPv4Config"), (Family::Ipv6, "DHCPv6Config")];
        let clients = clients.into_iter().filter(|(family, _)| self.dhcp.contains(family));
        let clients = clients.map(|(_, kind)| document(kind, json!({"name": self.name})));
        std::iter::once(document(kind, with(link, settings))).chain(clients).collect()
    }

    fn legacy(&self) -> Value {
        let route = |gateway: &IpAddr| json!({"network": if gateway.is_ipv4() { "0.0.0.0/0" } else { "::/0" }, "gateway": gateway});
        let [ipv4, ipv6] = [Family::Ipv4, Family::Ipv6].map(|family| self.dhcp.contains(&family));
        json!({
            "dhcp": (ipv4 || ipv6).then_some(true),
            "dhcpOptions": ipv6.then(|| json!({"ipv4": ipv4, "ipv6": true})),
            "addresses": self.addresses,
            "routes": self.gateways.iter().map(route).collect::<Vec<_>>(),
            "mtu": self.mtu,
        })
    }
}

fn with(mut fields: Value, more: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut fields, more) {
        fields.extend(more);
    }
    fields
}
