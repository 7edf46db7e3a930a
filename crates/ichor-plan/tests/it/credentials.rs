use ichor_plan::Contact;
use ichor_plan::credentials::{Upkeep, publications};
use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::world::{World, assert_state, unreachable};

fn without_keys(mut world: World) -> World {
    world.inputs.secrets.clear();
    world.inputs.cluster.spec.credentials.generate_bundle = true;
    world
}

fn makes_bundle(world: &mut World) -> bool {
    world.run(5);
    world.makes_bundle
}

#[test]
fn a_bundle_is_made_only_when_asked_for_and_once_every_machine_is_seen_blank() {
    let mut world = without_keys(World::blank("v1.14", &["cp1", "w1"]));
    world.run(1);
    assert!(!world.makes_bundle, "more machines may be on their way");

    let blank = world.swap("w1", unreachable());
    assert!(!makes_bundle(&mut world));
    assert_state(world.cluster_state(), "WaitingForMachines", &["w1"]);
    world.swap("w1", Contact::Foreign);
    assert!(!makes_bundle(&mut world));
    assert_state(world.cluster_state(), "SecretMissing", &["w1 is already configured"]);
    world.swap("w1", blank);
    assert!(makes_bundle(&mut world));

    world.inputs.cluster.spec.credentials.generate_bundle = false;
    assert!(!makes_bundle(&mut world));
    assert!(!makes_bundle(&mut without_keys(World::blank("v1.14", &[]))));
}

#[test]
fn a_lost_bundle_is_not_made_again_even_if_no_machine_is_left_to_tell() {
    let mut world = without_keys(World::running("v1.14", &["cp1"]));
    world.inputs.machines.clear();
    world.add_machine("cp2");
    assert!(!makes_bundle(&mut world));
    assert_state(world.cluster_state(), "SecretMissing", &["etcd has been founded"]);
}

#[test]
fn a_client_config_is_issued_again_after_a_day_or_a_move_and_never_over_anothers_secret() {
    assert!(publications(&World::blank("v1.14", &["cp1"]).inputs).is_empty());
    let mut world = World::running("v1.14", &["cp1"]);
    let upkeep = |world: &World, stored: Option<&ObjectMeta>, hours: i64| {
        publications(&world.inputs)[0].upkeep(stored, world.now + SignedDuration::from_hours(1 + hours)).unwrap()
    };
    let Upkeep::Write(first) = upkeep(&world, None, 0) else { panic!("none was issued") };
    assert!(matches!(upkeep(&world, Some(&first.metadata), 23), Upkeep::Nothing));
    assert!(matches!(upkeep(&world, Some(&first.metadata), 25), Upkeep::Write(_)));
    assert!(matches!(upkeep(&world, Some(&ObjectMeta::default()), 0), Upkeep::NotOurs));
    world.inputs.cluster.spec.endpoint.port = 7443;
    assert!(matches!(upkeep(&world, Some(&first.metadata), 0), Upkeep::Write(_)));
    world.inputs.cluster.spec.credentials.publish = false;
    assert!(publications(&world.inputs).is_empty());
}
