//! The plans of the operations that wipe machines.

use ichor_api::TalosOperation;
use ichor_api::operation::OperationPlan;

use super::draft::of_machines;
use crate::fault::Fault;
use crate::machine::Subject;
use crate::plan::Context;
use crate::removal;
use crate::report::ObjectName;
use crate::state::State;
use crate::text::few;

pub(super) fn reset(
    context: &Context,
    subjects: &[Subject],
    operation: &TalosOperation,
) -> Result<OperationPlan, State> {
    let own = ObjectName::Operation(operation.metadata.name.clone().unwrap_or_default());
    let mut leaving = Vec::new();
    for name in &operation.spec.machines {
        let unknown = || Fault::in_spec(&own, "machines", format!("the cluster has no machine {name}"));
        let subject = super::find(subjects, name).ok_or_else(unknown)?;
        // A deletion can be taken back by removing its annotation.
        let is_wanted = !super::proposal::is_proposal(operation) || subject.is_to_be_reset;
        if !subject.is_approved() && (subject.has_history() || subject.status.node_name.is_some()) {
            let why = format!("{name} is a member, and Ichor dials it only once it is approved again");
            return Err(Fault::new(&own, "RemovalRefused", why).into());
        }
        // One that is silent may be a member although its object has no record of that.
        let is_out = if subject.status.is_removed {
            subject.live.is_none()
        } else {
            subject.is_blank() && !subject.has_history()
        };
        if is_wanted && subject.is_approved() && !is_out && !leaving.iter().any(|it: &&Subject| it.name == name) {
            leaving.push(subject);
        }
    }
    let names: Vec<_> = leaving.iter().map(|subject| subject.name).collect();
    if let Some(why) = removal::refusal(context.goal, subjects, &names) {
        return Err(Fault::new(&own, "RemovalRefused", why).into());
    }
    if let Some(silent) = leaving.iter().find(|it| it.live.is_none() && !it.is_blank() && !it.object.spec.force_remove)
    {
        return Err(State::Unremovable(silent.name.to_owned()));
    }
    let unwiped = leaving.iter().filter(|it| it.live.is_none() && !it.is_blank());
    Ok(with_cautions(&leaving, "cannot be read, and keep the cluster's keys on their disks", unwiped.map(|it| it.name)))
}

/// Only a person at a terminal can have this carried out, so that no object or annotation ever does it.
pub(super) fn destroy(is_at_terminal: bool, subjects: &[Subject], name: &str) -> Result<OperationPlan, State> {
    if !is_at_terminal {
        return Err(
            Fault::in_spec(&ObjectName::Operation(name.to_owned()), "type", "is for `ichor destroy` alone").into()
        );
    }
    let (up, others): (Vec<_>, Vec<_>) =
        subjects.iter().filter(|it| it.is_approved()).partition(|it| it.live.is_some());
    let silent = others.iter().filter(|it| !it.is_blank()).map(|subject| subject.name);
    Ok(with_cautions(&up, "cannot be read, and are left as they are, with the cluster's keys", silent))
}

fn with_cautions<'a>(wiped: &[&Subject], fate: &str, silent: impl Iterator<Item = &'a str>) -> OperationPlan {
    let (mut kept, mut lost) = (Vec::new(), Vec::new());
    for (name, live) in wiped.iter().filter_map(|subject| Some((subject.name, subject.live?))) {
        for volume in live.active.config.documents().iter().filter(|it| it["kind"] == "UserVolumeConfig") {
            let keys = volume["encryption"]["keys"].as_array();
            let is_lost = keys.is_some_and(|keys| keys.iter().all(|key| key["lockToState"] == true));
            let list = if is_lost { &mut lost } else { &mut kept };
            list.push(format!("{} on {name}", volume["name"].as_str().unwrap_or_default()));
        }
    }
    let lists = [
        (fate, silent.map(str::to_owned).collect()),
        ("volumes keep their data", kept),
        ("volumes can never be read again, since their keys are locked to STATE", lost),
    ];
    let lists = lists.iter().filter(|(_, names)| !names.is_empty());
    let cautions = lists.map(|(what, names)| format!("these {what}: {}", few(names))).collect();
    OperationPlan { cautions, ..of_machines(wiped.to_vec()) }
}
