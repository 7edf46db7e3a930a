//! Patches that reach us inside a Kubernetes object.

use serde_json::{Value as Json, json};
use talos_config::{Config, Error, Patch, Source};

use crate::support::{V1_12, document, legacy, patched, worker};

fn apply(base: &Config, document: Json) -> Result<Config, Error> {
    let mut config = base.clone();
    config.apply(&Patch::from_documents(&[document], Source::new("object"))?)?;
    Ok(config)
}

#[test]
fn the_legacy_document_may_name_its_kind_or_not() {
    for mut header in [
        json!({}),
        json!({"kind": "Config"}),
        json!({"apiVersion": "v1alpha1"}),
        json!({"kind": "Config", "apiVersion": "v1alpha1"}),
    ] {
        header["machine"] = json!({"sysctls": {"a": 10}});
        assert_eq!(legacy(&apply(&worker(V1_12), header).unwrap(), "/machine/sysctls/a"), "10");
    }
}

#[test]
fn words_that_kubectl_turned_into_other_types_are_read_back() {
    let base = worker(V1_12);
    for (kind, mut embedded, text) in [
        ("HostnameConfig", json!({"auto": false}), "auto: off"),
        ("BondConfig", json!({"name": "a", "adLACPActive": true}), "name: a, adLACPActive: on"),
        ("RAIDArrayConfig", json!({"name": "a", "metadata": 1}), "name: a, metadata: 1.0"),
    ] {
        (embedded["apiVersion"], embedded["kind"]) = (json!("v1alpha1"), json!(kind));
        assert_eq!(apply(&base, embedded).unwrap().canonical(), patched(&base, &document(kind, text)).canonical());
    }
}

#[test]
fn what_may_have_lost_its_meaning_is_refused() {
    let quote = "where text is expected, and its spelling is lost; quote it, or use `patch`";
    let item = json!({"interface": "a", "cidr": "b", "$patch": "delete"});
    for (machine, start) in [
        (json!({"nodeLabels": {"a": true}}), format!("machine.nodeLabels.a: a boolean {quote}")),
        (json!({"kubelet": {"extraArgs": {"a": 1.1}}}), format!("machine.kubelet.extraArgs.a: a fraction {quote}")),
        (json!({"kubelet": {"extraConfig": {"a": [null]}}}), "machine.kubelet.extraConfig.a[0]: null does not".into()),
        (json!({"time": null}), "machine.time: null does not".into()),
        (json!({"network": {"interfaces": [item]}}), "machine.network.interfaces[0]: Kubernetes sorts keys".into()),
    ] {
        let message = apply(&worker(V1_12), json!({"machine": machine})).unwrap_err().to_string();
        assert!(message.starts_with(&start), "{message}");
    }
}

#[test]
fn a_list_item_is_deleted_whichever_key_comes_first() {
    let base = patched(&worker(V1_12), "machine: {network: {interfaces: [{interface: a}]}}");
    for item in [json!({"$patch": "delete", "interface": "a"}), json!({"interface": "a", "$patch": "delete"})] {
        let result = apply(&base, json!({"machine": {"network": {"interfaces": [item]}}})).unwrap();
        assert_eq!(result.canonical(), worker(V1_12).canonical());
    }
}

#[test]
fn the_limits_hold_for_embedded_documents_too() {
    let deep = (0..70).fold(json!(1), |inner, _| json!({"a": inner}));
    assert!(apply(&Config::default(), deep).unwrap_err().to_string().starts_with("nested deeper"));
    let large = json!({"machine": {"type": "a".repeat(4 << 20)}});
    assert!(apply(&Config::default(), large).unwrap_err().to_string().starts_with("larger than"));
}
