//! `ichor upgrade ichor`

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::lab::{IMAGE, Lab, V1_14, assert_mentions, built};

const NEXT: &str = "registry.example.com/ichor:v0.2.0";

#[test]
fn a_self_upgrade_succeeds_and_one_that_is_broken_or_would_drop_a_field_leaves_the_old_operator() {
    let folder = tempfile::tempdir().unwrap();
    let (broken, ichor) = (folder.path().join("broken"), built("ichor"));
    fs::write(&broken, format!("#!/bin/sh\n[ \"$1\" = operator ] && exit 1\nexec '{}' \"$@\"\n", ichor.display()))
        .unwrap();
    fs::set_permissions(&broken, fs::Permissions::from_mode(0o755)).unwrap();
    let images = format!(
        "--image registry.example.com/broken={} --image registry.example.com/empty=/bin/false",
        broken.display()
    );
    let lab = Lab::start_with(1, V1_14, &images);
    lab.init(&format!("--preset single --image {IMAGE}"));
    lab.kubectl("label namespace/ichor-system pod-security.kubernetes.io/enforce=restricted").ok();
    let status = || lab.get("ichorinstallation/ichor")["status"].take();
    let assert_settled = |phase: &str| {
        assert_eq!([&status()["image"], &status()["lastUpgrade"]["phase"]], [NEXT, phase]);
        assert_eq!(lab.get("deployment/ichor")["spec"]["template"]["spec"]["containers"][0]["image"], NEXT);
        assert!(lab.lacks("clusterrolebinding/ichor-upgrade"));
    };

    lab.ichor(&format!("install --image {IMAGE} --watch-namespace gone")).ok();
    lab.kubectl("delete namespace gone").ok();
    assert_mentions(&lab.ichor("install --enable cluster-api").ok(), &["The operator stays"]);
    assert_mentions(&lab.get("clusterrole/ichor-admin").to_string(), &["talosmachines"]);

    // As if the old release had lacked a field and a right, and had had an object that the new one has not.
    let (definition, spec) =
        ("crd/talosclusters.ichor.dev", "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties");
    let edit =
        |object: &str, change| lab.kubectl(&format!("patch {object} --type json --patch {}", json!([change]))).ok();
    edit(definition, json!({"op": "remove", "path": format!("{spec}/monitoring")}));
    edit("role/ichor", json!({"op": "add", "path": "/rules/0/verbs/-", "value": "deletecollection"}));
    lab.kubectl("create serviceaccount retired").ok();
    let mut record = lab.get("configmap/ichor-installed");
    let retired = r#""objects":[{"apiVersion":"v1","kind":"ServiceAccount","metadata":{"name":"retired","namespace":"ichor-system"}},"#;
    record["data"]["release.json"] =
        record["data"]["release.json"].as_str().unwrap().replace(r#""objects":["#, retired).into();
    lab.apply(&record.to_string()).ok();

    lab.ichor("upgrade ichor v0.2.0").fails(1, &[IMAGE, NEXT, "nothing was changed"]);
    assert_mentions(&lab.ichor("upgrade ichor v0.2.0 --yes").ok(), &["Ichor is upgraded", NEXT]);
    assert_settled("Succeeded");
    assert!(lab.lacks("namespace/gone"));
    assert!(lab.get(definition).pointer(&format!("{spec}/monitoring")).is_some());
    assert!(!lab.get("role/ichor").to_string().contains("deletecollection") && lab.lacks("serviceaccount/retired"));

    let to = |image: &str| {
        lab.ichor(&format!("upgrade ichor v0.3.0 --image registry.example.com/{image} --timeout 15s --yes"))
    };
    to("broken").fails(1, &["Deployment ichor did not become ready", &format!("went back to {NEXT}")]);
    assert_settled("RolledBack");
    lab.fault(0, "unpublish mistyped");
    to("mistyped").fails(1, &["ImagePullBackOff", "nothing was changed"]);
    assert_settled("RolledBack");
    to("empty").fails(1, &["gave no verdict", "changed nothing"]);
    assert_settled("RolledBack");

    edit(definition, json!({"op": "add", "path": format!("{spec}/later"), "value": {"type": "string"}}));
    edit(definition, json!({"op": "replace", "path": format!("{spec}/suspend"), "value": {"type": "string"}}));
    to("ichor").fails(1, &["drops", ".spec.later", "retypes", ".spec.suspend", "nothing was changed"]);
    assert_settled("Refused");
    lab.ichor("install").fails(1, &[".spec.later"]);

    lab.kubectl(&format!("set image deployment/ichor operator={IMAGE}")).ok();
    to("ichor").fails(1, &["changed by other means"]);

    lab.apply_patch("still-led", json!({"patch": "machine: {sysctls: {vm.swappiness: '1'}}"})).ok();
    lab.wait_for("talosconfigpatch/still-led", "Ready");
    assert_eq!((lab.applies(), lab.installs_and_boots()), (vec![2], vec![(1, 2)]));
    lab.finish();
}
