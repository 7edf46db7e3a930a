//! The plan of an upgrade: its machines, its hops, and what in it needs a person's word.

use ichor_api::operation::{Hop, OperationPlan, PlannedMachine};
use talos_config::Version;

use super::draft::{Seen, all_seen};
use super::path::{self, Aim, Standing};
use crate::fault::Fault;
use crate::goal::{Goal, parse};
use crate::installer::schematic_of;
use crate::machine::Subject;
use crate::observed::Configured;
use crate::plan::Context;
use crate::state::State;
use crate::text::few;

/// How many minors a kubelet may be behind the API servers.
const KUBELET_SKEW: u32 = 3;

fn has_same_versions(one: &Goal, other: &Goal) -> bool {
    (&one.talos, &one.kubernetes) == (&other.talos, &other.kubernetes)
}

/// One upgrade leads to one pair of versions: the cluster's first, and then those that machines have of their own.
pub(super) fn draft(context: &Context, subjects: &[Subject]) -> Result<OperationPlan, State> {
    let lagging = all_seen(subjects)?.into_iter().filter(|&(subject, live)| subject.needs_upgrade(context, live));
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
        let via = texts.iter().map(|text| parse::<Version>(&goal.name, field, text));
        Ok::<_, Fault>(Aim { version, via: via.collect::<Result<_, _>>()? })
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
            None => (live.active.installer().zip(subject.installer.as_ref()))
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
