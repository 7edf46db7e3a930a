//! Simulated machines in a folder of their own, and the programs that a user would point at them.

mod audit;
mod backups;
mod keys;
mod neighbours;
mod objects;
mod operations;
mod reader;

use std::cell::RefCell;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) use self::audit::PASSWORD;
pub(crate) use self::backups::Store;
pub(crate) use self::neighbours::Receiver;
use self::reader::Reader;
pub(crate) use self::reader::connect;

pub(crate) const V1_12: &str = "v1.12.6";
pub(crate) const V1_13: &str = "v1.13.5";
pub(crate) const V1_14: &str = "v1.14.3";

/// The simulator runs the `ichor` beside it for this image.
pub(crate) const IMAGE: &str = "registry.example.com/ichor:dev";

/// For scenarios that kill the operator or read its metrics, and so need to know which one that is.
pub(crate) const ONE_OPERATOR: &str = "--image registry.example.com/ichor:dev --replicas 1";

/// Only ends a scenario that hangs. Nothing is asserted about how long anything takes.
const PATIENCE: Duration = Duration::from_secs(240);

pub(crate) struct Lab {
    dir: TempDir,
    simulator: Process,
    pub(crate) nodes: Vec<String>,
    talos_version: String,
    /// All that `ichor` printed.
    transcript: RefCell<String>,
    reader: Reader,
}

/// A child that is asked to end when it is dropped.
pub(crate) struct Process(pub(crate) Child);

impl Process {
    /// Presses Ctrl-C, and waits for it to end.
    pub(crate) fn interrupt(mut self) {
        kill_process(Pid::from_child(&self.0), Signal::INT).unwrap();
        assert_eq!(self.0.wait().unwrap().code(), Some(1));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.0.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
            self.0.wait().unwrap();
        }
    }
}

pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub(crate) fn fails(self, code: i32, fragments: &[&str]) {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        assert_mentions(&self.stderr, fragments);
    }
}

#[track_caller]
pub(crate) fn assert_mentions(text: &str, fragments: &[&str]) {
    for fragment in fragments {
        assert!(text.contains(fragment), "{fragment:?} is not in:\n{text}");
    }
}

impl Lab {
    pub(crate) fn start(machines: usize, talos_version: &str) -> Self {
        Self::start_with(machines, talos_version, "")
    }

    /// `flags` are further ones for `talos-sim up`.
    pub(crate) fn start_with(machines: usize, talos_version: &str, flags: &str) -> Self {
        let dir = tempfile::Builder::new().prefix("ichor-e2e").tempdir().unwrap();
        let mut command = Command::new(built("talos-sim"));
        command.args(["up", "--nodes", &machines.to_string(), "--talos-version", talos_version, "--dir"]);
        command.arg(dir.path().join("sim")).args(flags.split_whitespace());
        // Scenarios run side by side, so a second thread in etcd or kube-apiserver finds no core, and spins.
        command.env("GOMAXPROCS", "1");
        let log = fs::File::create(dir.path().join("simulator.log")).unwrap();
        command.stdout(log.try_clone().unwrap()).stderr(log);
        let simulator = Process(command.spawn().expect("talos-sim is not built; use `cargo xtask test`"));

        let (talos_version, transcript) = (talos_version.to_owned(), RefCell::default());
        let mut lab = Self { dir, simulator, nodes: vec![], talos_version, transcript, reader: Reader::new() };
        let nodes: Vec<Value> =
            lab.wait("the machines to listen", || serde_json::from_str(&lab.read("sim/nodes.json")).ok());
        lab.nodes = nodes.iter().map(|node| node["address"].as_str().unwrap().to_owned()).collect();
        lab
    }

    /// A cluster with an operator, whose control plane is `cp-1` and whose workers are `w-1` and so on.
    pub(crate) fn cluster(workers: usize, talos_version: &str) -> Self {
        let lab = Self::start(1 + workers, talos_version);
        lab.init(&format!("--preset single {ONE_OPERATOR}"));
        lab.edit("taloscluster/demo", r#"{"spec":{"upgradeStrategy":{"soak":"3s"}}}"#).ok();
        (1..=workers).for_each(|index| lab.join(index, &format!("w-{index}"), "worker"));
        lab.wait_for("taloscluster/demo", "Ready");
        lab
    }

    /// The same with `cp-1` to `cp-3` behind a VIP, `w-1`, and some machines that stay blank.
    pub(crate) fn three_and_one(blanks: usize, talos_version: &str) -> Self {
        let lab = Self::start(4 + blanks, talos_version);
        lab.init(&format!("--preset compact-ha --vip {} {ONE_OPERATOR}", lab.vip()));
        for (index, name, role) in [(1, "cp-2", "controlplane"), (2, "cp-3", "controlplane"), (3, "w-1", "worker")] {
            lab.join(index, name, role);
        }
        lab.set_strategy(serde_json::json!({"soak": "1s"}));
        lab.wait_for("taloscluster/demo", "Ready");
        lab
    }

    /// The objects of a cluster `demo`, with `cp-1` alone, and its keys and client configs. No machine has heard of them.
    pub(crate) fn describe_cluster(&self, talos_version: &str) {
        let (keys, node) = ("--secrets demo/secrets.yaml --cluster demo", &self.nodes[0]);
        fs::create_dir_all(self.path("demo/objects")).unwrap();
        self.write_bundle();
        self.ichor(&format!("talosconfig {keys} --endpoints {node} --roles os:admin --out demo/talosconfig")).ok();
        self.ichor(&format!("kubeconfig {keys} --endpoint https://{node}:6443 --out demo/kubeconfig")).ok();
        self.write("demo/objects/demo.json", &self.cluster_object("demo", 0, talos_version).to_string());
        self.write("demo/objects/cp-1.json", &self.machine_object("demo", 0, "cp-1", "controlplane").to_string());
    }

    /// For scenarios that need a cluster, and are not about how `ichor init` makes its keys.
    pub(crate) fn init(&self, flags: &str) {
        self.write_bundle();
        self.ichor(&self.init_args(flags)).ok();
    }

    pub(crate) fn init_args(&self, more: &str) -> String {
        format!("init --cluster demo --node {} --hostname cp-1 --install-disk /dev/sda --yes {more}", self.nodes[0])
    }

    pub(crate) fn join(&self, index: usize, name: &str, role: &str) {
        self.ichor(&format!("machine add {} --name {name}", self.nodes[index])).ok();
        let flags = format!("--role {role} --install-disk /dev/sda --hostname {name} --node-label slot={index} --yes");
        self.ichor(&format!("machine approve {name} {flags}")).ok();
    }

    /// A free address in the machines' subnet.
    pub(crate) fn vip(&self) -> String {
        format!("{}.10", self.nodes[0].rsplit_once('.').unwrap().0)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// A file's text, or nothing if it is not there.
    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// `arguments` are split at spaces.
    pub(crate) fn command(&self, program: impl Into<PathBuf>, arguments: &str) -> Command {
        let mut command = Command::new(program.into());
        command.args(arguments.split_whitespace()).current_dir(self.dir.path());
        // Nothing of the developer's own configs or proxies may leak in.
        command.env_clear().env("PATH", env::var_os("PATH").unwrap()).env("HOME", self.dir.path());
        command.env("KUBECONFIG", self.path("demo/kubeconfig")).env("TALOSCONFIG", self.path("demo/talosconfig"));
        // kubectl runs thousands of times, for a moment each.
        command.env("GOGC", "800").env("GOMAXPROCS", "1");
        command.env("AWS_ACCESS_KEY_ID", backups::KEY_ID).env("AWS_SECRET_ACCESS_KEY", PASSWORD);
        command
    }

    pub(crate) fn run(&self, mut command: Command, input: &str) -> Ran {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child =
            child.unwrap_or_else(|error| panic!("{:?}: {error}; use `cargo xtask test`", command.get_program()));
        // A program that has failed already reads nothing, and its output says why.
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { code: output.status.code(), stdout, stderr }
    }

    pub(crate) fn ichor(&self, arguments: &str) -> Ran {
        self.ichor_answering(arguments, "")
    }

    pub(crate) fn ichor_answering(&self, arguments: &str, answer: &str) -> Ran {
        let ran = self.run(self.command(built("ichor"), arguments), answer);
        self.transcript.borrow_mut().extend([&*ran.stdout, &*ran.stderr]);
        ran
    }

    /// Starts `ichor` in the background, appending what it prints to `ichor.log`.
    pub(crate) fn spawn_ichor(&self, arguments: &str) -> Process {
        let log = fs::File::options().create(true).append(true).open(self.path("ichor.log")).unwrap();
        Process(self.command(built("ichor"), arguments).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }

    pub(crate) fn talosctl(&self, index: usize, arguments: &str) -> Ran {
        self.run(self.command("talosctl", &format!("--nodes {} {arguments}", self.nodes[index])), "")
    }

    pub(crate) fn kubectl(&self, arguments: &str) -> Ran {
        self.run(self.command("kubectl", &format!("--namespace ichor-system {arguments}")), "")
    }

    pub(crate) fn fault(&self, index: usize, fault: &str) {
        self.run(
            self.command(built("talos-sim"), &format!("fault --dir sim --node {} {fault}", self.nodes[index])),
            "",
        )
        .ok();
    }

    /// The machine's active config, as talosctl reads it.
    pub(crate) fn live_config(&self, index: usize) -> String {
        let resource = self.talosctl(index, "get machineconfig v1alpha1 --output json").ok();
        serde_json::from_str::<Value>(&resource).unwrap()["spec"].as_str().unwrap().to_owned()
    }

    /// Adds a host to the machine's config behind Ichor's back. talosctl cannot patch what only a later Talos knows.
    pub(crate) fn edit_by_hand(&self, index: usize, host: &str) {
        let document =
            format!("---\napiVersion: v1alpha1\nkind: StaticHostConfig\nname: 192.0.2.99\nhostnames: [{host}]\n");
        self.write("edited.yaml", &(self.live_config(index) + &document));
        self.talosctl(index, "apply-config --file edited.yaml").ok();
    }

    /// Kills the operator's process, as the kernel would for want of memory. Its kubelet starts it again.
    pub(crate) fn kill_operator(&self) {
        let pid: i32 = self.pod_files("pid").trim().parse().unwrap();
        kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
    }

    /// The same for each that is running, where its Deployment may be rolling out. There is at least one.
    pub(crate) fn kill_operators(&self) {
        self.wait("an operator to kill", || {
            let pids = self.each_pod_file("pid").filter_map(|pid| Pid::from_raw(pid.parse().ok()?));
            (pids.filter(|pid| kill_process(*pid, Signal::KILL).is_ok()).count() > 0).then_some(())
        });
    }

    /// Polls until `condition` gives a value.
    #[track_caller]
    pub(crate) fn wait<T>(&self, what: &str, mut condition: impl FnMut() -> Option<T>) -> T {
        let began = Instant::now();
        loop {
            if let Some(value) = condition() {
                return value;
            }
            assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
            thread::sleep((began.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(500)));
        }
    }

    /// The files of this name in the folders of all pods that have run, one after the other.
    pub(crate) fn pod_files(&self, name: &str) -> String {
        self.each_pod_file(name).collect()
    }

    fn each_pod_file(&self, name: &str) -> impl Iterator<Item = String> {
        let pods = fs::read_dir(self.path("sim/pods")).into_iter().flatten();
        pods.filter_map(move |pod| fs::read_to_string(pod.unwrap().path().join(name)).ok())
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if thread::panicking() {
            let (status, logs) = (self.ichor("status").stdout, self.pod_files("log") + &self.read("ichor.log"));
            eprintln!("{status}\n{logs}\n{}\n{}", self.read("sim/journal.jsonl"), self.read("simulator.log"));
        }
        // Before its folder goes.
        let _ = kill_process(Pid::from_child(&self.simulator.0), Signal::TERM);
        let _ = self.simulator.0.wait();
    }
}

/// A manifest as tuppr's or CABPT's users write them.
pub(crate) fn sample(name: &str) -> String {
    fs::read_to_string(shipped(&format!("e2e/samples/{name}.yaml"))).unwrap()
}

pub(crate) fn http_get(address: &str, path: &str) -> Option<String> {
    let (mut stream, mut reply) = (TcpStream::connect(address).ok()?, String::new());
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").ok()?;
    stream.read_to_string(&mut reply).ok()?;
    let (head, body) = reply.split_once("\r\n\r\n")?;
    head.contains(" 200 ").then(|| body.to_owned())
}

/// A file of the repository.
pub(crate) fn shipped(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name)
}

pub(crate) fn built(binary: &str) -> PathBuf {
    env::current_exe().unwrap().ancestors().nth(2).unwrap().join(binary)
}
