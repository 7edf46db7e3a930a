//! Reads a user's file as text: within a limit, in the encodings that editors and shells save, and through SOPS.

mod encoding;
mod sops;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use talos_config::Source;

use crate::Error;

/// A file's text, decoded and decrypted.
#[derive(Clone)]
pub struct Text {
    /// The file's name, as errors should show it.
    pub name: String,
    /// What it says.
    pub text: String,
    /// Whether it was encrypted, so that all of it is secret and no position refers to the file.
    pub was_encrypted: bool,
}

impl Text {
    /// The source to parse it as, which is secret if the file was encrypted.
    pub fn source(&self) -> Source {
        if self.was_encrypted { Source::secret(&self.name) } else { Source::new(&self.name) }
    }
}

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("it is larger than the limit of {}", size(*.0))]
    TooLarge(usize),
    #[error("it is a folder, not a file")]
    Folder,
    #[error("it is named twice, and can be read only once")]
    Spent,
}

/// Reads a file, or standard input for `-`, of at most `limit` bytes.
///
/// UTF-8 and UTF-16 are read, with or without a byte order mark. A file encrypted with SOPS is decrypted and its MAC
/// checked, which may run the user's `sops` or `SOPS_AGE_KEY_CMD`.
pub fn read(path: &Path, limit: usize) -> Result<Text, Error> {
    let is_stdin = path == Path::new("-");
    let shown = if is_stdin { Path::new("standard input") } else { path };
    let failed = |operation, source| Error::File { operation, path: shown.to_owned(), source };

    let bytes = if is_stdin { read_stdin(limit) } else { read_file(path, limit) };
    let text = bytes.and_then(|bytes| encoding::decode(bytes).map_err(io::Error::other));
    let text = text.map_err(|source| failed("reading", source))?;
    let decrypted = sops::decrypt(&text).map_err(|source| failed("decrypting", io::Error::other(source)))?;
    let (was_encrypted, text) = (decrypted.is_some(), decrypted.unwrap_or(text));
    // Decoding and decrypting can each make a text longer.
    check_size(text.len(), limit).map_err(|source| failed("reading", source))?;
    Ok(Text { name: shown.display().to_string(), text, was_encrypted })
}

fn read_stdin(limit: usize) -> io::Result<Vec<u8>> {
    // A second read would find nothing, which as a patch is valid.
    static IS_SPENT: AtomicBool = AtomicBool::new(false);
    if IS_SPENT.swap(true, Ordering::Relaxed) {
        return Err(io::Error::other(Refusal::Spent));
    }
    read_within(io::stdin().lock(), 0, limit)
}

fn read_file(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Err(io::Error::new(io::ErrorKind::IsADirectory, Refusal::Folder));
    }
    let stated = usize::try_from(metadata.len()).unwrap_or(usize::MAX);
    check_size(stated, limit)?;
    read_within(file, stated, limit)
}

/// A pipe states no size, and a file may grow.
fn read_within(source: impl Read, expected: usize, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(expected);
    source.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    check_size(bytes.len(), limit)?;
    Ok(bytes)
}

fn check_size(bytes: usize, limit: usize) -> io::Result<()> {
    if bytes > limit { Err(io::Error::new(io::ErrorKind::FileTooLarge, Refusal::TooLarge(limit))) } else { Ok(()) }
}

fn size(bytes: usize) -> String {
    match bytes.trailing_zeros() {
        20.. => format!("{} MiB", bytes >> 20),
        10.. => format!("{} KiB", bytes >> 10),
        _ => format!("{bytes} bytes"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_input_is_refused_at_the_limit() {
        let error = read_within(io::repeat(b'a'), 0, 900 << 10).unwrap_err();
        assert_eq!(error.to_string(), "it is larger than the limit of 900 KiB");
        assert_eq!(read_within(&b"abc"[..], 0, 3).unwrap(), b"abc");
    }
}
