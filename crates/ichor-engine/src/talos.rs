//! The driver for real machines.

mod calls;
mod deed;
pub(crate) mod etcd;
mod examine;
mod pace;
mod perform;
pub(crate) mod read;
mod scan;
pub mod session;
mod survey;
mod watch;
mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ichor_plan::backup::Job;
use ichor_plan::run::{Answers, Call, Questions};
use ichor_plan::{Contact, Errands, Hardware, Lead, Observed, Outcome, Step, Sweep, is_same_machine};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::Notify;

use self::calls::Calls;
pub use self::deed::carry_out;
pub use self::examine::{Visited, contacts, etcd_views, examine, first_api_server};
use self::pace::Pace;
pub use self::perform::perform;
pub use self::read::look;
use self::scan::Scanner;
pub use self::survey::{Found, Search, Survey, SurveyError, survey};
use self::watch::Watcher;
use crate::Access;
use crate::backup::Jobs;
use crate::drivers::{Machines, Target};
use crate::error::describe;
use crate::factory::Registrar;

/// Keeps a watch open on each machine, and makes each call on a connection of its own.
pub struct TalosMachines {
    changed: Arc<Notify>,
    access: Option<Access>,
    watchers: BTreeMap<String, Watcher>,
    pace: Arc<Pace>,
    calls: Calls,
    leads: BTreeMap<Lead, Watcher>,
    scanner: Option<Scanner>,
    /// The certificates of the last turn's sightings.
    sighted: BTreeSet<String>,
    registrar: Registrar,
    backups: Jobs,
}

impl TalosMachines {
    /// `changed` is notified whenever a machine is seen to change, or a call ends.
    pub fn new(changed: Arc<Notify>) -> Self {
        let (watchers, pace, calls, leads, sighted, registrar, backups) = Default::default();
        Self { changed, access: None, watchers, pace, calls, leads, scanner: None, sighted, registrar, backups }
    }

    /// A machine that has just moved still looks present at its old address, and would be taken for its own clone.
    fn look_again_at_namesakes(&mut self, observed: &mut Observed) {
        let earlier = std::mem::replace(
            &mut self.sighted,
            observed.sightings.values().map(|it| it.certificate.clone()).collect(),
        );
        let new: Vec<_> = observed.sightings.values().filter(|blank| !earlier.contains(&blank.certificate)).collect();
        let is_sighted =
            |hardware: &Hardware| new.iter().any(|it| is_same_machine(&hardware.identity, &it.hardware.identity));
        let namesakes = observed.machines.extract_if(.., |_, contact| contact.hardware().is_some_and(is_sighted));
        namesakes.for_each(|(name, _)| self.forget(&name));
    }
}

impl Machines for TalosMachines {
    fn observe(&mut self, access: &Access, targets: BTreeMap<String, Target>) -> BTreeMap<String, Contact> {
        let is_same = self.access.replace(access.clone()).as_ref() == Some(access);
        self.watchers.retain(|name, watcher| is_same && targets.get(name) == Some(watcher.target()));
        self.leads.retain(|_, _| is_same);
        for (name, target) in targets {
            self.watchers
                .entry(name)
                .or_insert_with(|| Watcher::start(target, access, self.changed.clone(), self.pace.clone()));
        }
        self.watchers.iter().filter_map(|(name, watcher)| Some((name.clone(), watcher.latest()?))).collect()
    }

    fn run_errands(&mut self, access: &Access, Errands { leads, registrations }: Errands) {
        self.leads.retain(|lead, _| leads.contains(lead));
        for lead in leads {
            let target = Target { endpoint: lead.address.clone(), trusted: true };
            self.leads
                .entry(lead)
                .or_insert_with(|| Watcher::start(target, access, self.changed.clone(), self.pace.clone()));
        }
        self.registrar.want(registrations, &self.changed);
    }

    fn back_up(&mut self, access: &Access, jobs: Vec<Job>) {
        self.backups.want(access, jobs, &self.changed);
    }

    fn add_findings(&mut self, sweep: Sweep, observed: &mut Observed) {
        observed.leads = self.leads.iter().filter_map(|(lead, it)| Some((lead.clone(), it.latest()?))).collect();
        observed.registrations = self.registrar.answers();
        observed.backups = self.backups.results();
        if sweep.addresses.is_empty() {
            self.scanner = None;
        } else {
            observed.sightings = self.scanner.get_or_insert_with(|| Scanner::start(self.changed.clone())).steer(sweep);
            self.look_again_at_namesakes(observed);
        }
    }

    async fn perform(&self, access: &Access, step: &Step) -> Outcome {
        match access.credentials() {
            Ok(credentials) => perform(step, &credentials).await,
            Err(error) => Outcome::NotDone(describe(&error)),
        }
    }

    fn start(&mut self, access: &Access, calls: Vec<Call>) {
        self.calls.start(access, calls, &self.changed);
    }

    async fn answer(&mut self, access: &Access, questions: &Questions, answers: &mut Answers) {
        self.watchers.iter().for_each(|(name, watcher)| watcher.hurry(questions.awaited.contains(name)));
        answers.calls = self.calls.outcomes();
        if questions.etcd {
            let members = self.watchers.iter().filter(|(_, watcher)| watcher.runs_etcd());
            let endpoints = members.map(|(name, watcher)| (name.clone(), watcher.target().endpoint.clone()));
            answers.etcd = Some(etcd::survey(access, endpoints.collect()).await);
        }
    }

    fn forget(&mut self, machine: &str) {
        self.watchers.remove(machine);
        self.changed.notify_one();
    }

    fn forget_all(&mut self) {
        (self.watchers, self.leads, self.scanner, self.registrar, self.backups) = Default::default();
    }
}

/// From a little before now, since a node's clock may be behind, until `lifetime` from now.
pub fn validity(lifetime: SignedDuration) -> std::ops::Range<Timestamp> {
    let now = Timestamp::now();
    now - SignedDuration::from_mins(10)..now + lifetime
}
