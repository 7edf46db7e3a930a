//! Where a result that holds secrets goes: standard output, or a file that only its owner can read.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ichor_engine::files;

use crate::output;

/// Checked when it is made, so that a command with several results can refuse before it has written any.
pub(crate) enum Destination {
    Stdout,
    New(PathBuf),
    Replaced(PathBuf),
}

impl Destination {
    /// `-` is standard output. An existing file is replaced only if forced, and never if it is a bundle.
    pub(crate) fn new(path: &Path, force: bool) -> Result<Self> {
        if let Some(free) = Self::if_free(path) {
            return Ok(free);
        }
        let name = path.display();
        ensure!(path.is_file(), "{name} is not a regular file; name one, or - for standard output");
        ensure!(!is_bundle(path)?, "{name} is a secrets bundle, which is never overwritten");
        ensure!(force, "{name} exists; use --force to overwrite it");
        Ok(Self::Replaced(path.to_owned()))
    }

    pub(crate) fn for_bundle(path: &Path) -> Result<Self> {
        Self::if_free(path).with_context(|| {
            format!("{} exists, and may hold a cluster's only keys; move it or name another file", path.display())
        })
    }

    fn if_free(path: &Path) -> Option<Self> {
        if path == Path::new("-") {
            return Some(Self::Stdout);
        }
        path.symlink_metadata().is_err().then(|| Self::New(path.to_owned()))
    }

    pub(crate) fn write(&self, text: &str) -> Result<()> {
        let path = match self {
            Self::Stdout => return output::verbatim(text),
            Self::New(path) => files::write_new(path, text).map(|()| path),
            Self::Replaced(path) => files::write(path, text).map(|()| path),
        };
        output::note(&format!("Wrote {}", path?.display()));
        Ok(())
    }
}

/// Goes by a key that only bundles have, which is in the clear also under SOPS, and in UTF-16 between NULs.
fn is_bundle(path: &Path) -> Result<bool> {
    let mut bytes = fs::read(path).with_context(|| format!("reading {}", path.display()))?;
    bytes.retain(|&byte| byte != 0);
    Ok(String::from_utf8_lossy(&bytes).contains("trustdinfo"))
}
