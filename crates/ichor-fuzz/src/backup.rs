//! A backup is verified or refused. No mutation gets past a MAC or a hash, so an input's first byte says which layer
//! the rest is, and the layers around that are made properly.

#![expect(deprecated, reason = "backups are encrypted to X25519 keys")]

use std::sync::LazyLock;

use age::x25519::{Identity, Recipient};
use futures::{StreamExt, stream};
use ichor_engine::backup::{BackupError, secret_keys, verify};
use ichor_plan::backup::{FileName, Flaw};
use sha2::{Digest, Sha256};
use tokio::runtime::{Builder, Runtime};

use crate::{BUNDLE, Target};

pub(crate) const TARGET: Target = Target {
    name: "backup",
    accepts,
    seeds,
    words: || vec!["k8s:enc:aescbc:v1:key1:", "k8s:enc:secretbox:v1:key2:", "/registry/secrets/", "null", "9999-12-31"],
};

const FILE: u8 = b'f';
const PLAINTEXT: u8 = b'p';
const MANIFEST: u8 = b'm';
const DATABASE: u8 = b'd';
const NAME: u8 = b'n';

const PAGE: usize = 512;

pub(crate) static KEY: LazyLock<String> =
    LazyLock::new(|| secret_keys(&BUNDLE).expect("the bundle has keys").remove(0));

fn identity() -> Identity {
    KEY.parse().expect("an age key")
}

pub(crate) fn recipient() -> &'static Recipient {
    static RECIPIENT: LazyLock<Recipient> = LazyLock::new(|| identity().to_public());
    &RECIPIENT
}

fn accepts(input: &[u8]) -> bool {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().build().expect("a runtime"));
    let file = match input.split_first() {
        Some((&FILE, file)) => file.to_vec(),
        Some((&PLAINTEXT, plaintext)) => encrypted(plaintext),
        Some((&MANIFEST, manifest)) => encrypted(&plaintext(manifest)),
        Some((&DATABASE, database)) => hashed(database),
        Some((&NAME, name)) => return FileName::parse(&String::from_utf8_lossy(name)).is_some(),
        _ => return false,
    };
    let result = RUNTIME.block_on(verify(stream::iter([Ok(file)]).boxed(), &BUNDLE));
    // The seeds' one Secret is noise, and trying the keys on it is the last check.
    matches!(result, Ok(_) | Err(BackupError::Flaw(Flaw::OtherKeys)))
}

fn seeds() -> Vec<Vec<u8>> {
    let stored = include_bytes!("../../ichor/tests/it/backup/format-1.etcd.zst.age");
    let opened = age::decrypt(&identity(), stored).expect("the bundle opens the tests' backup");
    let length = u32::from_le_bytes([opened[4], opened[5], opened[6], opened[7]]);
    let small = plaintext(br#"{"format": 1, "cluster": "demo"}"#);
    let name = FileName::new("demo", "daily", &BUNDLE, jiff::Timestamp::UNIX_EPOCH).to_string();
    let layers = [
        (FILE, &encrypted(&small)[..]),
        (PLAINTEXT, &small),
        (MANIFEST, &opened[8..][..length as usize]),
        (DATABASE, &database()),
        (NAME, name.as_bytes()),
    ];
    layers.map(|(layer, bytes)| [&[layer], bytes].concat()).into()
}

fn encrypted(plaintext: &[u8]) -> Vec<u8> {
    age::encrypt(recipient(), plaintext).expect("anything can be encrypted")
}

fn plaintext(manifest: &[u8]) -> Vec<u8> {
    let snapshot = zstd::encode_all(&hashed(&database())[..], 1).expect("anything can be compressed");
    [&0x184D_2A50_u32.to_le_bytes(), &(manifest.len() as u32).to_le_bytes(), manifest, &snapshot].concat()
}

fn hashed(database: &[u8]) -> Vec<u8> {
    [database, &Sha256::digest(database)].concat()
}

/// The least that passes for one: two pages that describe it, and a leaf with one revision of a Secret.
fn database() -> Vec<u8> {
    let (key, value) = (b"/registry/secrets/a/b", [&b"k8s:enc:secretbox:v1:key2:"[..], &[7; 48]].concat());
    let message = [&[0x0a, key.len() as u8][..], key, &[0x2a, value.len() as u8], &value].concat();
    let revision = [&9_u64.to_be_bytes()[..], b"_", &[0; 8]].concat();
    let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));

    let mut meta = words(&[0, 0, 4, 0, 0xED0C_DAED, 2, PAGE as u32]);
    meta.resize(2 * PAGE, 0);
    let leaf = words(&[2, 0, 2 | 1 << 16, 0, 0, 16, revision.len() as u32, message.len() as u32]);
    let mut database = [meta, leaf, revision, message].concat();
    database.resize(3 * PAGE, 0);
    database
}
