//! Taking machines out, and changing the number of control planes. The fleet fails any test in which etcd loses quorum.

use ichor_api::ResourceExt;
use ichor_api::machine::{ApprovalState, RESET_ON_DELETE};
use ichor_api::operation::{ABORT, Phase, RETRY};
use ichor_plan::run::Owner;
use ichor_plan::{Contact, Stage};
use serde_json::json;

use crate::fleet::pod;
use crate::world::{Crash, NOTHING, World, assert_state, unreachable};

const THREE: [&str; 4] = ["cp1", "cp2", "cp3", "w1"];

impl World {
    fn reset(&mut self, machines: &[&str]) {
        self.request(
            &format!("reset-{}", self.inputs.operations.len()),
            json!({"type": "reset", "machines": machines}),
        );
    }

    fn delete(&mut self, name: &str, annotation: Option<&str>) {
        let now = serde_json::from_value(json!(self.now)).unwrap();
        let machine = self.machine(name);
        machine.metadata.deletion_timestamp = Some(now);
        machine.annotations_mut().extend(annotation.map(|value| (RESET_ON_DELETE.to_owned(), value.to_owned())));
    }

    fn has(&self, name: &str) -> bool {
        self.inputs.machines.iter().any(|machine| machine.name_any() == name)
    }

    fn kill(&mut self, name: &str) {
        self.swap(name, unreachable());
        self.node(name).ready = false;
    }

    fn set_count(&mut self, count: u8) {
        self.edit(json!({"controlPlane": {"count": count, "schedulable": true}}));
    }
}

#[test]
fn a_control_plane_is_drained_leaves_etcd_is_reset_and_loses_its_node_in_that_order() {
    for contract in ["v1.12", "v1.14"] {
        let mut world = World::running(contract, &THREE);
        world.reset(&["cp2"]);
        world.complete();
        assert_eq!(world.fleet.log, ["cordon cp2", "leave cp2", "reset cp2", "delete cp2"]);
        world.run(30);
        assert_state(world.state("cp2"), "Removed", &["ichor machine release cp2"]);
        assert_eq!(world.log, NOTHING);

        world.approve("cp2");
        world.run(10);
        assert_state(world.cluster_state(), "Ready", &["4 of 4"]);
    }
}

#[test]
fn nothing_gets_the_last_control_plane_reset() {
    let mut world = World::running("v1.14", &["cp1", "w1"]);
    world.spec("cp1").force_remove = true;
    world.delete("cp1", Some("cp1"));
    world.run(30);
    assert_state(world.operation_state(), "RemovalRefused", &["last control plane"]);
    world.request("all", json!({"type": "destroy"}));
    world.run(30);
    assert_state(world.operation_state(), "InvalidSpec", &["`ichor destroy` alone"]);
    assert_eq!(world.fleet.log, NOTHING);

    world.machine("cp1").annotations_mut().clear();
    world.run(5);
    assert!(!world.has("cp1"));
    assert_eq!(world.fleet.log, NOTHING);
}

#[test]
fn the_last_worker_stays_while_control_planes_are_not_schedulable() {
    let mut world = World::blank("v1.14", &["cp1", "w1", "w2"]);
    world.inputs.cluster.spec.control_plane.schedulable = false;
    world.start();
    world.reset(&["w1", "w2"]);
    assert_state(world.operation_state(), "RemovalRefused", &["last worker"]);
    world.delete("w1", Some("w1"));
    world.delete("w2", Some("w2"));
    world.run(100);
    assert_eq!(world.fleet.did("reset").len(), 1);
}

#[test]
fn of_two_control_planes_deleted_at_once_only_one_goes() {
    let mut world = World::running("v1.14", &THREE);
    world.delete("cp1", Some("cp1"));
    world.delete("cp3", Some("cp3"));
    world.run(200);
    assert_eq!((world.fleet.did("leave").len(), world.fleet.did("reset").len()), (1, 1));

    // The other goes once there is a machine in its place.
    world.add_machine("cp4");
    world.run(100);
    assert_eq!(world.fleet.did("reset"), ["cp1", "cp3"]);
}

#[test]
fn a_healthy_control_plane_stays_while_another_is_down() {
    let mut world = World::running("v1.14", &THREE);
    world.kill("cp3");
    world.reset(&["cp2"]);
    world.approve_operation();
    world.run(100);
    assert_eq!([world.fleet.did("leave"), world.fleet.did("expel"), world.fleet.did("reset")].concat(), NOTHING);
}

#[test]
fn a_dead_control_plane_goes_first_although_a_check_on_all_nodes_fails() {
    let mut world = World::running("v1.14", &THREE);
    let check = json!({"apiVersion": "v1", "kind": "Node", "expr": "false"});
    world.edit(json!({"upgradeStrategy": {"healthChecks": [check]}}));
    world.fleet.fault("unhealthy checks");
    world.kill("cp2");
    world.add_machine("cp4");
    world.run(20);
    assert_state(world.state("cp4"), "WaitingForControlPlane", &["cp2 is down"]);

    world.reset(&["cp2"]);
    assert_state(world.operation_state(), "NodeUnreachable", &["forceRemove"]);
    world.spec("cp2").force_remove = true;
    world.run(6);
    world.complete();
    world.run(20);
    assert_eq!(
        [world.fleet.did("expel"), world.fleet.did("delete"), world.fleet.did("reset")],
        [&["cp2"][..], &["cp2"], &[]]
    );
    assert_eq!(world.log, ["provision cp4"]);
    assert_state(world.cluster_state(), "Ready", &[]);
}

#[test]
fn a_machine_that_only_ichor_cannot_reach_is_not_written_off() {
    let mut world = World::running("v1.14", &THREE);
    world.swap("w1", unreachable());
    world.spec("w1").force_remove = true;
    world.run(6);
    world.reset(&["w1"]);
    world.approve_operation();
    world.run(100);
    assert_eq!(world.fleet.did("delete"), NOTHING);
}

#[test]
fn no_crash_brings_a_second_reset() {
    let run = |crash| {
        let mut world = World::running("v1.12", &THREE);
        world.crash = crash;
        world.delete("cp3", Some("cp3"));
        world.until(|world| !world.has("cp3"));
        assert_eq!([world.fleet.did("reset"), world.fleet.did("delete")], [["cp3"]; 2], "{crash:?}");
        assert_eq!(world.fleet.did("leave").len() + world.fleet.did("expel").len(), 1, "{crash:?}");
        world.turns_with_work
    };
    let turns = run(None);
    assert!(turns >= 4);
    for turn in 1..=turns {
        run(Some((turn, Crash::BeforeTheWork)));
        run(Some((turn, Crash::AfterTheWork)));
    }
}

#[test]
fn a_machine_that_comes_back_with_its_config_is_reset_again_only_on_request() {
    let mut world = World::running("v1.14", &THREE);
    world.fleet.fault("keep-config w1");
    world.reset(&["w1"]);
    world.approve_operation();
    world.until_phase(Phase::Failed);
    world.run(60);
    assert_eq!(world.fleet.did("reset"), ["w1"]);

    world.fleet.mend("keep-config w1");
    world.annotate(RETRY, "once more");
    world.until_phase(Phase::Completed);
    assert_eq!(world.fleet.did("reset"), ["w1", "w1"]);
}

#[test]
fn a_reboot_after_a_refused_reset_fails_it_only_if_an_earlier_attempt_may_have_arrived() {
    for (is_lost, phase, resets) in [(false, Phase::Completed, 1), (true, Phase::Failed, 0)] {
        let mut world = World::running("v1.14", &THREE);
        world.fleet.fault("refuse w1");
        if is_lost {
            world.fleet.fault("lose w1");
        }
        world.reset(&["w1"]);
        world.approve_operation();
        world.until_message("locked");
        world.run(5);
        world.live("w1").boot_id = "another".into();
        world.fleet.mend("refuse w1");
        world.until_phase(phase);
        assert_eq!(world.fleet.did("reset").len(), resets);
    }
}

#[test]
fn a_machine_that_was_written_off_and_comes_back_can_still_be_wiped() {
    let mut world = World::running("v1.14", &THREE);
    let live = world.swap("w1", unreachable());
    world.node("w1").ready = false;
    world.spec("w1").force_remove = true;
    world.run(6);
    world.reset(&["w1"]);
    world.complete();
    world.swap("w1", live);
    world.run(5);
    assert_state(world.state("w1"), "NotWiped", &["ichor machine reset w1"]);
    world.reset(&["w1"]);
    world.complete();
    assert!(matches!(world.observed.machines["w1"], Contact::Blank(_)));
    assert_eq!(world.fleet.log[world.fleet.log.len() - 3..], ["cordon w1", "reset w1", "delete w1"]);
}

#[test]
fn a_deletion_resets_nothing_unless_it_alone_is_meant() {
    type Also = fn(&mut World);
    let cases: [(Option<&str>, Also); 5] = [
        (None, |_| {}),
        (Some("true"), |_| {}),
        (Some("w1"), |world| world.inputs.namespace_terminating = true),
        (Some("w1"), |world| world.inputs.definition_terminating = true),
        (Some("w1"), |world| {
            world.inputs.cluster.metadata.deletion_timestamp = serde_json::from_value(json!(world.now)).unwrap()
        }),
    ];
    for (annotation, also) in cases {
        let mut world = World::running("v1.14", &["cp1", "w1"]);
        world.delete("w1", annotation);
        also(&mut world);
        world.run(20);
        assert!(!world.has("w1") && world.inputs.operations.is_empty());
        assert_eq!(world.fleet.log, NOTHING);
    }
}

#[test]
fn control_planes_grow_to_five_and_shrink_back_to_one() {
    let mut world = World::running("v1.12", &["cp1"]);
    for (count, names) in [(3, ["cp2", "cp3"]), (5, ["cp4", "cp5"])] {
        world.set_count(count);
        names.iter().for_each(|name| world.add_machine(name));
        world.run(20);
        assert_state(world.cluster_state(), "Ready", &[&format!("{count} of {count}")]);
    }
    assert_eq!(world.log, ["provision cp2", "provision cp3", "provision cp4", "provision cp5"]);

    world.reset(&["cp4", "cp5"]);
    assert_state(world.operation_state(), "RemovalRefused", &["lower spec.controlPlane.count"]);
    for (count, names) in [(3, ["cp4", "cp5"]), (1, ["cp2", "cp3"])] {
        world.set_count(count);
        world.reset(&names);
        world.complete();
        world.run(3);
        assert_state(world.cluster_state(), "Ready", &[&format!("{count} of {count}")]);
    }
    assert_eq!(world.fleet.did("leave"), ["cp4", "cp5", "cp2", "cp3"]);
}

#[test]
fn an_even_count_is_shown_and_blocks_all_but_the_removal_that_ends_it() {
    let mut world = World::running("v1.14", &THREE);
    world.add_machine("cp4");
    world.run(10);
    assert_state(world.cluster_state(), "EvenControlPlanes", &["4 and not 3"]);
    world.request("reboot", json!({"type": "reboot", "machines": ["w1"]}));
    world.approve_operation();
    world.run(30);
    assert_state(world.operation_state(), "EvenControlPlanes", &[]);

    world.reset(&["cp1"]);
    world.complete();
    assert_eq!(world.fleet.did("reset"), ["cp1"]);
    world.until(|world| world.fleet.did("reboot") == ["w1"]);
}

#[test]
fn a_new_worker_changes_nothing_on_a_control_plane() {
    let mut world = World::running("v1.14", &["cp1"]);
    world.add_machine("w1");
    world.run(60);
    assert_eq!(world.log, ["provision w1"]);
}

#[test]
fn destroying_wipes_the_workers_and_then_every_control_plane() {
    let mut world = World::running("v1.14", &THREE);
    world.inputs.agreed = Some([].into());
    world.fleet.may_lose_quorum = true;
    world.request("all", json!({"type": "destroy"}));
    world.inputs.agreed = Some([world.operation_plan().hash].into());
    world.until_phase(Phase::Completed);
    assert_eq!((world.fleet.did("reset")[0], world.fleet.did("reset").len()), ("w1", 4));
    assert!(world.observed.machines.values().all(|contact| matches!(contact, Contact::Blank(_))));
}

#[test]
fn a_deletion_that_was_called_off_stays_so_while_another_goes_ahead() {
    let mut world = World::running("v1.14", &["cp1", "w1", "w2"]);
    world.fleet.pods.insert("w1".into(), vec![pod("web", Owner::Controller)]);
    world.fleet.fault("budget web");
    world.delete("w1", Some("w1"));
    world.until(|world| world.cordoned() == ["w1"]);
    world.annotate(ABORT, "true");
    world.delete("w2", Some("w2"));
    world.until(|world| !world.has("w2"));
    world.fleet.mend("budget web");
    world.run(60);
    assert_eq!(world.fleet.did("reset"), ["w2"]);
}

#[test]
fn a_deletion_that_is_taken_back_during_the_drain_resets_nothing_even_while_objects_change() {
    let mut world = World::running("v1.14", &["cp1", "w1"]);
    world.fleet.pods.insert("w1".into(), vec![pod("web", Owner::Controller)]);
    world.fleet.fault("budget web");
    world.delete("w1", Some("w1"));
    world.until(|world| world.cordoned() == ["w1"]);
    world.machine("w1").annotations_mut().clear();
    world.fleet.pods.clear();
    world.sysctl("a.b", "1");
    world.run(30);
    assert_eq!((world.fleet.did("reset").len(), world.cordoned().len()), (0, 0));
}

#[test]
fn an_old_reset_does_not_wipe_what_has_been_installed_since() {
    let mut world = World::running("v1.14", &["cp1", "w1"]);
    world.fleet.fault("hang w1");
    world.reset(&["w1"]);
    world.approve_operation();
    world.until_phase(Phase::Failed);
    world.fleet.mend("hang w1");
    world.run(5);
    world.approve("w1");
    world.run(10);
    world.annotate(RETRY, "once more");
    world.run(30);
    assert_eq!(world.log, ["provision w1"]);
    assert_eq!(world.fleet.did("reset"), ["w1"]);
}

#[test]
fn a_member_that_has_no_record_or_is_rejected_is_not_passed_over() {
    let mut world = World::blank("v1.14", &THREE);
    world.spec("cp3").hostname = Some("cp3".into());
    world.start();
    world.kill("cp3");
    world.spec("cp3").approval_state = ApprovalState::Rejected;
    world.run(5);
    world.reset(&["cp3"]);
    assert_state(world.operation_state(), "RemovalRefused", &["approved again"]);

    world.machine("cp3").status = None;
    (world.spec("cp3").approval_state, world.spec("cp3").force_remove) = (ApprovalState::Approved, true);
    world.run(6);
    world.complete();
    assert_eq!(world.fleet.did("expel"), ["cp3"]);
}

/// A reset of `cp3` has begun, which is booting and not in etcd.
fn resetting_a_joiner() -> World {
    let mut world = World::running("v1.14", &THREE);
    world.fleet.left_etcd.insert("cp3".into());
    let live = world.live("cp3");
    (live.stage, live.services[1].running, live.services[1].healthy) = (Stage::Booting, false, None);
    world.reset(&["cp3"]);
    world.approve_operation();
    world.until_message("whether it joins etcd");
    world
}

#[test]
fn each_nameless_member_of_etcd_has_a_whole_minute_to_start() {
    let mut world = resetting_a_joiner();
    for id in [8, 9] {
        world.run(50);
        world.fleet.newcomer = Some(id);
    }
    world.run(55);
    assert_eq!([world.fleet.did("expel"), world.fleet.did("reset")].concat(), NOTHING);
    world.until_phase(Phase::Completed);
    assert_eq!([world.fleet.did("expel"), world.fleet.did("reset")], [["9"], ["cp3"]]);
}

#[test]
fn a_member_that_joins_while_its_reset_is_on_its_way_is_removed_afterwards() {
    let mut world = resetting_a_joiner();
    world.until_message("resetting");
    assert_eq!(world.fleet.did("reset"), ["cp3"]);
    world.fleet.left_etcd.clear();
    world.until_phase(Phase::Completed);
    assert_eq!([world.fleet.did("expel"), world.fleet.did("reset")], [["cp3"], ["cp3"]]);
}

#[test]
fn a_late_joiner_that_is_written_off_after_its_reset_is_removed_too() {
    let mut world = resetting_a_joiner();
    world.fleet.fault("hang cp3");
    world.until_message("resetting");
    world.fleet.left_etcd.clear();
    world.spec("cp3").force_remove = true;
    world.run(100);
    world.until_phase(Phase::Completed);
    assert_eq!([world.fleet.did("expel"), world.fleet.did("reset")], [["cp3"], ["cp3"]]);
}

#[test]
fn a_nameless_member_that_was_removed_hides_no_later_one() {
    for joins_before_the_reset in [false, true] {
        let mut world = resetting_a_joiner();
        world.fleet.newcomer = Some(9);
        world.until(|world| world.fleet.did("expel") == ["9"]);
        if !joins_before_the_reset {
            world.until_message("resetting");
        }
        world.fleet.left_etcd.clear();
        world.until_phase(Phase::Completed);
        assert_eq!((world.fleet.did("expel"), world.fleet.did("reset")), (vec!["9", "cp3"], vec!["cp3"]));
    }
}

#[test]
fn a_reset_is_not_sent_again_after_a_late_joiner_has_been_removed() {
    for has_rebooted in [false, true] {
        let mut world = resetting_a_joiner();
        let mut before = Box::new(world.live("cp3").clone());
        world.until_message("resetting");
        world.fleet.left_etcd.clear();
        world.until(|world| world.fleet.did("expel") == ["cp3"]);
        if has_rebooted {
            before.boot_id = "another".into();
        }
        world.swap("cp3", Contact::Configured(before));
        world.until_phase(Phase::Failed);
        assert_eq!(world.fleet.did("reset"), ["cp3"]);
    }
}

#[test]
fn an_unanswered_reset_is_remembered_while_the_machine_is_taken_out_of_etcd() {
    for is_aborted in [false, true] {
        let mut world = resetting_a_joiner();
        world.fleet.fault("lose cp3");
        world.fleet.fault("refuse cp3");
        world.until_message("resetting");
        world.fleet.left_etcd.clear();
        world.until_message("locked");
        assert_eq!(world.fleet.did("expel"), ["cp3"]);
        if is_aborted {
            world.annotate(ABORT, "true");
            world.run(30);
            assert_eq!((world.operation().phase, world.holds_lock), (Phase::Running, true));
        } else {
            world.live("cp3").boot_id = "another".into();
            world.fleet.mend("refuse cp3");
        }
        world.until_phase(if is_aborted { Phase::Aborted } else { Phase::Failed });
        assert_eq!(world.fleet.did("reset"), NOTHING);
    }
}
