//! `TalosOperation`, the engine's front door for clusters that Ichor manages.
//!
//! ```text
//! proposal ─▶ draft (follows the cluster) ─▶ approval ─▶ legs (fixed) ─▶ run::advance
//! ```

mod case;
mod court;
mod draft;
mod legs;
mod path;
pub(crate) mod policy;
mod proposal;
mod reset;
mod rotation;
mod unproven;
mod upgrade;

use std::collections::BTreeMap;

use ichor_api::cluster::ClusterStatus;
use ichor_api::operation::{OperationPlan, OperationStatus, OperationType};
use ichor_api::{ResourceExt, TalosOperation};
use jiff::Timestamp;

pub(crate) use self::case::Case;
use self::case::{has_failed_again, has_machines_in_hand};
use self::court::Court;
use crate::fault::Fault;
use crate::inputs::Inputs;
use crate::machine::Subject;
use crate::observed::Observed;
use crate::plan::Context;
use crate::report::ObjectName;
use crate::run::{self, Order, Request, Work};
use crate::state::State;
use crate::{founding, rollout};

/// What comes of a cluster's operations in one turn.
#[derive(Default)]
pub(crate) struct Docket<'a> {
    pub(crate) cases: Vec<Case<'a>>,
    pub(crate) proposals: Vec<TalosOperation>,
    pub(crate) expired: Vec<String>,
}

impl<'a> Docket<'a> {
    /// The operations of a cluster that cannot be planned. They can still be called off, which needs no plan.
    pub(crate) fn stalled(
        inputs: &'a Inputs,
        subjects: &[Subject],
        observed: &Observed,
        fault: &Fault,
        now: Timestamp,
    ) -> Self {
        let mut cases = open_cases(inputs);
        for case in &mut cases {
            case.state = Some(fault.clone().into());
            let Some(mut run) = case.status.run.clone().filter(|_| case.is_called_off()) else { continue };
            let policy =
                policy::for_operation(policy::unfailing(&inputs.cluster.spec.upgrade_strategy), &case.object.spec);
            let order = Order {
                name: case.label(),
                legs: vec![],
                policy,
                request: Request::Abort,
                obstacles: [].into(),
                hold: None,
                final_hold: None,
            };
            run.end = None;
            case.turn = run::advance(&order, &court::fleet(observed, subjects), &mut run, now);
            case.conclude(&run, None, now);
            case.status.run = Some(run);
        }
        Self { cases, ..Self::default() }
    }

    /// Remembers in the cluster what must outlive its operations.
    pub(crate) fn record(&self, cluster: &mut ClusterStatus) {
        self.cases.iter().for_each(|case| proposal::note_halt(case, cluster));
    }

    /// Whether every operation is over, or waits for a person.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.proposals.is_empty()
            && self.cases.iter().all(|case| case.state.as_ref().is_some_and(|it| !it.passes_by_itself()))
    }

    /// The operation that has the cluster to itself.
    pub(crate) fn busy(&self) -> Option<String> {
        self.cases.iter().find(|case| case.turn.needs_lock() || has_machines_in_hand(&case.status)).map(Case::label)
    }
}

/// Those with machines in hand go first, and then those that a person made, which may be repairs. One that keeps
/// failing goes last, since what would mend it may be waiting behind it.
fn open_cases(inputs: &Inputs) -> Vec<Case<'_>> {
    let mut cases: Vec<_> =
        inputs.operations.iter().map(Case::new).filter(|case| !case.status.phase.is_over()).collect();
    cases.sort_by_key(|case| {
        let (object, r#type) = (case.object, case.object.spec.r#type);
        let rank =
            (has_failed_again(&case.status), proposal::is_proposal(object), r#type == OperationType::ConfigRollout);
        (!has_machines_in_hand(&case.status), rank, object.creation_timestamp(), &object.metadata.name)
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
    if is_clear && !context.is_terminating && cluster.restored_at.is_none() {
        docket.proposals = proposal::missing(context, inputs, subjects, cluster);
    }
    if !docket.cases.is_empty() {
        let is_changing = rollout::is_under_way(subjects) || subjects.iter().any(founding::is_joining_etcd);
        let mut ahead = (is_changing.then(|| "a config change to finish".to_owned()))
            .or((!is_settled).then(|| "the objects to stop changing".to_owned()));
        let court = Court::new(context, inputs, subjects, is_clear);
        for case in &mut docket.cases {
            court.hear(case, ahead.clone());
            ahead = ahead.or(case.turn.needs_lock().then(|| format!("{} to finish", case.label())));
        }
    }
    subjects.iter_mut().for_each(|subject| unproven::follow(&docket.cases, subject, context.now));
    docket.cases.iter().rev().for_each(|case| case.claim(subjects));
    docket
}

/// The work of the operations whose runs had ended before this turn, and have not been taken up again.
pub(crate) fn late_work(inputs: &Inputs, observed: &Observed, docket: &Docket) -> BTreeMap<String, Work> {
    let has_ended = |status: &OperationStatus| status.run.as_ref().is_some_and(|run| run.end.is_some());
    let is_done = |operation: &&TalosOperation| {
        let case = docket.cases.iter().find(|case| case.object.metadata.name == operation.metadata.name);
        operation.status.as_ref().is_some_and(has_ended) && case.is_none_or(|case| has_ended(&case.status))
    };
    let work = |operation: &TalosOperation| {
        let label = ObjectName::Operation(operation.name_any()).to_string();
        let edits = Vec::from_iter(run::lift_late_cordons(&label, observed.kubernetes.as_ref()?));
        (!edits.is_empty()).then(|| (operation.name_any(), Work { edits, ..Work::default() }))
    };
    inputs.operations.iter().filter(is_done).filter_map(work).collect()
}

/// The operations that are open or would be proposed, each with the plan that it would be approved on.
pub(crate) fn foresee(
    context: &Context,
    inputs: &Inputs,
    subjects: &[Subject],
) -> Vec<(TalosOperation, Result<OperationPlan, String>)> {
    let proposals =
        proposal::missing(context, inputs, subjects, &mut inputs.cluster.status.clone().unwrap_or_default());
    let court = Court::new(context, inputs, subjects, true);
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
