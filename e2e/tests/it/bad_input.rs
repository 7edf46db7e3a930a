use serde_json::json;

use crate::lab::{Lab, PASSWORD, V1_14, assert_mentions};

#[test]
fn a_bad_patch_stalls_naming_the_object_and_the_path_and_changes_no_node() {
    let lab = Lab::cluster(1, V1_14);
    lab.write("typo.yaml", &format!("machine:\n  env:\n    TOKEN: {PASSWORD}\n  sysctls: {PASSWORD}\n"));
    lab.kubectl("create secret generic broken --from-file typo.yaml").ok();
    let from = |name: &str| json!({"patchFrom": {"secretKeyRef": {"name": name, "key": "typo.yaml"}}});
    let legacy = |machine| json!({"documents": [{"kind": "Config", "machine": machine}]});

    for (name, spec, reason, named) in [
        ("misspelt", legacy(json!({"sysctl": {"a": "b"}})), "InvalidPatch", &["machine.sysctl", "sysctls"][..]),
        (
            "legacy",
            legacy(json!({"kubelet": {"extraArgs": {"v": "2"}}})),
            "InvalidConfig",
            &["machine.kubelet", "KubeletConfig"],
        ),
        ("missing", from("nowhere"), "SecretMissing", &["spec.patchFrom.secretKeyRef", "nowhere"]),
        ("own-ca", legacy(json!({"ca": {"crt": "Zm9v"}})), "ForbiddenPatch", &["machine.ca"]),
        ("secret", from("broken"), "InvalidPatch", &["machine.sysctls", "line 4"]),
        ("unquoted", legacy(json!({"sysctls": {"a": false}})), "InvalidPatch", &["machine.sysctls", "quote"]),
    ] {
        lab.apply_patch(name, spec).ok();
        let patch = format!("talosconfigpatch/{name}");
        for object in [&*patch, "talosmachine/cp-1", "talosmachine/w-1"] {
            let culprit = format!("TalosConfigPatch/{name}");
            let is_about_it = |stalled: &serde_json::Value| stalled["message"].as_str().unwrap().contains(&culprit);
            let stalled =
                lab.wait(&format!("{object} to stall"), || lab.condition(object, "Stalled").filter(is_about_it));
            assert_eq!(stalled["reason"], reason);
            assert_mentions(stalled["message"].as_str().unwrap(), named);
        }
        lab.ichor("status --output yaml").ok();
        lab.kubectl(&format!("delete {patch}")).ok();
    }

    lab.wait_for("taloscluster/demo", "Ready");
    assert_eq!(lab.applies(), [1, 1]);
    lab.finish();
}
