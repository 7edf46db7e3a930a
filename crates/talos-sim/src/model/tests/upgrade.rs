use talos_proto::machine::UpgradeRequest;
use talos_proto::machine::reboot_request::Mode as RebootMode;

use super::*;

fn installer(tag: &str) -> String {
    format!("example.com/installer:{tag}")
}

fn to(tag: &str) -> UpgradeRequest {
    UpgradeRequest { image: installer(tag), ..Default::default() }
}

impl World {
    fn version(&self, id: MachineId) -> String {
        self.machines[id].boot.as_ref().map(|boot| boot.release.to_string()).unwrap_or_default()
    }

    /// Pulls and runs an installer, and returns its exit code.
    fn write(&mut self, id: MachineId, image: &str) -> i32 {
        let name = self.pull(id, ImageStore::System, image).unwrap();
        let run = self.run_installer(id, ImageStore::System, &name).unwrap();
        self.wait(2);
        self.machines[id].boot.as_ref().unwrap().runs[run].end.as_ref().unwrap().1
    }

    fn cycle(&mut self, id: MachineId) -> String {
        self.reboot(id, RebootMode::Default).unwrap();
        self.wait(10);
        self.version(id)
    }

    fn booted_versions(&self) -> Vec<&str> {
        self.journal.iter().filter_map(|entry| entry.details["version"].as_str()).collect()
    }
}

#[test]
fn a_legacy_upgrade_waits_a_while_for_its_drain_and_ignores_a_reboot() {
    let (mut world, _) = cluster(V1_12, 1);
    world.upgrade(0, &to("v1.13.1-lab.3")).unwrap();
    world.reboot(0, RebootMode::Default).unwrap();
    world.wait(10);
    assert_eq!((world.stage(0), world.machines[0].status().etcd), (Some(MachineStage::Upgrading), Service::Healthy));
    world.wait(15);
    assert_eq!((world.version(0).as_str(), world.stage(0)), ("v1.13.1-lab.3", Some(MachineStage::Running)));
    assert_eq!(world.violations(), []);
}

#[test]
fn a_staged_upgrade_boots_the_old_version_first() {
    let (mut world, _) = cluster(V1_12, 1);
    world.journal.clear();
    world.upgrade(0, &UpgradeRequest { stage: true, ..to(V1_13) }).unwrap();
    world.wait(10);
    assert_eq!((world.booted_versions(), world.count("install")), (vec![V1_12, V1_13], 1));
}

#[test]
fn the_etcd_checks_yield_to_force_and_on_later_patches_to_preserve() {
    for (release, preserve_skips) in [("v1.12.8", false), ("v1.12.9", true), ("v1.13.3", false), ("v1.13.4", true)] {
        let (mut world, _) = cluster(release, 3);
        world.inject(2, Fault::PowerOff);
        assert_refused(world.upgrade(0, &to(V1_13)), Code::Unknown, "is not healthy");
        assert_eq!(world.upgrade(0, &UpgradeRequest { preserve: true, ..to(V1_13) }).is_ok(), preserve_skips);
        if !preserve_skips {
            world.upgrade(0, &UpgradeRequest { force: true, ..to(V1_13) }).unwrap();
        }
        assert_eq!(world.violations(), [Violation::QuorumLost], "{release}");
    }
    assert_refused(cluster(V1_12, 2).0.upgrade(0, &to(V1_13)), Code::Unknown, "insufficient to maintain quorum");
}

#[test]
fn nothing_stops_a_second_control_plane_going_down_beside_an_upgrade() {
    let ways: [fn(&mut World); 4] = [
        |world| drop(world.upgrade(1, &to(V1_14)).unwrap()),
        |world| drop(world.reboot(1, RebootMode::Default).unwrap()),
        |world| drop(world.shutdown(1, true).unwrap()),
        |world| world.rollback(1).unwrap(),
    ];
    for take_down in ways {
        let (mut world, _) = cluster(V1_13, 3);
        world.write(1, &installer("v1.13.10"));
        world.cycle(1);
        world.upgrade(0, &to(V1_14)).unwrap();
        assert_eq!(world.violations(), []);
        take_down(&mut world);
        assert_eq!(world.violations(), [Violation::QuorumLost]);
    }
}

#[test]
fn a_failed_installer_or_boot_leaves_the_old_version_under_a_new_boot_id() {
    for (fault, event) in [(Fault::FailInstall, "install-failed"), (Fault::FallBack, "fell-back")] {
        let (mut world, _) = cluster(V1_12, 1);
        world.journal.clear();
        world.inject(0, fault);
        world.upgrade(0, &to(V1_13)).unwrap();
        world.wait(30);
        assert_eq!((world.booted_versions(), world.count(event)), (vec![V1_12], 1));
    }
}

#[test]
fn a_lifecycle_upgrade_needs_its_image_and_shows_only_after_a_reboot() {
    let (mut world, _) = cluster(V1_13, 1);
    let image = installer(V1_14);
    assert_refused(world.rollback(0), Code::Unknown, "previous UKI not found");
    world.pull(0, ImageStore::Kubernetes, &image).unwrap();
    assert_refused(world.run_installer(0, ImageStore::System, &image), Code::Internal, "not found in containerd store");
    world.inject(0, Fault::FailInstall);
    assert_eq!(world.write(0, &image), 7);
    assert_eq!((world.write(0, &image), world.version(0).as_str()), (0, V1_13));
    assert_eq!(world.cycle(0), V1_14);
    for version in [V1_13, V1_14] {
        world.rollback(0).unwrap();
        world.wait(10);
        assert_eq!(world.version(0), version);
    }
    assert_eq!(world.violations(), []);
}

#[test]
fn a_reboot_kills_a_running_installer() {
    let (mut world, _) = cluster(V1_13, 1);
    let name = world.pull(0, ImageStore::System, &installer(V1_14)).unwrap();
    world.run_installer(0, ImageStore::System, &name).unwrap();
    assert_refused(world.run_installer(0, ImageStore::System, &name), Code::FailedPrecondition, "already in progress");
    assert_eq!(world.cycle(0), V1_13);
}

#[test]
fn a_second_installer_before_the_reboot_costs_the_way_back() {
    let (mut world, _) = cluster(V1_13, 1);
    (0..2).for_each(|_| assert_eq!(world.write(0, &installer(V1_14)), 0));
    assert_eq!(world.violations(), [Violation::SecondInstall]);
    world.rollback(0).unwrap();
    world.wait(10);
    assert_eq!(world.version(0), V1_14);
}

#[test]
fn an_installer_checks_its_host_but_from_1_11_not_kubernetes() {
    let outcome = |from: &str, target: &str| {
        let (mut world, _) = cluster(from, 1);
        world.upgrade(0, &to(target)).unwrap();
        world.wait(30);
        (world.version(0) == target, world.violations())
    };
    assert_eq!(outcome("v1.11.6", V1_14), (false, vec![]));
    assert_eq!(outcome("v1.11.6", V1_13), (true, vec![]));
    assert_eq!(outcome("v1.11.6", "v1.10.9"), (false, vec![]));

    let (mut world, config) = cluster(V1_12, 1);
    let config = config.set("machine.kubelet.image", json!("ghcr.io/siderolabs/kubelet:v1.30.0"));
    world.send(0, &config, Mode::Auto).unwrap();
    world.upgrade(0, &to(V1_13)).unwrap();
    world.wait(30);
    assert_eq!((world.version(0).as_str(), world.violations()), (V1_13, vec![Violation::UnsupportedKubernetes]));
}

#[test]
fn an_installers_name_decides_platform_schematic_and_whether_secure_boot_starts_it() {
    let (mut world, _) = cluster(V1_13, 1);
    let generic = "ghcr.io/siderolabs/installer:v1.14.0";
    assert_refused(world.pull(0, ImageStore::System, generic), Code::NotFound, "error pulling image");
    world.machines[0].medium.flavour.signed = true;
    world.write(0, "example.com:5000/hcloud-installer-secureboot/abc:v1.14.0");
    world.cycle(0);
    let flavour = Flavour { platform: "hcloud", signed: true, schematic: Some("abc".into()) };
    assert_eq!(world.machines[0].boot.as_ref().unwrap().flavour, flavour);
    world.write(0, "example.com:5000/hcloud-installer/abc:v1.14.1");
    assert_eq!((world.cycle(0).as_str(), world.count("boot-failed")), ("", 1));
}

#[test]
fn a_component_stays_down_until_its_image_is_published() {
    let (mut world, config) = cluster(V1_12, 1);
    world.inject(0, Fault::Unpublish { text: "v1.3".into() });
    world.cycle(0);
    let state = |world: &World| (world.machines[0].status().kubelet, world.machines[0].status().serves);
    assert_eq!(state(&world), (Service::Healthy, Some(0)));
    let config = (config.set("machine.kubelet.image", json!("example.com/kubelet:v1.35.0")))
        .set("cluster.apiServer.image", json!("example.com/kube-apiserver:v1.35.0"));
    world.send(0, &config, Mode::Auto).unwrap();
    world.wait(10);
    assert_eq!(state(&world), (Service::Preparing, None));
    world.inject(0, Fault::Publish { text: "v1.3".into() });
    assert_eq!(state(&world), (Service::Healthy, Some(0)));
}

#[test]
fn only_the_leader_forfeits_and_to_the_first_other_member_fit_or_not() {
    let (mut world, _) = cluster(V1_12, 3);
    assert_eq!(world.forfeit_leadership(2).unwrap().unwrap(), "");
    assert_eq!(world.forfeit_leadership(0).unwrap().unwrap(), world.machines[1].hostname());
    assert!(world.leads_etcd(1));
    world.inject(0, Fault::PowerOff);
    assert_refused(world.forfeit_leadership(1), Code::Unknown, "failed to forfeit");
    assert_refused(cluster(V1_12, 1).0.forfeit_leadership(0), Code::Unknown, "only one member");
}
