//! A cluster at a glance.

mod map;
mod quorum;

use std::collections::BTreeMap;

use ichor_api::cluster::IntegrationType;
use ichor_api::condition::ConditionType;
use ichor_api::machine::{ApprovalState, MachineStatus};
use ichor_api::{Reported, TalosMachine};
use ichor_engine::kubernetes::has_operator;
use maud::{Markup, html};

pub(super) use self::map::zone_key;
pub(crate) use self::quorum::Quorum;
use super::attention::{self, Survey};
use crate::page::Page;
use crate::problem::Problem;
use crate::right::Right;
use crate::scope::Scope;
use crate::widgets::state::{self, Tone};
use crate::widgets::{self, card, code, empty, facts, form, gist, heading, icon, note};
use crate::words::counted;

pub(crate) async fn show(scope: Scope) -> Result<Page, Problem> {
    let (survey, has_operator, may_edit) = futures::join!(
        Survey::of(&scope),
        has_operator(scope.visit.app.own_client.clone(), Some(&scope.cluster)),
        scope.may(Right::EDIT_CLUSTER)
    );
    let (survey, cluster) = (survey?, &scope.cluster);
    let machines: Vec<_> = survey.machines.iter().map(|machine| &**machine).collect();
    let is_held = cluster.spec.suspend || cluster.status.as_ref().is_some_and(|status| status.restored_at.is_some());

    let actions = html! {
        @if may_edit {
            @if is_held { a.button href=(scope.url("/suspension")) { "Resume" } }
            @else { (form::post(&scope.url("/suspension"), "Suspend", &[("suspend", "true")])) }
            a.button.primary href=(scope.url("/upgrade")) { "Upgrade" }
        }
    };
    let (_, why) = survey.under_way.as_ref().map_or_else(|| cluster.readiness(), Reported::readiness);
    let lead = html! { (survey.badge(&scope)) (gist(&why)) };
    let body = html! {
        (heading(html! { (scope.name) (scope.git_mark(cluster)) }, lead, actions))
        @if !has_operator { (note(Tone::Bad, "No operator is running this cluster, so what is shown may be old and nothing will be done.")) }
        @if cluster.spec.suspend { (note(Tone::Warn, "This cluster is suspended. Ichor starts nothing on its machines.")) }
        (figures(&scope, &survey))
        div.columns {
            div {
                (card("Needs attention", html! {
                    @if survey.items.is_empty() { (empty("All is well", html! { "Nothing is amiss, and nothing waits for you." })) }
                    @else { (attention::list(&survey.items)) }
                    @if may_edit && cluster.status.as_ref().is_some_and(|status| status.plan.is_some()) {
                        a.button href=(scope.url("/release")) { "Review the changes that await approval" }
                    }
                }))
                (card("Machines", map::by_zone(&scope, &survey)))
            }
            div {
                (card("etcd", quorum::summary(&scope, &machines).await))
                (card("About", about(&scope)))
            }
        }
    };
    Ok(Page::live(&scope.name, body))
}

fn figures(scope: &Scope, survey: &Survey) -> Markup {
    let approved: Vec<_> =
        survey.machines.iter().filter(|it| it.spec.approval_state == ApprovalState::Approved).collect();
    let tones = survey.tones();
    let is_up = |it: &TalosMachine| it.conditions().is_some_and(|all| all.is_true(ConditionType::Reachable));
    let (ready, up) =
        (tones.iter().filter(|tone| **tone == Tone::Good).count(), approved.iter().filter(|it| is_up(it)).count());
    let version = |title: &str, wanted: &str, of: fn(&MachineStatus) -> &Option<String>| {
        let mut running = BTreeMap::<_, usize>::new();
        for version in approved.iter().filter_map(|machine| of(machine.status.as_ref()?).as_deref()) {
            *running.entry(version).or_default() += 1;
        }
        let is_wanted = |version: &str| version.trim_start_matches('v') == wanted.trim_start_matches('v');
        let others = running.iter().filter(|(version, _)| !is_wanted(version));
        let others: Vec<_> = others.map(|(version, count)| format!("{count} on {version}")).collect();
        html! {
            div.card {
                span { (title) }
                strong { (wanted) }
                @if others.is_empty() { small { "on " (counted(running.values().sum(), "machine")) } }
                @else { small.warn { (others.join(", ")) } }
            }
        }
    };
    html! {
        div.figures {
            div.card {
                span { "Machines ready" }
                strong { (ready) " of " (tones.len()) @if ready < tones.len() { " " small { (up) " up" } } }
                (state::spread(&tones))
            }
            (version("Talos", &scope.cluster.spec.talos_version, |status| &status.talos_version))
            (version("Kubernetes", &scope.cluster.spec.kubernetes_version, |status| &status.kubernetes_version))
        }
    }
}

fn about(scope: &Scope) -> Markup {
    let spec = &scope.cluster.spec;
    let links = spec.integrations.iter().filter(|it| it.r#type == IntegrationType::Link);
    let is_web = |url: &&str| url.starts_with("https://") || url.starts_with("http://");
    let links: Vec<_> = links.filter_map(|link| Some((&link.name, link.url.as_deref().filter(is_web)?))).collect();
    let links = html! {
        @for (name, url) in links { a.outward href=(url) target="_blank" rel="noreferrer" { (name) (icon::outward()) } }
    };
    facts([
        ("Endpoint", code(spec.endpoint.url().trim_start_matches("https://"))),
        ("Namespace", html! { (scope.namespace) }),
        ("Contract", code(&spec.version_contract)),
        ("CNI", html! { (spec.cni.preset.to_string()) }),
        ("Window", widgets::window(&spec.upgrade_strategy.windows)),
        ("Links", links),
    ])
}
