//! The store that keeps progress in a file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use ichor_api::backup::BackupStatus;
use ichor_api::cluster::ClusterStatus;
use ichor_api::machine::MachineStatus;
use ichor_api::{ResourceExt, TalosCluster, TalosConfigPatch, TalosEtcdBackup, TalosMachine, TalosOperation};
use ichor_plan::{Event, Inputs};
use serde::{Deserialize, Serialize};

use super::{read_json, write_json};
use crate::drivers::Store;
use crate::error::Error;

/// The statuses of objects that are in no Kubernetes API.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The cluster's.
    pub cluster: Option<ClusterStatus>,
    /// The machines', by name.
    pub machines: BTreeMap<String, MachineStatus>,
    /// The backups', by name.
    pub backups: BTreeMap<String, BackupStatus>,
    /// The operations, whole, by name.
    pub operations: BTreeMap<String, TalosOperation>,
}

/// Objects that are given once, and their progress in a file. The caller sees to it that one process uses the file.
pub struct FileStore {
    inputs: Inputs,
    path: PathBuf,
    progress: Mutex<Progress>,
}

impl FileStore {
    /// Takes up the progress in `path`, if there is any.
    pub fn open(inputs: Inputs, path: &Path) -> Result<Self, Error> {
        let progress = Mutex::new(read_json(path)?.unwrap_or_default());
        Ok(Self { inputs, path: path.to_owned(), progress })
    }

    /// Adds, annotates or removes operations, as a person would in a Kubernetes API.
    pub fn edit_operations(&self, edit: impl FnOnce(&mut BTreeMap<String, TalosOperation>)) -> Result<(), Error> {
        self.update(|progress| edit(&mut progress.operations))
    }

    fn update(&self, change: impl FnOnce(&mut Progress)) -> Result<(), Error> {
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        let mut changed = progress.clone();
        change(&mut changed);
        write_json(&self.path, &changed)?;
        *progress = changed;
        Ok(())
    }
}

impl Store for FileStore {
    const ARRIVES_WHOLE: bool = true;

    async fn load(&self) -> Result<Option<Inputs>, Error> {
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let mut inputs = self.inputs.clone();
        inputs.cluster.status = progress.cluster;
        for machine in &mut inputs.machines {
            machine.status = progress.machines.remove(&machine.name_any());
        }
        for backup in &mut inputs.backups {
            backup.status = progress.backups.remove(&backup.name_any());
        }
        inputs.operations = progress.operations.into_values().collect();
        Ok(Some(inputs))
    }

    async fn save_cluster(&self, cluster: &mut TalosCluster) -> Result<(), Error> {
        self.update(|progress| progress.cluster.clone_from(&cluster.status))
    }

    async fn save_machine(&self, machine: &mut TalosMachine) -> Result<(), Error> {
        self.update(|progress| progress.machines.extend(machine.status.clone().map(|it| (machine.name_any(), it))))
    }

    /// An object that leaves the files asks for nothing.
    async fn keep_machine(&self, _: &mut TalosMachine, _: bool) -> Result<(), Error> {
        Ok(())
    }

    /// A patch's status only reports, and nobody is there to read it.
    async fn save_patch(&self, _: &mut TalosConfigPatch) -> Result<(), Error> {
        Ok(())
    }

    async fn save_backup(&self, backup: &mut TalosEtcdBackup) -> Result<(), Error> {
        self.update(|progress| progress.backups.extend(backup.status.clone().map(|it| (backup.name_any(), it))))
    }

    async fn save_operation(&self, operation: &mut TalosOperation) -> Result<(), Error> {
        self.add_operation(operation).await
    }

    async fn add_operation(&self, operation: &TalosOperation) -> Result<(), Error> {
        self.edit_operations(|operations| drop(operations.insert(operation.name_any(), operation.clone())))
    }

    async fn remove_operation(&self, name: &str) -> Result<(), Error> {
        self.edit_operations(|operations| drop(operations.remove(name)))
    }

    /// The caller has each event from the loop, and there is nowhere else to put it.
    async fn publish(&self, _: &Inputs, _: &Event) {}
}
