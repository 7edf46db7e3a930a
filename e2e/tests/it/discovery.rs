//! From a scan to a worker with volumes and links of its own, and on to other addresses.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::lab::{Lab, V1_12, V1_14, assert_mentions};

fn finds_approves_and_follows(version: &str) {
    let lab = Lab::start(4, version);
    lab.init(&format!("--preset single --image {}", crate::lab::IMAGE));
    let at = |last: u8| format!("{}.{last}", lab.nodes[0].rsplit_once('.').unwrap().0);
    let outside = TcpListener::bind((at(41), 50_000)).unwrap();
    outside.set_nonblocking(true).unwrap();
    lab.fault(1, "plug-stick");

    let disks = json!([{"role": "userVolume", "name": "data", "match": {"minGB": 400}}]);
    let rule = |name: &str, address: &str, approve: bool| {
        let matching = json!({"model": "talos-sim*", "address": address});
        json!({"name": name, "match": matching, "role": "worker", "hostname": format!("{name}-{{mac}}"), "installDisk": {"maxGB": 100}, "disks": disks, "approve": approve})
    };
    let rules = [rule("auto", &lab.nodes[1], true), rule("held", &format!("{}/24", at(0)), false)];
    let discovery = json!({"addresses": [format!("{}-{}", at(2), at(40))], "interval": "1s", "defaultsRules": rules});
    lab.edit(
        "taloscluster/demo",
        &json!({"spec": {"discovery": discovery, "upgradeStrategy": {"soak": "1s"}}}).to_string(),
    )
    .ok();

    let hardware: Vec<Value> = serde_json::from_str(&lab.read("sim/nodes.json")).unwrap();
    let mac = |index: usize| hardware[index]["mac"].as_str().unwrap();
    let [auto, moving, rebooting] =
        [("auto", 1), ("held", 2), ("held", 3)].map(|(rule, index)| format!("{rule}-{}", mac(index).replace(':', "")));
    let object = |name: &str| format!("talosmachine/{name}");
    lab.wait_for(&object(&auto), "Ready");
    assert_mentions(&lab.talosctl(1, "get systemdisk").ok(), &["sda"]);
    assert_mentions(&lab.live_config(1), &["UserVolumeConfig", "disk.wwid"]);
    assert_eq!(lab.get(&object(&auto))["spec"]["defaultsRule"], "auto");
    lab.wait_for(&object(&moving), "Pending");
    assert_mentions(&lab.ichor(&format!("machine describe {moving}")).ok(), &["SIM HDD", mac(2)]);

    lab.fault(3, "plug-stick");
    lab.wait("the stick", || lab.get(&object(&rebooting))["status"]["hardware"]["disks"].get(2).cloned());
    lab.ichor(&format!("machine approve {rebooting} --install-disk /dev/sdc --yes")).fails(1, &["boot medium"]);
    lab.fault(2, &format!("move {}", at(30)));
    let moved_to = |name: &str, address: String| {
        lab.wait("the move", || (lab.get(&object(name))["status"]["moved"]["to"] == address).then_some(()))
    };
    let before = lab.get(&object(&moving))["status"]["certificate"].clone();
    moved_to(&moving, at(30));
    lab.wait("its new certificate", || (lab.get(&object(&moving))["status"]["certificate"] != before).then_some(()));

    lab.ichor("suspend").ok();
    assert_eq!(lab.ichor("machine approve --selector ichor.dev/rule=held --yes").ok().lines().count(), 2);
    lab.wait_for(&object(&rebooting), "Suspended");
    lab.fault(3, "power-off");
    lab.fault(3, "power-on");
    lab.wait_for(&object(&rebooting), "CertificateChanged");
    lab.ichor("resume").ok();
    lab.wait_for(&object(&moving), "Ready");
    assert_eq!(lab.applies()[3], 0);
    lab.ichor(&format!("machine approve {rebooting} --accept-new-certificate --yes")).ok();
    lab.wait_for(&object(&rebooting), "Ready");

    // A member is followed through its Node, and a link that cuts it off undoes itself.
    lab.fault(3, &format!("move {}", at(50)));
    moved_to(&rebooting, at(50));
    let link =
        |link: Value| lab.edit(&object(&auto), &json!({"spec": {"network": {"links": [link]}}}).to_string()).ok();
    link(json!({"name": "bond0", "bond": {"macs": [mac(1)]}, "addresses": [format!("{}/24", lab.nodes[1])]}));
    lab.wait("the bond", || lab.live_config(1).contains("BondConfig").then_some(()));
    lab.wait_for(&object(&auto), "Ready");
    link(json!({"name": "lan", "mac": mac(1), "vlans": [{"id": 7, "dhcp": ["ipv4"]}]}));
    assert_mentions(&lab.wait_for(&object(&auto), "RolloutFailed"), &["went back"]);
    assert!(lab.live_config(1).contains("BondConfig"));

    assert_eq!(lab.get("talosmachines")["items"].as_array().unwrap().len(), 4);
    assert_eq!(outside.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    lab.finish();
}

#[test]
fn machines_are_found_approved_and_followed_at_v1_12() {
    finds_approves_and_follows(V1_12);
}

#[test]
fn machines_are_found_approved_and_followed_at_v1_14() {
    finds_approves_and_follows(V1_14);
}
