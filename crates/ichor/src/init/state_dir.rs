//! The folder that `init` writes: keys, client configs and objects for the user, and `.init/` for resuming.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use ichor_api::ResourceExt;
use ichor_api::machine::MachineStatus;
use ichor_engine::files::{self, Progress};
use ichor_engine::input;
use ichor_engine::manifests::file_of;
use ichor_engine::talos::validity;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talos_config::SecretsBundle;

use super::objects::{Facts, Objects};
use crate::config::MAX_FILE_BYTES;
use crate::keys::clients::OWNER_LIFETIME;
use crate::keys::parse_bundle;
use crate::output;

const BUNDLE: &str = "secrets.yaml";
const RECORD: &str = ".init/run.json";
const NOT_FOR_GIT: [&str; 6] = ["/.ichor/", "/secrets.yaml", "/secrets/", "/talosconfig", "/kubeconfig", "/.init/"];

/// Raised when a later release could misread the record.
const FORMAT: u32 = 1;

/// What a run set out to do, and how far it got.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    format: u32,
    pub(super) phase: Phase,
    pub(super) facts: Facts,
    request: BTreeMap<String, Value>,
    /// The manifests that it wrote, below the folder.
    manifests: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Phase {
    Building,
    /// The operator may be running from here on, so `init` never touches the machine again.
    HandingOver,
    Done,
}

impl Record {
    pub(super) fn new(facts: Facts, objects: &Objects, bundle: &SecretsBundle) -> Self {
        let manifests = objects.manifests(bundle).iter().map(file_of).collect();
        Self { format: FORMAT, phase: Phase::Building, facts, request: request(objects), manifests }
    }

    /// What these objects ask for otherwise. A flag forgotten on resuming must not change the machine.
    pub(super) fn differences_from(&self, objects: &Objects) -> Vec<String> {
        let now = request(objects);
        let fields: BTreeSet<_> = self.request.keys().chain(now.keys()).collect();
        fields.into_iter().filter(|field| self.request.get(*field) != now.get(*field)).cloned().collect()
    }
}

/// What must stay the same between runs. A patch's content may change, so that one that broke the machine can be mended.
fn request(objects: &Objects) -> BTreeMap<String, Value> {
    let patches: Vec<_> = objects.patches.iter().map(ResourceExt::name_any).collect();
    let names = [
        ("namespace", json!(objects.namespace)),
        ("cluster name", json!(objects.cluster.name_any())),
        ("patch list", json!(patches)),
    ];
    let mut request = BTreeMap::from(names.map(|(what, value)| (what.to_owned(), value)));
    for (kind, spec) in [("cluster", json!(objects.cluster.spec)), ("machine", json!(objects.machine.spec))] {
        let fields = spec.as_object().into_iter().flatten();
        request.extend(fields.map(|(field, value)| (format!("{kind} {field}"), value.clone())));
    }
    request
}

/// What may differ after a run that stalled, since it may be the cause.
pub(super) const MENDABLE: [&str; 3] = ["machine install", "cluster talosVersion", "patch list"];

pub(super) struct StateDir {
    root: PathBuf,
    /// Released by the system however the process ends.
    lock: Option<File>,
    /// Known once the bundle has been read.
    is_bundle_encrypted: Cell<bool>,
}

impl std::fmt::Display for StateDir {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.root.display().fmt(formatter)
    }
}

impl StateDir {
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root, lock: None, is_bundle_encrypted: Cell::new(false) }
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub(super) fn progress_path(&self) -> PathBuf {
        self.path(".init/progress.json")
    }

    pub(super) fn lock(&mut self) -> Result<()> {
        let open = fs::create_dir_all(self.path(".init")).and_then(|()| File::create(self.path(".init/lock")));
        let file = open.with_context(|| format!("writing to {self}"))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another `ichor init` is running in {self}"),
            result => result.with_context(|| format!("locking {self}"))?,
        }
        self.lock = Some(file);
        Ok(())
    }

    /// The earlier run in this folder, unless it sent the machine nothing and so can be begun afresh.
    pub(super) fn record_to_resume(&self) -> Result<Option<Record>> {
        let Some(record) = files::read_json::<Record>(&self.path(RECORD))? else { return Ok(None) };
        ensure!(record.format <= FORMAT, "{self} was written by a newer Ichor");
        let has_sent = self.machine_status()?.is_some_and(|it| it.provisioning.is_some() || it.applied.is_some());
        Ok((has_sent || record.phase != Phase::Building).then_some(record))
    }

    pub(super) fn machine_status(&self) -> Result<Option<MachineStatus>> {
        let progress = files::read_json::<Progress>(&self.progress_path())?;
        Ok(progress.and_then(|progress| progress.machines.into_values().next()))
    }

    pub(super) fn bundle(&self) -> Result<Option<SecretsBundle>> {
        let path = self.path(BUNDLE);
        if path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return Ok(None);
        }
        let file = input::read(&path, MAX_FILE_BYTES)?;
        self.is_bundle_encrypted.set(file.was_encrypted);
        Ok(Some(parse_bundle(&file)?))
    }

    /// Refuses a folder in which `init` would overwrite files that it did not write.
    pub(super) fn check_unused(&self) -> Result<()> {
        let taken =
            ["talosconfig", "kubeconfig", "objects", "secrets"].into_iter().find(|name| self.path(name).exists());
        match taken.filter(|_| !self.path(RECORD).exists()) {
            Some(name) => bail!("{} exists; choose another --state-dir", self.path(name).display()),
            None => Ok(()),
        }
    }

    /// Clears the progress of an abandoned run, and saves the bundle. One that is already there is never overwritten.
    pub(super) fn begin(&self, bundle: &SecretsBundle) -> Result<()> {
        files::ignore(&self.root, &NOT_FOR_GIT)?;
        files::write_json(&self.progress_path(), &Progress::default())?;

        match self.bundle()? {
            Some(saved) => ensure!(saved.to_yaml() == bundle.to_yaml(), "{BUNDLE} in {self} changed during this run"),
            None => files::write_new(&self.path(BUNDLE), &bundle.to_yaml())?,
        }
        Ok(())
    }

    /// Removes the manifests that the last record claims, and writes the new record and then its files.
    pub(super) fn save(&self, record: &Record, objects: &Objects, bundle: &SecretsBundle) -> Result<()> {
        for name in files::read_json::<Record>(&self.path(RECORD))?.into_iter().flat_map(|record| record.manifests) {
            if self.path(&name).exists() {
                fs::remove_file(self.path(&name)).with_context(|| format!("removing {name} from {self}"))?;
            }
        }
        self.save_record(record)?;
        let (name, node) = (objects.cluster.name_any(), &objects.machine.spec.endpoint);
        let talos = bundle.talos_client(&["os:admin"], validity(OWNER_LIFETIME))?;
        let host = ichor_api::machine::host_of(node).to_owned();
        files::write(&self.path("talosconfig"), &talos.talosconfig(&name, std::slice::from_ref(node), &[host]))?;
        let kubernetes = bundle.kubernetes_admin(validity(OWNER_LIFETIME))?;
        files::write(&self.path("kubeconfig"), &kubernetes.kubeconfig(&name, &objects.cluster.spec.endpoint.url()))?;

        for manifest in objects.manifests(bundle).into_iter().filter(|it| !self.was_encrypted(it, objects)) {
            files::write(&self.path(&file_of(&manifest)), &output::yaml(&manifest)?)?;
        }
        Ok(())
    }

    /// What the user keeps encrypted goes into the cluster, and is not left on disk in the clear.
    fn was_encrypted(&self, manifest: &Value, objects: &Objects) -> bool {
        let name = manifest["metadata"]["name"].as_str().unwrap_or_default();
        let is_bundle = name == objects.cluster.spec.secrets_ref.name;
        manifest["kind"] == "Secret"
            && (objects.decrypted.contains(name) || is_bundle && self.is_bundle_encrypted.get())
    }

    pub(super) fn save_record(&self, record: &Record) -> Result<()> {
        Ok(files::write_json(&self.path(RECORD), record)?)
    }
}
