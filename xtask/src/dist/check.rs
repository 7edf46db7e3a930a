//! `cargo xtask dist --check`: uses each file of a release as its users would, outside the checkout.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};

use super::{CHECKSUMS, Dist, VERSION, architecture, checkout, image};
use crate::process::{self, Running};
use crate::stage::Stage;
use crate::{cargo, demo, tools};

/// `from_git` adds an install from the checkout's last commit, which takes a second release build.
pub(crate) fn run(dist: &Dist, from_git: bool) -> Result<()> {
    let (tools, folder) = (tools::ensure()?, tempfile::tempdir()?);
    let (scratch, simulator) = (folder.path(), cargo::build_binaries()?.join("talos-sim"));
    let builds_a_cluster = |binaries: &Path| {
        fs::copy(&simulator, binaries.join("talos-sim"))?;
        let stage = Stage::set_up("check", &tools, binaries, 5, "v1.14.3")?;
        demo::build_cluster(&stage, &stage.addresses()?)
    };

    verify_sums(&dist.dir)?;
    process::run(Command::new(tools.bin_dir().join("helm")).args(["lint", "--strict"]).arg(dist.chart()))?;
    check_image(dist, scratch)?;

    process::run(Command::new("tar").arg("-xzf").arg(dist.archive()).current_dir(scratch))?;
    let unpacked = scratch.join(&dist.stem);
    verify_sums(&unpacked)?;
    process::run(Command::new("bash").arg("-n").arg(unpacked.join("completions/ichor.bash")))?;
    ensure!(unpacked.join("man/man1/ichor-upgrade-talos.1").exists(), "the archive lacks a man page");
    builds_a_cluster(&unpacked)?;

    if from_git {
        let url = format!("file://{}", checkout().display());
        let mut install = cargo::cargo();
        install.args(["install", "--locked", "--git", &url, "ichor", "--root"]).arg(scratch);
        process::run(install.arg("--target-dir").arg(dist.dir.with_file_name("")).current_dir(scratch))?;
        builds_a_cluster(&scratch.join("bin"))?;
    }
    println!("\nThe release works.");
    Ok(())
}

fn verify_sums(folder: &Path) -> Result<()> {
    process::run(Command::new("sha256sum").args(["--check", "--quiet", CHECKSUMS]).current_dir(folder))
}

fn skopeo(arguments: &[&str]) -> Result<String> {
    process::read(Command::new("skopeo").arg("--insecure-policy").args(arguments))
}

/// What is looked at is what came back from a registry.
fn check_image(dist: &Dist, scratch: &Path) -> Result<()> {
    let archive = format!("oci-archive:{}", dist.image().display());
    let config: Value = serde_json::from_str(&skopeo(&["inspect", "--config", &archive])?)?;
    ensure!(config["architecture"] == architecture()? && config["config"]["User"] == "65532:65532", "{config}");

    let (_registry, address) = start_registry(scratch)?;
    let (reference, pulled) = (format!("{address}/ichor:{VERSION}"), scratch.join("pulled"));
    image::push(&[dist.image()], &reference)?;
    skopeo(&[
        "copy",
        "--src-tls-verify=false",
        &format!("docker://{reference}"),
        &format!("dir:{}", pulled.display()),
    ])?;
    let manifest: Value = serde_json::from_slice(&fs::read(pulled.join("manifest.json"))?)?;
    let layer = manifest["layers"][0]["digest"].as_str().context("the image has no layer")?;

    let root = scratch.join("root");
    fs::create_dir(&root)?;
    let layer = pulled.join(layer.trim_start_matches("sha256:"));
    process::run(Command::new("tar").arg("-xzf").arg(layer).current_dir(&root))?;
    let files =
        process::read(Command::new("find").args([".", "!", "-type", "d", "-printf", "%P\n"]).current_dir(&root))?;
    let mut files: Vec<_> = files.lines().collect();
    files.sort_unstable();
    ensure!(files == [image::ROOTS, "ichor"], "the image holds {files:?}");

    let inside = |arguments: &[&str]| {
        let is_root = rustix::process::geteuid().is_root();
        let mut confined = Command::new(if is_root { "chroot" } else { "unshare" });
        confined.args(if is_root { &["--userspec=65532:65532"][..] } else { &["--map-root-user", "--root"] });
        process::read(confined.arg(&root).arg("/ichor").args(arguments))
    };
    ensure!(inside(&["--version"])?.contains(env!("CARGO_PKG_VERSION")), "the image has another version");
    ensure!(inside(&["secrets", "generate", "--out", "-"])?.contains("certs:"), "the image's binary makes no keys");
    Ok(())
}

fn start_registry(scratch: &Path) -> Result<(Running, String)> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
    let storage = json!({"filesystem": {"rootdirectory": scratch.join("registry")}});
    let (config, log) = (scratch.join("registry.yaml"), scratch.join("registry.log"));
    fs::write(&config, json!({"version": 0.1, "storage": storage, "http": {"addr": address}}).to_string())?;
    let output = File::create(&log)?;
    let started =
        Command::new("docker-registry").arg("serve").arg(config).stdout(output.try_clone()?).stderr(output).spawn();
    let mut registry = Running(started.context("starting docker-registry")?);
    while TcpStream::connect(&address).is_err() {
        ensure!(registry.0.try_wait()?.is_none(), "the registry ended:\n{}", fs::read_to_string(&log)?);
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok((registry, address))
}
