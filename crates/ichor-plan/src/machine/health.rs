//! What healthy means.

use std::collections::BTreeSet;

use ichor_api::cluster::CniPreset;

use super::Subject;
use crate::observed::{Configured, NodeView, Stage};
use crate::plan::Context;
use crate::state::State;

const KUBELET: &str = "kubelet";
const ETCD: &str = "etcd";
/// Stands among the services for a Node that cannot be seen.
const NODE: &str = "Node";

/// Whether a machine with these faults can be expected to renew its Node lease.
pub(super) fn expects_lease(faults: &[String]) -> bool {
    !faults.iter().any(|fault| fault == KUBELET || fault == NODE)
}

impl Subject<'_> {
    pub(super) fn node<'c>(&self, context: &Context<'c>) -> Option<&'c NodeView> {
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

    /// The services that the role needs and that are not healthy, and any other that fails its health check.
    pub(super) fn service_faults(&self, live: &Configured) -> Vec<String> {
        let needed: &[_] = if self.is_control_plane() { &[KUBELET, ETCD] } else { &[KUBELET] };
        let missing = needed.iter().copied().filter(|id| !live.is_healthy(id));
        let failing = live.services.iter().filter(|service| service.healthy == Some(false)).map(|service| &*service.id);
        missing.chain(failing).collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect()
    }

    pub(super) fn faults(&self, context: &Context, live: &Configured) -> Vec<String> {
        let mut faults = self.service_faults(live);
        faults.extend(self.node(context).is_none().then(|| NODE.to_owned()));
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
            Some(node) if node.lacks_network && goal.spec.cni.preset != CniPreset::Flannel => State::CniMissing,
            Some(node) if !node.ready => State::NodeNotReady,
            Some(_) if live.hardware.talos_version != goal.talos => {
                State::UpgradeRequired { what: "Talos", wanted: goal.talos.clone() }
            }
            Some(_) => State::Ready("runs the wanted config".into()),
        }
    }
}
