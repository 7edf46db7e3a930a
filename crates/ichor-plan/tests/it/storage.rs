//! Longhorn's and Ceph's gates, and the extensions that storage needs.

use ichor_api::TalosStorage;
use ichor_api::operation::{ABORT, PAUSE, Phase, RETRY};
use ichor_plan::run::{CephCluster, LonghornNode, LonghornVolume, Name, Replica};
use serde_json::{Value, json};

use crate::world::{Crash, NOTHING, World, assert_state, ready, unreachable};

const LONGHORN_SCHEMATIC: &str = "613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245";
const WORKERS: [&str; 3] = ["w1", "w2", "w3"];
const EVACUATION: [&str; 4] = [
    r#"w1 {"allowScheduling":false}"#,
    r#"w1 {"evictionRequested":true}"#,
    r#"w1 {"evictionRequested":false}"#,
    r#"w1 {"allowScheduling":true}"#,
];

impl World {
    fn store(&mut self, mut spec: Value) {
        spec["clusterRef"] = json!({"name": "demo"});
        self.inputs.storages = vec![TalosStorage::new("disks", serde_json::from_value(spec).unwrap())];
        self.run(15);
    }

    fn storage_state(&self) -> (String, String) {
        ready(&self.inputs.storages[0].status.as_ref().unwrap().conditions)
    }

    fn start_on(&mut self, r#type: &str, machines: &[&str]) {
        self.request(&format!("op-{}", self.inputs.operations.len()), json!({"type": r#type, "machines": machines}));
        self.approve_operation();
    }

    fn volume(&mut self) -> &mut LonghornVolume {
        self.fleet.longhorn.volumes.entry("pvc-1".into()).or_default()
    }

    fn place_replicas(&mut self, nodes: &[&str]) {
        self.volume().replicas =
            nodes.iter().map(|&node| Replica { node: node.into(), is_healthy: true, is_running: true }).collect();
    }

    fn report_ceph(&mut self, health: &str, codes: &[&str]) {
        let codes = codes.iter().map(|&code| code.into()).collect();
        self.fleet.ceph =
            vec![CephCluster { health: health.into(), codes, checked_at: Some(self.now), ..CephCluster::default() }];
    }
}

fn with_storage(spec: Value) -> World {
    let mut world = World::running("v1.14", &["cp1", "w1", "w2", "w3"]);
    for name in ["cp1", "w1", "w2", "w3"] {
        world.live(name).hardware.build.extensions = vec!["iscsi-tools".into(), "util-linux-tools".into()];
    }
    world.edit(json!({"upgradeStrategy": {"soak": "0s", "maxUnavailable": 3}}));
    world.store(spec);
    world
}

fn with_longhorn(replicas: &[&str]) -> World {
    let mut world = with_storage(json!({"preset": "longhorn", "timeout": "20s"}));
    for name in WORKERS {
        let own = Name { namespace: "longhorn".into(), name: name.into() };
        let node = LonghornNode {
            name: own,
            allows_scheduling: true,
            is_ready: true,
            has_room: true,
            ..LonghornNode::default()
        };
        world.fleet.longhorn.nodes.insert(name.into(), node);
    }
    (world.volume().wanted, world.volume().is_attached) = (replicas.len(), true);
    world.place_replicas(replicas);
    world
}

#[test]
fn a_batch_never_holds_all_healthy_replicas_of_a_volume_and_waits_for_a_rebuild() {
    let mut world = with_longhorn(&["w1", "w2"]);
    world.volume().replicas[1].is_healthy = false;
    world.start_on("reboot", &WORKERS);
    world.until_message("rebuilding volume pvc-1 on w2");
    world.volume().replicas[1].is_running = false;
    world.until_message("no healthy replica but that on w1");
    world.volume().replicas[1].is_healthy = true;
    world.run(3);
    assert_eq!(world.fleet.log, NOTHING, "a replica of an attached volume that does not run is no copy");
    world.place_replicas(&["w1", "w2"]);
    world.until_phase(Phase::Completed);
    assert_eq!(world.fleet.outages.iter().map(|it| it.join(" ")).collect::<Vec<_>>(), ["w1", "w2", "w2 w3"]);
}

#[test]
fn a_single_replica_holds_a_reboot_unless_that_is_tolerated_or_the_machine_is_down() {
    let mut world = with_longhorn(&["w1"]);
    world.start_on("reboot", &["w1"]);
    world.until_message("tolerateSingleReplicas");
    world.store(json!({"preset": "longhorn", "longhorn": {"tolerateSingleReplicas": true}}));
    world.until_phase(Phase::Completed);

    let mut world = with_longhorn(&["w1"]);
    world.swap("w1", unreachable());
    (world.node("w1").ready, world.spec("w1").force_remove) = (false, true);
    world.run(6);
    world.start_on("reset", &["w1"]);
    world.until_phase(Phase::Completed);
    assert_eq!(world.fleet.did("longhorn"), NOTHING);
}

#[test]
fn an_evacuation_that_could_never_finish_says_so_and_touches_nothing() {
    let mut world = with_longhorn(&WORKERS);
    world.start_on("reset", &["w1"]);
    world.run(3);
    assert_state(
        world.operation_state(),
        "EvacuationImpossible",
        &["wants 3 replicas, and the other nodes can hold 2"],
    );
    world.volume().is_pinned = true;
    world.until_message("strict-local");
    assert_eq!(world.fleet.log, NOTHING);
    (world.volume().is_pinned, world.volume().shares_nodes) = (false, true);
    world.until_message("1 left");
}

#[test]
fn an_evacuation_is_undone_in_reverse_however_it_is_cut_short_and_wherever_the_operator_dies() {
    for (turn, ending, phase) in
        [(1, None, Phase::Paused), (2, Some(ABORT), Phase::Aborted), (3, Some(PAUSE), Phase::Paused)]
    {
        let mut world = with_longhorn(&["w1", "w2"]);
        world.start_on("reset", &["w1"]);
        world.crash = Some((world.turns_with_work + turn, Crash::AfterTheWork));
        world.until(|world| world.fleet.longhorn.nodes["w1"].is_evicting);
        ending.into_iter().for_each(|annotation| world.annotate(annotation, "true"));
        world.until_phase(phase);
        world.run(5);
        assert_eq!(
            (world.fleet.did("longhorn"), world.fleet.did("reset"), world.cordoned()),
            (EVACUATION.into(), vec![], vec![])
        );
        assert!(world.fleet.longhorn.nodes["w1"].annotations.is_empty());
    }
}

#[test]
fn after_a_timeout_nothing_goes_ahead_until_it_is_resumed_and_then_only_once_no_replica_is_left() {
    let mut world = with_longhorn(&["w1", "w2"]);
    world.start_on("reset", &["w1"]);
    world.until_phase(Phase::Paused);
    assert_state(world.operation_state(), "StorageTimeout", &["gave up after 20s", "1 left on w1"]);
    world.place_replicas(&["w2", "w3"]);
    world.run(10);
    assert_eq!(world.fleet.did("reset"), NOTHING);
    world.annotate(RETRY, "1");
    world.until_phase(Phase::Completed);
    assert!(!world.fleet.longhorn.nodes["w1"].allows_scheduling, "Longhorn could not delete its node");
}

#[test]
fn ceph_must_be_seen_healthy_anew_before_each_single_machine() {
    let mut world = with_storage(json!({"preset": "rook-ceph", "ceph": {"tolerate": ["RECENT_CRASH"]}}));
    world.fleet.fault("unreadable ceph");
    world.start_on("reboot", &["w1", "w2"]);
    world.until_message("Ceph cannot be read: denied");
    world.fleet.mend("unreadable ceph");
    for (health, codes, why) in [
        ("HEALTH_WARN", &["OSD_DOWN", "RECENT_CRASH"][..], "HEALTH_WARN (OSD_DOWN)"),
        ("HEALTH_ERR", &["RECENT_CRASH"], "HEALTH_ERR"),
        ("HEALTH_WARN", &[], "HEALTH_WARN"),
        ("", &[], "reports no health"),
    ] {
        world.report_ceph(health, codes);
        world.until_message(why);
    }
    world.report_ceph("HEALTH_WARN", &["RECENT_CRASH"]);
    world.until_message("Rook has yet to check");
    world.run(30);
    assert_eq!(world.fleet.did("reboot"), ["w1"]);
    world.report_ceph("HEALTH_OK", &["MUTED"]);
    world.until_phase(Phase::Completed);
}

#[test]
fn storage_that_fails_during_a_drain_keeps_the_machine_up() {
    let mut ceph = with_storage(json!({"preset": "rook-ceph"}));
    ceph.start_on("reboot", &["w1"]);
    ceph.report_ceph("HEALTH_OK", &[]);
    ceph.until_message("Rook has yet to check");
    ceph.report_ceph("HEALTH_OK", &[]);
    ceph.until(|world| !world.cordoned().is_empty());
    ceph.report_ceph("HEALTH_ERR", &["PG_DAMAGED"]);
    let mut longhorn = with_longhorn(&["w1", "w2"]);
    longhorn.start_on("reboot", &["w1"]);
    longhorn.until(|world| !world.cordoned().is_empty());
    longhorn.place_replicas(&["w1"]);

    for (mut world, why) in [(ceph, "PG_DAMAGED"), (longhorn, "no healthy replica but that on w1")] {
        world.until_message(why);
        world.run(10);
        assert_eq!(world.fleet.did("reboot"), NOTHING);
        world.place_replicas(&["w1", "w2"]);
        world.report_ceph("HEALTH_WARN", &["OSD_DOWN"]);
        world.until_phase(Phase::Completed);
    }
}

#[test]
fn a_shut_gate_pauses_the_operation_in_time_and_can_be_skipped() {
    let mut world = with_storage(json!({"preset": "rook-ceph", "timeout": "10s"}));
    world.report_ceph("HEALTH_ERR", &[]);
    world.start_on("reboot", &["w1"]);
    world.until_phase(Phase::Paused);
    assert_eq!(world.fleet.log, NOTHING);
    world.inputs.operations.last_mut().unwrap().spec.skip_gates = vec!["storage".parse().unwrap()];
    world.annotate(RETRY, "1");
    world.until_phase(Phase::Completed);
}

#[test]
fn extensions_are_added_only_to_a_schematic_whose_parts_are_known() {
    let mut world = World::running("v1.14", &["cp1", "w1"]);
    world.live("cp1").hardware.build.schematic = Some("a".repeat(64));
    world.edit(json!({"upgradeStrategy": {"soak": "0s"}}));
    world.store(json!({"preset": "longhorn"}));
    assert_state(
        world.storage_state(),
        "ExtensionsMissing",
        &["iscsi-tools, util-linux-tools missing on cp1, w1", "whose parts it knows"],
    );
    let planned = world.operation_plan().machines;
    assert!(
        matches!(&planned[..], [w1] if w1.name == "w1" && w1.installer.as_ref().unwrap().contains(LONGHORN_SCHEMATIC))
    );
    assert_eq!(world.fleet.log, NOTHING);
}

#[test]
fn what_a_deleted_storage_leaves_is_removed_only_with_approval() {
    let mut world = with_storage(json!({"preset": "raw", "sysctls": {"a.b": "1"}}));
    assert_state(world.storage_state(), "Ready", &["4 of 4"]);
    world.inputs.storages.clear();
    world.run(10);
    assert_state(world.state("w1"), "ApprovalRequired", &["TalosStorage/disks was deleted"]);
}
