//! `ichor apply --direct`

mod request;

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use ichor_api::condition::ConditionType;
use ichor_api::machine::ApprovalState;
use ichor_api::operation::{OperationPlan, Phase};
use ichor_api::{APPROVE, Reported, ResourceExt, TalosMachine, TalosOperation};
use ichor_engine::actions::Word;
use ichor_plan::{Foreseen, Inputs, Outlook, Preview, Verdict};
use jiff::{SignedDuration, Timestamp};

use super::apply::Args;
use super::source::Source;
use super::{Workspace, plan};
use crate::deadline::Deadline;
use crate::local_loop::LocalLoop;
use crate::operation::show;
use crate::output::{self, counted};
use crate::progress::Progress;
use crate::prompt::Consent;

/// An operation has limits of its own for each step, and may wait days for a window.
const TIMEOUT_WITHOUT_OPERATIONS: SignedDuration = SignedDuration::from_hours(1);

const RESUME: &str = "; run the command again to resume";
const RESUME_OR_ABORT: &str = "; run the command again to resume, or with --abort to lift the cordons";

impl Workspace {
    pub(super) async fn apply(mut self, source: &Source, args: &Args) -> Result<()> {
        let lock = self.lock()?;
        let outlook = self.preview(source).await?;
        let mut expected = self.agree(&outlook, args)?;
        let (limit, advice) = match expected.is_empty() {
            true => (args.timeout.or(Some(TIMEOUT_WITHOUT_OPERATIONS)), RESUME),
            false => (args.timeout, RESUME_OR_ABORT),
        };
        let (deadline, mut local) = (Deadline::after(limit), self.start(&lock)?);
        local.retry_operations()?;
        loop {
            let left = deadline.watch(advice, async |progress| until_at_rest(&mut local, progress).await).await?;
            // An upgrade changes the configs that a rollout was planned on, so that is planned anew, once.
            let is_expected = |operation: &&TalosOperation| {
                let is_of_its_type = |foreseen: &&Foreseen| foreseen.r#type == operation.spec.r#type;
                operation.readiness().0 == "ApprovalRequired" && expected.iter().any(is_of_its_type)
            };
            let has_failed = left.operations.iter().any(TalosOperation::has_halted);
            let next = left.operations.iter().find(is_expected).filter(|_| !has_failed);
            let Some((operation, plan)) = next.and_then(|it| Some((it, it.plan()?))) else {
                return conclude(&left);
            };

            let proposal = show::proposal(&operation.name_any(), operation.spec.r#type, plan);
            check_cautions(plan, &proposal, args)?;
            args.consent.ask_until_interrupted(format!("The rest has been planned anew.\n{proposal}")).await?;
            expected.retain(|foreseen| foreseen.r#type != operation.spec.r#type);
            self.inputs.agreed.get_or_insert_default().insert(plan.hash.clone());
            local = self.start(&lock)?;
        }
    }

    /// Asks, and writes into the inputs what was agreed to. Returns the operations among that.
    fn agree<'a>(&mut self, outlook: &'a Outlook, args: &Args) -> Result<Vec<&'a Foreseen>> {
        let (approvals, text) = (approvals(&outlook.previews, &args.release)?, plan::text(outlook));
        let planned: Vec<_> = outlook.operations.iter().filter_map(|it| Some((it, it.plan.as_ref()?))).collect();
        for (_, plan) in planned.iter().filter(|(operation, _)| operation.phase == Phase::Pending) {
            check_cautions(plan, &text, args)?;
        }
        let has_work =
            |preview: &Preview| matches!(preview.verdict, Verdict::Install { .. } | Verdict::Change { held: None, .. });
        if outlook.previews.iter().any(has_work) || !planned.is_empty() {
            args.consent.ask(&text)?;
        }

        for machine in &mut self.inputs.machines {
            let plan = approvals.get(&machine.name_any()).cloned();
            machine.annotations_mut().extend(plan.map(|plan| (APPROVE.to_owned(), plan)));
        }
        // What was not in the plan was not agreed to: a machine that turns up, or turns blank, is left for the next run.
        let idle = outlook.previews.iter().filter(|preview| !has_work(preview));
        self.inputs.untouchable = idle.flat_map(|preview| preview.machines.clone()).collect();
        self.inputs.agreed = Some(planned.iter().map(|(_, plan)| plan.hash.clone()).collect());
        Ok(planned.into_iter().map(|(operation, _)| operation).collect())
    }

    /// Calls off the operations that earlier runs have begun, and starts nothing.
    pub(crate) async fn abort(mut self, consent: Consent, deadline: Deadline) -> Result<()> {
        let lock = self.lock()?;
        let is_begun = |operation: &TalosOperation| !operation.phase().is_over() && operation.phase() != Phase::Pending;
        let (inputs, _) = self.look().await?;
        let names: Vec<_> = inputs.operations.iter().filter(|it| is_begun(it)).map(ResourceExt::name_any).collect();
        ensure!(!names.is_empty(), "no operation has been begun and left unfinished from here");
        let list = names.join(", ");
        consent.ask(&format!("{list} will be called off. The machines that were changed stay as they are."))?;

        self.leave_configs_alone();
        let mut local = self.start(&lock)?;
        local.edit_operations(|all| {
            all.values_mut().filter(|it| is_begun(it)).for_each(|it| Word::Abort.write_on(it, Timestamp::now()));
        })?;
        let is_done = |inputs: &Inputs| !inputs.operations.iter().any(is_begun);
        let wait = async |progress: &Progress| until(&mut local, progress, |inputs, _| is_done(inputs)).await;
        deadline.watch(RESUME, wait).await?;
        output::say(&format!("Aborted {list}."))
    }

    fn leave_configs_alone(&mut self) {
        self.inputs.untouchable = self.inputs.machines.iter().map(ResourceExt::name_any).collect();
    }
}

/// `--yes` says that nobody reads the plan, so one with cautions must be named.
fn check_cautions(plan: &OperationPlan, shown: &str, args: &Args) -> Result<()> {
    if args.consent.yes && !plan.cautions.is_empty() && !args.approve.contains(&plan.hash) {
        output::note(shown);
        bail!("--yes is not enough, since {}; to go ahead, add --approve {}", plan.cautions.join(", and "), plan.hash);
    }
    Ok(())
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

async fn until_at_rest(local: &mut LocalLoop, progress: &Progress) -> Result<Inputs> {
    until(local, progress, |_, is_at_rest| is_at_rest).await
}

/// Takes turns, and shows the operation that runs or else what each machine waits for.
async fn until(local: &mut LocalLoop, progress: &Progress, is_done: impl Fn(&Inputs, bool) -> bool) -> Result<Inputs> {
    let mut reported = BTreeMap::new();
    loop {
        let pass = local.turn(progress).await?;
        if is_done(&pass.inputs, pass.is_at_rest) {
            return Ok(pass.inputs);
        }
        let running = pass.inputs.operations.iter().filter(|operation| operation.is_under_way());
        if let Some(operation) = running.min_by_key(|operation| operation.readiness().0 == "Queued") {
            show::report(progress, operation);
            continue;
        }
        progress.show_rows(vec![]);
        for machine in &pass.inputs.machines {
            let Some(status) = &machine.status else { continue };
            let working = status.conditions.get(ConditionType::Reconciling).map(|it| it.message.clone());
            if reported.insert(machine.name_any(), working.clone()).flatten() != working {
                working.iter().for_each(|message| progress.report(&format!("{}: {message}", machine.name_any())));
            }
        }
    }
}

fn conclude(Inputs { machines, operations, .. }: &Inputs) -> Result<()> {
    if let Some(failed) = operations.iter().find(|operation| operation.has_halted()) {
        bail!("{} failed: {}", failed.name_any(), without_operator(&failed.readiness().1, operations));
    }
    let approved: Vec<_> = machines.iter().filter(|it| it.spec.approval_state == ApprovalState::Approved).collect();
    let trouble = |machine: &&TalosMachine| {
        let ready = machine.status.as_ref()?.conditions.get(ConditionType::Ready)?;
        let (name, message) = (machine.name_any(), without_operator(&ready.message, operations));
        (!["Ready", "CNIMissing"].contains(&&*ready.reason)).then(|| format!("\n  {name}: {message}"))
    };
    let troubles: Vec<_> = approved.iter().filter_map(trouble).collect();
    ensure!(troubles.is_empty(), "not as wanted:{}", troubles.concat());
    output::say(&format!("The wanted config runs on {}.", counted(approved.len(), "machine")))
}

/// A message with the commands that need an operator replaced by those that do the same here.
fn without_operator(message: &str, operations: &[TalosOperation]) -> String {
    let mut message = message.replace("ichor machine release ", "ichor apply --direct --release ");
    for name in operations.iter().filter(|it| !it.phase().is_over()).map(ResourceExt::name_any) {
        let retry = "run the command again, with --abort to give up";
        message = message.replace(&format!("ichor operation resume|abort {name}"), retry);
        message = message.replace(&format!("ichor operation approve {name}"), "run ichor apply --direct again");
    }
    message
}
