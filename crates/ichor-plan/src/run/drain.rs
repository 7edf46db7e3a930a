//! The one drain.

use ichor_api::run::NodeStep;
use jiff::SignedDuration;

use super::answers::{Owner, Pod};
use super::machine::{Stop, Visit};
use super::order::DrainPolicy;
use super::work::{Edit, Subject};
use super::{Assignment, Engine};
use crate::text::few;

/// A volume that stays attached for longer is not going to leave while the machine is up.
const DETACH_PATIENCE: SignedDuration = SignedDuration::from_mins(2);

impl Engine<'_> {
    /// Whether the machine is cordoned, for its pods or only the operator to leave.
    ///
    /// A lone Node is not: its pods have nowhere to go, and neither has the operator that would lift the cordon.
    pub(super) fn clears(&self, assignment @ Assignment { member, task }: Assignment) -> bool {
        let has_others = self.fleet.kubernetes.is_some_and(|kubernetes| kubernetes.nodes.len() > 1);
        let has_reason = self.order.policy.drain.is_some() || self.moves_operator_off(assignment);
        task.needs_care() && member.node.is_some() && has_others && has_reason
    }

    fn moves_operator_off(&self, Assignment { member, .. }: Assignment) -> bool {
        self.order.policy.leaves_own_node && self.fleet.hosts_operator(member) && !self.fleet.confines_operator(member)
    }
}

/// What a drain does about a pod.
#[derive(PartialEq, Eq)]
enum Fate {
    Stays,
    Leaves,
    Blocks(&'static str),
}

impl<'a> Visit<'_, 'a> {
    pub(super) fn drain(&mut self) -> Result<(), Stop> {
        if !self.node.drained && !self.node.before.was_down {
            self.empty_node()?;
        }
        match self.member.node.filter(|(_, node)| self.engine.has_cordoned(node)) {
            Some((name, _)) if self.engine.fleet.confines_operator(self.member) => {
                Err(Stop::wait(NodeStep::Draining, self.with_refusal("lifting the cordon for the operator", name)))
            }
            _ => Ok(()),
        }
    }

    fn empty_node(&mut self) -> Result<(), Stop> {
        let (fleet, policy) = (self.engine.fleet, &self.engine.order.policy);
        if fleet.kubernetes.is_none() && !policy.works_blind {
            return Err(Stop::wait(NodeStep::Draining, "waiting for the cluster's Kubernetes API"));
        }
        if let Some((name, node)) = self.member.node.filter(|_| self.engine.clears(self.assignment())) {
            self.engine.turn.questions.pods_on.insert(name.to_owned());
            if !node.unschedulable {
                self.ask_ahead();
                return Err(Stop::wait(NodeStep::Draining, self.with_refusal("cordoning", name)));
            }
            // The Nodes that are done take pods again before any are sent away.
            if let Some(wait) = self.engine.spent_cordon() {
                return Err(Stop::wait(NodeStep::Draining, wait.to_string()));
            }
            let pods = self.pods(NodeStep::Draining)?;
            if self.node.step < NodeStep::Detaching {
                self.evict(pods)?;
            }
            if policy.drain.as_ref().is_some_and(|drain| drain.waits_for_volumes) {
                self.await_volumes(name, pods)?;
            }
        }
        self.node.drained = true;
        Ok(())
    }

    /// Asks now what comes after the drain, since each question that is asked only when it is needed costs a turn.
    fn ask_ahead(&mut self) {
        let has_volumes = self.engine.order.policy.drain.as_ref().is_some_and(|drain| drain.waits_for_volumes);
        let questions = &mut self.engine.turn.questions;
        questions.volumes_on.extend(self.member.node.filter(|_| has_volumes).map(|(name, _)| name.to_owned()));
        self.engine.ask_about_quorum(self.assignment());
    }

    /// The pods on the machine's Node, as of this turn.
    pub(super) fn pods(&mut self, step: NodeStep) -> Result<&'a [Pod], Stop> {
        let (name, _) = self.member.node.ok_or_else(|| Stop::wait(step, "waiting for its Node to be seen"))?;
        self.engine.turn.questions.pods_on.insert(name.to_owned());
        let pods = self.engine.fleet.answers.pods.get(name).map(Vec::as_slice);
        pods.ok_or_else(|| Stop::wait(step, self.with_refusal("listing its pods", name)))
    }

    pub(super) fn with_refusal(&self, doing: &str, node: &str) -> String {
        let refusal = self.engine.fleet.answers.final_refusal(&Subject::Node(node.to_owned()));
        refusal.map_or(doing.to_owned(), |why| format!("{doing}: {why}"))
    }

    fn evict(&mut self, pods: &[Pod]) -> Result<(), Stop> {
        let (fleet, policy) = (self.engine.fleet, self.engine.order.policy.drain.as_ref());
        let own = fleet.kubernetes.and_then(|kubernetes| kubernetes.own_pod.as_ref()).map(|own| &own.name);
        let (operator, others): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| Some(&pod.name) == own);
        let fate = |pod: &Pod| policy.map_or(Fate::Stays, |policy| self.fate(pod, policy));

        let blocks =
            |pod: &&Pod| if let Fate::Blocks(why) = fate(pod) { Some(format!("{} {why}", pod.name)) } else { None };
        let blockers: Vec<_> = others.iter().filter_map(blocks).collect();
        if !blockers.is_empty() {
            return Err(Stop::wait(NodeStep::Draining, format!("the drain is blocked, since pod {}", few(&blockers))));
        }
        let mut leaving: Vec<_> = others.into_iter().filter(|pod| fate(pod) == Fate::Leaves).collect();
        // The operator goes last, and its successor takes up from here.
        if leaving.is_empty() && self.engine.moves_operator_off(self.assignment()) {
            leaving = operator;
        }
        if leaving.is_empty() {
            return Ok(());
        }

        let by_deletion = policy.is_some_and(|policy| policy.disable_eviction);
        let mut refused = Vec::new();
        for pod in leaving.iter().filter(|pod| pod.deleted_at.is_none()) {
            let refusal = fleet.answers.refusals.get(&Subject::Pod(pod.name.clone()));
            refused.extend(refusal.map(|refusal| format!("pod {} may not leave: {}", pod.name, refusal.message)));
            self.engine.turn.work.edits.push(Edit::Evict { pod: pod.name.clone(), uid: pod.uid.clone(), by_deletion });
        }
        if refused.is_empty() {
            self.ask_ahead();
        }
        let names: Vec<_> = leaving.iter().map(|pod| pod.name.to_string()).collect();
        let message =
            if refused.is_empty() { format!("waiting for pods to leave: {}", few(&names)) } else { few(&refused) };
        Err(Stop::wait(NodeStep::Draining, message))
    }

    fn fate(&self, pod: &Pod, policy: &DrainPolicy) -> Fate {
        let is_spared = policy.spared.as_ref().is_some_and(|selector| selector.matches(&pod.labels));
        // A kubelet that is down never reports a pod as gone.
        let is_given_up = pod.deleted_at.is_some_and(|deleted| {
            self.member.is_down() || policy.skip_wait_after.is_some_and(|after| self.engine.has_passed(deleted, after))
        });
        // Evicting it again would only bring the next.
        let has_returned =
            pod.deleted_at.is_none() && pod.made_past_cordon_at.is_some_and(|made| made > self.node.since);
        match pod.owner {
            _ if pod.is_finished || is_spared || is_given_up || has_returned => Fate::Stays,
            Owner::Kubelet => Fate::Stays,
            Owner::DaemonSet if policy.ignore_daemon_sets => Fate::Stays,
            Owner::DaemonSet => Fate::Blocks("belongs to a DaemonSet"),
            _ if pod.deleted_at.is_some() => Fate::Leaves,
            Owner::Nobody if !policy.force => Fate::Blocks("has no controller to make it again"),
            _ if pod.has_local_data && !policy.delete_local_data => Fate::Blocks("has local data"),
            _ => Fate::Leaves,
        }
    }

    /// A volume that is attached when its machine goes down cannot be attached elsewhere for minutes.
    fn await_volumes(&mut self, node: &str, staying: &[Pod]) -> Result<(), Stop> {
        self.engine.turn.questions.volumes_on.insert(node.to_owned());
        let is_used = |claim: &super::Name| {
            let mut pods = staying.iter().filter(|pod| !pod.is_finished && pod.name.namespace == claim.namespace);
            pods.any(|pod| pod.claims.contains(&claim.name))
        };
        let message = match self.engine.fleet.answers.volumes.get(node) {
            None => self.with_refusal("listing its volumes", node),
            Some(volumes) => {
                let left = volumes.iter().filter(|volume| !volume.claim.as_ref().is_some_and(is_used));
                let left: Vec<_> = left.map(|volume| &volume.name).collect();
                if left.is_empty() {
                    return Ok(());
                }
                format!("waiting for volumes to detach: {}", few(&left))
            }
        };
        if self.node.step == NodeStep::Detaching && self.engine.has_passed(self.node.since, DETACH_PATIENCE) {
            self.warn("VolumesAttached", format!("going ahead after {DETACH_PATIENCE:#} of {message}"));
            return Ok(());
        }
        Err(Stop::wait(NodeStep::Detaching, message))
    }
}
