//! The stored format: `age(manifest, zstd(snapshot))`. The manifest is in a frame that zstd skips, so that
//! `age --decrypt | zstd --decompress` gives the plain snapshot.

mod bridge;

use std::io::{self, BufReader, Read, Write};

use futures::stream::Fuse;
use futures::{StreamExt, TryStreamExt, future, stream};
use ichor_plan::Inputs;
use ichor_plan::backup::{Checksum, Flaw, Inspection, Objects};
use ichor_plan::restore::newest_keys;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use talos_config::SecretsBundle;
use tokio::sync::mpsc;

use self::bridge::{Outlet, Reading};
use super::{BackupError, Pieces, keys};

const FORMAT: u32 = 1;
const SKIPPABLE_FRAME: [u8; 4] = 0x184D_2A50_u32.to_le_bytes();
const AGE: &[u8] = b"age-encryption.org/";
const LARGEST_MANIFEST: u64 = 256 << 20;
/// etcd's pages are mostly empty or repeated, and higher levels gain little on them.
const LEVEL: i32 = 1;
/// The least that S3 takes. Some stores want all parts but the last of one size; their 10,000 parts allow for 48 GiB.
const PART: usize = 5 << 20;
const PIECE: u64 = 1 << 20;
/// With less slack, hashing and compressing take turns instead of a core each.
const BATCHES_AHEAD: usize = 4;

type Batch = Vec<Vec<u8>>;

/// What a backup says of itself.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Manifest {
    /// The cluster's name.
    pub cluster: Option<String>,
    /// When the snapshot was taken.
    pub taken_at: Option<Timestamp>,
    /// The control plane that it is from.
    pub member: Option<String>,
    /// The release of Talos on that.
    pub talos_version: Option<String>,
    /// The release of its API server, which wrote the data.
    pub kubernetes_version: Option<String>,
    /// The cluster's objects, and the Secrets that they name.
    pub objects: Option<Objects>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    rest: T,
}

/// A backup or snapshot that is whole, and this cluster's.
pub struct Verified {
    /// What it says of itself, without the objects. A plain snapshot says nothing.
    pub manifest: Manifest,
    /// The objects.
    pub objects: Option<Inputs>,
    /// The bundle that it was opened with, or a later one that it holds.
    pub keys: SecretsBundle,
    /// The snapshot's size in bytes.
    pub length: u64,
    /// The newest revision in it.
    pub revision: u64,
}

/// The file for a snapshot, in parts. The last comes only once the snapshot has matched its hash.
pub(super) fn seal(
    manifest: &Manifest,
    snapshot: Pieces,
    bundle: &SecretsBundle,
    recipients: &[String],
) -> Result<Pieces, BackupError> {
    seal_after(Scrutiny::Whole(Checksum::default()), manifest, snapshot, bundle, recipients)
}

/// What must hold of a snapshot for its file to be finished.
enum Scrutiny {
    /// Enough for one that a machine of the cluster has just sent.
    Whole(Checksum),
    WholeAndOwn(Box<(Inspection, SecretsBundle)>),
}

impl Scrutiny {
    fn feed(&mut self, bytes: &[u8]) -> Result<(), Flaw> {
        match self {
            Self::Whole(checksum) => checksum.feed(bytes),
            Self::WholeAndOwn(both) => both.0.feed(bytes)?,
        }
        Ok(())
    }

    fn finish(self) -> Result<(), Flaw> {
        match self {
            Self::Whole(checksum) => checksum.check().map(drop),
            Self::WholeAndOwn(both) => both.0.finish(&both.1).map(drop),
        }
    }
}

fn seal_after(
    scrutiny: Scrutiny,
    manifest: &Manifest,
    snapshot: Pieces,
    bundle: &SecretsBundle,
    recipients: &[String],
) -> Result<Pieces, BackupError> {
    let encryptor = keys::encryptor(bundle, recipients)?;
    let frame = manifest_frame(manifest).map_err(BackupError::Sealing)?;
    let ((batches, arriving), (leaving, mut parts)) = (mpsc::channel(BATCHES_AHEAD), mpsc::channel(1));
    let encoding = blocking(move || {
        let last = encode(encryptor, &frame, arriving, Outlet::new(PART, leaving.clone()));
        let _wanted = leaving.blocking_send(last);
        Ok(())
    });
    // The stream drives both halves, so dropping it ends them.
    let work = future::join(scrutinise(snapshot, scrutiny, batches), encoding);
    let crash = stream::once(work).filter_map(|((), ended)| future::ready(ended.err()));
    Ok(stream::select(stream::poll_fn(move |context| parts.poll_recv(context)), crash.map(Err)).boxed())
}

fn manifest_frame(manifest: &Manifest) -> io::Result<Vec<u8>> {
    let manifest = serde_json::to_vec(&Versioned { format: FORMAT, rest: manifest })?;
    let length = u32::try_from(manifest.len()).map_err(io::Error::other)?;
    Ok([&SKIPPABLE_FRAME[..], &length.to_le_bytes(), &manifest].concat())
}

/// Hands on the snapshot, and then an empty batch if it is sound, or else the error.
async fn scrutinise(snapshot: Pieces, mut scrutiny: Scrutiny, batches: mpsc::Sender<Result<Batch, BackupError>>) {
    let mut snapshot = snapshot.fuse();
    let verdict = loop {
        match next_batch(&mut snapshot, &mut scrutiny).await {
            Err(error) => break Err(error),
            Ok(batch) if batch.is_empty() => break scrutiny.finish().map_err(BackupError::from),
            Ok(batch) => {
                if batches.send(Ok(batch)).await.is_err() {
                    return;
                }
            }
        }
    };
    let _wanted = batches.send(verdict.map(|()| Batch::new())).await;
}

/// Compresses and encrypts up to the empty batch that vouches for the snapshot, and returns the last part.
fn encode(
    encryptor: age::Encryptor,
    frame: &[u8],
    mut batches: mpsc::Receiver<Result<Batch, BackupError>>,
    outlet: Outlet,
) -> Result<Vec<u8>, BackupError> {
    let mut encrypted = encryptor.wrap_output(outlet).map_err(BackupError::Sealing)?;
    encrypted.write_all(frame).map_err(BackupError::Sealing)?;
    let mut encoder = zstd::Encoder::new(encrypted, LEVEL).map_err(BackupError::Sealing)?;
    while let Some(batch) = batches.blocking_recv().transpose()? {
        if batch.is_empty() {
            let outlet = encoder.finish().and_then(|encrypted| encrypted.finish());
            return outlet.map(Outlet::into_last_part).map_err(BackupError::Sealing);
        }
        batch.iter().try_for_each(|piece| encoder.write_all(piece)).map_err(BackupError::Sealing)?;
    }
    Err(BackupError::Sealing(io::ErrorKind::UnexpectedEof.into()))
}

/// Empty at the end of the snapshot.
async fn next_batch(snapshot: &mut Fuse<Pieces>, scrutiny: &mut Scrutiny) -> Result<Batch, BackupError> {
    let (mut batch, mut size) = (Vec::new(), 0);
    while size < PIECE
        && let Some(piece) = snapshot.try_next().await?
    {
        scrutiny.feed(&piece)?;
        size += piece.len() as u64;
        batch.push(piece);
    }
    Ok(batch)
}

/// A backup as it is, or a plain snapshot made into one if it is this bundle's.
pub async fn into_sealed(file: Pieces, bundle: &SecretsBundle) -> Result<Pieces, BackupError> {
    match sniff(file).await? {
        (true, backup) => Ok(backup),
        (false, snapshot) => {
            let scrutiny = Scrutiny::WholeAndOwn(Box::new((Inspection::default(), bundle.clone())));
            seal_after(scrutiny, &Manifest::default(), snapshot, bundle, &[])
        }
    }
}

/// Reads a backup or a plain snapshot to its end.
pub async fn verify(file: Pieces, bundle: &SecretsBundle) -> Result<Verified, BackupError> {
    let (mut manifest, mut snapshot) = unseal(file, bundle).await?;
    let mut inspection = Inspection::default();
    while let Some(piece) = snapshot.try_next().await? {
        inspection.feed(&piece)?;
    }
    let objects = manifest.objects.take().map(Objects::into_inputs);
    let keys = newest_keys(bundle, objects.as_ref());
    let (length, revision) = inspection.finish(&keys)?;
    Ok(Verified { manifest, objects, keys, length, revision })
}

/// The manifest and the snapshot of a backup or a plain snapshot.
pub(crate) async fn unseal(file: Pieces, bundle: &SecretsBundle) -> Result<(Manifest, Pieces), BackupError> {
    let (is_backup, file) = sniff(file).await?;
    if !is_backup {
        return Ok((Manifest::default(), file));
    }
    let (identities, file) = (keys::identities(bundle)?, Reading::new(file));
    let (manifest, snapshot) = blocking(move || {
        let decryptor = age::Decryptor::new_buffered(BufReader::new(file));
        let opened = decryptor.and_then(|it| it.decrypt(identities.iter().map(|identity| identity as _)));
        let mut plain = opened.map_err(|error| match error {
            age::DecryptError::NoMatchingKeys => BackupError::WrongKey,
            age::DecryptError::Io(error) => Reading::cause(error),
            _ => BackupError::Damaged,
        })?;
        Ok((read_manifest(&mut plain)?, zstd::Decoder::new(plain).map_err(Reading::cause)?))
    })
    .await?;
    let pieces = stream::try_unfold(snapshot, |mut snapshot| {
        blocking(move || {
            let piece = read_up_to(&mut snapshot, PIECE)?;
            Ok((!piece.is_empty()).then_some((piece, snapshot)))
        })
    });
    Ok((manifest, pieces.boxed()))
}

/// Whether a file with these first 64 bytes looks like a backup or a plain snapshot.
pub fn is_restorable(start: &[u8]) -> bool {
    start.starts_with(AGE) || Inspection::is_database(start)
}

/// Whether it is a backup and not a plain snapshot, and all of it again.
async fn sniff(mut file: Pieces) -> Result<(bool, Pieces), BackupError> {
    let mut start = Vec::new();
    while start.len() < 64
        && let Some(piece) = file.try_next().await?
    {
        start.extend(piece);
    }
    if !is_restorable(&start) {
        return Err(BackupError::Unknown);
    }
    Ok((start.starts_with(AGE), stream::iter([Ok(start)]).chain(file).boxed()))
}

/// The parser's errors are dropped, since they may quote a Secret.
fn read_manifest(plain: &mut impl Read) -> Result<Manifest, BackupError> {
    let header = read_up_to(plain, 8)?;
    let length =
        header.strip_prefix(&SKIPPABLE_FRAME).and_then(|rest| rest.try_into().ok()).ok_or(BackupError::Unknown)?;
    let text = read_up_to(plain, u64::from(u32::from_le_bytes(length)).min(LARGEST_MANIFEST))?;
    match serde_json::from_slice::<Versioned<serde_json::Value>>(&text).map_err(|_| BackupError::Damaged)? {
        Versioned { format: FORMAT, rest } => serde_json::from_value(rest).map_err(|_| BackupError::Damaged),
        Versioned { format, .. } => Err(BackupError::Newer(format)),
    }
}

fn read_up_to(reader: &mut impl Read, length: u64) -> Result<Vec<u8>, BackupError> {
    let mut bytes = Vec::with_capacity(length.min(PIECE) as usize);
    reader.take(length).read_to_end(&mut bytes).map_err(Reading::cause)?;
    Ok(bytes)
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, BackupError> + Send + 'static,
) -> Result<T, BackupError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| BackupError::Sealing(error.into()))?
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};
    use talos_config::Contract;

    use super::*;

    #[test]
    fn parts_are_of_one_size_and_a_snapshot_that_ends_early_has_no_last_part() {
        let bundle = SecretsBundle::generate(Contract::new(1, 6), Timestamp::now()).unwrap();
        let mut noise: Vec<u8> =
            (0..(PART as u32 / 24)).flat_map(|number| Sha256::digest(number.to_le_bytes())).collect();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let parts = |bytes: &[u8]| {
            let pieces = stream::iter(bytes.chunks(1 << 15).map(|piece| Ok(piece.to_vec())).collect::<Vec<_>>());
            let parts = seal(&Manifest::default(), pieces.boxed(), &bundle, &[]).unwrap();
            runtime.block_on(parts.map(|part| part.map(|part| part.len()).ok()).collect::<Vec<_>>())
        };
        assert_eq!(parts(&noise), [Some(PART), None]);
        noise.extend(Sha256::digest(&noise));
        assert!(matches!(parts(&noise)[..], [Some(PART), Some(1..PART)]));
    }

    #[test]
    fn a_later_format_is_named_whatever_its_fields_are() {
        let text = br#"{"format": 2, "objects": 7}"#;
        let plain = [&SKIPPABLE_FRAME[..], &(text.len() as u32).to_le_bytes(), text].concat();
        assert!(matches!(read_manifest(&mut &plain[..]), Err(BackupError::Newer(2))));
    }
}
