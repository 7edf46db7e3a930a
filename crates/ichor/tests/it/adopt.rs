//! Adopting from config files that the real `talosctl` made.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::{Value, json};
use talos_config::{Config, SecretsBundle};

use crate::folder::{Folder, Ran, on_path};
use crate::sops::{KEYS, key};

const PASSWORD: &str = "correct-horse-battery-staple";
const ADOPT: &str = "adopt --cluster demo --out out --from-config";

/// With `controlplane.yaml` and `worker.yaml`, which both have `patch` and a registry's password.
fn generated(patch: &Value) -> Folder {
    let folder = Folder::with_bundle();
    let login = json!({"config": {"r.example.com": {"auth": {"username": "u", "password": PASSWORD}}}});
    folder.write("login.json", json!({"machine": {"registries": login}}).to_string());
    folder.write("all.json", patch.to_string());
    let flags = "--with-secrets secrets.yaml --talos-version v1.11 --config-patch @login.json --config-patch @all.json";
    folder.tool("talosctl", &format!("gen config demo https://192.0.2.10:6443 {flags}")).ok();
    folder
}

fn sysctl(name: &str) -> Value {
    json!({"machine": {"sysctls": {name: "1"}}})
}

fn patch(folder: &Folder, from: &str, patch: &Value, to: &str) {
    folder.write("patch.json", patch.to_string());
    folder.write(to, folder.tool("talosctl", &format!("machineconfig patch {from} --patch @patch.json")).ok());
}

/// The text of every file below a folder, and when it was written.
fn files_in(folder: &Path) -> BTreeMap<PathBuf, (String, SystemTime)> {
    let entry = |path: PathBuf| match path.is_dir() {
        true => files_in(&path),
        false => {
            [(path.clone(), (fs::read_to_string(&path).unwrap(), path.metadata().unwrap().modified().unwrap()))].into()
        }
    };
    fs::read_dir(folder).unwrap().flat_map(|it| entry(it.unwrap().path())).collect()
}

fn text_in(folder: &Folder, name: &str) -> String {
    files_in(&folder.path(name)).into_values().map(|(text, _)| text).collect()
}

#[track_caller]
fn assert_no_secret(folder: &Folder, text: &str) {
    let bundle: Value = serde_saphyr::from_str(&folder.read("secrets.yaml")).unwrap();
    let keys = bundle["certs"].as_object().unwrap().values().map(|pair| &pair["key"]);
    let tokens = bundle["secrets"].as_object().unwrap().values();
    let secrets = keys.chain(tokens).chain([&bundle["cluster"]["secret"], &bundle["trustdinfo"]["token"]]);
    for secret in secrets.map(|it| it.as_str().unwrap()).chain([PASSWORD]) {
        assert!(!text.contains(secret), "a secret is in:\n{text}");
    }
}

#[track_caller]
fn assert_renders_as(folder: &Folder, machines: &[&str]) {
    folder.ichor("render -f out/objects --secrets out/secrets.yaml --out rendered").ok();
    for machine in machines {
        let read = |name: String| Config::parse(&folder.read(&name)).unwrap().canonical();
        assert_eq!(read(format!("rendered/{machine}.yaml")), read(format!("{machine}.yaml")), "{machine}");
    }
}

#[test]
fn what_ten_machines_share_is_written_once_and_no_object_holds_a_secret() {
    let folder = generated(&sysctl("of.all"));
    patch(&folder, "worker.yaml", &sysctl("of.workers"), "worker.yaml");
    let names: Vec<_> = (1..=10).map(|n| format!("{}-{n}", if n <= 3 { "cp" } else { "w" })).collect();
    for name in &names {
        let base = if name.starts_with("cp") { "controlplane.yaml" } else { "worker.yaml" };
        patch(&folder, base, &json!({"machine": {"network": {"hostname": name}}}), &format!("{name}.yaml"));
    }
    patch(&folder, "w-7.yaml", &sysctl("of.one"), "w-7.yaml");

    let said = folder.ichor(&format!("{ADOPT} {}.yaml", names.join(".yaml "))).ok();
    assert!(said.contains("10 of 10 machines adopted with no drift") && said.contains("Fill in"), "{said}");
    let objects = text_in(&folder, "out/objects");
    for shared in ["of.all", "of.workers", "of.one"] {
        assert_eq!(objects.matches(shared).count(), 1, "{shared} in:\n{objects}");
    }
    assert_eq!(text_in(&folder, "out/secrets").matches(PASSWORD).count(), 1);
    assert_no_secret(&folder, &(objects + &said));
    assert!(folder.read("out/objects/talosmachine-w-7.yaml").contains("endpoint: \"\" # Fill in"));
    assert_renders_as(&folder, &names.iter().map(String::as_str).collect::<Vec<_>>());

    for path in files_in(&folder.path("out/secrets")).into_keys().chain([folder.path("out/secrets.yaml")]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert!(folder.read("out/.gitignore").contains("/secrets.yaml\n/secrets/\n"));
}

#[test]
fn workers_alone_are_adopted_only_with_their_bundle() {
    let folder = generated(&sysctl("of.all"));
    folder.ichor(&format!("{ADOPT} worker.yaml")).fails("--secrets");
    assert!(!folder.path("out").exists());

    folder.ichor(&format!("{ADOPT} worker.yaml --secrets secrets.yaml")).ok();
    assert_renders_as(&folder, &["worker"]);
    let keys = |name| SecretsBundle::parse(&folder.read(name)).unwrap().to_yaml();
    assert_eq!(keys("out/secrets.yaml"), keys("secrets.yaml"));
}

#[test]
fn a_second_run_changes_nothing_and_an_edited_file_is_replaced_only_with_consent() {
    let folder = generated(&sysctl("of.all"));
    let adopt = format!("{ADOPT} controlplane.yaml worker.yaml");
    let shown = folder.ichor(&format!("{adopt} --plan")).ok();
    assert!(shown.contains("of.all") && shown.contains("Would create out/secrets.yaml"), "{shown}");
    assert_no_secret(&folder, &shown);
    assert!(!folder.path("out").exists());

    folder.ichor(&adopt).ok();
    let name = "out/objects/talosmachine-worker.yaml";
    folder.write(name, folder.read(name).replace("endpoint: \"\"", "endpoint: 192.0.2.12 # mine"));
    let before = files_in(&folder.path("out"));
    assert!(folder.ichor(&adopt).ok().contains("Nothing to write"));
    assert!(files_in(&folder.path("out")) == before);

    let moved = folder.read(name).replace("192.0.2.12 # mine", "192.0.2.13");
    folder.write("moved.yaml", moved);
    let refused = folder.ichor(&format!("{adopt} -f moved.yaml"));
    assert!(!refused.0.status.success() && refused.said().contains(name), "{}", refused.said());
    assert!(files_in(&folder.path("out")) == before);
    folder.ichor(&format!("{adopt} -f moved.yaml --yes")).ok();
    assert!(folder.read(name).contains("192.0.2.13"));

    patch(&folder, "worker.yaml", &sysctl("hot.fix"), "worker.yaml");
    folder.ichor("adopt --out out --machine worker --from-config worker.yaml").ok();
    assert_renders_as(&folder, &["controlplane", "worker"]);
}

#[test]
fn what_cannot_be_captured_is_named_with_the_way_out_and_is_no_failure() {
    let folder = generated(&sysctl("of.all"));
    // No patch may put text where Talos wants a number.
    folder.write("worker.yaml", folder.read("worker.yaml").replace("port: 7445", "port: seven"));
    let said = folder.ichor(&format!("{ADOPT} controlplane.yaml worker.yaml")).ok();
    for fragment in ["1 of 2 machines", "document Config", "kubePrism.port", "ichor machine release worker"] {
        assert!(said.contains(fragment), "{said}");
    }
    assert_renders_as(&folder, &["controlplane"]);
}

#[test]
fn another_clusters_bundle_is_never_overwritten() {
    let folder = generated(&sysctl("of.all"));
    let other = Folder::with_bundle().read("secrets.yaml");
    folder.write("out/secrets.yaml", &other);
    assert!(!folder.ichor(&format!("{ADOPT} controlplane.yaml")).0.status.success());
    folder.ichor(&format!("{ADOPT} controlplane.yaml --secrets secrets.yaml")).fails("never overwritten");
    assert_eq!(text_in(&folder, "out"), other);
}

#[test]
fn with_sops_no_secret_is_written_in_the_clear_and_render_reads_the_result() {
    let (folder, (identity, recipient)) = (generated(&sysctl("of.all")), key());
    let adopt = format!("{ADOPT} controlplane.yaml worker.yaml --sops");
    let assert_refused = |cause: &str| {
        let ran = folder.ichor(&adopt);
        assert!(!ran.0.status.success() && ran.said().contains(cause), "{}", ran.said());
        assert!(!folder.path("out").exists());
    };
    assert_refused("`sops` program could not be run");
    folder.write("bin/.keep", "");
    symlink(on_path("sops"), folder.path("bin/sops")).unwrap();
    assert_refused("SOPS_AGE_RECIPIENTS");
    let rule = |choice: &str| format!("creation_rules:\n- age: {recipient}\n  {choice}\n");
    folder.write(".sops.yaml", rule("unencrypted_regex: key"));
    assert_refused("in the clear");

    // The rule that Flux recommends, which would leave all of a bundle as it is.
    folder.write(".sops.yaml", rule("encrypted_regex: ^(data|stringData)$"));
    folder.ichor(&adopt).ok();
    assert_no_secret(&folder, &text_in(&folder, "out"));
    assert!(!folder.read("out/.gitignore").contains("secrets"));
    assert!(folder.read("out/secrets/secret-demo-secrets.yaml").contains("kind: Secret"));
    folder.write(KEYS, identity);
    assert_renders_as(&folder, &["controlplane", "worker"]);
    assert!(folder.ichor(&adopt).ok().contains("Nothing to write"));

    let second = json!({"config": {"s.example.com": {"auth": {"username": "u", "password": PASSWORD}}}});
    patch(&folder, "worker.yaml", &json!({"machine": {"registries": second}}), "w-2.yaml");
    folder.ichor(&format!("{ADOPT} w-2.yaml")).ok();
    assert_no_secret(&folder, &text_in(&folder, "out"));
    assert_renders_as(&folder, &["w-2"]);
}

#[test]
fn kubectl_reads_the_objects_as_ichor_wrote_them() {
    let words =
        "off on y N yes 1.10 010 0o17 0x1F 0b11 1_000 1e3 1:20 .inf .5 +1 ~ null 2001-01-01 = << - ? *a &a !a #a";
    let texts =
        ["", " a", "a ", "a: b", "a #b", "a\n", " a\nb", "a\n\n", "a \n\tb", "a\r\nb", "a\u{85}b", "a\u{2028}b"];
    let values = words.split(' ').chain(texts).enumerate().map(|(n, text)| (format!("k{n}"), text));
    let values: Value = values.chain(words.split(' ').map(|word| (word.to_owned(), "key"))).collect();
    let folder = Folder::new();
    // One at a time as well, since a single hard value changes the style of a whole file.
    let singles = values.as_object().unwrap().iter().map(|(key, value)| json!({key: value}));
    let object = |spec| json!({"apiVersion": "example.com/v1", "kind": "A", "metadata": {"name": "a"}, "spec": spec});
    let objects: Vec<_> = singles.chain([values.clone()]).map(object).collect();
    folder.write("all.yaml", objects.iter().map(ichor_engine::manifests::to_yaml).collect::<Vec<_>>().join("---\n"));

    let read = folder.tool("kubectl", "label --local --filename all.yaml --output json a=b").ok();
    let read = serde_json::Deserializer::from_str(&read).into_iter::<Value>().map(|it| it.unwrap()["spec"].take());
    assert_eq!(read.collect::<Vec<_>>(), objects.iter().map(|it| it["spec"].clone()).collect::<Vec<_>>());
}

#[test]
fn what_talosctl_get_prints_is_read_as_the_config_in_it() {
    let folder = generated(&sysctl("of.all"));
    let metadata = json!({"type": "MachineConfigs.config.talos.dev", "id": "v1alpha1"});
    let resource = json!({"node": "192.0.2.11", "metadata": metadata, "spec": folder.read("controlplane.yaml")});
    folder.write("got/controlplane.yaml", resource.to_string());
    folder.ichor(&format!("{ADOPT} got/controlplane.yaml")).ok();
    assert_renders_as(&folder, &["controlplane"]);
}

#[test]
fn bad_input_is_refused_by_name_and_nothing_is_written() {
    let folder = generated(&sysctl("of.all"));
    folder.write("broken.yaml", format!("machine:\n  token: [{PASSWORD}\n"));
    folder.write("empty.yaml", "");
    folder.write("again/Worker.yml", folder.read("worker.yaml"));
    for (files, cause) in [
        ("absent.yaml", "absent.yaml"),
        ("broken.yaml", "broken.yaml"),
        ("empty.yaml", "empty.yaml"),
        ("all.json", "machine.type"),
        ("secrets.yaml", "secrets.yaml"),
        ("talosconfig", "talosconfig"),
        ("again", "a folder"),
        ("-", "no file name"),
        ("worker.yaml again/Worker.yml", "both name machine worker"),
        ("--secrets worker.yaml", "not a secrets bundle"),
    ] {
        assert_no_secret(&folder, &folder.ichor(&format!("{ADOPT} controlplane.yaml {files}")).fails(cause));
    }
    folder.ichor("adopt --cluster demo --from-config worker.yaml").fails("--out DIR");
    folder.ichor("adopt --out out --from-config worker.yaml").fails("--cluster");
    folder.ichor("adopt --cluster demo --out worker.yaml --from-config worker.yaml").fails("not a folder");
    let live = "adopt --cluster demo --out out --node 127.0.0.1:1";
    folder.ichor(live).fails("--talosconfig");
    Ran::of(folder.command(live).env("TALOSCONFIG", "worker.yaml")).fails("using worker.yaml");
    assert!(!folder.path("out").exists());
}
