//! The gauges that restate tuppr's objects and the Nodes.

use ichor_api::condition::Truth;
use ichor_api::tuppr::{Phase, Progress, Upgrade};
use ichor_plan::tuppr::{Decision, NodeFacts};
use prometheus_client::registry::Registry;

use super::gauges::{Gauges, Metric};
use super::{PREFIX, TYPES, result, upgrade_type};

const BUILD: Metric = ("build_info", "The operator's version");
const TALOS_PHASE: Metric = ("talos_upgrade_phase", "1 for a TalosUpgrade's phase");
const KUBERNETES_PHASE: Metric = ("kubernetes_upgrade_phase", "1 for a KubernetesUpgrade's phase");
const SELECTED: Metric = ("talos_upgrade_nodes", "Nodes that a TalosUpgrade selects");
const COMPLETED: Metric = ("talos_upgrade_nodes_completed", "Nodes that are done");
const FAILED: Metric = ("talos_upgrade_nodes_failed", "Nodes that have failed");
const ACTIVE: Metric = ("upgrade_jobs_active", "Nodes that are being worked on");
const PROGRESSING: Metric = ("upgrade_progressing", "The Progressing condition, with its reason");
const UPGRADES: Metric = ("upgrades", "Objects in each phase");
const LAST_END: Metric = ("upgrade_last_completion_timestamp_seconds", "When a run last ended with this result");
const WINDOW_OPEN: Metric = ("maintenance_window_active", "Whether a window is open");
const WINDOW_OPENS: Metric = ("maintenance_window_next_open_timestamp", "When the next window opens, while none is");
const WINDOW: Metric = ("maintenance_window_info", "An object's windows");
const NODES: Metric = ("managed_nodes", "Nodes of each role");
const NODE: Metric = ("node_info", "What a Node runs");
const NODE_TARGET: Metric = ("node_target_version", "What an object wants a Node to run");

pub(super) fn gauges(decisions: &[Decision], nodes: &[NodeFacts]) -> Registry {
    let mut gauges = Gauges::default();
    gauges.add(BUILD, [("version", env!("CARGO_PKG_VERSION")), ("commit", ""), ("go_version", "")], 1);
    TYPES.into_iter().for_each(|kind| gauges.add(ACTIVE, [("upgrade_type", kind)], 0));
    for (index, decision) in decisions.iter().enumerate() {
        let selected = nodes.iter().filter(|node| node.targets.contains_key(&index)).count();
        gauges.add_object(&decision.object, selected);
        gauges.add_windows(decision);
    }
    nodes.iter().for_each(|node| gauges.add_node(node, decisions));
    gauges.into_registry(PREFIX)
}

impl Gauges {
    fn add_object(&mut self, object: &Upgrade, selected: usize) {
        let Some(progress) = object.progress() else { return };
        let (kind, name) = (("upgrade_type", upgrade_type(object)), ("name", object.name()));
        let talos = if let Upgrade::Talos(object) = object { object.status.as_ref() } else { None };
        for phase in Phase::ALL {
            let (is_current, phase) = (progress.phase == Some(phase), phase.to_string());
            let phase = ("phase", phase.as_str());
            self.add(UPGRADES, [kind, phase], is_current);
            if let Some(status) = talos {
                let node = status.current_node.as_deref().filter(|_| is_current).unwrap_or_default();
                self.add(TALOS_PHASE, [name, phase, ("node_name", node)], is_current);
            } else {
                self.add(KUBERNETES_PHASE, [name, phase], is_current);
            }
        }
        if let Some(status) = talos {
            self.add(SELECTED, [name], selected);
            self.add(COMPLETED, [name], status.completed_nodes.len());
            self.add(FAILED, [name], status.failed_nodes.len());
        }
        self.add(ACTIVE, [kind], progress.open_run().map_or(0, |run| run.working().count()));
        if let Some(condition) = progress.condition(Progress::PROGRESSING) {
            self.add(PROGRESSING, [kind, name, ("reason", &condition.reason)], condition.status == Truth::True);
        }
        for succeeded in [true, false] {
            if let Some(run) = progress.history.iter().find(|run| (run.phase == Phase::Completed) == succeeded) {
                self.add(LAST_END, [kind, name, ("result", result(succeeded))], run.completed_at.as_second());
            }
        }
    }

    fn add_windows(&mut self, Decision { object, is_window_open, window_opens, .. }: &Decision) {
        let (kind, name) = (("upgrade_type", upgrade_type(object)), ("name", object.name()));
        if !object.windows().is_empty() {
            self.add(WINDOW_OPEN, [kind, name], *is_window_open);
        }
        window_opens.iter().for_each(|opens| self.add(WINDOW_OPENS, [kind, name], opens.as_second()));
        for (index, window) in object.windows().iter().enumerate() {
            let (index, zone) = (index.to_string(), ("timezone", window.timezone.as_str()));
            let pairs = [kind, name, ("index", &index), ("start", &window.start), ("duration", &window.duration), zone];
            self.add(WINDOW, pairs, 1);
        }
    }

    fn add_node(&mut self, facts: &NodeFacts, decisions: &[Decision]) {
        let (node, role) =
            (("node", &*facts.name), ("role", if facts.is_control_plane { "control-plane" } else { "worker" }));
        let [talos, kubernetes] = [&facts.talos_version, &facts.kubernetes_version]
            .map(|version| version.as_ref().map(ToString::to_string).unwrap_or_default());
        self.add(NODES, [role], 1);
        self.add(NODE, [node, role, ("talos_version", &talos), ("kubernetes_version", &kubernetes)], 1);
        for (&index, version) in &facts.targets {
            let Some(Decision { object, .. }) = decisions.get(index) else { continue };
            let (kind, name) = (("kind", upgrade_type(object)), ("upgrade_name", object.name()));
            self.add(NODE_TARGET, [node, role, kind, ("version", &version.to_string()), name], 1);
        }
    }
}
