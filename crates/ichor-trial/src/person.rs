//! The cluster's owner, who wishes for things, approves every operation, and tidies up once the faults have stopped.

use std::time::Duration;

use ichor_api::machine::Role;
use ichor_api::operation::{ABORT, KEYS_HELD, OperationSpec, OperationType, PAUSE, RETRY};
use ichor_api::{APPROVE, Reported, ResourceExt, TalosConfigPatch, TalosMachine, TalosOperation};
use ichor_plan::keys;
use talos_sim::Fault;
use talos_sim::memory::{Call, Port};

use crate::fixtures::{self, CLUSTER, KEYS, SECRET};
use crate::scenario::{Patch, Wish};
use crate::store::{edited, named, touch};
use crate::world::World;

/// The edition of each patch that exists.
pub(crate) type Editions = [Option<u8>; Patch::ALL.len()];

#[derive(Clone, Default)]
pub(crate) struct Person {
    pub(crate) editions: Editions,
    /// The machine that the spare is to take the place of, until its object is deleted.
    pub(crate) replaced: Option<usize>,
    /// It was down when it was replaced, and stays so.
    pub(crate) written_off: Option<usize>,
    pub(crate) is_rotating: bool,
    /// Whether an object has changed since the last look.
    pub(crate) has_news: bool,
    second_half_at: Option<Duration>,
    has_used_spare: bool,
    has_asked_for_reset: bool,
    requests: u32,
}

fn annotate(object: &mut impl ResourceExt, key: &str, value: &str) -> bool {
    let is_new = object.annotations().get(key).is_none_or(|old| old != value);
    if is_new {
        object.annotations_mut().insert(key.into(), value.into());
        touch(object);
    }
    is_new
}

impl World {
    pub(crate) fn wish(&mut self, wish: Wish) {
        let (members, spec) = (self.shape.members(), &mut self.objects.cluster.spec);
        let minor = if spec.talos_version.starts_with("v1.12") {
            12
        } else if spec.talos_version.starts_with("v1.13") {
            13
        } else {
            14
        };
        match wish {
            Wish::TalosPatch => {
                spec.talos_version = format!("v1.{minor}.{}", if spec.talos_version.ends_with('4') { 5 } else { 4 })
            }
            Wish::TalosMinor => spec.talos_version = format!("v1.{}.6", (minor + 1).min(14)),
            Wish::Kubernetes => spec.kubernetes_version = "v1.35.1".into(),
            Wish::Write(patch) => self.write_whole(patch),
            Wish::WriteTwo => {
                self.write(Patch::Live);
                self.person.second_half_at = Some(self.now + Duration::from_secs(1));
            }
            Wish::Delete(patch) => self.delete(patch),
            Wish::Reboot(machine) => self.request(OperationType::Reboot, vec![fixtures::name(machine % members)]),
            Wish::RebootAll => self.request(OperationType::Reboot, (0..members).map(fixtures::name).collect()),
            Wish::Replace(machine) => self.replace_machine(machine % members),
            Wish::Rotate => self.rotate(),
            Wish::Abort => self.open_operations().for_each(|it| _ = annotate(it, ABORT, "true")),
            Wish::AbortInCall => self.pending.abort_in_call = true,
            Wish::TogglePause => {
                self.open_operations().for_each(|it| _ = annotate(it, PAUSE, &(!it.is_asked_to(PAUSE)).to_string()));
            }
            Wish::Retry => self.retry(),
        }
        if matches!(wish, Wish::TalosPatch | Wish::TalosMinor | Wish::Kubernetes) {
            edited(&mut self.objects.cluster);
        }
        (self.news, self.person.has_news) = (self.news + 1, true);
    }

    fn write(&mut self, patch: Patch) {
        let edition = self.person.editions[patch as usize].map_or(1, |last| last % 2 + 1);
        self.person.editions[patch as usize] = Some(edition);
        let spec = patch.spec(edition, self.shape.talos);
        match named(&mut self.objects.patches, patch.name()) {
            Some(object) => {
                object.spec = spec;
                edited(object);
            }
            None => self.objects.patches.push(TalosConfigPatch::new(patch.name(), spec)),
        }
        self.news += 1;
    }

    fn write_whole(&mut self, patch: Patch) {
        self.write(patch);
        self.oracle.note_wish(self.person.editions);
    }

    fn delete(&mut self, patch: Patch) {
        self.person.editions[patch as usize] = None;
        self.objects.patches.retain(|it| it.name_any() != patch.name());
        self.oracle.note_wish(self.person.editions);
        self.news += 1;
    }

    fn request(&mut self, r#type: OperationType, machines: Vec<String>) {
        self.person.requests += 1;
        let (name, grace) =
            (format!("request-{}", self.person.requests), (r#type == OperationType::Rotation).then(|| "5s".into()));
        self.note(|| format!("the owner asks for {name}: {type} {machines:?}"));
        self.objects
            .operations
            .push(TalosOperation::new(&name, OperationSpec { machines, grace, ..OperationSpec::new(CLUSTER, r#type) }));
        self.news += 1;
    }

    fn open_operations(&mut self) -> impl Iterator<Item = &mut TalosOperation> {
        self.objects.operations.iter_mut().filter(|it| !it.phase().is_over())
    }

    fn has_open(&mut self, r#type: OperationType) -> bool {
        self.open_operations().any(|it| it.spec.r#type == r#type)
    }

    fn retry(&mut self) {
        let now = self.now.as_millis().to_string();
        self.open_operations().filter(|it| it.has_halted()).for_each(|it| _ = annotate(it, RETRY, &now));
    }

    fn replace_machine(&mut self, old: usize) {
        let (spare, is_down) = (self.shape.members(), self.rack.view(old).boot_id().is_none());
        // To write off a member that the others cannot do without calls for a restore.
        let is_lost_with_it = is_down && old < self.shape.control_planes && !self.oracle.has_had_three_voters;
        let is_built =
            self.objects.machines.iter().all(|it| it.status.as_ref().is_some_and(|it| it.node_name.is_some()));
        if is_lost_with_it || !is_built || std::mem::replace(&mut self.person.has_used_spare, true) {
            return;
        }
        let spec = fixtures::machine(spare, old < self.shape.control_planes);
        self.objects.machines.push(TalosMachine::new(&fixtures::name(spare), spec));
        self.person.replaced = Some(old);
        if let Some(object) = self.objects.machine(old).filter(|_| is_down) {
            object.spec.force_remove = true;
            edited(object);
            self.person.written_off = Some(old);
            self.oracle.note_strike(old, self.now);
            self.rack.inject(old, Fault::PowerOff);
        }
    }

    fn rotate(&mut self) {
        let secret = format!("{SECRET}-rotation");
        if !self.objects.secrets.contains_key(&secret) && self.has_api() {
            self.objects.secrets.insert(secret, keys::secret_data(&KEYS.rotation));
            self.person.is_rotating = true;
            self.request(OperationType::Rotation, vec![]);
        }
    }

    /// What the CLI does while it follows a command.
    pub(crate) fn attend(&mut self) {
        if self.person.second_half_at.take_if(|at| *at <= self.now).is_some() {
            self.write_whole(Patch::Network);
        }
        self.person.second_half_at.into_iter().for_each(|at| self.wake_by(at));
        if !std::mem::take(&mut self.person.has_news) {
            return;
        }
        for operation in self.objects.operations.iter_mut().filter(|it| !it.phase().is_over()) {
            let Some(plan) = operation.plan().filter(|_| !operation.is_under_way()).cloned() else { continue };
            if annotate(operation, APPROVE, &plan.hash) {
                plan.keys.iter().for_each(|keys| _ = annotate(operation, KEYS_HELD, keys));
                let warned = plan.machines.iter().filter(|_| plan.cautions.iter().any(|it| it.contains("by hand")));
                warned.for_each(|machine| self.oracle.give_up_hotfix(fixtures::index(&machine.name)));
                self.news += 1;
            }
        }
        self.person.is_rotating &= self.objects.cluster.status.as_ref().is_none_or(|it| it.rotated_to.is_none());
        self.go_on_replacing();
    }

    fn go_on_replacing(&mut self) {
        let Some(old) = self.person.replaced else { return };
        let is_ready = self.rack.view(self.shape.members()).kubelet().is_some();
        let is_out = self.objects.machine(old).and_then(|it| it.status.as_ref()).is_some_and(|it| it.is_removed);
        if is_out && !self.has_open(OperationType::Reset) {
            self.objects.machines.retain(|it| it.name_any() != fixtures::name(old));
            (self.person.replaced, self.news) = (None, self.news + 1);
            // Its disk holds the cluster's keys, and is destroyed.
            let scrapping = [Fault::ReplaceMachine, Fault::PowerOff].into_iter();
            scrapping.filter(|_| self.person.written_off.is_some()).for_each(|fault| self.rack.inject(old, fault));
        } else if (is_ready || self.person.written_off.is_some())
            && !std::mem::replace(&mut self.person.has_asked_for_reset, true)
        {
            self.request(OperationType::Reset, vec![fixtures::name(old)]);
        }
    }

    /// Does what the statuses ask of a person, after a lull.
    pub(crate) fn tidy_up(&mut self) {
        if self.person.editions[Patch::BreaksKubelet as usize].is_some() {
            self.delete(Patch::BreaksKubelet);
        }
        self.open_operations().filter(|it| it.is_asked_to(PAUSE)).for_each(|it| _ = annotate(it, PAUSE, "false"));
        self.follow_advice();
        // One that names a machine which has gone, or repeats a rotation that has ended, can only be called off.
        let is_rotating = self.person.is_rotating;
        let is_void = |it: &&mut TalosOperation| match it.spec.r#type {
            OperationType::Reboot => ["InvalidSpec", "Removed"].contains(&&*it.readiness().0),
            OperationType::Rotation => !is_rotating && it.readiness().0 == "RotationRefused",
            _ => false,
        };
        self.open_operations().filter(is_void).for_each(|it| _ = annotate(it, ABORT, "true"));
        let founding = self.objects.cluster.status.as_ref().and_then(|it| it.bootstrap.as_ref());
        let (is_founded, mut has_released) = (founding.is_some_and(|it| it.done), false);
        for machine in &mut self.objects.machines {
            let index = fixtures::index(&machine.name_any());
            let is_blank = self.rack.view(index).port() == Port::Maintenance;
            let has_retired = is_founded && is_blank && self.person.replaced == Some(index);
            let plan = ichor_plan::awaiting_approval(machine).map(|it| it.plan.clone()).filter(|_| !has_retired);
            if plan.is_some_and(|plan| annotate(machine, APPROVE, &plan)) {
                self.oracle.give_up_hotfix(index);
                has_released = true;
            }
        }
        // What has failed is tried again only once its cause has been seen to.
        let awaits_repair = |it: &TalosMachine| {
            let is_broken = it.status.iter().flat_map(|it| &it.verification).any(|it| it.failed);
            it.readiness().0 == "RolloutFailed" || is_broken && ichor_plan::awaiting_approval(it).is_some()
        };
        if !has_released && !self.objects.machines.iter().any(awaits_repair) {
            self.retry();
        }
        if self.person.is_rotating && !self.has_open(OperationType::Rotation) {
            self.request(OperationType::Rotation, vec![]);
        }
        self.person.has_asked_for_reset = self.has_open(OperationType::Reset);
        (self.news, self.person.has_news) = (self.news + 1, true);
    }

    /// Does what an operation's message says in so many words.
    fn follow_advice(&mut self) {
        for message in Vec::from_iter(self.open_operations().map(|it| it.readiness().1)) {
            if message.contains("set spec.kubernetesVersion back") {
                self.objects.cluster.spec.kubernetes_version = fixtures::cluster(self.shape).kubernetes_version;
                edited(&mut self.objects.cluster);
            } else if let Some((name, _)) =
                message.split_once(':').filter(|_| message.contains("reboot the machine first"))
            {
                self.oracle.note_strike(fixtures::index(name), self.now);
                let _ = self.rack.call(fixtures::index(name), Call::Reboot);
                self.rack.take_violations();
            }
        }
    }

    pub(crate) fn is_control_plane(&self, machine: usize) -> bool {
        let spare = self.objects.machines.iter().find(|it| it.name_any() == fixtures::name(machine));
        machine < self.shape.control_planes || spare.is_some_and(|it| it.spec.role == Some(Role::ControlPlane))
    }
}
