use ichor_api::machine::{ApprovalState, DiskSelector, Identity};
use ichor_plan::{Contact, Kubernetes, Outcome};

use crate::world::{NOTHING, World, assert_state, unreachable};

#[test]
fn one_control_plane_founds_etcd_and_the_others_join_singly() {
    let mut world = World::blank("v1.14", &["cp1", "cp2", "cp3", "w1", "w2"]);
    world.run(20);
    assert_eq!(world.log, ["provision cp1", "bootstrap cp1", "provision cp2 w1 w2", "provision cp3"]);
    assert_state(world.cluster_state(), "Ready", &["5 of 5"]);
}

#[test]
fn a_cluster_at_rest_gives_the_same_statuses_and_no_events() {
    let mut world = World::running("v1.14", &["cp1", "w1"]);
    world.sysctl("a", "1");
    world.run(90);
    let (before, events) = (world.inputs.clone(), world.events.len());
    world.run(90);
    assert_eq!((world.inputs.cluster, world.inputs.machines), (before.cluster, before.machines));
    assert_eq!((world.inputs.patches, world.events.len()), (before.patches, events));
}

#[test]
fn nothing_is_founded_while_a_cluster_may_exist() {
    let mut world = World::blank("v1.14", &["cp1", "w1"]);
    let blank = world.swap("w1", Contact::Foreign);
    world.run(10);
    assert_state(world.state("cp1"), "ClusterMayExist", &["w1"]);

    world.swap("w1", unreachable());
    world.run(10);
    assert_state(world.state("cp1"), "WaitingForMachines", &["w1"]);

    world.swap("w1", blank);
    world.observed.kubernetes = Some(Kubernetes::default());
    world.run(10);
    assert_state(world.state("cp1"), "ClusterMayExist", &["already answers"]);
    assert_eq!(world.log, NOTHING);
}

#[test]
fn a_configured_machine_whose_record_is_lost_is_never_bootstrapped() {
    let mut world = World::blank("v1.14", &["cp1"]);
    let step = world.next_steps().remove(0);
    world.perform(&step);
    (world.inputs.cluster.status, world.machine("cp1").status) = (None, None);
    world.run(30);
    assert_eq!(world.log, ["provision cp1"]);
}

#[test]
fn a_crash_after_a_call_repeats_neither_the_install_nor_the_bootstrap() {
    let mut world = World::blank("v1.14", &["cp1"]);
    for _ in 0..2 {
        let step = world.next_steps().remove(0);
        world.run(5);
        world.perform(&step);
    }
    world.run(30);
    assert_eq!(world.log, ["provision cp1", "bootstrap cp1"]);
    assert_state(world.state("cp1"), "Ready", &[]);
}

#[test]
fn a_crash_before_a_call_makes_it_later() {
    let mut world = World::blank("v1.14", &["cp1"]);
    world.next_steps();
    let step = world.next_steps().remove(0);
    world.perform(&step);
    world.next_steps();
    world.run(30);
    assert_eq!(world.log, ["provision cp1", "provision cp1", "bootstrap cp1", "bootstrap cp1"]);
    assert_state(world.state("cp1"), "Ready", &[]);
}

#[test]
fn a_failed_install_is_repeated_only_on_approval() {
    let mut world = World::running("v1.12", &["cp1"]);
    world.add_machine("w1");
    let step = world.next_steps().remove(0);
    world.conclude(&step, &Outcome::Accepted { warnings: vec![] });
    world.run(30);
    assert_state(world.state("w1"), "Installing", &[]);

    world.blank_machine("w1").certificate = "second-boot".into();
    world.run(30);
    assert_state(world.state("w1"), "ReturnedToMaintenance", &["ichor machine release w1"]);
    assert_eq!(world.log, ["provision w1"]);

    world.approve("w1");
    world.run(5);
    assert_state(world.state("w1"), "Ready", &[]);
}

#[test]
fn only_approved_machines_are_provisioned() {
    let mut world = World::blank("v1.14", &["cp1", "w1", "w2"]);
    world.spec("w1").approval_state = ApprovalState::Pending;
    world.spec("w2").approval_state = ApprovalState::Rejected;
    world.run(20);
    assert_eq!(world.log, ["provision cp1", "bootstrap cp1"]);
    assert_state(world.state("w1"), "Pending", &[]);
    assert_state(world.cluster_state(), "Ready", &["1 of 1"]);
}

#[test]
fn another_machine_at_the_address_gets_nothing() {
    let mut world = World::running("v1.14", &["cp1", "w1"]);
    world.add_machine("w2");
    world.spec("w2").approval_state = ApprovalState::Pending;
    world.run(1);
    world.spec("w2").approval_state = ApprovalState::Approved;
    world.blank_machine("w2").hardware.identity.uuid = "stranger".into();
    world.live("w1").hardware.identity.uuid = "intruder".into();
    world.add_machine("w3");
    world.blank_machine("w3").hardware.identity = Identity::default();
    world.sysctl("a", "1");
    world.run(60);

    assert_state(world.state("w1"), "IdentityMismatch", &["intruder", "uuid-w1"]);
    assert_state(world.state("w2"), "IdentityMismatch", &["stranger", "uuid-w2"]);
    assert_state(world.state("w3"), "NoIdentity", &[]);
    assert_eq!(world.log, ["apply cp1"]);
}

#[test]
fn the_install_disk_must_be_exactly_one_writable_disk() {
    for (disk, problem) in [
        (None, "is needed"),
        (Some(DiskSelector::DevPath("/dev/vda".into())), "matches no disk; the machine has /dev/sda, /dev/sdb"),
        (Some(DiskSelector::DevPath("/dev/sr0".into())), "read-only"),
        (Some(DiskSelector::Serial("same".into())), "several disks"),
    ] {
        let mut world = World::blank("v1.14", &["cp1"]);
        world.spec("cp1").install.disk = disk;
        world.run(10);
        assert_state(world.state("cp1"), "InvalidSpec", &["spec.install.disk", problem]);
        assert_eq!(world.log, NOTHING);
    }
}

#[test]
fn a_control_plane_beyond_the_count_and_one_or_with_a_taken_name_is_held() {
    let mut world = World::blank("v1.14", &["cp1"]);
    world.spec("cp1").hostname = Some("first".into());
    world.run(10);
    world.add_machine("cp2");
    world.add_machine("cp3");
    world.run(10);
    assert_state(world.state("cp2"), "Ready", &[]);
    assert_state(world.state("cp3"), "TooManyControlPlanes", &[]);

    world.inputs.cluster.spec.control_plane.count = 3;
    world.spec("cp3").hostname = Some("first".into());
    world.run(10);
    assert_state(world.state("cp3"), "Duplicate", &["host name", "cp1"]);
    assert_state(world.state("cp1"), "Ready", &[]);
    assert_eq!(world.log, ["provision cp1", "bootstrap cp1", "provision cp2"]);
}

#[test]
fn an_unschedulable_cluster_is_not_ready_until_a_worker_joins() {
    let mut world = World::blank("v1.14", &["cp1"]);
    world.inputs.cluster.spec.control_plane.schedulable = false;
    world.run(10);
    assert_state(world.cluster_state(), "NoWorkers", &[]);
    world.add_machine("w1");
    world.run(10);
    assert_state(world.cluster_state(), "Ready", &[]);
}

#[test]
fn a_failed_unattended_install_is_reported_and_mended_by_a_corrected_spec() {
    let mut world = World::running("v1.14", &["cp1"]);
    world.add_machine("w1");
    let step = world.next_steps().remove(0);
    world.perform(&step);
    let live = world.live("w1");
    (live.hardware.system_disk, live.install_error) = (None, Some("no such image".into()));
    world.run(30);
    assert_state(world.state("w1"), "InstallFailed", &["no such image"]);

    world.spec("w1").install.image = Some("registry.example.com/installer".into());
    world.run(5);
    assert_eq!(world.log, ["provision w1", "apply w1"]);
}

#[test]
fn a_founder_that_is_set_back_to_pending_for_a_while_still_founds_etcd() {
    let mut world = World::blank("v1.14", &["cp1"]);
    let step = world.next_steps().remove(0);
    world.perform(&step);
    world.spec("cp1").approval_state = ApprovalState::Pending;
    world.run(10);
    world.spec("cp1").approval_state = ApprovalState::Approved;
    world.run(10);
    assert_eq!(world.log, ["provision cp1", "bootstrap cp1"]);
}

#[test]
fn a_cluster_whose_only_control_plane_was_wiped_is_not_founded_again() {
    let mut world = World::running("v1.14", &["cp1"]);
    let blank = World::blank("v1.14", &["cp1"]).swap("cp1", unreachable());
    world.swap("cp1", blank);
    world.observed.kubernetes = None;
    world.run(1);
    world.approve("cp1");
    world.run(30);
    assert_state(world.state("cp1"), "EtcdLost", &[]);
    assert_eq!(world.log, NOTHING);
}

#[test]
fn a_control_plane_joins_only_under_the_cluster_lock() {
    let mut world = World::running("v1.14", &["cp1"]);
    world.inputs.cluster.spec.control_plane.count = 3;
    world.observed.kubernetes.as_mut().unwrap().lock_held_by = Some("another".into());
    world.add_machine("cp2");
    world.run(10);
    assert_state(world.state("cp2"), "LockHeld", &["another"]);
    assert_eq!(world.log, NOTHING);
}

#[test]
fn a_new_machine_waits_while_the_cluster_runs_another_version_or_subnet_than_it_would_get() {
    let mut world = World::running("v1.14", &["cp1"]);
    world.add_machine("w1");
    world.inputs.cluster.spec.kubernetes_version = "v1.35.0".into();
    world.run(10);
    assert_state(world.state("w1"), "UpgradeRequired", &["cp1", "v1.35.0"]);

    world.inputs.cluster.spec.kubernetes_version = "v1.34.1".into();
    world.inputs.cluster.spec.network.service_subnets = vec!["10.112.0.0/12".into()];
    world.run(10);
    assert_state(world.state("w1"), "Unchangeable", &["cp1", "subnets"]);
    assert_eq!(world.log, NOTHING);
}
