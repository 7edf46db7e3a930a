//! A cluster's `TalosStorage`s: whom each is for, what they need, and what it has the engine wait for.

use std::collections::BTreeSet;

use ichor_api::patch::LabelMatcher;
use ichor_api::storage::{Preset, StorageSpec, StorageVolume};
use ichor_api::{ResourceExt, TalosMachine, TalosStorage};
use jiff::SignedDuration;

use crate::fault::Fault;
use crate::goal::{check_extensions, parse};
use crate::inputs::Inputs;
use crate::render;
use crate::report::ObjectName;
use crate::run::{CephGate, LonghornGate, StoragePolicy};

const TIMEOUT: SignedDuration = SignedDuration::from_hours(1);

pub(crate) struct Storage<'a> {
    pub(crate) object: &'a TalosStorage,
    pub(crate) name: ObjectName,
    /// Its machines get no config while it has one. Its gate stays.
    pub(crate) fault: Option<Fault>,
    /// Absent also if the selector is at fault, since any machine may then have been meant.
    matcher: Option<LabelMatcher>,
    timeout: SignedDuration,
}

/// In the order of their names.
pub(crate) fn load(inputs: &Inputs) -> Vec<Storage<'_>> {
    let mut storages: Vec<_> = inputs.storages.iter().map(Storage::new).collect();
    storages.sort_by(|one, other| one.name.cmp(&other.name));
    storages
}

/// Checks one as far as that can be done without its cluster.
pub fn check_storage(object: &TalosStorage) -> Result<(), Fault> {
    Storage::new(object).fault.map_or(Ok(()), Err)
}

impl<'a> Storage<'a> {
    pub(crate) fn new(object: &'a TalosStorage) -> Self {
        let (name, spec) = (ObjectName::Storage(object.name_any()), &object.spec);
        let matcher = spec.selector.as_ref().map(LabelMatcher::new).transpose();
        let matcher = matcher.map_err(|problem| Fault::in_spec(&name, "selector", problem));
        let timeout = spec.timeout.as_ref().map_or(Ok(TIMEOUT), |text| parse(&name, "timeout", text));
        let fault = matcher.as_ref().err().or(timeout.as_ref().err()).cloned().or(check(&name, spec).err());
        Self { object, name, fault, matcher: matcher.ok().flatten(), timeout: timeout.unwrap_or(TIMEOUT) }
    }

    pub(crate) fn targets(&self, machine: &TalosMachine) -> bool {
        self.matcher.as_ref().is_none_or(|matcher| matcher.matches(&machine.spec.node_labels))
    }

    /// By the names that a factory takes.
    pub(crate) fn extensions(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let of_preset: &[&str] =
            if self.object.spec.preset == Preset::Longhorn { &["iscsi-tools", "util-linux-tools"] } else { &[] };
        of_preset.iter().copied().chain(self.object.spec.extensions.iter().map(String::as_str))
    }

    /// A machine names its extensions without their owner.
    pub(crate) fn lacking_in(&self, running: &[String]) -> Vec<&'a str> {
        let is_running = |wanted: &str| running.iter().any(|it| wanted.rsplit('/').next() == Some(it));
        self.extensions().filter(|wanted| !is_running(wanted)).collect()
    }
}

fn check(name: &ObjectName, spec: &StorageSpec) -> Result<(), Fault> {
    if spec.preset != Preset::Longhorn && spec.longhorn != Default::default() {
        return Err(Fault::in_spec(name, "longhorn", "goes with the preset longhorn"));
    } else if spec.preset != Preset::RookCeph && spec.ceph != Default::default() {
        return Err(Fault::in_spec(name, "ceph", "goes with the preset rook-ceph"));
    }
    check_extensions(name, "extensions", &spec.extensions)?;
    let mut taken = BTreeSet::new();
    for (index, volume) in spec.volumes.iter().enumerate() {
        let problem = objection(spec, volume).or((!taken.insert(&volume.name)).then_some("is there twice"));
        problem.map_or(Ok(()), |problem| Err(Fault::in_spec(name, &format!("volumes[{index}]"), problem)))?;
    }
    Ok(())
}

fn objection(spec: &StorageSpec, volume: &StorageVolume) -> Option<&'static str> {
    if volume.filesystem.is_some() && !render::storage::has_filesystems(spec) {
        return Some("stays unformatted, and takes no filesystem");
    }
    let ceph = render::disks::objection_of_ceph(&volume.name).filter(|_| spec.preset == Preset::RookCeph);
    ceph.or(render::disks::objection_to_sizes([&volume.min_size, &volume.max_size]))
}

/// Of several objects for one system, the strictest counts. `members` are the engine's names for the machines.
pub(crate) fn policy(storages: &[Storage], members: &[(&str, &TalosMachine)]) -> StoragePolicy {
    let of = |preset| storages.iter().filter(move |it| it.object.spec.preset == preset);
    let tolerated = of(Preset::RookCeph).map(|it| BTreeSet::from_iter(it.object.spec.ceph.tolerate.iter().cloned()));
    let holders = members.iter().filter(|(_, machine)| of(Preset::RookCeph).any(|it| it.targets(machine)));
    let tolerances = of(Preset::Longhorn).map(|it| it.object.spec.longhorn.tolerate_single_replicas);
    StoragePolicy {
        longhorn: tolerances.min().map(|tolerates_single_replicas| LonghornGate { tolerates_single_replicas }),
        ceph: (tolerated.reduce(|one, other| &one & &other))
            .map(|tolerated| CephGate { tolerated, holders: holders.map(|(name, _)| (*name).to_owned()).collect() }),
        timeout: of(Preset::Longhorn).chain(of(Preset::RookCeph)).map(|it| it.timeout).min(),
    }
}
