//! Restoring etcd: the next step, from what the control planes show and what has been recorded.
//!
//! ```text
//! wipe until all are empty at once ─▶ upload ─▶ bootstrap ─▶ hold the operator ─▶ the others join ─▶ workers
//! ```
//!
//! The progress must be recorded before the step is taken.

pub(crate) mod hold;
mod lineup;
mod recovery;

use std::collections::BTreeMap;

use ichor_api::machine::Identity;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::lineup::{Lineup, cluster_name, newest_keys};
pub use self::recovery::{Newcomer, recovery_inputs};
use crate::machine::GRACE;
use crate::text::few;

/// Talos reads the whole snapshot before any data appears.
const BOOTSTRAP_PATIENCE: SignedDuration = SignedDuration::from_secs(30);
/// A control plane that has data after this many wipes gets it from somewhere.
const MOST_WIPES: u32 = 3;

/// How far a restore has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    /// The control planes by address. The first gets the snapshot.
    pub members: BTreeMap<String, Identity>,
    phase: Phase,
    wipes: BTreeMap<String, Wipe>,
    /// The boot in which the first was given the snapshot.
    uploaded_in: Option<String>,
    bootstrap_asked_at: Option<Timestamp>,
    bootstraps: u32,
    /// The boot in which the first said yes. Asking again would stop its etcd halfway, and not start it.
    bootstrapped_in: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Phase {
    #[default]
    Wiping,
    /// From here on, a control plane's data is the restored one.
    Recovering,
    Holding,
    Joining,
    Done,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wipe {
    boot_id: String,
    asked_at: Timestamp,
    /// In how many boots it was asked for.
    count: u32,
}

/// What a control plane shows, while it is neither installing nor going down.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    /// Changes at each boot.
    pub boot_id: String,
    /// Its etcd.
    pub etcd: Etcd,
}

/// A control plane's etcd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Etcd {
    /// It has not come far enough to tell whether it has data.
    Starting,
    /// It has no data, and waits for a bootstrap or for others to join.
    Empty,
    /// It has no data, and has given up.
    Stopped,
    /// It has data, and no quorum.
    Unhealthy,
    /// It has data and quorum.
    Healthy,
}

/// What to do next. Each control plane comes with the boot that the step is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Wipe EPHEMERAL on these together.
    Wipe(Vec<(String, String)>),
    /// Send the snapshot.
    Upload(String, String),
    /// Found etcd from the snapshot.
    Bootstrap(String, String),
    /// Through this one's API server, keep the operator from acting on the restored objects.
    Hold(String),
    /// Have the workers forget what they knew from after the snapshot.
    RefreshWorkers,
    /// Look again soon.
    Wait(String),
    /// Stop. A later run starts with the wipes.
    Fail(String),
    /// It is over.
    Done,
}

impl Progress {
    /// A restore of these control planes that has not begun.
    pub fn new(members: BTreeMap<String, Identity>) -> Self {
        Self { members, ..Self::default() }
    }

    /// Whether it is over.
    pub fn is_done(&self) -> bool {
        self.phase == Phase::Done
    }

    /// `views` says of each member what it shows, or why it does not.
    pub fn next(&mut self, views: &BTreeMap<String, Result<View, String>>, now: Timestamp) -> Step {
        let Some(first) = self.members.keys().next().cloned() else { return Step::Done };
        let seen = |address: &String| match views.get(address) {
            Some(Ok(view)) => Ok(view),
            Some(Err(why)) => Err(Step::Wait(format!("waiting for {address}: {why}"))),
            None => Err(Step::Wait(format!("waiting for {address}"))),
        };
        let lacking = |wanted: Etcd| -> Vec<_> {
            self.members.keys().filter(|it| !seen(it).is_ok_and(|view| view.etcd == wanted)).cloned().collect()
        };
        let (occupied, unhealthy) = (lacking(Etcd::Empty), lacking(Etcd::Healthy));
        match self.phase {
            Phase::Wiping if occupied.is_empty() => {
                self.phase = Phase::Recovering;
                self.next(views, now)
            }
            // One that is wiped while another is out of reach could join that one.
            Phase::Wiping => {
                match occupied.iter().filter(|it| !self.wipes.contains_key(*it)).find_map(|it| seen(it).err()) {
                    Some(wait) => wait,
                    None => self
                        .wipe(occupied.iter().filter_map(|it| Some((it, seen(it).ok()?))), now)
                        .unwrap_or_else(|| Step::Wait(format!("waiting for an empty etcd on {}", few(&occupied)))),
                }
            }
            Phase::Recovering => seen(&first).map_or_else(|wait| wait, |view| self.recover(first.clone(), view, now)),
            Phase::Holding => Step::Hold(first),
            Phase::Joining if unhealthy.is_empty() => Step::RefreshWorkers,
            Phase::Joining => {
                Step::Wait(match unhealthy.iter().find(|it| seen(it).is_ok_and(|it| it.etcd == Etcd::Stopped)) {
                    Some(stopped) => format!("{stopped} has given up joining etcd; reboot it"),
                    None => format!("waiting for {} to join etcd", few(&unhealthy)),
                })
            }
            Phase::Done => Step::Done,
        }
    }

    fn wipe<'a>(&mut self, occupied: impl Iterator<Item = (&'a String, &'a View)>, now: Timestamp) -> Option<Step> {
        let mut due = Vec::new();
        for (address, View { boot_id, .. }) in occupied.filter(|(_, view)| view.etcd != Etcd::Starting) {
            let count = match self.wipes.get(address) {
                Some(wipe) if wipe.boot_id != *boot_id => wipe.count + 1,
                Some(wipe) if now.duration_since(wipe.asked_at) < GRACE => continue,
                Some(wipe) => wipe.count,
                None => 1,
            };
            if count > MOST_WIPES {
                return Some(
                    self.fail(format!(
                        "{address} has data after each wipe: it joins a control plane that was not named"
                    )),
                );
            }
            self.wipes.insert(address.clone(), Wipe { boot_id: boot_id.clone(), asked_at: now, count });
            due.push((address.clone(), boot_id.clone()));
        }
        (!due.is_empty()).then_some(Step::Wipe(due))
    }

    fn recover(&mut self, address: String, view: &View, now: Timestamp) -> Step {
        let waited = self.bootstrap_asked_at.map(|asked| now.duration_since(asked));
        let is_overdue = waited.is_none_or(|waited| waited >= BOOTSTRAP_PATIENCE);
        let has_said_yes = self.bootstrapped_in.as_ref() == Some(&view.boot_id);
        match view.etcd {
            Etcd::Healthy | Etcd::Unhealthy | Etcd::Stopped if waited.is_none() => {
                self.start_over();
                Step::Wait(format!("{address} has not stayed empty"))
            }
            Etcd::Healthy => {
                self.phase = Phase::Holding;
                Step::Hold(address)
            }
            Etcd::Stopped if is_overdue => self.fail(format!(
                "{address} could not restore the snapshot; see: talosctl --nodes {address} service etcd"
            )),
            Etcd::Empty if is_overdue && self.uploaded_in.as_ref() != Some(&view.boot_id) => {
                Step::Upload(address, view.boot_id.clone())
            }
            Etcd::Empty if is_overdue && !has_said_yes => {
                (self.bootstrap_asked_at, self.bootstraps) = (Some(now), self.bootstraps.saturating_add(1));
                Step::Bootstrap(address, view.boot_id.clone())
            }
            Etcd::Unhealthy if is_overdue && self.bootstraps > 1 => Step::Wait(format!(
                "waiting for etcd to start on {address}; if its service has ended, reboot the machine"
            )),
            _ => Step::Wait(format!("waiting for etcd to start from the snapshot on {address}")),
        }
    }

    fn start_over(&mut self) {
        (self.phase, self.uploaded_in, self.bootstrap_asked_at) = (Phase::Wiping, None, None);
        (self.bootstraps, self.bootstrapped_in) = (0, None);
    }

    fn fail(&mut self, why: String) -> Step {
        self.start_over();
        self.wipes.clear();
        Step::Fail(why)
    }

    /// Notes that a bootstrap was refused, since the machine has data. One that is only pulling etcd's image looks empty
    /// too, so unless an earlier call may have got through, that data is not the snapshot's.
    pub fn note_data(&mut self) {
        if self.bootstraps <= 1 {
            self.start_over();
        }
    }

    /// Notes that a step has been carried out.
    pub fn confirm(&mut self, step: &Step) {
        match step {
            Step::Upload(_, boot_id) => self.uploaded_in = Some(boot_id.clone()),
            Step::Bootstrap(_, boot_id) => self.bootstrapped_in = Some(boot_id.clone()),
            Step::Hold(_) => self.phase = Phase::Joining,
            Step::RefreshWorkers => self.phase = Phase::Done,
            _ => {}
        }
    }
}
