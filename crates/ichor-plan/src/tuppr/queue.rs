//! Whose turn it is: first come, first served, and a run that has started keeps its turn between batches.
//!
//! One that is suspended, stalled or outside its windows stands aside.

use ichor_api::tuppr::Upgrade;

use super::course::{Course, Entry};
use super::wish::Hold;

pub(super) fn settle(entries: &mut [Entry]) {
    let talos_first = entries.iter().find(|entry| entry.holds_up_kubernetes()).map(|entry| entry.object.to_string());
    let ahead_of = |entry: &Entry| {
        let may_wait = matches!(entry.object, Upgrade::Kubernetes(_)) && !entry.had_turn() && !entry.is_busy();
        talos_first.clone().filter(|_| may_wait)
    };
    let contenders = entries.iter().filter(|entry| entry.is_busy() || entry.is_ready() && ahead_of(entry).is_none());
    let holder = contenders.min_by_key(|entry| {
        let arrival = (entry.object.progress().and_then(|it| it.queued_at), &entry.object.meta().creation_timestamp);
        (!entry.is_busy(), !entry.had_turn(), arrival, entry.object.name())
    });
    let holder = holder.map(|entry| entry.object.to_string());

    for entry in entries {
        let has_turn = holder == Some(entry.object.to_string());
        if matches!(entry.course, Course::Go(_)) && !has_turn {
            entry.course = Course::Go(holder.clone().or(ahead_of(entry)));
        }
    }
}

impl Entry<'_> {
    /// Whether it has a node, a hook or its cleaning up in hand.
    fn is_busy(&self) -> bool {
        let is_working = self.run().is_some_and(|run| run.working().next().is_some() || run.hook_since.is_some());
        self.has_started() && (is_working || matches!(self.course, Course::Abort))
    }

    fn is_ready(&self) -> bool {
        matches!(self.course, Course::Go(_)) && self.is_window_open()
    }

    fn had_turn(&self) -> bool {
        self.object.progress().is_some_and(|progress| progress.has_turn)
    }

    pub(super) fn is_window_open(&self) -> bool {
        self.wish.policy.windows.closed_at(self.now).is_none()
    }

    /// Talos goes first, unless it needs the newer Kubernetes.
    fn holds_up_kubernetes(&self) -> bool {
        let is_pending = match &self.course {
            Course::Park(hold) | Course::Pause(hold) => hold.reason != Hold::INCOMPATIBLE,
            Course::Reset | Course::Abort => true,
            Course::Rest => self.wish.is_blind,
            _ => self.is_ready(),
        };
        matches!(self.object, Upgrade::Talos(_)) && is_pending
    }
}
