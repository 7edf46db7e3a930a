//! The statuses of the objects that are part of many machines' configs.

use std::collections::BTreeSet;

use ichor_api::operation::OperationType;
use ichor_api::patch::PatchStatus;
use ichor_api::storage::StorageStatus;

use super::{ObjectName, Report, first_in_class};
use crate::fault::Fault;
use crate::machine::Subject;
use crate::render::patches::LoadedPatch;
use crate::state::{Class, State};
use crate::storage::Storage;
use crate::text::few;

/// How far an object has come on its machines.
struct Spread {
    state: State,
    targeted: u32,
    applied: u32,
}

impl Spread {
    /// `None` until all of them have been looked at. `own` is the object's fault, and `shared` the cluster's.
    fn of(name: &ObjectName, targets: &[&Subject], own: Option<&Fault>, shared: Option<&Fault>) -> Option<Self> {
        if targets.iter().any(|subject| subject.state == State::Unobserved) {
            return None;
        }
        let runs_it = |subject: &Subject| {
            let applied = subject.status.applied.as_ref().filter(|_| subject.status.verification.is_none());
            applied.zip(subject.wanted().ok()).is_some_and(|(applied, render)| applied.hash == render.record.hash)
        };
        let behind: Vec<_> = targets.iter().copied().filter(|subject| !runs_it(subject)).collect();
        let mut faults = targets.iter().filter_map(|subject| subject.render.as_ref()?.as_ref().err());
        let state = (own.or(faults.find(|fault| fault.object == *name)).or(shared).cloned().map(State::Invalid))
            .or_else(|| first_in_class(&behind, Class::Stalled))
            .or(behind.first().map(|subject| subject.state.of_machine(subject.name)))
            .unwrap_or_else(|| match targets.len() {
                0 => State::Ready("targets no approved machine".into()),
                count => State::Ready(format!("applied to {count} of {count} machines")),
            });
        let [targeted, applied] =
            [targets.len(), targets.len() - behind.len()].map(|it| it.try_into().unwrap_or(u32::MAX));
        Some(Self { state, targeted, applied })
    }
}

impl Report {
    pub(crate) fn patch(
        &mut self,
        patch: &LoadedPatch,
        subjects: &[Subject],
        fault: Option<&Fault>,
    ) -> (String, PatchStatus) {
        let mut status = patch.object.status.clone().unwrap_or_default();
        let targets: Vec<_> = subjects.iter().filter(|it| it.is_approved() && patch.targets(it.object)).collect();
        if let Some(Spread { state, targeted, applied }) =
            Spread::of(&patch.name, &targets, patch.content.as_ref().err(), fault)
        {
            let observed_generation = patch.object.metadata.generation.unwrap_or_default();
            let conditions = self.announce(patch.name.clone(), &status.conditions, observed_generation, state).finish();
            status = PatchStatus { observed_generation, conditions, targeted, applied };
        }
        (patch.name.name().to_owned(), status)
    }

    pub(crate) fn storage(
        &mut self,
        storage: &Storage,
        subjects: &[Subject],
        fault: Option<&Fault>,
    ) -> (String, StorageStatus) {
        let mut status = storage.object.status.clone().unwrap_or_default();
        let targets: Vec<_> = subjects.iter().filter(|it| it.is_approved() && storage.targets(it.object)).collect();
        if let Some(Spread { state, targeted, applied }) =
            Spread::of(&storage.name, &targets, storage.fault.as_ref(), fault)
        {
            let (missing_extensions, lack) = lack(storage, &targets);
            let state = lack.filter(|_| !matches!(state, State::Invalid(_))).unwrap_or(state);
            let observed_generation = storage.object.metadata.generation.unwrap_or_default();
            let conditions =
                self.announce(storage.name.clone(), &status.conditions, observed_generation, state).finish();
            status = StorageStatus { observed_generation, conditions, targeted, applied, missing_extensions };
        }
        (storage.name.name().to_owned(), status)
    }
}

/// The extensions that configured machines lack, and what is to be done about that.
fn lack(storage: &Storage, targets: &[&Subject]) -> (Vec<String>, Option<State>) {
    let lacking_on = |subject: &Subject| storage.lacking_in(&subject.status.extensions);
    let lacking: Vec<_> =
        targets.iter().filter(|it| it.status.applied.is_some() && !lacking_on(it).is_empty()).collect();
    let extensions =
        Vec::from_iter(BTreeSet::from_iter(lacking.iter().flat_map(|it| lacking_on(it)).map(str::to_owned)));
    let remedy = |subject: &Subject| {
        match &subject.state {
        State::Proposed { need, operation, .. } if need.needs() == Some(OperationType::Upgrade) => {
            (format!("an upgrade adds them: ichor operation approve {operation}"), false)
        }
        State::InOperation(operation) => (format!("TalosOperation {operation} is under way"), true),
        state if state.class() == Class::Reconciling || state.needs().is_some() => (format!("{}: {state}", subject.name), true),
        _ => ("Ichor adds extensions only to a schematic whose parts it knows; name those in spec.images, or give an image that has them".into(), false),
    }
    };
    let state = lacking.first().map(|first| {
        let (machines, (remedy, is_under_way)) =
            (few(&Vec::from_iter(lacking.iter().map(|it| it.name))), remedy(first));
        State::ExtensionsMissing {
            message: format!("{} missing on {machines}; {remedy}", few(&extensions)),
            is_under_way,
        }
    });
    (extensions, state)
}
