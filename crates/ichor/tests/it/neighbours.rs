//! What `TalosStorage` and `spec.monitoring` render, with `talosctl` as the referee where it knows the contract.

use serde_json::{Value, json};

use crate::folder::{Folder, Ran};

fn render(contract: &str, storages: &[Value]) -> (Folder, Ran) {
    let folder = Folder::with_bundle();
    let object = |kind: &str, name: &str, mut spec: Value| {
        if kind != "TalosCluster" {
            spec["clusterRef"] = json!({"name": "demo"});
        }
        let object =
            json!({"apiVersion": "ichor.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        folder.write(&format!("objects/{name}.json"), object.to_string());
    };
    let cluster = json!({
        "endpoint": {"type": "address", "address": "192.0.2.11"},
        "talosVersion": format!("{contract}.3"), "kubernetesVersion": "v1.34.1", "versionContract": contract,
        "secretsRef": {"name": "keys"}, "controlPlane": {"count": 1, "schedulable": true},
        "monitoring": {"allowedCIDRs": ["10.244.0.0/16", "2001:db8::/32"]},
    });
    object("TalosCluster", "demo", cluster);
    for (name, role, address) in [("cp", "controlplane", "192.0.2.11"), ("w", "worker", "192.0.2.12")] {
        let install = json!({"disk": {"devPath": "/dev/sda"}});
        object(
            "TalosMachine",
            name,
            json!({"endpoint": address, "role": role, "nodeLabels": {"is": name}, "install": install}),
        );
    }
    storages.iter().enumerate().for_each(|(index, spec)| object("TalosStorage", &format!("s{index}"), spec.clone()));
    let ran = folder.ichor("render -f objects --secrets secrets.yaml --out out");
    (folder, ran)
}

fn on_worker(preset: &str, volume: &str) -> Value {
    let volumes = json!([{"name": volume, "diskSelector": "!system_disk"}]);
    json!({"preset": preset, "selector": {"matchLabels": {"is": "w"}}, "volumes": volumes, "kernelModules": ["nbd"]})
}

#[test]
fn every_preset_and_the_metrics_render_for_old_and_new_contracts() {
    let mut v2 = on_worker("longhorn", "blocks");
    v2["longhorn"] = json!({"dataEngine": "v2"});
    let all = [
        v2,
        on_worker("longhorn", "files"),
        on_worker("rook-ceph", "osd"),
        on_worker("filesystem", "data"),
        on_worker("raw", "bare"),
    ];
    for contract in ["v1.12", "v1.14"] {
        let (folder, ran) = render(contract, &all);
        ran.ok();
        let [control_plane, worker] = ["cp", "w"].map(|name| folder.read(&format!("out/{name}.yaml")));
        let counts = |text: &str, parts: &[&str]| Vec::from_iter(parts.iter().map(|part| text.matches(part).count()));
        let storage =
            ["UserVolumeConfig", "RawVolumeConfig", "nbd", "nvme_tcp", "vm.nr_hugepages", "create-default-disk"];
        assert_eq!([counts(&worker, &storage), counts(&control_plane, &storage)], [[2, 3, 1, 1, 1, 1], [0; 6]]);
        let metrics = [
            "bind-address: 0.0.0.0",
            "http://0.0.0.0:2381",
            "NetworkRuleConfig",
            "2001:db8::/32",
            "NetworkDefaultAction",
        ];
        assert_eq!([counts(&control_plane, &metrics), counts(&worker, &metrics)], [[2, 1, 1, 1, 0], [0; 5]]);
        assert_eq!(worker.contains("destination: /var/mnt/files"), contract == "v1.12");
        for name in ["cp", "w"].iter().filter(|_| contract == "v1.12") {
            folder.tool("talosctl", &format!("validate --mode metal --config out/{name}.yaml")).ok();
        }
    }
}

#[test]
fn a_volume_that_would_not_work_is_refused_in_its_object() {
    let with = |pointer: &str, value: Value| {
        let mut spec = json!({"preset": "raw", "volumes": [{"name": "a", "diskSelector": "system_disk", "minSize": "1GiB", "filesystem": null}]});
        *spec.pointer_mut(pointer).unwrap() = value;
        vec![spec]
    };
    for (storages, cause) in [
        (vec![on_worker("rook-ceph", "my-ceph")], "has ceph in its name"),
        (vec![on_worker("raw", "a"), on_worker("filesystem", "a")], "or in another TalosStorage"),
        (with("/volumes/0/minSize", json!("80")), "needs a unit"),
        (with("/volumes/0/filesystem", json!("xfs")), "takes no filesystem"),
    ] {
        assert!(render("v1.14", &storages).1.fails(cause).contains("TalosStorage/s"));
    }
}
