//! A contract is raised on all machines or on none.

use talos_config::{Contract, Version};

use crate::machine::Subject;
use crate::plan::Context;
use crate::state::State;

/// Holds the machines whose contract would rise, while any machine could not follow.
pub(crate) fn hold_raise(context: &Context, subjects: &mut [Subject]) {
    let wanted = |subject: &Subject| subject.goal(context).contract;
    let would_rise = |subject: &Subject| {
        let applied = subject.status.applied.as_ref().filter(|_| subject.is_approved());
        applied
            .and_then(|applied| applied.version_contract.parse::<Contract>().ok())
            .is_some_and(|it| it < wanted(subject))
    };
    let too_old = subjects.iter().filter(|subject| would_rise(subject)).find_map(|subject| {
        let running = subject.status.talos_version.as_ref()?.parse::<Version>().ok()?;
        (running.contract() < wanted(subject)).then(|| format!("{} runs Talos {running}", subject.name))
    });
    let conflict = || {
        let mut faults =
            subjects.iter().filter(|it| would_rise(it)).filter_map(|it| it.render.as_ref()?.as_ref().err());
        faults.next().map(ToString::to_string)
    };
    let Some(why) = too_old.clone().or_else(conflict) else { return };
    for subject in subjects.iter_mut().filter(|subject| would_rise(subject)) {
        let is_invalid = matches!(subject.state, State::Invalid(_));
        if subject.status.pending.is_some() && !is_invalid || is_invalid && too_old.is_some() {
            subject.status.pending.iter_mut().for_each(|pending| pending.needs_approval = false);
            subject.hold(State::ContractRefused { wanted: wanted(subject), why: why.clone() });
        }
    }
}
