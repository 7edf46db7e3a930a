//! The one renderer: the generated base, then the system layer, then patches by layer, priority and name.

mod ownership;
pub(crate) mod patches;
mod system;

use ichor_api::machine::{ConfigRecord, Role};
use ichor_api::{ResourceExt, TalosMachine};
use talos_config::{Config, Contract, GenerateOptions, MachineType, Platform, Source};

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

pub(crate) struct Renderer<'a> {
    goal: &'a Goal<'a>,
    patches: &'a Patches<'a>,
    control_plane: Config,
    worker: Config,
}

impl<'a> Renderer<'a> {
    pub(crate) fn new(inputs: &Inputs, goal: &'a Goal<'a>, patches: &'a Patches<'a>) -> Result<Self, Fault> {
        let (name, endpoint) = (inputs.cluster.name_any(), goal.spec.endpoint.url());
        let mut options = GenerateOptions::new(goal.contract, &name, &endpoint, goal.kubernetes.clone());
        options.allow_scheduling_on_control_planes = goal.spec.control_plane.schedulable;

        let base = |role, machine_type| {
            let mut config = talos_config::generate(&goal.bundle, &options, machine_type)
                .map_err(|error| Fault::new(&goal.name, "InvalidSpec", with_causes(&error)))?;
            system::apply(&mut config, &goal.name, &system::cluster_documents(goal, role))?;
            Ok(config)
        };
        let control_plane = base(Role::ControlPlane, MachineType::ControlPlane)?;
        Ok(Self { goal, patches, control_plane, worker: base(Role::Worker, MachineType::Worker)? })
    }

    pub(crate) fn render(&self, machine: &TalosMachine, role: Role, vip_link: Option<&str>) -> Result<Render, Fault> {
        let goal = self.goal;
        let mut config = match role {
            Role::ControlPlane => self.control_plane.clone(),
            Role::Worker => self.worker.clone(),
        };
        let documents = system::machine_documents(goal, &machine.spec, vip_link.filter(|_| role == Role::ControlPlane));
        system::apply(&mut config, &ObjectName::Machine(machine.name_any()), &documents)?;

        let mut owned = ownership::Guard::new(goal, &config);
        let mut names = Vec::new();
        for patch in self.patches.targeting(machine) {
            let before = config.clone();
            let refused = |error| Fault::new(&patch.name, "InvalidPatch", with_causes(&error));
            config.apply(patch.content.as_ref().map_err(Clone::clone)?).map_err(refused)?;
            owned.check(&patch.name, &before, &config)?;
            names.push(patch.object.name_any());
        }
        owned.finish()?;

        let record = ConfigRecord {
            hash: hash::of_config(&config),
            patches: names,
            version_contract: goal.contract.to_string(),
            cni: goal.spec.cni.preset,
            schedulable: goal.spec.control_plane.schedulable,
        };
        Ok(Render { config, record })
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
        let Some(error) = errors.first() else { return Ok(()) };
        let culprit = self.objects_behind(&error.sources, machine).pop().unwrap_or_else(|| machine.clone());
        Err(Fault::new(&culprit, "InvalidConfig", format!("{}: {}", error.path, error.message)))
    }

    /// The objects that these sources stand for, in render order.
    pub(crate) fn objects_behind(&self, sources: &[Source], machine: &ObjectName) -> Vec<ObjectName> {
        let objects = [&self.goal.name, machine].into_iter().chain(self.patches.iter().map(|patch| &patch.name));
        let named: std::collections::BTreeSet<_> = sources.iter().map(Source::name).collect();
        objects.filter(|object| named.contains(object.to_string().as_str())).cloned().collect()
    }
}
