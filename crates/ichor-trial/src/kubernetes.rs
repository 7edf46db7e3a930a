//! The managed cluster's API: Nodes that outlast their machines, a pod on each, and the cluster lock.

use std::collections::BTreeMap;
use std::time::Duration;

use ichor_engine::{Access, Error, ManagedCluster};
use ichor_plan::run::{Answers, Edit, FailedCheck, Name, Owner, Pod, Questions};
use ichor_plan::{NodeView, OwnPod};
use serde_json::Value;
use talos_config::Image;

use crate::fixtures;
use crate::scenario::Patch;
use crate::stage::Operator;
use crate::store::failed;
use crate::world::World;

const HEARTBEAT: u64 = 2;
/// How long a silent Node goes on looking ready.
const GRACE: Duration = Duration::from_secs(40);
const OPERATOR_POD: &str = "ichor";

#[derive(Clone, Default)]
pub(crate) struct Kubernetes {
    pub(crate) nodes: BTreeMap<usize, Node>,
    pub(crate) is_locked_by_operator: bool,
    /// Since and until when another process holds the lock.
    pub(crate) foreign_lock: Option<(Duration, Duration)>,
    pub(crate) check_fails_since: Option<Duration>,
    /// Where the first operator runs, if that is in this cluster.
    pub(crate) operator_host: Option<usize>,
    revision: u64,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) view: NodeView,
    silent_since: Option<Duration>,
    has_pod: bool,
}

impl Kubernetes {
    pub(crate) fn next_due(&self) -> Option<Duration> {
        let lapses =
            self.nodes.values().filter(|node| node.view.ready).filter_map(|node| Some(node.silent_since? + GRACE));
        lapses.chain(self.foreign_lock.map(|(_, until)| until)).min()
    }
}

fn beat_before(time: Duration) -> Option<jiff::Timestamp> {
    Some(fixtures::timestamp(Duration::from_secs(time.as_secs() / HEARTBEAT * HEARTBEAT)))
}

impl World {
    pub(crate) fn has_api(&self) -> bool {
        self.machines().any(|machine| self.rack.view(machine).serves_api())
    }

    pub(crate) fn has_broken_kubelet(&self) -> bool {
        let mut configs = self.machines().filter_map(|machine| self.rack.view(machine).config());
        configs.any(|config| Patch::BreaksKubelet.edition_in(config).is_some())
    }

    /// The kubelets, the node controller and Talos's own drain.
    pub(crate) fn play_kubernetes(&mut self) {
        self.kubernetes.foreign_lock.take_if(|(_, until)| *until <= self.now);
        for index in self.machines() {
            let (machine, Kubernetes { nodes, revision, .. }) = (self.rack.view(index), &mut self.kubernetes);
            if let Some((image, boot)) = machine.kubelet().zip(machine.boot_id()) {
                let new = || Node {
                    view: NodeView { uid: boot.into(), ..NodeView::default() },
                    silent_since: None,
                    has_pod: true,
                };
                let (node, version) = (nodes.entry(index).or_insert_with(new), Image::new(image).version());
                node.silent_since = None;
                if !node.view.ready || node.view.boot_id != boot || node.view.kubelet_version != version {
                    *revision += 1;
                    (node.view.ready, node.view.boot_id, node.view.kubelet_version) = (true, boot.into(), version);
                    node.view.resource_version = revision.to_string();
                }
            } else if let Some(node) = nodes.get_mut(&index) {
                let since = *node.silent_since.get_or_insert(self.now);
                node.view.ready &= self.now < since + GRACE;
            }
            if machine.awaits_drain() {
                self.rack.report_drained(index);
            }
        }
    }

    fn edit(&mut self, edit: Edit) {
        self.note(|| format!("  {edit:?}"));
        let Kubernetes { nodes, revision, operator_host, .. } = &mut self.kubernetes;
        match edit {
            Edit::PatchNode { node, patch } => {
                let is_current = |it: &&mut Node| patch["metadata"]["resourceVersion"] == it.view.resource_version;
                let Some(Node { view, has_pod, .. }) = nodes.get_mut(&fixtures::index(&node)).filter(is_current) else {
                    return;
                };
                merge(&mut view.annotations, &patch["metadata"]["annotations"]);
                merge(&mut view.labels, &patch["metadata"]["labels"]);
                view.unschedulable = patch["spec"].get("unschedulable").map_or(view.unschedulable, |it| *it == true);
                patch["spec"]["taints"].as_array().into_iter().for_each(|taints| view.taints.clone_from(taints));
                *revision += 1;
                (view.resource_version, *has_pod) = (revision.to_string(), *has_pod || !view.unschedulable);
            }
            Edit::Evict { pod, .. } if pod.name == OPERATOR_POD => *operator_host = None,
            Edit::Evict { pod, .. } => {
                nodes.get_mut(&fixtures::index(&pod.name)).into_iter().for_each(|it| it.has_pod = false)
            }
            Edit::DeleteNode { node, uid } => {
                nodes.retain(|index, it| *index != fixtures::index(&node) || it.view.uid != uid)
            }
            // No scenario has hooks or Longhorn.
            Edit::CreateJob { .. } | Edit::DeleteJob(_) | Edit::PatchLonghornNode { .. } => {}
        }
        self.news += 1;
    }

    fn pods_on(&self, node: &str) -> Vec<Pod> {
        let index = fixtures::index(node);
        let (machine, mut pods) = (self.rack.view(index), Vec::new());
        let pod = |namespace: &str, name: &str, owner| Pod { name: name_in(namespace, name), owner, ..Pod::default() };
        pods.extend(
            self.kubernetes.nodes.get(&index).filter(|it| it.has_pod).map(|_| pod("apps", node, Owner::Controller)),
        );
        pods.extend(
            (self.kubernetes.operator_host == Some(index)).then(|| pod("home", OPERATOR_POD, Owner::Controller)),
        );
        pods.extend(machine.static_pods().into_iter().map(|(name, image, container)| Pod {
            labels: [("k8s-app".into(), name.into())].into(),
            image: image.into(),
            container_id: Some(container),
            is_ready: machine.serves_api(),
            ..pod("kube-system", name, Owner::Kubelet)
        }));
        pods
    }
}

fn name_in(namespace: &str, name: &str) -> Name {
    Name { namespace: namespace.into(), name: name.into() }
}

fn merge(map: &mut BTreeMap<String, String>, patch: &Value) {
    for (key, value) in patch.as_object().into_iter().flatten() {
        match value.as_str() {
            Some(value) => map.insert(key.clone(), value.into()),
            None => map.remove(key),
        };
    }
}

/// One operator's connection to it.
pub(crate) struct Client {
    operator: Operator,
    is_connected: bool,
    last_edits: Vec<Edit>,
}

impl Client {
    pub(crate) fn new(operator: Operator) -> Self {
        Self { operator, is_connected: false, last_edits: vec![] }
    }
}

impl ManagedCluster for Client {
    async fn observe(&mut self, _: &Access, _: &[String]) -> Option<ichor_plan::Kubernetes> {
        self.operator.world.travel().await;
        let world = self.operator.world.lock();
        self.is_connected = world.has_api();
        let Kubernetes { nodes, foreign_lock, operator_host, .. } = &world.kubernetes;
        let view = |(index, node): (&usize, &Node)| {
            let lease_renewed = beat_before(node.silent_since.unwrap_or(world.now));
            (fixtures::name(*index), NodeView { lease_renewed, ..node.view.clone() })
        };
        let own_pod =
            |host| OwnPod { name: name_in("home", OPERATOR_POD), node: fixtures::name(host), node_selector: [].into() };
        self.is_connected.then(|| ichor_plan::Kubernetes {
            nodes: nodes.iter().map(view).collect(),
            lock_held_by: foreign_lock.map(|_| "someone".into()),
            own_pod: operator_host.filter(|_| self.operator.id == 0).map(own_pod),
        })
    }

    /// Operators of one cluster have one name in the lock, so it does not keep them apart.
    async fn hold_lock(&mut self, wanted: bool) -> Result<(), Error> {
        let mut world = self.operator.world.lock();
        if !self.is_connected || world.kubernetes.is_locked_by_operator == wanted {
            return Ok(());
        } else if !world.has_api() || world.kubernetes.foreign_lock.is_some() {
            return Err(failed("writing the lock"));
        }
        world.kubernetes.is_locked_by_operator = wanted;
        Ok(())
    }

    async fn edit(&mut self, edits: Vec<Edit>) -> bool {
        for edit in edits.iter().filter(|_| self.is_connected) {
            self.operator.world.beat().await;
            let mut world = self.operator.world.lock();
            if world.has_api() {
                world.edit(edit.clone());
            }
        }
        std::mem::replace(&mut self.last_edits, edits) != self.last_edits && !self.last_edits.is_empty()
    }

    async fn answer(&mut self, questions: &Questions, answers: &mut Answers) {
        let world = self.operator.world.lock();
        if self.is_connected && world.has_api() {
            let verdict =
                world.kubernetes.check_fails_since.map_or(Ok(()), |_| Err(FailedCheck { index: 0, why: "no".into() }));
            answers.checks = questions.checks.keys().map(|round| (round.clone(), verdict.clone())).collect();
            answers.pods = questions.pods_on.iter().map(|node| (node.clone(), world.pods_on(node))).collect();
            answers.volumes = questions.volumes_on.iter().map(|node| (node.clone(), vec![])).collect();
        }
    }
}
