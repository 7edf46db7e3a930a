//! Makes changes in a local checkout. It runs no Git command.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use ichor_plan::gitops::{Change, Keeper};
use serde_json::Value;

use super::{Kept, yaml};
use crate::files::folder_of;
use crate::manifests::{self, MAX_FILE_BYTES};

/// Why a checkout was left as it was.
#[derive(Debug, thiserror::Error)]
pub enum CheckoutError {
    /// A folder or file could not be read or written.
    #[error(transparent)]
    File(#[from] crate::Error),
    /// The change cannot be made there for certain.
    #[error("{0}")]
    Unsure(String),
}

/// By file, its text. One that is empty is to be deleted.
type Files = BTreeMap<PathBuf, String>;

/// Makes all of the changes or none, and says what was done to each file.
pub fn edit_checkout(root: &Path, changes: &[Kept]) -> Result<Vec<String>, CheckoutError> {
    let mut before = Files::new();
    read_below(root, &mut before)?;
    let mut files = before.clone();
    for kept in changes {
        make(&mut files, kept).map_err(|why| CheckoutError::Unsure(format!("{} {why}", kept.change.title())))?;
    }
    files.retain(|path, text| before.get(path) != Some(text));
    let store = |(path, text): (PathBuf, String)| {
        let (operation, done) = match before.contains_key(&path) {
            true if text.is_empty() => (fs::remove_file(&path), "Deleted"),
            true => (replace(&path, &text), "Edited"),
            false => (fs::File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())), "Added"),
        };
        let told = format!("{done} {}", path.display());
        Ok(operation.map(|()| told).map_err(|source| crate::Error::File { operation: "writing", path, source })?)
    };
    files.into_iter().map(store).collect()
}

/// Links are not followed: they may lead out of the checkout, or to a file that is found anyway.
fn read_below(folder: &Path, files: &mut Files) -> Result<(), crate::Error> {
    for path in manifests::entries_of(folder)?.into_iter().filter(|path| !path.is_symlink()) {
        if path.is_dir() {
            read_below(&path, files)?;
        } else if path.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_FILE_BYTES as u64) {
            let text = fs::read_to_string(&path).ok().filter(|text| text.contains("ichor.dev/"));
            files.extend(text.map(|text| (path, text)));
        }
    }
    Ok(())
}

fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder_of(path))?;
    file.write_all(text.as_bytes())?;
    file.as_file().set_permissions(path.metadata()?.permissions())?;
    Ok(file.persist(path).map(drop)?)
}

fn make(files: &mut Files, Kept { change, keeper }: &Kept) -> Result<(), String> {
    let object = change.object();
    let (path, document) = match find(files, &object["kind"], &object["metadata"]["name"], object)? {
        Some(found) => found,
        None if *keeper == Keeper::Strict => return add(files, change),
        None => {
            return Err(
                "is in no plain YAML file of the checkout, as a document of its own and in its namespace".into()
            );
        }
    };
    let (text, file) = (&files[&path], path.display());
    if document.get("sops").is_some() {
        return Err(format!("is encrypted in {file}; edit that with sops"));
    }
    let edited = match change.new.is_null() {
        true => yaml::without_document(text, &document),
        false => yaml::with_fields(text, &document, &change.fields()),
    };
    let edited = edited.map_err(|why| format!("cannot be edited in {file}: {why}"))?;
    files.insert(path, edited);
    Ok(())
}

/// Beside the file of its cluster.
fn add(files: &mut Files, change: &Change) -> Result<(), String> {
    let cluster = find(files, &"TalosCluster".into(), &change.cluster().into(), change.object())?;
    let (beside, _) = cluster.ok_or("and its cluster are in no plain YAML file of the checkout")?;
    let path = beside.with_file_name(Path::new(&manifests::file_of(&change.new)).file_name().unwrap_or_default());
    if path.symlink_metadata().is_ok() {
        return Err(format!("would go into {}, which holds something else", path.display()));
    }
    files.insert(path, manifests::with_approval(&change.new));
    Ok(())
}

/// The one document for this object in the namespace of `neighbour`. Kustomize may be what gives it that.
fn find(files: &Files, kind: &Value, name: &Value, neighbour: &Value) -> Result<Option<(PathBuf, Value)>, String> {
    let is_it = |document: &Value| {
        let namespace = &document["metadata"]["namespace"];
        (&document["kind"], &document["metadata"]["name"]) == (kind, name)
            && (namespace.is_null() || *namespace == neighbour["metadata"]["namespace"])
    };
    let documents =
        files.iter().flat_map(|(path, text)| manifests::read_all(text).into_iter().flatten().map(move |it| (path, it)));
    let mut found: Vec<_> =
        documents.filter(|(_, document)| is_it(document)).map(|(path, it)| (path.clone(), it)).collect();
    if found.len() > 1 {
        let paths: Vec<_> = found.iter().map(|(path, _)| path.display().to_string()).collect();
        return Err(format!("is in several places; give the folder of the one that is meant: {}", paths.join(", ")));
    }
    Ok(found.pop())
}
