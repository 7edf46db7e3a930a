//! What a machine boots from.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use talos_config::{Config, diff};

use super::Orchard;
use crate::world::{BUNDLE, NOTHING, assert_state};

fn sample(name: &str) -> Orchard {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../e2e/samples/{name}.yaml"));
    let object: Value = serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    let orchard = Orchard::settled(object.pointer("/spec/template/spec").unwrap_or(&object["spec"]).clone());
    assert_state(orchard.state(), "Ready", &[]);
    orchard
}

#[test]
fn cabpts_manifests_give_what_they_give_there() {
    let control_plane = sample("talosconfig-v1alpha3-json-patches");
    let (machine, cluster) = (&control_plane.legacy()["machine"], &control_plane.legacy()["cluster"]);
    assert_eq!(machine["install"]["extraKernelArgs"], json!(["console=ttyS0", "net.ifnames=0"]));
    assert_eq!((&machine["network"]["hostname"], &cluster["network"]["cni"]["name"]), (&json!("m-1"), &json!("none")));
    assert_eq!(control_plane.written, ["orchard-talos", "orchard-ca", "m-1-bootstrap-data", "orchard-talosconfig"]);

    let worker = sample("talosconfigtemplate-v1alpha3-join-mixed");
    let machine = &worker.legacy()["machine"];
    assert_eq!([&machine["type"], &machine["install"]["disk"]], ["worker", "/dev/nvme0n1"]);
    assert_eq!((worker.written.len(), worker.status().talos_config), (3, None));

    let several = sample("talosconfigtemplate-v1beta1-multidoc").data();
    assert_eq!((several.documents().len(), several.hostname()), (4, Some("vm-1".into())));

    let given = sample("talosconfigtemplate-v1alpha3-own-data");
    assert_eq!((&given.written[..], given.data().hostname()), (&["m-1-bootstrap-data".to_owned()][..], None));

    assert_eq!(given.warnings, NOTHING);

    let unpinned = sample("talosconfig-v1alpha3-unpinned");
    assert_eq!(
        [&unpinned.legacy()["machine"]["type"], &unpinned.legacy()["machine"]["install"]["disk"]],
        ["init", "/dev/vda"]
    );
    assert_eq!(unpinned.text("m-1-bootstrap-data", "value").matches("m-1").count(), 1);
}

#[test]
fn the_data_is_what_talosctl_makes_of_the_same_bundle_and_patches() {
    let folder = tempfile::tempdir().unwrap();
    let operations = json!([{"op": "add", "path": "/machine/install/disk", "value": "/dev/vda"}]);
    let strategic = "machine: {sysctls: {vm.swappiness: '1'}, kubelet: {extraArgs: {max-pods: '180'}}}";
    let in_its_place = "machine: {install: {disk: /dev/vda}}";
    for (name, text) in
        [("secrets", &**BUNDLE), ("json", &operations.to_string()), ("disk", in_its_place), ("merge", strategic)]
    {
        fs::write(folder.path().join(name), text).unwrap();
    }
    for (minor, role) in (3..=12).flat_map(|minor| [(minor, "controlplane"), (minor, "worker")]) {
        // talosctl takes no RFC 6902 patch for a config of several documents.
        let first = if minor < 12 { "json" } else { "disk" };
        let arguments = format!(
            "gen config orchard https://192.0.2.10:6443 --with-secrets secrets --talos-version v1.{minor} -t {role} -o - \
             --kubernetes-version 1.34.1 --install-disk= --install-image= --dns-domain orchard.example \
             --config-patch @{first} --config-patch @merge"
        );
        let mut talosctl = Command::new("talosctl");
        let output =
            talosctl.args(arguments.split_whitespace()).current_dir(&folder).env("HOME", folder.path()).output();
        let output = output.expect("talosctl must be on PATH");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let theirs = Config::parse(str::from_utf8(&output.stdout).unwrap()).unwrap();

        let version = format!("v1.{minor}");
        let spec = json!({"generateType": role, "talosVersion": version, "configPatches": operations, "strategicPatches": [strategic]});
        let mut orchard = Orchard::new(spec);
        orchard.cluster.service_domain = Some("orchard.example".into());
        orchard.turn();
        let paths: Vec<_> = diff(&theirs, &orchard.data()).into_iter().map(|difference| difference.path).collect();
        assert_eq!(paths, NOTHING, "{version} {role}");
    }
}

#[test]
fn the_clusters_network_reaches_every_contract_in_its_own_form() {
    for contract in ["v1.9", "1.14.2"] {
        let mut orchard = Orchard::new(json!({"generateType": "controlplane", "talosVersion": contract}));
        orchard.cluster.pod_subnets = vec!["10.200.0.0/16".into()];
        orchard.cluster.endpoint = Some(("2001:db8::a".into(), 7443));
        orchard.owner.infrastructure_kind = "PacketMachine".into();
        orchard.turn();
        let (data, text) = (orchard.data(), orchard.text("m-1-bootstrap-data", "value"));
        assert_eq!(
            [data.pod_subnets(), data.service_subnets()].map(|it| format!("{it:?}")),
            ["[10.200.0.0/16]", "[10.96.0.0/12]"]
        );
        assert!(text.starts_with("#!talos\n") && text.contains("https://[2001:db8::a]:7443"));
        assert_eq!(data.kubernetes_ca(), Some(["tls.crt", "tls.key"].map(|key| orchard.text("orchard-ca", key))));
    }
}

#[test]
fn no_machine_boots_from_a_config_that_talos_would_refuse() {
    let add = |path: &str| json!({"op": "add", "path": path, "value": "x"});
    for (patches, words) in [
        (
            json!({"configPatches": [add("/machine/token"), add("/machine/instal")]}),
            ["spec.configPatches", "machine.instal"],
        ),
        (
            json!({"strategicPatches": ["{}", "machine: {kubelet: {typo: 1}}"]}),
            ["spec.strategicPatches[1]", "machine.kubelet.typo"],
        ),
        (json!({"strategicPatches": ["machine: {network: {hostname: a}}"]}), ["spec.strategicPatches[0]", "ostname"]),
    ] {
        let mut spec = patches;
        spec["generateType"] = json!("worker");
        let orchard = Orchard::settled(spec);
        assert_state(orchard.state(), "DataSecretGenerationFailed", &words);
        assert!(!orchard.secrets.contains_key("m-1-bootstrap-data") && orchard.status().failure_reason.is_none());
    }
}

#[test]
fn a_patch_comes_from_a_secret_only_if_that_names_the_cluster() {
    let mut orchard = Orchard::new(
        json!({"generateType": "worker", "strategicPatches": ["ichor.dev/from-secret: registry/patch\n"]}),
    );
    orchard.put("registry", &[("patch", "machine: {sysctls: hunter2}")]);
    orchard.turn();
    assert_state(orchard.state(), "DataSecretGenerationFailed", &["cluster-name=orchard"]);

    orchard.put("registry", &[]).cluster = Some("orchard".into());
    orchard.turn();
    assert_state(orchard.state(), "DataSecretGenerationFailed", &["machine.sysctls"]);
    assert!(!orchard.state().1.contains("hunter2"));

    orchard.put("registry", &[("patch", "machine: {env: {TOKEN: hunter2}}")]);
    orchard.turn();
    assert_eq!(orchard.legacy()["machine"]["env"]["TOKEN"], "hunter2");
}

#[test]
fn variables_are_filled_in_only_where_asked_and_cannot_change_a_patchs_shape() {
    let labels = "machine: {nodeLabels: {rack: '{{ machine.annotations.example.com/rack }}', of: {{cluster.name}}}}";
    let literal = "machine: {env: {A: '{{ machine.name }}'}}";
    let spec =
        json!({"generateType": "worker", "strategicPatches": [format!("# ichor.dev/variables\n{labels}"), literal]});
    let mut orchard = Orchard::settled(spec);
    assert_state(orchard.state(), "DataSecretGenerationFailed", &["example.com/rack has no value"]);

    orchard.owner.annotations.insert("example.com/rack".into(), "a', b: 'c".into());
    orchard.turn();
    assert_state(orchard.state(), "DataSecretGenerationFailed", &["must be letters and digits"]);

    orchard.owner.annotations.insert("example.com/rack".into(), "010".into());
    orchard.turn();
    let machine = &orchard.legacy()["machine"];
    assert_eq!(
        (&machine["nodeLabels"], &machine["env"]["A"]),
        (&json!({"rack": "010", "of": "orchard"}), &json!("{{ machine.name }}"))
    );
}

#[test]
fn keys_in_the_legacy_layout_are_used_as_they_are_and_without_discovery() {
    let bundle: Value = serde_saphyr::from_str(&BUNDLE).unwrap();
    let [certs, secrets, trustd] = ["certs", "secrets", "trustdinfo"].map(|key| bundle[key].to_string());
    for contract in ["v1.5", "v1.13", "v1.14"] {
        let mut orchard = Orchard::new(json!({"generateType": "controlplane", "talosVersion": contract}));
        orchard.put("orchard-talos", &[("certs", &certs), ("kubeSecrets", &secrets), ("trustdInfo", &trustd)]);
        orchard.turn();
        assert_eq!(orchard.legacy()["machine"]["ca"], bundle["certs"]["os"], "{contract}");
        assert!(!orchard.written.contains(&"orchard-talos".to_owned()));
    }
}
