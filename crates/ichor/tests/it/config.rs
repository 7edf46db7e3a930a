use std::fs;
use std::os::unix::fs::PermissionsExt;

use talos_config::Config;

use crate::folder::{Folder, Ran, WORKER};

const GENERATE: &str = "config generate demo https://192.0.2.10:6443 --with-secrets secrets.yaml";
const TUNING: &str = "machine:\n  sysctls:\n    vm.swappiness: \"10\"\n";

fn meaning(text: &str) -> String {
    Config::parse(text).unwrap().canonical()
}

#[test]
fn the_same_flags_generate_what_talosctl_does() {
    let folder = Folder::with_bundle();
    folder.write("tuning.yaml", TUNING);
    for version in ["1.9", "v1.12"] {
        let flags = format!(
            "demo https://192.0.2.10:6443 --with-secrets secrets.yaml --talos-version {version} \
             --kubernetes-version 1.32.1 --install-image example.com/installer:v1 --install-disk /dev/vda \
             --additional-sans a.example,192.0.2.9 --dns-domain demo.local --with-kubespan --with-docs=false \
             --with-examples=false --registry-mirror docker.io=https://mirror.example --config-patch @tuning.yaml \
             --config-patch-worker {{\"machine\":{{\"nodeLabels\":{{\"a\":\"w\"}}}}}} \
             --config-patch-control-plane {{\"machine\":{{\"nodeLabels\":{{\"a\":\"c\"}}}}}} --force"
        );
        folder.ichor(&format!("config generate {flags} -o ours")).ok();
        folder.tool("talosctl", &format!("gen config {flags} -o theirs")).ok();
        for file in ["controlplane.yaml", "worker.yaml"] {
            let [ours, theirs] = ["ours", "theirs"].map(|dir| meaning(&folder.read(&format!("{dir}/{file}"))));
            assert_eq!(ours, theirs, "{version} {file}");
        }
    }
}

#[test]
fn generated_files_are_private_valid_and_replaced_only_by_force() {
    let folder = Folder::with_bundle();
    assert!(!folder.ichor(&format!("{GENERATE} --with-kubespan")).said().contains("warning"));
    for file in ["secrets.yaml", "controlplane.yaml", "worker.yaml", "talosconfig"] {
        assert_eq!(fs::metadata(folder.path(file)).unwrap().permissions().mode() & 0o777, 0o600, "{file}");
    }
    folder.ichor("config validate --strict controlplane.yaml worker.yaml").ok();

    fs::remove_file(folder.path("controlplane.yaml")).unwrap();
    folder.ichor(GENERATE).fails("worker.yaml exists; use --force");
    assert!(!folder.path("controlplane.yaml").exists());
    folder.ichor(&format!("{GENERATE} --force --with-cluster-discovery=false")).ok();
    assert!(!folder.read("worker.yaml").contains("DiscoveryServiceConfig"));
    folder.ichor(&format!("{GENERATE} --force -t worker -o secrets.yaml")).fails("never overwritten");
    folder.ichor(&format!("{GENERATE} -o -")).fails("--output-types");
}

#[test]
fn no_keys_are_made_in_place_of_a_missing_bundle() {
    let folder = Folder::new();
    folder.ichor(GENERATE).fails("reading secrets.yaml: No such file");
    assert_eq!(folder.ichor("config generate demo https://192.0.2.10:6443").0.status.code(), Some(2));
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 0);
    folder.write("secrets.yaml", WORKER);
    folder.ichor(GENERATE).fails("a machine config, not a secrets bundle");
}

#[test]
fn a_patch_gives_the_same_result_however_it_was_saved_or_passed() {
    let folder = Folder::new();
    folder.write("worker.yaml", WORKER);
    folder.write("clean.yaml", TUNING);
    let clean = folder.ichor("config patch worker.yaml --patch @clean.yaml").ok();
    let theirs = folder.tool("talosctl", "machineconfig patch worker.yaml --patch @clean.yaml").ok();
    assert_eq!(meaning(&clean), meaning(&theirs));

    let windows = format!("\u{feff}---\n{TUNING}---\n").replace('\n', "\r\n");
    let utf16 = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect::<Vec<_>>();
    for saved in [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), windows.clone().into_bytes()] {
        folder.write("saved.yaml", saved);
        assert_eq!(folder.ichor("config patch worker.yaml -p saved.yaml").ok(), clean);
    }
    assert_eq!(Ran::of(folder.command("config patch worker.yaml -p").arg(TUNING)).ok(), clean);
    assert_eq!(folder.piped("config patch - -p @clean.yaml", WORKER).ok(), clean);
    folder.piped("config patch - -p @-", WORKER).fails("standard input: it is named twice");
}

#[test]
fn what_is_no_text_file_is_refused_with_the_cause() {
    let folder = Folder::new();
    fs::File::create(folder.path("huge.yaml")).unwrap().set_len(100 << 20).unwrap();
    folder.ichor("config patch huge.yaml").fails("huge.yaml: it is larger than the limit of 4 MiB");
    folder.write("dir/latin.yaml", b"a: b\nc: \xe9\n");
    folder.ichor("config patch dir").fails("dir: it is a folder");
    folder.ichor("config patch dir/latin.yaml").fails("line 2 is not UTF-8");
}

#[test]
fn a_misspelt_key_is_shown_in_its_file_without_its_value() {
    let folder = Folder::new();
    folder.write("worker.yaml", WORKER);
    folder.write("typo.yaml", "machine:\n  tokn: hunter2\n");
    let expected = "\
error: machine.tokn: unknown key; did you mean \"token\"?
 --> typo.yaml:2:3
  |
2 |   tokn: ***
  |   ^^^^
";
    assert_eq!(folder.ichor("config patch worker.yaml -p @typo.yaml").fails("typo.yaml"), expected);
}

#[test]
fn validation_points_at_the_line_and_depends_on_the_release() {
    let folder = Folder::with_bundle();
    let config = folder.ichor(&format!("{GENERATE} -t worker -o -")).ok();
    folder.write("good.yaml", &config);
    assert_eq!(folder.ichor("config validate -c good.yaml -m cloud").ok(), "good.yaml is valid for cloud mode\n");
    folder.ichor("config validate good.yaml --talos-version 1.12").fails("not valid for metal mode on Talos v1.12");

    folder.write("bad.yaml", config.replace("type: worker", "type: wroker"));
    let line = 1 + config.lines().position(|line| line.contains("type: worker")).unwrap();
    folder.ichor("config validate bad.yaml").fails(&format!("--> bad.yaml:{line}:"));
}

#[test]
fn a_diff_masks_secrets_gives_the_impact_and_can_exit_with_3() {
    let folder = Folder::new();
    folder.write("old.yaml", format!("{WORKER}  token: hunter1\n"));
    folder.write("same.json", r#"{"machine": {"token": "hunter1", "type": "worker"}, "version": "v1alpha1"}"#);
    folder.write("new.yaml", format!("{WORKER}  token: hunter2\n  sysctls: {{a: b}}\n"));
    assert_eq!(folder.ichor("config diff old.yaml same.json --exit-code").ok(), "No differences.\n");

    let shown = folder.ichor("config diff old.yaml new.yaml").ok();
    assert!(
        shown.contains("+ machine.sysctls.a: b  [Live]\n~ machine.token: ") && !shown.contains("hunter"),
        "{shown}"
    );
    let json = folder.ichor("config diff old.yaml new.yaml --exit-code -o json").0;
    assert_eq!(json.status.code(), Some(3));
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&json.stdout).unwrap()[0]["impact"], "Live");
}
