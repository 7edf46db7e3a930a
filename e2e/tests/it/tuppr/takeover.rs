//! Installing where tuppr is.

use serde_json::{Value, json};

use super::stage::{GENERIC, PREFIX, Stage};
use crate::lab::{V1_12, assert_mentions};

const PLAN: &str = "talosupgrade/os";

/// An object as tuppr leaves it.
fn store(stage: &Stage, name: &str, spec: Value, status: Value) {
    let mut object = Stage::upgrade(name, spec);
    object["metadata"]["finalizers"] = json!([format!("{PREFIX}/talos-finalizer")]);
    stage.apply(&object.to_string()).ok();
    stage
        .kubectl(&format!(
            "patch talosupgrade/{name} --subresource status --type merge --patch {}",
            json!({"status": status})
        ))
        .ok();
}

#[test]
fn ichor_waits_for_tuppr_to_stop_reboots_nothing_and_then_upgrades_an_old_worker_that_joins() {
    let stage = Stage::start(V1_12, "1.34.1", &["cp-1", "w-1", "spare"].map(|name| (name, GENERIC)));
    stage.wait("Talos to define its ServiceAccount", || stage.find("crd/serviceaccounts.talos.dev"));
    stage
        .ichor("install --enable upgrades --namespace elsewhere")
        .fails(1, &["elsewhere in allowedKubernetesNamespaces"]);
    assert!(stage.lacks(&format!("crd/talosupgrades.{PREFIX}")));
    let printed = stage.ichor("install --enable upgrades --talosconfig demo/talosconfig --print").ok();
    assert!(
        printed.contains("talosupgrades") && !printed.contains("kind: Secret") && !printed.contains("talosclusters")
    );

    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        json!({"name": "v1alpha1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("talosupgrades.{PREFIX}")},
        "spec": {
            "group": PREFIX,
            "scope": "Cluster",
            "names": {"kind": "TalosUpgrade", "plural": "talosupgrades"},
            "versions": [version],
        },
    });
    stage.apply_strictly(&definition.to_string());
    stage.kubectl(&format!("wait crd/talosupgrades.{PREFIX} --for condition=Established")).ok();
    let spec = json!({"talos": {"version": V1_12}, "policy": {"timeout": "30m0s"}, "talosctl": {"image": {}}});
    let (started, completed) = ("2026-04-01T10:00:00Z", "2026-04-01T10:20:00Z");
    let past = json!({"toVersion": V1_12, "phase": "Completed", "startedAt": started, "completedAt": completed});
    let nodes = ["cp-1", "w-1"];
    let done = json!({
        "phase": "Completed", "message": "done", "observedGeneration": 1, "completedNodes": nodes, "history": [past],
    });
    store(&stage, "os", spec.clone(), done.clone());
    store(&stage, "midway", spec, json!({"phase": "Rebooting", "observedGeneration": 1, "currentNodes": ["w-1"]}));
    store(&stage, "garbled", json!({"talos": {"version": V1_12}, "parallelism": "many"}), json!({}));
    stage.kubectl(&format!("label node/w-1 {PREFIX}/upgrading=true")).ok();
    stage.kubectl(&format!("taint node w-1 {PREFIX}/outdated:PreferNoSchedule")).ok();
    stage.kubectl("create namespace ichor-system").ok();
    stage.run_pod("tuppr", "w-1", json!({"app.kubernetes.io/name": "tuppr"}));
    let uid = stage.get(PLAN)["metadata"]["uid"].clone();

    stage.install();
    let waiting = stage.wait("Ichor to say why it waits", || {
        Some(stage.find("talosupgrade/midway")?["status"].clone())
            .filter(|it| it["conditions"][0]["type"] == "TakenOver")
    });
    assert_mentions(waiting["conditions"][0]["message"].as_str().unwrap(), &["pod ichor-system/tuppr"]);
    assert_eq!(waiting["phase"], "Rebooting");

    stage.kubectl("delete pod/tuppr").ok();
    stage.await_state("talosupgrade/midway", "Completed", "");
    assert_eq!(stage.await_state(PLAN, "Completed", "done")["history"], done["history"]);
    assert_eq!((&stage.get(PLAN)["metadata"]["uid"], stage.installs().len()), (&uid, 0));
    stage.assert_unmarked();
    assert_mentions(stage.get("talosupgrade/garbled")["status"]["message"].as_str().unwrap(), &["spec.parallelism"]);
    stage.kubectl("delete talosupgrade/midway talosupgrade/garbled").ok();

    refuses_what_tuppr_refuses(&stage);
    does_nothing_that_it_cannot_record(&stage);

    stage.configure("spare", &format!("{GENERIC}:v1.11.5"));
    stage.await_event("UpgradeReopened");
    let status = stage.await_state(PLAN, "Completed", V1_12);
    assert_eq!((&status["completionCycles"], &status["completedCount"]), (&json!(1), &json!(3)));
    assert_eq!(stage.upgraded_to(V1_12), ["spare"]);
    stage.finish();
}

/// As when tuppr's chart puts its own definition back.
fn does_nothing_that_it_cannot_record(stage: &Stage) {
    let status = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties";
    let removals = ["run", "queuedAt"].map(|field| json!({"op": "remove", "path": format!("{status}/{field}")}));
    stage.kubectl(&format!("patch crd/talosupgrades.{PREFIX} --type json --patch {}", json!(removals))).ok();
    let probe = format!(
        "patch {PLAN} --subresource status --dry-run=server --type merge --patch {}",
        json!({"status": {"run": {}}})
    );
    stage.wait("the run to be pruned", || stage.kubectl(&probe).stderr.contains("unknown field").then_some(()));

    stage.apply_strictly(&Stage::upgrade("forgetful", json!({"talos": {"version": "v1.12.7"}})).to_string());
    stage.await_state("talosupgrade/forgetful", "PrePulling", "");
    stage
        .wait("the reason", || (stage.pod_files("log").matches("the CRD has no status.run").count() > 2).then_some(()));
    assert_eq!(stage.count("call", "ImagePull"), [0; 3]);
    stage.kubectl("delete talosupgrade/forgetful").ok();
    stage.install();
}

fn refuses_what_tuppr_refuses(stage: &Stage) {
    let check = |more: Value| {
        let mut check = json!({"apiVersion": "v1", "kind": "Node", "expr": "true"});
        check.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        json!([check])
    };
    let window = |duration: &str| json!({"windows": [{"start": "0 2 * * 0", "duration": duration}]});
    let hook = json!({"name": "twice", "image": "registry.example.com/hook:1"});
    for (field, value, words) in [
        ("talos", Value::Null, "spec.talos.version is required"),
        ("talos", json!({"version": "1.12.6"}), "spec.talos.version"),
        ("parallelism", json!(0), "spec.parallelism"),
        ("healthChecks", check(json!({"expr": ""})), "expr"),
        ("healthChecks", check(json!({"timeout": "0s"})), "above zero"),
        ("healthChecks", check(json!({"name": "a", "labelSelector": {}})), "not both"),
        (
            "healthChecks",
            check(json!({"labelSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}})),
            "operator",
        ),
        ("maintenance", window("0m"), "at most 168h"),
        ("maintenance", window("168h1s"), "at most 168h"),
        ("hooks", json!({"post": [hook, hook]}), "same name"),
        ("talosctl", json!({"image": {"repository": "", "tag": "v1"}}), "needs a repository"),
    ] {
        let mut object = Stage::upgrade("refused", json!({"talos": {"version": V1_12}}));
        object["spec"][field] = value;
        stage
            .run(stage.command("kubectl", "create --dry-run=server --filename -"), &object.to_string())
            .fails(1, &[words]);
    }
}
