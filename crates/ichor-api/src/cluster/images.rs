//! Where a cluster's images come from, and what is built into Talos's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{LocalRef, is_default};

/// Where the machines' images come from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Images {
    /// The Image Factory's host, with a port or path if it has one. Defaults to factory.talos.dev.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253), pattern(r"^[^/@\s]+(/[^/@:\s]+)*$"))]
    pub factory: Option<String>,
    /// The URL of the Image Factory's API, if that is not https:// and the factory.
    #[serde(rename = "factoryURL", skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), pattern(r"^https?://[^@?#\s]+$"))]
    pub factory_url: Option<String>,
    /// Whether schematics are used without being registered first, for a site that mirrors the installers.
    #[serde(skip_serializing_if = "is_default")]
    pub skip_registration: bool,
    /// The id of a schematic that machines are to run, in place of extensions, kernelArgs and overlay. With none of
    /// the four, each machine keeps the schematic that it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^[0-9a-f]{64}$"))]
    pub schematic: Option<String>,
    /// The official extensions of every machine, such as iscsi-tools. An empty list means none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 128)))]
    pub extensions: Option<Vec<String>>,
    /// Arguments for every machine's kernel.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 1024)))]
    pub kernel_args: Vec<String>,
    /// The single-board computer that every machine is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overlay: Option<Overlay>,
    /// Where the kubelet, kube-proxy and the control plane's components come from, such as registry.example.com/k8s.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253), pattern(r"^[^/@\s]+(/[^/@:\s]+)*$"))]
    pub kubernetes_repository: Option<String>,
    /// Where machines pull a registry's images from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub mirrors: Vec<Mirror>,
}

/// What one machine's Talos has beside what the cluster's images give.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineImages {
    /// Further official extensions.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 128)))]
    pub extensions: Option<Vec<String>>,
    /// Further arguments for the kernel.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 1024)))]
    pub kernel_args: Vec<String>,
    /// The single-board computer that it is, in place of the cluster's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overlay: Option<Overlay>,
}

/// The firmware and boot loader of a single-board computer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Overlay {
    /// The board, such as rpi_generic.
    #[schemars(length(min = 1, max = 128))]
    pub name: String,
    /// The overlay that has it, such as sbc-raspberrypi.
    #[schemars(length(min = 1, max = 128))]
    pub image: String,
}

/// Where machines pull one registry's images from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mirror {
    /// The registry's host, such as docker.io, or * for all.
    #[schemars(length(min = 1, max = 253))]
    pub registry: String,
    /// The mirrors' URLs, in the order to try them.
    #[schemars(length(min = 1, max = 8), inner(length(min = 1, max = 512)))]
    pub endpoints: Vec<String>,
    /// The Secret whose keys username and password the mirrors ask for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_ref: Option<LocalRef>,
    /// Whether the URLs' paths are used as they are, without /v2 after them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub override_path: bool,
    /// Whether the registry itself is never tried.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_fallback: bool,
}
