use std::collections::{BTreeMap, BTreeSet};

use ichor_api::backup::BackupStatus;
use ichor_api::cluster::ClusterStatus;
use ichor_api::machine::{ApprovalState, MachineStatus, Role};
use ichor_api::operation::OperationStatus;
use ichor_api::patch::PatchStatus;
use ichor_api::storage::StorageStatus;
use ichor_api::{ResourceExt, TalosMachine, TalosOperation};
use jiff::{SignedDuration, Timestamp};
use talos_config::{KeyStage, Rotation};

use crate::approval::Approvals;
use crate::backup::{Duty, Job};
use crate::fault::Fault;
use crate::goal::Goal;
use crate::inputs::Inputs;
use crate::machine::{Subject, Want, identity};
use crate::observed::Observed;
use crate::operation::Docket;
use crate::relocation::{self, Lead};
use crate::render::Renderer;
use crate::render::patches::Patches;
use crate::report::{self, Event};
use crate::restore::hold::{self, Evidence};
use crate::run::{Questions, Work};
use crate::schematic::Registration;
use crate::state::State;
use crate::step::Step;
use crate::{contract, credentials, discovery, founding, keys, operation, removal, rollout, storage};

/// Objects arrive and vanish one by one, and a config rendered from half of an edit is one that nobody asked for.
const SETTLE: SignedDuration = SignedDuration::from_secs(3);

/// The time, as far as decisions depend on it.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// The present.
    pub now: Timestamp,
    /// How long [`Inputs::digest`] had been the same when they were read. `None` if they arrive whole, as files do.
    pub still_for: Option<SignedDuration>,
}

impl Clock {
    /// How long until the inputs count as still, unless they already do.
    pub(crate) fn settles_in(self) -> Option<SignedDuration> {
        Some(SETTLE - self.still_for?).filter(SignedDuration::is_positive)
    }
}

/// What to record, and what to do once that is recorded.
#[derive(Clone)]
pub struct Plan {
    /// The cluster's status.
    pub cluster: ClusterStatus,
    /// Each machine's status, by name.
    pub machines: BTreeMap<String, MachineStatus>,
    /// Each patch's status, by name.
    pub patches: BTreeMap<String, PatchStatus>,
    /// Each operation's status, by name.
    pub operations: BTreeMap<String, OperationStatus>,
    /// Each backup's status, by name.
    pub backups: BTreeMap<String, BackupStatus>,
    /// Each storage's status, by name.
    pub storages: BTreeMap<String, StorageStatus>,
    /// The backups that are to be under way.
    pub jobs: Vec<Job>,
    /// The operations to create.
    pub proposals: Vec<TalosOperation>,
    /// The operations to delete: those that Ichor proposed, and that are long over.
    pub expired: Vec<String>,
    /// The objects to create for machines that discovery has found.
    pub found: Vec<TalosMachine>,
    /// Whether to store a new bundle in the Secret that the cluster names.
    pub makes_bundle: bool,
    /// What to look into before the next turn.
    pub errands: Errands,
    /// What is worth telling.
    pub events: Vec<Event>,
    /// Whether the cluster lock is to be held. Without it, nothing of this plan may be recorded or done.
    pub needs_lock: bool,
    /// At most one for each machine. They do not depend on each other.
    pub steps: Vec<Step>,
    /// What each operation does, by name.
    pub work: BTreeMap<String, Work>,
    /// What the operations need to know in the next turn.
    pub questions: Questions,
    /// Whether nothing is under way, so that nothing changes until an object or a machine does.
    pub is_at_rest: bool,
    /// When to plan again even if no object or machine is seen to change.
    pub recheck: SignedDuration,
}

/// What goes on beside the turns, and changes no machine.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Errands {
    /// Where to look for machines that are not at their addresses.
    pub leads: BTreeSet<Lead>,
    /// The schematics that machines are about to need.
    pub registrations: BTreeSet<Registration>,
}

/// What every decision about one cluster may draw on.
pub(crate) struct Context<'a> {
    pub(crate) goal: &'a Goal<'a>,
    pub(crate) patches: &'a Patches<'a>,
    pub(crate) renderer: Renderer<'a>,
    pub(crate) approvals: Approvals,
    pub(crate) observed: &'a Observed,
    pub(crate) now: Timestamp,
    pub(crate) has_workers: bool,
    pub(crate) is_terminating: bool,
    /// The operation that has the cluster to itself.
    pub(crate) busy_with: Option<String>,
    /// Present during a rotation.
    pub(crate) stages: Option<keys::Stages>,
    /// During a rotation, the stage at which a blank machine can join, if there is one.
    pub(crate) settled_stage: Option<KeyStage>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(
        inputs: &Inputs,
        goal: &'a Goal<'a>,
        patches: &'a Patches<'a>,
        observed: &'a Observed,
        now: Timestamp,
    ) -> Result<Self, Fault> {
        let has_workers = inputs.machines.iter().any(|machine| {
            let configured = machine.status.as_ref().is_some_and(|status| status.applied.is_some());
            configured
                && machine.spec.role == Some(Role::Worker)
                && machine.spec.approval_state == ApprovalState::Approved
        });
        let (renderer, approvals) = (Renderer::new(inputs, goal, patches)?, Approvals::new(inputs));
        let stages = goal.bundle.rotation().map(|rotation| keys::Stages::new(rotation, inputs));
        Ok(Self {
            settled_stage: stages.as_ref().and_then(|stages| keys::settled_stage(inputs, stages, observed)),
            stages,
            goal,
            patches,
            renderer,
            approvals,
            observed,
            now,
            has_workers,
            is_terminating: inputs.is_terminating(),
            busy_with: None,
        })
    }

    pub(crate) fn rotation(&self) -> Option<&Rotation> {
        self.stages.as_ref().map(|stages| &stages.rotation)
    }

    /// The wait for the cluster lock, if an operation or another process holds it.
    pub(crate) fn lock_held(&self) -> Option<State> {
        let other = self.observed.kubernetes.as_ref().and_then(|kubernetes| kubernetes.lock_held_by.clone());
        other.map(State::LockHeld).or(self.busy_with.clone().map(State::Displaced))
    }
}

/// Decides the next steps for one cluster, or names what each of its objects is waiting for.
pub fn plan(inputs: &Inputs, observed: &Observed, clock: Clock) -> Plan {
    match hold::evidence(inputs, observed, clock.now) {
        Evidence::None => plan_as_given(inputs, observed, clock),
        Evidence::Incomplete => {
            plan_as_given(inputs, &Observed { machines: BTreeMap::new(), ..observed.clone() }, clock)
        }
        Evidence::RestoredAt(time) => plan_as_given(&hold::held(inputs, time), observed, clock),
    }
}

fn plan_as_given(inputs: &Inputs, observed: &Observed, clock: Clock) -> Plan {
    let patches = Patches::load(inputs);
    let goal = Goal::new(inputs);
    let goal = goal.as_ref().map_err(Clone::clone);
    let mut cluster = inputs.cluster.status.clone().unwrap_or_default();

    // These stop nothing but operations and discovery, and are told of before those are needed.
    let strategy_fault = goal.as_ref().ok().and_then(|goal| operation::policy::of_cluster(goal, 0).err());
    let side_fault = strategy_fault.or_else(|| discovery::fault(&inputs.cluster));
    let context = goal.and_then(|goal| Context::new(inputs, goal, &patches, observed, clock.now));
    let (mut errands, mut found) = (Errands::default(), Vec::new());
    let lacks_only_keys = context.as_ref().is_err_and(|fault| fault.path == "spec.secretsRef");
    let keying = credentials::missing_bundle(inputs).filter(|_| lacks_only_keys);
    let keying = keying.map(|_| credentials::bundle_progress(inputs, observed, clock));
    let ((subjects, mut docket), fault) = match context {
        Ok(context) => {
            let mut subjects = assess(&context, inputs);
            errands.registrations = subjects.iter().filter_map(|subject| subject.registration(&context)).collect();
            errands.leads = relocation::follow(&context, inputs, &mut subjects);
            found = discovery::found(&context, inputs, &subjects, &cluster.removed);
            discovery::note_doubts(&mut subjects);
            (decide(context, inputs, subjects, clock, &mut cluster), None)
        }
        Err(fault) => {
            let state = keying.clone().unwrap_or(fault.clone().into());
            let stalled: Vec<_> = inputs.machines.iter().map(|it| Subject::new(it, None, state.clone())).collect();
            let docket = Docket::stalled(inputs, &stalled, observed, &fault, clock.now);
            ((stalled, docket), Some(fault))
        }
    };
    docket.record(&mut cluster);
    discovery::remember_removals(&subjects, &mut cluster);
    hold::record(inputs, &subjects, &mut cluster);
    let mut duties: Vec<_> =
        inputs.backups.iter().map(|backup| Duty::new(inputs, backup, observed, clock.now)).collect();

    let under_way =
        fault.is_none() && (rollout::is_under_way(&subjects) || subjects.iter().any(founding::is_joining_etcd));
    let waits = docket.cases.iter().map(|case| case.turn.recheck(clock.now)).chain(clock.settles_in());
    let waits = waits.chain(duties.iter().filter_map(|duty| Some(duty.wakes_at?.duration_since(clock.now))));
    let recheck = waits.fold(recheck(&subjects, under_way), SignedDuration::min);
    let is_at_rest = !under_way && docket.is_at_rest() && !subjects.iter().any(|it| it.state.passes_by_itself());
    let is_lock_free = observed.kubernetes.as_ref().is_some_and(|it| it.lock_held_by.is_none());
    let needs_lock = (under_way || docket.busy().is_some()) && is_lock_free;
    let steps = subjects.iter().filter_map(Subject::step).collect();

    let (mut work, mut questions) = (operation::late_work(inputs, observed, &docket), Questions::default());
    for case in &mut docket.cases {
        let turn = std::mem::take(&mut case.turn);
        work.entry(case.object.name_any()).or_insert(turn.work);
        questions.merge(turn.questions);
    }
    let mut report = report::Report::new(clock);
    let makes_bundle = keying == Some(State::MakingBundle);
    let obstacle = keying.or(fault.clone().or(side_fault).map(State::Invalid));
    Plan {
        cluster: report.cluster(inputs, cluster, &subjects, obstacle),
        patches: patches.iter().map(|patch| report.patch(patch, &subjects, fault.as_ref())).collect(),
        storages: storage::load(inputs).iter().map(|it| report.storage(it, &subjects, fault.as_ref())).collect(),
        machines: subjects.into_iter().map(|subject| report.machine(subject)).collect(),
        operations: docket.cases.iter_mut().map(|case| report.operation(case)).collect(),
        jobs: duties.iter_mut().filter_map(|duty| duty.job.take()).collect(),
        backups: duties.into_iter().map(|duty| report.backup(duty)).collect(),
        proposals: docket.proposals,
        expired: docket.expired,
        found,
        makes_bundle,
        errands,
        events: report.into_events(),
        needs_lock,
        steps,
        work,
        questions,
        is_at_rest,
        recheck,
    }
}

/// Judges every machine, and holds those that stand in each other's way. They come in the order of their names.
pub(crate) fn assess<'a>(context: &Context<'a>, inputs: &'a Inputs) -> Vec<Subject<'a>> {
    let mut subjects: Vec<_> = inputs.machines.iter().map(|machine| Subject::assess(context, machine)).collect();
    subjects.sort_by_key(|subject| subject.name);
    for subject in subjects.iter_mut().filter(|subject| removal::is_to_be_reset(inputs, subject.object)) {
        subject.is_to_be_reset = true;
        // Nothing is concluded about any machine until all have been looked at.
        subject.hold(if subject.contact.is_some() { State::Deleted } else { State::Unobserved });
    }
    identity::hold_duplicates(&mut subjects);
    contract::hold_raise(context, &mut subjects);
    subjects
}

fn decide<'a>(
    mut context: Context<'a>,
    inputs: &'a Inputs,
    mut subjects: Vec<Subject<'a>>,
    clock: Clock,
    cluster: &mut ClusterStatus,
) -> (Vec<Subject<'a>>, Docket<'a>) {
    if inputs.is_recovering {
        founding::recover(&context, &mut subjects);
        return (subjects, Docket::default());
    }
    keys::record(&context, inputs, &subjects, cluster);
    let docket = operation::decide(&context, inputs, &mut subjects, cluster, clock.settles_in().is_none());
    context.busy_with = docket.busy();
    let context = &context;

    for subject in &mut subjects {
        if context.is_terminating || subject.object.metadata.deletion_timestamp.is_some() && !subject.is_to_be_reset {
            subject.hold(State::Terminating);
        } else if subject.want.is_some() && context.goal.spec.suspend {
            subject.hold(State::Suspended);
        } else if subject.want.is_some() && inputs.untouchable.contains(subject.name) {
            subject.hold(State::NotAgreed);
        } else if subject.want.is_some() && clock.settles_in().is_some() {
            subject.hold(State::Settling);
        } else if let Some(Want::Provision { .. }) = subject.want {
            let rotating = context.rotation().filter(|_| context.settled_stage.is_none()).map(|_| State::Rotating);
            rotating.or(subject.unregistered(context)).into_iter().for_each(|state| subject.hold(state));
        }
    }
    founding::found(context, &mut subjects, &mut cluster.bootstrap);
    rollout::schedule(context, &mut subjects);
    // After the rollout, so that a change whose canary starts in this very turn is not installed on new machines.
    if cluster.bootstrap.as_ref().is_some_and(|bootstrap| bootstrap.done) {
        founding::admit(context, &mut subjects);
    }
    context.approvals.record(&subjects, cluster);
    (subjects, docket)
}

/// Machines report their own changes. Timers and the Kubernetes side are what must be asked after, at a fixed pace.
fn recheck(subjects: &[Subject], under_way: bool) -> SignedDuration {
    let seconds = |subject: &Subject| match subject.state {
        _ if under_way => 1,
        State::Installing | State::Bootstrapping | State::Starting(_) => 1,
        State::KubernetesUnreachable | State::NodeNotReady | State::CniMissing(_) | State::LockHeld(_) => 3,
        _ if subject.status.verification.is_some() => 3,
        _ => 60,
    };
    SignedDuration::from_secs(subjects.iter().map(seconds).min().unwrap_or(60))
}
