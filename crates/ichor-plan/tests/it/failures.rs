//! When a machine or the operator fails in the middle of an operation.

use ichor_api::operation::{ABORT, Phase, RETRY};
use ichor_plan::run::Owner;
use ichor_plan::{Service, Stage, Verdict, preview};
use serde_json::json;

use crate::fleet::pod;
use crate::operations::upgrading;
use crate::world::{Crash, NOTHING, World, assert_state};

const MACHINES: [&str; 3] = ["cp-1", "w-1", "w-2"];

/// Has the operator die once in each turn in which it has work, before and after that, and expects no difference.
fn dying_anywhere_changes_nothing(start: impl Fn() -> World) {
    let deeds = |world: &World| {
        let is_repeatable = |entry: &&String| entry.starts_with("probe") || entry.starts_with("sync");
        world.fleet.log.iter().filter(|entry| !is_repeatable(entry)).cloned().collect::<Vec<_>>()
    };
    let mut undisturbed = start();
    undisturbed.until_phase(Phase::Completed);
    assert!(undisturbed.turns_with_work >= 4);

    for turn in 1..=undisturbed.turns_with_work {
        for crash in [Crash::BeforeTheWork, Crash::AfterTheWork] {
            let mut world = start();
            world.crash = Some((turn, crash));
            world.until_phase(Phase::Completed);
            assert_eq!(deeds(&world), deeds(&undisturbed), "{crash:?} of turn {turn}");
            assert_eq!((world.told("DriftDetected"), world.cordoned()), (vec![], vec![]), "{crash:?} of turn {turn}");
        }
    }
}

fn upgrade_with_pod_and_hooks(talos: &str) -> World {
    let hooks = json!({"pre": [{"name": "hold", "image": "hold"}], "post": [{"name": "free", "image": "free"}]});
    let mut world = upgrading(talos, &["cp-1", "w-1"], json!({"hooks": hooks}));
    world.fleet.pods.insert("w-1".into(), vec![pod("web", Owner::Controller)]);
    world
}

#[test]
fn dying_anywhere_in_a_lifecycle_upgrade_gives_one_install_and_one_reboot() {
    dying_anywhere_changes_nothing(|| upgrade_with_pod_and_hooks("v1.13"));
}

#[test]
fn dying_anywhere_in_a_legacy_upgrade_gives_one_install_and_one_reboot() {
    dying_anywhere_changes_nothing(|| upgrade_with_pod_and_hooks("v1.12"));
}

#[test]
fn dying_anywhere_in_a_kubernetes_upgrade_or_a_config_rollout_repeats_nothing() {
    dying_anywhere_changes_nothing(|| {
        let mut world = World::running("v1.13", &["cp-1"]);
        world.edit(json!({"kubernetesVersion": "v1.35.0"}));
        world.approve_operation();
        world
    });
    dying_anywhere_changes_nothing(|| {
        let mut world = World::running("v1.13", &["cp-1", "w-1"]);
        world.patch("env", json!({"patch": "machine: {env: {A: b}}"}));
        world.run(6);
        world.approve_operation();
        world
    });
}

#[test]
fn a_failure_stops_the_run_with_its_cause_until_it_is_resumed() {
    for (talos, fault, cause) in [
        ("v1.13", "fail-install w-1", "w-1: disk full"),
        ("v1.13", "fall-back w-1", "w-1: it came back on v1.13.3 and not v1.13.9: the new image failed"),
        ("v1.12", "fall-back w-1", "w-1: it came back on v1.12.3 and not v1.12.9"),
        ("v1.13", "hang w-1", "w-1: gave up after 1m: waiting for it to come back"),
    ] {
        let mut world = upgrading(talos, &MACHINES, json!({"timeout": "1m"}));
        world.annotate(RETRY, "asked before there was a failure");
        world.fleet.fault(fault);
        world.until_phase(Phase::Failed);
        world.run(30);
        assert_state(world.operation_state(), "OperationFailed", &[cause]);
        assert_state(world.cluster_state(), "OperationFailed", &[cause]);
        assert_eq!(
            (world.fleet.did("cordon"), world.cordoned(), world.holds_lock),
            (vec!["cp-1", "w-1"], vec![], false)
        );

        world.fleet.mend(fault);
        world.annotate(RETRY, "1");
        world.until_phase(Phase::Completed);
        let installs = world.fleet.did("install w-1").len();
        assert_eq!(installs, if fault.starts_with("fall-back") { 2 } else { 1 }, "{fault}");
    }
}

#[test]
fn a_failure_gives_back_the_machines_of_its_batch_that_are_still_draining() {
    let mut world = upgrading("v1.13", &MACHINES, json!({"maxUnavailable": 2}));
    world.fleet.pods.insert("w-1".into(), vec![pod("db", Owner::Controller)]);
    world.fleet.faults.extend(["budget db".into(), "fail-install w-2".into()]);
    world.until_phase(Phase::Failed);
    assert_eq!((world.fleet.did("reboot"), world.cordoned()), (vec!["cp-1"], vec![]));
}

#[test]
fn rollback_puts_the_failed_machine_back_and_goes_no_further() {
    let strategy = json!({"timeout": "20s", "onFailure": "rollback"});
    let mut world = upgrading("v1.13", &MACHINES, strategy.clone());
    world.fleet.fault("sick-on v1.13.9");
    world.until_phase(Phase::Failed);
    assert_state(world.operation_state(), "OperationFailed", &["its Node to be ready; it has been put back"]);
    assert_eq!(world.live("cp-1").hardware.talos_version.to_string(), "v1.13.3");
    assert_eq!((world.fleet.did("cordon"), world.fleet.did("rollback")), (vec!["cp-1"], vec!["cp-1"]));

    let mut world = World::running("v1.13", &MACHINES);
    world.fleet.fault("sick-on v1.35.0");
    world.edit(json!({"kubernetesVersion": "v1.35.0", "upgradeStrategy": strategy}));
    world.approve_operation();
    world.until_phase(Phase::Failed);
    assert_eq!(world.fleet.did("retag kubelet"), ["cp-1 v1.35.0", "cp-1 v1.34.1"]);
    assert_eq!(world.told("DriftDetected"), NOTHING);
}

#[test]
fn an_abort_tells_of_a_machine_that_is_installed_and_not_rebooted() {
    let mut world = upgrading("v1.13", &MACHINES, json!({}));
    world.until(|world| !world.fleet.did("install").is_empty());
    world.annotate(ABORT, "true");
    world.run(10);
    assert_eq!(world.told("InstalledNotRebooted").len(), 1);
    assert_eq!((world.fleet.did("reboot"), world.cordoned()), (vec![], vec![]));

    world.complete();
    assert_eq!(world.fleet.did("install").len(), 3);
}

#[test]
fn a_resumed_machine_is_not_installed_twice_even_if_its_log_has_forgotten() {
    let mut world = upgrading("v1.13", &["cp-1", "cp-2", "cp-3"], json!({"timeout": "20s"}));
    world.until(|world| !world.fleet.did("install").is_empty());
    world.live("cp-3").services[1].healthy = Some(false);
    world.until_phase(Phase::Failed);
    world.live("cp-3").services[1].healthy = Some(true);
    world.fleet.fault("forget cp");
    world.annotate(RETRY, "1");
    world.until_phase(Phase::Completed);
    assert_eq!(world.fleet.did("install").len(), 3);
}

#[test]
fn deleting_a_failed_upgrade_neither_restarts_it_nor_frees_its_budget() {
    let mut world = upgrading("v1.13", &MACHINES, json!({"timeout": "20s", "start": "automatic"}));
    world.until(|world| world.fleet.did("reboot").len() == 2);
    world.fleet.fault("sick-on v1.13.9");
    world.until_phase(Phase::Failed);
    world.inputs.operations.clear();
    world.run(30);
    assert_state(world.operation_state(), "ApprovalRequired", &["demo-upgrade-1"]);
    world.approve_operation();
    world.run(30);
    assert_state(world.operation_state(), "TooManyUnavailable", &["w-1"]);
    assert_eq!(world.fleet.did("reboot"), ["cp-1", "w-1"]);
}

#[test]
fn an_outage_of_the_api_makes_no_reboot_a_repair() {
    let mut world = World::running("v1.13", &MACHINES);
    world.edit(json!({"upgradeStrategy": {"windows": [{"start": "0 12 * * *", "duration": "1h"}]}}));
    let side = Service { id: "ext-backup".into(), running: true, healthy: Some(false), changed: None };
    world.live("w-1").services.push(side);
    world.request("reboot", json!({"type": "reboot", "machines": ["w-1"]}));
    world.approve_operation();
    world.observed.kubernetes = None;
    world.run(20);
    assert_eq!(world.fleet.log, NOTHING);
}

#[test]
fn a_config_that_takes_the_api_down_can_be_mended() {
    let mut world = World::running("v1.13", &["cp-1", "w-1"]);
    let broken = |value: &str| json!({"layer": "role", "target": {"role": "controlplane"}, "patch": format!("machine: {{env: {{A: {value}}}}}")});
    world.patch("env", broken("wrong"));
    world.run(6);
    world.approve_operation();
    world.until(|world| !world.fleet.did("reboot").is_empty());
    let kubernetes = world.observed.kubernetes.take();
    world.until_message("waiting for its Node");
    world.live("cp-1").lacks_static_pods = true;

    world.patch("env", broken("right"));
    world.run(8);
    world.approve_operation();
    world.until(|world| world.fleet.did("reboot").len() == 2);
    world.observed.kubernetes = kubernetes;
    world.until_phase(Phase::Completed);
    assert!(world.config("cp-1").to_yaml().contains("A: right") && world.cordoned().is_empty());
}

#[test]
fn live_changes_wait_for_a_machine_that_an_aborted_rollout_left_rebooting() {
    let mut world = World::running("v1.13", &MACHINES);
    world.patch(
        "env",
        json!({"layer": "machine", "target": {"machineRef": {"name": "w-1"}}, "patch": "machine: {env: {A: b}}"}),
    );
    world.run(6);
    world.approve_operation();
    world.fleet.fault("hang w-1");
    world.until_message("waiting for it to come back");
    world.annotate(ABORT, "true");
    world.sysctl("tuning", "1");
    world.run(150);
    assert_state(world.state("w-2"), "RolloutFailed", &["w-1", "TalosOperation/demo-config-1"]);
    assert_eq!(world.log, NOTHING);

    world.fleet.mend("hang w-1");
    world.until(|world| world.cluster_state().0 == "Ready");
    assert_eq!(world.log.len(), MACHINES.len());
}

#[test]
fn a_machine_that_is_stuck_booting_gets_a_change_late_and_the_preview_offers_it() {
    let mut world = World::running("v1.13", &["cp-1"]);
    let live = world.live("cp-1");
    live.stage = Stage::Booting;
    live.services.iter_mut().filter(|it| it.id == "kubelet").for_each(|it| it.healthy = Some(false));
    world.sysctl("tuning", "1");
    world.run(100);
    assert_eq!(world.log, NOTHING);
    let previews = preview(&world.inputs, &world.observed, world.now).unwrap().previews;
    assert!(matches!(previews[0].verdict, Verdict::Change { held: None, .. }));
    world.run(30);
    assert_eq!(world.log.len(), 1);
}

#[test]
fn a_broken_spec_keeps_the_lock_and_still_lets_an_abort_clean_up() {
    let mut world = upgrading("v1.13", &MACHINES, json!({}));
    world.fleet.pods.insert("cp-1".into(), vec![pod("db", Owner::Controller)]);
    world.fleet.fault("budget db");
    world.until_message("may not leave");
    world.edit(json!({"certSANs": ["not a name"]}));
    assert!(world.holds_lock);
    world.annotate(ABORT, "true");
    world.until_phase(Phase::Aborted);
    assert_eq!((world.cordoned(), world.holds_lock), (vec![], false));
}
