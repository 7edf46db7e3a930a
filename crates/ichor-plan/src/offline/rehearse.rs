//! What an edit to the objects would do, before it is made.

use std::collections::{BTreeMap, HashSet};

use ichor_api::machine::ApprovalState;
use ichor_api::{ResourceExt, TalosMachine};
use talos_config::{Config, Contract};

use super::{Finding, render_all};
use crate::inputs::Inputs;
use crate::preview::{Preview, Verdict, compare};

/// What would come of an edit.
#[derive(Clone, Debug)]
pub struct Rehearsal {
    /// The faults that it brings in, and those that keep a machine from being compared.
    pub findings: Vec<Finding>,
    /// The approved machines whose configs it changes or leaves the same.
    pub previews: Vec<Preview>,
    /// The approved machines that have no config before it, so that the change cannot be told.
    pub mended: Vec<String>,
}

impl Rehearsal {
    /// Whether any finding is more than a warning.
    pub fn has_errors(&self) -> bool {
        self.findings.iter().any(|finding| !finding.is_warning)
    }
}

/// Renders every machine before and after an edit. A fault that was there before is only a warning.
pub fn rehearse(before: &Inputs, after: &Inputs) -> Rehearsal {
    let (mut old, mut new) = (render_all(before), render_all(after));
    let known: HashSet<_> = old.findings.iter().map(|finding| finding.fault.to_string()).collect();
    new.findings.retain_mut(|finding| {
        let is_known = known.contains(&finding.fault.to_string());
        let matters = !is_known || !finding.is_warning;
        finding.is_warning |= is_known;
        matters
    });

    // The same change may need a reboot on one release of Talos, and none on the next.
    let mut by_release = BTreeMap::<_, [BTreeMap<String, Config>; 2]>::new();
    let mut mended = Vec::new();
    for machine in after.machines.iter().filter(|it| it.spec.approval_state == ApprovalState::Approved) {
        let name = machine.name_any();
        match [&mut old, &mut new].map(|renders| renders.configs.remove(&name)) {
            [Some(old), Some(new)] => {
                let [olds, news] = by_release.entry(running(machine, after)).or_default();
                olds.insert(name.clone(), old);
                news.insert(name, new);
            }
            [None, Some(_)] => mended.push(name),
            [_, None] => {}
        }
    }
    let mut previews: Vec<_> =
        by_release.iter().flat_map(|(running, [old, new])| compare(old, new, *running)).collect();
    previews.sort_by_key(|preview| preview.verdict == Verdict::Same);
    Rehearsal { findings: new.findings, previews, mended }
}

fn running(machine: &TalosMachine, inputs: &Inputs) -> Contract {
    let seen = machine.status.as_ref().and_then(|status| status.talos_version.as_ref());
    seen.unwrap_or(&inputs.cluster.spec.talos_version).parse().unwrap_or(Contract::LATEST)
}
