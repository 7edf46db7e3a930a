//! Upgrades of Talos and Kubernetes by the operator, which runs on the machines that it upgrades.

use serde_json::{Value, json};

use crate::lab::{Lab, ONE_OPERATOR, V1_12, V1_13, V1_14, assert_mentions};

#[test]
fn one_edit_goes_from_talos_1_11_with_kubernetes_1_32_to_1_14_with_1_36_and_only_approval_goes_back() {
    let lab = Lab::start(2, "v1.11.6");
    lab.init(&format!("--preset single --kubernetes-version v1.32.4 {ONE_OPERATOR}"));
    lab.join(1, "w-1", "worker");
    lab.wait_for("taloscluster/demo", "Ready");
    let before = lab.installs_and_boots();

    let versions = json!({"spec": {"talosVersion": V1_14, "kubernetesVersion": "v1.36.3"}});
    lab.edit("taloscluster/demo", &versions.to_string()).ok();
    lab.export("checkout");
    let plan = "plan -f checkout --secrets demo/secrets.yaml";
    let shown = lab.ichor(&format!("{plan} --exit-code"));
    assert_eq!(shown.code, Some(3), "{}", shown.stderr);
    let hops = ["path: Talos v1.12.11 -> ", "-> Kubernetes v1.36.3\n", "(2 reboots): cp-1 | w-1", "with 6 reboots"];
    assert_mentions(&shown.stdout, &hops);
    let foreseen: Value = serde_json::from_str(&lab.ichor(&format!("{plan} -o json")).ok()).unwrap();
    let proposed = lab.wait_for_operation("awaits approval");
    assert_eq!(foreseen["operations"][0]["plan"]["hops"], proposed["status"]["plan"]["hops"]);
    assert_eq!(proposed["status"]["plan"]["hops"].as_array().unwrap().len(), 7);
    assert_mentions(&lab.ichor("status").ok(), &["demo-upgrade-1", "Pending"]);
    lab.ichor("operation approve").fails(1, &["path: ", "nothing was changed"]);
    assert_eq!(lab.installs_and_boots(), before);

    let followed = lab.ichor("operation approve demo-upgrade-1 --yes");
    assert_mentions(&followed.stderr, &["upgrade Talos to v1.13.9", "w-1: ", "waiting for the Kubernetes API"]);
    followed.ok();
    lab.wait_for("taloscluster/demo", "Ready");
    assert_eq!(lab.installs_and_boots_since(&before), [(3, 3); 2]);
    for (index, node) in ["node/cp-1", "node/w-1"].into_iter().enumerate() {
        assert_eq!(lab.booted(index)[before[index].1..], ["v1.12.11", "v1.13.9", V1_14]);
        assert_eq!(lab.get(node)["status"]["nodeInfo"]["kubeletVersion"], "v1.36.3");
    }
    let images =
        |what: &str| lab.kubectl(&format!("--namespace kube-system get {what} --output jsonpath={{..image}}")).ok();
    assert_mentions(&images("daemonset/kube-proxy"), &["kube-proxy:v1.36.3"]);
    let components = ["kube-apiserver:v1.36.3", "kube-controller-manager:v1.36.3", "kube-scheduler:v1.36.3"];
    assert_mentions(&images("pods"), &components);
    assert_eq!(lab.kubectl("get events --field-selector reason=DriftDetected --output name").ok(), "");
    assert_eq!(lab.cordoned(), [""; 0]);
    lab.ichor(&format!("{plan} --exit-code")).ok();

    lab.set_strategy(json!({"start": "automatic"}));
    lab.edit("taloscluster/demo", r#"{"spec":{"talosVersion":"v1.14.2"}}"#).ok();
    let downgrade = lab.wait_for_operation("awaits approval (it downgrades Talos on cp-1, w-1)");
    assert_eq!(downgrade["status"]["run"], Value::Null);
    lab.ichor("operation abort").ok();
    assert_eq!(lab.installs_and_boots_since(&before), [(3, 3); 2]);
    lab.finish();
}

#[test]
fn a_rollout_over_six_machines_heeds_etcd_checks_budgets_holds_and_people() {
    let lab = Lab::start(6, V1_13);
    lab.init(&format!("--preset standard --vip {} {ONE_OPERATOR}", lab.vip()));
    for (index, name) in (1..).zip(["cp-2", "cp-3", "w-1", "w-2", "w-3"]) {
        lab.join(index, name, if index < 3 { "controlplane" } else { "worker" });
    }
    lab.wait_for("taloscluster/demo", "Ready");
    let before = lab.installs_and_boots();
    let check = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "storage", "namespace": "ichor-system",
        "description": "storage", "expr": "object.data.state=='sound'"});
    lab.set_strategy(json!({"maxUnavailable": 2, "healthChecks": [check]}));
    lab.kubectl("create configmap storage --from-literal state=degraded").ok();
    lab.edit("talosmachine/w-3", r#"{"spec":{"upgradeHold":true}}"#).ok();
    lab.run_workload("db", 3, json!({}));
    lab.kubectl("create poddisruptionbudget keep-db --selector app=db --min-available 1").ok();
    lab.kubectl("cordon w-2").ok();

    let started = lab.ichor("upgrade talos v1.13.9 --yes --no-wait");
    assert_mentions(&started.stderr, &["(5 reboots)", "| w-1, w-2\n"]);
    started.ok();
    lab.wait_for_operation(r#"waiting for the health check "storage""#);
    assert_eq!(lab.installs_and_boots(), before);
    lab.edit("configmap/storage", r#"{"data":{"state":"sound"}}"#).ok();

    // w-2 is in the same batch as w-1, so it gets through while that is blocked.
    lab.wait("w-2 to be done", || {
        let run = lab.open_operation()["status"]["run"].take();
        run["done"].as_array()?.contains(&json!("w-2")).then_some(())
    });
    lab.wait_for_operation("may not leave");
    assert_mentions(&lab.ichor("operation describe").ok(), &["Draining", "ichor-system/db-", "keep-db"]);
    assert_eq!(lab.cordoned(), ["w-1", "w-2"]);
    let reboots = lab.journal().into_iter().filter(|line| line["call"] == "Reboot");
    let of_control_planes = reboots.filter(|line| lab.nodes[..3].iter().any(|node| line["address"] == *node));
    assert_eq!(of_control_planes.map(|line| line["leader"].clone()).collect::<Vec<_>>(), [false, false, true]);

    lab.ichor("operation pause").ok();
    lab.wait("the pause to lift the cordon", || (lab.cordoned() == ["w-2"]).then_some(()));
    lab.ichor("operation resume --yes --no-wait").ok();
    lab.wait_for_operation("keep-db");
    assert_eq!(lab.cordoned(), ["w-1", "w-2"]);
    lab.ichor("operation abort --yes").ok();
    assert_eq!(lab.cordoned(), ["w-2"]);
    assert_eq!(lab.installs_and_boots_since(&before), [(1, 1), (1, 1), (1, 1), (0, 0), (1, 1), (0, 0)]);

    lab.wait_for_operation("demo-upgrade-1 was aborted");
    lab.fault(3, "fall-back");
    lab.ichor("operation approve --yes --skip-gate drain").fails(1, &["w-1: ", "Talos fell back", "operation resume"]);
    assert_eq!(lab.booted(3).last().unwrap(), V1_13);
    lab.ichor("operation resume --yes").ok();
    assert_eq!([3, 5].map(|index| lab.booted(index).pop().unwrap()), ["v1.13.9", V1_13]);
    assert_eq!(lab.installs_and_boots_since(&before)[3].0, 2);
    assert_eq!(lab.cordoned(), ["w-2"]);
    assert_mentions(&lab.kubectl("get events --field-selector reason=GateSkipped").ok(), &["drain"]);
    lab.finish();
}

/// Upgrades a worker twice. The operator dies after each call in the first, and before each in the second.
fn killing_the_operator_repeats_no_step(from: &str, to: [&str; 2], calls: &[(&str, &str)]) {
    let lab = Lab::cluster(1, from);
    lab.edit("talosmachine/cp-1", r#"{"spec":{"upgradeHold":true}}"#).ok();
    lab.run_workload("slow", 1, json!({"talos-sim/linger": "true"}));
    let before = lab.installs_and_boots();
    let run = || lab.open_operation()["status"]["run"].take();
    let is_at = |step: &str| run()["nodes"][0]["step"] == step;
    let made = |call: &str| lab.count("call", call)[1];
    let finish = |name: &str, rounds: usize| {
        lab.wait_for(&format!("talosoperation/{name}"), "Ready");
        assert_eq!(lab.installs_and_boots_since(&before), [(0, 0), (rounds, rounds)]);
        assert_eq!(lab.booted(1).last().unwrap(), to[rounds - 1]);
        assert_eq!(lab.cordoned(), [""; 0]);
    };

    let applies = made("ApplyConfiguration");
    let all = || ["ImagePull", "ApplyConfiguration"].into_iter().chain(calls.iter().map(|(call, _)| *call));
    all().for_each(|call| lab.fault(1, &format!("hold-reply {call}")));
    lab.ichor(&format!("upgrade talos {} --yes --no-wait", to[0])).ok();
    lab.kill_operator_when("the pull", || made("ImagePull") > 0);
    lab.kill_operator_when("the drain", || is_at("Draining"));
    lab.edit("deployment/slow", r#"{"spec":{"replicas":0}}"#).ok();
    lab.kubectl("annotate pods --selector app=slow talos-sim/linger-").ok();
    for (call, _) in calls {
        lab.kill_operator_when(call, || made(call) > 0);
    }
    lab.kill_operator_when("the verification", || lab.booted(1).last().unwrap() == to[0]);
    lab.kill_operator_when("the config", || made("ApplyConfiguration") > applies);
    finish("demo-upgrade-1", 1);

    all().for_each(|call| lab.fault(1, &format!("drop-request {call}")));
    lab.ichor(&format!("upgrade talos {} --yes --no-wait", to[1])).ok();
    lab.kill_operator_when("the pull to be lost", || run()["pulls"]["w-1"]["call"]["endedAt"].is_string());
    for (call, deed) in calls.iter().chain([&("ApplyConfiguration", "apply")]) {
        lab.kill_operator_when(&format!("{call} to be lost"), || {
            let call = &run()["nodes"][0]["call"];
            call["deed"] == *deed && call["endedAt"].is_string()
        });
    }
    finish("demo-upgrade-2", 2);

    assert_eq!(calls.iter().map(|(call, _)| made(call)).collect::<Vec<_>>(), vec![2; calls.len()]);
    assert_eq!(made("ApplyConfiguration"), applies + 2);
    lab.wait_for("talosmachine/w-1", "Ready");
    lab.finish();
}

#[test]
fn killing_the_operator_repeats_no_step_of_an_upgrade_on_v1_12() {
    killing_the_operator_repeats_no_step(V1_12, ["v1.12.11", V1_13], &[("Upgrade", "upgrade")]);
}

#[test]
fn killing_the_operator_repeats_no_step_of_an_upgrade_on_v1_13() {
    let calls = [("LifecycleUpgrade", "install"), ("Reboot", "reboot")];
    killing_the_operator_repeats_no_step(V1_13, ["v1.13.9", V1_14], &calls);
}
