//! The example repository, applied as Flux applies it, and what the CLI then leaves to Git.

use std::fs;

use serde_json::{Value, json};

use crate::lab::{Lab, ONE_OPERATOR, V1_14, assert_mentions, shipped};

const SYNC: &str = "--server-side --field-manager kustomize-controller --kustomize repo";
const CLUSTER: &str = "repo/cluster.yaml";

fn check_out(lab: &Lab) {
    fs::create_dir(lab.path("repo")).unwrap();
    let kubernetes = lab.get("taloscluster/demo")["spec"]["kubernetesVersion"].take();
    for entry in fs::read_dir(shipped("examples/gitops/clusters/home")).unwrap().map(Result::unwrap) {
        let text = fs::read_to_string(entry.path())
            .unwrap()
            .replace("home", "demo")
            .replace("v1.36.3", kubernetes.as_str().unwrap());
        let text = text.replace("192.0.2.11", &lab.nodes[0]).replace("192.0.2.12", &lab.nodes[1]);
        fs::write(lab.path("repo").join(entry.file_name()), text).unwrap();
    }
    let labels = json!([{"pairs": {"kustomize.toolkit.fluxcd.io/name": "demo", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"}}]);
    lab.write("repo/kustomization.yaml", &format!("{}labels: {labels}\n", lab.read("repo/kustomization.yaml")));
}

/// With no force, so that a field of anyone else's would be a conflict.
#[track_caller]
fn assert_in_sync(lab: &Lab) {
    let generations = || {
        lab.kubectl("get talosclusters,talosmachines,talosconfigpatches,talosstorages,talosetcdbackups --output jsonpath={..metadata.generation}").ok()
    };
    let before = generations();
    lab.kubectl(&format!("apply {SYNC}")).ok();
    assert_eq!((lab.kubectl(&format!("diff {SYNC}")).ok(), generations()), (String::new(), before));
}

/// Who, other than by applying, has last set any field of a spec, and when.
fn other_writers_of_specs(lab: &Lab) -> Vec<Value> {
    let objects = lab.get("talosclusters,talosmachines,talosstorages --show-managed-fields")["items"].take();
    let entries = objects.as_array().unwrap().iter().flat_map(|it| it["metadata"]["managedFields"].as_array().unwrap());
    let writers = entries.filter(|it| it["fieldsV1"].get("f:spec").is_some() && it["operation"] != "Apply");
    writers.map(|it| json!([it["manager"], it["time"]])).collect()
}

fn sync(lab: &Lab) {
    lab.kubectl(&format!("apply --force-conflicts {SYNC}")).ok();
}

#[test]
fn the_operator_never_differs_from_git_and_the_cli_leaves_to_git_what_is_kept_there() {
    let lab = Lab::start(3, V1_14);
    lab.init(&format!("--preset single {ONE_OPERATOR}"));
    let of_init = other_writers_of_specs(&lab);
    check_out(&lab);
    let new = lab
        .kubectl("create --dry-run=server --filename repo/storage.yaml --output jsonpath={.status.observedGeneration}")
        .ok();
    assert_eq!(new, "0", "Flux would take a new object for healthy");
    sync(&lab);
    assert_in_sync(&lab);
    lab.wait_for("talosstorage/local", "Ready");
    lab.wait_for("talosmachine/w-1", "Ready");
    lab.wait_for_operation("awaits approval");
    assert_in_sync(&lab);

    a_change_of_spec_is_printed_or_made_in_the_checkout(&lab);
    assert_eq!(other_writers_of_specs(&lab), of_init);
    an_override_leaves_an_event(&lab);
    let of_override = other_writers_of_specs(&lab);
    in_strict_mode_approvals_and_new_machines_go_through_git(&lab);

    assert_in_sync(&lab);
    assert_eq!(other_writers_of_specs(&lab), of_override);
    lab.finish();
}

fn a_change_of_spec_is_printed_or_made_in_the_checkout(lab: &Lab) {
    let before = lab.read(CLUSTER);
    let ran = lab.ichor("upgrade talos v1.14.4 --yes");
    assert_mentions(
        &ran.stdout,
        &["is applied by Flux's Kustomization flux-system/demo", "spec:\n  talosVersion: v1.14.4"],
    );
    ran.fails(1, &["belongs in Git"]);
    lab.ichor("machine reject w-1 --yes --repo demo/secrets").fails(1, &["TalosMachine/w-1 is in no plain YAML file"]);
    lab.write("patch.yaml", &lab.read("repo/patches.yaml").replace("\"10\"", "\"20\""));
    lab.ichor("apply -f patch.yaml").fails(1, &["belongs in Git"]);

    assert_mentions(&lab.ichor("upgrade talos v1.14.4 --repo repo").ok(), &["Edited repo/cluster.yaml"]);
    assert_eq!(lab.read(CLUSTER), before.replace("v1.14.3 # Renovate", "v1.14.4 # Renovate"));
    lab.write(CLUSTER, &before);
    assert_in_sync(lab);
}

fn an_override_leaves_an_event(lab: &Lab) {
    lab.ichor("suspend").fails(1, &["--override-gitops"]);
    lab.ichor("suspend --override-gitops incident-7").ok();
    assert_eq!(lab.get("taloscluster/demo")["spec"]["suspend"], true);
    assert_mentions(
        &lab.kubectl("get events --field-selector reason=GitOpsOverridden").ok(),
        &["taloscluster/demo", "incident-7"],
    );
    lab.ichor("resume --yes --override-gitops over").ok();
}

fn in_strict_mode_approvals_and_new_machines_go_through_git(lab: &Lab) {
    lab.write(CLUSTER, &lab.read(CLUSTER).replace("mode: detect", "mode: strict"));
    sync(lab);
    lab.ichor(&format!("machine add {} --name w-2 --repo repo", lab.nodes[2])).ok();
    assert!(lab.lacks("talosmachine/w-2") && lab.read("repo/talosmachine-w-2.yaml").contains(&lab.nodes[2]));

    let plan = lab.wait_for_operation("awaits approval")["status"]["plan"]["hash"].take();
    lab.ichor("operation approve --yes").fails(1, &["belongs in Git"]);
    lab.ichor("operation approve --yes --repo repo").ok();
    assert_mentions(
        &lab.read(CLUSTER),
        &["  name: demo\n  annotations:\n    ichor.dev/approve: ", plan.as_str().unwrap()],
    );
    assert_eq!(lab.open_operation()["status"]["phase"], "Pending");
    sync(lab);
    lab.wait("the metrics to be exposed", || {
        lab.talosctl(0, "get machineconfig v1alpha1 --output json").stdout.contains("ichor-metrics").then_some(())
    });
    lab.wait_for("taloscluster/demo", "Ready");
}
