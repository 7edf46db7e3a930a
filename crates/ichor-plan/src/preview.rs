//! What would change on each machine, for a person to read before anything does.

use std::collections::{BTreeMap, BTreeSet};

use ichor_api::machine::Impact;
use ichor_api::operation::{OperationPlan, OperationType, Phase};
use ichor_api::{ResourceExt, TalosMachine, TalosOperation};
use jiff::Timestamp;
use serde::Serialize;
use talos_config::{Config, Contract};

use crate::fault::Fault;
use crate::goal::Goal;
use crate::inputs::Inputs;
use crate::machine::{Subject, as_reported};
use crate::observed::{Contact, Observed};
use crate::plan::{Context, assess};
use crate::render::patches::Patches;
use crate::state::State;

/// All that would be done to a cluster.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outlook {
    /// What would become of each machine's config, with its versions as they are.
    pub previews: Vec<Preview>,
    /// The operations that are open, or would be proposed.
    pub operations: Vec<Foreseen>,
}

/// An operation, before it runs or goes on.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Foreseen {
    /// Its name.
    pub name: String,
    /// Its type.
    pub r#type: OperationType,
    /// Where it stands.
    pub phase: Phase,
    /// What it would do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<OperationPlan>,
    /// Why it has no plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<String>,
}

/// The machines that would get the same change.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Preview {
    /// Their names.
    pub machines: Vec<String>,
    /// The change.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// For each machine whose change needs approval, the hash that gives it.
    #[serde(skip)]
    pub plans: BTreeMap<String, String>,
}

/// What would become of a machine. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "action", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Verdict {
    /// Talos would be installed.
    Install {
        /// The disk that would be erased.
        disk: Option<String>,
        /// Why that needs a person's word in particular.
        #[serde(skip_serializing_if = "Option::is_none")]
        caution: Option<String>,
    },
    /// Its config differs from the wanted one.
    Change {
        /// The greatest impact among the differences.
        impact: Impact,
        /// The differences.
        differences: Vec<Delta>,
        /// Why it would not be applied.
        #[serde(skip_serializing_if = "Option::is_none")]
        held: Option<String>,
        /// Why it needs a person's word in particular.
        #[serde(skip_serializing_if = "Option::is_none")]
        caution: Option<String>,
    },
    /// It is no longer among the objects, and would be left as it is.
    Leave,
    /// It cannot be told.
    Unknown {
        /// Why not.
        why: String,
    },
    /// It runs the wanted config.
    Same,
}

/// One value that would change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Delta {
    /// Such as `machine.install.disk`.
    pub path: String,
    /// What it is, masked if it is secret.
    pub old: Option<String>,
    /// What it would be, masked if it is secret.
    pub new: Option<String>,
    /// What that takes.
    pub impact: Impact,
}

/// Compares the renders with what the machines run, as the loop's next turn would.
pub fn preview(inputs: &Inputs, observed: &Observed, now: Timestamp) -> Result<Outlook, Fault> {
    let (goal, patches) = (Goal::new(inputs)?, Patches::load(inputs));
    let context = Context::new(inputs, &goal, &patches, observed, now)?;
    let mut subjects = assess(&context, inputs);
    let foreseen = |(operation, plan): (TalosOperation, Result<_, _>)| Foreseen {
        name: operation.name_any(),
        r#type: operation.spec.r#type,
        phase: operation.phase(),
        held: plan.as_ref().err().cloned(),
        plan: plan.ok(),
    };
    let operations: Vec<_> = crate::operation::foresee(&context, inputs, &subjects).into_iter().map(foreseen).collect();
    subjects.retain(Subject::is_approved);

    let planned = operations.iter().flat_map(|operation| &operation.plan).flat_map(|plan| &plan.machines);
    let rolled_out: BTreeSet<_> = planned.filter(|it| it.config.is_some()).map(|it| it.name.as_str()).collect();
    let mut previews = group(subjects.iter().map(|it| (it.name, verdict(it, rolled_out.contains(it.name)))));
    let plan = |subject: &Subject| {
        let pending = subject.status.pending.as_ref().filter(|pending| pending.needs_approval)?;
        Some((subject.name.to_owned(), pending.plan.clone()))
    };
    let mut plans: BTreeMap<_, _> = subjects.iter().filter_map(plan).collect();
    for preview in &mut previews {
        preview.plans = preview.machines.iter().filter_map(|name| plans.remove_entry(name)).collect();
    }
    Ok(Outlook { previews, operations })
}

/// Compares two sets of configs, by machine name, for machines that run this release of Talos.
pub fn compare(old: &BTreeMap<String, Config>, new: &BTreeMap<String, Config>, running: Contract) -> Vec<Preview> {
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let verdict = |name| match (old.get(name), new.get(name)) {
        (Some(old), Some(new)) => change(deltas(old, new, running), None, None),
        (Some(_), None) => Verdict::Leave,
        (None, _) => Verdict::Install { disk: None, caution: None },
    };
    group(names.into_iter().map(|name| (name.as_str(), verdict(name))))
}

/// A machine's differences, for someone who may not read the cluster's Secrets.
///
/// What it runs may be from a Secret that no longer says so. Then only the values of edits made by hand are shown.
pub fn to_show(mut differences: Vec<Delta>, machine: &TalosMachine, inputs: &Inputs) -> Vec<Delta> {
    let status = machine.status.as_ref();
    let is_plain =
        |name: &String| inputs.patches.iter().any(|it| it.name_any() == *name && it.spec.patch_from.is_none());
    if !status.and_then(|status| status.applied.as_ref()).is_some_and(|applied| applied.patches.iter().all(is_plain)) {
        let edited = status.and_then(|status| status.drift.as_ref()).map_or(&[][..], |drift| &drift.paths);
        let unknown = differences.iter_mut().filter(|delta| !edited.contains(&delta.path));
        unknown.filter_map(|delta| delta.old.as_mut()).for_each(|old| *old = "******".into());
    }
    differences
}

fn verdict(subject: &Subject, is_rolled_out: bool) -> Verdict {
    let why = subject.state.to_string();
    let is_approvable = subject.status.pending.as_ref().is_some_and(|pending| pending.needs_approval);
    let is_only_late = subject.status.pending.is_some() && matches!(subject.state, State::Starting(_));
    let is_free =
        subject.want.is_some() || is_only_late || is_approvable && !matches!(subject.state, State::Duplicate { .. });
    // Reading the preview is what approves a first contact or a deletion. These would undo what somebody else did.
    let caution = match &subject.state {
        State::Drifted { paths, .. } => Some(format!("it overwrites an edit made by hand at {}", paths.join(", "))),
        State::ReturnedToMaintenance(_) => Some("it was reset, or its install failed".into()),
        State::CertificateChanged { found, .. } => Some(format!("its certificate is now {found}, as after a reboot")),
        State::Refused { .. } | State::Reverted { .. } => Some("the machine refused or undid it before".into()),
        _ => None,
    };
    match (subject.live, subject.contact, subject.wanted()) {
        (Some(live), _, Ok(render)) => {
            let running = live.hardware.talos_version.contract();
            let differences: BTreeSet<_> =
                live.configs().flat_map(|it| deltas(&it.config, &render.config, running)).collect();
            change(differences.into_iter().collect(), (!is_free && !is_rolled_out).then_some(why), caution)
        }
        (_, Some(Contact::Blank(blank)), Ok(_)) if is_free => {
            let disk = subject.object.spec.install.disk.as_ref().filter(|_| blank.hardware.system_disk.is_none());
            Verdict::Install { disk: disk.map(ToString::to_string), caution }
        }
        _ => Verdict::Unknown { why },
    }
}

fn change(differences: Vec<Delta>, held: Option<String>, caution: Option<String>) -> Verdict {
    let moves_cni = |it: &Delta| match &*it.path {
        "cluster.network.cni.name" => it.old.as_deref().unwrap_or("flannel") != it.new.as_deref().unwrap_or("flannel"),
        path => path == "KubeFlannelCNIConfig.backendType" && it.old.is_some() != it.new.is_some(),
    };
    let of_cni =
        differences.iter().any(moves_cni).then(|| "it changes the CNI, and Talos does not remove the old one".into());
    let caution = caution.or(of_cni);
    match differences.iter().map(|delta| delta.impact).max() {
        Some(impact) => Verdict::Change { impact, differences, held, caution },
        None => Verdict::Same,
    }
}

fn deltas(old: &Config, new: &Config, running: Contract) -> Vec<Delta> {
    let delta = |difference: talos_config::Difference| {
        // A config that was read back does not know which of its values came from a Secret.
        let replaces_secret = difference.sources().iter().any(talos_config::Source::is_secret);
        let impact = as_reported(difference.impact(running));
        let old = if replaces_secret { difference.old.and(difference.new.clone()) } else { difference.old };
        Delta { path: difference.path, old, new: difference.new, impact }
    };
    talos_config::diff(old, new).into_iter().map(delta).collect()
}

fn group<'a>(verdicts: impl Iterator<Item = (&'a str, Verdict)>) -> Vec<Preview> {
    let mut groups: BTreeMap<Verdict, Vec<String>> = BTreeMap::new();
    verdicts.for_each(|(name, verdict)| groups.entry(verdict).or_default().push(name.to_owned()));
    groups.into_iter().map(|(verdict, machines)| Preview { machines, verdict, plans: BTreeMap::new() }).collect()
}
