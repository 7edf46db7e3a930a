//! `cargo xtask dist`: the files of a release, for the architecture that it runs on.

mod archive;
pub(crate) mod check;
mod clusterctl;
pub(crate) mod image;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result, bail};

use self::archive::Entry;
use crate::cargo::{self, checkout};
use crate::{process, tools};

const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));
const CHECKSUMS: &str = "SHA256SUMS";

/// Where the files are.
pub(crate) struct Dist {
    dir: PathBuf,
    /// Such as `ichor-v0.1.0-linux-amd64`.
    stem: String,
}

impl Dist {
    fn archive(&self) -> PathBuf {
        self.dir.join(format!("{}.tar.gz", self.stem))
    }

    pub(crate) fn image(&self) -> PathBuf {
        self.dir.join(format!("{}.oci.tar", self.stem))
    }

    fn chart(&self) -> PathBuf {
        self.dir.join(concat!("ichor-", env!("CARGO_PKG_VERSION"), ".tgz"))
    }
}

/// `provider` is an image and a contract, for which clusterctl's files are written too.
pub(crate) fn run(provider: Option<(&str, &str)>) -> Result<Dist> {
    let (tools, ichor) = (tools::ensure()?, cargo::build_shipped()?);
    let dir = ichor.ancestors().nth(2).context("the binary is not in a target folder")?.join("dist");
    if dir.exists() {
        fs::remove_dir_all(&dir)?;
    }
    fs::create_dir_all(&dir).with_context(|| format!("creating {}", dir.display()))?;
    let dist = Dist { dir, stem: format!("ichor-{VERSION}-linux-{}", architecture()?) };

    let mut entries = contents(&ichor)?;
    entries.push(Entry::new(CHECKSUMS, archive::checksums(&entries)));
    entries.iter_mut().for_each(|entry| entry.path = format!("{}/{}", dist.stem, entry.path));
    fs::write(dist.archive(), archive::gzip(&archive::tar(&entries)?)?)?;
    fs::write(dist.image(), image::build(fs::read(&ichor)?, architecture()?)?)?;
    let mut helm = Command::new(tools.bin_dir().join("helm"));
    process::read(helm.arg("package").arg(checkout().join("deploy/chart")).arg("--destination").arg(&dist.dir))?;

    let files = archive::read_folder(&dist.dir, "")?;
    fs::write(dist.dir.join(CHECKSUMS), archive::checksums(&files))?;
    for Entry { path, bytes, .. } in files {
        println!("{} ({:.1} MiB)", dist.dir.join(path).display(), mebibytes(bytes.len()));
    }
    if let Some((image, contract)) = provider {
        clusterctl::write(&ichor, &dist.dir, image, contract)?;
    }
    Ok(dist)
}

fn contents(ichor: &Path) -> Result<Vec<Entry>> {
    let mut entries = vec![Entry::program("ichor", fs::read(ichor)?)];
    for name in ["LICENSE", "README.md"] {
        entries.push(Entry::new(name, fs::read(checkout().join(name))?));
    }
    for (shell, name) in [("bash", "ichor.bash"), ("zsh", "_ichor"), ("fish", "ichor.fish")] {
        let script = process::read(Command::new(ichor).args(["completion", shell]))?;
        entries.push(Entry::new(&format!("completions/{name}"), script));
    }
    let pages = tempfile::tempdir()?;
    process::run(Command::new(ichor).args(["manual", "--out"]).arg(pages.path()))?;
    entries.extend(archive::read_folder(pages.path(), "man/man1/")?);
    Ok(entries)
}

fn architecture() -> Result<&'static str> {
    match std::env::consts::ARCH {
        "x86_64" => Ok("amd64"),
        "aarch64" => Ok("arm64"),
        other => bail!("Talos does not run on {other}"),
    }
}

fn mebibytes(bytes: usize) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}
