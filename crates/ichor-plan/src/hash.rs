use sha2::{Digest, Sha256};
use talos_config::Config;

/// A hash over a sequence of parts. Each is prefixed with its length, so no two sequences collide.
#[derive(Clone, Default)]
pub(crate) struct Hasher(Sha256);

impl Hasher {
    pub(crate) fn add(mut self, part: impl AsRef<[u8]>) -> Self {
        let part = part.as_ref();
        self.0.update((part.len() as u64).to_be_bytes());
        self.0.update(part);
        self
    }

    pub(crate) fn add_all(self, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        parts.into_iter().fold(self, Self::add)
    }

    pub(crate) fn add_json(self, part: &impl serde::Serialize) -> Self {
        // Only maps with keys that are not text fail to serialise, and the API has none.
        self.add(serde_json::to_vec(part).unwrap_or_default())
    }

    pub(crate) fn into_bytes(self) -> [u8; 32] {
        self.0.finalize().into()
    }

    pub(crate) fn finish(self) -> String {
        hex::encode(self.0.finalize())
    }

    /// Short enough to type. The leading letter keeps YAML from reading it as a number.
    pub(crate) fn finish_short(self) -> String {
        format!("h{}", hex::encode(&self.0.finalize()[..8]))
    }
}

/// For hashes that are never stored: what a type feeds it may change with the compiler.
impl std::hash::Hasher for Hasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        self.clone().into_bytes().first_chunk().copied().map_or(0, u64::from_be_bytes)
    }
}

/// Covers the cluster's random keys too, so it cannot be used to guess a weak value in the config.
pub(crate) fn of_config(config: &Config) -> String {
    Hasher::default().add(config.canonical()).finish()
}
