//! Suspending a cluster, and ending that or the hold after a restore.

use axum::Form;
use axum::response::Response;
use ichor_api::{ResourceExt, TalosOperation};
use ichor_engine::actions;
use ichor_plan::consent;
use maud::html;
use serde::Deserialize;

use crate::page::Page;
use crate::problem::Problem;
use crate::right::Right;
use crate::scope::{Scope, go_to};
use crate::widgets::form::Question;
use crate::widgets::note;
use crate::widgets::state::Tone;
use crate::words::fingerprint;

const RESTORED: &str = "etcd has been restored. Where a machine differs from its restored objects, Ichor asks first.";

pub(crate) async fn ask_to_resume(scope: Scope) -> Result<Page, Problem> {
    scope.require(Right::EDIT_CLUSTER).await?;
    let operations = scope.all::<TalosOperation>().await?;
    let restored_at = scope.cluster.status.as_ref().and_then(|status| status.restored_at);
    let consequences = html! {
        p { "Ichor will look after this cluster's machines again." }
        @if restored_at.is_some() {
            (note(Tone::Warn, RESTORED))
        }
        @for operation in consent::freed_by_resuming(&scope.cluster, &operations) {
            p { a href=(scope.operation_url(&operation.name_any(), "")) { (operation.name_any()) } " may go on." }
        }
    };
    let (title, back) = (format!("Resume {}", scope.name), scope.url(""));
    Ok(Question { title: &title, to_type: None, shown: &fingerprint(&restored_at), button: "Resume", back: &back }
        .page(consequences))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Suspension {
    suspend: bool,
    shown: String,
}

pub(crate) async fn set(
    scope: Scope,
    Form(Suspension { suspend, shown }): Form<Suspension>,
) -> Result<Response, Problem> {
    let (desk, restored_at) = (scope.desk(), scope.cluster.status.as_ref().and_then(|status| status.restored_at));
    if !suspend && shown != fingerprint(&restored_at) {
        return Err(Problem::Outdated(scope.name));
    }
    actions::set_suspended(&desk, &scope.cluster, suspend).await?;
    if let Some(restored_at) = restored_at.filter(|_| !suspend) {
        actions::end_hold(&desk.api(), &scope.name, restored_at).await?;
    }
    go_to(&scope.url(""))
}
