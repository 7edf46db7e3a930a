//! Starting an upgrade. Its path is worked out before anything is written, and that very plan is approved.

use axum::Form;
use axum::response::{IntoResponse, Response};
use ichor_api::TalosMachine;
use ichor_api::cluster::ClusterSpec;
use ichor_api::operation::{OperationPlan, OperationType};
use ichor_engine::actions;
use ichor_engine::talos::examine;
use ichor_plan::{Foreseen, Kubernetes, Observed, consent};
use jiff::Timestamp;
use maud::{Markup, html};
use serde::Deserialize;
use talos_config::Version;

use crate::page::Page;
use crate::problem::Problem;
use crate::right::Right;
use crate::scope::{Scope, go_to};
use crate::widgets::form::{self, Answer, Question};
use crate::widgets::{self, heading, plan};
use crate::words::fingerprint;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Wish {
    talos: String,
    kubernetes: String,
    confirm: String,
    /// Empty until a plan has been shown.
    shown: String,
}

impl Wish {
    fn spec(&self, scope: &Scope) -> Result<ClusterSpec, Problem> {
        let mut spec = scope.cluster.spec.clone();
        for (field, text) in [(&mut spec.talos_version, &self.talos), (&mut spec.kubernetes_version, &self.kubernetes)]
        {
            let refusal = |_| Problem::Refused(format!("{:?} is not a release, such as v1.2.3", text.trim()));
            let version: Version = text.trim().parse().map_err(refusal)?;
            if field.parse::<Version>().ok().as_ref() != Some(&version) {
                *field = version.to_string();
            }
        }
        Ok(spec)
    }
}

pub(crate) async fn ask(scope: Scope) -> Result<Page, Problem> {
    scope.require(Right::EDIT_CLUSTER).await?;
    let ClusterSpec { talos_version: talos, kubernetes_version: kubernetes, .. } = scope.cluster.spec.clone();
    Ok(page(&scope, &Wish { talos, kubernetes, ..Wish::default() }, None))
}

pub(crate) async fn submit(scope: Scope, Form(wish): Form<Wish>) -> Result<Response, Problem> {
    match show_or_start(&scope, &wish).await {
        Err(Problem::Refused(why)) => Ok(page(&scope, &wish, Some(&why)).refusing(true).into_response()),
        other => other,
    }
}

async fn show_or_start(scope: &Scope, wish: &Wish) -> Result<Response, Problem> {
    let spec = wish.spec(scope)?;
    let (name, planned) = foresee(scope, &spec).await?;
    let shown = fingerprint(&(&planned.hash, &spec));
    if !wish.shown.is_empty() {
        Answer { confirm: wish.confirm.clone(), shown: wish.shown.clone() }.check(&scope.name, &shown)?;
        actions::start_upgrade(&scope.desk(), &scope.cluster, &spec, &planned.hash).await?;
        return go_to(&scope.url(&format!("/operations?awaited={name}")));
    }
    let question = Question {
        title: "",
        to_type: Some(&scope.name),
        shown: &shown,
        button: "Start the upgrade",
        back: &scope.url("/upgrade"),
    };
    let proposal = html! {
        form.card.stack method="post" {
            h2 { "The path to Talos " (spec.talos_version) " with Kubernetes " (spec.kubernetes_version) }
            (plan::outline(&planned, None))
            p.quiet { "Maintenance window: " (widgets::window(&spec.upgrade_strategy.windows)) }
            (form::hidden("talos", &wish.talos))
            (form::hidden("kubernetes", &wish.kubernetes))
            (question.ending())
        }
    };
    Ok(framed(scope, proposal).into_response())
}

/// The name and plan of the upgrade that the operator would propose for this spec.
async fn foresee(scope: &Scope, spec: &ClusterSpec) -> Result<(String, OperationPlan), Problem> {
    let mut inputs = scope.inputs(Right::EDIT_CLUSTER, scope.all::<TalosMachine>().await?).await?;
    consent::check_no_upgrade_begun(&inputs.operations)?;
    inputs.cluster.spec = spec.clone();
    let seen = examine(&inputs, &inputs.bundle()?).await?;
    let outlook = tokio::task::block_in_place(|| {
        // The operator registers a schematic before it plans, and this must not.
        let schematics = ichor_plan::supplies(&inputs, "amd64").into_iter().flat_map(|it| it.registrations);
        let observed = Observed {
            machines: seen.machines,
            kubernetes: seen.nodes.map(|nodes| Kubernetes { nodes, lock_held_by: None, own_pod: None }),
            registrations: schematics.map(|schematic| (schematic.id, Ok(()))).collect(),
            ..Observed::default()
        };
        ichor_plan::preview(&inputs, &observed, Timestamp::now())
    })?;
    match outlook.operations.into_iter().find(|it| it.r#type == OperationType::Upgrade && !it.phase.is_over()) {
        Some(Foreseen { name, plan: Some(plan), .. }) => Ok((name, plan)),
        Some(Foreseen { held, .. }) => Err(Problem::Refused(held.unwrap_or_default())),
        None => {
            Err(Problem::Refused("no upgrade is called for: every machine that takes part runs these releases".into()))
        }
    }
}

fn page(scope: &Scope, wish: &Wish, error: Option<&str>) -> Page {
    let fields = html! {
        (form::error(error))
        form.card.inline method="post" {
            (form::field("Talos", "talos", &wish.talos, ""))
            (form::field("Kubernetes", "kubernetes", &wish.kubernetes, ""))
            button.primary { "Show the path" }
        }
    };
    framed(scope, fields)
}

fn framed(scope: &Scope, content: Markup) -> Page {
    let title = format!("Upgrade {}", scope.name);
    let lead = html! { "Ichor goes a minor release at a time. Nothing starts before you have seen the path." };
    let body = html! { div.narrow { (heading(html! { (title) (scope.git_mark(&scope.cluster)) }, lead, html! {})) (content) } };
    Page::still(&title, body)
}
