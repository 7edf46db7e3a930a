//! Removing, replacing and destroying, with talosctl asked what etcd has left.

use serde_json::json;

use crate::lab::{Lab, ONE_OPERATOR, V1_12, V1_14, assert_mentions};

const DELETABLE: &str = "ichor.dev/allow-delete=true";

fn members(lab: &Lab, index: usize) -> Vec<String> {
    let table = lab.talosctl(index, &format!("--endpoints {} etcd members", lab.nodes[index])).ok();
    let mut names: Vec<_> =
        table.lines().skip(1).map(|row| row.split_whitespace().nth(2).unwrap().to_owned()).collect();
    names.sort();
    names
}

fn replaces_a_healthy_and_a_dead_control_plane(version: &str) {
    let lab = Lab::start(5, version);
    lab.init(&format!("--preset compact-ha --vip {} {ONE_OPERATOR}", lab.vip()));
    (1..=2).for_each(|index| lab.join(index, &format!("cp-{}", index + 1), "controlplane"));
    (3..=4)
        .for_each(|index| drop(lab.ichor(&format!("machine add {} --name cp-{}", lab.nodes[index], index + 1)).ok()));
    lab.wait_for("taloscluster/demo", "Ready");
    lab.ichor("machine remove cp-2 cp-3 --yes").fails(1, &["would leave 1 of 3 control planes"]);
    lab.ichor("machine replace cp-2 --with cp-3 --yes").fails(1, &["replaces nothing"]);

    lab.ichor("machine replace cp-2 --with cp-4 --install-disk /dev/sda --hostname cp-4 --yes").ok();
    assert_eq!(members(&lab, 0), ["cp-1", "cp-3", "cp-4"]);
    assert_mentions(&lab.ichor(&format!("machine inspect {}", lab.nodes[1])).ok(), &["/dev/sda"]);
    let first = |key: &str, value: &str, index: usize| {
        lab.journal().iter().position(|it| it[key] == value && it["address"] == lab.nodes[index]).unwrap()
    };
    assert!(first("event", "install", 3) < first("call", "EtcdLeaveCluster", 1));

    let ready = "object.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')";
    let strategy =
        json!({"spec": {"upgradeStrategy": {"healthChecks": [{"apiVersion": "v1", "kind": "Node", "expr": ready}]}}});
    lab.write("checks.json", &strategy.to_string());
    lab.kubectl("patch taloscluster/demo --type merge --patch-file checks.json").ok();
    lab.fault(2, "power-off");
    lab.wait_for("talosmachine/cp-3", "Unreachable");
    let replace = "machine replace cp-3 --with cp-5 --install-disk /dev/sda --hostname cp-5 --yes";
    lab.ichor(replace).fails(1, &["--force"]);
    lab.ichor(&format!("{replace} --force")).ok();
    assert_eq!(members(&lab, 0), ["cp-1", "cp-4", "cp-5"]);
    assert!(first("call", "EtcdRemoveMemberByID", 0) < first("event", "install", 4));
    lab.wait_for("taloscluster/demo", "Ready");
    assert_eq!(lab.ready_nodes(), ["cp-1", "cp-4", "cp-5"]);
    assert_eq!(lab.count("call", "Reset"), [0, 1, 0, 0, 0]);
    lab.finish();
}

#[test]
fn control_planes_are_replaced_in_the_order_that_etcd_needs_at_v1_12() {
    replaces_a_healthy_and_a_dead_control_plane(V1_12);
}

#[test]
fn control_planes_are_replaced_in_the_order_that_etcd_needs_at_v1_14() {
    replaces_a_healthy_and_a_dead_control_plane(V1_14);
}

#[test]
fn a_deletion_resets_once_however_the_operator_dies_and_never_the_last_control_plane() {
    let lab = Lab::cluster(1, V1_14);
    lab.run_workload("web", 1, json!({}));
    lab.fault(1, "hold-reply Reset");
    for name in ["w-1", "cp-1"] {
        lab.kubectl(&format!("annotate talosmachine {name} {DELETABLE} ichor.dev/reset-on-delete={name}")).ok();
    }
    lab.kubectl("delete talosmachine w-1 --wait=false").ok();
    lab.kill_operator_when("the cordon", || !lab.cordoned().is_empty() || lab.count("call", "Reset")[1] > 0);
    lab.kill_operator_when("the reset", || lab.count("call", "Reset")[1] > 0);
    lab.await_gone("talosmachine/w-1");
    lab.await_gone("node/w-1");

    lab.kubectl("delete talosmachine cp-1 --wait=false").ok();
    lab.wait_for_operation("last control plane");
    assert_eq!(lab.count("call", "Reset"), [0, 1]);
    lab.finish();
}

#[test]
fn deleting_the_cluster_the_definitions_or_the_namespace_resets_no_machine() {
    let lab = Lab::start(2, V1_12);
    lab.init("--preset single");
    let _operator = lab.spawn_ichor("operator --namespace default");
    lab.join(1, "w-1", "worker");
    lab.wait_for("taloscluster/demo", "Ready");
    lab.export("objects");
    let arm = || {
        lab.wait_for("talosmachine/w-1", "Ready");
        lab.wait("the finalizer", || lab.get("talosmachine/w-1")["metadata"].get("finalizers").cloned());
        lab.kubectl(&format!("annotate --overwrite talosmachine w-1 {DELETABLE} ichor.dev/reset-on-delete=w-1")).ok();
    };
    let restore = || {
        lab.ichor("install").ok();
        lab.ichor("apply -f objects --secrets demo/secrets.yaml --yes").ok();
    };
    let delete = |object: &str| {
        lab.kubectl(&format!("annotate --overwrite {object} {DELETABLE}")).ok();
        lab.kubectl(&format!("delete {object} --timeout 200s")).ok();
    };

    arm();
    delete("taloscluster/demo");
    delete("talosmachine/w-1");
    restore();
    arm();
    delete("customresourcedefinition/talosmachines.ichor.dev");
    restore();
    arm();
    delete("namespace/ichor-system");
    assert_eq!(lab.count("call", "Reset"), [0, 0]);
    assert_eq!(lab.ready_nodes(), ["cp-1", "w-1"]);
    lab.finish();
}

#[test]
fn destroy_returns_every_machine_to_maintenance_mode() {
    let lab = Lab::cluster(1, V1_12);
    lab.ichor("destroy --confirm other --yes").fails(1, &["no TalosCluster other"]);
    lab.ichor_answering("destroy --confirm demo", "n\n").fails(1, &["nothing was changed"]);
    lab.ichor("destroy --confirm demo --yes").ok();
    for address in &lab.nodes {
        lab.ichor(&format!("machine inspect {address}")).ok();
    }
    assert_eq!(lab.count("call", "Reset"), [1, 1]);
    assert!(lab.journal().iter().all(|line| line.get("violation").is_none()));
}
