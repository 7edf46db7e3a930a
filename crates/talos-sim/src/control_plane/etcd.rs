//! A cluster's real etcd, and what etcdctl does to it.

use std::net::SocketAddrV4;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::process::Command;

use super::{POLL, api_server_address, folder, supervise, words};
use crate::Error;
use crate::error::chain;
use crate::host::Host;
use crate::model::{Authority, ClusterId};
use crate::pki::Request;
use crate::process::write_private;

#[derive(Clone)]
pub(crate) struct Etcd {
    host: Arc<Host>,
    dir: PathBuf,
    pub(super) client: SocketAddrV4,
    peer: SocketAddrV4,
}

impl Etcd {
    pub(crate) fn of(host: &Arc<Host>, cluster: ClusterId) -> Self {
        let api_server = api_server_address(host, cluster);
        let [client, peer] = [1, 2].map(|offset| SocketAddrV4::new(*api_server.ip(), api_server.port() + offset));
        Self { host: host.clone(), dir: folder(host, cluster), client, peer }
    }

    pub(super) fn write_files(&self, ca: &Authority) -> Result<(), Error> {
        let own = Request::server("etcd", &[self.client.ip().to_string()]).also_client().signed_by(ca)?;
        let files = [("etcd-ca.crt", &ca.certificate), ("etcd.crt", &own.certificate), ("etcd.key", &own.key)];
        files.into_iter().try_for_each(|(name, contents)| write_private(&self.dir.join(name), contents))
    }

    pub(super) async fn run(self, snapshot: Option<PathBuf>) {
        let Self { client, peer, .. } = self;
        let member = format!(
            "--data-dir=etcd --initial-advertise-peer-urls=http://{peer} --initial-cluster=default=http://{peer}"
        );
        // The model has checked the hash, if it was to be checked.
        if let Some(snapshot) = snapshot
            && let Err(why) =
                self.control(&format!("snapshot restore --skip-hash-check {member}"), Some(&snapshot)).await
        {
            return tracing::error!("recovering etcd: {why}");
        }
        let arguments = words(&format!(
            "{member} --unsafe-no-fsync --logger=zap --heartbeat-interval=50 --election-timeout=250
             --listen-client-urls=https://{client} --advertise-client-urls=https://{client}
             --listen-peer-urls=http://{peer}
             --cert-file=etcd.crt --key-file=etcd.key --trusted-ca-file=etcd-ca.crt --client-cert-auth"
        ));
        supervise(&self.host, &self.dir, "etcd", arguments).await;
    }

    pub(super) async fn wait_until_it_listens(&self) {
        while tokio::net::TcpStream::connect(self.client).await.is_err() {
            tokio::time::sleep(POLL).await;
        }
    }

    pub(crate) async fn save(&self, path: &Path) -> Result<(), String> {
        self.wait_until_it_listens().await;
        self.control("snapshot save", Some(path)).await
    }

    pub(crate) async fn defragment(&self) -> Result<(), String> {
        self.control("defrag", None).await
    }

    async fn control(&self, arguments: &str, file: Option<&Path>) -> Result<(), String> {
        let (mut command, log) = (Command::new("etcdctl"), self.dir.join("etcdctl.log"));
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).current_dir(&self.dir);
        command.args(words(
            "--cacert=etcd-ca.crt --cert=etcd.crt --key=etcd.key --dial-timeout=30s --command-timeout=10m",
        ));
        command.arg(format!("--endpoints=https://{}", self.client)).args(words(arguments));
        command.args(file.map(std::path::absolute).transpose().map_err(|error| error.to_string())?);
        let mut child = self.host.processes.spawn(&mut command, &log).map_err(|error| chain(&error))?;
        match child.wait().await {
            Ok(status) if status.success() => Ok(()),
            _ => Err(format!("etcdctl failed; see {}", log.display())),
        }
    }
}
