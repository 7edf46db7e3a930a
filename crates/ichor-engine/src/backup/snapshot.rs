//! Getting etcd's data off a control plane.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use ichor_plan::backup::{Checksum, sources};
use ichor_plan::restore::cluster_name;
use jiff::Timestamp;
use talos_client::{Chunks, Node};
use talos_config::{Component, Config, SecretsBundle};

use super::{BackupError, Manifest, Pieces, format};
use crate::Access;
use crate::talos::etcd;

/// A snapshot that has begun to arrive.
pub struct Snapshot {
    /// What is known of it. The objects are for the caller to add.
    pub manifest: Manifest,
    pieces: Pieces,
}

impl Snapshot {
    /// From the fittest of these control planes, which are given by name and address.
    pub async fn of_healthiest(
        bundle: &SecretsBundle,
        members: &BTreeMap<String, String>,
    ) -> Result<Self, BackupError> {
        let access = Access::from(bundle);
        let views = etcd::survey(&access, members.clone()).await;
        let none = || {
            let names = Vec::from_iter(members.keys().map(String::as_str)).join(", ");
            BackupError::NoSource(format!(
                "no healthy member of etcd answers to this bundle among the control planes: {names}"
            ))
        };
        let (name, address) = sources(&views).first().and_then(|name| members.get_key_value(*name)).ok_or_else(none)?;
        let node = Node::connect(address, &access.credentials()?).await?;
        Ok(Self { manifest: describe(&node, name).await?, pieces: pieces(node.etcd_snapshot().await?) })
    }

    /// From this control plane: a snapshot if its member is healthy, and otherwise the database on its disk.
    pub async fn of_survivor(bundle: &SecretsBundle, address: &str) -> Result<Self, BackupError> {
        match Self::of_healthiest(bundle, &[(address.to_owned(), address.to_owned())].into()).await {
            Err(BackupError::NoSource(_)) => {}
            other => return other,
        }
        let node = Node::connect(address, &Access::from(bundle).credentials()?).await?;
        let manifest = describe(&node, address).await?;
        let database = node
            .etcd_database()
            .await?
            .ok_or_else(|| BackupError::NoSource(format!("{address} has no database of etcd")))?;
        Ok(Self { manifest, pieces: with_hash(pieces(database)) })
    }

    /// The backup's file, encrypted to the bundle's key and to these further age recipients.
    pub fn seal(self, bundle: &SecretsBundle, recipients: &[String]) -> Result<Pieces, BackupError> {
        format::seal(&self.manifest, self.pieces, bundle, recipients)
    }
}

async fn describe(node: &Node, name: &str) -> Result<Manifest, BackupError> {
    let config = Config::parse_lenient(&node.active_config().await?).ok();
    Ok(Manifest {
        cluster: config.as_ref().and_then(cluster_name),
        taken_at: Some(Timestamp::now()),
        member: Some(name.to_owned()),
        talos_version: Some(node.version().await?),
        kubernetes_version: config.and_then(|config| Some(config.image(Component::ApiServer)?.version()?.to_string())),
        objects: None,
    })
}

fn pieces(chunks: Chunks) -> Pieces {
    chunks.map_err(BackupError::from).boxed()
}

/// A database and then its hash are a snapshot.
fn with_hash(database: Pieces) -> Pieces {
    let pieces = stream::try_unfold(Some((database, Checksum::default())), |state| async {
        let Some((mut database, mut checksum)) = state else { return Ok(None) };
        let Some(piece) = database.try_next().await? else { return Ok(Some((checksum.into_hash().to_vec(), None))) };
        checksum.feed(&piece);
        Ok(Some((piece, Some((database, checksum)))))
    });
    pieces.boxed()
}
