use super::*;

#[test]
fn a_graceful_reset_leaves_etcd_and_returns_to_maintenance_mode() {
    let (mut world, _) = cluster(V1_12, 3);
    world.reset(2, &wiping(&["STATE", "EPHEMERAL"], true)).unwrap();
    world.wait(10);
    assert_eq!((world.machines[2].api(), world.clusters[0].members.len()), (Api::Maintenance, 2));
    assert!(world.machines[2].installation.is_some());
    assert_eq!(world.violations(), []);
}

#[test]
fn a_graceful_reset_of_the_last_member_reboots_it_unwiped() {
    let (mut world, config) = cluster(V1_12, 1);
    world.reset(0, &wiping(&["STATE", "EPHEMERAL"], true)).unwrap();
    world.wait(10);
    assert!(world.runs(0, &config));
    assert_eq!(world.count("boot"), 3);
}

#[test]
fn an_empty_reset_erases_the_disk_powers_off_and_is_a_violation() {
    let (mut world, _) = installed(V1_14, 1);
    world.reset(0, &ResetRequest::default()).unwrap();
    world.wait(600);
    assert!(world.machines[0].boot.is_none() && world.machines[0].installation.is_none());
    assert_eq!(world.violations(), [Violation::WholeDiskWipe]);
}

#[test]
fn a_second_reset_while_one_is_pending_is_a_violation() {
    let (mut world, _) = installed(V1_14, 1);
    (0..2).for_each(|_| drop(world.reset(0, &wiping(&["STATE"], false)).unwrap()));
    assert_eq!(world.violations(), [Violation::SecondReset]);
}

#[test]
fn a_power_cut_during_a_reset_leaves_the_machine_configured() {
    let (mut world, config) = installed(V1_14, 1);
    world.reset(0, &wiping(&["STATE", "EPHEMERAL"], false)).unwrap();
    world.inject(0, Fault::PowerOff);
    world.inject(0, Fault::PowerOn);
    world.wait(10);
    assert!(world.runs(0, &config));
}

#[test]
fn volume_labels_depend_on_the_release() {
    let all = wiping(&["STATE", "EPHEMERAL", "ETCD"], false);
    assert_refused(installed(V1_12, 1).0.reset(0, &all), Code::Unknown, "is not located");
    let (mut world, _) = installed(V1_14, 1);
    assert_refused(world.reset(0, &wiping(&["ETCD"], false)), Code::Unknown, "cannot be wiped without wiping");
    assert_refused(world.reset(0, &wiping(&["state"], false)), Code::Unknown, "failed to get volume status");
    world.reset(0, &all).unwrap();
}

#[test]
fn a_reboot_during_a_shutdown_is_acknowledged_and_dropped() {
    let (mut world, _) = installed(V1_12, 1);
    world.shutdown(0, true).unwrap();
    world.reboot(0, Default::default()).unwrap();
    world.wait(600);
    assert_eq!(world.stage(0), None);
}

#[test]
fn boot_faults_hit_the_next_boot_only() {
    let (mut world, _) = installed(V1_12, 1);
    world.inject(0, Fault::SlowBoot { seconds: 100 });
    world.reboot(0, Default::default()).unwrap();
    world.wait(99);
    assert_eq!(world.stage(0), None);
    world.wait(10);

    world.inject(0, Fault::FailBoot);
    world.reboot(0, Default::default()).unwrap();
    world.wait(600);
    world.inject(0, Fault::PowerOn);
    world.wait(10);
    assert_eq!(world.stage(0), None);
    world.inject(0, Fault::PowerOff);
    world.inject(0, Fault::PowerOn);
    world.wait(10);
    assert_eq!(world.stage(0), Some(MachineStage::Booting));
}
