//! Asking for an operation, and what a person can say to one.

use std::collections::{BTreeMap, HashMap, HashSet};

use axum::Form;
use axum::response::Response;
use ichor_api::condition::ConditionType;
use ichor_api::operation::{Gate, OperationPlan, OperationSpec, OperationType, PROPOSED, Phase};
use ichor_api::{Reported, ResourceExt, TalosMachine, TalosOperation};
use ichor_engine::actions::{self, Word};
use maud::{Markup, html};
use serde::Deserialize;

use super::operations::title;
use crate::page::Page;
use crate::problem::Problem;
use crate::right::Right;
use crate::scope::{One, Scope, go_to};
use crate::widgets::form::{self, Answer, Question};
use crate::widgets::state::Tone;
use crate::widgets::{diff, gist, heading, loading, names, note, plan};
use crate::words::{fingerprint, sentence, spaced};

const GATES: [Gate; 6] = [Gate::Window, Gate::HealthChecks, Gate::Hooks, Gate::Drain, Gate::Backup, Gate::Storage];

#[derive(Deserialize)]
pub(crate) struct Request {
    r#type: OperationType,
    service: Option<String>,
}

/// Nothing comes of it until its plan is approved, which is asked for next.
pub(crate) async fn request(
    One(scope, machine): One<TalosMachine>,
    Form(request): Form<Request>,
) -> Result<Response, Problem> {
    let spec = OperationSpec::new(&scope.name, request.r#type);
    let spec = OperationSpec { machines: vec![machine.name_any()], service: request.service, ..spec };
    let name = actions::request_operation(&scope.desk().api(), spec).await?;
    go_to(&scope.operation_url(&name, "/approve"))
}

/// The name of what is at stake.
fn name_to_type<'a>(scope: &'a Scope, operation: &'a TalosOperation) -> &'a str {
    if let [one] = &operation.spec.machines[..] { one } else { &scope.name }
}

fn check_open(operation: &TalosOperation) -> Result<(), Problem> {
    let refusal = || Problem::Refused(format!("{} is over: {}", operation.name_any(), operation.readiness().1));
    if operation.phase().is_over() { Err(refusal()) } else { Ok(()) }
}

/// The plan's hash, and the gates that are skipped whatever the answer.
fn shown(operation: &TalosOperation) -> String {
    fingerprint(&(operation.plan().map(|plan| &plan.hash), &operation.spec.skip_gates))
}

pub(crate) async fn ask_to_approve(One(scope, operation): One<TalosOperation>) -> Result<Page, Problem> {
    scope.require(Right::OPERATE).await?;
    check_open(&operation)?;
    if operation.phase() != Phase::Pending {
        return Err(Problem::Refused(format!("{} is approved already", operation.name_any())));
    }
    let (title, back) = (title(&operation), scope.operation_url(&operation.name_any(), ""));
    let Some(planned) = operation.plan() else {
        let is_stalled = operation.current(ConditionType::Stalled).is_some();
        let body = html! {
            div.narrow {
                (heading(&title, html! {}, html! {}))
                div.card.stack {
                    @if is_stalled { (note(Tone::Warn, sentence(&operation.readiness().1))) }
                    @else { (loading("Waiting for the operator's plan")) }
                    (form::post(&format!("{back}/abort"), "Call it off", &[]))
                }
            }
        };
        return Ok(Page::live(&title, body));
    };
    let consequences = html! {
        @if operation.spec.r#type == OperationType::Reset { (note(Tone::Bad, html! { "This is a " (operation.spec.r#type.title()) "." })) }
        (changes(&scope, planned).await?)
        (plan::outline(planned, None))
        (gates(&operation.spec.skip_gates))
    };
    let question = Question {
        title: &title,
        to_type: Some(name_to_type(&scope, &operation)),
        shown: &shown(&operation),
        button: if operation.spec.r#type == OperationType::Reset { "Erase and reset" } else { "Approve" },
        back: &back,
    };
    let is_proposed = operation.labels().contains_key(PROPOSED);
    Ok(if is_proposed {
        question.page(consequences)
    } else {
        question.page_undone_by(&format!("{back}/abort"), consequences)
    })
}

/// The paths that a rollout changes, for each set of machines that share them.
async fn changes(scope: &Scope, plan: &OperationPlan) -> Result<Markup, Problem> {
    let configured: HashSet<_> = plan.machines.iter().filter(|it| it.config.is_some()).map(|it| &it.name).collect();
    let machines = if configured.is_empty() { vec![] } else { scope.all::<TalosMachine>().await? };
    let mut by_paths = BTreeMap::<_, Vec<_>>::new();
    for machine in machines.iter().filter(|machine| configured.contains(&machine.name_any())) {
        let pending = machine.status.as_ref().and_then(|status| status.pending.as_ref());
        by_paths.entry(pending.map_or(&[][..], |pending| &pending.paths)).or_default().push(machine.name_any());
    }
    Ok(html! {
        @for (paths, alike) in &by_paths { div.impact { (names(alike, |name| scope.machine_url(name, ""))) (diff::paths(paths)) } }
        @if !by_paths.is_empty() { p.quiet { "Each machine's page has the values." } }
    })
}

fn gates(skipped: &[Gate]) -> Markup {
    html! {
        details open[!skipped.is_empty()] {
            summary { "Skip gates" }
            p.quiet { "Each that is skipped leaves an event. etcd's quorum is always checked." }
            @for gate in GATES {
                label.check {
                    input type="checkbox" name={"skip-" (gate.to_string())} checked[skipped.contains(&gate)] disabled[skipped.contains(&gate)];
                    (spaced(&gate.to_string()))
                }
            }
        }
    }
}

pub(crate) async fn approve(
    One(scope, operation): One<TalosOperation>,
    Form(mut fields): Form<HashMap<String, String>>,
) -> Result<Response, Problem> {
    let [confirm, shown_then] = ["confirm", "shown"].map(|name| fields.remove(name).unwrap_or_default());
    Answer { confirm, shown: shown_then }.check(name_to_type(&scope, &operation), &shown(&operation))?;
    let plan = operation.plan().ok_or_else(|| Problem::Outdated(operation.name_any()))?;
    let skipped: Vec<_> = GATES.into_iter().filter(|gate| fields.contains_key(&format!("skip-{gate}"))).collect();
    tell(&scope, &operation, Word::Approve(&plan.hash), &skipped).await
}

pub(crate) async fn pause(One(scope, operation): One<TalosOperation>) -> Result<Response, Problem> {
    tell(&scope, &operation, Word::Pause, &[]).await
}

pub(crate) async fn resume(One(scope, operation): One<TalosOperation>) -> Result<Response, Problem> {
    tell(&scope, &operation, Word::Resume, &[]).await
}

pub(crate) async fn ask_to_abort(One(scope, operation): One<TalosOperation>) -> Result<Page, Problem> {
    scope.require(Right::OPERATE).await?;
    check_open(&operation)?;
    let consequences = html! {
        p { (title(&operation)) ": " (gist(&operation.readiness().1)) }
        p { "It will be called off, and its cordons lifted. The machines that it has changed stay as they are." }
    };
    let (to_type, back) = (
        operation.is_under_way().then(|| name_to_type(&scope, &operation)),
        scope.operation_url(&operation.name_any(), ""),
    );
    Ok(Question { title: "Abort this operation", to_type, shown: "", button: "Abort", back: &back }.page(consequences))
}

pub(crate) async fn abort(
    One(scope, operation): One<TalosOperation>,
    Form(answer): Form<Answer>,
) -> Result<Response, Problem> {
    if operation.is_under_way() {
        form::check_typed(&answer.confirm, name_to_type(&scope, &operation))?;
    }
    tell(&scope, &operation, Word::Abort, &[]).await
}

async fn tell(
    scope: &Scope,
    operation: &TalosOperation,
    word: Word<'_>,
    skipped: &[Gate],
) -> Result<Response, Problem> {
    check_open(operation)?;
    actions::tell_operation(&scope.desk(), operation, word, skipped).await?;
    go_to(&scope.operation_url(&operation.name_any(), ""))
}
