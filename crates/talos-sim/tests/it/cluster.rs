use serde_json::json;

use crate::harness::{Sim, assert_fails, assert_shows, eventually, holds};

#[test]
fn talosctl_alone_builds_and_runs_a_cluster() {
    let sim = Sim::start(4);
    sim.on(3, "apply-config --insecure -f worker.yaml").unwrap();
    sim.install_control_planes(0..1);
    sim.bootstrap();
    sim.wait_for_ready_nodes(2);
    sim.install_control_planes(1..3);
    sim.wait_for_ready_nodes(4);

    later_control_planes_join_and_serve(&sim);
    nodes_describe_their_machines(&sim);
    the_configs_security_settings_hold(&sim);
    only_control_planes_proxy(&sim);
    a_broken_kubelet_stops_renewing_its_lease(&sim);
    a_reboot_can_be_waited_for(&sim);
    the_api_follows_quorum(&sim);
    assert_eq!(sim.journal("event").iter().filter(|event| *event == "install").count(), 4);
    assert_eq!(sim.journal("violation"), [""; 0]);
}

fn later_control_planes_join_and_serve(sim: &Sim) {
    eventually(|| holds(sim.on(1, "etcd members")?, |members| members.matches("false").count() == 3));
    assert_shows(sim.on(2, "etcd status"), "3.6.0");
    let members = sim.on(3, "get members").unwrap();
    assert!(sim.nodes.iter().all(|address| members.contains(address)), "{members}");
    assert_eq!([members.matches("controlplane").count(), members.matches("Talos (v1.12.6)").count()], [3, 4]);
    eventually(|| sim.kubectl(&format!("--server https://{}:6443 get --raw /readyz", sim.nodes[2])));
    eventually(|| {
        holds(sim.kubectl("get pods -n kube-system -l tier=control-plane")?, |pods| pods.matches("1/1").count() == 9)
    });
}

fn nodes_describe_their_machines(sim: &Sim) {
    let (control_plane, worker) = (sim.node_name(0), sim.node_name(3));
    let node = |name: &str| sim.kubectl(&format!("get node {name} -o json"));
    let uuid = sim.on(3, "get systeminformation -o jsonpath={.spec.uuid}").unwrap();
    for fact in [uuid.trim(), &sim.nodes[3], "Talos (v1.12.6)", "v1.34.1"] {
        assert_shows(node(&worker), fact);
    }
    assert_shows(sim.kubectl(&format!("get node {control_plane} -o jsonpath={{.spec.taints}}")), "control-plane");

    sim.patch(3, &json!({"machine": {"nodeLabels": {"example.com/rack": "r1"}}}), "no-reboot").unwrap();
    eventually(|| holds(node(&worker)?, |node| node.contains(r#""example.com/rack": "r1""#)));
    sim.on(3, "apply-config -f worker.yaml").unwrap();
    eventually(|| holds(node(&worker)?, |node| !node.contains("example.com/rack")));

    sim.patch(0, &json!({"cluster": {"allowSchedulingOnControlPlanes": true}}), "no-reboot").unwrap();
    eventually(|| holds(node(&control_plane)?, |node| !node.contains("NoSchedule")));
}

fn the_configs_security_settings_hold(sim: &Sim) {
    eventually(|| sim.kubectl("get serviceaccount default"));
    assert_fails(sim.kubectl("run root --image example.com/any --privileged"), "violates PodSecurity");

    sim.kubectl("create secret generic probe --from-literal key=in-plain-sight").unwrap();
    let on_disk = |text: &str| sim.run("grep", &format!("-rqaF {text} control-plane-0/etcd")).is_ok();
    assert!(on_disk("k8s:enc:secretbox:v1:key2") && !on_disk("in-plain-sight"));
}

fn only_control_planes_proxy(sim: &Sim) {
    let [first, second, _, worker] = &sim.nodes[..] else { unreachable!() };
    let both = sim.talosctl(&format!("version -e {first} -n {second},{worker}")).unwrap();
    assert!(both.contains(second) && both.contains(worker), "{both}");
    assert_shows(sim.talosctl(&format!("get machinetype -e {first} -n {worker}")), "worker");
    assert_fails(sim.talosctl(&format!("version -e {worker} -n {first}")), "no request forwarding");
    assert_fails(sim.talosctl(&format!("version -e {first} -n {worker}:50000")), "invalid target");
    assert_fails(sim.on(3, "etcd members"), "only available on control plane");
}

fn a_broken_kubelet_stops_renewing_its_lease(sim: &Sim) {
    let renewed =
        |name: &str| sim.kubectl(&format!("get lease -n kube-node-lease {name} -o jsonpath={{.spec.renewTime}}"));
    let (healthy, worker) = (sim.node_name(0), sim.node_name(3));
    let wait_for_renewal = |name: &str| {
        let before = renewed(name).unwrap();
        eventually(|| holds(renewed(name)?, |now| now != before));
    };
    sim.patch(3, &json!({"machine": {"kubelet": {"extraArgs": {"no-such-flag": "1"}}}}), "no-reboot").unwrap();
    eventually(|| holds(sim.on(3, "service")?, |services| services.contains("going to restart")));
    assert_fails(sim.on(3, "get service kubelet"), "doesn't exist");

    let last = renewed(&worker).unwrap();
    (0..2).for_each(|_| wait_for_renewal(&healthy));
    assert_eq!(renewed(&worker).unwrap(), last);
    sim.on(3, "apply-config -f worker.yaml").unwrap();
    wait_for_renewal(&worker);
}

fn a_reboot_can_be_waited_for(sim: &Sim) {
    let boot_id = || sim.on(3, "read /proc/sys/kernel/random/boot_id").unwrap();
    let before = boot_id();
    sim.talosctl(&format!("reboot --wait --timeout 2m -e {} -n {}", sim.nodes[0], sim.nodes[3])).unwrap();
    assert_ne!(boot_id(), before);
    assert_shows(sim.kubectl("get nodes -o json"), boot_id().trim());
    sim.on(1, "reboot --wait --timeout 2m").unwrap();
}

fn the_api_follows_quorum(sim: &Sim) {
    sim.fault(0, "power-off");
    sim.kubectl("get nodes").unwrap();
    sim.fault(1, "partition");
    assert_fails(sim.kubectl("get nodes"), "refused");
    sim.fault(1, "heal");
    sim.kubectl("get nodes").unwrap();
}
