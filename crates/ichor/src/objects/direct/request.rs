//! An operation that a person asks for, from files, with no operator.

use anyhow::{Context, Result, anyhow, bail};
use ichor_api::operation::{Gate, OperationSpec, Phase};
use ichor_api::{Reported, ResourceExt, TalosOperation};
use ichor_engine::actions::{self, Word};
use ichor_plan::{Foreseen, Inputs};
use jiff::Timestamp;

use super::{RESUME_OR_ABORT, until, without_operator};
use crate::objects::Workspace;
use crate::operation::Launch;
use crate::operation::follow::is_stalled;
use crate::operation::request::NotBegun;
use crate::operation::show;
use crate::output;
use crate::progress::Progress;

impl Workspace {
    /// Carries out one operation, or takes up the same one where an earlier run left it. No render is sent.
    pub(crate) async fn carry_out(mut self, spec: OperationSpec, launch: &Launch) -> Result<()> {
        let lock = self.lock()?;
        let (mut inputs, observed) = self.look().await?;
        let mut operation = take_up(&inputs, spec)?;
        let (name, r#type) = (operation.name_any(), operation.spec.r#type);

        let mut gates = launch.skip_gate.clone();
        if observed.kubernetes.is_none() {
            output::note("warning: the cluster's Kubernetes API does not answer, so no machine can be drained");
            gates.push(Gate::Drain);
        }
        operation.spec.skip_gates = actions::with_gates(&operation.spec.skip_gates, &gates);
        Word::Resume.write_on(&mut operation, Timestamp::now());

        inputs.operations = vec![operation.clone()];
        let outlook = ichor_plan::preview(&inputs, &observed, Timestamp::now())?;
        let foreseen = outlook.operations.into_iter().find(|foreseen| foreseen.name == name);
        let agree = || {
            let Foreseen { plan, held, .. } = foreseen.context("none of the cluster's machines can be read")?;
            let plan = plan.ok_or_else(|| anyhow!(held.unwrap_or_default()))?;
            launch
                .consent
                .ask(&(show::proposal(&name, r#type, &plan) + &show::skipping(&operation.spec.skip_gates)))?;
            Ok(plan)
        };
        let plan = agree().map_err(NotBegun)?;

        self.leave_configs_alone();
        self.inputs.agreed = Some([plan.hash].into());
        let mut local = self.start(&lock)?;
        local.edit_operations(|all| drop(all.insert(name.clone(), operation)))?;
        let ended = |inputs: &Inputs| {
            let is_ended = |it: &&TalosOperation| it.phase().is_over() || is_stalled(it);
            inputs.operations.iter().filter(is_ended).find(|it| it.name_any() == name).cloned()
        };
        let wait = async |progress: &Progress| until(&mut local, progress, |inputs, _| ended(inputs).is_some()).await;
        let left = launch.waiting.deadline().watch(RESUME_OR_ABORT, wait).await?;

        let operation = ended(&left).context("the operation is gone")?;
        if operation.phase().is_over() || operation.phase() == Phase::Pending {
            local.edit_operations(|all| drop(all.remove(&name)))?;
        }
        match (operation.phase(), operation.readiness()) {
            (Phase::Completed, _) => output::say(&format!("{name} is complete.")),
            (_, (reason, _)) if reason == "ApprovalRequired" => {
                bail!("a machine has rebooted since the plan was shown")
            }
            (_, (_, message)) => bail!("{name} did not complete: {}", without_operator(&message, &left.operations)),
        }
    }
}

/// The operation that an earlier run left unfinished for this very request, or else a new one.
fn take_up(inputs: &Inputs, spec: OperationSpec) -> Result<TalosOperation> {
    let is_same = |it: &&TalosOperation| OperationSpec { skip_gates: vec![], ..it.spec.clone() } == spec;
    if let Some(other) = inputs.operations.iter().find(|it| it.is_under_way() && !is_same(it)) {
        bail!("{} is unfinished; repeat the command that began it, or add --abort", other.name_any());
    }
    let earlier = inputs.operations.iter().filter(is_same).find(|it| !it.phase().is_over()).cloned();
    Ok(earlier.unwrap_or_else(|| actions::new_operation(spec, Timestamp::now())))
}
