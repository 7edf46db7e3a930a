//! What healthy means.

use ichor_api::cluster::CniPreset;
use ichor_api::run::Before;

use super::Subject;
use crate::charts::has_cni_chart;
use crate::observed::{Configured, ETCD, KUBELET, NodeView, STATIC_PODS, Stage};
use crate::plan::Context;
use crate::state::State;

/// Stands among the services for a Node that cannot be seen.
const NODE: &str = "Node";
/// A kubelet renews its lease whether or not its Node is ready.
const READINESS: &str = "Node readiness";

/// Whether a machine with these faults can be expected to renew its Node lease.
pub(super) fn expects_lease(faults: &[String]) -> bool {
    !faults.iter().any(|fault| fault == KUBELET || fault == NODE)
}

/// Whether a fault is held against a change, given those from before it. With no kubelet at work then, what the
/// kubelet reports may only have been late.
pub(super) fn is_new(fault: &String, prior: &[String]) -> bool {
    !prior.contains(fault) && (expects_lease(prior) || ![READINESS, STATIC_PODS].contains(&fault.as_str()))
}

/// The faults that a machine had when an operation began on it.
pub(crate) fn faults_before(before: &Before) -> Vec<String> {
    let of_node = [NODE, READINESS].into_iter().filter(|_| !before.ready).map(str::to_owned);
    before.faults.iter().cloned().chain(of_node).collect()
}

impl Subject<'_> {
    pub(crate) fn node<'c>(&self, context: &Context<'c>) -> Option<&'c NodeView> {
        context.observed.kubernetes.as_ref()?.nodes.get(self.status.node_name.as_ref()?)
    }

    pub(crate) fn has_healthy_etcd(&self) -> bool {
        self.live.is_some_and(|live| live.is_healthy(ETCD))
    }

    /// Whether etcd has yet to start, as it waits to be founded or to join.
    pub(crate) fn awaits_etcd(&self) -> bool {
        let booted = self.live.filter(|live| live.stage != Stage::Busy && live.install_error.is_none());
        booted.and_then(|live| live.service(ETCD)).is_some_and(|etcd| !etcd.running)
    }

    pub(super) fn note_start(&mut self, context: &Context, live: &Configured) {
        let since = self.status.starting_since.unwrap_or(context.now);
        self.status.starting_since = (!live.is_healthy(KUBELET)).then_some(since);
    }

    /// Whether its kubelet may only be late, after a boot or a restart. A change that broke it now would be excused.
    pub(super) fn is_starting(&self, context: &Context) -> bool {
        self.status.starting_since.is_some_and(|it| context.now.duration_since(it) < context.goal.health_timeout)
    }

    /// Whether any of Talos's services is unhealthy.
    pub(crate) fn is_ailing(&self) -> bool {
        self.live.is_some_and(|live| !self.service_faults(live).is_empty())
    }

    pub(super) fn service_faults(&self, live: &Configured) -> Vec<String> {
        live.service_faults(self.is_control_plane())
    }

    pub(super) fn faults(&self, context: &Context, live: &Configured) -> Vec<String> {
        let mut faults = live.faults(self.is_control_plane());
        faults.extend(
            self.node(context).map_or(Some(NODE), |node| (!node.ready).then_some(READINESS)).map(str::to_owned),
        );
        faults
    }

    /// The state of a machine to which nothing is being done.
    pub(super) fn health(&self, context: &Context, live: &Configured) -> State {
        let (goal, faults) = (context.goal, self.service_faults(live));
        if let Some(error) = &live.install_error {
            // Only the render knows which values came from Secrets.
            let error = self.wanted().map_or(error.clone(), |render| render.config.scrub(error));
            return State::InstallFailed(live.active.config.scrub(&error));
        }
        match live.stage {
            Stage::Busy => return State::Busy,
            Stage::Booting if faults.is_empty() => return State::Starting(vec!["its services".into()]),
            Stage::Booting => return State::Starting(faults),
            Stage::Running if !faults.is_empty() => return State::Unhealthy(faults),
            Stage::Running => {}
        }
        match self.node(context) {
            None if context.observed.kubernetes.is_none() => State::KubernetesUnreachable,
            None => State::Starting(vec!["its Node to register".into()]),
            Some(node) if node.lacks_network && goal.spec.cni.preset != CniPreset::Flannel => {
                State::CniMissing(if has_cni_chart(goal.spec) { ": ichor components install" } else { "" })
            }
            Some(node) if !node.ready => State::NodeNotReady,
            Some(_) => match self.missing_upgrade(context, live) {
                None => State::Ready(match self.ignored_edits(live).join(", ") {
                    none if none.is_empty() => "runs the wanted config".into(),
                    edited => {
                        format!("runs the wanted config, but Talos ignores the edits made since it laid out {edited}")
                    }
                }),
                Some(need) if self.object.spec.upgrade_hold => {
                    State::Ready(format!("{need}, since it has upgradeHold"))
                }
                Some(need) => need,
            },
        }
    }

    fn missing_upgrade(&self, context: &Context, live: &Configured) -> Option<State> {
        let goal = self.goal(context);
        let wanted = if live.hardware.talos_version != goal.talos {
            format!("Talos {}", goal.talos)
        } else if self.needs_talos(context, live) {
            "the wanted schematic".to_owned()
        } else if self.needs_kubernetes(context, live) {
            format!("Kubernetes {}", goal.kubernetes)
        } else {
            return None;
        };
        Some(State::UpgradeRequired(wanted))
    }
}
