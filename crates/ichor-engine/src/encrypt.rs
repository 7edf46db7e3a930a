//! Encrypts through the user's `sops`, with the keys that their `.sops.yaml` or environment names.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::Error;

const EXIT_UNREADABLE_INPUT: i32 = 2;
const EXIT_UNWRITABLE_TREE: i32 = 4;

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("the `sops` program could not be run")]
    NoProgram(#[source] io::Error),
    #[error("`sops` has no key for it; set SOPS_AGE_RECIPIENTS, or give it a creation rule in .sops.yaml")]
    NoKey,
    #[error("`sops` failed: {0}")]
    Program(String),
    #[error("the creation rule in .sops.yaml would leave some of its secrets in the clear")]
    LeftClear,
}

/// YAML, encrypted as the file at `path`. The plain text travels through a pipe and never reaches a disk.
///
/// Every value below the top-level keys `fields` is encrypted, whatever `.sops.yaml` says. No fields means all.
pub fn encrypt(path: &Path, yaml: &str, fields: &[&str]) -> Result<String, Error> {
    let pattern = if fields.is_empty() { ".*".to_owned() } else { format!("^({})$", fields.join("|")) };
    // sops refuses the flag beside a rule that chooses values in another way.
    let sealed = run(path, yaml, &["--encrypted-regex", &pattern]).or_else(|_| run(path, yaml, &[]));
    let checked = sealed.and_then(|text| if covers(&text, fields) { Ok(text) } else { Err(Failure::LeftClear) });
    checked.map_err(|failure| Error::File {
        operation: "encrypting",
        path: path.to_owned(),
        source: io::Error::other(failure),
    })
}

fn run(path: &Path, yaml: &str, flags: &[&str]) -> Result<String, Failure> {
    let path = std::path::absolute(path).map_err(Failure::NoProgram)?;
    let mut command = Command::new("sops");
    // sops looks for its rules above the working folder only, and the file may be going elsewhere.
    let rules = path.ancestors().map(|folder| folder.join(".sops.yaml")).find(|rules| rules.is_file());
    if let Some(rules) = rules.filter(|_| std::env::var_os("SOPS_CONFIG").is_none()) {
        command.arg("--config").arg(rules);
    }
    command.args(["--encrypt", "--input-type", "yaml", "--output-type", "yaml"]).args(flags);
    command.arg("--filename-override").arg(path).arg("/dev/stdin");
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.map_err(Failure::NoProgram)?;
    let input = child.stdin.take();
    let (sent, answer) = std::thread::scope(|scope| {
        let sending = scope.spawn(move || input.is_some_and(|mut input| input.write_all(yaml.as_bytes()).is_ok()));
        let answer = child.wait_with_output();
        (sending.join().unwrap_or_default(), answer)
    });
    let answer = answer.map_err(Failure::NoProgram)?;
    let said = String::from_utf8_lossy(&answer.stderr);
    match answer.status.code() {
        Some(0) if sent => Ok(String::from_utf8_lossy(&answer.stdout).into_owned()),
        _ if said.contains("creation rules") => Err(Failure::NoKey),
        // Its messages about the input can quote a value.
        Some(EXIT_UNREADABLE_INPUT | EXIT_UNWRITABLE_TREE) => Err(Failure::Program(answer.status.to_string())),
        _ => Err(Failure::Program(said.trim().to_owned())),
    }
}

fn covers(sealed: &str, fields: &[&str]) -> bool {
    let Ok(Value::Object(document)) = serde_saphyr::from_str(sealed) else { return false };
    let is_secret = |key: &str| if fields.is_empty() { key != "sops" } else { fields.contains(&key) };
    document.contains_key("sops") && document.iter().all(|(key, value)| !is_secret(key) || is_sealed(value))
}

fn is_sealed(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_sealed),
        Value::Array(items) => items.iter().all(is_sealed),
        Value::String(text) => text.is_empty() || text.starts_with("ENC["),
        other => other.is_null(),
    }
}
