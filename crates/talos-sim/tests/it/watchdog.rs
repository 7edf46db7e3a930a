use crate::harness::{Sim, eventually, holds};

#[test]
fn the_journal_names_what_must_never_happen() {
    let sim = Sim::start(3);
    sim.install_control_planes(0..3);
    // Kept from joining, the third can be bootstrapped later.
    sim.fault(2, "power-off");
    sim.on(0, "bootstrap").unwrap();
    eventually(|| holds(sim.on(0, "etcd members")?, |members| members.matches("false").count() == 2));
    assert_eq!(sim.journal("violation"), [""; 0]);

    sim.on(1, "shutdown --force").unwrap();
    sim.fault(2, "power-on");
    eventually(|| sim.on(2, "bootstrap"));
    // One fan-out, so that the second arrives while the first is pending.
    let last = &sim.nodes[2];
    sim.talosctl(&format!("reset --graceful=false --wait=false -e {last} -n {last},{last}")).unwrap();
    let expected = ["quorum-lost", "second-bootstrap", "whole-disk-wipe", "whole-disk-wipe", "second-reset"];
    assert_eq!(sim.journal("violation"), expected);
}
