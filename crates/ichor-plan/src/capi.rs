//! Cluster API's bootstrap provider: what one `TalosConfig` needs written.
//!
//! [`plan`] is asked again after each thing that it asks for, until it has a status to record. Every write is one that
//! may lose a race, and the driver then reads what won.

mod inputs;
mod keys;
mod patches;
mod render;
mod report;

use std::collections::BTreeMap;

use ichor_api::ResourceExt;
use ichor_api::capi::{FINALIZER, PAUSED, TalosConfigStatus};
use jiff::{SignedDuration, Timestamp};
use talos_config::{Component, Config, Contract};

pub use self::inputs::{Cluster, Inputs, Owner, Reference, Secret};
use self::render::Base;
use self::report::Report;

/// The key of the bootstrap data in its Secret.
const VALUE: &str = "value";

/// A timer does not run while its machine sleeps.
const LONGEST_REST: SignedDuration = SignedDuration::from_hours(24);

/// What to do next for one config.
#[derive(Debug)]
pub enum Next {
    /// Find out about this Secret, and put it in [`Inputs::secrets`].
    Read(Read),
    /// Make keys for this contract, create this Secret with their text under the key `bundle`, and read what is there.
    MakeBundle(Contract, Write),
    /// Write this Secret, and put what is there afterwards in [`Inputs::secrets`].
    Write(Write),
    /// Take [`FINALIZER`] off the config.
    RemoveFinalizer,
    /// Record this status, unless it is the one that the config has.
    Record(Box<Verdict>),
}

/// A Secret to find out about.
#[derive(Debug, PartialEq, Eq)]
pub struct Read {
    /// Its name, in the config's namespace.
    pub name: String,
    /// Whether its data is needed. If so, only the API server itself may say that it is absent, and not a cache.
    pub needs_data: bool,
}

/// An `Opaque` Secret to create or update, with the label [`CLUSTER_NAME`](ichor_api::capi::CLUSTER_NAME).
pub struct Write {
    /// Its name, in the config's namespace.
    pub name: String,
    /// The label's value.
    pub cluster: String,
    /// Its controller, which blocks its own deletion on it.
    pub owner: Reference,
    /// The keys to set. Others stay.
    pub data: BTreeMap<&'static str, String>,
    /// The resource version that it must have. Without one, it must not exist.
    pub replaces: Option<String>,
    /// What Talos accepts in the data and is likely to fail at, to tell in `ConfigWarning` events once it is written.
    pub doubts: Vec<String>,
}

impl std::fmt::Debug for Write {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Write").field("name", &self.name).finish_non_exhaustive()
    }
}

/// How a config stands.
#[derive(Debug)]
pub struct Verdict {
    /// Its status.
    pub status: TalosConfigStatus,
    /// Warning events, each a reason and a note, to tell once that status has been written.
    pub warnings: Vec<(&'static str, String)>,
    /// When to look again even if nothing is seen to change.
    pub recheck: Option<SignedDuration>,
}

/// Why the planner cannot go on with what it has.
enum Halt {
    Ask(Box<Next>),
    /// Something is wrong that the words name. They quote no secret.
    Fault(String),
}

impl From<Next> for Halt {
    fn from(next: Next) -> Self {
        Self::Ask(Box::new(next))
    }
}

/// Decides the next thing to do for a config.
pub fn plan(inputs: &Inputs, now: Timestamp) -> Next {
    let config = inputs.config;
    if config.metadata.deletion_timestamp.is_some() && config.finalizers().iter().any(|it| it == FINALIZER) {
        return Next::RemoveFinalizer;
    }
    let mut report = Report::new(config, now);
    let Some((owner, cluster)) =
        inputs.owner.zip(inputs.cluster).filter(|_| config.metadata.deletion_timestamp.is_none())
    else {
        return report.finish();
    };
    if report.set_paused(cluster.is_paused || config.annotations().contains_key(PAUSED)) {
        return report.finish();
    }
    let case = Case { inputs, owner, cluster, now };
    match case.settle(&mut report) {
        Ok(()) => report.finish(),
        Err(next) => *next,
    }
}

/// A config whose owner and Cluster are known.
struct Case<'a> {
    inputs: &'a Inputs<'a>,
    owner: &'a Owner,
    cluster: &'a Cluster,
    now: Timestamp,
}

impl Case<'_> {
    fn settle(&self, report: &mut Report) -> Result<(), Box<Next>> {
        // A move or a restore loses the status, and the owner remembers.
        let has_had_data = report.was_ready() || self.owner.data_secret_name.is_some();
        let base = match Base::of(&self.inputs.config.spec) {
            Ok(base) => Some(base),
            // A pool's data may be that of its last config.
            Err(_) if report.was_ready() || has_had_data && !self.owner.is_pool => None,
            Err(why) => {
                report.hopeless(&why);
                return Ok(());
            }
        };
        if let Some(what) = self.awaited(base.as_ref()).filter(|_| !has_had_data) {
            report.waiting(what);
            return Ok(());
        }

        let own = format!("{}-bootstrap-data", self.owner.name);
        let name =
            report.status.data_secret_name.clone().or(self.owner.data_secret_name.clone()).unwrap_or(own.clone());
        let provided = match base.as_ref().filter(|_| name == own) {
            Some(base) => self.provide(&name, base, has_had_data, report),
            None => Ok(()),
        };
        match provided {
            Err(Halt::Ask(next)) => return Err(next),
            Err(Halt::Fault(why)) => {
                report.data_failed(&why);
                return Ok(());
            }
            Ok(()) => {}
        }
        let has_data = self.inputs.config.spec.data.as_ref().is_some_and(|data| !data.is_empty());
        if has_data && !report.was_ready() && matches!(base, Some(Base::Generated { .. })) {
            report.warn("DataIgnored", "spec.data has no effect unless generateType is none");
        }
        report.data_exists(name);
        report.status.pool_version = self.owner.is_pool.then(|| self.owner.version.clone().unwrap_or_default());

        match base
            .filter(Base::is_control_plane)
            .map(|_| self.restore_ca().and_then(|()| self.talosconfig()))
            .transpose()
        {
            Err(Halt::Ask(next)) => return Err(next),
            Err(Halt::Fault(why)) => report.client_failed(&why),
            Ok(talosconfig) => {
                let (text, renewal) = talosconfig.unwrap_or_default();
                report.status.talos_config = text;
                report.recheck = renewal.map(|due| due.duration_since(self.now).min(LONGEST_REST));
                report.all_done();
            }
        }
        Ok(())
    }

    fn awaited(&self, base: Option<&Base>) -> Option<&'static str> {
        let lacks_endpoint = self.cluster.endpoint.is_none() && matches!(base, Some(Base::Generated { .. }));
        (!self.cluster.has_infrastructure)
            .then_some("waiting for the Cluster's infrastructure")
            .or(lacks_endpoint.then_some("waiting for the Cluster's spec.controlPlaneEndpoint"))
    }

    /// Sees to it that the owner's Secret exists. One that does is left as it is, unless it is a pool's and behind.
    fn provide(&self, name: &str, base: &Base, has_had_data: bool, report: &Report) -> Result<(), Halt> {
        let (config, owner) = (self.inputs.config, self.owner);
        let is_replaced = owner.config_name.as_ref().is_some_and(|wanted| *wanted != config.name_any());
        let is_going = owner.is_deleted || self.cluster.is_deleted;
        if report.was_ready() && is_replaced || has_had_data && is_going {
            return Ok(());
        } else if is_replaced || owner.is_deleted {
            return Err(Halt::Fault(format!("{} is being deleted, or refers to another config", owner.name)));
        }

        if let Some(secret) = self.secret(name, false)? {
            let is_anothers = secret.controller.is_some() && secret.controller != config.uid();
            let is_foreign = secret.cluster.as_ref().is_some_and(|cluster| *cluster != self.cluster.reference.name);
            // A pool's Secret passes from one of its configs to the next, unless it may be a Machine's.
            let may_inherit = if owner.is_pool { !self.inputs.has_namesake } else { has_had_data };
            if is_foreign || is_anothers && !may_inherit {
                return Err(Halt::Fault(format!("Secret {name} belongs to another Cluster or config")));
            }
            let is_behind = owner.is_pool && (is_anothers || self.has_moved(name, base, report)?);
            if !is_behind {
                return Ok(());
            }
        }

        let mut data = self.render(base, !has_had_data)?;
        data.doubts.extend(data.ca.take().map_or(Ok(None), |ca| self.publish_ca(ca))?);
        let existing = self.secret(name, owner.is_pool)?;
        if existing.is_some_and(|secret| secret.text(VALUE) == Some(&data.text) && secret.controller == config.uid()) {
            return Ok(());
        }
        let (api_version, kind) = ("bootstrap.cluster.x-k8s.io/v1alpha3".into(), "TalosConfig".into());
        Err(Halt::from(Next::Write(Write {
            name: name.to_owned(),
            cluster: self.cluster.reference.name.clone(),
            owner: Reference { api_version, kind, name: config.name_any(), uid: config.uid().unwrap_or_default() },
            data: [(VALUE, data.text)].into(),
            replaces: existing.map(|secret| secret.resource_version.clone()),
            doubts: data.doubts,
        })))
    }

    /// Whether a pool's data is for another version than the pool has. After a move or a takeover, only the data tells.
    fn has_moved(&self, name: &str, base: &Base, report: &Report) -> Result<bool, Halt> {
        let wanted = self.owner.version.as_deref().unwrap_or_default();
        if let Some(recorded) = &report.status.pool_version {
            return Ok(recorded != wanted);
        }
        let text = self.secret(name, true)?.and_then(|secret| secret.text(VALUE));
        let held = text.and_then(|text| Config::parse_lenient(text).ok()?.image(Component::Kubelet)?.version());
        let differs = held.zip(wanted.parse().ok()).is_some_and(|(held, wanted)| held != wanted);
        Ok(differs && matches!(base, Base::Generated { .. }))
    }
}
