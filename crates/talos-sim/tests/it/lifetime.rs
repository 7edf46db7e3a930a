use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{BINARY, Sim, assert_fails, eventually, is_alive};

fn children(sim: &Sim) -> Vec<String> {
    let parent = format!("PPid:\t{}\n", sim.process.id());
    let pids = std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    pids.filter(|pid| {
        std::fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| status.contains(&parent))
    })
    .collect()
}

#[test]
fn no_signal_leaves_a_process_behind() {
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let mut sim = Sim::start(1);
        sim.install_control_planes(0..1);
        sim.bootstrap();
        // The shell that leads the group, etcd and the API server.
        let children = eventually(|| Some(children(&sim)).filter(|pids| pids.len() >= 3).ok_or("too few".into()));
        kill_process(Pid::from_child(&sim.process), signal).unwrap();
        let exit = sim.process.wait().unwrap();
        let all_gone = || children.iter().find(|pid| is_alive(pid)).map_or(Ok(()), |pid| Err(format!("{pid} lives")));
        if signal == Signal::KILL {
            eventually(all_gone);
        } else {
            assert_eq!((exit.code(), all_gone()), (Some(0), Ok(())));
        }
    }
}

#[test]
fn bad_arguments_are_named() {
    let sim = Sim::start(1);
    assert_fails(sim.run(BINARY, "up --dir . --nodes 1 --talos-version v1.12.6"), "another simulator is using");
    assert_fails(sim.run(BINARY, "up --dir other --nodes 1 --talos-version v1.9.0"), "not a Talos release");
    assert_fails(sim.run(BINARY, "up --dir other --nodes 0 --talos-version v1.12.6"), "number of machines");
    assert_fails(sim.run(BINARY, "fault --dir . --node 127.0.0.1 heal"), "no machine has the address");
    assert!(sim.path("nodes.json").exists());
}
