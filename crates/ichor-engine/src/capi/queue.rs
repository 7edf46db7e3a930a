//! Whose turn is next. No config waits in line twice, or has two turns at once.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::future::pending;

use tokio::time::{Instant, sleep_until};

use super::Key;

#[derive(Default)]
pub(super) struct Queue {
    line: VecDeque<Key>,
    /// Those in line, and those that join it when their turn ends.
    wanted: HashSet<Key>,
    running: HashSet<Key>,
    alarms: BTreeSet<(Instant, Key)>,
    alarm_of: HashMap<Key, Instant>,
}

impl Queue {
    pub(super) fn push(&mut self, key: Key) {
        if self.wanted.insert(key.clone()) && !self.running.contains(&key) {
            self.line.push_back(key);
        }
    }

    pub(super) fn start(&mut self) -> Option<Key> {
        let key = self.line.pop_front()?;
        self.wanted.remove(&key);
        if let Some(due) = self.alarm_of.remove(&key) {
            self.alarms.remove(&(due, key.clone()));
        }
        self.running.insert(key.clone());
        Some(key)
    }

    pub(super) fn finish(&mut self, key: Key, recheck: Option<Instant>) {
        self.running.remove(&key);
        if self.wanted.contains(&key) {
            self.line.push_back(key);
        } else if let Some(due) = recheck {
            self.alarm_of.insert(key.clone(), due);
            self.alarms.insert((due, key));
        }
    }

    /// Waits for the first recheck, and puts its config in line.
    pub(super) async fn ring(&mut self) {
        let Some(&(due, _)) = self.alarms.first() else { return pending().await };
        sleep_until(due).await;
        if let Some((_, key)) = self.alarms.pop_first() {
            self.push(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_config_woken_during_its_turn_has_one_more_afterwards() {
        let (mut queue, key) = (Queue::default(), Key { namespace: "a".into(), name: "b".into() });
        queue.push(key.clone());
        assert_eq!(queue.start().as_ref(), Some(&key));
        queue.push(key.clone());
        queue.push(key.clone());
        assert_eq!(queue.start(), None);
        queue.finish(key.clone(), None);
        assert_eq!([queue.start(), queue.start()], [Some(key), None]);
    }
}
