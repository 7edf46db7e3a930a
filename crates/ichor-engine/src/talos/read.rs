//! Reads a machine into the planner's terms.

use futures::try_join;
use ichor_api::machine::Identity;
use ichor_plan::{Blank, Build, Configured, Contact, Disk, Hardware, Link, LiveConfig, Service, Stage};
use talos_client::{MaintenanceNode, Node, Reader, UnattendedInstall};

use crate::error::describe;

/// Why a machine could not be read, in words that hold no secret.
pub(super) struct Unreadable(pub(super) String);

impl From<talos_client::Error> for Unreadable {
    fn from(error: talos_client::Error) -> Self {
        Self(describe(&error))
    }
}

/// Looks at what answers at an address, without any credentials.
pub async fn look(endpoint: &str) -> Contact {
    let read = async {
        match talos_client::probe(endpoint, None).await? {
            talos_client::Contact::Maintenance(node) => blank(&node).await,
            talos_client::Contact::Configured(_) | talos_client::Contact::Foreign => Ok(Contact::Foreign),
        }
    };
    read.await.unwrap_or_else(|Unreadable(why)| Contact::Unreachable(why))
}

pub(super) async fn blank(node: &MaintenanceNode) -> Result<Contact, Unreadable> {
    Ok(Contact::Blank(Box::new(Blank { hardware: hardware(node).await?, certificate: node.fingerprint().to_owned() })))
}

pub(super) async fn configured(node: &Node) -> Result<Contact, Unreadable> {
    let (boot_id, status, install, node_name, services) =
        try_join!(node.boot_id(), node.status(), node.unattended_install(), node.node_name(), node.services())?;
    let (hardware, (active, persistent)) = try_join!(hardware(node), configs(node))?;
    let stage = match status.stage {
        // The stage says nothing of an unattended install, and the system disk appears before it is over.
        _ if install == Some(UnattendedInstall::UnderWay) => Stage::Busy,
        talos_client::Stage::Booting => Stage::Booting,
        talos_client::Stage::Running => Stage::Running,
        _ => Stage::Busy,
    };
    let install_error = if let Some(UnattendedInstall::Failed(error)) = install { Some(error) } else { None };
    let service = |it: talos_client::Service| {
        let changed = it.changed.and_then(|time| time.try_into().ok());
        Service { running: it.state == "Running", healthy: it.healthy, changed, id: it.id }
    };
    let services = services.into_iter().map(service).collect();
    Ok(Contact::Configured(Box::new(Configured {
        hardware,
        boot_id,
        stage,
        install_error,
        active,
        persistent,
        node_name,
        lacks_static_pods: status.unmet_conditions.iter().any(|condition| condition.starts_with("staticPods")),
        services,
    })))
}

/// The active and the persistent config.
pub(super) async fn configs(node: &Node) -> Result<(LiveConfig, Option<LiveConfig>), Unreadable> {
    let (active, persistent) = try_join!(node.active_config(), node.persistent_config())?;
    let parse = |text: &str| LiveConfig::parse(text).map_err(|why| Unreadable(format!("reading its config: {why}")));
    let parsed = parse(&active)?;
    // They are mostly the same, and a clone shares its memory.
    let persistent = persistent.map(|text| if text == active { Ok(parsed.clone()) } else { parse(&text) });
    Ok((parsed, persistent.transpose()?))
}

pub(crate) async fn identity(node: &Reader) -> Result<Identity, talos_client::Error> {
    let found = node.identity().await?;
    Ok(Identity { uuid: found.uuid, serial: found.serial, mac_addresses: found.mac_addresses })
}

async fn hardware(node: &Reader) -> Result<Hardware, Unreadable> {
    let (identity, version, platform, disks, system_disk, links) =
        try_join!(identity(node), node.version(), node.platform(), node.disks(), node.system_disk(), node.links())?;
    let (build, model, volumes) = try_join!(node.build(), node.model(), node.volumes())?;
    let talos_client::Build { schematic, extensions, secure_boot, .. } = build;
    let build = Build { schematic, extensions, secure_boot };
    let talos_version =
        version.parse().map_err(|error| Unreadable(format!("reading its version {version:?}: {error}")))?;

    let disk = |disk: talos_client::Disk| {
        let talos_client::Disk { dev_path, size, model, serial, wwid, bus_path, symlinks, read_only, cdrom, .. } = disk;
        let (writable, boot_medium) = (!read_only && !cdrom, volumes.boot_media.contains(&dev_path));
        Disk { dev_path, size, model, serial, wwid, bus_path, symlinks, writable, boot_medium }
    };
    let link = |talos_client::Link { name, mac_address, up, addresses, .. }| Link {
        name,
        mac_address,
        up,
        addresses: addresses.iter().filter_map(|address| address.parse().ok()).collect(),
    };
    let links = links.into_iter().filter(|link| link.physical || !link.addresses.is_empty()).map(link).collect();
    Ok(Hardware {
        identity,
        model,
        talos_version,
        platform,
        build,
        disks: disks.into_iter().map(disk).collect(),
        system_disk,
        ephemeral: volumes.ephemeral,
        links,
    })
}
