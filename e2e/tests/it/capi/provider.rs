//! The operator as a pod with its own rights, under Cluster API's contract v1beta2.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::fleet::{CLUSTER_NAME, Fleet, GROUP, Layout, condition, decode, documents, name_of, spec};
use super::samples;
use crate::lab::{ONE_OPERATOR, PASSWORD, assert_mentions};

#[test]
fn the_operator_waits_for_cluster_api_and_then_serves_what_cabpt_served() {
    let fleet = Fleet::start(1, Layout::V1Beta2, json!({}));
    fleet.ichor(&format!("install --enable cluster-api {ONE_OPERATOR}")).ok();
    fleet.wait("it to say what it lacks", || fleet.pod_files("log").contains("waiting for Cluster API").then_some(()));
    fleet.metrics();
    let process = fleet.pod_files("pid");

    fleet.install_cluster_api();
    fleet.add_cluster("orchard", "api.orchard.example.com");
    fleet.provision("orchard");
    samples::do_what_their_notes_say(&fleet);
    a_deleted_secret_comes_back(&fleet);
    assert_eq!(fleet.pod_files("pid"), process, "the operator was restarted");

    specs_are_immutable_except_in_a_rehearsal(&fleet);
    nothing_is_made_during_a_pause(&fleet);
    a_pools_data_follows_its_version(&fleet);
    a_patch_waits_for_its_secret_and_unused_data_is_warned_of(&fleet);
    a_lost_bundle_is_not_replaced(&fleet);
    racing_configs_share_one_bundle(&fleet);
    a_restart_writes_nothing(&fleet);
    fleet.finish("orchard");
}

fn a_deleted_secret_comes_back(fleet: &Fleet) {
    fleet.add_machine("orchard", "first", &spec("worker"));
    let (data, name) = (fleet.await_data("first"), "first-machine-bootstrap-data");
    fleet.change("machine/first-machine", json!({"spec": {"bootstrap": {"dataSecretName": name}}}));
    fleet.delete(&format!("secret/{name}"));
    assert!(fleet.wait("the Secret to come back", || fleet.secret(name, "value")) == data);
}

fn specs_are_immutable_except_in_a_rehearsal(fleet: &Fleet) {
    let template = json!({"template": {"spec": spec("worker")}});
    fleet.create(&[fleet.object(&format!("{GROUP}/v1beta1"), "TalosConfigTemplate", "first", template)]);
    let change = json!({"talosVersion": "v1.11"});
    let annotated = json!({"annotations": {"topology.cluster.x-k8s.io/dry-run": ""}});
    for (kind, change) in
        [("talosconfig", change.clone()), ("talosconfigtemplate", json!({"template": {"spec": change}}))]
    {
        let attempt = |flags: &str, metadata: &Value| {
            let patch = json!({"metadata": metadata, "spec": change});
            fleet.edit(&format!("{kind}/first --namespace fleet {flags}"), &patch.to_string())
        };
        attempt("--dry-run=server", &json!({})).fails(1, &["spec cannot change"]);
        attempt("", &json!({})).fails(1, &["spec cannot change"]);
        attempt("", &annotated).fails(1, &["spec cannot change"]);
        attempt("--dry-run=server", &annotated).ok();
        fleet.change(&format!("{kind}/first"), json!({"metadata": {"labels": {"may": "change"}}}));
    }

    let unknown = fleet.config("unknown", &json!({"generateType": "worker", "hostname": {"source": "NodeName"}}));
    fleet.run(fleet.command("kubectl", "create --filename -"), &unknown.to_string()).fails(1, &["hostname.source"]);
}

fn nothing_is_made_during_a_pause(fleet: &Fleet) {
    let mut annotated = fleet.config("annotated", &spec("worker"));
    annotated["metadata"]["annotations"] = json!({"cluster.x-k8s.io/paused": ""});
    fleet.add_machines("orchard", vec![annotated]);
    fleet.await_condition("annotated", "Paused", "True");

    fleet.change("cluster/orchard", json!({"spec": {"paused": true}}));
    fleet.await_condition("first", "Paused", "True");
    fleet.add_machine("orchard", "paused", &spec("worker"));
    fleet.await_condition("paused", "Paused", "True");
    assert_eq!(fleet.secret("paused-machine-bootstrap-data", "value"), None);

    fleet.change("cluster/orchard", json!({"spec": {"paused": false}}));
    fleet.await_data("paused");
    assert_eq!(fleet.secret("annotated-machine-bootstrap-data", "value"), None);
    fleet.change("talosconfig/annotated", json!({"metadata": {"annotations": null}}));
    fleet.await_data("annotated");
}

fn a_pools_data_follows_its_version(fleet: &Fleet) {
    fleet.create(&[fleet.config("shared", &spec("worker"))]);
    fleet.adopt("shared", fleet.pool("orchard", "shared"));
    assert!(fleet.await_data("shared").contains("kubelet:v1.34.1"));

    let name = "shared-pool-bootstrap-data";
    let machine = json!({"version": "v1.35.0", "bootstrap": {"dataSecretName": name}});
    fleet.change("machinepool/shared-pool", json!({"spec": {"template": {"spec": machine}}}));
    fleet.wait("the new version", || fleet.secret(name, "value").filter(|data| data.contains("kubelet:v1.35.0")));

    let next = json!({"generateType": "worker", "strategicPatches": ["machine: {env: {NEXT: config}}"]});
    let (mut next, old) = (fleet.config("next", &next), fleet.read_object("talosconfig/shared"));
    next["metadata"]["ownerReferences"] = old["metadata"]["ownerReferences"].clone();
    fleet.create(&[next]);
    let machine = json!({"bootstrap": {"configRef": {"name": "next"}}});
    fleet.change("machinepool/shared-pool", json!({"spec": {"template": {"spec": machine}}}));
    assert!(fleet.await_data("next").contains("NEXT: config"));
}

fn a_patch_waits_for_its_secret_and_unused_data_is_warned_of(fleet: &Fleet) {
    let patches = ["ichor.dev/from-secret: login/patch"];
    fleet.add_machine(
        "orchard",
        "private",
        &json!({"generateType": "worker", "data": "x", "strategicPatches": patches}),
    );
    fleet.write("patch", &json!({"machine": {"env": {"LOGIN": PASSWORD}}}).to_string());
    fleet.kubectl("create secret generic login --namespace fleet --from-file patch").ok();
    let refusal = fleet.await_condition("private", "Ready", "False");
    assert_mentions(refusal["message"].as_str().unwrap(), &["spec.strategicPatches[0]", "Secret login"]);

    fleet.change("secret/login", json!({"metadata": {"labels": {CLUSTER_NAME: "orchard"}}}));
    assert!(fleet.await_data("private").contains(PASSWORD));
    let event = fleet.wait("the warning", || fleet.list("events --field-selector reason=DataIgnored").pop());
    assert_eq!([&event["type"], &event["involvedObject"]["name"]], ["Warning", "private"]);
}

fn a_lost_bundle_is_not_replaced(fleet: &Fleet) {
    fleet.write("bundle", &fleet.secret("orchard-talos", "bundle").unwrap());
    fleet.delete("secret/orchard-talos");
    // A config that is made at once may still be served from the keys that the operator has in memory.
    let mut attempts = (0..).map(|attempt| format!("late-{attempt}"));
    let (late, refusal) = fleet.wait("the loss to be noticed", || {
        let name = attempts.next()?;
        fleet.add_machine("orchard", &name, &spec("worker"));
        let verdict = fleet.wait("a verdict", || {
            let config = fleet.read_object(&format!("talosconfig/{name}"));
            Some(condition(&config, "DataSecretAvailable").clone()).filter(Value::is_object)
        });
        (verdict["status"] == "False").then_some((name, verdict))
    });
    assert_eq!([&refusal["reason"], &refusal["severity"]], ["DataSecretGenerationFailed", "Warning"]);
    assert_mentions(refusal["message"].as_str().unwrap(), &["orchard-talos"]);
    assert!(fleet.secret("orchard-talos", "bundle").is_none());

    fleet.kubectl("create secret generic orchard-talos --namespace fleet --from-file bundle").ok();
    let token = |config: &str| documents(&fleet.await_data(config))[0]["machine"]["token"].clone();
    assert!(token(&late) == token("first"));
}

fn racing_configs_share_one_bundle(fleet: &Fleet) {
    fleet.add_cluster("grove", "api.grove.example.com");
    let role = |index| if index % 40 == 0 { "controlplane" } else { "worker" };
    fleet.add_machines("grove", (0..100).map(|it| fleet.config(&format!("grove-{it}"), &spec(role(it)))).collect());
    let await_all = |what: &str, holds: &dyn Fn(&Value) -> bool| {
        fleet.wait(what, || {
            let configs = fleet.list("talosconfigs");
            (configs.iter().filter(|it| name_of(it).starts_with("grove-") && holds(it)).count() == 100).then_some(())
        });
    };
    await_all("all to wait", &|config| {
        let waiting = condition(config, "DataSecretAvailable");
        waiting["reason"] == "WaitingForClusterInfrastructure" && waiting["severity"] == "Info"
    });
    fleet.provision("grove");
    await_all("all to be ready", &|config| {
        ["Ready", "ClientConfigAvailable"].iter().all(|kind| condition(config, kind)["status"] == "True")
    });

    let bundle = &documents(&fleet.secret("grove-talos", "bundle").unwrap())[0];
    let secrets = fleet.list(&format!("secrets --selector {CLUSTER_NAME}=grove"));
    let data = secrets.iter().filter_map(|secret| secret["data"].get("value"));
    let authorities: Vec<_> = data.map(|data| documents(&decode(data))[0]["machine"]["ca"]["crt"].clone()).collect();
    assert_eq!(authorities, vec![bundle["certs"]["os"]["crt"].clone(); 100]);
    assert_eq!(fleet.secret("grove-ca", "tls.crt"), Some(decode(&bundle["certs"]["k8s"]["crt"])));
    assert_eq!(secrets.len(), 103);
}

fn a_restart_writes_nothing(fleet: &Fleet) {
    let versions = || -> BTreeMap<String, Value> {
        let objects = fleet.list("talosconfigs,secrets").into_iter().filter(|it| name_of(it).starts_with("grove-"));
        objects.map(|it| (name_of(&it).to_owned(), it["metadata"]["resourceVersion"].clone())).collect()
    };
    let before = versions();
    assert_eq!(before.len(), 203);
    fleet.kill_operator();
    // The first shows that the new process has queued all that it found, and the second joins the end of that queue.
    for witness in ["witness-1", "witness-2"] {
        fleet.add_machine("grove", witness, &spec("worker"));
        fleet.await_data(witness);
    }
    assert_eq!(versions(), before);
}
