//! What an object asks of the Nodes as they are now, whatever its status says.

use std::collections::BTreeMap;

use ichor_api::strategy::HealthCheck;
use ichor_api::tuppr::{Maintenance, Upgrade};
use talos_config::Version;

use super::nodes::Nodes;
use super::{Inputs, kubernetes, talos};
use crate::run::{Leg, Policy, StoragePolicy};
use crate::window::Windows;

#[derive(Default)]
pub(super) struct Wish {
    pub(super) legs: Vec<Leg>,
    pub(super) policy: Policy,
    /// The first reason found for starting on no further node.
    pub(super) hold: Option<Hold>,
    /// The release that each Node is to run.
    pub(super) targets: BTreeMap<String, Version>,
    /// The Nodes that are reason enough to reopen a completed run.
    pub(super) stragglers: Vec<String>,
    /// The Nodes that a reopened run leaves alone, whatever they run.
    pub(super) exempt: Vec<String>,
    /// Whether no run is needed. The engine tells that by itself unless there are legs that always have work.
    pub(super) is_met: bool,
    /// Whether a machine that matters has not been looked at yet.
    pub(super) is_blind: bool,
}

/// Why an object is `Pending`.
#[derive(Clone, Debug)]
pub(super) struct Hold {
    pub(super) reason: &'static str,
    pub(super) message: String,
    /// Whether nothing moves until a person acts.
    pub(super) is_stall: bool,
}

impl Hold {
    /// The Talos that is wanted does not run the Kubernetes that is there, or the other way round.
    pub(super) const INCOMPATIBLE: &str = "IncompatibleVersions";

    pub(super) fn wait(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), is_stall: false }
    }

    pub(super) fn stall(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), is_stall: true }
    }
}

impl Wish {
    pub(super) fn of(object: &Upgrade, inputs: &Inputs, nodes: &Nodes) -> Self {
        let mut wish = match object {
            Upgrade::Talos(object) => talos::wish(object, inputs, nodes),
            Upgrade::Kubernetes(object) => kubernetes::wish(object, inputs, nodes),
        };
        // These kinds have no pause to be resumed from.
        wish.policy.storage = StoragePolicy { timeout: None, ..nodes.storage(inputs) };
        wish
    }

    /// A wish with the gates that both kinds have.
    pub(super) fn gated(maintenance: &Maintenance, checks: &[HealthCheck]) -> Self {
        let mut wish = Self::default();
        match Windows::new(&maintenance.windows) {
            Ok(windows) => wish.policy.windows = windows,
            Err((index, why)) => wish.stall("InvalidWindow", format!("spec.maintenance.windows[{index}]: {why}")),
        }
        match crate::check::validate(checks) {
            Ok(()) => wish.policy.checks = checks.to_vec(),
            Err((index, why)) => wish.stall("InvalidHealthCheck", format!("spec.healthChecks[{index}]: {why}")),
        }
        wish
    }

    pub(super) fn hold(&mut self, hold: Option<Hold>) {
        self.hold = self.hold.take().or(hold);
    }

    pub(super) fn stall(&mut self, reason: &'static str, message: String) {
        self.hold(Some(Hold::stall(reason, message)));
    }

    /// A field's value, or a stall that names the field.
    pub(super) fn read<T>(&mut self, field: &str, value: Result<T, impl std::fmt::Display>) -> Option<T> {
        value.map_err(|why| self.stall("InvalidSpec", format!("spec.{field}: {why}"))).ok()
    }
}
