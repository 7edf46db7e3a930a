use talos_proto::resource::UnattendedInstallPhase as Phase;

use super::*;

fn selecting(expression: &str) -> Draft {
    Draft::new(V1_14, true).set_in("UnattendedInstallConfig", "provisioning.diskSelector.match", json!(expression))
}

fn system_disk(world: &World) -> Option<&'static str> {
    world.machines[0].installation.as_ref().map(|installation| world.machines[0].hardware.disks[installation.disk].name)
}

#[test]
fn mutual_tls_answers_during_the_install_and_then_vanishes() {
    let mut world = blank(V1_12, 1);
    world.send(0, &Draft::new(V1_12, true), Mode::Auto).unwrap();
    world.until(|world| world.stage(0) == Some(MachineStage::Installing));
    assert_eq!(world.machines[0].api(), Api::Mutual);
    assert!(world.machines[0].readiness().status.unwrap().ready);
    assert_refused(world.bootstrap(0, crate::model::Founding::Nothing), Code::FailedPrecondition, "not available yet");
    world.until(|world| world.machines[0].api() == Api::Closed);
    world.wait(10);
    assert_eq!((world.stage(0), world.machines[0].status().etcd), (Some(MachineStage::Booting), Service::Preparing));
    assert_eq!((world.count("install"), world.count("boot")), (1, 2));
}

#[test]
fn the_installer_image_decides_the_release_unless_talos_is_on_the_disk_already() {
    let mut world = blank(V1_12, 1);
    let installing =
        |tag: &str| Draft::new(V1_12, true).set("machine.install.image", json!(format!("example.com/installer:{tag}")));
    for tag in [V1_13, V1_12] {
        world.send(0, &installing(tag), Mode::Auto).unwrap();
        world.wait(10);
        assert_eq!(world.machines[0].boot.as_ref().unwrap().release.to_string(), V1_13);
        world.reset(0, &wiping(&["STATE", "EPHEMERAL"], false)).unwrap();
        world.wait(10);
    }
    assert_eq!(world.count("install"), 1);
}

#[test]
fn a_failed_or_interrupted_legacy_install_loses_the_config() {
    let config = Draft::new(V1_12, true);
    let cases = [
        (config.clone(), vec![Fault::FailInstall], vec![]),
        (config.clone().set("machine.install.disk", json!("/dev/nvme0n1")), vec![], vec![]),
        (config, vec![], vec![Fault::PowerOff, Fault::PowerOn]),
    ];
    for (config, before, during) in cases {
        let mut world = blank(V1_12, 1);
        before.into_iter().for_each(|fault| world.inject(0, fault));
        world.send(0, &config, Mode::Auto).unwrap();
        world.until(|world| world.stage(0) == Some(MachineStage::Installing));
        during.into_iter().for_each(|fault| world.inject(0, fault));
        world.wait(10);
        assert_eq!((world.machines[0].api(), system_disk(&world)), (Api::Maintenance, None));
    }
}

#[test]
fn legacy_selectors_and_links_pick_their_disk() {
    let disk = &blank(V1_12, 1).machines.remove(0).hardware.disks[1];
    let install = |field: &str, value: Value| Draft::new(V1_12, true).set(&format!("machine.install.{field}"), value);
    let selectors = [
        json!({"wwid": disk.wwid}),
        json!({"serial": disk.serial}),
        json!({"busPath": disk.bus_path}),
        json!({"size": ">= 100GB", "model": "SIM*"}),
        json!({"type": "hdd"}),
    ];
    for config in selectors
        .map(|selector| install("diskSelector", selector))
        .into_iter()
        .chain([install("disk", json!(disk.symlinks[0]))])
    {
        let mut world = blank(V1_12, 1);
        world.send(0, &config, Mode::Auto).unwrap();
        world.wait(10);
        assert_eq!(system_disk(&world), Some("sdb"));
    }
    let nothing = install("diskSelector", json!({"serial": "none"}));
    assert_refused(blank(V1_12, 1).send(0, &nothing, Mode::Auto), Code::InvalidArgument, "no disks matched");
}

#[test]
fn expressions_pick_their_disk() {
    let disks = blank(V1_14, 1).machines.remove(0).hardware.disks;
    for expression in [
        r#"disk.dev_path == "/dev/sdb""#.to_owned(),
        r"disk.dev_path == '\x2fdev\057sd\u0062'".to_owned(),
        format!("disk.wwid == {:?}", disks[1].wwid),
        format!("disk.serial == {:?} && disk.bus_path == {:?}", disks[1].serial, disks[1].bus_path),
        format!("{:?} in disk.symlinks", disks[1].symlinks[0]),
        "!(disk.cdrom || disk.size < 100u * GiB) && glob('SIM*D', disk.model)".to_owned(),
    ] {
        let picked: Vec<_> =
            disks.iter().filter(|disk| selector::evaluate(&expression, disk).unwrap()).map(|disk| disk.name).collect();
        assert_eq!(picked, ["sdb"], "{expression}");
    }
    assert_eq!(selector::evaluate(r#"disk.serial == "\" || true || \"""#, &disks[0]), Ok(false));
    for broken in
        ["disk.devpath == 'x'", "disk.size == 'x'", "disk.model", "disk.model == 'x", "true true", &"(".repeat(9_999)]
    {
        assert!(selector::evaluate(broken, &disks[0]).is_err(), "{broken}");
    }
}

#[test]
fn an_unattended_install_waits_for_a_matching_disk_and_retries_after_a_failure() {
    let mut world = blank(V1_14, 1);
    let phase = |world: &World| world.machines[0].unattended_install().map(|(phase, _)| phase);
    world.send(0, &selecting("disk.serial == 'none'"), Mode::Auto).unwrap();
    world.wait(30);
    assert_eq!(world.machines[0].unattended_install(), Some((Phase::Pending, "no disk matched the selector")));

    world.inject(0, Fault::FailInstall);
    world.send(0, &selecting("disk.dev_path == '/dev/sdb'"), Mode::Auto).unwrap();
    for expected in [Phase::Installing, Phase::Failed, Phase::Installing, Phase::WaitingForReboot, Phase::Installed] {
        world.until(|world| phase(world) == Some(expected));
        assert_ne!(world.stage(0), Some(MachineStage::Installing));
    }
    assert_eq!(system_disk(&world), Some("sdb"));
}

#[test]
fn a_workers_api_stays_down_until_a_control_plane_of_its_cluster_can_sign() {
    let mut world = blank(V1_14, 3);
    world.send(1, &Draft::new(V1_14, false), Mode::Auto).unwrap();
    world
        .send(2, &Draft::new(V1_14, false).set("machine.token", json!("abcdef.0123456789abcdef")), Mode::Auto)
        .unwrap();
    world.wait(30);
    assert_eq!(world.machines[1].api(), Api::Closed);
    world.send(0, &Draft::new(V1_14, true), Mode::Auto).unwrap();
    world.wait(10);
    assert_eq!((world.machines[1].api(), world.machines[2].api()), (Api::Mutual, Api::Closed));
}

#[test]
fn a_second_config_for_a_machine_that_is_about_to_install_is_a_violation() {
    let (mut world, config) = (blank(V1_12, 1), Draft::new(V1_12, true));
    world.send(0, &config, Mode::Auto).unwrap();
    assert_eq!(world.violations(), []);
    world.send(0, &config, Mode::Auto).unwrap();
    assert_eq!(world.violations(), [Violation::SecondInstall]);
}
