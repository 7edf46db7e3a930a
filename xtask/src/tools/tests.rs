//! The installer on a `PATH` and a cache of its own. The tools are scripts that print a version, and the makers are a
//! web server on loopback.

use std::fs::{self, Permissions};
use std::io::{BufRead as _, BufReader, Write as _};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt as _, symlink};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use tempfile::TempDir;

use super::*;
use crate::process;

const TALOS: &str = "github/siderolabs/talos/releases/download/v1.12.6";

/// Installs every tool as conda would, and logs its arguments.
const CONDA: &str = r#"
echo "$@" >> "$0.log"
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2" && cp -R "$(dirname "$0")/../packaged" "$2/bin"
"#;

struct Machine {
    dir: TempDir,
    installer: Installer,
    /// A script cannot be run while a process that another test is forking still has it open for writing.
    _alone: MutexGuard<'static, ()>,
}

impl Machine {
    fn new() -> Self {
        static ALONE: Mutex<()> = Mutex::new(());
        let alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);
        let dir = TempDir::new().unwrap();
        let url = serve(dir.path().join("www"));
        let installer = Installer {
            path: SearchPath(vec![dir.path().join("first"), dir.path().join("bin")]),
            cache_dir: dir.path().join("cache"),
            use_conda: true,
            releases: Releases {
                github: format!("{url}/github"),
                kubernetes: format!("{url}/k8s"),
                helm: format!("{url}/helm"),
                platform: ("linux", "x86_64"),
            },
        };
        let machine = Self { dir, installer, _alone: alone };
        let system = Installer::from_environment().unwrap().path;
        let curl = system.require("curl").unwrap();
        machine.script("bin/curl", &format!(r#"exec '{}' --disable --noproxy '*' "$@""#, curl.display()));
        for name in ["md5sum", "sha256sum", "tar"] {
            symlink(system.require(name).unwrap(), machine.at("bin").join(name)).unwrap();
        }
        machine
    }

    fn at(&self, path: &str) -> PathBuf {
        self.dir.path().join(path)
    }

    fn script(&self, path: &str, body: &str) {
        let path = self.at(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }

    fn shell(&self, dir: &str, script: &str) {
        process::run(Command::new("sh").args(["-ec", script]).current_dir(self.at(dir))).unwrap();
    }

    fn put_tools(&self, dir: &str, origin: &str) {
        for tool in &TOOLS {
            self.script(&format!("{dir}/{}", tool.name), &format!("echo {origin} v{}", tool.pinned()));
        }
    }

    fn put_conda(&self, name: &str, exit_code: u8) {
        self.put_tools("packaged", "conda");
        self.script(&format!("bin/{name}"), &format!("{CONDA}exit {exit_code}"));
    }

    fn publish(&self, arch: &str, etcd_version: &str) {
        self.script(&format!("www/{TALOS}/talosctl-linux-{arch}"), "echo release v1.12.6");
        self.script(&format!("www/{TALOS}/talosctl-darwin-{arch}"), "exit 1");
        self.shell(&format!("www/{TALOS}"), "sha256sum talosctl-* > sha256sum.txt");

        let dir = format!("www/github/etcd-io/etcd/releases/download/v{etcd_version}");
        let etcd = format!("etcd-v{etcd_version}-linux-{arch}");
        for program in ["etcd", "etcdctl"] {
            self.script(&format!("{dir}/{etcd}/{program}"), &format!("echo release v{etcd_version}"));
        }
        self.shell(&dir, &format!("tar -czf {etcd}.tar.gz {etcd}; sha256sum -b ./*.gz > SHA256SUMS"));

        let dir = "www/github/getsops/sops/releases/download/v3.13.1";
        self.script(&format!("{dir}/sops-v3.13.1.linux.{arch}"), "echo release 3.13.1");
        self.shell(dir, "sha256sum sops-*.linux.* > sops-v3.13.1.checksums.txt");

        let (dir, weed) = ("www/github/seaweedfs/seaweedfs/releases/download/4.18", format!("linux_{arch}.tar.gz"));
        self.script(&format!("{dir}/weed"), "echo release 4.18");
        self.shell(dir, &format!("tar -czf {weed} weed; md5sum {weed} | head -c 32 > {weed}.md5"));

        let helm = format!("helm-v4.2.0-linux-{arch}.tar.gz");
        self.script(&format!("www/helm/linux-{arch}/helm"), "echo release v4.2.0");
        self.shell("www/helm", &format!("tar -czf {helm} linux-{arch}; sha256sum {helm} > {helm}.sha256sum"));

        let dir = format!("www/k8s/release/v1.34.3/bin/linux/{arch}");
        self.put_tools(&dir, "release");
        self.shell(&dir, "for tool in kube*; do sha256sum $tool | head -c 64 > $tool.sha256; done");
    }

    /// Where each tool on the resulting `PATH` says that it came from.
    fn origins(&self) -> Vec<String> {
        let tools = self.installer.ensure().unwrap();
        let output = |tool: &Tool| process::read(Command::new(tool.name).env("PATH", tools.path())).unwrap();
        TOOLS.iter().map(|tool| output(tool).split(' ').next().unwrap().to_owned()).collect()
    }

    fn failure(&self) -> String {
        format!("{:#}", self.installer.ensure().unwrap_err())
    }

    fn cached(&self) -> usize {
        fs::read_dir(self.at("cache/tools")).unwrap().count()
    }
}

fn serve(root: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let file = fs::read(root.join(&head[0].split(' ').nth(1).unwrap()[1..]));
            let (status, body) = file.map_or((404, Vec::new()), |body| (200, body));
            write!(stream, "HTTP/1.0 {status} -\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            stream.write_all(&body).unwrap();
        }
    });
    url
}

#[test]
fn tools_on_path_that_fit_are_used_even_behind_one_that_does_not() {
    let machine = Machine::new();
    machine.put_conda("micromamba", 0);
    machine.put_tools("bin", "path");
    machine.script("first/kubectl", "echo old v1.20.0");
    assert_eq!(machine.origins(), ["path"; TOOLS.len()]);
    assert!(!machine.at("bin/micromamba.log").exists());
}

#[test]
fn conda_installs_only_what_is_missing_and_only_once() {
    for name in ["micromamba", "mamba", "conda"] {
        let machine = Machine::new();
        machine.put_conda(name, 0);
        machine.script("bin/etcd", "echo path 3.4.30");
        machine.script("bin/talosctl", "echo path v1.9.0");
        for _ in 0..2 {
            assert_eq!(machine.origins(), [&["conda", "path"][..], &["conda"; TOOLS.len() - 2]].concat());
        }
        let log = fs::read_to_string(machine.at(&format!("bin/{name}.log"))).unwrap();
        assert_eq!(log.lines().count(), 1);
        let packages = "/env etcd=3.4.16 go-sops=3.13.1 kubernetes-client=1.34.3 kubernetes-helm=4.2.0 kubernetes-server=1.34.3 seaweedfs=4.18 talosctl=1.12.6\n";
        assert!(log.ends_with(packages), "{log}");
    }
}

#[test]
fn the_folder_stays_the_same_once_it_is_on_path() {
    let mut machine = Machine::new();
    machine.put_conda("micromamba", 0);
    let dir = machine.installer.ensure().unwrap().bin_dir;
    machine.installer.path.0.insert(0, dir.clone());
    assert_eq!(machine.installer.ensure().unwrap().bin_dir, dir);
    assert_eq!(machine.origins(), ["conda"; TOOLS.len()]);
}

#[test]
fn an_install_that_did_not_finish_is_done_again() {
    let machine = Machine::new();
    machine.put_conda("micromamba", 1);
    assert!(machine.failure().contains("--from-releases"));
    assert_eq!(machine.cached(), 0);

    // What a killed run leaves behind.
    machine.put_tools("cache/scratch/conda/env/bin", "partial");
    machine.put_conda("micromamba", 0);
    assert_eq!(machine.origins(), ["conda"; TOOLS.len()]);
    assert!(!machine.at("cache/scratch").exists());
}

#[test]
fn without_conda_the_makers_releases_are_downloaded_once() {
    let machine = Machine::new();
    machine.publish("amd64", "3.4.16");
    assert_eq!(machine.origins(), ["release"; TOOLS.len()]);
    fs::remove_dir_all(machine.at("www")).unwrap();
    assert_eq!(machine.origins(), ["release"; TOOLS.len()]);
}

#[test]
fn releases_can_be_asked_for_although_conda_is_there() {
    let mut machine = Machine::new();
    machine.put_conda("conda", 0);
    machine.publish("amd64", "3.4.16");
    machine.installer.use_conda = false;
    assert_eq!(machine.origins(), ["release"; TOOLS.len()]);
}

#[test]
fn on_arm_an_etcd_that_starts_there_replaces_the_one_from_conda() {
    let mut machine = Machine::new();
    machine.installer.releases.platform = ("linux", "aarch64");
    machine.put_conda("micromamba", 0);
    machine.script("packaged/etcd", "exit 1");
    machine.publish("arm64", "3.5.21");
    assert_eq!(machine.origins(), [&["conda", "release"][..], &["conda"; TOOLS.len() - 2]].concat());
}

#[test]
fn a_download_with_the_wrong_checksum_is_neither_run_nor_kept() {
    let machine = Machine::new();
    machine.publish("amd64", "3.4.16");
    let witness = machine.at("ran");
    machine
        .script(&format!("www/{TALOS}/talosctl-linux-amd64"), &format!("touch '{}'; echo v1.12.6", witness.display()));
    let failure = machine.failure();
    assert!(failure.starts_with("downloading talosctl: ") && failure.contains("but its makers publish"), "{failure}");
    assert!(!witness.exists());
    assert_eq!(machine.cached(), 0);
}

#[test]
fn a_download_without_a_checksum_is_refused() {
    let machine = Machine::new();
    machine.publish("amd64", "3.4.16");
    machine.shell(&format!("www/{TALOS}"), "sha256sum talosctl-darwin-amd64 > sha256sum.txt");
    assert!(machine.failure().ends_with("sha256sum.txt does not list talosctl-linux-amd64"));
    machine.shell(&format!("www/{TALOS}"), "rm sha256sum.txt");
    assert!(machine.failure().contains("sha256sum.txt: curl failed"));
    assert_eq!(machine.cached(), 0);
}

#[test]
fn a_platform_without_releases_is_told_what_to_do() {
    let mut machine = Machine::new();
    machine.installer.releases.platform = ("macos", "aarch64");
    assert!(machine.failure().ends_with("put talosctl 1.12.6 or micromamba on PATH"));
}

#[test]
fn the_cache_follows_xdg_and_falls_back_to_home() {
    let dir = |xdg: Option<&str>| cache::dir(xdg.map(OsString::from), Some("/home/a".into())).unwrap();
    assert_eq!(dir(Some("/cache")), Path::new("/cache/ichor"));
    for unusable in [None, Some(""), Some("relative")] {
        assert_eq!(dir(unusable), Path::new("/home/a/.cache/ichor"));
    }
}
