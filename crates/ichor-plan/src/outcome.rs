//! What a step's outcome adds to the record. Losing it is survivable: it is what a crash in mid-step does.

use ichor_api::cluster::ClusterStatus;
use ichor_api::machine::{MachineStatus, Refusal, RefusalKind};
use jiff::Timestamp;

use crate::report::{Event, ObjectName};
use crate::step::{Action, Step};

/// How a step ended. A machine's own words are as it said them, and may hold secrets until they are concluded.
#[derive(Clone)]
pub enum Outcome {
    /// The machine said yes, which does not mean that it has done it.
    Accepted {
        /// What it warned of.
        warnings: Vec<String>,
    },
    /// The machine was certainly not changed, and the step may be planned again.
    NotDone(String),
    /// The same, and it is an ordinary part of starting up.
    NotYet,
    /// The machine judged the request invalid or failed at it, and would again.
    Invalid(String),
    /// The machine would have to reboot for the config.
    NeedsReboot,
    /// The call was made, and whether it took effect is not known.
    Unknown(String),
}

impl std::fmt::Debug for Outcome {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::mem::discriminant(self).fmt(formatter)
    }
}

/// Folds the outcome of `step` into the statuses that were recorded before it, and returns what is worth telling.
pub fn conclude(
    step: &Step,
    outcome: &Outcome,
    machine: &mut MachineStatus,
    cluster: &mut ClusterStatus,
    now: Timestamp,
) -> Vec<Event> {
    let name = ObjectName::Machine(step.machine.clone());
    let scrub = |text: &str| match &step.action {
        Action::Provision { config, .. } | Action::Apply { config, .. } | Action::Confirm { config, .. } => {
            config.scrub(text)
        }
        Action::Bootstrap => text.to_owned(),
    };
    let accepted = matches!(outcome, Outcome::Accepted { .. });
    let maybe_done = accepted || matches!(outcome, Outcome::Unknown(_));

    let withdrawn = match &step.action {
        Action::Provision { .. } if maybe_done => {
            machine.provisioning.iter_mut().for_each(|sent| (sent.accepted, sent.started_at) = (accepted, now));
            None
        }
        Action::Provision { .. } => machine.provisioning.take().map(|sent| {
            let patches = sent.config.patches.into_iter().map(ObjectName::Patch);
            (sent.config.hash, patches.chain([name.clone()]).map(|cause| cause.to_string()).collect())
        }),
        Action::Apply { .. } if maybe_done => {
            machine.sending.iter_mut().for_each(|sending| (sending.sent, sending.since) = (true, now));
            None
        }
        Action::Apply { .. } => machine.sending.take().map(|sending| {
            (sending.config.hash, sending.change.map_or(vec![name.to_string()], |change| change.causes))
        }),
        Action::Confirm { .. } => {
            machine.sending.iter_mut().for_each(|sending| (sending.on_trial, sending.since) = (!accepted, now));
            None
        }
        Action::Bootstrap => {
            if let Some(bootstrap) = &mut cluster.bootstrap {
                (bootstrap.done, bootstrap.requested_at) = (accepted, (maybe_done && !accepted).then_some(now));
            }
            None
        }
    };

    let refusal = match outcome {
        Outcome::Invalid(message) => Some((RefusalKind::Invalid, scrub(message))),
        Outcome::NeedsReboot => Some((RefusalKind::NeedsReboot, String::new())),
        _ => None,
    };
    if let Some(((kind, message), (hash, causes))) = refusal.zip(withdrawn) {
        machine.refusal = Some(Refusal { hash, kind, message, causes });
        machine.revision = machine.revision.wrapping_add(1);
        return vec![];
    }

    let warn = |reason, text: &str| Event::warning(name.clone(), reason, scrub(text));
    match outcome {
        Outcome::Accepted { warnings } => warnings.iter().map(|warning| warn("ConfigWarning", warning)).collect(),
        Outcome::NotDone(why) | Outcome::Invalid(why) => vec![warn("CallFailed", why)],
        Outcome::Unknown(why) => vec![warn("ReplyLost", why)],
        Outcome::NotYet | Outcome::NeedsReboot => vec![],
    }
}
