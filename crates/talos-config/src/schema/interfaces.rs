//! An item of `machine.network.interfaces` in the legacy document.

use super::terms::*;

pub(super) const INTERFACE: Type = Struct(&[
    text("interface"),
    optional("deviceSelector", DEVICE_SELECTOR),
    texts("addresses"),
    text("cidr"),
    plain("routes", List(&ROUTE)),
    optional("bond", BOND),
    optional("bridge", BRIDGE),
    optional("bridgePort", Struct(&[text("master")])).since(9),
    plain("vlans", List(&VLAN)).merge(ByKey(&["vlanId"])),
    plain("mtu", INT),
    flag("dhcp"),
    flag("ignore"),
    flag("dummy"),
    optional("dhcpOptions", DHCP_OPTIONS),
    optional("wireguard", WIREGUARD),
    optional("vip", VIP),
]);

const DEVICE_SELECTOR: Type = Struct(&[
    text("busPath"),
    text("hardwareAddr"),
    text("permanentAddr").since(9),
    text("pciID"),
    text("driver"),
    flag("physical").since(7),
]);

const ROUTE: Type = Struct(&[
    text("network").always(),
    text("gateway").always(),
    text("source"),
    plain("metric", U32),
    plain("mtu", U32).since(3),
]);

const BOND: Type = Struct(&[
    texts("interfaces").always(),
    plain("deviceSelectors", List(&DEVICE_SELECTOR)).since(4),
    texts("arpIPTarget"),
    text("mode").always(),
    text("xmitHashPolicy"),
    text("lacpRate"),
    text("adActorSystem"),
    text("arpValidate"),
    text("arpAllTargets"),
    text("primary"),
    text("primaryReselect"),
    text("failOverMac"),
    text("adSelect"),
    plain("miimon", U32),
    plain("updelay", U32),
    plain("downdelay", U32),
    plain("arpInterval", U32),
    plain("resendIgmp", U32),
    plain("minLinks", U32),
    plain("lpInterval", U32),
    plain("packetsPerSlave", U32),
    plain("numPeerNotif", U8),
    plain("tlbDynamicLb", U8),
    plain("allSlavesActive", U8),
    flag("useCarrier"),
    plain("adActorSysPrio", U16),
    plain("adUserPortKey", U16),
    plain("peerNotifyDelay", U32),
]);

const BRIDGE: Type = Struct(&[
    texts("interfaces").always(),
    optional("stp", Struct(&[flag("enabled")])),
    optional("vlan", Struct(&[flag("vlanFiltering")])).since(8),
]);

const VLAN: Type = Struct(&[
    texts("addresses"),
    text("cidr"),
    plain("routes", List(&ROUTE)).always(),
    flag("dhcp"),
    plain("vlanId", U16).always(),
    plain("mtu", U32),
    optional("vip", VIP),
    optional("dhcpOptions", DHCP_OPTIONS),
]);

const DHCP_OPTIONS: Type = Struct(&[plain("routeMetric", U32).always(), flag("ipv4"), flag("ipv6"), text("duidv6")]);

const WIREGUARD: Type = Struct(&[
    text("privateKey").secret(),
    plain("listenPort", INT),
    plain("firewallMark", INT),
    plain("peers", List(&WIREGUARD_PEER)),
]);

const WIREGUARD_PEER: Type =
    Struct(&[text("publicKey"), text("endpoint"), plain("persistentKeepaliveInterval", DURATION), texts("allowedIPs")]);

const VIP: Type = Struct(&[text("ip"), optional("equinixMetal", CLOUD_TOKEN), optional("hcloud", CLOUD_TOKEN)]);

const CLOUD_TOKEN: Type = Struct(&[text("apiToken").always().secret()]);
