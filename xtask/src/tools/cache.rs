//! The user's folder of tools.
//!
//! Everything is put together in `scratch/` and then renamed, so a program in `tools/` is always whole.

use std::ffi::OsString;
use std::fs::{self, File, Permissions, TryLockError};
use std::hash::{DefaultHasher, Hash as _, Hasher as _};
use std::io;
use std::os::unix::fs::{PermissionsExt as _, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use super::catalog::Tool;

pub(super) fn dir(xdg_cache_home: Option<OsString>, home: Option<PathBuf>) -> Result<PathBuf> {
    // The XDG specification says to ignore a relative path.
    let base = xdg_cache_home.map(PathBuf::from).filter(|dir| dir.is_absolute());
    let base = base.or_else(|| Some(home?.join(".cache")));
    Ok(base.context("finding a cache folder: neither XDG_CACHE_HOME nor HOME is set")?.join("ichor"))
}

/// The cache, held against other runs until dropped.
pub(super) struct Cache {
    root: PathBuf,
    _lock: File,
}

impl Cache {
    pub(super) fn lock(root: &Path) -> Result<Self> {
        let lock = || -> io::Result<Self> {
            fs::create_dir_all(root.join("tools"))?;
            fs::create_dir_all(root.join("bin"))?;
            let file = File::create(root.join("lock"))?;
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                eprintln!("Waiting for another run that is installing tools");
                file.lock()?;
            }
            Ok(Self { root: root.to_owned(), _lock: file })
        };
        lock().with_context(|| format!("opening the cache {}", root.display()))
    }

    /// Where a tool is, if it is installed.
    pub(super) fn program(&self, tool: &Tool) -> PathBuf {
        self.root.join("tools").join(format!("{}-{}", tool.name, tool.pinned()))
    }

    /// An empty folder, cleared of what an interrupted run left in it.
    pub(super) fn scratch(&self, name: &str) -> Result<PathBuf> {
        let dir = self.root.join("scratch").join(name);
        let cleared = if dir.exists() { fs::remove_dir_all(&dir) } else { Ok(()) };
        cleared.and_then(|()| fs::create_dir_all(&dir)).with_context(|| format!("emptying {}", dir.display()))?;
        Ok(dir)
    }

    /// Moves a finished program out of its scratch folder.
    pub(super) fn store(&self, tool: &Tool, finished: &Path) -> Result<PathBuf> {
        let program = self.program(tool);
        let store = || -> io::Result<()> {
            let finished = finished.canonicalize()?;
            fs::set_permissions(&finished, Permissions::from_mode(0o755))?;
            File::open(&finished)?.sync_all()?;
            fs::rename(finished, &program)
        };
        store().with_context(|| format!("moving {} into the cache", finished.display()))?;
        Ok(program)
    }

    /// Returns a folder of links to these programs. Each set has its own, so no run changes the tools under another.
    pub(super) fn link(&self, programs: &[(&str, PathBuf)]) -> Result<PathBuf> {
        let links = self.scratch("links")?;
        let link = || -> io::Result<PathBuf> {
            let mut hasher = DefaultHasher::new();
            for (name, program) in programs {
                // The program may itself be a link in such a folder.
                let program = program.canonicalize()?;
                program.hash(&mut hasher);
                symlink(program, links.join(name))?;
            }
            let dir = self.root.join("bin").join(format!("{:016x}", hasher.finish()));
            fs::create_dir_all(&dir)?;
            for (name, _) in programs {
                fs::rename(links.join(name), dir.join(name))?;
            }
            Ok(dir)
        };
        link().with_context(|| format!("linking the tools in {}", self.root.display()))
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        // What stays behind costs only space, until the next run.
        let _ = fs::remove_dir_all(self.root.join("scratch"));
    }
}
