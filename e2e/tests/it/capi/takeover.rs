//! Installing where CABPT was, under Cluster API's contract v1beta1, with the operator as a process.

use serde_json::{Value, json};

use super::fleet::{Fleet, GROUP, Layout, definition, documents, spec};
use crate::lab::{V1_12, assert_mentions};

const LEASE: &str = "controller-leader-election-cabpt";
const WATCH_FILTER: &str = "cluster.x-k8s.io/watch-filter";

#[test]
fn ichor_takes_over_from_cabpt_and_blank_machines_form_a_cluster_from_its_data() {
    let fleet = Fleet::start(3, Layout::V1Beta1, json!({WATCH_FILTER: "ours"}));
    fleet.install_cluster_api();
    fleet.add_cluster("orchard", &fleet.nodes[1]);
    fleet.provision("orchard");
    leave_what_cabpt_leaves(&fleet);
    let (old, old_data) =
        (fleet.read_object("talosconfig/old"), fleet.read_object("secret/old-machine-bootstrap-data"));

    fleet.ichor("install --enable cluster-api").ok();
    // Only the API server converts now, and the webhook's Service never existed.
    let converted =
        fleet.wait("v1beta1", || fleet.find(&format!("talosconfigs.v1beta1.{GROUP}/old --namespace fleet")));
    assert_eq!([&converted["spec"], &converted["status"]], [&old["spec"], &old["status"]]);

    let operator = fleet.spawn_ichor("operator --enable cluster-api --watch-filter ours");
    fleet.wait("it to stand back", || fleet.read("ichor.log").contains("waiting for CABPT to stop").then_some(()));
    assert_eq!(fleet.read_object("talosconfig/old")["status"], old["status"]);
    fleet.delete(&format!("lease/{LEASE}"));

    let mut foreign = fleet.config("foreign", &spec("worker"));
    foreign["metadata"]["labels"][WATCH_FILTER] = json!("theirs");
    fleet.add_machines("orchard", vec![foreign]);
    machines_form_a_cluster(&fleet);
    assert_eq!(fleet.read_object("talosconfig/foreign")["status"], Value::Null);
    assert_eq!(fleet.secret("foreign-machine-bootstrap-data", "value"), None);

    assert_eq!(fleet.await_data("old"), "from-cabpt");
    assert_eq!(fleet.read_object("secret/old-machine-bootstrap-data")["data"], old_data["data"]);
    assert_eq!(fleet.read_object("talosconfig/old")["metadata"]["generation"], old["metadata"]["generation"]);
    // This waits for the finalizer to go.
    fleet.delete("talosconfig/old --timeout 4m");
    drop(operator);
    fleet.finish("orchard");
}

/// Its Lease, its definitions, and the ready config `old` with its Secret.
fn leave_what_cabpt_leaves(fleet: &Fleet) {
    let renewed = format!("{:.6}", jiff::Timestamp::now());
    let held = json!({"holderIdentity": "cabpt", "leaseDurationSeconds": 3600, "renewTime": renewed});
    fleet.create(&[fleet.object("coordination.k8s.io/v1", "Lease", LEASE, held)]);

    let service = json!({"namespace": "cabpt-system", "name": "cabpt-webhook-service", "path": "/convert"});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}});
    fleet.define(&["TalosConfig", "TalosConfigTemplate"].map(|kind| {
        let mut definition = definition(GROUP, kind, &["v1alpha2", "v1alpha3"]);
        definition["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
        definition
    }));

    let mut old = fleet.config("old", &json!({"generateType": "join", "hostname": {}}));
    old["metadata"]["finalizers"] = json!([format!("talosconfig.{GROUP}")]);
    fleet.add_machines("orchard", vec![old]);
    let name = "old-machine-bootstrap-data";
    fleet.kubectl(&format!("create secret generic {name} --namespace fleet --from-literal value=from-cabpt")).ok();
    let conditions = ["Ready", "ClientConfigAvailable", "DataSecretAvailable"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": "2026-04-01T10:00:00Z"}));
    let status = json!({"ready": true, "dataSecretName": name, "observedGeneration": 1, "conditions": conditions});
    fleet.change("talosconfig/old --subresource status", json!({"status": status}));
    fleet.change("machine/old-machine", json!({"spec": {"bootstrap": {"dataSecretName": name}}}));
}

/// Does what an infrastructure provider and the control-plane provider would, with nothing but the Secrets.
fn machines_form_a_cluster(fleet: &Fleet) {
    for (index, name, role) in [(1, "head", "controlplane"), (2, "hand", "worker")] {
        fleet.add_machine("orchard", name, &spec(role));
        fleet.write("data.yaml", &fleet.await_data(name));
        fleet.talosctl(index, "apply-config --insecure --file data.yaml").ok();
        let addresses =
            json!([{"type": "Hostname", "address": name}, {"type": "InternalIP", "address": fleet.nodes[index]}]);
        fleet.change(
            &format!("machine/{name}-machine --subresource status"),
            json!({"status": {"addresses": addresses}}),
        );
    }
    let talosconfig = fleet.wait("the talosconfig to have the control plane as its endpoint", || {
        let text = fleet.secret("orchard-talosconfig", "talosconfig")?;
        (documents(&text)[0]["contexts"]["orchard"]["endpoints"] == json!([fleet.nodes[1]])).then_some(text)
    });
    fleet.write("orchard.talosconfig", &talosconfig);
    let talosctl = |index: usize, arguments: &str| {
        fleet.wait(arguments, || {
            let ran = fleet.talosctl(index, &format!("--talosconfig orchard.talosconfig {arguments}"));
            (ran.code == Some(0)).then_some(ran.stdout)
        })
    };
    talosctl(1, "bootstrap");
    talosctl(1, "kubeconfig orchard.kubeconfig");
    for node in ["head-machine", "hand-machine"] {
        fleet.await_node(&format!("{node} --kubeconfig orchard.kubeconfig"));
    }
    assert_mentions(&talosctl(1, "etcd members"), &["head-machine"]);
    assert_mentions(&talosctl(2, "version"), &["Server:", V1_12]);
    assert_mentions(&talosctl(2, "get machineconfig --output yaml"), &["fleet.internal", "10.128.0.0/16"]);
}
