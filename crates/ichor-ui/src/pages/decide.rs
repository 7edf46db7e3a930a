//! The questions about machines that take only a yes.

use axum::Form;
use axum::response::Response;
use ichor_api::machine::{ApprovalState, Impact, MachineSpec, PendingChange, RESET_ON_DELETE};
use ichor_api::{Reported, ResourceExt, TalosMachine};
use ichor_engine::actions;
use ichor_plan::{ClusterPlan, awaiting_approval, consent};
use maud::{Markup, html};

use super::machine::differences_now;
use crate::page::Page;
use crate::problem::Problem;
use crate::right::Right;
use crate::scope::{One, Scope, go_to};
use crate::widgets::form::{Answer, Question};
use crate::widgets::state::{self, Tone};
use crate::widgets::{diff, gist, note};
use crate::words::{fingerprint, sentence};

fn pending(machine: &TalosMachine) -> Result<&PendingChange, Problem> {
    let refusal = || format!("no change on {} awaits approval: {}", machine.name_any(), machine.readiness().1);
    awaiting_approval(machine).ok_or_else(|| Problem::Refused(refusal()))
}

fn stakes(machine: &TalosMachine) -> Markup {
    html! { @for stake in consent::at_stake(machine) { (note(Tone::Bad, sentence(&stake))) } }
}

pub(crate) async fn ask_to_release(One(scope, machine): One<TalosMachine>) -> Result<Page, Problem> {
    scope.require(Right::EDIT_MACHINES).await?;
    let (name, pending) = (machine.name_any(), pending(&machine)?);
    let certificate = machine.status.as_ref().and_then(|status| status.certificate.as_ref());
    let change = html! {
        p { (state::of_machine(&machine)) " " (gist(&machine.readiness().1)) }
        @match differences_now(&scope, &machine, &pending.plan).await {
            Some(differences) => (diff::deltas(&differences)),
            None => { (diff::paths(&pending.paths)) div { (state::of_impact(pending.impact)) } }
        }
        @if let Some(certificate) = certificate.filter(|_| pending.impact == Impact::Install) { p { "Its certificate is " code { (certificate) } } }
        (stakes(&machine))
    };
    let verb = if pending.impact == Impact::Install { "Install Talos on" } else { "Change" };
    let (title, back) = (format!("{verb} {name}"), scope.machine_url(&name, ""));
    Ok(Question { title: &title, to_type: Some(&name), shown: &pending.plan, button: "Apply", back: &back }
        .page(change))
}

pub(crate) async fn release(
    One(scope, machine): One<TalosMachine>,
    Form(answer): Form<Answer>,
) -> Result<Response, Problem> {
    answer.check(&machine.name_any(), &pending(&machine)?.plan)?;
    actions::approve_plan(&scope.desk(), &machine, &answer.shown).await?;
    go_to(&scope.machine_url(&machine.name_any(), ""))
}

fn cluster_plan<'a>(scope: &Scope, machines: &'a [TalosMachine]) -> Result<ClusterPlan<'a>, Problem> {
    let refusal = || Problem::Refused(format!("no change in cluster {} awaits approval", scope.name));
    ClusterPlan::of(&scope.cluster, machines).ok_or_else(refusal)
}

pub(crate) async fn ask_to_release_all(scope: Scope) -> Result<Page, Problem> {
    scope.require(Right::EDIT_CLUSTER).await?;
    let machines = scope.all::<TalosMachine>().await?;
    let plan = cluster_plan(&scope, &machines)?;
    let changes = html! {
        @for machine in &machines {
            @if let Some(pending) = plan.machines.get(&*machine.name_any()) {
                h2 { a href=(scope.machine_url(&machine.name_any(), "")) { (machine.name_any()) } " " (state::of_impact(pending.impact)) }
                (diff::paths(&pending.paths))
                (stakes(machine))
            }
        }
    };
    let (title, back) = ("Change these machines", scope.url(""));
    Ok(Question { title, to_type: Some(&scope.name), shown: &plan.hash, button: "Apply all", back: &back }
        .page(changes))
}

pub(crate) async fn release_all(scope: Scope, Form(answer): Form<Answer>) -> Result<Response, Problem> {
    answer.check(&scope.name, &cluster_plan(&scope, &scope.all().await?)?.hash)?;
    actions::approve_plan(&scope.desk(), &scope.cluster, &answer.shown).await?;
    go_to(&scope.url(""))
}

fn has_keys(machine: &TalosMachine) -> bool {
    machine.status.as_ref().is_some_and(|status| status.applied.is_some() || status.provisioning.is_some())
}

fn is_reset_on_delete(machine: &TalosMachine) -> bool {
    machine.annotations().get(RESET_ON_DELETE) == Some(&machine.name_any())
}

fn shown(machine: &TalosMachine) -> String {
    fingerprint(&(machine.uid(), has_keys(machine), is_reset_on_delete(machine)))
}

async fn ask_about(scope: &Scope, machine: &TalosMachine, verb: &str, consequences: Markup) -> Result<Page, Problem> {
    scope.require(Right::EDIT_MACHINES).await?;
    let name = machine.name_any();
    let (title, back) = (format!("{verb} {name}"), scope.machine_url(&name, ""));
    Ok(Question { title: &title, to_type: Some(&name), shown: &shown(machine), button: verb, back: &back }
        .page(consequences))
}

const KEEPS_KEYS: &str = "It stays in the cluster, and keeps its keys. To take it out and wipe it, reset it first.";

pub(crate) async fn ask_to_reject(One(scope, machine): One<TalosMachine>) -> Result<Page, Problem> {
    let consequences = html! {
        p { "Ichor will not dial this machine again, unless it is approved." }
        @if has_keys(&machine) { (note(Tone::Warn, KEEPS_KEYS)) }
    };
    ask_about(&scope, &machine, "Reject", consequences).await
}

pub(crate) async fn reject(
    One(scope, machine): One<TalosMachine>,
    Form(answer): Form<Answer>,
) -> Result<Response, Problem> {
    answer.check(&machine.name_any(), &shown(&machine))?;
    let spec = MachineSpec { approval_state: ApprovalState::Rejected, ..machine.spec.clone() };
    actions::set_spec(&scope.desk(), &machine, &spec).await?;
    go_to(&scope.url("/machines"))
}

pub(crate) async fn ask_to_delete(One(scope, machine): One<TalosMachine>) -> Result<Page, Problem> {
    let consequences = html! {
        p { "Its TalosMachine will be deleted." }
        @if is_reset_on_delete(&machine) {
            (note(Tone::Bad, html! { "It has the annotation " code { (RESET_ON_DELETE) } ", so it will be drained and wiped." }))
        } @else if has_keys(&machine) { (note(Tone::Warn, KEEPS_KEYS)) }
    };
    ask_about(&scope, &machine, "Delete", consequences).await
}

pub(crate) async fn delete(
    One(scope, machine): One<TalosMachine>,
    Form(answer): Form<Answer>,
) -> Result<Response, Problem> {
    answer.check(&machine.name_any(), &shown(&machine))?;
    actions::delete_machines(&scope.desk(), &[machine.name_any()]).await?;
    go_to(&scope.url("/machines"))
}
