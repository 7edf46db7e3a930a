//! `ichor images`

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use ichor_plan::Supplies;

use crate::connection::Connection;
use crate::output::{self, Output, some_of};
use crate::target::Objects;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print what a site with no way out must mirror, and the URLs of the boot media.
    List {
        /// The boot media's architecture.
        #[arg(long, value_name = "NAME", default_value = "amd64", value_parser = ["amd64", "arm64"])]
        arch: String,
        /// Give the schematics to the Image Factory, which serves their images only then.
        #[arg(long)]
        register: bool,
        #[command(flatten)]
        objects: Objects,
        #[command(flatten)]
        output: Output,
    },
}

pub(crate) async fn run(
    Command::List { arch, register, objects, output }: Command,
    connection: &Connection,
) -> Result<()> {
    let supplies = ichor_plan::supplies(&objects.inputs_for_review(connection).await?, &arch)?;
    for it in supplies.registrations.iter().filter(|_| register) {
        let registered = ichor_engine::factory::register(it).await;
        registered.map_err(|why| anyhow!("registering schematic {} with {}: {why}", it.id, it.factory))?;
    }
    output.print(&supplies, || text(&supplies))?;
    if !register && !supplies.registrations.is_empty() {
        output::note("The factory serves a schematic's images once it has been given that: add --register.");
    }
    Ok(())
}

fn text(supplies: &Supplies) -> String {
    let medium = |(url, machines): (&String, &BTreeSet<String>)| match Vec::from_iter(machines.iter().cloned()) {
        none if none.is_empty() => url.clone(),
        machines => format!("{url}   # {}", some_of(&machines)),
    };
    let sections = [
        ("Images", Vec::from_iter(supplies.images.iter().cloned())),
        (
            "Repositories whose tags Talos chooses; that release's `talosctl image` lists them",
            supplies.repositories.iter().cloned().collect(),
        ),
        ("Charts and manifests, and whatever images they name", supplies.charts.clone()),
        ("Boot media", supplies.boot_media.iter().map(medium).collect()),
    ];
    let sections = sections.iter().filter(|(_, lines)| !lines.is_empty());
    sections.map(|(title, lines)| format!("# {title}\n{}\n\n", lines.join("\n"))).collect()
}
