//! One operator's watches of the machines, which may lag, and its calls in the background.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use ichor_engine::{Access, Machines, Target, talos};
use ichor_plan::backup::Job;
use ichor_plan::run::{Answers, Call, Questions};
use ichor_plan::{Contact, Errands, Lead, Observed, Outcome, Step, Sweep};

use crate::session::Line;
use crate::sight::{self, Trust};
use crate::stage::Operator;
use crate::world::World;

pub(crate) struct Watches {
    operator: Operator,
    trust: Trust,
    watches: BTreeMap<String, Watch>,
    leads: BTreeMap<Lead, Watch>,
    calls: BTreeMap<String, Arc<OnceLock<Outcome>>>,
}

struct Watch {
    endpoint: String,
    /// A watch has nothing to show in the turn that starts it.
    is_started: bool,
    latest: Option<Contact>,
}

impl Watch {
    fn of(endpoint: String) -> Self {
        Self { endpoint, is_started: false, latest: None }
    }

    fn look(&mut self, world: &mut World, trust: Trust) -> Option<Contact> {
        if !std::mem::replace(&mut self.is_started, true) {
            world.news += 1;
        } else if self.latest.is_none() || !world.is_stale(&self.endpoint) {
            self.latest = Some(world.contact(&self.endpoint, trust));
        }
        self.latest.clone()
    }
}

impl Watches {
    pub(crate) fn new(operator: Operator) -> Self {
        Self { operator, trust: Trust::default(), watches: [].into(), leads: [].into(), calls: [].into() }
    }
}

impl Machines for Watches {
    fn observe(&mut self, access: &Access, targets: BTreeMap<String, Target>) -> BTreeMap<String, Contact> {
        let (trust, world) = (Trust::of(access), &mut *self.operator.world.lock());
        let is_same = std::mem::replace(&mut self.trust, trust) == trust;
        self.watches.retain(|name, watch| is_same && targets.get(name).is_some_and(|it| it.endpoint == watch.endpoint));
        let look = |(name, target): (String, Target)| {
            let seen =
                self.watches.entry(name.clone()).or_insert_with(|| Watch::of(target.endpoint)).look(world, trust);
            Some((name, seen?))
        };
        targets.into_iter().filter_map(look).collect()
    }

    fn run_errands(&mut self, _: &Access, Errands { leads, .. }: Errands) {
        self.leads.retain(|lead, _| leads.contains(lead));
        for lead in leads {
            self.leads.entry(lead.clone()).or_insert_with(|| Watch::of(lead.address));
        }
    }

    fn back_up(&mut self, _: &Access, _: Vec<Job>) {}

    fn add_findings(&mut self, _: Sweep, observed: &mut Observed) {
        let world = &mut *self.operator.world.lock();
        observed.leads =
            self.leads.iter_mut().filter_map(|(lead, it)| Some((lead.clone(), it.look(world, self.trust)?))).collect();
    }

    async fn perform(&self, _: &Access, step: &Step) -> Outcome {
        talos::perform(step, &Line::new(&self.operator, self.trust, &step.machine)).await
    }

    fn start(&mut self, _: &Access, calls: Vec<Call>) {
        for call in calls {
            let (line, world) = (Line::new(&self.operator, self.trust, &call.machine), self.operator.world.clone());
            let ending = Arc::new(OnceLock::new());
            self.calls.insert(call.id.clone(), ending.clone());
            self.operator.spawn(async move {
                let outcome = talos::carry_out(&call, &line, &world).await;
                ending.get_or_init(|| outcome);
                world.lock().news += 1;
            });
        }
    }

    async fn answer(&mut self, _: &Access, questions: &Questions, answers: &mut Answers) {
        answers.calls = self.calls.iter().map(|(id, ending)| (id.clone(), ending.get().cloned())).collect();
        if !questions.etcd {
            return;
        }
        let runs_etcd = |it: &Contact| it.configured().is_some_and(ichor_plan::Configured::runs_etcd);
        let views = answers.etcd.insert([].into());
        for (name, watch) in self.watches.iter().filter(|(_, it)| it.latest.as_ref().is_some_and(runs_etcd)) {
            self.operator.world.travel().await;
            let world = self.operator.world.lock();
            let machine =
                world.at(&watch.endpoint).map(|it| world.rack.view(it)).filter(|it| self.trust.opens(it.port()));
            views.extend(machine.and_then(sight::etcd).map(|view| (name.clone(), view)));
        }
    }

    fn forget(&mut self, machine: &str) {
        self.watches.remove(machine);
        self.operator.world.lock().news += 1;
    }

    fn forget_all(&mut self) {
        (self.watches, self.leads) = Default::default();
    }
}
