//! The folder that `--out` names: `objects/` for Git, and `secrets.yaml` and `secrets/` beside it.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use ichor_api::ResourceExt;
use ichor_engine::input::{self, Text};
use ichor_engine::manifests::{self, Filed, Manifests};
use ichor_engine::{encrypt, files};
use ichor_plan::Inputs;
use serde::Serialize;
use serde_json::Value;
use talos_config::SecretsBundle;

use super::report;
use crate::config::MAX_FILE_BYTES;
use crate::keys::{is_same_bundle, other_bundle, parse_bundle};
use crate::objects::refusal;
use crate::output::{self, counted};

const BUNDLE: &str = "secrets.yaml";
const NEVER_FOR_GIT: [&str; 3] = ["/.ichor/", "/talosconfig", "/kubeconfig"];
const NOT_FOR_GIT_IN_THE_CLEAR: [&str; 2] = ["/secrets.yaml", "/secrets/"];

pub(crate) struct Folder {
    pub(crate) path: PathBuf,
    pub(crate) sops: bool,
}

/// What a folder holds already.
pub(super) struct Contents {
    pub(super) manifests: Manifests,
    pub(super) bundle: Option<SecretsBundle>,
    is_encrypted: bool,
}

/// The files that would make a folder hold some objects.
pub(super) struct Changes {
    root: PathBuf,
    encrypts: bool,
    pub(super) files: Vec<File>,
}

pub(super) struct File {
    pub(super) path: PathBuf,
    pub(super) replaces: Option<Replaced>,
    text: String,
    /// The top-level fields that hold secrets, if any do. An empty list stands for all.
    secret_fields: Option<&'static [&'static str]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Replaced {
    /// Laid out as Ichor would, so that only values change.
    Plain,
    /// With comments or a layout of the user's, which are lost.
    Edited,
}

/// An object as the folder has it.
struct Old<'a> {
    manifest: Value,
    file: &'a Text,
    is_alone: bool,
}

impl Folder {
    /// Writes the files that the folder lacks, and says so. It replaces none.
    pub(crate) fn write(&self, inputs: &Inputs) -> Result<()> {
        let contents = self.read(&inputs.cluster.namespace().unwrap_or_default())?;
        let changes = self.changes(&contents, inputs)?;
        if let Some(file) = changes.files.iter().find(|file| file.replaces.is_some()) {
            bail!("{} exists and differs; remove it, or choose another --out", file.path.display());
        }
        changes.write()
    }

    pub(super) fn read(&self, namespace: &str) -> Result<Contents> {
        ensure!(self.path.is_dir() || !self.path.exists(), "{} is a file, not a folder", self.path.display());
        let folders = ["objects", "secrets"].map(|name| self.path.join(name));
        let folders: Vec<_> = folders.into_iter().filter(|folder| folder.is_dir()).collect();
        let path = self.path.join(BUNDLE);
        let file = is_taken(&path).then(|| input::read(&path, MAX_FILE_BYTES)).transpose()?;
        Ok(Contents {
            manifests: Manifests::load(&folders, namespace).map_err(refusal)?,
            bundle: file.as_ref().map(parse_bundle).transpose()?,
            is_encrypted: file.is_some_and(|file| file.was_encrypted),
        })
    }

    pub(super) fn changes(&self, contents: &Contents, inputs: &Inputs) -> Result<Changes> {
        // Such a folder's secrets are in Git, where a new one in the clear would follow them.
        let encrypts = self.sops || contents.is_encrypted;
        let mut changes = Changes { root: self.path.clone(), encrypts, files: Vec::new() };
        let (held, namespace) = (&contents.manifests, inputs.cluster.namespace().unwrap_or_default());
        let key = |name: String| (namespace.clone(), name);
        let own = key(inputs.cluster.name_any());
        if let Some((namespace, name)) = held.clusters.keys().find(|it| **it != own) {
            bail!("{} holds cluster {name} of namespace {namespace}; choose another --out", self.path.display());
        }

        let (bundle, path) = (inputs.bundle()?.to_yaml(), self.path.join(BUNDLE));
        match &contents.bundle {
            Some(old) => ensure!(old.to_yaml() == bundle, other_bundle(path.display())),
            None => changes.files.push(File { path, replaces: None, text: bundle, secret_fields: Some(&[]) }),
        }
        for (name, data) in &inputs.secrets {
            let old = held.secrets.get(&key(name.clone()));
            if let Some(old) = old.filter(|_| *name == inputs.cluster.spec.secrets_ref.name) {
                ensure!(is_same_bundle(&old.object, data), other_bundle(&old.file().name));
                continue;
            }
            let old = old.map(|old| Old { manifest: manifests::secret(&namespace, name, &old.object), ..Old::of(old) });
            changes.add(&manifests::secret(&namespace, name, data), old, Some(&["data", "stringData"]))?;
        }
        for patch in &inputs.patches {
            let (name, old) = (patch.name_any(), held.patches.get(&key(patch.name_any())));
            let is_secret = inputs.encrypted_patches.contains(&name) || old.is_some_and(Filed::was_encrypted);
            ensure!(!is_secret || encrypts || old.is_some(), "TalosConfigPatch {name} was encrypted; give --sops");
            changes.add(patch, old.map(Old::of), is_secret.then_some(&["spec"]))?;
        }
        for machine in &inputs.machines {
            changes.add(machine, held.machines.get(&key(machine.name_any())).map(Old::of), None)?;
        }
        // Last, so that a run which is cut short leaves nothing that renders.
        changes.add(&inputs.cluster, held.clusters.get(&own).map(Old::of), None)?;
        Ok(changes)
    }
}

impl<'a> Old<'a> {
    fn of<T: Serialize>(filed: &'a Filed<T>) -> Self {
        Self { manifest: manifests::clean(&filed.object), file: filed.file(), is_alone: filed.is_alone() }
    }
}

impl Changes {
    fn add(
        &mut self,
        object: &impl Serialize,
        old: Option<Old>,
        secret: Option<&'static [&'static str]>,
    ) -> Result<()> {
        let manifest = manifests::clean(object);
        let (path, replaces) = match old {
            Some(old) if old.manifest == manifest => return Ok(()),
            Some(Old { manifest, file, is_alone }) => {
                ensure!(
                    is_alone,
                    "{} must change; move it out of {} into a file of its own",
                    title(&manifest),
                    file.name
                );
                ensure!(
                    !file.was_encrypted || self.encrypts && secret.is_some(),
                    "{} must change, and would no longer be encrypted; give --sops, or decrypt it first",
                    file.name
                );
                let is_plain = file.text == manifests::to_yaml(&manifest);
                (PathBuf::from(&file.name), Some(if is_plain { Replaced::Plain } else { Replaced::Edited }))
            }
            None => {
                let path = self.root.join(manifests::file_of(&manifest));
                ensure!(!is_taken(&path), "{} exists, and does not hold {}", path.display(), title(&manifest));
                (path, None)
            }
        };
        self.files.push(File { path, replaces, text: manifests::to_yaml(&manifest), secret_fields: secret });
        Ok(())
    }

    /// Prints what would be written, without the texts that are secret.
    pub(super) fn show(&self) -> Result<()> {
        report::print_plan(self.files.iter().map(|file| {
            let text = file.secret_fields.is_none().then_some(file.text.as_str());
            (file.path.display().to_string(), file.replaces.is_some(), text)
        }))
    }

    /// Writes the files, and says so.
    pub(super) fn write(mut self) -> Result<()> {
        let root = self.root.display();
        if self.files.is_empty() {
            return output::say(&format!("Nothing to write: {root} holds all of this already."));
        }
        // Before anything is written, since `sops` may fail.
        for file in &mut self.files {
            if let Some(fields) = file.secret_fields.filter(|_| self.encrypts) {
                file.text = encrypt(&file.path, &file.text, fields)?;
            }
        }
        let secrets = self.files.iter().filter(|file| file.secret_fields.is_some()).count();
        let hidden: &[&str] = if self.encrypts || secrets == 0 { &[] } else { &NOT_FOR_GIT_IN_THE_CLEAR };
        files::ignore(&self.root, &[&NEVER_FOR_GIT, hidden].concat())?;
        for file in &self.files {
            let write = if file.replaces.is_some() { files::write } else { files::write_new };
            write(&file.path, &file.text)?;
            if file.replaces.is_some() {
                output::say(&format!("Changed {}.", file.path.display()))?;
            }
        }
        let kept = match secrets {
            0 => String::new(),
            _ if self.encrypts => format!(", {secrets} of them encrypted"),
            _ => format!(", {secrets} of them with secrets in the clear, which Git ignores"),
        };
        output::say(&format!("Wrote {} to {root}{kept}.", counted(self.files.len(), "file")))
    }
}

/// An object's kind and name.
pub(super) fn title(manifest: &Value) -> String {
    [&manifest["kind"], &manifest["metadata"]["name"]].map(|it| it.as_str().unwrap_or_default()).join(" ")
}

/// A dangling link counts.
fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
