//! Replacing a running cluster's CAs and keys.

use std::fs;

use serde_json::json;

use crate::lab::{Lab, V1_12, V1_14, assert_mentions};

/// The old files are refused by every machine, the new ones work, and they take the old ones' place.
fn switch_to(lab: &Lab, folder: &str) {
    for (index, address) in lab.nodes.iter().enumerate() {
        let version = |talosconfig: &str| {
            lab.talosctl(index, &format!("--talosconfig {talosconfig} --endpoints {address} version"))
        };
        version(&format!("{folder}/talosconfig")).ok();
        version("demo/talosconfig").fails(1, &["certificate"]);
    }
    // Not only does the old client distrust the servers: they refuse it too.
    let mut mixed: serde_json::Value = serde_saphyr::from_str(&lab.read("demo/talosconfig")).unwrap();
    let new: serde_json::Value = serde_saphyr::from_str(&lab.read(&format!("{folder}/talosconfig"))).unwrap();
    mixed["contexts"]["demo"]["ca"] = new["contexts"]["demo"]["ca"].clone();
    lab.write("mixed", &mixed.to_string());
    lab.talosctl(0, "--talosconfig mixed version").fails(1, &[]);
    lab.kubectl("get nodes --insecure-skip-tls-verify").fails(1, &["logged in"]);

    fs::rename(lab.path("demo/secrets.yaml"), lab.path("old.yaml")).unwrap();
    for file in ["secrets.yaml", "talosconfig", "kubeconfig"] {
        fs::copy(lab.path(folder).join(file), lab.path("demo").join(file)).unwrap();
    }
}

#[test]
fn cas_and_keys_are_rotated_with_the_operator_killed_at_each_stage_and_older_backups_stay_readable() {
    let lab = Lab::three_and_one(0, V1_14);
    lab.write_data("early");
    lab.apply_backup(json!({"destination": {"url": format!("file://{}", lab.path("volume").display())}}));
    lab.wait_for("talosetcdbackup/nightly", "Ready");
    let (oldest, before, boots) = (lab.last_backup(), lab.applies(), lab.installs_and_boots());

    lab.fault(3, "partition");
    lab.wait_for("talosmachine/w-1", "Unreachable");
    lab.ichor("rotate ca --yes").fails(1, &["w-1 cannot be read, and would be locked out"]);
    lab.fault(3, "heal");
    lab.wait_for("taloscluster/demo", "Ready");
    lab.ichor("rotate ca").fails(1, &["drop the old CAs", "nothing was changed"]);
    assert!(lab.lacks("secret/demo-secrets-rotation"));
    assert_eq!(lab.applies(), before);

    let stage = |index: usize| lab.applies()[index] - before[index];
    let kill_at = |number: usize| {
        lab.fault(1, "hold-reply ApplyConfiguration");
        lab.wait("the stage", || (stage(1) == number).then_some(()));
        lab.kill_operators();
    };
    lab.ichor("rotate ca --yes --grace 1s --no-wait").ok();
    kill_at(1);
    kill_at(2);
    lab.wait("the handover", || {
        lab.kubectl("--kubeconfig rotated-ca/kubeconfig get talosoperations --output json")
            .stdout
            .contains("WaitingForHandover")
            .then_some(())
    });
    assert_eq!([0, 1, 2, 3].map(stage), [2, 2, 2, 3]);
    assert_ne!(
        lab.kubectl(
            "--kubeconfig rotated-ca/kubeconfig get talosetcdbackup/nightly --output jsonpath={.status.lastSuccess.url}"
        )
        .ok(),
        oldest
    );
    lab.ichor("rotate keys --kubeconfig rotated-ca/kubeconfig --yes").fails(1, &["unfinished: ichor rotate ca"]);
    let mut rotate = lab.spawn_ichor("rotate ca --yes");
    kill_at(3);
    assert!(rotate.0.wait().unwrap().success());
    switch_to(&lab, "rotated-ca");
    assert_mentions(&lab.ichor("rotate ca --yes").ok(), &["To rotate once more"]);
    lab.ichor("rotate keys --yes --out rotated-ca").fails(1, &["nothing was rotated"]);
    lab.wait_for("taloscluster/demo", "Ready");
    assert_eq!(([0, 1, 2, 3].map(stage), lab.installs_and_boots()), ([3, 3, 3, 4], boots));
    assert!(!lab.get("deployment/ichor").to_string().contains("ICHOR_EXTRA_CA"));

    lab.write("reader", &lab.ichor("talosconfig").ok());
    lab.talosctl(3, "--talosconfig reader version").ok();
    lab.talosctl(3, "--talosconfig reader get machineconfig").fails(1, &["not authorized"]);

    let stored = lab.get("secret/early")["metadata"]["resourceVersion"].take();
    let token = lab.kubectl("create token default").ok();
    let whoami = || {
        lab.kubectl(&format!(
            "--kubeconfig /dev/null --server https://{}:6443 --insecure-skip-tls-verify --token {token} auth whoami",
            lab.vip()
        ))
    };
    whoami().ok();
    let mut rotate = lab.spawn_ichor("rotate keys --yes --grace 5s");
    lab.wait_for_operation("waiting until");
    // A real kubelet renews the operator's token within the usual grace.
    lab.kill_operators();
    assert!(rotate.0.wait().unwrap().success());
    whoami().fails(1, &["Unauthorized"]);
    assert_ne!(lab.get("secret/early")["metadata"]["resourceVersion"], stored, "it was not encrypted anew");
    lab.wait_for("taloscluster/demo", "Ready");
    lab.ichor("backup now").ok();
    lab.ichor("backup verify volume --secrets demo/secrets.yaml").fails(1, &["newer than the bundle"]);
    lab.ichor("backup verify volume --secrets rotated-keys/secrets.yaml").ok();

    let restore = format!("restore --from {oldest} --confirm demo --node {}", lab.nodes[..3].join(","));
    lab.ichor(&format!("{restore} --secrets old.yaml")).fails(1, &["CAs have been rotated"]);
    lab.ichor(&format!("{restore} --secrets demo/secrets.yaml")).fails(1, &["has newer keys"]);
    lab.ichor(&format!("{restore} --secrets rotated-keys/secrets.yaml")).ok();
    assert!(lab.has_data("early"));
    lab.wait_for("taloscluster/demo", "Restored");
    lab.ichor("resume").ok();
    lab.wait_for("taloscluster/demo", "Ready");
    assert_eq!([0, 1, 2, 3].map(stage), [6, 6, 6, 4]);
    lab.finish_despite(&["quorum-lost"]);
}

#[test]
fn files_alone_rotate_the_cas_of_a_cluster_with_legacy_configs() {
    const FILES: &str = "-f checkout --secrets demo/secrets.yaml";
    let lab = Lab::start(2, V1_12);
    lab.init("--preset single");
    lab.join(1, "w-1", "worker");
    lab.set_strategy(json!({"soak": "1s"}));
    lab.export("checkout");
    lab.ichor(&format!("apply --direct --yes {FILES}")).ok();

    lab.ichor(&format!("rotate keys --yes {FILES}")).fails(1, &["1.14"]);
    assert!(!lab.path("rotated-keys").exists());
    lab.ichor(&format!("rotate ca --yes --grace 0s {FILES}")).ok();
    switch_to(&lab, "rotated-ca");
    fs::remove_file(lab.path("demo/secrets/secret-demo-secrets-rotation.yaml")).unwrap();
    lab.ichor(&format!("plan --exit-code {FILES}")).ok();
    lab.run(
        lab.command(
            "talosctl",
            "gen config demo https://192.0.2.1:6443 --with-secrets demo/secrets.yaml --output generated",
        ),
        "",
    )
    .ok();

    let _operator = lab.spawn_ichor("operator");
    lab.wait_for("taloscluster/demo", "Ready");
    assert_eq!(lab.applies(), [4, 5]);
    lab.finish();
}
