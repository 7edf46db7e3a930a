//! The metrics of clusters and their backups, which restate their statuses.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ichor_api::ResourceExt;
use ichor_api::backup::BackupStatus;
use ichor_api::cluster::ClusterStatus;
use ichor_api::condition::{ConditionType, Truth};
use ichor_plan::Inputs;
use prometheus_client::registry::Registry;

use super::gauges::{Gauges, Metric};
use crate::cluster::ClusterKey;

const CA_EXPIRY: Metric = ("ca_expiry_timestamp_seconds", "When a CA expires");
const LAST_SUCCESS: Metric =
    ("backup_last_success_timestamp_seconds", "When the last backup that was stored whole began");
const SIZE: Metric = ("backup_size_bytes", "The size of the last backup that was stored whole");
const STALE: Metric = ("backup_stale", "Whether a backup is more than an hour overdue");
const FAILING: Metric = ("backup_failing", "Whether the last attempt failed, or none can be made");

struct Statuses {
    cluster: ClusterStatus,
    backups: Vec<(String, BackupStatus)>,
}

#[derive(Default)]
pub(crate) struct Clusters(Mutex<BTreeMap<ClusterKey, Statuses>>);

impl Clusters {
    fn all(&self) -> MutexGuard<'_, BTreeMap<ClusterKey, Statuses>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn update(&self, key: &ClusterKey, inputs: &Inputs) {
        let backups = inputs.backups.iter().map(|it| (it.name_any(), it.status.clone().unwrap_or_default())).collect();
        self.all()
            .insert(key.clone(), Statuses { cluster: inputs.cluster.status.clone().unwrap_or_default(), backups });
    }

    pub(crate) fn forget(&self, key: &ClusterKey) {
        self.all().remove(key);
    }

    pub(super) fn registry(&self) -> Registry {
        let mut gauges = Gauges::default();
        for (key, statuses) in self.all().iter() {
            let (namespace, cluster) = (("namespace", &*key.namespace), ("cluster", &*key.name));
            for (ca, expiry) in &statuses.cluster.ca_expiry {
                gauges.add(CA_EXPIRY, [namespace, cluster, ("ca", ca)], expiry.as_second());
            }
            for (name, status) in &statuses.backups {
                let labels = [namespace, cluster, ("backup", name)];
                let holds = |r#type| status.conditions.get(r#type).is_some_and(|it| it.status == Truth::True);
                gauges.add(STALE, labels, holds(ConditionType::Stale));
                gauges.add(FAILING, labels, holds(ConditionType::Stalled));
                if let Some(success) = &status.last_success {
                    gauges.add(LAST_SUCCESS, labels, success.started_at.as_second());
                    gauges.add(SIZE, labels, success.size);
                }
            }
        }
        gauges.into_registry("ichor")
    }
}
