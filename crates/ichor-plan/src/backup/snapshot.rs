//! Judging a snapshot as it streams by: is it whole, and is it this cluster's?
//!
//! A snapshot is a bbolt database and then its SHA-256. etcd keeps each revision of a key in a leaf page of that, as
//! a protobuf message under a key that starts with the revision.

use sha2::{Digest, Sha256};
use talos_config::SecretsBundle;

const HASH: usize = 32;
const MAGIC: [u8; 4] = 0xED0C_DAED_u32.to_le_bytes();
const PAGE_HEADER: usize = 16;
const LEAF: u64 = 2;
const LEAF_ELEMENT: usize = 16;
const REVISION_KEY: usize = 17;
/// How far past a page's start a value may reach and still be looked at. Every cluster has small Secrets.
const REACH: usize = 128 << 10;

/// Why a snapshot must not be restored.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Flaw {
    /// It does not start as a database does.
    #[error("it is not a snapshot of etcd")]
    NotEtcd,
    /// It does not end in the hash of the rest.
    #[error("the snapshot does not match its SHA-256, so it is truncated or altered")]
    Checksum,
    /// It is shorter than its first page says.
    #[error("the database is truncated: it has {found} of {expected} bytes")]
    Truncated {
        /// What there is.
        found: u64,
        /// What there should be.
        expected: u64,
    },
    /// It holds nothing that could be held against the bundle.
    #[error("the snapshot holds no encrypted Secret, so it is not of a running Talos cluster")]
    NoSecret,
    /// Its newest Secret does not decrypt.
    #[error(
        "the snapshot's Secrets are not encrypted with this bundle's keys: it is another cluster's, or newer than the bundle"
    )]
    OtherKeys,
}

/// Hashes all but the last 32 bytes of a stream.
#[derive(Default)]
pub struct Checksum {
    hasher: Sha256,
    tail: Vec<u8>,
    length: u64,
}

impl Checksum {
    /// Takes the next bytes.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.length += bytes.len() as u64;
        let (body, end) = bytes.split_at(bytes.len().saturating_sub(HASH));
        self.hasher.update(self.tail.drain(..(self.tail.len() + end.len()).saturating_sub(HASH)));
        self.hasher.update(body);
        self.tail.extend(end);
    }

    /// For a snapshot: its length, if it ends in the hash of the rest.
    pub fn check(self) -> Result<u64, Flaw> {
        (self.length > HASH as u64 && self.hasher.finalize()[..] == self.tail)
            .then_some(self.length)
            .ok_or(Flaw::Checksum)
    }

    /// For a bare database: the hash that makes a snapshot of it.
    pub fn into_hash(self) -> [u8; HASH] {
        self.hasher.chain_update(self.tail).finalize().into()
    }
}

/// Reads a snapshot from start to end, in bounded memory.
#[derive(Default)]
pub struct Inspection {
    checksum: Checksum,
    /// From the start of the next page on.
    window: Vec<u8>,
    page: u64,
    page_size: Option<usize>,
    expected_length: u64,
    revision: u64,
    /// The encrypted Secret with the highest revision, as stored.
    newest_secret: Option<(u64, Vec<u8>)>,
}

impl Inspection {
    /// Whether a file with these first bytes is a database of etcd's.
    pub fn is_database(start: &[u8]) -> bool {
        start.get(PAGE_HEADER..PAGE_HEADER + MAGIC.len()) == Some(&MAGIC)
    }

    /// Takes the next bytes.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<(), Flaw> {
        self.checksum.feed(bytes);
        self.window.extend(bytes);
        if self.window.len() < 8 * REACH { Ok(()) } else { self.read_pages(REACH) }
    }

    /// The snapshot's length and its newest revision, if it is whole and the bundle's keys open its Secrets.
    pub fn finish(mut self, bundle: &SecretsBundle) -> Result<(u64, u64), Flaw> {
        self.read_pages(0)?;
        let length = self.checksum.check()?;
        if length < self.expected_length {
            return Err(Flaw::Truncated { found: length, expected: self.expected_length });
        }
        let (_, secret) = self.newest_secret.ok_or(Flaw::NoSecret)?;
        bundle.decrypts_stored(&secret).then_some((length, self.revision)).ok_or(Flaw::OtherKeys)
    }

    /// Every page boundary is tried, since a page that was freed may claim others that have been used again.
    fn read_pages(&mut self, held_back: usize) -> Result<(), Flaw> {
        let window = std::mem::take(&mut self.window);
        let size = self.page_size.or_else(|| page_size(&window)).ok_or(Flaw::NotEtcd)?;
        let mut rest = &window[..];
        while rest.len() >= size + held_back {
            self.read_page(rest, size);
            (rest, self.page) = (&rest[size..], self.page + 1);
        }
        (self.window, self.page_size) = (rest.to_vec(), Some(size));
        Ok(())
    }

    fn read_page(&mut self, page: &[u8], size: usize) -> Option<()> {
        if self.page < 2 {
            self.expected_length =
                self.expected_length.max(number::<8>(page, PAGE_HEADER + 40)?.saturating_mul(size as u64));
        }
        (number::<8>(page, 0)? == self.page && number::<2>(page, 8)? == LEAF).then_some(())?;
        for element in (0..number::<2>(page, 10)? as usize).map(|index| PAGE_HEADER + index * LEAF_ELEMENT) {
            let field = |offset| usize::try_from(number::<4>(page, element + offset)?).ok();
            let (key, rest) = page.get(element.checked_add(field(4)?)?..)?.split_at_checked(field(8)?)?;
            let revision =
                u64::from_be_bytes(*key.first_chunk().filter(|_| key.len() >= REVISION_KEY && key[8] == b'_')?);
            self.revision = self.revision.max(revision);
            let is_newest = self.newest_secret.as_ref().is_none_or(|(newest, _)| revision > *newest);
            if let Some(stored) = rest.get(..field(12)?).filter(|_| is_newest).and_then(encrypted_secret) {
                self.newest_secret = Some((revision, stored.to_vec()));
            }
        }
        Some(())
    }
}

fn page_size(start: &[u8]) -> Option<usize> {
    let size = usize::try_from(number::<4>(start, PAGE_HEADER + 8)?).ok()?;
    (Inspection::is_database(start) && size.is_power_of_two() && (512..=REACH).contains(&size)).then_some(size)
}

fn number<const N: usize>(bytes: &[u8], at: usize) -> Option<u64> {
    Some(bytes.get(at..)?.first_chunk::<N>()?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
}

/// The value of a revision, which is field 5, if its key in field 1 is a Secret's.
fn encrypted_secret(mut message: &[u8]) -> Option<&[u8]> {
    loop {
        let (tag, number) = (varint(&mut message)?, varint(&mut message)?);
        // The other fields are numbers.
        let length = if tag & 7 == 2 { usize::try_from(number).ok()? } else { 0 };
        let (bytes, rest) = message.split_at_checked(length)?;
        match tag >> 3 {
            1 if !bytes.starts_with(b"/registry/secrets/") => return None,
            5 => return bytes.starts_with(b"k8s:enc:").then_some(bytes),
            _ => message = rest,
        }
    }
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let (digits, rest) = bytes.split_at(bytes.iter().take(9).position(|byte| byte & 0x80 == 0)? + 1);
    *bytes = rest;
    Some(digits.iter().rfold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checksum_does_not_depend_on_how_the_stream_is_cut() {
        let body: Vec<u8> = (0..=255).collect();
        let whole = [&body[..], &Sha256::digest(&body)].concat();
        let fed = |bytes: &[u8], size| {
            let mut checksum = Checksum::default();
            bytes.chunks(size).for_each(|chunk| checksum.feed(chunk));
            checksum
        };
        for size in [1, 5, 31, 32, 33, 1000] {
            assert_eq!(fed(&whole, size).check(), Ok(288));
            assert_eq!(fed(&whole[..287], size).check(), Err(Flaw::Checksum));
            assert_eq!(fed(&body, size).into_hash(), whole[256..]);
        }
        assert_eq!(fed(&Sha256::digest([]), 7).check(), Err(Flaw::Checksum));
    }
}
