//! Reboots, restarts, config rollouts and shutdowns, with the operator and without.

use serde_json::{Value, json};

use crate::lab::{IMAGE, Lab, V1_13, V1_14, assert_mentions};

#[test]
fn a_lone_machine_is_upgraded_reconfigured_and_rebooted_by_the_operator_that_it_runs() {
    let lab = Lab::cluster(0, V1_13);
    let before = lab.installs_and_boots();
    let spec = || lab.get("taloscluster/demo")["spec"].take();
    let original = spec();

    lab.ichor("upgrade kubernetes v1.30.5 --yes").fails(1, &["Kubernetes v1.30.5", "the spec has been put back"]);
    let declined = lab.ichor_answering(&format!("upgrade talos {V1_14}"), "n\n");
    declined.fails(1, &["(1 reboot): cp-1", "nothing was changed; the spec has been put back"]);
    assert_eq!((spec(), lab.installs_and_boots()), (original, before.clone()));

    assert_mentions(&lab.ichor(&format!("upgrade talos {V1_13}")).ok(), &["no upgrade is called for"]);

    let schematic = "ab".repeat(32);
    lab.ichor_answering(&format!("upgrade talos {V1_14} --schematic {schematic}"), "y\n").ok();
    assert_eq!(lab.installs_and_boots_since(&before), [(1, 1)]);
    assert_mentions(&lab.live_config(0), &[&format!("metal-installer/{schematic}:{V1_14}")]);

    lab.apply_patch("etcd", json!({"patch": "cluster: {etcd: {extraArgs: {heartbeat-interval: '200'}}}"})).ok();
    lab.wait_for_operation("awaits approval");
    lab.ichor("operation approve --yes").ok();
    assert_mentions(&lab.live_config(0), &["heartbeat-interval"]);
    assert_eq!(lab.installs_and_boots_since(&before), [(1, 2)]);

    lab.ichor("suspend").ok();
    lab.set_strategy(json!({"start": "automatic"}));
    lab.edit("taloscluster/demo", r#"{"spec":{"certSANs":["k8s.example.com"]}}"#).ok();
    lab.wait_for_operation("awaits approval");
    assert!(!lab.live_config(0).contains("k8s.example.com"));
    lab.ichor("resume").fails(1, &["may go on", "configRollout", "nothing was changed"]);
    lab.ichor("resume --yes").ok();
    lab.wait_for("taloscluster/demo", "Ready");
    assert_mentions(&lab.live_config(0), &["k8s.example.com"]);
    let generation = || lab.get("taloscluster/demo")["metadata"]["generation"].take();
    let unedited = generation();
    lab.ichor("upgrade talos v1.14.4").fails(1, &["begins with this edit", "nothing was changed"]);
    assert_eq!(generation(), unedited);

    lab.ichor("machine restart cp-1 --service etcd --yes").fails(1, &["restarts only kubelet"]);
    lab.ichor("machine restart cp-1 --service kubelet --yes").ok();
    assert_eq!((lab.count("call", "ServiceRestart"), lab.installs_and_boots_since(&before)), (vec![1], vec![(1, 2)]));

    lab.ichor("machine reboot cp-1").fails(1, &["1 reboot", "nothing was changed"]);
    assert_eq!(lab.open_operation(), Value::Null);
    lab.ichor("machine reboot cp-1 --yes").ok();
    let all: Vec<Value> = serde_json::from_str(&lab.ichor("operation list -o json").ok()).unwrap();
    let mut reboot = all.into_iter().find(|it| it["spec"]["type"] == "reboot").unwrap();
    let (name, approval) = (reboot["metadata"]["name"].take(), reboot["metadata"]["annotations"].take());
    assert!(approval["ichor.dev/approve"].is_string());
    lab.kubectl(&format!("delete talosoperation {}", name.as_str().unwrap())).ok();
    (reboot["metadata"], reboot["status"]) = (json!({"name": name, "annotations": approval}), json!({}));
    lab.apply(&reboot.to_string()).ok();
    lab.wait_for_operation("approves another plan");
    assert_eq!(lab.installs_and_boots_since(&before), [(1, 3)]);
    lab.finish();
}

#[test]
fn files_alone_upgrade_and_reboot_a_cluster_and_its_operator_shuts_it_down() {
    const FILES: &str = "-f checkout --secrets demo/secrets.yaml";
    let lab = Lab::start(4, V1_13);
    lab.init(&format!("--preset compact-ha --vip {}", lab.vip()));
    lab.ichor("machine reboot cp-1 --yes").fails(1, &["no operator is running"]);
    for (index, name, role) in [(1, "cp-2", "controlplane"), (2, "cp-3", "controlplane"), (3, "w-1", "worker")] {
        lab.join(index, name, role);
    }
    let want = |version: &str| {
        lab.edit("taloscluster/demo", &json!({"spec": {"talosVersion": version}}).to_string()).ok();
        lab.export("checkout");
    };
    let apply = |flags: &str| lab.ichor(&format!("apply --direct {flags} {FILES}"));
    want(V1_13);
    apply("--yes").ok();
    assert_eq!(lab.read("demo/.ichor/.gitignore"), "*\n");
    let before = lab.installs_and_boots();

    want(V1_14);
    apply("").fails(1, &[&format!("upgrade Talos to {V1_14} (4 reboots)"), "nothing was changed"]);
    lab.fault(3, "fail-install");
    apply("--yes").fails(1, &["failed: w-1: ", "run the command again"]);
    assert_eq!(lab.installs_and_boots_since(&before), [(1, 1), (1, 1), (1, 1), (1, 0)]);
    apply("--yes").ok();
    assert_eq!(lab.installs_and_boots_since(&before), [(1, 1), (1, 1), (1, 1), (2, 1)]);
    lab.ichor(&format!("plan --exit-code {FILES}")).ok();

    // A downgrade takes its hash. This one then waits for its image, until it is called off.
    want("v1.14.2");
    let refused = apply("--yes");
    let hash = refused.stderr.rsplit(' ').next().unwrap().trim().to_owned();
    refused.fails(1, &["it downgrades Talos", "add --approve"]);
    (0..4).for_each(|index| lab.fault(index, "unpublish v1.14.2"));
    let approved = lab.spawn_ichor(&format!("apply --direct --yes --approve {hash} {FILES}"));
    lab.wait("the image to be missed", || lab.read("ichor.log").contains("finds no such image").then_some(()));
    approved.interrupt();
    assert_mentions(&lab.read("ichor.log"), &["interrupted", "again to resume", "--abort"]);
    apply("--abort --yes").ok();
    want(V1_14);

    lab.ichor(&format!("machine shutdown cp-3 --yes {FILES}")).ok();
    let refused = lab.spawn_ichor(&format!("machine reboot cp-2 --yes {FILES}"));
    lab.wait("the quorum guard", || lab.read("ichor.log").contains("cp-2 may not go down").then_some(()));
    refused.interrupt();
    lab.fault(2, "power-on");
    lab.ichor(&format!("machine reboot cp-2 --yes {FILES}")).ok();
    let [first, second, third] = [0, 1, 2].map(|index| &lab.nodes[index]);
    let bare = format!("machine reboot --yes --secrets demo/secrets.yaml --node {first} --control-plane {second}");
    let refused = lab.spawn_ichor(&bare);
    lab.wait("the guard again", || lab.read("ichor.log").contains(&format!("{first} may not go down")).then_some(()));
    refused.interrupt();
    lab.ichor(&format!("{bare} --control-plane {third}")).ok();
    assert_eq!(lab.installs_and_boots_since(&before), [(1, 2), (1, 2), (1, 2), (2, 1)]);
    assert_eq!(lab.cordoned(), [""; 0]);

    [1, 2].into_iter().for_each(|index| lab.fault(index, "power-off"));
    let blind = lab.ichor(&format!("machine reboot w-1 --yes {FILES}"));
    assert_mentions(&blind.stderr, &["Kubernetes API does not answer", "it skips: drain"]);
    blind.ok();
    assert_eq!(lab.installs_and_boots_since(&before)[3], (2, 2));
    [1, 2].into_iter().for_each(|index| lab.fault(index, "power-on"));
    lab.wait("the API to be back", || lab.kubectl("get nodes").code.filter(|code| *code == 0));

    lab.ichor(&format!("install --image {IMAGE}")).ok();
    lab.wait_for("taloscluster/demo", "Ready");
    lab.ichor("shutdown --confirm other --yes").fails(1, &["no TalosCluster other"]);
    assert_mentions(&lab.ichor("shutdown --confirm demo --yes").ok(), &["the shutdown is done"]);
    assert_eq!(lab.count("call", "Shutdown"), [1, 1, 2, 1]);
    let journal = lab.journal();
    let worker_off = journal.iter().position(|it| it["call"] == "Shutdown" && it["address"] == lab.nodes[3]).unwrap();
    assert_eq!(journal[worker_off..].iter().filter(|line| line["call"] == "Shutdown").count(), 4);
    assert!(journal[..worker_off].iter().all(|line| line.get("violation").is_none()));

    (0..4).for_each(|index| lab.fault(index, "power-on"));
    lab.wait_for("taloscluster/demo", "Ready");
    lab.wait("the shutdown to record its end", || lab.open_operation().is_null().then_some(()));
    assert_eq!((lab.count("call", "Shutdown"), lab.cordoned()), (vec![1, 1, 2, 1], vec![]));
    lab.finish_despite(&["quorum-lost"]);
}
