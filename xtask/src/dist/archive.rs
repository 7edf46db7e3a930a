//! Archives whose bytes depend on their contents alone.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write as _;
use std::path::Path;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};
use tar::{Builder, EntryType, Header};

pub(super) struct Entry {
    pub(super) path: String,
    pub(super) bytes: Vec<u8>,
    mode: u32,
}

impl Entry {
    pub(super) fn new(path: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self { path: path.to_owned(), bytes: bytes.into(), mode: 0o644 }
    }

    pub(super) fn program(path: &str, bytes: Vec<u8>) -> Self {
        Self { mode: 0o755, ..Self::new(path, bytes) }
    }
}

/// The files of a folder that has no others in it, in order, each named with `prefix` in front.
pub(super) fn read_folder(folder: &Path, prefix: &str) -> Result<Vec<Entry>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<Result<BTreeSet<_>>>()?;
    names
        .iter()
        .map(|name| Ok(Entry::new(&format!("{prefix}{}", name.display()), fs::read(folder.join(name))?)))
        .collect()
}

pub(super) fn tar(entries: &[Entry]) -> Result<Vec<u8>> {
    let mut builder = Builder::new(Vec::new());
    let mut append = |path: &Path, kind, mode, bytes: &[u8]| {
        let mut header = Header::new_ustar();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(bytes.len() as u64);
        header.set_uid(0);
        header.set_gid(0);
        builder.append_data(&mut header, path, bytes)
    };
    let folders: BTreeSet<_> = entries.iter().flat_map(|entry| Path::new(&entry.path).ancestors().skip(1)).collect();
    for folder in folders.into_iter().filter(|folder| !folder.as_os_str().is_empty()) {
        append(folder, EntryType::Directory, 0o755, &[])?;
    }
    for Entry { path, bytes, mode } in entries {
        append(Path::new(path), EntryType::Regular, *mode, bytes)?;
    }
    Ok(builder.into_inner()?)
}

pub(super) fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes)?;
    Ok(encoder.finish()?)
}

pub(super) fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// As `sha256sum --check` reads them.
pub(super) fn checksums(entries: &[Entry]) -> String {
    entries.iter().map(|entry| format!("{}  {}\n", sha256(&entry.bytes), entry.path)).collect()
}
