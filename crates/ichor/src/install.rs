//! `ichor install`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ichor_engine::input;
use ichor_engine::install::{self, Modules};
use ichor_engine::tuppr::{TALOSCONFIG_KEY, TALOSCONFIG_SECRET};
use serde_json::Value;

use crate::config::MAX_FILE_BYTES;
use crate::connection::Connection;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to serve: clusters (TalosCluster and its kinds), upgrades (tuppr's kinds), or both with a comma between.
    /// The operator serves nothing else afterwards.
    #[arg(long, value_name = "MODULES", default_value_t)]
    enable: Modules,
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
}

pub(crate) const NO_OPERATOR: &str = "No operator is installed, since no --image was given. Run `ichor operator` on any \
                                      machine that reaches the nodes, or install it with `ichor install --image REF`.";

pub(crate) async fn run(Args { enable, image, talosconfig, print }: Args, connection: &Connection) -> Result<()> {
    ensure!(enable.upgrades || talosconfig.is_none(), "--talosconfig is for upgrades; add --enable upgrades");
    let namespace = &connection.namespace;
    let secret = talosconfig.as_deref().map(|path| read_secret(namespace, path)).transpose()?;
    let mut objects = install::manifests(namespace, image.as_deref(), enable);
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
    install::apply(&client, &objects).await?;
    let api = if enable == Modules::default() { "Ichor's API".into() } else { format!("Ichor's API for {enable}") };
    match image {
        Some(image) => output::say(&format!("Installed {api}, and {image} in namespace {namespace}.")),
        None if enable.upgrades => {
            output::say(&format!("Installed {api}.\n{NO_OPERATOR} Both need --enable {enable}."))
        }
        None => output::say(&format!("Installed {api}.\n{NO_OPERATOR}")),
    }
}

fn read_secret(namespace: &str, path: &Path) -> Result<Value> {
    let text = input::read(path, MAX_FILE_BYTES)?.text;
    install::talosconfig_secret(namespace, &text).with_context(|| path.display().to_string())
}

pub(crate) fn image(text: &str) -> Result<String, &'static str> {
    let is_reference = !text.is_empty() && text.chars().all(|letter| letter.is_ascii_graphic());
    if is_reference { Ok(text.to_owned()) } else { Err("expected an image such as registry.example.com/ichor:v1") }
}
