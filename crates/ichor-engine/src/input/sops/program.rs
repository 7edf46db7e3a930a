//! Leaves a file to the user's `sops`, which knows PGP, key services, SSH keys and plugins.

use std::io::Write;
use std::process::{Command, Stdio};

use tempfile::NamedTempFile;

use super::SopsError;

const EXIT_MAC_MISMATCH: i32 = 51;
const EXIT_NO_KEY: i32 = 128;

pub(super) fn decrypt(text: &str, is_wrapped: bool) -> Result<String, SopsError> {
    let (input, output) = match text.trim_start().starts_with('{') {
        true if is_wrapped => ("binary", "binary"),
        true => ("json", "yaml"),
        false => ("yaml", "yaml"),
    };
    let run = || {
        // The original may be a pipe, or UTF-16.
        let mut copy = NamedTempFile::new()?;
        copy.write_all(text.as_bytes())?;
        let arguments = ["--decrypt", "--input-type", input, "--output-type", output];
        Command::new("sops").args(arguments).arg(copy.path()).stdin(Stdio::null()).output()
    };
    let answer = run().map_err(SopsError::NoProgram)?;
    match answer.status.code() {
        Some(0) => String::from_utf8(answer.stdout).map_err(|_| SopsError::NotText("the file".into())),
        Some(EXIT_MAC_MISMATCH) => Err(SopsError::Mac),
        Some(EXIT_NO_KEY) => Err(SopsError::ProgramHasNoKey(String::from_utf8_lossy(&answer.stderr).trim().into())),
        // Its other messages can quote a value.
        _ => Err(SopsError::Program(answer.status)),
    }
}
