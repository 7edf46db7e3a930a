//! Which nodes are upgraded, and how they are drained.

use ichor_plan::OwnPod;
use ichor_plan::run::{Name, Owner, Pod, Volume};
use serde_json::{Value, json};

use super::{Home, only};
use crate::fleet::pod;
use crate::world::{NOTHING, assert_state};

/// Upgrades a worker that has a pod of each sort.
fn drain(mut spec: Value, faults: &[&str]) -> Home {
    let mut home = Home::new("v1.13", &["cp", "w"]);
    let cache = Pod { has_local_data: true, ..pod("cache", Owner::Controller) };
    home.world.fleet.pods.insert("w".into(), vec![pod("bare", Owner::Nobody), cache, pod("agent", Owner::DaemonSet)]);
    faults.iter().for_each(|fault| home.world.fleet.fault(fault));
    spec["nodeSelector"] = only("w")["nodeSelector"].take();
    home.talos("os", "v1.13.9", spec);
    home
}

#[test]
fn a_node_is_drained_unless_nodrain_is_set_and_nothing_else_asks_for_it() {
    for (spec, drains) in [
        (json!({}), true),
        (json!({"drain": {"enabled": false, "force": false}}), true),
        (json!({"policy": {"nodrain": true}}), false),
        (json!({"policy": {"nodrain": true}, "drain": {"enabled": false}}), false),
        (json!({"policy": {"nodrain": true}, "drain": {}}), true),
        (json!({"policy": {"nodrain": true, "waitForVolumeDetach": true}}), true),
    ] {
        let mut home = drain(spec.clone(), &[]);
        home.until("os", "Completed", "");
        assert_eq!(home.did("evict"), if drains { &["bare", "cache"][..] } else { &[] }, "{spec}");
    }
}

#[test]
fn the_drain_switches_do_what_kubectls_do() {
    for (switch, blocker) in
        [("force", "apps/bare"), ("deleteLocalData", "apps/cache"), ("ignoreDaemonSets", "apps/agent")]
    {
        drain(json!({"drain": {switch: false}}), &[]).until("os", "Draining", &format!("blocked, since pod {blocker}"));
    }
    drain(json!({"drain": {"disableEviction": true}}), &["budget cache"]).until("os", "Completed", "");
    drain(json!({"drain": {"skipWaitForDeleteTimeout": 90}}), &["linger cache"]).until("os", "Completed", "");
    drain(json!({"policy": {"drainTimeout": "2m"}}), &["budget cache"]).until("os", "Failed", "gave up after 2m");

    let mut home = drain(json!({"policy": {"timeout": "10s"}}), &["linger cache"]);
    home.run(100);
    assert_state(home.state("os"), "Draining", &["apps/cache"]);
}

#[test]
fn volumes_are_waited_for_when_that_is_asked() {
    for (asked, reason) in [(true, "Draining"), (false, "Completed")] {
        let mut home = drain(json!({"policy": {"waitForVolumeDetach": asked}}), &[]);
        home.world.fleet.volumes.insert("w".into(), vec![Volume { name: "data".into(), claim: None }]);
        home.run(40);
        assert_eq!(home.state("os").0, reason);
    }
}

#[test]
fn the_operator_leaves_its_node_first_unless_placement_is_soft() {
    for (placement, evicted) in [("hard", &["operator"][..]), ("soft", &[])] {
        let mut home = Home::new("v1.13", &["cp", "w"]);
        home.world.fleet.pods.insert("w".into(), vec![pod("operator", Owner::Controller)]);
        let name = Name { namespace: "apps".into(), name: "operator".into() };
        home.world.observed.kubernetes.as_mut().unwrap().own_pod =
            Some(OwnPod { name, node: "w".into(), node_selector: [].into() });
        home.talos("os", "v1.13.9", json!({"policy": {"placement": placement}}));
        home.until("os", "Completed", "");
        assert_eq!(home.did("evict"), evicted);
    }
}

#[test]
fn parallelism_is_for_workers_and_only_force_gets_past_a_sick_etcd() {
    let mut home = Home::new("v1.13", &["cp1", "cp2", "cp3", "w1", "w2"]);
    home.world.live("cp3").services[1].healthy = Some(false);
    home.talos("os", "v1.13.9", json!({"parallelism": 3}));
    home.until("os", "QuorumAtRisk", "cp3");
    home.talos("os", "v1.13.9", json!({"parallelism": 3, "policy": {"force": true}}));
    home.until("os", "Completed", "");
    assert_eq!(home.world.fleet.outages, [&["cp2"][..], &["cp3"], &["cp1"], &["w1"], &["w1", "w2"]]);
}

#[test]
fn a_nodes_annotation_replaces_the_version_and_reopens_a_completed_run() {
    let mut home = Home::new("v1.13", &["cp", "w"]);
    home.talos("os", "v1.13.3", json!({}));
    home.until("os", "Completed", "");
    home.annotate_node("w", "version", "v1.13.1");
    home.until("os", "Completed", "");
    assert_eq!(home.did("install"), ["w ghcr.io/siderolabs/installer:v1.13.1"]);

    home.annotate_node("w", "version", "latest");
    home.talos("os", "v1.13.9", json!({}));
    home.until("os", "BuildTargetImage", "w: tuppr.home-operations.com/version");
}

#[test]
fn another_machine_at_a_nodes_address_holds_up_the_run() {
    let mut home = Home::new("v1.13", &["cp", "w"]);
    home.world.live("w").node_name = Some("other".into());
    home.talos("os", "v1.13.9", json!({}));
    home.until("os", "NodeUnreachable", "w cannot be read: other answers");
    assert_eq!(home.did("install"), NOTHING);
}

#[test]
fn a_cluster_that_manages_the_nodes_owns_the_version_and_a_matching_object_approves_it() {
    let mut home = Home::new("v1.13", &["cp", "w1", "w2"]);
    home.manage(json!({}));
    home.talos("os", "v1.13.9", json!({}));
    home.until("os", "VersionOwnedByCluster", "demo manages cp and wants Talos v1.13.3, not v1.13.9");

    let (factory, schematic) = ("factory.example.com", "a".repeat(64));
    home.world.spec("w2").upgrade_hold = true;
    home.manage(
        json!({"talosVersion": "v1.13.9", "images": {"factory": factory, "schematic": schematic}, "suspend": true}),
    );
    home.until("os", "ClusterSuspended", "");
    home.manage(json!({"suspend": false}));
    home.until("os", "Completed", "");
    assert_eq!(
        home.did("install"),
        ["cp", "w1"].map(|it| format!("{it} {factory}/metal-installer/{schematic}:v1.13.9"))
    );
}

#[test]
fn a_path_of_several_hops_is_left_to_the_clusters_own_operation() {
    let mut home = Home::new("v1.12", &["cp"]);
    home.manage(json!({"talosVersion": "v1.14.1"}));
    home.talos("os", "v1.14.1", json!({}));
    home.until("os", "SeveralHops", "approve TalosOperation");
}
