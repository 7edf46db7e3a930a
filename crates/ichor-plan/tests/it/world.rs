//! A cluster in memory: objects, what the planner would see of the machines, and the loop between them.

mod operations;

use std::sync::LazyLock;

use ichor_api::condition::{ConditionType, Conditions};
use ichor_api::machine::{Identity, MachineSpec, MachineStatus};
use ichor_api::{APPROVE, ResourceExt, TalosCluster, TalosConfigPatch, TalosMachine};
use ichor_plan::*;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use talos_config::{Config, Contract, Patch, SecretsBundle, Source};

pub(crate) use self::operations::Crash;
use crate::fleet::Fleet;

/// An old contract's bundle has no RSA key, and is made in no time.
pub(crate) static BUNDLE: LazyLock<String> =
    LazyLock::new(|| SecretsBundle::generate(Contract::new(1, 6), Timestamp::UNIX_EPOCH).unwrap().to_yaml());

pub(crate) const BREAKS_KUBELET: &str = "no-such-flag";

pub(crate) struct World {
    pub(crate) inputs: Inputs,
    pub(crate) observed: Observed,
    pub(crate) now: Timestamp,
    /// Each step taken, as `verb machine`. A turn's steps share an entry.
    pub(crate) log: Vec<String>,
    pub(crate) events: Vec<Event>,
    /// The machines whose kubelets look healthy and renew no lease.
    pub(crate) mute: Vec<&'static str>,
    /// Those that renew theirs, and whose Nodes are not ready.
    pub(crate) unready: Vec<&'static str>,
    pub(crate) fleet: Fleet,
    pub(crate) holds_lock: bool,
    pub(crate) makes_bundle: bool,
    pub(crate) errands: Errands,
    /// The backups that the last turn wanted under way.
    pub(crate) jobs: Vec<backup::Job>,
    /// How many turns have had an operation's calls or edits, and in which of them the operator dies.
    pub(crate) turns_with_work: usize,
    pub(crate) crash: Option<(usize, Crash)>,
    still: (String, Timestamp),
}

impl World {
    /// Blank, approved machines. Those whose names start with `cp` are control planes.
    pub(crate) fn blank(contract: &str, machines: &[&str]) -> Self {
        let control_planes = machines.iter().filter(|name| name.starts_with("cp")).count();
        let spec = json!({
            "endpoint": {"type": "address", "address": "192.0.2.10"},
            "talosVersion": format!("{contract}.3"),
            "kubernetesVersion": "v1.34.1",
            "versionContract": contract,
            "secretsRef": {"name": "keys"},
            "controlPlane": {"count": control_planes | 1, "schedulable": true},
        });
        let inputs = Inputs {
            secrets: [("keys".into(), [("secrets.yaml".into(), BUNDLE.clone().into())].into())].into(),
            ..Inputs::new(TalosCluster::new("demo", serde_json::from_value(spec).unwrap()))
        };
        let now = Timestamp::UNIX_EPOCH;
        let mut world = Self {
            inputs,
            observed: Observed::default(),
            now,
            log: vec![],
            events: vec![],
            mute: vec![],
            unready: vec![],
            fleet: Fleet::default(),
            holds_lock: false,
            makes_bundle: false,
            errands: Errands::default(),
            jobs: vec![],
            turns_with_work: 0,
            crash: None,
            still: (String::new(), now),
        };
        machines.iter().for_each(|name| world.add_machine(name));
        world
    }

    /// The same, built and at rest.
    pub(crate) fn running(contract: &str, machines: &[&str]) -> Self {
        let mut world = Self::blank(contract, machines);
        world.start();
        world
    }

    /// Builds the cluster.
    pub(crate) fn start(&mut self) {
        self.run(20);
        let count = self.inputs.cluster.status.as_ref().unwrap().ready_machines;
        assert_eq!(count as usize, self.inputs.machines.len(), "{}", self.cluster_state().1);
        self.log.clear();
    }

    pub(crate) fn add_machine(&mut self, name: &str) {
        let address = format!("192.0.2.{}", 11 + self.observed.machines.len());
        let spec = json!({
            "clusterRef": {"name": "demo"},
            "endpoint": address,
            "approvalState": "approved",
            "role": if name.starts_with("cp") { "controlplane" } else { "worker" },
            "install": {"disk": {"devPath": "/dev/sda"}},
        });
        self.inputs.machines.push(TalosMachine::new(name, serde_json::from_value(spec).unwrap()));
        let mac_addresses = vec![format!("02:00:00:00:01:{:02x}", self.observed.machines.len())];
        let identity = Identity { uuid: format!("uuid-{name}"), serial: String::new(), mac_addresses };
        let hardware = Hardware { identity, ..self.hardware(&address) };
        let blank = Blank { hardware, certificate: "first-boot".into() };
        self.observed.machines.insert(name.into(), Contact::Blank(Box::new(blank)));
    }

    pub(crate) fn hardware(&self, address: &str) -> Hardware {
        let disk = |path: &str, writable| Disk {
            dev_path: path.into(),
            serial: "same".into(),
            wwid: format!("naa.{path}"),
            symlinks: vec![format!("/dev/disk/by-id{path}")],
            writable,
            ..Disk::default()
        };
        Hardware {
            identity: Identity::default(),
            model: String::new(),
            talos_version: self.inputs.cluster.spec.talos_version.parse().unwrap(),
            platform: Some("metal".into()),
            build: Build::default(),
            disks: vec![disk("/dev/sda", true), disk("/dev/sdb", true), disk("/dev/sr0", false)],
            ephemeral: Some(format!("first-{address}")),
            system_disk: None,
            links: vec![Link {
                name: "eth0".into(),
                mac_address: "02:00:00:00:00:01".into(),
                addresses: vec![format!("{address}/24").parse().unwrap()],
                ..Link::default()
            }],
        }
    }

    /// Adds or replaces a patch. `spec` is a cluster-layer patch's unless it says otherwise.
    pub(crate) fn patch(&mut self, name: &str, mut spec: Value) {
        spec["clusterRef"] = json!({"name": "demo"});
        spec["layer"] = spec.get("layer").cloned().unwrap_or(json!("cluster"));
        self.delete_patch(name);
        self.inputs.patches.push(TalosConfigPatch::new(name, serde_json::from_value(spec).unwrap()));
    }

    pub(crate) fn sysctl(&mut self, name: &str, value: &str) {
        self.patch(name, json!({"documents": [{"machine": {"sysctls": {name: value}}}]}));
    }

    pub(crate) fn delete_patch(&mut self, name: &str) {
        self.inputs.patches.retain(|patch| patch.name_any() != name);
    }

    pub(crate) fn machine(&mut self, name: &str) -> &mut TalosMachine {
        self.inputs.machines.iter_mut().find(|machine| machine.name_any() == name).unwrap()
    }

    pub(crate) fn spec(&mut self, name: &str) -> &mut MachineSpec {
        &mut self.machine(name).spec
    }

    pub(crate) fn status(&mut self, name: &str) -> MachineStatus {
        self.machine(name).status.clone().unwrap()
    }

    pub(crate) fn approve(&mut self, name: &str) {
        let machine = self.machine(name);
        let plan = awaiting_approval(machine).unwrap().plan.clone();
        machine.annotations_mut().insert(APPROVE.into(), plan);
    }

    /// The reason and message of a machine's Ready condition.
    pub(crate) fn state(&mut self, name: &str) -> (String, String) {
        ready(&self.status(name).conditions)
    }

    pub(crate) fn cluster_state(&self) -> (String, String) {
        ready(&self.inputs.cluster.status.as_ref().unwrap().conditions)
    }

    pub(crate) fn patch_state(&self, name: &str) -> (String, String) {
        let patch = self.inputs.patches.iter().find(|patch| patch.name_any() == name).unwrap();
        ready(&patch.status.as_ref().unwrap().conditions)
    }

    pub(crate) fn config(&self, name: &str) -> &Config {
        &self.fleet.configs[name]
    }

    pub(crate) fn live(&mut self, name: &str) -> &mut Configured {
        let Some(Contact::Configured(live)) = self.observed.machines.get_mut(name) else { panic!("{name} is not up") };
        live
    }

    pub(crate) fn blank_machine(&mut self, name: &str) -> &mut Blank {
        let Some(Contact::Blank(blank)) = self.observed.machines.get_mut(name) else { panic!("{name} is not blank") };
        blank
    }

    /// Puts something else at a machine's address, and returns what was there.
    pub(crate) fn swap(&mut self, name: &str, contact: Contact) -> Contact {
        self.observed.machines.insert(name.into(), contact).unwrap()
    }

    /// What a person does with talosctl.
    pub(crate) fn edit_by_hand(&mut self, name: &str, patch: &str) {
        let mut config = self.config(name).clone();
        config.apply(&Patch::parse(patch, Source::new("by hand")).unwrap()).unwrap();
        self.set_config(name, &config, true);
    }

    pub(crate) fn set_config(&mut self, name: &str, config: &Config, persist: bool) {
        let text = config.to_yaml();
        let live = self.live(name);
        live.active = LiveConfig::parse(&text).unwrap();
        if persist {
            live.persistent = Some(live.active.clone());
        }
        live.services[0].healthy = Some(!text.contains(BREAKS_KUBELET));
        self.fleet.configs.insert(name.into(), config.clone());
    }

    pub(crate) fn run(&mut self, seconds: usize) {
        for _ in 0..seconds {
            for step in self.record() {
                self.perform(&step);
                self.conclude(&step, &Outcome::Accepted { warnings: vec![] });
            }
        }
    }

    /// Runs until there are steps, and returns them recorded but not taken.
    pub(crate) fn next_steps(&mut self) -> Vec<Step> {
        (0..200).map(|_| self.record()).find(|steps| !steps.is_empty()).expect("no step came")
    }

    /// Lets a second pass, plans, and stores the statuses.
    fn record(&mut self) -> Vec<Step> {
        self.now += SignedDuration::from_secs(1);
        self.renew_leases();
        self.fleet.tick(&mut self.observed);
        let nodes = self.observed.kubernetes.iter_mut().flat_map(|kubernetes| &mut kubernetes.nodes);
        nodes.for_each(|(name, node)| node.ready &= !self.unready.contains(&name.as_str()));
        if self.still.0 != self.inputs.digest() {
            self.still = (self.inputs.digest(), self.now);
        }
        let clock = Clock { now: self.now, still_for: Some(self.now.duration_since(self.still.1)) };
        let mut plan = plan(&self.inputs, &self.observed, clock);
        self.inputs.cluster.status = Some(plan.cluster);
        self.inputs.machines.iter_mut().for_each(|it| it.status = plan.machines.remove(&it.name_any()));
        self.inputs.patches.iter_mut().for_each(|it| it.status = plan.patches.remove(&it.name_any()));
        for operation in &mut self.inputs.operations {
            operation.status = plan.operations.remove(&operation.name_any()).or(operation.status.take());
        }
        self.inputs.operations.extend(plan.proposals);
        let is_kept =
            |it: &&TalosMachine| it.metadata.deletion_timestamp.is_none() || needs_finalizer(&self.inputs, it);
        self.inputs.machines = self.inputs.machines.iter().filter(is_kept).cloned().chain(plan.found).collect();
        self.inputs.backups.iter_mut().for_each(|it| it.status = plan.backups.remove(&it.name_any()));
        self.inputs.storages.iter_mut().for_each(|it| it.status = plan.storages.remove(&it.name_any()));
        (self.errands, self.jobs) = (plan.errands, plan.jobs);
        self.events.extend(plan.events);
        (self.holds_lock, self.makes_bundle) = (plan.needs_lock, plan.makes_bundle);
        self.carry_out(plan.work.into_values(), plan.questions);

        if let Some(first) = plan.steps.first() {
            let machines: Vec<_> = plan.steps.iter().map(|step| &*step.machine).collect();
            self.log.push(format!("{} {}", verb(&first.action), machines.join(" ")));
        }
        plan.steps
    }

    fn carry_out(&mut self, all: impl Iterator<Item = run::Work>, questions: run::Questions) {
        let mut work = run::Work::default();
        for run::Work { edits, calls } in all {
            work.edits.extend(edits);
            work.calls.extend(calls);
        }
        assert!(
            work.calls.is_empty() || self.holds_lock || self.observed.kubernetes.is_none(),
            "a call without the lock"
        );
        self.turns_with_work += usize::from(!work.edits.is_empty() || !work.calls.is_empty());
        let crash = self.crash.take_if(|(turn, _)| *turn == self.turns_with_work).map(|(_, crash)| crash);
        if crash != Some(Crash::BeforeTheWork) {
            self.fleet.carry_out(&mut self.observed, work, questions);
        }
        if crash.is_some() {
            self.fleet.restart_operator();
        }
    }

    pub(crate) fn conclude(&mut self, step: &Step, outcome: &Outcome) {
        let mut status = self.status(&step.machine);
        self.events.extend(conclude(
            step,
            outcome,
            &mut status,
            self.inputs.cluster.status.as_mut().unwrap(),
            self.now,
        ));
        self.machine(&step.machine).status = Some(status);
    }

    pub(crate) fn perform(&mut self, Step { machine, action, .. }: &Step) {
        match action {
            Action::Provision { config, .. } => {
                let hardware =
                    Hardware { system_disk: Some("/dev/sda".into()), ..self.blank_machine(machine).hardware.clone() };
                self.fleet.left_etcd.remove(machine);
                let founded = self.observed.kubernetes.is_some();
                let service = |id: &str, up: bool| Service {
                    id: id.into(),
                    running: up,
                    healthy: up.then_some(true),
                    changed: None,
                };
                let mut services = vec![service("kubelet", true)];
                services.extend(machine.starts_with("cp").then(|| service("etcd", founded)));
                let (active, node_name) = (LiveConfig::parse(&config.to_yaml()).unwrap(), Some(machine.clone()));
                let stage = if founded { Stage::Running } else { Stage::Booting };
                let live = Configured {
                    hardware,
                    boot_id: "boot-0".into(),
                    stage,
                    install_error: None,
                    lacks_static_pods: false,
                    active,
                    persistent: None,
                    node_name,
                    services,
                };
                self.swap(machine, Contact::Configured(Box::new(live)));
                self.set_config(machine, config, false);
            }
            Action::Apply { config, replaces, .. } | Action::Confirm { config, replaces } => {
                assert_eq!(*replaces, self.live(machine).config_state());
                self.set_config(machine, config, verb(action) != "try");
            }
            Action::Bootstrap => {
                assert!(self.observed.kubernetes.replace(Kubernetes::default()).is_none(), "a second bootstrap");
                let live = self.live(machine);
                live.stage = Stage::Running;
                live.services[1] = Service { id: "etcd".into(), running: true, healthy: Some(true), changed: None };
            }
        }
    }

    fn renew_leases(&mut self) {
        let Some(kubernetes) = &mut self.observed.kubernetes else { return };
        for (name, contact) in &self.observed.machines {
            let is_renewing =
                |live: &Configured| live.services[0].healthy == Some(true) && !self.mute.contains(&name.as_str());
            if matches!(contact, Contact::Configured(live) if is_renewing(live) || !kubernetes.nodes.contains_key(name))
            {
                kubernetes.nodes.entry(name.clone()).or_default().lease_renewed = Some(self.now);
            }
        }
    }
}

fn verb(action: &Action) -> &'static str {
    match action {
        Action::Provision { .. } => "provision",
        Action::Apply { on_trial: true, .. } => "try",
        Action::Apply { .. } => "apply",
        Action::Confirm { .. } => "confirm",
        Action::Bootstrap => "bootstrap",
    }
}

pub(crate) fn ready(conditions: &Conditions) -> (String, String) {
    let ready = conditions.get(ConditionType::Ready).unwrap();
    (ready.reason.clone(), ready.message.clone())
}

#[track_caller]
pub(crate) fn assert_state((reason, message): (String, String), expected: &str, fragments: &[&str]) {
    assert_eq!(reason, expected, "{message}");
    for fragment in fragments {
        assert!(message.contains(fragment), "{fragment:?} is not in {message:?}");
    }
}

pub(crate) const NOTHING: [&str; 0] = [];

pub(crate) fn unreachable() -> Contact {
    Contact::Unreachable("no answer".into())
}
