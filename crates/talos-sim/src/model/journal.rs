//! The record of what was done to the machines, and of what must never be done.

use std::net::Ipv4Addr;

use serde::Serialize;
use serde_json::{Value, json};

use super::{MachineId, Time, World};

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Entry {
    #[serde(skip)]
    pub(crate) time: Time,
    pub(crate) address: Ipv4Addr,
    #[serde(flatten)]
    pub(crate) record: Record,
    /// An object of flags, versions and images.
    #[serde(flatten)]
    pub(crate) details: Value,
}

/// Holds names only, so that no secret of a config can reach the journal.
#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
#[derive(Clone)]
pub(crate) enum Record {
    Call { call: &'static str },
    Apply { call: &'static str, mode: &'static str, maintenance: bool },
    Event { event: &'static str },
    Violation { violation: Violation },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Violation {
    QuorumLost,
    SecondBootstrap,
    WholeDiskWipe,
    SecondInstall,
    SecondReset,
    UnsupportedKubernetes,
    LockedOut,
}

impl World {
    pub(super) fn record(&mut self, id: MachineId, record: Record) {
        self.record_with(id, record, json!({}));
    }

    pub(super) fn record_with(&mut self, id: MachineId, record: Record, details: Value) {
        self.journal.push(Entry { time: self.now, address: self.machines[id].address, record, details });
    }

    pub(super) fn record_event(&mut self, id: MachineId, event: &'static str) {
        self.record(id, Record::Event { event });
    }

    pub(super) fn record_violation(&mut self, id: MachineId, violation: Violation) {
        self.record(id, Record::Violation { violation });
    }
}
