//! Ichor's objects as plain files. They are read as kubectl reads them, so that both ways give the same config.

mod locate;
mod parse;
mod write;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ichor_api::{BUNDLE_KEY, TalosCluster, TalosConfigPatch, TalosEtcdBackup, TalosMachine, TalosStorage};
use ichor_plan::{Fault, Inputs, ObjectName, SecretData};
use serde_json::Value;
use talos_config::{Position, SecretsBundle};

pub(crate) use self::parse::read_all;
pub use self::write::{clean, encoded_secret, file_of, secret, to_yaml, untracked};
pub(crate) use self::write::{with_approval, yaml_of};
use crate::input::{self, Text};

/// One file may hold a whole cluster, as the output of `kustomize build` does.
pub const MAX_FILE_BYTES: usize = 32 << 20;

/// Why files could not be taken as a cluster's objects.
#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    /// A file could not be read.
    #[error(transparent)]
    Read(#[from] crate::Error),
    /// A file's content is wrong.
    #[error("{message}")]
    Content {
        /// What is wrong.
        message: String,
        /// Where.
        place: Place,
    },
    /// The objects do not make up exactly one cluster.
    #[error("{0}")]
    Choice(String),
}

/// A place in a file.
#[derive(Clone)]
pub struct Place {
    /// The file.
    pub file: Arc<Text>,
    /// The line and column, if they are known.
    pub position: Option<Position>,
}

impl std::fmt::Debug for Place {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} {:?}", self.file.name, self.position)
    }
}

/// An object's namespace and name.
pub type Key = (String, String);

/// An object, and the file that it stands in.
pub struct Filed<T> {
    /// The object.
    pub object: T,
    file: Arc<Text>,
}

impl<T> Filed<T> {
    /// Whether its file was encrypted.
    pub fn was_encrypted(&self) -> bool {
        self.file.was_encrypted
    }

    /// The file that it stands in.
    pub fn file(&self) -> &Text {
        &self.file
    }

    /// Whether that file holds nothing else.
    pub fn is_alone(&self) -> bool {
        let is_one = |document: &Value| document.is_object() && document.get("items").is_none();
        parse::documents(&self.file).is_ok_and(|documents| matches!(&documents[..], [only] if is_one(only)))
    }
}

/// The objects found in some files, each kind by namespace and name.
#[derive(Default)]
pub struct Manifests {
    /// The clusters.
    pub clusters: BTreeMap<Key, Filed<TalosCluster>>,
    /// The machines.
    pub machines: BTreeMap<Key, Filed<TalosMachine>>,
    /// The patches.
    pub patches: BTreeMap<Key, Filed<TalosConfigPatch>>,
    /// The backups.
    pub backups: BTreeMap<Key, Filed<TalosEtcdBackup>>,
    /// The storage.
    pub storages: BTreeMap<Key, Filed<TalosStorage>>,
    /// The Secrets.
    pub secrets: BTreeMap<Key, Filed<SecretData>>,
    /// The files that hold bare Talos documents, which somebody may take for patches in effect.
    pub bare_talos_files: BTreeSet<String>,
    /// Each file is read once, however often it is named.
    seen: BTreeSet<PathBuf>,
}

impl Manifests {
    /// Reads files, folders with all the YAML and JSON files below them, and standard input for `-`. Objects of other
    /// kinds are skipped.
    pub fn load(paths: &[PathBuf], default_namespace: &str) -> Result<Self, ManifestError> {
        let mut manifests = Self::default();
        paths.iter().try_for_each(|path| manifests.add(path, default_namespace))?;
        Ok(manifests)
    }

    /// Reads one more file or folder.
    pub fn add(&mut self, path: &Path, default_namespace: &str) -> Result<(), ManifestError> {
        if !self.seen.insert(fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())) {
            return Ok(());
        }
        if path.is_dir() {
            return entries_of(path)?.iter().try_for_each(|entry| self.add(entry, default_namespace));
        }
        let file = Arc::new(input::read(path, MAX_FILE_BYTES)?);
        parse::documents(&file)?.into_iter().try_for_each(|document| self.take(document, &file, default_namespace))
    }

    fn take(&mut self, mut document: Value, file: &Arc<Text>, default_namespace: &str) -> Result<(), ManifestError> {
        if let Value::Array(items) = document {
            return items.into_iter().try_for_each(|item| self.take(item, file, default_namespace));
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (kind, api_version) = (text(&document["kind"]), text(&document["apiVersion"]));
        if let Some(Value::Array(items)) = document.get_mut("items").filter(|_| kind.ends_with("List")).map(Value::take)
        {
            return items.into_iter().try_for_each(|item| self.take(item, file, default_namespace));
        }
        let namespace = document["metadata"]["namespace"].as_str().unwrap_or(default_namespace).to_owned();
        let object = parse::Object { key: (namespace, text(&document["metadata"]["name"])), kind: &kind, file };
        match &*kind {
            "TalosCluster" => insert(&mut self.clusters, object.typed(document)?, &object),
            "TalosMachine" => insert(&mut self.machines, object.typed(document)?, &object),
            "TalosConfigPatch" => insert(&mut self.patches, object.typed(document)?, &object),
            "TalosEtcdBackup" => insert(&mut self.backups, object.typed(document)?, &object),
            "TalosStorage" => insert(&mut self.storages, object.typed(document)?, &object),
            "Secret" if api_version == "v1" => insert(&mut self.secrets, object.secret(&document)?, &object),
            // Skipping a misspelt kind would render configs without that patch.
            _ if api_version.starts_with("ichor.dev/") => {
                Err(object.refuse("kind", "is not a kind that this Ichor knows"))
            }
            _ => {
                let is_talos = api_version == "v1alpha1" || kind.is_empty() && document.get("machine").is_some();
                self.bare_talos_files.extend(is_talos.then(|| file.name.clone()));
                Ok(())
            }
        }
    }

    /// The cluster of this name or, without one, the only one.
    pub fn cluster(&self, name: Option<&str>) -> Result<&Key, ManifestError> {
        let fitting: Vec<_> = self.clusters.keys().filter(|(_, it)| name.is_none_or(|name| name == it)).collect();
        let list =
            || fitting.iter().map(|(namespace, name)| format!("{namespace}/{name}")).collect::<Vec<_>>().join(", ");
        match (&fitting[..], name) {
            ([only], _) => Ok(only),
            ([], None) => Err(ManifestError::Choice("the files hold no TalosCluster".into())),
            ([], Some(name)) => Err(ManifestError::Choice(format!("the files hold no TalosCluster {name}"))),
            _ => Err(ManifestError::Choice(format!("choose one cluster, with --cluster or by its files: {}", list()))),
        }
    }

    /// The inputs of one of [`Self::clusters`]. Without a bundle, its Secret is looked for among the files.
    pub fn inputs_of(&self, key @ (namespace, name): &Key, bundle: Option<&SecretsBundle>) -> Inputs {
        let mut inputs = Inputs {
            machines: in_namespace(&self.machines, namespace)
                .filter(|it| it.spec.cluster_ref.name == *name)
                .cloned()
                .collect(),
            patches: in_namespace(&self.patches, namespace)
                .filter(|it| it.spec.cluster_ref.name == *name)
                .cloned()
                .collect(),
            backups: in_namespace(&self.backups, namespace)
                .filter(|it| it.spec.cluster_ref.name == *name)
                .cloned()
                .collect(),
            storages: in_namespace(&self.storages, namespace)
                .filter(|it| it.spec.cluster_ref.name == *name)
                .cloned()
                .collect(),
            ..Inputs::new(self.clusters[key].object.clone())
        };
        let encrypted = self.patches.iter().filter(|((it, _), patch)| it == namespace && patch.was_encrypted());
        inputs.encrypted_patches = encrypted.map(|((_, name), _)| name.clone()).collect();
        for name in inputs.secret_names().into_iter().chain([inputs.rotation_secret()]) {
            let found = self.secrets.get(&(namespace.clone(), name.clone()));
            inputs.secrets.extend(found.map(|secret| (name, secret.object.clone())));
        }
        if let Some(bundle) = bundle {
            let secret = inputs.secrets.entry(inputs.cluster.spec.secrets_ref.name.clone()).or_default();
            secret.insert(BUNDLE_KEY.to_owned(), bundle.to_yaml().into_bytes());
        }
        inputs
    }

    /// Refuses an object whose cluster is not among the files. A misspelt name would leave it out in silence.
    pub fn check_references(&self) -> Result<(), ManifestError> {
        let machines =
            self.machines.iter().map(|(key, it)| ("TalosMachine", key, &it.file, &it.object.spec.cluster_ref));
        let patches =
            self.patches.iter().map(|(key, it)| ("TalosConfigPatch", key, &it.file, &it.object.spec.cluster_ref));
        let backups =
            self.backups.iter().map(|(key, it)| ("TalosEtcdBackup", key, &it.file, &it.object.spec.cluster_ref));
        let storages =
            self.storages.iter().map(|(key, it)| ("TalosStorage", key, &it.file, &it.object.spec.cluster_ref));
        for (kind, key, file, cluster) in machines.chain(patches).chain(backups).chain(storages) {
            if !self.clusters.contains_key(&(key.0.clone(), cluster.name.clone())) {
                let problem = format!("the files hold no TalosCluster {} in namespace {}", cluster.name, key.0);
                return Err(parse::Object { key: key.clone(), kind, file }.refuse("spec.clusterRef.name", &problem));
            }
        }
        Ok(())
    }

    /// Where in the files a fault in an object of this namespace is.
    pub fn place_of(&self, namespace: &str, fault: &Fault) -> Option<Place> {
        let key = (namespace.to_owned(), fault.object.name().to_owned());
        let (kind, file) = match fault.object {
            ObjectName::Cluster(_) => ("TalosCluster", &self.clusters.get(&key)?.file),
            ObjectName::Machine(_) => ("TalosMachine", &self.machines.get(&key)?.file),
            ObjectName::Patch(_) => ("TalosConfigPatch", &self.patches.get(&key)?.file),
            ObjectName::Backup(_) => ("TalosEtcdBackup", &self.backups.get(&key)?.file),
            ObjectName::Storage(_) => ("TalosStorage", &self.storages.get(&key)?.file),
            ObjectName::Operation(_) => return None,
        };
        let position = locate::in_object_or_patch(&file.text, kind, &key.1, &fault.path, fault.position);
        Some(Place { file: file.clone(), position })
    }
}

fn insert<T>(objects: &mut BTreeMap<Key, Filed<T>>, value: T, object: &parse::Object) -> Result<(), ManifestError> {
    match objects.entry(object.key.clone()) {
        Entry::Occupied(first) => Err(object.refuse("metadata.name", &format!("is also in {}", first.get().file.name))),
        Entry::Vacant(slot) => {
            slot.insert(Filed { object: value, file: object.file.clone() });
            Ok(())
        }
    }
}

fn in_namespace<'a, T>(objects: &'a BTreeMap<Key, Filed<T>>, namespace: &'a str) -> impl Iterator<Item = &'a T> {
    objects.iter().filter(move |((it, _), _)| it == namespace).map(|(_, filed)| &filed.object)
}

/// A folder's folders and manifests, by name. Hidden ones, such as `.git`, are left out.
pub(crate) fn entries_of(folder: &Path) -> Result<Vec<PathBuf>, crate::Error> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> =
        entries.map_err(|source| crate::Error::File { operation: "listing", path: folder.into(), source })?;
    paths.retain(|path: &PathBuf| {
        let is_manifest = path
            .extension()
            .is_some_and(|it| ["yaml", "yml", "json"].iter().any(|ending| it.eq_ignore_ascii_case(ending)));
        (is_manifest || path.is_dir())
            && !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    });
    paths.sort();
    Ok(paths)
}
