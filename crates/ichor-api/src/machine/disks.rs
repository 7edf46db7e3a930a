//! A machine's disks, and what they are for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One disk, named in exactly one way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("maxProperties" = 1))]
pub enum DiskSelector {
    /// The device path, such as /dev/sda. It can differ from boot to boot.
    DevPath(#[schemars(length(min = 1, max = 512))] String),
    /// The disk's world wide identifier.
    Wwid(#[schemars(length(min = 1, max = 512))] String),
    /// The disk's serial number.
    Serial(#[schemars(length(min = 1, max = 512))] String),
    /// A link below /dev/disk/by-id.
    #[serde(rename = "byIDPath")]
    ByIdPath(#[schemars(length(min = 1, max = 512))] String),
    /// The disk's place on its bus.
    BusPath(#[schemars(length(min = 1, max = 512))] String),
}

impl std::fmt::Display for DiskSelector {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::DevPath(path) | Self::ByIdPath(path) => formatter.write_str(path),
            Self::Wwid(wwid) => write!(formatter, "wwid={wwid}"),
            Self::Serial(serial) => write!(formatter, "serial={serial}"),
            Self::BusPath(path) => write!(formatter, "busPath={path}"),
        }
    }
}

impl std::str::FromStr for DiskSelector {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=') {
            _ if text.starts_with("/dev/disk/") => Ok(Self::ByIdPath(text.to_owned())),
            _ if text.starts_with("/dev/") => Ok(Self::DevPath(text.to_owned())),
            Some(("wwid", wwid)) if !wwid.is_empty() => Ok(Self::Wwid(wwid.to_owned())),
            Some(("serial", serial)) if !serial.is_empty() => Ok(Self::Serial(serial.to_owned())),
            Some(("busPath", path)) if !path.is_empty() => Ok(Self::BusPath(path.to_owned())),
            _ => Err("expected a path below /dev, wwid=VALUE, serial=VALUE or busPath=VALUE"),
        }
    }
}

/// A volume, or a disk that is kept for a storage system. Talos lays out each once, and ignores later edits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DiskUse {
    /// What it is for.
    pub role: DiskRole,
    /// Its name, for any role but ephemeral. A user volume is mounted at /var/mnt/NAME.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 34), pattern(r"^[A-Za-z0-9-]+$"))]
    pub name: Option<String>,
    /// The disk. Without it, the volume goes on the install disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk: Option<DiskSelector>,
    /// The least room that it needs, such as 10GiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32))]
    pub min_size: Option<String>,
    /// The most that it takes. Defaults to all that is free.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32))]
    pub max_size: Option<String>,
    /// A user volume's filesystem, such as ext4. Defaults to xfs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 16))]
    pub filesystem: Option<String>,
}

/// What a disk or volume is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum DiskRole {
    /// Images, containers, logs and etcd's data.
    Ephemeral,
    /// A filesystem for pods.
    UserVolume,
    /// Left unformatted, for a storage system.
    Storage,
}

/// Whether the install disk also holds volumes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SystemDiskLayout {
    /// It is Talos's alone.
    #[default]
    Dedicated,
    /// EPHEMERAL takes 40GiB of it, unless disks say otherwise, and leaves the rest to volumes.
    Shared,
}

/// How STATE, EPHEMERAL and the user volumes are encrypted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Encryption {
    /// Where the key comes from.
    pub key: KeySource,
    /// With kms, the server's URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub kms_endpoint: Option<String>,
}

/// Where a disk's key comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum KeySource {
    /// The machine's UUID, which protects only a disk that is taken out of it.
    #[serde(rename = "nodeID")]
    NodeId,
    /// Its TPM.
    Tpm,
    /// A key server.
    Kms,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_selector_reads_back_as_it_prints() {
        for text in ["/dev/sda", "/dev/disk/by-id/ata-a=b", "wwid=naa.5", "serial=S 1", "busPath=/pci0000:00"] {
            assert_eq!(text.parse::<DiskSelector>().unwrap().to_string(), text);
        }
        assert!("sda".parse::<DiskSelector>().is_err());
        assert!("serial=".parse::<DiskSelector>().is_err());
    }
}
