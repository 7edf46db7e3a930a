//! The reads that work in maintenance mode and on a configured node alike.

use futures::try_join;

use crate::connection::Connection;
use crate::error::{Cause, Error};
use crate::resources::{ADDRESSES, DISKS, HARDWARE, LINKS, PLATFORMS, STATUSES, SYSTEM_DISKS, VERSIONS, VOLUMES};
use crate::{Disk, Identity, Link, MachineStatus};

/// Reads a machine in either mode. [`Node`](crate::Node) and [`MaintenanceNode`](crate::MaintenanceNode) dereference
/// to one.
#[derive(Clone, Debug)]
pub struct Reader {
    pub(crate) connection: Connection,
}

/// What a machine has found on its disks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Volumes {
    /// The device paths of the disks that hold Talos's ISO. A USB stick with it is as writable as any other disk.
    pub boot_media: Vec<String>,
    /// The UUID of the filesystem on EPHEMERAL, which is another after each wipe.
    pub ephemeral: Option<String>,
}

impl Reader {
    /// The version of Talos that is running, such as `v1.14.3`.
    pub async fn version(&self) -> Result<String, Error> {
        // Up to Talos 1.12, maintenance mode refuses the Version call but serves this resource.
        let read = async { VERSIONS.get(&self.connection, "version").await?.ok_or(Cause::Absent("version")) };
        Ok(self.connection.read("reading the version of", read).await?.version)
    }

    /// Which machine this is.
    pub async fn identity(&self) -> Result<Identity, Error> {
        let connection = &self.connection;
        let read = async { try_join!(HARDWARE.get(connection, "systeminformation"), LINKS.list(connection)) };
        let (hardware, links) = connection.read("reading the identity of", read).await?;
        Ok(Identity::new(hardware.unwrap_or_default(), &links))
    }

    /// Its maker and product, as far as its firmware names them.
    pub async fn model(&self) -> Result<String, Error> {
        let read = HARDWARE.get(&self.connection, "systeminformation");
        let system = self.connection.read("reading the model of", read).await?.unwrap_or_default();
        Ok(format!("{} {}", system.manufacturer, system.product_name).trim().to_owned())
    }

    /// What it has found on its disks.
    pub async fn volumes(&self) -> Result<Volumes, Error> {
        let volumes = self.connection.read("listing the volumes of", VOLUMES.list(&self.connection)).await?;
        let ephemeral = volumes.iter().find(|(_, it)| it.partition_label == "EPHEMERAL" && !it.uuid.is_empty());
        let ephemeral = ephemeral.map(|(_, it)| it.uuid.clone());
        let isos = volumes.into_iter().filter(|(_, it)| it.name == "iso9660" && it.label.starts_with("TALOS"));
        let disks = isos.map(|(_, it)| if it.parent_dev_path.is_empty() { it.dev_path } else { it.parent_dev_path });
        Ok(Volumes { boot_media: disks.collect(), ephemeral })
    }

    /// All its block devices, including those that Talos cannot be installed on.
    pub async fn disks(&self) -> Result<Vec<Disk>, Error> {
        let disks = self.connection.read("listing the disks of", DISKS.list(&self.connection)).await?;
        Ok(disks.into_iter().map(|(_, disk)| Disk::new(disk)).collect())
    }

    /// The device path of the disk that Talos is installed on, if it is installed.
    pub async fn system_disk(&self) -> Result<Option<String>, Error> {
        let read = SYSTEM_DISKS.get(&self.connection, "system-disk");
        Ok(self.connection.read("reading the system disk of", read).await?.map(|disk| disk.dev_path))
    }

    /// All its network interfaces, by name.
    pub async fn links(&self) -> Result<Vec<Link>, Error> {
        let connection = &self.connection;
        let read = async { try_join!(LINKS.list(connection), ADDRESSES.list(connection)) };
        let (links, addresses) = connection.read("listing the links of", read).await?;
        Ok(links.into_iter().map(|(name, link)| Link::new(name, &link, &addresses)).collect())
    }

    /// The platform that its image was made for, such as `metal` or `aws`, once the machine has said.
    pub async fn platform(&self) -> Result<Option<String>, Error> {
        let read = PLATFORMS.get(&self.connection, "platformmetadata");
        let metadata = self.connection.read("reading the platform of", read).await?;
        Ok(metadata.map(|metadata| metadata.platform).filter(|platform| !platform.is_empty()))
    }

    /// Its stage and readiness.
    pub async fn status(&self) -> Result<MachineStatus, Error> {
        let status = self.connection.read("reading the status of", STATUSES.get(&self.connection, "machine")).await?;
        Ok(status.map(MachineStatus::new).unwrap_or_default())
    }
}

/// Whether a version is older than Talos 1.`minor`. One that cannot be read is not.
pub(crate) fn predates(version: &str, minor: u32) -> bool {
    let own = version.strip_prefix("v1.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    own.is_some_and(|own| own < minor)
}
