//! `ichor install`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ichor_engine::input;
use ichor_engine::install::{self, Modules};
use ichor_engine::tuppr::{TALOSCONFIG_KEY, TALOSCONFIG_SECRET};
use serde_json::Value;

use crate::config::MAX_FILE_BYTES;
use crate::connection::Connection;
use crate::{output, ui};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to serve: clusters (TalosCluster and its kinds), upgrades (tuppr's kinds), cluster-api (TalosConfig and
    /// its template), or several with commas between. The operator serves nothing else afterwards.
    #[arg(long, value_name = "MODULES", default_value_t)]
    enable: Modules,
    /// For cluster-api: serve only the TalosConfigs whose label cluster.x-k8s.io/watch-filter has this value.
    #[arg(long, value_name = "VALUE", value_parser = label_value)]
    watch_filter: Option<String>,
    /// For upgrades: a talosconfig with the role os:admin, whose current context is stored in a Secret. Without it,
    /// Talos is asked for one.
    #[arg(long, value_name = "FILE")]
    talosconfig: Option<PathBuf>,
    /// The operator's container image. Without it, only Ichor's API is installed.
    #[arg(long, value_name = "REF", value_parser = image)]
    image: Option<String>,
    /// Print the objects instead of applying them. A talosconfig is never printed.
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    provider: ui::Provider,
}

pub(crate) const NO_OPERATOR: &str = "No operator is installed, since no --image was given. Run `ichor operator` on any \
                                      machine that reaches the nodes, or install it with `ichor install --image REF`.";

pub(crate) const STRAY_FILTER: &str = "--watch-filter is for cluster-api; add --enable cluster-api";

pub(crate) async fn run(args: Args, connection: &Connection) -> Result<()> {
    let Args { enable, watch_filter, image, talosconfig, print, provider } = args;
    ensure!(enable.cluster_api || watch_filter.is_none(), STRAY_FILTER);
    ensure!(image.is_some() || watch_filter.is_none(), "--watch-filter is for the operator; add --image");
    ensure!(enable.upgrades || talosconfig.is_none(), "--talosconfig is for upgrades; add --enable upgrades");
    let namespace = &connection.namespace;
    let secret = talosconfig.as_deref().map(|path| read_secret(namespace, path)).transpose()?;
    let mut objects = install::manifests(namespace, image.as_deref(), enable);
    if let Some(value) = &watch_filter {
        install::set_watch_filter(&mut objects, value);
    }
    let oidc = provider.settings();
    if let Some(oidc) = &oidc {
        oidc.check()?;
        let image = image.as_deref().context("--oidc-issuer installs the web UI; add --image")?;
        objects.extend(install::ui_manifests(namespace, image, &ui::arguments(oidc)));
    }
    if print {
        if secret.is_some() {
            let note =
                format!("# Left out: the Secret {TALOSCONFIG_SECRET}, with the talosconfig as {TALOSCONFIG_KEY}.\n");
            output::verbatim(&note)?;
        } else if enable.upgrades {
            objects.push(install::talos_account(namespace));
        }
        return output::verbatim(&output::yaml_stream(&objects)?);
    }

    let client = connection.client().await?;
    if enable.upgrades {
        install::provide_talosconfig(&client, namespace, secret).await?;
    }
    install::take_over_definitions(&client, &mut objects).await?;
    install::apply(&client, &objects).await?;
    let api = if enable == Modules::default() { "Ichor's API".into() } else { format!("Ichor's API for {enable}") };
    match image {
        Some(image) => output::say(&format!("Installed {api}, and {image} in namespace {namespace}.")),
        None if enable != Modules::default() => {
            output::say(&format!("Installed {api}.\n{NO_OPERATOR} Both need --enable {enable}."))
        }
        None => output::say(&format!("Installed {api}.\n{NO_OPERATOR}")),
    }?;
    if let Some(oidc) = oidc {
        output::say(&format!(
            "The web UI is behind Service ichor-ui. Route {} to it, and bind its roles to people.",
            oidc.public_url
        ))?;
    }
    let remains = if enable.cluster_api { install::cabpt_remains(&client).await? } else { Vec::new() };
    if !remains.is_empty() {
        let commands: String = remains.iter().map(|it| format!("\n  kubectl delete {it}")).collect();
        output::say(&format!(
            "CABPT is still installed. Ichor waits while it runs, and its webhook refuses every TalosConfig once it \
             has stopped. Remove it with:{commands}"
        ))?;
    }
    Ok(())
}

fn read_secret(namespace: &str, path: &Path) -> Result<Value> {
    let text = input::read(path, MAX_FILE_BYTES)?.text;
    install::talosconfig_secret(namespace, &text).with_context(|| path.display().to_string())
}

pub(crate) fn label_value(text: &str) -> Result<String, &'static str> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric();
    let is_value = text.len() <= 63
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|letter| is_plain(letter) || "-_.".contains(letter));
    if is_value { Ok(text.to_owned()) } else { Err("expected a label's value, such as team-a") }
}

pub(crate) fn image(text: &str) -> Result<String, &'static str> {
    let is_reference = !text.is_empty() && text.chars().all(|letter| letter.is_ascii_graphic());
    if is_reference { Ok(text.to_owned()) } else { Err("expected an image such as registry.example.com/ichor:v1") }
}
