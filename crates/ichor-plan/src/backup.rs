//! When a `TalosEtcdBackup` is due, from which member it is taken, and what stays afterwards.
//!
//! None of this depends on the cluster's goal, so a cluster whose objects are at fault is still backed up.

mod contents;
mod files;
mod snapshot;

use std::collections::BTreeMap;

use ichor_api::backup::{Attempt, BackupSpec, BackupStatus, Failure, REQUEST, Success};
use ichor_api::machine::{ApprovalState, Role};
use ichor_api::{ResourceExt, TalosEtcdBackup};
use jiff::{SignedDuration, Timestamp};

pub use self::contents::Objects;
pub use self::files::{FileName, Pruning};
pub use self::snapshot::{Checksum, Flaw, Inspection};
use crate::fault::Fault;
use crate::inputs::{Inputs, SecretData};
use crate::observed::Observed;
use crate::report::{Event, ObjectName};
use crate::run::EtcdView;
use crate::state::State;
use crate::text::one_line;
use crate::window::Schedule;

/// How long past its time a backup may be before the last one counts as stale.
const OVERDUE: SignedDuration = SignedDuration::from_hours(1);
const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(10);
const SLOWEST_RETRY: SignedDuration = SignedDuration::from_mins(15);

/// One backup to take. Taking it twice does no harm.
#[derive(Clone)]
pub struct Job {
    /// The `TalosEtcdBackup`'s name and the attempt's start, which its result is filed under.
    pub id: JobId,
    /// Where it goes, and for whom.
    pub spec: BackupSpec,
    /// The store's credentials. Without them, those in the environment serve.
    pub credentials: Option<SecretData>,
    /// The control planes' addresses, by name.
    pub members: BTreeMap<String, String>,
    /// What goes into the file beside the snapshot.
    pub objects: Objects,
    /// What may be deleted once it is stored.
    pub pruning: Pruning,
}

/// A `TalosEtcdBackup`'s name, and the start of one of its attempts.
pub type JobId = (String, Timestamp);

/// What came of a [`Job`] that stored its file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    /// Where the file is.
    pub url: String,
    /// Its size in bytes.
    pub size: u64,
    /// The control plane that it is from.
    pub machine: String,
    /// Why older files could not be deleted.
    pub pruning_error: Option<String>,
}

/// The control planes to ask for a snapshot, the best first: healthy followers, and then the leader.
pub fn sources(views: &BTreeMap<String, EtcdView>) -> Vec<&str> {
    let votes = |view: &EtcdView| view.members.iter().any(|it| it.id == view.member_id && !it.is_learner);
    let mut fit: Vec<_> = views.iter().filter(|(_, view)| view.is_sound() && votes(view)).collect();
    fit.sort_by_key(|(_, view)| view.leader == view.member_id);
    fit.into_iter().map(|(name, _)| name.as_str()).collect()
}

/// Says what is wrong with the object itself.
pub fn check(backup: &TalosEtcdBackup) -> Result<(), Fault> {
    schedule_of(backup).map(drop)
}

fn schedule_of(backup: &TalosEtcdBackup) -> Result<Schedule, Fault> {
    let (name, spec) = (ObjectName::Backup(backup.name_any()), &backup.spec);
    let (destination, refuse) =
        (&spec.destination, |field: &str, problem: &str| Err(Fault::in_spec(&name, field, problem)));
    let has_credentials = [destination.credentials_ref.is_some(), destination.ambient_credentials];
    match destination.url.split_once("://") {
        Some(("file", path)) if path.starts_with('/') => {}
        Some(("s3" | "gs" | "az", _)) if has_credentials[0] != has_credentials[1] => {}
        Some(("s3" | "gs" | "az", _)) => {
            return refuse("destination", "give exactly one of credentialsRef and ambientCredentials");
        }
        _ => return refuse("destination.url", "must start with s3://, gs://, az:// or file:///"),
    }
    if destination.ambient_credentials && (destination.endpoint.is_some() || destination.ca_bundle.is_some()) {
        return refuse("destination", "the operator's own credentials go to no endpoint that an object names");
    }
    if let Some(index) = spec.recipients.iter().position(|key| !is_age_key(key)) {
        return refuse(&format!("recipients[{index}]"), "is not an age public key, or is mistyped");
    }
    let zone = Schedule::zone(&spec.time_zone).map_err(|why| Fault::in_spec(&name, "timeZone", why))?;
    Schedule::new(&spec.schedule, zone).map_err(|why| Fault::in_spec(&name, "schedule", why))
}

fn is_age_key(text: &str) -> bool {
    bech32::decode(text).is_ok_and(|(prefix, key)| prefix.as_str() == "age" && key.len() == 32)
}

/// What the backups have to show an operation that must be preceded by one.
pub(crate) struct Cover {
    pub(crate) newest: Option<Timestamp>,
    pub(crate) problem: Option<String>,
}

/// Absent if no backup is configured.
pub(crate) fn cover(inputs: &Inputs) -> Option<Cover> {
    let active: Vec<_> = inputs.backups.iter().filter(|backup| !backup.spec.suspend).collect();
    let statuses = || active.iter().filter_map(|backup| backup.status.as_ref());
    let stalls = statuses().filter_map(|status| status.conditions.get(ichor_api::condition::ConditionType::Stalled));
    (!active.is_empty()).then(|| Cover {
        newest: statuses().filter_map(|status| Some(status.last_success.as_ref()?.started_at)).max(),
        problem: stalls.map(|stalled| stalled.message.clone()).next(),
    })
}

/// The start of the last backup that asks for etcd to be defragmented.
pub(crate) fn last_to_defragment(inputs: &Inputs) -> Option<Timestamp> {
    let statuses = inputs.backups.iter().filter(|it| it.spec.defragment).filter_map(|it| it.status.as_ref());
    statuses.filter_map(|it| it.last_success.as_ref()).filter(|it| it.scheduled).map(|it| it.started_at).max()
}

/// One `TalosEtcdBackup`, while it is being planned.
pub(crate) struct Duty<'a> {
    pub(crate) object: &'a TalosEtcdBackup,
    pub(crate) status: BackupStatus,
    pub(crate) state: State,
    pub(crate) is_stale: bool,
    pub(crate) job: Option<Job>,
    pub(crate) events: Vec<Event>,
    /// When it next has something to do or to say.
    pub(crate) wakes_at: Option<Timestamp>,
}

impl<'a> Duty<'a> {
    pub(crate) fn new(inputs: &Inputs, object: &'a TalosEtcdBackup, observed: &Observed, now: Timestamp) -> Self {
        let status = object.status.clone().unwrap_or_default();
        let mut duty = Self {
            object,
            status,
            state: State::BackingUp,
            is_stale: false,
            job: None,
            events: vec![],
            wakes_at: None,
        };
        duty.conclude_attempt(observed, now);
        duty.state = duty.decide(inputs, !observed.machines.is_empty(), now).unwrap_or_else(State::from);
        if duty.job.is_none() {
            duty.status.running = None;
        }
        let since = duty.status.due_at.or(created_at(object)).filter(|_| !object.spec.suspend);
        duty.is_stale = since.is_some_and(|due| now.duration_since(due) > OVERDUE);
        duty
    }

    fn name(&self) -> ObjectName {
        ObjectName::Backup(self.object.name_any())
    }

    fn conclude_attempt(&mut self, observed: &Observed, now: Timestamp) {
        let Some(Attempt { started_at, scheduled, request }) = self.status.running.clone() else { return };
        let Some(result) = observed.backups.get(&(self.object.name_any(), started_at)) else { return };
        (self.status.running, self.status.last_request) = (None, request);
        match result.clone() {
            Ok(Stored { url, size, machine, pruning_error }) => {
                self.events.push(Event::normal(self.name(), "BackedUp", format!("stored {url}")));
                self.events.extend(pruning_error.map(|why| Event::warning(self.name(), "PruningFailed", why)));
                self.status.last_success = Some(Success { started_at, url, size, machine, scheduled });
                self.status.failure = None;
            }
            Err(why) => {
                let count = self.status.failure.as_ref().map_or(1, |failure| failure.count.saturating_add(1));
                self.status.failure = Some(Failure { at: now, message: one_line(&why), count });
            }
        }
    }

    /// Until the machines have been seen, it is not known whether etcd has just been restored.
    fn decide(&mut self, inputs: &Inputs, has_seen_machines: bool, now: Timestamp) -> Result<State, Fault> {
        let (spec, schedule) = (&self.object.spec, schedule_of(self.object)?);
        let last = self.status.last_success.as_ref().map(|success| success.started_at);
        self.status.due_at = last.and_then(|last| schedule.first_after(last)).filter(|_| !spec.suspend);
        let credentials = self.credentials(inputs)?;
        inputs.bundle()?;
        if inputs.is_terminating() {
            return Ok(State::Terminating);
        } else if !inputs.cluster.status.as_ref().and_then(|it| it.bootstrap.as_ref()).is_some_and(|it| it.done) {
            return Ok(State::WaitingForControlPlane);
        }

        // A snapshot holds the very attempt that took it.
        let restored_at = inputs.cluster.status.as_ref().and_then(|status| status.restored_at);
        self.status.running.take_if(|attempt| Some(attempt.started_at) < restored_at.filter(|at| *at <= now));
        if self.status.running.is_none() && has_seen_machines {
            self.status.running = self.next_attempt(inputs, last, now);
        }
        if let Some(attempt) = &self.status.running {
            // The files that are newer than a restore may be the ones that someone wants after all.
            let retention =
                if restored_at.is_some() || !has_seen_machines { Default::default() } else { spec.retention };
            self.job = Some(Job {
                id: (self.object.name_any(), attempt.started_at),
                spec: spec.clone(),
                credentials,
                members: members(inputs),
                objects: Objects::of(inputs),
                pruning: Pruning { retention, zone: schedule.zone },
            });
        }
        Ok(match (&self.status.failure, &self.status.last_success) {
            (Some(failure), _) => State::BackupFailed(failure.message.clone()),
            (None, None) if self.job.is_some() => State::BackingUp,
            (None, _) if spec.suspend => State::BackupSuspended,
            (None, None) => State::BackingUp,
            (None, Some(success)) => State::Ready(format!("stored {}", success.url)),
        })
    }

    /// At a terminal, the environment stands in for a Secret that is not among the files.
    fn credentials(&self, inputs: &Inputs) -> Result<Option<SecretData>, Fault> {
        let Some(secret) = &self.object.spec.destination.credentials_ref else { return Ok(None) };
        let found = inputs.secrets.get(&secret.name).cloned();
        if found.is_none() && inputs.agreed.is_none() {
            let problem = format!("Secret {} not found", secret.name);
            return Err(Fault::new(&self.name(), "SecretMissing", problem).at("spec.destination.credentialsRef"));
        }
        Ok(found)
    }

    fn next_attempt(&mut self, inputs: &Inputs, last: Option<Timestamp>, now: Timestamp) -> Option<Attempt> {
        let (status, request) = (&self.status, self.object.annotations().get(REQUEST).cloned());
        // A run at a terminal takes only the backup that its own operation waits for.
        let (is_active, is_operator) = (!self.object.spec.suspend, inputs.agreed.is_none());
        let is_requested = is_operator && request.is_some() && request != status.last_request;
        let scheduled = is_active && is_operator && (last.is_none() || status.due_at.is_some_and(|due| due <= now));
        let runs =
            inputs.operations.iter().filter(|it| it.is_under_way()).filter_map(|it| it.status.as_ref()?.run.as_ref());
        let is_awaited = runs.filter_map(|run| run.snapshot_asked_at).any(|asked| last < Some(asked));

        let is_edited = status.observed_generation != self.object.metadata.generation.unwrap_or_default();
        let retry_at = status.failure.as_ref().filter(|_| !is_edited).and_then(retry_time).filter(|at| *at > now);
        let is_due = scheduled || is_active && (is_awaited || is_operator && status.failure.is_some());
        self.wakes_at = retry_at.or(status.due_at).filter(|at| *at > now);
        (is_requested || is_due && retry_at.is_none()).then_some(Attempt { started_at: now, scheduled, request })
    }
}

fn retry_time(failure: &Failure) -> Option<Timestamp> {
    let pause = FIRST_RETRY * (1 << failure.count.saturating_sub(1).min(10));
    failure.at.checked_add(pause.min(SLOWEST_RETRY)).ok()
}

/// Kubernetes's types use another major version of jiff.
pub(crate) fn created_at(object: &impl ResourceExt) -> Option<Timestamp> {
    Timestamp::from_second(object.creation_timestamp()?.0.as_second()).ok()
}

/// The approved control planes' addresses, by name.
pub fn members(inputs: &Inputs) -> BTreeMap<String, String> {
    let approved = inputs.machines.iter().filter(|it| it.spec.approval_state == ApprovalState::Approved);
    let control_planes = approved.filter(|it| it.spec.role == Some(Role::ControlPlane));
    control_planes.map(|machine| (machine.name_any(), machine.address().to_owned())).collect()
}
