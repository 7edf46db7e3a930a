//! What a machine says of itself, in either mode.

use std::net::IpAddr;

use talos_proto::machine::MachineStage;
use talos_proto::resource::{
    AddressStatusSpec, DiskSpec, LinkStatusSpec, LinkType, MachineStatusSpec, OperationalState, Scope,
    SystemInformationSpec,
};

/// What tells one machine from another. On cheap hardware any part can be empty, or the same on several machines.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// The SMBIOS system UUID.
    pub uuid: String,
    /// The SMBIOS serial number.
    pub serial: String,
    /// The permanent addresses of the physical links, in lower case and sorted.
    pub mac_addresses: Vec<String>,
}

impl Identity {
    pub(crate) fn new(hardware: SystemInformationSpec, links: &[(String, LinkStatusSpec)]) -> Self {
        // A link's current address is no substitute: bonding and configs change it.
        let physical = links.iter().map(|(_, link)| link).filter(|link| is_physical(link));
        let mut mac_addresses: Vec<_> = physical.filter_map(|link| mac_address(&link.permanent_addr)).collect();
        mac_addresses.sort();
        mac_addresses.dedup();
        Self { uuid: hardware.uuid, serial: hardware.serial_number, mac_addresses }
    }
}

/// A block device. What the device does not report is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Disk {
    /// Such as `/dev/sda`. It can differ from one boot to the next.
    pub dev_path: String,
    /// In bytes.
    pub size: u64,
    /// The maker's name for it.
    pub model: String,
    /// The maker's serial number.
    pub serial: String,
    /// Its world-wide identifier.
    pub wwid: String,
    /// Where it is plugged in.
    pub bus_path: String,
    /// Such as `nvme`, `sata`, `usb` or `virtio`.
    pub transport: String,
    /// Its other paths, such as those under `/dev/disk/by-id`.
    pub symlinks: Vec<String>,
    /// Whether it refuses writes, as the loop devices of Talos's own image do.
    pub read_only: bool,
    /// Whether it is an optical drive.
    pub cdrom: bool,
}

impl Disk {
    pub(crate) fn new(spec: DiskSpec) -> Self {
        let DiskSpec { dev_path, size, model, serial, wwid, bus_path, transport, symlinks, readonly, cdrom, .. } = spec;
        Self { dev_path, size, model, serial, wwid, bus_path, transport, symlinks, read_only: readonly, cdrom }
    }
}

/// A network interface.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// The kernel's name for it.
    pub name: String,
    /// Its permanent address if it has one, else its current one, else empty.
    pub mac_address: String,
    /// Whether it is Ethernet hardware, and not a bond, bridge, tunnel or the like.
    pub physical: bool,
    /// Whether it can carry traffic.
    pub up: bool,
    /// Its addresses of global scope, such as `192.0.2.11/24`.
    pub addresses: Vec<String>,
}

impl Link {
    pub(crate) fn new(name: String, spec: &LinkStatusSpec, addresses: &[(String, AddressStatusSpec)]) -> Self {
        let own = addresses.iter().map(|(_, address)| address).filter(|address| address.link_name == name);
        Self {
            mac_address: mac_address(&spec.permanent_addr)
                .or_else(|| mac_address(&spec.hardware_addr))
                .unwrap_or_default(),
            physical: is_physical(spec),
            // Drivers that do not track the carrier stay "unknown" while they work.
            up: matches!(spec.operational_state(), OperationalState::Up | OperationalState::Unknown),
            addresses: own.filter_map(global_prefix).collect(),
            name,
        }
    }
}

fn is_physical(link: &LinkStatusSpec) -> bool {
    link.r#type() == LinkType::Ether && link.kind.is_empty()
}

fn mac_address(bytes: &[u8]) -> Option<String> {
    let is_set = bytes.iter().any(|&byte| byte != 0);
    is_set.then(|| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":"))
}

fn global_prefix(spec: &AddressStatusSpec) -> Option<String> {
    // The generated accessor would read a scope that it does not know as global.
    let prefix = spec.address.as_ref().filter(|_| spec.scope == i32::from(Scope::Global))?;
    let bytes = prefix.ip.as_slice();
    let ip = <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from));
    Some(format!("{}/{}", ip.ok()?, prefix.prefix_length))
}

/// How far a machine has come.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MachineStatus {
    /// What it is doing.
    pub stage: Stage,
    /// Whether no condition is unmet. Talos checks them only while booting or running, and else reports `true`.
    pub ready: bool,
    /// The names of those conditions, such as `time`, `services` or `nodeReady`.
    pub unmet_conditions: Vec<String>,
}

impl MachineStatus {
    pub(crate) fn new(spec: MachineStatusSpec) -> Self {
        let stage = match spec.stage() {
            MachineStage::Unknown => Stage::Unknown,
            MachineStage::Booting => Stage::Booting,
            MachineStage::Installing => Stage::Installing,
            MachineStage::Maintenance => Stage::Maintenance,
            MachineStage::Running => Stage::Running,
            MachineStage::Rebooting => Stage::Rebooting,
            MachineStage::ShuttingDown => Stage::ShuttingDown,
            MachineStage::Resetting => Stage::Resetting,
            MachineStage::Upgrading => Stage::Upgrading,
        };
        let readiness = spec.status.unwrap_or_default();
        let unmet_conditions = readiness.unmet_conditions.into_iter().map(|condition| condition.name).collect();
        Self { stage, ready: readiness.ready, unmet_conditions }
    }
}

/// What a machine is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    /// It has not said yet, or names a stage that this client does not know.
    #[default]
    Unknown,
    /// Starting its services. A control plane stays here until it has an etcd to join.
    Booting,
    /// Writing Talos to its disk.
    Installing,
    /// Waiting for its first config.
    Maintenance,
    /// All its services have started.
    Running,
    /// Going down, to come back.
    Rebooting,
    /// Going down, to stay off.
    ShuttingDown,
    /// Being wiped.
    Resetting,
    /// Writing another version of Talos.
    Upgrading,
}

#[cfg(test)]
mod tests {
    use talos_proto::common::NetIpPrefix;

    use super::*;

    fn link(kind: &str, current: u8, permanent: &[u8]) -> (String, LinkStatusSpec) {
        let spec = LinkStatusSpec {
            r#type: LinkType::Ether.into(),
            kind: kind.into(),
            hardware_addr: vec![current; 6],
            permanent_addr: permanent.into(),
            ..Default::default()
        };
        ("eth0".into(), spec)
    }

    fn address(link: &str, ip: &[u8], scope: i32) -> (String, AddressStatusSpec) {
        let address = Some(NetIpPrefix { ip: ip.into(), prefix_length: 24 });
        (String::new(), AddressStatusSpec { address, link_name: link.into(), scope, ..Default::default() })
    }

    #[test]
    fn an_identity_holds_only_permanent_addresses_of_physical_links() {
        let links = [
            link("", 1, &[0xab; 6]),
            link("", 1, &[2; 6]),
            link("bond", 1, &[3; 6]),
            link("", 4, &[]),
            link("", 5, &[0; 6]),
        ];
        let identity = Identity::new(Default::default(), &links);
        assert_eq!(identity.mac_addresses, ["02:02:02:02:02:02", "ab:ab:ab:ab:ab:ab"]);
    }

    #[test]
    fn a_link_lists_only_its_own_global_addresses() {
        let addresses = [
            address("eth0", &[192, 0, 2, 11], 0),
            address("eth0", &"2001:db8::b".parse::<std::net::Ipv6Addr>().unwrap().octets(), 0),
            address("eth0", &[192, 0, 2, 12], Scope::Link.into()),
            address("eth0", &[192, 0, 2, 13], 77),
            address("eth0", &[192, 0, 2], 0),
            address("eth1", &[192, 0, 2, 14], 0),
        ];
        let (name, spec) = link("bond", 1, &[]);
        let link = Link::new(name, &spec, &addresses);
        assert_eq!(link.addresses, ["192.0.2.11/24", "2001:db8::b/24"]);
        assert_eq!((link.mac_address.as_str(), link.physical), ("01:01:01:01:01:01", false));
    }

    #[test]
    fn a_stage_from_a_later_talos_is_unknown() {
        assert_eq!(MachineStatus::new(MachineStatusSpec { stage: 99, status: None }), MachineStatus::default());
    }
}
