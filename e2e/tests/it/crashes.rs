//! The process dies between a call and its reply.

use serde_json::json;

use crate::lab::{Lab, ONE_OPERATOR, V1_12, V1_14};

fn killing_the_operator_loses_and_repeats_nothing(talos_version: &str) {
    let lab = Lab::start(2, talos_version);
    lab.init(&format!("--preset single {ONE_OPERATOR}"));
    lab.edit("taloscluster/demo", r#"{"spec":{"upgradeStrategy":{"soak":"1s"}}}"#).ok();

    lab.fault(1, "slow-boot 5");
    lab.fault(1, "hold-reply ApplyConfiguration");
    lab.join(1, "w-1", "worker");
    lab.wait("the first config to arrive", || (lab.applies()[1] == 1).then_some(()));
    lab.kill_operator();
    lab.wait_for("taloscluster/demo", "Ready");

    // On the control plane that the operator itself runs on, and whose connection therefore stays open.
    lab.fault(0, "hold-reply ApplyConfiguration");
    lab.fault(1, "drop-reply ApplyConfiguration");
    lab.apply_patch("tuning", json!({"patch": "machine: {sysctls: {vm.swappiness: 1}}"})).ok();
    lab.wait("the patch to arrive", || (lab.applies()[0] == 2).then_some(()));
    lab.kill_operator();
    lab.wait_for("talosconfigpatch/tuning", "Ready");

    assert!(lab.live_config(0).contains("vm.swappiness") && lab.live_config(1).contains("vm.swappiness"));
    assert_eq!((lab.applies(), lab.count("event", "install")), (vec![2, 2], vec![1, 1]));
    let log = lab.pod_files("log");
    assert_eq!((log.matches("leading").count(), log.matches("DriftDetected").count()), (3, 0));
    lab.finish();
}

#[test]
fn killing_the_operator_loses_and_repeats_nothing_on_v1_14() {
    killing_the_operator_loses_and_repeats_nothing(V1_14);
}

#[test]
fn killing_the_operator_loses_and_repeats_nothing_on_v1_12() {
    killing_the_operator_loses_and_repeats_nothing(V1_12);
}

#[test]
fn init_resumes_after_being_killed_in_each_phase() {
    let lab = Lab::start(1, V1_14);
    let args = lab.init_args(&format!("--preset single {ONE_OPERATOR}"));
    let kill_when = |what: &str, has_happened: &dyn Fn() -> bool| {
        let mut init = lab.spawn_ichor(&args);
        lab.wait(what, || has_happened().then_some(()));
        init.0.kill().unwrap();
    };

    lab.fault(0, "hold-reply ApplyConfiguration");
    lab.fault(0, "hold-reply Bootstrap");
    kill_when("the bundle to be saved", &|| lab.path("demo/secrets.yaml").exists());
    let bundle = lab.read("demo/secrets.yaml");
    kill_when("the config to arrive", &|| lab.applies() == [1]);
    lab.ichor(&format!("{args} --cert-san other.example.com")).fails(1, &["another cluster certSANs"]);
    kill_when("the bootstrap to arrive", &|| lab.count("call", "Bootstrap") == [1]);
    kill_when("the handover to begin", &|| lab.read("ichor.log").contains("installing Ichor's API"));
    kill_when("the handover to end", &|| lab.read("ichor.log").contains("waiting for the operator"));
    lab.ichor(&args).ok();
    lab.ichor(&args).ok();

    lab.wait_for("taloscluster/demo", "Ready");
    assert_eq!(lab.read("demo/secrets.yaml"), bundle);
    assert_eq!([lab.applies(), lab.count("event", "install"), lab.count("call", "Bootstrap")], [[1]; 3]);
    lab.finish();
}

#[test]
fn a_standby_operator_does_nothing_until_the_leader_hands_over() {
    let lab = Lab::start(2, V1_14);
    lab.init("--preset single");
    let first = lab.spawn_ichor("operator --identity first");
    lab.wait_for("taloscluster/demo", "Ready");
    let second = lab.spawn_ichor("operator --identity second");
    lab.wait("the second to stand by", || {
        lab.read("ichor.log").contains("standing by: first is the leader").then_some(())
    });
    assert_eq!(lab.read("ichor.log").matches("leading").count(), 1);

    drop(first);
    assert_ne!(lab.get("lease/ichor-operator")["spec"]["holderIdentity"], "first");
    lab.join(1, "w-1", "worker");
    lab.wait_for("talosmachine/w-1", "Ready");
    drop(second);
    lab.finish();
}
