//! Probes a cluster's ranges for blank machines, in a task of its own. It has no credentials to show.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use ichor_plan::{Blank, Contact, Sweep};
use tokio::net::TcpStream;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::look;

const TALOS_PORT: u16 = 50_000;

/// With these, a /22 in which nothing answers takes six seconds, and a lost SYN is sent again in time.
const AT_ONCE: usize = 256;
const KNOCK_DEADLINE: Duration = Duration::from_millis(1_500);

/// For an address that takes the connection and then says too little.
const LOOK_DEADLINE: Duration = Duration::from_secs(10);

type Sightings = BTreeMap<IpAddr, Blank>;

pub(super) struct Scanner {
    sweep: watch::Sender<Sweep>,
    sightings: watch::Sender<Sightings>,
    _task: AbortOnDropHandle<()>,
}

impl Scanner {
    pub(super) fn start(changed: Arc<Notify>) -> Self {
        let (sweep, sightings) = (watch::Sender::default(), watch::Sender::default());
        let task = tokio::spawn(run(sweep.subscribe(), sightings.clone(), changed));
        Self { sweep, sightings, _task: AbortOnDropHandle::new(task) }
    }

    /// Goes on with this sweep, and returns what has been seen within it.
    pub(super) fn steer(&self, sweep: Sweep) -> BTreeMap<String, Blank> {
        // What was seen at an address before it became a machine's must not come back when that machine moves on.
        self.sightings.send_modify(|seen| seen.retain(|address, _| sweep.addresses.contains(address)));
        self.sweep.send_if_modified(|old| {
            let is_news = !sweep.addresses.is_subset(&old.addresses) || sweep.pause != old.pause;
            *old = sweep;
            is_news
        });
        self.sightings.borrow().iter().map(|(address, blank)| (address.to_string(), blank.clone())).collect()
    }
}

async fn run(mut sweep: watch::Receiver<Sweep>, sightings: watch::Sender<Sightings>, changed: Arc<Notify>) {
    loop {
        let Sweep { addresses, pause } = sweep.borrow_and_update().clone();
        // An address may have been struck off since the round began.
        let probes = stream::iter(addresses).filter(|it| std::future::ready(sweep.borrow().addresses.contains(it)));
        let found: Sightings =
            probes.map(probe).buffer_unordered(AT_ONCE).filter_map(std::future::ready).collect().await;
        // A round is told whole, so that two machines with one identity are seen side by side.
        if sightings.send_replace(found.clone()) != found {
            changed.notify_one();
        }
        tokio::select! {
            () = sleep(pause.unsigned_abs()), if !pause.is_zero() => {}
            result = sweep.changed() => if result.is_err() { return },
        }
    }
}

async fn probe(address: IpAddr) -> Option<(IpAddr, Blank)> {
    timeout(KNOCK_DEADLINE, TcpStream::connect((address, TALOS_PORT))).await.ok()?.ok()?;
    match timeout(LOOK_DEADLINE, look(&address.to_string())).await.ok()? {
        Contact::Blank(blank) => Some((address, *blank)),
        _ => None,
    }
}
