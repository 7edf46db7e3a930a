//! Whether an operation is approved, and what the engine is to do with it.

use std::collections::BTreeMap;

use ichor_api::operation::{OperationPlan, OperationType, PAUSE, Phase, PlannedMachine, RETRY};
use ichor_api::run::{End, Run};
use ichor_api::strategy::Start;
use ichor_api::{APPROVE, ResourceExt, TalosOperation};

use super::{Case, draft, find, legs, policy, proposal, rotation};
use crate::fault::Fault;
use crate::inputs::Inputs;
use crate::machine::Subject;
use crate::observed::{Contact, Observed};
use crate::plan::Context;
use crate::report::Event;
use crate::run::{self, Fleet, Member, Order, Policy, Request, Sight, Standing, StoragePolicy, Wait};
use crate::state::State;
use crate::{backup, founding, removal, storage};

/// What every decision about an operation may draw on.
pub(super) struct Court<'c, 'a> {
    context: &'c Context<'a>,
    inputs: &'c Inputs,
    subjects: &'c [Subject<'a>],
    fleet: Fleet<'c>,
    /// Whether the objects are still and every machine has been looked at.
    is_clear: bool,
}

impl<'c, 'a> Court<'c, 'a> {
    pub(super) fn new(
        context: &'c Context<'a>,
        inputs: &'c Inputs,
        subjects: &'c [Subject<'a>],
        is_clear: bool,
    ) -> Self {
        Self { context, inputs, subjects, fleet: fleet(context.observed, subjects), is_clear }
    }

    /// `ahead` is what the operation must wait for before it starts on a machine.
    pub(super) fn hear(&self, case: &mut Case, ahead: Option<String>) {
        let is_called_off = case.is_called_off();
        if case.status.run.is_none() && is_called_off {
            case.close(Phase::Aborted, State::Aborted, self.context.now);
        } else if let Some(why) = case.status.superseded.clone().filter(|_| case.status.run.is_none()) {
            case.close(Phase::Superseded, State::Superseded(why), self.context.now);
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
        let bystanders = self.subjects.iter().filter(|it| draft::takes_part(it)).map(|it| it.name.to_owned()).collect();
        let policy = Policy {
            bystanders,
            backups: backup::cover(self.inputs),
            storage: self.storage(),
            ..policy::of_cluster(self.context.goal, workers)?
        };
        Ok(policy::for_operation(policy, &operation.spec))
    }

    fn storage(&self) -> StoragePolicy {
        storage::policy(
            &self.context.goal.storages,
            &Vec::from_iter(self.subjects.iter().map(|it| (it.name, it.object))),
        )
    }

    pub(super) fn draft(&self, operation: &TalosOperation) -> Result<OperationPlan, State> {
        let mut plan = draft::draft(self.context, self.inputs, self.subjects, operation)?;
        if plan.machines.is_empty() {
            return Ok(plan);
        }
        let (legs, policy) =
            (legs::legs(self.context, operation, &plan, self.subjects, &self.fleet), self.policy(operation)?);
        plan.legs = legs.iter().map(|leg| run::outline(leg, &self.fleet, &policy)).collect();
        plan.cautions.extend(proposal::follows_halt(self.inputs, operation));
        Ok(plan)
    }

    /// Keeps the plan of an operation that is not approved up to date, and starts it once it is.
    fn consider(&self, case: &mut Case) {
        let plan = match self.draft(case.object) {
            Ok(plan) if plan.machines.is_empty() => {
                case.status.plan = None;
                return match proposal::is_proposal(case.object) {
                    true => case.close(
                        Phase::Superseded,
                        State::Superseded("the machines need it no more".into()),
                        self.context.now,
                    ),
                    false => {
                        case.close(Phase::Completed, State::Ready("there was nothing to do".into()), self.context.now)
                    }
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
            let is_stale = case.object.annotations().contains_key(APPROVE) && self.inputs.agreed.is_none();
            case.state = Some(match is_stale {
                true => State::OtherPlanApproved { operation, hash: plan.hash.clone() },
                false => State::AwaitsApproval { operation, cautions },
            });
        }
        case.status.plan = Some(plan);
    }

    fn is_approved(&self, operation: &TalosOperation, plan: &OperationPlan) -> bool {
        let (inputs, goal) = (self.inputs, self.context.goal);
        let is_new = |name: &str| find(self.subjects, name).is_some_and(|subject| subject.status.is_new);
        let is_plain = plan.cautions.is_empty() && proposal::is_proposal(operation) && !goal.spec.suspend;
        // Approving a machine approves bringing it to the cluster's release.
        if is_plain
            && plan
                .machines
                .iter()
                .all(|it| it.installer.is_some() && it.kubernetes_version.is_none() && is_new(&it.name))
        {
            return true;
        }
        // So does deleting one with the annotation that asks for its reset, and a backup that asks to defragment.
        if matches!(operation.spec.r#type, OperationType::Reset | OperationType::Defragment)
            && proposal::is_proposal(operation)
            && proposal::follows_halt(inputs, operation).is_none()
        {
            return true;
        }
        if let Some(agreed) = &inputs.agreed {
            return agreed.contains(&plan.hash);
        }
        let is_automatic = goal.spec.upgrade_strategy.start == Start::Automatic
            && !inputs.operations.iter().any(TalosOperation::has_halted);
        let annotations = [operation.annotations(), inputs.cluster.annotations()];
        is_plain && is_automatic || annotations.iter().any(|annotations| annotations.get(APPROVE) == Some(&plan.hash))
    }

    fn carry_on(
        &self,
        case: &mut Case,
        plan: &OperationPlan,
        run: &mut Run,
        is_called_off: bool,
        ahead: Option<String>,
    ) {
        let (context, operation) = (self.context, case.object);
        let legs = legs::legs(self.context, operation, plan, self.subjects, &self.fleet);
        // Without its keys a rotation has no legs, and must not pass for complete.
        if case.status.superseded.is_none() && (self.is_clear || plan.keys.is_some() && legs.is_empty()) {
            case.status.superseded = legs::superseded(context, self.subjects, plan, run, &legs);
        }
        // These follow from the objects alone, and a machine that is in hand does not wait for the others to be seen.
        if case.status.superseded.is_none() && operation.spec.r#type == OperationType::Reset {
            case.status.superseded = self.withdrawn(operation, run).or_else(|| self.reinstalled(run));
        }
        let is_ending = is_called_off || case.status.superseded.is_some();
        let retry = operation.annotations().get(RETRY);
        let is_retried = retry.is_some() && retry != case.status.last_retry.as_ref();
        if run.end == Some(End::Failed) && is_ending {
            run.end = None;
        } else if run.end == Some(End::Failed) && is_retried && ahead.is_none() {
            run::retry(run, context.now);
        }
        // One that was asked for before the failure was not asked for with that in mind.
        if run.end.is_none() && run.failed().next().is_none() {
            case.status.last_retry = retry.cloned();
        }
        case.note_skipped_gates(run);

        let (mut policy, fault) = match self.policy(operation) {
            Ok(policy) => (policy, None),
            Err(fault) => (
                policy::for_operation(
                    Policy { storage: self.storage(), ..policy::unfailing(&context.goal.spec.upgrade_strategy) },
                    &operation.spec,
                ),
                Some(fault),
            ),
        };
        policy.unbroken = rotation::unbroken(context, plan, &legs);
        let pause = (fault.as_ref().map(ToString::to_string))
            .or(context.is_terminating.then(|| "its cluster or namespace is being deleted".into()))
            .or(context.goal.spec.suspend.then(|| "the cluster is suspended: ichor resume".into()))
            .or(operation
                .is_asked_to(PAUSE)
                .then(|| format!("paused: ichor operation resume {}", operation.name_any())));
        let ahead = ahead.or((!self.is_clear).then(|| "the machines to be looked at".to_owned()));
        let request = is_ending.then_some(Request::Abort).or(pause.map(Request::Pause)).or(ahead.map(Request::Queue));
        let (request, obstacles) = (request.unwrap_or(Request::Go), self.obstacles(operation.spec.r#type, plan, run));
        let (hold, final_hold) =
            (self.hold(operation, plan, run), rotation::handover(context, self.inputs, operation, plan));

        case.turn = run::advance(
            &Order { name: case.label(), legs, policy, request, obstacles, hold, final_hold },
            &self.fleet,
            run,
            context.now,
        );
        case.conclude(run, fault, context.now);
    }

    /// A deletion that no longer asks for a reset ends it, unless that has begun to change the machine.
    fn withdrawn(&self, operation: &TalosOperation, run: &Run) -> Option<String> {
        let name = operation.spec.machines.first().filter(|_| proposal::is_proposal(operation))?;
        let is_begun = run.working().any(|node| node.changes > 0) || !run.done.is_empty();
        let is_wanted = find(self.subjects, name).is_some_and(|it| it.is_to_be_reset || it.status.is_removed);
        (!is_begun && !is_wanted).then(|| format!("{name} is no longer to be reset"))
    }

    /// The approval of a reset does not cover what has been installed on the machine since.
    fn reinstalled(&self, run: &Run) -> Option<String> {
        run.nodes.iter().find_map(|node| {
            let sent = find(self.subjects, &node.name)?.object.status.as_ref()?.provisioning.as_ref()?;
            (sent.started_at > node.since).then(|| format!("{} has been installed again", node.name))
        })
    }

    /// What the cluster's shape has against the operation. It may have changed since that was approved.
    fn hold(&self, operation: &TalosOperation, plan: &OperationPlan, run: &Run) -> Option<Wait> {
        match operation.spec.r#type {
            OperationType::Reset => {
                let names: Vec<_> = plan.machines.iter().map(|machine| &*machine.name).collect();
                removal::refusal(self.context.goal, self.subjects, &names).map(Wait::RemovalRefused)
            }
            OperationType::Rotation => {
                rotation::left_out(self.context, self.context.rotation()?, self.subjects).map(Wait::LeftOut)
            }
            OperationType::ClusterShutdown | OperationType::Destroy => None,
            OperationType::ConfigRollout if let Some(failed) = self.failed_change(plan, run) => Some(failed),
            _ if self.inputs.is_partial => None,
            _ => self.even_count(plan).or_else(|| {
                let installed = plan.machines.iter().filter(|machine| machine.installer.is_some());
                let mut subjects = installed.filter_map(|machine| find(self.subjects, &machine.name));
                subjects.find_map(|it| {
                    Some(Wait::Unregistered(it.unregistered(self.context)?.of_machine(it.name).to_string()))
                })
            }),
        }
    }

    /// A config goes out whole, and so with a live change that has failed elsewhere, unless it may yet mend that.
    fn failed_change(&self, plan: &OperationPlan, run: &Run) -> Option<Wait> {
        let is_begun = |name: &String| run.done.contains(name) || run.working().any(|node| node.name == *name);
        let is_next = |name: &str| plan.machines.iter().any(|it| it.name == name && !is_begun(&it.name));
        let mut others = self.subjects.iter().filter(|it| it.is_approved() && it.failure().is_some());
        others.find(|it| !is_next(it.name))?.failure().map(|state| Wait::ChangeFailed(state.to_string()))
    }

    /// A control plane joins only once the others run the wanted Kubernetes, so that upgrade cannot wait for it.
    fn even_count(&self, plan: &OperationPlan) -> Option<Wait> {
        let count = removal::even_count(self.subjects)?;
        let newcomer = self.subjects.iter().find(|it| it.is_control_plane() && founding::wants_provisioning(it));
        let moves_kubernetes = plan.machines.iter().any(|machine| machine.kubernetes_version.is_some());
        let Some(newcomer) = newcomer.filter(|_| moves_kubernetes) else {
            return Some(Wait::EvenControlPlanes(count));
        };
        let reboots = plan.machines.iter().any(|machine| machine.installer.is_some());
        (count == 2 && reboots).then(|| Wait::CannotJoin(newcomer.name.to_owned()))
    }

    /// A config is not sent to a machine that the ordinary rollout would hold for more than its impact. And only a
    /// reset cuts an install short.
    fn obstacles(&self, r#type: OperationType, plan: &OperationPlan, run: &Run) -> BTreeMap<String, String> {
        let wipes = matches!(r#type, OperationType::Reset | OperationType::Destroy);
        let obstacle = |planned: &PlannedMachine| {
            let subject = find(self.subjects, &planned.name)?;
            let is_held = planned.config.is_some() && subject.disruption.is_none();
            let is_in_the_way = is_held || !wipes && subject.state == State::Installing;
            (is_in_the_way && !run.done.contains(&planned.name))
                .then(|| (planned.name.clone(), subject.state.to_string()))
        };
        plan.machines.iter().filter_map(obstacle).collect()
    }
}

pub(super) fn fleet<'s>(observed: &'s Observed, subjects: &'s [Subject]) -> Fleet<'s> {
    let kubernetes = observed.kubernetes.as_ref();
    let member = |subject: &'s Subject| {
        let sight = match (subject.live, subject.contact) {
            (Some(live), _) => Sight::Live(live),
            (None, None) => Sight::NotYet,
            (None, Some(Contact::Unreachable(why))) => Sight::Absent(why.clone()),
            (None, Some(_)) => Sight::Absent(subject.state.to_string()),
        };
        let node = subject.status.node_name.as_ref().and_then(|name| kubernetes?.nodes.get_key_value(name));
        let member = Member {
            name: subject.name,
            endpoint: subject.object.address().to_owned(),
            claims_control_plane: subject.is_control_plane(),
            sight,
            node: node.map(|(name, node)| (name.as_str(), node)),
            render: subject.wanted().ok().map(|render| &render.config),
            node_name: subject.status.node_name.as_deref(),
            standing: Standing {
                is_blank: subject.is_blank(),
                is_written_off: subject.object.spec.force_remove,
                is_out: subject.status.is_removed,
            },
        };
        (subject.name, member)
    };
    let members = subjects.iter().filter(|subject| subject.is_approved()).map(member).collect();
    Fleet { members, kubernetes, answers: &observed.answers }
}
