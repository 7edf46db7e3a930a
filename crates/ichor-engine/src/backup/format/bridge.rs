//! Between streams, and the blocking readers and writers that age and zstd have.

use std::io::{self, Cursor, Read, Write};

use futures::TryStreamExt;
use tokio::runtime::Handle;
use tokio::sync::mpsc::Sender;

use crate::backup::{BackupError, Pieces};

/// Cuts what is written into parts of one size and sends them on, from a thread that may block.
pub(super) struct Outlet {
    size: usize,
    part: Vec<u8>,
    parts: Sender<Result<Vec<u8>, BackupError>>,
}

impl Outlet {
    pub(super) fn new(size: usize, parts: Sender<Result<Vec<u8>, BackupError>>) -> Self {
        Self { size, part: Vec::with_capacity(size), parts }
    }

    /// Never empty once anything was written, since a full part leaves only when more follows.
    pub(super) fn into_last_part(self) -> Vec<u8> {
        self.part
    }
}

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.part.len() == self.size && !bytes.is_empty() {
            self.parts.blocking_send(Ok(std::mem::take(&mut self.part))).map_err(|_| io::ErrorKind::BrokenPipe)?;
            self.part.reserve_exact(self.size);
        }
        self.part.write(&bytes[..bytes.len().min(self.size - self.part.len())])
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
