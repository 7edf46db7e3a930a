//! `ichor install`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ichor_engine::input;
use ichor_engine::install::{self, Installed, Modules, Release, Settings};
use ichor_engine::tuppr::{TALOSCONFIG_KEY, TALOSCONFIG_SECRET};
use ichor_plan::shard::Selector;
use serde_json::Value;

use crate::config::MAX_FILE_BYTES;
use crate::connection::Connection;
use crate::values::{dns_label, image};
use crate::{output, ui};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    duties: Duties,
    /// The operator's container image. Without it, only Ichor's API is installed. With it, the flags describe the whole
    /// installation, and what an earlier one had besides is removed.
    #[arg(long, value_name = "REF", value_parser = image)]
    image: Option<String>,
    /// How many operators run [default: two while two Nodes have room, else one].
    #[arg(long, value_name = "N", requires = "image", value_parser = clap::value_parser!(u8).range(1..))]
    replicas: Option<u8>,
    /// A further namespace whose objects are served and whose Secrets are read. May be repeated [default: none, or all
    /// for cluster-api].
    #[arg(long, value_name = "NAME", requires = "image", value_delimiter = ',', value_parser = dns_label)]
    watch_namespace: Vec<String>,
    /// Serve the objects, and read the Secrets, of every namespace.
    #[arg(long, requires = "image", conflicts_with = "watch_namespace")]
    watch_all_namespaces: bool,
    /// For clusters: a label selector that gets operators of its own. Repeat it for each shard; a cluster that none
    /// selects is not run.
    #[arg(long, value_name = "SELECTOR", requires = "image")]
    shard_selector: Vec<Selector>,
    /// For upgrades: a further API group that health checks may read. Those that stored checks name are added anyway.
    #[arg(long, value_name = "GROUP", requires = "image", value_delimiter = ',', value_parser = clap::builder::NonEmptyStringValueParser::new())]
    health_check_group: Vec<String>,
    /// For upgrades: a talosconfig with the role os:admin, whose current context is stored in a Secret. Without it,
    /// Talos is asked for one.
    #[arg(long, value_name = "FILE")]
    talosconfig: Option<PathBuf>,
    /// Print the objects instead of applying them. A talosconfig is never printed.
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    provider: ui::Provider,
}

/// The flags that `ichor operator` has too.
#[derive(clap::Args)]
pub(crate) struct Duties {
    /// What to serve: clusters (TalosCluster and its kinds), upgrades (tuppr's kinds), cluster-api (TalosConfig and
    /// its template), or several with commas between.
    #[arg(long, value_name = "MODULES", default_value = "clusters")]
    enable: Vec<Modules>,
    /// For cluster-api: serve only the TalosConfigs whose label cluster.x-k8s.io/watch-filter has this value.
    #[arg(long, value_name = "VALUE", value_parser = label_value)]
    watch_filter: Option<String>,
}

impl Duties {
    /// The modules, and the watch filter.
    pub(crate) fn checked(self, is_sharded: bool) -> Result<(Modules, Option<String>)> {
        let modules = Modules::from_iter(self.enable);
        ensure!(
            modules.cluster_api || self.watch_filter.is_none(),
            "--watch-filter is for cluster-api; add --enable cluster-api"
        );
        ensure!(modules.clusters || !is_sharded, "--shard-selector is for clusters; add --enable clusters");
        Ok((modules, self.watch_filter))
    }
}

pub(crate) const NO_OPERATOR: &str = "No operator is installed, since no --image was given. Run `ichor operator` on any \
                                      machine that reaches the nodes, or install it with `ichor install --image REF`.";

impl Args {
    fn settings(self) -> Result<Settings> {
        let (modules, watch_filter) = self.duties.checked(!self.shard_selector.is_empty())?;
        let (ui, has_image) = (self.provider.to_install()?, self.image.is_some());
        ensure!(has_image || watch_filter.is_none(), "--watch-filter is for the operator; add --image");
        ensure!(has_image || !ui.enabled, "--oidc-issuer installs the web UI; add --image");
        ensure!(modules.upgrades || self.talosconfig.is_none(), "--talosconfig is for upgrades; add --enable upgrades");
        ensure!(
            modules.upgrades || self.health_check_group.is_empty(),
            "--health-check-group is for upgrades; add --enable upgrades"
        );
        Ok(Settings {
            image: self.image.unwrap_or_default(),
            modules,
            replicas: self.replicas.unwrap_or_default(),
            watch_namespaces: distinct(self.watch_namespace),
            watch_all_namespaces: self.watch_all_namespaces,
            watch_filter: watch_filter.unwrap_or_default(),
            shard_selectors: distinct(self.shard_selector.iter().map(Selector::to_string)),
            health_check_groups: distinct(self.health_check_group),
            talos_service_account: self.talosconfig.is_none(),
            ui,
            ..Settings::default()
        })
    }
}

fn distinct(texts: impl IntoIterator<Item = String>) -> Vec<String> {
    std::collections::BTreeSet::from_iter(texts).into_iter().collect()
}

pub(crate) async fn run(args: Args, connection: &Connection) -> Result<()> {
    let (namespace, print, talosconfig) = (&connection.namespace, args.print, args.talosconfig.clone());
    let mut settings = args.settings()?;
    let secret = talosconfig.map(|path| read_secret(namespace, &path)).transpose()?;
    if print {
        if secret.is_some() {
            let note =
                format!("# Left out: the Secret {TALOSCONFIG_SECRET}, with the talosconfig as {TALOSCONFIG_KEY}.\n");
            output::verbatim(&note)?;
        }
        return output::verbatim(&output::yaml_stream(&install::manifests(namespace, &settings))?);
    }

    let (client, modules) = (connection.client().await?, settings.modules);
    if modules.upgrades {
        let in_use = install::health_check_groups(&client).await?;
        settings.health_check_groups = distinct(settings.health_check_groups.into_iter().chain(in_use));
    }
    let overridden = connection.gitops.override_gitops.is_some();
    let release = Release::prepare(&client, namespace, settings.clone(), overridden).await?;
    if modules.upgrades {
        install::provide_talosconfig(&client, namespace, secret).await?;
    }
    let installed = release.install(&client).await?;
    let remains = if modules.cluster_api { install::cabpt_remains(&client).await? } else { Vec::new() };
    output::say(&summary(namespace, &settings, &installed, &remains))
}

fn summary(
    namespace: &str,
    Settings { modules, image, ui, .. }: &Settings,
    Installed { removed, unserved, kept_image }: &Installed,
    remains: &[String],
) -> String {
    let is_default = *modules == Modules::default();
    let api = if is_default { "Ichor's API".into() } else { format!("Ichor's API for {modules}") };
    let mut lines = vec![match image.is_empty() {
        false => format!("Installed {api}, and {image} in namespace {namespace}."),
        true if let Some(kept) = kept_image => format!("Installed {api}. The operator stays as it is, on {kept}."),
        true if is_default => format!("Installed {api}.\n{NO_OPERATOR}"),
        true => format!("Installed {api}.\n{NO_OPERATOR} Both need --enable {modules}."),
    }];
    if !removed.is_empty() {
        lines.push(format!("Removed, since these flags do not call for them: {}.", removed.join(", ")));
    }
    if !unserved.is_empty() {
        lines.push(format!(
            "Warning: with these flags, no operator of this installation runs {}.",
            output::some_of(unserved)
        ));
    }
    if ui.enabled {
        let url = &ui.public_url;
        lines.push(format!("The web UI is behind Service ichor-ui. Route {url} to it, and bind its roles to people."));
    }
    if !remains.is_empty() {
        let commands: String = remains.iter().map(|it| format!("\n  kubectl delete {it}")).collect();
        lines.push(format!(
            "CABPT is still installed. Ichor waits while it runs, and its webhook refuses every TalosConfig once it \
             has stopped. Remove it with:{commands}"
        ));
    }
    lines.join("\n")
}

fn read_secret(namespace: &str, path: &Path) -> Result<Value> {
    let text = input::read(path, MAX_FILE_BYTES)?.text;
    install::talosconfig_secret(namespace, &text).with_context(|| path.display().to_string())
}

fn label_value(text: &str) -> Result<String, &'static str> {
    let is_value = !text.is_empty() && ichor_plan::check::selector::value(text).is_ok();
    if is_value { Ok(text.to_owned()) } else { Err("expected a label's value, such as team-a") }
}
