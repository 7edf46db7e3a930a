//! Disks, links, images and the CNI: what is refused, held and reported. `talosctl` judges the renders elsewhere.

use ichor_api::cluster::CniPreset;
use ichor_plan::{Verdict, preview};
use serde_json::{Value, json};

use crate::world::{NOTHING, World, assert_state};

const MAC: &str = "02:00:00:00:00:01";

impl World {
    /// Replaces fields of a machine's spec, and lets that settle.
    fn edit_machine(&mut self, name: &str, fields: Value) {
        let mut spec = json!(self.spec(name));
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        *self.spec(name) = serde_json::from_value(spec).unwrap();
        self.run(6);
    }
}

#[test]
fn disks_and_links_that_do_not_fit_are_refused_before_anything_is_sent() {
    let volume = |disk: Value| json!({"disks": [{"role": "userVolume", "name": "a", "disk": disk}]});
    let link = |link: Value| json!({"network": {"links": [link]}});
    let sdb = json!({"devPath": "/dev/sdb"});
    for (fields, why) in [
        (json!({"install": {"disk": {"devPath": "/dev/sdc"}}}), "/dev/sdc is the boot medium"),
        (volume(json!({"wwid": "naa.stick"})), "is the boot medium"),
        (volume(json!({"busPath": "/nowhere"})), "matches no disk; the machine has /dev/sda, /dev/sdb"),
        (volume(json!({"serial": "same"})), "matches several"),
        (volume(json!({"byIDPath": "/dev/disk/by-id/dev/sda"})), "is the install disk"),
        (volume(Value::Null), "unless systemDiskLayout is shared"),
        (
            json!({"disks": [{"role": "storage", "name": "a", "disk": sdb}, {"role": "ephemeral", "disk": sdb}]}),
            "both storage",
        ),
        (json!({"disks": [{"role": "ephemeral"}, {"role": "ephemeral"}]}), "disks[1]: is there twice"),
        (volume(json!({"devPath": "/dev/sda"})), "names the install disk"),
        (json!({"disks": [{"role": "ephemeral", "maxSize": "80"}]}), "needs a unit"),
        (json!({"images": {"extensions": ["iscsi tools"]}}), "is not a name"),
        (link(json!({"name": "lan", "mac": MAC, "dhcp": ["ipv4"], "mtu": 9})), "from 576"),
        (json!({"encryption": {"key": "kms"}}), "kmsEndpoint"),
        (link(json!({"name": "lan", "mac": "02:00:00:00:00:99", "dhcp": ["ipv4"]})), "matches no link"),
        (link(json!({"name": "lan", "mac": MAC})), "no address"),
        (link(json!({"name": "eth1", "mac": MAC, "dhcp": ["ipv4"]})), "the kernel"),
        (link(json!({"name": "lan", "mac": MAC, "addresses": ["192.0.2.11"]})), "prefix length"),
        (
            link(json!({"name": "lan", "mac": MAC, "addresses": ["192.0.2.11/24"], "gateways": ["198.51.100.1"]})),
            "none of",
        ),
        (link(json!({"name": "lan", "mac": MAC, "addresses": ["10.244.0.5/24"]})), "overlaps"),
        (link(json!({"name": "b", "bond": {"macs": [MAC, MAC]}, "dhcp": ["ipv4"]})), "twice"),
    ] {
        let mut world = World::blank("v1.14", &["cp1"]);
        let stick = ichor_plan::Disk {
            dev_path: "/dev/sdc".into(),
            wwid: "naa.stick".into(),
            writable: true,
            boot_medium: true,
            ..Default::default()
        };
        world.blank_machine("cp1").hardware.disks.push(stick);
        world.edit_machine("cp1", fields);
        let (_, message) = world.state("cp1");
        assert!(message.contains(why), "{why:?} is not in {message:?}");
        assert_eq!(world.log, NOTHING);
    }
}

#[test]
fn a_patch_cannot_move_the_install_to_another_disk_than_the_one_that_was_approved() {
    let modern = json!({"apiVersion": "v1alpha1", "kind": "UnattendedInstallConfig", "provisioning": {"diskSelector": {"match": "true"}}});
    for (contract, document) in
        [("v1.14", modern), ("v1.12", json!({"machine": {"install": {"diskSelector": {"type": "hdd"}}}}))]
    {
        let mut world = World::blank(contract, &["cp1"]);
        world.patch("elsewhere", json!({"documents": [document]}));
        world.run(10);
        assert_state(world.state("cp1"), "InvalidSpec", &["install.disk", "overridden by a patch"]);
    }
}

#[test]
fn an_edit_that_talos_ignores_reboots_nothing_and_is_reported_until_it_is_undone() {
    for contract in ["v1.12", "v1.14"] {
        let disks = |size| json!({"disks": [{"role": "userVolume", "name": "data", "disk": {"devPath": "/dev/sdb"}, "maxSize": size}]});
        let mut world = World::blank(contract, &["cp1"]);
        world.edit_machine("cp1", disks("10GiB"));
        world.start();
        let mut edit = |fields| {
            world.edit_machine("cp1", fields);
            world.run(60);
            world.state("cp1")
        };
        assert_state(edit(disks("5GiB")), "Ready", &["ignores", "volume data"]);
        assert_eq!(edit(disks("10GiB")).1, "runs the wanted config");
        assert_state(edit(json!({"encryption": {"key": "nodeID"}, "disks": []})), "RebootRequired", &[]);
        let mut fields = disks("10GiB");
        fields["encryption"] = Value::Null;
        fields["systemDiskLayout"] = json!("shared");
        assert_state(edit(fields), "Ready", &["volume EPHEMERAL"]);
        assert_state(edit(json!({"install": {"disk": {"wwid": "naa./dev/sdb"}}})), "Ready", &["the install disk"]);
        assert_eq!(world.fleet.log, NOTHING);
    }
}

#[test]
fn a_disk_that_has_failed_since_stops_no_other_change() {
    let mut world = World::blank("v1.14", &["cp1"]);
    world.edit_machine("cp1", json!({"disks": [{"role": "userVolume", "name": "a", "disk": {"devPath": "/dev/sdb"}}]}));
    world.start();
    world.live("cp1").hardware.disks.remove(1);
    world.sysctl("a.b", "1");
    world.run(6);
    assert_eq!(world.log, ["apply cp1"]);
}

#[test]
fn links_go_through_try_mode_and_the_vip_follows_its_subnet() {
    for contract in ["v1.11", "v1.12", "v1.14"] {
        let mut world = World::blank(contract, &["cp1"]);
        if contract != "v1.11" {
            world.inputs.cluster.spec.endpoint.r#type = ichor_api::cluster::EndpointType::Vip;
        }
        world.start();
        let vlans = json!([{"id": 7, "addresses": ["192.0.2.11/24", "2001:db8::b/64"]}]);
        let link = json!({"name": "bond0", "bond": {"macs": [MAC]}, "dhcp": ["ipv4"], "vlans": vlans});
        world.edit_machine("cp1", json!({"network": {"links": [link]}}));
        world.run(10);
        assert_eq!(world.log, ["try cp1", "confirm cp1"], "{:?}", world.cluster_state());
        let vip = world.config("cp1").document("Layer2VIPConfig", Some("192.0.2.10"));
        assert_eq!(vip.map(|vip| vip["link"].clone()), (contract != "v1.11").then(|| json!("bond0.7")));
    }
}

#[test]
fn a_network_change_that_comes_with_a_reboot_never_starts_by_itself() {
    let mut world = World::running("v1.14", &["cp1"]);
    world.edit(json!({"upgradeStrategy": {"start": "automatic"}}));
    let network = json!({"links": [{"name": "lan", "mac": MAC, "dhcp": ["ipv4"]}]});
    world.edit_machine("cp1", json!({"network": network, "hostname": "renamed"}));
    world.run(20);
    assert_state(world.operation_state(), "ApprovalRequired", &["no try mode"]);
}

#[test]
fn names_give_the_factorys_ids_and_nothing_is_installed_before_the_factory_has_them() {
    let tailscale = "104c23dfe7c5bfeff6a4cc7e166d8b3bba0f371760592c7677c90c822bb1d109";
    let raspberry = "ee21ef4a5ef808a9b7484cc0dda0f25075021691c8c09a276591eedb638ea1f9";
    let empty = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";
    for (of_cluster, of_machine, id) in [
        (json!({"extensions": []}), json!({}), empty),
        (
            json!({"extensions": ["tailscale"]}),
            json!({"extensions": ["siderolabs/tailscale"], "kernelArgs": ["net.ifnames=0"]}),
            tailscale,
        ),
        (json!({}), json!({"overlay": {"name": "rpi_generic", "image": "sbc-raspberrypi"}}), raspberry),
    ] {
        let mut world = World::blank("v1.14", &["cp1"]);
        world.inputs.cluster.spec.images = serde_json::from_value(of_cluster).unwrap();
        world.edit_machine("cp1", json!({"images": of_machine}));
        assert_eq!(world.errands.registrations.first().unwrap().id, id);
        world.observed.registrations.insert(id.into(), Err("it answered 500".into()));
        world.run(5);
        assert_state(world.state("cp1"), "SchematicUnregistered", &["https://factory.talos.dev", "500"]);
        assert_eq!(world.log, NOTHING);

        world.observed.registrations.insert(id.into(), Ok(()));
        world.run(1);
        let installer = world.config("cp1").installer_image().unwrap().reference;
        assert_eq!(installer, format!("factory.talos.dev/metal-installer/{id}:v1.14.3"));
    }
}

#[test]
fn a_new_extension_is_an_upgrade_that_waits_for_the_factory_unless_told_not_to() {
    let mut world = World::running("v1.14", &["cp1"]);
    world.edit(json!({"images": {"extensions": ["iscsi-tools"]}}));
    world.approve_operation();
    world.run(30);
    assert_state(world.operation_state(), "SchematicUnregistered", &["registering"]);
    assert_eq!(world.fleet.log, NOTHING);
    world.edit(json!({"images": {"extensions": ["iscsi-tools"], "skipRegistration": true}}));
    world.until_phase(ichor_api::operation::Phase::Completed);
    assert!(world.errands.registrations.is_empty() && world.fleet.did("install").len() == 1);
}

#[test]
fn another_cni_shows_in_the_plan_and_reaches_no_control_plane_old_or_new_unapproved() {
    let mut world = World::blank("v1.14", &["cp1"]);
    world.inputs.cluster.spec.cni.preset = CniPreset::Cilium;
    world.start();
    world.add_machine("cp2");
    world.edit(json!({"cni": {"preset": "flannel"}}));
    world.run(20);
    assert_state(world.state("cp1"), "ApprovalRequired", &["spec.cni.preset"]);
    assert_eq!(world.log, NOTHING);
    let previews = preview(&world.inputs, &world.observed, world.now).unwrap().previews;
    assert!(
        previews
            .iter()
            .any(|it| matches!(&it.verdict, Verdict::Change { caution: Some(why), .. } if why.contains("CNI")))
    );

    world.approve("cp1");
    world.run(60);
    assert_eq!(world.log, ["apply cp1", "provision cp2"]);
}
