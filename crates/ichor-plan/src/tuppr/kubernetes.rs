//! What a KubernetesUpgrade asks for.

use ichor_api::operation::Software;
use ichor_api::tuppr::{KubernetesUpgrade, Upgrade};
use talos_config::{Component, Version, supports_kubernetes};

use super::Inputs;
use super::nodes::Nodes;
use super::wish::{Hold, Wish};
use crate::observed::NodeView;
use crate::run::{Member, Sight, kubernetes_legs};

pub(super) fn wish(object: &KubernetesUpgrade, inputs: &Inputs, nodes: &Nodes) -> Wish {
    let spec = &object.spec;
    let mut wish = Wish::gated(&spec.maintenance, &spec.health_checks);
    wish.policy.checks_once = true;
    let rivals = inputs.upgrades.iter().filter(|it| matches!(it, Upgrade::Kubernetes(_)));
    let oldest = rivals.min_by_key(|it| (&it.meta().creation_timestamp, it.name()));
    if let Some(oldest) = oldest.filter(|oldest| oldest.meta().name != object.metadata.name) {
        wish.stall(
            "DuplicateUpgrade",
            format!("a cluster has one KubernetesUpgrade, and {} came first", oldest.name()),
        );
        return wish;
    }
    let Some(version) = wish.read("kubernetes.version", spec.kubernetes.version.parse::<Version>()) else {
        return wish;
    };

    let mut unread = None;
    wish.is_met = true;
    for (member, node) in nodes.all() {
        let (name, owner) = (member.name, nodes.owner(member));
        let is_held = owner.is_some_and(|owner| owner.machine.spec.upgrade_hold);
        if is_held && !member.is_control_plane() {
            continue;
        }
        wish.targets.insert(name.to_owned(), version.clone());
        wish.hold(owner.and_then(|owner| owner.objection(Software::Kubernetes, &version, name)));
        match &member.sight {
            Sight::NotYet => wish.is_blind = true,
            Sight::Absent(why) if member.is_control_plane() => unread = Some(format!("{name} cannot be read: {why}")),
            _ => {}
        }

        let running = versions(member, node);
        if running.iter().any(|it| *it != version) {
            wish.is_met = false;
            wish.hold(objection(member, &running, &version));
            // No kubelet may be newer than an API server, so the rest cannot go on without it.
            wish.hold(is_held.then(|| Hold::stall("UpgradeHeld", format!("the control plane {name} has upgradeHold"))));
        }
        let is_agreed = owner.is_none_or(|owner| owner.agrees_on(Software::Kubernetes, &version));
        wish.stragglers.extend((is_agreed && running.iter().any(|it| *it < version)).then(|| name.to_owned()));
    }
    // Someone has moved on by other means, and reopening would undo that.
    if api_server_versions(nodes).any(|it| it > version) {
        wish.stragglers.clear();
    }
    if wish.is_met {
        wish.hold(unread.map(|message| Hold::wait("NodeUnreachable", message)));
    }

    let names: Vec<_> = wish.targets.keys().map(String::as_str).collect();
    let registry = spec.kubernetes.image_repository.as_deref().filter(|registry| !registry.is_empty());
    wish.legs = kubernetes_legs(&nodes.fleet, &names, &version, registry);
    wish
}

pub(super) fn api_server_versions(nodes: &Nodes) -> impl Iterator<Item = Version> {
    nodes.all().filter_map(|(member, _)| api_server_version(member))
}

fn api_server_version(member: &Member) -> Option<Version> {
    let live = member.live().filter(|_| member.is_control_plane())?;
    match live.active.config.image(Component::ApiServer) {
        Some(image) => image.version(),
        // Both follow Talos's own default then.
        None => member.node?.1.kubelet_version.clone(),
    }
}

/// The releases of what runs on a Node, as far as they are known.
fn versions(member: &Member, node: &NodeView) -> Vec<Version> {
    let config = member.live().filter(|_| member.is_control_plane()).map(|live| &live.active.config);
    let version = |component| config.filter(|config| !config.disables(component))?.image(component)?.version();
    let static_pods = [Component::ApiServer, Component::ControllerManager, Component::Scheduler];
    static_pods.into_iter().filter_map(version).chain(node.kubelet_version.clone()).collect()
}

fn objection(member: &Member, running: &[Version], version: &Version) -> Option<Hold> {
    let (name, wanted) = (member.name, version.contract());
    let talos = member.live().map(|live| &live.hardware.talos_version);
    let skips =
        |from: &Version| wanted.major() != from.contract().major() || wanted.minor() - from.contract().minor() > 1;
    if let Some(newer) = running.iter().find(|it| it.contract() > wanted) {
        Some(Hold::stall(
            "MinorDowngrade",
            format!("{name} runs Kubernetes {newer}, which cannot go back to {version}"),
        ))
    } else if let Some(from) = api_server_version(member).filter(|from| from.contract() < wanted && skips(from)) {
        Some(Hold::stall("SkippedMinor", format!("{name} runs Kubernetes {from}, and {version} would skip a minor")))
    } else {
        let talos = talos.filter(|talos| supports_kubernetes(talos.contract(), version) == Some(false))?;
        Some(Hold::stall(
            Hold::INCOMPATIBLE,
            format!("{name} has Talos {talos}, which does not run Kubernetes {version}"),
        ))
    }
}
