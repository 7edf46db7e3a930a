//! What a restore keeps on disk. The cluster cannot keep it, since the restore replaces all that the cluster has.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use ichor_api::TalosMachine;
use ichor_engine::files;
use ichor_plan::backup::FileName;
use ichor_plan::restore::{Newcomer, Progress};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use talos_config::SecretsBundle;

use super::Args;
use super::prepare::Request;
use crate::keys::read_bundle;
use crate::objects::{lock_folder, state_folder};

/// Raised when an earlier release could misread the record.
const FORMAT: u32 = 1;

/// What a person has agreed to, and how far it has come.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Record {
    pub(super) request: Request,
    pub(super) began_at: Timestamp,
    pub(super) cluster: String,
    /// Where the snapshot came from.
    pub(super) source: String,
    pub(super) has_sought_safety_copy: bool,
    pub(super) newcomers: Vec<Newcomer>,
    /// The newcomers' objects, once all have their configs.
    pub(super) provisioned: Vec<TalosMachine>,
    pub(super) progress: Progress,
    /// What to tell at the end.
    pub(super) notes: Vec<String>,
}

impl Record {
    pub(super) fn note(&mut self, note: String) {
        self.notes.extend((!self.notes.contains(&note)).then_some(note));
    }
}

/// One cluster's folder. A snapshot in it may be the only one there is, so none that was agreed to is ever deleted.
pub(super) struct State {
    folder: PathBuf,
    _lock: File,
}

impl State {
    pub(super) fn lock(args: &Args, bundle: &SecretsBundle) -> Result<Self> {
        let parent = state_folder(Some(&args.secrets), args.state_dir.as_deref());
        let folder = parent.join(format!("restore-{}", FileName::tag_of(bundle)));
        let lock = lock_folder(&parent, &folder.with_extension("lock"))?;
        fs::create_dir_all(&folder)?;
        Ok(Self { folder, _lock: lock })
    }

    pub(super) fn load(&self) -> Result<Option<Record>> {
        let path = self.folder.join("restore.json");
        let format = files::read_json::<serde_json::Value>(&path)?.map(|record| record["format"].clone());
        ensure!(format.is_none_or(|format| format == FORMAT), "{} is from another release of Ichor", path.display());
        Ok(files::read_json(&path)?)
    }

    pub(super) fn save(&self, record: &Record) -> Result<()> {
        let mut record = serde_json::to_value(record)?;
        record["format"] = FORMAT.into();
        Ok(files::write_json(&self.folder.join("restore.json"), &record)?)
    }

    fn path(&self, began_at: Timestamp, ending: &str) -> PathBuf {
        self.folder.join(format!("{}_{ending}", began_at.strftime("%Y%m%dT%H%M%S%.3fZ")))
    }

    pub(super) fn snapshot(&self, began_at: Timestamp) -> PathBuf {
        self.path(began_at, "restored.etcd.zst.age")
    }

    pub(super) fn discard_snapshot(&self, began_at: Timestamp) {
        let _gone_or_harmless = fs::remove_file(self.snapshot(began_at));
    }

    pub(super) fn safety_copy(&self, began_at: Timestamp) -> PathBuf {
        self.path(began_at, "replaced.etcd.zst.age")
    }

    pub(super) fn provisioning(&self, began_at: Timestamp) -> PathBuf {
        self.path(began_at, "machines.json")
    }

    pub(super) fn save_bundle(&self, bundle: &SecretsBundle) -> Result<PathBuf> {
        let path = self.folder.join("secrets.yaml");
        files::ignore(&self.folder, &["*"])?;
        files::write(&path, &bundle.to_yaml())?;
        Ok(path)
    }

    pub(super) fn saved_bundle(&self) -> Result<Option<SecretsBundle>> {
        Some(self.folder.join("secrets.yaml")).filter(|path| path.exists()).map(|path| read_bundle(&path)).transpose()
    }
}
