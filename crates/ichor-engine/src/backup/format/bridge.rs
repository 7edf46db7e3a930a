//! Between streams, and the blocking readers and writers that age and zstd have.

use std::io::{self, Cursor, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::TryStreamExt;
use tokio::runtime::Handle;

use crate::backup::{BackupError, Pieces};

/// Collects what is written, for another handle to take.
#[derive(Clone, Default)]
pub(super) struct Outlet(Arc<Mutex<Vec<u8>>>);

impl Outlet {
    fn bytes(&self) -> MutexGuard<'_, Vec<u8>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn len(&self) -> usize {
        self.bytes().len()
    }

    pub(super) fn take(&self, most: usize) -> Vec<u8> {
        let mut bytes = self.bytes();
        let (end, mut rest) = (most.min(bytes.len()), Vec::with_capacity(most + most / 4));
        rest.extend_from_slice(&bytes[end..]);
        bytes.truncate(end);
        std::mem::replace(&mut bytes, rest)
    }
}

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Reads a stream, on a thread that may block.
pub(super) struct Reading {
    pieces: futures::stream::Fuse<Pieces>,
    current: Cursor<Vec<u8>>,
    runtime: Handle,
}

impl Reading {
    pub(super) fn new(pieces: Pieces) -> Self {
        Self { pieces: futures::StreamExt::fuse(pieces), current: Cursor::default(), runtime: Handle::current() }
    }

    /// The stream's own error. Any other comes from decoding its bytes.
    pub(super) fn cause(error: io::Error) -> BackupError {
        error.downcast().unwrap_or(BackupError::Damaged)
    }
}

impl Read for Reading {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.position() == self.current.get_ref().len() as u64 {
            match self.runtime.block_on(self.pieces.try_next()).map_err(io::Error::other)? {
                Some(piece) => self.current = Cursor::new(piece),
                None => break,
            }
        }
        self.current.read(buffer)
    }
}
