//! Child processes that cannot outlive the simulator, and the files that they are given.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rustix::process::{Pid, test_kill_process_group};
use tokio::process::{Child, Command};

use crate::Error;

/// A process group, led by a shell that kills the group when its input ends.
///
/// Only the simulator holds the other end of that pipe, so not even SIGKILL leaves anything behind.
pub(crate) struct Processes {
    group: Pid,
    leader: Mutex<Option<std::process::Child>>,
}

impl Processes {
    pub(crate) fn new() -> Result<Self, Error> {
        let leader = std::process::Command::new("/bin/sh")
            .args(["-c", "trap '' HUP INT TERM; read _; kill -s KILL 0"])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map_err(|source| Error::Spawn { program: "/bin/sh".into(), source })?;
        Ok(Self { group: Pid::from_child(&leader), leader: Mutex::new(Some(leader)) })
    }

    /// The child's output is appended to `log`. It is killed when dropped.
    pub(crate) fn spawn(&self, command: &mut Command, log: &Path) -> Result<Child, Error> {
        let open = || File::options().create(true).append(true).open(log).map_err(Error::writing(log));
        command.stdin(Stdio::null()).stdout(open()?).stderr(open()?).kill_on_drop(true);
        let leader = self.leader.lock().unwrap_or_else(PoisonError::into_inner);
        let child = match *leader {
            Some(_) => command.process_group(self.group.as_raw_pid()).spawn(),
            None => Err(std::io::Error::other("the simulator is stopping")),
        };
        child.map_err(|source| Error::Spawn { program: command.as_std().get_program().display().to_string(), source })
    }

    pub(crate) fn kill_all(&self) {
        if let Some(mut leader) = self.leader.lock().unwrap_or_else(PoisonError::into_inner).take() {
            // Waiting closes the leader's input first.
            let _ = leader.wait();
        }
    }

    pub(crate) async fn wait_until_gone(&self) {
        let gone = async {
            while test_kill_process_group(self.group).is_ok() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        let _ = tokio::time::timeout(Duration::from_secs(5), gone).await;
    }
}

/// Replaces a file in one step, readable by its owner alone.
pub(crate) fn write_private(path: &Path, contents: impl AsRef<[u8]>) -> Result<(), Error> {
    let write = || {
        path.parent().map(std::fs::create_dir_all).transpose()?;
        let draft = path.with_added_extension("draft");
        let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(contents.as_ref())?;
        std::fs::rename(draft, path)
    };
    write().map_err(Error::writing(path))
}
