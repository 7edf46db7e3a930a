//! How an object stands, in a colour and always in words too.

use ichor_api::condition::{ConditionType, Conditions, Truth};
use ichor_api::machine::{ApprovalState, Impact, Role};
use ichor_api::operation::Phase;
use ichor_api::{Reported, TalosMachine};
use maud::{Markup, html};

use super::{message, table, when};
use crate::words::{capitalised, spaced};

/// The most pressing first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tone {
    Bad,
    Warn,
    Busy,
    Idle,
    Good,
}

impl Tone {
    pub(crate) fn class(self) -> &'static str {
        match self {
            Self::Bad => "bad",
            Self::Warn => "warn",
            Self::Busy => "busy",
            Self::Idle => "idle",
            Self::Good => "good",
        }
    }

    pub(crate) fn of(object: &impl Reported) -> Self {
        let holds = |r#type| object.current(r#type).is_some_and(|it| it.status == Truth::True);
        match object.current(ConditionType::Ready) {
            None => Self::Idle,
            Some(ready) if ready.status == Truth::True => Self::Good,
            Some(ready) if ready.reason.contains("Failed") || ready.reason.contains("Invalid") => Self::Bad,
            Some(_) if holds(ConditionType::Reconciling) && !holds(ConditionType::Stalled) => Self::Busy,
            Some(_) => Self::Warn,
        }
    }

    pub(crate) fn of_machine(machine: &TalosMachine) -> Self {
        match machine.spec.approval_state {
            ApprovalState::Rejected => Self::Idle,
            ApprovalState::Pending => Self::Warn,
            _ if machine.current(ConditionType::Ready).is_some_and(|it| it.reason == "Unreachable") => Self::Bad,
            _ => Self::of(machine),
        }
    }

    pub(crate) fn of_phase(phase: Phase) -> Self {
        match phase {
            Phase::Pending | Phase::Paused => Self::Warn,
            Phase::Running => Self::Busy,
            Phase::Failed => Self::Bad,
            Phase::Completed => Self::Good,
            Phase::Aborted | Phase::Superseded => Self::Idle,
        }
    }
}

pub(crate) fn badge(tone: Tone, text: &str) -> Markup {
    html! { span.badge.(tone.class()) { (text) } }
}

/// A bar that is divided as these are.
pub(crate) fn spread(tones: &[Tone]) -> Markup {
    let (mut sorted, mut before) = (tones.to_vec(), 0);
    sorted.sort_by(|a, b| b.cmp(a));
    let share = |count: usize| format!("{:.2}%", 100.0 * count as f64 / tones.len() as f64);
    let part = |alike: &[Tone]| {
        before += alike.len();
        html! { rect.(alike[0].class()) x=(share(before - alike.len())) width=(share(alike.len())) height="100%" {} }
    };
    let parts: Vec<_> = sorted.chunk_by(PartialEq::eq).map(part).collect();
    html! { svg.spread aria-hidden="true" { @for part in parts { (part) } } }
}

pub(crate) fn of(object: &impl Reported) -> Markup {
    badge(Tone::of(object), &spaced(&object.readiness().0))
}

pub(crate) fn of_machine(machine: &TalosMachine) -> Markup {
    badge(Tone::of_machine(machine), &spaced(&machine.readiness().0))
}

pub(crate) fn of_phase(phase: Phase) -> Markup {
    badge(Tone::of_phase(phase), &phase.to_string())
}

pub(crate) fn of_impact(impact: Impact) -> Markup {
    let tone = match impact {
        Impact::InstallOnly => Tone::Idle,
        Impact::Live => Tone::Good,
        Impact::Network | Impact::ApiServerRestart | Impact::Reboot => Tone::Warn,
        Impact::Install => Tone::Bad,
    };
    badge(tone, &capitalised(impact.described()))
}

pub(crate) fn role(role: Option<Role>) -> &'static str {
    match role {
        Some(Role::ControlPlane) => "Control plane",
        Some(Role::Worker) => "Worker",
        None => "No role",
    }
}

pub(crate) fn conditions(all: &Conditions) -> Markup {
    let rows = all.0.iter().map(|condition| {
        let is_wanted = matches!(&*condition.r#type, "Ready" | "Reachable");
        let (tone, word) = match condition.status {
            Truth::Unknown => (Tone::Idle, "Unknown"),
            Truth::True if is_wanted => (Tone::Good, "Yes"),
            Truth::True if condition.r#type == "Reconciling" => (Tone::Busy, "Yes"),
            Truth::True => (Tone::Warn, "Yes"),
            Truth::False => (if is_wanted { Tone::Warn } else { Tone::Idle }, "No"),
        };
        let (name, since) = (html! { (spaced(&condition.r#type)) }, when(condition.last_transition_time));
        let repeats_ready = matches!(&*condition.r#type, "Reconciling" | "Stalled");
        let why = if condition.message.is_empty() || repeats_ready {
            spaced(&condition.reason)
        } else {
            condition.message.clone()
        };
        (format!("condition-{}", condition.r#type), [name, badge(tone, word), message(&why), since])
    });
    table(["Condition", "Holds", "Why", "Since"], rows)
}
