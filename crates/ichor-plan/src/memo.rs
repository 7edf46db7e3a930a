//! Results that one turn leaves for the next. Each is filed under a hash of all that went into it, so a plan is the same
//! with or without them.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};

use talos_config::{Patch, SecretsBundle};

use crate::hash::Hasher;
use crate::keys::Rekeyed;
use crate::render::{Base, Rendered};

type Digest = [u8; 32];

/// Clones share what they know. It holds keys and configs.
#[derive(Clone, Default)]
pub struct Memo(Arc<Tables>);

#[derive(Default)]
pub(crate) struct Tables {
    pub(crate) bundles: Table<SecretsBundle>,
    pub(crate) bases: Table<Base>,
    pub(crate) renders: Table<Rendered>,
    pub(crate) patches: Table<Patch>,
    pub(crate) rekeyings: Table<Rekeyed>,
    digests: Table<Digest, Vec<u8>>,
    room: usize,
}

impl Memo {
    /// One that keeps at least this many results of each kind, and not only those of the last turns.
    pub fn with_room(room: usize) -> Self {
        Self(Arc::new(Tables { room, ..Tables::default() }))
    }

    /// `uses` is how many of its kind a turn needs.
    pub(crate) fn recall<T: Clone, E>(
        &self,
        table: fn(&Tables) -> &Table<T>,
        (key, uses): (Hasher, usize),
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        table(&self.0).recall(&key.into_bytes(), self.0.room.max(uses), work)
    }

    /// To find a long text again takes a fraction of the time that hashing it does.
    pub(crate) fn digest(&self, text: &[u8], uses: usize) -> Digest {
        let hash = || Ok::<_, Infallible>(Hasher::default().add(text).into_bytes());
        let Ok(digest) = self.0.digests.recall(text, self.0.room.max(uses), hash);
        digest
    }
}

pub(crate) struct Table<T, K = Digest>(Mutex<Generations<K, T>>);

/// What is not asked for in a whole generation is forgotten.
struct Generations<K, T> {
    recent: BTreeMap<K, T>,
    older: BTreeMap<K, T>,
}

impl<T, K> Default for Table<T, K> {
    fn default() -> Self {
        Self(Mutex::new(Generations { recent: BTreeMap::new(), older: BTreeMap::new() }))
    }
}

impl<T: Clone, K: Ord> Table<T, K> {
    fn recall<Q, E>(&self, key: &Q, room: usize, work: impl FnOnce() -> Result<T, E>) -> Result<T, E>
    where
        Q: Ord + ToOwned<Owned = K> + ?Sized,
        K: Borrow<Q>,
    {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = lock().recent.get(key) {
            return Ok(known.clone());
        }
        let earlier = lock().older.remove(key);
        let result = earlier.map_or_else(work, Ok)?;
        let mut generations = lock();
        if generations.recent.len() > room {
            generations.older = std::mem::take(&mut generations.recent);
        }
        generations.recent.insert(key.to_owned(), result.clone());
        Ok(result)
    }
}
