//! Which machines are dialled, and how.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::lab::{Lab, ONE_OPERATOR, V1_14, assert_mentions};

fn machine(name: &str, cluster: &str, endpoint: &str, approval: &str) -> String {
    let spec =
        json!({"clusterRef": {"name": cluster}, "endpoint": endpoint, "approvalState": approval, "role": "worker"});
    json!({"apiVersion": "ichor.dev/v1alpha1", "kind": "TalosMachine", "metadata": {"name": name}, "spec": spec})
        .to_string()
}

#[test]
fn only_the_machine_that_was_approved_is_sent_anything() {
    let lab = Lab::start(3, V1_14);
    let inspected: Value =
        serde_json::from_str(&lab.ichor(&format!("machine inspect {} -o json", lab.nodes[1])).ok()).unwrap();
    assert_mentions(
        &lab.ichor(&format!("machine inspect {}", lab.nodes[1])).ok(),
        &["/dev/sdb", "eth0", &lab.nodes[1]],
    );
    lab.init(&format!("--preset single {ONE_OPERATOR}"));
    lab.ichor(&format!("machine inspect {}", lab.nodes[0])).fails(1, &["already configured"]);

    // With the cluster's credentials, this address would turn out to be one of its own.
    lab.apply(&machine("alias", "demo", &format!("{}:50000", lab.nodes[0]), "pending")).ok();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    lab.apply(&machine("unwanted", "demo", &listener.local_addr().unwrap().to_string(), "rejected")).ok();
    lab.apply(&machine("stray", "elsewhere", &listener.local_addr().unwrap().to_string(), "approved")).ok();
    lab.wait_for("talosmachine/alias", "Pending");
    assert_eq!(lab.condition("talosmachine/alias", "Reachable").unwrap()["reason"], "AlreadyConfigured");
    lab.wait_for("talosmachine/unwanted", "Rejected");
    lab.wait_for("talosmachine/stray", "ClusterMissing");
    lab.ichor("machine reject alias").ok();
    lab.wait_for("talosmachine/alias", "Rejected");

    lab.ichor(&format!("machine add {} --name w-1", lab.nodes[1])).ok();
    lab.ichor(&format!("machine add {}", lab.nodes[1])).fails(1, &["w-1 already has"]);
    lab.wait_for("talosmachine/w-1", "Pending");
    lab.ichor("machine approve w-1 --install-disk /dev/sda --yes").fails(1, &["--role"]);
    lab.ichor("machine approve w-1 --role worker --yes").fails(1, &["--install-disk"]);
    lab.ichor("machine approve w-1 --role worker --install-disk /dev/sdz --yes").fails(1, &["matches no disk"]);
    let on_no_disk =
        r#"{"spec":{"approvalState":"approved","role":"worker","install":{"disk":{"devPath":"/dev/sdz"}}}}"#;
    lab.edit("talosmachine/w-1", on_no_disk).ok();
    assert_mentions(&lab.wait_for("talosmachine/w-1", "InvalidSpec"), &["/dev/sdz matches no disk"]);
    let wwid = inspected["disks"].as_array().unwrap().iter().find(|it| it["devPath"] == "/dev/sdb").unwrap()["wwid"]
        .as_str()
        .unwrap();
    lab.ichor(&format!("machine approve w-1 --install-disk wwid={wwid} --yes")).ok();
    lab.wait_for("talosmachine/w-1", "Ready");
    assert_mentions(&lab.talosctl(1, "get systemdisk").ok(), &["sdb"]);

    lab.ichor(&format!("machine add {} --name w-2", lab.nodes[2])).ok();
    lab.edit("talosmachine/w-2", on_no_disk).ok();
    lab.wait_for("talosmachine/w-2", "InvalidSpec");
    lab.fault(2, "replace-machine");
    lab.ichor("machine approve w-2 --install-disk /dev/sda --yes").ok();
    lab.wait_for("talosmachine/w-2", "IdentityMismatch");

    assert_eq!(lab.applies(), [1, 1, 0]);
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(lab.ichor("machine list --cluster demo").ok().lines().count(), 1 + 5);
    lab.finish();
}
