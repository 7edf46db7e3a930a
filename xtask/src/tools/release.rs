//! Downloading a tool from its makers, checked against the checksum that they publish beside it.

use std::env::consts;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result, bail, ensure};

use super::SearchPath;
use super::catalog::{ETCD_FOR_ARM, Maker, Tool};
use crate::process;

pub(super) struct Releases {
    pub(super) github: String,
    pub(super) kubernetes: String,
    pub(super) helm: String,
    /// The system and the processor, as Rust names them.
    pub(super) platform: (&'static str, &'static str),
}

struct Asset {
    folder_url: String,
    file: String,
    checksum_file: String,
    /// Where the program is, if the file is an archive.
    member: Option<String>,
}

impl Releases {
    pub(super) fn of_makers() -> Self {
        Self {
            github: "https://github.com".into(),
            kubernetes: "https://dl.k8s.io".into(),
            helm: "https://get.helm.sh".into(),
            platform: (consts::OS, consts::ARCH),
        }
    }

    /// Returns the program, somewhere in `scratch`.
    pub(super) fn download(&self, tool: &Tool, scratch: &Path, path: &SearchPath) -> Result<PathBuf> {
        let Asset { folder_url, file, checksum_file, member } = self.asset(tool)?;
        let (url, checksum_url) = (format!("{folder_url}/{file}"), format!("{folder_url}/{checksum_file}"));
        eprintln!("Downloading {url}");

        let checksums =
            process::read(&mut curl(&checksum_url, path)?).with_context(|| format!("getting {checksum_url}"))?;
        let (digest, digits) = if checksum_file.ends_with(".md5") { ("md5sum", 32) } else { ("sha256sum", 64) };
        let expected =
            checksum_of(&file, &checksums, digits).with_context(|| format!("{checksum_url} does not list {file}"))?;

        let download = scratch.join(&file);
        process::run(curl(&url, path)?.arg("--output").arg(&download)).with_context(|| format!("getting {url}"))?;
        let found = process::read(Command::new(path.require(digest)?).stdin(File::open(&download)?))?;
        let found = found.split_whitespace().next().unwrap_or_default();
        ensure!(
            found.eq_ignore_ascii_case(expected),
            "{url} has the checksum {found}, but its makers publish {expected}"
        );

        let Some(member) = member else { return Ok(download) };
        process::run(Command::new(path.require("tar")?).args(["-xzf", &file, &member]).current_dir(scratch))?;
        Ok(scratch.join(member))
    }

    fn asset(&self, tool: &Tool) -> Result<Asset> {
        let (name, version) = (tool.name, tool.pinned());
        let arch = match self.platform {
            ("linux", "x86_64") => "amd64",
            ("linux", "aarch64") => "arm64",
            (os, arch) => bail!("there is no download for {os} on {arch}: put {name} {version} or micromamba on PATH"),
        };
        Ok(match tool.maker {
            Maker::Talos => Asset {
                folder_url: format!("{}/siderolabs/talos/releases/download/v{version}", self.github),
                file: format!("{name}-linux-{arch}"),
                checksum_file: "sha256sum.txt".into(),
                member: None,
            },
            Maker::Etcd => {
                let version = if arch == "arm64" { ETCD_FOR_ARM } else { version };
                Asset {
                    folder_url: format!("{}/etcd-io/etcd/releases/download/v{version}", self.github),
                    file: format!("etcd-v{version}-linux-{arch}.tar.gz"),
                    checksum_file: "SHA256SUMS".into(),
                    member: Some(format!("etcd-v{version}-linux-{arch}/{name}")),
                }
            }
            Maker::Sops => Asset {
                folder_url: format!("{}/getsops/sops/releases/download/v{version}", self.github),
                file: format!("{name}-v{version}.linux.{arch}"),
                checksum_file: format!("{name}-v{version}.checksums.txt"),
                member: None,
            },
            Maker::Helm => Asset {
                folder_url: self.helm.clone(),
                file: format!("{name}-v{version}-linux-{arch}.tar.gz"),
                checksum_file: format!("{name}-v{version}-linux-{arch}.tar.gz.sha256sum"),
                member: Some(format!("linux-{arch}/{name}")),
            },
            Maker::SeaweedFs => Asset {
                folder_url: format!("{}/seaweedfs/seaweedfs/releases/download/{version}", self.github),
                file: format!("linux_{arch}.tar.gz"),
                checksum_file: format!("linux_{arch}.tar.gz.md5"),
                member: Some(name.into()),
            },
            Maker::Kubernetes => Asset {
                folder_url: format!("{}/release/v{version}/bin/linux/{arch}", self.kubernetes),
                file: name.into(),
                checksum_file: format!("{name}.sha256"),
                member: None,
            },
        })
    }
}

fn curl(url: &str, path: &SearchPath) -> Result<Command> {
    let mut command = Command::new(path.require("curl")?);
    command.args(["--fail", "--silent", "--show-error", "--location", "--proto-redir", "=https"]);
    // Gives up on a stalled transfer, but not on a slow one.
    command.args(["--connect-timeout", "30", "--speed-limit", "1", "--speed-time", "60", url]);
    Ok(command)
}

/// Reads a list as `sha256sum` writes it, or a hash that stands alone.
fn checksum_of<'a>(file: &str, checksums: &'a str, digits: usize) -> Option<&'a str> {
    let names_file = |name: &str| name.trim_start_matches('*').rsplit('/').next() == Some(file);
    checksums.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let hash =
            words.next().filter(|hash| hash.len() == digits && hash.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        words.next().is_none_or(names_file).then_some(hash)
    })
}
