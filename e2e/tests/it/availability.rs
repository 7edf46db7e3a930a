//! Two operators, and what becomes of their leader.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::lab::{IMAGE, Lab, V1_14};

const MACHINES: [&str; 4] = ["cp-1", "w-1", "w-2", "w-3"];

fn leader(lab: &Lab) -> Option<String> {
    Some(lab.find("lease/ichor-operator")?["spec"]["holderIdentity"].as_str()?.to_owned())
}

fn machine_of(lab: &Lab, pod: &str) -> usize {
    let node = lab.get(&format!("pod/{pod}"))["spec"]["nodeName"].take();
    MACHINES.iter().position(|name| node == *name).unwrap()
}

fn of_pod(lab: &Lab, pod: &str, file: &str) -> String {
    lab.read(&format!("sim/pods/ichor-system_{pod}/{file}"))
}

/// Waits for the Deployment to be whole at this size, and returns its pods.
fn await_replicas(lab: &Lab, count: usize) -> Vec<String> {
    lab.wait("the operators", || {
        let pods = lab.find("pods --selector app.kubernetes.io/name=ichor")?["items"].take();
        let names =
            Vec::from_iter(pods.as_array()?.iter().map(|it| it["metadata"]["name"].as_str().unwrap().to_owned()));
        let has_budget = lab.find("poddisruptionbudget/ichor-replicas").is_some();
        let is_whole = lab.get("deployment/ichor")["status"]["availableReplicas"] == count && names.len() == count;
        (is_whole && has_budget == (count > 1)).then_some(names)
    })
}

/// Upgrades `w-3`, and has `strike` hit the leader while the reply to this call is outstanding.
fn fail_over(lab: &Lab, version: &str, call: &str, strike: impl Fn(&str, usize)) -> String {
    let pods = await_replicas(lab, 2);
    let old = lab.wait("a leader", || leader(lab).filter(|it| pods.contains(it)));
    let (index, made) = (machine_of(lab, &old), lab.count("call", call)[3]);
    let standby = pods.iter().find(|it| **it != old).unwrap();
    assert_ne!(machine_of(lab, standby), index);

    lab.fault(3, &format!("hold-reply {call}"));
    lab.edit("talosmachine/w-3", &json!({"spec": {"talosVersion": version}}).to_string()).ok();
    lab.wait(call, || (lab.count("call", call)[3] > made).then_some(()));
    strike(&old, index);
    lab.wait("the other to lead", || leader(lab).filter(|it| it == standby));
    old
}

fn await_version(lab: &Lab, version: &str) {
    let is_done = |machine: &Value| machine["status"]["talosVersion"] == version && lab.open_operation().is_null();
    lab.wait("the upgrade", || lab.find("talosmachine/w-3").filter(is_done));
}

#[test]
fn the_other_replica_finishes_an_upgrade_whose_leader_is_killed_or_cut_off_and_no_step_runs_twice() {
    let lab = Lab::start(4, V1_14);
    lab.init(&format!("--preset single --image {IMAGE}"));
    await_replicas(&lab, 1);
    (1..4).for_each(|index| lab.join(index, MACHINES[index], "worker"));
    lab.set_strategy(json!({"start": "automatic"}));
    lab.wait_for("taloscluster/demo", "Ready");
    await_replicas(&lab, 2);

    // Off the only API server, and off the machine that is upgraded.
    ["w-1", "w-2"].iter().for_each(|name| _ = lab.kubectl(&format!("label node {name} operators=here")).ok());
    lab.edit("deployment/ichor", r#"{"spec":{"template":{"spec":{"nodeSelector":{"operators":"here"}}}}}"#).ok();
    lab.kubectl("rollout status deployment/ichor").ok();
    let before = lab.installs_and_boots();

    let killed = fail_over(&lab, "v1.14.4", "LifecycleUpgrade", |pod, index| {
        kill_process(Pid::from_raw(of_pod(&lab, pod, "pid").trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
        lab.fault(index, "power-off");
    });
    let dead = (1..3).find(|&index| index != machine_of(&lab, &leader(&lab).unwrap())).unwrap();
    assert_eq!(of_pod(&lab, &killed, "pid"), "");
    lab.fault(dead, "power-on");
    await_version(&lab, "v1.14.4");

    // It can still reach the machines.
    let cut_off = fail_over(&lab, "v1.14.5", "Reboot", |_, index| lab.fault(index, "partition"));
    assert!(of_pod(&lab, &cut_off, "log").contains("stopped all work"), "it was still at work when the other began");
    lab.fault(dead, "heal");
    lab.fault(3 - dead, "heal");
    await_version(&lab, "v1.14.5");

    assert_eq!(lab.installs_and_boots_since(&before)[3], (2, 2));
    assert_eq!([lab.count("call", "LifecycleUpgrade"), lab.count("call", "Reboot")], [[0, 0, 0, 2]; 2]);
    assert_eq!((lab.applies(), lab.cordoned()), (vec![1, 1, 1, 3], vec![]));

    await_replicas(&lab, 2);
    lab.kubectl("label node w-2 operators-").ok();
    await_replicas(&lab, 1);
    lab.finish();
}

#[test]
fn the_operator_outlasts_the_absence_of_a_lone_control_plane() {
    let lab = Lab::cluster(0, V1_14);
    let process = lab.pod_files("pid");
    lab.fault(0, "partition");
    lab.wait("the leader to give up", || lab.pod_files("log").contains("stopped all work").then_some(()));
    lab.fault(0, "heal");

    lab.wait("the API", || lab.find("node/cp-1"));
    lab.apply_patch("later", json!({"patch": "machine: {sysctls: {vm.swappiness: '1'}}"})).ok();
    lab.wait_for("talosconfigpatch/later", "Ready");
    assert_eq!((lab.pod_files("pid"), lab.applies()), (process, vec![2]));
    lab.finish();
}
