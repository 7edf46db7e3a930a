use ichor_api::cluster::{CniPreset, DriftPolicy};
use ichor_api::{APPROVE, ResourceExt};

use crate::world::{NOTHING, World, assert_state};

fn with_a_deleted_patch(machines: &[&str]) -> World {
    let mut world = World::running("v1.12", machines);
    world.sysctl("doomed", "1");
    world.run(100);
    world.delete_patch("doomed");
    world.log.clear();
    world.run(60);
    world
}

#[test]
fn deleting_a_patch_changes_only_the_machines_that_are_approved() {
    let mut world = with_a_deleted_patch(&["cp1", "w1"]);
    assert_eq!(world.log, NOTHING);
    assert_state(world.state("w1"), "ApprovalRequired", &["TalosConfigPatch/doomed was deleted"]);

    world.approve("w1");
    world.run(100);
    assert_eq!(world.log, ["apply w1"]);
}

#[test]
fn a_deletion_does_not_ride_along_with_another_patch_or_a_drift_correction() {
    let mut world = with_a_deleted_patch(&["cp1"]);
    world.inputs.cluster.spec.drift_policy = DriftPolicy::Correct;
    world.sysctl("other", "1");
    world.edit_by_hand("cp1", "machine: {sysctls: {hotfix: '1'}}");
    world.run(60);
    assert_eq!(world.log, NOTHING);
}

#[test]
fn a_changed_plan_needs_a_new_approval() {
    let mut world = with_a_deleted_patch(&["cp1"]);
    world.approve("cp1");
    world.sysctl("other", "1");
    world.run(60);
    assert_eq!(world.log, NOTHING);
}

#[test]
fn an_approval_on_the_cluster_lasts_through_the_rollout() {
    let mut world = with_a_deleted_patch(&["cp1", "w1", "w2"]);
    let plan = world.inputs.cluster.status.as_ref().unwrap().plan.clone().unwrap();
    world.inputs.cluster.annotations_mut().insert(APPROVE.into(), plan);
    world.run(100);
    assert_eq!(world.log, ["apply w1", "apply cp1", "apply w2"]);
    let status = world.inputs.cluster.status.unwrap();
    assert_eq!((status.plan, status.approved_plans), (None, vec![]));
}

#[test]
fn an_approval_left_behind_does_not_overwrite_the_same_hotfix_again() {
    let mut world = World::running("v1.12", &["cp1"]);
    world.edit_by_hand("cp1", "machine: {sysctls: {hotfix: '1'}}");
    world.run(1);
    world.approve("cp1");
    world.run(10);
    world.edit_by_hand("cp1", "machine: {sysctls: {hotfix: '1'}}");
    world.run(60);
    assert_eq!(world.log, ["apply cp1"]);
    assert_state(world.state("cp1"), "Drifted", &[]);
}

#[test]
fn a_first_contact_only_compares() {
    let mut world = World::running("v1.14", &["cp1", "w1"]);
    world.inputs.cluster.spec.drift_policy = DriftPolicy::Correct;
    world.edit_by_hand("w1", "machine: {sysctls: {theirs: '1'}}");
    (world.inputs.cluster.status, world.machine("cp1").status, world.machine("w1").status) = (None, None, None);
    world.run(60);
    assert_eq!(world.log, NOTHING);
    assert_state(world.state("cp1"), "Ready", &[]);
    assert_state(world.state("w1"), "ApprovalRequired", &["no record"]);

    world.approve("w1");
    world.run(60);
    assert_eq!(world.log, ["apply w1"]);
}

#[test]
fn a_cni_change_needs_approval() {
    let mut world = World::running("v1.14", &["cp1"]);
    world.inputs.cluster.spec.cni.preset = CniPreset::None;
    world.run(60);
    assert_eq!(world.log, NOTHING);
    assert_state(world.state("cp1"), "ApprovalRequired", &["spec.cni.preset"]);
}
