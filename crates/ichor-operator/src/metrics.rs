//! The operator's metrics. Those of upgrades have the names and labels that tuppr's alerts and dashboards use.

mod clusters;
mod gauges;
mod upgrades;

use std::sync::{Mutex, PoisonError};

use ichor_api::tuppr::Upgrade;
use ichor_engine::tuppr::Pass;
use ichor_plan::tuppr::Fact;
use jiff::SignedDuration;
use prometheus_client::encoding::text::{encode_eof, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

const PREFIX: &str = "tuppr";
const TYPES: [&str; 2] = ["talos", "kubernetes"];

type Labels = Vec<(&'static str, String)>;
type Durations = Family<Labels, Histogram, fn() -> Histogram>;

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(key, value)| (key, value.to_owned())).collect()
}

fn upgrade_type(object: &Upgrade) -> &'static str {
    TYPES[usize::from(matches!(object, Upgrade::Kubernetes(_)))]
}

fn result(succeeded: bool) -> &'static str {
    if succeeded { "success" } else { "failure" }
}

pub(crate) struct Metrics {
    pub(crate) clusters: clusters::Clusters,
    /// Made anew in each turn, so that no series outlives its object.
    gauges: Mutex<Registry>,
    totals: Registry,
    runs: Family<Labels, Counter>,
    overdue_checks: Family<Labels, Counter>,
    hooks: Family<Labels, Counter>,
    talos_runs: Durations,
    kubernetes_runs: Durations,
    checks: Durations,
    nodes: Durations,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut totals = Registry::with_prefix(PREFIX);
        let [runs, overdue_checks, hooks] = [
            ("upgrades_completed", "Runs that have ended"),
            ("health_check_failures", "Times that a health check did not pass within its timeout"),
            ("hook_executions", "Hooks that have ended"),
        ]
        .map(|(name, help)| {
            let family = Family::<Labels, Counter>::default();
            totals.register(name, help, family.clone());
            family
        });
        let [talos_runs, kubernetes_runs, checks, nodes] = [
            ("talos_upgrade_duration_seconds", "How long runs of a TalosUpgrade took"),
            ("kubernetes_upgrade_duration_seconds", "How long runs of a KubernetesUpgrade took"),
            ("health_check_duration_seconds", "How long the health checks took to pass"),
            ("upgrade_job_duration_seconds", "How long a node's upgrade took"),
        ]
        .map(|(name, help)| {
            let family = Durations::new_with_constructor(|| Histogram::new(exponential_buckets(1.0, 2.0, 15)));
            totals.register(name, help, family.clone());
            family
        });
        // An alert on the increase would miss the first failure of a series that began at 1.
        for (kind, succeeded) in TYPES.into_iter().flat_map(|kind| [(kind, true), (kind, false)]) {
            runs.get_or_create(&labels([("upgrade_type", kind), ("result", result(succeeded))])).inc_by(0);
        }
        let gauges = Mutex::new(upgrades::gauges(&[], &[]));
        Self {
            clusters: Default::default(),
            gauges,
            totals,
            runs,
            overdue_checks,
            hooks,
            talos_runs,
            kubernetes_runs,
            checks,
            nodes,
        }
    }
}

impl Metrics {
    pub(crate) fn update(&self, Pass { decisions, nodes, .. }: &Pass) {
        for decision in decisions {
            decision.facts.iter().for_each(|fact| self.count(&decision.object, fact));
        }
        *self.gauges.lock().unwrap_or_else(PoisonError::into_inner) = upgrades::gauges(decisions, nodes);
    }

    /// For an operator that no longer leads, and so no longer knows.
    pub(crate) fn forget_upgrades(&self) {
        *self.gauges.lock().unwrap_or_else(PoisonError::into_inner) = upgrades::gauges(&[], &[]);
    }

    fn count(&self, object: &Upgrade, fact: &Fact) {
        let (kind, name) = (("upgrade_type", upgrade_type(object)), ("upgrade_name", object.name()));
        let add = |family: &Family<Labels, Counter>, labels: Labels| {
            family.get_or_create(&labels).inc();
        };
        let time = |family: &Durations, labels: Labels, took: &SignedDuration| {
            family.get_or_create(&labels).observe(took.as_secs_f64());
        };
        match fact {
            Fact::RunEnded { succeeded, took } => {
                add(&self.runs, labels([kind, ("result", result(*succeeded))]));
                let family = if matches!(object, Upgrade::Talos(_)) { &self.talos_runs } else { &self.kubernetes_runs };
                let phase = if *succeeded { "Completed" } else { "Failed" };
                time(family, labels([("name", object.name()), ("phase", phase)]), took);
            }
            Fact::NodeEnded { node, succeeded, took } => {
                time(&self.nodes, labels([kind, name, ("node_name", node), ("result", result(*succeeded))]), took);
            }
            Fact::NodeStarted { .. } => {}
            Fact::ChecksPassed(took) => time(&self.checks, labels([kind, name]), took),
            Fact::CheckOverdue(index) => {
                add(&self.overdue_checks, labels([kind, name, ("check_index", &index.to_string())]));
            }
            Fact::HookEnded { phase, name: hook, succeeded } => {
                let ended = labels([name, ("hook_phase", phase), ("hook_name", hook), ("result", result(*succeeded))]);
                add(&self.hooks, ended);
            }
        }
    }

    pub(crate) fn encode(&self) -> String {
        let (mut text, gauges) = (String::new(), self.gauges.lock().unwrap_or_else(PoisonError::into_inner));
        // Writing to a String cannot fail.
        let _ = encode_registry(&mut text, &gauges)
            .and_then(|()| encode_registry(&mut text, &self.totals))
            .and_then(|()| encode_registry(&mut text, &self.clusters.registry()))
            .and_then(|()| encode_eof(&mut text));
        text
    }
}
