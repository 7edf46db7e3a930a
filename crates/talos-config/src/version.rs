//! Versions of Talos and Kubernetes, and which go together.

use std::{cmp::Ordering, fmt, ops::RangeInclusive, str::FromStr};

/// A Talos minor release. As a contract it fixes the shape of generated config, whatever version is installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Contract {
    major: u32,
    minor: u32,
}

/// A full version of Talos or Kubernetes, ordered as semantic versioning orders it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    release: Contract,
    patch: u32,
    pre_release: Option<String>,
}

/// Text that is not a version.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum VersionError {
    /// Not a [`Contract`].
    #[error("expected a version such as v1.14")]
    Contract,
    /// Not a [`Version`].
    #[error("expected a version such as v1.14.3")]
    Version,
}

impl Contract {
    /// The oldest contract that can be generated.
    pub const OLDEST: Self = Self::new(1, 3);
    /// The newest release that the field table describes.
    pub const LATEST: Self = Self::new(1, 14);

    /// The release `v<major>.<minor>`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// The 1 of v1.14.
    pub const fn major(self) -> u32 {
        self.major
    }

    /// The 14 of v1.14.
    pub const fn minor(self) -> u32 {
        self.minor
    }

    /// Whether this is v1.`minor` or later.
    pub(crate) fn has(self, minor: u32) -> bool {
        self >= Self::new(1, minor)
    }

    pub(crate) fn can_be_generated(self) -> bool {
        (Self::OLDEST..=Self::LATEST).contains(&self)
    }
}

impl FromStr for Contract {
    type Err = VersionError;

    /// Reads `v1.14`, `1.14` or a full version.
    fn from_str(text: &str) -> Result<Self, VersionError> {
        release(text.strip_prefix('v').unwrap_or(text))
            .or_else(|| text.parse().ok().as_ref().map(Version::contract))
            .ok_or(VersionError::Contract)
    }
}

impl fmt::Display for Contract {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}.{}", self.major, self.minor)
    }
}

impl Version {
    /// The release `v<major>.<minor>.<patch>`.
    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self { release: Contract::new(major, minor), patch, pre_release: None }
    }

    /// The minor release that this version belongs to.
    pub fn contract(&self) -> Contract {
        self.release
    }
}

impl FromStr for Version {
    type Err = VersionError;

    fn from_str(text: &str) -> Result<Self, VersionError> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (numbers, pre_release) = text.split_once('-').map_or((text, None), |(numbers, pre)| (numbers, Some(pre)));
        let is_identifier = |id: &str| !id.is_empty() && id.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
        numbers
            .rsplit_once('.')
            .filter(|_| pre_release.is_none_or(|pre| pre.split('.').all(is_identifier)))
            .and_then(|(head, patch)| Some((release(head)?, number(patch)?)))
            .map(|(release, patch)| Self { release, patch, pre_release: pre_release.map(str::to_owned) })
            .ok_or(VersionError::Version)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.release, self.patch)?;
        self.pre_release.iter().try_for_each(|pre| write!(f, "-{pre}"))
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        fn identifiers(version: &Version) -> impl Iterator<Item = (u64, &str)> {
            // Numbers compare by value and come before words.
            version
                .pre_release
                .iter()
                .flat_map(|pre| pre.split('.'))
                .map(|id| (number(id).map_or(u64::MAX, u64::from), id))
        }
        let numbers = |version: &Self| (version.release, version.patch, version.pre_release.is_none());
        numbers(self).cmp(&numbers(other)).then_with(|| identifiers(self).cmp(identifiers(other)))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

fn release(text: &str) -> Option<Contract> {
    let (major, minor) = text.split_once('.')?;
    Some(Contract::new(number(major)?, number(minor)?))
}

fn number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

/// Talos minor, then the oldest and the newest Kubernetes minor that it runs.
const KUBERNETES_RANGES: [(u32, u32, u32); 12] = [
    (3, 24, 26),
    (4, 25, 27),
    (5, 26, 28),
    (6, 24, 29),
    (7, 25, 30),
    (8, 26, 31),
    (9, 27, 32),
    (10, 28, 33),
    (11, 29, 34),
    (12, 30, 35),
    (13, 31, 36),
    (14, 32, 37),
];

/// Whether a Talos release runs a Kubernetes version; `None` for a Talos release that is not known.
pub fn supports_kubernetes(talos: Contract, kubernetes: &Version) -> Option<bool> {
    Some(kubernetes_range(talos)?.contains(&kubernetes.contract()))
}

pub(crate) fn kubernetes_range(talos: Contract) -> Option<RangeInclusive<Contract>> {
    let &(_, oldest, newest) = KUBERNETES_RANGES.iter().find(|(minor, ..)| talos == Contract::new(1, *minor))?;
    Some(Contract::new(1, oldest)..=Contract::new(1, newest))
}

/// The repository of the stock installer image for a Talos release, without a tag.
pub fn default_installer(talos: Contract) -> &'static str {
    if talos.has(14) {
        "factory.talos.dev/metal-installer/376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"
    } else {
        "ghcr.io/siderolabs/installer"
    }
}
