//! `ichor talosconfig` and `ichor kubeconfig`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use ichor_api::ResourceExt;
use ichor_api::cluster::Endpoint;
use ichor_engine::talos::validity;
use ichor_plan::{Inputs, backup};
use jiff::{SignedDuration, Span, SpanRelativeTo};
use talos_config::SecretsBundle;

use super::destination::Destination;
use super::read_bundle;
use crate::connection::Connection;
use crate::{online, values};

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

/// For the files that a cluster's owner is handed with its bundle.
pub(crate) const OWNER_LIFETIME: SignedDuration = SignedDuration::from_hours(365 * 24);

#[derive(clap::Args)]
struct Issue {
    /// The cluster's secrets bundle [default: the one in the Kubernetes API].
    #[arg(long, value_name = "FILE", requires = "cluster")]
    secrets: Option<PathBuf>,
    /// The cluster's name, which the context is named after [default: the only one in the namespace].
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    cluster: Option<String>,
    /// How long the certificate is valid, such as 8h or 30d. It cannot be revoked.
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = lifetime)]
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
    /// The control planes that talosctl connects to [default: all, unless --secrets is given].
    #[arg(short, long, value_name = "ADDR", value_delimiter = ',', value_parser = address)]
    endpoints: Vec<String>,
    /// The machines that talosctl addresses unless told otherwise.
    #[arg(long, value_name = "ADDR", value_delimiter = ',', value_parser = address)]
    nodes: Vec<String>,
    /// One or two roles.
    #[arg(long, value_name = "ROLE", value_delimiter = ',', default_value = "os:reader", value_parser = ROLES)]
    roles: Vec<String>,
}

#[derive(clap::Args)]
pub(crate) struct KubernetesArgs {
    #[command(flatten)]
    issue: Issue,
    /// The address or URL of the Kubernetes API, with a port unless that is 6443. It is needed with --secrets.
    #[arg(long, value_name = "ADDR", value_parser = values::endpoint)]
    endpoint: Option<Endpoint>,
}

impl Issue {
    /// The cluster's name, its keys, and its objects if those are where the keys come from.
    fn source(&self, connection: &Connection) -> Result<(String, SecretsBundle, Option<Inputs>)> {
        if let Some((path, cluster)) = self.secrets.as_ref().zip(self.cluster.clone()) {
            return Ok((cluster, read_bundle(path)?, None));
        }
        let inputs = online(connection.inputs(self.cluster.as_deref()))?;
        let bundle = inputs.bundle()?;
        ensure!(
            !bundle.rotation().is_some_and(|it| it.changes_cas()),
            "the CAs are being rotated; give the old or the new bundle with --secrets"
        );
        Ok((inputs.cluster.name_any(), bundle, Some(inputs)))
    }
}

pub(super) fn talosconfig(
    TalosArgs { issue, endpoints, nodes, roles }: &TalosArgs,
    connection: &Connection,
) -> Result<()> {
    let destination = Destination::new(&issue.out, issue.force)?;
    let (roles, (cluster, bundle, inputs)) =
        (Vec::from_iter(roles.iter().map(String::as_str)), issue.source(connection)?);
    let endpoints = match inputs.filter(|_| endpoints.is_empty()) {
        Some(inputs) => backup::members(&inputs).into_values().collect(),
        None => endpoints.clone(),
    };
    destination.write(&bundle.talos_client(&roles, validity(issue.lifetime))?.talosconfig(&cluster, &endpoints, nodes))
}

pub(super) fn kubeconfig(KubernetesArgs { issue, endpoint }: &KubernetesArgs, connection: &Connection) -> Result<()> {
    let destination = Destination::new(&issue.out, issue.force)?;
    let (cluster, bundle, inputs) = issue.source(connection)?;
    let endpoint =
        endpoint.clone().or(inputs.map(|it| it.cluster.spec.endpoint)).context("--secrets needs --endpoint")?;
    destination.write(&bundle.kubernetes_admin(validity(issue.lifetime))?.kubeconfig(&cluster, &endpoint.url()))
}

fn lifetime(text: &str) -> Result<SignedDuration, &'static str> {
    let span = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let lifetime = span.ok().filter(|lifetime| (SignedDuration::from_secs(1)..=MAX_LIFETIME).contains(lifetime));
    lifetime.ok_or("expected a time such as 8h or 30d, from 1s to 3650d")
}

fn address(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    values::endpoint(text).map(|_| text.to_owned())
}
