//! A plan for people.

use ichor_api::machine::Impact;
use ichor_plan::{Delta, Preview, Verdict};

use crate::objects::source::{counted, some_of};
use crate::output::shortened;

pub(in crate::objects) fn text(previews: &[Preview]) -> String {
    let section = |preview: &Preview| {
        let details: String = details(&preview.verdict).iter().map(|line| format!("  {line}\n")).collect();
        format!("{}: {}\n{details}\n", some_of(&preview.machines), headline(&preview.verdict))
    };
    previews.iter().map(section).chain([summary(previews)]).collect()
}

/// Whatever users or machines wrote stays inside a fence that it cannot close.
pub(super) fn markdown(previews: &[Preview]) -> String {
    let section = |preview: &Preview| {
        let details = details(&preview.verdict).join("\n");
        let longest_run = details.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
        let fence = "`".repeat(longest_run.max(2) + 1);
        let block = if details.is_empty() { String::new() } else { format!("\n\n{fence}diff\n{details}\n{fence}") };
        format!("\n\n**{}**: `{}`{block}", headline(&preview.verdict), some_of(&preview.machines).replace('`', "'"))
    };
    std::iter::once(format!("### Ichor plan\n\n{}", summary(previews))).chain(previews.iter().map(section)).collect()
}

fn headline(verdict: &Verdict) -> &'static str {
    match verdict {
        Verdict::Install { .. } => "install",
        Verdict::Change { impact, .. } => described(*impact),
        Verdict::Leave => "no longer among the objects, and left untouched",
        Verdict::Unknown { .. } => "cannot be compared",
        Verdict::Same => "no change",
    }
}

fn described(impact: Impact) -> &'static str {
    match impact {
        Impact::InstallOnly => "no effect until the next install",
        Impact::Live => "applies live",
        Impact::Network => "applies live, and may cut the network",
        Impact::ApiServerRestart => "restarts the API server",
        Impact::Reboot => "needs a reboot",
        Impact::Install => "install",
    }
}

fn details(verdict: &Verdict) -> Vec<String> {
    let note = |label: &str, text: &Option<String>| text.as_ref().map(|text| format!("! {label}{text}"));
    match verdict {
        Verdict::Install { disk, caution } => note("erases ", disk).into_iter().chain(note("", caution)).collect(),
        Verdict::Change { impact, differences, held, caution } => {
            let lines = differences.iter().flat_map(|delta| sides(delta, *impact));
            lines.chain(note("held: ", held)).chain(note("", caution)).collect()
        }
        Verdict::Unknown { why } => vec![format!("! {why}")],
        Verdict::Leave | Verdict::Same => vec![],
    }
}

/// A difference's own impact is named wherever it is not simply live, or not that of the whole change.
fn sides(Delta { path, old, new, impact }: &Delta, greatest: Impact) -> impl Iterator<Item = String> {
    let remark = if *impact == Impact::Live && greatest == Impact::Live {
        String::new()
    } else {
        format!("  # {}", described(*impact))
    };
    let side = move |(sign, value): (char, &Option<String>)| {
        Some(format!("{sign} {path}: {}{remark}", shortened(value.as_ref()?)))
    };
    [('-', old), ('+', new)].into_iter().filter_map(side)
}

fn summary(previews: &[Preview]) -> String {
    let count =
        |is: fn(&Verdict) -> bool| previews.iter().filter(|it| is(&it.verdict)).map(|it| it.machines.len()).sum();
    let (install, change) =
        (count(|it| matches!(it, Verdict::Install { .. })), count(|it| matches!(it, Verdict::Change { .. })));
    format!(
        "{} to install, {change} to change, {} unchanged.",
        counted(install, "machine"),
        count(|it| *it == Verdict::Same)
    )
}
