//! `TalosOperation`, the engine's front door for clusters that Ichor manages.
//!
//! ```text
//! proposal ─▶ draft (follows the cluster) ─▶ approval ─▶ legs (fixed) ─▶ run::advance
//! ```

mod draft;
mod legs;
mod path;
pub(crate) mod policy;
mod proposal;

use std::collections::{BTreeMap, BTreeSet};

use ichor_api::cluster::ClusterStatus;
use ichor_api::operation::{ABORT, OperationPlan, OperationStatus, OperationType, PAUSE, Phase, RETRY};
use ichor_api::run::{End, Run};
use ichor_api::strategy::Start;
use ichor_api::{APPROVE, ResourceExt, TalosOperation};

use crate::fault::Fault;
use crate::inputs::Inputs;
use crate::machine::Subject;
use crate::plan::Context;
use crate::report::{Event, ObjectName};
use crate::run::{self, Deed, Fleet, Member, Order, Policy, Request, Sight, Turn, few};
use crate::state::State;
use crate::{founding, rollout};

/// One operation, while it is being planned.
pub(crate) struct Case<'a> {
    pub(crate) object: &'a TalosOperation,
    pub(crate) status: OperationStatus,
    /// Absent when there is nothing new to say.
    pub(crate) state: Option<State>,
    pub(crate) turn: Turn,
    pub(crate) events: Vec<Event>,
}

/// What comes of a cluster's operations in one turn.
#[derive(Default)]
pub(crate) struct Docket<'a> {
    pub(crate) cases: Vec<Case<'a>>,
    pub(crate) proposals: Vec<TalosOperation>,
    pub(crate) expired: Vec<String>,
}

impl<'a> Docket<'a> {
    /// The operations of a cluster that cannot be planned.
    pub(crate) fn stalled(inputs: &'a Inputs, fault: &Fault) -> Self {
        let cases = open_cases(inputs).into_iter().map(|case| Case { state: Some(fault.clone().into()), ..case });
        Self { cases: cases.collect(), ..Self::default() }
    }

    /// Whether every operation is over, or waits for a person.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.proposals.is_empty() && self.cases.iter().all(|case| case.state.as_ref().is_some_and(|it| !it.passes_by_itself()))
    }

    /// The operation that has the cluster to itself.
    pub(crate) fn busy(&self) -> Option<String> {
        self.cases.iter().find(|case| case.turn.needs_lock()).map(Case::label)
    }
}

/// Those with machines in hand go first, and then those that a person made, which may be repairs.
fn open_cases(inputs: &Inputs) -> Vec<Case<'_>> {
    let mut cases: Vec<_> = inputs.operations.iter().map(Case::new).filter(|case| !case.status.phase.is_over()).collect();
    cases.sort_by_key(|case| {
        let is_idle = case.status.run.as_ref().is_none_or(|run| run.working().next().is_none());
        let (object, r#type) = (case.object, case.object.spec.r#type);
        let rank = (proposal::is_proposal(object), r#type == OperationType::ConfigRollout);
        (is_idle, rank, object.creation_timestamp(), &object.metadata.name)
    });
    cases
}

pub(crate) fn decide<'a>(
    context: &Context<'a>,
    inputs: &'a Inputs,
    subjects: &mut [Subject<'a>],
    cluster: &mut ClusterStatus,
    is_settled: bool,
) -> Docket<'a> {
    let mut docket = Docket { cases: open_cases(inputs), proposals: vec![], expired: proposal::expired(inputs) };
    let is_clear = is_settled && !subjects.iter().any(|subject| subject.state == State::Unobserved);
    if is_clear && !context.is_terminating {
        docket.proposals = proposal::missing(context, inputs, subjects, cluster);
    }
    if !docket.cases.is_empty() {
        let is_changing = rollout::is_under_way(subjects) || subjects.iter().any(founding::is_joining_etcd);
        let mut ahead = (is_changing.then(|| "a config change to finish".to_owned()))
            .or((!is_settled).then(|| "the objects to stop changing".to_owned()));
        let court = Court { context, inputs, subjects, fleet: fleet(context, subjects), is_clear };
        for case in &mut docket.cases {
            court.hear(case, ahead.clone());
            ahead = ahead.or(case.turn.needs_lock().then(|| format!("{} to finish", case.label())));
        }
    }
    docket.cases.iter().rev().for_each(|case| case.claim(subjects));
    docket
}

/// The operations that are open or would be proposed, each with the plan that it would be approved on.
pub(crate) fn foresee(context: &Context, inputs: &Inputs, subjects: &[Subject]) -> Vec<(TalosOperation, Result<OperationPlan, String>)> {
    let proposals = proposal::missing(context, inputs, subjects, &mut inputs.cluster.status.clone().unwrap_or_default());
    let court = Court { context, inputs, subjects, fleet: fleet(context, subjects), is_clear: true };
    let open = open_cases(inputs).into_iter().map(|case| case.object.clone());
    let foreseen = open.chain(proposals).map(|operation| {
        let approved = operation.status.as_ref().filter(|status| status.run.is_some()).and_then(|it| it.plan.clone());
        let plan = approved.map_or_else(|| court.draft(&operation), Ok).map_err(|state| state.to_string());
        (operation, plan)
    });
    foreseen.filter(|(_, plan)| !plan.as_ref().is_ok_and(|plan| plan.machines.is_empty())).collect()
}

/// `subjects` are in the order of their names.
fn find<'s, 'a>(subjects: &'s [Subject<'a>], name: &str) -> Option<&'s Subject<'a>> {
    subjects.get(subjects.binary_search_by_key(&name, |subject| subject.name).ok()?)
}

fn fleet<'s>(context: &Context<'s>, subjects: &'s [Subject]) -> Fleet<'s> {
    let kubernetes = context.observed.kubernetes.as_ref();
    let member = |subject: &'s Subject| {
        let sight = match (subject.live, subject.contact) {
            (Some(live), _) => Sight::Live(live),
            (None, None) => Sight::NotYet,
            (None, Some(crate::Contact::Unreachable(why))) => Sight::Absent(why.clone()),
            (None, Some(_)) => Sight::Absent(subject.state.to_string()),
        };
        let node = subject.status.node_name.as_ref().and_then(|name| kubernetes?.nodes.get_key_value(name));
        let member = Member {
            name: subject.name,
            endpoint: subject.object.spec.endpoint.clone(),
            claims_control_plane: subject.is_control_plane(),
            sight,
            node: node.map(|(name, node)| (name.as_str(), node)),
            render: subject.wanted().ok().map(|render| &render.config),
        };
        (subject.name, member)
    };
    let members = subjects.iter().filter(|subject| subject.is_approved()).map(member).collect();
    Fleet { members, kubernetes, answers: &context.observed.answers }
}

/// What every decision about an operation may draw on.
struct Court<'c, 'a> {
    context: &'c Context<'a>,
    inputs: &'c Inputs,
    subjects: &'c [Subject<'a>],
    fleet: Fleet<'c>,
    /// Whether the objects are still and every machine has been looked at.
    is_clear: bool,
}

impl Court<'_, '_> {
    fn hear(&self, case: &mut Case, ahead: Option<String>) {
        let is_called_off = case.object.is_asked_to(ABORT) || case.object.metadata.deletion_timestamp.is_some();
        if case.status.run.is_none() && is_called_off {
            case.close(Phase::Aborted, State::Aborted("it was called off".into()), self.context);
        } else if case.status.run.is_none() && self.is_clear {
            self.consider(case);
        }
        if let Some((plan, mut run)) = case.status.plan.clone().zip(case.status.run.clone()) {
            self.carry_on(case, &plan, &mut run, is_called_off, ahead);
            case.status.run = Some(run);
        }
    }

    fn policy(&self, operation: &TalosOperation) -> Result<Policy, Fault> {
        let workers = self.subjects.iter().filter(|it| it.has_joined() && !it.is_control_plane()).count();
        Ok(policy::for_operation(policy::of_cluster(self.context.goal, workers)?, &operation.spec))
    }

    fn draft(&self, operation: &TalosOperation) -> Result<OperationPlan, State> {
        let mut plan = draft::draft(self.context, self.subjects, operation)?;
        if plan.machines.is_empty() {
            return Ok(plan);
        }
        let (legs, policy) = (legs::legs(&operation.spec, &plan, self.subjects, &self.fleet), self.policy(operation)?);
        plan.legs = legs.iter().map(|leg| run::outline(leg, &self.fleet, &policy)).collect();
        plan.cautions.extend(proposal::follows_abort(self.inputs, operation));
        Ok(plan)
    }

    /// Keeps the plan of an operation that is not approved up to date, and starts it once it is.
    fn consider(&self, case: &mut Case) {
        let plan = match self.draft(case.object) {
            Ok(plan) if plan.machines.is_empty() => {
                case.status.plan = None;
                return match proposal::is_proposal(case.object) {
                    true => case.close(Phase::Aborted, State::Superseded("the machines need it no more".into()), self.context),
                    false => case.close(Phase::Completed, State::Ready("there was nothing to do".into()), self.context),
                };
            }
            Ok(plan) => plan,
            Err(state) => return case.state = Some(state),
        };
        if self.is_approved(case.object, &plan) {
            case.status.run = Some(Run::default());
            case.status.last_retry = case.object.annotations().get(RETRY).cloned();
            case.events.push(Event::normal(case.name(), "Approved", format!("going ahead with plan {}", plan.hash)));
        } else {
            let (operation, cautions) = (case.object.name_any(), plan.cautions.clone());
            case.state = Some(State::AwaitsApproval { operation, cautions });
        }
        case.status.plan = Some(plan);
    }

    fn is_approved(&self, operation: &TalosOperation, plan: &OperationPlan) -> bool {
        let (inputs, goal) = (self.inputs, self.context.goal);
        let is_new = |name: &str| find(self.subjects, name).is_some_and(|subject| subject.status.is_new);
        let is_plain = plan.cautions.is_empty() && proposal::is_proposal(operation) && !goal.spec.suspend;
        // Approving a machine approves bringing it to the cluster's release.
        if is_plain && plan.machines.iter().all(|it| it.installer.is_some() && it.kubernetes_version.is_none() && is_new(&it.name)) {
            return true;
        }
        if let Some(agreed) = &inputs.agreed {
            return agreed.contains(&plan.hash);
        }
        let has_failed = |other: &TalosOperation| other.status.as_ref().is_some_and(|it| it.phase == Phase::Failed);
        let is_automatic = goal.spec.upgrade_strategy.start == Start::Automatic && !inputs.operations.iter().any(has_failed);
        let annotations = [operation.annotations(), inputs.cluster.annotations()];
        is_plain && is_automatic || annotations.iter().any(|annotations| annotations.get(APPROVE) == Some(&plan.hash))
    }

    fn carry_on(&self, case: &mut Case, plan: &OperationPlan, run: &mut Run, is_called_off: bool, ahead: Option<String>) {
        let (context, operation) = (self.context, case.object);
        let legs = legs::legs(&operation.spec, plan, self.subjects, &self.fleet);
        if case.status.superseded.is_none() && self.is_clear {
            case.status.superseded = legs::superseded(context, self.subjects, plan, run, &legs);
        }
        let is_ending = is_called_off || case.status.superseded.is_some();
        let retry = operation.annotations().get(RETRY);
        let is_retried = retry.is_some() && retry != case.status.last_retry.as_ref();
        if run.end == Some(End::Failed) && is_ending {
            run.end = Some(End::Aborted);
        } else if run.end == Some(End::Failed) && is_retried {
            run::retry(run, context.now);
        }
        // One that was asked for before the failure was not asked for with that in mind.
        if run.failed().next().is_none() {
            case.status.last_retry = retry.cloned();
        }
        case.note_skipped_gates(run);

        let (policy, fault) = match self.policy(operation) {
            Ok(policy) => (policy, None),
            Err(fault) => (policy::for_operation(policy::unfailing(context.goal), &operation.spec), Some(fault)),
        };
        let pause = (fault.as_ref().map(ToString::to_string))
            .or(context.is_terminating.then(|| "its cluster or namespace is being deleted".into()))
            .or(context.goal.spec.suspend.then(|| "the cluster is suspended: ichor resume".into()))
            .or(operation.is_asked_to(PAUSE).then(|| format!("paused: ichor operation resume {}", operation.name_any())));
        let ahead = ahead.or((!self.is_clear).then(|| "the machines to be looked at".to_owned()));
        let request = is_ending.then_some(Request::Abort).or(pause.map(Request::Pause)).or(ahead.map(Request::Queue));
        let (request, obstacles) = (request.unwrap_or(Request::Go), self.obstacles(plan, run));

        case.turn = run::advance(&Order { name: case.label(), legs, policy, request, obstacles }, &self.fleet, run, context.now);
        case.conclude(run, fault, context);
    }

    /// A config is not sent to a machine that the ordinary rollout would hold for more than its impact.
    fn obstacles(&self, plan: &OperationPlan, run: &Run) -> BTreeMap<String, String> {
        let to_configure = plan.machines.iter().filter(|it| it.config.is_some() && !run.done.contains(&it.name));
        let held = to_configure.filter_map(|it| find(self.subjects, &it.name)).filter(|it| it.disruption.is_none());
        held.map(|subject| (subject.name.to_owned(), subject.state.to_string())).collect()
    }
}

impl<'a> Case<'a> {
    fn new(object: &'a TalosOperation) -> Self {
        Self { object, status: object.status.clone().unwrap_or_default(), state: None, turn: Turn::default(), events: vec![] }
    }

    pub(crate) fn name(&self) -> ObjectName {
        ObjectName::Operation(self.object.name_any())
    }

    fn label(&self) -> String {
        self.name().to_string()
    }

    fn close(&mut self, phase: Phase, state: State, context: &Context) {
        (self.status.phase, self.status.ended_at, self.state) = (phase, Some(context.now), Some(state));
    }

    fn note_skipped_gates(&mut self, run: &Run) {
        let is_edited = self.status.observed_generation != self.object.metadata.generation.unwrap_or_default();
        for gate in self.object.spec.skip_gates.iter().filter(|_| run.id.is_empty() || is_edited) {
            self.events.push(Event::warning(self.name(), "GateSkipped", format!("not waiting for the gate {gate}")));
        }
    }

    /// Tells how the run stands after its turn.
    fn conclude(&mut self, run: &Run, fault: Option<Fault>, context: &Context) {
        for note in std::mem::take(&mut self.turn.notes) {
            let (reason, is_warning) = note.reason();
            self.events.push(Event { is_warning, ..Event::normal(self.name(), reason, note.to_string()) });
        }
        match (run.end, self.turn.wait.clone()) {
            (Some(End::Completed), _) => self.close(Phase::Completed, State::Ready("done".into()), context),
            (Some(End::Aborted), _) => {
                let superseded = self.status.superseded.clone().map(State::Superseded);
                self.close(Phase::Aborted, superseded.unwrap_or(State::Aborted("it was called off".into())), context);
            }
            (Some(End::Failed), _) => {
                let causes = run.failed().map(|(node, failure)| format!("{}: {}", node.name, failure.message));
                let cause = few(&causes.chain(run.hook_failure.clone()).collect::<Vec<_>>());
                let operation = self.object.name_any();
                (self.status.phase, self.state) = (Phase::Failed, Some(State::OperationFailed { operation, cause }));
            }
            (None, Some(wait @ run::Wait::Paused(_))) => {
                (self.status.phase, self.state) = (Phase::Paused, Some(fault.map_or(State::Running(wait), State::from)));
            }
            // It is over in a moment, and not worth a write.
            (None, Some(run::Wait::Looking(_))) if self.status.phase == Phase::Running => {}
            (None, wait) => (self.status.phase, self.state) = (Phase::Running, wait.map(State::Running)),
        }
    }

    /// Has the operation's machines tell of it, and keeps the ordinary rollout off those that it has in hand.
    fn claim(&self, subjects: &mut [Subject]) {
        let (operation, run) = (self.object.name_any(), self.status.run.as_ref());
        let planned: BTreeSet<_> = self.status.plan.iter().flat_map(|plan| &plan.machines).map(|it| &*it.name).collect();
        for subject in subjects.iter_mut().filter(|_| !self.status.phase.is_over()) {
            let is_sent = |call: &run::Call| call.machine == subject.name && matches!(call.deed, Deed::Apply { .. });
            let is_rollout = self.object.spec.r#type == OperationType::ConfigRollout;
            if is_rollout && self.turn.work.calls.iter().any(is_sent) {
                subject.status.expected = subject.wanted().ok().map(|render| render.record.clone());
            }

            let node = run.and_then(|run| run.nodes.iter().find(|node| node.name == subject.name));
            let is_for_it = subject.state.needs() == Some(self.object.spec.r#type) && !subject.object.spec.upgrade_hold;
            match (node, &self.state) {
                (Some(node), _) if node.is_working() => subject.hold(State::InOperation(operation.clone())),
                (Some(_), Some(failed @ State::OperationFailed { .. })) if subject.want.is_none() => {
                    subject.state = failed.clone();
                }
                _ if !is_for_it => {}
                _ if self.status.phase == Phase::Running && planned.contains(subject.name) => {
                    subject.state = State::InOperation(operation.clone());
                }
                (_, Some(state)) => {
                    let (need, state) = (Box::new(subject.state.clone()), Box::new(state.clone()));
                    subject.state = State::Proposed { need, operation: operation.clone(), state };
                }
                (_, None) => {}
            }
        }
    }
}
