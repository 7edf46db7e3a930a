//! What the model knows of etcd's data: who may read it, defragment it, or bring it from a snapshot.

use std::path::PathBuf;

use serde_json::json;
use tonic::Code;

use super::journal::Record;
use super::{ClusterId, MachineId, Refusal, World};

/// A file that EtcdRecover has stored on a machine.
#[derive(Clone)]
pub(crate) struct Upload {
    pub(crate) path: PathBuf,
    /// Whether it is an etcd database, as far as its start tells.
    pub(crate) is_database: bool,
    /// Whether it ends in the SHA-256 of the rest.
    pub(crate) has_its_hash: bool,
}

/// What a machine has been asked to found etcd from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Founding {
    Nothing,
    Snapshot { checks_hash: bool },
}

impl Upload {
    pub(super) fn can_be_restored(&self, checks_hash: bool) -> bool {
        self.is_database && (self.has_its_hash || !checks_hash)
    }
}

impl World {
    pub(crate) fn check_can_recover(&self, id: MachineId) -> Result<(), Refusal> {
        if !self.machines[id].runs_services() {
            return Err(Refusal::new(Code::FailedPrecondition, "etcd service is not ready for recovery yet"));
        }
        self.machines[id].require_control_plane("etcd recover")
    }

    pub(crate) fn store_upload(&mut self, id: MachineId, upload: Upload) -> Result<(), Refusal> {
        self.check_can_recover(id)?;
        self.machines[id].upload = Some(upload);
        self.record(id, Record::Call { call: "EtcdRecover" });
        Ok(())
    }

    /// The cluster whose database is on the machine's disk, whether or not etcd runs there.
    pub(crate) fn database_on(&self, id: MachineId) -> Option<ClusterId> {
        self.machines[id].etcd.filter(|_| self.machines[id].runs_services()).map(|data| data.cluster)
    }

    /// The cluster to take a snapshot of, and any file that a fault has put in its place.
    pub(crate) fn snapshot_source(&mut self, id: MachineId) -> Result<(ClusterId, Option<PathBuf>), Refusal> {
        let cluster = self.call_local_etcd(id, "etcd snapshot", "EtcdSnapshot")?;
        Ok((cluster, self.machines[id].faults.snapshot.take()))
    }

    pub(crate) fn defragment(&mut self, id: MachineId) -> Result<ClusterId, Refusal> {
        self.call_local_etcd(id, "etcd defragment", "EtcdDefragment")
    }

    fn call_local_etcd(&mut self, id: MachineId, what: &str, call: &'static str) -> Result<ClusterId, Refusal> {
        self.machines[id].require_control_plane(what)?;
        let refusal = || Refusal::new(Code::Unknown, "failed to create etcd client: connection refused");
        let cluster = self.local_etcd(id).and(self.database_on(id)).ok_or_else(refusal)?;
        self.record_with(id, Record::Call { call }, json!({"leader": self.leads_etcd(id)}));
        Ok(cluster)
    }
}
