//! Every cluster that the person may see.

use futures::{StreamExt, stream};
use ichor_api::{Reported, TalosCluster};
use ichor_engine::kubernetes::call;
use kube::Api;
use kube::api::ListParams;
use maud::{Markup, html};

use super::attention::{self, Survey};
use super::tuppr;
use crate::page::Page;
use crate::problem::Problem;
use crate::scope::Scope;
use crate::visit::Visit;
use crate::widgets::state::{self, Tone};
use crate::widgets::{self, code, empty, facts, gist, heading};
use crate::words::counted;

const AT_ONCE: usize = 8;
const MOST_ITEMS: usize = 3;

pub(crate) async fn show(visit: Visit) -> Result<Page, Problem> {
    let (clusters, upgrades) = futures::join!(clusters(&visit), tuppr::all(&visit));
    // Someone who is here for tuppr's kinds alone needs no right to the others.
    let clusters = clusters.or_else(|problem| if upgrades.is_empty() { Err(problem) } else { Ok(vec![]) })?;
    let cards: Vec<_> = clusters.into_iter().map(|cluster| card(Scope::new(visit.clone(), cluster))).collect();
    let cards: Vec<_> = stream::iter(cards).buffered(AT_ONCE).collect().await;

    let body = html! {
        (heading("Clusters", html! { @if !cards.is_empty() { (counted(cards.len(), "cluster")) } }, html! {}))
        @if cards.is_empty() && upgrades.is_empty() {
            div.card {
                (empty("No cluster yet", html! { "Build one with " code { "ichor init" } ", or bring one in with " code { "ichor adopt" } "." }))
            }
        }
        div.fleet { @for card in cards { (card) } }
        (tuppr::card(&upgrades))
    };
    Ok(Page::live("Clusters", body))
}

async fn clusters(visit: &Visit) -> Result<Vec<TalosCluster>, Problem> {
    let all = ListParams::default();
    let listed = match call("listing talosclusters", Api::all(visit.client()).list(&all)).await {
        Err(error) if error.has_code(403) => {
            call("listing talosclusters", Api::namespaced(visit.client(), &visit.app.namespace).list(&all)).await
        }
        everywhere => everywhere,
    };
    match listed {
        Err(error) if error.has_code(404) => Ok(vec![]),
        listed => Ok(listed?.items),
    }
}

async fn card(scope: Scope) -> Markup {
    let (cluster, survey) = (&scope.cluster, Survey::of(&scope).await);
    let versions =
        [("Talos", code(&cluster.spec.talos_version)), ("Kubernetes", code(&cluster.spec.kubernetes_version))];
    html! {
        section.card id={"cluster-" (scope.namespace) "-" (scope.name)} {
            div.title {
                h2 { a href=(scope.url("")) { (scope.name) } (scope.git_mark(cluster)) }
                (survey.as_ref().map_or_else(|_| state::of(cluster), |survey| survey.badge(&scope)))
            }
            @if Tone::of(cluster) != Tone::Good && !survey.as_ref().is_ok_and(|it| !it.items.is_empty()) { p.quiet { (gist(&cluster.readiness().1)) } }
            (facts(versions.into_iter().chain([("Namespace", html! { (scope.namespace) })])))
            @match survey {
                Ok(survey) => (health(&scope, &survey)),
                Err(problem) => (widgets::unavailable(&problem.to_string())),
            }
        }
    }
}

fn health(scope: &Scope, survey: &Survey) -> Markup {
    let (tones, items) = (survey.tones(), &survey.items);
    let (first, rest) = items.split_at(items.len().min(MOST_ITEMS));
    html! {
        (state::spread(&tones))
        p.quiet { (tones.iter().filter(|tone| **tone == Tone::Good).count()) " of " (counted(tones.len(), "machine")) " ready" }
        @if !first.is_empty() { (attention::list(first)) }
        @if !rest.is_empty() { a href=(scope.url("")) { (rest.len()) " more" } }
    }
}
