//! The event stream and the list of services, which share their words.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures::channel::mpsc;
use futures::stream::{self, StreamExt};
use prost::Message;
use prost_types::{Any, Timestamp};
use talos_proto::machine::service_state_event::Action;
use talos_proto::machine::{self, EventsRequest};
use tonic::Status;

use super::{Call, Replies, decode, reply};
use crate::model::{Event, Happening, Service, Time};

const EVENTS_KEPT: usize = 1_000;

/// The events of one boot.
#[derive(Default)]
pub(crate) struct EventLog {
    past: VecDeque<(Time, machine::Event)>,
    count: u64,
    subscribers: Vec<mpsc::UnboundedSender<machine::Event>>,
    service_changes: BTreeMap<&'static str, Change>,
}

#[derive(Clone, Copy, Default)]
struct Change {
    state: &'static str,
    entered: Time,
    /// Later than `entered` if only the health has changed since.
    latest: Time,
}

impl EventLog {
    pub(crate) fn push(&mut self, event: Event, now: Time) {
        let (name, value) = match event.happening {
            Happening::Sequence(event) => ("SequenceEvent", event.encode_to_vec()),
            Happening::Task(event) => ("TaskEvent", event.encode_to_vec()),
            Happening::Status(event) => ("MachineStatusEvent", event.encode_to_vec()),
            Happening::Service(name, service) => {
                let (action, state, message) = describe(service);
                let change = self.service_changes.entry(name).or_default();
                *change =
                    Change { state, entered: if change.state == state { change.entered } else { now }, latest: now };
                let (message, health) = (message.into(), Some(health(service, now)));
                let event = machine::ServiceStateEvent { service: name.into(), action: action.into(), message, health };
                ("ServiceStateEvent", event.encode_to_vec())
            }
        };
        self.count += 1;
        let event = machine::Event {
            metadata: None,
            data: Some(Any { type_url: format!("talos/runtime/machine.{name}"), value }),
            id: format!("{:019}0", self.count),
            actor_id: event.actor,
        };
        self.subscribers.retain(|subscriber| subscriber.unbounded_send(event.clone()).is_ok());
        if self.past.len() == EVENTS_KEPT {
            self.past.pop_front();
        }
        self.past.push_back((now, event));
    }

    fn tail(&self, request: &EventsRequest, now: Time) -> Vec<machine::Event> {
        let since = now.saturating_sub(Duration::from_secs(request.tail_seconds.unsigned_abs().into()));
        let is_wanted = |index: usize, time: Time, event: &machine::Event| match usize::try_from(request.tail_events) {
            Err(_) => true,
            Ok(0) if !request.tail_id.is_empty() => event.id > request.tail_id,
            Ok(0) => request.tail_seconds > 0 && time >= since,
            Ok(count) => index + count >= self.past.len(),
        };
        let wanted = self.past.iter().enumerate().filter(|(index, (time, event))| is_wanted(*index, *time, event));
        wanted.map(|(_, (_, event))| event.clone()).collect()
    }
}

pub(super) fn events(call: &Call, body: &Bytes) -> Result<Replies, Status> {
    let request: EventsRequest = decode(body)?;
    let (sender, coming) = mpsc::unbounded();
    let past = call.inspect(|state| {
        let log = &mut state.nodes[call.machine].events;
        log.subscribers.push(sender);
        Ok(log.tail(&request, state.world.now()))
    })?;
    let actor = request.with_actor_id;
    let events = stream::iter(past)
        .chain(coming)
        .filter(move |event| std::future::ready(actor.is_empty() || event.actor_id == actor));
    // The stream opens with an empty greeting, and ends only with its connection.
    Ok(reply(&machine::Event::default())
        .chain(events.map(|event| Ok(event.encode_to_vec())))
        .chain(stream::pending())
        .boxed())
}

pub(super) fn service_list(call: &Call, _: &Bytes) -> Result<Replies, Status> {
    call.inspect(|state| {
        let changes = &state.nodes[call.machine].events.service_changes;
        let status = state.world.machines()[call.machine].status();
        let services = status.services().map(|(name, service)| {
            let (change, (_, state, message)) = (changes.get(name).copied().unwrap_or_default(), describe(service));
            let event = |msg: &str, time| machine::ServiceEvent {
                msg: msg.into(),
                state: state.into(),
                ts: Some(timestamp(time)),
            };
            let started = service.is_running().then(|| event("Started task", change.entered));
            let events = started.into_iter().chain([event(message, change.latest)]).collect();
            let (events, health) = (Some(machine::ServiceEvents { events }), Some(health(service, change.latest)));
            machine::ServiceInfo { id: name.into(), state: state.into(), events, health }
        });
        Ok(reply(&machine::ServiceList { metadata: None, services: services.collect() }))
    })
}

fn describe(service: Service) -> (Action, &'static str, &'static str) {
    match service {
        Service::Preparing => (Action::Preparing, "Preparing", "Running pre state"),
        Service::Crashing => (Action::Waiting, "Waiting", "Error running task, going to restart forever: exit code 1"),
        Service::Failed => (Action::Failed, "Failed", "Failed to run pre stage: error verifying snapshot"),
        Service::Unhealthy => (Action::Running, "Running", "Health check failed: context deadline exceeded"),
        Service::Healthy => (Action::Running, "Running", "Health check successful"),
        Service::Finished | Service::Absent => (Action::Finished, "Finished", "Service finished successfully"),
    }
}

fn health(service: Service, since: Time) -> machine::ServiceHealth {
    let failing = matches!(service, Service::Crashing | Service::Unhealthy);
    machine::ServiceHealth {
        unknown: service != Service::Healthy && !failing,
        healthy: service == Service::Healthy,
        last_message: if failing { describe(service).2.into() } else { String::new() },
        last_change: Some(timestamp(since)),
    }
}

fn timestamp(time: Time) -> Timestamp {
    (SystemTime::UNIX_EPOCH + time).into()
}
