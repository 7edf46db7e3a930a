//! What a TalosUpgrade asks for.

use std::collections::BTreeMap;

use ichor_api::operation::Software;
use ichor_api::tuppr::{
    NODE_SCHEMATIC, NODE_VERSION, OUTDATED, Placement, TalosUpgrade, TalosUpgradeSpec, TalosUpgradeStatus, UPGRADING,
    Upgrade,
};
use ichor_api::{APPROVE, ResourceExt};
use jiff::SignedDuration;
use talos_config::{Version, supports_kubernetes};

use super::Inputs;
use super::image::{self, annotation};
use super::nodes::{Nodes, Selection};
use super::wish::{Hold, Wish};
use crate::observed::NodeView;
use crate::run::{DrainPolicy, HookPolicy, Installer, Leg, Member, Sight, Task};
use crate::window::duration;

const MAX_LABEL_LENGTH: usize = 63;

pub(super) fn wish(object: &TalosUpgrade, inputs: &Inputs, nodes: &Nodes) -> Wish {
    let (spec, selection) = (&object.spec, Selection::of(object));
    let mut wish = Wish::gated(&spec.maintenance, &spec.health_checks);
    set_policy(&mut wish, object, &inputs.namespace);
    wish.read("talos.version", spec.talos.version.parse::<Version>());
    wish.read("nodeSelector", selection.matcher.as_ref());

    let selected: Vec<_> = nodes.all().filter(|(member, node)| selection.holds(member.name, node)).collect();
    if (1..wish.policy.max_unavailable).contains(&selected.len()) {
        let message =
            format!("spec.parallelism is {}, above the number of selected nodes, {}", spec.parallelism, selected.len());
        wish.stall("InvalidParallelism", message);
    }
    let mut tasks = BTreeMap::new();
    for (member, node) in selected {
        let Some(installer) = pinned(object, member).or_else(|| installer(&mut wish, spec, member, node, nodes)) else {
            continue;
        };
        check_distance(&mut wish, object, &installer.version, member, node);
        wish.is_blind |= matches!(member.sight, Sight::NotYet);
        wish.targets.insert(member.name.to_owned(), installer.version.clone());
        let straggles = straggles(object, &installer, member, node)
            && nodes.owner(member).is_none_or(|owner| owner.agrees_on(Software::Talos, &installer.version))
            && !is_as_another_wants(object, inputs, member, node);
        if straggles {
            wish.stragglers.push(member.name.to_owned());
        } else {
            wish.exempt.push(member.name.to_owned());
        }
        tasks.insert(member.name.to_owned(), Task::Install(installer));
    }
    wish.legs = vec![Leg { title: "upgrade Talos".into(), tasks }];
    wish
}

fn pinned(object: &TalosUpgrade, member: &Member) -> Option<Installer> {
    let target = object.status.as_ref()?.current_targets.get(member.name)?;
    Some(Installer { version: target.version.parse().ok()?, image: Ok(target.image.clone()), follows_schematic: true })
}

fn target<'a>(spec: &'a TalosUpgradeSpec, node: &'a NodeView) -> &'a str {
    annotation(node, NODE_VERSION).unwrap_or(&spec.talos.version)
}

/// What a Node is to be given, unless it is left out.
fn installer(
    wish: &mut Wish,
    spec: &TalosUpgradeSpec,
    member: &Member,
    node: &NodeView,
    nodes: &Nodes,
) -> Option<Installer> {
    let (name, owner) = (member.name, nodes.owner(member));
    if owner.is_some_and(|owner| owner.machine.spec.upgrade_hold) {
        return None;
    }
    let version = target(spec, node).parse::<Version>();
    let version =
        version.map_err(|why| wish.stall("BuildTargetImage", format!("{name}: {NODE_VERSION}: {why}"))).ok()?;
    wish.hold(owner.and_then(|owner| owner.objection(Software::Talos, &version, name)));

    // Talos's installers from 1.11 do not check this.
    let is_moving = member.live().is_some_and(|live| live.hardware.talos_version != version);
    let is_unsupported = |kubelet: &&Version| supports_kubernetes(version.contract(), kubelet) == Some(false);
    if let Some(kubelet) = node.kubelet_version.as_ref().filter(|_| is_moving).filter(is_unsupported) {
        wish.stall(Hold::INCOMPATIBLE, format!("{name} runs Kubernetes {kubelet}, which Talos {version} does not"));
    }

    let image = match (owner, member.live()) {
        (Some(owner), _) => owner.installer(),
        (None, Some(live)) => image::installer(live, node, &version),
        (None, None) => Err("it cannot be read".into()),
    };
    let follows_schematic = owner.is_some() || annotation(node, NODE_SCHEMATIC).is_some();
    Some(Installer { version, image, follows_schematic })
}

/// tuppr would try any step. Talos's installer refuses a long one, and a stale file must not take a minor back.
fn check_distance(wish: &mut Wish, object: &TalosUpgrade, target: &Version, member: &Member, node: &NodeView) {
    let is_done = |status: &TalosUpgradeStatus| {
        status.progress.open_run().is_some_and(|run| run.done.iter().any(|it| it == member.name))
    };
    let Some(live) = member.live().filter(|_| !object.status.as_ref().is_some_and(is_done)) else { return };
    let (name, running) = (member.name, &live.hardware.talos_version);
    let is_approved =
        annotation(node, NODE_VERSION).is_some() || object.annotations().get(APPROVE) == Some(&target.to_string());
    match i64::from(target.contract().minor()) - i64::from(running.contract().minor()) {
        -1 if !is_approved => {
            let message =
                format!("{name} runs Talos {running}; to take it back, annotate this with {APPROVE}={target}");
            wish.stall("MinorDowngrade", message);
        }
        -1..=2 => {}
        _ => {
            wish.stall("SkippedMinor", format!("{name} runs Talos {running}, from which {target} cannot be installed"))
        }
    }
}

/// An object that was left behind at an old release must not undo an upgrade by other means, so only a Node's own
/// annotation takes it back. Nor does a schematic that tuppr ignored reboot anything when Ichor takes over.
fn straggles(object: &TalosUpgrade, installer: &Installer, member: &Member, node: &NodeView) -> bool {
    let Some(running) = member.live().map(|live| &live.hardware.talos_version) else { return false };
    let is_ours = object.status.as_ref().is_some_and(|status| status.progress.run.is_some());
    match running.cmp(&installer.version) {
        std::cmp::Ordering::Less => true,
        std::cmp::Ordering::Greater => annotation(node, NODE_VERSION).is_some(),
        std::cmp::Ordering::Equal => is_ours && !Task::Install(installer.clone()).is_done_on(member),
    }
}

/// Of two objects that select one Node, the one that started last has its way, or they would take it back and forth.
fn is_as_another_wants(object: &TalosUpgrade, inputs: &Inputs, member: &Member, node: &NodeView) -> bool {
    let running = member.live().map(|live| live.hardware.talos_version.to_string());
    let started = |it: &TalosUpgrade| it.status.as_ref()?.progress.started_at;
    inputs.upgrades.iter().any(|other| {
        matches!(other, Upgrade::Talos(other) if started(other) > started(object)
            && running.as_deref() == Some(target(&other.spec, node))
            && target(&other.spec, node) != target(&object.spec, node)
            && Selection::of(other).holds(member.name, node))
    })
}

fn set_policy(wish: &mut Wish, object: &TalosUpgrade, namespace: &str) {
    let (spec, given) = (&object.spec, &object.spec.policy);
    let timeout = wish.read("policy.timeout", duration(&given.timeout));
    let drain_timeout = given.drain_timeout.as_ref().and_then(|text| wish.read("policy.drainTimeout", duration(text)));

    let instance: String = object.name_any().chars().take(MAX_LABEL_LENGTH).collect();
    let labels = [
        ("name", "talos-upgrade-hook"),
        ("instance", instance.trim_end_matches(['-', '.'])),
        ("part-of", "tuppr"),
        ("managed-by", "ichor"),
    ];
    let policy = &mut wish.policy;
    policy.hooks = HookPolicy {
        jobs: spec.hooks.clone(),
        namespace: namespace.to_owned(),
        labels: labels.map(|(key, value)| (format!("app.kubernetes.io/{key}"), value.to_owned())).into(),
        label_prefix: "tuppr.home-operations.com/",
    };
    // What a pre-hook does, such as setting Ceph's noout, often keeps the checks from passing again.
    policy.checks_once = !spec.hooks.pre.is_empty();
    policy.pre_pull = spec.talos.pre_pull;
    policy.max_unavailable = spec.parallelism.try_into().unwrap_or(1).max(1);
    policy.drain = drain(spec, drain_timeout);
    policy.leaves_own_node = given.placement == Placement::Hard;
    policy.timeout = timeout.unwrap_or(policy.timeout);
    (policy.reboot_mode, policy.stage, policy.force) = (given.reboot_mode, given.stage, given.force);
    (policy.working_label, policy.pending_taint) = (Some(UPGRADING), Some(OUTDATED));
}

fn drain(spec: &TalosUpgradeSpec, timeout: Option<SignedDuration>) -> Option<DrainPolicy> {
    let block = spec.drain.clone().filter(|block| block.enabled != Some(false));
    let is_asked_for = block.is_some() || spec.policy.wait_for_volume_detach;
    let block = block.unwrap_or_default();
    (is_asked_for || !spec.policy.nodrain).then(|| DrainPolicy {
        force: block.force.unwrap_or(true),
        delete_local_data: block.delete_local_data.unwrap_or(true),
        ignore_daemon_sets: block.ignore_daemon_sets.unwrap_or(true),
        disable_eviction: block.disable_eviction.unwrap_or(false),
        skip_wait_after: block.skip_wait_for_delete_timeout.filter(|&it| it > 0).map(SignedDuration::from_secs),
        timeout,
        waits_for_volumes: is_asked_for,
        ..DrainPolicy::default()
    })
}
