//! The calls that pull images and upgrade a machine, and the log that tells of them.

use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, StreamExt};
use prost::Message;
use talos_proto::common::{ContainerDriver, ContainerdInstance, ContainerdNamespace};
use talos_proto::machine::{self, installer_progress, pull_response};
use tonic::Status;

use super::{Call, Replies, decode, reply};
use crate::model::{ImageStore, World};

const POLL: Duration = Duration::from_millis(20);

pub(super) fn legacy(call: &Call, body: &Bytes) -> Result<Replies, Status> {
    let request = decode(body)?;
    let actor_id = call.change(|world, id| world.upgrade(id, &request))?;
    Ok(reply(&machine::Upgrade { metadata: None, ack: "Upgrade request received".into(), actor_id }))
}

pub(super) fn rollback(call: &Call, _: &Bytes) -> Result<Replies, Status> {
    call.change(World::rollback)?;
    Ok(reply(&machine::Rollback::default()))
}

pub(super) fn legacy_pull(call: &Call, body: &Bytes) -> Result<Replies, Status> {
    let machine::ImagePullRequest { namespace, reference } = decode(body)?;
    let store = store(Some(ContainerdInstance { driver: ContainerDriver::Cri.into(), namespace }))?;
    call.change(|world, id| world.pull(id, store, &reference))?;
    Ok(reply(&machine::ImagePull::default()))
}

pub(super) fn pull(call: &Call, body: &Bytes) -> Result<Replies, Status> {
    let request: machine::PullRequest = decode(body)?;
    let store = store(request.containerd)?;
    let name = call.change(|world, id| world.pull(id, store, &request.image_ref))?;
    let progress = Some(machine::LayerProgress { status: 0, offset: 1 << 20, total: 1 << 20 });
    let layer = machine::PullProgress { layer_id: "0123456789ab".into(), progress };
    let items = [pull_response::Response::PullProgress(layer), pull_response::Response::Name(name)];
    Ok(stream::iter(items.map(|item| Ok(machine::PullResponse { response: Some(item) }.encode_to_vec()))).boxed())
}

/// The installer belongs to the machine and not to this stream, so it runs on without its caller.
pub(super) fn lifecycle(call: &Call, body: &Bytes) -> Result<Replies, Status> {
    use installer_progress::Response::{ExitCode, Message};

    let request: machine::InstallerRequest = decode(body)?;
    let (store, name) = (store(request.containerd)?, request.source.unwrap_or_default().image_name);
    let run = call.change(|world, id| world.run_installer(id, store, &name))?;
    let item = |response| {
        let progress = Some(machine::InstallerProgress { response: Some(response) });
        machine::InstallerResponse { progress }
    };
    let call = call.clone();
    let end = async move {
        loop {
            match call.read(|_, _, boot| Ok(boot.runs.get(run).and_then(|run| run.end.clone()))) {
                Ok(Some((words, code))) => {
                    return reply(&item(Message(words + "\n"))).chain(reply(&item(ExitCode(code)))).boxed();
                }
                Ok(None) => tokio::time::sleep(POLL).await,
                Err(status) => return stream::iter([Err(status)]).boxed(),
            }
        }
    };
    Ok(reply(&item(Message("running pre-flight checks\n".into()))).chain(stream::once(end).flatten()).boxed())
}

fn store(instance: Option<ContainerdInstance>) -> Result<ImageStore, Status> {
    let instance = instance.unwrap_or_default();
    match (instance.driver(), instance.namespace()) {
        (_, ContainerdNamespace::NsUnknown) => Err(Status::invalid_argument("invalid containerd namespace NS_UNKNOWN")),
        (ContainerDriver::Containerd, ContainerdNamespace::NsCri) => {
            Err(Status::invalid_argument("cannot use CRI namespace with containerd driver"))
        }
        (ContainerDriver::Containerd, ContainerdNamespace::NsSystem) => Ok(ImageStore::Memory),
        (ContainerDriver::Cri, ContainerdNamespace::NsSystem) => Ok(ImageStore::System),
        (ContainerDriver::Cri, ContainerdNamespace::NsCri) => Ok(ImageStore::Kubernetes),
    }
}
