//! What adoption made of each machine, and what is left for the user to do about it.

use anyhow::Result;
use ichor_plan::adopt::{Adoption, Verdict};

use crate::output::{self, counted, some_of};

pub(crate) fn print(adoption: &Adoption) -> Result<()> {
    let mut lines = adoption.notes.clone();
    for (name, verdict) in &adoption.verdicts {
        lines.push(format!("machine {name:?}: {verdict}"));
        if let Verdict::Held(gaps) = verdict {
            lines.extend(gaps.iter().map(|gap| format!("  {}", gap.to_string().replace('\n', "\n  "))));
        }
    }
    let named = |is_it: fn(&Verdict) -> bool| -> Vec<_> {
        adoption.verdicts.iter().filter(|(_, verdict)| is_it(verdict)).map(|(name, _)| name.clone()).collect()
    };
    let proven = named(|verdict| matches!(verdict, Verdict::Exact | Verdict::NotDrifted)).len();
    lines.push(format!("\n{proven} of {} adopted with no drift.", counted(adoption.verdicts.len(), "machine")));
    let held = named(|verdict| matches!(verdict, Verdict::Held(_)));
    if let Some(first) = held.first() {
        let names = some_of(&held);
        lines.push(format!("HELD: {names}. Ichor sends nothing there until you accept the difference:"));
        lines.push(format!("  ichor machine release {first}"));
    }
    let unread = named(|verdict| matches!(verdict, Verdict::Unread(_)));
    if !unread.is_empty() {
        lines.push(format!("NOT READ: {}. Run this `ichor adopt` again when that is mended.", some_of(&unread)));
    }
    output::say(&lines.join("\n"))
}

/// Prints what would be written: each thing's name, whether it exists, and its text unless that is secret.
pub(super) fn print_plan<'a>(writes: impl Iterator<Item = (String, bool, Option<&'a str>)>) -> Result<()> {
    let mut count = 0;
    for (name, exists, text) in writes {
        let verb = if exists { "change" } else { "create" };
        output::say(&match text {
            Some(text) => format!("\n# Would {verb} {name}\n{}", text.trim_end()),
            None => format!("\n# Would {verb} {name}, which holds secrets and is not shown"),
        })?;
        count += 1;
    }
    output::say(if count == 0 { "There is nothing to write." } else { "\nNothing was written." })
}
