//! A cluster run from a checkout.

use std::fs;

use serde_json::json;

use crate::lab::{Lab, ONE_OPERATOR, PASSWORD, V1_12, V1_14, assert_mentions};

const FILES: &str = "-f demo/objects --secrets demo/secrets.yaml";

fn write_machine(lab: &Lab, index: usize, name: &str, role: &str) {
    lab.write(&format!("demo/objects/{name}.json"), &lab.machine_object("demo", index, name, role).to_string());
}

fn write_patch(lab: &Lab, name: &str, text: &str) {
    let spec = json!({"clusterRef": {"name": "demo"}, "layer": "role", "target": {"role": "worker"}, "patch": text});
    let object = json!({"apiVersion": "ichor.dev/v1alpha1", "kind": "TalosConfigPatch", "metadata": {"name": name}, "spec": spec});
    lab.write(&format!("demo/objects/{name}.json"), &object.to_string());
}

#[test]
fn apply_direct_builds_and_changes_a_cluster_with_no_operator() {
    let lab = Lab::start(2, V1_12);
    lab.describe_cluster(V1_12);
    write_machine(&lab, 1, "w-1", "worker");

    assert_mentions(&lab.ichor(&format!("plan {FILES}")).ok(), &["cp-1, w-1: install", "erases /dev/sda"]);
    lab.ichor(&format!("apply --direct {FILES}")).fails(1, &["2 machines to install", "nothing was changed"]);
    assert_eq!(lab.applies(), [0, 0]);
    lab.ichor(&format!("apply --direct --yes {FILES}")).ok();
    assert_eq!(lab.ready_nodes(), ["cp-1", "w-1"]);
    lab.ichor(&format!("plan --exit-code {FILES}")).ok();

    // A fresh checkout has no progress, and agreeing to the plan is what approves its first contact.
    fs::remove_dir_all(lab.path("demo/.ichor")).unwrap();
    write_patch(&lab, "tuning", "machine: {sysctls: {vm.swappiness: 1}}");
    assert_eq!(lab.ichor(&format!("plan --exit-code {FILES}")).code, Some(3));
    lab.ichor(&format!("apply --direct --yes {FILES}")).ok();
    assert_eq!(lab.applies(), [1, 2]);

    lab.talosctl(1, r#"patch machineconfig --patch {"machine":{"sysctls":{"hot.fix":"1"}}}"#).ok();
    lab.ichor(&format!("apply --direct --yes {FILES}")).fails(1, &["made by hand", "--release w-1"]);
    assert!(lab.live_config(1).contains("hot.fix"));
    lab.ichor(&format!("apply --direct --yes --release w-1 {FILES}")).ok();
    assert!(!lab.live_config(1).contains("hot.fix"));

    write_patch(&lab, "rebooting", &format!("machine: {{env: {{TOKEN: {PASSWORD}}}}}"));
    let (plan, before) = (lab.ichor(&format!("plan {FILES}")).ok(), lab.installs_and_boots());
    assert_mentions(&plan, &["w-1: needs a reboot", "config rollout", "(1 reboot): w-1"]);
    assert!(!plan.contains("held"), "{plan}");
    lab.ichor(&format!("apply --direct {FILES}")).fails(1, &["1 reboot", "nothing was changed"]);
    assert_eq!(lab.applies(), [1, 4]);
    lab.ichor(&format!("apply --direct --yes {FILES}")).ok();
    assert_eq!((lab.applies(), lab.installs_and_boots_since(&before)), (vec![1, 5], vec![(0, 0), (0, 1)]));
    assert!(lab.live_config(1).contains(PASSWORD));

    lab.fault(1, "power-off");
    lab.ichor(&format!("plan {FILES}")).fails(1, &["could not compare w-1"]);
    lab.ichor("install").ok();
    lab.finish();
}

#[test]
fn apply_writes_objects_that_render_the_same_through_the_api_server() {
    let lab = Lab::start(2, V1_14);
    lab.init(&format!("--preset single --vip {} {ONE_OPERATOR}", lab.vip()));
    write_machine(&lab, 1, "w-1", "worker");
    lab.write(
        "demo/objects/yaml-1-1.yaml",
        "apiVersion: ichor.dev/v1alpha1\nkind: TalosConfigPatch\nmetadata: {name: yaml-1-1}\nspec:\n  clusterRef: {name: demo}\n  \
         layer: role\n  target: {role: worker}\n  documents:\n    - {apiVersion: v1alpha1, kind: HostnameConfig, auto: off}\n    \
         - machine: {sysctls: {octal: 010, plain: 7}}\n",
    );
    lab.ichor(&format!("apply {FILES}")).fails(1, &["w-1", "erasing /dev/sda", "nothing was changed"]);
    lab.ichor(&format!("apply --yes {FILES}")).ok();
    lab.wait_for("talosmachine/w-1", "Ready");
    lab.ichor(&format!("plan --exit-code {FILES}")).ok();

    let generation = || lab.get("talosconfigpatch/yaml-1-1")["metadata"]["generation"].clone();
    lab.kubectl("apply --filename demo/objects/yaml-1-1.yaml").ok();
    assert_eq!(generation(), 1, "kubectl reads the file as Ichor does");

    lab.ichor("secrets generate --output-file other.yaml").ok();
    lab.ichor("apply --yes -f demo/objects --secrets other.yaml").fails(1, &["never overwritten"]);
    write_patch(&lab, "typo", "machine: {sysctl: {}}");
    lab.ichor("apply -f demo/objects/typo.json").fails(1, &["machine.sysctl"]);
    assert_eq!(lab.applies(), [1, 1]);
    lab.finish();
}
