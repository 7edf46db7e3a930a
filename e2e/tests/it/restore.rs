//! Getting a cluster back.

use std::fs;

use serde_json::json;

use crate::lab::{Lab, PASSWORD, Store, V1_12, V1_14, assert_mentions};

#[test]
fn bundle_and_bucket_bring_back_a_cluster_whose_control_planes_are_destroyed() {
    let lab = Lab::three_and_one(1, V1_14);
    let store = Store::start(&lab);
    lab.kubectl(&format!(
        "create secret generic token --from-literal patch={}",
        json!({"machine": {"sysctls": {"a.b": PASSWORD}}})
    ))
    .ok();
    lab.apply_patch("token", json!({"patchFrom": {"secretKeyRef": {"name": "token", "key": "patch"}}})).ok();
    lab.wait_for("talosconfigpatch/token", "Ready");
    lab.write_data("early");
    let destination = json!({"url": "s3://backups/demo", "endpoint": store.https, "caBundle": lab.read("store-ca.crt"), "credentialsRef": {"name": "store"}});
    lab.apply_backup(json!({"timeZone": "Europe/Berlin", "destination": destination}));
    lab.wait_for("talosetcdbackup/nightly", "Ready");
    let snapshots = Vec::from_iter(lab.journal().into_iter().filter(|line| line["call"] == "EtcdSnapshot"));
    assert_eq!(Vec::from_iter(snapshots.iter().map(|line| &line["leader"])), [false]);
    lab.write_data("late");
    let config = lab.live_config(0);

    lab.fault(2, "replace-machine");
    lab.fault(2, "power-off");
    for index in [0, 1] {
        let address = &lab.nodes[index];
        lab.talosctl(index, &format!("--endpoints {address} reset --graceful=false --reboot --wait=false --system-labels-to-wipe STATE,EPHEMERAL")).ok();
    }
    for address in &lab.nodes[..2] {
        lab.wait("maintenance mode", || {
            lab.run(lab.command("talosctl", &format!("--nodes {address} get disks --insecure")), "")
                .code
                .filter(|code| *code == 0)
        });
    }
    ["objects", "secrets", ".init"]
        .iter()
        .for_each(|folder| fs::remove_dir_all(lab.path("demo").join(folder)).unwrap());

    let [first, second, _, _, new] = &lab.nodes[..] else { unreachable!() };
    let restore = format!(
        "restore --from s3://backups/demo --endpoint-url {} --ca-bundle store-ca.crt --secrets demo/secrets.yaml --kubeconfig nowhere --node {first},{second}",
        store.https
    );
    lab.ichor(&restore).fails(1, &["maintenance mode", "--recover-cluster"]);
    lab.ichor(&format!("{restore},{new} --recover-cluster")).fails(1, &[&format!("--node NAME={new}")]);
    lab.ichor(&format!("{restore},cp-1={new} --recover-cluster")).fails(1, &["would both be cp-1"]);
    let recover = format!("{restore},cp-3={new} --recover-cluster");
    lab.fault(4, "hold-reply ApplyConfiguration");
    let mut killed = lab.spawn_ichor(&format!("{recover} --confirm demo"));
    lab.wait("a config to arrive", || (lab.applies()[4] == 1).then_some(()));
    killed.0.kill().and_then(|()| killed.0.wait()).unwrap();
    assert_mentions(
        &lab.ichor_answering(&recover, "demo\n").ok(),
        &["is restored", "ichor resume", "cp-3 has a new address"],
    );

    assert!(lab.has_data("early") && !lab.has_data("late"));
    assert_eq!(lab.live_config(0), config);
    let applies = lab.applies();
    lab.wait_for("taloscluster/demo", "Restored");
    lab.ichor("resume").ok();
    lab.wait_for("taloscluster/demo", "Ready");
    assert_eq!((lab.applies(), lab.count("call", "ServiceRestart")), (applies, vec![0, 0, 0, 1, 0]));
    lab.ichor("backup now").ok();
    lab.finish_despite(&["quorum-lost"]);
}

#[test]
fn a_restore_in_place_is_killed_at_each_step_and_a_survivor_needs_no_backup() {
    let lab = Lab::three_and_one(0, V1_12);
    lab.write_data("early");
    lab.ichor("backup save --out saved.age").ok();
    lab.write_data("late");
    let [first, second, third, worker] = &lab.nodes[..] else { unreachable!() };
    let restore =
        |more: &str| format!("restore --secrets demo/secrets.yaml --confirm demo --kubeconfig nowhere {more}");
    lab.ichor(&restore(&format!("--from saved.age --node {first},{second}")))
        .fails(1, &[&format!("add --node {third}")]);
    lab.ichor(&restore(&format!("--from saved.age --node {first},{worker}"))).fails(1, &["is a worker"]);

    let whole = restore(&format!("--from saved.age --node {first},{second},{third}"));
    let kill_when = |what: &str, has_happened: &dyn Fn() -> bool| {
        let mut restore = lab.spawn_ichor(&whole);
        lab.wait(what, || has_happened().then_some(()));
        restore.0.kill().and_then(|()| restore.0.wait()).unwrap();
    };
    let kill_at_line = |line: &str| kill_when(line, &|| lab.read("ichor.log").contains(line));
    let kill_in_call = |index: usize, call: &str| {
        let before = lab.count("call", call)[index];
        lab.fault(index, &format!("hold-reply {call}"));
        kill_when(call, &|| lab.count("call", call)[index] > before);
    };
    kill_in_call(0, "Reset");
    // From here on, the copy that was verified is all that it needs.
    fs::remove_file(lab.path("saved.age")).unwrap();
    lab.ichor(&restore(&format!("--from-member {first} --node {first}"))).fails(1, &["is unfinished"]);
    kill_in_call(0, "EtcdRecover");
    kill_in_call(0, "Bootstrap");
    kill_at_line("to hold the operator back");
    kill_in_call(3, "ServiceRestart");
    let ending = lab.ichor(&whole).ok();
    assert_eq!(lab.ichor(&whole).ok(), ending);
    assert_eq!([lab.count("call", "Reset"), lab.count("call", "Bootstrap")], [[1, 1, 1, 0], [2, 0, 0, 0]]);
    assert!(lab.has_data("early") && !lab.has_data("late"));
    assert_eq!(lab.talosctl(0, "etcd members").ok().lines().count(), 4);
    let replaced = ending.lines().find_map(|line| line.strip_prefix("What etcd held before is in ")).unwrap();
    lab.ichor(&format!("backup verify {} --secrets demo/secrets.yaml", replaced.trim_end_matches('.'))).ok();

    let applies = lab.applies();
    lab.apply_patch("tuning", json!({"patch": "machine: {sysctls: {vm.swappiness: 1}}"})).ok();
    lab.wait_for("taloscluster/demo", "Restored");
    lab.ichor("resume").ok();
    assert_mentions(&lab.wait_for("taloscluster/demo", "ApprovalRequired"), &["may be older than it"]);
    assert_eq!(lab.applies(), applies);
    lab.ichor("machine release --all --yes").ok();
    lab.wait_for("talosconfigpatch/tuning", "Ready");

    lab.write_data("latest");
    [1, 2].into_iter().for_each(|index| lab.fault(index, "power-off"));
    let ran = lab.ichor(&restore(&format!("--from-member {first} --node {first}")));
    assert_mentions(&ran.stderr, &["the database of", "left out must be wiped before it runs again"]);
    ran.ok();
    assert!(lab.has_data("early") && lab.has_data("latest"));
    // The two that are off still have the old etcd, as the command has warned.
    lab.finish_despite(&["quorum-lost", "second-bootstrap"]);
}
