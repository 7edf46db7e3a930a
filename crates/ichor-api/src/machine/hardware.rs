//! What a machine says that it is made of.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

/// What a machine said of itself while it was blank. Nothing vouches for it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Inventory {
    /// Its maker and product.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub model: String,
    /// The disk that has Talos already. Talos stays there, whatever install.disk says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_disk: Option<String>,
    /// Its writable disks.
    pub disks: Vec<Disk>,
    /// Its links.
    pub links: Vec<SeenLink>,
}

/// A block device.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Disk {
    /// Such as /dev/sda.
    pub dev_path: String,
    /// In bytes.
    pub size: u64,
    /// The maker's name for it.
    pub model: String,
    /// Its serial number.
    pub serial: String,
    /// Its world wide identifier.
    pub wwid: String,
    /// Its place on its bus.
    pub bus_path: String,
    /// The links to it below /dev/disk.
    pub symlinks: Vec<String>,
    /// False for optical and read-only devices.
    pub writable: bool,
    /// Whether it holds Talos's ISO.
    #[serde(skip_serializing_if = "is_default")]
    pub boot_medium: bool,
}

/// A network link.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SeenLink {
    /// The kernel's name for it.
    pub name: String,
    /// Its permanent MAC address.
    pub mac: String,
    /// Whether it has a carrier.
    pub up: bool,
    /// Its addresses.
    pub addresses: Vec<String>,
}
