use ichor_plan::Outcome;
use serde_json::json;

use crate::world::{BREAKS_KUBELET, NOTHING, World, assert_state, unreachable};

fn kubelet_flag(world: &mut World, flag: &str) {
    world.patch("flags", json!({"documents": [{"machine": {"kubelet": {"extraArgs": {flag: "1"}}}}]}));
}

fn static_address(world: &mut World) {
    let link = json!({"apiVersion": "v1alpha1", "kind": "LinkConfig", "name": "eth0", "addresses": [{"address": "192.0.2.99/24"}]});
    world.patch("address", json!({"layer": "role", "target": {"role": "worker"}, "documents": [link]}));
}

#[test]
fn a_change_goes_to_a_canary_per_role_and_then_in_growing_batches() {
    let mut world = World::running("v1.14", &["cp1", "cp2", "cp3", "w1", "w2", "w3", "w4", "w5", "w6", "w7", "w8"]);
    world.sysctl("a", "1");
    world.run(33);
    assert_eq!(world.log, ["apply w1"], "the canary soaks for 30 s");
    world.run(60);
    let expected = ["w1", "cp1", "w2 w3", "w4 w5 w6 w7", "w8", "cp2", "cp3"].map(|batch| format!("apply {batch}"));
    assert_eq!(world.log, expected);
    assert_state(world.patch_state("a"), "Ready", &["11 of 11"]);
}

#[test]
fn in_a_large_cluster_a_waiting_machines_status_stays_the_same_from_batch_to_batch() {
    let workers = Vec::from_iter((10..40).map(|number| format!("w{number}")));
    let mut world = World::running("v1.14", &Vec::from_iter(workers.iter().map(String::as_str).chain(["cp1"])));
    world.sysctl("a", "1");
    world.run(5);
    let waiting = world.status("w39");
    assert_state(world.state("w39"), "Queued", &["its turn"]);
    while world.log.len() < 5 {
        world.run(1);
        assert_eq!(world.status("w39"), waiting);
    }
}

#[test]
fn an_earlier_rollout_proves_nothing_about_the_next() {
    let mut world = World::running("v1.14", &["cp1", "w1", "w2", "w3"]);
    for zone in ["a", "b"] {
        for name in ["w1", "w2", "w3"] {
            world.spec(name).node_labels.insert("zone".into(), zone.into());
        }
        world.log.clear();
        world.run(30);
        assert_eq!(world.log, ["apply w1"]);
        world.run(30);
        assert_eq!(world.log, ["apply w1", "apply w2 w3"]);
    }
}

#[test]
fn nothing_is_sent_until_the_inputs_have_been_still() {
    let mut world = World::running("v1.14", &["cp1"]);
    for value in 0..10 {
        world.sysctl("a", &value.to_string());
        world.run(3);
    }
    assert_eq!(world.log, NOTHING);
    world.run(1);
    assert_eq!(world.log, ["apply cp1"]);
}

#[test]
fn nothing_is_sent_in_a_terminating_namespace() {
    let mut world = World::running("v1.14", &["cp1"]);
    world.inputs.namespace_terminating = true;
    world.sysctl("a", "1");
    world.add_machine("w1");
    world.run(60);
    assert_eq!(world.log, NOTHING);
}

#[test]
fn a_change_that_breaks_the_canary_stops_there_and_its_fix_goes_there_first() {
    let mut world = World::running("v1.12", &["cp1", "w1", "w2"]);
    kubelet_flag(&mut world, BREAKS_KUBELET);
    world.run(200);
    world.add_machine("w3");
    world.run(10);
    assert_eq!(world.log, ["apply w1"]);
    for state in
        [world.state("w1"), world.state("w2"), world.state("w3"), world.patch_state("flags"), world.cluster_state()]
    {
        assert_state(state, "RolloutFailed", &["w1", "TalosConfigPatch/flags"]);
    }

    kubelet_flag(&mut world, "max-pods");
    world.run(5);
    assert_eq!(world.log, ["apply w1", "apply w1"]);
    world.run(120);
    assert_state(world.cluster_state(), "Ready", &[]);
}

#[test]
fn an_unrelated_patch_does_not_let_a_failed_change_spread() {
    let mut world = World::running("v1.12", &["cp1", "w1", "w2"]);
    kubelet_flag(&mut world, BREAKS_KUBELET);
    world.run(200);
    world.sysctl("a", "1");
    world.run(400);
    assert_eq!(world.log, ["apply w1", "apply w1"]);
    assert_state(world.state("w2"), "RolloutFailed", &["TalosConfigPatch/flags"]);
}

#[test]
fn a_hotfix_on_the_broken_canary_is_not_proof_of_the_change() {
    let mut world = World::running("v1.12", &["cp1", "w1", "w2"]);
    let sound = world.config("w1").clone();
    kubelet_flag(&mut world, BREAKS_KUBELET);
    world.run(10);
    world.set_config("w1", &sound, true);
    world.run(400);
    assert_eq!(world.log, ["apply w1"]);
}

#[test]
fn healthy_services_are_not_enough_without_a_renewed_lease() {
    let mut world = World::running("v1.14", &["cp1", "w1", "w2"]);
    world.mute.push("w1");
    world.sysctl("a", "1");
    world.run(200);
    assert_eq!(world.log, ["apply w1"]);
    assert_state(world.state("w1"), "RolloutFailed", &[]);
}

#[test]
fn a_change_after_which_a_static_pod_stays_down_stops_at_its_canary() {
    for (was_down_before, reached) in [(false, 1), (true, 3)] {
        let mut world = World::running("v1.12", &["cp1", "cp2", "cp3"]);
        world.live("cp1").lacks_static_pods = was_down_before;
        world.patch("typo", json!({"documents": [{"cluster": {"scheduler": {"extraArgs": {"typo": "1"}}}}]}));
        world.until(|world| !world.log.is_empty());
        world.live("cp1").lacks_static_pods = true;
        world.run(300);
        assert_eq!(world.log, ["apply cp1", "apply cp2", "apply cp3"][..reached]);
    }
}

#[test]
fn a_change_after_which_a_node_renews_its_lease_and_is_not_ready_stops_at_its_canary() {
    let mut world = World::running("v1.14", &["cp1", "w1", "w2"]);
    world.sysctl("a", "1");
    world.until(|world| !world.log.is_empty());
    world.unready.push("w1");
    world.run(300);
    assert_eq!(world.log, ["apply w1"]);
    assert_state(world.state("w1"), "RolloutFailed", &[]);
}

#[test]
fn a_canary_that_goes_silent_stops_the_rollout_until_it_is_back() {
    let mut world = World::running("v1.14", &["cp1", "w1", "w2"]);
    world.sysctl("a", "1");
    world.run(10);
    let contact = world.swap("w1", unreachable());
    world.run(200);
    assert_eq!(world.log, ["apply w1"]);
    assert_state(world.cluster_state(), "RolloutFailed", &[]);

    world.swap("w1", contact);
    world.run(100);
    assert_state(world.cluster_state(), "Ready", &[]);
}

#[test]
fn a_machine_that_was_already_broken_is_no_canary_and_stops_nothing() {
    let mut world = World::running("v1.14", &["cp1", "w1", "w2", "w3"]);
    world.live("w1").services[0].healthy = Some(false);
    world.swap("w3", unreachable());
    // Until the health timeout, its kubelet may only be restarting.
    world.run(120);
    world.sysctl("a", "1");
    world.run(100);
    assert_eq!(world.log, ["apply w2", "apply cp1", "apply w1"]);
}

#[test]
fn changes_wait_for_the_lock_and_for_the_kubernetes_api() {
    let mut world = World::running("v1.14", &["cp1"]);
    world.observed.kubernetes.as_mut().unwrap().lock_held_by = Some("another".into());
    world.sysctl("a", "1");
    world.run(10);
    assert_state(world.state("cp1"), "LockHeld", &["another"]);

    world.observed.kubernetes = None;
    world.run(10);
    assert_state(world.state("cp1"), "KubernetesUnreachable", &[]);
    assert_eq!(world.log, NOTHING);

    world.live("cp1").services[1].healthy = Some(false);
    world.run(1);
    assert_eq!(world.log, ["apply cp1"], "a broken machine may be mended without the API");
}

#[test]
fn an_apply_whose_reply_is_lost_is_confirmed_from_the_machine() {
    let mut world = World::running("v1.14", &["cp1"]);
    world.sysctl("a", "1");
    let step = world.next_steps().remove(0);
    world.perform(&step);
    world.conclude(&step, &Outcome::Unknown("connection lost".into()));
    world.run(60);
    assert_eq!(world.log, ["apply cp1"]);
    assert_state(world.state("cp1"), "Ready", &[]);
    assert!(world.events.iter().all(|event| event.reason != "DriftDetected"));
}

#[test]
fn a_network_change_is_tried_and_then_confirmed() {
    let mut world = World::running("v1.14", &["cp1", "w1"]);
    static_address(&mut world);
    world.run(60);
    assert_eq!(world.log, ["try w1", "confirm w1"]);
    assert_state(world.state("w1"), "Ready", &[]);
}

#[test]
fn a_network_change_that_undoes_itself_spreads_no_further() {
    let mut world = World::running("v1.14", &["cp1", "w1", "w2"]);
    static_address(&mut world);
    let step = world.next_steps().remove(0);
    world.conclude(&step, &Outcome::Accepted { warnings: vec![] });
    let as_before = world.swap("w1", unreachable());
    world.run(60);
    world.swap("w1", as_before);
    world.run(200);
    assert_eq!(world.log, ["try w1"]);
    assert_state(world.state("w2"), "RolloutFailed", &["w1 was cut off", "TalosConfigPatch/address"]);
}

#[test]
fn a_config_that_the_machine_refuses_is_not_sent_again_and_its_secrets_are_not_repeated() {
    let mut world = World::running("v1.14", &["cp1"]);
    world.sysctl("a", "1");
    let step = world.next_steps().remove(0);
    let token = world.config("cp1").document("Config", None).unwrap()["machine"]["token"].as_str().unwrap().to_owned();
    world.conclude(&step, &Outcome::Invalid(format!("bad value near {token}")));
    world.run(60);
    assert_eq!(world.log, ["apply cp1"]);
    assert_state(world.state("cp1"), "ConfigRefused", &["bad value near", "TalosConfigPatch/a"]);
    assert!(!format!("{:?} {:?}", world.status("cp1"), world.events).contains(&token));
}

#[test]
fn a_try_whose_record_was_cut_off_with_the_machine_is_repeated_only_on_approval() {
    let mut world = World::running("v1.14", &["cp1", "w1"]);
    static_address(&mut world);
    world.next_steps();
    let as_before = world.swap("w1", unreachable());
    world.run(61);
    world.swap("w1", as_before);
    world.run(200);
    assert_state(world.state("w1"), "RolloutFailed", &["ichor machine release w1"]);
    assert_eq!(world.log, ["try w1"]);

    world.approve("w1");
    world.run(60);
    assert_eq!(world.log, ["try w1", "try w1", "confirm w1"]);
    assert_state(world.cluster_state(), "Ready", &[]);
}

#[test]
fn a_try_that_was_never_made_is_made_after_a_crash() {
    let mut world = World::running("v1.14", &["cp1", "w1"]);
    static_address(&mut world);
    world.next_steps();
    world.run(70);
    assert_eq!(world.log, ["try w1", "try w1", "confirm w1"]);
}

#[test]
fn a_machine_that_dies_on_being_changed_fails_the_rollout() {
    let mut world = World::running("v1.14", &["cp1", "w1", "w2"]);
    world.sysctl("a", "1");
    let step = world.next_steps().remove(0);
    world.conclude(&step, &Outcome::Unknown("connection lost".into()));
    world.swap("w1", unreachable());
    world.run(200);
    assert_eq!(world.log, ["apply w1"]);
    assert_state(world.state("w2"), "RolloutFailed", &["w1", "TalosConfigPatch/a"]);
}

#[test]
fn a_canary_that_hangs_late_in_its_soak_proves_nothing() {
    let mut world = World::running("v1.14", &["cp1", "w1", "w2"]);
    world.sysctl("a", "1");
    world.run(30);
    world.mute.push("w1");
    world.run(200);
    assert_eq!(world.log, ["apply w1"]);
    assert_state(world.state("w1"), "RolloutFailed", &[]);
}

#[test]
fn a_new_machine_is_not_installed_with_an_unproven_patch() {
    let mut world = World::running("v1.12", &["cp1", "w1"]);
    kubelet_flag(&mut world, BREAKS_KUBELET);
    world.add_machine("w2");
    world.run(200);
    assert_eq!(world.log, ["apply w1"]);
}
