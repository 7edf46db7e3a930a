use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_talos-sim");
const RELEASE: &str = "v1.12.6";

/// Standard output, or standard error if the command failed.
pub(crate) type Outcome = Result<String, String>;

pub(crate) struct Sim {
    pub(crate) process: Child,
    pub(crate) nodes: Vec<String>,
    dir: TempDir,
}

impl Sim {
    pub(crate) fn start(count: usize) -> Self {
        Self::start_with(count, RELEASE)
    }

    /// Also generates configs, whose endpoint is the free address before the first machine's.
    pub(crate) fn start_with(count: usize, release: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let arguments =
            format!("up --dir . --nodes {count} --talos-version {release} --image example.com/shell=/bin/sh");
        let process = Command::new(BINARY).args(arguments.split(' ')).current_dir(&dir).stdout(Stdio::null()).spawn();
        let mut sim = Self { process: process.unwrap(), nodes: Vec::new(), dir };
        let nodes: Vec<Value> = serde_json::from_str(&eventually(|| sim.read("nodes.json"))).unwrap();
        sim.nodes = nodes.iter().map(|node| node["address"].as_str().unwrap().to_owned()).collect();
        let (vip, image) = (sim.vip(), format!("example.com/installer:{release}"));
        let versions = format!("--talos-version {RELEASE} --kubernetes-version 1.34.1");
        sim.talosctl(&format!("gen config test https://{vip}:6443 --install-image {image} {versions}")).unwrap();
        sim
    }

    pub(crate) fn vip(&self) -> String {
        format!("{}.10", self.nodes[0].rsplit_once('.').unwrap().0)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> Outcome {
        std::fs::read_to_string(self.path(name)).map_err(|error| format!("{name}: {error}"))
    }

    pub(crate) fn write(&self, name: &str, contents: &str) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    /// The arguments are split at spaces.
    pub(crate) fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(arguments.split(' '))
            .current_dir(&self.dir)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", self.dir.path()).env("TALOSCONFIG", "talosconfig").env("KUBECONFIG", "kubeconfig");
        command
    }

    pub(crate) fn run(&self, program: &str, arguments: &str) -> Outcome {
        let output = self.command(program, arguments).output().unwrap_or_else(|error| panic!("{program}: {error}"));
        let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        if output.status.success() { Ok(stdout.into_owned()) } else { Err(format!("{stderr}{stdout}")) }
    }

    pub(crate) fn talosctl(&self, arguments: &str) -> Outcome {
        self.run("talosctl", arguments)
    }

    /// Runs talosctl against one machine directly.
    pub(crate) fn on(&self, node: usize, arguments: &str) -> Outcome {
        self.talosctl(&format!("{arguments} -e {0} -n {0}", self.nodes[node]))
    }

    pub(crate) fn kubectl(&self, arguments: &str) -> Outcome {
        self.run("kubectl", &format!("--request-timeout=10s {arguments}"))
    }

    pub(crate) fn fault(&self, node: usize, fault: &str) {
        self.run(BINARY, &format!("fault --dir . --node {} {fault}", self.nodes[node])).unwrap();
    }

    pub(crate) fn patch(&self, node: usize, patch: &Value, flags: &str) -> Outcome {
        self.on(node, &format!("patch machineconfig --patch {patch} --mode {flags}"))
    }

    /// Makes control planes of the machines, with the VIP, and waits until they could be bootstrapped.
    pub(crate) fn install_control_planes(&self, nodes: std::ops::Range<usize>) {
        self.write(
            "vip.yaml",
            &format!("apiVersion: v1alpha1\nkind: Layer2VIPConfig\nname: {}\nlink: eth0\n", self.vip()),
        );
        for node in nodes.clone() {
            self.on(node, "apply-config --insecure -f controlplane.yaml --config-patch @vip.yaml").unwrap();
        }
        nodes.for_each(|node| drop(eventually(|| self.on(node, "get service kubelet"))));
    }

    pub(crate) fn bootstrap(&self) {
        self.on(0, "bootstrap").unwrap();
        self.on(0, "kubeconfig kubeconfig --merge=false").unwrap();
    }

    pub(crate) fn wait_for_ready_nodes(&self, count: usize) {
        eventually(|| holds(self.kubectl("get nodes")?, |nodes| nodes.matches(" Ready ").count() == count));
    }

    pub(crate) fn node_name(&self, node: usize) -> String {
        self.on(node, "get nodename -o jsonpath={.spec.nodename}").unwrap().trim().to_owned()
    }

    /// The values that the journal's lines have for a key.
    pub(crate) fn journal(&self, key: &str) -> Vec<String> {
        let value = |line: &str| Some(serde_json::from_str::<Value>(line).unwrap().get(key)?.as_str()?.to_owned());
        self.read("journal.jsonl").unwrap().lines().filter_map(value).collect()
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[track_caller]
pub(crate) fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(reason) => assert!(Instant::now() < deadline, "gave up waiting: {reason}"),
        }
        std::thread::sleep(Duration::from_millis(250));
    }
}

pub(crate) fn holds(text: String, condition: impl FnOnce(&str) -> bool) -> Outcome {
    if condition(&text) { Ok(text) } else { Err(text) }
}

#[track_caller]
pub(crate) fn assert_fails(outcome: Outcome, words: &str) {
    assert!(outcome.as_ref().is_err_and(|error| error.contains(words)), "expected {words:?}, got {outcome:?}");
}

#[track_caller]
pub(crate) fn assert_shows(outcome: Outcome, words: &str) {
    assert!(outcome.as_ref().is_ok_and(|output| output.contains(words)), "expected {words:?}, got {outcome:?}");
}

/// A zombie does not count: whether it is reaped is up to the host's init.
pub(crate) fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}
