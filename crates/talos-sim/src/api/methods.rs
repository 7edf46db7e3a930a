//! The table of calls: who may make each, and which function answers it.

use bytes::Bytes;
use futures::stream::{self, StreamExt};
use talos_proto::machine::ApplyConfigurationRequest;
use tonic::Status;

use super::{Call, Replies, calls, decode, events, logs, snapshot, state, upgrade};
use crate::Fault;

const MACHINE: &str = "machine.MachineService";
const IMAGES: &str = "machine.ImageService";
const LIFECYCLE: &str = "machine.LifecycleService";
const STORAGE: &str = "storage.StorageService";
const STATE: &str = "cosi.resource.State";

const ADMIN: &[&str] = &["os:admin"];
const OPERATOR: &[&str] = &["os:admin", "os:operator"];
const READER: &[&str] = &["os:admin", "os:operator", "os:reader"];
const ETCD_BACKUP: &[&str] = &["os:admin", "os:operator", "os:etcd:backup"];
const ETCD_READER: &[&str] = &["os:admin", "os:operator", "os:reader", "os:etcd:backup"];

pub(super) struct Method {
    service: &'static str,
    name: &'static str,
    roles: &'static [&'static str],
    pub(super) streams: bool,
    answer: Handler,
}

type Handler = fn(&Call, &Bytes) -> Result<Replies, Status>;

const fn unary(service: &'static str, name: &'static str, roles: &'static [&'static str], answer: Handler) -> Method {
    Method { service, name, roles, streams: false, answer }
}

const fn streaming(
    service: &'static str,
    name: &'static str,
    roles: &'static [&'static str],
    answer: Handler,
) -> Method {
    Method { service, name, roles, streams: true, answer }
}

static METHODS: &[Method] = &[
    unary(MACHINE, "Version", READER, calls::version),
    unary(MACHINE, "ApplyConfiguration", ADMIN, calls::apply_configuration),
    unary(MACHINE, "Bootstrap", ADMIN, calls::bootstrap),
    streaming(MACHINE, "Kubeconfig", ADMIN, calls::kubeconfig),
    unary(MACHINE, "Reboot", OPERATOR, calls::reboot),
    unary(MACHINE, "Shutdown", OPERATOR, calls::shutdown),
    unary(MACHINE, "Reset", ADMIN, calls::reset),
    unary(MACHINE, "EtcdMemberList", ETCD_READER, calls::etcd_member_list),
    unary(MACHINE, "EtcdStatus", ETCD_READER, calls::etcd_status),
    unary(MACHINE, "ServiceList", READER, events::service_list),
    streaming(MACHINE, "Events", READER, events::events),
    streaming(MACHINE, "Read", ADMIN, calls::read),
    streaming(MACHINE, "Logs", READER, logs::logs),
    unary(MACHINE, "ServiceRestart", OPERATOR, calls::service_restart),
    unary(MACHINE, "EtcdForfeitLeadership", ADMIN, calls::etcd_forfeit_leadership),
    unary(MACHINE, "EtcdLeaveCluster", ADMIN, calls::etcd_leave_cluster),
    unary(MACHINE, "EtcdRemoveMemberByID", ADMIN, calls::etcd_remove_member),
    streaming(MACHINE, "EtcdSnapshot", ETCD_BACKUP, snapshot::snapshot),
    unary(MACHINE, "EtcdRecover", ADMIN, snapshot::recover),
    unary(MACHINE, "EtcdDefragment", OPERATOR, snapshot::defragment),
    unary(MACHINE, "Upgrade", ADMIN, upgrade::legacy),
    unary(MACHINE, "Rollback", ADMIN, upgrade::rollback),
    unary(MACHINE, "ImagePull", OPERATOR, upgrade::legacy_pull),
    streaming(IMAGES, "Pull", OPERATOR, upgrade::pull),
    streaming(LIFECYCLE, "Upgrade", ADMIN, upgrade::lifecycle),
    unary(STORAGE, "Disks", READER, calls::disks),
    unary(STATE, "Get", READER, state::get),
    streaming(STATE, "List", READER, state::list),
    streaming(STATE, "Watch", READER, state::watch),
];

/// Whether the machines serve a method of this name.
pub(crate) fn serves(name: &str) -> bool {
    METHODS.iter().any(|method| method.label() == name)
}

impl Method {
    pub(super) fn at(path: &str) -> Option<&'static Self> {
        let (service, name) = path.strip_prefix('/')?.split_once('/')?;
        METHODS.iter().find(|method| method.service == service && method.name == name)
    }

    /// Whether replies say which node they are from, which fanning out needs.
    pub(super) fn has_envelope(&self) -> bool {
        matches!(self.service, MACHINE | STORAGE)
    }

    pub(super) fn takes_stream(&self) -> bool {
        self.name == "EtcdRecover"
    }

    /// What faults and the journal call it.
    fn label(&self) -> &'static str {
        match self.service {
            IMAGES => "ImagePull",
            LIFECYCLE => "LifecycleUpgrade",
            _ => self.name,
        }
    }

    /// Has the call's machine answer for itself.
    pub(super) fn invoke(&self, call: &Call, body: &Bytes) -> Result<Replies, Status> {
        self.authorize(call)?;
        let is_dry_run = self.is_apply() && decode::<ApplyConfigurationRequest>(body)?.dry_run;
        if !is_dry_run && call.host.lock().world.loses_request(call.machine, self.label()) {
            call.hang_up.cancel();
            return Ok(stream::pending().boxed());
        }
        let replies = (self.answer)(call, body)?;
        let fault =
            (!is_dry_run).then(|| call.host.lock().world.take_reply_fault(call.machine, self.label())).flatten();
        if matches!(fault, Some(Fault::DropReply { .. })) {
            call.hang_up.cancel();
        }
        Ok(if fault.is_some() { stream::pending().boxed() } else { replies })
    }

    fn is_apply(&self) -> bool {
        self.name == "ApplyConfiguration"
    }

    fn authorize(&self, call: &Call) -> Result<(), Status> {
        if matches!(self.service, IMAGES | LIFECYCLE) && call.read(|_, _, boot| Ok(boot.release.minor < 13))? {
            return Err(Status::unimplemented(format!("unknown service {}", self.service)));
        }
        if call.maintenance && self.is_apply() {
            return Ok(());
        }
        if call.maintenance
            && self.service == MACHINE
            && call.read(|_, _, boot| Ok(boot.release.has_maintenance_server()))?
        {
            return Err(Status::unimplemented("API is not implemented in maintenance mode"));
        }
        if call.roles.iter().any(|role| self.roles.contains(&role.as_str())) {
            return Ok(());
        }
        Err(Status::permission_denied("not authorized"))
    }
}
