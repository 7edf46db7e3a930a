//! Differences between configs.

use ichor_plan::{Censor, Delta, Fault, Inputs};
use maud::{Markup, html};

use super::state;

/// Masks what merely looks like a secret. The planner has masked what it knows to be one.
pub(crate) fn censor(inputs: &Inputs) -> Result<Censor, Fault> {
    Censor::new(&Inputs {
        secrets: inputs.secrets.clone(),
        operations: inputs.operations.clone(),
        ..Inputs::new(inputs.cluster.clone())
    })
}

pub(crate) fn cleaned(mut all: Vec<Delta>, censor: &Censor) -> Vec<Delta> {
    for Delta { path, old, new, .. } in &mut all {
        old.iter_mut().chain(new).chain([path]).for_each(|text| *text = censor.clean_own(text));
    }
    all
}

/// They must have been [`cleaned`].
pub(crate) fn deltas(all: &[Delta]) -> Markup {
    html! {
        div.diff {
            @for Delta { path, old, new, impact } in all {
                div.hunk {
                    div.path { code { (path) } (state::of_impact(*impact)) }
                    @if let Some(old) = old { del { (old) } }
                    @if let Some(new) = new { ins { (new) } }
                }
            }
        }
    }
}

/// For where only a status is at hand, which holds no values.
pub(crate) fn paths(all: &[String]) -> Markup {
    html! { @if !all.is_empty() { div.diff { @for path in all { div.hunk { div.path { code { (path) } } } } } } }
}
