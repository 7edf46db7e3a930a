//! Agreement with Talos's own test data, and with recorded output of `talosctl`.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use serde_json::Value as Json;
use talos_config::{
    Config, Contract, Error, GenerateOptions, MachineType, Patch, Platform, SecretsBundle, Source, diff, generate,
};

use crate::support::{V1_12, in_crate, legacy, patched, read};

/// Talos's data is under its own licence, and lies beside the checkout.
fn talos_data(folder: &str) -> Option<PathBuf> {
    let path = in_crate("../../../shared/corpus/talos").join(folder);
    if !path.exists() {
        assert_ne!(env::var("CI").as_deref(), Ok("true"), "{} is missing", path.display());
        eprintln!("skipped: {} is missing", path.display());
    }
    path.exists().then_some(path)
}

fn apply_files(base: &Path, patches: impl IntoIterator<Item = PathBuf>) -> Result<Config, Error> {
    let mut config = Config::parse(&read(base)).unwrap();
    for path in patches {
        config.apply(&Patch::parse(&read(&path), Source::new("patch"))?)?;
    }
    Ok(config)
}

fn overridden(mut options: GenerateOptions) -> GenerateOptions {
    options.cert_sans = vec!["foo".into(), "bar".into()];
    options.allow_scheduling_on_control_planes = true;
    options.dns_domain = "example.com".into();
    options.install_disk = Some("/dev/vda".into());
    options.install_kernel_arguments = vec!["foo=bar".into(), "bar=baz".into()];
    options.api_server_port = Some(5443);
    options.sysctls = [("foo".into(), "bar".into())].into();
    options.custom_cni_url = Some("https://example.com/cni.yaml".into());
    options.registry_mirrors = [("ghcr.io".into(), vec!["https://ghcr.io.my-mirror.com".into()])].into();
    options
}

#[test]
fn generation_equals_all_48_stability_files() {
    let Some(data) = talos_data("generate") else { return };
    let bundle = SecretsBundle::parse(&read(data.join("secrets.yaml"))).unwrap();
    for contract in (3..=14).map(|minor| Contract::new(1, minor)) {
        let base = GenerateOptions::new(contract, "base", "https://base:6443", "1.28.0".parse().unwrap());
        let patch = read(data.join(if contract.minor() < 14 { "patch-pre14.yaml" } else { "patch.yaml" }));
        for (flavour, options, patch) in [("base", base.clone(), ""), ("overrides", overridden(base), &patch)] {
            for (role, machine_type) in [("controlplane", MachineType::ControlPlane), ("worker", MachineType::Worker)] {
                let name = format!("{contract}/{flavour}-{role}.yaml");
                let expected = read(data.join(&name));
                let config = patched(&generate(&bundle, &options, machine_type).unwrap(), patch);
                assert_eq!(config.to_yaml(), expected, "{name}");
                assert_eq!(Config::parse(&expected).unwrap().canonical(), config.canonical(), "{name}");
            }
        }
    }
}

#[test]
fn the_bundle_of_the_stability_files_is_written_back_unchanged() {
    let Some(data) = talos_data("generate") else { return };
    let text = read(data.join("secrets.yaml"));
    let (_comment, expected) = text.split_once('\n').unwrap();
    assert_eq!(SecretsBundle::parse(&text).unwrap().to_yaml(), expected);
}

#[test]
fn patches_give_the_bytes_that_talos_expects() {
    let Some(data) = talos_data("patch") else { return };
    for (folder, base, patches, expected) in [
        ("apply", "config", "strategic1 jsonpatch1 jsonpatch2 strategic2 strategic3", "expected"),
        ("apply", "config", "strategic4", "expected_manifests"),
        ("auditpolicy", "config", "patch1", "expected"),
        ("multidoc", "config", "strategic1 strategic2 strategic3", "expected"),
        ("patchdelete", "config", "strategic1", "expected"),
        ("patchdelete", "controlplane_orig", "strategic2 strategic3 strategic4", "controlplane_expected"),
        ("patchlink", "base", "patch", "expected"),
        ("patchmixed", "base", "patch", "expected"),
    ] {
        let file = |name: &str| data.join(folder).join(name).with_extension("yaml");
        let config = apply_files(&file(base), patches.split(' ').map(file)).unwrap();
        assert_eq!(config.to_yaml(), read(file(expected)), "{folder}/{expected}");
    }
}

#[test]
fn legacy_merges_give_the_configs_that_talos_expects() {
    let Some(data) = talos_data("patch/legacy-merge") else { return };
    for case in (1..=6).map(|number| data.join(format!("{number:03}"))) {
        let config = apply_files(&case.join("left.yaml"), [case.join("right.yaml")]).unwrap();
        assert_eq!(diff(&Config::parse(&read(case.join("expected.yaml"))).unwrap(), &config), [], "{case:?}");
    }
}

#[test]
fn the_remaining_patch_data_is_read_as_talos_reads_it() {
    let Some(data) = talos_data("patch") else { return };
    let apply = |base: &str, patch: &str| apply_files(&data.join(base), [data.join(patch)]);
    let missing = apply("patchdeletemissing/config.yaml", "patchdeletemissing/strategic1.yaml").unwrap_err();
    assert_eq!(missing.path(), "machine.network.hostname");
    assert_eq!(patched(&Config::default(), &read(data.join("multidoc/strategic2.yaml"))).documents().len(), 2);
    assert_eq!(apply("apply/config.yaml", "patch.yaml").unwrap_err().path(), "some.path");
    let before = apply_files(&data.join("apply/config.yaml"), []).unwrap();
    assert_eq!(diff(&before, &apply("apply/config.yaml", "patch.json").unwrap())[0].path, "machine.certSANs");
    assert_ne!(diff(&before, &apply("apply/config.yaml", "strategic.yaml").unwrap()), []);
    // Talos refuses this one, for having more than one document.
    assert!(apply("multidoc/config.yaml", "multidoc/jsonpatch.yaml").unwrap().documents().len() > 1);
}

#[test]
fn everyday_patches_give_what_talosctl_gave() {
    let root = in_crate("tests/patches");
    let folders = fs::read_dir(&root).unwrap().map(|entry| entry.unwrap().path());
    let cases: Vec<_> = folders.filter(|folder| folder.join("case.json").exists()).collect();
    assert_eq!(cases.len(), 36);
    for case in cases {
        let name = case.file_name().unwrap().to_str().unwrap();
        let about: Json = serde_json::from_str(&read(case.join("case.json"))).unwrap();
        let base = format!("bases/{}-{}.yaml", about["contract"].as_str().unwrap(), about["role"].as_str().unwrap());
        let patches = (1..).map(|number| case.join(format!("{number:02}.yaml"))).take_while(|path| path.exists());
        let result = apply_files(&root.join(base), patches);
        if name == "refused-rfc6902-on-multi-document" {
            assert_eq!(legacy(&result.unwrap(), "/cluster/allowSchedulingOnControlPlanes"), true);
        } else if about["refused"] == true {
            let message = result.unwrap_err().to_string();
            assert!(message.starts_with(expected_refusal(name)), "{name}: {message}");
        } else {
            let (config, expected) = (result.unwrap(), read(case.join("expected.yaml")));
            assert_eq!(config.documents(), Config::parse(&expected).unwrap().documents(), "{name}");
            assert_eq!(config.validate(Platform::Metal, V1_12), [], "{name}");
            // After an RFC 6902 patch talosctl sorts the keys.
            if expected.starts_with("version:") {
                assert_eq!(config.to_yaml().trim_end(), expected.trim_end(), "{name}");
            }
        }
    }
}

fn expected_refusal(case: &str) -> &'static str {
    match case {
        "refused-bad-indentation" => "invalid YAML: ",
        "refused-delete-absent-key" => {
            "machine.nodeLabels[\"node.kubernetes.io/exclude-from-external-load-balancers\"]: nothing"
        }
        "refused-misspelt-key" => {
            "machine.kubelet.extraMount: unknown key; did you mean \"extraMounts\"? (line 3, column 5)"
        }
        "refused-rfc6902-missing-path" => "cluster.apiServer.admissionControl: no such path",
        "refused-text-for-a-number" => {
            "machine.network.interfaces[0].mtu: expected a whole number, unquoted (line 6, column 14)"
        }
        "refused-unknown-kind" => {
            "kind: unknown kind of document; did you mean \"UserVolumeConfig\"? (line 2, column 7)"
        }
        _ => panic!("no message is recorded for {case}"),
    }
}
