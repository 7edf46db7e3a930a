//! The user's age keys, from the places where `sops` looks for them.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use age::armor::ArmoredReader;
use age::{Decryptor, Identity, IdentityFile};

const KEY: &str = "SOPS_AGE_KEY";
const KEY_FILE: &str = "SOPS_AGE_KEY_FILE";
const KEY_COMMAND: &str = "SOPS_AGE_KEY_CMD";

#[derive(Default)]
pub(super) struct Keyring {
    identities: Vec<Box<dyn Identity + Send + Sync>>,
    has_foreign_keys: bool,
    /// What each place had, for the message that no key fits.
    findings: Vec<String>,
}

impl Keyring {
    pub(super) fn from_environment() -> Self {
        let mut keyring = Self::default();
        match env::var_os(KEY) {
            Some(keys) => keyring.add(KEY, Ok(keys.into_encoded_bytes())),
            None => keyring.found(KEY, "not set"),
        }
        // The variable's value is not shown: people put the key itself there by mistake.
        match env::var_os(KEY_FILE) {
            Some(path) => keyring.add(KEY_FILE, read(path.as_ref())),
            None => keyring.found(KEY_FILE, "not set"),
        }
        if let Some(path) = config_dir().map(|dir| dir.join("sops/age/keys.txt")) {
            keyring.add(&path.display().to_string(), read(&path));
        }
        keyring
    }

    /// Unwraps the first key that it can, of pairs of recipient and wrapped key. The command comes last, as it may ask
    /// the user for something.
    pub(super) fn open_any(&mut self, wrapped_keys: &[(&str, &str)]) -> Option<Vec<u8>> {
        wrapped_keys.iter().find_map(|(_, wrapped)| self.open(wrapped)).or_else(|| {
            wrapped_keys.iter().find_map(|(recipient, wrapped)| {
                match env::var(KEY_COMMAND) {
                    Ok(command) => self.add(KEY_COMMAND, run(&command, recipient)),
                    Err(_) => self.found(KEY_COMMAND, "not set"),
                }
                self.open(wrapped)
            })
        })
    }

    /// Whether there are keys that take a plugin or a passphrase.
    pub(super) fn has_foreign_keys(&self) -> bool {
        self.has_foreign_keys
    }

    pub(super) fn searched(&self) -> String {
        self.findings.join("; ")
    }

    fn open(&self, wrapped: &str) -> Option<Vec<u8>> {
        let decryptor = Decryptor::new_buffered(ArmoredReader::new(wrapped.as_bytes())).ok()?;
        let mut key = Vec::new();
        let identities = self.identities.iter().map(|identity| &**identity as &dyn Identity);
        decryptor.decrypt(identities).ok()?.read_to_end(&mut key).ok()?;
        Some(key)
    }

    fn add(&mut self, place: &str, contents: Result<Vec<u8>, String>) {
        let bytes = match contents {
            Ok(bytes) => bytes,
            Err(fault) => return self.found(place, &fault),
        };
        let text = crate::input::encoding::decode(bytes.clone());
        let text = text.unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned());
        self.has_foreign_keys |= ["AGE-PLUGIN-", "age-encryption.org/", "BEGIN AGE"].iter().any(|it| text.contains(it));

        let words = text.lines().filter(|line| !line.trim_start().starts_with('#')).flat_map(str::split_whitespace);
        let keys = words.filter_map(|word| IdentityFile::from_buffer(word.as_bytes()).ok()?.into_identities().ok());
        let before = self.identities.len();
        self.identities.extend(keys.flatten());
        self.found(place, if self.identities.len() > before { "other keys" } else { "no valid key" });
    }

    fn found(&mut self, place: &str, what: &str) {
        let finding = format!("{place}: {what}");
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }
}

fn config_dir() -> Option<PathBuf> {
    let below_home = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
    let set = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    set("XDG_CONFIG_HOME").or_else(|| Some(set("HOME")?.join(below_home)))
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    fs::read(path).map_err(|error| error.kind().to_string().replace("entity not found", "no such file"))
}

/// The command is split as a shell would split it, but no shell runs it.
fn run(command: &str, recipient: &str) -> Result<Vec<u8>, String> {
    let words = shlex::split(command).unwrap_or_default();
    let (program, arguments) = words.split_first().ok_or("not a command")?;
    let mut command = Command::new(program);
    command.args(arguments).env("SOPS_AGE_RECIPIENT", recipient).stdin(Stdio::null()).stderr(Stdio::inherit());
    let output = command.output().map_err(|error| format!("could not be run: {error}"))?;
    if output.status.success() { Ok(output.stdout) } else { Err(format!("failed with {}", output.status)) }
}
