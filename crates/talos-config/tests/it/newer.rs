//! Patches for a Talos that is newer than the field table.

use serde_json::json;
use talos_config::{Config, Contract, Impact, Patch, Platform, Source, diff};

use crate::support::{document, legacy, worker};

const NEWER: Contract = Contract::new(1, Contract::LATEST.minor() + 1);

fn for_newer(patches: &[&str]) -> Config {
    let mut config = worker(Contract::LATEST);
    patches
        .iter()
        .for_each(|text| config.apply(&Patch::parse_for(text, Source::new("patch"), NEWER).unwrap()).unwrap());
    config
}

#[test]
fn what_is_unknown_passes_only_to_a_newer_talos_and_needs_a_reboot() {
    for (text, written) in [
        ("machine: {future: {version: 1.10}}", "version: 1.10\n"),
        ("[{op: add, path: /machine/future, value: 0o644}]", "future: 0o644\n"),
        (&document("FutureConfig", "name: a, size: 0"), "kind: FutureConfig\nname: a\nsize: 0\n"),
        (&document("KubeletConfig", "future: 010"), "future: 010\n"),
    ] {
        let patch = Patch::parse_for(text, Source::new("patch"), Contract::LATEST);
        assert!(patch.and_then(|patch| worker(Contract::LATEST).apply(&patch)).is_err(), "{text}");

        let config = for_newer(&[text]);
        assert!(config.to_yaml().contains(written), "{text}");
        assert_eq!(config.validate(Platform::Metal, NEWER), []);
        assert!(config.validate(Platform::Metal, Contract::LATEST)[0].message.starts_with("is not known to Talos"));
        assert_eq!(diff(&worker(Contract::LATEST), &config)[0].impact(NEWER), Impact::Reboot);
        assert_eq!(diff(&Config::parse_lenient(&config.to_yaml()).unwrap(), &config), []);
    }
}

#[test]
fn unknown_values_merge_and_can_be_deleted() {
    let config = for_newer(&[
        "machine: {future: {kept: 1, off: true, gone: a, list: [{name: a}, {name: b}]}}",
        "machine: {future: {kept: null, off: false, gone: {$patch: delete}, list: [{name: c}]}}",
        "machine: {future: {list: [{name: a, $patch: delete}]}}",
        &document("FutureConfig", "name: a"),
        &document("FutureConfig", "name: a, $patch: delete"),
    ]);
    let expected = json!({"kept": 1, "off": false, "list": [{"name": "b"}, {"name": "c"}]});
    assert_eq!(legacy(&config, "/machine/future"), expected);
    assert_eq!(config.document("FutureConfig", Some("a")), None);
}

#[test]
fn what_the_table_knows_is_still_checked() {
    assert!(Patch::parse_for("debug: maybe", Source::new("patch"), NEWER).is_err());
    let embedded = |document| Patch::from_documents_for(&[document], Source::new("patch"), NEWER);
    assert!(embedded(json!({"machine": {"future": null}})).is_err());
    assert!(embedded(json!({"apiVersion": "v2", "kind": "Config", "debug": true})).is_err());
    assert!(!embedded(json!({"machine": {"future": 1}})).unwrap().holds_secrets());
    assert!(embedded(json!({"machine": {"future": {"apiToken": "a"}}})).unwrap().holds_secrets());
}
