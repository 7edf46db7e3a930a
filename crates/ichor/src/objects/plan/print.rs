//! A plan for people.

use ichor_api::machine::Impact;
use ichor_api::operation::Phase;
use ichor_plan::{Delta, Foreseen, Outlook, Preview, Verdict};

use crate::operation::show;
use crate::output::{counted, shortened, some_of};

/// Some machines or an operation, what becomes of that, and the details.
struct Section {
    subject: String,
    headline: String,
    details: Vec<String>,
}

pub(in crate::objects) fn text(outlook: &Outlook) -> String {
    let section = |Section { subject, headline, details }| {
        let details: String = details.iter().map(|line| format!("  {line}\n")).collect();
        format!("{subject}: {headline}\n{details}\n")
    };
    sections(outlook).map(section).chain([summary(outlook)]).collect()
}

/// Whatever users or machines wrote stays inside a fence that it cannot close.
pub(super) fn markdown(outlook: &Outlook) -> String {
    let section = |Section { subject, headline, details }| {
        let details = details.join("\n");
        let longest_run = details.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
        let fence = "`".repeat(longest_run.max(2) + 1);
        let block = if details.is_empty() { String::new() } else { format!("\n\n{fence}diff\n{details}\n{fence}") };
        format!("\n\n**{headline}**: `{}`{block}", subject.replace('`', "'"))
    };
    std::iter::once(format!("### Ichor plan\n\n{}", summary(outlook))).chain(sections(outlook).map(section)).collect()
}

fn sections(outlook: &Outlook) -> impl Iterator<Item = Section> {
    let has_operations = !outlook.operations.is_empty();
    let of_machines = move |Preview { machines, verdict, .. }: &Preview| {
        let headline =
            if has_operations && *verdict == Verdict::Same { "no change of config" } else { headline(verdict) };
        Section { subject: some_of(machines), headline: headline.into(), details: details(verdict) }
    };
    outlook.previews.iter().map(of_machines).chain(outlook.operations.iter().map(of_operation))
}

fn of_operation(Foreseen { name, r#type, phase, plan, held }: &Foreseen) -> Section {
    let stands = match phase {
        Phase::Pending => "",
        Phase::Failed => ", which failed and is to be tried again",
        _ => ", which has begun",
    };
    let details = plan.iter().flat_map(show::plan_lines).chain(held.iter().map(|why| format!("! held: {why}")));
    Section { subject: name.clone(), headline: format!("{}{stands}", r#type.title()), details: details.collect() }
}

fn headline(verdict: &Verdict) -> &'static str {
    match verdict {
        Verdict::Install { .. } => "install",
        Verdict::Change { impact, .. } => impact.described(),
        Verdict::Leave => "no longer among the objects, and left untouched",
        Verdict::Unknown { .. } => "cannot be compared",
        Verdict::Same => "no change",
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
        format!("  # {}", impact.described())
    };
    let side = move |(sign, value): (char, &Option<String>)| {
        Some(format!("{sign} {path}: {}{remark}", shortened(value.as_ref()?)))
    };
    [('-', old), ('+', new)].into_iter().filter_map(side)
}

fn summary(Outlook { previews, operations }: &Outlook) -> String {
    let count =
        |is: fn(&Verdict) -> bool| previews.iter().filter(|it| is(&it.verdict)).map(|it| it.machines.len()).sum();
    let (install, change) =
        (count(|it| matches!(it, Verdict::Install { .. })), count(|it| matches!(it, Verdict::Change { .. })));
    let legs = operations.iter().flat_map(|operation| &operation.plan).flat_map(|plan| &plan.legs);
    let reboots = counted(legs.map(|leg| leg.reboots as usize).sum(), "reboot");
    let operations = match operations.len() {
        0 => String::new(),
        count => format!("; {} with {reboots}", counted(count, "operation")),
    };
    format!(
        "{} to install, {change} to change, {} unchanged{operations}.",
        counted(install, "machine"),
        count(|it| *it == Verdict::Same)
    )
}
