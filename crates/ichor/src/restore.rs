//! `ichor restore`

mod prepare;
mod state;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use ichor_api::ResourceExt;
use ichor_api::condition::ConditionType;
use ichor_engine::backup::{self, BackupError, Snapshot, Verified};
use ichor_engine::restore::Restorer;
use ichor_plan::Inputs;
use ichor_plan::restore::{Etcd, Step};
use jiff::{SignedDuration, Timestamp};
use talos_config::SecretsBundle;
use tokio::time::sleep;

use self::prepare::{Prepared, Request};
use self::state::{Record, State};
use crate::backup::place::Store;
use crate::deadline::Deadline;
use crate::keys::read_bundle;
use crate::local_loop::LocalLoop;
use crate::operation::follow::PACE;
use crate::output::{self, some_of};
use crate::progress::Progress;
use crate::prompt;

const NO_SAFETY_COPY: &str = "no machine was changed, since etcd's present data could not be saved; \
                              run the command again, with --no-safety-copy to go without";
const RESUME: &str = "; run the command again to resume";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A backup or a plain snapshot, as a path or as an s3://, gs://, az:// or file:// URL. Of a folder, the cluster's
    /// newest backup is taken.
    #[arg(long, value_name = "PLACE")]
    from: Option<String>,
    /// With no backup, take the database of this surviving control plane.
    #[arg(long, value_name = "ADDR", conflicts_with = "from")]
    from_member: Option<String>,
    /// The cluster's objects, to configure blank machines by in place of those in the backup. A snapshot among these files stands for --from.
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1..)]
    paths: Vec<PathBuf>,
    /// The secrets bundle.
    #[arg(long, value_name = "FILE")]
    secrets: PathBuf,
    /// A control plane. Name each one that the cluster is to have. NAME is the TalosMachine that a blank one becomes
    /// [default: the one that had its hardware, or else its address].
    #[arg(long, value_name = "[NAME=]ADDR", required = true, value_delimiter = ',')]
    node: Vec<String>,
    /// Install Talos on those that are blank.
    #[arg(long)]
    recover_cluster: bool,
    /// The cluster's name, which is otherwise asked for.
    #[arg(long, value_name = "CLUSTER")]
    confirm: Option<String>,
    /// Where progress and an encrypted copy of the snapshot are kept [default: .ichor beside the bundle].
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Do not save etcd's present data first. The restore then cannot be undone.
    #[arg(long)]
    no_safety_copy: bool,
    /// Begin a new restore, whatever an earlier run did.
    #[arg(long)]
    start_over: bool,
    /// How long to wait for the machines [default: no limit].
    #[arg(long, value_name = "DURATION")]
    timeout: Option<SignedDuration>,
    #[command(flatten)]
    store: Store,
}

pub(crate) async fn run(args: &Args, namespace: &str) -> Result<()> {
    let (request, bundle) = (Request::new(args)?, read_bundle(&args.secrets)?);
    let state = State::lock(args, &bundle)?;
    let earlier = state.load()?.filter(|_| !args.start_over);
    let Prepared { mut record, verified, recovery } = match earlier {
        Some(record) if record.request == request && record.progress.is_done() => {
            return repeat_ending(&state, &record, &bundle).await;
        }
        Some(record) if record.request == request => prepare::again(args, namespace, &bundle, &state, record).await?,
        Some(record) if !record.progress.is_done() => {
            bail!(
                "a restore from {} is unfinished; repeat the command that began it, or add --start-over",
                record.source
            )
        }
        _ => prepare::anew(args, namespace, &bundle, &state, request).await.context("no machine was changed")?,
    };
    let agreed = prompt::confirm_cluster(&record.cluster, args.confirm.as_deref());
    if agreed.is_err() && state.load()?.is_none_or(|saved| saved.began_at != record.began_at) {
        state.discard_snapshot(record.began_at);
    }
    agreed?;
    state.save(&record)?;

    let Verified { keys, .. } = &verified;
    if *keys != bundle {
        record.note(format!(
            "The backup holds newer keys than {}. Keep them: {}",
            args.secrets.display(),
            state.save_bundle(keys)?.display()
        ));
    }
    let work = async |progress: &Progress| {
        if !record.has_sought_safety_copy {
            if !args.no_safety_copy {
                keep_present_data(&state, &mut record, keys, progress).await.context(NO_SAFETY_COPY)?;
            }
            record.has_sought_safety_copy = true;
            state.save(&record)?;
        }
        if let Some(inputs) = recovery {
            provision(inputs, &state, &mut record, progress).await?;
        }
        restore(&state, &mut record, keys, progress).await
    };
    Deadline::after(args.timeout).watch(RESUME, work).await?;
    say_ending(&state, &record)
}

/// The wrong backup may have been chosen. A cluster that is broken enough gives no snapshot, and needs none.
async fn keep_present_data(
    state: &State,
    record: &mut Record,
    keys: &SecretsBundle,
    progress: &Progress,
) -> Result<()> {
    let (path, members) = (
        state.safety_copy(record.began_at),
        record.progress.members.keys().map(|it| (it.clone(), it.clone())).collect(),
    );
    if !path.exists() {
        let snapshot = match Snapshot::of_healthiest(keys, &members).await {
            Err(BackupError::NoSource(_)) => {
                progress.warn("no member of etcd is healthy, so its present data is not saved");
                return Ok(());
            }
            other => other?,
        };
        progress.report("saving etcd's present data");
        backup::write_file(&path, snapshot.seal(keys, &[])?).await?;
    }
    record.note(format!("What etcd held before is in {}.", path.display()));
    Ok(())
}

async fn provision(inputs: Inputs, state: &State, record: &mut Record, progress: &Progress) -> Result<()> {
    let mut local = LocalLoop::new(inputs, &state.provisioning(record.began_at), "restore".into())?;
    loop {
        let machines = local.turn(progress).await?.inputs.machines;
        let mut waiting = Vec::new();
        for (name, status) in machines.iter().map(|it| (it.name_any(), it.status.clone().unwrap_or_default())) {
            if status.applied.is_none() {
                let stall = status.conditions.get(ConditionType::Stalled);
                stall.map_or(Ok(()), |stall| {
                    Err(anyhow::anyhow!("{name}: {}{RESUME}, or with --start-over", stall.message))
                })?;
                waiting.push(name);
            }
        }
        if waiting.is_empty() {
            record.provisioned = machines;
            return state.save(record);
        }
        progress.report(&format!("installing Talos on {}", some_of(&waiting)));
    }
}

async fn restore(state: &State, record: &mut Record, keys: &SecretsBundle, progress: &Progress) -> Result<()> {
    let (members, newcomers, backup) =
        (record.progress.members.clone(), record.provisioned.clone(), state.snapshot(record.began_at));
    let restorer = Restorer { keys, members: &members, backup: &backup, newcomers: &newcomers };
    loop {
        let before = record.progress.clone();
        let step = record.progress.next(&restorer.views().await, Timestamp::now());
        if record.progress != before {
            state.save(record)?;
        }
        progress.report(&match &step {
            Step::Done => return Ok(()),
            Step::Fail(why) => bail!("{why}; run the command again to try anew"),
            Step::Wait(what) => what.clone(),
            Step::Wipe(due) => {
                format!("wiping {}", some_of(&Vec::from_iter(due.iter().map(|(address, _)| address.clone()))))
            }
            Step::Upload(address, _) => format!("sending the snapshot to {address}"),
            Step::Bootstrap(address, _) => format!("starting etcd from the snapshot on {address}"),
            Step::Hold(_) => "waiting for the Kubernetes API, to hold the operator back".into(),
            Step::RefreshWorkers => "restarting the workers' kubelets and network pods".into(),
        });
        let mut notes = Vec::new();
        let outcome = restorer.perform(&step, &mut record.progress, &mut notes).await;
        notes.into_iter().for_each(|note| record.note(note));
        match outcome {
            Ok(()) if matches!(step, Step::Wait(_)) => sleep(PACE * 2).await,
            Ok(()) => state.save(record)?,
            Err(why) => {
                state.save(record)?;
                progress.warn(&why);
                sleep(PACE * 8).await;
            }
        }
    }
}

/// The same command may be the last run of one restore, or the answer to another disaster.
async fn repeat_ending(state: &State, record: &Record, bundle: &SecretsBundle) -> Result<()> {
    let keys = &state.saved_bundle()?.filter(|saved| saved.succeeds(bundle)).unwrap_or(bundle.clone());
    let restorer =
        Restorer { keys, members: &record.progress.members, backup: &state.snapshot(record.began_at), newcomers: &[] };
    let is_well =
        restorer.views().await.values().all(|view| view.as_ref().is_ok_and(|view| view.etcd == Etcd::Healthy));
    let done =
        format!("this restore was begun at {:.0} and is over; to restore again, add --start-over", record.began_at);
    ensure!(is_well, done);
    output::note(&format!("warning: nothing was changed: {done}"));
    say_ending(state, record)
}

fn say_ending(state: &State, record: &Record) -> Result<()> {
    output::say(&format!("Cluster {} is restored from {}.", record.cluster, record.source))?;
    output::say(&format!("A copy of that is in {}.", state.snapshot(record.began_at).display()))?;
    record.notes.iter().try_for_each(|note| output::say(note))
}
