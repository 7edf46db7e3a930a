//! Converts one cluster's objects, and compares what its machines would be given.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use ichor_api::machine::Role;
use ichor_api::patch::{LabelMatcher, Layer, PatchSpec};
use ichor_api::{ResourceExt, TalosConfigPatch};
use ichor_plan::Inputs;
use serde_json::{Value, json};
use talos_config::migrate::{MigrateError, Migration, PatchDocuments, Report, Settings};
use talos_config::{Config, Contract, MachineType, Source};

use super::steps;
use crate::output;

/// The lowest priority that a patch can have.
const FIRST: i32 = -1_000_000;
/// A part of a patch that moves to a later layer goes this far ahead of the patches that are there.
const AHEAD: i32 = 10_000;

/// A patch object as it is to be: a name, and the fields of `spec` to set.
pub(super) struct Part {
    pub(super) name: String,
    pub(super) spec: Value,
}

/// What is to change in one cluster's objects.
#[derive(Default)]
pub(super) struct Edits {
    /// By a patch's name, what takes its place.
    pub(super) patches: BTreeMap<String, Vec<Part>>,
    /// Patches that bring back legacy sections which the new contract no longer generates.
    pub(super) added: Vec<Part>,
}

/// Each machine's config.
pub(super) struct Renders {
    patched: BTreeMap<String, Config>,
    /// Without any patch. A machine that is valid only with its patches is missing.
    bare: BTreeMap<String, Config>,
}

impl Renders {
    pub(super) fn of(inputs: &Inputs) -> Result<Self> {
        let mut inputs = inputs.clone();
        let secrets = &inputs.secrets;
        let is_at_hand =
            |spec: &PatchSpec| spec.patch_from.iter().all(|it| secrets.contains_key(&it.secret_key_ref.name));
        inputs.patches.retain(|patch| is_at_hand(&patch.spec));
        let renders = ichor_plan::render_all(&inputs);
        let errors = renders.findings.iter().filter(|finding| !finding.is_warning);
        let errors: String = errors.map(|finding| format!("\n  {}", finding.fault)).collect();
        if !errors.is_empty() {
            bail!("the objects are not valid:{errors}");
        }
        inputs.patches.clear();
        Ok(Self { patched: renders.configs, bare: ichor_plan::render_all(&inputs).configs })
    }
}

/// Works out the edits, and reports on each patch.
pub(super) fn convert(inputs: &Inputs, before: &Renders, to: Contract) -> Result<Edits> {
    let mut migration = Migration::to(to)?;
    let mut readable = Vec::new();
    for patch in &inputs.patches {
        match read(inputs, patch)? {
            Ok(documents) => readable.push((patch, documents)),
            Err(why) => output::note(&format!("TalosConfigPatch/{}\n  not converted: {why}", patch.name_any())),
        }
    }

    // A section that stays in one patch conflicts with its document in any other.
    for (patch, documents) in &readable {
        let (_, report) = migration.rewrite_patch(documents, MachineType::ControlPlane);
        report.steps.iter().for_each(|step| migration.hold(step, &format!("in patch {}, ", patch.name_any())));
    }
    let unheld = Migration::to(to)?;
    for (name, config) in &before.patched {
        let generated = before.bare.get(name).map(|bare| unheld.survey(bare)).transpose()?.unwrap_or_default();
        let is_by_a_patch = |name| generated.steps.iter().all(|step| step.name != name || step.stays.is_none());
        for step in unheld.survey(config)?.steps.iter().filter(|step| is_by_a_patch(step.name)) {
            migration.hold(step, &format!("on machine {name}, "));
        }
    }

    let mut edits = Edits { added: restorations(inputs, before, &migration, to), ..Edits::default() };
    for (patch, documents) in &readable {
        let (parts, report) = rewrite(inputs, patch, documents, &migration)?;
        if !report.steps.is_empty() {
            output::note(&format!("TalosConfigPatch/{}{}", patch.name_any(), steps(&report)));
        }
        for part in parts.iter().filter(|part| part.spec.get("layer").is_some()) {
            output::note(&format!("  what only control planes take is now in {}, for them alone", part.name));
        }
        edits.patches.extend((!parts.is_empty()).then(|| (patch.name_any(), parts)));
    }
    for Part { name, .. } in &edits.added {
        output::note(&format!(
            "TalosConfigPatch/{name}\n  added: it brings back a section that stays, and that {to} does not generate.\
             \n  It overrides what the specs say about that section, such as versions, labels or the disk: keep it in step."
        ));
    }
    Ok(edits)
}

/// The patch's documents, or why they cannot be converted.
fn read(inputs: &Inputs, patch: &TalosConfigPatch) -> Result<Result<PatchDocuments, &'static str>> {
    let (spec, source) = (&patch.spec, Source::new(&patch.name_any()));
    let documents = match (&spec.documents, &spec.patch, &spec.patch_from) {
        (Some(documents), ..) => PatchDocuments::from_documents(documents, &source),
        (_, Some(text), _) => PatchDocuments::parse(text, &source),
        (.., Some(from)) if inputs.secrets.contains_key(&from.secret_key_ref.name) => {
            return Ok(Err("it is in a Secret. Give its text to this command"));
        }
        _ => {
            return Ok(Err(
                "its Secret is not in the folder, so it is NOT COMPARED either. Give its text to this command",
            ));
        }
    };
    match documents {
        Err(MigrateError::Operations) => Ok(Err("it is an RFC 6902 patch. Write it as documents to merge")),
        other => other.map(Ok).with_context(|| format!("reading TalosConfigPatch/{}", patch.name_any())),
    }
}

/// The objects that take a patch's place; none if it stays as it is. A worker refuses some documents, so a patch for
/// both roles may become several.
fn rewrite(
    inputs: &Inputs,
    patch: &TalosConfigPatch,
    documents: &PatchDocuments,
    migration: &Migration,
) -> Result<(Vec<Part>, Report)> {
    let (spec, name) = (&patch.spec, patch.name_any());
    let (for_control_planes, report) = migration.rewrite_patch(documents, MachineType::ControlPlane);
    let (for_workers, workers_report) = migration.rewrite_patch(documents, MachineType::Worker);
    let part = |name: String, documents: &PatchDocuments, mut fields: Value| -> Result<Part> {
        match spec.patch {
            Some(_) => fields["patch"] = documents.to_yaml()?.into(),
            None => fields["documents"] = documents.documents().into(),
        }
        Ok(Part { name, spec: fields })
    };
    let in_place = |new: &PatchDocuments| -> Result<Vec<Part>> {
        Ok(if new == documents { Vec::new() } else { vec![part(name.clone(), new, json!({}))?] })
    };

    let matcher = spec.target.label_selector.as_ref().and_then(|selector| LabelMatcher::new(selector).ok());
    let targeted = inputs.machines.iter().filter(|machine| match (&matcher, &spec.target.machine_ref) {
        (Some(matcher), _) => matcher.matches(&machine.spec.node_labels),
        (_, target) => target.as_ref().is_some_and(|target| target.name == machine.name_any()),
    });
    let (control_planes, workers): (Vec<_>, Vec<_>) = targeted.partition(|it| it.spec.role == Some(Role::ControlPlane));
    let is_for_both = spec.layer == Layer::Cluster || !(control_planes.is_empty() || workers.is_empty());
    if !is_for_both && (spec.target.role == Some(Role::Worker) || !workers.is_empty()) {
        return Ok((in_place(&for_workers)?, workers_report));
    } else if !is_for_both || for_control_planes == for_workers {
        return Ok((in_place(&for_control_planes)?, report));
    }

    let (rest, priority) =
        (for_control_planes.beyond(&for_workers), spec.priority.saturating_sub(AHEAD).max(FIRST + 1));
    let mut parts = vec![part(name.clone(), &for_workers, json!({}))?];
    if spec.layer != Layer::Cluster {
        for machine in control_planes.iter().map(|machine| machine.name_any()) {
            parts.push(part(format!("{name}-{machine}"), &rest, for_machine(&machine, priority))?);
        }
    } else if for_workers.documents().is_empty() {
        parts = vec![part(name.clone(), &rest, for_role(Role::ControlPlane, priority))?];
    } else {
        parts.push(part(format!("{name}-controlplane"), &rest, for_role(Role::ControlPlane, priority))?);
    }
    Ok((parts, report))
}

fn for_role(role: Role, priority: i32) -> Value {
    json!({"layer": Layer::Role, "target": {"role": role}, "priority": priority})
}

fn for_machine(name: &str, priority: i32) -> Value {
    json!({"layer": Layer::Machine, "target": {"machineRef": {"name": name}}, "priority": priority})
}

/// For each section that stays, the fewest patches that give every machine its generated part again.
fn restorations(inputs: &Inputs, before: &Renders, migration: &Migration, to: Contract) -> Vec<Part> {
    let mut bare = inputs.clone();
    bare.patches.clear();
    bare.cluster.spec.version_contract = to.to_string();
    let mut needs = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (machine, new) in &ichor_plan::render_all(&bare).configs {
        let Some((old, patched)) = before.bare.get(machine).zip(before.patched.get(machine)) else { continue };
        for (section, documents) in migration.restorations(old, patched, new) {
            needs.entry(section).or_default().insert(machine.clone(), documents);
        }
    }

    let mut parts = Vec::new();
    for (section, needs) in &needs {
        let mut add = |suffix: &str, mut spec: Value, documents: &PatchDocuments| {
            spec["documents"] = documents.documents().into();
            parts.push(Part { name: format!("{}-legacy-{section}{suffix}", inputs.cluster.name_any()), spec });
        };
        let roles = [(Role::ControlPlane, MachineType::ControlPlane), (Role::Worker, MachineType::Worker)];
        let groups = roles.map(|(role, machine_type)| {
            let members = before.patched.iter().filter(|(_, config)| config.machine_type() == Some(machine_type));
            (role, members.map(|(name, _)| (name, needs.get(name))).collect::<Vec<_>>())
        });
        let mut all = groups.iter().flat_map(|(_, members)| members).map(|(_, need)| *need);
        // A worker that joins later must not be given a control plane's section.
        let has_workers = groups.iter().all(|(_, members)| !members.is_empty());
        if let Some(first) = all.next().flatten().filter(|first| has_workers && all.all(|need| need == Some(first))) {
            add("", json!({"layer": Layer::Cluster, "priority": FIRST}), first);
            continue;
        }
        for (role, members) in &groups {
            let first = members.first().and_then(|(_, need)| *need);
            if let Some(first) = first.filter(|first| members.iter().all(|(_, need)| *need == Some(first))) {
                add(&format!("-{role}"), for_role(*role, FIRST), first);
                continue;
            }
            for (machine, need) in members {
                need.iter().for_each(|need| add(&format!("-{machine}"), for_machine(machine, FIRST), need));
            }
        }
    }
    parts
}

/// Refuses any difference but a default that the generator changes and no patch touches, and reports those.
pub(super) fn compare(before: &Renders, after: &Renders, to: Contract) -> Result<()> {
    let (mut defaults, mut faults) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for (machine, config) in &before.patched {
        let new = after.patched.get(machine).with_context(|| format!("machine {machine} would have no config"))?;
        let (old, new) = (Settings::of(config), Settings::of(new));
        let bare = before.bare.get(machine).map(Settings::of).zip(after.bare.get(machine).map(Settings::of));
        for change in old.changes(&new) {
            let is_default = bare.as_ref().is_some_and(|(old_default, new_default)| {
                old.agrees(old_default, &change.setting) && new.agrees(new_default, &change.setting)
            });
            if is_default { &mut defaults } else { &mut faults }.entry(change).or_default().insert(machine.as_str());
        }
    }
    let count = before.patched.len();
    let list = |changes: &BTreeMap<_, BTreeSet<&str>>| -> String {
        let machines = |names: &BTreeSet<&str>| match names.len() {
            all if all == count => "every machine".to_owned(),
            ..=3 => Vec::from_iter(names.iter().copied()).join(", "),
            some => format!("{some} machines"),
        };
        changes.iter().map(|(change, names)| format!("\n  {change} ({})", machines(names))).collect()
    };
    if !faults.is_empty() {
        bail!("the result would not mean the same:{}", list(&faults));
    }
    output::note(&match (count, defaults.is_empty()) {
        (0, _) => "NOT COMPARED: the folder has no machine to render".to_owned(),
        (_, true) => format!("Every setting of {count} machine(s) is unchanged."),
        (_, false) => format!(
            "Every setting of {count} machine(s) is unchanged, except for these defaults of {to}:{}",
            list(&defaults)
        ),
    });
    Ok(())
}
