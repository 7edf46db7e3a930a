//! The machines that one knows of through discovery.

use serde_json::json;
use talos_proto::common::NetIp;
use talos_proto::resource::{MemberControlPlane, MemberSpec};

use super::contents::{Content, held_by, machine_type};
use super::kinds;
use crate::model::{Machine, MachineId, World};

const API_SERVER_PORT: i64 = 6443;

pub(super) fn known_to(world: &World, id: MachineId) -> Vec<Content> {
    let own = &world.machines()[id];
    let is_known = |other: &&Machine| {
        let (Some(ours), Some(theirs)) = (own.config(), other.config()) else { return false };
        let (ours, theirs) = (&ours.discovery, &theirs.discovery);
        if other.address == own.address {
            return ours.service.is_some() || ours.uses_kubernetes;
        }
        let shares_an_api = own.status().reaches.is_some() && own.status().reaches == other.status().reaches;
        other.is_reachable()
            && (ours.service.is_some() && ours.service == theirs.service
                || ours.uses_kubernetes && theirs.uses_kubernetes && shares_an_api)
    };
    world.machines().iter().filter(is_known).filter_map(member).collect()
}

fn member(machine: &Machine) -> Option<Content> {
    let (boot, settings) = (machine.boot.as_ref()?, machine.config()?);
    let held = held_by(machine).into_iter().map(|(ip, _)| ip);
    let addresses: Vec<_> = held.filter(|ip| !settings.kubernetes.subnets_contain(*ip)).collect();
    let (machine_type, word) = machine_type(boot);
    let proto = MemberSpec {
        node_id: machine.hardware.uuid.replace('-', ""),
        addresses: addresses.iter().map(|ip| NetIp { ip: ip.octets().into() }).collect(),
        hostname: machine.fqdn(),
        machine_type: machine_type.into(),
        operating_system: format!("Talos ({})", boot.release),
        control_plane: machine.is_control_plane().then_some(MemberControlPlane { api_server_port: API_SERVER_PORT }),
    };
    let mut yaml = json!({
        "nodeId": proto.node_id, "addresses": addresses, "hostname": proto.hostname, "machineType": word,
        "operatingSystem": proto.operating_system,
    });
    if proto.control_plane.is_some() {
        yaml["controlPlane"] = json!({"port": API_SERVER_PORT});
    }
    Some(Content::new(&kinds::MEMBER, machine.nodename(), &proto, yaml))
}
