//! A folder of backups in an object store or on a volume.

mod connect;

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use ichor_api::backup::Destination;
use ichor_plan::SecretData;
use ichor_plan::backup::FileName;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt};
use tokio::task::JoinSet;
use tokio::time::timeout;

use self::connect::Credentials;
use super::{BackupError, Pieces};
use crate::error::root_cause;

/// With the few parts that wait their turn, this bounds the memory.
const PARTS_IN_FLIGHT: usize = 2;
/// A part is given up on below about 30 kB/s.
const PART_DEADLINE: Duration = Duration::from_secs(600);

/// Nothing is dialled until it is used.
#[derive(Clone)]
pub struct Bucket {
    store: Arc<dyn ObjectStore>,
    prefix: Path,
    url: String,
    credentials: Credentials,
}

/// A backup in a [`Bucket`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// Its name.
    pub name: FileName,
    /// Its size in bytes.
    pub size: u64,
}

impl Bucket {
    /// Without a Secret, the variables that have the names of its keys serve.
    pub fn open(destination: &Destination, secret: Option<&SecretData>) -> Result<Self, BackupError> {
        let credentials = secret.map_or_else(Credentials::from_environment, Credentials::from_secret);
        match connect::connect(destination, &credentials) {
            Ok((store, prefix)) => {
                Ok(Self { store, prefix, url: destination.url.trim_end_matches('/').into(), credentials })
            }
            Err(why) => Err(BackupError::Store(credentials.scrub(&why))),
        }
    }

    /// Where a backup of this name is.
    pub fn url_of(&self, name: &FileName) -> String {
        format!("{}/{name}", self.url)
    }

    /// The files directly in the folder that have the names of backups, the oldest first.
    pub async fn list(&self) -> Result<Vec<Entry>, BackupError> {
        let found = self
            .store
            .list_with_delimiter(Some(&self.prefix))
            .await
            .map_err(|error| self.failure("listing", &error))?;
        let entry = |it: object_store::ObjectMeta| {
            Some(Entry { name: FileName::parse(it.location.filename()?)?, size: it.size })
        };
        let mut entries: Vec<_> = found.objects.into_iter().filter_map(entry).collect();
        entries.sort();
        Ok(entries)
    }

    /// A backup's bytes.
    pub async fn get(&self, name: &FileName) -> Result<Pieces, BackupError> {
        self.download(&self.path_of(name))
            .await?
            .ok_or_else(|| BackupError::Store(format!("{} is gone", self.url_of(name))))
    }

    /// The bytes of the file that the URL itself names, unless it names a folder or nothing.
    pub async fn as_file(&self) -> Result<Option<Pieces>, BackupError> {
        if self.prefix.is_root() { Ok(None) } else { self.download(&self.prefix).await }
    }

    async fn download(&self, path: &Path) -> Result<Option<Pieces>, BackupError> {
        let bucket = self.clone();
        let failed = move |error| bucket.failure("reading", &error);
        match self.store.get(path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found.map_err(&failed)?.into_stream().map_ok(Vec::from).map_err(failed).boxed())),
        }
    }

    /// Stores a file, which appears whole or not at all, and returns its size.
    pub(super) async fn put(&self, name: &FileName, parts: Pieces) -> Result<u64, BackupError> {
        let (path, failed) = (self.path_of(name), |error| self.failure("writing to", &error));
        let mut upload = self.store.put_multipart(&path).await.map_err(failed)?;
        let sent = self.send(&mut *upload, parts).await;
        if sent.is_err() {
            let _gone_or_left_to_the_stores_rules = upload.abort().await;
        }
        let (sent, stored) = (sent?, self.store.head(&path).await.map_err(failed)?.size);
        if stored != sent {
            self.delete(name).await?;
            return Err(BackupError::Store(format!("{} kept {stored} of {sent} bytes", self.url)));
        }
        Ok(sent)
    }

    async fn send(&self, upload: &mut dyn MultipartUpload, mut parts: Pieces) -> Result<u64, BackupError> {
        let failed = |error: &(dyn std::error::Error + 'static)| self.failure("writing to", error);
        let (mut in_flight, mut size) = (JoinSet::new(), 0);
        loop {
            let part = parts.try_next().await?;
            let room = if part.is_some() { PARTS_IN_FLIGHT - 1 } else { 0 };
            while in_flight.len() > room
                && let Some(ended) = in_flight.join_next().await
            {
                let in_time: Result<object_store::Result<()>, _> = ended.map_err(|error| failed(&error))?;
                in_time.map_err(|error| failed(&error))?.map_err(|error| failed(&error))?;
            }
            let Some(part) = part else { return upload.complete().await.map(|_| size).map_err(|error| failed(&error)) };
            size += part.len() as u64;
            in_flight.spawn(timeout(PART_DEADLINE, upload.put_part(part.into())));
        }
    }

    pub(super) async fn delete(&self, name: &FileName) -> Result<(), BackupError> {
        self.store.delete(&self.path_of(name)).await.map_err(|error| self.failure("deleting from", &error))
    }

    fn path_of(&self, name: &FileName) -> Path {
        self.prefix.clone().join(name.to_string())
    }

    /// The outer causes only repeat the request and the inner ones.
    fn failure(&self, operation: &str, error: &(dyn std::error::Error + 'static)) -> BackupError {
        let why = root_cause(error);
        BackupError::Store(self.credentials.scrub(&format!("{operation} {}: {}", self.url, without_markup(&why))))
    }
}

/// A store's refusal is an XML document that may quote the request. Only its code and message are kept.
fn without_markup(text: &str) -> String {
    let element = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0.trim());
    match element("Code") {
        Some(code) => {
            format!("the store answered {code}{}", element("Message").map(|it| format!(": {it}")).unwrap_or_default())
        }
        None => text.chars().take(400).collect(),
    }
}
