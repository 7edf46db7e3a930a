//! What a patch, or its absence, would do to each machine.

use ichor_api::{ResourceExt, TalosConfigPatch, TalosMachine};
use ichor_plan::{Finding, Inputs, Preview, Rehearsal, Verdict};
use maud::{Markup, html};

use crate::problem::Problem;
use crate::right::Right;
use crate::scope::Scope;
use crate::widgets::state::{self, Tone};
use crate::widgets::{diff, empty, names, note};
use crate::words::{counted, sentence};

/// With `patch` in the place of the one of this name, and every secret masked.
pub(crate) async fn rehearse(scope: &Scope, name: &str, patch: Option<TalosConfigPatch>) -> Result<Rehearsal, Problem> {
    let machines = scope.machines().await?.iter().map(|machine| TalosMachine::clone(machine)).collect();
    let before = scope.inputs(Right::EDIT_PATCHES, machines).await?;
    let others = before.patches.iter().filter(|other| other.name_any() != name).cloned();
    let after = Inputs { patches: others.chain(patch).collect(), ..before.clone() };
    // Every machine is rendered twice.
    tokio::task::block_in_place(|| {
        let (mut rehearsal, censor) = (ichor_plan::rehearse(&before, &after), diff::censor(&before)?);
        for preview in &mut rehearsal.previews {
            if let Verdict::Change { differences, .. } = &mut preview.verdict {
                *differences = diff::cleaned(std::mem::take(differences), &censor);
            }
        }
        Ok(rehearsal)
    })
}

pub(crate) fn drawn(scope: &Scope, rehearsal @ Rehearsal { findings, previews, mended }: &Rehearsal) -> Markup {
    let links = |machines: &[String]| names(machines, |name| scope.machine_url(name, ""));
    let is_idle = mended.is_empty() && previews.iter().all(|preview| preview.verdict == Verdict::Same);
    html! {
        @for it in findings { (finding(it)) }
        @if !rehearsal.has_errors() {
            @if is_idle { (empty("No machine would change", html! { "Every config would stay as it is." })) }
            @if !mended.is_empty() { div.impact { h3 { "These have no valid config now, and would get one" } (links(mended)) } }
            @for Preview { machines, verdict, .. } in previews.iter().filter(|_| !is_idle) {
                div.impact {
                    @if let Verdict::Change { impact, differences, caution, .. } = verdict {
                        h3 { (counted(machines.len(), "machine")) " would change " (state::of_impact(*impact)) }
                        (links(machines))
                        (diff::deltas(differences))
                        @if let Some(caution) = caution { (note(Tone::Warn, sentence(caution))) }
                    } @else {
                        h3 { (counted(machines.len(), "machine")) " would not change" }
                        (links(machines))
                    }
                }
            }
        }
    }
}

fn finding(Finding { fault, is_warning, machines }: &Finding) -> Markup {
    let body = html! {
        @if let Some(position) = fault.position { strong { "Line " (position.line) } " " }
        (fault.message())
        small { "In " (fault.object.to_string()) @if !machines.is_empty() { ", on " (counted(machines.len(), "machine")) } }
    };
    note(if *is_warning { Tone::Warn } else { Tone::Bad }, body)
}
