//! What the real API server refuses. No operator runs here, so none of these addresses is dialled.

use serde_json::{Value, json};

use crate::lab::{IMAGE, Lab, Ran, V1_14, assert_mentions};

fn create(lab: &Lab, kind: &str, spec: Value) -> Ran {
    let object = json!({"apiVersion": "ichor.dev/v1alpha1", "kind": kind, "metadata": {"name": "other"}, "spec": spec});
    lab.run(lab.command("kubectl", "--namespace default create --dry-run=server --filename -"), &object.to_string())
}

/// A policy takes effect a moment after it is created.
#[track_caller]
fn wait_until_refused(lab: &Lab, arguments: &str, why: &str) {
    let attempt = || lab.kubectl(&format!("{arguments} --dry-run=server")).stderr.contains(why).then_some(());
    lab.wait(&format!("`{arguments}` to be refused"), attempt);
}

fn schemas_refuse_bad_objects(lab: &Lab) {
    let cluster = |edit: &dyn Fn(&mut Value)| {
        let mut spec = lab.get("taloscluster/demo")["spec"].clone();
        edit(&mut spec);
        create(lab, "TalosCluster", spec)
    };
    cluster(&|spec| spec["controlPlane"] = json!({"count": 5, "schedulable": false})).ok();
    cluster(&|spec| spec["versionContract"] = Value::Null).fails(1, &["versionContract: Required"]);
    cluster(&|spec| spec["controlPlane"] = json!({"count": 1})).fails(1, &["schedulable: Required"]);
    cluster(&|spec| spec["controlPlane"]["schedulable"] = json!("auto")).fails(1, &["schedulable", "boolean"]);
    cluster(&|spec| spec["controlPlane"]["count"] = json!(2)).fails(1, &["count: Unsupported value"]);
    lab.edit("taloscluster/demo", r#"{"spec":{"network":{"podSubnets":["10.1.0.0/16"]}}}"#)
        .fails(1, &["podSubnets cannot change"]);
    lab.edit("taloscluster/demo", r#"{"spec":{"network":null}}"#).fails(1, &["serviceSubnets cannot change"]);

    let machine = |more: Value| {
        let mut spec = json!({"clusterRef": {"name": "demo"}, "endpoint": "192.0.2.11"});
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        create(lab, "TalosMachine", spec)
    };
    machine(json!({})).ok();
    machine(json!({"approvalState": "approved"})).fails(1, &["needs a role"]);
    machine(json!({"install": {"disk": {"devPath": "/dev/sda", "serial": "1"}}})).fails(1, &["install.disk"]);
    machine(json!({"install": {"disk": {}}})).fails(1, &["install.disk"]);
    machine(json!({"install": {"image": "registry.example.com:5000/installer"}})).ok();
    machine(json!({"install": {"image": "registry.example.com/installer:v1.14.0"}})).fails(1, &["install.image"]);

    let patch =
        |layer: &str, target: Value| lab.apply_patch("other", json!({"layer": layer, "target": target, "patch": ""}));
    patch("system", json!({})).fails(1, &["layer: Unsupported value"]);
    patch("cluster", json!({"role": "worker"})).fails(1, &["no other layer takes it"]);
    patch("role", json!({})).fails(1, &["needs target.role"]);
    patch("selector", json!({"role": "worker"})).fails(1, &["needs target.labelSelector"]);
    patch("machine", json!({"labelSelector": {}})).fails(1, &["needs target.machineRef"]);
    lab.apply_patch("other", json!({})).fails(1, &["exactly one of"]);
    lab.apply_patch("other", json!({"patch": "", "documents": []})).fails(1, &["exactly one of"]);

    assert_mentions(&lab.kubectl("explain taloscluster.spec.controlPlane").ok(), &["Whether ordinary pods run"]);
}

fn scheduling_stays_on_until_there_is_a_worker(lab: &Lab) {
    let turn_off = r#"patch taloscluster/demo --type merge --patch {"spec":{"controlPlane":{"schedulable":false}}}"#;
    wait_until_refused(lab, turn_off, "no workers");
    lab.kubectl(r#"patch taloscluster/demo --subresource status --type merge --patch {"status":{"workers":1}}"#).ok();
    lab.kubectl(turn_off).ok();
}

fn deletion_needs_the_annotation(lab: &Lab) {
    let protected = [
        "talosmachine/cp-1",
        "secret/demo-secrets",
        "taloscluster/demo",
        "namespace/ichor-system",
        "crd/talosclusters.ichor.dev",
    ];
    for object in protected {
        wait_until_refused(lab, &format!("delete {object}"), "ichor.dev/allow-delete");
    }
    lab.kubectl("delete --raw /api/v1/namespaces/ichor-system/secrets").fails(1, &["ichor.dev/allow-delete"]);
    for object in ["secret generic unrelated", "namespace unrelated"] {
        lab.kubectl(&format!("create {object}")).ok();
        lab.kubectl(&format!("delete {} --wait=false", object.replace("generic", ""))).ok();
    }

    lab.kubectl("annotate talosmachine/cp-1 ichor.dev/allow-delete=true").ok();
    lab.kubectl("delete talosmachine/cp-1").ok();
    lab.kubectl("annotate namespace/ichor-system ichor.dev/allow-delete=true").ok();
    lab.kubectl("delete namespace/ichor-system --timeout 240s").ok();
}

#[test]
fn the_api_server_refuses_what_the_design_forbids() {
    let lab = Lab::start(1, V1_14);
    lab.init("--preset single --service-subnet 10.100.0.0/16");
    schemas_refuse_bad_objects(&lab);
    scheduling_stays_on_until_there_is_a_worker(&lab);
    deletion_needs_the_annotation(&lab);
    assert_eq!((lab.applies(), lab.ready_nodes().len()), (vec![1], 1));

    lab.apply(&lab.ichor(&format!("install --image {IMAGE} --print")).ok()).ok();
    lab.ichor(&format!("install --image {IMAGE}")).ok();
    lab.wait("the operator to start", || lab.pod_files("log").contains("leading").then_some(()));
    let as_operator = "--as system:serviceaccount:ichor-system:ichor";
    assert_eq!(lab.kubectl(&format!("auth can-i update talosmachines {as_operator}")).stdout, "no\n");
    lab.finish();
}
