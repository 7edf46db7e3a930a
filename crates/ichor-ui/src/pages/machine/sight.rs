//! What only the machine can tell, with every secret masked.

use std::collections::BTreeSet;
use std::sync::Arc;

use ichor_api::machine::{ApprovalState, Inventory};
use ichor_api::{ResourceExt, TalosMachine};
use ichor_engine::Access;
use ichor_engine::talos::contacts;
use ichor_plan::{Contact, Delta, Hardware, Observed, Service, Verdict};
use jiff::Timestamp;

use crate::glimpse::Glimpse;
use crate::problem::Problem;
use crate::right::Right;
use crate::scope::Scope;
use crate::widgets::diff;

pub(crate) struct Sight {
    pub(super) inventory: Option<Inventory>,
    pub(super) services: Vec<Service>,
    /// From what it runs to what is wanted.
    pub(super) differences: Vec<Delta>,
    /// The hash that approves those differences.
    plan: Option<String>,
}

pub(super) async fn of(scope: &Scope, machine: &TalosMachine) -> Option<Glimpse<Sight>> {
    if let Err(problem) = scope.require(Right::LIVE).await {
        return Some(Arc::new(Err(problem.to_string())));
    }
    let (own_scope, own_machine) = (scope.clone(), machine.clone());
    scope
        .visit
        .app
        .sights
        .of(machine, async move { look(&own_scope, &own_machine).await.map_err(|why| why.to_string()) })
}

/// As many as are known so far.
pub(crate) async fn service_names(scope: &Scope, machine: &TalosMachine) -> BTreeSet<String> {
    let glimpse = of(scope, machine).await;
    glimpse.iter().flat_map(|glimpse| &**glimpse).flat_map(|sight| &sight.services).map(|it| it.id.clone()).collect()
}

/// The values behind a plan, if the machine answers and they are still that plan's.
pub(crate) async fn differences_now(scope: &Scope, machine: &TalosMachine, plan: &str) -> Option<Vec<Delta>> {
    let sight = look(scope, machine).await.ok()?;
    (sight.plan.as_deref() == Some(plan) && !sight.differences.is_empty()).then_some(sight.differences)
}

async fn look(scope: &Scope, machine: &TalosMachine) -> Result<Sight, Problem> {
    if machine.spec.approval_state != ApprovalState::Approved {
        return Err(Problem::Refused("it is not approved, and is shown no credentials".into()));
    }
    let (name, inputs) = (machine.name_any(), scope.inputs_for(Right::LIVE, machine).await?);
    let (access, censor) = (Access::from(&inputs.bundle()?), diff::censor(&inputs)?);
    let contact = contacts(&access, [machine.address().to_owned()]).await?.into_values().next();
    let (contact, services) = match contact.unwrap_or(Contact::Foreign) {
        Contact::Unreachable(why) => return Err(Problem::Away(censor.clean_own(&why))),
        Contact::Foreign => return Err(Problem::Refused("what answers there is not of this cluster".into())),
        Contact::Configured(live) => (Contact::Configured(live.clone()), live.services),
        blank => (blank, vec![]),
    };
    let inventory = contact.hardware().map(Hardware::inventory);

    let observed = Observed { machines: [(name.clone(), contact)].into(), ..Observed::default() };
    let previews = ichor_plan::preview(&inputs, &observed, Timestamp::now())?.previews;
    let own = previews.into_iter().find(|preview| preview.machines.contains(&name));
    let plan = own.as_ref().and_then(|preview| preview.plans.get(&name)).cloned();
    let differences = match own.map(|preview| preview.verdict) {
        Some(Verdict::Change { differences, .. }) => ichor_plan::to_show(differences, machine, &inputs),
        _ => vec![],
    };
    Ok(Sight { inventory, services, differences: diff::cleaned(differences, &censor), plan })
}
