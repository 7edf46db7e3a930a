//! `ichor install`

use anyhow::Result;
use ichor_engine::install;

use crate::connection::Connection;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The operator's container image. Without it, only Ichor's API is installed.
    #[arg(long, value_name = "REF", value_parser = image)]
    image: Option<String>,
    /// Print the objects instead of applying them.
    #[arg(long)]
    print: bool,
}

pub(crate) const NO_OPERATOR: &str = "No operator is installed, since no --image was given. Run `ichor operator` on any \
                                      machine that reaches the nodes, or install it with `ichor install --image REF`.";

pub(crate) async fn run(args: Args, connection: &Connection) -> Result<()> {
    let objects = install::manifests(&connection.namespace, args.image.as_deref());
    if args.print {
        return output::verbatim(&output::yaml_stream(&objects)?);
    }
    install::apply(&connection.client().await?, &objects).await?;
    match args.image {
        Some(image) => {
            output::say(&format!("Installed Ichor's API, and {image} in namespace {}.", connection.namespace))
        }
        None => output::say(&format!("Installed Ichor's API.\n{NO_OPERATOR}")),
    }
}

pub(crate) fn image(text: &str) -> Result<String, &'static str> {
    let is_reference = !text.is_empty() && text.chars().all(|letter| letter.is_ascii_graphic());
    if is_reference { Ok(text.to_owned()) } else { Err("expected an image such as registry.example.com/ichor:v1") }
}
