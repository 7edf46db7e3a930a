//! Changes that are reported and not applied.

use ichor_api::condition::ConditionType;
use ichor_api::machine::{DiskSelector, Role};
use ichor_plan::Outcome;
use serde_json::json;

use crate::world::{NOTHING, World, assert_state};

/// The state of the only control plane after this edit, which must reach no machine.
fn held(contract: &str, edit: impl FnOnce(&mut World)) -> (String, String) {
    let mut world = World::running(contract, &["cp1"]);
    edit(&mut world);
    world.run(60);
    assert_eq!(world.log, NOTHING);
    assert_eq!(ichor_plan::awaiting_approval(world.machine("cp1")), None, "no approval lets it through");
    world.state("cp1")
}

#[test]
fn a_render_that_mixes_live_and_rebooting_changes_waits_whole() {
    let state = held("v1.14", |world| {
        world.sysctl("live", "1");
        world.patch("etcd", json!({"patch": "cluster: {etcd: {extraArgs: {heartbeat-interval: '200'}}}"}));
    });
    assert!(!state.1.contains("sysctls"), "{}", state.1);
    assert_state(state, "RebootRequired", &["cluster.etcd.extraArgs"]);
}

#[test]
fn a_new_san_waits_for_an_api_server_restart() {
    for contract in ["v1.12", "v1.14"] {
        let state = held(contract, |world| world.inputs.cluster.spec.cert_sans.push("k8s.example.com".into()));
        assert_state(state, "APIServerRestartRequired", &["SANs"]);
    }
}

#[test]
fn a_config_change_moves_no_version() {
    for contract in ["v1.12", "v1.14"] {
        let state = held(contract, |world| world.inputs.cluster.spec.kubernetes_version = "v1.34.2".into());
        assert_state(state, "UpgradeRequired", &["Kubernetes v1.34.2"]);
        let state = held(contract, |world| world.inputs.cluster.spec.talos_version = format!("{contract}.4"));
        assert_state(state, "UpgradeRequired", &["Talos"]);
    }
}

#[test]
fn what_admission_refuses_the_planner_refuses_too() {
    let state = held("v1.14", |world| world.inputs.cluster.spec.network.pod_subnets = vec!["10.200.0.0/16".into()]);
    assert_state(state, "Unchangeable", &["subnets"]);
    assert_state(held("v1.14", |world| world.inputs.cluster.spec.control_plane.schedulable = false), "NoWorkers", &[]);
    assert_state(held("v1.14", |world| world.inputs.cluster.spec.control_plane.count = 2), "InvalidSpec", &["count"]);
    assert_state(held("v1.14", |world| world.spec("cp1").role = None), "InvalidSpec", &["spec.role"]);
    assert_state(held("v1.14", |world| world.spec("cp1").role = Some(Role::Worker)), "Unchangeable", &["role"]);
    let state = held("v1.14", |world| world.patch("lost", json!({"layer": "role", "patch": "debug: true"})));
    assert_state(state, "InvalidSpec", &["TalosConfigPatch/lost", "spec.target"]);
}

#[test]
fn schedulable_auto_is_not_an_object_at_all() {
    let read =
        |value| serde_json::from_value::<ichor_api::cluster::ControlPlane>(json!({"count": 1, "schedulable": value}));
    assert!(read(json!(true)).is_ok());
    assert!(read(json!("auto")).is_err());
}

#[test]
fn the_machines_own_word_that_a_reboot_is_needed_holds_the_change() {
    let mut world = World::running("v1.12", &["cp1"]);
    world.sysctl("a", "1");
    let step = world.next_steps().remove(0);
    world.conclude(&step, &Outcome::NeedsReboot);
    world.run(60);
    assert_eq!(world.log, ["apply cp1"]);
    assert!(world.status("cp1").conditions.is_true(ConditionType::RebootRequired));
}

#[test]
fn an_install_time_change_is_stored_once_and_reported_as_having_no_effect() {
    let mut world = World::running("v1.12", &["cp1"]);
    world.spec("cp1").install.disk = Some(DiskSelector::DevPath("/dev/sdb".into()));
    world.run(100);
    assert_eq!(world.log, ["apply cp1"]);
    assert!(world.events.iter().any(|event| event.reason == "InstallTimeOnly" && event.note.contains("install.disk")));
}

#[test]
fn what_talos_would_accept_to_no_effect_is_refused() {
    let state = held("v1.14", |world| world.inputs.cluster.spec.cert_sans.push("https://k8s.example.com".into()));
    assert_state(state, "InvalidSpec", &["spec.certSANs"]);

    let mut world = World::running("v1.14", &["cp1", "w1"]);
    world.spec("w1").node_labels.insert("node-role.kubernetes.io/worker".into(), String::new());
    world.run(10);
    assert_state(world.state("w1"), "InvalidConfig", &["TalosMachine/w1", "kubectl label"]);
}
