//! `ichor operator`

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use ichor_engine::alertmanager::Silencer;
use ichor_engine::rotation::EXTRA_CA;
use ichor_engine::tuppr::TALOSCONFIG_SECRET;
use ichor_operator::Options;
use ichor_plan::integration::Announcer;
use ichor_plan::shard::{Selector, Shard};

use crate::connection::Connection;
use crate::install::Duties;
use crate::server::{self, Logging, socket_address};
use crate::values::dns_label;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    duties: Duties,
    /// A namespace whose clusters and TalosConfigs are served and whose Secrets are read. May be repeated [default: all].
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = dns_label)]
    watch_namespace: Vec<String>,
    /// Run only the clusters that this label selector matches. Operators with the same one elect a leader of their own.
    #[arg(long, value_name = "SELECTOR")]
    shard_selector: Option<Selector>,
    /// For upgrades: the Secret in the namespace whose key `config` is a talosconfig.
    #[arg(long, value_name = "NAME", default_value = TALOSCONFIG_SECRET)]
    talosconfig_secret: String,
    /// For upgrades: the Alertmanager in which to hold their silences.
    #[arg(long, env = "ALERTMANAGER_ADDRESS", value_name = "URL", hide_env_values = true)]
    alertmanager_address: Option<String>,
    /// A folder with a file for each HTTP header to send to Alertmanager.
    #[arg(long, env = "ALERTMANAGER_HEADERS_DIR", value_name = "DIR")]
    alertmanager_headers_dir: Option<PathBuf>,
    /// For upgrades: whom to tell when a node's Talos upgrade starts, as a URL of Shoutrrr's or Apprise's.
    #[arg(long, env = "NOTIFICATION_URL", value_name = "URL", hide_env_values = true)]
    notification_url: Option<String>,
    /// Its title. {{ .Node }}, {{ .CurrentVersion }}, {{ .TargetVersion }} and {{ .Plan }} are filled in.
    #[arg(long, env = "NOTIFICATION_TITLE_TEMPLATE", value_name = "TEXT")]
    notification_title_template: Option<String>,
    /// Its message, likewise.
    #[arg(long, env = "NOTIFICATION_MESSAGE_TEMPLATE", value_name = "TEXT")]
    notification_message_template: Option<String>,
    /// Where to serve /metrics, /healthz and /readyz [default: nowhere].
    #[arg(long, value_name = "IP:PORT", value_parser = socket_address)]
    metrics_address: Option<SocketAddr>,
    /// This operator's name in leader election. One that restarts under its old name leads again at once, so no two
    /// may share one [default: a new name each time].
    #[arg(long, env = "POD_NAME", value_name = "NAME")]
    identity: Option<String>,
    #[command(flatten)]
    logging: Logging,
}

pub(crate) async fn run(args: Args, connection: &Connection) -> Result<()> {
    let (modules, watch_filter) = args.duties.checked(args.shard_selector.is_some())?;
    args.logging.start();
    let shutdown = server::shutdown()?;
    let fresh = || format!("ichor-{}-{}", std::process::id(), jiff::Timestamp::now().as_microsecond());
    let silencer = Silencer::new(args.alertmanager_address.as_deref(), args.alertmanager_headers_dir);
    let silencer = silencer.map_err(anyhow::Error::msg)?;
    // A setting that came over from tuppr must not keep the upgrades from running.
    let (title, message) = (args.notification_title_template.as_deref(), args.notification_message_template.as_deref());
    let announcer = args.notification_url.filter(|url| !url.is_empty()).and_then(|url| {
        Announcer::new(&url, title, message).inspect_err(|why| tracing::warn!("{why}, so nobody is notified")).ok()
    });
    let (namespace, watched) = (&connection.namespace, args.watch_namespace.into_iter().collect());
    let options = Options {
        namespace: namespace.clone(),
        identity: args.identity.unwrap_or_else(fresh),
        pod: std::env::var("POD_NAME").ok(),
        modules,
        shard: Shard::new(namespace, args.shard_selector.unwrap_or_default(), watched),
        talosconfig_secret: args.talosconfig_secret,
        silencer,
        announcer,
        watch_filter,
    };
    let listener = match args.metrics_address {
        Some(address) => Some(server::listen(address).await?),
        None => None,
    };
    let mut config = connection.config().await?;
    // kube would retry a refused eviction for minutes, and the loops retry by themselves.
    config.default_retry = false;
    if let Some(text) = std::env::var_os(EXTRA_CA) {
        trust_also(&mut config, text.as_encoded_bytes()).with_context(|| format!("reading {EXTRA_CA}"))?;
    }
    let client = config.try_into().context("using the kubeconfig")?;
    ichor_operator::run(client, options, listener, shutdown).await;
    Ok(())
}

fn trust_also(config: &mut kube::Config, certificates: &[u8]) -> Result<()> {
    // A file that is watched would take the place of the list.
    config.root_cert_file = None;
    config
        .root_cert
        .get_or_insert_default()
        .extend(pem::parse_many(certificates)?.into_iter().map(pem::Pem::into_contents));
    Ok(())
}
