//! What an edit to a version leads to.

use ichor_api::APPROVE;
use ichor_api::operation::{ABORT, Phase};
use ichor_plan::{Build, preview};
use serde_json::json;

use crate::world::{NOTHING, World, assert_state};

const EMPTY: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";

fn on(talos: &str, kubernetes: &str, machines: &[&str]) -> World {
    let mut world = World::blank(talos, machines);
    world.inputs.cluster.spec.kubernetes_version = kubernetes.into();
    world.start();
    world
}

fn hops(world: &World) -> Vec<String> {
    world.operation_plan().hops.iter().map(|hop| format!("{} {}", hop.of, hop.version)).collect()
}

#[test]
fn one_edit_takes_a_cluster_three_talos_and_four_kubernetes_minors_on() {
    let mut world = on("v1.11", "v1.32.2", &["cp-1", "w-1"]);
    world.edit(json!({"talosVersion": "v1.14.3", "kubernetesVersion": "v1.36.1"}));
    let talos = ["Talos v1.12.11", "Talos v1.13.9", "Talos v1.14.3"];
    let kubernetes = ["Kubernetes v1.33.6", "Kubernetes v1.34.1", "Kubernetes v1.35.4", "Kubernetes v1.36.1"];
    assert_eq!(hops(&world), [&talos[..], &kubernetes].concat());
    let first = &world.operation_plan().legs[0];
    assert_eq!(
        (&*first.title, first.reboots, &first.batches[..]),
        ("upgrade Talos to v1.12.11", 2, &["cp-1".to_owned(), "w-1".into()][..])
    );
    assert_state(world.state("w-1"), "UpgradeRequired", &["Talos v1.14.3", "ichor operation approve demo-upgrade-1"]);
    let foreseen = preview(&world.inputs, &world.observed, world.now).unwrap().operations;
    assert_eq!(foreseen[0].plan, Some(world.operation_plan()));

    world.run(60);
    assert_eq!(world.fleet.log, NOTHING);
    world.complete();
    world.run(5);
    assert_eq!(world.fleet.did("reboot"), ["cp-1", "w-1"].repeat(3));
    assert_eq!(world.fleet.did("install")[5], format!("w-1 factory.talos.dev/metal-installer/{EMPTY}:v1.14.3"));
    assert_eq!(world.fleet.did("retag kubelet w-1"), ["v1.33.6", "v1.34.1", "v1.35.4", "v1.36.1"]);
    assert_state(world.cluster_state(), "Ready", &[]);
    assert_eq!((world.told("DriftDetected"), &world.log[..], world.inputs.operations.len()), (vec![], &[][..], 1));
}

#[test]
fn kubernetes_goes_first_where_the_next_talos_would_not_run_it() {
    let mut world = on("v1.11", "v1.29.3", &["cp-1"]);
    let via = json!({"via": {"talos": ["v1.12.2"]}});
    world.edit(json!({"talosVersion": "v1.13.1", "kubernetesVersion": "v1.31.0", "upgradeStrategy": via}));
    assert_eq!(hops(&world), ["Kubernetes v1.30.5", "Talos v1.12.2", "Kubernetes v1.31.0", "Talos v1.13.1"]);
}

#[test]
fn what_has_no_legal_path_is_refused_by_name() {
    let mut world = on("v1.13", "v1.34.1", &["cp-1", "cp-2", "cp-3"]);
    for (edit, reason, words) in [
        (json!({"kubernetesVersion": "v1.33.9"}), "NoUpgradePath", "cannot go back to v1.33"),
        (json!({"kubernetesVersion": "v1.37.0"}), "InvalidSpec", "does not run Kubernetes v1.37.0"),
        (json!({"kubernetesVersion": "v1.34.1", "talosVersion": "v1.16.0"}), "NoUpgradePath", "via.talos"),
    ] {
        world.edit(edit);
        assert_state(world.operation_state(), reason, &[words]);
    }
    world.spec("cp-3").upgrade_hold = true;
    world.edit(json!({"kubernetesVersion": "v1.35.0", "talosVersion": "v1.13.3"}));
    assert_state(world.operation_state(), "NoUpgradePath", &["upgradeHold keeps cp-3"]);
}

#[test]
fn every_api_server_goes_before_any_other_part_of_kubernetes() {
    let mut world = World::running("v1.14", &["cp-1", "cp-2", "cp-3", "w-1"]);
    world.edit(json!({"kubernetesVersion": "v1.35.0"}));
    world.complete();

    let mut order: Vec<_> =
        world.fleet.log.iter().filter(|it| it.starts_with("retag") || it.starts_with("sync")).collect();
    order.retain(|entry| !entry.contains("scheduler"));
    let order: Vec<_> =
        order.iter().map(|entry| entry.trim_start_matches("retag ").split(' ').next().unwrap()).collect();
    let expected =
        [&["kube-apiserver"; 3][..], &["kube-controller-manager"; 3], &["kube-proxy"; 3], &["sync"], &["kubelet"; 4]];
    assert_eq!(order, expected.concat());
    assert_eq!(world.fleet.did("probe"), ["cp-1", "cp-2", "cp-3"]);
    assert_eq!((world.fleet.did("cordon"), world.fleet.did("reboot")), (vec![], vec![]));
    assert_eq!(world.told("RemovedAPIInUse"), ["cp-1: v1beta3 flowschemas"]);
}

#[test]
fn other_changes_go_on_while_an_upgrade_waits_and_move_no_version() {
    let mut world = World::running("v1.13", &["cp-1"]);
    world.edit(json!({"talosVersion": "v1.14.0", "kubernetesVersion": "v1.35.0"}));
    world.sysctl("vm.swappiness", "1");
    world.run(10);
    let config = world.config("cp-1").to_yaml();
    assert!(config.contains("vm.swappiness") && !config.contains("v1.35.0") && !config.contains("v1.14.0"), "{config}");
}

#[test]
fn an_upgrade_keeps_a_hotfix_and_a_held_change_apart() {
    let mut world = World::running("v1.13", &["cp-1", "w-1"]);
    world.edit_by_hand("w-1", "machine: {sysctls: {hot.fix: '1'}}");
    world.patch("env", json!({"patch": "machine: {env: {A: b}}"}));
    world.edit(json!({"talosVersion": "v1.13.9", "kubernetesVersion": "v1.35.0"}));
    world.inputs.operations.sort_by_key(|it| it.metadata.name.clone());
    world.complete();

    assert!(world.config("w-1").to_yaml().contains("hot.fix") && !world.config("cp-1").to_yaml().contains("A: b"));
    assert_eq!((world.status("cp-1").drift.is_some(), world.status("w-1").drift.is_some()), (false, true));
}

#[test]
fn a_downgrade_needs_approval_under_automatic_and_an_old_approval_is_none() {
    let mut world = World::running("v1.12", &["cp-1"]);
    world.edit(json!({"talosVersion": "v1.13.9", "upgradeStrategy": {"start": "automatic"}}));
    world.until_phase(Phase::Completed);

    world.edit(json!({"talosVersion": "v1.12.3"}));
    assert_state(world.operation_state(), "ApprovalRequired", &["downgrades Talos on cp-1"]);
    let approval = [(APPROVE.to_owned(), world.operation_plan().hash)];
    world.inputs.cluster.metadata.annotations = Some(approval.into());
    world.until_phase(Phase::Completed);

    world.edit(json!({"talosVersion": "v1.13.9"}));
    world.until_phase(Phase::Completed);
    world.edit(json!({"talosVersion": "v1.12.3"}));
    world.run(30);
    assert_eq!((world.operation().phase, world.fleet.did("install").len()), (Phase::Pending, 3));
}

#[test]
fn what_follows_an_abort_does_not_start_by_itself() {
    let mut world = World::running("v1.13", &["cp-1"]);
    world.fleet.fault("unpublished v1.13.9");
    world.edit(json!({"talosVersion": "v1.13.9", "upgradeStrategy": {"start": "automatic"}}));
    world.until_message("finds no such image");
    world.annotate(ABORT, "true");
    world.fleet.mend("unpublished v1.13.9");
    world.run(30);
    assert_state(world.operation_state(), "ApprovalRequired", &["demo-upgrade-1 was aborted"]);
    assert_eq!(world.fleet.log, NOTHING);
}

#[test]
fn each_machine_keeps_its_platform_flavour_and_schematic_until_told_otherwise() {
    let (old, new) = ("a".repeat(64), "b".repeat(64));
    let mut world = World::blank("v1.12", &["cp-1", "w-1"]);
    let hardware = &mut world.blank_machine("w-1").hardware;
    hardware.platform = Some("hcloud".into());
    hardware.build = Build { schematic: Some(old.clone()), extensions: vec!["iscsi-tools".into()], secure_boot: true };
    world.start();

    world.edit(json!({"talosVersion": "v1.12.9", "upgradeStrategy": {"start": "automatic"}}));
    world.until_phase(Phase::Completed);
    let flavoured = format!("w-1 factory.talos.dev/hcloud-installer-secureboot/{old}:v1.12.9");
    assert_eq!(world.fleet.did("install"), ["cp-1 ghcr.io/siderolabs/installer:v1.12.9", &flavoured]);

    world.edit(json!({"images": {"schematic": new}}));
    assert_state(world.operation_state(), "ApprovalRequired", &["may drop extensions of w-1"]);
    world.complete();
    assert_eq!(world.fleet.did("install")[3], flavoured.replace(&old, &new));

    world.spec("w-1").install.image = Some(format!("factory.talos.dev/hcloud-installer/{old}"));
    world.run(6);
    assert_state(world.operation_state(), "WrongInstaller", &["w-1", "Secure Boot"]);
}

#[test]
fn a_new_machine_on_an_older_talos_is_upgraded_unasked_before_it_is_ready() {
    let mut world = World::running("v1.13", &["cp-1"]);
    world.add_machine("w-1");
    world.blank_machine("w-1").hardware.talos_version = "v1.13.0".parse().unwrap();
    world.until(|world| world.inputs.cluster.status.as_ref().unwrap().ready_machines == 2);
    assert_eq!(world.fleet.did("install"), ["w-1 ghcr.io/siderolabs/installer:v1.13.3"]);
}

#[test]
fn an_edit_in_mid_run_ends_the_run_and_needs_its_own_approval() {
    let mut world = World::running("v1.13", &["cp-1", "w-1"]);
    world.edit(json!({"talosVersion": "v1.13.8"}));
    world.approve_operation();
    world.until(|world| !world.fleet.did("reboot").is_empty());
    world.edit(json!({"talosVersion": "v1.13.9"}));
    world.run(30);

    let first = world.inputs.operations[0].status.clone().unwrap();
    assert_eq!(
        (first.phase, first.superseded.as_deref()),
        (Phase::Superseded, Some("spec.talosVersion is now v1.13.9"))
    );
    assert_eq!(
        (world.operation().phase, world.fleet.did("reboot"), world.cordoned()),
        (Phase::Pending, vec!["cp-1"], vec![])
    );
}

#[test]
fn a_machine_that_someone_took_further_is_not_taken_back() {
    let mut world = World::running("v1.12", &["cp-1", "w-1"]);
    world.edit(json!({"talosVersion": "v1.14.3"}));
    world.approve_operation();
    world.until(|world| !world.fleet.did("reboot").is_empty());
    world.live("w-1").hardware.talos_version = "v1.14.3".parse().unwrap();
    world.run(60);
    assert_eq!(world.fleet.did("reboot"), ["cp-1"]);
    assert_eq!(world.told("Superseded"), ["ended, since w-1 has been given another Talos by other means"]);
}

#[test]
fn a_contract_rises_only_when_every_machine_can_follow() {
    let mut world = World::running("v1.12", &["cp-1", "w-1"]);
    world.spec("w-1").upgrade_hold = true;
    world.edit(json!({"talosVersion": "v1.14.3", "versionContract": "v1.14"}));
    world.complete();
    world.run(10);
    assert_state(world.state("cp-1"), "ContractRefused", &["v1.14", "w-1 runs Talos v1.12.3"]);

    world.spec("w-1").upgrade_hold = false;
    let legacy =
        json!({"layer": "role", "target": {"role": "worker"}, "patch": "machine: {kubelet: {extraArgs: {v: '2'}}}"});
    world.patch("legacy", legacy);
    world.run(6);
    world.complete();
    world.run(10);
    assert_state(world.state("cp-1"), "ContractRefused", &["TalosConfigPatch/legacy"]);
    assert!(!world.config("cp-1").to_yaml().contains("KubeletConfig"));
}

#[test]
fn images_that_were_left_to_talos_are_named_before_talos_moves() {
    let mut world = World::running("v1.12", &["cp-1"]);
    world.edit_by_hand("cp-1", "cluster: {scheduler: {image: {$patch: delete}}}");
    world.machine("cp-1").status = None;
    world.edit(json!({"talosVersion": "v1.13.9"}));
    assert_eq!(hops(&world), ["Kubernetes v1.34.1", "Talos v1.13.9"]);
    assert_state(world.operation_state(), "ApprovalRequired", &["no record of configuring cp-1"]);
    world.complete();
    assert_eq!(world.fleet.did("retag"), ["kube-scheduler cp-1 v1.34.1"]);
}
