//! Files that the real `sops` encrypted. Unless a test puts one in `bin/`, `ichor` has no `sops` to call.

use age::secrecy::ExposeSecret;
use talos_config::Config;
use talos_sim::{Options, Simulator};

use crate::folder::{Folder, Ran, WORKER, on_path};

pub(crate) const KEYS: &str = ".config/sops/age/keys.txt";
const APPLY: &str = "config patch worker.yaml -p @sealed";

const PATCH: &str = r#"# About the file
machine:
  token: hunter2 # beside a value
  certSANs:
    # in a list
    - a.example
    - b.example # beside an item
  env: {EMPTY: "", NUMBER: "010", WORD: "true", "a:b": "null", ODD: "é\t\"\\\u0085\u2028 #"}
  kubelet:
    extraConfig:
      numbers: [0644, -3, 1.5, 1e21, 1.0e-7, true, false, null, "1.10", "yes"]
      nested: [[a, []], {b: {}}, ""]
      base: &base {x: 1}
      merged: {<<: *base, y: 2}
      text: |
        two
          lines
---
apiVersion: v1alpha1
kind: HostnameConfig
hostname: one
"#;

/// An identity and its recipient.
#[expect(deprecated, reason = "this is the kind of key that people have")]
pub(crate) fn key() -> (String, String) {
    let identity = age::x25519::Identity::generate();
    (identity.to_string().expose_secret().to_owned(), identity.to_public().to_string())
}

/// A folder with `worker.yaml`, the user's key in its usual place, and `sealed`, which is `text` encrypted.
fn sealed(name: &str, text: &str, flags: &str) -> Folder {
    let (folder, (identity, recipient)) = (Folder::new(), key());
    folder.write(KEYS, format!("# public key: {recipient}\n{identity}\n"));
    folder.write("worker.yaml", WORKER);
    folder.write(name, text);
    folder.write("sealed", folder.tool("sops", &format!("encrypt --age {},{recipient} {flags} {name}", key().1)).ok());
    folder
}

#[track_caller]
fn assert_reads_as(folder: &Folder, plain: &str) {
    let results = [APPLY, &format!("config patch worker.yaml -p @{plain}")].map(|command| folder.ichor(command).ok());
    let [decrypted, plain] = results.map(|text| Config::parse(&text).unwrap().canonical());
    assert_eq!(decrypted, plain);
}

#[test]
fn an_encrypted_patch_means_what_the_plain_one_does() {
    let partly = "--encrypted-regex ^(token|certSANs)$";
    for flags in ["", partly, "--unencrypted-regex ^machine$"] {
        assert_reads_as(&sealed("patch.yaml", PATCH, flags), "patch.yaml");
    }
    let json =
        r#"{"machine": {"token": "a\n<b>", "kubelet": {"extraConfig": {"n": [1, 2.5, 1e21, true, null, "1"]}}}}"#;
    for flags in ["", partly] {
        assert_reads_as(&sealed("patch.json", json, flags), "patch.json");
    }
    assert_reads_as(&sealed("patch.txt", "- {op: add, path: /machine/token, value: hunter2}\n", ""), "patch.txt");
}

#[test]
fn an_encrypted_file_survives_being_saved_again() {
    let folder = sealed("patch.yaml", PATCH, "");
    let saved = format!("\u{feff}---\n{}---\n", folder.read("sealed")).replace("Z\"\n", "+00:00\"\n");
    folder.write("sealed", saved.replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_reads_as(&folder, "patch.yaml");
}

#[test]
fn an_encrypted_bundle_generates_the_same_config() {
    let folder = sealed("secrets.yaml", &Folder::with_bundle().read("secrets.yaml"), "");
    let generate = |bundle| format!("config generate a https://192.0.2.1:6443 -t controlplane -o - --secrets {bundle}");
    assert_eq!(folder.ichor(&generate("sealed")).ok(), folder.ichor(&generate("secrets.yaml")).ok());
    folder.ichor("config patch worker.yaml -o sealed --force").fails("never overwritten");
}

#[test]
fn a_file_that_was_changed_is_refused() {
    let folder = sealed("patch.yaml", PATCH, "--encrypted-regex ^(token|certSANs)$");
    let original = folder.read("sealed");
    let item = original.lines().find(|line| line.contains("- ENC") && line.ends_with("type:str]")).unwrap();
    for (changed, cause) in [
        (original.replace("hostname: one", "hostname: two"), "MAC does not match"),
        (original.replace(&format!("{item}\n"), ""), "MAC does not match"),
        (original.replace(item, &item.replace("type:str", "type:comment")), "MAC does not match"),
        (original.replace("lastmodified: \"2", "lastmodified: \"3"), "MAC does not match"),
        (original.split("\n---\n").next().unwrap().to_owned(), "MAC does not match"),
        (original.replace("token: ENC", "type: ENC"), "machine.type was changed or moved"),
        (original.replace("token: ENC[AES256_GCM,data:", "token: ENC[AES256_GCM,data:AAAA"), "machine.token was"),
        (format!("{original}---\nmachine: {{type: init}}\n"), "not encrypted together"),
        (original.split("\nsops:").next().unwrap().to_owned(), "not the `sops` entry"),
    ] {
        folder.write("sealed", changed);
        assert!(!folder.ichor(APPLY).fails(cause).contains("hunter2"));
    }
}

#[test]
fn a_mac_of_only_the_encrypted_values_lets_the_others_be_edited() {
    let (folder, (identity, recipient)) = (sealed("patch.yaml", PATCH, ""), key());
    folder.write(KEYS, identity);
    let rule = format!("creation_rules: [{{age: {recipient}, encrypted_regex: ^token$, mac_only_encrypted: true}}]");
    folder.write(".sops.yaml", rule);
    let edited = folder.tool("sops", "encrypt patch.yaml").ok().replace("hostname: one", "hostname: two");
    folder.write("sealed", &edited);
    folder.write("patch.yaml", PATCH.replace("hostname: one", "hostname: two"));
    assert_reads_as(&folder, "patch.yaml");
    folder.write("sealed", edited.replace("mac_only_encrypted: true", "mac_only_encrypted: false"));
    folder.ichor(APPLY).fails("MAC does not match");
}

#[test]
fn key_groups_open_with_their_threshold_of_keys() {
    let (folder, keys) = (sealed("patch.yaml", PATCH, ""), [key(), key(), key()]);
    let groups = keys.each_ref().map(|(_, recipient)| format!("{{age: [{recipient}]}}")).join(", ");
    folder.write(".sops.yaml", format!("creation_rules: [{{shamir_threshold: 2, key_groups: [{groups}]}}]"));
    folder.write("sealed", folder.tool("sops", "encrypt patch.yaml").ok());
    folder.write(KEYS, format!("{}\n{}\n", keys[0].0, keys[2].0));
    assert_reads_as(&folder, "patch.yaml");
    folder.write(KEYS, &keys[1].0);
    folder.ichor(APPLY).fails("found no age key");
}

#[test]
fn the_key_is_found_wherever_sops_looks_and_its_absence_is_explained() {
    let folder = sealed("patch.yaml", PATCH, "");
    let (keys, expected) = (folder.read(KEYS), folder.ichor(APPLY).ok());
    folder.write("other dir/sops/age/keys.txt", keys.replace('\n', "\r\n"));
    let stranger = key().0;
    folder.write(KEYS, &stranger);
    let said = folder.ichor(APPLY).fails(keys.split_whitespace().nth(3).unwrap());
    assert!(said.contains("SOPS_AGE_KEY_FILE: not set") && said.contains("keys.txt: other keys"), "{said}");
    assert!(!said.contains(&stranger));

    let file = "other dir/sops/age/keys.txt";
    for (variable, value) in [
        ("SOPS_AGE_KEY", keys),
        ("SOPS_AGE_KEY_FILE", file.to_owned()),
        ("SOPS_AGE_KEY_CMD", format!("{} '{file}'", on_path("cat").display())),
        ("XDG_CONFIG_HOME", folder.path("other dir").display().to_string()),
    ] {
        assert_eq!(Ran::of(folder.command(APPLY).env(variable, value)).ok(), expected, "{variable}");
    }
}

#[test]
fn an_error_in_a_decrypted_file_shows_none_of_it() {
    let folder = sealed("patch.yaml", "machine:\n  tokn: hunter2\n", "");
    let said = folder.ichor(APPLY).fails("did you mean \"token\"");
    assert!(said.ends_with("--> sealed\n") && !said.contains("hunter2"), "{said}");

    let folder = sealed("new.yaml", &format!("{WORKER}  sysctls: {{a: hunter2}}\n"), "");
    let shown = folder.ichor("config diff worker.yaml sealed").ok();
    assert!(shown.contains("machine.sysctls.a") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn another_kind_of_key_is_left_to_the_users_sops() {
    let folder = Folder::new();
    folder.write("worker.yaml", WORKER);
    let value = "ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]";
    folder.write("sealed", format!("machine:\n  token: {value}\nsops:\n  pgp: [{{fp: AB, enc: CD}}]\n"));
    folder.ichor(APPLY).fails("takes the `sops` program");

    // Another process makes the copy: a script cannot run while a child that another test forks has it open.
    let stand_in = |body: &str| {
        folder.write("bin/script", format!("#!/bin/sh\n{body}\n"));
        folder.tool("install", "-m 755 bin/script bin/sops").ok();
        folder.ichor(APPLY)
    };
    let answer =
        stand_in(r#"[ "$1 $3 $5" = "--decrypt yaml yaml" ] && [ -s "$6" ] && echo "machine: {token: opened}""#);
    assert!(answer.ok().contains("token: opened"));
    stand_in("echo no key in the keyring >&2; exit 128").fails("no key in the keyring");
    assert!(!stand_in("echo hunter2 >&2; exit 25").fails("`sops` failed").contains("hunter2"));
}

#[tokio::test(flavor = "multi_thread")]
async fn init_leaves_nothing_decrypted_in_its_folder() {
    let folder = sealed("patch.yaml", "machine: {sysctls: {a: hunter2}}\n", "");
    let recipient = folder.read(KEYS).split_whitespace().nth(3).unwrap().to_owned();
    folder.ichor("secrets generate --talos-version 1.6").ok();
    folder.write("demo/secrets.yaml", folder.tool("sops", &format!("encrypt --age {recipient} secrets.yaml")).ok());
    folder.write("plain.yaml", "machine: {registries: {config: {a.example: {auth: {password: open}}}}}\n");

    let simulator = Simulator::start(Options::new(folder.path("sim"), 1, "v1.12.6")).await.unwrap();
    let machine = format!("--node {} --preset single --install-disk /dev/sda", simulator.addresses()[0]);
    let ran =
        folder.ichor(&format!("init --cluster demo {machine} --patch @sealed --patch @plain.yaml --yes --timeout 0s"));
    simulator.stop().await;
    ran.fails("gave up");

    assert!(folder.read("demo/objects/talosconfigpatch-demo-1-sealed.yaml").contains("secretKeyRef"));
    assert_eq!(folder.tool("ls", "demo/secrets").ok(), "secret-demo-2-plain.yaml\n");
    assert_eq!(folder.tool("grep", "-r hunter2 demo").0.status.code(), Some(1));
    assert!(folder.read("demo/secrets.yaml").contains("token: ENC["));
}
