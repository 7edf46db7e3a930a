//! The loop for tuppr's kinds, which upgrades the cluster that holds them.

mod rival;
mod store;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::try_join;
use ichor_api::tuppr::{Phase, Upgrade};
use ichor_plan::Observed;
use ichor_plan::run::{Name, Work};
use ichor_plan::silence::Hold;
use ichor_plan::tuppr::{Decision, Event, Inputs, NodeFacts, Plan};
use jiff::Timestamp;
use kube::Client;
use tokio::sync::Notify;

use self::rival::Rivals;
use self::store::UpgradeStore;
use crate::alertmanager::Silencer;
use crate::kubernetes::KubeCluster;
use crate::talos::TalosMachines;
use crate::{Access, Drivers, Error, Machines, ManagedCluster, Target};

/// The Secret that holds the talosconfig, unless another is named.
pub const TALOSCONFIG_SECRET: &str = "ichor-talosconfig";

/// The talosconfig's key in that Secret.
pub const TALOSCONFIG_KEY: &str = "config";

/// For a status that could not be stored. A conflict wakes the loop sooner.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Where the loop runs.
#[derive(Clone, Debug)]
pub struct Options {
    /// The namespace of the talosconfig's Secret, and of hooks.
    pub namespace: String,
    /// That Secret's name.
    pub talosconfig_secret: String,
    /// The pod that this process runs in.
    pub own_pod: Option<Name>,
}

/// Drives a cluster towards its `TalosUpgrade`s and its `KubernetesUpgrade`.
pub struct Upgrader<C> {
    store: UpgradeStore,
    rivals: Rivals,
    silencer: Silencer,
    drivers: Drivers<TalosMachines, KubeCluster>,
    now: C,
}

/// What one turn of the loop left behind.
pub struct Pass {
    /// Each object as recorded, with what was told of it.
    pub decisions: Vec<Decision>,
    /// What is known of each Node.
    pub nodes: Vec<NodeFacts>,
    /// When to take the next turn, if nothing is seen to change before.
    pub recheck: Duration,
}

impl<C: Fn() -> Timestamp> Upgrader<C> {
    /// A loop with this clock. `changed` is notified when something that a run waits for may have happened.
    ///
    /// The client must not retry by itself.
    pub fn new(client: Client, options: Options, silencer: Silencer, changed: Arc<Notify>, now: C) -> Self {
        let Options { namespace, talosconfig_secret, own_pod } = options;
        let managed = KubeCluster::local(client.clone(), "upgrades".into(), changed.clone(), own_pod);
        Self {
            rivals: Rivals::new(client.clone(), &namespace),
            store: UpgradeStore::new(client, Name { namespace, name: talosconfig_secret }),
            drivers: Drivers::new(TalosMachines::new(changed), managed),
            silencer,
            now,
        }
    }

    /// Takes one turn. It may be dropped at any point: the next one resumes from what was recorded.
    pub async fn pass(&mut self) -> Result<Pass, Error> {
        let (mut inputs, access, rival) = try_join!(self.store.load(), self.store.access(), self.rivals.find())?;
        (inputs.rival, inputs.lacks_credentials) = (rival, access.as_ref().err().cloned());
        let access = access.ok();
        let observed = self.observe(&inputs, access.as_ref()).await;

        let plan = ichor_plan::tuppr::plan(&inputs, &observed, (self.now)());
        let Plan { mut decisions, questions, needs_lock, recheck, nodes } = plan;
        self.drivers.managed.hold_lock(needs_lock).await?;

        let (mut work, mut recheck) = (Work::default(), recheck.unsigned_abs());
        for (decision, recorded) in decisions.iter_mut().zip(&inputs.upgrades) {
            if let Err(error) = self.store.record(decision, recorded).await {
                error.log();
                (decision.object, decision.events, decision.facts) = (recorded.clone(), vec![], vec![]);
                recheck = RETRY_PAUSE;
                continue;
            }
            log_detail(decision, recorded);
            // tuppr's silences are its own for as long as it runs.
            if inputs.rival.is_none() || recorded.progress().is_some_and(|progress| progress.open_run().is_some()) {
                self.keep_silences(decision).await;
            }
            let Work { edits, calls } = std::mem::take(&mut decision.work);
            work.edits.extend(edits);
            work.calls.extend(calls);
        }
        if let Some(access) = &access
            && self.drivers.carry_out(access, work, questions).await
        {
            recheck = Duration::ZERO;
        }
        for Decision { object, events, .. } in &decisions {
            for event in events {
                self.publish(object, event).await;
            }
        }
        Ok(Pass { decisions, nodes, recheck })
    }

    async fn observe(&mut self, inputs: &Inputs, access: Option<&Access>) -> Observed {
        let Some(access) = access else {
            self.drivers.machines.forget_all();
            return Observed::default();
        };
        // The machines stay watched while the API is away, as it is when a lone control plane reboots.
        let Some(kubernetes) = self.drivers.managed.observe(access, &[]).await else { return Observed::default() };
        let endpoints = ichor_plan::tuppr::endpoints(&inputs.upgrades, &kubernetes);
        let targets: BTreeMap<_, _> =
            endpoints.into_iter().map(|(node, endpoint)| (node, Target { endpoint, trusted: true })).collect();
        let machines = self.drivers.machines.observe(access, targets);
        Observed {
            machines,
            kubernetes: Some(kubernetes),
            answers: self.drivers.answers(access).await,
            ..Observed::default()
        }
    }

    async fn keep_silences(&mut self, Decision { object, events, .. }: &mut Decision) {
        let Upgrade::Talos(talos) = &*object else { return };
        let Some(status) = &talos.status else { return };
        let held = Hold { ids: status.alert_silence_ids.clone(), since: status.alert_silences_since };
        // The checks between two batches wait for the very recovery that the silences cover.
        let is_on = |phase: Phase| phase.is_in_flight() || phase == Phase::HealthChecking && status.progress.has_turn;
        let in_flight = status.progress.phase.is_some_and(is_on) && talos.metadata.deletion_timestamp.is_none();

        let mut hold = held.clone();
        let author = format!("tuppr/{}", object.name());
        let notices = self.silencer.keep(&author, &talos.spec.silences, &mut hold, in_flight, (self.now)()).await;
        events.extend(notices.iter().map(|notice| Event::new(notice.reason, notice.is_warning, &notice.note)));
        if hold != held {
            self.store.record_silences(object, &hold).await.unwrap_or_else(|error| error.log());
        }
    }

    async fn publish(&self, object: &Upgrade, event @ Event { reason, note, is_warning }: &Event) {
        if *is_warning {
            tracing::warn!(%object, reason, "{note}");
        } else {
            tracing::info!(%object, reason, "{note}");
        }
        self.store.publish(object, event).await;
    }
}

/// Logs what is worth no event, at the usual level if the object has `policy.debug`.
fn log_detail(Decision { object, work, .. }: &Decision, recorded: &Upgrade) {
    let state =
        |it: &Upgrade| it.progress().and_then(|progress| Some(format!("{}: {}", progress.phase?, progress.message)));
    let new_state = state(object).filter(|new| Some(new) != state(recorded).as_ref());
    let calls =
        work.calls.iter().map(|call| format!("calling {} at {}: {}", call.machine, call.endpoint, call.deed.name()));
    for line in new_state.into_iter().chain(calls) {
        if matches!(object, Upgrade::Talos(object) if object.spec.policy.debug) {
            tracing::info!(%object, "{line}");
        } else {
            tracing::debug!(%object, "{line}");
        }
    }
}
