//! Adoption of running machines, and what the loop does with the objects afterwards.

use ichor_api::ResourceExt;
use ichor_api::cluster::DriftPolicy;
use ichor_api::machine::Role;
use ichor_plan::adopt::{Adoption, Request, Verdict, adopt, machine};
use serde_json::json;

use super::patch_names;
use crate::world::{NOTHING, World, assert_state, unreachable};

/// Forgets the world's objects, and gives it those that adoption makes.
fn readopt(world: &mut World) -> Adoption {
    let mut request = Request::new("demo", "default");
    for old in &world.inputs.machines {
        let mut new = machine(&request, &old.name_any(), &old.spec.endpoint);
        new.spec.role = old.spec.role;
        request.machines.push(new);
    }
    request.observed = world.observed.clone();
    let adoption = adopt(request).unwrap();
    world.inputs = adoption.inputs.clone();
    world.inputs.cluster.spec.drift_policy = DriftPolicy::Correct;
    world.run(60);
    adoption
}

fn adopt_more(world: &mut World, only: Option<&str>) -> Adoption {
    let mut request = Request::new("demo", "default");
    (request.existing, request.observed) = (Some(world.inputs.clone()), world.observed.clone());
    request.only = only.map(str::to_owned);
    let adoption = adopt(request).unwrap();
    world.inputs = adoption.inputs.clone();
    adoption
}

fn installer(world: &World, name: &str) -> String {
    world.config(name).installer_image().unwrap().reference
}

#[test]
fn a_cluster_upgraded_in_place_keeps_its_contract_and_its_stale_installer_until_the_next_upgrade() {
    let mut world = World::running("v1.11", &["cp-1", "w-1"]);
    for name in ["cp-1", "w-1"] {
        world.live(name).hardware.talos_version = "v1.12.6".parse().unwrap();
    }
    let adoption = readopt(&mut world);
    let spec = &adoption.inputs.cluster.spec;
    assert_eq!((&*spec.talos_version, &*spec.version_contract), ("v1.12.6", "v1.11"));
    assert_state(world.cluster_state(), "Ready", &[]);
    assert_eq!((&world.log[..], world.inputs.operations.len()), (&[][..], 0));

    world.edit(json!({"talosVersion": "v1.12.7"}));
    world.complete();
    world.run(60);
    assert_eq!(world.fleet.did("install")[1], "w-1 ghcr.io/siderolabs/installer:v1.12.7");
    assert_eq!(installer(&world, "w-1"), "ghcr.io/siderolabs/installer:v1.12.7");
}

#[test]
fn upgrades_keep_the_schematic_that_a_machine_runs_and_not_the_one_that_its_config_names() {
    let (mut world, schematic) = (World::running("v1.12", &["cp-1"]), "ab".repeat(32));
    world.live("cp-1").hardware.build.schematic = Some(schematic.clone());
    readopt(&mut world);
    assert_eq!((&world.log[..], world.inputs.operations.len()), (&[][..], 0));
    world.edit(json!({"talosVersion": "v1.12.7"}));
    let planned = world.operation_plan().machines[0].installer.clone();
    assert_eq!(planned, Some(format!("factory.talos.dev/metal-installer/{schematic}:v1.12.7")));
}

#[test]
fn a_kept_image_is_not_sent_back_once_an_upgrade_has_moved_it() {
    let mut world = World::running("v1.12", &["cp-1"]);
    world.edit_by_hand("cp-1", "cluster: {proxy: {image: 'registry.k8s.io/kube-proxy:v1.34.0'}}");
    readopt(&mut world);
    assert_state(world.state("cp-1"), "UpgradeRequired", &["Kubernetes v1.34.1"]);
    world.complete();
    world.run(60);
    assert_state(world.cluster_state(), "Ready", &[]);
    assert!(world.log.is_empty() && !world.config("cp-1").to_yaml().contains("v1.34.0"));
}

#[test]
fn a_machine_with_versions_of_its_own_is_upgraded_on_its_own() {
    let mut world = World::running("v1.12", &["cp-1", "w-1", "w-2"]);
    world.live("w-2").hardware.talos_version = "v1.12.1".parse().unwrap();
    readopt(&mut world);
    assert_state(world.cluster_state(), "Ready", &[]);

    world.spec("w-2").talos_version = Some("v1.12.2".into());
    world.edit(json!({"talosVersion": "v1.12.7"}));
    for _ in 0..2 {
        world.complete();
        world.run(60);
    }
    let installs =
        ["cp-1 :v1.12.7", "w-1 :v1.12.7", "w-2 :v1.12.2"].map(|it| it.replace(':', "ghcr.io/siderolabs/installer:"));
    assert_eq!(world.fleet.did("install"), installs);
    assert_state(world.cluster_state(), "Ready", &[]);
}

#[test]
fn no_worker_gets_a_newer_kubernetes_of_its_own_than_the_control_planes_have() {
    let mut world = World::running("v1.12", &["cp-1", "w-1"]);
    world.spec("w-1").kubernetes_version = Some("v1.35.0".into());
    world.run(10);
    assert_state(world.operation_state(), "NoUpgradePath", &["cp-1", "too far behind v1.35.0"]);

    world.add_machine("w-2");
    world.spec("w-2").kubernetes_version = Some("v1.35.0".into());
    world.run(20);
    assert_eq!((&world.log[..], &world.fleet.log[..]), (&[][..], &[][..]));
}

#[test]
fn a_machine_that_is_not_captured_or_not_read_gets_nothing_until_it_is_released() {
    let mut world = World::running("v1.12", &["cp-1", "w-1", "w-2"]);
    world.edit_by_hand("w-1", "cluster: {token: abcdef.0123456789abcdef}");
    world.edit_by_hand("w-2", "machine: {sysctls: {a: b}}");
    let absent = world.swap("w-2", unreachable());
    let adoption = readopt(&mut world);
    assert!(matches!(adoption.verdicts["w-1"], Verdict::Held(_)));
    assert_eq!(adoption.verdicts["w-2"], Verdict::Unread("no answer".into()));
    assert_eq!(world.spec("w-2").role, Some(Role::Worker));

    world.swap("w-2", absent);
    world.run(60);
    assert_eq!(world.log, NOTHING);

    assert_eq!(adopt_more(&mut world, None).verdicts["w-2"], Verdict::Exact);
    world.run(60);
    assert_state(world.state("w-2"), "Ready", &[]);
    assert_state(world.state("w-1"), "ApprovalRequired", &["no record"]);
    assert_eq!(world.log, NOTHING);
    world.approve("w-1");
    world.run(10);
    assert_eq!(world.log, ["apply w-1"]);
}

#[test]
fn a_staged_config_is_told_of() {
    let mut world = World::running("v1.12", &["cp-1"]);
    let active = world.config("cp-1").clone();
    world.edit_by_hand("cp-1", "machine: {sysctls: {a: b}}");
    world.set_config("cp-1", &active, false);
    let Verdict::Held(gaps) = &readopt(&mut world).verdicts["cp-1"] else { panic!("not held") };
    assert!(gaps[0].why.contains("staged") && gaps[0].holds[0].starts_with("machine.sysctls.a holds b"), "{gaps:?}");
    assert_eq!(world.log, NOTHING);
}

#[test]
fn drift_becomes_a_patch_and_a_change_that_was_waiting_still_goes_out() {
    let mut world = World::running("v1.12", &["cp-1", "w-1"]);
    world.edit_by_hand("w-1", "machine: {sysctls: {hotfix: '1'}}");
    world.run(5);
    assert_eq!(patch_names(&adopt_more(&mut world, Some("w-1"))), ["w-1-drift"]);
    world.run(60);
    assert_state(world.cluster_state(), "Ready", &[]);
    assert_eq!(world.log, NOTHING);

    world.edit_by_hand("w-1", "machine: {sysctls: {hotfix: '2'}}");
    world.run(5);
    world.inputs.cluster.spec.suspend = true;
    world.sysctl("waiting", "1");
    world.run(5);
    assert_eq!(adopt_more(&mut world, Some("cp-1")).verdicts["cp-1"], Verdict::NotDrifted);
    assert_eq!(patch_names(&adopt_more(&mut world, Some("w-1"))), ["w-1-drift", "waiting", "w-1-drift-2"]);
    world.inputs.cluster.spec.suspend = false;
    world.run(120);
    let sysctls = &world.config("w-1").document("Config", None).unwrap()["machine"]["sysctls"];
    assert_eq!(*sysctls, json!({"hotfix": "2", "waiting": "1"}));
}

#[test]
fn the_stale_image_of_a_disabled_kube_proxy_calls_for_no_upgrade() {
    let mut world = World::running("v1.12", &["cp-1"]);
    world.edit_by_hand("cp-1", "cluster: {proxy: {disabled: true, image: 'registry.k8s.io/kube-proxy:v1.29.1'}}");
    readopt(&mut world);
    assert_state(world.cluster_state(), "Ready", &[]);
    assert_eq!((&world.log[..], world.inputs.operations.len()), (&[][..], 0));
}

#[test]
fn no_approval_takes_away_the_key_that_secrets_are_encrypted_with() {
    let mut world = World::running("v1.14", &["cp-1"]);
    let renamed =
        talos_config::Config::parse(&world.config("cp-1").to_yaml().replace("name: key2", "name: key1")).unwrap();
    world.set_config("cp-1", &renamed, true);
    world.run(10);
    assert_state(world.state("cp-1"), "Unchangeable", &["the key that its Secrets are encrypted with"]);
    assert_eq!(readopt(&mut world).verdicts["cp-1"], Verdict::Exact);
    assert_state(world.cluster_state(), "Ready", &[]);
}
