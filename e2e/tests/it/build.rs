//! From blank machines to a cluster.

use crate::lab::{IMAGE, Lab, V1_12, V1_14, assert_mentions};

/// Three control planes behind a VIP, and two workers.
fn five_nodes(talos_version: &str) -> Lab {
    let lab = Lab::start(5, talos_version);
    let flags = format!("--preset standard --vip {} --cert-san k8s.example.com --image {IMAGE}", lab.vip());
    lab.ichor(&lab.init_args(&flags)).ok();

    // The operator reports this from a lone, tainted control plane.
    lab.wait_for("taloscluster/demo", "NoWorkers");
    assert_mentions(&lab.get("node/cp-1")["spec"]["taints"].to_string(), &["node-role.kubernetes.io/control-plane"]);

    for (index, name, role) in
        [(1, "cp-2", "controlplane"), (2, "cp-3", "controlplane"), (3, "w-1", "worker"), (4, "w-2", "worker")]
    {
        lab.join(index, name, role);
    }
    lab.wait_for("taloscluster/demo", "Ready");
    assert_eq!(lab.ready_nodes(), ["cp-1", "cp-2", "cp-3", "w-1", "w-2"]);
    assert_eq!(lab.get("node/w-2")["metadata"]["labels"]["slot"], "4");
    assert_eq!(lab.applies(), [1; 5]);
    assert_eq!(lab.count("event", "install"), [1; 5]);
    assert_eq!(lab.count("call", "Bootstrap"), [1, 0, 0, 0, 0]);
    assert_mentions(&lab.ichor("status").ok(), &["5 of 5 machines ready", "w-2"]);
    lab
}

#[test]
fn five_machines_become_a_cluster_on_contract_v1_14() {
    let lab = five_nodes(V1_14);
    assert_mentions(&lab.live_config(1), &["UnattendedInstallConfig", "KubeNetworkConfig", "certExtraSANs"]);
    lab.finish();
}

#[test]
fn five_machines_become_a_cluster_on_contract_v1_12_that_talosctl_can_drive() {
    let lab = five_nodes(V1_12);
    for index in [1, 3] {
        lab.write("render.yaml", &lab.live_config(index));
        lab.run(lab.command("talosctl", "validate --strict --mode metal --config render.yaml"), "").ok();
    }

    assert_mentions(&lab.talosctl(3, "version").ok(), &["Server:", V1_12]);
    assert_mentions(&lab.talosctl(3, "get disks").ok(), &["sda"]);
    assert_mentions(&lab.talosctl(0, "etcd members").ok(), &["cp-1", "cp-2", "cp-3"]);
    lab.talosctl(0, "kubeconfig from-talosctl").ok();
    assert_mentions(&lab.kubectl("--kubeconfig from-talosctl get nodes").ok(), &["w-1"]);
    lab.talosctl(3, "apply-config --file render.yaml").ok();

    let boots = lab.count("event", "boot")[3];
    lab.talosctl(3, "reboot --wait").ok();
    assert_eq!(lab.count("event", "boot")[3], boots + 1);
    lab.wait_for("talosmachine/w-1", "Ready");

    lab.talosctl(4, r#"patch machineconfig --patch {"machine":{"sysctls":{"vm.swappiness":"1"}}}"#).ok();
    assert_mentions(&lab.wait_for("talosmachine/w-2", "Drifted"), &["vm.swappiness"]);
    let events = lab.kubectl("get events --field-selector reason=DriftDetected --output name").ok();
    assert_eq!(events.lines().count(), 1, "neither the same config again nor a reboot is drift: {events}");
    lab.finish();
}
