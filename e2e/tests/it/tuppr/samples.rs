//! The sample manifests that need no clock, with the operator as a pod.

use serde_json::{Value, json};

use super::stage::{GENERIC, PREFIX, Stage};
use crate::lab::{assert_mentions, http_get, sample};

const SCHEMATIC: &str = "1111111111111111111111111111111111111111111111111111111111111111";
const EMPTY_SCHEMATIC: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";

#[test]
fn each_node_keeps_its_flavour_from_the_legacy_call_through_hooks_to_a_custom_build_of_1_14() {
    let hcloud = format!("factory.talos.dev/hcloud-installer/{SCHEMATIC}");
    let stage = Stage::start("v1.12.4", "1.34.1", &[("cp-1", GENERIC), ("w-1", &hcloud)]);
    stage.install();
    let images = |from: usize| stage.installs()[from..].iter().map(|call| call["image"].clone()).collect::<Vec<_>>();

    stage.run_pod("app", "w-1", json!({}));
    stage.apply_strictly(&sample("talosupgrade-0.1-minimal"));
    let status = stage.await_state("talosupgrade/os", "Completed", "");
    assert_eq!(images(0), [format!("{GENERIC}:v1.12.6"), format!("{hcloud}:v1.12.6")]);
    assert!(stage.installs().iter().all(|call| call["mode"] == "POWERCYCLE"));
    assert_eq!((&status["history"][0]["completedNodes"], stage.lacks("pod/app")), (&json!(["cp-1", "w-1"]), true));
    assert_mentions(&stage.live_config(1), &[&format!("{hcloud}:v1.12.6")]);
    assert_mentions(&stage.kubectl("get talosupgrades --output wide").ok(), &["Completed   True    Completed", " 2 "]);

    stage.kubectl("delete talosupgrade/os").ok();
    stage.apply_strictly(&sample("talosupgrade-0.1-minimal"));
    assert_eq!(stage.await_state("talosupgrade/os", "Completed", "")["history"], Value::Null);
    assert_eq!(stage.installs().len(), 2);

    // Ceph is unwell from the first node on, as it is after the pre-hook, and the second node is upgraded even so.
    let alertmanager = stage.alertmanager();
    if let Some((_, address)) = &alertmanager {
        stage.kubectl(&format!("set env deployment/ichor ALERTMANAGER_ADDRESS=http://{address}")).ok();
        stage.kubectl("rollout status deployment/ichor").ok();
        stage.metrics();
    }
    stage.kubectl("create serviceaccount storage-hooks").ok();
    stage.define("ceph.rook.io/v1", "CephCluster");
    stage.set_ceph_health("default", "HEALTH_WARN");
    stage.guard("cp-1");
    stage.apply_strictly(&sample("talosupgrade-0.5-hooks-silences"));
    let status = stage.await_state("talosupgrade/with-hooks", "HealthChecking", "CephCluster");
    assert_eq!((status["prePulledNodes"].as_array().unwrap().len(), &status["preHookIndex"]), (2, &Value::Null));
    stage.set_ceph_health("default", "HEALTH_OK");
    assert_eq!(stage.await_state("talosupgrade/with-hooks", "Draining", "guard")["preHookIndex"], 1);
    stage.set_ceph_health("default", "HEALTH_WARN");
    match &alertmanager {
        Some((_, address)) => {
            let silences = http_get(address, "/api/v2/silences").unwrap();
            assert_mentions(&silences, &["tuppr/with-hooks", "Ceph(Mon|OSD).*", "KubeNodeNotReady"]);
            assert_eq!(stage.get("talosupgrade/with-hooks")["status"]["alertSilenceIDs"].as_array().unwrap().len(), 2);
        }
        None => stage.await_event("SilencesNotConfigured"),
    }
    stage.kubectl("delete poddisruptionbudget/guard").ok();
    assert_eq!(stage.await_state("talosupgrade/with-hooks", "Completed", "")["postHookIndex"], 1);
    assert_eq!(images(2), [format!("{GENERIC}:v1.13.9"), format!("{hcloud}:v1.13.9")]);

    stage.define("kopiur.home-operations.com/v1alpha1", "Restore");
    stage.apply("apiVersion: kopiur.home-operations.com/v1alpha1\nkind: Restore\nmetadata: {name: new}\n").ok();
    stage.apply_strictly(&sample("talosupgrade-0.5-later-fields"));
    stage.await_state("talosupgrade/custom-kernel", "Completed", "");
    let plain = format!("factory.talos.dev/metal-installer/{EMPTY_SCHEMATIC}:v1.14.1-lab.3");
    assert_eq!(images(4), [plain, format!("{hcloud}:v1.14.1-lab.3")]);

    // The objects for the earlier releases are still there, and take no node back.
    stage.await_state("talosupgrade/os", "Completed", "");
    assert_eq!(stage.count("event", "boot"), [5, 5]);
    stage.finish();
}

#[test]
fn two_plans_never_run_together_and_control_planes_go_singly_whatever_the_parallelism() {
    let stage =
        Stage::start("v1.13.5", "1.35.1", &["cp-1", "cp-2", "cp-3", "w-1", "gpu-1"].map(|name| (name, GENERIC)));
    stage.install();
    stage.define("longhorn.io/v1beta2", "Volume");
    stage.define("volsync.backube/v1alpha1", "ReplicationSource");
    stage.run_pod("undisturbed", "cp-2", json!({}));
    stage.fault(stage.index("cp-3"), "unpublish v1.13.9");

    stage.apply_strictly(&sample("talosupgrade-0.5-two-plans"));
    stage.await_state("talosupgrade/workers", "Suspended", "");
    stage.await_state("talosupgrade/control-plane", "WaitingForImage", "cp-3");
    stage.kubectl(&format!("annotate talosupgrade/workers {PREFIX}/suspend-")).ok();
    stage.await_state("talosupgrade/workers", "WaitingForOtherUpgrade", "TalosUpgrade/control-plane");
    stage.apply_strictly(&sample("kubernetesupgrade-0.5-mirror"));
    stage.await_state("kubernetesupgrade/k8s", "WaitingForOtherUpgrade", "TalosUpgrade/control-plane");
    stage.fault(stage.index("cp-3"), "publish v1.13.9");

    stage.await_state("talosupgrade/workers", "HealthChecking", "StatefulSet");
    assert_eq!(stage.get("talosupgrade/control-plane")["status"]["phase"], "Completed");
    assert!(stage.find("pod/undisturbed").is_some());
    let workload = |kind: &str, namespace: &str, labels: Value| {
        let pod = json!({"containers": [{"name": "main", "image": "registry.example.com/app:1"}]});
        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        let spec = json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": template});
        let metadata = json!({"name": "needed", "namespace": namespace, "labels": labels});
        stage.apply_strictly(
            &json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec}).to_string(),
        );
    };
    workload("StatefulSet", "default", json!({"example.com/tier": "essential"}));
    stage.await_state("kubernetesupgrade/k8s", "HealthChecking", "Deployment");
    let phase = r#"tuppr_kubernetes_upgrade_phase{name="k8s",phase="HealthChecking"} 1"#;
    stage.wait("the phase to be exported", || stage.metrics().contains(phase).then_some(()));
    let mut order = stage.upgraded_to("v1.13.9");
    assert_eq!(order.pop().unwrap(), "w-1");
    order.sort();
    assert_eq!(order, ["cp-1", "cp-2", "cp-3"]);

    workload("Deployment", "kube-system", json!({"k8s-app": "kube-dns"}));
    let status = stage.await_state("kubernetesupgrade/k8s", "Completed", "");
    assert_eq!(
        (&status["currentVersion"], &status["history"][0]["fromVersion"]),
        (&json!("v1.36.2"), &json!("v1.35.1"))
    );
    let image = |component: &str| format!("registry.example.com:5000/k8s/{component}:v1.36.2");
    let images = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet"].map(image);
    assert_mentions(&stage.live_config(stage.index("cp-3")), &images.each_ref().map(String::as_str));
    assert_mentions(&stage.live_config(stage.index("gpu-1")), &[&image("kubelet")]);

    stage.edit("talosupgrade/control-plane", r#"{"spec":{"parallelism":3,"talos":{"version":"v1.13.10"}}}"#).ok();
    stage.await_state("talosupgrade/control-plane", "Completed", "v1.13.10");
    let is_step = |line: &Value| line["call"] == "LifecycleUpgrade" || line["event"] == "boot";
    let steps: Vec<_> = stage.journal().into_iter().filter(is_step).collect();
    for node in steps[steps.len() - 6..].chunks(2) {
        assert_eq!((&node[0]["address"], &node[1]["version"]), (&node[1]["address"], &json!("v1.13.10")));
    }
    stage.finish();
}
