//! An approved plan as legs for the engine, and whether it still stands.

use ichor_api::TalosOperation;
use ichor_api::operation::{Hop, OperationPlan, OperationType, PlannedMachine, Software};
use ichor_api::run::Run;
use talos_config::{Image, Version};

use super::draft::takes_part;
use super::path::takes_hop;
use super::{find, rotation};
use crate::machine::Subject;
use crate::plan::Context;
use crate::removal;
use crate::run::{Fleet, Installer, Leg, NewConfig, Reset, Task, kubernetes_legs};

pub(super) fn legs(
    context: &Context,
    operation: &TalosOperation,
    plan: &OperationPlan,
    subjects: &[Subject],
    fleet: &Fleet,
) -> Vec<Leg> {
    let (goal, spec) = (context.goal, &operation.spec);
    let leg = |title: &str, task: &dyn Fn(&PlannedMachine) -> Option<Task>| Leg {
        title: title.to_owned(),
        tasks: plan.machines.iter().filter_map(|machine| Some((machine.name.clone(), task(machine)?))).collect(),
    };
    let is_control_plane = |it: &PlannedMachine| fleet.members.get(&*it.name).is_some_and(|it| it.is_control_plane());
    match spec.r#type {
        OperationType::Upgrade => plan.hops.iter().flat_map(|hop| hop_legs(plan, hop, fleet)).collect(),
        OperationType::ConfigRollout => vec![leg("apply the config", &|machine| configure(machine, subjects))],
        OperationType::Rotation => {
            context.stages.iter().flat_map(|it| rotation::legs(it, operation, plan, fleet)).collect()
        }
        OperationType::Defragment => vec![leg("defragment etcd", &|_| Some(Task::Defragment))],
        OperationType::Reboot => vec![leg("reboot", &|_| Some(Task::Reboot))],
        OperationType::Shutdown => vec![leg("shut down", &|_| Some(Task::Shutdown))],
        OperationType::ServiceRestart => {
            let service = spec.service.clone().unwrap_or_default();
            vec![leg(&format!("restart {service}"), &|_| Some(Task::Restart(service.clone())))]
        }
        OperationType::Reset => {
            let reset = Reset { fewest_members: removal::fewest_control_planes(goal), is_final: false };
            vec![leg("drain, take out of the cluster and wipe", &|_| Some(Task::Reset(reset)))]
        }
        OperationType::Destroy => {
            let reset = Task::Reset(Reset { fewest_members: 1, is_final: true });
            vec![
                leg("wipe the workers", &|machine| (!is_control_plane(machine)).then(|| reset.clone())),
                leg("wipe the control planes, and etcd with them", &|machine| {
                    is_control_plane(machine).then(|| reset.clone())
                }),
            ]
        }
        OperationType::ClusterShutdown => vec![
            leg("shut down the workers", &|machine| (!is_control_plane(machine)).then_some(Task::Shutdown)),
            leg("shut down the control planes", &|machine| is_control_plane(machine).then_some(Task::PowerOff)),
        ],
    }
}

fn version(text: Option<&String>) -> Option<Version> {
    text?.parse().ok()
}

fn hop_legs(plan: &OperationPlan, hop: &Hop, fleet: &Fleet) -> Vec<Leg> {
    let goal = if hop.of == Software::Talos { &plan.talos_version } else { &plan.kubernetes_version };
    let Some((to, goal)) = version(Some(&hop.version)).zip(version(goal.as_ref())) else { return vec![] };
    let takes_it = |from: &Option<String>| version(from.as_ref()).is_some_and(|from| takes_hop(&from, &to, &goal));
    if hop.of == Software::Kubernetes {
        let machines = plan.machines.iter().filter(|machine| takes_it(&machine.kubernetes_version));
        return kubernetes_legs(fleet, &machines.map(|machine| &*machine.name).collect::<Vec<_>>(), &to, None);
    }
    let install = |machine: &PlannedMachine| {
        let last = Image::new(machine.installer.as_ref()?);
        let image = if to == goal { last.reference } else { format!("{}:{to}", last.repository()) };
        let installer = Installer { version: to.clone(), image: Ok(image), follows_schematic: to == goal };
        takes_it(&machine.talos_version).then(|| (machine.name.clone(), Task::Install(installer)))
    };
    vec![Leg { title: format!("upgrade Talos to {to}"), tasks: plan.machines.iter().filter_map(install).collect() }]
}

fn configure(machine: &PlannedMachine, subjects: &[Subject]) -> Option<Task> {
    let hash = machine.config.clone()?;
    let render = find(subjects, &machine.name).and_then(|subject| subject.wanted().ok());
    let config = render.filter(|render| render.record.hash == hash).map(|render| render.config.clone());
    Some(Task::Configure(NewConfig { hash, config, replaces: machine.replaces.clone()?, reboot: machine.reboot }))
}

/// Why going on would no longer be what was approved, or no longer what is wanted.
pub(super) fn superseded(
    context: &Context,
    subjects: &[Subject],
    plan: &OperationPlan,
    run: &Run,
    legs: &[Leg],
) -> Option<String> {
    if plan.keys.is_some() {
        return rotation::superseded(context, subjects, plan);
    }
    for goal in plan.machines.iter().filter_map(|it| find(subjects, &it.name)).map(|it| it.goal(context)) {
        for (field, planned, wanted) in [
            ("talosVersion", &plan.talos_version, &goal.talos),
            ("kubernetesVersion", &plan.kubernetes_version, &goal.kubernetes),
        ] {
            if version(planned.as_ref()).is_some_and(|planned| planned != *wanted) {
                return Some(format!("spec.{field} is now {wanted}"));
            }
        }
    }
    let begun = legs.get(..=run.leg as usize).unwrap_or(legs);
    let mut machines = plan.machines.iter().filter(|it| it.talos_version.is_some() || it.config.is_some());
    machines.find_map(|machine| {
        let why = match find(subjects, &machine.name).filter(|subject| takes_part(subject)) {
            None => "is held, or no longer part of the cluster",
            Some(subject) if machine.config.is_some() => {
                changed_config(subject, machine).filter(|_| !run.done.contains(&machine.name))?
            }
            Some(subject) => changed_talos(subject, machine, begun)?,
        };
        Some(format!("{} {why}", machine.name))
    })
}

fn changed_config(subject: &Subject, planned: &PlannedMachine) -> Option<&'static str> {
    let (live, hash) = (subject.live?, planned.config.as_ref()?);
    if subject.wanted().is_ok_and(|render| render.record.hash != *hash) {
        return Some("is now to get another config");
    }
    let has_it = live.configs().any(|config| config.hash == *hash);
    (!has_it && Some(live.config_state()) != planned.replaces).then_some("has been edited since")
}

fn changed_talos(subject: &Subject, planned: &PlannedMachine, begun: &[Leg]) -> Option<&'static str> {
    if planned.installer.as_ref().zip(subject.installer.as_ref()).is_some_and(|(old, new)| *old != new.reference) {
        return Some("is now to get another installer");
    }
    // Otherwise the next hop might take it back, or skip a minor.
    let running = &subject.live?.hardware.talos_version;
    let is_its_hop =
        |leg: &Leg| matches!(leg.tasks.get(&planned.name), Some(Task::Install(it)) if it.version == *running);
    let is_foreseen = version(planned.talos_version.as_ref()).as_ref() == Some(running) || begun.iter().any(is_its_hop);
    (!is_foreseen).then_some("has been given another Talos by other means")
}
