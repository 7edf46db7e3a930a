//! The images whose tags follow a machine's versions, and those that it keeps as adoption found them.

use ichor_api::machine::{ImageOf, KeptImage, MachineSpec};
use talos_config::{Component, Config, Error, Image, Version};

use super::Facts;
use crate::goal::Goal;
use crate::installer::{EMPTY_SCHEMATIC, FACTORY};

pub(crate) const ALL: [ImageOf; 6] = [
    ImageOf::Installer,
    ImageOf::KubeApiserver,
    ImageOf::KubeControllerManager,
    ImageOf::KubeScheduler,
    ImageOf::KubeProxy,
    ImageOf::Kubelet,
];

/// One machine's.
pub(super) struct Images<'a> {
    goal: &'a Goal<'a>,
    /// The installer that the spec asks for.
    pub(super) installer: String,
    listed: &'a [KeptImage],
    kept: Vec<&'a KeptImage>,
}

impl<'a> Images<'a> {
    pub(super) fn new(goal: &'a Goal<'a>, spec: &'a MachineSpec, facts: Facts) -> Self {
        let repository =
            spec.install.image.as_deref().or(facts.installer).map_or_else(|| on_metal(goal), str::to_owned);
        let holds = |kept: &&KeptImage| {
            let is_there = facts.live.is_none_or(|live| named(live, kept.of).map(|it| it.reference) == kept.image);
            is_there && !facts.is_blank && kept.while_version.parse().as_ref() == Ok(version(goal, kept.of))
        };
        let kept = spec.kept_images.iter().filter(holds).collect();
        Self { goal, installer: format!("{repository}:{}", goal.talos), listed: &spec.kept_images, kept }
    }

    fn kept(&self, of: ImageOf) -> Option<&KeptImage> {
        self.kept.iter().copied().find(|kept| kept.of == of)
    }

    pub(super) fn is_kept(&self, of: ImageOf, image: &Image) -> bool {
        self.kept(of).is_some_and(|kept| kept.image.as_ref() == Some(&image.reference))
    }

    /// Whether the config was found without it, so that an adopted patch may remove the section around it.
    pub(super) fn may_be_absent(&self, of: ImageOf) -> bool {
        self.listed.iter().any(|kept| kept.of == of && kept.image.is_none())
    }

    pub(super) fn keep(&self, config: &mut Config) -> Result<(), Error> {
        let has_place = config.has_install();
        let mut kept = self.kept.iter().filter(|kept| kept.of != ImageOf::Installer || has_place);
        kept.try_for_each(|kept| name(config, kept.of, kept.image.as_deref()))
    }

    /// After the patches: names the installer where a patch has brought the install settings, and the images that are
    /// no longer kept absent. Returns whether there were any.
    pub(super) fn complete(&self, config: &mut Config) -> Result<bool, Error> {
        let mut has_named = config.installer_image().is_none() && config.has_install();
        if has_named {
            let image = self.kept(ImageOf::Installer).map_or(Some(&self.installer), |kept| kept.image.as_ref());
            name(config, ImageOf::Installer, image.map(String::as_str))?;
        }
        let lapsed = ALL.into_iter().filter(|&of| self.may_be_absent(of) && self.kept(of).is_none());
        for component in lapsed.filter_map(component) {
            if config.image(component).is_none() {
                config.set_image(component, &component.default_image(&self.goal.kubernetes))?;
                has_named = true;
            }
        }
        Ok(has_named)
    }

    /// What an upgrade installs, which a patch may have moved to another repository.
    pub(super) fn to_install(&self, config: &Config) -> Image {
        let named = config.installer_image().filter(|image| !self.is_kept(ImageOf::Installer, image));
        named.unwrap_or_else(|| Image::new(&self.installer))
    }
}

fn component(of: ImageOf) -> Option<Component> {
    match of {
        ImageOf::Installer => None,
        ImageOf::Kubelet => Some(Component::Kubelet),
        ImageOf::KubeApiserver => Some(Component::ApiServer),
        ImageOf::KubeControllerManager => Some(Component::ControllerManager),
        ImageOf::KubeScheduler => Some(Component::Scheduler),
        ImageOf::KubeProxy => Some(Component::Proxy),
    }
}

pub(crate) fn named(config: &Config, of: ImageOf) -> Option<Image> {
    component(of).map_or_else(|| config.installer_image(), |component| config.image(component))
}

fn name(config: &mut Config, of: ImageOf, image: Option<&str>) -> Result<(), Error> {
    match (component(of), image) {
        (Some(component), Some(image)) => config.set_image(component, image),
        (Some(component), None) => config.remove_image(component),
        (None, Some(image)) => config.set_installer_image(image),
        (None, None) => config.remove_installer_image(),
    }
}

/// The release that its tag follows.
pub(crate) fn version<'g>(goal: &'g Goal, of: ImageOf) -> &'g Version {
    if of == ImageOf::Installer { &goal.talos } else { &goal.kubernetes }
}

/// The installer's repository for a machine that has not told its platform or its schematic.
fn on_metal(goal: &Goal) -> String {
    let (factory, schematic) = (&goal.spec.images.factory, goal.schematic_id());
    if factory.is_none() && schematic.is_none() {
        return talos_config::default_installer(goal.talos.contract()).to_owned();
    }
    let (factory, schematic) = (factory.as_deref().unwrap_or(FACTORY), schematic.unwrap_or(EMPTY_SCHEMATIC));
    format!("{factory}/metal-installer/{schematic}")
}
