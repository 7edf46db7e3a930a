//! `render`, `validate`, `explain` and `plan --against`, on a checkout.

use std::os::unix::fs::PermissionsExt;

use age::secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::folder::{Folder, Ran};

const CLUSTER: &str = "\
apiVersion: ichor.dev/v1alpha1
kind: TalosCluster
metadata: {name: demo}
spec:
  endpoint: {type: address, address: 192.0.2.10}
  talosVersion: v1.12.6
  kubernetesVersion: v1.34.3
  versionContract: v1.12
  secretsRef: {name: keys}
  controlPlane: {count: 1, schedulable: true}
";

const PASSWORD: &str = "correct-horse-battery";

fn machine(name: &str, role: &str) -> String {
    format!(
        "---\napiVersion: ichor.dev/v1alpha1\nkind: TalosMachine\nmetadata: {{name: {name}}}\nspec:\n  clusterRef: {{name: demo}}\n  \
         endpoint: {name}.example.com\n  approvalState: approved\n  role: {role}\n  hostname: {name}\n  install: {{disk: {{devPath: /dev/sda}}}}\n"
    )
}

/// The lines of `rest` start at line 7 of the file.
fn patch(name: &str, layer: &str, rest: &str) -> String {
    format!(
        "apiVersion: ichor.dev/v1alpha1\nkind: TalosConfigPatch\nmetadata: {{name: {name}}}\nspec:\n  clusterRef: {{name: demo}}\n  layer: {layer}\n{rest}\n"
    )
}

fn checkout() -> Folder {
    let folder = Folder::with_bundle();
    for tree in ["objects", "main"] {
        folder.write(&format!("{tree}/cluster.yaml"), CLUSTER);
        let machines = [machine("cp", "controlplane"), machine("w1", "worker"), machine("w2", "worker")];
        folder.write(&format!("{tree}/machines/all.yml"), machines.concat());
    }
    folder
}

fn with_secret_patch(folder: &Folder) {
    let from = "  patchFrom: {secretKeyRef: {name: login, key: patch}}";
    folder.write("objects/login.yaml", patch("login", "cluster", from));
    let text = format!("machine: {{sysctls: {{plain: {PASSWORD}}}}}");
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"patch": text}});
    folder.write("secrets/login.json", secret.to_string());
}

#[track_caller]
fn assert_mentions(text: &str, fragments: &[&str]) {
    for fragment in fragments {
        assert!(text.contains(fragment), "{fragment:?} is not in:\n{text}");
    }
}

#[test]
fn render_writes_private_configs_that_talosctl_accepts() {
    let folder = checkout();
    with_secret_patch(&folder);
    folder.ichor("render -f objects --secrets secrets.yaml --out out").ok();
    for name in ["cp", "w1", "w2"] {
        let file = format!("out/{name}.yaml");
        folder.tool("talosctl", &format!("validate --strict --mode metal --config {file}")).ok();
        assert_mentions(&folder.read(&file), &[&format!("hostname: {name}"), PASSWORD]);
        assert_eq!(folder.path(&file).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert_eq!(folder.ichor("render -f objects --secrets secrets.yaml --machine w1").ok(), folder.read("out/w1.yaml"));
}

#[test]
fn render_makes_no_keys_and_overwrites_only_configs() {
    let folder = checkout();
    folder.ichor("render -f objects --out out").fails("--secrets");
    folder.ichor("render -f objects --secrets secret.yaml --out out").fails("secret.yaml");
    assert!(!folder.path("out").exists());

    folder.write("out/w2.yaml", "mine");
    folder.ichor("render -f objects --secrets secrets.yaml --out out").fails("out/w2.yaml exists");
    assert!(!folder.path("out/cp.yaml").exists());

    folder.write("objects/cluster.yaml", CLUSTER.replace("type: address", "type: vip"));
    folder.ichor("render -f objects --secrets secrets.yaml --machine cp").fails("spec.network.vipLink on cp");
}

#[test]
fn validate_reads_a_stream_without_keys_and_skips_other_kinds() {
    let other = "---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n---\n# only a comment\n";
    let from = patch("login", "cluster", "  patchFrom: {secretKeyRef: {name: absent, key: k}}");
    let ran =
        Folder::new().piped("validate -f -", &format!("{CLUSTER}{other}{}---\n{from}", machine("cp", "controlplane")));
    assert_mentions(&ran.ok(), &["valid, for 1 machine."]);
    assert_mentions(&ran.said(), &["TalosConfigPatch/login is left out"]);
}

#[test]
fn an_error_names_its_file_line_column_path_and_machines_and_no_secret() {
    let in_text = format!("  target: {{role: worker}}\n  patch: |\n    machine:\n      sysctl: {{a: {PASSWORD}}}");
    let in_documents =
        format!("  target: {{role: worker}}\n  documents:\n    - machine:\n        sysctl: {{a: {PASSWORD}}}");
    for (rest, place) in [(in_text, "objects/bad.yaml:10:7"), (in_documents, "objects/bad.yaml:10:9")] {
        let folder = checkout();
        folder.write("objects/bad.yaml", patch("bad", "role", &rest));
        let said = folder.ichor("validate -f objects").fails("has 1 error");
        assert_mentions(&said, &[place, "TalosConfigPatch/bad: machine.sysctl", "\"sysctls\"", "hits w1, w2"]);
        assert!(!said.contains(PASSWORD), "{said}");
    }
}

#[test]
fn a_legacy_field_at_v1_14_is_shown_with_the_document_that_replaces_it() {
    let folder = checkout();
    folder.write("objects/cluster.yaml", CLUSTER.replace("v1.12.6", "v1.14.3").replace("v1.12", "\"1.14\""));
    folder.write("objects/old.yaml", patch("old", "cluster", "  patch: |\n    machine:\n      nodeLabels: {a: b}"));
    let said = folder.ichor("validate -f objects").fails("machine.nodeLabels");
    assert_mentions(&said, &["KubeNodeConfig", "objects/old.yaml:9:", "hits cp, w1, w2"]);
}

#[test]
fn what_would_leave_an_object_out_in_silence_is_refused() {
    let good = patch("p", "cluster", "  patch: ''");
    for (text, causes) in [
        (good.replace("TalosConfigPatch", "TalosPatch"), &["kind", "objects/p.yaml:2:1"][..]),
        (good.replace("ichor.dev", "icor.dev"), &["expected ichor.dev/v1alpha1"]),
        (good.replace("name: demo", "name: dmeo"), &["no TalosCluster dmeo", "objects/p.yaml:5:16"]),
        (good.clone() + "  prority: 1\n", &["spec.prority: unknown field", "objects/p.yaml:8:3"]),
        (
            good.replace("layer: cluster", "layer: system"),
            &["spec.layer: expected one of `cluster`", "objects/p.yaml:6:3"],
        ),
        (format!("{good}---\n{good}"), &["is also in objects/p.yaml"]),
        (machine("w3", "worker").replace("hostname: w3", "hostname: cp"), &["spec.hostname", "TalosMachine cp"]),
        (machine("../w3", "worker"), &["metadata.name"]),
        (CLUSTER.replace("demo", "other").replace("true", "auto"), &["spec.controlPlane.schedulable"]),
        (
            CLUSTER.replace("demo", "other").replace("Contract: v1.12", "Contract: 1.10"),
            &["spec.versionContract", "quote it"],
        ),
    ] {
        let folder = checkout();
        folder.write("objects/p.yaml", text);
        assert_mentions(&folder.ichor("validate -f objects").fails("error"), causes);
    }
}

#[test]
fn bombs_and_oversized_files_are_refused() {
    let aliases: String =
        (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)).collect();
    let folder = Folder::new();
    folder.write("aliases.yaml", format!("a0: &a0 x\n{aliases}"));
    folder.write("deep.yaml", "[".repeat(10_000) + &"]".repeat(10_000));
    std::fs::File::create(folder.path("huge.yaml")).unwrap().set_len(100 << 20).unwrap();
    for (name, limit) in [("aliases", "invalid YAML"), ("deep", "invalid YAML"), ("huge", "32 MiB")] {
        folder.ichor(&format!("validate -f {name}.yaml")).fails(limit);
    }
}

#[test]
fn explain_gives_each_value_its_layer_its_patch_and_what_it_overrode() {
    let folder = checkout();
    with_secret_patch(&folder);
    folder.write("objects/all.yaml", patch("all", "cluster", "  patch: 'machine: {sysctls: {a: one, b: gone}}'"));
    let rest = "  target: {machineRef: {name: w1}}\n  patch: 'machine: {sysctls: {a: two, b: {$patch: delete}}}'";
    folder.write("objects/one.yaml", patch("one", "machine", rest));

    let printed = folder.ichor("explain -f objects --secrets secrets.yaml --machine w1 -o json").ok();
    let values: Vec<Value> = serde_json::from_str(&printed).unwrap();
    let at = |path: &str| values.iter().find(|value| value["path"] == path).unwrap();
    let earlier = json!([{"value": "one", "layer": "cluster", "object": "TalosConfigPatch/all"}]);
    let expected = json!({"path": "machine.sysctls.a", "value": "two", "layer": "machine", "object": "TalosConfigPatch/one", "overrode": earlier});
    assert_eq!(*at("machine.sysctls.a"), expected);
    assert_eq!(
        [&at("machine.sysctls.b")["value"], &at("machine.sysctls.b")["layer"]],
        [&Value::Null, &json!("machine")]
    );
    assert_eq!([&at("machine.install.disk")["layer"], &at("machine.type")["layer"]], ["system", "base"]);
    assert_eq!([&at("machine.token")["value"], &at("machine.sysctls.plain")["value"]], ["******"; 2]);

    folder.ichor("explain -f objects --machine w1 --path nowhere").fails("no path in the config of w1");
    let text = folder.ichor("explain -f objects --machine w1 --path machine.ca").ok();
    assert_eq!(text, "machine.ca.crt: (from the secrets bundle)  # base\n");
}

#[test]
fn plan_groups_machines_with_the_same_change_and_masks_secrets() {
    let folder = checkout();
    assert_mentions(&folder.ichor("plan -f objects --against main --exit-code").ok(), &["0 to change, 3 unchanged"]);
    folder.ichor("render -f main --secrets secrets.yaml --out rendered").ok();

    let rest = format!(
        "  target: {{role: worker}}\n  patch: \"machine: {{sysctls: {{a: '```'}}, env: {{TOKEN: {PASSWORD}}}}}\""
    );
    folder.write("objects/workers.yaml", patch("workers", "role", &rest));
    folder.write("objects/new.yaml", machine("w3", "worker"));
    for against in ["main", "rendered --secrets secrets.yaml"] {
        let text = folder.ichor(&format!("plan -f objects --against {against}")).ok();
        assert_mentions(
            &text,
            &["w3: install", "w1, w2: needs a reboot", "+ machine.env.TOKEN: ******", "cp: no change"],
        );
        assert!(!text.contains(PASSWORD), "{text}");
    }
    assert_eq!(folder.ichor("plan -f objects --against main --exit-code").0.status.code(), Some(3));
    assert_mentions(&folder.ichor("plan -f objects --against main -o markdown").ok(), &["`w1, w2`\n\n````diff\n"]);
    let plan: Value = serde_json::from_str(&folder.ichor("plan -f objects --against main -o json").ok()).unwrap();
    let groups = &plan["previews"];
    assert_eq!([&groups[1]["machines"], &groups[1]["impact"]], [&json!(["w1", "w2"]), &json!("Reboot")]);
    folder.ichor("plan -f objects --against rendered").fails("--secrets");
}

#[test]
fn what_is_skipped_or_misses_its_target_gets_a_warning() {
    let folder = checkout();
    folder.write("objects/bare.yaml", "machine: {sysctls: {a: b}}");
    folder.write("objects/p.yaml", patch("p", "machine", "  target: {machineRef: {name: w-1}}\n  patch: ''"));
    for command in ["validate", "render --machine w1"] {
        let ran = folder.ichor(&format!("{command} -f objects --secrets secrets.yaml"));
        ran.ok();
        assert_mentions(&ran.said(), &["objects/bare.yaml are skipped", "there is no TalosMachine w-1"]);
    }
}

#[test]
fn objects_in_a_plain_list_are_read() {
    let folder = checkout();
    let object = patch("p", "cluster", "  patch: 'machine: {sysctls: {listed: b}}'");
    folder.write("objects/list.yaml", format!("- {}", object.replace('\n', "\n  ")));
    assert_mentions(&folder.ichor("render -f objects --secrets secrets.yaml --machine w1").ok(), &["listed: b"]);
}

#[test]
fn a_value_in_the_wrong_place_or_in_an_encrypted_file_is_not_shown() {
    let folder = checkout();
    for rest in [
        format!("  documents: 'machine: {PASSWORD}'"),
        format!("  documents: [{{machine: {{env: {{A={PASSWORD}}}}}}}]"),
    ] {
        folder.write("objects/p.yaml", patch("p", "cluster", &rest));
        assert!(!folder.ichor("validate -f objects").fails("TalosConfigPatch/p").contains(PASSWORD));
    }

    #[expect(deprecated, reason = "it is the kind of key that SOPS users have")]
    let key = age::x25519::Identity::generate();
    folder.write(
        "objects/p.yaml",
        patch("p", "cluster", &format!("  documents: [{{machine: {{sysctls: {{a: {PASSWORD}}}}}}}]")),
    );
    folder.tool("sops", &format!("encrypt --in-place --age {} objects/p.yaml", key.to_public())).ok();
    let mut plan = folder.command("plan -f objects --against main -o markdown");
    let printed = Ran::of(plan.env("SOPS_AGE_KEY", key.to_string().expose_secret())).ok();
    assert!(printed.contains("+ machine.sysctls.a: ******") && !printed.contains(PASSWORD), "{printed}");
}
