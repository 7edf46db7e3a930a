//! Disks, links, images and the CNI from files, with the real talosctl as judge.

use serde_json::{Value, json};

use crate::folder::Folder;

const PASSWORD: &str = "correct-horse-battery-staple";

fn object(kind: &str, name: &str, spec: Value) -> String {
    json!({"apiVersion": "ichor.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string()
}

fn checkout(talos: &str, contract: &str) -> Folder {
    let folder = Folder::with_bundle();
    let mirror = json!({"registry": "docker.io", "endpoints": ["https://mirror.example.com:5000/hub"], "overridePath": true, "skipFallback": true, "credentialsRef": {"name": "mirror"}});
    let cluster = json!({
        "endpoint": {"type": if contract < "v1.12" { "address" } else { "vip" }, "address": "192.0.2.10"},
        "talosVersion": talos, "kubernetesVersion": "v1.34.1", "versionContract": contract,
        "secretsRef": {"name": "keys"}, "controlPlane": {"count": 1, "schedulable": false},
        "network": {"podSubnets": ["10.244.0.0/16", "fd00:10::/56"], "serviceSubnets": ["10.96.0.0/12", "fd00:20::/112"]},
        "cni": {"preset": "custom", "kubeProxy": "replaced", "manifests": ["https://cni.example.com/a.yaml"]},
        "components": [{"name": "flux", "chart": {"version": "2.16.0"}}],
        "images": {"extensions": ["tailscale"], "kernelArgs": ["net.ifnames=0"], "kubernetesRepository": "registry.example.com/k8s", "mirrors": [mirror]},
    });
    let vlan = json!({"id": 7, "addresses": ["192.0.2.11/24", "2001:db8::b/64"], "gateways": ["192.0.2.1", "fe80::1"], "mtu": 1400});
    let bond = json!({"name": "bond0", "bond": {"macs": ["02:00:00:00:00:0A", "02:00:00:00:00:0b"], "mode": "802.3ad"}, "vlans": [vlan]});
    let control_plane = json!({
        "clusterRef": {"name": "demo"}, "endpoint": "192.0.2.11", "approvalState": "approved", "role": "controlplane",
        "install": {"disk": {"serial": "S1"}}, "encryption": {"key": "kms", "kmsEndpoint": "https://kms.example.com"},
        "disks": [{"role": "ephemeral", "disk": {"wwid": "naa.5"}}, {"role": "storage", "name": "osd", "disk": {"busPath": "/pci"}}],
        "network": {"links": [bond], "nameservers": ["192.0.2.53"]},
    });
    let worker = json!({
        "clusterRef": {"name": "demo"}, "endpoint": "192.0.2.12", "approvalState": "approved", "role": "worker",
        "install": {"disk": {"devPath": "/dev/sda"}}, "encryption": {"key": "nodeID"}, "systemDiskLayout": "shared",
        "disks": [
            {"role": "userVolume", "name": "data", "maxSize": "100GiB", "filesystem": "ext4"},
            {"role": "userVolume", "name": "bulk", "disk": {"byIDPath": "/dev/disk/by-id/ata-\"x\""}},
            {"role": "storage", "name": "osd"},
        ],
        "network": {"links": [{"name": "lan", "mac": "02:00:00:00:00:0c", "dhcp": ["ipv4", "ipv6"], "mtu": 9000}]},
        "images": {"overlay": {"name": "rpi_generic", "image": "sbc-raspberrypi"}},
    });
    folder.write("objects/demo.json", object("TalosCluster", "demo", cluster));
    folder.write("objects/cp.json", object("TalosMachine", "cp", control_plane));
    folder.write("objects/w.json", object("TalosMachine", "w", worker));
    let login = json!({"username": "puller", "password": PASSWORD});
    folder.write(
        "secrets/mirror.json",
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mirror"}, "stringData": login}).to_string(),
    );
    folder
}

#[test]
fn every_field_reaches_a_config_that_talosctl_accepts() {
    for (talos, contract) in [("v1.12.6", "v1.10"), ("v1.12.6", "v1.11"), ("v1.12.6", "v1.12"), ("v1.14.3", "v1.14")] {
        let folder = checkout(talos, contract);
        folder.ichor("render -f objects --secrets secrets.yaml --out out").ok();
        let of_control_plane = [
            "02:00:00:00:00:0a",
            "802.3ad",
            "2001:db8::b/64",
            "fe80::1",
            "1400",
            "192.0.2.53",
            "kms.example.com",
            r#"disk.wwid == "naa.5""#,
            "cni.example.com/a.yaml",
            "registry.example.com/k8s/kube-apiserver:v1.34.1",
            "fd00:10::/56",
            "mirror.example.com:5000",
            PASSWORD,
            "skipFallback: true",
            "overridePath: true",
            "104c23dfe7c5bfeff6a4cc7e166d8b3bba0f371760592c7677c90c822bb1d109",
        ];
        let of_worker = [
            "40GiB",
            "100GiB",
            "system_disk",
            "ext4",
            "RawVolumeConfig",
            "nodeID",
            "9000",
            "registry.example.com/k8s/kubelet",
        ];
        for (name, fragments) in [("cp", &of_control_plane[..]), ("w", &of_worker)] {
            let config = folder.read(&format!("out/{name}.yaml"));
            assert_eq!(fragments.iter().find(|it| !config.contains(*it)), None, "{contract}:\n{config}");
            if contract != "v1.14" {
                folder.tool("talosctl", &format!("validate --strict --mode metal --config out/{name}.yaml")).ok();
            }
        }
        assert_eq!(folder.read("out/cp.yaml").contains("link: bond0.7"), contract >= "v1.12");
        assert!(!folder.ichor("explain -f objects --secrets secrets.yaml --machine cp").ok().contains(PASSWORD));
    }
}

#[test]
fn a_mirrors_secret_is_needed_to_render_and_not_to_review() {
    let folder = checkout("v1.14.3", "v1.14");
    std::fs::remove_dir_all(folder.path("secrets")).unwrap();
    folder.ichor("validate -f objects").ok();
    folder.ichor("render -f objects --secrets secrets.yaml --out out").fails("Secret mirror not found");
    let cluster = folder.read("objects/demo.json");
    folder.write("objects/demo.json", cluster.replace("https://mirror", "mirror"));
    folder.ichor("validate -f objects").fails("http or https URLs");
    folder.write("objects/demo.json", cluster.replace("registry.example", "https://registry.example"));
    folder.ichor("validate -f objects").fails("with no scheme");
}

#[test]
fn the_images_and_boot_media_are_listed_with_no_cluster_and_no_keys() {
    let folder = checkout("v1.14.3", "v1.14");
    let listed: Value = serde_json::from_str(&folder.ichor("images list -f objects -o json").ok()).unwrap();
    let id = "104c23dfe7c5bfeff6a4cc7e166d8b3bba0f371760592c7677c90c822bb1d109";
    let images = listed["images"].as_array().unwrap();
    assert!(images.contains(&json!(format!("factory.talos.dev/metal-installer/{id}:v1.14.3"))));
    // Two installers, the kubelet and three static pods. kube-proxy is replaced.
    assert_eq!(images.len(), 6, "{listed:#}");
    assert_eq!(listed["repositories"].as_array().unwrap().len(), 3);
    assert_eq!(
        listed["bootMedia"][format!("https://factory.talos.dev/image/{id}/v1.14.3/metal-amd64.iso")],
        json!(["cp"])
    );
    let text = folder.ichor("images list -f objects").ok();
    assert!(text.contains("metal-arm64.raw.xz   # w") && text.contains("flux2 2.16.0"), "{text}");
}
