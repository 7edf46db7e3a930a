use super::*;

fn live(config: &Draft, value: &str) -> Draft {
    config.clone().set("machine.sysctls", json!({"vm.swappiness": value}))
}

fn boot_time(config: &Draft) -> Draft {
    config.clone().set("machine.env", json!({"GRPC_GO_LOG_SEVERITY_LEVEL": "info"}))
}

#[test]
fn up_to_1_13_a_boot_time_change_is_refused_live_and_reboots_under_auto() {
    for release in [V1_12, V1_13] {
        let (mut world, config) = cluster(release, 1);
        let changed = boot_time(&config);
        for mode in [Mode::NoReboot, Mode::Try] {
            assert_refused(world.send(0, &changed, mode), Code::InvalidArgument, "can't be applied in immediate mode");
        }
        assert_eq!(world.send(0, &live(&config, "1"), Mode::Auto).unwrap().mode(), Mode::NoReboot);
        assert_eq!(world.send(0, &changed, Mode::Auto).unwrap().mode(), Mode::Reboot);
        assert!(!world.runs(0, &changed));
        assert_refused(world.send(0, &config, Mode::Auto), Code::FailedPrecondition, "node is rebooting");
        world.wait(10);
        assert!(world.runs(0, &changed));
        assert!(world.machines[0].boot.as_ref().unwrap().persistent.is_none());
    }
}

#[test]
fn on_1_14_everything_applies_live_and_reboot_mode_is_gone() {
    let (mut world, config) = cluster(V1_14, 1);
    assert_refused(world.send(0, &config, Mode::Reboot), Code::Unimplemented, "REBOOT mode is not supported");
    assert_eq!(world.send(0, &boot_time(&config), Mode::Auto).unwrap().mode(), Mode::NoReboot);
    assert!(world.runs(0, &boot_time(&config)));
}

#[test]
fn only_from_1_13_does_maintenance_mode_take_no_reboot() {
    let refused = blank(V1_12, 1).send(0, &Draft::new(V1_12, true), Mode::NoReboot);
    assert_refused(refused, Code::Unimplemented, "not supported in maintenance mode");
    assert_eq!(blank(V1_12, 1).send(0, &Draft::new(V1_12, true), Mode::Auto).unwrap().mode(), Mode::Reboot);
    assert_eq!(blank(V1_13, 1).send(0, &Draft::new(V1_13, true), Mode::NoReboot).unwrap().mode(), Mode::NoReboot);
}

#[test]
fn a_dry_run_shows_the_diff_and_leaves_no_trace() {
    let (mut world, config) = cluster(V1_12, 1);
    world.take_journal();
    assert!(world.dry_run(0, &config, Mode::Auto).unwrap().mode_details.ends_with("No changes."));
    let details = world.dry_run(0, &live(&config, "33"), Mode::Auto).unwrap().mode_details;
    assert!(details.lines().any(|line| line.starts_with('+') && line.contains("vm.swappiness")));
    assert!(world.runs(0, &config) && world.journal.is_empty());
}

#[test]
fn a_staged_config_waits_for_a_boot_unless_a_live_apply_overwrites_it() {
    for (overwritten, expected) in [(false, "1"), (true, "2")] {
        let (mut world, config) = cluster(V1_12, 1);
        world.send(0, &live(&config, "1"), Mode::Staged).unwrap();
        assert!(world.runs(0, &config));
        if overwritten {
            world.send(0, &live(&config, "2"), Mode::NoReboot).unwrap();
        }
        world.reboot(0, Default::default()).unwrap();
        world.wait(10);
        assert!(world.runs(0, &live(&config, expected)));
    }
}

#[test]
fn a_second_try_falls_back_to_the_first() {
    let (mut world, config) = cluster(V1_14, 1);
    world.send(0, &live(&config, "1"), Mode::Try).unwrap();
    world.send(0, &live(&config, "2"), Mode::Try).unwrap();
    world.wait(59);
    assert!(world.runs(0, &live(&config, "2")));
    world.wait(600);
    assert!(world.runs(0, &live(&config, "1")));
}

#[test]
fn a_dry_run_cancels_the_try_timer_and_leaves_the_tried_config_unsaved() {
    let (mut world, config) = cluster(V1_12, 1);
    world.send(0, &live(&config, "1"), Mode::Try).unwrap();
    world.dry_run(0, &config, Mode::Auto).unwrap();
    world.wait(600);
    assert!(world.runs(0, &live(&config, "1")));
    world.reboot(0, Default::default()).unwrap();
    world.wait(10);
    assert!(world.runs(0, &config));
}

#[test]
fn a_link_document_turns_off_dhcp_and_can_take_the_address_away() {
    let (mut world, config) = cluster(V1_14, 1);
    let link =
        |address: &str| config.clone().with("LinkConfig", json!({"name": "eth0", "addresses": [{"address": address}]}));
    world.send(0, &link("127.9.9.11/24"), Mode::NoReboot).unwrap();
    assert_eq!(world.machines[0].api(), Api::Mutual);
    world.send(0, &link("192.0.2.5/24").with("DHCPv4Config", json!({"name": "eth0"})), Mode::NoReboot).unwrap();
    assert_eq!(world.machines[0].api(), Api::Mutual);
    for cutting in [link("192.0.2.5/24"), config.clone().with("DummyLinkConfig", json!({"name": "dummy0"}))] {
        world.send(0, &cutting, Mode::Try).unwrap();
        assert_eq!(world.machines[0].api(), Api::Silent);
        world.wait(60);
        assert_eq!(world.machines[0].api(), Api::Mutual);
    }
}

#[test]
fn an_unknown_kubelet_flag_is_accepted_and_crashes_the_kubelet_until_it_is_fixed() {
    for (release, kind, path) in [(V1_12, "Config", "machine.kubelet.extraArgs"), (V1_14, "KubeletConfig", "extraArgs")]
    {
        let (mut world, config) = cluster(release, 1);
        for (flag, state) in [("max-podz", Service::Crashing), ("max-pods", Service::Healthy)] {
            world.send(0, &config.clone().set_in(kind, path, json!({flag: "50"})), Mode::NoReboot).unwrap();
            assert_eq!(world.machines[0].status().kubelet, Service::Preparing);
            world.wait(5);
            assert_eq!(world.machines[0].status().kubelet, state);
        }
    }
}

#[test]
fn a_node_refuses_what_its_release_does_not_support() {
    let (mut world, config) = cluster(V1_12, 1);
    let too_new = config.clone().set("machine.kubelet.image", json!("ghcr.io/siderolabs/kubelet:v1.36.0"));
    assert_refused(world.send(0, &too_new, Mode::Auto), Code::InvalidArgument, "kubelet image is not valid");
    let unknown_kind = config.with("SysctlConfig", json!({"params": {"vm.swappiness": "1"}}));
    assert_refused(world.send(0, &unknown_kind, Mode::Auto), Code::InvalidArgument, "SysctlConfig");
    let partial = Draft(Vec::new()).with("HostnameConfig", json!({"auto": "stable"}));
    assert_refused(world.send(0, &partial, Mode::Auto), Code::InvalidArgument, "doesn't contain v1alpha1 config");
}
