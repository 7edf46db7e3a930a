//! What can be told from the objects alone, with no machine to ask.

mod explain;
mod patch_text;
mod rehearse;

use std::collections::{BTreeMap, HashMap};

use ichor_api::machine::{ApprovalState, Role};
use ichor_api::{KNOWN_FAULTS, ResourceExt, TalosConfigPatch, TalosMachine};
use talos_config::{Config, Contract, Platform};

pub use self::explain::{Explained, Setting, explain};
pub use self::patch_text::{Withheld, patch_text};
pub use self::rehearse::{Rehearsal, rehearse};
use crate::fault::Fault;
use crate::goal::Goal;
use crate::inputs::Inputs;
use crate::render::patches::{self, Patches};
use crate::render::{Facts, Renderer};
use crate::report::ObjectName;

/// Every machine's config, and all that is wrong with the objects.
#[derive(Clone, Debug, Default)]
pub struct Renders {
    /// By machine name. A machine that has an error has no config.
    pub configs: BTreeMap<String, Config>,
    /// In the order found.
    pub findings: Vec<Finding>,
    /// The control planes whose configs lack the cluster's VIP, because only the machine can tell its link.
    pub lacking_vip: Vec<String>,
    /// Where each fault stands in `findings`.
    index: HashMap<String, usize>,
}

/// One fault, however many machines it hits.
#[derive(Clone, Debug)]
pub struct Finding {
    /// What is wrong, and where.
    pub fault: Fault,
    /// Whether a config can be used all the same.
    pub is_warning: bool,
    /// The machines that it hits.
    pub machines: Vec<String>,
}

impl Renders {
    /// Whether any finding is more than a warning.
    pub fn has_errors(&self) -> bool {
        self.findings.iter().any(|finding| !finding.is_warning)
    }

    fn note(&mut self, fault: Fault, is_warning: bool, machine: Option<&str>) {
        let index = *self.index.entry(fault.to_string()).or_insert(self.findings.len());
        if index == self.findings.len() {
            self.findings.push(Finding { fault, is_warning, machines: Vec::new() });
        }
        self.findings[index].machines.extend(machine.map(str::to_owned));
    }
}

/// Renders and validates the config of each machine that is approved, or has a role and may be.
pub fn render_all(inputs: &Inputs) -> Renders {
    let mut renders = Renders::default();
    let patches = Patches::load(inputs);
    for patch in patches.iter() {
        patch.content.as_ref().err().into_iter().for_each(|fault| renders.note(fault.clone(), false, None));
    }
    for fault in inputs.backups.iter().filter_map(|backup| crate::backup::check(backup).err()) {
        renders.note(fault, false, None);
    }
    for fault in crate::storage::load(inputs).into_iter().filter_map(|storage| storage.fault) {
        renders.note(fault, false, None);
    }
    crate::integration::check(&inputs.cluster).err().into_iter().for_each(|fault| renders.note(fault, false, None));
    note_missing_targets(inputs, &mut renders);
    if let Err(fault) = render_machines(inputs, &patches, &mut renders) {
        renders.note(fault, false, None);
    }
    renders
}

/// Reads a patch that comes without its cluster. One in a Secret cannot be read, and passes.
pub fn check_patch(patch: &TalosConfigPatch) -> Result<(), Fault> {
    patches::check_alone(patch, Contract::LATEST)
}

fn render_machines(inputs: &Inputs, patches: &Patches, renders: &mut Renders) -> Result<(), Fault> {
    let goal = Goal::new(inputs)?;
    let known = inputs.cluster.annotations().get(KNOWN_FAULTS).map_or("", String::as_str);
    let is_known = |fault: &Fault| known.split(',').any(|path| !path.is_empty() && path.trim() == fault.path);
    match goal.check_versions() {
        Err(fault) if is_known(&fault) => renders.note(fault, true, None),
        other => other?,
    }
    let control_planes =
        inputs.machines.iter().filter(|it| is_rendered(it) && it.spec.role == Some(Role::ControlPlane)).count();
    if control_planes > goal.spec.control_plane.count.into() {
        let problem =
            format!("is less than the {control_planes} control planes; one more is provisioned, to replace another");
        renders.note(Fault::in_spec(&goal.name, "controlPlane.count", problem), true, None);
    }
    if let Err(fault) = crate::operation::policy::of_cluster(&goal, 0) {
        renders.note(fault, false, None);
    }
    for fault in
        crate::discovery::fault(&inputs.cluster).into_iter().chain(crate::charts::releases(&inputs.cluster).err())
    {
        renders.note(fault, false, None);
    }
    let renderer = Renderer::new(inputs, &goal, patches)?;
    let mut host_names = HashMap::new();
    let mut endpoints = HashMap::new();

    for machine in inputs.machines.iter().filter(|machine| is_rendered(machine)) {
        let object = ObjectName::Machine(machine.name_any());
        let name = object.name();
        let config = match renderer.layer_by_layer(machine, Facts::default(), |_, _| {}) {
            Ok(config) => config,
            Err(fault) => {
                renders.note(fault, false, Some(name));
                continue;
            }
        };

        let platform = if machine.spec.install.disk.is_some() { Platform::Metal } else { Platform::Cloud };
        let problems = config.validate(platform, goal.of_machine(machine)?.talos.contract());
        let mut faults: Vec<_> = problems.iter().map(|it| (renderer.blame(it, &object), it.is_warning)).collect();
        let claims = [
            ("hostname", &mut host_names, config.hostname()),
            ("endpoint", &mut endpoints, Some(machine.spec.endpoint.clone())),
        ];
        for (field, claimed, value) in claims {
            let other = value
                .filter(|value| !value.is_empty())
                .and_then(|value| claimed.insert(value.to_lowercase(), name.to_owned()));
            let problem = other.map(|other| format!("is the same as that of TalosMachine {other}"));
            faults.extend(problem.map(|problem| (Fault::in_spec(&object, field, problem), false)));
        }

        if machine.spec.endpoint.is_empty() {
            faults.push((Fault::in_spec(&object, "endpoint", "is empty; give the machine's address"), true));
        }
        faults.iter_mut().for_each(|(fault, is_warning)| *is_warning |= is_known(fault));

        if faults.iter().all(|(_, is_warning)| *is_warning) {
            renders.lacking_vip.extend(renderer.missing_vip(&config).map(|_| name.to_owned()));
            renders.configs.insert(name.to_owned(), config);
        }
        faults.into_iter().for_each(|(fault, is_warning)| renders.note(fault, is_warning, Some(name)));
    }
    Ok(())
}

fn is_rendered(machine: &TalosMachine) -> bool {
    match machine.spec.approval_state {
        ApprovalState::Approved => true,
        ApprovalState::Pending => machine.spec.role.is_some(),
        ApprovalState::Rejected => false,
    }
}

/// A misspelt name would otherwise leave a machine without its patch, in silence.
fn note_missing_targets(inputs: &Inputs, renders: &mut Renders) {
    let known: std::collections::HashSet<_> =
        inputs.machines.iter().filter_map(|it| it.metadata.name.as_ref()).collect();
    for patch in &inputs.patches {
        if let Some(target) = patch.spec.target.machine_ref.as_ref().filter(|target| !known.contains(&target.name)) {
            let problem = format!("there is no TalosMachine {}", target.name);
            renders.note(
                Fault::in_spec(&ObjectName::Patch(patch.name_any()), "target.machineRef", problem),
                true,
                None,
            );
        }
    }
}
