//! `ichor apply --direct`, and the look at live machines that it shares with `ichor plan`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ichor_api::condition::ConditionType;
use ichor_api::machine::ApprovalState;
use ichor_api::{APPROVE, ResourceExt, TalosMachine};
use ichor_engine::files;
use ichor_plan::{Inputs, Preview, Verdict};
use jiff::Timestamp;

use super::apply::Args;
use super::plan;
use super::source::{Files, Source, counted};
use crate::local_loop::LocalLoop;
use crate::output;
use crate::progress::Progress;

/// A cluster's objects, and the folder that stands in for their statuses.
pub(super) struct Workspace {
    inputs: Inputs,
    folder: PathBuf,
}

impl Workspace {
    pub(super) fn new(files: &Files, state_dir: Option<&Path>, inputs: Inputs) -> Self {
        let beside_bundle = files.secrets.as_ref().map_or(".ichor".into(), |bundle| bundle.with_file_name(".ichor"));
        Self { inputs, folder: state_dir.map_or(beside_bundle, Path::to_owned) }
    }

    fn path(&self, ending: &str) -> PathBuf {
        let cluster = &self.inputs.cluster;
        self.folder.join(format!("{}_{}.{ending}", cluster.namespace().unwrap_or_default(), cluster.name_any()))
    }

    pub(super) async fn preview(&self, source: &Source) -> Result<Vec<Preview>> {
        // Errors are shown in their files before anything is dialled.
        source.render(&self.inputs)?;
        let (inputs, observed) = LocalLoop::new(self.inputs.clone(), &self.path("json"), String::new())?.look().await?;
        Ok(ichor_plan::preview(&inputs, &observed, Timestamp::now())?.previews)
    }

    pub(super) async fn apply(mut self, source: &Source, args: &Args) -> Result<()> {
        let (_lock, holder) = self.lock()?;
        let previews = self.preview(source).await?;
        let approvals = approvals(&previews, &args.release)?;
        let has_work =
            |preview: &Preview| matches!(preview.verdict, Verdict::Install { .. } | Verdict::Change { held: None, .. });
        if previews.iter().any(has_work) {
            args.consent.ask(&plan::text(&previews))?;
        }

        for machine in &mut self.inputs.machines {
            let plan = approvals.get(&machine.name_any()).cloned();
            machine.annotations_mut().extend(plan.map(|plan| (APPROVE.to_owned(), plan)));
        }
        // What was not in the plan was not agreed to: a machine that turns up, or turns blank, is left for the next run.
        let idle = previews.iter().filter(|preview| !has_work(preview));
        self.inputs.untouchable = idle.flat_map(|preview| preview.machines.clone()).collect();

        let progress = Progress::start();
        let local = LocalLoop::new(self.inputs.clone(), &self.path("json"), holder)?;
        let ended = tokio::time::timeout(args.timeout.unsigned_abs(), until_at_rest(local, &progress)).await;
        let waiting_for = progress.stop();
        let gave_up = |_| anyhow!("gave up after {:#} ({waiting_for}); run the command again to resume", args.timeout);
        conclude(&ended.map_err(gave_up)??)
    }

    /// Keeps a second run out of the folder, and returns the folder's name in the cluster lock. That name outlives a
    /// run, so that one which was killed does not lock out its successor.
    fn lock(&self) -> Result<(File, String)> {
        let writing = || format!("writing to {}", self.folder.display());
        fs::create_dir_all(&self.folder).with_context(writing)?;
        let lock = File::create(self.path("lock")).with_context(writing)?;
        lock.try_lock().with_context(|| format!("another `ichor apply` is using {}", self.folder.display()))?;

        let path = self.path("holder");
        if !path.exists() {
            files::write(&path, &format!("direct/{}-{}", Timestamp::now().as_microsecond(), std::process::id()))?;
        }
        Ok((lock, files::read(&path)?.unwrap_or_default()))
    }
}

/// Agreeing to the plan approves it, except where it would undo what somebody else did: those take `--release`.
fn approvals(previews: &[Preview], released: &[String]) -> Result<BTreeMap<String, String>> {
    if let Some(name) = released.iter().find(|name| !previews.iter().any(|it| it.machines.contains(name))) {
        bail!("--release {name}: the files hold no such approved machine");
    }
    let approved = previews.iter().flat_map(|preview| {
        let caution = matches!(
            preview.verdict,
            Verdict::Install { caution: Some(_), .. } | Verdict::Change { caution: Some(_), .. }
        );
        preview.plans.clone().into_iter().filter(move |(name, _)| !caution || released.contains(name))
    });
    Ok(approved.collect())
}

async fn until_at_rest(mut local: LocalLoop, progress: &Progress) -> Result<Vec<TalosMachine>> {
    let mut reported = BTreeMap::new();
    loop {
        let pass = local.turn(progress).await?;
        for machine in &pass.inputs.machines {
            let Some(status) = &machine.status else { continue };
            let working = status.conditions.get(ConditionType::Reconciling).map(|it| it.message.clone());
            if reported.insert(machine.name_any(), working.clone()).flatten() != working {
                working.iter().for_each(|message| progress.report(&format!("{}: {message}", machine.name_any())));
            }
        }
        if pass.is_at_rest {
            return Ok(pass.inputs.machines);
        }
    }
}

fn conclude(machines: &[TalosMachine]) -> Result<()> {
    let approved: Vec<_> = machines.iter().filter(|it| it.spec.approval_state == ApprovalState::Approved).collect();
    let trouble = |machine: &&TalosMachine| {
        let name = machine.name_any();
        let ready = machine.status.as_ref()?.conditions.get(ConditionType::Ready)?;
        let message = ready.message.replace("ichor machine release ", "ichor apply --direct --release ");
        (!["Ready", "CNIMissing"].contains(&&*ready.reason)).then(|| format!("\n  {name}: {message}"))
    };
    let troubles: Vec<_> = approved.iter().filter_map(trouble).collect();
    ensure!(troubles.is_empty(), "not as wanted:{}", troubles.concat());
    output::say(&format!("The wanted config runs on {}.", counted(approved.len(), "machine")))
}
