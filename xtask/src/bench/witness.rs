//! What happened and when, as the simulator and the API server tell it, and not Ichor.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result, ensure};
use serde_json::Value;

use crate::process::Running;
use crate::stage::Stage;

/// The simulator's entries from `since` on. It fails if one is a violation.
pub(super) fn journal(stage: &Stage, since: SystemTime) -> Result<Vec<(SystemTime, Value)>> {
    let (all, mut entries) = (fs::read_to_string(stage.path("sim/journal.jsonl"))?, Vec::new());
    // The last line may be half written.
    for line in all.split_inclusive('\n').rev().filter(|line| line.ends_with('\n')) {
        let entry: Value = serde_json::from_str(line)?;
        ensure!(entry["violation"].is_null(), "the simulator saw a violation: {line}");
        let time = SystemTime::try_from(text(&entry["time"]).parse::<jiff::Timestamp>()?)?;
        if time < since {
            break;
        }
        entries.push((time, entry));
    }
    entries.reverse();
    Ok(entries)
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Each state of each object of a kind, with the time at which it was seen.
pub(super) struct Watch {
    pub(super) events: Receiver<(SystemTime, Value)>,
    _kubectl: Running,
}

impl Watch {
    pub(super) fn start(stage: &Stage, what: &str) -> Result<Self> {
        let mut command = stage.command(&format!("kubectl get {what} --watch --output"));
        let mut kubectl = command.arg(r#"jsonpath={@}{"\n"}"#).stdout(Stdio::piped()).spawn()?;
        let (lines, (sender, events)) =
            (BufReader::new(kubectl.stdout.take().context("no output")?).lines(), mpsc::channel());
        std::thread::spawn(move || {
            lines
                .map_while(Result::ok)
                .try_for_each(|line| sender.send((SystemTime::now(), line.parse().unwrap_or_default())))
        });
        Ok(Self { events, _kubectl: Running(kubectl) })
    }

    pub(super) fn until(&self, condition: impl Fn(&Value) -> bool) -> Result<(SystemTime, Value)> {
        loop {
            let (time, object) =
                self.events.recv_timeout(Duration::from_secs(300)).context("waiting for an object to change")?;
            if condition(&object) {
                return Ok((time, object));
            }
        }
    }
}
