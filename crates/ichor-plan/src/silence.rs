//! Alertmanager silences that last as long as a run is in flight.
//!
//! A silence is a lease, so that alerts come back by themselves if the operator dies. It is recognised by its comment,
//! which holds its place in the list, so one whose id was never recorded is found again and not made twice.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use ichor_api::tuppr::{Matcher, Silence};
use jiff::{SignedDuration, Timestamp};

use crate::window::duration;

const LEASE: SignedDuration = SignedDuration::from_mins(25);
/// What is left after the run, for its last alerts to clear in.
const TAIL: SignedDuration = SignedDuration::from_mins(5);
const RENEWAL: SignedDuration = SignedDuration::from_mins(1);

/// What an upgrade's status records.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hold {
    /// By place in the list of silences. Empty where there is none.
    pub ids: Vec<String>,
    /// When the run came to be in flight.
    pub since: Option<Timestamp>,
}

/// An event on the upgrade.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// One word, from a closed set.
    pub reason: &'static str,
    /// Whether someone should look.
    pub is_warning: bool,
    /// One line.
    pub note: String,
}

/// A silence of this upgrade's author, as Alertmanager has it or is to have it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    /// Absent for one that is to be created.
    pub id: Option<String>,
    /// What it is for.
    pub comment: String,
    /// The alerts that it silences.
    pub matchers: Vec<Matcher>,
    /// When it starts. Alertmanager replaces a silence whose start is changed.
    pub starts: Timestamp,
    /// When it ends.
    pub ends: Timestamp,
}

/// A write to Alertmanager.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    /// The place of the silence that it creates or renews. Without one, it cuts a silence to its tail.
    pub place: Option<usize>,
    /// The silence as it is to be.
    pub lease: Lease,
}

/// What one process remembers of one upgrade's silences. Losing it costs a request and perhaps a repeated warning.
#[derive(Debug, Default)]
pub struct Keeper {
    /// The silences that are to be held, which are none unless the run is in flight.
    wanted: Vec<Silence>,
    /// Absent until the first turn.
    changed: Option<Timestamp>,
    due: Option<Timestamp>,
    warned: BTreeSet<(&'static str, usize)>,
    notices: Vec<Notice>,
}

impl Keeper {
    /// Starts a turn, and returns whether Alertmanager is to be asked in it.
    pub fn begin(&mut self, silences: &[Silence], hold: &mut Hold, in_flight: bool, now: Timestamp) -> bool {
        let wanted = if in_flight { silences } else { &[] };
        // An earlier process may have died before it recorded anything.
        let may_have_leftovers =
            self.changed.is_none() && !silences.is_empty() || wanted.is_empty() && hold.since.is_some();
        if wanted != self.wanted || may_have_leftovers {
            *self = Self { wanted: wanted.into(), changed: Some(now), due: Some(now), ..Self::default() };
        }
        hold.ids.truncate(wanted.len());
        hold.since = (!wanted.is_empty()).then(|| hold.since.unwrap_or(now));

        let is_due = self.due.is_some_and(|due| due <= now);
        if is_due {
            self.due = (!wanted.is_empty()).then(|| later(now, RENEWAL));
        }
        is_due
    }

    /// What to write, given the author's silences that have not expired.
    pub fn decide(&mut self, hold: &Hold, existing: &[Lease], now: Timestamp) -> Vec<Write> {
        let mut writes = Vec::new();
        for (place, silence) in self.wanted.clone().into_iter().enumerate() {
            let longest = match duration(&silence.max_duration) {
                Ok(longest) => longest,
                Err(why) => {
                    self.warn_once("SilenceEnsureFailed", place, format!("silences[{place}].maxDuration: {why}"));
                    continue;
                }
            };
            let ends = later(now, LEASE).min(later(hold.since.unwrap_or(now), longest));
            if ends <= now {
                let note = format!("silence {place} has been held for {}, and is not renewed", silence.max_duration);
                self.warn_once("SilenceMaxDurationReached", place, note);
                continue;
            }
            let comment = format!("Held while Ichor works on the nodes (silence {place})");
            let is_recorded = |it: &&Lease| it.id.as_ref() == hold.ids.get(place);
            let own = existing.iter().find(is_recorded).or_else(|| existing.iter().find(|it| it.comment == comment));
            let (id, starts) = own.map_or((None, now), |own| (own.id.clone(), own.starts));
            writes.push(Write {
                place: Some(place),
                lease: Lease { id, comment, matchers: silence.matchers, starts, ends },
            });
        }

        let ends = later(now, TAIL);
        let unwanted =
            existing.iter().filter(|it| it.ends > ends && writes.iter().all(|write| write.lease.id != it.id));
        let cuts: Vec<_> = unwanted.map(|it| Write { place: None, lease: Lease { ends, ..it.clone() } }).collect();
        writes.extend(cuts);
        writes
    }

    /// Takes note that Alertmanager carried out a write, and named the silence `id`.
    pub fn wrote(&mut self, hold: &mut Hold, write: &Write, id: &str) {
        let Some(place) = write.place else {
            return self.tell("SilenceExpired", format!("silence {id} is released, and ends in 5m"));
        };
        self.warned.remove(&("SilenceEnsureFailed", place));
        self.warned.remove(&("SilenceEnsureFailed", usize::MAX));
        hold.ids.resize(hold.ids.len().max(place + 1), String::new());
        match std::mem::replace(&mut hold.ids[place], id.into()).as_str() {
            "" => self.tell("SilenceCreated", format!("silence {place} is held as {id}")),
            old if old != id => {
                self.tell("SilenceRecreated", format!("silence {place} is held as {id}, in place of {old}"))
            }
            _ => {}
        }
    }

    /// Takes note that a write failed, or without one, that Alertmanager could not be asked.
    pub fn failed(&mut self, write: Option<&Write>, why: &str, now: Timestamp) {
        if write.map_or(self.wanted.is_empty(), |write| write.place.is_none()) {
            self.warn_once("SilenceExpireFailed", 0, format!("{why}; any silence ends by itself within 25m"));
            if self.changed.is_some_and(|changed| now < later(changed, LEASE)) {
                self.due = Some(later(now, RENEWAL));
            }
        } else {
            self.warn_once("SilenceEnsureFailed", write.and_then(|it| it.place).unwrap_or(usize::MAX), why.into());
        }
    }

    /// Takes note that there is no Alertmanager to ask.
    pub fn lacks_alertmanager(&mut self) {
        if !self.wanted.is_empty() {
            self.warn_once("SilencesNotConfigured", 0, "the operator has no Alertmanager address".into());
        }
    }

    /// Ends the turn.
    pub fn notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    fn tell(&mut self, reason: &'static str, note: String) {
        self.notices.push(Notice { reason, is_warning: false, note });
    }

    fn warn_once(&mut self, reason: &'static str, place: usize, note: String) {
        if self.warned.insert((reason, place)) {
            self.notices.push(Notice { reason, is_warning: true, note });
        }
    }
}

fn later(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}
