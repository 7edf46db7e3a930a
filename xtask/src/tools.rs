//! Gets the programs that the tests and the demo run: talosctl, etcd, Kubernetes, sops, helm and SeaweedFS.
//!
//! Each is taken from `PATH` if its version fits, else from the cache. What is in neither place is installed into the
//! cache: from conda-forge if there is a program for that, else from its makers' releases.

mod cache;
mod catalog;
mod conda;
mod release;
#[cfg(test)]
mod tests;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use self::cache::Cache;
use self::catalog::{TOOLS, Tool};
use self::release::Releases;

/// The tools, ready to run.
#[derive(Debug)]
pub(crate) struct Tools {
    bin_dir: PathBuf,
    path: OsString,
}

impl Tools {
    /// A folder with a link to each tool, and nothing else.
    pub(crate) fn bin_dir(&self) -> &Path {
        &self.bin_dir
    }

    /// A value for `PATH`: [`Self::bin_dir`], then what it held before.
    pub(crate) fn path(&self) -> OsString {
        self.path.clone()
    }
}

/// Finds or installs every tool. Progress goes to standard error.
pub(crate) fn ensure() -> Result<Tools> {
    Installer::from_environment()?.ensure()
}

/// Like [`ensure`], but never through conda-forge.
pub(crate) fn ensure_from_releases() -> Result<Tools> {
    Installer { use_conda: false, ..Installer::from_environment()? }.ensure()
}

struct Installer {
    path: SearchPath,
    cache_dir: PathBuf,
    use_conda: bool,
    releases: Releases,
}

impl Installer {
    fn from_environment() -> Result<Self> {
        Ok(Self {
            path: SearchPath(env::var_os("PATH").map(|path| env::split_paths(&path).collect()).unwrap_or_default()),
            cache_dir: cache::dir(env::var_os("XDG_CACHE_HOME"), env::home_dir())?,
            use_conda: true,
            releases: Releases::of_makers(),
        })
    }

    fn ensure(&self) -> Result<Tools> {
        let cache = Cache::lock(&self.cache_dir)?;
        let mut programs: Vec<_> = TOOLS.iter().map(|tool| (tool, self.find(tool, &cache))).collect();

        let missing: Vec<_> = programs.iter().filter(|(_, found)| found.is_none()).map(|(tool, _)| *tool).collect();
        if let Some(conda) = conda::find(&self.path).filter(|_| self.use_conda && !missing.is_empty()) {
            conda::install(&conda, &missing, &cache).context(
                "installing tools from conda-forge (`cargo xtask tools --from-releases` gets them from their makers)",
            )?;
            for (tool, found) in programs.iter_mut().filter(|(_, found)| found.is_none()) {
                *found = self.find(tool, &cache);
            }
        }

        let mut links = Vec::new();
        for (tool, found) in programs {
            links.push((tool.name, found.map_or_else(|| self.download(tool, &cache), Ok)?));
        }
        let bin_dir = cache.link(&links)?;
        let path = env::join_paths([&bin_dir].into_iter().chain(&self.path.0)).context("putting the tools on PATH")?;
        Ok(Tools { bin_dir, path })
    }

    fn find(&self, tool: &Tool, cache: &Cache) -> Option<PathBuf> {
        self.path.all(tool.name).chain([cache.program(tool)]).find(|program| tool.fits(program))
    }

    fn download(&self, tool: &Tool, cache: &Cache) -> Result<PathBuf> {
        let downloaded = self.releases.download(tool, &cache.scratch(tool.name)?, &self.path);
        let program = cache.store(tool, &downloaded.with_context(|| format!("downloading {}", tool.name))?)?;
        ensure!(tool.fits(&program), "{} does not run here, or is not the version asked for", program.display());
        Ok(program)
    }
}

/// The folders of `PATH`.
struct SearchPath(Vec<PathBuf>);

impl SearchPath {
    fn all(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        self.0.iter().filter_map(move |dir| std::path::absolute(dir.join(name)).ok()).filter(|file| file.is_file())
    }

    fn require(&self, name: &str) -> Result<PathBuf> {
        self.all(name).next().with_context(|| format!("`{name}` is not on PATH"))
    }
}
