//! The metrics of clusters. No label names a machine or an operation, so their number does not grow with those.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ichor_api::condition::{ConditionType, Conditions};
use ichor_api::machine::ApprovalState;
use ichor_api::operation::Phase;
use ichor_api::{ResourceExt, TalosMachine, TalosOperation};
use ichor_engine::Error;
use ichor_plan::Inputs;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::gauges::{Gauges, Metric};
use super::{Durations, Labels, labels};
use crate::cluster::ClusterKey;

const BUILD: Metric = ("build_info", "The operator's version");
const READY: Metric = ("cluster_ready", "Whether a cluster is as its objects ask");
const STALLED: Metric = ("cluster_stalled", "Whether a cluster waits for a person");
const CA_EXPIRY: Metric = ("ca_expiry_timestamp_seconds", "When a CA expires");
const MACHINES: Metric = ("machines", "Approved machines");
const MACHINES_READY: Metric = ("machines_ready", "Approved machines that are ready");
const PENDING: Metric = ("machines_pending", "Machines that await approval");
const UNREACHABLE: Metric = ("machines_unreachable", "Approved machines that do not answer");
const DRIFTED: Metric = ("machines_drifted", "Machines whose config is not the one last applied");
const REBOOTS: Metric = ("machines_reboot_required", "Machines whose wanted config needs a reboot");
const VERSIONS: Metric = ("machines_by_version", "Approved machines that run a release of Talos or Kubernetes");
const OPERATIONS: Metric = ("operations", "Open operations of each type and phase");
const HALTED: Metric = ("operations_halted", "Operations that have failed, or that storage has paused");
const RUNNING_SINCE: Metric =
    ("operation_start_timestamp_seconds", "When the oldest running operation passed its gates");
const LAST_SUCCESS: Metric =
    ("backup_last_success_timestamp_seconds", "When the last backup that was stored whole began");
const SIZE: Metric = ("backup_size_bytes", "The size of the last backup that was stored whole");
const STALE: Metric = ("backup_stale", "Whether a backup is more than an hour overdue");
const FAILING: Metric = ("backup_failing", "Whether the last attempt failed, or none can be made");

pub(crate) struct Clusters {
    /// Made anew in each turn, so that no series outlives its object.
    gauges: Mutex<BTreeMap<ClusterKey, Gauges>>,
    turns: Durations,
    failed_turns: Family<Labels, Counter>,
    integration_failures: Family<Labels, Counter>,
}

/// What one cluster's loop counts.
pub(crate) struct Meters {
    turns: Histogram,
    failed_turns: Counter,
    pub(crate) integration_failures: Counter,
}

impl Meters {
    pub(crate) fn count_turn(&self, took: Duration, error: Option<&Error>) {
        self.turns.observe(took.as_secs_f64());
        // A conflict only means that someone edited an object.
        self.failed_turns.inc_by(error.is_some_and(|error| !error.has_code(409)).into());
    }
}

impl Default for Clusters {
    fn default() -> Self {
        let turns = Durations::new_with_constructor(|| Histogram::new(exponential_buckets(0.004, 2.5, 11)));
        let (gauges, failed_turns, integration_failures) = Default::default();
        Self { gauges, turns, failed_turns, integration_failures }
    }
}

type Scope<'a> = [(&'static str, &'a str); 2];

fn scope(key: &ClusterKey) -> Scope<'_> {
    [("namespace", &key.namespace), ("cluster", &key.name)]
}

impl Clusters {
    fn all(&self) -> MutexGuard<'_, BTreeMap<ClusterKey, Gauges>> {
        self.gauges.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn meters(&self, key: &ClusterKey) -> Meters {
        let own = labels(scope(key));
        Meters {
            turns: self.turns.get_or_create(&own).clone(),
            failed_turns: self.failed_turns.get_or_create(&own).clone(),
            integration_failures: self.integration_failures.get_or_create(&own).clone(),
        }
    }

    pub(crate) fn update(&self, key: &ClusterKey, inputs: &Inputs) {
        let (mut gauges, scope @ [namespace, cluster]) = (Gauges::default(), scope(key));
        let status = inputs.cluster.status.clone().unwrap_or_default();
        gauges.add(READY, scope, status.conditions.is_true(ConditionType::Ready));
        gauges.add(STALLED, scope, status.conditions.is_true(ConditionType::Stalled));
        for (ca, expiry) in &status.ca_expiry {
            gauges.add(CA_EXPIRY, [namespace, cluster, ("ca", ca)], expiry.as_second());
        }
        add_machines(&mut gauges, scope, &inputs.machines);
        add_operations(&mut gauges, scope, &inputs.operations);
        for (name, status) in inputs.backups.iter().map(|it| (it.name_any(), it.status.clone().unwrap_or_default())) {
            let labels = [namespace, cluster, ("backup", &name)];
            gauges.add(STALE, labels, status.conditions.is_true(ConditionType::Stale));
            gauges.add(FAILING, labels, status.conditions.is_true(ConditionType::Stalled));
            if let Some(success) = &status.last_success {
                gauges.add(LAST_SUCCESS, labels, success.started_at.as_second());
                gauges.add(SIZE, labels, success.size);
            }
        }
        self.all().insert(key.clone(), gauges);
    }

    pub(crate) fn forget(&self, key: &ClusterKey) {
        self.all().remove(key);
        let own = labels(scope(key));
        self.turns.remove(&own);
        self.failed_turns.remove(&own);
        self.integration_failures.remove(&own);
    }

    pub(super) fn registry(&self) -> Registry {
        let mut gauges = Gauges::default();
        gauges.add(BUILD, [("version", env!("CARGO_PKG_VERSION"))], 1);
        self.all().values().for_each(|of_cluster| gauges.add_all(of_cluster));
        let mut registry = gauges.into_registry("ichor");
        registry.register("reconcile_duration_seconds", "How long a turn of a cluster's loop took", self.turns.clone());
        registry.register("reconcile_errors", "Turns that failed", self.failed_turns.clone());
        let failures = "Notifications that were given up on, and silences that could not be kept";
        registry.register("integration_failures", failures, self.integration_failures.clone());
        registry
    }
}

fn add_machines(gauges: &mut Gauges, scope @ [namespace, cluster]: Scope, machines: &[TalosMachine]) {
    let with = |state| machines.iter().filter(move |it| it.spec.approval_state == state);
    let statuses = || with(ApprovalState::Approved).filter_map(|it| it.status.as_ref());
    let count = |holds: &dyn Fn(&Conditions) -> bool| statuses().filter(|it| holds(&it.conditions)).count();
    gauges.add(MACHINES, scope, with(ApprovalState::Approved).count());
    gauges.add(PENDING, scope, with(ApprovalState::Pending).count());
    for (metric, condition) in [
        (MACHINES_READY, ConditionType::Ready),
        (DRIFTED, ConditionType::Drifted),
        (REBOOTS, ConditionType::RebootRequired),
    ] {
        gauges.add(metric, scope, count(&|it| it.is_true(condition)));
    }
    gauges.add(
        UNREACHABLE,
        scope,
        count(&|it| it.get(ConditionType::Reachable).is_some_and(|it| it.status == false.into())),
    );
    for (software, version) in
        statuses().flat_map(|it| [("talos", &it.talos_version), ("kubernetes", &it.kubernetes_version)])
    {
        version.iter().for_each(|version| {
            gauges.add(VERSIONS, [namespace, cluster, ("software", software), ("version", version)], 1)
        });
    }
}

fn add_operations(gauges: &mut Gauges, scope @ [namespace, cluster]: Scope, operations: &[TalosOperation]) {
    let statuses = || operations.iter().filter_map(|it| Some((it.spec.r#type, it.status.as_ref()?)));
    for (r#type, status) in statuses().filter(|(_, status)| !status.phase.is_over()) {
        gauges.add(
            OPERATIONS,
            [namespace, cluster, ("type", &r#type.to_string()), ("phase", &status.phase.to_string())],
            1,
        );
    }
    gauges.add(HALTED, scope, operations.iter().filter(|it| it.has_halted()).count());
    let starts =
        statuses().filter(|(_, it)| it.phase == Phase::Running).filter_map(|(_, it)| it.run.as_ref()?.started_at);
    starts.min().into_iter().for_each(|start| gauges.add(RUNNING_SINCE, scope, start.as_second()));
}
