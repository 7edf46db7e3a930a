//! Cordons, taints and labels. Each is written together with an annotation that names the run, and only what bears
//! that name is ever lifted, so an administrator's cordon stays and none of ours is forgotten.

use std::collections::{BTreeMap, BTreeSet};

use ichor_api::run::NodeRun;
use serde_json::{Value, json};

use super::order::Request;
use super::wait::Wait;
use super::work::{Edit, Subject};
use super::{Assignment, Engine};
use crate::observed::{Kubernetes, NodeView};

const CORDONED_BY: &str = "ichor.dev/cordoned-by";
const MARKED_BY: &str = "ichor.dev/marked-by";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Marks {
    cordon: bool,
    label: bool,
    taint: bool,
}

/// Lifts the cordons in the name of a run that has ended. A leader that was cut off may have set one late.
pub(crate) fn lift_late_cordons(run: &str, kubernetes: &Kubernetes) -> impl Iterator<Item = Edit> {
    let is_its = move |node: &NodeView| node.annotations.get(CORDONED_BY).is_some_and(|name| name == run);
    kubernetes.nodes.iter().filter(move |(_, node)| is_its(node)).map(|(name, node)| {
        let metadata = json!({"annotations": {CORDONED_BY: null}, "resourceVersion": node.resource_version});
        Edit::PatchNode { node: name.clone(), patch: json!({"metadata": metadata, "spec": {"unschedulable": null}}) }
    })
}

impl<'a> Engine<'a> {
    /// Brings every Node's marks in line with the run's progress. It is settled once none is left.
    pub(super) fn settle_marks(&mut self) -> Result<(), Wait> {
        let Some(kubernetes) = self.fleet.kubernetes else {
            return if self.run.has_marks { Err(Wait::KubernetesUnreachable) } else { Ok(()) };
        };
        let wanted = self.wanted_marks();
        let mut unsettled = None;
        self.run.has_marks = wanted.values().any(|marks| *marks != Marks::default());
        let deletions = self.turn.work.edits.iter().filter(|edit| matches!(edit, Edit::DeleteNode { .. }));
        let deleted: BTreeSet<_> = deletions.map(Edit::subject).collect();
        for (name, node) in
            kubernetes.nodes.iter().filter(|(name, _)| !deleted.contains(&Subject::Node((*name).clone())))
        {
            if let Some(patch) = self.patch(node, wanted.get(name.as_str()).copied()) {
                self.turn.work.edits.push(Edit::PatchNode { node: name.clone(), patch });
                (self.run.has_marks, unsettled) = (true, Some(name));
            }
        }
        unsettled.map_or(Ok(()), |node| Err(self.cleaning_up(node)))
    }

    /// The wait for a cordon of this run's to be lifted, if there is one.
    pub(super) fn own_cordon(&self) -> Option<Wait> {
        let mut nodes = self.fleet.kubernetes?.nodes.iter();
        nodes.find(|(_, node)| self.has_cordoned(node)).map(|(name, _)| self.cleaning_up(name))
    }

    /// The same, among the machines that are done.
    pub(super) fn spent_cordon(&self) -> Option<Wait> {
        let mut nodes = self.run.done.iter().filter_map(|name| self.fleet.members.get(name.as_str())?.node);
        nodes.find(|(_, node)| self.has_cordoned(node)).map(|(name, _)| self.cleaning_up(name))
    }

    fn cleaning_up(&self, node: &str) -> Wait {
        Wait::CleaningUp(self.fleet.answers.final_refusal(&Subject::Node(node.to_owned())))
    }

    /// By Node, for each machine of the leg.
    fn wanted_marks(&self) -> BTreeMap<&'a str, Marks> {
        let (run, policy) = (&self.run, &self.order.policy);
        let is_going = run.started_at.is_some() && self.order.request == Request::Go && self.ending().is_none();
        let done: BTreeSet<_> = run.done.iter().collect();
        let working: BTreeMap<_, _> = run.working().map(|node| (&node.name, node)).collect();

        let tasks = self.leg().or(self.order.legs.last()).into_iter().flat_map(|leg| &leg.tasks);
        let marks = tasks.filter_map(|(name, task)| {
            let (member, is_working) = (self.fleet.members.get(name.as_str())?, working.contains_key(name));
            let (node, view) = member.node?;
            // A shutdown ends the operator's pod for good, and a cordon would keep out the one that is to lift it.
            let is_needed = |node: &NodeRun| node.drained && self.fleet.confines_operator(member);
            let is_drained = working.get(name).is_some_and(|node| !node.before.was_down && !is_needed(node));
            let marks = Marks {
                cordon: is_drained && (self.has_cordoned(view) || self.clears(Assignment { member, task })),
                label: is_working && policy.working_label.is_some(),
                taint: is_going && !done.contains(name) && policy.pending_taint.is_some(),
            };
            Some((node, marks))
        });
        marks.collect()
    }

    pub(super) fn has_cordoned(&self, node: &NodeView) -> bool {
        self.has_signed(node, CORDONED_BY)
    }

    fn has_signed(&self, node: &NodeView, annotation: &str) -> bool {
        node.annotations.get(annotation) == Some(&self.order.name)
    }

    /// The merge patch that gives a Node the wanted marks, unless it has them. One outside the leg has none.
    fn patch(&self, node: &NodeView, wanted: Option<Marks>) -> Option<Value> {
        // tuppr signs nothing, and what it left on the run's own Nodes is taken over.
        let is_unclaimed = wanted.is_some() && !node.annotations.contains_key(MARKED_BY);
        let (wanted, policy) = (wanted.unwrap_or_default(), &self.order.policy);
        let signature = |is_signed: bool| json!(is_signed.then_some(&self.order.name));
        let mut patch = Value::Null;

        let has_cordoned = self.has_cordoned(node);
        if wanted.cordon && !node.unschedulable || !wanted.cordon && has_cordoned {
            patch["spec"]["unschedulable"] = json!(wanted.cordon.then_some(true));
            patch["metadata"]["annotations"][CORDONED_BY] = signature(wanted.cordon);
        }

        let (has_marked, is_marked) = (self.has_signed(node, MARKED_BY), wanted.label || wanted.taint);
        if has_marked || is_unclaimed {
            if has_marked != is_marked {
                patch["metadata"]["annotations"][MARKED_BY] = signature(is_marked);
            }
            if let Some(label) = policy.working_label.filter(|key| node.labels.contains_key(*key) != wanted.label) {
                patch["metadata"]["labels"][label] = json!(wanted.label.then_some("true"));
            }
            let has_taint = |key: &str| node.taints.iter().any(|taint| taint["key"] == key);
            if let Some(key) = policy.pending_taint.filter(|key| has_taint(key) != wanted.taint) {
                let others = node.taints.iter().filter(|taint| taint["key"] != key).cloned();
                let own = wanted.taint.then(|| json!({"key": key, "effect": "PreferNoSchedule"}));
                patch["spec"]["taints"] = others.chain(own).collect();
            }
        }

        (!patch.is_null()).then(|| {
            patch["metadata"]["resourceVersion"] = json!(node.resource_version);
            patch
        })
    }
}
