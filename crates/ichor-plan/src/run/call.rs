//! A call is recorded before it is made, and what became of it is folded in afterwards, if it is ever learnt.

use ichor_api::run::CallRecord;

use super::Engine;
use super::fleet::Member;
use super::work::{Call, Deed};
use crate::observed::Configured;
use crate::outcome::Outcome;

/// A call whose reply was lost counts, even if its repeat was refused.
pub(super) fn may_have_acted(call: &CallRecord) -> bool {
    call.accepted != Some(false) || call.repeats_unanswered
}

impl<'a> Engine<'a> {
    /// `earlier` is the last attempt at the same deed.
    pub(super) fn call(
        &mut self,
        member: &Member,
        live: &Configured,
        deed: Deed,
        earlier: Option<&CallRecord>,
    ) -> CallRecord {
        self.run.calls += 1;
        let record = CallRecord {
            number: self.run.calls,
            deed: deed.name().into(),
            ended_at: None,
            accepted: None,
            repeats_unanswered: earlier.is_some_and(may_have_acted),
            error: earlier.and_then(|call| call.error.clone()),
        };
        self.turn.work.calls.push(Call {
            id: self.call_id(&record),
            machine: member.name.to_owned(),
            endpoint: member.endpoint.clone(),
            identity: live.hardware.identity.clone(),
            boot_id: live.boot_id.clone(),
            goes_last: matches!(deed, Deed::Shutdown) && self.fleet.hosts_operator(member),
            deed,
        });
        record
    }

    /// Notes the end of a call, and returns its outcome in the one turn that does so.
    pub(super) fn follow_call(&self, member: &Member, record: &mut CallRecord) -> Option<&'a Outcome> {
        let id = self.call_id(record);
        let answer = self.fleet.answers.calls.get(&id);
        let is_new = self.turn.work.calls.iter().any(|call| call.id == id);
        if record.ended_at.is_some() || is_new || matches!(answer, Some(None)) {
            return None;
        }
        record.ended_at = Some(self.now);
        // A call that this process knows nothing of was made, or not, by one that has died.
        let outcome = answer?.as_ref()?;
        (record.accepted, record.error) = match outcome {
            Outcome::Accepted { .. } => (Some(true), None),
            Outcome::Unknown(why) => (None, Some(member.scrub(why))),
            Outcome::NotDone(why) | Outcome::Invalid(why) => (Some(false), Some(member.scrub(why))),
            Outcome::NotYet => (Some(false), Some("the machine is not ready for it".into())),
            Outcome::NeedsReboot => (Some(false), Some("the machine would have to reboot for it".into())),
        };
        Some(outcome)
    }

    fn call_id(&self, record: &CallRecord) -> String {
        format!("{}/{}", self.run.id, record.number)
    }
}
