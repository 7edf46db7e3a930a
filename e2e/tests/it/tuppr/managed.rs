//! Both modules in one operator, on the same nodes.

use serde_json::json;

use super::stage::Stage;
use crate::lab::{IMAGE, V1_12};

#[test]
fn an_object_waits_until_the_cluster_wants_its_version_and_then_serves_as_the_approval() {
    let stage = Stage::managed(V1_12);
    stage.ichor(&format!("install --enable clusters,upgrades --talosconfig demo/talosconfig --image {IMAGE}")).ok();
    stage.apply_strictly(&Stage::upgrade("os", json!({"talos": {"version": "v1.12.7"}})).to_string());
    stage.await_state(
        "talosupgrade/os",
        "VersionOwnedByCluster",
        "demo manages cp-1 and wants Talos v1.12.6, not v1.12.7",
    );

    stage.edit("taloscluster/demo", r#"{"spec":{"talosVersion":"v1.12.7"}}"#).ok();
    stage.await_state("talosupgrade/os", "Completed", "");
    stage.wait_for("taloscluster/demo", "Ready");
    assert_eq!(stage.upgraded_to("v1.12.7"), ["cp-1", "w-1"]);
    stage.wait("the cluster's own operation to be withdrawn", || {
        let operations = stage.get("talosoperations");
        operations["items"].as_array()?.iter().all(|it| it["status"]["phase"] == "Superseded").then_some(())
    });
    stage.finish();
}
