//! The one renderer: the generated base, then the system layer, then patches by layer, priority and name.

pub(crate) mod disks;
pub(crate) mod images;
mod monitoring;
pub(crate) mod network;
mod ownership;
pub(crate) mod patches;
pub(crate) mod registries;
pub(crate) mod storage;
pub(crate) mod system;

use std::convert::Infallible;
use std::hash::Hash;
use std::net::IpAddr;
use std::sync::Arc;

use ichor_api::machine::{ConfigRecord, Role};
use ichor_api::{ResourceExt, TalosMachine};
use talos_config::{
    Component, Config, Contract, Difference, GenerateOptions, Image, MachineType, Platform, Problem, Source,
};

use self::images::Images;
use self::network::Network;
use self::ownership::Guard;
use self::patches::Patches;
use crate::fault::{Fault, with_causes};
use crate::goal::Goal;
use crate::hash::{self, Hasher};
use crate::inputs::Inputs;
use crate::memo::Memo;
use crate::report::ObjectName;

/// One machine's config, and what is remembered of it.
#[derive(Clone, Debug)]
pub(crate) struct Render {
    pub(crate) config: Config,
    pub(crate) record: ConfigRecord,
    /// The installer that its objects ask for, whatever the config names.
    pub(crate) installer: Image,
}

/// What only the machine itself can tell.
#[derive(Clone, Copy, Default)]
pub(crate) struct Facts<'a> {
    pub(crate) vip_link: Option<&'a str>,
    /// The installer's repository, for its platform and schematic.
    pub(crate) installer: Option<&'a str>,
    /// The config that it holds.
    pub(crate) live: Option<&'a Config>,
    /// Whether it is known to hold none.
    pub(crate) is_blank: bool,
}

impl<'a> Facts<'a> {
    /// What the machine's status remembers, as far as that is still what is wanted.
    pub(crate) fn recorded(machine: &'a TalosMachine, goal: &Goal) -> Self {
        let Some(status) = &machine.status else { return Self::default() };
        let is_wanted = |it: &&str| goal.schematic_id().is_none_or(|id| it.ends_with(id));
        Self {
            vip_link: status.vip_link.as_deref(),
            installer: status.installer.as_deref().filter(is_wanted),
            ..Self::default()
        }
    }
}

pub(crate) struct Renderer<'a> {
    goal: &'a Goal<'a>,
    patches: &'a Patches<'a>,
    memo: Memo,
    ingredients: Hasher,
    machines: usize,
}

/// What a turn works out for a machine, and the next one need not.
#[derive(Clone)]
pub(crate) struct Rendered {
    pub(crate) render: Result<Render, Fault>,
    /// The installer that its objects name.
    pub(crate) installer: Option<Image>,
    /// From its active config to the render.
    pub(crate) differences: Arc<[Difference]>,
}

/// What all machines of a role start from.
#[derive(Clone)]
pub(crate) struct Base {
    generated: Config,
    with_cluster: Config,
}

/// The config that Talos's own generator gives, with no install disk or image.
pub(crate) fn generate(goal: &Goal, role: Role, is_schedulable: bool) -> Result<Config, Fault> {
    let endpoint = goal.spec.endpoint.url();
    let mut options = GenerateOptions::new(goal.contract, goal.name.name(), &endpoint, goal.kubernetes.clone());
    options.allow_scheduling_on_control_planes = is_schedulable;
    let machine_type = if role == Role::ControlPlane { MachineType::ControlPlane } else { MachineType::Worker };
    talos_config::generate(&goal.bundle, &options, machine_type)
        .map_err(|error| Fault::new(&goal.name, "InvalidSpec", with_causes(&error)))
}

impl Base {
    fn new(goal: &Goal, role: Role) -> Result<Self, Fault> {
        let generated = generate(goal, role, goal.spec.control_plane.schedulable)?;
        let mut with_cluster = generated.clone();
        system::apply(&mut with_cluster, &goal.name, &system::cluster_documents(goal, role))?;
        let (mirrors, logins) = (&goal.spec.images.mirrors, registries::login_documents(goal.contract, &goal.logins));
        system::apply(&mut with_cluster, &goal.name, &registries::mirror_documents(goal.contract, mirrors))?;
        system::apply_from(&mut with_cluster, &goal.name, Source::secret, &logins)?;
        if let Some(repository) = &goal.spec.images.kubernetes_repository {
            for component in Component::ALL.into_iter().filter(|&it| generated.image(it).is_some()) {
                let image = format!("{repository}/{}:{}", component.name(), goal.kubernetes);
                let named = with_cluster.set_image(component, &image);
                named.map_err(|error| Fault::of_patch(&goal.name, "InvalidSpec", &error))?;
            }
        }
        Ok(Self { generated, with_cluster })
    }
}

impl<'a> Renderer<'a> {
    pub(crate) fn new(inputs: &Inputs, goal: &'a Goal<'a>, patches: &'a Patches<'a>) -> Result<Self, Fault> {
        let mut ingredients = inputs.ingredients().add_all(patches.iter().map(|patch| &patch.digest));
        // The inputs may hold several bundles, and a storage's fault may lie with another machine.
        goal.bundle.hash(&mut ingredients);
        let ingredients = ingredients.add_all(goal.storages.iter().map(|it| format!("{:?}", it.fault)));
        let renderer = Self { goal, patches, memo: inputs.memo.clone(), ingredients, machines: inputs.machines.len() };
        [Role::ControlPlane, Role::Worker].into_iter().try_for_each(|role| renderer.base(goal, role).map(drop))?;
        Ok(renderer)
    }

    fn base(&self, goal: &Goal, role: Role) -> Result<Base, Fault> {
        let key = self.ingredients.clone().add(format!("{} {} {role}", goal.contract, goal.kubernetes));
        self.memo.recall(|it| &it.bases, (key, 16), || Base::new(goal, role))
    }

    /// The cluster's ingredients, and a machine's `own`.
    pub(crate) fn key(&self, own: &impl serde::Serialize) -> Hasher {
        self.ingredients.clone().add_json(own)
    }

    /// What `work` gave the last time that the key was the same.
    pub(crate) fn recall(&self, key: Hasher, work: impl FnOnce() -> Rendered) -> Rendered {
        let key = (key, self.machines);
        let Ok(rendered) = self.memo.recall(|it| &it.renders, key, || Ok::<_, Infallible>(work()));
        rendered
    }

    pub(crate) fn render(&self, machine: &TalosMachine, facts: Facts) -> Result<Render, Fault> {
        let (goal, mut patches) = (self.goal.of_machine(machine)?, Vec::new());
        let config = self.layer_by_layer(machine, facts, |object, _| {
            if let Some(ObjectName::Patch(name)) = object {
                patches.push(name.clone());
            }
        })?;
        let record = ConfigRecord {
            hash: hash::of_config(&config),
            patches,
            storages: goal.storages_of(machine).map(|it| it.name.name().to_owned()).collect(),
            version_contract: goal.contract.to_string(),
            cni: goal.spec.cni.preset,
            schedulable: goal.spec.control_plane.schedulable,
            rendered_by: crate::VERSION.into(),
        };
        Ok(Render { installer: Images::new(&goal, &machine.spec, facts).to_install(&config), config, record })
    }

    /// Renders a config, and shows `after` each layer with the object that made it. The generated base has none.
    pub(crate) fn layer_by_layer(
        &self,
        machine: &TalosMachine,
        facts: Facts,
        mut after: impl FnMut(Option<&ObjectName>, &Config),
    ) -> Result<Config, Fault> {
        let (goal, name) = (&self.goal.of_machine(machine)?, ObjectName::Machine(machine.name_any()));
        let role = system::check(goal, &name, &machine.spec)?;
        let base = self.base(goal, role)?;
        after(None, &base.generated);
        after(Some(&goal.name), &base.with_cluster);

        let (mut config, images) = (base.with_cluster.clone(), Images::new(goal, &machine.spec, facts));
        let invalid = |error| Fault::of_patch(&name, "InvalidSpec", &error);
        let network = Network::new(&name, &machine.spec.network)?;
        if network.addresses().any(|address| Some(address.addr()) == goal.vip) {
            return Err(Fault::in_spec(
                &name,
                "network.links",
                "has the cluster's VIP; give the machine's own address",
            ));
        }
        let vip_link = machine.spec.network.vip_link.as_deref().or_else(|| network.link_for(goal.vip?, facts.vip_link));
        let vip_link = vip_link.filter(|_| role == Role::ControlPlane);
        system::apply(
            &mut config,
            &name,
            &system::machine_documents(goal, &machine.spec, &images.installer, vip_link),
        )?;
        system::apply(&mut config, &name, &network.documents(goal.contract))?;
        system::apply(&mut config, &name, &disks::documents(goal.contract, &name, &machine.spec)?)?;
        images.keep(&mut config).map_err(invalid)?;
        after(Some(&name), &config);
        for storage in goal.storages_of(machine) {
            storage::apply(&mut config, goal.contract, storage, &machine.spec)?;
            after(Some(&storage.name), &config);
        }

        let mut owned = Guard::new(goal, &images, &config);
        for patch in self.patches.targeting(machine) {
            let before = config.clone();
            let refused = |error| Fault::of_patch(&patch.name, "InvalidPatch", &error);
            config.apply(patch.content.as_ref().map_err(Clone::clone)?).map_err(refused)?;
            owned.check(&patch.name, &before, &config)?;
            after(Some(&patch.name), &config);
        }
        owned.finish()?;
        if images.complete(&mut config).map_err(invalid)? {
            after(Some(&name), &config);
        }
        Ok(config)
    }

    /// Why no patch may make `after` of this machine's `before`.
    pub(crate) fn objection(
        &self,
        machine: &TalosMachine,
        facts: Facts,
        before: &Config,
        after: &Config,
    ) -> Option<Fault> {
        let goal = self.goal.of_machine(machine).ok()?;
        let images = Images::new(&goal, &machine.spec, facts);
        Guard::new(&goal, &images, before).objection(&ObjectName::Machine(machine.name_any()), after)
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
        let storages = self.goal.storages.iter().map(|storage| &storage.name);
        let objects =
            [&self.goal.name, machine].into_iter().chain(storages).chain(self.patches.iter().map(|patch| &patch.name));
        let named: std::collections::BTreeSet<_> = sources.iter().map(Source::name).collect();
        objects.filter(|object| named.contains(object.to_string().as_str())).cloned().collect()
    }
}
