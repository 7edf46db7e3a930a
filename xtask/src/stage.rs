//! The simulator that the demo and the benchmark play on, and the commands that they run there.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context as _, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::process::{self, Running};
use crate::tools::Tools;

pub(crate) struct Stage {
    dir: PathBuf,
    /// What comes before the user's own `PATH`.
    programs: [PathBuf; 2],
    path: OsString,
    interrupted: Arc<AtomicBool>,
    simulator: Option<RefCell<Child>>,
    _lock: File,
}

impl Stage {
    /// Starts machines in the folder `name` beside the binaries, in place of whatever was left there.
    pub(crate) fn set_up(name: &str, tools: &Tools, binaries: &Path, machines: usize, talos: &str) -> Result<Self> {
        Self::set_up_with(name, tools, binaries, &format!("--nodes {machines} --talos-version {talos}"))
    }

    /// The same, with any options of `talos-sim up`.
    pub(crate) fn set_up_with(name: &str, tools: &Tools, binaries: &Path, options: &str) -> Result<Self> {
        let dir = binaries.join(name);
        let lock = File::create(dir.with_extension("lock"))?;
        lock.try_lock().with_context(|| format!("another {name} is running"))?;
        if dir.exists() {
            fs::remove_dir_all(&dir)?;
        }
        fs::create_dir(&dir)?;

        let interrupted = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, interrupted.clone())?;
        }
        let path = env::join_paths([binaries.to_owned()].into_iter().chain(env::split_paths(&tools.path())))?;
        let programs = [binaries.to_owned(), tools.bin_dir().to_owned()];
        let mut stage = Self { dir, programs, path, interrupted, simulator: None, _lock: lock };

        let log = File::create(stage.path("simulator.log"))?;
        let mut simulator = stage.command(&format!("talos-sim up --dir sim {options}"));
        stage.simulator =
            Some(simulator.stdout(log.try_clone()?).stderr(log).spawn().context("starting talos-sim")?.into());
        Ok(stage)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// The machines' addresses, once they all listen.
    pub(crate) fn addresses(&self) -> Result<Vec<String>> {
        self.wait_until(|| self.path("sim/nodes.json").exists())?;
        let nodes: Vec<Value> = serde_json::from_str(&fs::read_to_string(self.path("sim/nodes.json"))?)?;
        Ok(nodes.iter().filter_map(|node| node["address"].as_str()).map(str::to_owned).collect())
    }

    /// Prints a command as it would be typed, and runs it.
    pub(crate) fn show(&self, line: &str) -> Result<()> {
        if self.is_interrupted() {
            bail!("interrupted");
        }
        let quoted = |word: &str| if word.contains('{') { format!("'{word}'") } else { word.to_owned() };
        println!("\n$ {}", line.split_whitespace().map(quoted).collect::<Vec<_>>().join(" "));
        process::run(&mut self.command(line))
    }

    pub(crate) fn read(&self, line: &str) -> Result<String> {
        process::read(&mut self.command(line))
    }

    /// Starts the web UI, and returns its link. Later links go to `ui.log`.
    pub(crate) fn serve_ui(&self) -> Result<(Running, String)> {
        let log = self.path("ui.log");
        let server = Running(self.command("ichor ui").stdout(File::create(&log)?).spawn()?);
        let (server, said) = (RefCell::new(server), || fs::read_to_string(&log).unwrap_or_default());
        self.wait_until(|| said().contains('\n') || !matches!(server.borrow_mut().0.try_wait(), Ok(None)))?;
        let link = said().split_whitespace().find(|word| word.starts_with("http://")).map(str::to_owned);
        Ok((server.into_inner(), link.context("`ichor ui` printed no link")?))
    }

    /// The lines that give another shell the demo's programs and credentials.
    pub(crate) fn exports(&self) -> String {
        let [binaries, tools] = self.programs.each_ref().map(|folder| folder.display());
        let configs = self.configs().map(|(name, path)| format!("  export {name}='{}'\n", path.display()));
        format!("  export PATH='{binaries}:{tools}':$PATH\n{}", configs.concat())
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    pub(crate) fn wait_for_interrupt(&self) -> Result<()> {
        self.wait_until(|| self.is_interrupted())
    }

    pub(crate) fn wait_until(&self, condition: impl Fn() -> bool) -> Result<()> {
        while !condition() {
            if let Some(status) = self.simulator.as_ref().map(|it| it.borrow_mut().try_wait()).transpose()?.flatten() {
                bail!("the simulator ended ({status}):\n{}", fs::read_to_string(self.path("simulator.log"))?);
            }
            thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    fn configs(&self) -> [(&'static str, PathBuf); 2] {
        [("KUBECONFIG", self.path("demo/kubeconfig")), ("TALOSCONFIG", self.path("demo/talosconfig"))]
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).current_dir(&self.dir).env("PATH", &self.path).envs(self.configs());
        // The machines are on loopback, where no proxy can reach them.
        command.env("NO_PROXY", "127.0.0.0/8").env("no_proxy", "127.0.0.0/8");
        command
    }
}

impl Drop for Stage {
    /// Asks, and does not kill: the simulator has processes of its own to end.
    fn drop(&mut self) {
        let Some(simulator) = self.simulator.as_mut().map(RefCell::get_mut) else { return };
        if matches!(simulator.try_wait(), Ok(None)) && kill_process(Pid::from_child(simulator), Signal::TERM).is_ok() {
            let _ = simulator.wait();
        }
    }
}
