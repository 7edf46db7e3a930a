//! What an operation would do if it were approved now.

use std::collections::BTreeSet;

use ichor_api::TalosOperation;
use ichor_api::operation::{Hop, OperationPlan, OperationType, PlannedMachine};
use talos_config::Version;

use super::path::{self, Aim, Standing};
use super::{reset, rotation};
use crate::fault::Fault;
use crate::goal::Goal;
use crate::hash::Hasher;
use crate::inputs::Inputs;
use crate::installer::schematic_of;
use crate::machine::Subject;
use crate::observed::{Configured, NodeView};
use crate::plan::Context;
use crate::report::ObjectName;
use crate::run::few;
use crate::state::State;

/// How many minors a kubelet may be behind the API servers.
const KUBELET_SKEW: u32 = 3;

type Seen<'s, 'a> = (&'s Subject<'a>, &'a Configured);

/// Whether any machine is seen to need an operation of this type.
pub(super) fn is_needed(context: &Context, subjects: &[Subject], r#type: OperationType) -> bool {
    let mut seen = subjects.iter().filter(|it| takes_part(it)).filter_map(|it| Some((it, it.live?)));
    seen.any(|(subject, live)| match r#type {
        OperationType::Upgrade => lags(context, (subject, live)),
        _ => subject.disruption.is_some(),
    })
}

/// The plan without its legs, which is empty if there is nothing to do.
pub(super) fn draft(
    context: &Context,
    inputs: &Inputs,
    subjects: &[Subject],
    operation: &TalosOperation,
) -> Result<OperationPlan, State> {
    let (name, spec) = (operation.metadata.name.clone().unwrap_or_default(), &operation.spec);
    let mut plan = match spec.r#type {
        OperationType::Upgrade => upgrade(context, subjects)?,
        OperationType::ConfigRollout => config_rollout(subjects)?,
        OperationType::ClusterShutdown => cluster_shutdown(context, subjects, &name)?,
        OperationType::Reset => reset::reset(context, subjects, operation)?,
        OperationType::Destroy => reset::destroy(inputs.agreed.is_some(), subjects, &name)?,
        OperationType::Rotation => rotation::draft(context, inputs, subjects, operation)?,
        OperationType::Defragment => {
            of_machines(subjects.iter().filter(|it| it.has_joined() && it.is_control_plane()).collect())
        }
        _ => on_named_machines(subjects, operation)?,
    };
    // The boot ids keep an object that is made again, from Git or a backup, from being carried out again.
    let boots = plan.machines.iter().filter_map(|machine| super::find(subjects, &machine.name)?.live).map(|live| {
        let restarted = spec.service.as_ref().and_then(|id| live.service(id)?.changed);
        format!("{} {restarted:?}", live.boot_id)
    });
    let hasher = Hasher::default().add(name).add_json(&(spec.r#type, &spec.service)).add_json(&plan);
    plan.hash = hasher.add_all(boots).finish_short();
    Ok(plan)
}

pub(super) fn takes_part(subject: &Subject) -> bool {
    let is_leaving = subject.object.metadata.deletion_timestamp.is_some();
    subject.has_joined() && subject.status.provisioning.is_none() && !subject.object.spec.upgrade_hold && !is_leaving
}

/// A machine that cannot be read may be the one that the last attempt broke.
fn all_seen<'s, 'a>(subjects: &'s [Subject<'a>]) -> Result<Vec<Seen<'s, 'a>>, State> {
    let seen =
        |subject: &'s Subject<'a>| Ok((subject, subject.live.ok_or(State::Unreadable(subject.name.to_owned()))?));
    subjects.iter().filter(|subject| takes_part(subject)).map(seen).collect()
}

fn lags(context: &Context, (subject, live): Seen) -> bool {
    subject.needs_talos(context, live) || subject.needs_kubernetes(context, live)
}

fn has_same_versions(one: &Goal, other: &Goal) -> bool {
    (&one.talos, &one.kubernetes) == (&other.talos, &other.kubernetes)
}

/// One upgrade leads to one pair of versions: the cluster's first, and then those that machines have of their own.
fn upgrade(context: &Context, subjects: &[Subject]) -> Result<OperationPlan, State> {
    let lagging = all_seen(subjects)?.into_iter().filter(|&seen| lags(context, seen));
    let lagging = lagging.map(|seen| Ok((seen, context.goal.of_machine(seen.0.object)?)));
    let lagging = lagging.collect::<Result<Vec<_>, Fault>>()?;
    let Some((_, goal)) = lagging.iter().min_by_key(|(_, goal)| !has_same_versions(goal, context.goal)) else {
        return Ok(OperationPlan::default());
    };
    let via = &goal.spec.upgrade_strategy.via;
    let (mut plan, mut standings, mut cautions) = (OperationPlan::default(), Vec::new(), Cautions::default());
    for &((subject, live), _) in lagging.iter().filter(|(_, own)| has_same_versions(own, goal)) {
        let standing = Standing {
            name: subject.name,
            talos: live.hardware.talos_version.clone(),
            kubernetes: subject.kubernetes_versions(context, live),
            needs_talos: subject.needs_talos(context, live),
            needs_kubernetes: subject.needs_kubernetes(context, live),
            lacks_images: subject.lacks_images(live),
        };
        let machine = planned_upgrade(subject, live, &standing)?;
        cautions.note(goal, (subject, live), &standing, machine.installer.as_deref());
        plan.machines.push(machine);
        standings.push(standing);
    }

    goal.check_versions()?;
    let no_path = |why| Fault::new(&goal.name, "NoUpgradePath", why);
    if standings.iter().any(|standing| standing.needs_kubernetes) {
        check_held(context, goal, subjects).map_err(no_path)?;
    }
    let aim = |version, texts: &[String], field| {
        let parse = |text: &String| {
            text.parse().map_err(|error| Fault::in_spec(&goal.name, field, format!("{text:?}: {error}")))
        };
        Ok::<_, Fault>(Aim { version, via: texts.iter().map(parse).collect::<Result<_, _>>()? })
    };
    let talos = aim(&goal.talos, &via.talos, "upgradeStrategy.via.talos")?;
    let kubernetes = aim(&goal.kubernetes, &via.kubernetes, "upgradeStrategy.via.kubernetes")?;
    let hops = path::find(&standings, &talos, &kubernetes).map_err(no_path)?;

    plan.hops = hops.into_iter().map(|(of, version)| Hop { of, version: version.to_string() }).collect();
    (plan.talos_version, plan.kubernetes_version) = (Some(goal.talos.to_string()), Some(goal.kubernetes.to_string()));
    plan.cautions = cautions.into_lines();
    Ok(plan)
}

fn planned_upgrade(subject: &Subject, live: &Configured, standing: &Standing) -> Result<PlannedMachine, State> {
    let name = subject.object_name();
    let mut machine = PlannedMachine { name: subject.name.to_owned(), ..PlannedMachine::default() };
    machine.talos_version = Some(standing.talos.to_string());
    if standing.needs_talos {
        let installer = subject.installer.as_ref().map_or_else(|| subject.wanted().map(|it| &it.installer), Ok)?;
        if let Some(misfit) = live.hardware.misfit_with(&installer.reference) {
            return Err(Fault::new(&name, "WrongInstaller", misfit).into());
        }
        machine.installer = Some(installer.reference.clone());
    }
    if standing.needs_kubernetes {
        let unknown =
            || Fault::new(&name, "NoUpgradePath", "neither its config nor its Node tells its Kubernetes release");
        machine.kubernetes_version = Some(standing.kubernetes.iter().min().ok_or_else(unknown)?.to_string());
    }
    Ok(machine)
}

/// A machine that is left out must still fit the Kubernetes that the others go to.
fn check_held(context: &Context, goal: &Goal, subjects: &[Subject]) -> Result<(), String> {
    let wanted = &goal.kubernetes;
    for subject in subjects.iter().filter(|it| it.has_joined()) {
        let why = match subject.object.spec.upgrade_hold {
            true => "upgradeHold",
            false if has_same_versions(&subject.goal(context), goal) => continue,
            false => "a version in a machine's own spec",
        };
        let from_node = || subject.node(context).and_then(|node| node.kubelet_version.clone()).into_iter().collect();
        let versions: Vec<Version> = subject.live.map_or_else(from_node, |it| subject.kubernetes_versions(context, it));
        let allowed = if subject.is_control_plane() { 0 } else { KUBELET_SKEW };
        if let Some(old) =
            versions.iter().find(|it| it.contract().minor().saturating_add(allowed) < wanted.contract().minor())
        {
            return Err(format!("{why} keeps {} on Kubernetes {old}, too far behind {wanted}", subject.name));
        }
    }
    Ok(())
}

/// The machines for which an upgrade needs a person's word, by reason.
#[derive(Default)]
struct Cautions<'a> {
    older_talos: Vec<&'a str>,
    older_kubernetes: Vec<&'a str>,
    other_extensions: Vec<&'a str>,
    unknown: Vec<&'a str>,
    rendered_anew: Vec<&'a str>,
}

impl<'a> Cautions<'a> {
    fn note(&mut self, goal: &Goal, (subject, live): Seen<'_, 'a>, standing: &Standing, installer: Option<&str>) {
        let build = &live.hardware.build;
        // A schematic's id does not tell what is in it, so any other one may lack an extension.
        let is_same_build = |image: &str| match &build.schematic {
            Some(running) => schematic_of(image) == Some(running),
            None => (live.active.config.installer_image().zip(subject.installer.as_ref()))
                .is_some_and(|(old, new)| old.repository() == new.repository()),
        };
        let is_new_to_us = subject.status.applied.as_ref().is_some_and(|it| it.rendered_by != crate::VERSION);
        for (machines, applies) in [
            (&mut self.older_talos, standing.talos > goal.talos),
            (&mut self.older_kubernetes, standing.kubernetes.iter().any(|version| *version > goal.kubernetes)),
            (&mut self.other_extensions, !build.extensions.is_empty() && !installer.is_none_or(is_same_build)),
            (&mut self.unknown, subject.status.applied.is_none()),
            (&mut self.rendered_anew, is_new_to_us && installer.is_some_and(|it| !is_same_build(it))),
        ] {
            machines.extend(applies.then_some(subject.name));
        }
    }

    fn into_lines(self) -> Vec<String> {
        let lines = [
            ("it downgrades Talos on", self.older_talos),
            ("it downgrades Kubernetes on", self.older_kubernetes),
            ("another image may drop extensions of", self.other_extensions),
            ("Ichor has no record of configuring", self.unknown),
            ("a new Ichor names another installer for", self.rendered_anew),
        ];
        lines
            .iter()
            .filter(|(_, it)| !it.is_empty())
            .map(|(what, machines)| format!("{what} {}", few(machines)))
            .collect()
    }
}

fn config_rollout(subjects: &[Subject]) -> Result<OperationPlan, State> {
    let (mut plan, mut cautions) = (OperationPlan::default(), Vec::new());
    for (subject, live) in all_seen(subjects)? {
        let Some((disruption, render)) = subject.disruption.as_ref().zip(subject.wanted().ok()) else { continue };
        cautions.extend(disruption.caution.as_ref().map(|caution| format!("{}: {caution}", subject.name)));
        plan.machines.push(PlannedMachine {
            name: subject.name.to_owned(),
            config: Some(render.record.hash.clone()),
            replaces: Some(live.config_state()),
            reboot: disruption.reboot,
            ..PlannedMachine::default()
        });
    }
    plan.cautions.extend((!cautions.is_empty()).then(|| few(&cautions)));
    Ok(plan)
}

/// Those of the Nodes that matter for which no member stands.
pub(super) fn strangers<'c>(
    context: &Context<'c>,
    subjects: &[Subject],
    matters: impl Fn(&NodeView) -> bool,
) -> Vec<&'c String> {
    let known: BTreeSet<_> = subjects.iter().filter(|it| it.has_joined()).flat_map(|it| &it.status.node_name).collect();
    let nodes = context.observed.kubernetes.iter().flat_map(|kubernetes| &kubernetes.nodes);
    nodes.filter(|(name, node)| matters(node) && !known.contains(name)).map(|(name, _)| name).collect()
}

fn cluster_shutdown(context: &Context, subjects: &[Subject], name: &str) -> Result<OperationPlan, State> {
    // Someone may cut the power on the word that the whole cluster is off.
    let strangers = strangers(context, subjects, |node| node.ready);
    if !strangers.is_empty() {
        let problem = format!("no approved TalosMachine stands for {}, which would stay on", few(&strangers));
        return Err(Fault::new(&ObjectName::Operation(name.to_owned()), "MachinesMissing", problem).into());
    }
    let (up, silent): (Vec<_>, Vec<_>) = subjects.iter().filter(|it| it.has_joined()).partition(|it| it.live.is_some());
    let silent: Vec<_> = silent.iter().map(|subject| subject.name).collect();
    let caution = (!silent.is_empty()).then(|| format!("it leaves out what cannot be read: {}", few(&silent)));
    Ok(OperationPlan { cautions: caution.into_iter().collect(), ..of_machines(up) })
}

fn on_named_machines(subjects: &[Subject], operation: &TalosOperation) -> Result<OperationPlan, State> {
    let (own, spec) = (ObjectName::Operation(operation.metadata.name.clone().unwrap_or_default()), &operation.spec);
    if spec.machines.is_empty() {
        return Err(Fault::in_spec(&own, "machines", "is needed").into());
    }
    let service = spec.service.as_deref().unwrap_or_default();
    if spec.r#type == OperationType::ServiceRestart && service != "kubelet" && !service.starts_with("ext-") {
        let problem = "Talos restarts only kubelet and the extensions' services, whose names start with ext-";
        return Err(Fault::in_spec(&own, "service", problem).into());
    }
    let named = |name: &String| {
        let unknown = || Fault::in_spec(&own, "machines", format!("the cluster has no configured machine {name}"));
        let subject = super::find(subjects, name).filter(|subject| subject.has_joined()).ok_or_else(unknown)?;
        subject.live.map(|_| subject).ok_or_else(|| subject.state.of_machine(name))
    };
    let names: BTreeSet<_> = spec.machines.iter().collect();
    Ok(of_machines(names.into_iter().map(named).collect::<Result<_, _>>()?))
}

pub(super) fn of_machines(subjects: Vec<&Subject>) -> OperationPlan {
    let planned = |subject: &Subject| PlannedMachine { name: subject.name.to_owned(), ..PlannedMachine::default() };
    OperationPlan { machines: subjects.into_iter().map(planned).collect(), ..OperationPlan::default() }
}
