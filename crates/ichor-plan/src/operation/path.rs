//! The legal way from the releases that machines run to the wanted ones: a minor at a time, and Talos first if it can.

use std::collections::VecDeque;

use ichor_api::operation::Software;
use talos_config::{Contract, Version, supports_kubernetes};

/// The last known release of each minor.
const TALOS: [Version; 4] =
    [Version::new(1, 10, 9), Version::new(1, 11, 6), Version::new(1, 12, 11), Version::new(1, 13, 9)];

/// Each was the default of some Talos release, so its kubelet image is known to exist.
const KUBERNETES: [Version; 8] = [
    Version::new(1, 29, 7),
    Version::new(1, 30, 5),
    Version::new(1, 31, 4),
    Version::new(1, 32, 4),
    Version::new(1, 33, 6),
    Version::new(1, 34, 1),
    Version::new(1, 35, 4),
    Version::new(1, 36, 3),
];

/// What one machine runs.
#[derive(Clone)]
pub(super) struct Standing<'a> {
    pub(super) name: &'a str,
    pub(super) talos: Version,
    pub(super) kubernetes: Vec<Version>,
    pub(super) needs_talos: bool,
    pub(super) needs_kubernetes: bool,
    /// Whether its config leaves Kubernetes's release to Talos, so that a new Talos would bring another.
    pub(super) lacks_images: bool,
}

/// The wanted release of one software, and those that the user would have it pass through.
pub(super) struct Aim<'a> {
    pub(super) version: &'a Version,
    pub(super) via: Vec<Version>,
}

/// Whether a machine that started on `from` takes the hop to `hop`, on its way to `goal`.
pub(super) fn takes_hop(from: &Version, hop: &Version, goal: &Version) -> bool {
    let (from, hop, goal) = (from.contract(), hop.contract(), goal.contract());
    hop == goal || from < hop && hop < goal || goal < hop && hop < from
}

/// The hops in order, or why there is no way.
pub(super) fn find(machines: &[Standing], talos: &Aim, kubernetes: &Aim) -> Result<Vec<(Software, Version)>, String> {
    let minor = kubernetes.version.contract();
    if let Some((machine, newer)) =
        machines.iter().find_map(|it| Some((it, it.kubernetes.iter().find(|it| it.contract() > minor)?)))
    {
        return Err(format!("{} runs Kubernetes {newer}, and Kubernetes cannot go back to {minor}", machine.name));
    }
    let on_talos = machines.iter().filter(|it| it.needs_talos).map(|it| &it.talos);
    let on_kubernetes = machines.iter().filter(|it| it.needs_kubernetes).flat_map(|it| &it.kubernetes);
    let mut talos_hops = stops(Software::Talos, on_talos.collect(), talos)?;
    let mut kubernetes_hops = stops(Software::Kubernetes, on_kubernetes.collect(), kubernetes)?;

    let (mut machines, mut path) = (machines.to_vec(), Vec::new());
    while !talos_hops.is_empty() || !kubernetes_hops.is_empty() {
        let mut obstacles = Vec::new();
        let choices =
            [(Software::Talos, &mut talos_hops, talos), (Software::Kubernetes, &mut kubernetes_hops, kubernetes)];
        let taken = choices.into_iter().find_map(|(software, hops, aim)| {
            machines = take(&machines, software, hops.front()?, aim.version).map_err(|why| obstacles.push(why)).ok()?;
            Some((software, hops.pop_front()?))
        });
        path.push(taken.ok_or_else(|| obstacles.join("; "))?);
    }
    Ok(path)
}

/// The machines after a hop, unless it would leave one with a Kubernetes that its Talos does not run.
fn take<'a>(
    machines: &[Standing<'a>],
    software: Software,
    hop: &Version,
    goal: &Version,
) -> Result<Vec<Standing<'a>>, String> {
    let after = |machine: &Standing<'a>| {
        let mut machine = machine.clone();
        let moved: Vec<_> = match software {
            Software::Talos if machine.needs_talos => vec![&mut machine.talos],
            Software::Kubernetes if machine.needs_kubernetes => machine.kubernetes.iter_mut().collect(),
            _ => vec![],
        };
        let moved = moved.into_iter().filter(|version| takes_hop(version, hop, goal));
        let has_moved = moved.map(|version| *version = hop.clone()).count() > 0;
        if has_moved && software == Software::Talos && machine.lacks_images {
            return Err(format!("the config of {} leaves Kubernetes's release to Talos", machine.name));
        }
        machine.lacks_images &= !has_moved;
        let is_refused = |version: &&Version| supports_kubernetes(machine.talos.contract(), version) == Some(false);
        match machine.kubernetes.iter().find(is_refused).filter(|_| has_moved) {
            Some(version) => Err(format!(
                "Talos {} does not run Kubernetes {version}, as {} would have to",
                machine.talos, machine.name
            )),
            None => Ok(machine),
        }
    };
    machines.iter().map(after).collect()
}

/// One release of each minor between the farthest machines and the goal, and then the goal.
fn stops(software: Software, running: Vec<&Version>, aim: &Aim) -> Result<VecDeque<Version>, String> {
    let Some((oldest, newest)) = running.iter().min().zip(running.iter().max()) else { return Ok(VecDeque::new()) };
    let goal = aim.version.contract();
    if let Some(other) = running.iter().find(|version| version.contract().major() != goal.major()) {
        return Err(format!("Ichor knows no way from {software} {other} to {}", aim.version));
    }
    let up = oldest.contract().minor().saturating_add(1)..goal.minor();
    let down = (goal.minor().saturating_add(1)..newest.contract().minor()).rev();
    let (known, field): (&[Version], _) =
        if software == Software::Talos { (&TALOS, "talos") } else { (&KUBERNETES, "kubernetes") };

    let stop = |minor| {
        let minor = Contract::new(goal.major(), minor);
        let is_of_it = |version: &&Version| version.contract() == minor;
        // One that some machine has already is as good, and spares that machine a step back.
        let best_known = || known.iter().chain(running.iter().copied()).filter(is_of_it).max();
        let unknown = || {
            format!(
                "the way to {software} {} leads through {minor}, of which Ichor knows no release; name one in spec.upgradeStrategy.via.{field}",
                aim.version
            )
        };
        aim.via.iter().find(is_of_it).or_else(best_known).cloned().ok_or_else(unknown)
    };
    up.chain(down).map(stop).chain([Ok(aim.version.clone())]).collect()
}
