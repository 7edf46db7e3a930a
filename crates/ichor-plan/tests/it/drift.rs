use ichor_api::cluster::DriftPolicy;
use ichor_api::condition::ConditionType;
use serde_json::json;

use crate::world::{NOTHING, World, assert_state, unreachable};

const HOTFIX: &str = "machine: {sysctls: {hotfix: '1'}}";

#[test]
fn under_warn_a_hotfix_outlives_an_unrelated_patch() {
    let mut world = World::running("v1.12", &["cp1", "w1", "w2"]);
    world.edit_by_hand("w1", HOTFIX);
    world.run(1);
    world.sysctl("unrelated", "1");
    world.run(100);

    assert_eq!(world.log, ["apply w2", "apply cp1"]);
    let status = world.status("w1");
    assert!(status.conditions.is_true(ConditionType::Drifted));
    assert_eq!(status.drift.unwrap().paths, ["machine.sysctls.hotfix"]);
}

#[test]
fn drift_is_adopted_by_writing_it_into_a_patch() {
    let mut world = World::running("v1.12", &["cp1"]);
    world.edit_by_hand("cp1", HOTFIX);
    world.run(1);
    world.patch("hotfix", json!({"patch": HOTFIX}));
    world.run(10);
    assert_eq!(world.log, NOTHING);
    assert_state(world.state("cp1"), "Ready", &[]);
    assert!(!world.status("cp1").conditions.is_true(ConditionType::Drifted));
}

#[test]
fn under_correct_drift_is_undone_unless_that_needs_a_reboot() {
    let mut world = World::running("v1.12", &["cp1", "w1"]);
    world.inputs.cluster.spec.drift_policy = DriftPolicy::Correct;
    world.edit_by_hand("w1", HOTFIX);
    world.edit_by_hand("cp1", "cluster: {etcd: {extraArgs: {heartbeat-interval: '200'}}}");
    world.run(10);
    assert_eq!(world.log, ["apply w1"]);
    assert!(!world.config("w1").to_yaml().contains("hotfix"));
    assert_state(world.state("cp1"), "RebootRequired", &["cluster.etcd.extraArgs"]);
}

#[test]
fn an_unreachable_machine_has_not_drifted() {
    let mut world = World::running("v1.14", &["cp1", "w1"]);
    world.swap("w1", unreachable());
    world.run(10);
    let conditions = world.status("w1").conditions;
    assert!(!conditions.is_true(ConditionType::Drifted) && !conditions.is_true(ConditionType::Reachable));
    assert_state(world.state("w1"), "Unreachable", &[]);
}

#[test]
fn a_staged_edit_is_drift_since_the_next_apply_would_overwrite_it() {
    let mut world = World::running("v1.12", &["cp1"]);
    let active = world.config("cp1").clone();
    world.edit_by_hand("cp1", HOTFIX);
    world.set_config("cp1", &active, false);
    world.run(1);
    world.sysctl("unrelated", "1");
    world.run(60);
    assert_eq!(world.log, NOTHING);
    assert_state(world.state("cp1"), "Drifted", &["machine.sysctls.hotfix"]);
}

#[test]
fn drift_that_is_written_into_a_patch_no_longer_holds_other_changes() {
    let mut world = World::running("v1.12", &["cp1"]);
    world.edit_by_hand("cp1", HOTFIX);
    world.run(1);
    world.sysctl("unrelated", "1");
    world.run(10);
    world.patch("hotfix", json!({"patch": HOTFIX.replace('1', "2")}));
    world.run(10);
    assert_eq!(world.log, NOTHING);

    world.patch("hotfix", json!({"patch": HOTFIX}));
    world.run(60);
    assert_eq!(world.log, ["apply cp1"]);
    assert_state(world.state("cp1"), "Ready", &[]);
}
