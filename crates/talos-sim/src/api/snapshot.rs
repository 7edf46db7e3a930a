//! The calls that move the real etcd's data.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures::stream::{self, StreamExt, TryStreamExt};
use prost::Message;
use sha2::{Digest, Sha256};
use talos_proto::{common, machine};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt, BufReader};
use tonic::{Status, Streaming};

use super::{Call, Replies, decode, reply};
use crate::control_plane::etcd::Etcd;
use crate::model::{ClusterId, Upload, World};
use crate::pki;

pub(super) const DATABASE: &str = "/var/lib/etcd/member/snap/db";
/// As Talos cuts its streams.
const CHUNK: usize = 32 << 10;
const HASH: u64 = 32;

pub(super) fn snapshot(call: &Call, _: &Bytes) -> Result<Replies, Status> {
    let (cluster, substitute) = call.change(World::snapshot_source)?;
    Ok(match substitute {
        Some(path) => {
            stream::once(File::open(path)).map_err(Status::from).map_ok(|it| chunks(it, u64::MAX)).try_flatten().boxed()
        }
        None => save(call, cluster, 0),
    })
}

/// The real etcd goes on writing to its file, so the copy is taken as a snapshot, and sent without the hash.
pub(super) fn database(call: &Call) -> Result<Replies, Status> {
    let cluster = call.read(|world, _, _| Ok(world.database_on(call.machine)))?;
    Ok(save(
        call,
        cluster.ok_or_else(|| Status::not_found(format!("stat {DATABASE}: no such file or directory")))?,
        HASH,
    ))
}

fn save(call: &Call, cluster: ClusterId, left_off: u64) -> Replies {
    let (etcd, path) = (Etcd::of(&call.host, cluster), scratch_file(call));
    let open = async move {
        etcd.save(&path).await.map_err(|why| Status::unknown(format!("failed reading etcd snapshot: {why}")))?;
        let file = File::open(&path).await?;
        tokio::fs::remove_file(&path).await?;
        let length = file.metadata().await?.len().saturating_sub(left_off);
        Ok::<_, Status>(chunks(file, length))
    };
    stream::once(open).try_flatten().boxed()
}

fn scratch_file(call: &Call) -> PathBuf {
    call.host.options.dir.join(format!("snapshot-{:x}", pki::random()))
}

fn chunks(file: File, length: u64) -> Replies {
    let reader = BufReader::with_capacity(32 * CHUNK, file).take(length);
    let chunks = stream::try_unfold(reader, async |mut reader| {
        let mut bytes = Vec::with_capacity(CHUNK);
        let is_over = reader.read_buf(&mut bytes).await? == 0;
        Ok((!is_over).then(|| (common::Data { metadata: None, bytes }.encode_to_vec(), reader)))
    });
    chunks.boxed()
}

pub(super) fn defragment(call: &Call, _: &Bytes) -> Result<Replies, Status> {
    let etcd = Etcd::of(&call.host, call.change(World::defragment)?);
    let done = async move {
        etcd.defragment().await.map_err(|why| Status::unknown(format!("failed to defragment etcd: {why}")))?;
        Ok(machine::EtcdChange { metadata: None }.encode_to_vec())
    };
    Ok(stream::once(done).boxed())
}

/// Spools a client's stream to a file. Its path then stands for the request's body, which lets it be routed as any other.
pub(super) async fn spool(call: &Call, mut messages: Streaming<Bytes>) -> Result<Bytes, Status> {
    let path = scratch_file(call);
    let write = async {
        let mut file = File::create(&path).await?;
        while let Some(message) = messages.message().await? {
            file.write_all(&decode::<common::Data>(&message)?.bytes).await?;
        }
        Ok::<_, Status>(file.flush().await?)
    };
    write.await.inspect_err(|_| drop(std::fs::remove_file(&path)))?;
    Ok(path.into_os_string().into_encoded_bytes().into())
}

pub(super) fn recover(call: &Call, spooled: &Bytes) -> Result<Replies, Status> {
    call.read(|world, _, _| Ok(world.check_can_recover(call.machine)?))?;
    let (call, path) = (call.clone(), PathBuf::from(String::from_utf8_lossy(spooled).into_owned()));
    // A task, so that the file is stored even if the reply is held or dropped.
    let stored = tokio::spawn(async move {
        let upload = examine(&path).await?;
        call.change(|world, id| world.store_upload(id, upload))?;
        Ok::<_, Status>(reply(&machine::EtcdChange { metadata: None }))
    });
    Ok(stream::once(async { stored.await.map_err(|error| Status::internal(error.to_string()))? }).try_flatten().boxed())
}

async fn examine(path: &Path) -> std::io::Result<Upload> {
    let mut file = File::open(path).await?;
    let mut start = [0; 20];
    let is_database = file.read_exact(&mut start).await.is_ok() && start[16..] == 0xED0C_DAED_u32.to_le_bytes();
    file.rewind().await?;

    let length = file.metadata().await?.len();
    let (mut body, mut hasher, mut buffer) = (file.take(length.saturating_sub(HASH)), Sha256::new(), vec![]);
    while (&mut body).take(1 << 20).read_to_end(&mut buffer).await? > 0 {
        hasher.update(std::mem::take(&mut buffer));
    }
    body.into_inner().read_to_end(&mut buffer).await?;
    Ok(Upload { path: path.to_owned(), is_database, has_its_hash: hasher.finalize()[..] == buffer })
}
