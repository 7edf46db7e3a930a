//! The web UI in real Chromium. The steps are in `e2e/browser`, and all that the browser is sent goes to `pages.log`.

use std::env;

use serde_json::json;

use crate::lab::{IMAGE, Lab, ONE_OPERATOR, PASSWORD, V1_14, assert_mentions, built, shipped};

fn play(lab: &Lab, script: &str) {
    let mut node = lab.command("node", "");
    node.arg(shipped("e2e/browser").join(script)).env("BINARIES", built("")).env("NODES", lab.nodes.join(" "));
    node.env("IMAGE", IMAGE).env("PASSWORD", PASSWORD).envs(env::vars().filter(|(name, _)| name == "SCREENSHOTS"));
    lab.run(node, "").ok();
    assert_mentions(&lab.read("pages.log"), &["Needs attention", "kernel.domainname"]);
}

/// Patches that hold a password: one in a Secret, and one in plain sight.
fn add_secret_patches(lab: &Lab) {
    lab.write("secret.yaml", &format!("machine:\n  sysctls:\n    kernel.domainname: {PASSWORD}\n"));
    lab.kubectl("create secret generic domain --from-file patch=secret.yaml").ok();
    lab.apply_patch("domain", json!({"patchFrom": {"secretKeyRef": {"name": "domain", "key": "patch"}}})).ok();
    let login = json!({"apiVersion": "v1alpha1", "kind": "RegistryAuthConfig", "name": "registry.example.com", "username": "robot", "password": PASSWORD});
    lab.apply_patch("registry", json!({"documents": [login]})).ok();
    for patch in ["domain", "registry"] {
        lab.wait_for(&format!("talosconfigpatch/{patch}"), "Ready");
    }
}

fn one_node_cluster(machines: usize) -> Lab {
    let lab = Lab::start(machines, V1_14);
    lab.init(&format!("--preset single {ONE_OPERATOR}"));
    lab.set_strategy(json!({"soak": "1s"}));
    add_secret_patches(&lab);
    lab
}

#[test]
fn a_cluster_is_grown_patched_and_upgraded_from_a_browser() {
    let lab = one_node_cluster(2);
    play(&lab, "tour.js");
    assert_eq!([0, 1].map(|index| lab.booted(index).pop().unwrap()), ["v1.14.4"; 2]);
    lab.finish();
}

#[test]
fn in_the_cluster_people_sign_in_and_rbac_decides() {
    let lab = one_node_cluster(1);
    play(&lab, "sign-in.js");
    lab.finish();
}
