//! Image Factory schematics, and their ids computed without a factory.

use std::collections::BTreeMap;

use ichor_api::cluster::{Images, MachineImages};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use crate::goal::Goal;

/// What an Image Factory builds into an image. The order of fields is the factory's, on which the id depends.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Schematic {
    #[serde(skip_serializing_if = "is_default")]
    owner: String,
    #[serde(skip_serializing_if = "is_default")]
    overlay: Overlay,
    customization: Customization,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
struct Overlay {
    image: String,
    name: String,
    #[serde(skip_serializing_if = "is_default")]
    options: BTreeMap<String, Json>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Customization {
    #[serde(skip_serializing_if = "is_default")]
    embedded_machine_configuration: String,
    #[serde(skip_serializing_if = "is_default")]
    extra_kernel_args: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    meta: Vec<MetaValue>,
    #[serde(skip_serializing_if = "is_default")]
    system_extensions: SystemExtensions,
    #[serde(skip_serializing_if = "is_default")]
    bootloader: String,
    #[serde(skip_serializing_if = "is_default")]
    secureboot: SecureBoot,
    #[serde(skip_serializing_if = "is_default")]
    disk_image: DiskImage,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
struct MetaValue {
    key: u8,
    value: String,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct SystemExtensions {
    official_extensions: Vec<String>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct SecureBoot {
    #[serde(skip_serializing_if = "is_default")]
    enroll_keys: String,
    #[serde(skip_serializing_if = "is_default")]
    include_well_known_certificates: bool,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct DiskImage {
    sector_size: u32,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Schematic {
    /// The text that a factory stores, and hashes for the id.
    pub fn to_yaml(&self) -> String {
        let mut document = json!(self);
        if let Some(options) = document.pointer_mut("/overlay/options") {
            options.sort_all_objects();
        }
        talos_config::write_yaml(&document)
    }

    /// The id that a factory gives it. The factory serves that id only once the schematic has been posted to it.
    pub fn id(&self) -> String {
        hex::encode(Sha256::digest(self.to_yaml()))
    }

    /// What it adds to the kernel's command line.
    pub fn kernel_arguments(&self) -> &[String] {
        &self.customization.extra_kernel_args
    }
}

/// A schematic that a factory must be given before it serves its images.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Registration {
    /// The URL of the factory's API.
    pub factory: String,
    /// The id that the factory must answer with.
    pub id: String,
    /// The schematic.
    pub text: String,
}

/// The schematic that some `images` stand for.
#[derive(Clone)]
pub(crate) struct Built {
    pub(crate) id: String,
    pub(crate) has_overlay: bool,
    text: String,
}

impl Built {
    /// `None` if they name no extension, kernel argument or overlay.
    pub(crate) fn of(cluster: &Images, machine: &MachineImages) -> Option<Self> {
        let (lists, overlay) =
            ([&cluster.extensions, &machine.extensions], machine.overlay.as_ref().or(cluster.overlay.as_ref()));
        let extra_kernel_args = [&*cluster.kernel_args, &machine.kernel_args].concat();
        if lists.iter().all(|list| list.is_none()) && extra_kernel_args.is_empty() && overlay.is_none() {
            return None;
        }
        let official = |name: &String| if name.contains('/') { name.clone() } else { format!("siderolabs/{name}") };
        // Sorted, so that reordering the list upgrades nothing.
        let extensions: std::collections::BTreeSet<_> = lists.into_iter().flatten().flatten().map(official).collect();
        let system_extensions = SystemExtensions { official_extensions: extensions.into_iter().collect() };
        let schematic = Schematic {
            overlay: overlay
                .map(|it| Overlay { image: official(&it.image), name: it.name.clone(), ..Overlay::default() })
                .unwrap_or_default(),
            customization: Customization { extra_kernel_args, system_extensions, ..Customization::default() },
            ..Schematic::default()
        };
        Some(Self { id: schematic.id(), has_overlay: overlay.is_some(), text: schematic.to_yaml() })
    }

    pub(crate) fn registration(&self, goal: &Goal) -> Registration {
        Registration { factory: goal.factory_url(), id: self.id.clone(), text: self.text.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::installer::EMPTY_SCHEMATIC;

    fn id(text: &str) -> String {
        serde_saphyr::from_str::<Schematic>(text).unwrap().id()
    }

    #[test]
    fn ids_are_the_factorys_however_the_schematic_is_laid_out() {
        assert_eq!(Schematic::default().id(), EMPTY_SCHEMATIC);
        assert_eq!(id("customization: {systemExtensions: {officialExtensions: []}}"), EMPTY_SCHEMATIC);
        assert_eq!(
            id("customization:
                  systemExtensions: {officialExtensions: [siderolabs/tailscale]}
                  extraKernelArgs: ['net.ifnames=0']"),
            "104c23dfe7c5bfeff6a4cc7e166d8b3bba0f371760592c7677c90c822bb1d109"
        );
        assert_eq!(
            id("overlay: {name: rpi_generic, image: siderolabs/sbc-raspberrypi}"),
            "ee21ef4a5ef808a9b7484cc0dda0f25075021691c8c09a276591eedb638ea1f9"
        );
    }

    #[test]
    fn an_unknown_key_is_refused() {
        assert!(serde_saphyr::from_str::<Schematic>("customization: {extensions: [a]}").is_err());
    }
}
