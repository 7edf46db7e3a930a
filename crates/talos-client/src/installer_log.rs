//! Learning from machined's log what became of an installer, since no resource tells.

use serde_json::Value;
use talos_proto::machine::LogsRequest;

use crate::Node;
use crate::error::{Error, printable};
use crate::node::collect;

/// What containerd reports for a process whose exit code it does not know.
const UNKNOWN_EXIT: i32 = 255;

/// A run of the installer that [`Node::run_installer`] began.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InstallerRun {
    /// The name that it was given, which is the one that [`Node::pull`] returned.
    pub image: String,
    /// `None` while it runs.
    pub exit_code: Option<i32>,
}

impl Node {
    /// The latest run of the installer in this boot, for a caller that lost the reply. Calls that failed before the
    /// installer started do not count.
    ///
    /// The log holds 1 MiB and every call adds to it, so a run is forgotten after a few thousand calls.
    pub async fn last_installer_run(&self) -> Result<Option<InstallerRun>, Error> {
        let request =
            LogsRequest { namespace: "system".into(), id: "machined".into(), tail_lines: -1, ..Default::default() };
        let read = async { collect(self.connection.machine().logs(request).await?).await };
        let log = self.connection.read("reading the installer's log of", read).await?;
        Ok(last_run(&String::from_utf8_lossy(&log)))
    }
}

fn last_run(log: &str) -> Option<InstallerRun> {
    let mut runs = Vec::new();
    for line in log.lines() {
        let unfinished = runs.last_mut().filter(|run: &&mut InstallerRun| run.exit_code.is_none());
        match (Line::read(line), unfinished) {
            (Some(Line::Started(image)), _) => runs.push(InstallerRun { image: printable(&image), exit_code: None }),
            (Some(Line::Exited(code)), Some(run)) => run.exit_code = Some(code),
            (Some(Line::NeverRan), Some(_)) => drop(runs.pop()),
            _ => {}
        }
    }
    runs.pop()
}

enum Line {
    Started(String),
    Exited(i32),
    NeverRan,
}

impl Line {
    fn read(line: &str) -> Option<Self> {
        // The installer's own output is among the fields, and must not pass for a message.
        match line.split_once(" {\"") {
            Some((head, _)) if !head.contains("[/machine.") => Self::structured(head, line[head.len()..].trim()),
            _ => Self::plain(line).or_else(|| Self::failed_call(line)),
        }
    }

    /// From Talos 1.14: a message, then its fields in JSON.
    fn structured(head: &str, fields: &str) -> Option<Self> {
        let field = |name| serde_json::from_str::<Value>(fields).ok().map(|mut all| all[name].take());
        if head.ends_with(" starting upgrade") {
            Some(Self::Started(field("installer_image")?.as_str()?.to_owned()))
        } else if head.ends_with(" upgrade completed") || head.ends_with(" upgrade failed") {
            Some(Self::Exited(field("exit_code")?.as_i64()?.try_into().ok()?))
        } else {
            None
        }
    }

    /// Talos 1.13.
    fn plain(line: &str) -> Option<Self> {
        if let Some((_, rest)) = line.split_once("starting upgrade: installer_image=") {
            return Some(Self::Started(rest.split_once(", disk=")?.0.to_owned()));
        }
        let ends = ["upgrade completed successfully: exit_code=", "upgrade failed: exit_code="];
        let (_, code) = ends.iter().find_map(|end| line.split_once(end))?;
        Some(Self::Exited(code.trim().parse().ok()?))
    }

    /// A call that fails around the installer logs no end of its own, only the line that every call gets.
    fn failed_call(line: &str) -> Option<Self> {
        let (_, error) = line.split_once("[/machine.LifecycleService/Upgrade]")?.1.split_once("upgrade failed: ")?;
        let after_start = ["task exited", "failed to wait for task", "installer PID"];
        let had_started = after_start.iter().any(|words| error.contains(words));
        Some(if had_started { Self::Exited(UNKNOWN_EXIT) } else { Self::NeverRan })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALL: &str = "machined 2026/01/02 03:04:05 Internal [/machine.LifecycleService/Upgrade] 2ms stream \
                        rpc error: code = Internal desc = upgrade failed: ";

    fn read(lines: &[&str]) -> Option<(String, Option<i32>)> {
        last_run(&lines.join("\n")).map(|run| (run.image, run.exit_code))
    }

    #[test]
    fn both_forms_of_the_log_are_read() {
        for [start, failed, completed] in [
            [
                "[talos] 2026/01/02 03:04:05 starting upgrade: installer_image=a@sha256:1, disk=/dev/sda",
                "[talos] 2026/01/02 03:04:05 upgrade failed: exit_code=3",
                "[talos] 2026/01/02 03:04:05 upgrade completed successfully: exit_code=0",
            ],
            [
                "2026-01-02T03:04:05.000Z \x1b[34mINFO\x1b[0m starting upgrade {\"installer_image\": \"a@sha256:1\"}",
                "2026-01-02T03:04:05.000Z \x1b[33mWARN\x1b[0m upgrade failed {\"exit_code\": 3}",
                "2026-01-02T03:04:05.000Z \x1b[34mINFO\x1b[0m upgrade completed {\"exit_code\": 0}",
            ],
        ] {
            let run = |exit_code| Some(("a@sha256:1".to_owned(), exit_code));
            assert_eq!(read(&[completed]), None);
            assert_eq!(read(&[start, failed]), run(Some(3)));
            assert_eq!(read(&[start, failed, start]), run(None));
            assert_eq!(read(&[start, failed, start, completed]), run(Some(0)));
            let echo = "2026-01-02 INFO upgrade progress {\"message\": \"upgrade failed: exit_code=1\"}";
            assert_eq!(read(&[start, echo]), run(None));

            let cancelled = format!("{CALL}failed to create task: context canceled");
            assert_eq!(read(&[start, &cancelled]), None);
            assert_eq!(read(&[start, completed, start, &cancelled]), run(Some(0)));
            assert_eq!(read(&[start, completed, &format!("{CALL}failed to send exit code")]), run(Some(0)));
            assert_eq!(read(&[start, &format!("{CALL}task exited with error")]), run(Some(UNKNOWN_EXIT)));
        }
    }
}
