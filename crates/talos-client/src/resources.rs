//! Reading a node's resources.

use std::marker::PhantomData;

use prost::Message;
use talos_proto::cosi::{GetRequest, ListRequest, Resource, WatchRequest, WatchResponse};
use talos_proto::resource as spec;
use tonic::{Code, Streaming};

use crate::connection::{Connection, MAX_MESSAGE};
use crate::error::Cause;

/// A type of resource whose spec is an `S`.
pub(crate) struct Kind<S> {
    namespace: &'static str,
    name: &'static str,
    spec: PhantomData<fn() -> S>,
}

const fn kind<S>(namespace: &'static str, name: &'static str) -> Kind<S> {
    Kind { namespace, name, spec: PhantomData }
}

pub(crate) const ADDRESSES: Kind<spec::AddressStatusSpec> = kind("network", "AddressStatuses.net.talos.dev");
pub(crate) const CONFIGS: Kind<spec::MachineConfigSpec> = kind("config", "MachineConfigs.config.talos.dev");
pub(crate) const DISKS: Kind<spec::DiskSpec> = kind("runtime", "Disks.block.talos.dev");
pub(crate) const EXTENSIONS: Kind<spec::ExtensionStatusSpec> = kind("runtime", "ExtensionStatuses.runtime.talos.dev");
pub(crate) const HARDWARE: Kind<spec::SystemInformationSpec> =
    kind("hardware", "SystemInformations.hardware.talos.dev");
/// From Talos 1.14.
pub(crate) const INSTALLS: Kind<spec::UnattendedInstallStatusSpec> =
    kind("runtime", "UnattendedInstallStatuses.runtime.talos.dev");
pub(crate) const LINKS: Kind<spec::LinkStatusSpec> = kind("network", "LinkStatuses.net.talos.dev");
pub(crate) const MANIFESTS: Kind<spec::ManifestSpec> = kind("controlplane", "Manifests.kubernetes.talos.dev");
pub(crate) const MEMBERS: Kind<spec::MemberSpec> = kind("cluster", "Members.cluster.talos.dev");
pub(crate) const NODE_NAMES: Kind<spec::NodenameSpec> = kind("k8s", "Nodenames.kubernetes.talos.dev");
pub(crate) const PLATFORMS: Kind<spec::PlatformMetadataSpec> = kind("runtime", "PlatformMetadatas.talos.dev");
pub(crate) const SECURITY: Kind<spec::SecurityStateSpec> = kind("runtime", "SecurityStates.talos.dev");
pub(crate) const SERVICES: Kind<spec::ServiceSpec> = kind("runtime", "Services.v1alpha1.talos.dev");
pub(crate) const STATUSES: Kind<spec::MachineStatusSpec> = kind("runtime", "MachineStatuses.runtime.talos.dev");
pub(crate) const SYSTEM_DISKS: Kind<spec::SystemDiskSpec> = kind("runtime", "SystemDisks.block.talos.dev");
pub(crate) const VOLUMES: Kind<spec::DiscoveredVolumeSpec> = kind("runtime", "DiscoveredVolumes.block.talos.dev");
pub(crate) const VERSIONS: Kind<spec::VersionSpec> = kind("runtime", "Versions.runtime.talos.dev");

impl<S: Message + Default> Kind<S> {
    pub(crate) async fn get(&self, connection: &Connection, id: &str) -> Result<Option<S>, Cause> {
        let request = GetRequest { namespace: self.namespace.into(), r#type: self.name.into(), id: id.into() };
        match connection.state().get(request).await {
            Ok(reply) => Ok(Some(decode(reply.into_inner().resource)?.1)),
            Err(status) if status.code() == Code::NotFound => Ok(None),
            Err(status) => Err(status.into()),
        }
    }

    /// Every resource of the kind, in the order of their ids.
    pub(crate) async fn list(&self, connection: &Connection) -> Result<Vec<(String, S)>, Cause> {
        let request = ListRequest { namespace: self.namespace.into(), r#type: self.name.into(), options: None };
        let mut replies = connection.state().list(request).await?.into_inner();
        let mut resources = Vec::new();
        let mut size = 0;
        while let Some(reply) = replies.message().await? {
            // Anyone can pose as a machine in maintenance mode, and list for ever.
            size += reply.encoded_len() + size_of::<(String, S)>();
            if size > MAX_MESSAGE {
                return Err(Cause::Malformed("is larger than 32 MiB"));
            }
            resources.push(decode(reply.resource)?);
        }
        resources.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(resources)
    }

    /// Returns once the node has put the watch in place.
    pub(crate) async fn watch(&self, connection: &Connection) -> Result<Streaming<WatchResponse>, Cause> {
        let request = WatchRequest {
            namespace: self.namespace.into(),
            r#type: self.name.into(),
            id: None,
            options: Some(Default::default()),
            api_version: 1,
        };
        let mut replies = connection.state().watch(request).await?.into_inner();
        replies.message().await?.ok_or(Cause::Malformed("ended before the watch began"))?;
        Ok(replies)
    }
}

/// For a kind that only newer releases have: the others deny the permission to read it.
pub(crate) fn if_supported<T>(result: Result<T, Cause>) -> Result<Option<T>, Cause> {
    match result {
        Err(Cause::Answer(answer)) if answer.is_unsupported_resource() => Ok(None),
        other => other.map(Some),
    }
}

fn decode<S: Message + Default>(resource: Option<Resource>) -> Result<(String, S), Cause> {
    let Some(Resource { metadata: Some(metadata), spec: Some(spec) }) = resource else {
        return Err(Cause::Malformed("holds no resource"));
    };
    let spec = S::decode(&*spec.proto_spec).map_err(|_| Cause::Malformed("holds a resource that does not decode"))?;
    Ok((metadata.id, spec))
}
