//! Images are fetched by the machine itself, with its mirrors and credentials, while it still has its pods.

use ichor_api::run::Pull;
use jiff::SignedDuration;

use super::order::Task;
use super::task::has_lifecycle_api;
use super::wait::{Note, Wait};
use super::work::Deed;
use super::{Assignment, Engine};
use crate::hash::Hasher;
use crate::outcome::Outcome;

/// Spares the registry and the uplink.
const CONCURRENT_PULLS: usize = 8;

impl Engine<'_> {
    pub(super) fn pull(&mut self, assignments: &[Assignment]) -> Result<(), Wait> {
        let (mut under_way, mut failure) = (Vec::new(), None);
        for &Assignment { member, task } in assignments {
            let Some(live) = member.live() else { continue };
            let (machine, images) = (member.name.to_owned(), task.images(live));
            if images.is_empty() {
                continue;
            }
            let names = images.iter().map(|(image, _)| image);
            let of = Hasher::default().add_all(names.chain(member.node.map(|(_, node)| &node.uid))).finish_short();
            let recorded = self.run.pulls.remove(&machine).filter(|pull| pull.of == of);
            let mut pull = recorded.unwrap_or(Pull { of, ..Pull::default() });

            match pull.call.as_mut().and_then(|call| self.follow_call(member, call)) {
                Some(Outcome::Accepted { .. }) => {
                    pull = Pull { of: pull.of, done: true, ..Pull::default() };
                    let is_wasted = matches!(task, Task::Install(_)) && !has_lifecycle_api(live);
                    self.turn.notes.extend(is_wasted.then(|| Note::PullNotKept(machine.clone())));
                }
                Some(outcome) => {
                    (pull.attempts, pull.missing) = (pull.attempts + 1, matches!(outcome, Outcome::Invalid(_)));
                    self.turn.notes.push(Note::PullFailed { machine: machine.clone(), why: last_error(&pull) });
                }
                None => {}
            }

            let has_rested = |ended| self.has_passed(ended, pause_after(pull.attempts));
            let is_due = !pull.done && pull.call.as_ref().is_none_or(|call| call.ended_at.is_some_and(has_rested));
            if is_due && under_way.len() < CONCURRENT_PULLS {
                pull.call = Some(self.call(member, live, Deed::Pull(images), pull.call.as_ref()));
            }
            if pull.call.as_ref().is_some_and(|call| call.ended_at.is_none()) {
                under_way.push(machine.clone());
            }
            if pull.attempts > 0 && failure.is_none() {
                let (machine, why) = (machine.clone(), last_error(&pull));
                failure = Some(if pull.missing {
                    Wait::ImageMissing { machine, why }
                } else {
                    Wait::PullFailed { machine, why }
                });
            }
            self.run.pulls.insert(machine, pull);
        }
        failure.or((!under_way.is_empty()).then_some(Wait::Pulling(under_way))).map_or(Ok(()), Err)
    }
}

fn last_error(pull: &Pull) -> String {
    pull.call.as_ref().and_then(|call| call.error.clone()).unwrap_or_default()
}

fn pause_after(failures: u32) -> SignedDuration {
    SignedDuration::from_secs(match failures {
        0 => 0,
        1..=3 => 5,
        4..=6 => 15,
        _ => 60,
    })
}
