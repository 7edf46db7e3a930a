//! The status fields that only one of the kinds has.

use ichor_api::run::{NodeRun, NodeStep, Run};
use ichor_api::tuppr::{
    FailedNode, NodeTarget, PastRun, Phase, PrePullFailure, PrePulledNode, RebootingNode, TalosUpgradeStatus, Upgrade,
};
use jiff::Timestamp;

use crate::report::whole;
use crate::run::{Installer, Note, Task};
use crate::text::one_line;
use crate::tuppr::course::Entry;
use crate::tuppr::kubernetes::api_server_versions;
use crate::tuppr::nodes::Nodes;
use crate::tuppr::wish::Wish;

impl Entry<'_> {
    /// Restates the run.
    pub(super) fn fill_fields(&mut self, notes: &[Note], nodes: &Nodes) {
        self.refresh_fields(nodes);
        let Some(run) = self.object.progress_mut().run.clone() else { return };
        self.object.progress_mut().started_at = run.started_at.map(whole);
        let job_name = run.started_at.map(|_| format!("{}-{}", self.object.name(), run.id));
        match &mut self.object {
            Upgrade::Talos(object) => {
                let status = object.status.get_or_insert_default();
                fill_batch(status, &run, &self.wish, self.now);
                fill_failures(status, &run, notes, job_name);
                fill_pulls(status, &run, &self.wish, nodes);
                (status.pre_hook_index, status.post_hook_index) = (run.pre_hooks, run.post_hooks);
                status.pre_hook_failed = run.hook_failure.is_some();
                status.completed_nodes = run.done;
            }
            Upgrade::Kubernetes(object) => {
                let status = object.status.get_or_insert_default();
                if notes.contains(&Note::Started) {
                    (status.retries, status.from_version) = (status.retries + 1, status.current_version.clone());
                }
                let first = self.wish.legs.first().and_then(|leg| leg.tasks.keys().next());
                status.controller_node = first.filter(|_| job_name.is_some()).cloned();
                status.last_error = run.failed().next().map(|_| one_line(&super::failure(&run)));
                status.job_name = job_name;
            }
        }
        self.refresh_fields(nodes);
    }

    /// Restates what holds with or without a run.
    pub(super) fn refresh_fields(&mut self, nodes: &Nodes) {
        match &mut self.object {
            Upgrade::Talos(object) => {
                let status = object.status.get_or_insert_default();
                status.completed_count = status.completed_nodes.len().try_into().ok();
                status.failed_count = status.failed_nodes.len().try_into().ok();
            }
            Upgrade::Kubernetes(object) => {
                let status = object.status.get_or_insert_default();
                status.target_version = Some(object.spec.kubernetes.version.clone());
                if let Some(oldest) = api_server_versions(nodes).min().filter(|_| !self.wish.is_blind) {
                    status.current_version = Some(oldest.to_string());
                }
            }
        }
    }

    pub(super) fn past_run(&self, phase: Phase, started_at: Timestamp, last_error: Option<String>) -> PastRun {
        let (to_version, completed_at) = (self.object.version().to_owned(), whole(self.now));
        let mut past = PastRun { to_version, started_at, completed_at, phase, last_error, ..PastRun::default() };
        match &self.object {
            Upgrade::Talos(object) => object.status.iter().for_each(|status| {
                past.completed_nodes.clone_from(&status.completed_nodes);
                past.failed_nodes = status.failed_nodes.iter().map(|node| node.node_name.clone()).collect();
            }),
            Upgrade::Kubernetes(object) => object.status.iter().for_each(|status| {
                (past.from_version, past.retries) = (status.from_version.clone(), status.retries);
            }),
        }
        past
    }
}

fn installer<'a>(wish: &'a Wish, node: &str) -> Option<&'a Installer> {
    if let Task::Install(installer) = wish.legs.first()?.tasks.get(node)? { Some(installer) } else { None }
}

fn fill_batch(status: &mut TalosUpgradeStatus, run: &Run, wish: &Wish, now: Timestamp) {
    status.current_nodes = run.working().map(|node| node.name.clone()).collect();
    status.current_node = status.current_nodes.first().cloned();

    status.current_targets.retain(|node, _| status.current_nodes.contains(node));
    for node in &status.current_nodes {
        if let Some(Installer { version, image: Ok(image), .. }) = installer(wish, node) {
            let target = NodeTarget { version: version.to_string(), image: image.clone(), since: now };
            status.current_targets.entry(node.clone()).or_insert(target);
        }
    }

    let rebooting = |node: &NodeRun| {
        let deadline = whole(node.since.checked_add(wish.policy.timeout).ok()?);
        (node.step >= NodeStep::Rebooting).then(|| RebootingNode { node_name: node.name.clone(), deadline })
    };
    status.rebooting_nodes = run.working().filter_map(rebooting).collect();
}

fn fill_failures(status: &mut TalosUpgradeStatus, run: &Run, notes: &[Note], job_name: Option<String>) {
    for note in notes {
        if let Note::MachineFailed { machine, .. } = note {
            *status.failed_attempts.entry(machine.clone()).or_default() += 1;
        }
    }
    let failed = run.failed().map(|(node, failure)| FailedNode {
        node_name: node.name.clone(),
        last_error: one_line(&failure.message),
        retries: status.failed_attempts.get(&node.name).copied().unwrap_or(1),
        job_name: job_name.clone(),
    });
    status.failed_nodes = failed.collect();
}

fn fill_pulls(status: &mut TalosUpgradeStatus, run: &Run, wish: &Wish, nodes: &Nodes) {
    let pulled = |name: &String| {
        // A node that is away cannot say which installer it would get.
        let earlier = || status.pre_pulled_nodes.iter().find(|it| it.node_name == *name).map(|it| it.image.clone());
        let image = installer(wish, name)?.image.clone().ok().or_else(earlier)?;
        let node_uid = nodes.fleet.members.get(name.as_str())?.node?.1.uid.clone();
        Some(PrePulledNode { node_name: name.clone(), node_uid, image })
    };
    status.pre_pulled_nodes =
        run.pulls.iter().filter(|(_, pull)| pull.done).filter_map(|(name, _)| pulled(name)).collect();

    let worst = run.pulls.values().filter(|pull| pull.attempts > 0).max_by_key(|pull| pull.attempts);
    status.pre_pull_failure = worst.map(|pull| PrePullFailure {
        attempts: pull.attempts,
        last_error: one_line(pull.call.as_ref().and_then(|call| call.error.as_deref()).unwrap_or_default()),
    });
}
