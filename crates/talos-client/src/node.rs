//! A configured node of our own cluster.

use std::net::{IpAddr, SocketAddr};
use std::ops::Deref;
use std::time::{Duration, SystemTime};

use futures::Stream;
use talos_proto::common::Data;
use talos_proto::machine::{
    BootstrapRequest, EtcdMemberListRequest, EtcdRemoveMemberByIdRequest, ReadRequest, RebootRequest, ServiceInfo,
    ServiceRestartRequest, ShutdownRequest, reboot_request,
};
use tonic::{Code, Response, Streaming};

use crate::address::Address;
use crate::connection::{Connection, MAX_MESSAGE, sole};
use crate::error::{Cause, Error, printable};
use crate::resources::{CONFIGS, INSTALLS, NODE_NAMES, if_supported};
use crate::{Applied, ApplyMode, Credentials, DryRun, Reader, Reset, apply, changes, kubeconfig};
use talos_proto::resource::UnattendedInstallPhase;

/// One connection to a configured node, verified in both directions.
///
/// Any node of the cluster passes that check, so compare the [identity](Reader::identity) before you change it.
#[derive(Clone, Debug)]
pub struct Node {
    reader: Reader,
}

/// One of Talos's own services.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Service {
    /// Such as `etcd` or `kubelet`.
    pub id: String,
    /// Such as `Preparing`, `Running` or `Failed`.
    pub state: String,
    /// `None` if it has no health check, or the check has not run yet.
    pub healthy: Option<bool>,
    /// When it last changed state, by the node's clock. A restart moves this, and a health check does not.
    ///
    /// `None` once health checks have pushed that change out of the node's short history.
    pub changed: Option<SystemTime>,
}

impl Service {
    fn new(info: ServiceInfo) -> Self {
        let events = info.events.unwrap_or_default().events;
        let change = events.iter().rfind(|event| !event.msg.starts_with("Health check "));
        Self {
            id: info.id,
            state: info.state,
            healthy: info.health.filter(|health| !health.unknown).map(|health| health.healthy),
            changed: change.and_then(|event| event.ts?.try_into().ok()),
        }
    }
}

/// How a node gets from one boot to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RebootMode {
    /// Straight into the next kernel, where the machine allows that.
    #[default]
    Default,
    /// Through the firmware.
    PowerCycle,
}

/// How a control plane's own member of etcd is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EtcdStatus {
    /// The member's id.
    pub member_id: u64,
    /// The id of the member that it takes for the leader, or 0 if it knows of none.
    pub leader: u64,
    /// Whether it is still catching up, and has no vote.
    pub is_learner: bool,
    /// Its alarms and other complaints.
    pub errors: Vec<String>,
}

/// A member of the cluster's etcd, healthy or not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EtcdMember {
    /// Its id, which can use all 64 bits.
    pub id: u64,
    /// Empty until the member has started.
    pub hostname: String,
    /// The addresses at which the other members reach it.
    pub addresses: Vec<IpAddr>,
    /// Whether it is still catching up, and has no vote.
    pub is_learner: bool,
}

/// How a node took the request to bootstrap etcd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bootstrap {
    /// It is starting a new etcd cluster.
    Started,
    /// It has etcd data, and did nothing.
    AlreadyDone,
}

/// How an unattended install is going.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UnattendedInstall {
    /// It waits for its disk, runs, or waits for the reboot that follows it.
    UnderWay,
    /// The installer failed with this message, which can quote the config. Talos tries again from the active config.
    Failed(String),
    /// Talos is installed, and no reboot is due.
    Done,
}

impl Node {
    /// Connects to an IP address or DNS name that the node's certificate lists, at port 50000 unless another is given.
    pub async fn connect(address: &str, credentials: &Credentials) -> Result<Self, Error> {
        Connection::to_member(&Address::parse(address)?, credentials).await.map(Self::over)
    }

    pub(crate) fn over(connection: Connection) -> Self {
        Self { reader: Reader { connection } }
    }

    /// The config in use, secrets included.
    pub async fn active_config(&self) -> Result<String, Error> {
        let read = async { self.config("v1alpha1").await?.ok_or(Cause::Absent("config")) };
        self.connection.read("reading the active config of", read).await
    }

    /// The config for the next boot, if one was applied since the last. `None` means the config it booted with.
    pub async fn persistent_config(&self) -> Result<Option<String>, Error> {
        self.connection.read("reading the persistent config of", self.config("persistent")).await
    }

    async fn config(&self, id: &str) -> Result<Option<String>, Cause> {
        CONFIGS.get(&self.connection, id).await?.map(|config| text(config.yaml)).transpose()
    }

    /// The name of its Kubernetes Node, once it has one. This can differ from its host name.
    pub async fn node_name(&self) -> Result<Option<String>, Error> {
        let name =
            self.connection.read("reading the node name of", NODE_NAMES.get(&self.connection, "nodename")).await?;
        Ok(name.map(|name| name.nodename).filter(|name| !name.is_empty()))
    }

    /// How the install that an `UnattendedInstallConfig` asks for is going. `None` without one, and before Talos 1.14.
    pub async fn unattended_install(&self) -> Result<Option<UnattendedInstall>, Error> {
        let read = async { if_supported(INSTALLS.get(&self.connection, "unattended-install").await) };
        let status = self.connection.read("reading the install status of", read).await?.flatten();
        Ok(status.map(|status| match status.phase() {
            UnattendedInstallPhase::Installed => UnattendedInstall::Done,
            UnattendedInstallPhase::Failed => UnattendedInstall::Failed(printable(&status.error)),
            _ => UnattendedInstall::UnderWay,
        }))
    }

    /// A value that changes at each boot.
    pub async fn boot_id(&self) -> Result<String, Error> {
        let read = async {
            // The resource for this exists only from Talos 1.14.
            match self.file("/proc/sys/kernel/random/boot_id").await?.trim() {
                "" => Err(Cause::Malformed("is empty")),
                id => Ok(id.to_owned()),
            }
        };
        self.connection.read("reading the boot id of", read).await
    }

    /// What its clock says, to a second. Talos's own call for that fails wherever its time server is out of reach.
    pub async fn clock(&self) -> Result<SystemTime, Error> {
        let read = async {
            let (stat, uptime) = (self.file("/proc/stat").await?, self.file("/proc/uptime").await?);
            let booted = stat.lines().find_map(|line| line.strip_prefix("btime ")?.trim().parse::<u64>().ok());
            let up = uptime.split('.').next().and_then(|seconds| seconds.parse::<u64>().ok());
            let since_epoch = booted.zip(up).and_then(|(booted, up)| booted.checked_add(up)).map(Duration::from_secs);
            since_epoch.and_then(|it| SystemTime::UNIX_EPOCH.checked_add(it)).ok_or(Cause::Malformed("tells no time"))
        };
        self.connection.read("reading the clock of", read).await
    }

    async fn file(&self, path: &str) -> Result<String, Cause> {
        text(collect(self.connection.machine().read(ReadRequest { path: path.into() }).await?).await?)
    }

    /// Its services, running or not.
    pub async fn services(&self) -> Result<Vec<Service>, Error> {
        let read = async { sole(self.connection.machine().service_list(()).await?.into_inner().messages) };
        let services = self.connection.read("listing the services of", read).await?.services.into_iter();
        Ok(services.map(Service::new).collect())
    }

    /// Stops a service and starts it again. Talos allows this only for the kubelet and the services of extensions.
    pub async fn restart_service(&self, id: &str) -> Result<(), Error> {
        let call =
            async { Ok(self.connection.machine().service_restart(ServiceRestartRequest { id: id.into() }).await?) };
        self.connection.change(&format!("restarting {id} on"), call).await.map(drop)
    }

    /// Has the node validate a config. This changes nothing, except that it stops the clock of an [`ApplyMode::Try`].
    pub async fn dry_run(&self, config: &str) -> Result<DryRun, Error> {
        apply::dry_run(&self.connection, config).await
    }

    /// Replaces the node's whole config.
    pub async fn apply(&self, config: &str, mode: ApplyMode) -> Result<Applied, Error> {
        apply::apply(&self.connection, config, mode).await
    }

    /// Starts a new etcd cluster on this control plane.
    ///
    /// The node looks only at its own disk, so asking a second control plane that has not joined yet makes a second
    /// cluster. Record which node you chose, and repeat the call on that one only.
    pub async fn bootstrap(&self) -> Result<Bootstrap, Error> {
        self.found_etcd(BootstrapRequest::default()).await
    }

    pub(crate) async fn found_etcd(&self, request: BootstrapRequest) -> Result<Bootstrap, Error> {
        let call = async { Ok(self.connection.machine().bootstrap(request).await?) };
        match self.connection.change("bootstrapping etcd on", call).await {
            Ok(_) => Ok(Bootstrap::Started),
            Err(error) if error.code() == Some(Code::AlreadyExists) => Ok(Bootstrap::AlreadyDone),
            Err(error) => Err(error),
        }
    }

    /// The members of etcd, as this control plane's own member knows them. Without quorum this fails or times out.
    pub async fn etcd_members(&self) -> Result<Vec<EtcdMember>, Error> {
        let request = EtcdMemberListRequest { query_local: true };
        let read = async { sole(self.connection.machine().etcd_member_list(request).await?.into_inner().messages) };
        let members = self.connection.read("listing the etcd members through", read).await?.members.into_iter();
        let address = |url: &String| Some(url.split_once("://")?.1.parse::<SocketAddr>().ok()?.ip());
        let member = |it: talos_proto::machine::EtcdMember| EtcdMember {
            addresses: it.peer_urls.iter().filter_map(address).collect(),
            id: it.id,
            hostname: it.hostname,
            is_learner: it.is_learner,
        };
        Ok(members.map(member).collect())
    }

    /// The state of this control plane's own member of etcd. While that is not running, this times out.
    pub async fn etcd_status(&self) -> Result<EtcdStatus, Error> {
        let read = async {
            let reply = sole(self.connection.machine().etcd_status(()).await?.into_inner().messages)?;
            reply.member_status.ok_or(Cause::Malformed("holds no status"))
        };
        let status = self.connection.read("reading the etcd status of", read).await?;
        let errors = status.errors.iter().map(|error| printable(error)).collect();
        Ok(EtcdStatus { member_id: status.member_id, leader: status.leader, is_learner: status.is_learner, errors })
    }

    /// If this control plane leads etcd, hands that to another member, whose health Talos does not check.
    pub async fn forfeit_etcd_leadership(&self) -> Result<(), Error> {
        let call = async { Ok(self.connection.machine().etcd_forfeit_leadership(()).await?) };
        self.connection.change("moving etcd's leadership off", call).await.map(drop)
    }

    /// Takes this control plane out of etcd and deletes its data. Talos does not check what remains.
    pub async fn leave_etcd(&self) -> Result<(), Error> {
        let call = async { Ok(self.connection.machine().etcd_leave_cluster(()).await?) };
        self.connection.change("taking out of etcd", call).await.map(drop)
    }

    /// Has this control plane remove another's member. Talos does not check what remains.
    pub async fn remove_etcd_member(&self, member_id: u64) -> Result<(), Error> {
        let request = EtcdRemoveMemberByIdRequest { member_id };
        let call = async { Ok(self.connection.machine().etcd_remove_member_by_id(request).await?) };
        self.connection.change("removing a member of etcd through", call).await.map(drop)
    }

    /// An administrator's kubeconfig from this control plane, with a new certificate each time.
    pub async fn kubeconfig(&self) -> Result<String, Error> {
        let read = async { kubeconfig::unpack(&collect(self.connection.machine().kubeconfig(()).await?).await?) };
        self.connection.read("getting a kubeconfig from", read).await
    }

    /// Reboots the node, without draining it. The reply is no proof: look for a new [boot id](Self::boot_id).
    pub async fn reboot(&self, mode: RebootMode) -> Result<(), Error> {
        let mode = match mode {
            RebootMode::Default => reboot_request::Mode::Default,
            RebootMode::PowerCycle => reboot_request::Mode::Powercycle,
        };
        let request = RebootRequest { mode: mode.into() };
        let call = async { Ok(self.connection.machine().reboot(request).await?) };
        self.connection.change("rebooting", call).await.map(drop)
    }

    /// Powers the node off, without draining it.
    pub async fn shutdown(&self) -> Result<(), Error> {
        let call = async { Ok(self.connection.machine().shutdown(ShutdownRequest { force: true }).await?) };
        self.connection.change("shutting down", call).await.map(drop)
    }

    /// Wipes partitions and reboots. The reply is no proof that the wipe happened.
    pub async fn reset(&self, reset: Reset) -> Result<(), Error> {
        let call = async {
            let version = self.version().await.map_err(|error| Cause::Preparing(Box::new(error)))?;
            Ok(self.connection.machine().reset(reset.request(&version)).await?)
        };
        self.connection.change("resetting", call).await.map(drop)
    }

    /// Yields an item whenever the node's configs, status, node name, services or unattended install change.
    ///
    /// The watches are in place when this returns, so reading the node afterwards misses nothing. When the connection
    /// or any watch ends, the stream yields one error and ends.
    pub async fn changes(&self) -> Result<impl Stream<Item = Result<(), Error>> + Send + Unpin + use<>, Error> {
        changes::watch(&self.connection).await
    }
}

impl Deref for Node {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.reader
    }
}

pub(crate) async fn collect(reply: Response<Streaming<Data>>) -> Result<Vec<u8>, Cause> {
    let mut chunks = reply.into_inner();
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.message().await? {
        bytes.extend(chunk.bytes);
        if bytes.len() > MAX_MESSAGE {
            return Err(Cause::Malformed("is larger than 32 MiB"));
        }
    }
    Ok(bytes)
}

fn text(bytes: Vec<u8>) -> Result<String, Cause> {
    String::from_utf8(bytes).map_err(|_| Cause::Malformed("is not UTF-8"))
}

#[cfg(test)]
mod tests {
    use talos_proto::machine::{ServiceEvent, ServiceEvents};

    use super::*;

    #[test]
    fn a_health_check_is_no_change_of_state() {
        let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        let history = ["Running pre state", "Started task", "Health check failed: EOF", "Health check successful"];
        let event = |(msg, seconds): (&str, u64)| ServiceEvent {
            msg: msg.into(),
            ts: Some(at(seconds).into()),
            ..Default::default()
        };
        let events = Some(ServiceEvents { events: history.into_iter().zip(0..).map(event).collect() });
        assert_eq!(Service::new(ServiceInfo { events, ..Default::default() }).changed, Some(at(1)));
    }
}
