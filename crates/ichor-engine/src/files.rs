//! Files that hold secrets or progress.

mod store;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

pub use self::store::{FileStore, Progress};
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
