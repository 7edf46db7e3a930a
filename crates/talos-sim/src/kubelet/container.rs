//! A container that really runs, as a local process.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

use super::launch::Launch;
use crate::Error;
use crate::host::Host;
use crate::process::write_private;

const RESTART_AFTER: Duration = Duration::from_secs(1);

/// The code with which a shell reports a death by SIGKILL.
const KILLED: i32 = 137;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Creating,
    /// Its image cannot be pulled.
    NoImage,
    Running,
    BackingOff,
    Done(i32),
}

impl State {
    pub(super) fn reason_for_waiting(self) -> Option<&'static str> {
        match self {
            Self::Creating => Some("ContainerCreating"),
            Self::NoImage => Some("ImagePullBackOff"),
            Self::BackingOff => Some("CrashLoopBackOff"),
            Self::Running | Self::Done(_) => None,
        }
    }
}

/// If the pod has run before, that was in an earlier boot, and starting it now is a restart.
pub(super) fn restarts_at_start(pod: &Pod) -> i32 {
    let statuses = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    statuses.filter(|status| status.container_id.is_some()).map(|status| status.restart_count + 1).max().unwrap_or(0)
}

/// Dropping this kills the process.
pub(super) struct Container {
    launch: Launch,
    restart_policy: String,
    pub(super) restarts: i32,
    /// Whether it has ended since its token and CA were written, which a real kubelet renews in its own time.
    pub(super) needs_credentials: bool,
    process: Option<Child>,
    /// When it last ended, and with which code.
    exit: Option<(Instant, i32)>,
    kill_at: Option<Instant>,
}

impl Container {
    pub(super) fn new(launch: Launch, pod: &Pod) -> Self {
        let restart_policy = pod.spec.as_ref().and_then(|spec| spec.restart_policy.clone()).unwrap_or_default();
        Self {
            launch,
            restart_policy,
            restarts: restarts_at_start(pod),
            needs_credentials: false,
            process: None,
            exit: None,
            kill_at: None,
        }
    }

    pub(super) fn address(&self) -> String {
        self.launch.address.to_string()
    }

    pub(super) fn state(&self) -> State {
        match (self.exit, self.restart_policy.as_str()) {
            _ if self.process.is_some() => State::Running,
            (None, _) => State::Creating,
            (Some((_, code)), "Never") | (Some((_, code @ 0)), "OnFailure") => State::Done(code),
            (Some(_), _) => State::BackingOff,
        }
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.kill_at.is_some() && self.process.is_some()
    }

    /// Sends SIGTERM now and SIGKILL after the grace period. It is not started again.
    pub(super) fn stop(&mut self, grace: Duration) {
        if self.kill_at.is_none() {
            self.kill_at = Some(Instant::now() + grace.min(Duration::from_secs(86_400)));
            let pid = self.process.as_ref().and_then(|process| Pid::from_raw(process.id()?.try_into().ok()?));
            let _ = pid.map(|pid| kill_process(pid, Signal::TERM));
        }
    }

    /// Notices an exit, and starts the process when that is due. Without a kubelet it runs on, but nobody starts it.
    pub(super) fn tend(&mut self, host: &Host, may_start: bool) -> Result<(), Error> {
        if let Some(process) = &mut self.process {
            if self.kill_at.is_some_and(|at| at <= Instant::now()) {
                let _ = process.start_kill();
            }
            if let Ok(Some(status)) = process.try_wait() {
                self.exit = Some((Instant::now(), status.code().unwrap_or(KILLED)));
                self.needs_credentials = true;
                self.forget_process();
            }
        }
        let is_due = matches!(self.state(), State::Creating | State::BackingOff)
            && self.exit.is_none_or(|(at, _)| at.elapsed() >= RESTART_AFTER);
        if is_due && may_start && self.kill_at.is_none() { self.start(host) } else { Ok(()) }
    }

    fn start(&mut self, host: &Host) -> Result<(), Error> {
        let Launch { program, arguments, environment, dir, .. } = &self.launch;
        // Counts as a failed run unless the process does start.
        self.restarts += i32::from(self.exit.replace((Instant::now(), 128)).is_some());
        std::fs::create_dir_all(dir).map_err(Error::writing(dir))?;
        let mut command = Command::new(program);
        command.args(arguments).env_clear().envs(environment).current_dir(dir);
        let process = self.process.insert(host.processes.spawn(&mut command, &dir.join("log"))?);
        write_private(&dir.join("pid"), process.id().unwrap_or_default().to_string())
    }

    /// A pid file that outlived its process could come to name another.
    fn forget_process(&mut self) {
        if self.process.take().is_some() {
            let _ = std::fs::remove_file(self.launch.dir.join("pid"));
        }
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.forget_process();
    }
}
