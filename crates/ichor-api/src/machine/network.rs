//! A machine's links.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

const MAC: &str = r"^[0-9A-Fa-f]{2}(:[0-9A-Fa-f]{2}){5}$";

/// A machine's links.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineNetwork {
    /// The link on which a control plane announces the cluster's VIP. Defaults to the one whose subnet holds it.
    /// Without links, only the machine can tell that, so rendering from files needs this.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub vip_link: Option<String>,
    /// The links to use. Without any, Talos asks for an address by DHCP on all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub links: Vec<NetworkLink>,
    /// The addresses of name servers, in place of those from DHCP.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(min = 1, max = 45)))]
    pub nameservers: Vec<String>,
}

/// One physical link, or a bond of several.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NetworkLink {
    /// A name of your choice, such as lan or bond0. Its VLANs are called NAME.ID.
    #[schemars(length(min = 1, max = 10), pattern(r"^[a-z][a-z0-9]*$"))]
    pub name: String,
    /// The permanent MAC address of the physical link.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(MAC))]
    pub mac: Option<String>,
    /// The physical links that it is made of, in place of mac.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bond: Option<Bond>,
    /// The address families for which it asks DHCP.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 2))]
    pub dhcp: Vec<Family>,
    /// Its static addresses, such as 192.0.2.11/24 or 2001:db8::b/64.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(min = 1, max = 49)))]
    pub addresses: Vec<String>,
    /// Its default gateways, one for each address family.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 2), inner(length(min = 1, max = 45)))]
    pub gateways: Vec<String>,
    /// Its MTU.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 576, max = 65535))]
    pub mtu: Option<u32>,
    /// The VLANs on top of it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub vlans: Vec<Vlan>,
}

/// Several physical links that act as one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Bond {
    /// Their permanent MAC addresses.
    #[schemars(length(min = 1, max = 8), inner(pattern(MAC)))]
    pub macs: Vec<String>,
    /// Linux's name for how they share the traffic, such as 802.3ad. Defaults to active-backup.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 16))]
    pub mode: Option<String>,
}

/// A tagged network on a link.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Vlan {
    /// Its tag.
    #[schemars(range(min = 1, max = 4094))]
    pub id: u16,
    /// The address families for which it asks DHCP.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 2))]
    pub dhcp: Vec<Family>,
    /// Its static addresses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(min = 1, max = 49)))]
    pub addresses: Vec<String>,
    /// Its default gateways, one for each address family.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 2), inner(length(min = 1, max = 45)))]
    pub gateways: Vec<String>,
    /// Its MTU.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 576, max = 65535))]
    pub mtu: Option<u32>,
}

/// A version of IP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    /// IPv4.
    Ipv4,
    /// IPv6.
    Ipv6,
}
