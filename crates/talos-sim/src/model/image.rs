//! Container images: which exist, which a machine has pulled, and what an installer's name says of its Talos.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::json;
use tonic::Code;

use super::journal::Record;
use super::{Machine, MachineId, Refusal, Release, World, image_tag};

const GENERIC_INSTALLER: &str = "ghcr.io/siderolabs/installer";
const EMPTY_SCHEMATIC: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";
/// The id that the public factory gives to iscsi-tools with util-linux-tools.
const LONGHORN_SCHEMATIC: &str = "613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245";

#[rustfmt::skip]
pub(crate) const PLATFORMS: [&str; 19] = [
    "akamai", "alibabacloud", "aws", "azure", "cloudstack", "digital-ocean", "equinixMetal", "exoscale", "gcp",
    "hcloud", "metal", "nocloud", "opennebula", "openstack", "oracle", "scaleway", "upcloud", "vmware",
    "vultr",
];

/// A bootable Talos.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Image {
    pub(crate) release: Release,
    pub(crate) flavour: Flavour,
}

/// All that sets apart the images of one release.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Flavour {
    pub(crate) platform: &'static str,
    /// Whether it is signed for Secure Boot.
    pub(crate) signed: bool,
    pub(crate) schematic: Option<String>,
}

/// Where a machine keeps a pulled image.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ImageStore {
    /// Lost at each boot.
    Memory,
    System,
    Kubernetes,
}

impl Image {
    /// What an installer of this name writes. Whatever the name leaves open stays as in `self`.
    pub(super) fn written_by(&self, installer: &str) -> Option<Self> {
        let release = match image_tag(installer) {
            _ if installer.is_empty() => return Some(self.clone()),
            None | Some("latest") => self.release.clone(),
            Some(tag) => Release::parse(tag)?,
        };
        let path: Vec<&str> = repository(installer).split('/').collect();
        let flavour = match path[..] {
            [.., name, schematic] if let Some(flavour) = Flavour::named(name) => {
                Flavour { schematic: Some(schematic.to_owned()), ..flavour }
            }
            [.., name] if let Some(flavour) = Flavour::named(name) => flavour,
            [.., id] if id.len() == EMPTY_SCHEMATIC.len() => {
                Flavour { schematic: Some(id.to_owned()), ..self.flavour.clone() }
            }
            _ => Flavour { schematic: None, ..self.flavour.clone() },
        };
        Some(Self { release, flavour })
    }
}

impl Flavour {
    /// Reads `[PLATFORM-]installer[-secureboot]`.
    fn named(name: &str) -> Option<Self> {
        let unsigned = name.strip_suffix("-secureboot");
        let platform = match unsigned.unwrap_or(name).strip_suffix("installer")? {
            "" => "metal",
            prefix => PLATFORMS.into_iter().find(|&platform| prefix.strip_suffix('-') == Some(platform))?,
        };
        Some(Self { platform, signed: unsigned.is_some(), schematic: None })
    }

    /// Names and versions, with the entries that are listed as extensions but are none.
    pub(crate) fn extensions(&self) -> Vec<(&'static str, &str)> {
        match self.schematic.as_deref() {
            None => Vec::new(),
            Some(EMPTY_SCHEMATIC) => vec![("schematic", EMPTY_SCHEMATIC)],
            Some(id @ LONGHORN_SCHEMATIC) => {
                vec![("iscsi-tools", "v0.2.0"), ("util-linux-tools", "2.41.1"), ("schematic", id)]
            }
            Some(id) => vec![
                ("iscsi-tools", "v0.2.0"),
                ("i915", "20250101"),
                ("schematic", id),
                ("modules.dep", "6.12.0-talos"),
            ],
        }
    }
}

fn repository(image: &str) -> &str {
    let named = image.split('@').next().unwrap_or(image);
    named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(named, |(repository, _)| repository)
}

/// The name under which containerd also keeps an image. Only the same reference gives the same digest.
fn pinned(image: &str) -> String {
    if image.contains('@') {
        return image.to_owned();
    }
    let mut hasher = DefaultHasher::new();
    image.hash(&mut hasher);
    format!("{}@sha256:{}", repository(image), format!("{:016x}", hasher.finish()).repeat(4))
}

impl Machine {
    /// Whether the registries, as this machine sees them, have the image.
    pub(crate) fn can_pull(&self, image: &str) -> bool {
        let release = image_tag(image).filter(|&tag| tag != "latest").map(Release::parse);
        let was_released = match release {
            Some(Some(release)) => release.minor < 14 || repository(image) != GENERIC_INSTALLER,
            Some(None) => !repository(image).split('/').any(|name| Flavour::named(name).is_some()),
            None => true,
        };
        was_released && !self.faults.unpublished.iter().any(|text| image.contains(text))
    }

    /// The reference by which the image of this name was pulled.
    pub(crate) fn pulled(&self, store: ImageStore, name: &str) -> Option<&str> {
        self.images.get(&store)?.get(name).map(String::as_str)
    }

    /// An image that is present is not looked up again.
    pub(super) fn pull(&mut self, store: ImageStore, image: &str) -> Result<(), String> {
        if self.pulled(store, image).is_some() {
            return Ok(());
        }
        if !self.can_pull(image) {
            return Err(format!("failed to pull image {image:?}: failed to resolve reference: {image}: not found"));
        }
        self.images
            .entry(store)
            .or_default()
            .extend([image.to_owned(), pinned(image)].map(|name| (name, image.into())));
        Ok(())
    }

    /// Fetches what the kubelet and the static pods run from. Each stays down until its image can be had.
    pub(super) fn pull_own_images(&mut self) {
        let Some(settings) = self.config().filter(|_| self.runs_services()).cloned() else { return };
        let _ = self.pull(ImageStore::System, &settings.kubelet.image);
        for component in &settings.kubernetes.components {
            let _ = self.pull(ImageStore::Kubernetes, &component.image);
        }
    }

    pub(super) fn has_api_server_image(&self) -> bool {
        let mut components = self.config().into_iter().flat_map(|settings| &settings.kubernetes.components);
        components.all(|it| it.name != "kube-apiserver" || self.pulled(ImageStore::Kubernetes, &it.image).is_some())
    }
}

impl World {
    /// Returns the image's name, pinned to its digest.
    pub(crate) fn pull(&mut self, id: MachineId, store: ImageStore, image: &str) -> Result<String, Refusal> {
        if image.is_empty() || image.contains(char::is_whitespace) {
            let message = format!("failed to parse image reference {image:?}: invalid reference format");
            return Err(Refusal::new(Code::Unknown, message));
        }
        let pulled = self.machines[id].pull(store, image);
        pulled.map_err(|problem| Refusal::new(Code::NotFound, format!("error pulling image: {problem}")))?;
        self.record_with(id, Record::Call { call: "ImagePull" }, json!({"image": image}));
        Ok(pinned(image))
    }
}
