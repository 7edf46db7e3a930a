//! What in a cluster is not as it should be, the most pressing first.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::try_join;
use ichor_api::condition::ConditionType;
use ichor_api::machine::ApprovalState;
use ichor_api::{Reported, ResourceExt, TalosConfigPatch, TalosEtcdBackup, TalosMachine, TalosOperation, TalosStorage};
use maud::{Markup, html};

use crate::problem::Problem;
use crate::scope::Scope;
use crate::widgets::state::{self, Tone, badge};
use crate::widgets::{self, gist, timeline};
use crate::words::{counted, natural, spaced};

/// More machines than this in one state are told of as one.
const MOST_ALIKE: usize = 2;
const IN_OPERATION: &str = "InOperation";

pub(super) struct Survey {
    /// By name.
    pub(super) machines: Vec<Arc<TalosMachine>>,
    pub(super) items: Vec<Item>,
    pub(super) under_way: Option<TalosOperation>,
}

pub(super) struct Item {
    pub(super) tone: Tone,
    subject: String,
    url: String,
    state: String,
    message: String,
}

impl Item {
    fn about(object: &(impl Reported + ResourceExt), kind: &str, url: String) -> Self {
        let (reason, message) = object.readiness();
        Self { tone: Tone::of(object), subject: format!("{kind}{}", object.name_any()), url, state: reason, message }
    }
}

impl Survey {
    pub(super) async fn of(scope: &Scope) -> Result<Self, Problem> {
        let (mut machines, operations, patches, backups, storages) = try_join!(
            scope.machines(),
            scope.all::<TalosOperation>(),
            scope.all::<TalosConfigPatch>(),
            scope.all::<TalosEtcdBackup>(),
            scope.all::<TalosStorage>(),
        )?;
        machines.sort_by_cached_key(|machine| natural(&machine.name_any()));

        let mut items = of_cluster(scope);
        items.extend(operations.iter().filter(|it| !it.phase().is_over()).map(|it| of_operation(scope, it)));
        items.extend(of_machines(scope, &machines));
        items.extend(patches.iter().map(|patch| Item::about(patch, "Patch ", scope.patch_url(&patch.name_any(), ""))));
        items.extend(backups.iter().map(|backup| Item::about(backup, "Backup ", scope.url("/backups"))));
        items.extend(storages.iter().map(|storage| Item::about(storage, "Storage ", scope.url("/machines"))));
        items.retain(|item| item.tone < Tone::Idle);
        items.sort_by_key(|item| item.tone);
        Ok(Self { machines, items, under_way: operations.into_iter().find(TalosOperation::is_under_way) })
    }

    /// A status says only that a machine is in an operation. The run says whether its turn has come.
    pub(super) fn standing(&self, machine: &TalosMachine) -> (Tone, String) {
        let run = self.under_way.as_ref().and_then(|operation| operation.status.as_ref()?.run.as_ref());
        match (machine.readiness().0, run) {
            (reason, Some(run)) if reason == IN_OPERATION => timeline::standing(run, &machine.name_any()),
            (reason, _) => (Tone::of_machine(machine), spaced(&reason)),
        }
    }

    /// Those of the approved machines.
    pub(super) fn tones(&self) -> Vec<Tone> {
        let approved = self.machines.iter().filter(|machine| machine.spec.approval_state == ApprovalState::Approved);
        approved.map(|machine| self.standing(machine).0).collect()
    }

    /// The operation that is under way, or else the cluster's own word.
    pub(super) fn badge(&self, scope: &Scope) -> Markup {
        match &self.under_way {
            Some(operation) => badge(Tone::of_phase(operation.phase()), &spaced(&operation.spec.r#type.to_string())),
            None => state::of(&scope.cluster),
        }
    }
}

fn of_cluster(scope: &Scope) -> Vec<Item> {
    let warnings = [
        (ConditionType::CaExpiring, "/backups"),
        (ConditionType::BundleOutdated, "/backups"),
        (ConditionType::IntegrationInvalid, ""),
    ];
    let item = |(r#type, below)| {
        let condition = scope.cluster.conditions()?.get(r#type)?;
        let (subject, state, message) = (scope.name.clone(), condition.r#type.clone(), condition.message.clone());
        Some(Item { tone: Tone::Warn, subject, url: scope.url(below), state, message })
    };
    warnings.into_iter().filter_map(item).collect()
}

fn of_operation(scope: &Scope, operation: &TalosOperation) -> Item {
    Item {
        tone: Tone::of_phase(operation.phase()),
        subject: super::operations::title(operation),
        ..Item::about(operation, "", scope.operation_url(&operation.name_any(), ""))
    }
}

fn of_machines(scope: &Scope, machines: &[Arc<TalosMachine>]) -> Vec<Item> {
    let mut by_state = BTreeMap::<_, Vec<_>>::new();
    for machine in machines.iter().filter(|machine| machine.readiness().0 != IN_OPERATION) {
        by_state.entry((Tone::of_machine(machine), machine.readiness().0)).or_default().push(&**machine);
    }
    let mut items = Vec::new();
    for ((tone, state), alike) in by_state {
        if alike.len() > MOST_ALIKE {
            let url = scope.url(&format!("/machines?{}", widgets::query(&[("q", &spaced(&state))])));
            let message = format!("{}, for one: {}", alike[0].name_any(), alike[0].readiness().1);
            items.push(Item { tone, subject: counted(alike.len(), "machine"), url, state, message });
            continue;
        }
        for machine in alike {
            items.push(Item { tone, ..Item::about(machine, "", scope.machine_url(&machine.name_any(), "")) });
        }
    }
    items
}

pub(super) fn list(items: &[Item]) -> Markup {
    html! {
        ul.attention {
            @for item in items {
                li {
                    a href=(item.url) { (item.subject) }
                    (badge(item.tone, &spaced(&item.state)))
                    (gist(&item.message))
                }
            }
        }
    }
}
