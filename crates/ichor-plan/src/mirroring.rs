//! What a site with no way out must hold a copy of, and what its machines boot from.

use std::collections::{BTreeMap, BTreeSet};

use ichor_api::ResourceExt;
use ichor_api::cluster::CniPreset;
use ichor_api::machine::ApprovalState;
use serde::Serialize;
use talos_config::{Component, Config};

use crate::charts;
use crate::fault::Fault;
use crate::goal::Goal;
use crate::inputs::Inputs;
use crate::installer::{EMPTY_SCHEMATIC, schematic_of};
use crate::render::patches::Patches;
use crate::render::{Facts, Renderer};
use crate::schematic::Registration;

/// A cluster's images, charts and boot media.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Supplies {
    /// The images that its configs name.
    pub images: BTreeSet<String>,
    /// The repositories of the images whose tags each Talos release chooses for itself.
    pub repositories: BTreeSet<String>,
    /// Its charts, and the manifests that Talos fetches.
    pub charts: Vec<String>,
    /// By URL, the machines that a medium is for. That of the cluster's own images is there even with none.
    pub boot_media: BTreeMap<String, BTreeSet<String>>,
    /// The schematics that the factory must have been given before it serves these.
    #[serde(skip)]
    pub registrations: BTreeSet<Registration>,
}

/// `architecture` is that of the boot media, in Talos's words.
pub fn supplies(inputs: &Inputs, architecture: &str) -> Result<Supplies, Fault> {
    let (goal, patches) = (Goal::new(inputs)?, Patches::load(inputs));
    let (renderer, mut supplies) = (Renderer::new(inputs, &goal, &patches)?, Supplies::default());
    supplies.add_media(&goal, None, architecture, None);
    for machine in inputs.machines.iter().filter(|it| it.spec.approval_state != ApprovalState::Rejected) {
        let own = goal.of_machine(machine)?;
        let facts = Facts::recorded(machine, &own);
        let render = machine.spec.role.map(|_| renderer.render(machine, facts)).transpose()?;
        let installer = render.as_ref().map(|render| render.installer.reference.as_str());
        supplies.add_media(&own, installer, architecture, Some(machine.name_any()));
        supplies.images.extend(installer.map(str::to_owned));
        render.iter().for_each(|render| supplies.add_config(&render.config));
    }
    let chosen = ["registry.k8s.io/pause", "ghcr.io/siderolabs/flannel"];
    let count = if goal.spec.cni.preset == CniPreset::Flannel { 2 } else { 1 };
    supplies.repositories.extend(chosen.into_iter().take(count).map(str::to_owned));
    let chart = |it: charts::Release| {
        let words = [it.repository, Some(it.chart), Some(it.version.unwrap_or("latest".into()))];
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    };
    supplies.charts = charts::releases(&inputs.cluster)?.into_iter().map(chart).collect();
    supplies.charts.extend(goal.spec.cni.manifests.iter().cloned());
    Ok(supplies)
}

impl Supplies {
    fn add_config(&mut self, config: &Config) {
        let running = Component::ALL.into_iter().filter(|&component| !config.disables(component));
        self.images.extend(running.filter_map(|component| Some(config.image(component)?.reference)));
        if config.image(Component::ApiServer).is_none() {
            return;
        }
        let [legacy, dns] = ["Config", "KubeCoreDNSConfig"].map(|kind| config.document(kind, None).unwrap_or_default());
        let dns = dns["image"].as_str().or(legacy["cluster"]["coreDNS"]["image"].as_str());
        let etcd = legacy["cluster"]["etcd"]["image"].as_str();
        for (named, repository) in [(etcd, "registry.k8s.io/etcd"), (dns, "registry.k8s.io/coredns/coredns")] {
            match named {
                Some(image) => self.images.insert(image.to_owned()),
                None => self.repositories.insert(repository.to_owned()),
            };
        }
    }

    fn add_media(&mut self, goal: &Goal, installer: Option<&str>, architecture: &str, machine: Option<String>) {
        let id = installer.and_then(schematic_of).or(goal.schematic_id()).unwrap_or(EMPTY_SCHEMATIC);
        let built = goal.schematic.as_ref().filter(|built| built.id == id);
        let is_signed = installer.is_some_and(|it| it.contains("-secureboot/"));
        let file = match built {
            Some(built) if built.has_overlay => "metal-arm64.raw.xz".to_owned(),
            _ => format!("metal-{architecture}{}.iso", if is_signed { "-secureboot" } else { "" }),
        };
        let url = format!("{}/image/{id}/{}/{file}", goal.factory_url(), goal.talos);
        self.boot_media.entry(url).or_default().extend(machine);
        self.registrations.extend(built.map(|built| built.registration(goal)));
    }
}
