use crate::harness::{Sim, assert_fails, assert_shows, eventually, holds};

#[test]
fn talosctl_takes_a_snapshot_and_recovers_from_it() {
    let sim = Sim::start(1);
    sim.install_control_planes(0..1);
    sim.bootstrap();
    eventually(|| sim.kubectl("create configmap early"));
    assert_shows(sim.on(0, "etcd snapshot whole.db"), "snapshot info: hash");
    sim.on(0, "etcd defrag").unwrap();
    sim.kubectl("create configmap late").unwrap();
    assert_fails(sim.on(0, "bootstrap --recover-from whole.db"), "not empty");

    let wipe = || {
        let boot_id = || sim.on(0, "read /proc/sys/kernel/random/boot_id");
        let before = boot_id().unwrap();
        sim.on(0, "reset --graceful=false --reboot --wait=false --system-labels-to-wipe EPHEMERAL").unwrap();
        eventually(|| holds(boot_id()?, |now| now != before));
        eventually(|| sim.on(0, "get service kubelet"));
    };
    let mut altered = std::fs::read(sim.path("whole.db")).unwrap();
    *altered.last_mut().unwrap() ^= 1;
    std::fs::write(sim.path("altered.db"), altered).unwrap();
    wipe();
    let _accepted_or_not = sim.on(0, "bootstrap --recover-from altered.db");
    eventually(|| holds(sim.on(0, "service etcd")?, |service| service.contains("Failed")));

    wipe();
    sim.on(0, "bootstrap --recover-from whole.db").unwrap();
    eventually(|| sim.kubectl("get configmap early"));
    assert_fails(sim.kubectl("get configmap late"), "not found");
    assert_eq!(sim.journal("violation"), [""; 0]);
}
