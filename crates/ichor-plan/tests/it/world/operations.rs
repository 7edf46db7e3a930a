//! What a person does with operations.

use ichor_api::operation::{OperationPlan, OperationStatus, Phase};
use ichor_api::{APPROVE, ResourceExt, TalosOperation};
use ichor_plan::NodeView;
use serde_json::{Value, json};

use super::{World, ready};

/// Where the operator dies in a turn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Crash {
    BeforeTheWork,
    AfterTheWork,
}

impl World {
    /// Replaces fields of the cluster's spec, and lets that settle.
    pub(crate) fn edit(&mut self, fields: Value) {
        let mut spec = json!(self.inputs.cluster.spec);
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.inputs.cluster.spec = serde_json::from_value(spec).unwrap();
        self.run(6);
    }

    /// Creates an operation, and lets it be planned.
    pub(crate) fn request(&mut self, name: &str, mut spec: Value) {
        spec["clusterRef"] = json!({"name": "demo"});
        self.inputs.operations.push(TalosOperation::new(name, serde_json::from_value(spec).unwrap()));
        self.run(1);
    }

    /// The newest operation.
    pub(crate) fn operation(&self) -> OperationStatus {
        self.inputs.operations.last().unwrap().status.clone().unwrap()
    }

    pub(crate) fn operation_state(&self) -> (String, String) {
        ready(&self.operation().conditions)
    }

    pub(crate) fn operation_plan(&self) -> OperationPlan {
        self.operation().plan.unwrap_or_else(|| panic!("{:?}", self.operation_state()))
    }

    pub(crate) fn annotate(&mut self, key: &str, value: &str) {
        self.inputs.operations.last_mut().unwrap().annotations_mut().insert(key.into(), value.into());
    }

    pub(crate) fn approve_operation(&mut self) {
        self.annotate(APPROVE, &self.operation_plan().hash);
    }

    /// Returns the number of turns that it took.
    #[track_caller]
    pub(crate) fn until(&mut self, condition: impl Fn(&Self) -> bool) -> usize {
        let turns = (1..2000).find(|_| {
            self.run(1);
            condition(self)
        });
        turns.unwrap_or_else(|| panic!("stuck at {:?} after {:#?}", self.operation_state(), self.fleet.log))
    }

    #[track_caller]
    pub(crate) fn until_phase(&mut self, phase: Phase) -> usize {
        self.until(|world| world.operation().phase == phase)
    }

    #[track_caller]
    pub(crate) fn until_message(&mut self, fragment: &str) {
        self.until(|world| world.operation_state().1.contains(fragment));
    }

    /// Approves the newest operation and sees it complete.
    #[track_caller]
    pub(crate) fn complete(&mut self) -> usize {
        self.approve_operation();
        self.until_phase(Phase::Completed)
    }

    pub(crate) fn node(&mut self, name: &str) -> &mut NodeView {
        self.observed.kubernetes.as_mut().unwrap().nodes.get_mut(name).unwrap()
    }

    pub(crate) fn cordoned(&self) -> Vec<&str> {
        let nodes = self.observed.kubernetes.iter().flat_map(|it| &it.nodes);
        nodes.filter(|(_, node)| node.unschedulable).map(|(name, _)| name.as_str()).collect()
    }

    pub(crate) fn told(&self, reason: &str) -> Vec<&str> {
        self.events.iter().filter(|event| event.reason == reason).map(|event| &*event.note).collect()
    }
}
