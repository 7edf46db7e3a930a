//! What can be told of a task without starting it.

use std::collections::BTreeMap;

use talos_config::{Component, Config, Contract, Version};

use super::Assignment;
use super::fleet::{Fleet, Member};
use super::order::{Installer, Leg, NewConfig, Rekey, Retag, Task};
use super::work::ImageUse;
use crate::observed::Configured;

/// The first Talos whose installer runs beside the live system, and that leaves all checks to its caller.
const LIFECYCLE_API: Contract = Contract::new(1, 13);

pub(super) fn has_lifecycle_api(live: &Configured) -> bool {
    live.hardware.talos_version.contract() >= LIFECYCLE_API
}

/// The legs that take these machines to one Kubernetes release.
///
/// Every API server goes before anything else, since each component's calls are spread over all of them.
pub(crate) fn kubernetes_legs(fleet: &Fleet, machines: &[&str], version: &Version, registry: Option<&str>) -> Vec<Leg> {
    let is_control_plane = |name: &&str| fleet.members.get(name).is_some_and(Member::is_control_plane);
    let control_planes: Vec<_> = machines.iter().copied().filter(is_control_plane).collect();
    let first = control_planes.get(..1).unwrap_or_default();
    let leg = |title: String, machines: &[&str], task: Task| Leg {
        title,
        tasks: machines.iter().map(|&name| (name.to_owned(), task.clone())).collect(),
    };
    let retag = |machines, components: &'static [Component]| {
        let names: Vec<_> = components.iter().map(|component| component.name()).collect();
        let task = Retag { components, version: version.clone(), registry: registry.map(str::to_owned) };
        leg(format!("upgrade {} to {version}", names.join(" and ")), machines, Task::Retag(task))
    };
    vec![
        leg(format!("look for APIs in use that {version} removes"), first, Task::SurveyApis(version.clone())),
        retag(&control_planes, &[Component::ApiServer]),
        retag(&control_planes, &[Component::ControllerManager, Component::Scheduler]),
        retag(&control_planes, &[Component::Proxy]),
        leg(format!("apply Talos's manifests for {version}"), first, Task::SyncManifests),
        retag(machines, &[Component::Kubelet]),
    ]
}

impl Task {
    pub(super) fn reboots(&self) -> bool {
        matches!(self, Self::Install(_) | Self::Reboot | Self::Configure(NewConfig { reboot: true, .. }))
    }

    /// Whether the machine's pods must leave first, and etcd must be able to do without it.
    pub(super) fn needs_care(&self) -> bool {
        self.reboots() || matches!(self, Self::Shutdown | Self::Reset(_))
    }

    /// Whether it stops the machine, or a service that its volumes may depend on.
    pub(super) fn disturbs_storage(&self) -> bool {
        let restarts_kubelet = matches!(self, Self::Retag(it) if it.components.contains(&Component::Kubelet));
        self.needs_care() || restarts_kubelet || matches!(self, Self::Restart(_))
    }

    /// Whether etcd must be able to do without the machine for a while.
    pub(super) fn stalls_etcd(&self) -> bool {
        self.needs_care() || matches!(self, Self::Defragment)
    }

    /// Whether the machine is as this task would leave it. A task that is an act and not a state never is.
    pub(crate) fn is_done_on(&self, member: &Member) -> bool {
        let Some(live) = member.live() else { return false };
        match self {
            Self::Install(installer) => {
                live.hardware.talos_version == installer.version
                    && (!installer.follows_schematic || installer.schematic_runs_on(live))
            }
            Self::Retag(retag) => {
                let images = retag.images(&live.active.config);
                let kubelet = member.node.zip(images.get(&Component::Kubelet));
                live.names_images(&images) && kubelet.is_none_or(|((_, node), image)| node.runs_kubelet(image))
            }
            Self::Configure(new) => live.holds_only(&new.hash),
            Self::Rekey(rekey) => rekey.is_reached_by(live),
            _ => false,
        }
    }

    /// What the machine should fetch before it is disturbed.
    pub(super) fn images(&self, live: &Configured) -> Vec<(String, ImageUse)> {
        let image_use = |component| if component == Component::Kubelet { ImageUse::System } else { ImageUse::Pod };
        match self {
            Self::Install(installer) => installer.image.iter().map(|image| (image.clone(), ImageUse::System)).collect(),
            Self::Retag(retag) => (retag.images(&live.active.config).into_iter())
                .filter(|(component, _)| !live.active.config.disables(*component))
                .map(|(component, image)| (image, image_use(component)))
                .collect(),
            _ => vec![],
        }
    }
}

impl Rekey {
    pub(super) fn is_reached_by(&self, live: &Configured) -> bool {
        live.configs().all(|held| self.stages.has_reached(held, self.stage))
    }
}

impl Installer {
    pub(super) fn schematic_runs_on(&self, live: &Configured) -> bool {
        self.image.iter().all(|image| live.hardware.runs_schematic_of(image))
    }
}

impl Retag {
    pub(super) fn images(&self, config: &Config) -> BTreeMap<Component, String> {
        let image = |component: Component| {
            let (version, current) = (&self.version, config.image(component));
            let kept = match &current {
                // It may be pinned to a digest.
                Some(image) if image.version().as_ref() == Some(version) => image.reference.clone(),
                // Kubernetes cannot go back a minor, and a component may be ahead of this leg.
                Some(image) if image.version().is_some_and(|it| it.contract() > version.contract()) => {
                    image.reference.clone()
                }
                Some(image) => image.at_version(version),
                None => component.default_image(version),
            };
            let Some(registry) = &self.registry else { return kept };
            let repository = format!("{}/{}", registry.trim_end_matches('/'), component.name());
            let tag = current.and_then(|image| kept.strip_prefix(image.repository()));
            format!("{repository}{}", tag.map_or(format!(":{version}"), str::to_owned))
        };
        self.components.iter().map(|&component| (component, image(component))).collect()
    }
}

impl Configured {
    pub(super) fn names_images(&self, images: &BTreeMap<Component, String>) -> bool {
        let names = |(&component, image): (_, &String)| {
            self.active.config.image(component).is_some_and(|it| it.reference == *image)
        };
        images.iter().all(names)
    }
}

impl Assignment<'_> {
    /// Whether this may be what mends a machine that is down, which no gate must stand in the way of.
    pub(super) fn is_repair(&self) -> bool {
        let can_mend = matches!(self.task, Task::Configure(_) | Task::Reboot | Task::Restart(_) | Task::Reset(_));
        can_mend && self.member.live().is_some() && (self.member.is_down() || self.member.lacks_etcd())
            || self.is_burial()
    }

    /// Whether it is the removal of a machine that is gone, and the one task that needs no answer from it.
    pub(super) fn is_burial(&self) -> bool {
        matches!(self.task, Task::Reset(_)) && self.member.is_gone()
    }
}
