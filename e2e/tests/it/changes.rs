//! Patches, drift and approvals on a running cluster.

use serde_json::{Value, json};

use crate::lab::{Lab, PASSWORD, V1_12, V1_14, assert_mentions};

fn sysctl(name: &str) -> Value {
    json!([{"machine": {"sysctls": {name: "1"}}}])
}

fn who_has(lab: &Lab, text: &str) -> Vec<bool> {
    (0..lab.nodes.len()).map(|index| lab.live_config(index).contains(text)).collect()
}

#[test]
fn a_patch_reaches_exactly_its_targets_and_its_deletion_awaits_approval() {
    let lab = Lab::cluster(2, V1_14);
    let document = json!([{"apiVersion": "v1alpha1", "kind": "SysctlConfig", "params": {"by.role": "1"}}]);
    lab.apply_patch("by-role", json!({"layer": "role", "target": {"role": "worker"}, "documents": document})).ok();
    let slot = json!({"labelSelector": {"matchLabels": {"slot": "2"}}});
    lab.apply_patch("by-label", json!({"layer": "selector", "target": slot, "documents": sysctl("by.label")})).ok();
    let login = format!(
        "apiVersion: v1alpha1\nkind: RegistryAuthConfig\nname: r.example.com\nusername: u\npassword: {PASSWORD}\n"
    );
    lab.write("login.yaml", &login);
    lab.kubectl("create secret generic login --from-file login.yaml").ok();
    let from = json!({"secretKeyRef": {"name": "login", "key": "login.yaml"}});
    lab.apply_patch(
        "by-name",
        json!({"layer": "machine", "target": {"machineRef": {"name": "w-1"}}, "patchFrom": from}),
    )
    .ok();
    for patch in ["by-role", "by-label", "by-name"] {
        lab.wait_for(&format!("talosconfigpatch/{patch}"), "Ready");
    }
    assert_eq!(who_has(&lab, "by.role"), [false, true, true]);
    assert_eq!(who_has(&lab, "by.label"), [false, false, true]);
    assert_eq!(who_has(&lab, PASSWORD), [false, true, false]);
    let applies = lab.applies();
    assert_eq!(applies[0], 1);

    lab.kubectl("delete talosconfigpatch by-role").ok();
    for machine in ["w-1", "w-2"] {
        assert_mentions(
            &lab.wait_for(&format!("talosmachine/{machine}"), "ApprovalRequired"),
            &["by-role was deleted"],
        );
    }
    lab.ichor_answering("machine release w-1", "n\n").fails(1, &["by.role", "nothing was changed"]);
    assert_eq!(lab.applies(), applies);

    lab.ichor_answering("machine release w-1", "y\n").ok();
    lab.wait_for("talosmachine/w-1", "Ready");
    assert_eq!(who_has(&lab, "by.role"), [false, false, true]);
    lab.ichor("machine release --all --yes").ok();
    lab.wait_for("talosmachine/w-2", "Ready");
    assert_eq!(who_has(&lab, "by.role"), [false; 3]);

    lab.wait("the lock to be given up", || {
        let lock = lab.kubectl("--namespace kube-system get lease ichor-lock --output jsonpath={.spec.holderIdentity}");
        lock.ok().is_empty().then_some(())
    });
    lab.finish();
}

#[test]
fn a_hotfix_survives_under_warn_and_is_undone_under_correct() {
    let lab = Lab::cluster(2, V1_12);
    let hotfix = json!({"machine": {"sysctls": {"hot.fix": PASSWORD}}});
    lab.talosctl(1, &format!("patch machineconfig --patch {hotfix}")).ok();
    lab.wait_for("talosmachine/w-1", "Drifted");

    lab.apply_patch("unrelated", json!({"documents": sysctl("un.related")})).ok();
    lab.wait("the others to run the patch", || {
        (lab.get("talosconfigpatch/unrelated")["status"]["applied"] == 2).then_some(())
    });
    assert_eq!(who_has(&lab, "un.related"), [true, false, true]);
    assert_eq!(who_has(&lab, "hot.fix"), [false, true, false]);
    let drifted = lab.condition("talosmachine/w-1", "Drifted").unwrap();
    assert_eq!(drifted["status"], "True");
    assert_eq!(drifted["message"], r#"differs from the config last applied at machine.sysctls["hot.fix"]"#);
    assert_mentions(&lab.ichor("machine describe w-1").ok(), &["hot.fix", "DriftDetected"]);

    lab.edit("taloscluster/demo", r#"{"spec":{"driftPolicy":"correct"}}"#).ok();
    lab.wait_for("talosconfigpatch/unrelated", "Ready");
    assert_eq!(who_has(&lab, "hot.fix"), [false; 3]);

    let before = lab.applies()[2];
    lab.talosctl(2, &format!("patch machineconfig --patch {hotfix}")).ok();
    lab.wait("the edit to be undone", || (lab.applies()[2] == before + 2).then_some(()));
    assert_eq!(who_has(&lab, "hot.fix"), [false; 3]);

    lab.fault(2, "power-off");
    lab.wait_for("talosmachine/w-2", "Unreachable");
    assert_eq!(lab.condition("talosmachine/w-2", "Drifted").unwrap()["status"], "False");
    lab.finish();
}

#[test]
fn a_patch_that_breaks_the_kubelet_stops_at_the_first_machine_and_its_fix_heals_it() {
    let lab = Lab::cluster(2, V1_14);
    lab.edit("taloscluster/demo", r#"{"spec":{"upgradeStrategy":{"healthTimeout":"10s"}}}"#).ok();
    let flag = |name: &str| json!({"documents": [{"apiVersion": "v1alpha1", "kind": "KubeletConfig", "extraArgs": {name: "200"}}]});

    lab.apply_patch("more-pods", flag("max-pod")).ok();
    for object in ["talosconfigpatch/more-pods", "talosmachine/w-1", "talosmachine/w-2", "taloscluster/demo"] {
        assert_mentions(&lab.wait_for(object, "RolloutFailed"), &["w-1", "TalosConfigPatch/more-pods"]);
    }
    assert_eq!(lab.applies(), [1, 2, 1]);

    lab.apply_patch("more-pods", flag("max-pods")).ok();
    lab.wait_for("talosconfigpatch/more-pods", "Ready");
    lab.wait_for("taloscluster/demo", "Ready");
    assert_eq!(lab.applies(), [2, 3, 2]);
    lab.finish();
}

#[test]
fn a_disruptive_change_is_proposed_and_not_applied() {
    let lab = Lab::cluster(0, V1_14);
    lab.apply_patch("etcd", json!({"patch": "cluster: {etcd: {extraArgs: {heartbeat-interval: '200'}}}"})).ok();
    assert_mentions(&lab.wait_for("talosmachine/cp-1", "RebootRequired"), &["cluster.etcd.extraArgs"]);
    assert_eq!(lab.condition("talosmachine/cp-1", "RebootRequired").unwrap()["status"], "True");
    assert_eq!(lab.wait_for_operation("awaits approval")["spec"]["type"], "configRollout");
    lab.ichor_answering("machine release cp-1", "n\n").fails(1, &["impact Reboot", "nothing was changed"]);
    assert_eq!(lab.open_operation()["status"]["phase"], "Pending");
    lab.kubectl("delete talosconfigpatch etcd").ok();

    lab.edit("taloscluster/demo", r#"{"spec":{"certSANs":["k8s.example.com"]}}"#).ok();
    lab.wait_for("taloscluster/demo", "APIServerRestartRequired");
    lab.edit("taloscluster/demo", r#"{"spec":{"certSANs":null,"kubernetesVersion":"v1.36.4"}}"#).ok();
    lab.wait_for("taloscluster/demo", "UpgradeRequired");
    assert_eq!(lab.applies(), [1]);
    lab.finish();
}

#[test]
fn a_network_change_is_tried_first_and_undoes_itself_if_it_cuts_the_machine_off() {
    let lab = Lab::cluster(1, V1_12);
    let address = |address: &str| {
        let link = json!({"apiVersion": "v1alpha1", "kind": "LinkConfig", "name": "eth0", "addresses": [{"address": format!("{address}/24")}]});
        json!({"layer": "role", "target": {"role": "worker"}, "documents": [link]})
    };
    lab.apply_patch("static", address(&lab.nodes[1])).ok();
    lab.wait_for("talosconfigpatch/static", "Ready");
    assert_eq!([lab.count("mode", "TRY")[1], lab.count("mode", "NO_REBOOT")[1]], [1, 1]);

    let sound = lab.live_config(1);
    lab.apply_patch("static", address(&lab.vip())).ok();
    assert_mentions(&lab.wait_for("talosconfigpatch/static", "RolloutFailed"), &["w-1 was cut off"]);
    assert_eq!([lab.count("mode", "TRY")[1], lab.count("mode", "NO_REBOOT")[1]], [2, 1]);
    assert_eq!(lab.live_config(1), sound);
    lab.finish();
}
