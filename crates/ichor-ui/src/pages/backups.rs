//! What a cluster can be recovered from, and how long its certificates last.

use axum::response::Response;
use ichor_api::backup::{REQUEST, Retention};
use ichor_api::condition::ConditionType;
use ichor_api::{Reported, ResourceExt, TalosEtcdBackup};
use ichor_engine::actions;
use jiff::Timestamp;
use maud::{Markup, html};

use crate::page::Page;
use crate::problem::Problem;
use crate::right::Right;
use crate::scope::{One, Scope, go_to};
use crate::widgets::state::{self, Tone, badge};
use crate::widgets::{self, card, code, date, empty, facts, form, heading, loading, message, note, table, text, when};
use crate::words::{bytes, capitalised, relative, sentence};

pub(crate) async fn list(scope: Scope) -> Result<Page, Problem> {
    let (backups, may_ask) = (scope.all::<TalosEtcdBackup>().await?, scope.may(Right::EDIT_BACKUPS).await);
    let body = html! {
        (heading("Backups", html! { "The secrets bundle and one backup are enough to get everything back." }, html! {}))
        @if backups.is_empty() {
            div.card {
                (empty("etcd is not backed up", html! { "Add a " code { "TalosEtcdBackup" } ", or take one now with " code { "ichor backup save" } "." }))
            }
        }
        @for it in &backups { (backup(&scope, it, may_ask)) }
        (card("Certificate authorities", authorities(&scope)))
    };
    Ok(Page::live("Backups", body))
}

fn backup(scope: &Scope, backup: &TalosEtcdBackup, may_ask: bool) -> Markup {
    let (name, spec, status) = (backup.name_any(), &backup.spec, backup.status.clone().unwrap_or_default());
    let is_asked =
        backup.annotations().get(REQUEST).is_some_and(|request| status.last_request.as_ref() != Some(request));
    let last = html! {
        @if let Some(last) = &status.last_success { (when(last.started_at)) ", " (bytes(last.size)) " from " (last.machine) }
        @else { "None yet" }
    };
    html! {
        section.card.stack id={"backup-" (name)} {
            div.title {
                h2 { (name) (widgets::git_mark(backup)) " " (state::of(backup)) }
                @if may_ask { (form::post(&scope.url(&format!("/backups/{name}/now")), "Back up now", &[])) }
            }
            @if status.running.is_some() || is_asked { (loading("Backing up")) }
            @if let Some(failure) = &status.failure { (note(Tone::Bad, html! { "It failed " (when(failure.at)) ". " (sentence(&failure.message)) })) }
            @else if Tone::of(backup) != Tone::Good { p.quiet { (message(&backup.readiness().1)) } }
            (facts([
                ("Last backup", last),
                ("File", code(&without_credentials(status.last_success.as_ref().map_or("", |last| &last.url)))),
                ("Next", if spec.suspend { html! { "Only when asked for" } } else { text(status.due_at.map(when)) }),
                ("Schedule", html! { (code(&spec.schedule)) " " (spec.time_zone) }),
                ("Destination", code(&without_credentials(&spec.destination.url))),
                ("Keeps", html! { (kept(&spec.retention)) }),
            ]))
        }
    }
}

/// The operator refuses a URL that has any, but the object may still hold one.
fn without_credentials(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let place = rest.rsplit('@').next().and_then(|rest| rest.split('?').next()).unwrap_or_default();
    if scheme.is_empty() { place.to_owned() } else { format!("{scheme}://{place}") }
}

fn kept(Retention { last, hourly, daily, weekly, monthly }: &Retention) -> String {
    let rules = [(last, "newest"), (hourly, "hourly"), (daily, "daily"), (weekly, "weekly"), (monthly, "monthly")];
    let rules: Vec<_> =
        rules.iter().filter(|(count, _)| **count > 0).map(|(count, rule)| format!("{count} {rule}")).collect();
    if rules.is_empty() { "Every file".into() } else { rules.join(", ") }
}

fn authorities(scope: &Scope) -> Markup {
    let Some(status) = scope.cluster.status.as_ref().filter(|status| !status.ca_expiry.is_empty()) else {
        return loading("Waiting for the operator to read the bundle");
    };
    let now = Timestamp::now();
    let row = |(name, expiry): (&String, &Timestamp)| {
        let tone = match expiry.duration_since(now) {
            left if left.is_negative() => Tone::Bad,
            left if left < ichor_plan::doctor::EXPIRY_NOTICE => Tone::Warn,
            _ => Tone::Good,
        };
        let title = if name == "etcd" { name.clone() } else { capitalised(name) };
        (format!("ca-{name}"), [html! { (title) }, badge(tone, &relative(*expiry, now)), date(*expiry)])
    };
    html! {
        @for r#type in [ConditionType::CaExpiring, ConditionType::BundleOutdated] {
            @if let Some(warning) = status.conditions.get(r#type) { (note(Tone::Warn, sentence(&warning.message))) }
        }
        (table(["Authority", "Expires", "On"], status.ca_expiry.iter().map(row)))
    }
}

pub(crate) async fn take(One(scope, backup): One<TalosEtcdBackup>) -> Result<Response, Problem> {
    actions::request_backup(&scope.desk().api(), &backup.name_any(), &Timestamp::now().to_string()).await?;
    go_to(&scope.url("/backups"))
}
