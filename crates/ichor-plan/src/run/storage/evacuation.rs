//! Emptying a Longhorn node before its machine is wiped.
//!
//! Longhorn refuses a node that is to be both scheduled and evicted, so scheduling stops first and comes back last.
//! As with a cordon, each field is written with an annotation that names the run, and only those are undone.

use std::collections::BTreeSet;

use ichor_api::run::NodeStep;
use serde_json::{Value, json};

use super::LonghornNode;
use crate::run::Engine;
use crate::run::machine::{Stop, Visit};
use crate::run::order::Task;
use crate::run::wait::Wait;
use crate::run::work::{Edit, Subject};

const UNSCHEDULED_BY: &str = "ichor.dev/unscheduled-by";
const EVICTED_BY: &str = "ichor.dev/evicted-by";

impl Visit<'_, '_> {
    /// Returns once no replica names the machine's node. The counters of its disks would not tell.
    pub(in crate::run) fn evacuate(&mut self) -> Result<(), Stop> {
        const STEP: NodeStep = NodeStep::Evacuating;
        let is_due = self.engine.order.policy.storage.longhorn.is_some() && self.node.step <= STEP;
        let Some(node) = self.member.node_name.filter(|_| is_due && !self.node.drained && !self.node.before.was_down)
        else {
            return Ok(());
        };
        let waiting = match self.engine.longhorn().map(|it| (it.replicas_on(node), it.nodes.get(node))) {
            Ok((0, own)) if own.is_none_or(|it| !it.allows_scheduling) => return Ok(()),
            Ok((count, own)) => {
                let refusal =
                    own.and_then(|it| self.engine.refusal_for(it)).map_or(String::new(), |why| format!(" ({why})"));
                format!("waiting for Longhorn to move its replicas away, {count} left{refusal}")
            }
            Err(wait) => wait.to_string(),
        };
        let since = if self.node.step == STEP { self.node.since } else { self.engine.now };
        let timeout = self.engine.time_storage_out(since, &format!("{waiting} on {node}"));
        Err(if timeout.is_some() { Stop::GiveBack } else { Stop::wait(STEP, waiting) })
    }
}

impl<'a> Engine<'a> {
    /// Brings Longhorn's nodes in line with the run's progress. It is settled once nothing is left to undo.
    pub(in crate::run) fn settle_evacuations(&mut self) -> Result<(), Wait> {
        let wanted = self.nodes_to_empty();
        if wanted.is_empty() && !self.run.has_evacuations {
            return Ok(());
        }
        self.run.has_evacuations = true;
        let (kubernetes, longhorn) = (self.fleet.kubernetes.ok_or(Wait::KubernetesUnreachable)?, self.longhorn()?);
        let mut unsettled = None;
        // The node of a machine that has left stays as it is, since Longhorn deletes only one that is not scheduled.
        for (name, node) in longhorn.nodes.iter().filter(|(name, _)| kubernetes.nodes.contains_key(*name)) {
            if let Some(patch) = next_patch(node, wanted.contains(name.as_str()), &self.order.name) {
                self.turn.work.edits.push(Edit::PatchLonghornNode { node: node.name.clone(), patch });
                unsettled = Some(node);
            }
        }
        self.run.has_evacuations = !wanted.is_empty() || unsettled.is_some();
        unsettled.map_or(Ok(()), |node| Err(Wait::CleaningUp(self.refusal_for(node))))
    }

    fn nodes_to_empty(&self) -> BTreeSet<&'a str> {
        let is_reset = |name: &String| matches!(self.leg().and_then(|leg| leg.tasks.get(name)), Some(Task::Reset(_)));
        let working = self.run.working().filter(|_| self.order.policy.storage.longhorn.is_some());
        let leaving = working.filter(|it| !it.before.was_down && is_reset(&it.name));
        leaving.filter_map(|it| self.fleet.members.get(it.name.as_str())?.node_name).collect()
    }

    fn refusal_for(&self, node: &LonghornNode) -> Option<String> {
        self.fleet.answers.final_refusal(&Subject::LonghornNode(node.name.clone()))
    }
}

/// The one next write towards a node that is being emptied, or that is as it was.
fn next_patch(node: &LonghornNode, is_to_empty: bool, run: &str) -> Option<Value> {
    let has_signed = |annotation| node.annotations.get(annotation).is_some_and(|name| name == run);
    let (annotation, spec) = match is_to_empty {
        true if node.allows_scheduling => (UNSCHEDULED_BY, json!({"allowScheduling": false})),
        true if !node.is_evicting => (EVICTED_BY, json!({"evictionRequested": true})),
        false if has_signed(EVICTED_BY) => (EVICTED_BY, json!({"evictionRequested": false})),
        // Someone else may have asked for an eviction since.
        false if has_signed(UNSCHEDULED_BY) => (UNSCHEDULED_BY, json!({"allowScheduling": !node.is_evicting})),
        _ => return None,
    };
    let metadata =
        json!({"resourceVersion": node.resource_version, "annotations": {annotation: is_to_empty.then_some(run)}});
    Some(json!({"metadata": metadata, "spec": spec}))
}
