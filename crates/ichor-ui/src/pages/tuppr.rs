//! tuppr's kinds, which are about the cluster that holds them.

use axum::response::Response;
use ichor_api::tuppr::{KubernetesUpgrade, PastRun, Phase, SUSPEND, TalosUpgrade, Upgrade};
use ichor_engine::actions;
use ichor_engine::kubernetes::call;
use kube::Api;
use kube::api::ListParams;
use maud::{Markup, html};

use crate::page::Page;
use crate::problem::Problem;
use crate::right::Right;
use crate::scope::go_to;
use crate::visit::Visit;
use crate::widgets::state::{Tone, badge};
use crate::widgets::timeline::Timeline;
use crate::widgets::{self, code, date, events, facts, form, heading, message, table, text};
use crate::words::{spaced, span};

/// None where the kinds are not installed, or may not be listed.
pub(super) async fn all(visit: &Visit) -> Vec<Upgrade> {
    let (talos, kubernetes) = (Api::<TalosUpgrade>::all(visit.client()), Api::<KubernetesUpgrade>::all(visit.client()));
    let all = ListParams::default();
    let (talos, kubernetes) = futures::join!(
        call("listing talosupgrades", talos.list(&all)),
        call("listing kubernetesupgrades", kubernetes.list(&all))
    );
    if talos.is_ok() {
        visit.app.mirror.follow_tuppr();
    }
    let talos = talos.into_iter().flatten().map(|it| Upgrade::Talos(it.into()));
    talos.chain(kubernetes.into_iter().flatten().map(|it| Upgrade::Kubernetes(it.into()))).collect()
}

async fn named(visit: &Visit) -> Result<Upgrade, Problem> {
    let (name, what) = (visit.name("name"), format!("reading the upgrade {}", visit.name("name")));
    let upgrade = match visit.name("kind") {
        "talos" => Upgrade::Talos(Box::new(call(what, Api::all(visit.client()).get(name)).await?)),
        "kubernetes" => Upgrade::Kubernetes(Box::new(call(what, Api::all(visit.client()).get(name)).await?)),
        _ => return Err(Problem::no_such_page()),
    };
    visit.app.mirror.follow_tuppr();
    Ok(upgrade)
}

fn url(upgrade: &Upgrade) -> String {
    format!(
        "/upgrades/{}/{}",
        if matches!(upgrade, Upgrade::Talos(_)) { "talos" } else { "kubernetes" },
        upgrade.name()
    )
}

fn name(upgrade: &Upgrade) -> Markup {
    let mark = match upgrade {
        Upgrade::Talos(object) => widgets::git_mark(&**object),
        Upgrade::Kubernetes(object) => widgets::git_mark(&**object),
    };
    html! { (upgrade.to_string()) (mark) }
}

fn phase_badge(phase: Phase) -> Markup {
    let tone = match phase {
        Phase::Completed => Tone::Good,
        Phase::Failed => Tone::Bad,
        Phase::Pending | Phase::MaintenanceWindow => Tone::Idle,
        _ => Tone::Busy,
    };
    badge(tone, &spaced(&phase.to_string()))
}

fn standing(upgrade: &Upgrade) -> [Markup; 2] {
    let progress = upgrade.progress().cloned().unwrap_or_default();
    let phase = progress.phase.unwrap_or(Phase::Pending);
    [
        if upgrade.is_annotated(SUSPEND) { badge(Tone::Warn, "Paused") } else { phase_badge(phase) },
        message(&progress.message),
    ]
}

pub(super) fn card(upgrades: &[Upgrade]) -> Markup {
    let row = |upgrade: &Upgrade| {
        let [phase, why] = standing(upgrade);
        (
            upgrade.to_string(),
            [html! { a href=(url(upgrade)) { (name(upgrade)) } }, code(upgrade.version()), phase, why],
        )
    };
    let listed = table(["Upgrade", "Version", "Phase", "State"], upgrades.iter().map(row));
    html! { @if !upgrades.is_empty() { (widgets::card("tuppr upgrades of the cluster that holds these objects", listed)) } }
}

pub(crate) async fn show(visit: Visit) -> Result<Page, Problem> {
    let upgrade = named(&visit).await?;
    let (progress, happenings) =
        (upgrade.progress().cloned().unwrap_or_default(), events::of(&visit, upgrade.meta().clone()).await);
    // One object sees run after run.
    let is_older = |it: &ichor_engine::kubernetes::Happening| progress.started_at.is_some_and(|start| it.at < start);
    let of_this_run: Vec<_> = happenings.iter().flatten().filter(|it| !is_older(it)).cloned().collect();
    let machines = match &upgrade {
        Upgrade::Talos(object) => {
            object.status.iter().flat_map(|status| &status.completed_nodes).map(String::as_str).collect()
        }
        Upgrade::Kubernetes(_) => vec![],
    };
    let is_complete = progress.phase == Some(Phase::Completed);
    let timeline = Timeline { machines, run: progress.run.as_ref(), is_complete, happenings: &of_this_run };
    let about = facts([
        ("Version", code(upgrade.version())),
        ("Started", text(progress.started_at.map(date))),
        ("Ended", text(progress.completed_at.map(date))),
        ("Maintenance window", widgets::window(upgrade.windows())),
    ]);

    let controls = html! {
        @if visit.session.may(Right::EDIT_UPGRADES, "").await {
            @if upgrade.is_annotated(SUSPEND) { (form::post(&format!("{}/resume", url(&upgrade)), "Resume", &[])) }
            @else if progress.phase == Some(Phase::Failed) { (form::post(&format!("{}/resume", url(&upgrade)), "Try again", &[])) }
            @else { (form::post(&format!("{}/pause", url(&upgrade)), "Pause", &[])) }
        }
    };
    let body = html! {
        (heading(name(&upgrade), html! { @for part in standing(&upgrade) { (part) } }, controls))
        div.columns {
            div {
                (widgets::card("Timeline", timeline.drawn(|_| None)))
                @if !progress.history.is_empty() { (widgets::card("History", history(&progress.history))) }
                (events::card(&happenings))
            }
            div { (widgets::card("About", about)) }
        }
    };
    Ok(Page::live(&upgrade.to_string(), body))
}

fn history(runs: &[PastRun]) -> Markup {
    let row = |(index, run): (usize, &PastRun)| {
        let took = html! { (span(run.completed_at.duration_since(run.started_at))) };
        (format!("run-{index}"), [code(&run.to_version), phase_badge(run.phase), date(run.completed_at), took])
    };
    table(["Version", "Outcome", "Ended", "Took"], runs.iter().enumerate().map(row))
}

pub(crate) async fn pause(visit: Visit) -> Result<Response, Problem> {
    set_paused(&visit, true).await
}

pub(crate) async fn resume(visit: Visit) -> Result<Response, Problem> {
    set_paused(&visit, false).await
}

async fn set_paused(visit: &Visit, pause: bool) -> Result<Response, Problem> {
    let upgrade = named(visit).await?;
    actions::pause_upgrade(visit.client(), &upgrade, pause).await?;
    go_to(&url(&upgrade))
}
