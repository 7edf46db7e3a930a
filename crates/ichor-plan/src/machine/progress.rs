//! Follows a change from the recorded intent to a healthy machine. Progress is read from the machine, not from replies.

use ichor_api::machine::{Change, ConfigRecord, Refusal, RefusalKind, Verification};
use jiff::{SignedDuration, Timestamp};

use super::{GRACE, Subject};
use crate::observed::Configured;
use crate::plan::Context;
use crate::report::Event;
use crate::state::State;
use crate::step::{Action, TRY_TIMEOUT};

/// How long a config is on trial before it is confirmed: Talos reconfigures links only after it has replied. It is
/// also how long a confirmation has to arrive before the next is sent.
const TRIAL: SignedDuration = GRACE;

pub(crate) fn verification_of(change: Change, since: Timestamp) -> Verification {
    Verification { change, since, lease_baseline: None, healthy_since: None, failed: false }
}

impl Subject<'_> {
    pub(super) fn record_applied(&mut self, config: ConfigRecord) {
        let status = &mut self.status;
        (status.revision, status.is_restored) = (status.revision.wrapping_add(1), false);
        (status.applied, status.expected, status.refusal, status.pending) = (Some(config), None, None, None);
    }

    /// Returns a state for as long as the recorded change is on its way.
    pub(super) fn follow_sending(&mut self, context: &Context, live: &Configured) -> Result<(), State> {
        let Some(sending) = self.status.sending.clone() else { return Ok(()) };
        let age = context.now.duration_since(sending.since);
        let is_active = live.active.hash == sending.config.hash;
        let has_booted = sending.trial_boot.as_ref().is_some_and(|boot| *boot != live.boot_id);
        let is_confirmed = has_booted || !sending.was_on_disk && live.has_on_disk(&sending.config.hash);
        if is_active && sending.on_trial && !is_confirmed {
            if age >= TRIAL {
                // On record like any other step, so that of two operators only one takes it.
                self.status.sending.iter_mut().for_each(|sending| sending.since = context.now);
                self.action =
                    Some(Action::Confirm { config: live.active.config.clone(), replaces: live.config_state() });
            }
            return Err(State::Applying);
        }
        let landed = live.holds_only(&sending.config.hash);
        if !landed && age < GRACE {
            return Err(State::Applying);
        }

        self.status.sending = None;
        let causes = sending.change.as_ref().map(|change| change.causes.clone());
        if landed {
            let note = causes.map_or("undid the drift".into(), |it| format!("applied a change from {}", it.join(", ")));
            self.events.push(Event::normal(self.object_name(), "Applied", note));
            self.record_applied(sending.config);
            if let Some(change) = sending.change {
                self.status.verification = Some(verification_of(change, context.now));
            }
        } else if sending.on_trial && (sending.sent || age >= TRY_TIMEOUT) {
            // The record of the call is lost if the trial cut Ichor off too. Only an early look shows that none was made.
            let (hash, causes) = (sending.config.hash, causes.unwrap_or(vec![self.object_name().to_string()]));
            self.status.refusal = Some(Refusal { hash, kind: RefusalKind::Reverted, message: String::new(), causes });
            self.status.revision = self.status.revision.wrapping_add(1);
        }
        Ok(())
    }

    /// A change to a machine that cannot be read fails once it has had its time.
    pub(super) fn follow_silence(&mut self, context: &Context) {
        self.status.starting_since = None;
        if let Some(sending) = &mut self.status.sending {
            let patience =
                context.goal.health_timeout + if sending.on_trial { TRY_TIMEOUT } else { SignedDuration::ZERO };
            sending.failed |= context.now.duration_since(sending.since) >= patience;
        }
        self.follow_verification(context, false);
    }

    /// Whether the machine is healthy on the config under test: no new fault, and a Node lease renewed since.
    pub(super) fn passes_verification(&mut self, context: &Context, live: &Configured) -> bool {
        let faults = self.faults(context, live);
        let lease = self.node(context).and_then(|node| node.lease_renewed);
        // A hotfix that brings the machine back must not count as proof of the change that broke it.
        let drifted = self.status.drift.is_some();
        let Some(verification) = &mut self.status.verification else { return false };

        verification.lease_baseline = verification.lease_baseline.or(lease);
        let prior = &verification.change.prior_faults;
        let renewed = lease.is_some() && lease != verification.lease_baseline;
        !drifted
            && !faults.iter().any(|fault| super::health::is_new(fault, prior))
            && (renewed || !super::health::expects_lease(prior))
    }

    pub(super) fn follow_verification(&mut self, context: &Context, healthy: bool) {
        let (now, goal) = (context.now, context.goal);
        let Some(verification) = &mut self.status.verification else { return };
        if !healthy {
            verification.healthy_since = None;
            verification.failed |= now.duration_since(verification.since) >= goal.health_timeout;
            return;
        }
        let healthy_for = now.duration_since(*verification.healthy_since.get_or_insert(now));
        if !verification.change.canary && !verification.failed {
            // A machine that ran no pods beforehand shows nothing about what the change does to one that does.
            let change = &verification.change;
            self.status.proven_change =
                super::health::expects_lease(&change.prior_faults).then(|| change.signature.clone());
            self.status.verification = None;
        } else if healthy_for >= goal.soak {
            // A machine that has just died still looks as it last did, so the soak is followed by one more renewal.
            *verification = verification_of(Change { canary: false, ..verification.change.clone() }, now);
        }
    }
}
