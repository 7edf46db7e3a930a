//! A cluster as `talosctl` would have it, so that leaving Ichor needs no rebuild.

use std::collections::{BTreeMap, BTreeSet};

use ichor_api::ResourceExt;
use ichor_api::machine::{ApprovalState, Role};
use serde_json::json;
use talos_config::{Config, Contract, Patch, Version};

use crate::adopt::layers::{Scope, Steps, share};
use crate::fault::Fault;
use crate::goal::Goal;
use crate::inputs::Inputs;
use crate::render::patches::Patches;
use crate::render::{self, Facts, Renderer, system};
use crate::report::ObjectName;

/// The approved machines' configs, and the patches that make them of what `talosctl gen config` generates.
#[non_exhaustive]
pub struct Export {
    /// By name.
    pub machines: BTreeMap<String, ExportedMachine>,
    /// The patches' texts, with any secrets, by name.
    pub patches: BTreeMap<String, String>,
}

/// One machine's config, and how to make it again.
#[non_exhaustive]
pub struct ExportedMachine {
    /// What the objects render to.
    pub config: Config,
    /// Its role.
    pub role: Role,
    /// The contract to generate for.
    pub contract: Contract,
    /// The Kubernetes release to generate for.
    pub kubernetes: Version,
    /// The names of its patches, in order.
    pub patches: Vec<String>,
    /// Whether its status says that it holds another config.
    pub holds_another: bool,
}

/// Renders with what the statuses record of the machines, so that the configs are those that the loop wants.
pub fn export(inputs: &Inputs) -> Result<Export, Fault> {
    let (goal, patches) = (Goal::new(inputs)?, Patches::load(inputs));
    if goal.bundle.rotation().is_some() {
        return Err(Fault::new(
            &goal.name,
            "Rotating",
            "its keys are being rotated, so no one bundle gives its configs",
        ));
    }
    let renderer = Renderer::new(inputs, &goal, &patches)?;
    let (mut machines, mut steps) = (BTreeMap::new(), Vec::new());
    for machine in inputs.machines.iter().filter(|machine| machine.spec.approval_state == ApprovalState::Approved) {
        let status = machine.status.clone().unwrap_or_default();
        let render = renderer.render(machine, Facts::recorded(machine, &goal.of_machine(machine)?))?;
        if let Some(vip) = renderer.missing_vip(&render.config) {
            let problem = format!("is needed, since only the machine can tell which link is to hold the VIP {vip}");
            return Err(Fault::in_spec(&ObjectName::Machine(machine.name_any()), "network.vipLink", problem));
        }
        let (own, role) = (goal.of_machine(machine)?, machine.spec.role.unwrap_or(Role::Worker));

        let generated = generated_by_talosctl(&own, role)?;
        steps.push(Steps { machine: machine.name_any(), role, edits: talos_config::edits(&generated, &render.config) });
        let holds_another = status.drift.is_some()
            || status.pending.is_some()
            || status.applied.is_some_and(|it| it.hash != render.record.hash);
        let exported = ExportedMachine {
            config: render.config,
            role,
            contract: own.contract,
            kubernetes: own.kubernetes,
            patches: vec![],
            holds_another,
        };
        machines.insert(machine.name_any(), exported);
    }

    let mut patches = BTreeMap::new();
    for (scope, edits) in share(&steps) {
        let name = match &scope {
            Scope::Cluster => "cluster".to_owned(),
            Scope::Role(role) => role.to_string(),
            Scope::Machine(name) => format!("machine-{name}"),
        };
        let texts = talos_config::write_edits(&edits);
        for (index, text) in texts.iter().enumerate() {
            // No object's name has an underscore.
            let name = if texts.len() > 1 { format!("{name}_{}", index + 1) } else { name.clone() };
            let targets = machines.iter_mut().filter(|(machine, it)| scope.covers(machine, it.role));
            targets.for_each(|(_, machine)| machine.patches.push(name.clone()));
            patches.insert(name, text.clone());
        }
    }
    Ok(Export { machines, patches })
}

/// It has no flag for scheduling, and leaves out a bundle's AES-CBC secret and retired keys. The patches bring those.
fn generated_by_talosctl(goal: &Goal, role: Role) -> Result<Config, Fault> {
    let mut config =
        render::generate(&Goal { bundle: goal.bundle.without_retired_keys(), ..goal.clone() }, role, false)?;
    system::apply(&mut config, &goal.name, &[json!({"cluster": {"aescbcEncryptionSecret": {"$patch": "delete"}}})])?;
    Ok(config)
}

/// The patches that hold a secret in the object itself, where Git would get it.
pub fn patches_with_secrets(inputs: &Inputs) -> BTreeSet<String> {
    let patches = Patches::load(inputs);
    let inline = patches.iter().filter(|patch| patch.object.spec.patch_from.is_none());
    let secret = inline.filter(|patch| patch.content.as_ref().is_ok_and(Patch::holds_secrets));
    secret.map(|patch| patch.object.name_any()).chain(inputs.encrypted_patches.iter().cloned()).collect()
}
