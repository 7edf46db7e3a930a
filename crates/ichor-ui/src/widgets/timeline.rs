//! Each machine's turns in a run, side by side. A status says only where machines are now, so the past is from events.

use std::collections::HashMap;

use ichor_api::run::Run;
use ichor_engine::kubernetes::Happening;
use jiff::Timestamp;
use maud::{Markup, html};

use super::state::{Tone, badge};
use super::{empty, message};
use crate::words::{capitalised, natural, spaced, span};

/// In per cent of the track, so that a short turn can be seen.
const NARROWEST: f64 = 0.8;

pub(crate) struct Timeline<'a> {
    /// Those that are known to take part. Any that the run or an event names is added.
    pub(crate) machines: Vec<&'a str>,
    pub(crate) run: Option<&'a Run>,
    pub(crate) is_complete: bool,
    pub(crate) happenings: &'a [Happening],
}

#[derive(Debug, PartialEq)]
struct Turn<'a> {
    title: &'a str,
    start: Timestamp,
    /// When it ended, and whether it went well.
    end: Option<(Timestamp, bool)>,
}

fn turns(happenings: &[Happening]) -> HashMap<&str, Vec<Turn<'_>>> {
    let mut turns = HashMap::<_, Vec<Turn>>::new();
    for Happening { at, reason, message, .. } in happenings {
        let (machine, rest) = message.split_once([':', ' ']).unwrap_or_default();
        match &**reason {
            "MachineStarted" => {
                let title = rest.trim_start().trim_start_matches("starting to ");
                turns.entry(machine).or_default().push(Turn { title, start: *at, end: None });
            }
            "MachineDone" | "MachineFailed" => {
                if let Some(open) = turns.get_mut(machine).and_then(|turns| turns.last_mut()) {
                    open.end = Some((*at, reason == "MachineDone"));
                }
            }
            _ => {}
        }
    }
    turns
}

impl Timeline<'_> {
    pub(crate) fn drawn(&self, url: impl Fn(&str) -> Option<String>) -> Markup {
        let turns = turns(self.happenings);
        let in_run = self.run.iter().flat_map(|run| run.done.iter().chain(run.nodes.iter().map(|node| &node.name)));
        let mut names: Vec<_> =
            self.machines.iter().chain(turns.keys()).copied().chain(in_run.map(String::as_str)).collect();
        let first_start = |name: &str| turns.get(name).and_then(|turns| turns.first()).map(|turn| turn.start);
        names.sort_by_cached_key(|name| (first_start(name).unwrap_or(Timestamp::MAX), natural(name), *name));
        names.dedup();
        if names.is_empty() {
            return empty("No machine has had its turn", html! { "Each is shown here as its turn comes." });
        }

        let is_running = self.run.is_some_and(|run| run.end.is_none());
        let last = self.happenings.last().filter(|_| !is_running).map_or_else(Timestamp::now, |last| last.at);
        let first = names.first().and_then(|name| first_start(name)).unwrap_or(last);
        let place = |time: Timestamp| {
            let share = time.duration_since(first).as_secs_f64() / last.duration_since(first).as_secs_f64().max(1.0);
            share.clamp(0.0, 1.0) * (100.0 - NARROWEST)
        };
        let bar = |turn: &Turn, is_working: bool| {
            let (end, tone) = match turn.end {
                Some((end, went_well)) => (end, if went_well { Tone::Good } else { Tone::Bad }),
                None if is_working => (last, Tone::Busy),
                None => (turn.start, Tone::Idle),
            };
            let (x, width) = (place(turn.start), (place(end) - place(turn.start)).max(NARROWEST));
            html! {
                rect.(tone.class()) x=(format!("{x:.1}%")) width=(format!("{width:.1}%")) height="100%" rx="3" {
                    title { (capitalised(turn.title)) ", " (span(end.duration_since(turn.start))) }
                }
            }
        };
        html! {
            ol.timeline {
                @for name in names {
                    @let own = turns.get(name).map_or(&[][..], Vec::as_slice);
                    @let is_working = self.run.is_some_and(|run| run.working().any(|node| node.name == name));
                    li id={"turns-" (name)} {
                        @if let Some(url) = url(name) { a href=(url) { (name) } } @else { span { (name) } }
                        svg.track aria-hidden="true" { @for turn in own { (bar(turn, is_working && own.last() == Some(turn))) } }
                        (self.standing(name))
                    }
                }
            }
            @if first < last { p.axis { span { (first.strftime("%H:%M:%S UTC").to_string()) } span { (span(last.duration_since(first))) } } }
        }
    }

    fn standing(&self, name: &str) -> Markup {
        let Some(run) = self.run.filter(|_| !self.is_complete) else {
            return if self.is_complete { badge(Tone::Good, "Done") } else { badge(Tone::Idle, "Waiting") };
        };
        let ((tone, word), node) = (standing(run, name), run.nodes.iter().find(|node| node.name == name));
        html! { (badge(tone, &word)) @if let Some(node) = node { (message(&node.doing())) } }
    }
}

/// Where a machine stands in the present leg.
pub(crate) fn standing(run: &Run, name: &str) -> (Tone, String) {
    match run.nodes.iter().find(|node| node.name == name) {
        Some(node) if node.is_working() => (Tone::Busy, spaced(&node.step.to_string())),
        Some(_) => (Tone::Bad, "Failed".into()),
        None if run.done.iter().any(|done| done == name) => (Tone::Good, "Done".into()),
        None => (Tone::Idle, if run.end.is_some() { "Not finished" } else { "Waiting" }.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_lasts_from_its_start_to_the_same_machines_end() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let happenings = [
            (0, "MachineDone", "w-0 is done"),
            (1, "MachineStarted", "w-1: starting to reboot"),
            (2, "MachineStarted", "w-10: starting to reboot"),
            (3, "MachineFailed", "w-1 failed: w-10 is done"),
            (4, "MachineStarted", "w-1: starting to reboot"),
            (5, "MachineDone", "w-1 is done"),
        ];
        let happenings = happenings.map(|(second, reason, message)| Happening {
            at: at(second),
            is_warning: false,
            reason: reason.into(),
            message: message.into(),
        });
        let turn = |start, end| Turn { title: "reboot", start: at(start), end };
        let expected =
            [("w-1", vec![turn(1, Some((at(3), false))), turn(4, Some((at(5), true)))]), ("w-10", vec![turn(2, None)])];
        assert_eq!(turns(&happenings), expected.into());
    }
}
