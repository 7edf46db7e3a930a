//! The order, the gates and the drain that every operation goes through.

use ichor_api::operation::{ABORT, PAUSE, Phase};
use ichor_api::{APPROVE, ResourceExt};
use ichor_plan::OwnPod;
use ichor_plan::run::{Name, Owner, Pod, Volume};
use serde_json::{Value, json};

use crate::fleet::pod;
use crate::world::{NOTHING, World, assert_state, unreachable};

const THREE: [&str; 3] = ["cp-1", "cp-2", "cp-3"];

/// A cluster with an approved upgrade.
pub(crate) fn upgrading(talos: &str, machines: &[&str], strategy: Value) -> World {
    let mut world = World::running(talos, machines);
    world.edit(json!({"talosVersion": format!("{talos}.9"), "upgradeStrategy": strategy}));
    world.approve_operation();
    world
}

fn rebooting_worker(strategy: Value, pods: Vec<Pod>) -> World {
    let mut world = World::running("v1.13", &["cp-1", "w-1"]);
    world.edit(json!({"upgradeStrategy": strategy}));
    world.fleet.pods.insert("w-1".into(), pods);
    world.request("reboot", json!({"type": "reboot", "machines": ["w-1"]}));
    world.approve_operation();
    world
}

#[test]
fn control_planes_go_singly_and_their_leader_last_whatever_the_budget() {
    let mut world = upgrading("v1.13", &["cp-1", "cp-2", "cp-3", "w-1", "w-2"], json!({"maxUnavailable": "100%"}));
    world.fleet.leader = "cp-2".into();
    world.until_phase(Phase::Completed);
    let outages: Vec<_> = world.fleet.outages.iter().map(|down| down.join(" ")).collect();
    assert_eq!(outages, ["cp-1", "cp-3", "cp-2", "w-1", "w-1 w-2"]);
}

#[test]
fn a_control_plane_stays_up_while_another_member_is_not_healthy() {
    let mut world = upgrading("v1.13", &THREE, json!({}));
    world.fleet.pods.insert("cp-2".into(), vec![pod("db", Owner::Controller)]);
    world.fleet.fault("budget db");
    world.until_message("may not leave");

    // After the gate, and before the call.
    world.live("cp-3").services[1].healthy = Some(false);
    world.fleet.mend("budget db");
    world.run(60);
    assert_state(world.operation_state(), "Progressing", &["cp-2 may not go down", "not healthy on cp-3"]);
    assert_eq!(world.fleet.did("install"), NOTHING);
    world.live("cp-3").services[1].healthy = Some(true);
    world.until_phase(Phase::Completed);
}

#[test]
fn neither_of_two_members_nor_a_second_of_three_goes_down() {
    let mut world = upgrading("v1.12", &["cp-1", "cp-2"], json!({}));
    world.run(20);
    assert_state(world.operation_state(), "EvenControlPlanes", &["2 control planes"]);
    // With one of them unknown to Ichor, only etcd can tell.
    world.inputs.machines.pop();
    world.run(6);
    world.approve_operation();
    world.run(20);
    assert_state(world.operation_state(), "QuorumAtRisk", &["2 members"]);

    let mut world = World::running("v1.12", &THREE);
    world.request("off", json!({"type": "shutdown", "machines": ["cp-1", "cp-2"]}));
    world.approve_operation();
    world.run(60);
    assert_state(world.operation_state(), "QuorumAtRisk", &["cp-1 may not go down"]);
    assert_eq!((world.fleet.did("shutdown"), world.cordoned()), (vec!["cp-2"], vec![]));
}

#[test]
fn workers_go_after_a_soaked_canary_one_domain_at_a_time_and_the_operators_last() {
    let machines = ["cp-1", "w-1", "w-2", "w-3", "w-4", "w-5", "w-6", "w-7"];
    let mut world = World::running("v1.13", &machines);
    for (index, name) in machines.iter().enumerate() {
        world.node(name).labels.insert("zone".into(), (index % 2).to_string());
    }
    let operator = pod("ichor", Owner::Controller);
    world.observed.kubernetes.as_mut().unwrap().own_pod =
        Some(OwnPod { name: operator.name.clone(), node: "w-1".into(), node_selector: [].into() });
    world.fleet.pods.insert("w-1".into(), vec![operator, pod("web", Owner::Controller)]);
    world.spec("w-7").upgrade_hold = true;
    let strategy = json!({"maxUnavailable": "50%", "topologyKey": "zone", "canary": 1, "soak": "40s"});
    world.edit(json!({"talosVersion": "v1.13.9", "upgradeStrategy": strategy}));
    assert_eq!(world.operation_plan().legs[0].batches, ["cp-1", "w-2", "w-4, w-6", "w-3, w-5", "w-1"]);

    world.approve_operation();
    world.until_message("soak");
    assert!(world.until(|world| world.fleet.did("cordon").len() > 2) >= 40);
    world.until_phase(Phase::Completed);
    let outages: Vec<_> = world.fleet.outages.iter().map(|down| down.join(" ")).collect();
    assert_eq!(outages, ["cp-1", "w-2", "w-4", "w-4 w-6", "w-3", "w-3 w-5", "w-1"]);
    assert_eq!(world.fleet.did("evict"), ["web", "ichor"]);
    assert_state(world.state("w-7"), "Ready", &["upgradeHold"]);
}

#[test]
fn a_canary_that_sickens_holds_up_the_rest() {
    let mut world = upgrading("v1.13", &["cp-1", "w-1", "w-2"], json!({"canary": 1, "maxUnavailable": 2}));
    world.until_message("soak");
    world.fleet.fault("sick-on v1.13.9");
    world.run(120);
    assert_state(world.operation_state(), "TooManyUnavailable", &["w-1"]);
    assert_eq!(world.fleet.did("reboot"), ["cp-1", "w-1"]);
}

#[test]
fn a_lone_node_is_never_cordoned() {
    let mut world = upgrading("v1.13", &["cp-1"], json!({}));
    world.until_phase(Phase::Completed);
    assert_eq!((world.fleet.did("reboot"), world.fleet.did("cordon")), (vec!["cp-1"], vec![]));
}

#[test]
fn a_drain_waits_cordoned_for_budgets_lingering_pods_and_volumes() {
    let labelled = Pod {
        labels: [("stay".into(), "yes".into())].into(),
        claims: vec!["own".into()],
        ..pod("spared", Owner::Controller)
    };
    let pods = vec![pod("db", Owner::Controller), pod("agent", Owner::DaemonSet), pod("bare", Owner::Nobody), labelled];
    let mut world = rebooting_worker(json!({"drain": {"sparePods": {"matchLabels": {"stay": "yes"}}}}), pods);
    let volume =
        |name: &str| Volume { name: name.into(), claim: Some(Name { namespace: "apps".into(), name: name.into() }) };
    world.fleet.volumes.insert("w-1".into(), vec![volume("own"), volume("data")]);
    world.fleet.faults.extend(["budget db".into(), "linger db".into()]);

    world.until_message("pod apps/bare has no controller");
    world.fleet.pods.get_mut("w-1").unwrap().remove(2);
    world.until_message("pod apps/db may not leave: the budget keep-one");
    world.now += jiff::SignedDuration::from_hours(5);
    world.run(5);
    world.fleet.mend("budget db");
    world.until_message("waiting for pods to leave: apps/db");
    world.run(30);
    world.fleet.mend("linger db");
    world.until(|world| world.operation_state().1.ends_with("volumes to detach: data"));
    world.fleet.volumes.get_mut("w-1").unwrap().pop();
    world.until_phase(Phase::Completed);
    assert_eq!(world.fleet.log, ["cordon w-1", "evict db", "reboot w-1", "uncordon w-1"]);
    assert_eq!(world.told("VolumesAttached"), NOTHING);
}

#[test]
fn every_end_lifts_our_cordon_and_none_lifts_an_administrators() {
    type End = fn(&mut World);
    let ends: [(End, Phase); 5] = [
        (|world| world.annotate(PAUSE, "true"), Phase::Paused),
        (|world| world.inputs.cluster.spec.suspend = true, Phase::Paused),
        (|world| world.annotate(ABORT, "true"), Phase::Aborted),
        (
            |world| {
                world.inputs.operations[0].metadata.deletion_timestamp =
                    serde_json::from_value(json!("2026-01-01T00:00:00Z")).ok()
            },
            Phase::Aborted,
        ),
        (|world| world.run(60), Phase::Failed),
    ];
    for ((end, phase), is_theirs) in ends.into_iter().flat_map(|end| [(end, false), (end, true)]) {
        let mut world = rebooting_worker(json!({"drain": {"timeout": "50s"}}), vec![pod("db", Owner::Controller)]);
        world.node("w-1").unschedulable = is_theirs;
        world.fleet.fault("budget db");
        world.until_message("may not leave");
        end(&mut world);
        world.run(3);
        assert_eq!((world.operation().phase, world.node("w-1").unschedulable), (phase, is_theirs));
        assert!(world.node("w-1").annotations.is_empty() && world.fleet.did("reboot").is_empty() && !world.holds_lock);
    }
}

#[test]
fn an_abort_waits_for_a_reboot_that_may_have_arrived_though_its_repeat_was_refused() {
    for (is_lost, phase) in [(false, Phase::Aborted), (true, Phase::Running)] {
        let mut world = rebooting_worker(json!({}), vec![]);
        world.fleet.fault("refuse w-1");
        if is_lost {
            world.fleet.fault("lose w-1");
        }
        world.until_message("locked");
        world.annotate(ABORT, "true");
        world.run(30);
        assert_eq!((world.operation().phase, world.holds_lock), (phase, is_lost));
        world.until_phase(Phase::Aborted);
    }
}

#[test]
fn a_pause_sees_a_machine_through_that_has_been_changed() {
    let mut world = upgrading("v1.13", &["cp-1", "w-1"], json!({}));
    world.until(|world| !world.fleet.did("install").is_empty());
    world.annotate(PAUSE, "true");
    world.until_phase(Phase::Paused);
    world.run(30);
    assert_eq!((world.fleet.did("reboot"), world.cordoned()), (vec!["cp-1"], vec![]));
    world.annotate(PAUSE, "false");
    world.until_phase(Phase::Completed);
}

#[test]
fn a_window_that_closes_lets_the_batch_finish_and_holds_the_next() {
    let windows = json!([{"start": "0 1 * * *", "duration": "10m"}]);
    let mut world = upgrading("v1.13", &["cp-1", "w-1"], json!({"windows": windows}));
    world.run(5);
    assert_state(world.operation_state(), "MaintenanceWindow", &["1970-01-01T01:00:00Z"]);
    assert!(world.fleet.log.is_empty() && !world.holds_lock);

    world.now = "1970-01-01T01:05:00Z".parse().unwrap();
    world.until(|world| !world.fleet.did("cordon").is_empty());
    world.now = "1970-01-01T01:10:00Z".parse().unwrap();
    world.until_message("1970-01-02T01:00:00Z");
    world.run(5);
    assert_eq!((world.fleet.did("reboot"), world.cordoned()), (vec!["cp-1"], vec![]));
}

#[test]
fn health_checks_gate_each_batch_and_let_live_changes_by() {
    let checks =
        json!([{"apiVersion": "v1", "kind": "Node", "expr": "true", "description": "storage", "timeout": "20s"}]);
    let mut world = upgrading("v1.13", &["cp-1", "w-1"], json!({"healthChecks": checks, "soak": "1s"}));
    world.until(|world| !world.fleet.did("reboot").is_empty());
    world.fleet.fault("unhealthy checks");
    world.until_message("\"storage\": it is false");
    world.run(25);
    assert_eq!(world.told("HealthChecksFailed").len(), 1);

    world.sysctl("vm.swappiness", "1");
    world.run(30);
    assert_eq!(
        (&world.log[..], world.fleet.did("reboot")),
        (&["apply w-1".to_owned(), "apply cp-1".into()][..], vec!["cp-1"])
    );
    world.fleet.mend("unhealthy checks");
    world.until_phase(Phase::Completed);
}

#[test]
fn a_bad_gate_stalls_operations_and_nothing_else() {
    let mut world = World::running("v1.13", &["cp-1"]);
    let checks = json!([{"apiVersion": "v1", "kind": "Node", "expr": "spec.ready"}]);
    world.sysctl("vm.swappiness", "1");
    world.edit(json!({"talosVersion": "v1.13.9", "upgradeStrategy": {"healthChecks": checks, "start": "automatic"}}));
    assert_state(world.operation_state(), "InvalidSpec", &["upgradeStrategy.healthChecks[0]"]);
    assert_state(world.cluster_state(), "InvalidSpec", &["upgradeStrategy.healthChecks[0]"]);
    assert_eq!(world.log, ["apply cp-1"]);
}

#[test]
fn gates_give_way_to_a_repair_and_to_a_skip_that_leaves_an_event() {
    let closed = json!({"windows": [{"start": "0 12 * * *", "duration": "1h"}]});
    let mut world = rebooting_worker(closed.clone(), vec![]);
    world.until_message("maintenance window");
    world.inputs.operations[0].spec.skip_gates = vec!["window".parse().unwrap()];
    world.inputs.operations[0].metadata.generation = Some(2);
    world.until_phase(Phase::Completed);
    assert_eq!(world.told("GateSkipped"), ["not waiting for the gate window"]);

    let mut world = rebooting_worker(closed, vec![pod("db", Owner::Controller)]);
    world.fleet.faults.extend(["budget db".into(), "sick-on v1.13.3".into()]);
    world.until_phase(Phase::Completed);
    assert_eq!(world.fleet.log, ["reboot w-1"]);
}

#[test]
fn hooks_run_once_around_the_machines_and_after_a_failed_pre_hook_none_is_touched() {
    let hook = |name: &str| json!({"name": name, "image": name});
    let strategy = json!({"hooks": {"pre": [hook("hold"), hook("flush")], "post": [hook("release"), hook("report")]}});
    let mut world = upgrading("v1.13", &["cp-1", "w-1"], strategy.clone());
    world.fleet.fault("fail-job release");
    world.until_phase(Phase::Completed);
    world.fleet.log.retain(|entry| entry.starts_with("job") || entry.starts_with("reboot"));
    assert_eq!(world.fleet.log, ["job hold", "job flush", "reboot cp-1", "reboot w-1", "job release", "job report"]);

    let mut world = upgrading("v1.13", &["cp-1", "w-1"], strategy);
    world.fleet.fault("fail-job hold");
    world.until_phase(Phase::Failed);
    assert_eq!(world.fleet.log, ["job hold", "job release", "job report"]);
    assert_state(world.operation_state(), "OperationFailed", &["pre-hook hold failed: exit 1"]);
}

#[test]
fn nothing_starts_under_anothers_lock_or_beside_a_silent_machine() {
    let mut world = upgrading("v1.13", &["cp-1", "w-1"], json!({}));
    world.observed.kubernetes.as_mut().unwrap().lock_held_by = Some("direct/1".into());
    world.run(10);
    assert_state(world.operation_state(), "LockHeld", &["direct/1"]);
    world.observed.kubernetes.as_mut().unwrap().lock_held_by = None;
    world.swap("w-1", unreachable());
    world.run(10);
    assert_state(world.operation_state(), "NodeUnreachable", &["w-1"]);
    assert_eq!(world.fleet.log, NOTHING);
}

#[test]
fn two_operations_take_turns_and_a_recreated_one_repeats_nothing() {
    let mut world = World::running("v1.13", &["cp-1", "w-1", "w-2"]);
    for name in ["w-1", "w-2"] {
        world.request(name, json!({"type": "reboot", "machines": [name]}));
    }
    for operation in &mut world.inputs.operations {
        let hash = operation.status.clone().unwrap().plan.unwrap().hash;
        operation.annotations_mut().insert(APPROVE.into(), hash);
    }
    world.until_phase(Phase::Completed);
    assert_eq!(world.fleet.outages, [["w-1"], ["w-2"]]);

    world.inputs.operations.iter_mut().for_each(|operation| operation.status = None);
    world.run(30);
    assert_state(world.operation_state(), "ApprovalRequired", &["approves another plan"]);
    assert_eq!(world.fleet.did("reboot").len(), 2);
}

#[test]
fn a_config_is_staged_after_the_drain_or_restarts_one_api_server_at_a_time() {
    let mut world = World::running("v1.13", &["cp-1", "cp-2", "cp-3", "w-1"]);
    world.patch("env", json!({"layer": "role", "target": {"role": "worker"}, "patch": "machine: {env: {A: b}}"}));
    world.edit(json!({"upgradeStrategy": {"start": "automatic"}}));
    world.until_phase(Phase::Completed);
    assert_eq!(std::mem::take(&mut world.fleet.log), ["cordon w-1", "stage w-1", "reboot w-1", "uncordon w-1"]);

    let arguments = "cluster: {apiServer: {extraArgs: {v: '4'}}}";
    world.patch("verbose", json!({"layer": "role", "target": {"role": "controlplane"}, "patch": arguments}));
    world.run(6);
    world.until_phase(Phase::Completed);
    assert_eq!(world.fleet.log, THREE.map(|name| [format!("apply {name}"), format!("probe {name}")]).concat());
    world.run(2);
    assert_state(world.cluster_state(), "Ready", &[]);
    assert_eq!(world.told("DriftDetected"), NOTHING);
}

#[test]
fn a_rollout_overwrites_no_edit_that_its_approval_did_not_cover() {
    let mut world = World::running("v1.13", &["cp-1", "w-1"]);
    world.patch("env", json!({"patch": "machine: {env: {A: b}}"}));
    world.edit(json!({"upgradeStrategy": {"start": "automatic"}, "driftPolicy": "correct"}));
    world.until(|world| !world.fleet.did("reboot").is_empty());
    world.edit_by_hand("w-1", "machine: {sysctls: {hot.fix: '1'}}");
    world.run(60);
    assert_state(world.operation_state(), "ApprovalRequired", &["w-1", "by hand", "hot.fix"]);
    assert_eq!(world.fleet.did("stage"), ["cp-1"]);
}

#[test]
fn only_services_that_talos_restarts_are_restarted() {
    let mut world = World::running("v1.13", &["cp-1"]);
    world.request("etcd", json!({"type": "serviceRestart", "machines": ["cp-1"], "service": "etcd"}));
    assert_state(world.operation_state(), "InvalidSpec", &["spec.service"]);
    world.request("typo", json!({"type": "serviceRestart", "machines": ["cp-9"], "service": "kubelet"}));
    assert_state(world.operation_state(), "InvalidSpec", &["cp-9"]);
    world.request("kubelet", json!({"type": "serviceRestart", "machines": ["cp-1"], "service": "kubelet"}));
    world.complete();
    assert_eq!(world.fleet.log, ["restart cp-1"]);
}

#[test]
fn a_cluster_shuts_down_workers_first_and_then_all_control_planes_at_once() {
    let mut world = World::running("v1.13", &["cp-1", "cp-2", "cp-3", "w-1", "w-2"]);
    world.fleet.pods.insert("w-1".into(), vec![pod("db", Owner::Controller)]);
    world.fleet.fault("budget db");
    world.request("off", json!({"type": "clusterShutdown"}));
    world.approve_operation();
    world.until(|world| world.fleet.did("shutdown").len() > 2);
    assert_eq!(world.fleet.did("shutdown"), ["w-2", "w-1", "cp-1", "cp-2", "cp-3"]);
    assert_eq!(world.cordoned(), NOTHING);

    world.fleet.restart_operator();
    world.fleet.faults.clear();
    world.now += jiff::SignedDuration::from_hours(50);
    (0..5).for_each(|_| world.fleet.tick(&mut world.observed));
    world.until_phase(Phase::Completed);
    assert_eq!(world.fleet.did("shutdown").len(), 5);
}

#[test]
fn a_drain_ends_though_a_pod_comes_back_and_the_operator_has_nowhere_to_go() {
    let mut world = rebooting_worker(json!({}), vec![pod("web", Owner::Controller), pod("ichor", Owner::Controller)]);
    let own = OwnPod { name: pod("ichor", Owner::Controller).name, node: "w-1".into(), node_selector: [].into() };
    world.observed.kubernetes.as_mut().unwrap().own_pod = Some(own);
    world.node("cp-1").taints.push(json!({"key": "dedicated", "effect": "NoSchedule"}));
    world.until(|world| !world.fleet.did("evict").is_empty());
    let successor = Pod { made_past_cordon_at: Some(world.now), ..pod("web-2", Owner::Controller) };
    world.fleet.pods.get_mut("w-1").unwrap().push(successor);
    world.until_phase(Phase::Completed);
    assert_eq!(world.fleet.did("evict"), ["web"]);
}

#[test]
fn an_operator_that_fits_no_other_node_stays_and_lifts_its_cordon_before_the_reboot() {
    let mut world = rebooting_worker(json!({}), vec![pod("web", Owner::Controller), pod("ichor", Owner::Controller)]);
    let node_selector = [("pool".to_owned(), "tools".to_owned())].into();
    let own = OwnPod { name: pod("ichor", Owner::Controller).name, node: "w-1".into(), node_selector };
    world.observed.kubernetes.as_mut().unwrap().own_pod = Some(own);
    world.until_phase(Phase::Completed);
    assert_eq!(world.fleet.log, ["cordon w-1", "evict web", "uncordon w-1", "reboot w-1"]);
}

#[test]
fn machines_that_are_not_among_the_objects_are_named_as_that() {
    let mut world = World::running("v1.13", &THREE);
    world.inputs.machines.truncate(1);
    world.run(4);
    world.request("off", json!({"type": "clusterShutdown"}));
    assert_state(world.operation_state(), "MachinesMissing", &["cp-2, cp-3"]);

    world.swap("cp-2", unreachable());
    world.request("reboot", json!({"type": "reboot", "machines": ["cp-1"]}));
    world.approve_operation();
    world.until_message("Ichor was told of 1");
}
