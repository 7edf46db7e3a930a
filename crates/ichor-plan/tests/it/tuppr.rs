//! tuppr's kinds against the fleet in memory.

mod images;
mod kubernetes;
mod life;
mod nodes;
mod turns;

use ichor_api::TalosMachine;
use ichor_api::tuppr::{KubernetesUpgrade, Progress, TalosUpgrade, TalosUpgradeStatus, Upgrade};
use ichor_plan::run::Work;
use ichor_plan::tuppr::{Event, Inputs, plan};
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::world::{Crash, World};

const PREFIX: &str = "tuppr.home-operations.com";

/// A running cluster that holds its own upgrades. Nothing manages it unless `manage` is called.
struct Home {
    world: World,
    inputs: Inputs,
    events: Vec<Event>,
    /// Each phase that an object entered, as `name phase`.
    phases: Vec<String>,
    writes: usize,
}

impl Home {
    /// Its Talos is the contract's `.3`, and its Kubernetes v1.34.1.
    fn new(contract: &str, machines: &[&str]) -> Self {
        let mut world = World::running(contract, machines);
        for TalosMachine { metadata, spec, .. } in world.inputs.machines.clone() {
            let name = metadata.name.unwrap();
            let node = world.node(&name);
            (node.address, node.uid) = (Some(spec.endpoint), format!("uid-{name}"));
            node.labels.insert("kubernetes.io/hostname".into(), name.clone());
            node.labels
                .extend(name.starts_with("cp").then(|| ("node-role.kubernetes.io/control-plane".into(), "".into())));
        }
        Self { world, inputs: Inputs::default(), events: vec![], phases: vec![], writes: 0 }
    }

    /// Lets the world's own objects be planned, and shows them to the upgrades.
    fn manage(&mut self, fields: Value) {
        self.world.edit(fields);
        let inputs = &self.world.inputs;
        self.inputs.clusters = vec![inputs.cluster.clone()];
        (self.inputs.machines, self.inputs.operations) = (inputs.machines.clone(), inputs.operations.clone());
    }

    /// Creates or edits an object. It is a KubernetesUpgrade if its spec looks like one.
    fn apply(&mut self, name: &str, spec: Value) {
        let created = format!("2026-01-01T00:00:{:02}Z", self.inputs.upgrades.len());
        let fresh = json!({"metadata": {"name": name, "generation": 0, "creationTimestamp": created}});
        let old = self.inputs.upgrades.iter().position(|it| it.name() == name);
        let mut object = old.map_or(fresh, |index| json!(self.inputs.upgrades.remove(index)));
        object["metadata"]["generation"] = json!(object["metadata"]["generation"].as_i64().unwrap() + 1);
        object["spec"] = spec;
        self.inputs.upgrades.push(read(object));
    }

    fn talos(&mut self, name: &str, version: &str, mut spec: Value) {
        spec["talos"]["version"] = json!(version);
        self.apply(name, spec);
    }

    fn change(&mut self, name: &str, change: impl FnOnce(&mut Value)) {
        let object = self.inputs.upgrades.iter_mut().find(|it| it.name() == name).unwrap();
        let mut value = json!(object);
        change(&mut value);
        *object = read(value);
    }

    fn annotate(&mut self, name: &str, key: &str, value: Option<&str>) {
        self.change(name, |object| {
            merge(object, &json!({"metadata": {"annotations": {format!("{PREFIX}/{key}"): value}}}))
        });
    }

    fn annotate_node(&mut self, node: &str, key: &str, value: &str) {
        self.world.node(node).annotations.insert(format!("{PREFIX}/{key}"), value.into());
    }

    fn set_version(&mut self, node: &str, version: &str) {
        self.world.live(node).hardware.talos_version = version.parse().unwrap();
    }

    fn object(&self, name: &str) -> &Upgrade {
        self.inputs.upgrades.iter().find(|it| it.name() == name).unwrap()
    }

    fn progress(&self, name: &str) -> Progress {
        self.object(name).progress().cloned().unwrap_or_default()
    }

    fn status(&self, name: &str) -> TalosUpgradeStatus {
        let Upgrade::Talos(object) = self.object(name) else { panic!("{name} is no TalosUpgrade") };
        object.status.clone().unwrap()
    }

    fn state(&self, name: &str) -> (String, String) {
        let progress = self.progress(name);
        (progress.condition(Progress::PROGRESSING).map(|it| it.reason.clone()).unwrap_or_default(), progress.message)
    }

    fn told(&self, reason: &str) -> usize {
        self.events.iter().filter(|event| event.reason == reason).count()
    }

    fn did(&self, verb: &str) -> Vec<&str> {
        self.world.fleet.did(verb)
    }

    /// The Nodes that bear a cordon, a taint or a label of an upgrade.
    fn marked(&self) -> Vec<&str> {
        let nodes = self.world.observed.kubernetes.iter().flat_map(|it| &it.nodes);
        let marked = nodes.filter(|(_, node)| {
            node.unschedulable || !node.taints.is_empty() || node.labels.keys().any(|key| key.starts_with(PREFIX))
        });
        marked.map(|(name, _)| name.as_str()).collect()
    }

    fn run(&mut self, turns: usize) {
        (0..turns).for_each(|_| self.turn());
    }

    /// Runs until the object has this reason and its message these words.
    #[track_caller]
    fn until(&mut self, name: &str, reason: &str, words: &str) {
        let reached = (0..400).any(|_| {
            self.turn();
            let (found, message) = self.state(name);
            found == reason && message.contains(words)
        });
        assert!(reached, "stuck at {:?} after {:#?}", self.state(name), self.world.fleet.log);
    }

    fn turn(&mut self) {
        let world = &mut self.world;
        world.now += SignedDuration::from_secs(1);
        world.fleet.tick(&mut world.observed);
        let plan = plan(&self.inputs, &world.observed, world.now);

        let mut work = Work::default();
        for (recorded, decision) in std::mem::take(&mut self.inputs.upgrades).into_iter().zip(plan.decisions) {
            let phase = |object: &Upgrade| object.progress().and_then(|progress| progress.phase);
            let entered = phase(&decision.object).filter(|&new| Some(new) != phase(&recorded));
            self.phases.extend(entered.map(|phase| format!("{} {phase}", recorded.name())));
            self.writes += usize::from(decision.object != recorded || decision.metadata.is_some());

            let mut object = json!(decision.object);
            decision.metadata.iter().for_each(|patch| merge(&mut object, patch));
            let is_gone = recorded.meta().deletion_timestamp.is_some() && object["metadata"]["finalizers"] == json!([]);
            self.inputs.upgrades.extend((!is_gone).then(|| read(object)));
            self.events.extend(decision.events);
            work.edits.extend(decision.work.edits);
            work.calls.extend(decision.work.calls);
        }
        assert!(work.calls.is_empty() || plan.needs_lock, "a call without the lock");

        world.turns_with_work += usize::from(!work.edits.is_empty() || !work.calls.is_empty());
        let crash = world.crash.take_if(|(turn, _)| *turn == world.turns_with_work).map(|(_, crash)| crash);
        if crash != Some(Crash::BeforeTheWork) {
            world.fleet.carry_out(&mut world.observed, work, plan.questions);
        }
        if crash.is_some() {
            world.fleet.restart_operator();
        }
    }
}

fn read(object: Value) -> Upgrade {
    if object["spec"].get("kubernetes").is_some() {
        Upgrade::Kubernetes(serde_json::from_value::<Box<KubernetesUpgrade>>(object).unwrap())
    } else {
        Upgrade::Talos(serde_json::from_value::<Box<TalosUpgrade>>(object).unwrap())
    }
}

fn merge(object: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else { return *object = patch.clone() };
    for (key, value) in fields {
        merge(&mut object[key], value);
    }
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
}

fn only(node: &str) -> Value {
    json!({"nodeSelector": {"matchLabels": {"kubernetes.io/hostname": node}}})
}

fn hooks() -> Value {
    json!({"pre": [{"name": "before", "image": "pre"}], "post": [{"name": "after", "image": "post"}]})
}
