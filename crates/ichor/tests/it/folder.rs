//! A folder to run `ichor` and other programs in, with no environment but what a test gives them.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

pub(crate) const WORKER: &str = "version: v1alpha1\nmachine:\n  type: worker\n";

pub(crate) struct Folder(TempDir);

pub(crate) struct Ran(pub(crate) Output);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With `secrets.yaml`, at a contract that needs no slow RSA key.
    pub(crate) fn with_bundle() -> Self {
        let folder = Self::new();
        folder.ichor("secrets generate --talos-version 1.6").ok();
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `arguments` are split at spaces. The only programs that it can find are those in `bin/`.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        self.prepare(env!("CARGO_BIN_EXE_ichor").into(), arguments)
    }

    pub(crate) fn ichor(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    pub(crate) fn piped(&self, arguments: &str, input: &str) -> Ran {
        let mut command = self.command(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        Ran(child.wait_with_output().unwrap())
    }

    pub(crate) fn tool(&self, name: &str, arguments: &str) -> Ran {
        Ran::of(&mut self.prepare(on_path(name), arguments))
    }

    fn prepare(&self, program: PathBuf, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(self.0.path()).env_clear();
        command.env("HOME", self.0.path()).env("PATH", self.path("bin"));
        command
    }
}

pub(crate) fn on_path(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    let found = std::env::split_paths(&path).map(|dir| dir.join(name)).find(|program| program.is_file());
    found.unwrap_or_else(|| panic!("{name} is not on PATH; run the tests with `cargo xtask test`"))
}

impl Ran {
    pub(crate) fn of(command: &mut Command) -> Self {
        Self(command.output().unwrap())
    }

    pub(crate) fn said(&self) -> String {
        String::from_utf8_lossy(&self.0.stderr).into_owned()
    }

    /// Standard output of a run that succeeded.
    #[track_caller]
    pub(crate) fn ok(&self) -> String {
        assert!(self.0.status.success(), "{}", self.said());
        String::from_utf8(self.0.stdout.clone()).unwrap()
    }

    /// Standard error of a run that failed for this cause and printed no result.
    #[track_caller]
    pub(crate) fn fails(&self, cause: &str) -> String {
        let said = self.said();
        assert!(self.0.status.code() == Some(1) && self.0.stdout.is_empty() && said.contains(cause), "{said}");
        said
    }
}
