//! The one renderer: the generated base, then the system layer, then patches by layer, priority and name.

mod ownership;
pub(crate) mod patches;
pub(crate) mod system;

use std::net::IpAddr;

use ichor_api::machine::{ConfigRecord, Role};
use ichor_api::{ResourceExt, TalosMachine};
use talos_config::{Config, Contract, GenerateOptions, MachineType, Platform, Problem, Source};

use self::patches::Patches;
use crate::fault::{Fault, with_causes};
use crate::goal::Goal;
use crate::hash;
use crate::inputs::Inputs;
use crate::report::ObjectName;

/// One machine's config, and what is remembered of it.
#[derive(Clone, Debug)]
pub(crate) struct Render {
    pub(crate) config: Config,
    pub(crate) record: ConfigRecord,
}

/// What only the machine itself can tell.
#[derive(Clone, Copy, Default)]
pub(crate) struct Facts<'a> {
    pub(crate) vip_link: Option<&'a str>,
    /// The installer's repository, for its platform and schematic.
    pub(crate) installer: Option<&'a str>,
}

pub(crate) struct Renderer<'a> {
    goal: &'a Goal<'a>,
    patches: &'a Patches<'a>,
    control_plane: Base,
    worker: Base,
}

/// What all machines of a role start from.
struct Base {
    generated: Config,
    with_cluster: Config,
}

impl<'a> Renderer<'a> {
    pub(crate) fn new(inputs: &Inputs, goal: &'a Goal<'a>, patches: &'a Patches<'a>) -> Result<Self, Fault> {
        let (name, endpoint) = (inputs.cluster.name_any(), goal.spec.endpoint.url());
        let mut options = GenerateOptions::new(goal.contract, &name, &endpoint, goal.kubernetes.clone());
        options.allow_scheduling_on_control_planes = goal.spec.control_plane.schedulable;

        let base = |role, machine_type| {
            let generated = talos_config::generate(&goal.bundle, &options, machine_type)
                .map_err(|error| Fault::new(&goal.name, "InvalidSpec", with_causes(&error)))?;
            let mut with_cluster = generated.clone();
            system::apply(&mut with_cluster, &goal.name, &system::cluster_documents(goal, role))?;
            Ok(Base { generated, with_cluster })
        };
        let control_plane = base(Role::ControlPlane, MachineType::ControlPlane)?;
        Ok(Self { goal, patches, control_plane, worker: base(Role::Worker, MachineType::Worker)? })
    }

    pub(crate) fn render(&self, machine: &TalosMachine, facts: Facts) -> Result<Render, Fault> {
        let (goal, mut patches) = (self.goal, Vec::new());
        let config = self.layer_by_layer(machine, facts, |object, _| {
            if let Some(ObjectName::Patch(name)) = object {
                patches.push(name.clone());
            }
        })?;
        let record = ConfigRecord {
            hash: hash::of_config(&config),
            patches,
            version_contract: goal.contract.to_string(),
            cni: goal.spec.cni.preset,
            schedulable: goal.spec.control_plane.schedulable,
        };
        Ok(Render { config, record })
    }

    /// Renders a config, and shows `after` each layer with the object that made it. The generated base has none.
    pub(crate) fn layer_by_layer(
        &self,
        machine: &TalosMachine,
        facts: Facts,
        mut after: impl FnMut(Option<&ObjectName>, &Config),
    ) -> Result<Config, Fault> {
        let (goal, name) = (self.goal, ObjectName::Machine(machine.name_any()));
        let role = system::check(goal, &name, &machine.spec)?;
        let base = if role == Role::ControlPlane { &self.control_plane } else { &self.worker };
        after(None, &base.generated);
        after(Some(&goal.name), &base.with_cluster);

        let mut config = base.with_cluster.clone();
        let vip_link =
            machine.spec.network.vip_link.as_deref().or(facts.vip_link).filter(|_| role == Role::ControlPlane);
        system::apply(
            &mut config,
            &name,
            &system::machine_documents(goal, &machine.spec, Facts { vip_link, ..facts }),
        )?;
        after(Some(&name), &config);

        let mut owned = ownership::Guard::new(goal, &config);
        for patch in self.patches.targeting(machine) {
            let before = config.clone();
            let refused = |error| Fault::of_patch(&patch.name, "InvalidPatch", &error);
            config.apply(patch.content.as_ref().map_err(Clone::clone)?).map_err(refused)?;
            owned.check(&patch.name, &before, &config)?;
            after(Some(&patch.name), &config);
        }
        owned.finish()?;
        Ok(config)
    }

    /// The cluster's VIP, if this is a control plane's config and neither a link nor a patch has placed it.
    pub(crate) fn missing_vip(&self, config: &Config) -> Option<IpAddr> {
        let vip = self.goal.vip.filter(|_| config.machine_type() == Some(MachineType::ControlPlane))?;
        config.document("Layer2VIPConfig", Some(&vip.to_string())).is_none().then_some(vip)
    }

    /// Refuses what the render would introduce. A fault that is already `live` stops no other change.
    pub(crate) fn validate(
        &self,
        machine: &ObjectName,
        render: &Render,
        platform: Platform,
        running: Contract,
        live: Option<&Config>,
    ) -> Result<(), Fault> {
        let mut errors = render.config.validate(platform, running);
        errors.retain(|problem| !problem.is_warning);
        if let Some(live) = live.filter(|_| !errors.is_empty()) {
            let known = live.validate(platform, running);
            errors.retain(|error| !known.iter().any(|old| old.path == error.path && old.message == error.message));
        }
        errors.first().map_or(Ok(()), |error| Err(self.blame(error, machine)))
    }

    /// Lays a problem at the door of the last object that has a part in it.
    pub(crate) fn blame(&self, problem: &Problem, machine: &ObjectName) -> Fault {
        // Values that no object gave are Talos's defaults for the cluster's versions.
        let culprit = self.objects_behind(&problem.sources, machine).pop().unwrap_or_else(|| self.goal.name.clone());
        let source = problem.sources.iter().find(|source| source.name() == culprit.to_string());
        let position = source.and_then(|source| problem.position_in(source));
        Fault { position, ..Fault::new(&culprit, "InvalidConfig", &problem.message).at(&problem.path) }
    }

    /// The objects that these sources stand for, in render order.
    pub(crate) fn objects_behind(&self, sources: &[Source], machine: &ObjectName) -> Vec<ObjectName> {
        let objects = [&self.goal.name, machine].into_iter().chain(self.patches.iter().map(|patch| &patch.name));
        let named: std::collections::BTreeSet<_> = sources.iter().map(Source::name).collect();
        objects.filter(|object| named.contains(object.to_string().as_str())).cloned().collect()
    }
}
