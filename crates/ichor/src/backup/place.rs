//! Where backups are, as the command line says it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ichor_api::backup::Destination;
use ichor_engine::backup::{Bucket, Entry, Pieces, read_file};
use ichor_plan::backup::FileName;
use talos_config::SecretsBundle;

/// Keys come from the environment, under the names that they have in a TalosEtcdBackup's Secret.
#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Object store")]
pub(crate) struct Store {
    /// The URL of a store other than the cloud's own [default for S3: AWS_ENDPOINT_URL]. Keys come from
    /// AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; from GOOGLE_SERVICE_ACCOUNT_KEY; or from AZURE_STORAGE_ACCOUNT_NAME
    /// and AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN.
    #[arg(long, value_name = "URL")]
    endpoint_url: Option<String>,
    /// S3's region [default: AWS_REGION, then us-east-1].
    #[arg(long, value_name = "NAME")]
    region: Option<String>,
    /// The PEM certificates of the store's private CA [default for S3: AWS_CA_BUNDLE].
    #[arg(long, value_name = "FILE")]
    ca_bundle: Option<PathBuf>,
    /// Name the S3 bucket in the host name, and not in the path.
    #[arg(long)]
    virtual_hosted: bool,
    /// Also let workload identity or the cloud's metadata service give the credentials.
    #[arg(long)]
    ambient_credentials: bool,
}

pub(super) const NAMED: &str =
    "a folder is searched only for files that the operator has named, so name any other itself";

/// A backup, or a folder of them.
pub(crate) struct Place {
    name: String,
    kind: Kind,
}

enum Kind {
    File(PathBuf),
    Store(Bucket),
}

impl Store {
    pub(crate) fn open(&self, place: &str) -> Result<Place> {
        let path = place.strip_prefix("file://").or((!place.contains("://")).then_some(place)).map(Path::new);
        let url = match path {
            Some(path) if !path.is_dir() => {
                path.metadata().with_context(|| format!("reading {place}"))?;
                return Ok(Place { name: place.into(), kind: Kind::File(path.into()) });
            }
            Some(folder) => {
                format!("file://{}", folder.canonicalize()?.to_str().context("the folder's path is not UTF-8")?)
            }
            None => place.to_owned(),
        };
        let variable =
            |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty() && url.starts_with("s3:"));
        let read =
            |path: PathBuf| std::fs::read_to_string(&path).with_context(|| format!("reading {}", path.display()));
        let destination = Destination {
            endpoint: self.endpoint_url.clone().or(variable("AWS_ENDPOINT_URL_S3")).or(variable("AWS_ENDPOINT_URL")),
            region: self.region.clone().or(variable("AWS_REGION")).or(variable("AWS_DEFAULT_REGION")),
            ca_bundle: self.ca_bundle.clone().or(variable("AWS_CA_BUNDLE").map(PathBuf::from)).map(read).transpose()?,
            path_style: Some(!self.virtual_hosted),
            ambient_credentials: self.ambient_credentials,
            credentials_ref: None,
            url,
        };
        Ok(Place::in_store(place, Bucket::open(&destination, None)?))
    }
}

impl Place {
    pub(super) fn in_store(name: &str, bucket: Bucket) -> Self {
        Self { name: name.into(), kind: Kind::Store(bucket) }
    }

    /// The backups in the folder, or only those of the cluster with this bundle, each with its URL.
    pub(super) async fn list(&self, bundle: Option<&SecretsBundle>) -> Result<Vec<(Entry, String)>> {
        let Kind::Store(bucket) = &self.kind else { anyhow::bail!("{} is not a folder", self.name) };
        let (tag, entries) = (bundle.map(FileName::tag_of), bucket.list().await?.into_iter());
        let with_url = |entry: Entry| {
            let url = bucket.url_of(&entry.name);
            (entry, url)
        };
        Ok(entries.filter(|entry| tag.as_ref().is_none_or(|tag| *tag == entry.name.tag)).map(with_url).collect())
    }

    /// The file that is named, or the cluster's newest in the folder. No other stands in for one that is missing.
    pub(crate) async fn fetch(&self, bundle: &SecretsBundle) -> Result<(String, Pieces)> {
        let bucket = match &self.kind {
            Kind::File(path) => return Ok((self.name.clone(), read_file(path).await?)),
            Kind::Store(bucket) => bucket,
        };
        if let Some((newest, url)) = self.list(Some(bundle)).await?.pop() {
            return Ok((url, bucket.get(&newest.name).await?));
        }
        let others = self.list(None).await?.len();
        ensure!(
            others == 0,
            "{} holds no backup of the cluster with this bundle, and {others} of other clusters",
            self.name
        );
        let file = bucket
            .as_file()
            .await?
            .with_context(|| format!("{} is neither a file nor a folder with backups; {NAMED}", self.name))?;
        Ok((self.name.clone(), file))
    }
}
