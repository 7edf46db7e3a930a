//! What each resource holds. Callers decode either the protobuf or the YAML, so both are filled in.

use std::net::Ipv4Addr;
use std::sync::Arc;

use prost::Message;
use serde_json::{Value, json};
use talos_proto::common::NetIpPrefix;
use talos_proto::resource::{self as spec, Family, LinkType, MachineType, OperationalState, Scope};

use super::kinds::{self, Kind};
use crate::model::{Boot, Disk, Hardware, Machine, MachineId, Role, Service, Settings, World};

const ETH0_INDEX: u32 = 8;
const FLAG_PERMANENT: u32 = 0x80;

pub(super) struct Content {
    pub(super) kind: &'static Kind,
    pub(super) id: String,
    pub(super) proto: Vec<u8>,
    pub(super) yaml: Yaml,
}

pub(super) enum Yaml {
    Plain(Value),
    /// Up to 1.11 a machine config's YAML form is the documents themselves.
    Documents(Arc<Settings>),
    /// From 1.12 it is one string that contains them.
    Quoted(Arc<Settings>),
}

impl Yaml {
    /// The text, and the annotation that tells callers how to read it.
    pub(super) fn render(&self) -> (String, Option<&'static str>) {
        match self {
            Self::Plain(value) => (serde_saphyr::to_string(value).unwrap_or_default(), None),
            Self::Documents(settings) => (settings.text.clone(), None),
            Self::Quoted(settings) => {
                (serde_saphyr::to_string(&settings.text).unwrap_or_default(), Some("talos.dev/yaml-spec"))
            }
        }
    }
}

impl Content {
    pub(super) fn new(kind: &'static Kind, id: impl Into<String>, proto: &impl Message, yaml: Value) -> Self {
        Self { kind, id: id.into(), proto: proto.encode_to_vec(), yaml: Yaml::Plain(yaml) }
    }
}

pub(super) fn of(world: &World, id: MachineId, boot: &Boot) -> Vec<Content> {
    let machine = &world.machines()[id];
    let mut all: Vec<Content> =
        [config(boot), runtime(machine, boot), build(machine, boot), hardware(machine), network(machine)]
            .into_iter()
            .flatten()
            .collect();
    if let Some((_, member)) = world.local_etcd(id).filter(|_| boot.status.etcd == Service::Healthy) {
        let member_id = format!("{:016x}", member.id);
        let yaml = json!({"memberID": member_id});
        all.push(Content::new(&kinds::ETCD_MEMBER, "local", &spec::EtcdMemberSpec { member_id }, yaml));
    }
    if let Some(settings) = boot.config() {
        let (nodename, skip_node_registration) = (machine.nodename(), settings.node.skip_registration);
        let yaml =
            json!({"nodename": nodename, "hostnameVersion": "1", "skipNodeRegistration": skip_node_registration});
        let proto = spec::NodenameSpec { nodename, hostname_version: "1".into(), skip_node_registration };
        all.push(Content::new(&kinds::NODENAME, "nodename", &proto, yaml));
        all.extend(settings.kubernetes.manifests.iter().map(|manifest| {
            let items = manifest.objects.iter().map(|object| spec::ManifestItem { object: Some(fields(object)) });
            let proto = spec::ManifestSpec { items: items.collect() };
            Content::new(&kinds::MANIFEST, manifest.name, &proto, json!(manifest.objects))
        }));
    }
    all
}

fn fields(object: &Value) -> prost_types::Struct {
    let fields = object.as_object().into_iter().flatten();
    prost_types::Struct { fields: fields.map(|(key, value)| (key.clone(), field(value))).collect() }
}

fn field(value: &Value) -> prost_types::Value {
    use prost_types::value::Kind;

    let kind = match value {
        Value::Null => Kind::NullValue(0),
        Value::Bool(flag) => Kind::BoolValue(*flag),
        Value::Number(number) => Kind::NumberValue(number.as_f64().unwrap_or_default()),
        Value::String(text) => Kind::StringValue(text.clone()),
        Value::Array(items) => Kind::ListValue(prost_types::ListValue { values: items.iter().map(field).collect() }),
        Value::Object(_) => Kind::StructValue(fields(value)),
    };
    prost_types::Value { kind: Some(kind) }
}

pub(super) fn machine_type(boot: &Boot) -> (MachineType, &'static str) {
    match boot.config().and_then(|settings| settings.role) {
        None => (MachineType::Unknown, "unknown"),
        Some(Role::Init) => (MachineType::Init, "init"),
        Some(Role::ControlPlane) => (MachineType::ControlPlane, "controlplane"),
        Some(Role::Worker) => (MachineType::Worker, "worker"),
    }
}

fn config(boot: &Boot) -> Vec<Content> {
    let (machine_type, word) = machine_type(boot);
    let proto = spec::MachineTypeSpec { machine_type: machine_type.into() };
    let mut all = vec![Content::new(&kinds::MACHINE_TYPE, "machine-type", &proto, json!(word))];
    for (id, settings) in [("v1alpha1", &boot.active), ("persistent", &boot.persistent)] {
        all.extend(settings.clone().map(|settings| Content {
            kind: &kinds::MACHINE_CONFIG,
            id: id.into(),
            proto: spec::MachineConfigSpec { yaml: settings.text.clone().into_bytes() }.encode_to_vec(),
            yaml: if boot.release.minor >= 12 { Yaml::Quoted(settings) } else { Yaml::Documents(settings) },
        }));
    }
    all
}

fn runtime(machine: &Machine, boot: &Boot) -> Vec<Content> {
    let event = machine.readiness();
    let readiness = event.status.clone().unwrap_or_default();
    let unmet: Vec<Value> =
        readiness.unmet_conditions.iter().map(|unmet| json!({"name": unmet.name, "reason": unmet.reason})).collect();
    let stage = event.stage().as_str_name().to_lowercase().replace('_', " ");
    let status = json!({"stage": stage, "status": {"ready": readiness.ready, "unmetConditions": unmet}});

    let (version, name) = (boot.release.to_string(), if boot.release.minor >= 13 { "Talos" } else { "" });
    let version_yaml =
        if name.is_empty() { json!({"version": version}) } else { json!({"version": version, "name": name}) };
    let mut all = vec![
        Content::new(
            &kinds::MACHINE_STATUS,
            "machine",
            &spec::MachineStatusSpec { stage: event.stage, status: event.status },
            status,
        ),
        Content::new(&kinds::VERSION, "version", &spec::VersionSpec { version, name: name.into() }, version_yaml),
    ];
    for (name, service) in boot.status.services().filter(|(_, service)| service.is_running()) {
        let healthy = service == Service::Healthy;
        let yaml = json!({"running": true, "healthy": healthy, "unknown": false});
        all.push(Content::new(
            &kinds::SERVICE,
            name,
            &spec::ServiceSpec { running: true, healthy, unknown: false },
            yaml,
        ));
    }
    if boot.release.minor >= 14 {
        let proto = spec::BootIdSpec { boot_id: boot.id.clone() };
        all.push(Content::new(&kinds::BOOT_ID, "boot-id", &proto, json!({"bootID": boot.id})));
    }
    if let Some((phase, error)) = machine.unattended_install() {
        let image = boot
            .config()
            .and_then(|settings| settings.install.as_ref())
            .map(|install| install.image.clone())
            .unwrap_or_default();
        let word = phase.as_str_name().trim_start_matches("UNATTENDED_INSTALL_PHASE_").to_lowercase().replace('_', "-");
        let yaml = json!({"image": image, "phase": word, "error": error});
        let proto = spec::UnattendedInstallStatusSpec { image, phase: phase.into(), error: error.into() };
        all.push(Content::new(&kinds::UNATTENDED_INSTALL, "unattended-install", &proto, yaml));
    }
    all
}

fn build(machine: &Machine, boot: &Boot) -> Vec<Content> {
    let (platform, secure_boot) = (boot.flavour.platform, machine.enforces_secure_boot());
    let metadata = spec::PlatformMetadataSpec { platform: platform.into(), ..Default::default() };
    let security = spec::SecurityStateSpec { secure_boot, booted_with_uki: true, ..Default::default() };
    let mut all = vec![
        Content::new(&kinds::PLATFORM, "platformmetadata", &metadata, json!({"platform": platform})),
        Content::new(
            &kinds::SECURITY,
            "securitystate",
            &security,
            json!({"secureBoot": secure_boot, "bootedWithUKI": true}),
        ),
    ];
    all.extend(boot.flavour.extensions().into_iter().enumerate().map(|(layer, (name, version))| {
        let metadata = spec::ExtensionMetadata { name: name.into(), version: version.into(), ..Default::default() };
        let proto = spec::ExtensionStatusSpec { image: format!("{layer}.sqsh"), metadata: Some(metadata) };
        let yaml = json!({"image": proto.image, "metadata": {"name": name, "version": version}});
        Content::new(&kinds::EXTENSION, layer.to_string(), &proto, yaml)
    }));
    all
}

fn hardware(machine: &Machine) -> Vec<Content> {
    let system = spec::SystemInformationSpec {
        manufacturer: "talos-sim".into(),
        product_name: "Simulated machine".into(),
        serial_number: machine.hardware.serial.clone(),
        uuid: machine.hardware.uuid.clone(),
        ..Default::default()
    };
    let yaml = json!({
        "manufacturer": system.manufacturer, "productName": system.product_name,
        "serialnumber": system.serial_number, "uuid": system.uuid,
    });
    let mut all = vec![Content::new(&kinds::SYSTEM_INFORMATION, "systeminformation", &system, yaml)];
    all.extend(machine.hardware.disks.iter().map(disk));
    all.extend(machine.hardware.disks.iter().filter(|disk| disk.holds_iso).map(|disk| {
        let (name, label) =
            ("iso9660".into(), format!("TALOS_{}", machine.medium.release).replace('.', "_").to_uppercase());
        let proto = spec::DiscoveredVolumeSpec { name, label, dev_path: disk.path(), ..Default::default() };
        let yaml = json!({"name": proto.name, "label": proto.label, "dev_path": proto.dev_path});
        Content::new(&kinds::VOLUME, disk.name, &proto, yaml)
    }));
    if let Some(disk) = machine.installation.as_ref().map(|installation| &machine.hardware.disks[installation.disk]) {
        let (name, partition_label, uuid) = ("xfs".into(), "EPHEMERAL".into(), machine.ephemeral.clone());
        let (dev_path, parent_dev_path) = (format!("{}6", disk.path()), disk.path());
        let proto = spec::DiscoveredVolumeSpec {
            name,
            uuid,
            partition_label,
            dev_path,
            parent_dev_path,
            label: "EPHEMERAL".into(),
        };
        let yaml = json!({"name": proto.name, "uuid": proto.uuid, "partition_label": proto.partition_label, "dev_path": proto.dev_path});
        all.push(Content::new(&kinds::VOLUME, format!("{}6", disk.name), &proto, yaml));
        let proto = spec::SystemDiskSpec { disk_id: disk.name.into(), dev_path: disk.path() };
        all.push(Content::new(
            &kinds::SYSTEM_DISK,
            "system-disk",
            &proto,
            json!({"diskID": disk.name, "devPath": disk.path()}),
        ));
    }
    all
}

fn disk(disk: &Disk) -> Content {
    let sector_size = if disk.cdrom { 2048 } else { 512 };
    let proto = spec::DiskSpec {
        size: disk.size,
        io_size: sector_size,
        sector_size,
        readonly: disk.cdrom,
        model: disk.model.into(),
        serial: disk.serial.clone(),
        modalias: disk.modalias.into(),
        wwid: disk.wwid.clone(),
        bus_path: disk.bus_path.clone(),
        sub_system: "/sys/class/block".into(),
        transport: disk.transport.into(),
        rotational: disk.rotational,
        cdrom: disk.cdrom,
        dev_path: disk.path(),
        pretty_size: match disk.size / 1_000_000 {
            megabytes @ ..1_000 => format!("{megabytes} MB"),
            megabytes => format!("{} GB", megabytes / 1_000),
        },
        uuid: String::new(),
        symlinks: disk.symlinks.clone(),
    };
    let yaml = json!({
        "dev_path": proto.dev_path, "size": proto.size, "pretty_size": proto.pretty_size, "io_size": proto.io_size,
        "sector_size": proto.sector_size, "readonly": proto.readonly, "cdrom": proto.cdrom, "model": proto.model,
        "serial": proto.serial, "modalias": proto.modalias, "wwid": proto.wwid, "bus_path": proto.bus_path,
        "sub_system": proto.sub_system, "transport": proto.transport, "rotational": proto.rotational,
        "symlinks": proto.symlinks,
    });
    Content::new(&kinds::DISK, disk.name, &proto, yaml)
}

fn network(machine: &Machine) -> Vec<Content> {
    let fqdn = machine.fqdn();
    let (hostname, domainname) = fqdn.split_once('.').unwrap_or((&fqdn, ""));
    let names = spec::HostnameStatusSpec { hostname: hostname.into(), domainname: domainname.into() };
    let mut all = vec![
        Content::new(&kinds::HOSTNAME, "hostname", &names, json!({"hostname": hostname, "domainname": domainname})),
        loopback(),
        ethernet(&machine.hardware),
        address("lo", (Ipv4Addr::LOCALHOST, 8)),
    ];
    let own = (machine.address, 24);
    let held = held_by(machine);
    all.extend(held.iter().map(|&prefix| address("eth0", prefix)));

    let is_outside =
        |(ip, _): &(Ipv4Addr, u8)| machine.config().is_none_or(|settings| !settings.kubernetes.subnets_contain(*ip));
    let outside: Vec<_> = held.iter().copied().filter(is_outside).collect();
    all.push(node_addresses("default", &[own]));
    for id in ["current", "routed", "accumulative"] {
        all.push(node_addresses(id, &held));
        all.extend(machine.config().map(|_| node_addresses(&format!("{id}-no-k8s"), &outside)));
    }
    all
}

/// The VIP sorts first, as on Talos, where it catches out callers that take the first address for the node's.
pub(super) fn held_by(machine: &Machine) -> Vec<(Ipv4Addr, u8)> {
    let mut held: Vec<_> =
        machine.status().vip.map(|vip| (vip, 32)).into_iter().chain([(machine.address, 24)]).collect();
    held.sort_unstable();
    held
}

fn loopback() -> Content {
    let proto = spec::LinkStatusSpec {
        index: 1,
        r#type: LinkType::Loopback.into(),
        hardware_addr: vec![0; 6],
        mtu: 65_536,
        link_state: true,
        ..Default::default()
    };
    let yaml = json!({
        "index": 1, "type": "loopback", "hardwareAddr": "00:00:00:00:00:00", "mtu": proto.mtu,
        "operationalState": "unknown", "kind": "", "linkState": true,
    });
    Content::new(&kinds::LINK, "lo", &proto, yaml)
}

fn ethernet(hardware: &Hardware) -> Content {
    let proto = spec::LinkStatusSpec {
        index: ETH0_INDEX,
        r#type: LinkType::Ether.into(),
        // Up, broadcast, running, multicast, lower up.
        flags: 0x1_1043,
        hardware_addr: hardware.mac.into(),
        permanent_addr: hardware.mac.into(),
        mtu: 1_500,
        operational_state: OperationalState::Up.into(),
        bus_path: Hardware::LINK_BUS_PATH.into(),
        driver: Hardware::LINK_DRIVER.into(),
        link_state: true,
        ..Default::default()
    };
    let yaml = json!({
        "index": proto.index, "type": "ether", "flags": "UP,BROADCAST,RUNNING,MULTICAST,LOWER_UP",
        "hardwareAddr": hardware.mac_text(), "permanentAddr": hardware.mac_text(), "mtu": proto.mtu,
        "operationalState": "up", "kind": "", "busPath": proto.bus_path, "driver": proto.driver, "linkState": true,
    });
    Content::new(&kinds::LINK, "eth0", &proto, yaml)
}

fn address(link: &str, (ip, length): (Ipv4Addr, u8)) -> Content {
    let (link_index, scope, word) =
        if link == "lo" { (1, Scope::Host, "host") } else { (ETH0_INDEX, Scope::Global, "global") };
    let proto = spec::AddressStatusSpec {
        address: Some(prefix(&(ip, length))),
        link_index,
        link_name: link.into(),
        family: Family::Inet4.into(),
        scope: scope.into(),
        flags: FLAG_PERMANENT,
    };
    let yaml = json!({
        "address": format!("{ip}/{length}"), "linkIndex": link_index, "linkName": link, "family": "inet4",
        "scope": word, "flags": "permanent",
    });
    Content::new(&kinds::ADDRESS, format!("{link}/{ip}/{length}"), &proto, yaml)
}

fn node_addresses(id: &str, prefixes: &[(Ipv4Addr, u8)]) -> Content {
    let texts: Vec<String> = prefixes.iter().map(|(ip, length)| format!("{ip}/{length}")).collect();
    let proto = spec::NodeAddressSpec { addresses: prefixes.iter().map(prefix).collect() };
    Content::new(&kinds::NODE_ADDRESS, id, &proto, json!({"addresses": texts}))
}

fn prefix(&(ip, length): &(Ipv4Addr, u8)) -> NetIpPrefix {
    NetIpPrefix { ip: ip.octets().into(), prefix_length: length.into() }
}
