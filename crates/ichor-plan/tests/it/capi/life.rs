//! When a config's Secrets are written, and when they are left alone.

use ichor_api::ResourceExt;
use ichor_api::capi::{FINALIZER, PAUSED};
use jiff::SignedDuration;
use serde_json::{Value, json};
use talos_config::ClientCredentials;

use super::Orchard;
use crate::world::{NOTHING, assert_state};

const DATA: &str = "m-1-bootstrap-data";

fn of(role: &str) -> Value {
    json!({"generateType": role})
}

#[test]
fn nothing_is_written_before_the_infrastructure_and_endpoint_or_in_a_pause() {
    let mut orchard = Orchard::new(of("worker"));
    let endpoint = orchard.cluster.endpoint.take();
    for (has_infrastructure, words) in [(false, "infrastructure"), (true, "controlPlaneEndpoint")] {
        orchard.cluster.has_infrastructure = has_infrastructure;
        orchard.turn();
        assert_state(orchard.state(), "WaitingForClusterInfrastructure", &[words]);
    }
    assert_eq!(orchard.status().conditions[0].severity.as_deref(), Some("Info"));

    orchard.cluster.endpoint = endpoint;
    orchard.config.annotations_mut().insert(PAUSED.into(), String::new());
    orchard.turn();
    orchard.config.annotations_mut().clear();
    orchard.cluster.is_paused = true;
    orchard.turn();
    assert!(orchard.secrets.is_empty());

    orchard.cluster.is_paused = false;
    orchard.turn();
    let kinds: Vec<_> = orchard.status().conditions.into_iter().map(|condition| condition.r#type).collect();
    assert_eq!(kinds, ["Ready", "ClientConfigAvailable", "DataSecretAvailable"]);
}

#[test]
fn a_ready_config_writes_nothing_and_a_deleted_secret_comes_back_the_same() {
    let mut orchard = Orchard::settled(of("controlplane"));
    let data = orchard.text(DATA, "value");
    orchard.now += SignedDuration::from_hours(24);
    orchard.owner.version = Some("v1.35.0".into());
    assert!(!orchard.turn() && orchard.written.is_empty());

    orchard.owner.version = Some("v1.34.1".into());
    for name in [DATA, "orchard-ca", "orchard-talosconfig"] {
        orchard.secrets.remove(name);
        orchard.turn();
        assert_eq!(orchard.written, [name]);
    }
    assert_eq!(orchard.text(DATA, "value"), data);

    orchard.owner.is_deleted = true;
    orchard.secrets.remove(DATA);
    orchard.turn();
    assert_eq!(orchard.written, NOTHING);
}

#[test]
fn a_lost_bundle_is_never_made_again() {
    let mut orchard = Orchard::settled(of("worker"));
    orchard.secrets.retain(|name, _| name == "orchard-ca");
    orchard.config.status = None;
    orchard.turn();
    assert_state(orchard.state(), "DataSecretGenerationFailed", &["Secret orchard-talos is missing"]);

    // Nor with the CA gone too, for a machine that has had data.
    orchard.secrets.clear();
    orchard.owner.data_secret_name = Some(DATA.into());
    orchard.turn();
    assert!(orchard.secrets.is_empty());
}

#[test]
fn a_moved_config_takes_up_its_owners_secret_unread() {
    for name in [DATA, "somebody-elses"] {
        let mut orchard = Orchard::new(of("worker"));
        orchard.put(name, &[("value", "not even a config")]);
        (orchard.cluster.has_infrastructure, orchard.owner.data_secret_name) = (false, Some(name.into()));
        orchard.turn();
        assert_eq!((orchard.status().ready, orchard.status().data_secret_name.as_deref()), (true, Some(name)));
        assert_eq!(orchard.written, NOTHING);
    }
}

#[test]
fn a_pools_data_follows_its_version_and_its_next_config_but_not_a_takeover() {
    let mut orchard = Orchard::new(json!({"generateType": "worker", "hostname": {"source": "MachineName"}}));
    orchard.put("orchard-talos", &[("bundle", &crate::world::BUNDLE)]);
    orchard.put(DATA, &[("value", "what CABPT made")]).controller = Some("config-uid".into());
    (orchard.owner.is_pool, orchard.owner.data_secret_name) = (true, Some(DATA.into()));
    orchard.turn();
    assert_eq!(orchard.written, NOTHING);

    orchard.owner.version = Some("v1.35.0".into());
    orchard.turn();
    assert!(orchard.text(DATA, "value").contains("kubelet:v1.35.0") && orchard.data().hostname().is_none());

    (orchard.config.metadata.uid, orchard.config.status) = (Some("next-uid".into()), None);
    orchard.config.spec.strategic_patches = Some(vec!["machine: {env: {A: b}}".into()]);
    orchard.turn();
    assert_eq!(
        (&orchard.legacy()["machine"]["env"]["A"], orchard.secrets[DATA].controller.as_deref()),
        (&json!("b"), Some("next-uid"))
    );
    assert!(!orchard.turn() && orchard.written.is_empty());
}

#[test]
fn the_talosconfig_follows_the_addresses_and_is_renewed_before_it_expires() {
    let mut orchard = Orchard::settled(of("controlplane"));
    let read = |orchard: &Orchard| {
        let text = orchard.text("orchard-talosconfig", "talosconfig");
        assert_eq!(orchard.status().talos_config.as_ref(), Some(&text));
        ClientCredentials::from_talosconfig(&text).unwrap()
    };
    let (first, _) = read(&orchard);
    orchard.addresses = vec!["192.0.2.12".into(), "192.0.2.11".into()];
    orchard.turn();
    assert!(read(&orchard) == (first.clone(), vec!["192.0.2.11".into(), "192.0.2.12".into()]));

    orchard.now += SignedDuration::from_hours(270 * 24);
    assert!(!orchard.turn());
    orchard.now += SignedDuration::from_hours(10 * 24);
    orchard.turn();
    assert!(read(&orchard).0.expires() > first.expires());

    orchard.secrets.get_mut("orchard-talosconfig").unwrap().controller = None;
    orchard.addresses.clear();
    orchard.turn();
    assert_eq!(orchard.written, NOTHING);
}

#[test]
fn only_a_spec_that_can_never_work_is_a_failure_and_ignored_data_is_a_warning() {
    for spec in [of("master"), of("none"), json!({"generateType": "worker", "talosVersion": "latest"})] {
        let orchard = Orchard::settled(spec);
        assert_state(orchard.state(), "DataSecretGenerationFailed", &["spec."]);
        assert_eq!(
            (orchard.status().failure_reason.as_deref(), orchard.secrets.len()),
            (Some("InvalidConfiguration"), 0)
        );
    }
    let orchard = Orchard::settled(json!({"generateType": "worker", "data": "version: v1alpha1"}));
    assert_eq!(orchard.warnings, ["DataIgnored: spec.data has no effect unless generateType is none"]);
}

#[test]
fn cabpts_finalizer_goes_with_the_config() {
    let mut orchard = Orchard::new(of("worker"));
    orchard.config.metadata.finalizers = Some(vec![FINALIZER.into()]);
    orchard.config.metadata.deletion_timestamp = serde_json::from_value(json!("2026-01-01T00:00:00Z")).ok();
    orchard.turn();
    assert!(orchard.config.finalizers().is_empty() && orchard.secrets.is_empty());
}

#[test]
fn a_cluster_that_has_run_gets_no_new_keys_even_without_its_ca() {
    for has_control_plane in [true, false] {
        let mut orchard = Orchard::settled(of("controlplane"));
        orchard.secrets.retain(|name, _| name == "orchard-talosconfig" && !has_control_plane);
        (orchard.config.status, orchard.cluster.has_control_plane) = (None, has_control_plane);
        orchard.turn();
        assert_state(orchard.state(), "DataSecretGenerationFailed", &["Secret orchard-talos is missing"]);
    }
}

#[test]
fn a_pool_that_goes_back_gets_its_old_config_and_a_bad_new_one_is_not_ready() {
    let mut orchard = Orchard::new(of("worker"));
    (orchard.owner.is_pool, orchard.owner.config_name) = (true, Some("config".into()));
    orchard.turn();
    let first = orchard.text(DATA, "value");
    orchard.put(DATA, &[("value", "the next config's")]).controller = Some("next-uid".into());
    orchard.turn();
    assert_eq!(orchard.text(DATA, "value"), first);

    (orchard.config.status, orchard.owner.data_secret_name) = (None, Some(DATA.into()));
    orchard.config.spec.generate_type = "wroker".into();
    orchard.turn();
    assert_state(orchard.state(), "DataSecretGenerationFailed", &["wroker"]);
}

#[test]
fn a_new_machine_does_not_boot_from_the_data_of_an_old_namesake() {
    let mut orchard = Orchard::new(of("worker"));
    orchard.put(DATA, &[("value", "old")]).controller = Some("old-uid".into());
    orchard.turn();
    assert_state(orchard.state(), "DataSecretGenerationFailed", &["another Cluster or config"]);
}

#[test]
fn a_pool_that_was_left_behind_catches_up_after_a_move() {
    let mut orchard = Orchard::new(of("worker"));
    orchard.owner.is_pool = true;
    orchard.turn();
    (orchard.config.status, orchard.owner.data_secret_name) = (None, Some(DATA.into()));
    orchard.turn();
    assert_eq!(orchard.written, NOTHING);

    (orchard.config.status, orchard.owner.version) = (None, Some("v1.35.0".into()));
    orchard.turn();
    assert!(orchard.text(DATA, "value").contains("kubelet:v1.35.0"));
}

#[test]
fn a_ca_that_does_not_fit_the_bundle_is_told_of_and_left() {
    let mut orchard = Orchard::new(of("worker"));
    orchard.put("orchard-talos", &[("bundle", &crate::world::BUNDLE)]);
    orchard.put("orchard-ca", &[("tls.crt", "another")]);
    orchard.turn();
    assert_eq!(orchard.written, [DATA]);
    assert!(matches!(&orchard.warnings[..], [only] if only.contains("orchard-ca holds another Kubernetes CA")));
}

#[test]
fn the_clusters_talosconfig_is_made_anew_if_it_cannot_be_read() {
    let mut orchard = Orchard::settled(of("controlplane"));
    orchard.put("orchard-talosconfig", &[("talosconfig", "junk")]);
    orchard.turn();
    assert!(orchard.status().talos_config.is_some_and(|text| text.contains("context: orchard")));
}

#[test]
fn a_pool_does_not_overwrite_the_data_of_a_machine_with_its_name() {
    let mut orchard = Orchard::new(of("worker"));
    (orchard.owner.is_pool, orchard.has_namesake) = (true, true);
    orchard.put(DATA, &[("value", "the machine's")]).controller = Some("machines-config-uid".into());
    orchard.turn();
    assert_state(orchard.state(), "DataSecretGenerationFailed", &["another Cluster or config"]);
    assert_eq!(orchard.text(DATA, "value"), "the machine's");
}

#[test]
fn of_somebody_elses_talosconfig_only_this_clusters_part_is_shown_and_its_expiry_is_told() {
    let mut orchard = Orchard::settled(of("controlplane"));
    let own = orchard.text("orchard-talosconfig", "talosconfig");
    let several = format!("{own}    other:\n        key: b3RoZXI=\n");
    orchard.put("orchard-talosconfig", &[("talosconfig", &several)]).controller = None;
    orchard.turn();
    assert_eq!(orchard.status().talos_config, Some(own));

    orchard.now += SignedDuration::from_hours(400 * 24);
    orchard.turn();
    assert_state(orchard.state(), "ClientConfigGenerationFailed", &["expired"]);
}
