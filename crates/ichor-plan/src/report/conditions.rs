use ichor_api::condition::{Condition, ConditionType, Conditions, Truth};
use jiff::Timestamp;

use crate::state::{Class, State};
use crate::text::one_line;

/// Kubernetes keeps no fraction of a second, and a status that had one would never equal what was stored.
pub(crate) fn whole(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// Builds an object's conditions anew, keeping the transition times of those whose status stays.
pub(crate) struct ConditionWriter<'a> {
    old: &'a Conditions,
    new: Vec<Condition>,
    generation: i64,
    now: Timestamp,
}

impl<'a> ConditionWriter<'a> {
    pub(crate) fn new(old: &'a Conditions, generation: i64, now: Timestamp) -> Self {
        Self { old, new: Vec::new(), generation, now: whole(now) }
    }

    pub(crate) fn set_state(&mut self, state: &State) {
        let ((reason, class), message) = (state.reason_and_class(), state.to_string());
        self.set(ConditionType::Ready, (class == Class::Ready).into(), reason, &message);
        match class {
            Class::Reconciling => self.set(ConditionType::Reconciling, Truth::True, reason, &message),
            Class::Stalled => self.set(ConditionType::Stalled, Truth::True, reason, &message),
            Class::Ready | Class::Idle => {}
        }
    }

    pub(crate) fn set(&mut self, kind: ConditionType, status: Truth, reason: &str, message: &str) {
        let unchanged = self.old.get(kind).filter(|old| old.status == status);
        self.new.push(Condition {
            r#type: kind.to_string(),
            status,
            reason: reason.to_owned(),
            message: one_line(message),
            observed_generation: self.generation,
            last_transition_time: unchanged.map_or(self.now, |old| old.last_transition_time),
        });
    }

    pub(crate) fn finish(self) -> Conditions {
        Conditions(self.new)
    }
}
