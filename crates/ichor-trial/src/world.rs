//! All that exists in a trial, and its time.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Duration;

use ichor_plan::Contact;
use jiff::Timestamp;
use talos_sim::memory::Rack;

use crate::fixtures::{self, BEGINNING};
use crate::kubernetes::Kubernetes;
use crate::mishaps::Pending;
use crate::oracle::Oracle;
use crate::person::Person;
use crate::scenario::{Policy, Shape};
use crate::store::Objects;

/// What a read, a write or a call takes, each way, unless it stalls.
const LATENCY: Duration = Duration::from_millis(2);

#[derive(Clone)]
pub(crate) struct World {
    pub(crate) shape: Shape,
    pub(crate) policy: Policy,
    pub(crate) now: Duration,
    pub(crate) rack: Rack,
    pub(crate) kubernetes: Kubernetes,
    pub(crate) objects: Objects,
    pub(crate) person: Person,
    pub(crate) pending: Pending,
    pub(crate) oracle: Oracle,
    /// What each machine shows to a caller with the right keys. It is made when it is first asked for.
    pub(crate) sights: Vec<Option<Contact>>,
    /// Counts what would wake an operator: a watch event, or the end of a call.
    pub(crate) news: u64,
    /// Counts the beginnings and ends of writes and calls, by which a script keeps time.
    pub(crate) beats: u64,
    pub(crate) turns: u64,
    /// When the first task that is waiting can go on.
    pub(crate) next_wake: Option<Duration>,
    /// Absent unless it is wanted, since it costs more than all the rest.
    pub(crate) trace: Option<Vec<String>>,
}

impl World {
    pub(crate) fn blank(shape: Shape) -> Self {
        let addresses = Vec::from_iter((0..=shape.members()).map(fixtures::address));
        let objects = Objects::new(shape);
        let rack = Rack::new(&addresses, &objects.cluster.spec.talos_version, 1, BEGINNING).expect("a release");
        Self {
            shape,
            policy: Policy::default(),
            now: BEGINNING,
            rack,
            kubernetes: Kubernetes::default(),
            objects,
            person: Person::default(),
            pending: Pending::default(),
            oracle: Oracle::default(),
            sights: vec![None; addresses.len()],
            news: 0,
            beats: 0,
            turns: 0,
            next_wake: None,
            trace: None,
        }
    }

    pub(crate) fn machines(&self) -> std::ops::Range<usize> {
        0..self.sights.len()
    }

    pub(crate) fn timestamp(&self) -> Timestamp {
        fixtures::timestamp(self.now)
    }

    pub(crate) fn note(&mut self, line: impl FnOnce() -> String) {
        let seconds = (self.now - BEGINNING).as_secs_f64();
        self.trace
            .iter_mut()
            .zip(Some(line))
            .for_each(|(trace, line)| trace.push(format!("{seconds:9.3}  {}", line())));
    }

    pub(crate) fn wake_by(&mut self, time: Duration) {
        self.next_wake = Some(self.next_wake.map_or(time, |earlier| earlier.min(time)));
    }

    /// Moves to the next moment at which anything happens.
    pub(crate) fn advance(&mut self) {
        let due = [self.next_wake.take(), self.rack.next_due(), self.kubernetes.next_due()];
        self.now = due.into_iter().flatten().min().unwrap_or(self.now).max(self.now);
        self.rack.advance(self.now);
        self.follow_machines();
    }

    /// Draws the consequences of whatever has happened to the machines.
    pub(crate) fn follow_machines(&mut self) {
        let mut has_changed = false;
        for machine in self.machines() {
            if self.rack.take_change(machine) {
                (self.sights[machine], has_changed) = (None, true);
            }
        }
        if has_changed || self.kubernetes.next_due().is_some_and(|due| due <= self.now) {
            self.news += 1;
            self.play_kubernetes();
            self.note_returns();
            self.note_ailments();
        }
    }
}

/// The world, as the drivers and the stage share it. Only one of them runs at a time.
#[derive(Clone)]
pub(crate) struct Shared(Arc<Mutex<World>>);

impl Shared {
    pub(crate) fn new(world: World) -> Self {
        Self(Arc::new(Mutex::new(world)))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives way at least once, and then until the time is up or `is_woken`.
    pub(crate) async fn wait(&self, length: Duration, is_woken: impl Fn(&World) -> bool) {
        let (until, mut has_given_way) = (self.lock().now + length, false);
        std::future::poll_fn(|context| {
            let mut world = self.lock();
            let is_over = world.now >= until || is_woken(&world);
            if std::mem::replace(&mut has_given_way, true) && is_over {
                return Poll::Ready(());
            }
            let now = world.now;
            world.wake_by(if is_over { now } else { until });
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }

    /// The way of one message, on which anything may happen.
    pub(crate) async fn travel(&self) {
        let delay = self.lock().take_stall().unwrap_or(LATENCY);
        self.wait(delay, |_| false).await;
    }

    /// The same for one that changes something, or tells that it has.
    pub(crate) async fn beat(&self) {
        self.lock().beats += 1;
        self.travel().await;
    }
}

impl ichor_engine::Clock for Shared {
    fn now(&self) -> Timestamp {
        self.lock().timestamp()
    }

    async fn sleep(&self, length: Duration) {
        self.wait(length, |_| false).await;
    }
}
