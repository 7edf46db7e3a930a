use super::*;

fn etcd_states(world: &World) -> Vec<Service> {
    world.machines.iter().map(|machine| machine.status().etcd).collect()
}

#[test]
fn control_planes_join_as_learners_one_at_a_time() {
    let (mut world, _) = installed(V1_14, 3);
    world.bootstrap(0, crate::model::Founding::Nothing).unwrap();
    assert_refused(
        world.bootstrap(0, crate::model::Founding::Nothing),
        Code::AlreadyExists,
        "data directory is not empty",
    );
    let learners = |world: &World| world.clusters[0].members.iter().map(|member| member.is_learner).collect::<Vec<_>>();
    for expected in [&[false, true][..], &[false, false, true], &[false, false, false]] {
        world.until(|world| learners(world) == expected);
    }
    assert_eq!(etcd_states(&world), [Service::Healthy; 3]);
    assert_eq!(world.violations(), []);
}

#[test]
fn bootstrapping_a_control_plane_that_has_not_joined_yet_is_a_violation() {
    let (mut world, _) = installed(V1_12, 2);
    world.bootstrap(0, crate::model::Founding::Nothing).unwrap();
    world.bootstrap(1, crate::model::Founding::Nothing).unwrap();
    assert_eq!((world.clusters.len(), world.violations()), (2, vec![Violation::SecondBootstrap]));
}

#[test]
fn a_cluster_that_was_wiped_may_be_bootstrapped_again() {
    let (mut world, _) = cluster(V1_12, 1);
    world.reset(0, &wiping(&["EPHEMERAL"], false)).unwrap();
    world.wait(10);
    world.bootstrap(0, crate::model::Founding::Nothing).unwrap();
    assert!(world.clusters[0].erased);
    assert_eq!(world.violations(), []);
}

#[test]
fn a_subnet_that_holds_the_nodes_address_leaves_etcd_unstarted() {
    let mut world = blank(V1_12, 1);
    world
        .send(0, &Draft::new(V1_12, true).set("cluster.network.podSubnets", json!(["127.9.0.0/16"])), Mode::Auto)
        .unwrap();
    world.wait(10);
    world.bootstrap(0, crate::model::Founding::Nothing).unwrap();
    world.wait(600);
    assert_eq!((etcd_states(&world), world.clusters.len()), (vec![Service::Preparing], 0));
}

#[test]
fn without_quorum_every_member_is_unhealthy_and_no_api_server_answers() {
    let (mut world, _) = cluster(V1_12, 3);
    world.inject(0, Fault::PowerOff);
    assert_eq!(world.machines[2].status().serves, Some(0));
    world.inject(1, Fault::Partition);
    assert_eq!(etcd_states(&world), [Service::Absent, Service::Unhealthy, Service::Unhealthy]);
    assert_eq!(world.machines[2].status().serves, None);
    world.inject(1, Fault::Heal);
    assert_eq!(etcd_states(&world)[1..], [Service::Healthy; 2]);
    assert_eq!(world.violations(), [], "faults are nobody's request");
}

#[test]
fn any_request_that_takes_down_a_second_member_of_three_is_a_violation() {
    let requests: [fn(&mut World, Draft); 5] = [
        |world, _| drop(world.reboot(1, Default::default())),
        |world, _| drop(world.shutdown(1, true)),
        |world, _| drop(world.reset(1, &wiping(&["EPHEMERAL"], false))),
        |world, config| drop(world.send(1, &config, Mode::Reboot)),
        |world, config| drop(world.send(1, &config.with("DummyLinkConfig", json!({"name": "dummy0"})), Mode::Try)),
    ];
    for request in requests {
        let (mut world, config) = cluster(V1_12, 3);
        world.reboot(0, Default::default()).unwrap();
        assert_eq!(world.violations(), []);
        request(&mut world, config);
        assert_eq!(world.violations(), [Violation::QuorumLost]);
    }
}

#[test]
fn a_stale_member_blocks_the_machine_that_replaces_it() {
    let (mut world, config) = cluster(V1_12, 3);
    world.inject(2, Fault::ReplaceMachine);
    world.send(2, &config, Mode::Auto).unwrap();
    world.wait(600);
    assert_eq!(etcd_states(&world), [Service::Healthy, Service::Healthy, Service::Preparing]);
}

#[test]
fn the_vip_moves_when_its_holder_goes_down() {
    let (mut world, config) = cluster(V1_14, 3);
    let config = config.with("Layer2VIPConfig", json!({"name": "127.9.9.10", "link": "eth0"}));
    (0..3).for_each(|id| drop(world.send(id, &config, Mode::NoReboot).unwrap()));
    let holders = |world: &World| (0..3).filter(|&id| world.machines[id].status().vip.is_some()).collect::<Vec<_>>();
    assert_eq!(holders(&world), [0]);
    world.inject(0, Fault::PowerOff);
    assert_eq!(holders(&world), [1]);
}

#[test]
fn there_is_no_cni_until_a_config_brings_one() {
    let legacy = Draft::new(V1_12, true).set("cluster.network.cni", json!({"name": "none"}));
    for (release, bare) in [(V1_12, legacy), (V1_14, Draft::new(V1_14, true).without("KubeFlannelCNIConfig"))] {
        let mut world = blank(release, 1);
        world.send(0, &bare, Mode::Auto).unwrap();
        world.wait(10);
        world.bootstrap(0, crate::model::Founding::Nothing).unwrap();
        world.report_api_server(0);
        world.wait(10);
        assert!(world.machines[0].status().reaches.is_some() && !world.machines[0].status().has_cni);
        world.send(0, &Draft::new(release, true), Mode::NoReboot).unwrap();
        assert!(world.machines[0].status().has_cni);
    }
}
