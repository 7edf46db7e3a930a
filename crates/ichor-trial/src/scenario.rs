//! What a seed stands for. It is plain data, so that it can be shrunk and kept as a test.

use fastrand::Rng;
use serde::{Deserialize, Serialize};

/// A cluster, and what happens to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scenario {
    pub(crate) shape: Shape,
    pub(crate) policy: Policy,
    /// Each event, and how many writes and calls of the operators begin or end before it. A lull stands for any number.
    pub(crate) script: Vec<(u16, Event)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub(crate) control_planes: usize,
    pub(crate) workers: usize,
    /// Talos's minor at the start.
    pub(crate) talos: u8,
    /// Whether the machines are blank when the script begins.
    pub(crate) is_blank: bool,
}

impl Shape {
    /// One more stays blank, to replace another.
    pub(crate) fn members(self) -> usize {
        self.control_planes + self.workers
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Policy {
    /// Workers that may be down besides the first.
    pub(crate) more_unavailable: u8,
    pub(crate) has_canary: bool,
    pub(crate) has_window: bool,
    pub(crate) has_check: bool,
    pub(crate) rolls_back: bool,
    /// Whether the operator and its objects are in the cluster that it runs.
    pub(crate) is_self_hosted: bool,
}

/// A patch, by what it does to a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Patch {
    Live,
    Network,
    Reboot,
    ApiServer,
    BreaksKubelet,
}

/// Machines are numbers, taken modulo the count of members.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Event {
    Wish(Wish),
    Mishap(Mishap),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Wish {
    TalosPatch,
    TalosMinor,
    Kubernetes,
    Write(Patch),
    /// One edit of two objects, which arrive a second apart.
    WriteTwo,
    Delete(Patch),
    Reboot(usize),
    RebootAll,
    Replace(usize),
    Rotate,
    Abort,
    /// The same, while the next call that takes a machine down is slow to arrive.
    AbortInCall,
    TogglePause,
    Retry,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Mishap {
    Crash,
    SecondOperator,
    /// The next call that changes a machine.
    LoseRequest,
    LoseReply,
    /// The next write of a status.
    LoseWrite,
    LoseWriteReply,
    /// That many of the operators' reads, writes and calls from now, one takes so many seconds.
    Stall(u8, u8),
    /// The same, counting only the calls that change a machine.
    SlowCall(u8, u8),
    /// What is seen of a machine stays as it is for so many seconds.
    Stale(usize, u8),
    PowerOff(usize),
    Partition(usize),
    Mend(usize),
    SlowBoot(usize),
    FailBoot(usize),
    FailInstall(usize),
    FallBack(usize),
    /// Two machines get each other's address.
    Swap(usize, usize),
    Hotfix(usize),
    ToggleCheck,
    /// Another process takes the cluster lock, if it is free, for so many seconds.
    TakeLock(u8),
    CloseWindow,
}

impl Scenario {
    /// The same seed always gives the same one.
    pub fn draw(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let shape = Shape {
            control_planes: pick(rng, &[(8, 1), (11, 3), (1, 5)]),
            workers: pick(rng, &[(6, 0), (6, 1), (5, 2), (2, 3), (1, 4)]),
            talos: rng.u8(12..=14),
            is_blank: rng.u8(..16) == 0,
        };
        let policy = Policy {
            more_unavailable: pick(rng, &[(3, 0), (1, 1)]),
            has_canary: rng.u8(..5) == 0,
            has_window: rng.u8(..4) == 0,
            has_check: rng.u8(..3) == 0,
            rolls_back: rng.u8(..3) == 0,
            is_self_hosted: !shape.is_blank && rng.bool(),
        };
        let mut script = Vec::new();
        if !shape.is_blank {
            let wish = work(rng);
            script.push((0, Event::Wish(wish)));
            script.extend(trap(rng, wish).into_iter().flat_map(|event| timed(rng, event, 60)));
        }
        for _ in 0..rng.u8(1..=7) {
            let longest = pick(rng, &[(2, 3), (3, 12), (4, 50), (1, 120)]);
            let event = match rng.u8(..10) {
                0 => Event::Wish(work(rng)),
                1 => Event::Wish(second_thought(rng)),
                _ => Event::Mishap(mishap(rng)),
            };
            script.extend(timed(rng, event, longest));
        }
        Self { shape, policy, script }
    }

    /// Each differs from this one by one step towards less.
    pub(crate) fn simplifications(&self) -> Vec<Self> {
        let with = |change: &dyn Fn(&mut Self)| {
            let mut simpler = self.clone();
            change(&mut simpler);
            simpler
        };
        let mut all = Vec::new();
        for (index, &(wait, _)) in self.script.iter().enumerate() {
            all.push(with(&|it| _ = it.script.remove(index)));
            all.push(with(&|it| {
                it.script.remove(index);
                it.script.get_mut(index).into_iter().for_each(|(next, _)| *next += wait);
            }));
        }
        all.extend((self.shape.workers > 0).then(|| with(&|it| it.shape.workers -= 1)));
        all.extend((self.shape.control_planes > 1).then(|| with(&|it| it.shape.control_planes -= 2)));
        let flags: [fn(&mut Policy); 6] = [
            |it| it.more_unavailable = 0,
            |it| it.has_canary = false,
            |it| it.has_window = false,
            |it| it.has_check = false,
            |it| it.rolls_back = false,
            |it| it.is_self_hosted = false,
        ];
        all.extend(flags.iter().map(|clear| with(&|it| clear(&mut it.policy))).filter(|it| it.policy != self.policy));
        all
    }
}

fn pick<T: Copy>(rng: &mut Rng, weighted: &[(u32, T)]) -> T {
    let mut left = rng.u32(..weighted.iter().map(|(weight, _)| weight).sum::<u32>());
    let chosen = weighted.iter().find(|(weight, _)| left.checked_sub(*weight).map(|rest| left = rest).is_none());
    chosen.expect("the draw is below the sum").1
}

/// What makes a wish most dangerous. By chance alone, the two would seldom meet.
fn trap(rng: &mut Rng, wish: Wish) -> Option<Event> {
    let trap = match wish {
        Wish::Replace(machine) => Event::Mishap(Mishap::Swap(machine, rng.usize(..60))),
        Wish::Write(Patch::BreaksKubelet) => Event::Wish(Wish::Write(patch(rng))),
        _ => return None,
    };
    pick(rng, &[(1, Some(trap)), (2, None)])
}

/// An event after a wait, and just before it any cover.
fn timed(rng: &mut Rng, event: Event, longest: u16) -> Vec<(u16, Event)> {
    let events = cover(rng, event).into_iter().map(Event::Mishap).chain([event]);
    events.enumerate().map(|(index, event)| (rng.u16(..if index == 0 { longest } else { 2 }), event)).collect()
}

/// What keeps the operator from noticing an event in time.
fn cover(rng: &mut Rng, event: Event) -> Vec<Mishap> {
    let (count, covers) = match event {
        Event::Mishap(Mishap::Swap(one, other)) => {
            (pick(rng, &[(1, 0), (1, 1), (2, 2)]), vec![Mishap::Stale(one, 20), Mishap::Stale(other, 20)])
        }
        Event::Mishap(Mishap::Stall(..) | Mishap::SlowCall(..)) | Event::Wish(Wish::AbortInCall) => return vec![],
        _ => (pick(rng, &[(5, 0), (1, 1)]), vec![Mishap::Stall(rng.u8(..3), rng.u8(3..=8))]),
    };
    covers.into_iter().take(count).collect()
}

fn patch(rng: &mut Rng) -> Patch {
    pick(
        rng,
        &[(3, Patch::Live), (2, Patch::Network), (4, Patch::Reboot), (2, Patch::ApiServer), (1, Patch::BreaksKubelet)],
    )
}

fn work(rng: &mut Rng) -> Wish {
    let (machine, patch) = (rng.usize(..60), patch(rng));
    let wishes = [
        (8, Wish::TalosPatch),
        (3, Wish::TalosMinor),
        (2, Wish::Kubernetes),
        (10, Wish::Write(patch)),
        (1, Wish::WriteTwo),
        (2, Wish::Reboot(machine)),
        (4, Wish::RebootAll),
        (5, Wish::Replace(machine)),
        (2, Wish::Rotate),
    ];
    pick(rng, &wishes)
}

fn second_thought(rng: &mut Rng) -> Wish {
    let patch = patch(rng);
    pick(
        rng,
        &[(3, Wish::Abort), (2, Wish::AbortInCall), (2, Wish::TogglePause), (1, Wish::Retry), (2, Wish::Delete(patch))],
    )
}

fn mishap(rng: &mut Rng) -> Mishap {
    let (machine, other) = (rng.usize(..60), rng.usize(..60));
    let mishaps = [
        (10, Mishap::Crash),
        (3, Mishap::SecondOperator),
        (3, Mishap::LoseRequest),
        (6, Mishap::LoseReply),
        (2, Mishap::LoseWrite),
        (2, Mishap::LoseWriteReply),
        (4, Mishap::Stall(rng.u8(..16), rng.u8(1..=8))),
        (3, Mishap::SlowCall(rng.u8(..3), rng.u8(3..=8))),
        (4, Mishap::Stale(machine, rng.u8(1..=20))),
        (4, Mishap::PowerOff(machine)),
        (4, Mishap::Partition(machine)),
        (3, Mishap::Mend(machine)),
        (2, Mishap::SlowBoot(machine)),
        (1, Mishap::FailBoot(machine)),
        (2, Mishap::FailInstall(machine)),
        (2, Mishap::FallBack(machine)),
        (2, Mishap::Swap(machine, other)),
        (2, Mishap::Hotfix(machine)),
        (2, Mishap::ToggleCheck),
        (1, Mishap::TakeLock(rng.u8(10..200))),
        (2, Mishap::CloseWindow),
    ];
    pick(rng, &mishaps)
}
