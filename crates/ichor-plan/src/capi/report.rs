//! A config's status, in the words that CABPT and both of Cluster API's contracts use.

use ichor_api::capi::{Condition, Initialization, TalosConfig, TalosConfigStatus};
use ichor_api::condition::Truth;
use jiff::{SignedDuration, Timestamp};

use super::{Next, Verdict};
use crate::report::whole;
use crate::text::one_line;

const READY: &str = "Ready";
const DATA: &str = "DataSecretAvailable";
const CLIENT: &str = "ClientConfigAvailable";
const PAUSED: &str = "Paused";

pub(super) struct Report {
    pub(super) status: TalosConfigStatus,
    pub(super) warnings: Vec<(&'static str, String)>,
    pub(super) recheck: Option<SignedDuration>,
    generation: i64,
    now: Timestamp,
}

impl Report {
    pub(super) fn new(config: &TalosConfig, now: Timestamp) -> Self {
        let (status, generation) =
            (config.status.clone().unwrap_or_default(), config.metadata.generation.unwrap_or_default());
        Self { status, warnings: vec![], recheck: None, generation, now: whole(now) }
    }

    /// Whether the config has been reported ready, under either contract.
    pub(super) fn was_ready(&self) -> bool {
        self.status.ready || self.status.initialization.as_ref().is_some_and(|it| it.data_secret_created == Some(true))
    }

    /// Returns what it was given.
    pub(super) fn set_paused(&mut self, is_paused: bool) -> bool {
        if is_paused {
            self.set(PAUSED, true, PAUSED, None, "");
        } else {
            self.status.conditions.retain(|condition| condition.r#type != PAUSED);
        }
        is_paused
    }

    pub(super) fn waiting(&mut self, message: &str) {
        self.status.observed_generation = self.generation;
        for kind in [READY, DATA] {
            self.set(kind, false, "WaitingForClusterInfrastructure", Some("Info"), message);
        }
    }

    pub(super) fn data_failed(&mut self, message: &str) {
        self.failed(DATA, "DataSecretGenerationFailed", message);
    }

    /// Under the contract v1beta1, Cluster API gives a Machine up for good on reading this.
    pub(super) fn hopeless(&mut self, message: &str) {
        (self.status.failure_reason, self.status.failure_message) =
            (Some("InvalidConfiguration".into()), Some(one_line(message)));
        self.data_failed(message);
    }

    pub(super) fn data_exists(&mut self, secret: String) {
        let status = &mut self.status;
        (status.ready, status.data_secret_name) = (true, Some(secret));
        status.initialization = Some(Initialization { data_secret_created: Some(true) });
        self.set(DATA, true, "Available", None, "");
    }

    pub(super) fn client_failed(&mut self, message: &str) {
        self.failed(CLIENT, "ClientConfigGenerationFailed", message);
    }

    pub(super) fn all_done(&mut self) {
        self.status.observed_generation = self.generation;
        self.set(CLIENT, true, "Available", None, "");
        self.set(READY, true, READY, None, "");
    }

    pub(super) fn warn(&mut self, reason: &'static str, note: &str) {
        self.warnings.push((reason, one_line(note)));
    }

    fn failed(&mut self, kind: &str, reason: &'static str, message: &str) {
        self.warn(reason, message);
        for kind in [READY, kind] {
            self.set(kind, false, reason, Some("Warning"), message);
        }
    }

    fn set(&mut self, kind: &str, holds: bool, reason: &str, severity: Option<&str>, message: &str) {
        let (conditions, status) = (&mut self.status.conditions, Truth::from(holds));
        let old = conditions.iter().position(|condition| condition.r#type == kind).map(|it| conditions.remove(it));
        conditions.push(Condition {
            r#type: kind.to_owned(),
            status,
            severity: severity.map(str::to_owned),
            reason: Some(reason.to_owned()),
            message: (!message.is_empty()).then(|| one_line(message)),
            observed_generation: Some(self.generation),
            last_transition_time: old
                .filter(|old| old.status == status)
                .and_then(|old| old.last_transition_time)
                .or(Some(self.now)),
        });
        // Cluster API's order.
        conditions.sort_by_key(|condition| (condition.r#type != READY, condition.r#type.clone()));
    }

    pub(super) fn finish(self) -> Next {
        Next::Record(Box::new(Verdict { status: self.status, warnings: self.warnings, recheck: self.recheck }))
    }
}
