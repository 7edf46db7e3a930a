//! The operator's loop, run in this process on objects that are in no Kubernetes API.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use ichor_api::TalosOperation;
use ichor_engine::actions::Word;
use ichor_engine::files::FileStore;
use ichor_engine::kubernetes::KubeCluster;
use ichor_engine::talos::TalosMachines;
use ichor_engine::{Pass, Reconciler};
use ichor_plan::{Inputs, Observed};
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::progress::Progress;

pub(crate) struct LocalLoop {
    reconciler: Reconciler<FileStore, TalosMachines, KubeCluster>,
    changed: Arc<Notify>,
    /// How long the last turn asked to be left alone.
    recheck: Duration,
}

impl LocalLoop {
    /// Progress is kept in the file `progress`, and `holder` is our name in the cluster lock.
    pub(crate) fn new(inputs: Inputs, progress: &Path, holder: String) -> Result<Self> {
        let changed = Arc::new(Notify::new());
        let (store, machines) = (FileStore::open(inputs, progress)?, TalosMachines::new(changed.clone()));
        let managed = KubeCluster::new(holder, changed.clone(), None);
        let reconciler = Reconciler::new(store, machines, managed, ichor_engine::SystemClock);
        Ok(Self { reconciler, changed, recheck: Duration::ZERO })
    }

    /// Adds, annotates or removes the recorded operations.
    pub(crate) fn edit_operations(&self, edit: impl FnOnce(&mut BTreeMap<String, TalosOperation>)) -> Result<()> {
        Ok(self.reconciler.store().edit_operations(edit)?)
    }

    /// Has the operations that failed in an earlier run tried again.
    pub(crate) fn retry_operations(&self) -> Result<()> {
        self.edit_operations(|all| all.values_mut().for_each(|it| Word::Resume.write_on(it, Timestamp::now())))
    }

    /// The objects with their recorded progress, and what every machine shows. Nothing is recorded or changed.
    pub(crate) async fn look(&mut self) -> Result<(Inputs, Observed)> {
        loop {
            match self.reconciler.look().await? {
                Some(seen) => return Ok(seen),
                None => self.changed.notified().await,
            }
        }
    }

    /// Takes turns until one has seen every machine. Before that, a status may be what an earlier run left.
    pub(crate) async fn turn(&mut self, progress: &Progress) -> Result<Pass> {
        loop {
            let _changed_or_due = timeout(self.recheck, self.changed.notified()).await;
            let pass = match self.reconciler.pass().await {
                Err(error) if error.is_passing() => {
                    progress.warn(&ichor_engine::describe(&error));
                    self.recheck = Duration::from_secs(2);
                    continue;
                }
                result => result?.context("the cluster's objects are gone")?,
            };
            self.recheck = pass.recheck;
            // A stall is the caller's to report.
            let warnings = pass.events.iter().filter(|event| event.is_warning && !event.is_state);
            warnings.for_each(|event| progress.warn(&format!("{}: {}", event.object.name(), event.note)));
            if pass.saw_all {
                return Ok(pass);
            }
        }
    }
}
