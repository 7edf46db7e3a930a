//! curl as a bare Kubernetes client. It speaks TLS to the API server itself, as Ichor does, with no proxy between.

use std::fmt::Write as _;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use serde_json::Value;

use crate::process::{self, Running};
use crate::stage::Stage;

pub(super) const AT_ONCE: usize = 16;
const ACCESS: &str = "cacert = ca.pem\ncert = client.pem\nkey = client.key\nnoproxy = *\n";

/// A method, a path and a body.
pub(super) type Request = (&'static str, String, Value);

pub(super) struct Curl<'a> {
    stage: &'a Stage,
    server: String,
}

impl<'a> Curl<'a> {
    pub(super) fn new(stage: &'a Stage) -> Result<Self> {
        let view = |template: String| {
            process::read(
                stage.command("kubectl config view --raw --minify --output go-template --template").arg(template),
            )
        };
        for (file, part, key) in [
            ("ca.pem", "cluster", "certificate-authority-data"),
            ("client.pem", "user", "client-certificate-data"),
            ("client.key", "user", "client-key-data"),
        ] {
            fs::write(stage.path(file), view(format!(r#"{{{{index .{part}s 0 "{part}" "{key}" | base64decode}}}}"#))?)?;
        }
        fs::write(stage.path("access.curl"), ACCESS)?;
        Ok(Self { stage, server: view(r#"{{index .clusters 0 "cluster" "server"}}"#.into())? })
    }

    pub(super) fn get(&self, path: &str) -> Command {
        let mut command =
            self.stage.command("curl --disable --silent --show-error --fail --no-buffer --config access.curl");
        command.arg(format!("{}{path}", self.server));
        command
    }

    pub(super) fn list(&self, path: &str) -> Result<Vec<Value>> {
        let mut list: Value = serde_json::from_str(&process::read(&mut self.get(path))?)?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    /// Sends them all, [`AT_ONCE`] at a time, and returns when it began.
    pub(super) fn send(&self, requests: impl IntoIterator<Item = Request>) -> Result<Instant> {
        let mut script = String::new();
        for (method, path, body) in requests {
            let (next, body) = (if script.is_empty() { "" } else { "next\n" }, Value::from(body.to_string()));
            writeln!(script, "{next}{ACCESS}request = {method}\nurl = {}{path}\ndata-binary = {body}", self.server)?;
            script +=
                "header = \"Content-Type: application/json\"\noutput = /dev/null\nwrite-out = \"%{http_code}\\n\"\n";
        }
        fs::write(self.stage.path("requests.curl"), script)?;
        let began = Instant::now();
        let flags = format!("--no-progress-meter --parallel --parallel-max {AT_ONCE} --config requests.curl");
        let codes = self.stage.read(&format!("curl --disable {flags}"))?;
        let refusal = codes.lines().find(|code| !code.starts_with('2'));
        ensure!(refusal.is_none(), "the API server answered {}", refusal.unwrap_or_default());
        Ok(began)
    }

    /// Tells the name of each object under `path` that is seen to be ready, and when. It returns once it is watching.
    pub(super) fn watch_readiness(&self, path: &str, objects: usize) -> Result<(Receiver<(String, Instant)>, Running)> {
        let mut curl =
            Running(self.get(&format!("{path}?watch=true&resourceVersion=0")).stdout(Stdio::piped()).spawn()?);
        let mut lines = BufReader::new(curl.0.stdout.take().context("no output")?).lines().map_while(Result::ok);
        ensure!(lines.by_ref().take(objects).count() == objects, "the watch of {path} ended");
        let (sender, ready) = mpsc::channel();
        std::thread::spawn(move || {
            let events = lines.filter_map(|line| line.parse::<Value>().ok());
            events.filter(|event| event["object"]["status"]["ready"] == true).try_for_each(|event| {
                sender.send((event["object"]["metadata"]["name"].to_string(), Instant::now())).map_err(drop)
            })
        });
        Ok((ready, curl))
    }
}
