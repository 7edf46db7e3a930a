//! Results that one turn leaves for the next. Each is filed under a hash of all that went into it, so a plan is the same
//! with or without them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use talos_config::{Patch, SecretsBundle};

use crate::hash::Hasher;
use crate::keys::Rekeyed;
use crate::render::{Base, Rendered};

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
        let lock = || table(&self.0).0.lock().unwrap_or_else(PoisonError::into_inner);
        let key = key.into_bytes();
        if let Some(known) = lock().recent.get(&key) {
            return Ok(known.clone());
        }
        let earlier = lock().older.remove(&key);
        let result = earlier.map_or_else(work, Ok)?;
        let mut generations = lock();
        if generations.recent.len() > self.0.room.max(uses) {
            generations.older = std::mem::take(&mut generations.recent);
        }
        generations.recent.insert(key, result.clone());
        Ok(result)
    }
}

pub(crate) struct Table<T>(Mutex<Generations<T>>);

/// What is not asked for in a whole generation is forgotten.
struct Generations<T> {
    recent: HashMap<[u8; 32], T>,
    older: HashMap<[u8; 32], T>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(Mutex::new(Generations { recent: HashMap::new(), older: HashMap::new() }))
    }
}
