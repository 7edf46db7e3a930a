//! Reads files encrypted with SOPS.
//!
//! SOPS leaves keys in the clear and seals each value with AES-GCM under one data key, bound to the keys above it.
//! The top-level `sops` entry holds that data key, wrapped for each recipient, and a sealed SHA-512 of all values in
//! all documents: the MAC.
//!
//! The rules in that entry for which values to encrypt are not evaluated, since each sealed value says that it is one.
//! Nothing authenticates those rules, so holding the file to them would stop no forgery that the MAC lets through.

mod age_keys;
mod data_key;
mod program;
mod sealed;
mod tree;

use std::io;
use std::process::ExitStatus;

use jiff::Timestamp;
use sha2::{Digest, Sha512};

use self::sealed::{DataKey, Opened};
use self::tree::{Node, Scalar};

/// Starts the hash when it covers only sealed values, so that one kind of MAC cannot pass for the other.
const ONLY_SEALED_SALT: &[u8; 32] = b"\x8a\x3f\xd2\xad\x54\xce\x66\x52\x7b\x10\x34\xf3\xd1\x47\xbe\x0b\
    \x0b\x97\x5b\x3b\xf4\x4f\x72\xc6\xfd\xad\xec\x81\x76\xf2\x7d\x69";

/// No message quotes a value or a key.
#[derive(Debug, thiserror::Error)]
pub(super) enum SopsError {
    #[error("it holds values encrypted by SOPS, but not the `sops` entry that has their key")]
    NoMetadata,
    #[error("its documents were not encrypted together; give each encrypted file by itself")]
    Mixed,
    #[error("its `sops` entry has no valid `{0}`")]
    Metadata(&'static str),
    #[error("it holds {0}, which sops does not write")]
    Foreign(&'static str),
    #[error("it is nested deeper than the limit of {0} levels")]
    TooDeep(usize),
    #[error("the value of {0} was changed or moved after it was encrypted")]
    Value(String),
    #[error("the value of {0} is not UTF-8 text")]
    NotText(String),
    #[error("its MAC does not match, so it was changed or reordered after it was encrypted; edit it only with sops")]
    Mac,
    #[error("found no age key for {recipients} ({searched})")]
    NoKey { recipients: String, searched: String },
    #[error("its key takes the `sops` program, which could not be run")]
    NoProgram(#[source] io::Error),
    #[error("`sops` could not get its key:\n{0}")]
    ProgramHasNoKey(String),
    #[error("`sops` failed ({0}); run `sops --decrypt` on the file to see why")]
    Program(ExitStatus),
}

/// The plain text, or `None` if the text is not encrypted.
pub(super) fn decrypt(text: &str) -> Result<Option<String>, SopsError> {
    if !text.contains(sealed::PREFIX) {
        return Ok(None);
    }
    // Whoever parses the text next reports a syntax error, with its place.
    let Some(mut documents) = tree::read(text)? else { return Ok(None) };
    let Some(metadata) = take_metadata(&mut documents)? else { return Ok(None) };
    let is_wrapped = text.trim_start().starts_with('{') && wrapped_text(&documents).is_some();

    let Some(key) = data_key::find(&metadata)? else { return program::decrypt(text, is_wrapped).map(Some) };
    let mut opener = Opener::new(&key, metadata.text("mac_only_encrypted") == Some("true"));
    for document in &mut documents {
        opener.open(document, "")?;
    }
    opener.verify(&metadata)?;
    Ok(Some(wrapped_text(&documents).filter(|_| is_wrapped).map_or_else(|| tree::write(&documents), str::to_owned)))
}

/// Each document carries a copy of the same metadata.
fn take_metadata(documents: &mut [Node]) -> Result<Option<Node>, SopsError> {
    if !documents.iter().any(Node::holds_sealed) {
        return Ok(None);
    }
    let copies: Vec<_> = documents.iter_mut().map(|document| document.remove("sops")).collect();
    if !copies.is_sorted_by(|one, next| one == next) {
        return Err(SopsError::Mixed);
    }
    copies.into_iter().next().flatten().map(Some).ok_or(SopsError::NoMetadata)
}

/// What sops cannot read as a map, such as an RFC 6902 patch, it seals whole, as the one value of a JSON object.
fn wrapped_text(documents: &[Node]) -> Option<&str> {
    match documents {
        [document @ Node::Map(entries)] if entries.len() == 1 => document.text("data"),
        _ => None,
    }
}

/// Replaces sealed values with what they hold, and hashes the values on its way.
struct Opener<'a> {
    key: &'a DataKey,
    hash: Sha512,
    hashes_only_sealed: bool,
}

impl<'a> Opener<'a> {
    fn new(key: &'a DataKey, hashes_only_sealed: bool) -> Self {
        let hash = if hashes_only_sealed { Sha512::new_with_prefix(ONLY_SEALED_SALT) } else { Sha512::new() };
        Self { key, hash, hashes_only_sealed }
    }

    /// `path` is each key above the node, followed by a colon. Returns whether the node was a comment, which is how
    /// sops stores those that stood in a list.
    fn open(&mut self, node: &mut Node, path: &str) -> Result<bool, SopsError> {
        match node {
            Node::Map(entries) => {
                for (key, value) in entries {
                    if self.open(value, &format!("{path}{key}:"))? {
                        return Err(SopsError::Foreign("a comment in place of a value"));
                    }
                }
            }
            Node::List(items) => {
                for mut item in std::mem::take(items) {
                    if !self.open(&mut item, path)? {
                        items.push(item);
                    }
                }
            }
            Node::Scalar(scalar) if scalar.is_sealed() => {
                let Opened::Value(value) = self.key.open(&scalar.text, path)? else { return Ok(true) };
                self.hash.update(&*value.hashed());
                *scalar = value;
            }
            Node::Scalar(_) if self.hashes_only_sealed => {}
            Node::Scalar(scalar) => self.hash.update(&*scalar.hashed()),
            Node::Unsupported(what) => return Err(SopsError::Foreign(what)),
        }
        Ok(false)
    }

    fn verify(self, metadata: &Node) -> Result<(), SopsError> {
        let field = |name| metadata.text(name).ok_or(SopsError::Metadata(name));
        // The MAC is bound to the time as sops spells it, and a formatter may have spelled it otherwise.
        let modified: Timestamp = field("lastmodified")?.parse().or(Err(SopsError::Metadata("lastmodified")))?;
        match self.key.open(field("mac")?, &modified.to_string()) {
            Ok(Opened::Value(Scalar { text, .. })) if text == hex::encode_upper(self.hash.finalize()) => Ok(()),
            _ => Err(SopsError::Mac),
        }
    }
}
