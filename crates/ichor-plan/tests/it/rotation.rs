//! Rotating CAs.

use ichor_api::operation::{ABORT, KEYS_HELD, Phase};
use ichor_plan::Contact;
use ichor_plan::keys::{self, Course, Renewal};
use ichor_plan::restore::Lineup;
use serde_json::json;
use talos_config::{KeyStage, Rotation};

use crate::world::{Crash, NOTHING, World, assert_state, unreachable};

const MACHINES: [&str; 4] = ["cp-1", "cp-2", "cp-3", "w-1"];

fn with_new_cas(contract: &str) -> (World, Rotation) {
    let mut world = World::running(contract, &MACHINES);
    let Ok(Course::Begin(rotation)) = keys::course(&world.inputs, Renewal::Cas, None, world.now) else {
        panic!("refused")
    };
    world.inputs.secrets.insert(world.inputs.rotation_secret(), keys::secret_data(&rotation));
    world.edit(json!({"upgradeStrategy": {"soak": "0s"}}));
    (world, rotation)
}

fn request(world: &mut World, name: &str) {
    world.request(name, json!({"type": "rotation", "grace": "1s"}));
}

/// Runs until the operation says this. Machines two stages apart would not trust each other.
fn run_until(world: &mut World, rotation: &Rotation, reason: &str) -> [KeyStage; 4] {
    let stages = |world: &World| MACHINES.map(|name| rotation.stage_of(world.config(name)).unwrap());
    world.until(|world| {
        let stages = stages(world);
        assert!(!stages.contains(&KeyStage::New) || stages[3] >= KeyStage::Renewed, "w-1's kubelet is shut out");
        let numbers = stages.map(|stage| stage as u8 - u8::from(stage >= KeyStage::Renewed));
        assert!(numbers.iter().all(|one| numbers.iter().all(|other| one.abs_diff(*other) < 2)), "{numbers:?}");
        world.operation_state().0 == reason
    });
    stages(world)
}

fn finish(world: &mut World, rotation: &Rotation) {
    world.approve_operation();
    assert_eq!(run_until(world, rotation, "WaitingForHandover"), [KeyStage::Renewed; 4]);
    world.annotate(KEYS_HELD, "another");
    world.run(3);
    assert_state(world.operation_state(), "WaitingForHandover", &["ichor rotate ca"]);
    world.annotate(KEYS_HELD, &keys::fingerprint(rotation.to()));
    assert_eq!(run_until(world, rotation, "Ready"), [KeyStage::New; 4]);
    world.run(5);
    assert_state(world.cluster_state(), "Ready", &[]);
    assert_eq!((world.fleet.did("apply").len(), &world.log, world.told("DriftDetected")), (13, &vec![], vec![]));
}

#[test]
fn every_machine_takes_each_stage_once_wherever_the_operator_dies() {
    let cases =
        [(1, Crash::BeforeTheWork), (4, Crash::AfterTheWork), (9, Crash::AfterTheWork), (18, Crash::BeforeTheWork)];
    for ((turn, crash), contract) in cases.into_iter().zip(["v1.12", "v1.14"].repeat(2)) {
        let (mut world, rotation) = with_new_cas(contract);
        request(&mut world, "rotation");
        world.crash = Some((world.turns_with_work + turn, crash));
        finish(&mut world, &rotation);
        assert_eq!(world.crash, None);
        // The Secret that the cluster names still has the old keys.
        assert_eq!(world.inputs.bundle().unwrap(), *rotation.to());
    }
}

#[test]
fn an_aborted_rotation_leaves_each_machine_at_its_stage_and_another_finishes_it() {
    let (mut world, rotation) = with_new_cas("v1.14");
    request(&mut world, "first");
    world.approve_operation();
    world.until(|world| world.fleet.did("apply").len() == 5);
    world.annotate(ABORT, "true");
    world.until_phase(Phase::Aborted);
    world.run(20);
    assert_eq!((world.fleet.did("apply").len(), &world.log), (5, &vec![]));
    assert!(keys::course(&world.inputs, Renewal::Keys, None, world.now).unwrap_err().to_string().contains("rotate ca"));
    request(&mut world, "second");
    finish(&mut world, &rotation);
}

#[test]
fn a_machine_or_a_node_that_would_be_locked_out_keeps_it_from_starting() {
    let (mut world, _) = with_new_cas("v1.14");
    let worker = world.swap("w-1", unreachable());
    request(&mut world, "rotation");
    assert_state(world.operation_state(), "RotationRefused", &["w-1 cannot be read"]);
    world.swap("w-1", worker);
    world.observed.kubernetes.as_mut().unwrap().nodes.insert("stranger".into(), Default::default());
    world.run(2);
    assert_state(world.operation_state(), "RotationRefused", &["Node stranger"]);
    assert_eq!(world.fleet.did("apply"), NOTHING);
}

#[test]
fn a_bundle_from_before_the_last_rotation_is_never_gone_back_to() {
    let (mut world, rotation) = with_new_cas("v1.14");
    world.inputs.secrets = [("keys".into(), [("secrets.yaml".into(), rotation.to().to_yaml().into())].into())].into();
    let course = keys::course(&world.inputs, Renewal::Cas, Some(rotation.from().clone()), world.now).unwrap();
    assert_ne!(course.goal(), rotation.from());
}

#[test]
fn a_window_that_closes_does_not_leave_the_pods_without_their_api() {
    let (mut world, rotation) = with_new_cas("v1.14");
    request(&mut world, "rotation");
    world.approve_operation();
    world.annotate(KEYS_HELD, &keys::fingerprint(rotation.to()));
    world.until(|world| world.fleet.did("apply").len() == 5);
    world.edit(json!({"upgradeStrategy": {"soak": "0s", "windows": [{"start": "0 12 * * *", "duration": "1h"}]}}));
    assert_eq!(run_until(&mut world, &rotation, "MaintenanceWindow")[3], KeyStage::Issuing);
    assert_eq!(world.operation().run.unwrap().leg as usize + 2, world.operation_plan().legs.len());
}

#[test]
fn blank_control_planes_are_not_given_keys_that_the_workers_have_left_behind() {
    let workers = [("192.0.2.14".to_owned(), Contact::Foreign)].into();
    let (mut world, _) = with_new_cas("v1.14");
    assert!(Lineup::check_workers(&world.inputs, &workers).unwrap_err().contains("`ichor rotate` wrote"));
    world.inputs.secrets.remove(&world.inputs.rotation_secret());
    assert!(Lineup::check_workers(&world.inputs, &workers).unwrap().unwrap().contains("locked out"));
}
