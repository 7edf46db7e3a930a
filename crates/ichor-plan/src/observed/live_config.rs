//! A config read from a machine. What every turn asks of it is worked out once.

use std::sync::{Arc, OnceLock};

use ichor_api::machine::Versionless;
use talos_config::{Component, Config, Image, Version};

use crate::fault::with_causes;
use crate::hash::{self, Hasher};
use crate::installer::GENERIC;

/// A config read from a machine.
#[derive(Clone, Debug)]
pub struct LiveConfig {
    pub(crate) config: Config,
    pub(crate) hash: String,
    versions: Arc<Versions>,
}

#[derive(Debug)]
struct Versions {
    releases: Vec<Release>,
    installer: Option<Image>,
    without: OnceLock<Versionless>,
}

#[derive(Debug)]
struct Release {
    component: Component,
    version: Version,
    is_enabled: bool,
}

impl LiveConfig {
    pub(crate) fn new(config: Config) -> Self {
        let release = |component| {
            Some(Release {
                component,
                version: config.image(component)?.version()?,
                is_enabled: !config.disables(component),
            })
        };
        let releases = Component::ALL.into_iter().filter_map(release).collect();
        let versions = Versions { releases, installer: config.installer_image(), without: OnceLock::new() };
        Self { hash: hash::of_config(&config), versions: versions.into(), config }
    }

    /// Reads what the machine returned. The error quotes no value.
    pub fn parse(text: &str) -> Result<Self, String> {
        Config::parse_lenient(text).map(Self::new).map_err(|error| with_causes(&error))
    }

    /// Changes when either config does.
    pub fn state_of(active: &Self, persistent: Option<&Self>) -> String {
        Hasher::default().add(&active.hash).add(&persistent.unwrap_or(active).hash).finish()
    }

    /// The release that a component's image names, if it has an image that does.
    pub(crate) fn release_of(&self, component: Component) -> Option<&Version> {
        self.versions.releases.iter().find(|it| it.component == component).map(|it| &it.version)
    }

    /// The same for each component that is not switched off.
    pub(crate) fn enabled_releases(&self) -> impl Iterator<Item = &Version> {
        self.versions.releases.iter().filter(|it| it.is_enabled).map(|it| &it.version)
    }

    pub(crate) fn installer(&self) -> Option<&Image> {
        self.versions.installer.as_ref()
    }

    /// What an upgrade leaves as it is.
    pub(crate) fn versionless(&self) -> &Versionless {
        self.versions.without.get_or_init(|| Versionless {
            of: self.hash.clone(),
            hash: self.without_versions().map_or_else(|_| self.hash.clone(), |config| hash::of_config(&config)),
            installer: self.installer().map(|image| Hasher::default().add(&image.reference).finish_short()),
        })
    }

    fn without_versions(&self) -> Result<Config, talos_config::Error> {
        let mut config = self.config.clone();
        for (component, image) in Component::ALL.into_iter().filter_map(|it| Some((it, self.config.image(it)?))) {
            config.set_image(component, &image.at_version(&Version::new(0, 0, 0)))?;
        }
        self.installer().iter().try_for_each(|_| config.set_installer_image(GENERIC))?;
        Ok(config)
    }
}

impl PartialEq for LiveConfig {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}
