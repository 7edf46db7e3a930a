//! Longhorn's and Rook's objects, as the scenarios write them, hold and release Ichor's work.

mod watchers;

use jiff::Timestamp;
use serde_json::{Value, json};

use self::watchers::Watchers;
use crate::lab::{Lab, ONE_OPERATOR, V1_14, assert_mentions};

const LONGHORN: &str = "longhorn.io/v1beta2";

impl Lab {
    fn put(&self, api_version: &str, kind: &str, name: &str, mut object: Value) {
        (object["apiVersion"], object["kind"], object["metadata"]) =
            (api_version.into(), kind.into(), json!({"name": name}));
        self.apply(&object.to_string()).ok();
    }

    fn put_storage(&self, mut spec: Value) {
        spec["clusterRef"] = json!({"name": "demo"});
        self.put("ichor.dev/v1alpha1", "TalosStorage", "disks", json!({"spec": spec}));
    }

    fn put_replica(&self, name: &str, node: &str, failed_at: &str) {
        let spec = json!({"volumeName": "pvc-1", "nodeID": node, "active": true, "healthyAt": "2026-01-01T00:00:00Z", "failedAt": failed_at});
        let state = if failed_at.is_empty() { "running" } else { "error" };
        self.put(LONGHORN, "Replica", name, json!({"spec": spec, "status": {"currentState": state}}));
    }

    fn put_volume(&self, replicas: u8) {
        self.put(
            LONGHORN,
            "Volume",
            "pvc-1",
            json!({"spec": {"numberOfReplicas": replicas}, "status": {"state": "attached"}}),
        );
    }

    fn report_ceph(&self, health: &str, code: &str) {
        let ceph = json!({"health": health, "details": {code: {}}, "lastChecked": format!("{:.0}", Timestamp::now())});
        self.put("ceph.rook.io/v1", "CephCluster", "main", json!({"status": {"ceph": ceph}}));
    }

    /// Sees an operation wait with this in its message, and change no machine.
    #[track_caller]
    fn is_held(&self, command: &str, why: &str) {
        let before = (self.installs_and_boots(), self.count("call", "Reset"));
        self.ichor(&format!("{command} --yes --no-wait")).ok();
        self.wait_for_operation(why);
        assert_eq!(
            (self.installs_and_boots(), self.count("call", "Reset"), self.cordoned()),
            (before.0, before.1, vec![])
        );
    }

    #[track_caller]
    fn completes(&self, meanwhile: impl Fn()) {
        let operation = format!("talosoperation/{}", self.open_operation()["metadata"]["name"].as_str().unwrap());
        self.wait("the operation to complete", || {
            meanwhile();
            self.find(&operation).filter(|it| it["status"]["phase"] == "Completed")
        });
    }
}

fn install_longhorn(lab: &Lab) {
    ["Node", "Volume", "Replica", "Setting"].iter().for_each(|kind| lab.define(LONGHORN, kind));
    // The rule of Longhorn's webhook.
    let flags = json!({"allowScheduling": {"type": "boolean"}, "evictionRequested": {"type": "boolean"}});
    let spec = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": flags, "x-kubernetes-validations": [{"rule": "!self.allowScheduling||!self.evictionRequested"}]});
    let patch =
        json!([{"op": "add", "path": "/spec/versions/0/schema/openAPIV3Schema/properties", "value": {"spec": spec}}]);
    lab.kubectl(&format!("patch crd/nodes.longhorn.io --type json --patch {patch}")).ok();
    let conditions =
        json!({"conditions": [{"type": "Ready", "status": "True"}, {"type": "Schedulable", "status": "True"}]});
    for name in ["w-1", "w-2"] {
        let spec =
            json!({"allowScheduling": true, "evictionRequested": false, "disks": {"one": {"allowScheduling": true}}});
        let status = json!({"conditions": conditions["conditions"], "diskStatus": {"one": conditions}});
        lab.put(LONGHORN, "Node", name, json!({"spec": spec, "status": status}));
    }
    lab.put_volume(2);
    lab.put_replica("a", "w-1", "");
}

#[test]
fn longhorn_gets_its_extensions_and_holds_an_upgrade_a_reboot_and_a_removal() {
    let lab = Lab::cluster(2, V1_14);
    lab.edit("taloscluster/demo", r#"{"spec":{"images":{"skipRegistration":true}}}"#).ok();
    install_longhorn(&lab);
    let selector = json!({"matchExpressions": [{"key": "slot", "operator": "Exists"}]});
    lab.put_storage(json!({"preset": "longhorn", "selector": selector}));
    lab.wait("the upgrade to be proposed", || {
        lab.wait_for("talosstorage/disks", "ExtensionsMissing").contains("w-1, w-2; an upgrade adds them").then_some(())
    });
    let (fail, mend) = (|| lab.put_replica("b", "w-2", "2026-01-02T00:00:00Z"), || lab.put_replica("b", "w-2", ""));

    fail();
    lab.is_held("operation approve", "volume pvc-1 has no healthy replica but that on w-1");
    lab.completes(mend);
    lab.wait_for("talosstorage/disks", "Ready");
    assert_mentions(&lab.live_config(1), &["node.longhorn.io/create-default-disk", "613e1592b2da"]);

    fail();
    lab.is_held("machine reboot w-1", "no healthy replica but that on w-1");
    lab.completes(mend);

    lab.put_storage(json!({"preset": "longhorn", "selector": selector, "timeout": "10s"}));
    lab.is_held("machine reset w-1", "could never finish");
    let flags = || {
        let spec = lab.get("nodes.longhorn.io/w-1")["spec"].take();
        [spec["allowScheduling"] == true, spec["evictionRequested"] == true]
    };
    lab.put_volume(1);
    lab.wait("the eviction to be asked for", || (flags() == [false, true]).then_some(()));
    assert_eq!(lab.wait_for_operation("gave up after 10s")["status"]["phase"], "Paused");
    assert_eq!((flags(), lab.cordoned(), lab.count("call", "Reset")), ([true, false], vec![], vec![0; 3]));

    lab.put_storage(json!({"preset": "longhorn", "selector": selector}));
    lab.ichor("operation resume --yes --no-wait").ok();
    lab.wait("the eviction to be asked for again", || (flags() == [false, true]).then_some(()));
    assert_eq!(lab.count("call", "Reset"), [0; 3]);
    lab.completes(|| drop(lab.kubectl("delete replicas.longhorn.io/a --ignore-not-found").ok()));
    assert_eq!(lab.count("call", "Reset"), [0, 1, 0]);
    lab.finish();
}

#[test]
fn ceph_holds_both_kinds_of_upgrade_a_reboot_and_a_removal_and_the_neighbours_hear_of_it() {
    let lab = Lab::cluster(1, V1_14);
    lab.ichor(&format!("install --enable clusters,upgrades --talosconfig demo/talosconfig {ONE_OPERATOR}")).ok();
    let watchers = Watchers::start(&lab);
    lab.define("ceph.rook.io/v1", "CephCluster");
    lab.put_storage(json!({"preset": "rook-ceph", "ceph": {"tolerate": ["RECENT_CRASH"]}}));
    lab.wait_for("talosstorage/disks", "Ready");
    let fail = || lab.report_ceph("HEALTH_WARN", "PG_DEGRADED");
    // The API goes away with the control plane, so this goes on only while the gate is seen to be shut.
    let mend_for = |object: &str| {
        if lab.find(object).is_some_and(|it| it.to_string().contains("waiting for storage")) {
            lab.report_ceph("HEALTH_WARN", "RECENT_CRASH");
        }
    };
    let mend = || mend_for("talosoperations");

    fail();
    lab.edit("talosmachine/cp-1", r#"{"spec":{"upgradeHold":true}}"#).ok();
    lab.is_held("upgrade talos v1.14.4", "is HEALTH_WARN (PG_DEGRADED)");
    lab.completes(mend);

    fail();
    lab.edit("taloscluster/demo", r#"{"spec":{"talosVersion":"v1.14.5"}}"#).ok();
    lab.put(
        "tuppr.home-operations.com/v1alpha1",
        "TalosUpgrade",
        "os",
        json!({"spec": {"talos": {"version": "v1.14.5"}}}),
    );
    lab.wait("tuppr's kind to wait", || {
        lab.get("talosupgrade/os")["status"].to_string().contains("PG_DEGRADED").then_some(())
    });
    assert_eq!(lab.booted(1).last().unwrap(), "v1.14.4");
    lab.wait("it to complete", || {
        mend_for("talosupgrade/os");
        (lab.get("talosupgrade/os")["status"]["phase"] == "Completed" && lab.open_operation().is_null()).then_some(())
    });

    lab.report_ceph("HEALTH_WARN", "\"*a*\" <!channel> @everyone");
    lab.is_held("machine reboot w-1", "@everyone");
    watchers.hear_of_the_standstill_as_text(&lab);
    lab.fault(1, "hold-reply Reboot");
    watchers.see_an_operation_under_way(&lab, mend);
    lab.kill_operators();
    lab.completes(mend);

    fail();
    lab.is_held("machine reset w-1", "PG_DEGRADED");
    lab.completes(mend);
    assert_eq!(lab.count("call", "Reset"), [0, 1]);
    watchers.have_heard_of_everything(&lab);
    lab.finish();
}
