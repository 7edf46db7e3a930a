//! Which of a cluster's events are worth a message.

use std::collections::{BTreeMap, BTreeSet};

use ichor_api::cluster::{Integration, Occasion};
use ichor_api::condition::ConditionType;
use ichor_api::operation::{OperationStatus, Phase};
use ichor_api::run::NodeStep;
use ichor_api::{ResourceExt, TalosOperation};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{Post, blocked_after, endpoints};
use crate::inputs::Inputs;
use crate::report::{Event, ObjectName};
use crate::text::{few, one_line};

/// Whoever has asked for an operation is about to approve it.
const TIME_TO_APPROVE: SignedDuration = SignedDuration::from_mins(1);

/// A message. It holds no secret, and is what a generic webhook gets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Notification {
    /// What has happened.
    pub event: Occasion,
    /// The namespace of the cluster's objects. Empty for tuppr's kinds.
    pub namespace: String,
    /// The cluster. Empty for tuppr's kinds.
    pub cluster: String,
    /// Whom it concerns, such as `TalosOperation/demo-upgrade-1`.
    pub object: String,
    /// One line.
    pub title: String,
    /// One paragraph.
    pub message: String,
}

/// What one process remembers of a cluster's operations. Losing it delays or repeats a word of one that is blocked.
#[derive(Default)]
pub struct Herald(BTreeMap<String, Standstill>);

struct Standstill {
    /// How far its run has come, once it is approved.
    place: Option<(u32, usize, u32, Vec<NodeStep>)>,
    since: Timestamp,
    /// The integrations that have heard of it.
    told: BTreeSet<String>,
}

impl Herald {
    /// What to send after a turn, by integration. `inputs` have the statuses that it recorded.
    pub fn hear(&mut self, inputs: &Inputs, events: &[Event], now: Timestamp) -> Vec<(String, Post)> {
        self.follow(inputs, now);
        let news: Vec<_> =
            events.iter().filter_map(|event| of_event(inputs, event)).chain(drift(inputs, events)).collect();
        let mut posts = Vec::new();
        for (integration, endpoint) in endpoints(inputs).filter_map(|(it, endpoint)| Some((it, endpoint.ok()?))) {
            let blocked = self.blocked(inputs, integration, now);
            let is_wanted =
                |it: &&Notification| integration.events.is_empty() || integration.events.contains(&it.event);
            let wanted = news.iter().chain(&blocked).filter(is_wanted);
            posts.extend(
                wanted.filter_map(|it| Some((integration.name.clone(), endpoint.post(integration.r#type, it)?))),
            );
        }
        posts
    }

    fn follow(&mut self, inputs: &Inputs, now: Timestamp) {
        let mut earlier = std::mem::take(&mut self.0);
        for (name, status) in inputs.operations.iter().filter_map(|it| Some((it.name_any(), it.status.as_ref()?))) {
            if !should_move(status) && !awaits_approval(status) {
                continue;
            }
            let place = status.run.as_ref().map(|run| {
                (run.leg, run.done.len(), run.pre_hooks + run.post_hooks, run.working().map(|it| it.step).collect())
            });
            let same = earlier.remove(&name).filter(|it| it.place == place);
            self.0.insert(name, same.unwrap_or(Standstill { place, since: now, told: BTreeSet::new() }));
        }
    }

    fn blocked(&mut self, inputs: &Inputs, integration: &Integration, now: Timestamp) -> Vec<Notification> {
        let news = |operation: &TalosOperation| {
            let (status, limit) = (operation.status.as_ref()?, blocked_after(integration));
            let limit = if awaits_approval(status) { limit.min(TIME_TO_APPROVE) } else { limit };
            let standstill =
                self.0.get_mut(&operation.name_any()).filter(|it| now.duration_since(it.since) >= limit)?;
            let message = format!("it has not moved for {limit:#}: {}", message_of(status));
            standstill
                .told
                .insert(integration.name.clone())
                .then(|| of_operation(inputs, operation, Occasion::OperationBlocked, &message))
        };
        inputs.operations.iter().filter_map(news).collect()
    }
}

fn awaits_approval(status: &OperationStatus) -> bool {
    status.run.is_none()
        && status.conditions.get(ConditionType::Ready).is_some_and(|it| it.reason == "ApprovalRequired")
}

/// A wait that was asked for is not a standstill, and a stall has been told of at once.
fn should_move(status: &OperationStatus) -> bool {
    let reason = status.conditions.get(ConditionType::Ready).map_or("", |ready| &ready.reason);
    let is_graceful = status.run.iter().flat_map(|run| run.working()).any(|node| node.step == NodeStep::Waiting);
    status.phase == Phase::Running
        && !status.conditions.is_true(ConditionType::Stalled)
        && !["MaintenanceWindow", "Soaking"].contains(&reason)
        && !is_graceful
}

fn message_of(status: &OperationStatus) -> &str {
    status.conditions.get(ConditionType::Ready).map_or("", |ready| &ready.message)
}

fn of_event(inputs: &Inputs, event: &Event) -> Option<Notification> {
    let name = match &event.object {
        ObjectName::Operation(name) => name,
        ObjectName::Backup(name) if event.is_state && event.is_warning => {
            let what = format!("backup {name} failed");
            return Some(notification(inputs, Occasion::BackupFailed, &event.object, &what, &event.note));
        }
        _ => return None,
    };
    let operation = inputs.operations.iter().find(|it| it.name_any() == *name)?;
    let status = operation.status.as_ref()?;
    // A repair passes no gate.
    let is_repair = event.reason == "MachineStarted" && status.run.as_ref().is_some_and(|run| run.started_at.is_none());
    let (occasion, message) = match event.is_state {
        false if event.reason == "Started" || is_repair => {
            let machines = status.plan.iter().flat_map(|plan| &plan.machines).map(|it| &it.name);
            (Occasion::OperationStarted, format!("{name} works on {}", few(&Vec::from_iter(machines))))
        }
        true if status.phase == Phase::Failed => (Occasion::OperationFailed, event.note.clone()),
        true if status.phase.is_over() && status.run.is_some() => {
            (Occasion::OperationEnded, format!("{name}: {}", event.note))
        }
        true if event.is_warning && !awaits_approval(status) => (Occasion::OperationBlocked, event.note.clone()),
        _ => return None,
    };
    Some(of_operation(inputs, operation, occasion, &message))
}

fn of_operation(inputs: &Inputs, operation: &TalosOperation, occasion: Occasion, message: &str) -> Notification {
    let fate = match occasion {
        Occasion::OperationStarted => "started".into(),
        Occasion::OperationBlocked => "is blocked".into(),
        _ => operation.phase().to_string().to_lowercase(),
    };
    let (object, what) = (ObjectName::Operation(operation.name_any()), format!("{} {fate}", operation.spec.r#type));
    notification(inputs, occasion, &object, &what, message)
}

/// One message for all machines of a turn.
fn drift(inputs: &Inputs, events: &[Event]) -> Option<Notification> {
    let drifted: Vec<_> = events.iter().filter(|event| event.reason == "DriftDetected").collect();
    let lines: Vec<_> = drifted.iter().map(|event| format!("{} {}", event.object.name(), event.note)).collect();
    Some(notification(inputs, Occasion::Drift, &drifted.first()?.object, "drift", &few(&lines)))
}

fn notification(inputs: &Inputs, event: Occasion, object: &ObjectName, what: &str, message: &str) -> Notification {
    let (namespace, cluster) = (inputs.cluster.namespace().unwrap_or_default(), inputs.cluster.name_any());
    let title = format!("{cluster}: {what}");
    Notification { event, namespace, cluster, object: object.to_string(), title, message: one_line(message) }
}
