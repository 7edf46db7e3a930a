//! A task for each backup that the planner wants under way.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ichor_plan::backup::{FileName, Job, JobId, Stored};
use jiff::Timestamp;
use talos_config::SecretsBundle;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::{BackupError, Bucket, Snapshot};
use crate::{Access, describe};

struct Running {
    result: Arc<OnceLock<Result<Stored, String>>>,
    _task: AbortOnDropHandle<()>,
}

/// Dropping this ends the backups, of which nothing then appears in their stores.
#[derive(Default)]
pub(crate) struct Jobs(BTreeMap<JobId, Running>);

impl Jobs {
    pub(crate) fn want(&mut self, access: &Access, jobs: Vec<Job>, changed: &Arc<Notify>) {
        self.0.retain(|id, _| jobs.iter().any(|job| job.id == *id));
        let Access::Bundle(bundle) = access else { return };
        for job in jobs {
            self.0.entry(job.id.clone()).or_insert_with(|| {
                let result = Arc::new(OnceLock::new());
                let (bundle, changed, slot) = (bundle.clone(), changed.clone(), result.clone());
                let task = tokio::spawn(async move {
                    let stored = take(job, &bundle).await.map_err(|error| describe(&error));
                    slot.get_or_init(|| stored);
                    changed.notify_one();
                });
                Running { result, _task: AbortOnDropHandle::new(task) }
            });
        }
    }

    pub(crate) fn results(&self) -> BTreeMap<JobId, Result<Stored, String>> {
        self.0.iter().filter_map(|(id, running)| Some((id.clone(), running.result.get()?.clone()))).collect()
    }
}

async fn take(
    Job { id: (backup, _), spec, credentials, members, objects, pruning }: Job,
    bundle: &SecretsBundle,
) -> Result<Stored, BackupError> {
    let bucket = Bucket::open(&spec.destination, credentials.as_ref())?;
    let mut snapshot = Snapshot::of_healthiest(bundle, &members).await?;
    snapshot.manifest.objects = Some(objects);
    let machine = snapshot.manifest.member.clone().unwrap_or_default();
    let now = Timestamp::now();
    let name = FileName::new(&spec.cluster_ref.name, &backup, bundle, now);
    let rest_of_second = Duration::from_secs(1) - Duration::from_nanos(now.subsec_nanosecond().unsigned_abs().into());
    let next_second = tokio::time::sleep(rest_of_second);
    let size = bucket.put(&name, snapshot.seal(bundle, &spec.recipients)?).await?;

    let prune = async {
        let found = if pruning.is_wanted() { bucket.list().await? } else { vec![] };
        for expired in pruning.expired(&name, found.iter().map(|entry| &entry.name)) {
            bucket.delete(expired).await?;
        }
        Ok::<_, BackupError>(())
    };
    let pruning_error = prune.await.err().map(|error| describe(&error));
    // Names count whole seconds, so a backup that followed within this one would replace the file.
    next_second.await;
    Ok(Stored { url: bucket.url_of(&name), size, machine, pruning_error })
}
