//! The rules, judged from what is true of the machines and not from what Ichor believes.
//!
//! No call can be fenced, so a mishap that comes after the turn that planned a call has begun is not held against Ichor.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ichor_api::operation::OperationType;
use ichor_api::{Reported, ResourceExt, TalosOperation};
use talos_proto::machine::apply_configuration_request::Mode;
use talos_sim::memory::{Call, Port};

use crate::fixtures::{self, KEYS, WINDOW_LENGTH, WINDOW_PERIOD};
use crate::person::Editions;
use crate::scenario::Patch;
use crate::world::World;

/// What must always hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// No call costs etcd its quorum.
    Quorum,
    /// Ichor has one control plane down at most, and no more workers than are allowed.
    Budget,
    /// No machine is started on outside a window, past a failing check, or under another's lock.
    Gate,
    /// No step is taken twice.
    Once,
    /// A call reaches the machine that it was meant for.
    Identity,
    /// A machine is sent only a config that was asked for, and loses no edit by hand unasked.
    Consent,
    /// An operation's call is on record before it is made.
    Record,
    /// Nothing else happens that the simulator's watchdog forbids.
    Watchdog,
    /// Once the faults stop, the cluster becomes what is wanted.
    Convergence,
    /// It then has no cordon, taint or lock.
    Tidiness,
}

/// A rule that was broken.
#[derive(Clone, Debug)]
pub struct Finding {
    /// Which.
    pub rule: Rule,
    /// How.
    pub what: String,
}

impl std::fmt::Display for Finding {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:?}: {}", self.rule, self.what)
    }
}

/// Where a call comes from.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) operator: usize,
    pub(crate) meant: usize,
    pub(crate) turn_began: Duration,
    pub(crate) connected: Duration,
}

#[derive(Clone, Default)]
pub(crate) struct Oracle {
    pub(crate) finding: Option<Finding>,
    /// Whether etcd has got far enough to spare a member.
    pub(crate) has_had_three_voters: bool,
    /// Every whole state of the patches but the first, which has none.
    wishes: BTreeSet<Editions>,
    /// When each machine was last hit.
    strikes: BTreeMap<usize, Duration>,
    hotfixes: BTreeMap<usize, Duration>,
    /// The machines that Ichor has sent down and that are not back, with the boot that they were in.
    down: BTreeMap<usize, String>,
    /// When each control plane's etcd last became unhealthy, and until when it stayed so.
    ailments: BTreeMap<usize, (Duration, Option<Duration>)>,
    /// Each call that took a machine down, by operation, leg, attempt, machine and name.
    steps: BTreeSet<String>,
    /// The machines that were installed with a patch that breaks the kubelet, and so never had any to lose.
    born_broken: BTreeSet<usize>,
    /// The boots in which a config has been tried.
    tried: BTreeSet<String>,
    /// The second of the hour at which the window opens, and since when.
    window: (u64, Duration),
}

impl Oracle {
    pub(crate) fn note_wish(&mut self, editions: Editions) {
        self.wishes.insert(editions);
    }

    pub(crate) fn note_strike(&mut self, machine: usize, now: Duration) {
        self.strikes.insert(machine, now);
    }

    pub(crate) fn note_hotfix(&mut self, machine: usize, now: Duration) {
        self.hotfixes.insert(machine, now);
    }

    pub(crate) fn give_up_hotfix(&mut self, machine: usize) {
        self.hotfixes.remove(&machine);
    }

    pub(crate) fn move_window(&mut self, opens: u64, now: Duration) {
        self.window = (opens, now);
    }
}

pub(crate) fn takes_down(call: &Call) -> bool {
    matches!(call, Call::Upgrade(_) | Call::Reboot | Call::Rollback | Call::Reset(_) | Call::Shutdown)
}

fn name_of(call: &Call) -> String {
    match call {
        Call::Apply { mode, config, .. } => {
            format!("Apply {mode:?} {:?}", Patch::ALL.map(|it| it.edition_in(config).unwrap_or(0)))
        }
        Call::Upgrade(request) => format!("Upgrade {}", request.image),
        Call::Reset(_) => "Reset".into(),
        other => format!("{other:?}"),
    }
}

impl World {
    pub(crate) fn find(&mut self, rule: Rule, what: String) {
        self.note(|| format!("!! {what}"));
        self.oracle.finding.get_or_insert(Finding { rule, what });
    }

    /// Makes a call of Ichor's, and judges it if the machine takes it.
    pub(crate) fn watch_call(&mut self, index: usize, call: Call, origin: Origin) -> Result<(), talos_client::Error> {
        let machine = self.rack.view(index);
        let (boot, was_working) = (machine.boot_id().unwrap_or_default().to_owned(), machine.kubelet().is_some());
        let lasting = machine.persistent_config().or(machine.config().filter(|_| !self.oracle.tried.contains(&boot)));
        let is_repeat = match call {
            Call::Apply { config, mode: Mode::Try, .. } => machine.config() == Some(config),
            Call::Apply { config, mode: Mode::Staged, .. } => lasting == Some(config),
            Call::Apply { config, .. } => machine.config() == Some(config) && lasting == Some(config),
            _ => false,
        };
        self.oracle.tried.extend(matches!(call, Call::Apply { mode: Mode::Try, .. }).then(|| boot.clone()));
        let breaks = matches!(call, Call::Apply { config, .. } if Patch::BreaksKubelet.edition_in(config).is_some());
        if breaks && machine.port() == Port::Maintenance {
            self.oracle.born_broken.insert(index);
        } else if was_working {
            self.oracle.born_broken.remove(&index);
        }
        let had_hotfix = machine.config().is_some_and(|it| it.contains("hotfix"));
        let expelled = self.expelled_by(&call);
        let result = self.rack.call(index, call.clone());
        self.note(|| {
            format!(
                "operator {} -> m{index}: {}{}",
                origin.operator,
                name_of(&call),
                result.as_ref().map_or_else(|it| format!(": {}", it.message()), |_| String::new())
            )
        });
        result?;

        if index != origin.meant {
            self.find(
                Rule::Identity,
                format!("{} was meant for m{}, and reached m{index}", name_of(&call), origin.meant),
            );
        } else if let Some(other) = expelled.filter(|it| self.person.replaced != Some(*it)) {
            self.find(Rule::Identity, format!("m{other} was to stay, and its member was removed from etcd"));
        }
        self.judge_watchdog(origin);
        match call {
            Call::Apply { .. } if is_repeat => {
                self.find(Rule::Once, format!("m{index} was sent the config that it had"))
            }
            Call::Apply { config, .. } => self.judge_config(index, config, (had_hotfix, was_working), origin),
            _ if takes_down(&call) => {
                self.judge_repetition(index, &call);
                if was_working && !matches!(call, Call::Reset(_)) {
                    self.judge_budget(index, boot);
                }
            }
            _ => {}
        }
        self.follow_machines();
        Ok(())
    }

    /// The machine whose member the call removes. That shows only while its etcd runs.
    fn expelled_by(&self, call: &Call) -> Option<usize> {
        let &Call::RemoveEtcdMember(id) = call else { return None };
        self.machines().find(|&it| self.rack.view(it).etcd().is_some_and(|etcd| etcd.member == id))
    }

    fn judge_watchdog(&mut self, origin: Origin) {
        let was_overtaken =
            self.oracle.strikes.iter().any(|(it, when)| self.is_control_plane(*it) && *when >= origin.turn_began);
        for (address, violation) in self.rack.take_violations() {
            match violation.as_str() {
                "QuorumLost" if was_overtaken => {}
                "QuorumLost" => self.find(Rule::Quorum, format!("etcd lost its quorum through {address}")),
                _ if violation.starts_with("Second") => self.find(Rule::Once, format!("{violation} on {address}")),
                _ => self.find(Rule::Watchdog, format!("{violation} on {address}")),
            }
        }
    }

    fn judge_config(&mut self, index: usize, config: &str, (had_hotfix, was_working): (bool, bool), origin: Origin) {
        let (sent, is_control_plane) = (Patch::ALL.map(|it| it.edition_in(config)), self.is_control_plane(index));
        let fits = |wish: &Editions| {
            Patch::ALL
                .iter()
                .all(|&it| sent[it as usize] == wish[it as usize].filter(|_| is_control_plane || it.is_for_workers()))
        };
        if !self.oracle.wishes.iter().chain([&Editions::default()]).any(fits) {
            self.find(
                Rule::Consent,
                format!("m{index} was sent the patches {sent:?}, which were never asked for together"),
            );
        }
        let was_seen = self.oracle.hotfixes.get(&index).is_some_and(|when| *when < origin.connected);
        if had_hotfix && was_seen && !config.contains("hotfix") {
            self.find(Rule::Consent, format!("m{index} lost its edit by hand"));
        }
        let is_broken = |it: usize| self.rack.view(it).config().and_then(|it| Patch::BreaksKubelet.edition_in(it));
        let others = self.machines().filter(|it| !self.oracle.born_broken.contains(it));
        let victims = others.filter(|&it| is_broken(it).is_some() && is_broken(it) == is_broken(index)).count();
        if was_working && victims > 1 + usize::from(self.policy.more_unavailable) && self.oracle.strikes.is_empty() {
            self.find(Rule::Budget, format!("a patch that breaks the kubelet went on to m{index}"));
        }
    }

    fn judge_repetition(&mut self, index: usize, call: &Call) {
        let name = fixtures::name(index);
        let step = self.objects.operations.iter().find_map(|operation| {
            let run = operation.status.as_ref()?.run.as_ref()?;
            run.working().find(|node| node.name == name && node.call.is_some())?;
            Some(format!(
                "{} leg {} attempt {:?}: {} on {name}",
                operation.name_any(),
                run.leg,
                run.failures.get(&name),
                name_of(call)
            ))
        });
        match step {
            None => self.find(Rule::Record, format!("no operation has {} on {name} on record", name_of(call))),
            Some(step) if !self.oracle.steps.insert(step.clone()) => self.find(Rule::Once, format!("twice: {step}")),
            Some(_) => {}
        }
    }

    fn judge_budget(&mut self, index: usize, boot: String) {
        self.oracle.down.insert(index, boot);
        let is_control_plane = self.is_control_plane(index);
        let is_member = |it: usize| {
            self.person.written_off != Some(it)
                && self.objects.machines.iter().any(|object| object.name_any() == fixtures::name(it))
        };
        let alike = Vec::from_iter(
            self.oracle
                .down
                .keys()
                .copied()
                .filter(|&it| self.is_control_plane(it) == is_control_plane && is_member(it)),
        );
        if alike.len() > if is_control_plane { 1 } else { 1 + usize::from(self.policy.more_unavailable) } {
            self.find(Rule::Budget, format!("it has the machines {alike:?} down at once"));
        }
    }

    /// A machine is back when it has booted anew and runs its services.
    pub(crate) fn note_returns(&mut self) {
        self.oracle.down.retain(|&index, boot| {
            let machine = self.rack.view(index);
            machine.boot_id() == Some(boot) || !machine.services().any(|(id, runs, _)| id == "cri" && runs)
        });
    }

    pub(crate) fn note_ailments(&mut self) {
        for index in self.machines() {
            let is_well = self.rack.view(index).services().any(|(id, _, healthy)| id == "etcd" && healthy);
            let voters = || self.rack.view(index).etcd().map_or(0, |it| it.members.iter().filter(|it| !it.2).count());
            self.oracle.has_had_three_voters = self.oracle.has_had_three_voters || is_well && voters() >= 3;
            let is_ailing = self.oracle.ailments.get(&index).is_some_and(|(_, until)| until.is_none());
            if is_well && is_ailing {
                self.oracle.ailments.entry(index).and_modify(|(_, until)| *until = Some(self.now));
            } else if !is_well && !is_ailing && self.is_control_plane(index) {
                self.oracle.ailments.insert(index, (self.now, None));
            }
        }
    }

    /// Whether its etcd has been unhealthy for a minute, as far as a stale view and a stall let that be known.
    fn needs_repair(&self, name: &str) -> bool {
        const DOUBT: Duration = Duration::from_secs(30);
        self.oracle.ailments.get(&fixtures::index(name)).is_some_and(|&(since, until)| {
            let until = until.unwrap_or(self.now);
            until - since + DOUBT >= Duration::from_mins(1) && self.now - until <= DOUBT
        })
    }

    /// The machines that this status of an operation starts on, and that are no repairs.
    pub(crate) fn starts_in(&self, new: &TalosOperation) -> Vec<String> {
        let nodes = |it: &TalosOperation| {
            it.status
                .iter()
                .flat_map(|it| &it.run)
                .flat_map(|run| run.nodes.iter().map(|node| (run.leg, node.name.clone(), node.before.was_down)))
                .collect::<Vec<_>>()
        };
        let old = self
            .objects
            .operations
            .iter()
            .find(|it| it.metadata.name == new.metadata.name)
            .map(nodes)
            .unwrap_or_default();
        // Between its first and last legs, a rotation leaves pods without the API, and so waits for nothing.
        let is_gated = |leg: u32| new.spec.r#type != OperationType::Rotation || leg == 0;
        nodes(new)
            .into_iter()
            .filter(|it| !old.contains(it) && !it.2 && !self.needs_repair(&it.1) && is_gated(it.0))
            .map(|(_, name, _)| name)
            .collect()
    }

    pub(crate) fn judge_starts(&mut self, machines: &[String], turn_began: Duration) {
        let (opens, moved) = self.oracle.window;
        let is_closed = |time: Duration| (time.as_secs() - opens) % WINDOW_PERIOD > WINDOW_LENGTH;
        let gates = [
            (
                "outside the window",
                self.policy.has_window && moved < turn_began && is_closed(turn_began) && is_closed(self.now),
            ),
            (
                "past a failing check",
                self.policy.has_check && self.kubernetes.check_fails_since.is_some_and(|it| it < turn_began),
            ),
            ("under another's lock", self.kubernetes.foreign_lock.is_some_and(|(since, _)| since < turn_began)),
        ];
        if let Some((how, _)) = gates.iter().find(|(_, is_shut)| *is_shut && !machines.is_empty()) {
            self.find(Rule::Gate, format!("it started on {machines:?} {how}"));
        }
    }

    /// What is not yet as wanted, if anything.
    pub(crate) fn shortfall(&self) -> Option<String> {
        let (cluster, person) = (&self.objects.cluster, &self.person);
        let state = |it: &dyn Fn() -> (String, String)| format!("{}: {}", it().0, it().1);
        if let Some(open) = self.objects.operations.iter().find(|it| !it.phase().is_over()) {
            return Some(state(&|| open.readiness()));
        } else if cluster.readiness().0 != "Ready" {
            return Some(state(&|| cluster.readiness()));
        } else if person.replaced.is_some() || person.is_rotating {
            return Some("the replacement or the rotation has not ended".into());
        }
        let has_rotated = self.objects.secrets.len() > 1;
        let is_as_wanted = |index: usize| {
            let (machine, is_control_plane) = (self.rack.view(index), self.is_control_plane(index));
            let has = |it: &Patch| {
                machine.config().and_then(|config| it.edition_in(config))
                    == person.editions[*it as usize].filter(|_| is_control_plane || it.is_for_workers())
            };
            machine.talos_version().as_ref() == Some(&cluster.spec.talos_version)
                && machine.kubelet().is_some_and(|image| image.ends_with(&cluster.spec.kubernetes_version))
                && matches!(machine.port(), Port::Mutual(_, [only]) if only == if has_rotated { &KEYS.new_ca } else { &KEYS.old_ca })
                && Patch::ALL.iter().all(has)
                && (!is_control_plane || machine.etcd().is_some_and(|it| it.members.len() == self.shape.control_planes))
        };
        let mut names = self.objects.machines.iter().map(ResourceExt::name_any);
        names
            .find(|name| !is_as_wanted(fixtures::index(name)))
            .map(|name| format!("the cluster is Ready, and {name} is not as wanted"))
    }

    /// What Ichor has left in the cluster, if anything.
    pub(crate) fn litter(&self) -> Option<String> {
        let is_marked =
            |it: &ichor_plan::NodeView| it.unschedulable || !it.taints.is_empty() || !it.annotations.is_empty();
        let marked = self.kubernetes.nodes.iter().find(|(_, node)| is_marked(&node.view));
        let lock = self.kubernetes.is_locked_by_operator.then(|| "the lock is still held".into());
        marked.map(|(index, node)| format!("m{index} has {:?}", node.view.annotations)).or(lock)
    }
}
