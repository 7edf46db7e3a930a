//! Turns states into conditions and events. The same state gives the same status, so an unchanged one is not written.

mod conditions;
mod layers;

use ichor_api::ResourceExt;
use ichor_api::backup::BackupStatus;
use ichor_api::cluster::ClusterStatus;
use ichor_api::condition::{ConditionType, Conditions, Truth};
use ichor_api::machine::MachineStatus;
use ichor_api::operation::OperationStatus;
use jiff::Timestamp;

pub(crate) use self::conditions::{ConditionWriter, whole};
use crate::backup::Duty;
use crate::doctor::EXPIRY_NOTICE;
use crate::inputs::Inputs;
use crate::machine::Subject;
use crate::observed::Contact;
use crate::operation::Case;
use crate::plan::Clock;
use crate::removal::even_count;
use crate::state::{Class, State};
use crate::text::one_line;

/// One of a cluster's objects.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ObjectName {
    /// The `TalosCluster`.
    Cluster(String),
    /// A `TalosMachine`.
    Machine(String),
    /// A `TalosConfigPatch`.
    Patch(String),
    /// A `TalosOperation`.
    Operation(String),
    /// A `TalosEtcdBackup`.
    Backup(String),
    /// A `TalosStorage`.
    Storage(String),
}

impl ObjectName {
    /// Its name, without its kind.
    pub fn name(&self) -> &str {
        let (Self::Cluster(name)
        | Self::Machine(name)
        | Self::Patch(name)
        | Self::Operation(name)
        | Self::Backup(name)
        | Self::Storage(name)) = self;
        name
    }
}

impl std::fmt::Display for ObjectName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = match self {
            Self::Cluster(_) => "TalosCluster",
            Self::Machine(_) => "TalosMachine",
            Self::Patch(_) => "TalosConfigPatch",
            Self::Operation(_) => "TalosOperation",
            Self::Backup(_) => "TalosEtcdBackup",
            Self::Storage(_) => "TalosStorage",
        };
        write!(formatter, "{kind}/{}", self.name())
    }
}

/// Something worth telling about an object. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// Whom it concerns.
    pub object: ObjectName,
    /// Whether someone should look.
    pub is_warning: bool,
    /// Whether it only says that the object's Ready condition has a new reason.
    pub is_state: bool,
    /// One word, from a closed set.
    pub reason: &'static str,
    /// One line.
    pub note: String,
}

impl Event {
    pub(crate) fn normal(object: ObjectName, reason: &'static str, note: String) -> Self {
        Self { object, is_warning: false, is_state: false, reason, note: one_line(&note) }
    }

    pub(crate) fn warning(object: ObjectName, reason: &'static str, note: String) -> Self {
        Self { is_warning: true, ..Self::normal(object, reason, note) }
    }
}

/// The conditions of a machine or patch whose cluster does not exist.
pub fn orphan_conditions(old: &Conditions, cluster: &str, generation: i64, now: Timestamp) -> Conditions {
    let mut writer = ConditionWriter::new(old, generation, now);
    writer.set_state(&State::ClusterMissing(cluster.to_owned()));
    writer.finish()
}

pub(crate) struct Report {
    clock: Clock,
    events: Vec<Event>,
}

impl Report {
    pub(crate) fn new(clock: Clock) -> Self {
        Self { clock, events: Vec::new() }
    }

    pub(crate) fn into_events(self) -> Vec<Event> {
        self.events
    }

    pub(crate) fn cluster(
        &mut self,
        inputs: &Inputs,
        mut status: ClusterStatus,
        subjects: &[Subject],
        obstacle: Option<State>,
    ) -> ClusterStatus {
        let approved: Vec<_> =
            subjects.iter().filter(|it| it.is_approved() && !matches!(it.state, State::Removed(_))).collect();
        if approved.iter().any(|subject| subject.state == State::Unobserved) {
            return status;
        }
        let count = |is: &dyn Fn(&Subject) -> bool| approved.iter().filter(|subject| is(subject)).count();
        let as_status = |count: usize| count.try_into().unwrap_or(u32::MAX);
        status.control_planes = as_status(count(&|subject| subject.has_joined() && subject.is_control_plane()));
        status.workers = as_status(count(&|subject| subject.has_joined() && !subject.is_control_plane()));
        status.ready_machines = as_status(count(&|subject| subject.state.class() == Class::Ready));

        let (object, wanted) = (&inputs.cluster, inputs.cluster.spec.control_plane);
        let (have, want) = (count(&|subject| subject.is_control_plane()), wanted.count);
        let state = (status.restored_at.map(|_| State::Restored))
            .or(obstacle)
            .or_else(|| first_in_class(&approved, Class::Stalled))
            .or((!wanted.schedulable && status.workers == 0).then_some(State::NoWorkers))
            .or(even_count(subjects)
                .filter(|&joined| joined == have)
                .map(|have| State::EvenControlPlanes { have, want }))
            .or((have > usize::from(want) + 1).then_some(State::ControlPlanesSurplus { have, want }))
            .or((have < want.into()).then_some(State::ControlPlanesMissing { have, want }))
            .or_else(|| first_in_class(&approved, Class::Reconciling))
            .or_else(|| first_in_class(&approved, Class::Idle))
            .unwrap_or_else(|| State::Ready(format!("{0} of {0} machines ready", approved.len())));

        status.observed_generation = object.metadata.generation.unwrap_or_default();
        let name = ObjectName::Cluster(object.name_any());
        let mut writer = self.announce(name, &status.conditions, status.observed_generation, state);
        if let Ok((named, bundle)) =
            inputs.named_bundle().and_then(|named| Ok((named.clone(), crate::keys::in_effect(inputs, named)?)))
        {
            status.ca_expiry = bundle.expiries().into_iter().map(|(name, time)| (name.to_lowercase(), time)).collect();
            if bundle.rotation().is_none() && bundle != named {
                let (secret, rotation) = (&object.spec.secrets_ref.name, inputs.rotation_secret());
                let message = format!(
                    "put the bundle that `ichor rotate` wrote into Secret {secret}; until then Secret {rotation} stands in"
                );
                writer.set(ConditionType::BundleOutdated, Truth::True, "Rotated", &message);
            }
        }
        let first = status.ca_expiry.iter().min_by_key(|(_, time)| *time);
        if let Some((name, time)) = first.filter(|(_, time)| time.duration_since(self.clock.now) < EXPIRY_NOTICE) {
            let message = format!("the {name} CA is valid until {}", time.strftime("%F"));
            writer.set(ConditionType::CaExpiring, Truth::True, "Expiring", &message);
        }
        if let Some(fault) = crate::integration::first_fault(inputs) {
            writer.set(ConditionType::IntegrationInvalid, Truth::True, fault.reason, &fault.message());
        }
        status.conditions = writer.finish();
        status
    }

    pub(crate) fn backup(
        &mut self,
        Duty { object, mut status, state, is_stale, events, .. }: Duty,
    ) -> (String, BackupStatus) {
        self.events.extend(events);
        let (name, generation) =
            (ObjectName::Backup(object.name_any()), object.metadata.generation.unwrap_or_default());
        let mut writer = self.announce(name, &status.conditions, generation, state);
        match (is_stale, &status.last_success) {
            (false, _) => writer.set(ConditionType::Stale, Truth::False, "OnTime", ""),
            (true, None) => writer.set(ConditionType::Stale, Truth::True, "Overdue", "no backup has been stored yet"),
            (true, Some(last)) => {
                let message = format!("the last backup is from {:.0}", last.started_at);
                writer.set(ConditionType::Stale, Truth::True, "Overdue", &message);
            }
        }
        (status.conditions, status.observed_generation) = (writer.finish(), generation);
        (object.name_any(), status)
    }

    pub(crate) fn machine(&mut self, subject: Subject) -> (String, MachineStatus) {
        let name = subject.object_name();
        let Subject { object, contact, mut status, state, events, disruption, .. } = subject;
        self.events.extend(events);
        if state == State::Unobserved {
            return (object.name_any(), status);
        }

        let generation = object.metadata.generation.unwrap_or_default();
        let mut writer = self.announce(name.clone(), &status.conditions, generation, state);
        match contact {
            Some(Contact::Configured(_)) => writer.set(ConditionType::Reachable, Truth::True, "Configured", ""),
            Some(Contact::Blank(_)) => writer.set(ConditionType::Reachable, Truth::True, "Maintenance", ""),
            Some(Contact::Foreign) => writer.set(ConditionType::Reachable, Truth::True, "AlreadyConfigured", ""),
            Some(Contact::Unreachable(why)) => writer.set(ConditionType::Reachable, Truth::False, "Unreachable", why),
            None => writer.set(ConditionType::Reachable, Truth::Unknown, "NotDialled", ""),
        }
        match &status.drift {
            Some(drift) => {
                let message = format!("differs from the config last applied at {}", drift.paths.join(", "));
                writer.set(ConditionType::Drifted, Truth::True, "ConfigChanged", &message);
                if !status.conditions.is_true(ConditionType::Drifted) {
                    self.events.push(Event::warning(name, "DriftDetected", message));
                }
            }
            None => writer.set(ConditionType::Drifted, Truth::False, "NoDrift", ""),
        }
        match status.pending.as_ref().filter(|_| disruption.is_some_and(|disruption| disruption.reboot)) {
            Some(pending) => {
                let message = format!("for the change at {}", pending.paths.join(", "));
                writer.set(ConditionType::RebootRequired, Truth::True, "ConfigChange", &message);
            }
            None => writer.set(ConditionType::RebootRequired, Truth::False, "NotRequired", ""),
        }
        (status.conditions, status.observed_generation) = (writer.finish(), generation);
        (object.name_any(), status)
    }

    pub(crate) fn operation(&mut self, case: &mut Case) -> (String, OperationStatus) {
        let mut status = std::mem::take(&mut case.status);
        self.events.append(&mut case.events);
        if let Some(state) = case.state.take() {
            status.observed_generation = case.object.metadata.generation.unwrap_or_default();
            status.conditions =
                self.announce(case.name(), &status.conditions, status.observed_generation, state).finish();
        }
        (case.object.name_any(), status)
    }

    /// Starts an object's conditions from its state, with an event if the reason is a new one.
    fn announce<'c>(
        &mut self,
        object: ObjectName,
        old: &'c Conditions,
        generation: i64,
        state: State,
    ) -> ConditionWriter<'c> {
        // What is missing may be the next object to arrive, and tools that read Stalled give up at once.
        let is_news = state.class() == Class::Stalled && !old.is_true(ConditionType::Stalled);
        let state = if is_news && self.clock.settles_in().is_some() { State::Settling } else { state };

        let (reason, class) = state.reason_and_class();
        let is_passing = state == State::Settling || matches!(&state, State::Running(wait) if wait.is_progress());
        if !is_passing && old.get(ConditionType::Ready).is_none_or(|ready| ready.reason != reason) {
            let event = if class == Class::Stalled { Event::warning } else { Event::normal };
            self.events.push(Event { is_state: true, ..event(object, reason, state.to_string()) });
        }
        let mut writer = ConditionWriter::new(old, generation, self.clock.now);
        writer.set_state(&state);
        writer
    }
}

fn first_in_class(subjects: &[&Subject], class: Class) -> Option<State> {
    let subject = subjects.iter().find(|subject| subject.state.class() == class)?;
    Some(subject.state.of_machine(subject.name))
}
