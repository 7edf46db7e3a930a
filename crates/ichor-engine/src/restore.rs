//! The driver for a restore. `ichor_plan::restore` says which step is next.

mod objects;
mod workers;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use futures::{StreamExt, future, try_join};
use ichor_api::TalosMachine;
use ichor_api::machine::Identity;
use ichor_plan::Inputs;
use ichor_plan::restore::{Etcd, Progress, Step, View};
use talos_client::{Bootstrap, Node, Partition, Reset, Stage};
use talos_config::SecretsBundle;
use tokio::time::timeout;

pub use self::objects::objects_in;
use crate::backup::{read_file, unseal};
use crate::kubernetes::{admin, client_through};
use crate::talos::read;
use crate::{Access, describe};

/// Without quorum, etcd does not answer at all.
const PATIENCE: Duration = Duration::from_secs(5);

/// A restore's control planes and its snapshot. Its errors hold no secret, and trying again may help with each.
pub struct Restorer<'a> {
    /// The cluster's keys.
    pub keys: &'a SecretsBundle,
    /// The control planes, by address.
    pub members: &'a BTreeMap<String, Identity>,
    /// A backup that has been verified.
    pub backup: &'a Path,
    /// The machines that were blank, with the statuses that provisioning them has left.
    pub newcomers: &'a [TalosMachine],
}

impl Restorer<'_> {
    /// What each control plane shows.
    pub async fn views(&self) -> BTreeMap<String, Result<View, String>> {
        future::join_all(self.members.keys().map(async |address| (address.clone(), self.view(address).await)))
            .await
            .into_iter()
            .collect()
    }

    async fn view(&self, address: &str) -> Result<View, String> {
        let node = self.connect(address).await?;
        let (boot_id, status, services) = try_join!(node.boot_id(), node.status(), node.services()).map_err(words)?;
        if !matches!(status.stage, Stage::Booting | Stage::Running) {
            return Err("it is installing or going down".into());
        }
        let Some(service) = services.into_iter().find(|service| service.id == "etcd") else {
            return Ok(View { boot_id, etcd: Etcd::Starting });
        };
        // Before etcd prepares, its volume may not be mounted.
        let etcd = match (node.etcd_database().await.map_err(words)?.is_some(), &*service.state) {
            (true, "Running") if service.healthy == Some(true) => Etcd::Healthy,
            (true, _) => Etcd::Unhealthy,
            (false, "Preparing") => Etcd::Empty,
            (false, "Failed" | "Finished") => Etcd::Stopped,
            (false, _) => Etcd::Starting,
        };
        Ok(View { boot_id, etcd })
    }

    /// Takes a step, and records what came of it. What a person should know goes into `notes`, even if it then fails.
    pub async fn perform(&self, step: &Step, progress: &mut Progress, notes: &mut Vec<String>) -> Result<(), String> {
        match step {
            Step::Wipe(due) => {
                let nodes =
                    future::try_join_all(due.iter().map(|(address, boot_id)| self.in_boot(address, boot_id))).await?;
                let wipes =
                    future::join_all(nodes.iter().map(|node| node.reset(Reset::immediate(Partition::Ephemeral))));
                wipes.await.into_iter().collect::<Result<(), _>>().map_err(words)?;
            }
            Step::Upload(address, boot_id) => self.upload(&self.in_boot(address, boot_id).await?).await?,
            Step::Bootstrap(address, boot_id) => {
                let answer = self.in_boot(address, boot_id).await?.bootstrap_from_snapshot().await.map_err(words)?;
                if answer == Bootstrap::AlreadyDone {
                    progress.note_data();
                    return Ok(());
                }
            }
            Step::Hold(address) => {
                let client = self.api_server(address).await?;
                objects::hold(&client, self.keys, self.newcomers, notes).await.map_err(words)?;
            }
            Step::RefreshWorkers => {
                let first = self.members.keys().next().ok_or("there is no control plane")?;
                let (client, node) = (self.api_server(first).await?, self.connect(first).await?);
                notes.extend(workers::refresh(&client, &node, self.keys).await?);
            }
            Step::Wait(_) | Step::Fail(_) | Step::Done => {}
        }
        progress.confirm(step);
        Ok(())
    }

    async fn upload(&self, node: &Node) -> Result<(), String> {
        let (_, snapshot) = unseal(read_file(self.backup).await.map_err(words)?, self.keys).await.map_err(words)?;
        // The node cannot be told of an error, and would take the stream's end for the file's.
        let (failed, mut failure) = tokio::sync::mpsc::unbounded_channel();
        let pieces =
            snapshot.scan((), move |(), piece| future::ready(piece.map_err(|error| drop(failed.send(error))).ok()));
        let sent = node.upload_snapshot(pieces).await;
        failure
            .try_recv()
            .map_or_else(|_| sent.map_err(words), |error| Err(format!("{}: {}", self.backup.display(), words(error))))
    }

    async fn api_server(&self, address: &str) -> Result<kube::Client, String> {
        let client = client_through(&self.connect(address).await?, address).await?;
        admin::is_ready(&client).await.map(|_| client)
    }

    async fn in_boot(&self, address: &str, boot_id: &str) -> Result<Node, String> {
        let node = self.connect(address).await?;
        (node.boot_id().await.map_err(words)? == boot_id)
            .then_some(node)
            .ok_or_else(|| format!("{address} has rebooted"))
    }

    async fn connect(&self, address: &str) -> Result<Node, String> {
        let node = connect(address, self.keys).await?;
        let found = read::identity(&node).await.map_err(words)?;
        let is_expected = self.members.get(address).is_some_and(|it| ichor_plan::is_same_machine(it, &found));
        is_expected.then_some(node).ok_or_else(|| format!("another machine answers at {address}: {found}"))
    }
}

/// The addresses that these machines know control planes by: from etcd while that answers, and from discovery.
pub async fn known_control_planes(keys: &SecretsBundle, addresses: &[&String]) -> BTreeSet<String> {
    let ask = async |address: &&String| {
        let node = connect(address, keys).await.ok()?;
        let (etcd, discovered) = tokio::join!(timeout(PATIENCE, node.etcd_members()), node.members());
        let etcd = etcd.into_iter().flatten().flatten().map(|member| member.addresses);
        let discovered =
            discovered.into_iter().flatten().filter(|it| it.is_control_plane).map(|member| member.addresses);
        Some(etcd.chain(discovered).flatten().map(|address| address.to_string()).collect::<Vec<_>>())
    };
    future::join_all(addresses.iter().map(ask)).await.into_iter().flatten().flatten().collect()
}

/// The cluster's objects, if this control plane's own API server has them.
pub async fn own_objects(keys: &SecretsBundle, address: &str) -> Option<Inputs> {
    let find = async {
        objects_in(&client_through(&connect(address, keys).await.ok()?, address).await.ok()?, keys).await.ok()?
    };
    timeout(PATIENCE * 2, find).await.ok()?
}

async fn connect(address: &str, keys: &SecretsBundle) -> Result<Node, String> {
    Node::connect(address, &Access::from(keys).credentials().map_err(words)?).await.map_err(words)
}

fn words(error: impl std::error::Error + 'static) -> String {
    describe(&error)
}
