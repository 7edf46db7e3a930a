//! Moving etcd's data off a control plane and onto one.

use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use talos_proto::common::Data;
use talos_proto::machine::{BootstrapRequest, ReadRequest};
use tokio::time::timeout;
use tonic::{Code, Response, Status, Streaming};

use crate::error::{Cause, Error};
use crate::{Bootstrap, Node};

const DATABASE: &str = "/var/lib/etcd/member/snap/db";
/// A whole transfer may take any time, but no part of it this long.
const STALL: Duration = Duration::from_secs(120);

/// The bytes of a file, in the pieces in which they come.
pub type Chunks = BoxStream<'static, Result<Vec<u8>, Error>>;

impl Node {
    /// A snapshot of this control plane's own member: its database, and then the SHA-256 of that.
    ///
    /// Talos ends the stream without an error if etcd fails in the middle, so check that hash.
    pub async fn etcd_snapshot(&self) -> Result<Chunks, Error> {
        self.download("taking a snapshot of etcd on", self.connection.machine().etcd_snapshot(())).await
    }

    /// etcd's database file as it is on disk, which can be had without quorum. `None` if there is none.
    pub async fn etcd_database(&self) -> Result<Option<Chunks>, Error> {
        let mut client = self.connection.machine();
        let opened =
            self.download("reading etcd's database on", client.read(ReadRequest { path: DATABASE.into() })).await;
        let mut chunks = opened.unwrap_or_else(|error| stream::iter([Err(error)]).boxed());
        // The refusal can come in place of the headers, or after them.
        match chunks.next().await.transpose() {
            Err(error) if error.code() == Some(Code::NotFound) => Ok(None),
            first => Ok(Some(stream::iter(first?.map(Ok)).chain(chunks).boxed())),
        }
    }

    async fn download(
        &self,
        operation: &'static str,
        call: impl Future<Output = Result<Response<Streaming<Data>>, Status>>,
    ) -> Result<Chunks, Error> {
        let connection = self.connection.clone();
        let reply = connection.change(operation, async { Ok(call.await?.into_inner()) }).await?;
        let chunks = stream::try_unfold(reply, async |mut reply| {
            let chunk = timeout(STALL, reply.message()).await.map_err(|_| Cause::Stalled(STALL))??;
            Ok(chunk.map(|chunk| (chunk.bytes, reply)))
        });
        Ok(chunks.map(move |chunk| chunk.map_err(|cause| connection.error(operation, cause))).boxed())
    }

    /// Stores a snapshot on this control plane, in place of any earlier one. The node checks nothing.
    pub async fn upload_snapshot(&self, chunks: impl Stream<Item = Vec<u8>> + Send + 'static) -> Result<(), Error> {
        let (progress, mut moved) = tokio::sync::watch::channel(());
        let chunks = chunks.map(move |bytes| {
            progress.send_replace(());
            Data { metadata: None, bytes }
        });
        let stall = async {
            while let Ok(sent) = timeout(STALL, moved.changed()).await {
                if sent.is_err() {
                    return tokio::time::sleep(STALL).await;
                }
            }
        };
        let mut client = self.connection.machine();
        let uploaded = tokio::select! {
            reply = client.etcd_recover(chunks) => reply.map(drop).map_err(Cause::from),
            () = stall => Err(Cause::Stalled(STALL)),
        };
        uploaded.map_err(|cause| self.connection.error("sending a snapshot of etcd to", cause))
    }

    /// As [`Self::bootstrap`], from the snapshot that was uploaded. A bad one shows only later, in etcd's service.
    pub async fn bootstrap_from_snapshot(&self) -> Result<Bootstrap, Error> {
        self.found_etcd(BootstrapRequest { recover_etcd: true, recover_skip_hash_check: false }).await
    }

    /// Gives the free space in this member's database back to the disk. The member answers nobody meanwhile.
    pub async fn defragment_etcd(&self) -> Result<(), Error> {
        let call = async { Ok(self.connection.machine().etcd_defragment(()).await?) };
        self.connection.transfer("defragmenting etcd on", call).await.map(drop)
    }
}
