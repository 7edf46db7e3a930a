//! `ichor machine inspect`

use anyhow::{Result, bail};
use ichor_api::machine::SeenLink;
use ichor_plan::{Blank, Contact, Disk};
use indicatif::DecimalBytes;
use serde_json::json;

use crate::output::{self, Output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The machine's address.
    #[arg(value_name = "ADDR")]
    address: String,
    #[command(flatten)]
    output: Output,
}

/// Reads the machine in maintenance mode at this address.
pub(crate) async fn blank_machine(address: &str) -> Result<Blank> {
    match ichor_engine::talos::look(address).await {
        Contact::Blank(blank) => Ok(*blank),
        Contact::Unreachable(why) => bail!("{why}"),
        Contact::Foreign | Contact::Configured(_) => bail!("{address} is already configured, not in maintenance mode"),
    }
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let Blank { hardware, certificate } = blank_machine(&args.address).await?;
    let value = json!({
        "talosVersion": hardware.talos_version.to_string(),
        "platform": hardware.platform,
        "model": hardware.model,
        "secureBoot": hardware.build.secure_boot,
        "schematic": hardware.build.schematic,
        "identity": hardware.identity,
        "certificateFingerprint": certificate,
        "systemDisk": hardware.system_disk,
        "disks": hardware.disks,
        "links": hardware.links,
    });
    args.output.print(&value, || {
        let summary = output::table([
            ["Talos".into(), hardware.talos_version.to_string()],
            ["Platform".into(), output::optional(hardware.platform.as_ref())],
            ["Secure Boot".into(), if hardware.build.secure_boot { "on" } else { "off" }.into()],
            ["Schematic".into(), output::optional(hardware.build.schematic.as_ref())],
            ["Installed on".into(), output::optional(hardware.system_disk.as_ref())],
            ["Model".into(), hardware.model.clone()],
            ["UUID".into(), hardware.identity.uuid.clone()],
            ["Serial".into(), hardware.identity.serial.clone()],
            ["Certificate".into(), certificate.clone()],
        ]);
        [summary, disk_table(&hardware.disks), link_table(&hardware.inventory().links)].join("\n")
    })
}

/// Only the disks that Talos could be installed on.
pub(super) fn disk_table(disks: &[Disk]) -> String {
    let row = |disk: &Disk| {
        let by_id = output::optional(disk.symlinks.iter().find(|link| link.starts_with("/dev/disk/by-id/")));
        let Disk { dev_path, model, serial, wwid, .. } = disk.clone();
        [dev_path, DecimalBytes(disk.size).to_string(), model, serial, wwid, by_id]
    };
    output::headed(
        ["DISK", "SIZE", "MODEL", "SERIAL", "WWID", "BY ID"],
        disks.iter().filter(|it| it.writable && !it.boot_medium).map(row),
    )
}

pub(super) fn link_table(links: &[SeenLink]) -> String {
    let row = |SeenLink { name, mac, up, addresses }: &SeenLink| {
        [name.clone(), mac.clone(), if *up { "up" } else { "down" }.into(), addresses.join(", ")]
    };
    output::headed(["LINK", "MAC", "STATE", "ADDRESSES"], links.iter().map(row))
}
