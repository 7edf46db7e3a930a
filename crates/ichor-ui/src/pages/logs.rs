//! A service's log, as it is written.

use std::time::Duration;

use axum::extract::Query;
use axum::response::Response;
use futures::stream::BoxStream;
use futures::{StreamExt, future, stream};
use ichor_api::{ResourceExt, TalosMachine};
use ichor_engine::talos::Visited;
use ichor_plan::Censor;
use maud::html;
use serde::Deserialize;

use super::machine::{header, service_names};
use crate::live;
use crate::page::Page;
use crate::problem::Problem;
use crate::right::Right;
use crate::scope::{One, Scope};
use crate::widgets;

const FIRST_LINES: u32 = 500;

/// A stream ends this soon after its reader has lost the right to it.
const RIGHT_LASTS: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
pub(crate) struct Which {
    service: Option<String>,
}

impl Which {
    fn service(&self) -> &str {
        self.service.as_deref().unwrap_or("machined")
    }
}

pub(crate) async fn show(One(scope, machine): One<TalosMachine>, Query(which): Query<Which>) -> Result<Page, Problem> {
    scope.require(Right::LOG).await?;
    let (name, chosen) = (machine.name_any(), which.service());
    let mut services = service_names(&scope, &machine).await;
    services.insert(chosen.to_owned());
    let query = |service: &str| widgets::query(&[("service", service)]);
    let body = html! {
        (header(&scope, &machine, "/logs").await)
        div.toolbar {
            nav.chips aria-label="Services" {
                @for service in &services {
                    a.chip href={"?" (query(service))} aria-current=[(service == chosen).then_some("true")] { (service) }
                }
            }
        }
        div.log #log data-keep data-lines={(scope.machine_url(&name, "/logs/lines?")) (query(chosen))} {
            pre tabindex="0" role="region" aria-label={"Log of " (chosen)} {}
            p role="status" { "Connecting…" }
        }
    };
    Ok(Page::live(&format!("Logs of {name}"), body))
}

/// Sends `lines` events, and an `end` event with the reason.
pub(crate) async fn lines(
    One(scope, machine): One<TalosMachine>,
    Query(which): Query<Which>,
) -> Result<Response, Problem> {
    scope.require(Right::LOG).await?;
    let runs = open(&scope, &machine, which.service()).await.unwrap_or_else(|why| stream::iter([Err(why)]).boxed());
    let runs = runs.chain(stream::once(future::ready(Err("the log has ended".to_owned()))));
    let events = runs.map(|run| run.map_or_else(|why| ("end", why), |lines| ("lines", lines)));
    Ok(live::events(events.take_until(until_forbidden(scope.clone())), scope.visit.session))
}

async fn open(
    scope: &Scope,
    machine: &TalosMachine,
    service: &str,
) -> Result<BoxStream<'static, Result<String, String>>, String> {
    let inputs = scope.inputs_for(Right::LOG, machine).await.map_err(|problem| problem.to_string())?;
    let keys = inputs.bundle().and_then(|bundle| Ok((bundle, Censor::new(&inputs)?)));
    let (name, (bundle, censor)) = (machine.name_any(), keys.map_err(|fault| fault.to_string())?);
    let visited = Visited::open(&bundle, machine).await?;
    let runs = visited.logs(service, Some(FIRST_LINES), true).await?;
    let runs = runs.map(move |run| run.map(|text| censor.clean(&name, &visited.config, &text)));
    // A log may be empty, and its reader is to know that it is open.
    Ok(stream::iter([Ok(String::new())]).chain(runs).boxed())
}

async fn until_forbidden(scope: Scope) {
    loop {
        tokio::time::sleep(RIGHT_LASTS).await;
        if scope.require(Right::LOG).await.is_err() {
            return;
        }
    }
}
