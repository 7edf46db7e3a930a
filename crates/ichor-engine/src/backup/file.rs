//! Backups in plain files.

use std::io::{self, Write};
use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::io::AsyncReadExt;

use super::{BackupError, Pieces};
use crate::Error;
use crate::files::folder_of;

/// A file's bytes.
pub async fn read_file(path: &Path) -> Result<Pieces, BackupError> {
    let failed = {
        let path = path.to_owned();
        move |source| Error::File { operation: "reading", path: path.clone(), source }.into()
    };
    let pieces = stream::try_unfold(tokio::fs::File::open(path).await.map_err(&failed)?, |mut file| async {
        let mut piece = Vec::with_capacity(1 << 20);
        Ok::<_, io::Error>((file.read_buf(&mut piece).await? > 0).then_some((piece, file)))
    });
    Ok(pieces.map_err(failed).boxed())
}

/// Writes a new file that only its owner can read, and returns its size. It appears whole or not at all.
pub async fn write_file(path: &Path, mut pieces: Pieces) -> Result<u64, BackupError> {
    let failed = |source| Error::File { operation: "writing", path: path.to_owned(), source };
    let (mut file, mut size) = (tempfile::NamedTempFile::new_in(folder_of(path)).map_err(failed)?, 0);
    while let Some(piece) = pieces.try_next().await? {
        file.as_file_mut().write_all(&piece).map_err(failed)?;
        size += piece.len() as u64;
    }
    let finish = || {
        file.as_file().sync_all()?;
        file.persist_noclobber(path)?;
        std::fs::File::open(folder_of(path))?.sync_all()
    };
    finish().map_err(failed)?;
    Ok(size)
}
