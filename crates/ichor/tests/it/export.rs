use std::os::unix::fs::{PermissionsExt, symlink};

use crate::folder::{Folder, on_path};

const FILES: &str = "-f objects --secrets secrets.yaml";

fn project(contract: &str) -> Folder {
    let folder = Folder::with_bundle();
    let object = |kind: &str, name: &str, spec: &str| {
        format!(
            "---\napiVersion: ichor.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}, uid: '7', labels: {{kustomize.toolkit.fluxcd.io/name: fluid}}}}\nspec: {{{spec}}}\n"
        )
    };
    let member = |kind, name, spec: &str| object(kind, name, &format!("clusterRef: {{name: demo}}, {spec}"));
    let machine = |name, role| {
        let install = "install: {disk: {devPath: /dev/sda}}";
        member(
            "TalosMachine",
            name,
            &format!("endpoint: {name}, hostname: {name}, approvalState: approved, role: {role}, {install}"),
        )
    };
    let cluster = format!(
        "endpoint: {{type: address, address: 192.0.2.10}}, talosVersion: v1.12.6, kubernetesVersion: v1.34.1, \
         versionContract: {contract}, secretsRef: {{name: keys}}, controlPlane: {{count: 1, schedulable: true}}, \
         network: {{podSubnets: [10.8.0.0/16]}}, cni: {{preset: none}}"
    );
    let replacing =
        "cluster: {apiServer: {admissionControl: [{$patch: replace}, {name: Other, configuration: {a: b}}]}}";
    let objects = [
        object("TalosCluster", "demo", &cluster),
        machine("cp-1", "controlplane"),
        machine("w-1", "worker"),
        machine("w-2", "worker"),
        member(
            "TalosConfigPatch",
            "all",
            "layer: cluster, patch: 'machine: {sysctls: {shared: 1}, features: {hostDNS: {$patch: delete}}}'",
        ),
        member("TalosConfigPatch", "cp", &format!("layer: role, target: {{role: controlplane}}, patch: '{replacing}'")),
        member("TalosConfigPatch", "env", "layer: cluster, patchFrom: {secretKeyRef: {name: env, key: patch}}"),
    ];
    folder.write("objects/all.yaml", objects.concat());
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: env}, stringData: {patch: 'machine: {env: {A: hunter2}}'}}";
    folder.write("secrets/env.yaml", secret);
    folder
}

#[test]
fn the_real_talosctl_makes_the_same_configs_from_the_exported_patches() {
    for contract in ["v1.11", "v1.12"] {
        let folder = project(contract);
        folder.ichor(&format!("export {FILES} --format talosctl --out left")).ok();
        folder.ichor(&format!("render {FILES} --out rendered")).ok();
        assert_eq!(folder.read("left/configs/w-1.yaml"), folder.read("rendered/w-1.yaml"));
        assert_eq!(folder.path("left/configs/w-1.yaml").metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert!(
            folder.read("left/patches/cluster.yaml").contains("shared")
                && folder.read("left/.gitignore").contains("/patches/")
        );

        folder.write("bin/none", "");
        ["talosctl", "dirname"].iter().for_each(|tool| symlink(on_path(tool), folder.path("bin").join(tool)).unwrap());
        for name in ["cp-1", "w-1", "w-2"] {
            std::fs::remove_file(folder.path(&format!("left/configs/{name}.yaml"))).unwrap();
        }
        folder.tool("sh", "left/generate.sh").ok();
        for name in ["cp-1", "w-1", "w-2"] {
            folder.ichor(&format!("config diff --exit-code left/configs/{name}.yaml rendered/{name}.yaml")).ok();
        }
        assert!(folder.read("left/talosconfig").contains("context: demo"));
    }
}

#[test]
fn objects_for_git_are_clean_render_the_same_and_replace_nothing_unasked() {
    let folder = project("v1.12");
    assert!(folder.ichor(&format!("export {FILES} --out git")).ok().contains("not exported: env, keys"));
    let render = |objects| folder.ichor(&format!("render -f {objects} --secrets secrets.yaml --machine cp-1")).ok();
    assert_eq!(render("git/objects"), render("objects"));
    let files = std::fs::read_dir(folder.path("git/objects")).unwrap();
    let texts: Vec<_> = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    assert!(texts.len() == 7 && texts.iter().all(|text| !text.contains("uid") && !text.contains("hunter2")));

    assert!(folder.ichor(&format!("export {FILES} --out git")).ok().starts_with("Wrote 0 files"));
    folder.write("git/objects/talosmachine-w-1.yaml", "mine");
    folder.ichor(&format!("export {FILES} --out git")).fails("talosmachine-w-1.yaml");
    assert_eq!(folder.read("git/objects/talosmachine-w-1.yaml"), "mine");
}

#[test]
fn neither_a_secret_in_a_patch_nor_another_bundle_is_written_over() {
    let folder = project("v1.12");
    folder.write("left/none", "");
    folder.ichor("secrets generate --talos-version 1.6 --out left/secrets.yaml").ok();
    folder.ichor(&format!("export {FILES} --format talosctl --out left --yes")).fails("never overwritten");

    folder.write("objects/all.yaml", folder.read("objects/all.yaml").replace("sysctls: {shared", "env: {shared"));
    folder.ichor(&format!("export {FILES} --out git")).fails("patchFrom: all");
    assert!(!folder.path("git").exists());
}
