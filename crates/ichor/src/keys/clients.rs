//! `ichor talosconfig` and `ichor kubeconfig`

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use ichor_api::cluster::Endpoint;
use ichor_engine::talos::validity;
use jiff::{SignedDuration, Span, SpanRelativeTo};

use super::destination::Destination;
use super::read_bundle;

const ROLES: [&str; 7] = [
    "os:admin",
    "os:operator",
    "os:reader",
    "os:etcd:backup",
    "os:image:verifier",
    "os:meta:writer",
    "os:impersonator",
];

/// As long as a bundle's CAs last.
const MAX_LIFETIME: SignedDuration = SignedDuration::from_hours(3650 * 24);

#[derive(clap::Args)]
struct Issue {
    /// The cluster's secrets bundle.
    #[arg(long, value_name = "FILE")]
    secrets: PathBuf,
    /// The cluster's name, which the context is named after.
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    cluster: String,
    /// How long the certificate is valid, such as 8h or 30d. It cannot be revoked.
    #[arg(long, value_name = "DURATION", default_value = "365d", value_parser = lifetime)]
    lifetime: SignedDuration,
    /// The file to write, or - for standard output.
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    out: PathBuf,
    /// Overwrite the file if it exists.
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
pub(crate) struct TalosArgs {
    #[command(flatten)]
    issue: Issue,
    /// The control planes that talosctl connects to.
    #[arg(short, long, value_name = "ADDR", value_delimiter = ',', value_parser = address)]
    endpoints: Vec<String>,
    /// The machines that talosctl addresses unless told otherwise.
    #[arg(long, value_name = "ADDR", value_delimiter = ',', value_parser = address)]
    nodes: Vec<String>,
    /// One or two roles.
    #[arg(long, value_name = "ROLE", value_delimiter = ',', default_value = "os:admin", value_parser = ROLES)]
    roles: Vec<String>,
}

#[derive(clap::Args)]
pub(crate) struct KubernetesArgs {
    #[command(flatten)]
    issue: Issue,
    /// The address or URL of the Kubernetes API, with a port unless that is 6443.
    #[arg(long, value_name = "ADDR", value_parser = crate::init::endpoint)]
    endpoint: Endpoint,
}

pub(super) fn talosconfig(TalosArgs { issue, endpoints, nodes, roles }: &TalosArgs) -> Result<()> {
    let destination = Destination::new(&issue.out, issue.force)?;
    let roles: Vec<_> = roles.iter().map(String::as_str).collect();
    let credentials = read_bundle(&issue.secrets)?.talos_client(&roles, validity(issue.lifetime))?;
    destination.write(&credentials.talosconfig(&issue.cluster, endpoints, nodes))
}

pub(super) fn kubeconfig(KubernetesArgs { issue, endpoint }: &KubernetesArgs) -> Result<()> {
    let destination = Destination::new(&issue.out, issue.force)?;
    let credentials = read_bundle(&issue.secrets)?.kubernetes_admin(validity(issue.lifetime))?;
    destination.write(&credentials.kubeconfig(&issue.cluster, &endpoint.url()))
}

fn lifetime(text: &str) -> Result<SignedDuration, &'static str> {
    let span = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let lifetime = span.ok().filter(|lifetime| (SignedDuration::from_secs(1)..=MAX_LIFETIME).contains(lifetime));
    lifetime.ok_or("expected a time such as 8h or 30d, from 1s to 3650d")
}

fn address(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    crate::init::endpoint(text).map(|_| text.to_owned())
}
