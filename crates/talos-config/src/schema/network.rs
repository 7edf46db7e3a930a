//! Documents that configure links, addresses, routes, names, time and the firewall.

use super::terms::*;

/// The given fields, then those that every link has.
macro_rules! link {
    ($($field:expr),* $(,)?) => {
        &[
            $($field,)*
            flag("up"),
            plain("mtu", U32),
            plain("addresses", List(&LINK_ADDRESS)),
            plain("routes", List(&ROUTE)),
            flag("multicast"),
        ]
    };
}

pub(super) const KINDS: &[Kind] = &[
    named("LinkConfig", 12, Network, link![]).namespace("link"),
    named("BondConfig", 12, Network, BOND).namespace("link"),
    named("BridgeConfig", 12, Network, BRIDGE).namespace("link"),
    named("DummyLinkConfig", 12, Network, link![HARDWARE_ADDRESS]).namespace("link"),
    named("VLANConfig", 12, Network, VLAN).namespace("link"),
    named("VRFConfig", 13, Network, link![HARDWARE_ADDRESS, texts("links"), TABLE.always()]).namespace("link"),
    named("VethConfig", 14, Network, VETH).namespace("link"),
    named("WireguardConfig", 12, Network, WIREGUARD).namespace("link"),
    // A link takes the first alias that matches it.
    named("LinkAliasConfig", 12, Network, &[plain("selector", SELECTOR).required()]).ordered(),
    named("EthernetConfig", 10, Network, ETHERNET),
    named("DHCPv4Config", 12, Network, DHCP_V4),
    named("DHCPv6Config", 12, Network, &[plain("routeMetric", U32), flag("ignoreHostname"), CLIENT_IDENTIFIER, DUID]),
    named("Layer2VIPConfig", 12, Network, &[VIP_LINK]).namespace("vip"),
    named("HCloudVIPConfig", 12, Network, &[VIP_LINK, text("apiToken").always().required().secret()]).namespace("vip"),
    named("BlackholeRouteConfig", 13, Network, &[plain("metric", U32)]),
    named("RoutingRuleConfig", 13, Network, ROUTING_RULE),
    named("BGPInstanceConfig", 14, Network, BGP),
    single("NetworkDefaultActionConfig", 6, Network, &[plain("ingress", Choice(&["accept", "block"])).always()]),
    named("NetworkRuleConfig", 6, Network, FIREWALL_RULE),
    single("KubeSpanConfig", 13, Network, KUBESPAN),
    single("KubeSpanEndpointsConfig", 8, Network, &[plain("extraAnnouncedEndpoints", List(&SOCKET)).always()]),
    single("SideroLinkConfig", 5, Network, SIDEROLINK),
    single("HostnameConfig", 12, Reboot, HOSTNAME),
    single("ResolverConfig", 12, Live, RESOLVER),
    named("StaticHostConfig", 12, Live, &[texts("hostnames").always().required()]),
    single("TimeSyncConfig", 12, Live, TIME_SYNC),
    named("TCPProbeConfig", 13, Live, &[INTERVAL, THRESHOLD, text("endpoint").always().required(), TIMEOUT]),
    named("HTTPProbeConfig", 14, Live, &[INTERVAL, THRESHOLD, plain("url", URL).always().required(), TIMEOUT]),
];

const SOCKET: Type = Formatted(Format::AddressAndPort);
const HARDWARE_ADDRESS: Field = plain("hardwareAddr", Formatted(Format::HexBytes));
const TABLE: Field = plain("table", Formatted(Format::RoutingTable));
const VIP_LINK: Field = text("link").always().required();
const INTERVAL: Field = plain("interval", DURATION);
const THRESHOLD: Field = plain("failureThreshold", INT);
const TIMEOUT: Field = plain("timeout", DURATION);
const CLIENT_IDENTIFIER: Field = optional("clientIdentifier", Choice(&["none", "mac", "duid"]));
const DUID: Field = plain("duidRaw", Formatted(Format::HexBytes));

const LINK_ADDRESS: Type = Struct(&[plain("address", PREFIX).always().required(), optional("routePriority", U32)]);

const ROUTE: Type = Struct(&[
    plain("destination", PREFIX),
    plain("gateway", ADDRESS),
    plain("source", ADDRESS),
    plain("metric", U32),
    plain("mtu", U32),
    TABLE,
]);

const BOND_MODES: &[&str] =
    &["balance-rr", "active-backup", "balance-xor", "broadcast", "802.3ad", "balance-tlb", "balance-alb"];

const BOND: &[Field] = link![
    HARDWARE_ADDRESS,
    texts("links").required(),
    optional("bondMode", Choice(BOND_MODES)).required(),
    optional("miimon", U32),
    optional("updelay", U32),
    optional("downdelay", U32),
    flag("useCarrier"),
    optional("xmitHashPolicy", Choice(&["layer2", "layer3+4", "layer2+3", "encap2+3", "encap3+4"])),
    optional("arpInterval", U32),
    plain("arpIpTargets", List(&ADDRESS)),
    plain("nsIp6Targets", List(&ADDRESS)),
    optional("arpValidate", Choice(&["none", "active", "backup", "all", "filter", "filter-active", "filter-backup"])),
    optional("arpAllTargets", Choice(&["any", "all"])),
    optional("lacpRate", Choice(&["slow", "fast"])),
    optional("failOverMac", Choice(&["none", "active", "follow"])),
    optional("adSelect", Choice(&["stable", "bandwidth", "count"])),
    optional("adActorSysPrio", U16),
    optional("adUserPortKey", U16),
    optional("adLACPActive", Choice(&["off", "on"])),
    optional("primaryReselect", Choice(&["always", "better", "failure"])),
    optional("resendIGMP", U32),
    optional("minLinks", U32),
    optional("lpInterval", U32),
    optional("packetsPerSlave", U32),
    optional("numPeerNotif", U8),
    optional("tlbLogicalLb", U8),
    optional("allSlavesActive", U8),
    optional("peerNotifDelay", U32),
    optional("missedMax", U8),
];

const BRIDGE: &[Field] = link![
    HARDWARE_ADDRESS,
    texts("links"),
    plain("stp", Struct(&[flag("enabled")])),
    plain("vlan", Struct(&[flag("filtering")])),
];

const VLAN: &[Field] = link![
    plain("vlanID", U16).required(),
    optional("vlanMode", Choice(&["802.1q", "802.1ad"])),
    text("parent").required(),
];

const VETH: &[Field] = link![plain("peer", Struct(link![text("name").always().required()])).always().required()];

const WIREGUARD: &[Field] = link![
    text("privateKey").required().secret(),
    plain("listenPort", INT),
    plain("firewallMark", INT),
    plain("peers", List(&WIREGUARD_PEER)),
];

const WIREGUARD_PEER: Type = Struct(&[
    text("publicKey").required(),
    text("presharedKey").secret(),
    plain("endpoint", SOCKET),
    plain("persistentKeepaliveInterval", DURATION),
    plain("allowedIPs", List(&PREFIX)),
]);

const WAKE_ON_LAN: Type = Choice(&["phy", "unicast", "multicast", "broadcast", "magic", "magicsecure", "filter"]);

const ETHERNET: &[Field] = &[
    plain("features", Map(&Bool)),
    optional("rings", RINGS),
    optional("channels", CHANNELS),
    plain("wakeOnLan", List(&WAKE_ON_LAN)).since(12),
];

const RINGS: Type = Struct(&[
    optional("rx", U32),
    optional("tx", U32),
    optional("rx-mini", U32),
    optional("rx-jumbo", U32),
    optional("rx-buf-len", U32),
    optional("cqe-size", U32),
    flag("tx-push"),
    flag("rx-push"),
    optional("tx-push-buf-len", U32),
    flag("tcp-data-split"),
]);

const CHANNELS: Type =
    Struct(&[optional("rx", U32), optional("tx", U32), optional("other", U32), optional("combined", U32)]);

const DHCP_V4: &[Field] =
    &[plain("routeMetric", U32), flag("ignoreHostname"), flag("ignoreRoutes").since(14), CLIENT_IDENTIFIER, DUID];

const ROUTING_RULE: &[Field] = &[
    plain("src", PREFIX),
    plain("dst", PREFIX),
    TABLE.always(),
    plain("action", Choice(&["unspec", "unicast", "blackhole", "unreachable", "prohibit"])),
    text("iifName"),
    text("oifName"),
    plain("fwMark", U32),
    plain("fwMask", U32),
];

const BGP: &[Field] = &[
    text("vrf"),
    plain("localASN", U32).always().required(),
    plain("routerID", ADDRESS),
    plain("routeSource", ADDRESS),
    texts("advertise").replaced(),
    flag("multipath"),
    plain("maxPaths", U8),
    flag("installRoutes"),
    plain("importRoutes", List(&BGP_IMPORT)).replaced(),
    plain("neighbors", List(&BGP_NEIGHBOR)).replaced(),
];

const BGP_IMPORT: Type =
    Struct(&[text("bgpInstance").always().required(), plain("prefixes", List(&PREFIX)).always().required()]);

const BGP_NEIGHBOR: Type = Struct(&[
    plain("address", ADDRESS),
    text("link"),
    plain("peerASN", U32),
    plain("localASN", U32),
    plain("passive", Bool),
    plain("holdTime", DURATION),
    optional("bfd", BFD),
]);

const BFD: Type =
    Struct(&[plain("transmitInterval", DURATION), plain("receiveInterval", DURATION), plain("detectMultiplier", U8)]);

const FIREWALL_RULE: &[Field] =
    &[plain("portSelector", PORT_SELECTOR).always().required(), plain("ingress", List(&INGRESS)).always().replaced()];

const PORT_SELECTOR: Type = Struct(&[
    plain("ports", List(&Formatted(Format::PortRange))).always().required().replaced(),
    // Not a pointer in Talos, but its zero value has no name, which comes to the same.
    optional("protocol", Choice(&["icmp", "tcp", "udp", "icmpv6"])).always(),
]);

const INGRESS: Type = Struct(&[plain("subnet", PREFIX).always().required(), plain("except", PREFIX)]);

const KUBESPAN: &[Field] = &[
    flag("enabled"),
    flag("advertiseKubernetesNetworks"),
    flag("allowDownPeerBypass"),
    flag("harvestExtraEndpoints"),
    optional("mtu", U32),
    optional("filters", Struct(&[texts("endpoints"), plain("excludeAdvertisedNetworks", List(&PREFIX))])),
];

const SIDEROLINK: &[Field] = &[plain("apiUrl", URL).always().required(), text("uniqueToken").since(10).secret()];

const HOSTNAME: &[Field] = &[optional("auto", Choice(&["off", "talos-addr", "stable"])), text("hostname")];

const RESOLVER: &[Field] = &[
    plain("nameservers", List(&NAMESERVER)),
    plain("searchDomains", Struct(&[texts("domains"), flag("disableDefault")])),
    plain("hostDNS", HOST_DNS).since(14),
];

const NAMESERVER: Type = Struct(&[
    plain("address", ADDRESS).always().required(),
    plain("protocol", Choice(&["Do53", "DoT", "DoH"])).since(14),
    text("tlsServerName").since(14),
]);

const TIME_SYNC: &[Field] = &[
    flag("enabled"),
    plain("bootTimeout", DURATION),
    optional("ntp", Struct(&[texts("servers"), flag("useNTS").since(14)])),
    optional("ptp", Struct(&[texts("devices")])),
];
