use serde_json::json;
use talos_config::{Config, Patch, Source, diff};

use crate::support::{V1_12, V1_14, control_plane, document, legacy, patched, refusal, worker};

fn config(text: &str) -> Config {
    Config::parse(text).unwrap()
}

#[test]
fn zero_values_overwrite_only_optional_fields() {
    let base = config("machine: {sysctls: {a: x}, network: {interfaces: [{interface: a, mtu: 9000, dhcp: true}]}}");
    let patch = "machine:
  sysctls: {a: '', b: ''}
  network: {hostname: null, interfaces: [{interface: a, mtu: 0, dhcp: false}]}";
    let result = patched(&base, patch);
    assert_eq!(legacy(&result, "/machine/sysctls"), json!({"a": "x", "b": ""}));
    assert_eq!(legacy(&result, "/machine/network/interfaces"), json!([{"interface": "a", "mtu": 9000, "dhcp": false}]));
}

#[test]
fn free_form_values_merge_deeply_and_keep_their_type() {
    let base = config("machine: {kubelet: {extraConfig: {list: [a], flag: true, count: 3}}}");
    let result = patched(&base, "machine: {kubelet: {extraConfig: {list: [b], flag: false, count: 0}}}");
    assert_eq!(legacy(&result, "/machine/kubelet/extraConfig"), json!({"list": ["a", "b"], "flag": false, "count": 3}));
    for (value, noun) in [("null", "null"), ("three", "text")] {
        let message = refusal(&base, &format!("machine: {{kubelet: {{extraConfig: {{count: {value}}}}}}}"));
        assert!(message.starts_with(&format!("machine.kubelet.extraConfig.count: cannot merge {noun} into a number")));
    }
}

#[test]
fn a_legacy_certificate_and_its_key_are_replaced_together() {
    let result = patched(&config("machine: {ca: {crt: aGk=, key: aGk=}}"), "machine: {ca: {crt: eW8=}}");
    assert_eq!(legacy(&result, "/machine/ca"), json!({"crt": "eW8=", "key": ""}));
}

#[test]
fn two_items_of_one_patch_with_the_same_key_merge() {
    let patch = "machine: {network: {interfaces: [{interface: a, mtu: 9000}, {interface: a, dhcp: true}]}}";
    let interfaces = legacy(&patched(&worker(V1_12), patch), "/machine/network/interfaces");
    assert_eq!(interfaces, json!([{"interface": "a", "mtu": 9000, "dhcp": true}]));
}

#[test]
fn a_url_is_merged_part_by_part() {
    let base = config("cluster: {controlPlane: {endpoint: 'https://a:6443/p'}}");
    let result = patched(&base, "cluster: {controlPlane: {endpoint: 'https://b'}}");
    assert_eq!(legacy(&result, "/cluster/controlPlane/endpoint"), "https://b/p");
}

#[test]
fn interfaces_pair_by_selector_unless_it_says_physical() {
    for (selector, count) in [("{driver: igb}", 1), ("{physical: true}", 2)] {
        let text = format!("machine: {{network: {{interfaces: [{{deviceSelector: {selector}}}]}}}}");
        assert_eq!(
            legacy(&patched(&config(&text), &text), "/machine/network/interfaces").as_array().unwrap().len(),
            count
        );
    }
}

#[test]
fn a_second_patch_keeps_a_volumes_selector_and_size() {
    let first = document("UserVolumeConfig", "name: a, provisioning: {diskSelector: {match: x}, minSize: 1GiB}");
    let result = patched(&config(&first), &document("UserVolumeConfig", "name: a, provisioning: {maxSize: 50%}"));
    let expected = json!({"diskSelector": {"match": "x"}, "minSize": "1GiB", "maxSize": "50%"});
    assert_eq!(result.document("UserVolumeConfig", Some("a")).unwrap()["provisioning"], expected);
}

#[test]
fn patches_with_nothing_to_do_change_nothing() {
    let (base, absent) = (worker(V1_14), document("KubeFlannelCNIConfig", "$patch: delete"));
    for patch in ["", "# note", "---\n", "{}", "[]", "version: v1alpha1", "machine: {udev: {$patch: delete}}", &absent]
    {
        assert_eq!(patched(&base, patch).to_yaml(), base.to_yaml(), "{patch:?}");
    }
}

#[test]
fn replace_takes_the_place_of_a_list_or_map() {
    let base =
        config("machine: {certSANs: [a], sysctls: {a: x}, network: {interfaces: [{interface: a, addresses: [x]}]}}");
    let patch = "machine:
  certSANs: [{$patch: replace}, b]
  sysctls: {$patch: replace, b: y}
  network: {interfaces: [{interface: a, addresses: [{$patch: replace}]}, {interface: b, routes: [{$patch: replace}]}]}";
    let expected = "machine: {certSANs: [b], sysctls: {b: y}, network: {interfaces: [{interface: a}, {interface: b}]}}";
    assert_eq!(patched(&base, patch).canonical(), config(expected).canonical());
}

#[test]
fn an_empty_list_empties_only_a_list_that_is_replaced() {
    let base = config("{machine: {certSANs: [a]}, cluster: {network: {podSubnets: [x]}}}");
    let result = patched(&base, "{machine: {certSANs: []}, cluster: {network: {podSubnets: []}}}");
    assert_eq!(result.canonical(), config("{machine: {certSANs: [a]}, cluster: {network: {}}}").canonical());
}

#[test]
fn deletions_from_the_legacy_document_run_before_merging() {
    let result = patched(
        &config("machine: {certSANs: [a]}"),
        "machine: {certSANs: [b]}\n---\nmachine: {certSANs: {$patch: delete}}",
    );
    assert_eq!(legacy(&result, "/machine/certSANs"), json!(["b"]));
}

#[test]
fn the_control_plane_taint_can_be_deleted_where_it_exists() {
    let patch = document("KubeNodeConfig", "taints: {node-role.kubernetes.io/control-plane: {$patch: delete}}");
    assert_eq!(patched(&control_plane(V1_14), &patch).document("KubeNodeConfig", None).unwrap().get("taints"), None);
    assert!(refusal(&worker(V1_14), &patch).contains("nothing to delete"));
}

#[test]
fn a_directive_that_cannot_be_followed_is_refused() {
    let base = config("machine: {certSANs: [a], network: {interfaces: [{interface: a}]}}");
    for (patch, start) in [
        ("$patch: delete", "`$patch: delete` cannot remove the legacy document"),
        ("machine: {certSAN: {$patch: delete}}", "machine.certSAN: unknown key; did you mean \"certSANs\"?"),
        ("machine: {time: {servers: {$patch: delete}}}", "machine.time.servers: nothing to delete"),
        ("machine: {certSANs: [{$patch: delete}]}", "machine.certSANs[0]: `$patch: delete` cannot remove"),
        ("machine: {network: {interfaces: [{interface: b, $patch: delete}]}}", "machine.network.interfaces: nothing"),
        ("machine: {network: {interfaces: [{mtu: {$patch: delete}}]}}", "machine.network.interfaces[0]: `$patch"),
        ("machine: {sysctls: {$patch: remove}}", "machine.sysctls: expected `$patch: delete` or `$patch: replace`"),
        (
            &document("HostNameConfig", "$patch: delete"),
            "kind: unknown kind of document; did you mean \"HostnameConfig\"?",
        ),
    ] {
        assert!(refusal(&base, patch).starts_with(start), "{patch}: {}", refusal(&base, patch));
    }
}

#[test]
fn every_rfc_6902_operation_works_on_the_legacy_document_of_several() {
    let patch = "
- {op: test, path: /machine/type, value: worker}
- {op: add, path: /machine/certSANs/-, value: b}
- {op: add, path: /machine/certSANs/0, value: a}
- {op: replace, path: /machine/nodeLabels, value: {}}
- {op: copy, from: /machine/certSANs/-1, path: /machine/nodeLabels/example.com~1x}
- {op: move, from: /machine/certSANs/0, path: /machine/network/hostname}
- {op: remove, path: /machine/features/kubePrism/port}";
    let changes = diff(&worker(V1_12), &patched(&worker(V1_12), patch));
    let changes: Vec<_> = changes.iter().map(|change| (change.path.as_str(), change.new.as_deref())).collect();
    let expected = [
        ("machine.certSANs", Some("[\"b\"]")),
        ("machine.features.kubePrism.port", None),
        ("machine.network.hostname", Some("a")),
        ("machine.nodeLabels[\"example.com/x\"]", Some("b")),
    ];
    assert_eq!(changes, expected);
}

#[test]
fn a_copied_value_must_fit_its_new_place_and_stays_hidden_there() {
    let base = config("machine: {token: hunter2, sysctls: {a: b}, kubelet: {}}");
    assert!(refusal(&base, "[{op: copy, from: /machine/token, path: /debug}]").starts_with("debug: expected true"));
    assert!(refusal(&base, "[{op: move, from: /machine/sysctls, path: /machine/time}]").contains("unknown key"));
    let copied = patched(&base, "[{op: copy, from: /machine/token, path: /machine/sysctls/a}]");
    assert_eq!(legacy(&copied, "/machine/sysctls/a"), "hunter2");
    assert!(!copied.redacted().to_yaml().contains("hunter2"));
}

#[test]
fn an_item_is_not_found_by_a_selector_that_the_same_patch_has_changed() {
    let base = config("machine: {network: {interfaces: [{interface: a, deviceSelector: {driver: x}}]}}");
    let items = "[{interface: a, deviceSelector: {driver: y}}, {deviceSelector: {driver: x}}]";
    let result = patched(&base, &format!("machine: {{network: {{interfaces: {items}}}}}"));
    assert_eq!(legacy(&result, "/machine/network/interfaces/1"), json!({"deviceSelector": {"driver": "x"}}));
}

#[test]
fn an_empty_registry_ca_clears_the_old_one() {
    let with = |ca| format!("machine: {{registries: {{config: {{a: {{tls: {{ca: '{ca}'}}}}}}}}}}");
    assert_eq!(legacy(&patched(&config(&with("YQ==")), &with("")), "/machine/registries/config/a/tls"), json!({}));
}

#[test]
fn a_bad_rfc_6902_operation_is_refused_where_it_stands() {
    for (patch, message) in [
        (
            "- {op: add, path: /machine/sysctl, value: {}}",
            "machine.sysctl: unknown key; did you mean \"sysctls\"? (line 1, column 3)",
        ),
        (
            "- {op: add, path: /machine/time/servers, value: []}",
            "machine.time.servers: no such path in the config (line 1, column 3)",
        ),
        (
            "- {op: test, path: /debug, value: true}",
            "debug: the `test` operation found another value (line 1, column 3)",
        ),
        ("- {op: add, path: /debug}", "[0].value: is required (line 1, column 3)"),
    ] {
        assert_eq!(refusal(&worker(V1_12), patch), message);
    }
}

#[test]
fn a_patch_that_fails_leaves_the_config_and_its_clones_alone() {
    let (mut config, before) = (worker(V1_12), worker(V1_12).to_yaml());
    let patch = "debug: true\n".to_owned() + &document("LinkConfig", "name: a") + &document("VLANConfig", "name: a");
    config.apply(&Patch::parse(&patch, Source::new("patch")).unwrap()).unwrap_err();
    assert_ne!(patched(&config, "debug: true").to_yaml(), before);
    assert_eq!(config.to_yaml(), before);
}
