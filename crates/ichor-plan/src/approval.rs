//! An approval names what it approves: the hash of one machine's plan, or of all that await approval in a cluster.

use std::collections::BTreeMap;

use ichor_api::cluster::ClusterStatus;
use ichor_api::machine::{MachineStatus, PendingChange};
use ichor_api::{APPROVE, ResourceExt, TalosCluster, TalosMachine};

use crate::hash::Hasher;
use crate::inputs::Inputs;
use crate::machine::Subject;

/// The change on this machine that goes ahead only once it is approved.
pub fn awaiting_approval(machine: &TalosMachine) -> Option<&PendingChange> {
    machine.status.as_ref().and_then(needing_approval)
}

fn needing_approval(status: &MachineStatus) -> Option<&PendingChange> {
    status.pending.as_ref().filter(|pending| pending.needs_approval)
}

/// Names the replacing of what the machine holds by the wanted config, this one time.
pub(crate) fn plan_hash(machine: &str, status: &MachineStatus, held: &str, wanted: &str) -> String {
    Hasher::default().add_all([machine, held, wanted]).add(status.revision.to_be_bytes()).finish_short()
}

/// All changes in a cluster that await approval.
#[derive(Clone, Debug)]
pub struct ClusterPlan<'a> {
    /// What approves them all, as the cluster's annotation.
    pub hash: String,
    /// By machine name.
    pub machines: BTreeMap<&'a str, &'a PendingChange>,
}

impl<'a> ClusterPlan<'a> {
    /// What awaits approval according to these objects' statuses, if anything does.
    pub fn of(cluster: &TalosCluster, machines: &'a [TalosMachine]) -> Option<Self> {
        let pending = machines.iter().filter_map(|it| it.metadata.name.as_deref().zip(awaiting_approval(it)));
        Self::new(pending, cluster.status.as_ref().map_or(&[], |status| &status.approved_plans))
    }

    fn new(pending: impl Iterator<Item = (&'a str, &'a PendingChange)>, approved: &[String]) -> Option<Self> {
        let machines: BTreeMap<_, _> = pending.filter(|(_, pending)| !approved.contains(&pending.plan)).collect();
        let hash = Hasher::default().add_all(machines.values().map(|pending| &pending.plan)).finish_short();
        (!machines.is_empty()).then_some(Self { hash, machines })
    }
}

pub(crate) struct Approvals {
    /// The set that awaits approval shrinks as a rollout goes on, and its hash changes with it. So an approval on the
    /// cluster is turned into approvals of its parts when it is first seen, and those are remembered.
    through_cluster: Vec<String>,
}

impl Approvals {
    pub(crate) fn new(Inputs { cluster, machines, .. }: &Inputs) -> Self {
        let remembered = cluster.status.iter().flat_map(|status| &status.approved_plans);
        let granted =
            ClusterPlan::of(cluster, machines).filter(|it| cluster.annotations().get(APPROVE) == Some(&it.hash));
        let parts = granted.into_iter().flat_map(|plan| plan.machines.into_values()).map(|pending| &pending.plan);
        Self { through_cluster: remembered.chain(parts).cloned().collect() }
    }

    pub(crate) fn cover(&self, machine: &TalosMachine, plan: &String) -> bool {
        machine.annotations().get(APPROVE) == Some(plan) || self.through_cluster.contains(plan)
    }

    /// Writes down what is approved and what still awaits approval, given the machines' new statuses.
    pub(crate) fn record(&self, subjects: &[Subject], cluster: &mut ClusterStatus) {
        let pending = || subjects.iter().filter_map(|subject| Some((subject.name, needing_approval(&subject.status)?)));
        let plans = pending().map(|(_, pending)| &pending.plan);
        cluster.approved_plans = plans.filter(|plan| self.through_cluster.contains(plan)).cloned().collect();
        cluster.plan = ClusterPlan::new(pending(), &cluster.approved_plans).map(|plan| plan.hash);
    }
}
