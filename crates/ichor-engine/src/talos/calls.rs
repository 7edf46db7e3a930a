//! A task for each of a run's calls, since a pull or an install takes minutes and the loop must go on turning.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ichor_plan::Outcome;
use ichor_plan::run::Call;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::deed;
use crate::{Access, SystemClock, describe};

/// An outcome is read again until the turn that read it has been recorded, which a rebooting API can put off.
const KEPT: Duration = Duration::from_secs(30 * 60);

type Ending = watch::Receiver<Option<(Outcome, Instant)>>;

/// Dropping this ends the calls.
#[derive(Default)]
pub(super) struct Calls {
    endings: BTreeMap<String, Ending>,
    tasks: JoinSet<()>,
}

impl Calls {
    pub(super) fn start(&mut self, access: &Access, mut calls: Vec<Call>, changed: &Arc<Notify>) {
        calls.sort_by_key(|call| call.goes_last);
        let mut started: Vec<Ending> = Vec::new();
        for call in calls {
            let (sender, ending) = watch::channel(None);
            let ahead = if call.goes_last { started.clone() } else { vec![] };
            started.push(ending.clone());
            self.endings.insert(call.id.clone(), ending);

            let (access, changed) = (access.clone(), changed.clone());
            self.tasks.spawn(async move {
                for mut other in ahead {
                    let _ended_or_gone = other.changed().await;
                }
                let outcome = match access.credentials() {
                    Ok(credentials) => deed::carry_out(&call, &credentials, &SystemClock).await,
                    Err(error) => Outcome::NotDone(describe(&error)),
                };
                sender.send_replace(Some((outcome, Instant::now())));
                changed.notify_one();
            });
        }
    }

    pub(super) fn outcomes(&mut self) -> BTreeMap<String, Option<Outcome>> {
        while self.tasks.try_join_next().is_some() {}
        self.endings.retain(|_, ending| {
            // Asked first, since the task writes its outcome and then goes.
            let is_alive = ending.has_changed().is_ok();
            ending.borrow().as_ref().map_or(is_alive, |(_, ended)| ended.elapsed() < KEPT)
        });
        let outcome = |ending: &Ending| ending.borrow().as_ref().map(|(outcome, _)| outcome.clone());
        self.endings.iter().map(|(id, ending)| (id.clone(), outcome(ending))).collect()
    }
}
