//! `ichor config migrate`

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

const CLUSTER: &str = "\
apiVersion: ichor.dev/v1alpha1
kind: TalosCluster
metadata: {name: demo}
spec:
  endpoint: {type: address, address: 192.0.2.10}
  talosVersion: v1.14.0
  kubernetesVersion: v1.34.1
  versionContract: v1.13 # raised by hand
  secretsRef: {name: demo-secrets}
  controlPlane: {count: 1, schedulable: false}
";

struct Outcome {
    succeeded: bool,
    result: String,
    report: String,
}

/// `arguments` are split at spaces.
fn run(program: &str, folder: &Path, arguments: &str) -> Outcome {
    let output = Command::new(program).args(arguments.split(' ')).current_dir(folder).output().unwrap();
    let [result, report] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { succeeded: output.status.success(), result, report }
}

fn migrate(folder: &Path, arguments: &str) -> Outcome {
    run(env!("CARGO_BIN_EXE_ichor"), folder, &format!("config migrate {arguments}"))
}

fn talosctl(folder: &Path, arguments: &str) {
    let outcome = run("talosctl", folder, arguments);
    assert!(outcome.succeeded, "{}", outcome.report);
}

fn read(folder: &TempDir, path: &str) -> String {
    fs::read_to_string(folder.path().join(path)).unwrap()
}

fn patch(name: &str, spec: &str) -> String {
    let head = "apiVersion: ichor.dev/v1alpha1\nkind: TalosConfigPatch";
    format!("---\n# {name}\n{head}\nmetadata: {{name: {name}}}\nspec: {{clusterRef: {{name: demo}}, {spec}}}\n")
}

/// A folder `old` with a control plane, a worker and these patches.
fn objects(patches: &[String]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let machines = [("cp", "controlplane", 11), ("w", "worker", 12)].map(|(name, role, host)| {
        format!(
            "---\n{{apiVersion: ichor.dev/v1alpha1, kind: TalosMachine, metadata: {{name: {name}}}, spec: {{\
             clusterRef: {{name: demo}}, endpoint: 192.0.2.{host}, role: {role}, install: {{disk: {{devPath: /dev/sda}}}}}}}}\n"
        )
    });
    let old = folder.path().join("old");
    fs::create_dir_all(old.join("notes")).unwrap();
    fs::write(old.join("cluster.yaml"), CLUSTER).unwrap();
    fs::write(old.join("machines.yaml"), machines.concat()).unwrap();
    fs::write(old.join("patches.yaml"), patches.concat()).unwrap();
    fs::write(old.join("notes/README"), "ours\r\n").unwrap();
    folder
}

#[test]
fn talosctl_accepts_a_converted_config_and_the_report_holds_no_secret() {
    let folder = tempfile::tempdir().unwrap();
    let legacy = "machine: {time: {servers: [ntp.example.com]}, network: {hostname: a, nameservers: [192.0.2.53]}, \
                  registries: {config: {r.example.com: {auth: {username: u, password: hunter2}}}}}";
    fs::write(folder.path().join("legacy.yaml"), legacy).unwrap();
    talosctl(folder.path(), "gen config demo https://192.0.2.10:6443 --talos-version v1.6 --config-patch @legacy.yaml");

    let outcome = migrate(folder.path(), "controlplane.yaml --to 1.12 --out new.yaml");
    assert!(outcome.report.contains("machine.time -> TimeSyncConfig"), "{}", outcome.report);
    assert!(outcome.report.contains("settings are unchanged") && !outcome.report.contains("hunter2"));
    assert!(outcome.result.is_empty() && read(&folder, "new.yaml").contains("kind: RegistryAuthConfig"));
    talosctl(folder.path(), "validate --strict --mode metal --config new.yaml");

    assert!(!migrate(folder.path(), "controlplane.yaml --out new.yaml").succeeded, "a file was overwritten");
}

#[test]
fn a_patch_is_converted_for_one_role() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("patch.yaml"), "cluster: {proxy: {disabled: true}}\nmachine: {sysctls: {a.b: 1}}")
        .unwrap();
    let outcome = migrate(folder.path(), "patch.yaml");
    assert!(outcome.result.contains("kind: KubeProxyConfig\nenabled: false"), "{}", outcome.report);
    assert!(outcome.report.contains("--role worker"));
    let outcome = migrate(folder.path(), "patch.yaml --role worker");
    assert!(outcome.result.contains("SysctlConfig") && !outcome.result.contains("KubeProxyConfig"));

    fs::write(folder.path().join("empty.yaml"), "").unwrap();
    assert!(migrate(folder.path(), "empty.yaml").report.contains("holds no document"));
}

#[test]
fn a_folder_is_converted_into_another_and_loses_nothing() {
    let untouched = patch("old-form", "layer: cluster, patch: '[{op: add, path: /debug, value: true}]'");
    let folder = objects(&[
        patch(
            "both",
            "layer: cluster, documents: [{machine: {sysctls: {a.b: '1'}}, cluster: {proxy: {disabled: true}}}]",
        ),
        untouched.clone(),
        patch("hidden", "layer: cluster, patchFrom: {secretKeyRef: {name: elsewhere, key: patch}}"),
    ]);
    let outcome = migrate(folder.path(), "old --out new");
    assert!(outcome.succeeded, "{}", outcome.report);
    for said in ["RFC 6902", "NOT COMPARED", "secretbox key2, identity -> secretbox key2 (cp)"] {
        assert!(outcome.report.contains(said), "{said}: {}", outcome.report);
    }
    assert_eq!(read(&folder, "old/cluster.yaml"), CLUSTER);
    assert_eq!(read(&folder, "new/cluster.yaml"), CLUSTER.replace("v1.13", "v1.14"));
    assert_eq!(read(&folder, "new/notes/README"), "ours\r\n");
    let patches = read(&folder, "new/patches.yaml");
    for kept in ["# both\n", "SysctlConfig", "name: both-controlplane", "KubeProxyConfig", &untouched] {
        assert!(patches.contains(kept), "{kept}: {patches}");
    }
    for arguments in ["old", "old --out old", "old --out old/inner", "old --out new"] {
        assert!(!migrate(folder.path(), arguments).succeeded, "{arguments}");
    }
}

#[test]
fn a_section_that_stays_in_one_patch_stays_in_all_and_is_brought_back() {
    let mount = "{machine: {kubelet: {extraMounts: [{destination: /var/a, source: /var/a, type: bind}]}}}";
    let folder = objects(&[
        patch("mount", &format!("layer: role, target: {{role: worker}}, documents: [{mount}]")),
        patch("pods", "layer: cluster, patch: 'machine: {kubelet: {extraConfig: {maxPods: 200}}}'"),
    ]);
    let outcome = migrate(folder.path(), "old --out new");
    assert!(outcome.succeeded, "{}", outcome.report);
    assert!(outcome.report.contains("in patch mount, KubeletConfig has no place for machine.kubelet.extraMounts"));
    assert_eq!(read(&folder, "new/patches.yaml"), read(&folder, "old/patches.yaml"));
    assert!(read(&folder, "new/cluster.yaml").contains("name: demo-legacy-kubelet\n"));
}

#[test]
fn a_folder_whose_meaning_would_change_is_not_written() {
    // A document beats a legacy field whatever their order, but a later document beats an earlier one.
    let folder = objects(&[
        patch("a", "layer: cluster, documents: [{apiVersion: v1alpha1, kind: SysctlConfig, params: {a.b: '1'}}]"),
        patch("b", "layer: cluster, documents: [{machine: {sysctls: {a.b: '2'}}}]"),
    ]);
    talosctl(folder.path(), "gen secrets --talos-version v1.6");
    let outcome = migrate(folder.path(), "old --out new --secrets secrets.yaml");
    assert!(outcome.report.contains(r#"SysctlConfig.params["a.b"]: another value"#), "{}", outcome.report);
    assert!(!outcome.succeeded);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}
