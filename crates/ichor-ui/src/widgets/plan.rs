//! What an operation will do.

use ichor_api::operation::OperationPlan;
use ichor_api::run::{End, Run};
use maud::{Markup, html};

use super::note;
use super::state::Tone;
use crate::words::{capitalised, counted, sentence};

/// With a run, each leg says how far it has come.
pub(crate) fn outline(plan: &OperationPlan, run: Option<&Run>) -> Markup {
    let reboots = plan.legs.iter().map(|leg| leg.reboots as usize).sum();
    let tone = |index: u32| match run {
        Some(run) if run.end == Some(End::Completed) || index < run.leg => Tone::Good,
        Some(run) if run.end.is_none() && index == run.leg => Tone::Busy,
        _ => Tone::Idle,
    };
    html! {
        @if !plan.hops.is_empty() {
            ol.hops aria-label="Path" { @for hop in &plan.hops { li { span.chip { (capitalised(&hop.of.to_string())) " " strong { (hop.version) } } } } }
        }
        ol.legs {
            @for (index, leg) in (0..).zip(&plan.legs).filter(|(_, leg)| leg.machines > 0) {
                li.(tone(index).class()) {
                    strong { (capitalised(&leg.title)) }
                    @match tone(index) { Tone::Good => " (done)", Tone::Busy => " (now)", _ => {} }
                    small { (leg.batches.join(" | ")) }
                }
            }
        }
        @if run.is_none() && plan.legs.iter().any(|leg| leg.batches.len() > 1) {
            p.quiet { "The order within a step is settled as it runs, by etcd's leader and the machines' health." }
        }
        p.quiet { (counted(plan.machines.len(), "machine")) @if reboots > 0 { ", " (counted(reboots, "reboot")) } " " small { "(plan\u{a0}" (plan.hash) ")" } }
        @for caution in &plan.cautions { (note(Tone::Warn, sentence(caution))) }
    }
}
