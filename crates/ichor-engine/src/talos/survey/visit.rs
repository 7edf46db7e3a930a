//! One look at one address.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use ichor_api::machine::host_of;
use ichor_plan::{Configured, Contact};
use serde_json::Value;
use talos_client::{Credentials, Node};
use talos_config::{Config, MachineType};

use crate::talos::read::{self, Unreadable};

const LOOKUP_DEADLINE: Duration = Duration::from_secs(5);

pub(super) struct Visit {
    pub(super) endpoint: String,
    pub(super) contact: Contact,
    pub(super) node: Option<Node>,
    pub(super) is_forbidden: bool,
    config: Option<Config>,
}

pub(super) async fn visit(endpoint: &str, credentials: &Credentials) -> Visit {
    if endpoint.is_empty() {
        return Visit::failed(endpoint, "its endpoint is empty; fill in the machine's address".into());
    }
    let mut visit = Visit::failed(endpoint, String::new());
    let read = async {
        match talos_client::probe(endpoint, Some(credentials)).await? {
            talos_client::Contact::Configured(node) => {
                let config = node.active_config().await;
                visit.is_forbidden = config.as_ref().is_err_and(talos_client::Error::is_forbidden);
                visit.config = Config::parse_lenient(&config?).ok();
                read::configured(visit.node.insert(node)).await
            }
            talos_client::Contact::Maintenance(node) => read::blank(&node).await,
            talos_client::Contact::Foreign => Ok(Contact::Foreign),
        }
    };
    let contact = read.await.unwrap_or_else(|Unreadable(why)| Contact::Unreachable(why));
    Visit { contact, ..visit }
}

/// An endpoint's host as it is written, and as the cluster would name it. No machine is dialled for this.
pub(super) async fn spellings(endpoint: &str) -> Vec<String> {
    let host = host_of(endpoint);
    if host.is_empty() {
        return Vec::new();
    }
    let found = tokio::time::timeout(LOOKUP_DEADLINE, tokio::net::lookup_host((host, 0))).await;
    found.into_iter().flatten().flatten().map(|address| address.ip().to_string()).chain([host.to_owned()]).collect()
}

impl Visit {
    pub(super) fn failed(endpoint: &str, why: String) -> Self {
        let contact = Contact::Unreachable(why);
        Self { endpoint: endpoint.to_owned(), contact, node: None, is_forbidden: false, config: None }
    }

    pub(super) fn live(&self) -> Option<&Configured> {
        if let Contact::Configured(live) = &self.contact { Some(live) } else { None }
    }

    /// Why no config was read.
    pub(super) fn trouble(&self) -> Option<String> {
        let endpoint = &self.endpoint;
        match &self.contact {
            Contact::Configured(_) => None,
            Contact::Unreachable(why) => Some(why.clone()),
            Contact::Foreign => Some(format!("{endpoint} belongs to another cluster than these credentials")),
            Contact::Blank(_) => Some(format!("{endpoint} is in maintenance mode, and has no config")),
        }
    }

    pub(super) fn node_name(&self) -> Option<&str> {
        self.live()?.node_name.as_deref()
    }

    pub(super) fn is_control_plane(&self) -> bool {
        self.config.as_ref().and_then(Config::machine_type).is_some_and(|it| it != MachineType::Worker)
    }

    /// The addresses on its links.
    pub(super) fn addresses(&self) -> impl Iterator<Item = String> {
        let links = self.live().into_iter().flat_map(|live| &live.hardware.links);
        links.flat_map(|link| &link.addresses).map(|subnet| subnet.addr().to_string())
    }

    /// The VIPs in its config.
    pub(super) fn shared_addresses(&self) -> BTreeSet<String> {
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let mut named = Vec::new();
        for document in self.config.iter().flat_map(Config::documents) {
            if document["kind"].as_str().is_some_and(|kind| kind.ends_with("VIPConfig")) {
                named.push(document["name"].clone());
            }
            for link in items(&document["machine"]["network"]["interfaces"]) {
                named.extend(items(&link["vlans"]).iter().chain([&link]).map(|link| link["vip"]["ip"].clone()));
            }
        }
        named.iter().filter_map(|it| Some(it.as_str()?.parse::<IpAddr>().ok()?.to_string())).collect()
    }
}
