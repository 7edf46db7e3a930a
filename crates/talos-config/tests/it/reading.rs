use serde_json::json;
use talos_config::{Config, MachineType, SecretsBundle, generate};

use crate::support::{BUNDLE, V1_12, V1_13, V1_14, control_plane, document, legacy, options, patched, refusal, worker};

fn error(text: &str) -> String {
    Config::parse(text).unwrap_err().to_string()
}

#[test]
fn a_scalar_is_read_as_its_field_asks() {
    let text = "machine:
  sysctls: {a: 1.10, b: 010, c: true, d: }
  install: {wipe: 'no'}
  time: {bootTimeout: 90s}
  files: [{permissions: 0644}]
  disks: [{partitions: [{size: 1GiB}, {size: 1000000000}, {size: 25 GB}]}]
  kubelet: {extraConfig: {a: 1.0, b: 0644, c: 1.50, d: off, e: 1_000}}";
    let config = Config::parse(text).unwrap();
    let at = |pointer| legacy(&config, pointer);
    assert_eq!(at("/machine/sysctls"), json!({"a": "1.10", "b": "010", "c": "true", "d": ""}));
    assert_eq!((at("/machine/install/wipe"), at("/machine/time/bootTimeout")), (json!(false), json!("1m30s")));
    assert_eq!(at("/machine/disks/0/partitions"), json!([{"size": 1 << 30}, {"size": "1.0 GB"}, {"size": "25 GB"}]));
    assert_eq!(at("/machine/kubelet/extraConfig"), json!({"a": 1, "b": 420, "c": 1.5, "d": "off", "e": 1000}));
    assert!(config.to_yaml().contains("permissions: 0o644\n"));
}

#[test]
fn files_as_people_save_them_read_like_the_clean_file() {
    let clean = "machine:\n  files:\n    - content: |\n        a\n        b\n      path: /var/a\n";
    let json = r#"{"machine":{"files":[{"content":"a\nb\n","path":"/var/a"}]}}"#;
    let framed = format!("\n# note\n---\n{clean}---\n# nothing\n");
    for text in [&clean.replace('\n', "\r\n"), &format!("\u{feff}{clean}"), &framed, json] {
        assert_eq!(Config::parse(text).unwrap().canonical(), Config::parse(clean).unwrap().canonical(), "{text:?}");
    }
}

#[test]
fn merge_keys_work_in_structures_and_yield_to_explicit_keys() {
    let text =
        "machine: {network: {interfaces: [&a {interface: a, mtu: 9000}, {<<: [*a, {dhcp: true}], interface: b}]}}";
    let second = legacy(&Config::parse(text).unwrap(), "/machine/network/interfaces/1");
    assert_eq!(second, json!({"interface": "b", "mtu": 9000, "dhcp": true}));
}

#[test]
fn errors_name_the_path_the_place_and_the_nearest_key() {
    for (text, message) in [
        (
            "machine:\n  kubelet:\n    extraArg: {}",
            "machine.kubelet.extraArg: unknown key; did you mean \"extraArgs\"? (line 3, column 5)",
        ),
        ("machine:\n  type: a\n  type: b", "machine.type: key given twice (line 3, column 3)"),
        ("machine: {certSANs: a}", "machine.certSANs: expected a list (line 1, column 21)"),
        ("debug: 'true'", "debug: expected true or false, unquoted (line 1, column 8)"),
        ("kind: HostnameConfig", "apiVersion: expected v1alpha1 (line 1, column 1)"),
        ("apiVersion: v1alpha1\nmachine: {}", "kind: is required (line 1, column 1)"),
        ("apiVersion: v1alpha1\nkind: LinkConfig", "LinkConfig.name: is required (line 1, column 1)"),
        ("debug: true\n---\ndebug: true", "document given twice (line 3, column 1)"),
        ("# nothing", "holds no document"),
        ("d\0e\0", "invalid YAML: it holds NUL bytes; if it is UTF-16, save it as UTF-8"),
    ] {
        assert_eq!(error(text), message);
    }
    let clash = document("LinkConfig", "name: a") + &document("BondConfig", "name: a");
    assert!(error(&clash).starts_with("BondConfig[a]: its name is already taken by LinkConfig[a]"));
}

#[test]
fn input_past_a_limit_is_refused_by_name() {
    for size in [(4 << 20) + 1, 100 << 20] {
        assert_eq!(error(&"[".repeat(size)), "larger than the limit of 4 MiB");
    }
    for deep in ["[".repeat(10_000), "- ".repeat(10_000), "{a: ".repeat(65) + &"}".repeat(65)] {
        assert!(error(&deep).starts_with("nested deeper than the limit of 64 levels"), "{}", error(&deep));
    }
    let bomb: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{m}, *a{m}, *a{m}]\n", m = n - 1)).collect();
    assert!(error(&format!("a0: &a0 x\n{bomb}")).starts_with("aliases expand to more than the limit of 4 MiB"));
    let chain: String = (1..99).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    assert!(error(&format!("a0: &a0 x\n{chain}")).starts_with("nested deeper"));
    assert!(error("a: &a [*a]").contains("an alias refers to a node that contains it"));
    let doubling: String = (0..40).map(|n| format!("- {{op: copy, from: /machine, path: /machine/a{n}}}\n")).collect();
    assert!(refusal(&worker(V1_12), &doubling).contains("copies expand to more than the limit"));
}

#[test]
fn a_config_from_a_newer_node_keeps_what_is_unknown() {
    let text = "machine: {future: {version: 1.10, mode: 0o644}}\n".to_owned()
        + &document("FutureConfig", "name: a, size: 0")
        + &document("BondConfig", "name: b, bondMode: future");
    assert!(Config::parse(&text).is_err());
    let written = Config::parse_lenient(&text).unwrap().to_yaml();
    for line in ["version: 1.10\n", "mode: 0o644\n", "kind: FutureConfig\nname: a\nsize: 0\n", "bondMode: future\n"] {
        assert!(written.contains(line), "{line:?} is not in {written}");
    }
}

#[test]
fn questions_have_the_same_answers_in_either_form() {
    let old = "{machine: {network: {hostname: a}}, cluster: {network: {podSubnets: [10.1.0.0/16]}}}".to_owned();
    let new = document("HostnameConfig", "hostname: a") + &document("KubeNetworkConfig", "podSubnets: [10.1.0.0/16]");
    for (contract, patch) in [(V1_12, old), (V1_14, new)] {
        assert_eq!(worker(contract).hostname(), None);
        assert_eq!(worker(contract).kubernetes_images().len(), 1);
        let config = patched(&control_plane(contract), &patch);
        assert_eq!(config.machine_type(), Some(MachineType::ControlPlane));
        assert_eq!(config.hostname().as_deref(), Some("a"));
        assert_eq!(config.pod_subnets(), ["10.1.0.0/16".parse().unwrap()]);
        assert_eq!(config.installer_image().unwrap().version(), "1.12.6".parse().ok());
        let versions: Vec<_> = config.kubernetes_images().iter().map(|image| image.version()).collect();
        assert_eq!(versions, vec!["1.34.1".parse().ok(); 5]);
    }
    assert_eq!(Config::default().service_subnets(), ["10.96.0.0/12".parse().unwrap()]);
}

#[test]
fn a_damaged_bundle_is_refused_by_field() {
    let text = BUNDLE.to_yaml();
    let keys: Vec<_> = text.lines().filter(|line| line.contains(" key: ")).collect();
    for (damaged, message) in [
        (text.replace("trustdinfo", "other"), "in the secrets bundle, trustdinfo.token is missing"),
        (text.replace(keys[0], keys[1]), "in the secrets bundle, certs.etcd.key does not belong to the certificate"),
        (text.replace(keys[4], "        key: aGk="), "in the secrets bundle, certs.os.key is not a private key"),
        (format!("{text}sops: {{}}"), "the secrets bundle is encrypted with SOPS"),
        (String::new(), "the secrets bundle is empty"),
    ] {
        assert_eq!(SecretsBundle::parse(&damaged).unwrap_err().to_string(), message);
    }
}

#[test]
fn kubespan_and_the_kube_prism_port_are_generated_in_the_form_of_the_contract() {
    let generated = |contract, kubespan, port| {
        let mut options = options(contract);
        (options.kubespan, options.kube_prism_port) = (kubespan, port);
        generate(&BUNDLE, &options, MachineType::Worker).unwrap().canonical()
    };
    let (span, prism) = (document("KubeSpanConfig", "enabled: true"), "machine: {features: {kubePrism: {port: 7}}}");
    for (contract, kubespan, port, patch) in [
        (V1_12, true, None, "machine: {network: {kubespan: {enabled: true}}}".to_owned()),
        (V1_13, true, Some(7), format!("{prism}\n{span}")),
        (V1_14, true, Some(7), span.clone() + &document("KubePrismConfig", "port: 7")),
        (V1_12, false, Some(0), "machine: {features: {kubePrism: {$patch: delete}}}".to_owned()),
        (V1_14, false, Some(0), document("KubePrismConfig", "$patch: delete")),
    ] {
        assert_eq!(generated(contract, kubespan, port), patched(&worker(contract), &patch).canonical(), "{patch}");
    }
}

#[test]
fn a_bundle_with_an_aes_cbc_secret_generates_configs_that_read_its_data() {
    let ancient = SecretsBundle::parse(&BUNDLE.to_yaml().replace("secretboxencryption", "aescbcencryption")).unwrap();
    for contract in [V1_12, V1_14] {
        let config = generate(&ancient, &options(contract), MachineType::ControlPlane).unwrap();
        let recovered = SecretsBundle::recover(&config).unwrap();
        assert!(recovered.bundle == ancient && recovered.losses.is_empty());
    }
}

#[test]
fn generation_refuses_what_it_would_get_wrong() {
    let message = |bundle, options| generate(bundle, &options, MachineType::ControlPlane).unwrap_err().to_string();
    assert_eq!(message(&BUNDLE, options("1.15".parse().unwrap())), "contract v1.15 is outside v1.3 to v1.14");
    let mut bare = options(V1_14);
    bare.endpoint = "192.0.2.10:6443".into();
    assert!(message(&BUNDLE, bare).starts_with("endpoint: expected a URL"));
}
