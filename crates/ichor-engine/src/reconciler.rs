//! Observe, plan, record, act.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, stream};
use ichor_api::machine::{ApprovalState, MachineStatus};
use ichor_api::{ResourceExt, TalosMachine};
use ichor_plan::run::Work;
use ichor_plan::{Event, Inputs, ObjectName, Observed, Outcome, Plan, Step, Sweep};
use jiff::{SignedDuration, Timestamp};
use talos_config::{Contract, SecretsBundle};

use crate::Access;
use crate::drivers::{Clock, Drivers, Machines, ManagedCluster, Store, SystemClock, Target};
use crate::error::Error;

const CONCURRENT_STEPS: usize = 32;
const CONCURRENT_WRITES: usize = 16;

/// In a turn with more events than this, those that only repeat a status go to the log alone.
const MOST_EVENTS: usize = 50;

/// How long to leave a machine alone after it has not taken a step.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// A recorded status can be what the next decision waits for, and no watch reports it.
const AFTER_WRITE: Duration = Duration::from_millis(500);

/// Drives one cluster towards its objects.
pub struct Reconciler<S, M, K, C = SystemClock> {
    store: S,
    drivers: Drivers<M, K>,
    clock: C,
    /// The inputs' digest, and since when it has been that.
    still: Option<(String, Timestamp)>,
    /// The keys that a cluster without any is to get. Until then they serve to ask its machines whether they are blank.
    candidate: Option<(Contract, SecretsBundle)>,
}

/// What one turn of the loop left behind.
pub struct Pass {
    /// The objects, with their statuses as recorded.
    pub inputs: Inputs,
    /// Whether every machine had been looked at. The status of one that had not is left as it was.
    pub saw_all: bool,
    /// Whether nothing is under way.
    pub is_at_rest: bool,
    /// What was told along the way.
    pub events: Vec<Event>,
    /// When to take the next turn, if nothing is seen to change before.
    pub recheck: Duration,
}

impl<S: Store, M: Machines, K: ManagedCluster, C: Clock> Reconciler<S, M, K, C> {
    /// A loop over these drivers and this clock.
    pub fn new(store: S, machines: M, managed: K, clock: C) -> Self {
        Self { store, drivers: Drivers::new(machines, managed), clock, still: None, candidate: None }
    }

    /// The store that it works on.
    pub fn store(&self) -> &S {
        &self.store
    }

    /// Takes one turn. It may be dropped at any point: the next one resumes from what was recorded.
    pub async fn pass(&mut self) -> Result<Option<Pass>, Error> {
        let asked = self.clock.now();
        let Some(mut inputs) = self.store.load().await? else {
            self.drivers.machines.forget_all();
            self.still = None;
            self.drivers.managed.hold_lock(false).await?;
            return Ok(None);
        };
        let still_for = (!S::ARRIVES_WHOLE).then(|| self.still_for(&inputs, asked));
        self.prepare_candidate(&inputs).await?;
        let access = access(&inputs);
        let mut observed = self.observe(&inputs, access.as_ref()).await;
        let sweep = if S::TAKES_OBJECTS && access.is_some() { ichor_plan::sweep(&inputs) } else { Sweep::default() };
        self.drivers.machines.add_findings(sweep, &mut observed);
        let saw_all = saw_all(&inputs, &observed);

        let mut plan = ichor_plan::plan(&inputs, &observed, ichor_plan::Clock { now: self.clock.now(), still_for });
        self.drivers.managed.hold_lock(plan.needs_lock).await?;
        let has_proposals = !plan.proposals.is_empty() || plan.makes_bundle;
        let (has_written, unrecorded) = self.record(&mut inputs, &mut plan).await?;
        plan.withhold(&unrecorded);
        let Plan { mut events, steps, work, questions, errands, jobs, recheck, is_at_rest, .. } = plan;

        let longest = if has_written { AFTER_WRITE } else { Duration::MAX };
        let recheck = if has_proposals { Duration::ZERO } else { recheck.unsigned_abs().min(longest) };
        let mut recheck = if unrecorded.is_empty() { recheck } else { RETRY_PAUSE };
        if let Some(access) = &access {
            self.drivers.machines.run_errands(access, errands);
            // A result is kept until it has been recorded.
            if !unrecorded.iter().any(|name| matches!(name, ObjectName::Backup(_))) {
                self.drivers.machines.back_up(access, jobs);
            }
            let mut all = Work::default();
            work.into_values().for_each(|part| all.merge(part));
            // Before the events, which may wait on an API that the work does not need.
            if self.drivers.carry_out(access, all, questions).await {
                recheck = Duration::ZERO;
            }
        }
        self.publish(&inputs, &events).await;
        if let Some(access) = &access {
            events.extend(self.act(&mut inputs, access, &steps).await?);
        }
        self.settle_finalizers(&mut inputs, &unrecorded).await;
        Ok(Some(Pass { inputs, saw_all, is_at_rest, events, recheck }))
    }

    /// Looks at the machines without recording or changing anything. `None` until all have been seen.
    pub async fn look(&mut self) -> Result<Option<(Inputs, Observed)>, Error> {
        let Some(inputs) = self.store.load().await? else { return Ok(None) };
        let access = access(&inputs);
        let observed = self.observe(&inputs, access.as_ref()).await;
        Ok((access.is_none() || saw_all(&inputs, &observed)).then_some((inputs, observed)))
    }

    async fn prepare_candidate(&mut self, inputs: &Inputs) -> Result<(), Error> {
        let wanted = ichor_plan::credentials::missing_bundle(inputs).filter(|_| S::TAKES_OBJECTS);
        self.candidate.take_if(|(contract, _)| Some(*contract) != wanted);
        if let Some(contract) = wanted.filter(|_| self.candidate.is_none()) {
            let now = self.clock.now();
            let made = tokio::task::spawn_blocking(move || SecretsBundle::generate(contract, now)).await;
            self.candidate = Some((contract, made.map_err(Error::credentials)?.map_err(Error::credentials)?));
        }
        Ok(())
    }

    /// From the end of the read that first showed these inputs to the start of this one. While a read is slow, the
    /// objects may change unseen, so none of its time counts.
    fn still_for(&mut self, inputs: &Inputs, asked: Timestamp) -> SignedDuration {
        let (now, digest) = (self.clock.now(), inputs.digest());
        self.still.take_if(|(seen, _)| *seen != digest);
        let &mut (_, changed) = self.still.get_or_insert((digest, now));
        asked.duration_since(changed).max(SignedDuration::ZERO)
    }

    async fn observe(&mut self, inputs: &Inputs, access: Option<&Access>) -> Observed {
        let targets = inputs.machines.iter().filter_map(target).collect();
        let Some(access) = access else {
            let Some((_, candidate)) = &self.candidate else {
                self.drivers.machines.forget_all();
                return Observed::default();
            };
            return Observed {
                machines: self.drivers.machines.observe(&candidate.into(), targets),
                ..Observed::default()
            };
        };
        let machines = self.drivers.machines.observe(access, targets);
        let kubernetes = self.drivers.managed.observe(access, &inputs.api_servers(&machines)).await;
        Observed { machines, kubernetes, answers: self.drivers.answers(access).await, ..Observed::default() }
    }

    /// Stores each status that changed. Returns whether any did, and the objects for which that failed.
    async fn record(&self, inputs: &mut Inputs, plan: &mut Plan) -> Result<(bool, BTreeSet<ObjectName>), Error> {
        // First and without fail, since it holds the choice of who founds etcd.
        let mut has_written = replace(&mut inputs.cluster.status, Some(plan.cluster.clone()));
        if has_written {
            self.store.save_cluster(&mut inputs.cluster).await?;
        }
        if let Some((_, bundle)) = self.candidate.as_ref().filter(|_| plan.makes_bundle) {
            self.store.add_bundle(&inputs.cluster, bundle).await?;
        }
        let mut unrecorded = BTreeSet::new();
        let mut note = |name: ObjectName, result: Result<(), Error>| {
            has_written = true;
            if let Err(error) = result {
                error.log();
                unrecorded.insert(name);
            }
        };
        for (name, result) in self.save_machines(&mut inputs.machines, std::mem::take(&mut plan.machines)).await {
            note(ObjectName::Machine(name), result);
        }
        for patch in &mut inputs.patches {
            let status = plan.patches.remove(&patch.name_any());
            if replace(&mut patch.status, status) {
                note(ObjectName::Patch(patch.name_any()), self.store.save_patch(patch).await);
            }
        }
        for storage in &mut inputs.storages {
            let status = plan.storages.remove(&storage.name_any());
            if replace(&mut storage.status, status) {
                note(ObjectName::Storage(storage.name_any()), self.store.save_storage(storage).await);
            }
        }
        for backup in &mut inputs.backups {
            let status = plan.backups.remove(&backup.name_any());
            if replace(&mut backup.status, status) {
                note(ObjectName::Backup(backup.name_any()), self.store.save_backup(backup).await);
            }
        }
        for operation in &mut inputs.operations {
            let status = plan.operations.remove(&operation.name_any());
            if replace(&mut operation.status, status) || operation.has_spent_finalizer() {
                note(ObjectName::Operation(operation.name_any()), self.store.save_operation(operation).await);
            }
        }
        for proposal in &plan.proposals {
            note(ObjectName::Operation(proposal.name_any()), self.store.add_operation(proposal).await);
        }
        for machine in &plan.found {
            self.store.add_machine(machine).await.unwrap_or_else(|error| error.log());
        }
        for name in &plan.expired {
            self.store.remove_operation(name).await.unwrap_or_else(|error| error.log());
        }
        Ok((has_written, unrecorded))
    }

    /// Puts these statuses in place, and returns what came of storing each that differs.
    async fn save_machines(
        &self,
        machines: &mut [TalosMachine],
        mut statuses: BTreeMap<String, MachineStatus>,
    ) -> Vec<(String, Result<(), Error>)> {
        let mut writes = Vec::new();
        for machine in machines {
            let name = machine.name_any();
            if replace(&mut machine.status, statuses.remove(&name)) {
                writes.push(async move { (name, Box::pin(self.store.save_machine(machine)).await) });
            }
        }
        stream::iter(writes).buffered(CONCURRENT_WRITES).collect().await
    }

    async fn settle_finalizers(&self, inputs: &mut Inputs, unrecorded: &BTreeSet<ObjectName>) {
        let wanted: Vec<_> = inputs.machines.iter().map(|it| ichor_plan::needs_finalizer(inputs, it)).collect();
        for (machine, wanted) in inputs.machines.iter_mut().zip(wanted).filter(|_| unrecorded.is_empty()) {
            self.store.keep_machine(machine, wanted).await.unwrap_or_else(|error| error.log());
        }
    }

    async fn act(&mut self, inputs: &mut Inputs, access: &Access, steps: &[Step]) -> Result<Vec<Event>, Error> {
        // Each is made only when it is due, since it is large.
        let machines = &self.drivers.machines;
        let calls: Vec<_> =
            steps.iter().map(|step| async move { Box::pin(machines.perform(access, step)).await }).collect();
        let outcomes: Vec<_> = stream::iter(calls).buffered(CONCURRENT_STEPS).collect().await;
        for step in steps {
            self.drivers.machines.forget(&step.machine);
        }

        let mut cluster_status = inputs.cluster.status.clone().unwrap_or_default();
        let (mut events, mut statuses) = (Vec::new(), BTreeMap::new());
        for (step, outcome) in steps.iter().zip(&outcomes) {
            let machine = inputs.machines.iter().find(|it| it.metadata.name.as_ref() == Some(&step.machine));
            let Some(machine) = machine else { continue };
            let mut status = machine.status.clone().unwrap_or_default();
            events.extend(ichor_plan::conclude(step, outcome, &mut status, &mut cluster_status, self.clock.now()));
            statuses.insert(step.machine.clone(), status);
        }
        for (_, result) in self.save_machines(&mut inputs.machines, statuses).await {
            result.unwrap_or_else(|error| error.log());
        }
        if replace(&mut inputs.cluster.status, Some(cluster_status)) {
            self.store.save_cluster(&mut inputs.cluster).await?;
        }
        self.publish(inputs, &events).await;
        if outcomes.iter().any(|outcome| !matches!(outcome, Outcome::Accepted { .. })) {
            self.clock.sleep(RETRY_PAUSE).await;
        }
        Ok(events)
    }

    async fn publish(&self, inputs: &Inputs, events: &[Event]) {
        for Event { object, reason, note, is_warning, .. } in events {
            if *is_warning {
                tracing::warn!(%object, reason, "{note}");
            } else {
                tracing::info!(%object, reason, "{note}");
            }
        }
        let told = events.iter().filter(|event| events.len() <= MOST_EVENTS || event.is_warning || !event.is_state);
        let calls: Vec<_> =
            told.map(|event| async move { Box::pin(self.store.publish(inputs, event)).await }).collect();
        stream::iter(calls).buffered(CONCURRENT_WRITES).collect::<()>().await;
    }
}

/// Puts a new status in place, and says whether it differs. One that was never written counts as empty.
fn replace<T: Default + PartialEq>(slot: &mut Option<T>, new: Option<T>) -> bool {
    let Some(new) = new.filter(|new| slot.as_ref().map_or(*new != T::default(), |old| old != new)) else {
        return false;
    };
    *slot = Some(new);
    true
}

fn access(inputs: &Inputs) -> Option<Access> {
    Some(Access::Bundle(inputs.bundle().ok()?.into()))
}

fn saw_all(inputs: &Inputs, observed: &Observed) -> bool {
    inputs.machines.iter().filter_map(target).all(|(name, _)| observed.machines.contains_key(&name))
}

fn target(machine: &TalosMachine) -> Option<(String, Target)> {
    let trusted = match machine.spec.approval_state {
        ApprovalState::Approved => true,
        ApprovalState::Pending => false,
        ApprovalState::Rejected => return None,
    };
    Some((machine.name_any(), Target { endpoint: machine.address().to_owned(), trusted }))
}
