//! Files that hold secrets or progress, and the store that keeps progress in one.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use ichor_api::backup::BackupStatus;
use ichor_api::cluster::ClusterStatus;
use ichor_api::machine::MachineStatus;
use ichor_api::{ResourceExt, TalosCluster, TalosConfigPatch, TalosEtcdBackup, TalosMachine, TalosOperation};
use ichor_plan::{Event, Inputs};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::drivers::Store;
use crate::error::Error;

/// Writes a file that only its owner can read. It appears whole or not at all, and survives a power cut.
pub fn write(path: &Path, contents: &str) -> Result<(), Error> {
    write_by(path, contents, |file| file.persist(path))
}

/// As [`write`], but fails if the file exists.
pub fn write_new(path: &Path, contents: &str) -> Result<(), Error> {
    write_by(path, contents, |file| file.persist_noclobber(path))
}

/// As [`write`], for a file that can be made again and so is not worth waiting for the disk. Its folder must exist.
pub fn write_derived(path: &Path, contents: &str) -> Result<(), Error> {
    let write = || {
        let mut file = NamedTempFile::new_in(folder_of(path))?;
        file.write_all(contents.as_bytes())?;
        file.persist(path).map(drop).map_err(io::Error::from)
    };
    write().map_err(|source| Error::File { operation: "writing", path: path.to_owned(), source })
}

/// The folder that a file is in, which for a bare name is the working one.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn write_by(
    path: &Path,
    contents: &str,
    persist: impl FnOnce(NamedTempFile) -> Result<File, tempfile::PersistError>,
) -> Result<(), Error> {
    let folder = folder_of(path);
    let write = || {
        fs::create_dir_all(folder)?;
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(contents.as_bytes())?;
        file.as_file().sync_all()?;
        persist(file)?;
        File::open(folder)?.sync_all()
    };
    write().map_err(|source| Error::File { operation: "writing", path: path.to_owned(), source })
}

/// Adds to a folder's `.gitignore` the lines that it lacks.
pub fn ignore(folder: &Path, lines: &[&str]) -> Result<(), Error> {
    let path = folder.join(".gitignore");
    let known = read(&path)?.unwrap_or_default();
    let missing: Vec<_> = lines.iter().copied().filter(|line| !known.lines().any(|it| it == *line)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    write(&path, &known.lines().chain(missing).map(|line| format!("{line}\n")).collect::<String>())
}

/// Reads a file, if it exists.
pub fn read(path: &Path) -> Result<Option<String>, Error> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => {
            result.map(Some).map_err(|source| Error::File { operation: "reading", path: path.to_owned(), source })
        }
    }
}

/// Reads a JSON file, if it exists.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    let value = read(path)?.map(|text| serde_json::from_str(&text)).transpose();
    value.map_err(|error| Error::File { operation: "reading", path: path.to_owned(), source: error.into() })
}

/// Writes a JSON file as [`write`] does.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    let text = serde_json::to_string_pretty(value);
    write(
        path,
        &text.map_err(|error| Error::File { operation: "writing", path: path.to_owned(), source: error.into() })?,
    )
}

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
