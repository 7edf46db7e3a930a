//! Plays a scenario: polls the operators' tasks in turn, moves time, and reads the script.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Waker};
use std::time::Duration;

use ichor_engine::Reconciler;

use crate::fixtures;
use crate::kubernetes::Client;
use crate::machines::Watches;
use crate::oracle::{Finding, Rule};
use crate::scenario::{Event, Mishap, Scenario, Shape};
use crate::store::edited;
use crate::world::{Shared, World};

/// With no write or call for this long, a script goes on to its next event, and afterwards the owner tidies up.
const LULL: Duration = Duration::from_secs(75);
/// How long a cluster has to converge once the faults have stopped. It spans several windows.
const PATIENCE: Duration = Duration::from_hours(4);
const RETRY: Duration = Duration::from_secs(2);
/// An operator that has nothing to do looks less and less often, down to this. That only makes it late.
const SLOWEST: Duration = Duration::from_secs(60);

/// How a scenario went.
pub struct Report {
    /// The first rule that was broken.
    pub finding: Option<Finding>,
    /// What happened, if that was asked for.
    pub trace: Vec<String>,
    /// How many turns the operators took.
    pub turns: u64,
}

type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

/// One process, as its drivers know it.
#[derive(Clone)]
pub(crate) struct Operator {
    pub(crate) id: usize,
    pub(crate) world: Shared,
    process: Arc<Mutex<Process>>,
}

#[derive(Default)]
struct Process {
    turn_began: Duration,
    spawned: Vec<Task>,
}

impl Operator {
    fn process(&self) -> MutexGuard<'_, Process> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.process().spawned.push(Box::pin(task));
    }

    pub(crate) fn begin_turn(&self) {
        let mut world = self.world.lock();
        world.turns += 1;
        self.process().turn_began = world.now;
    }

    pub(crate) fn turn_began(&self) -> Duration {
        self.process().turn_began
    }

    async fn run(self) {
        let (world, mut least) = (self.world.clone(), Duration::ZERO);
        let mut reconciler =
            Reconciler::new(self.clone(), Watches::new(self.clone()), Client::new(self), world.clone());
        loop {
            let (news, beats) = {
                let world = world.lock();
                (world.news, world.beats)
            };
            let recheck = reconciler.pass().await.ok().flatten().map_or(RETRY, |pass| pass.recheck);
            let is_idle = world.lock().beats == beats && !recheck.is_zero();
            least = if is_idle { (least * 2).clamp(Duration::from_millis(500), SLOWEST) } else { Duration::ZERO };
            world.wait(recheck.max(least), |world| world.news != news).await;
        }
    }
}

struct Running {
    operator: Operator,
    tasks: Vec<Task>,
    /// The machine and the boot that it dies with.
    host: Option<(usize, String)>,
}

struct Stage {
    world: Shared,
    /// The second is one that leader election should have kept out.
    operators: [Option<Running>; 2],
    /// The count of beats, and when it got there.
    last_beat: (u64, Duration),
}

/// Plays a scenario to its end, or to the first broken rule.
pub fn run(Scenario { shape, policy, script }: &Scenario, wants_trace: bool) -> Report {
    let mut world = if shape.is_blank { World::blank(*shape) } else { built(*shape) };
    (world.policy, world.trace, world.turns) = (*policy, wants_trace.then(Vec::new), 0);
    world.objects.cluster.spec.upgrade_strategy = fixtures::strategy(*policy);
    edited(&mut world.objects.cluster);

    let mut stage = Stage::new(world);
    stage.play(script.iter().copied().collect());
    stage.calm_down();
    let mut world = stage.world.lock();
    Report { finding: world.oracle.finding.take(), trace: world.trace.take().unwrap_or_default(), turns: world.turns }
}

/// A cluster that Ichor has built without a fault. Many scenarios begin with the same one.
fn built(shape: Shape) -> World {
    thread_local!(static BUILT: RefCell<HashMap<Shape, World>> = RefCell::default());
    let build = || {
        let mut stage = Stage::new(World::blank(shape));
        stage.calm_down();
        stage.world.lock().clone()
    };
    BUILT.with_borrow_mut(|known| known.entry(shape).or_insert_with(build).clone())
}

impl Stage {
    fn new(world: World) -> Self {
        Self { last_beat: (world.beats, world.now), world: Shared::new(world), operators: [None, None] }
    }

    fn play(&mut self, mut script: VecDeque<(u16, Event)>) {
        let mut since = self.last_beat.0;
        while let Some(&(wait, event)) = script.front().filter(|_| !self.has_failed()) {
            let is_lull = self.step();
            if is_lull || self.last_beat.0 >= since + u64::from(wait) {
                script.pop_front();
                since = self.last_beat.0;
                self.happen(event);
            }
        }
        // The last fault has its time too.
        while !self.has_failed() && !self.step() && self.last_beat.0 < since + 200 {}
    }

    fn happen(&mut self, event: Event) {
        self.world.lock().note(|| format!("== {event:?}"));
        match event {
            Event::Mishap(Mishap::Crash) => self.operators[0] = None,
            Event::Mishap(Mishap::SecondOperator) => self.operators[1] = Some(self.start(1, None)),
            Event::Mishap(mishap) => self.world.lock().suffer(mishap),
            Event::Wish(wish) => self.world.lock().wish(wish),
        }
    }

    fn calm_down(&mut self) {
        self.operators[1] = None;
        let deadline = {
            let mut world = self.world.lock();
            world.note(|| "== the faults stop".into());
            world.mend_all();
            world.now + PATIENCE
        };
        let limit = self.last_beat.0 + 20_000;
        while !self.has_failed() {
            let is_lull = self.step();
            let world = &mut *self.world.lock();
            if !is_lull && self.last_beat.0 < limit {
                continue;
            }
            let is_late = world.now > deadline || self.last_beat.0 >= limit;
            match (world.shortfall(), world.litter()) {
                (None, None) => return,
                (None, Some(litter)) => world.find(Rule::Tidiness, litter),
                (Some(shortfall), _) if is_late => world.find(Rule::Convergence, shortfall),
                (Some(_), _) => {
                    world.mend_all();
                    world.tidy_up();
                    // The operator goes with the last kubelet that it may run on, so its owner runs the loop outside.
                    let has_lost_a_home = world.has_broken_kubelet() || world.person.written_off.is_some();
                    world.policy.is_self_hosted &= self.operators[0].is_some() || !has_lost_a_home;
                }
            }
        }
    }

    fn has_failed(&self) -> bool {
        self.world.lock().oracle.finding.is_some()
    }

    fn start(&self, id: usize, host: Option<(usize, String)>) -> Running {
        let operator = Operator { id, world: self.world.clone(), process: Arc::default() };
        Running { tasks: vec![Box::pin(operator.clone().run())], operator, host }
    }

    /// Keeps the first operator running, on a machine of the cluster if that is where it lives.
    fn supervise(&mut self) {
        let mut world = self.world.lock();
        let is_gone = |(index, boot): &(usize, String)| {
            world.kubernetes.operator_host != Some(*index) || world.rack.view(*index).boot_id() != Some(boot)
        };
        self.operators[0].take_if(|running| running.host.as_ref().is_some_and(is_gone));
        if self.operators[0].is_some() {
            return;
        }
        let mut host = None;
        if world.policy.is_self_hosted {
            let nodes = world.kubernetes.nodes.iter().filter(|(index, _)| world.rack.view(**index).kubelet().is_some());
            // A pod that was not evicted starts again where it was, cordon or not.
            let mut hosts = nodes
                .filter(|(index, node)| !node.view.unschedulable || world.kubernetes.operator_host == Some(**index));
            let Some((&index, _)) = hosts.next_back() else { return };
            host = world.rack.view(index).boot_id().map(|boot| (index, boot.to_owned()));
            world.kubernetes.operator_host = Some(index);
        }
        world.note(|| {
            format!("operator 0 starts{}", host.as_ref().map(|(index, _)| format!(" on m{index}")).unwrap_or_default())
        });
        drop(world);
        self.operators[0] = Some(self.start(0, host));
    }

    /// Lets every task go as far as it can at the next moment. Returns whether a lull has just been completed.
    fn step(&mut self) -> bool {
        {
            let mut world = self.world.lock();
            world.wake_by(self.last_beat.1 + LULL);
            world.advance();
            world.end_staleness();
            world.attend();
        }
        self.supervise();
        let (news, context) = (self.world.lock().news, &mut Context::from_waker(Waker::noop()));
        for Running { operator, tasks, .. } in self.operators.iter_mut().flatten() {
            tasks.retain_mut(|task| task.as_mut().poll(context).is_pending());
            let mut spawned = std::mem::take(&mut operator.process().spawned);
            spawned.retain_mut(|task| task.as_mut().poll(context).is_pending());
            tasks.append(&mut spawned);
        }

        let mut world = self.world.lock();
        let (now, is_lull) = (world.now, world.beats == self.last_beat.0 && world.now >= self.last_beat.1 + LULL);
        if is_lull || world.beats != self.last_beat.0 {
            self.last_beat = (world.beats, now);
        }
        if is_lull || world.news != news {
            world.wake_by(now);
        }
        is_lull
    }
}
