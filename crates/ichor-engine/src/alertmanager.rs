//! Holds silences in Alertmanager, through its v2 API.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri};
use ichor_api::tuppr::{MatchType, Matcher, Silence};
use ichor_plan::integration::Endpoint;
use ichor_plan::silence::{Hold, Keeper, Lease, Notice};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use crate::error::ApiError;

/// For all of a turn's requests together.
const DEADLINE: Duration = Duration::from_secs(3);

/// Keeps the silences of any number of runs.
pub struct Silencer {
    server: Option<Server>,
    keepers: BTreeMap<String, Keeper>,
}

impl Silencer {
    /// Another for the same server, which keeps no silence yet.
    pub fn anew(&self) -> Self {
        Self { server: self.server.clone(), keepers: BTreeMap::new() }
    }

    /// Each file in `headers_dir` is a header of its name, read anew for every request. Nothing is dialled yet.
    pub fn new(address: Option<&str>, headers_dir: Option<PathBuf>) -> Result<Self, String> {
        let server = address.filter(|address| !address.is_empty()).map(|address| Server::new(address, headers_dir));
        Ok(Self { server: server.transpose()?, keepers: BTreeMap::new() })
    }

    /// For one of a cluster's integrations.
    pub(crate) fn at(endpoint: &Endpoint) -> Result<Self, String> {
        let server =
            Server { headers: crate::http::headers(&endpoint.headers)?, ..Server::new(endpoint.url.as_str(), None)? };
        Ok(Self { server: Some(server), keepers: BTreeMap::new() })
    }

    /// Holds the silences of this `author` while its run is in flight, releases them otherwise, and updates `hold`.
    ///
    /// Call it on every turn. It asks Alertmanager after a change and once a minute, for three seconds at most.
    pub async fn keep(
        &mut self,
        author: &str,
        wanted: &[Silence],
        hold: &mut Hold,
        in_flight: bool,
        now: Timestamp,
    ) -> Vec<Notice> {
        let keeper = self.keepers.entry(author.into()).or_default();
        if !keeper.begin(wanted, hold, in_flight, now) {
            return vec![];
        }
        let Some(server) = &self.server else {
            keeper.lacks_alertmanager();
            return keeper.notices();
        };
        let deadline = Instant::now() + DEADLINE;
        match server.leases(author, deadline).await {
            Ok(existing) => {
                for write in keeper.decide(hold, &existing, now) {
                    match server.write(author, &write.lease, deadline).await {
                        Ok(id) => keeper.wrote(hold, &write, &id),
                        Err(why) => keeper.failed(Some(&write), &format!("writing a silence: {why}"), now),
                    }
                }
            }
            Err(why) => keeper.failed(None, &format!("listing silences: {why}"), now),
        }
        keeper.notices()
    }
}

#[derive(Clone)]
struct Server {
    client: kube::Client,
    headers: HeaderMap,
    headers_dir: Option<PathBuf>,
}

impl Server {
    fn new(address: &str, headers_dir: Option<PathBuf>) -> Result<Self, String> {
        let is_usable = |uri: &Uri| {
            let has_host = uri.authority().is_some_and(|authority| !authority.as_str().contains('@'));
            has_host && uri.query().is_none() && matches!(uri.scheme_str(), Some("http" | "https"))
        };
        let uri = address.parse().ok().filter(is_usable);
        let uri = uri.ok_or("Alertmanager's address must be an http or https URL, with no user name and no query")?;
        let client = crate::http::client(uri).map_err(|error| format!("making a client for Alertmanager: {error}"))?;
        Ok(Self { client, headers: HeaderMap::new(), headers_dir })
    }

    async fn leases(&self, author: &str, deadline: Instant) -> Result<Vec<Lease>, String> {
        let all: Vec<Wire> = self.exchange(Method::GET, vec![], deadline).await?;
        let own = all.into_iter().filter(|it| it.created_by == author && it.status.state != "expired");
        Ok(own.map(Wire::into_lease).collect())
    }

    async fn write(&self, author: &str, lease: &Lease, deadline: Instant) -> Result<String, String> {
        #[derive(Deserialize)]
        struct Written {
            #[serde(rename = "silenceID")]
            id: String,
        }
        let body = serde_json::to_vec(&Wire::new(author, lease)).map_err(|error| error.to_string())?;
        self.exchange(Method::POST, body, deadline).await.map(|Written { id }| id)
    }

    /// No error quotes a reply, since a proxy may repeat a header in it.
    async fn exchange<T: DeserializeOwned>(
        &self,
        method: Method,
        body: Vec<u8>,
        deadline: Instant,
    ) -> Result<T, String> {
        let mut request = Request::new(body.into());
        (*request.method_mut(), *request.uri_mut()) = (method, Uri::from_static("/api/v2/silences"));
        *request.headers_mut() =
            self.headers_dir.as_deref().map(read_headers).transpose()?.unwrap_or_else(|| self.headers.clone());
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let exchange = async {
            let transport = |error| ApiError::from(error).to_string();
            let reply = self.client.send(request).await.map_err(transport)?;
            if reply.status() == StatusCode::BAD_REQUEST {
                return Err("Alertmanager refused it as invalid: check the matchers".into());
            } else if !reply.status().is_success() {
                return Err(format!("Alertmanager answered {}", reply.status()));
            }
            let bytes = reply.into_body().collect_bytes().await.map_err(transport)?;
            serde_json::from_slice(&bytes).map_err(|_| "the reply is not that of Alertmanager's v2 API".into())
        };
        timeout_at(deadline, exchange).await.unwrap_or_else(|_| Err("Alertmanager did not reply in time".into()))
    }
}

fn read_headers(folder: &Path) -> Result<HeaderMap, String> {
    let unreadable = |error| format!("reading the headers in {}: {error}", folder.display());
    let mut headers = HeaderMap::new();
    for entry in std::fs::read_dir(folder).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let (file, path) = (entry.file_name(), entry.path());
        // A mounted Secret also holds the kubelet's own folders and links.
        if file.as_encoded_bytes().starts_with(b".") || !path.is_file() {
            continue;
        }
        let name = HeaderName::from_bytes(file.as_encoded_bytes());
        let name = name.map_err(|_| format!("{} is not named like a header", path.display()))?;
        let value = HeaderValue::from_bytes(std::fs::read(&path).map_err(unreadable)?.trim_ascii());
        let mut value = value.map_err(|_| format!("{} does not hold one line of text", path.display()))?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wire {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    created_by: String,
    comment: String,
    matchers: Vec<WireMatcher>,
    starts_at: Timestamp,
    ends_at: Timestamp,
    #[serde(skip_serializing)]
    status: WireStatus,
}

#[derive(Default, Deserialize)]
struct WireStatus {
    state: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireMatcher {
    name: String,
    value: String,
    is_regex: bool,
    /// Absent means true.
    is_equal: Option<bool>,
}

impl Wire {
    fn new(author: &str, lease: &Lease) -> Self {
        let Lease { id, comment, matchers, starts: starts_at, ends: ends_at } = lease.clone();
        let matchers = matchers.into_iter().map(|Matcher { name, value, match_type }| WireMatcher {
            name,
            value,
            is_regex: matches!(match_type, MatchType::Matches | MatchType::DoesNotMatch),
            is_equal: Some(matches!(match_type, MatchType::Equal | MatchType::Matches)),
        });
        let (created_by, status) = (author.into(), WireStatus::default());
        Self { id, created_by, comment, matchers: matchers.collect(), starts_at, ends_at, status }
    }

    fn into_lease(self) -> Lease {
        let matchers = self.matchers.into_iter().map(|WireMatcher { name, value, is_regex, is_equal }| {
            let match_type = match (is_regex, is_equal.unwrap_or(true)) {
                (false, true) => MatchType::Equal,
                (false, false) => MatchType::NotEqual,
                (true, true) => MatchType::Matches,
                (true, false) => MatchType::DoesNotMatch,
            };
            Matcher { name, value, match_type }
        });
        let Self { id, comment, starts_at: starts, ends_at: ends, .. } = self;
        Lease { id, comment, matchers: matchers.collect(), starts, ends }
    }
}
