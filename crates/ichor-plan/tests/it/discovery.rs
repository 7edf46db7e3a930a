//! Finding blank machines, and following machines to other addresses.

use ichor_api::ResourceExt;
use ichor_api::machine::{ApprovalState, DiskSelector, Identity};
use ichor_plan::{Blank, Contact, Lead, sweep};
use serde_json::{Value, json};

use crate::world::{NOTHING, World, assert_state, unreachable};

fn scanning(rules: Value) -> World {
    let mut world = World::running("v1.14", &["cp1"]);
    world.edit(json!({"discovery": {"addresses": ["192.0.2.0/24"], "defaultsRules": rules}}));
    world
}

fn blank(world: &World, uuid: &str, mac: u8) -> Blank {
    let mut hardware = world.hardware("192.0.2.99");
    let mac_addresses = vec![format!("02:00:00:00:00:{mac:02x}")];
    hardware.identity = Identity { uuid: uuid.into(), serial: format!("SN {mac}"), mac_addresses };
    (hardware.model, hardware.disks[1].size) = ("Acme Box 9".into(), 500_000_000_000);
    Blank { hardware, certificate: format!("certificate-{mac}") }
}

impl World {
    /// Has a scan see these, and returns the names of the objects that come of it.
    fn sight(&mut self, seen: &[(&str, &Blank)]) -> Vec<String> {
        let before = self.inputs.machines.len();
        self.observed.sightings = seen.iter().map(|&(address, blank)| (address.into(), blank.clone())).collect();
        self.run(1);
        let sightings = std::mem::take(&mut self.observed.sightings);
        for machine in &self.inputs.machines[before..] {
            let contact = Contact::Blank(Box::new(sightings[&machine.spec.endpoint].clone()));
            self.observed.machines.insert(machine.name_any(), contact);
        }
        self.run(5);
        self.inputs.machines[before..].iter().map(ResourceExt::name_any).collect()
    }
}

fn rule(approve: bool) -> Value {
    json!([
        {"name": "other", "match": {"model": "Other*"}, "role": "controlplane"},
        {
            "name": "box", "match": {"model": "acme *", "mac": "02:00:*", "address": "192.0.2.128/25"},
            "role": "worker", "nodeLabels": {"kind": "box"}, "hostname": "box-{serial}", "approve": approve,
            "installDisk": {"maxGB": 100}, "disks": [{"role": "userVolume", "name": "data", "match": {"minGB": 400}}],
        },
    ])
}

#[test]
fn only_what_is_listed_and_is_no_known_machines_address_is_probed() {
    let mut world = World::running("v1.14", &["cp1"]);
    assert!(sweep(&world.inputs).addresses.is_empty());
    world.edit(json!({"discovery": {"addresses": ["192.0.2.8/29", "192.0.2.20-192.0.2.21", "2001:db8::b"]}}));
    let probed: Vec<_> =
        sweep(&world.inputs).addresses.iter().map(|it| it.to_string().replace("192.0.2", "")).collect();
    assert_eq!(probed, [".9", ".10", ".12", ".13", ".14", ".20", ".21", "2001:db8::b"]);
    world.edit(json!({"discovery": {"addresses": ["198.18.0.0/20"]}}));
    assert_eq!(sweep(&world.inputs).addresses.len(), 4094);
}

#[test]
fn a_bad_range_or_rule_stops_the_scan_and_nothing_else() {
    let mut world = World::running("v1.14", &["cp1"]);
    let with_rule = |rule| json!({"addresses": ["192.0.2.1"], "defaultsRules": [rule]});
    for (discovery, why) in [
        (json!({"addresses": ["198.18.0.0/19"]}), "larger than a /20"),
        (json!({"addresses": ["0.0.0.0/0"]}), "larger than a /20"),
        (json!({"addresses": ["2001:db8::/120"]}), "by address"),
        (json!({"addresses": ["192.0.2.9/24"]}), "192.0.2.0/24?"),
        (json!({"addresses": ["192.0.2.9-192.0.2.1"]}), "expected an IP address"),
        (json!({"addresses": ["node.example.com"]}), "expected an IP address"),
        (with_rule(json!({"name": "a", "role": "controlplane", "installDisk": {}, "approve": true})), "role worker"),
        (with_rule(json!({"name": "a", "hostname": "same"})), "{serial}"),
    ] {
        world.edit(json!({"discovery": discovery}));
        assert_state(world.cluster_state(), "InvalidSpec", &[why]);
        assert!(sweep(&world.inputs).addresses.is_empty());
    }
    world.sysctl("a.b", "1");
    world.run(6);
    assert_eq!(world.log, ["apply cp1"]);
}

#[test]
fn a_found_machine_is_pending_with_its_disks_and_links_and_one_object_for_two_links() {
    let mut world = scanning(json!([]));
    let machine = blank(&world, "u-1", 1);
    let [name] = &world.sight(&[("192.0.2.50", &machine), ("192.0.2.51", &machine)])[..] else { panic!() };
    assert_state(world.state(name), "Pending", &[]);
    let hardware = world.status(name).hardware.unwrap();
    assert_eq!((hardware.disks.len(), &*hardware.links[0].name), (2, "eth0"));
    assert_eq!(world.sight(&[("192.0.2.51", &machine)]), NOTHING);
    assert_eq!(world.log, NOTHING);
}

#[test]
fn the_first_matching_rule_fills_in_the_spec_and_approves_only_if_it_says_so() {
    for approve in [false, true] {
        let mut world = scanning(rule(approve));
        let (inside, outside) = (blank(&world, "u-1", 1), blank(&world, "u-2", 2));
        let names = world.sight(&[("192.0.2.200", &inside), ("192.0.2.50", &outside)]);
        assert_eq!((&*names[0], &world.spec(&names[1]).defaults_rule), ("box-sn-1", &None));
        let spec = world.spec("box-sn-1").clone();
        assert_eq!((spec.defaults_rule.as_deref(), &*spec.node_labels["kind"]), (Some("box"), "box"));
        let disks = ["sda", "sdb"].map(|disk| Some(DiskSelector::Wwid(format!("naa./dev/{disk}"))));
        assert_eq!([spec.install.disk, spec.disks[0].disk.clone()], disks);
        assert_eq!(world.log, &["provision box-sn-1"][..approve.into()]);
    }
}

#[test]
fn empty_and_duplicate_identities_are_shown_apart_and_never_approved() {
    let mut world = scanning(rule(true));
    let [one, twin, nameless] = [("same", 1), ("same", 2), ("", 3)].map(|(uuid, mac)| blank(&world, uuid, mac));
    let clone = Blank { certificate: "another".into(), ..one.clone() };
    let mut empty = blank(&world, "", 4);
    empty.hardware.identity = Identity::default();
    let seen = [
        ("192.0.2.201", &one),
        ("192.0.2.202", &twin),
        ("192.0.2.203", &nameless),
        ("192.0.2.204", &clone),
        ("192.0.2.205", &empty),
    ];
    let names = world.sight(&seen);
    assert_eq!(names.len(), 5);
    for (name, why) in names.iter().zip(["same UUID", "same UUID", "no UUID", "same UUID", "no UUID"]) {
        assert_state(world.state(name), "IdentityInDoubt", &[why]);
    }
    assert_eq!(world.log, NOTHING);
}

#[test]
fn a_rule_approves_neither_a_doubtful_disk_nor_a_machine_that_was_removed() {
    let mut world = scanning(rule(true));
    let mut alike = blank(&world, "u-1", 1);
    alike.hardware.disks[1].size = 1;
    world.sight(&[("192.0.2.201", &alike)]);
    assert_eq!(world.spec("box-sn-1").install.disk, None);

    let machine = blank(&world, "u-2", 2);
    world.sight(&[("192.0.2.202", &machine)]);
    world.request("out", json!({"type": "reset", "machines": ["box-sn-2"]}));
    world.complete();
    world.inputs.machines.pop();
    assert_eq!(world.sight(&[("192.0.2.202", &machine)]), ["box-sn-2"]);
    assert_eq!(world.spec("box-sn-2").approval_state, ApprovalState::Pending);
    assert_eq!(world.log, ["provision box-sn-2"]);
}

#[test]
fn a_new_certificate_is_taken_before_approval_and_held_after_it() {
    let mut world = World::running("v1.14", &["cp1"]);
    world.add_machine("w1");
    world.spec("w1").approval_state = ApprovalState::Pending;
    world.run(5);
    world.blank_machine("w1").certificate = "second-boot".into();
    world.run(1);
    world.spec("w1").approval_state = ApprovalState::Approved;
    world.run(1);
    assert_eq!(world.status("w1").certificate.unwrap(), "second-boot");
    world.blank_machine("w1").certificate = "third-boot".into();
    world.run(20);
    assert_state(world.state("w1"), "CertificateChanged", &["third-boot", "--accept-new-certificate"]);

    world.approve("w1");
    world.blank_machine("w1").certificate = "fourth-boot".into();
    world.run(20);
    assert_eq!(world.log, NOTHING);
    world.approve("w1");
    world.run(5);
    assert_eq!(world.log, ["provision w1"]);
}

#[test]
fn a_blank_machines_word_moves_a_pending_machine_and_never_a_member() {
    let mut world = scanning(json!([]));
    let machine = blank(&world, "u-1", 1);
    let name = world.sight(&[("192.0.2.50", &machine)]).remove(0);
    world.swap(&name, unreachable());
    assert_eq!(world.sight(&[("192.0.2.60", &machine)]), NOTHING);
    assert_eq!(world.machine(&name).address(), "192.0.2.60");

    let mut impostor = blank(&world, "", 2);
    impostor.hardware.identity = world.status("cp1").identity.unwrap();
    world.swap("cp1", unreachable());
    world.node("cp1").address = Some("192.0.2.70".into());
    let lead = Lead { machine: "cp1".into(), address: "192.0.2.70".into() };
    world.observed.leads.insert(lead, Contact::Blank(Box::new(impostor.clone())));
    assert_eq!(world.sight(&[("192.0.2.70", &impostor)]), NOTHING);
    assert_eq!(world.machine("cp1").address(), "192.0.2.11");
}

#[test]
fn a_member_is_followed_to_its_nodes_address_once_it_shows_itself_there() {
    let mut world = World::running("v1.14", &["cp1", "w1"]);
    let mut moved = world.live("w1").clone();
    moved.hardware.links[0].addresses = vec!["192.0.2.70/24".parse().unwrap()];
    let other = world.observed.machines["cp1"].clone();
    world.swap("w1", other.clone());
    world.node("w1").address = Some("192.0.2.70".into());
    world.sysctl("a.b", "1");
    world.run(1);
    let lead = Lead { machine: "w1".into(), address: "192.0.2.70".into() };
    assert_eq!(world.errands.leads, [lead.clone()].into());

    world.observed.leads.insert(lead.clone(), other);
    world.run(1);
    assert_eq!(world.machine("w1").address(), "192.0.2.12");
    world.observed.leads.insert(lead, Contact::Configured(Box::new(moved.clone())));
    world.run(1);
    world.swap("w1", Contact::Configured(Box::new(moved)));
    assert_eq!(world.next_steps()[0].endpoint, "192.0.2.70");

    world.spec("w1").endpoint = "192.0.2.80".into();
    assert_eq!(world.machine("w1").address(), "192.0.2.80");
}

#[test]
fn a_partial_identity_lets_no_stranger_past_the_pin() {
    let mut world = scanning(json!([]));
    let (own, mut stranger) = (blank(&world, "u-1", 1), blank(&world, "u-2", 1));
    stranger.certificate = "a stranger's".into();
    world.add_machine("w1");
    world.spec("w1").identity =
        Some(Identity { mac_addresses: own.hardware.identity.mac_addresses.clone(), ..Identity::default() });
    world.swap("w1", unreachable());
    world.sight(&[("192.0.2.60", &stranger)]);
    assert_eq!(world.machine("w1").address(), "192.0.2.12");

    world.edit(json!({"suspend": true}));
    world.swap("w1", Contact::Blank(Box::new(own)));
    world.run(1);
    world.swap("w1", Contact::Blank(Box::new(stranger)));
    world.edit(json!({"suspend": false}));
    assert_state(world.state("w1"), "CertificateChanged", &[]);
}
