//! The Talos releases that can be simulated.

use std::fmt;

use talos_config::Contract;

/// A release from 1.10 to 1.14.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Release {
    pub(crate) minor: u8,
    patch: u32,
    tag: String,
}

impl Release {
    /// Reads `v1.12.6`, `1.12.6` or `v1.14.0-rc.1`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let bare = text.strip_prefix('v').unwrap_or(text);
        let (minor, patch) = bare.split('-').next()?.strip_prefix("1.")?.split_once('.')?;
        let release = Self { minor: minor.parse().ok()?, patch: patch.parse().ok()?, tag: format!("v{bare}") };
        (10..=14).contains(&release.minor).then_some(release)
    }

    pub(crate) fn contract(&self) -> Contract {
        Contract::new(1, self.minor.into())
    }

    /// Up to 1.12 a separate server with few calls answers in maintenance mode.
    pub(crate) fn has_maintenance_server(&self) -> bool {
        self.minor <= 12
    }

    pub(super) fn refuses_applies_while_rebooting(&self) -> bool {
        matches!((self.minor, self.patch), (12, 9..) | (13, 3..))
    }

    pub(super) fn lets_preserve_skip_checks(&self) -> bool {
        matches!((self.minor, self.patch), (12, 9..) | (13, 4..) | (14.., _))
    }

    /// What a component runs when the config names no image for it.
    pub(super) fn default_kubernetes(&self) -> String {
        format!("v1.{}.0", self.minor + 23)
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.tag)
    }
}
