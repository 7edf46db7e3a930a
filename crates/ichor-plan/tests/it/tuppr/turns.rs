//! Several objects.

use serde_json::json;

use super::{Home, only};
use crate::world::assert_state;

fn two(first: &str, second: &str) -> serde_json::Value {
    let term = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [first, second]});
    json!({"nodeSelector": {"matchExpressions": [term]}})
}

#[test]
fn plans_go_in_the_order_in_which_they_came_and_do_not_interleave() {
    let mut home = Home::new("v1.13", &["cp", "w1", "w2", "w3", "w4"]);
    home.talos("zebra", "v1.13.9", two("w2", "w4"));
    home.run(1);
    home.talos("middle", "v1.13.9", two("w1", "w3"));
    home.until("middle", "WaitingForOtherUpgrade", "TalosUpgrade/zebra");
    home.talos("aardvark", "v1.13.9", only("cp"));
    home.until("aardvark", "Completed", "");
    assert_eq!(home.world.fleet.outages, [["w2"], ["w4"], ["w1"], ["w3"], ["cp"]]);
}

#[test]
fn a_plan_whose_window_closes_stands_aside_and_does_not_cut_in_when_it_reopens() {
    let mut home = Home::new("v1.13", &["cp", "w1", "w2", "w3", "w4"]);
    let mut nightly = two("w1", "w2");
    nightly["maintenance"] = json!({"windows": [{"start": "0 2 * * *", "duration": "1h"}]});
    home.world.now = "2027-01-01T02:00:00Z".parse().unwrap();
    home.talos("nightly", "v1.13.9", nightly);
    home.until("nightly", "Rebooting", "w1");
    home.talos("other", "v1.13.9", two("w3", "w4"));
    home.change("nightly", |object| object["spec"]["maintenance"]["windows"][0]["duration"] = json!("1s"));
    home.until("nightly", "MaintenanceWindow", "2027-01-02T02:00:00Z");

    home.until("other", "Rebooting", "w3");
    home.change("nightly", |object| object["spec"]["maintenance"]["windows"][0]["duration"] = json!("1h"));
    home.until("nightly", "WaitingForOtherUpgrade", "TalosUpgrade/other");
    assert_eq!(home.progress("nightly").next_maintenance_window, None);
    home.until("nightly", "Completed", "");
    assert_eq!(home.world.fleet.outages, [["w1"], ["w3"], ["w4"], ["w2"]]);
}

#[test]
fn two_plans_with_different_versions_do_not_fight_over_a_node() {
    let mut home = Home::new("v1.13", &["cp", "w"]);
    home.talos("all", "v1.13.9", json!({}));
    home.talos("pinned", "v1.13.5", only("w"));
    home.until("pinned", "Completed", "");
    home.run(30);
    assert_eq!(home.did("reboot"), ["cp", "w", "w"]);
}

#[test]
fn kubernetes_waits_for_any_pending_talos_upgrade_unless_that_needs_it() {
    let mut home = Home::new("v1.13", &["cp"]);
    home.apply("k8s", json!({"kubernetes": {"version": "v1.35.0"}}));
    home.talos("os", "v1.13.9", json!({}));
    home.annotate("os", "suspend", Some("true"));
    home.run(10);
    assert_state(home.state("k8s"), "WaitingForOtherUpgrade", &["TalosUpgrade/os"]);
    home.annotate("os", "suspend", None);
    home.until("k8s", "Completed", "");
    assert_eq!(
        home.phases.iter().filter(|it| it.ends_with("Completed")).collect::<Vec<_>>(),
        ["os Completed", "k8s Completed"]
    );

    let mut home = Home::new("v1.13", &["cp"]);
    let old = home.world.config("cp").to_yaml().replace("v1.34.1", "v1.31.4");
    home.world.set_config("cp", &talos_config::Config::parse(&old).unwrap(), true);
    home.talos("os", "v1.14.1", json!({}));
    home.until("os", "IncompatibleVersions", "cp runs Kubernetes v1.31.4");
    home.apply("k8s", json!({"kubernetes": {"version": "v1.32.0"}}));
    home.until("os", "Completed", "");
}

#[test]
fn nothing_starts_while_another_holds_the_cluster_lock() {
    let mut home = Home::new("v1.13", &["cp"]);
    home.world.observed.kubernetes.as_mut().unwrap().lock_held_by = Some("rollout/ichor-system/demo".into());
    home.talos("os", "v1.13.9", json!({}));
    home.run(10);
    assert_state(home.state("os"), "WaitingForOtherUpgrade", &["rollout/ichor-system/demo"]);
    assert!(home.world.fleet.log.is_empty());
}
