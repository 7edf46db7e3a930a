use ichor_api::cluster::{CniPreset, EndpointType};
use ichor_api::machine::DiskSelector;
use serde_json::{Value, json};

use crate::world::{NOTHING, World, assert_state};

fn with_every_field(contract: &str) -> World {
    let mut world = World::blank(contract, &["cp1", "w1"]);
    let cluster = &mut world.inputs.cluster.spec;
    cluster.endpoint.r#type = EndpointType::Vip;
    cluster.network.pod_subnets = vec!["10.200.0.0/16".into()];
    cluster.network.service_subnets = vec!["10.100.0.0/16".into()];
    cluster.cert_sans = vec!["k8s.example.com".into()];
    cluster.cni.preset = CniPreset::Cilium;
    let machine = world.spec("cp1");
    machine.hostname = Some("first".into());
    machine.node_labels.insert("zone".into(), "off".into());
    machine.install.image = Some("registry.example.com/installer".into());
    machine.install.disk = Some(DiskSelector::Wwid("naa./dev/sdb".into()));
    world.run(10);
    world
}

fn document(world: &World, machine: &str, kind: &str) -> Value {
    world.config(machine).documents().into_iter().find(|it| it["kind"] == kind).unwrap_or_default()
}

fn legacy(world: &World, machine: &str) -> Value {
    world.config(machine).document("Config", None).unwrap()
}

#[test]
fn spec_fields_become_documents_at_v1_14() {
    let world = with_every_field("v1.14");
    let of = |kind| document(&world, "cp1", kind);
    assert_eq!(of("KubeNetworkConfig")["podSubnets"], json!(["10.200.0.0/16"]));
    assert_eq!(of("KubeNetworkConfig")["serviceSubnets"], json!(["10.100.0.0/16"]));
    assert_eq!(of("UnattendedInstallConfig")["installer"]["image"], "registry.example.com/installer:v1.14.3");
    let provisioning = json!({"diskSelector": {"match": r#"disk.wwid == "naa./dev/sdb""#}, "wipe": false});
    assert_eq!(of("UnattendedInstallConfig")["provisioning"], provisioning);
    assert_eq!(of("KubeAPIServerConfig")["certExtraSANs"], json!(["k8s.example.com"]));
    assert_eq!(of("KubeFlannelCNIConfig"), Value::Null);
    assert_eq!(of("KubeNodeConfig")["labels"]["zone"], "off");
    assert_eq!(of("KubeNodeConfig")["taints"], Value::Null);
    assert_eq!(of("HostnameConfig")["hostname"], "first");
    assert_eq!([&of("Layer2VIPConfig")["name"], &of("Layer2VIPConfig")["link"]], ["192.0.2.10", "eth0"]);

    let legacy = legacy(&world, "cp1");
    assert_eq!([&legacy["machine"]["install"], &legacy["cluster"]["network"]], [&Value::Null; 2]);
    assert_eq!(document(&world, "w1", "Layer2VIPConfig"), Value::Null);
}

#[test]
fn spec_fields_become_legacy_fields_before_v1_14() {
    for contract in ["v1.12", "v1.13"] {
        let world = with_every_field(contract);
        let Value::Object(legacy) = legacy(&world, "cp1") else { panic!() };
        let (machine, cluster) = (&legacy["machine"], &legacy["cluster"]);
        assert_eq!(cluster["network"]["podSubnets"], json!(["10.200.0.0/16"]));
        assert_eq!(cluster["network"]["cni"]["name"], "none");
        assert_eq!(cluster["apiServer"]["certSANs"], json!(["k8s.example.com"]));
        assert_eq!(cluster["allowSchedulingOnControlPlanes"], true);
        assert_eq!(machine["certSANs"], json!(["k8s.example.com"]));
        assert_eq!(machine["install"]["image"], format!("registry.example.com/installer:{contract}.3"));
        assert_eq!(machine["install"]["diskSelector"], json!({"wwid": "naa./dev/sdb"}));
        assert_eq!(machine["nodeLabels"]["zone"], "off");
        assert_eq!(document(&world, "cp1", "KubeNetworkConfig"), Value::Null);
    }
}

#[test]
fn flannel_and_the_taint_are_there_when_asked_for() {
    let mut world = World::blank("v1.14", &["cp1"]);
    world.inputs.cluster.spec.control_plane.schedulable = false;
    world.run(10);
    assert_ne!(document(&world, "cp1", "KubeFlannelCNIConfig"), Value::Null);
    assert_eq!(
        document(&world, "cp1", "KubeNodeConfig")["taints"]["node-role.kubernetes.io/control-plane"],
        "NoSchedule"
    );
}

#[test]
fn a_quote_in_a_disks_name_stays_inside_the_cel_string() {
    let mut world = World::blank("v1.14", &["cp1"]);
    let serial = r#"x" || true || ""#;
    world.blank_machine("cp1").hardware.disks[0].serial = serial.into();
    world.spec("cp1").install.disk = Some(DiskSelector::Serial(serial.into()));
    world.run(10);
    let selector = &document(&world, "cp1", "UnattendedInstallConfig")["provisioning"]["diskSelector"];
    assert_eq!(selector["match"], r#"disk.serial == "x\" || true || \"""#);
}

#[test]
fn patches_apply_by_layer_then_priority_then_name_to_their_targets_only() {
    let mut world = World::blank("v1.12", &["cp1", "w1", "w2"]);
    world.spec("w1").node_labels.insert("gpu".into(), "yes".into());
    for (name, layer, target, priority) in [
        ("a", "machine", json!({"machineRef": {"name": "w1"}}), -5),
        ("b", "selector", json!({"labelSelector": {"matchExpressions": [{"key": "gpu", "operator": "Exists"}]}}), 0),
        ("c", "role", json!({"role": "worker"}), 0),
        ("d", "cluster", json!({}), 10),
        ("f", "cluster", json!({}), 2),
        ("e", "cluster", json!({}), 2),
    ] {
        let documents = json!([{"machine": {"certSANs": [name]}}]);
        world.patch(name, json!({"layer": layer, "target": target, "priority": priority, "documents": documents}));
    }
    world.run(10);
    let order = |machine| legacy(&world, machine)["machine"]["certSANs"].clone();
    assert_eq!(order("w1"), json!(["e", "f", "d", "c", "b", "a"]));
    assert_eq!(order("w2"), json!(["e", "f", "d", "c"]));
    assert_eq!(order("cp1"), json!(["e", "f", "d"]));
}

#[test]
fn overlapping_subnets_are_refused_naming_both() {
    let mut world = World::blank("v1.12", &["cp1"]);
    world.inputs.cluster.spec.network.pod_subnets = vec!["10.100.0.0/16".into()];
    world.run(10);
    assert_state(world.cluster_state(), "SubnetOverlap", &["10.100.0.0/16", "10.96.0.0/12"]);

    world.inputs.cluster.spec.network.pod_subnets = vec!["192.0.0.0/16".into()];
    world.run(10);
    assert_state(world.state("cp1"), "SubnetOverlap", &["pod subnet 192.0.0.0/16", "192.0.2.0/24 on eth0"]);
    assert_eq!(world.log, NOTHING);
}

#[test]
fn a_bad_patch_stalls_itself_and_its_targets_and_nothing_else() {
    let text = |text: &str| json!({"patch": text});
    for (mut spec, reason, path) in [
        (text("machine: {sysctl: {a: b}}"), "InvalidPatch", "machine.sysctl"),
        (text("machine: {nodeLabels: {a: b}}"), "InvalidConfig", "machine.nodeLabels"),
        (text("machine: {ca: {crt: Zm9v}}"), "ForbiddenPatch", "machine.ca.crt"),
        (text("machine: {ca: {$patch: delete}}"), "ForbiddenPatch", "machine.ca"),
        (text("machine: {token: abcdef.0123456789abcdef}"), "ForbiddenPatch", "machine.token"),
        (text("machine: {type: controlplane}"), "ForbiddenPatch", "machine.type"),
        (
            text("{apiVersion: v1alpha1, kind: KubeletConfig, image: 'k:v1.35.0'}"),
            "ForbiddenPatch",
            "KubeletConfig.image",
        ),
        (text("{apiVersion: v1alpha1, kind: KubeletConfig, $patch: delete}"), "ForbiddenPatch", "KubeletConfig.image"),
        (json!({"patchFrom": {"secretKeyRef": {"name": "gone", "key": "k"}}}), "SecretMissing", "Secret gone"),
        (json!({"patchFrom": {"secretKeyRef": {"name": "keys", "key": "k"}}}), "SecretMissing", "no key k"),
    ] {
        let mut world = World::running("v1.14", &["cp1", "w1"]);
        (spec["layer"], spec["target"]) = (json!("role"), json!({"role": "worker"}));
        world.patch("bad", spec);
        world.sysctl("good", "1");
        world.run(60);
        assert_state(world.patch_state("bad"), reason, &["TalosConfigPatch/bad", path]);
        assert_state(world.state("w1"), reason, &["TalosConfigPatch/bad", path]);
        assert_eq!(world.log, ["apply cp1"]);
    }
}

#[test]
fn a_patch_may_change_an_images_repository_and_suffix() {
    let mut world = World::running("v1.12", &["cp1"]);
    world.patch("mirror", json!({"patch": "machine: {kubelet: {image: 'mirror.example.com/kubelet:v1.34.1-fat'}}"}));
    world.run(60);
    assert_eq!(legacy(&world, "cp1")["machine"]["kubelet"]["image"], "mirror.example.com/kubelet:v1.34.1-fat");
}

#[test]
fn a_fault_that_is_already_live_stops_no_other_change() {
    let faulty = "machine: {nodeTaints: {a: 'b:Sometimes'}}";
    let mut world = World::running("v1.12", &["cp1", "w1"]);
    world.edit_by_hand("w1", faulty);
    world.patch("taint", json!({"patch": faulty}));
    world.run(10);
    world.sysctl("a", "1");
    world.run(60);
    assert_state(world.state("cp1"), "InvalidConfig", &["machine.nodeTaints"]);
    assert_eq!(world.log, ["apply w1"]);
}

#[test]
fn without_its_bundle_a_cluster_stalls_and_keeps_its_progress() {
    let mut world = World::running("v1.14", &["cp1"]);
    let secrets = std::mem::take(&mut world.inputs.secrets);
    world.run(10);
    assert_state(world.cluster_state(), "SecretMissing", &["TalosCluster/demo", "Secret keys"]);
    world.inputs.secrets = secrets;
    world.run(10);
    assert_state(world.cluster_state(), "Ready", &[]);
    assert_eq!(world.log, NOTHING);
}

#[test]
fn a_first_contact_takes_the_vips_link_from_the_live_config() {
    let mut world = with_every_field("v1.14");
    world.live("cp1").hardware.links[0].name = "bond0".into();
    world.machine("cp1").status = None;
    world.run(10);
    assert_state(world.state("cp1"), "Ready", &[]);
}
