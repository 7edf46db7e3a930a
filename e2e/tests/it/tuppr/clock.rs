//! The sample manifests with windows. The operator takes no other clock than the real one, so the loop runs here.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use ichor_engine::alertmanager::Silencer;
use ichor_engine::tuppr::{Options, TALOSCONFIG_SECRET, Upgrader};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::Notify;

use super::stage::{GENERIC, Stage};
use crate::lab::{connect, sample};

/// The loop, with a clock that runs on from wherever it is set.
struct Loop {
    ahead: Arc<Mutex<SignedDuration>>,
    _runtime: Runtime,
}

impl Loop {
    fn start(stage: &Stage) -> Self {
        let (runtime, ahead) = (Runtime::new().unwrap(), Arc::<Mutex<SignedDuration>>::default());
        let (kubeconfig, offset) = (std::fs::read_to_string(stage.path("demo/kubeconfig")).unwrap(), ahead.clone());
        runtime.spawn(async move {
            let client = connect(&kubeconfig).await.unwrap();
            let options = Options {
                namespace: "ichor-system".into(),
                talosconfig_secret: TALOSCONFIG_SECRET.into(),
                own_pod: None,
            };
            let (changed, now) = (Arc::new(Notify::new()), move || Timestamp::now() + *offset.lock().unwrap());
            let silencer = Silencer::new(None, None).unwrap();
            let mut upgrader = Upgrader::new(client, options, silencer, changed.clone(), now);
            loop {
                let recheck = upgrader.pass().await.map_or(Duration::MAX, |pass| pass.recheck);
                let _woken_or_due =
                    tokio::time::timeout(recheck.min(Duration::from_millis(500)), changed.notified()).await;
            }
        });
        Self { ahead, _runtime: runtime }
    }

    fn set_clock(&self, time: &str) {
        *self.ahead.lock().unwrap() = time.parse::<Timestamp>().unwrap().duration_since(Timestamp::now());
    }
}

#[test]
fn batches_start_only_in_their_windows_and_behind_their_checks_and_talos_goes_before_kubernetes() {
    let stage = Stage::start("v1.12.4", "1.34.1", &["cp-1", "w-1", "w-2", "w-3"].map(|name| (name, GENERIC)));
    stage
        .ichor("install --enable upgrades --talosconfig demo/kubeconfig")
        .fails(1, &["demo/kubeconfig", "talosconfig"]);
    stage.run(stage.command("talosctl", "config add another-cluster"), "").ok();
    stage.ichor("install --enable upgrades --talosconfig demo/talosconfig").ok();
    let stored = BASE64_STANDARD.decode(stage.get("secret/ichor-talosconfig")["data"]["config"].as_str().unwrap());
    assert!(!String::from_utf8(stored.unwrap()).unwrap().contains("another-cluster"));
    let upgrades = Loop::start(&stage);
    let await_window = |object: &str, opens: &str| {
        assert_eq!(stage.await_state(object, "MaintenanceWindow", opens)["nextMaintenanceWindow"], opens);
    };

    // 02:30 is skipped in Berlin on this Sunday, and the Saturday before it is not the month's first.
    upgrades.set_clock("2027-03-27T12:00:00Z");
    stage.guard("w-1");
    stage.apply_strictly(&sample("talosupgrade-0.1-drain-window"));
    await_window("talosupgrade/weekend-workers", "2027-03-28T01:00:00Z");
    upgrades.set_clock("2027-03-28T03:40:00Z");
    stage.wait("the first batch", || stage.upgraded_to("v1.12.6").first().map(drop));
    upgrades.set_clock("2027-03-28T04:00:00Z");
    stage.kubectl("delete poddisruptionbudget/guard").ok();
    await_window("talosupgrade/weekend-workers", "2027-04-03T22:00:00Z");
    assert_eq!(stage.upgraded_to("v1.12.6"), ["w-2", "w-1"]);
    upgrades.set_clock("2027-04-03T22:00:00Z");
    let status = stage.await_state("talosupgrade/weekend-workers", "Completed", "");
    assert!(status["startedAt"].as_str().unwrap().starts_with("2027-03-28"), "{status}");
    assert_eq!((&status["nextMaintenanceWindow"], stage.installs().len()), (&Value::Null, 3));
    assert!(stage.installs().iter().all(|call| call["stage"] == true));

    stage.apply_strictly(&sample("kubernetesupgrade-0.1-basic"));
    await_window("kubernetesupgrade/k8s", "2027-04-05T12:15:00Z");
    stage.apply_strictly(&sample("kubernetesupgrade-0.1-basic").replace("name: k8s", "name: second"));
    stage.await_state("kubernetesupgrade/second", "DuplicateUpgrade", "k8s came first");

    stage.define("ceph.rook.io/v1", "CephCluster");
    stage.define("volsync.backube/v1alpha1", "ReplicationSource");
    stage.define("postgresql.cnpg.io/v1", "Cluster");
    stage.apply_strictly(&sample("talosupgrade-0.1-storage-gates"));
    stage.await_state("talosupgrade/gated", "HealthChecking", "storage has recovered");
    upgrades.set_clock("2027-04-05T12:15:00Z");
    stage.await_event("HealthChecksFailed");
    stage.await_state("kubernetesupgrade/k8s", "WaitingForOtherUpgrade", "TalosUpgrade/gated");

    let set_database = |ready: u32| {
        let status = json!({"readyInstances": ready, "phase": "Cluster in healthy state"});
        let metadata = json!({"name": "main", "namespace": "databases"});
        let spec = json!({"instances": 3});
        let mut database = json!({"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "metadata": metadata});
        (database["spec"], database["status"]) = (spec, status);
        stage.apply_strictly(&database.to_string());
    };
    stage.kubectl("create namespace storage").ok();
    stage.kubectl("create namespace databases").ok();
    set_database(2);
    stage.set_ceph_health("storage", "HEALTH_OK");
    stage.await_state("talosupgrade/gated", "HealthChecking", "databases have all their instances");
    assert_eq!(stage.installs().len(), 3);
    set_database(3);

    stage.await_state("talosupgrade/gated", "Completed", "");
    stage.await_state("kubernetesupgrade/k8s", "Completed", "");
    let nodes = stage.get("nodes");
    assert!(
        nodes["items"].as_array().unwrap().iter().all(|it| it["status"]["nodeInfo"]["kubeletVersion"] == "v1.35.3")
    );
    assert_eq!(stage.upgraded_to("v1.12.6"), ["w-2", "w-1", "w-3", "cp-1"]);
    drop(upgrades);
    stage.finish();
}
