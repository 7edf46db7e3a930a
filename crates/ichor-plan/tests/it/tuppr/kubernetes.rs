//! `KubernetesUpgrade`

use serde_json::{Value, json};
use talos_config::Component;

use super::Home;
use crate::world::assert_state;

fn to(version: &str) -> Value {
    json!({"kubernetes": {"version": version}})
}

#[test]
fn every_component_moves_to_the_mirror_behind_one_round_of_checks_and_nothing_reboots() {
    let mut home = Home::new("v1.13", &["cp", "w"]);
    let mut spec = to("v1.35.2");
    spec["kubernetes"]["imageRepository"] = json!("registry.example.com:5000/k8s/");
    spec["healthChecks"] = json!([{"apiVersion": "v1", "kind": "Node", "expr": "true"}]);
    home.apply("k8s", spec);
    home.until("k8s", "Completed", "");

    for component in Component::ALL {
        let image = format!("registry.example.com:5000/k8s/{}:v1.35.2", component.name());
        assert_eq!(home.world.config("cp").image(component).unwrap().reference, image);
    }
    assert_eq!(home.phases, ["HealthChecking", "Upgrading", "Completed"].map(|it| format!("k8s {it}")));
    assert_eq!((home.told("HealthChecksPassed"), home.world.fleet.outages.len()), (1, 0));
    let status = json!(home.object("k8s"))["status"].take();
    assert_eq!([&status["currentVersion"], &status["history"][0]["fromVersion"]], ["v1.35.2", "v1.34.1"]);
    assert_eq!((&status["controllerNode"], &status["retries"]), (&json!("cp"), &json!(1)));
}

#[test]
fn a_cluster_at_the_version_is_untouched_until_a_kubelet_or_an_api_server_lags() {
    let mut home = Home::new("v1.13", &["cp", "w"]);
    home.apply("k8s", to("v1.34.1"));
    home.until("k8s", "Completed", "");
    assert!(home.world.fleet.log.is_empty() && home.progress("k8s").history.is_empty());

    home.world.edit_by_hand("w", "machine: {kubelet: {image: ghcr.io/siderolabs/kubelet:v1.33.0}}");
    home.until("k8s", "Completed", "");
    home.world.edit_by_hand("cp", "cluster: {apiServer: {image: registry.k8s.io/kube-apiserver:v1.34.0}}");
    home.until("k8s", "Completed", "");
    assert_eq!(home.did("retag"), ["kubelet w v1.34.1", "kube-apiserver cp v1.34.1"]);
}

#[test]
fn a_step_that_kubernetes_or_talos_does_not_support_stalls() {
    for (talos, version, reason) in [
        ("v1.13", "v1.36.0", "SkippedMinor"),
        ("v1.13", "v1.33.9", "MinorDowngrade"),
        ("v1.11", "v1.35.0", "IncompatibleVersions"),
    ] {
        let mut home = Home::new(talos, &["cp"]);
        home.apply("k8s", to(version));
        home.run(5);
        assert_state(home.state("k8s"), reason, &["cp", version]);
        assert!(home.world.fleet.log.is_empty());
    }
}

#[test]
fn only_the_oldest_object_is_acted_on_and_a_cluster_owns_the_version() {
    let mut home = Home::new("v1.13", &["cp"]);
    home.manage(json!({}));
    home.apply("older", to("v1.34.2"));
    home.apply("newer", to("v1.34.3"));
    home.until("newer", "DuplicateUpgrade", "older came first");
    assert_state(home.state("older"), "VersionOwnedByCluster", &["v1.34.1", "v1.34.2"]);
    home.manage(json!({"kubernetesVersion": "v1.34.2"}));
    home.until("older", "Completed", "");
    assert_eq!(home.did("retag").last(), Some(&"kubelet cp v1.34.2"));
}
