//! Decisions about Ichor's own installation. Objects are their JSON here.

pub mod schema;

use ichor_api::condition::ConditionType;
use ichor_api::installation::{InstallationStatus, Manager};
use jiff::Timestamp;
use serde_json::Value;

use crate::observed::NodeView;
use crate::report::ConditionWriter;
use crate::{VERSION, gitops};

/// The annotation on what `ichor install` has applied, and not only printed.
pub const INSTALLED: &str = "ichor.dev/installed";

/// How many operators run where there is room for them.
pub const REPLICAS: usize = 2;

/// Who keeps a stored object of Ichor's current, and that in words.
pub fn manager(object: &Value) -> (Manager, String) {
    let annotation = |key: &str| object["metadata"]["annotations"][key].as_str();
    if let Some(keeper) = gitops::owner(object) {
        (Manager::Git, keeper.to_string())
    } else if let Some(release) = annotation("meta.helm.sh/release-name") {
        (Manager::Helm, format!("belongs to the Helm release {release}"))
    } else if annotation(INSTALLED).is_some() {
        (Manager::Ichor, "was installed by ichor install".into())
    } else if object.is_null() {
        (Manager::Nobody, "runs outside the cluster".into())
    } else {
        (Manager::Manifests, "was applied from manifests".into())
    }
}

/// A second replica without a Node of its own would stay pending, and its budget would then block every drain.
pub fn replicas(nodes: &[NodeView]) -> usize {
    nodes.iter().filter(|node| node.can_host_operator()).count().clamp(1, REPLICAS)
}

/// What a leader reports, given its `image` and its Deployment, which is null if it has none.
pub fn status(
    old: &InstallationStatus,
    generation: i64,
    (namespace, image, deployment): (&str, Option<&str>, &Value),
    now: Timestamp,
) -> InstallationStatus {
    let (managed_by, how) = manager(deployment);
    let mut writer = ConditionWriter::new(&old.conditions, generation, now);
    writer.set(ConditionType::Ready, true.into(), "Running", &format!("Ichor {VERSION} leads, and {how}"));
    InstallationStatus {
        observed_generation: generation,
        conditions: writer.finish(),
        version: VERSION.into(),
        namespace: namespace.into(),
        image: image.map(str::to_owned),
        managed_by,
        last_upgrade: old.last_upgrade.clone(),
    }
}

/// Whether all of a Deployment's pods are of its current template, and available.
pub fn is_rolled_out(deployment: &Value) -> bool {
    let (status, wanted) = (&deployment["status"], &deployment["spec"]["replicas"]);
    let has_all = |field: &str| status[field].as_u64().unwrap_or_default() == wanted.as_u64().unwrap_or(1);
    status["observedGeneration"] == deployment["metadata"]["generation"]
        && ["replicas", "updatedReplicas", "availableReplicas"].into_iter().all(has_all)
}

/// Whether an object goes when an installation no longer has it. Definitions hold users' objects, and policies guard those.
pub fn is_removable(object: &Value) -> bool {
    let group = object["apiVersion"].as_str().and_then(|it| it.split('/').next()).unwrap_or_default();
    object["kind"] != "Namespace" && !["apiextensions.k8s.io", "admissionregistration.k8s.io"].contains(&group)
}

/// The objects of the `old` installation to delete once the `new` one stands.
pub fn leftovers<'a>(old: &'a [Value], new: &[Value]) -> Vec<&'a Value> {
    let key = |it: &Value| {
        ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"].map(|at| it.pointer(at).cloned())
    };
    old.iter().rev().filter(|it| is_removable(it) && new.iter().all(|kept| key(kept) != key(it))).collect()
}
