//! Renders the finished objects, and compares with what each machine holds.

use std::collections::{BTreeMap, BTreeSet};

use ichor_api::{KNOWN_FAULTS, ResourceExt};
use indexmap::IndexMap;
use talos_config::Difference;

use super::survey::{Comparison, Survey, overlap};
use super::{Gap, Verdict};
use crate::fault::Fault;
use crate::inputs::Inputs;
use crate::offline::render_all;

/// `before` holds the objects that there were.
pub(super) fn verdicts(
    survey: &Survey,
    before: Option<&Inputs>,
    inputs: &Inputs,
) -> Result<BTreeMap<String, Verdict>, Fault> {
    let edited = before.map(|before| survey.compare(before, |it| it.edited_paths().map(<[_]>::to_vec)));
    let edited = edited.transpose()?.unwrap_or_default();
    let mut verdicts =
        survey.compare(inputs, |it| verdict(it, edited.get(it.subject.name).and_then(Option::as_deref)))?;
    verdicts.extend(survey.left_out.clone());
    Ok(verdicts)
}

fn verdict(comparison: &Comparison, edited: Option<&[String]>) -> Verdict {
    let Comparison { sample, render, .. } = comparison;
    let render = match render {
        Ok(render) => render,
        Err(state) => {
            return Verdict::Held(vec![Gap { document: "Config".into(), holds: vec![], why: state.to_string() }]);
        }
    };
    let mut differences = talos_config::diff(&render.config, sample.config);
    if !differences.is_empty() && comparison.holds_applied() {
        return Verdict::NotDrifted;
    }
    differences.retain(|it| edited.is_none_or(|edited| edited.iter().any(|path| overlap(path, &it.path))));
    let objections = if differences.is_empty() { vec![] } else { comparison.edits().1 };
    let why = |difference: &Difference| {
        let objection = objections.iter().find(|fault| overlap(&fault.path, &difference.path));
        objection.map_or("no patch can express it".into(), |fault| fault.problem.clone())
    };
    let mut gaps = gaps(&differences, why, "the objects have");

    if let Some(staged) = sample.live.and_then(|live| live.persistent.as_ref()) {
        let why = |_: &Difference| {
            "it is staged for the next boot; reboot the machine or apply its config again, then adopt it".into()
        };
        gaps.extend(self::gaps(&talos_config::diff(sample.config, &staged.config), why, "it runs with"));
    }
    if gaps.is_empty() { Verdict::Exact } else { Verdict::Held(gaps) }
}

fn gaps(differences: &[Difference], why: impl Fn(&Difference) -> String, other: &str) -> Vec<Gap> {
    let mut lines = IndexMap::<_, Vec<_>>::new();
    for difference in differences {
        let [held, old] =
            [&difference.new, &difference.old].map(|value| value.as_deref().map_or("nothing".into(), brief));
        let line = match (&difference.path, held == old) {
            (path, true) if held.contains('*') => format!("{path} holds another secret than {other}"),
            (path, is_alike) => {
                format!("{path} holds {held}{}, where {other} {old}", if is_alike { " in quotes" } else { "" })
            }
        };
        lines.entry((difference.document(), why(difference))).or_default().push(line);
    }
    lines.into_iter().map(|((document, why), holds)| Gap { document: document.to_owned(), holds, why }).collect()
}

fn brief(value: &str) -> String {
    value.char_indices().nth(60).map_or(value.to_owned(), |(end, _)| format!("{}…", &value[..end]))
}

/// Checks refuse what a change introduces, and adoption introduces nothing. So the faults of the configs that are
/// captured whole are written down as known, and returned as notes.
pub(super) fn note_known_faults(inputs: &mut Inputs, verdicts: &BTreeMap<String, Verdict>) -> Vec<String> {
    let mut notes = Vec::new();
    // A fault of the cluster hides those of its machines.
    for _ in 0..2 {
        let is_captured = |machine: &String| verdicts.get(machine) == Some(&Verdict::Exact);
        let findings = render_all(inputs).findings.into_iter().filter(|finding| !finding.is_warning);
        let live =
            findings.filter(|it| it.machines.iter().any(is_captured) || it.fault.path == "spec.kubernetesVersion");
        let faults: Vec<_> = live.map(|finding| finding.fault).collect();
        if faults.is_empty() {
            break;
        }
        notes.extend(
            faults.iter().map(|fault| format!("Adopted as it is, although it is at fault: {}", fault.message())),
        );
        let known = inputs.cluster.annotations_mut().entry(KNOWN_FAULTS.into()).or_default();
        let paths = known.split(',').map(str::trim).chain(faults.iter().map(|fault| &*fault.path));
        *known = Vec::from_iter(paths.filter(|path| !path.is_empty()).collect::<BTreeSet<_>>()).join(", ");
    }
    notes.dedup();
    notes
}
