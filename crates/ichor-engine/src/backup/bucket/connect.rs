//! From a destination and its credentials to a client.
//!
//! A client that is given no key asks the cloud's metadata service, so a missing key is refused here.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ichor_api::backup::Destination;
use ichor_plan::SecretData;
use object_store::aws::AmazonS3Builder;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{Certificate, ClientOptions, ObjectStore, RetryConfig};

const AWS_ID: &str = "AWS_ACCESS_KEY_ID";
const AWS_KEY: &str = "AWS_SECRET_ACCESS_KEY";
const AWS_TOKEN: &str = "AWS_SESSION_TOKEN";
const GOOGLE_KEY: &str = "GOOGLE_SERVICE_ACCOUNT_KEY";
const AZURE_ACCOUNT: &str = "AZURE_STORAGE_ACCOUNT_NAME";
const AZURE_KEY: &str = "AZURE_STORAGE_ACCOUNT_KEY";
const AZURE_TOKEN: &str = "AZURE_STORAGE_SAS_TOKEN";
const NAMES: [&str; 7] = [AWS_ID, AWS_KEY, AWS_TOKEN, GOOGLE_KEY, AZURE_ACCOUNT, AZURE_KEY, AZURE_TOKEN];

type Store = Arc<dyn ObjectStore>;

/// The values that a store may be given. Any other could point the client at a file or a host.
#[derive(Clone)]
pub(super) struct Credentials {
    values: BTreeMap<&'static str, String>,
    place: &'static str,
}

impl Credentials {
    pub(super) fn from_secret(secret: &SecretData) -> Self {
        Self::of("the Secret", |name| String::from_utf8(secret.get(name)?.clone()).ok())
    }

    pub(super) fn from_environment() -> Self {
        Self::of("the environment", |name| std::env::var(name).ok())
    }

    fn of(place: &'static str, find: impl Fn(&str) -> Option<String>) -> Self {
        let value = |name| Some((name, find(name)?.trim().to_owned())).filter(|(_, value)| !value.is_empty());
        Self { values: NAMES.into_iter().filter_map(value).collect(), place }
    }

    /// The client panics on a value that cannot go into a header.
    fn optional(&self, name: &str) -> Result<Option<&String>, String> {
        match self.values.get(name) {
            Some(value) if name != GOOGLE_KEY && !value.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err(format!("{name} in {} has characters that no key has", self.place))
            }
            value => Ok(value),
        }
    }

    fn required(&self, name: &str) -> Result<&String, String> {
        self.optional(name)?.ok_or_else(|| format!("{} has no {name}", self.place))
    }

    pub(super) fn scrub(&self, text: &str) -> String {
        let secrets = self.values.iter().filter(|(name, _)| ![AWS_ID, AZURE_ACCOUNT].contains(name));
        let parts = secrets.flat_map(|(_, value)| value.split(['&', '"'])).filter(|part| part.len() >= 8);
        parts.fold(text.to_owned(), |text, part| text.replace(part, "***"))
    }
}

pub(super) fn connect(destination: &Destination, credentials: &Credentials) -> Result<(Store, Path), String> {
    let malformed =
        || "the URL must be s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, az://CONTAINER/PREFIX or file:///PATH".to_owned();
    let (scheme, rest) = destination.url.split_once("://").ok_or_else(malformed)?;
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    let prefix = Path::parse(prefix)
        .map_err(|_| format!("{} has an empty part, a dot or a control character in its path", destination.url))?;
    let is_name =
        !bucket.is_empty() && bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    let store = match scheme {
        "file" if bucket.is_empty() => Arc::new(LocalFileSystem::new().with_fsync(true)),
        "s3" if is_name => s3(bucket, destination, credentials)?,
        "gs" if is_name => google(bucket, destination, credentials)?,
        "az" if is_name => azure(bucket, destination, credentials)?,
        _ => return Err(malformed()),
    };
    Ok((store, prefix))
}

fn s3(bucket: &str, destination: &Destination, credentials: &Credentials) -> Result<Store, String> {
    let mut builder = match destination.ambient_credentials {
        true => AmazonS3Builder::from_env(),
        false => AmazonS3Builder::new()
            .with_access_key_id(credentials.required(AWS_ID)?)
            .with_secret_access_key(credentials.required(AWS_KEY)?),
    };
    if let Some(token) = credentials.optional(AWS_TOKEN)? {
        builder = builder.with_token(token);
    }
    if let Some(region) = &destination.region {
        let is_name = region.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        builder = builder.with_region(is_name.then_some(region).ok_or("the region must be a name such as eu-west-1")?);
    }
    let is_in_host = destination.path_style == Some(false);
    if let Some(endpoint) = endpoint(destination)? {
        builder = builder.with_endpoint(if is_in_host {
            endpoint.replacen("://", &format!("://{bucket}."), 1)
        } else {
            endpoint
        });
    }
    // Not every store has the bulk call, and files are deleted singly anyway.
    let builder =
        builder.with_bucket_name(bucket).with_virtual_hosted_style_request(is_in_host).with_disable_bulk_delete(true);
    Ok(Arc::new(
        builder
            .with_client_options(options(destination)?)
            .with_retry(retries())
            .build()
            .map_err(|error| error.to_string())?,
    ))
}

fn google(bucket: &str, destination: &Destination, credentials: &Credentials) -> Result<Store, String> {
    let mut builder = match destination.ambient_credentials {
        true => GoogleCloudStorageBuilder::from_env(),
        false => GoogleCloudStorageBuilder::new().with_service_account_key(credentials.required(GOOGLE_KEY)?),
    };
    if let Some(endpoint) = endpoint(destination)? {
        builder = builder.with_base_url(&endpoint);
    }
    let built =
        builder.with_bucket_name(bucket).with_client_options(options(destination)?).with_retry(retries()).build();
    Ok(Arc::new(built.map_err(|error| format!("reading Google's credentials: {error}"))?))
}

fn azure(container: &str, destination: &Destination, credentials: &Credentials) -> Result<Store, String> {
    let named =
        || credentials.required(AZURE_ACCOUNT).map(|account| MicrosoftAzureBuilder::new().with_account(account));
    let mut builder = match credentials.optional(AZURE_TOKEN)? {
        _ if destination.ambient_credentials => MicrosoftAzureBuilder::from_env(),
        Some(token) => named()?.with_config(AzureConfigKey::SasKey, token),
        None => named()?
            .with_access_key(credentials.required(AZURE_KEY).map_err(|why| format!("{why}, and no {AZURE_TOKEN}"))?),
    };
    if let Some(endpoint) = endpoint(destination)? {
        builder = builder.with_endpoint(endpoint);
    }
    let built =
        builder.with_container_name(container).with_client_options(options(destination)?).with_retry(retries()).build();
    Ok(Arc::new(built.map_err(|error| error.to_string())?))
}

fn endpoint(destination: &Destination) -> Result<Option<String>, &'static str> {
    let is_plain = |url: &url::Url| {
        matches!(url.scheme(), "http" | "https")
            && !url.authority().contains('@')
            && url.query().or(url.fragment()).is_none()
    };
    let read = |text: &String| {
        let url = url::Url::parse(text).ok().filter(is_plain).filter(|url| url.as_str().parse::<http::Uri>().is_ok());
        url.map(|url| url.as_str().trim_end_matches('/').to_owned())
            .ok_or("the endpoint must be a URL such as https://s3.example.com")
    };
    destination.endpoint.as_ref().map(read).transpose()
}

fn options(destination: &Destination) -> Result<ClientOptions, String> {
    let is_plain = destination.endpoint.as_ref().is_some_and(|url| url.starts_with("http://"));
    let read = |pem: &String| Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|all| !all.is_empty());
    let roots = destination
        .ca_bundle
        .as_ref()
        .map(|pem| read(pem).ok_or("the CA bundle holds no PEM certificate"))
        .transpose()?;
    // A download may take any time, as long as it moves.
    let options = ClientOptions::new().with_timeout_disabled().with_read_timeout(Duration::from_secs(300));
    let options = options.with_allow_http(is_plain).with_no_system_certificates(is_plain || roots.is_some());
    Ok(roots.into_iter().flatten().fold(options, ClientOptions::with_root_certificate))
}

/// The planner tries a failed backup again, and says meanwhile that it fails.
fn retries() -> RetryConfig {
    RetryConfig { max_retries: 4, ..RetryConfig::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(url: &str, values: &[(&str, &str)]) -> Option<String> {
        let secret = values.iter().map(|(key, value)| (key.to_string(), value.as_bytes().to_vec())).collect();
        let destination =
            Destination { url: url.into(), endpoint: Some("http://127.0.0.1:1".into()), ..Destination::default() };
        connect(&destination, &Credentials::from_secret(&secret)).err()
    }

    #[test]
    fn no_client_is_made_without_a_key() {
        assert_eq!(
            refusal("s3://a", &[(AWS_ID, "a"), (AWS_KEY, " \n")]).unwrap(),
            "the Secret has no AWS_SECRET_ACCESS_KEY"
        );
        assert_eq!(refusal("gs://a", &[]).unwrap(), "the Secret has no GOOGLE_SERVICE_ACCOUNT_KEY");
        assert!(refusal("az://a", &[(AZURE_ACCOUNT, "a")]).unwrap().ends_with("and no AZURE_STORAGE_SAS_TOKEN"));
        assert!(refusal("s3://a", &[(AWS_ID, "a\nb"), (AWS_KEY, "c")]).unwrap().contains("characters"));
        assert_eq!(refusal("s3://a/b/", &[(AWS_ID, "a"), (AWS_KEY, "b\n")]), None);
        assert_eq!(refusal("az://a", &[(AZURE_ACCOUNT, "a"), (AZURE_TOKEN, "?sv=1&sig=2")]), None);
    }

    #[test]
    fn an_error_loses_the_keys_that_it_quotes() {
        let credentials = Credentials::from_secret(&[(AZURE_TOKEN.into(), b"sv=1&sig=abcdefgh".to_vec())].into());
        assert_eq!(credentials.scrub("GET /a?sig=abcdefgh&sv=1 failed"), "GET /a?***&sv=1 failed");
    }
}
