//! The image that a node runs, and those that it pulls.

use std::collections::HashMap;
use std::time::Duration;

use futures::try_join;
use talos_proto::common::{ContainerDriver, ContainerdInstance, ContainerdNamespace};
use talos_proto::machine::pull_response::Response;
use talos_proto::machine::{ImagePullRequest, PullRequest};
use tokio::time::{Instant, timeout_at};

use crate::error::{Cause, Error};
use crate::reader::predates;
use crate::resources::{EXTENSIONS, SECURITY};
use crate::{Node, Reader};

/// Talos retries an unreachable registry for far longer, in silence.
const STALL: Duration = Duration::from_secs(90);

/// Where a node keeps an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageStore {
    /// For what Talos runs itself: the installer, the kubelet and etcd.
    System,
    /// For pods, static ones included.
    Kubernetes,
}

impl ImageStore {
    /// Both stores belong to the daemon that keeps its images on disk.
    pub(crate) fn instance(self) -> ContainerdInstance {
        let namespace = match self {
            Self::System => ContainerdNamespace::NsSystem,
            Self::Kubernetes => ContainerdNamespace::NsCri,
        };
        ContainerdInstance { driver: ContainerDriver::Cri.into(), namespace: namespace.into() }
    }
}

/// What, besides its version, sets the running Talos apart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Build {
    /// The id of its schematic, if an image factory built it.
    pub schematic: Option<String>,
    /// The names of its system extensions, sorted.
    pub extensions: Vec<String>,
    /// Whether it booted with Secure Boot.
    pub secure_boot: bool,
}

impl Reader {
    /// How the running Talos was built. An upgrade with another kind of image silently changes this.
    pub async fn build(&self) -> Result<Build, Error> {
        let connection = &self.connection;
        let read = async {
            let (extensions, security) =
                try_join!(EXTENSIONS.list(connection), SECURITY.get(connection, "securitystate"))?;
            Ok((extensions, security.ok_or(Cause::Absent("security state"))?))
        };
        let (extensions, security) = connection.read("reading the build of", read).await?;
        let mut build = Build { secure_boot: security.secure_boot, ..Build::default() };
        for extension in extensions.into_iter().filter_map(|(_, status)| status.metadata) {
            match extension.name.as_str() {
                "schematic" => build.schematic = Some(extension.version),
                "modules.dep" => {}
                _ => build.extensions.push(extension.name),
            }
        }
        build.extensions.sort();
        Ok(build)
    }
}

impl Node {
    /// Has the node pull an image through its own mirrors and credentials, unless it has it already.
    ///
    /// Returns the name for [`run_installer`](Self::run_installer): from Talos 1.13 one pinned to a digest, and before
    /// that `image`. From 1.13 it also gives up after 90 s without progress. See [`Error::is_image_missing`].
    pub async fn pull(&self, image: &str, store: ImageStore) -> Result<String, Error> {
        let call = async {
            let version = self.version().await.map_err(|error| Cause::Preparing(Box::new(error)))?;
            if !predates(&version, 13) {
                return self.pull_with_progress(image, store).await;
            }
            let request = ImagePullRequest { namespace: store.instance().namespace, reference: image.into() };
            self.connection.machine().image_pull(request).await?;
            Ok(image.to_owned())
        };
        self.connection.transfer(&format!("pulling {image} on"), call).await
    }

    async fn pull_with_progress(&self, image: &str, store: ImageStore) -> Result<String, Cause> {
        let request = PullRequest { containerd: Some(store.instance()), image_ref: image.into() };
        let (mut patience, stalled) = (Instant::now() + STALL, |_| Cause::Stalled(STALL));
        let mut replies =
            timeout_at(patience, self.connection.images().pull(request)).await.map_err(stalled)??.into_inner();
        let mut layers = HashMap::new();
        while let Some(reply) = timeout_at(patience, replies.message()).await.map_err(stalled)?? {
            match reply.response {
                Some(Response::Name(name)) => return Ok(name),
                // The node also reports on layers that stand still.
                Some(Response::PullProgress(layer)) => {
                    let has_moved = layers.insert(layer.layer_id, layer.progress) != Some(layer.progress);
                    if has_moved {
                        patience = Instant::now() + STALL;
                    }
                }
                None => {}
            }
        }
        Err(Cause::Malformed("ended without the image's name"))
    }
}
