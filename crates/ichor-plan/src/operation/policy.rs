//! A cluster's `upgradeStrategy` as the engine's policy.

use ichor_api::operation::{Gate, OperationSpec, OperationType};
use ichor_api::patch::LabelMatcher;
use ichor_api::strategy::{OnFailure, UpgradeStrategy};

use crate::check;
use crate::fault::Fault;
use crate::goal::{Goal, parse};
use crate::run::{DrainPolicy, HookPolicy, Policy, StoragePolicy};
use crate::window::Windows;

/// Kept out of [`Goal::new`], since a fault here must stop operations alone.
pub(crate) fn of_cluster(goal: &Goal, workers: usize) -> Result<Policy, Fault> {
    let strategy = &goal.spec.upgrade_strategy;
    let fault = |field: &str, problem: String| Fault::in_spec(&goal.name, &format!("upgradeStrategy.{field}"), problem);
    let in_list = |list: &'static str| move |(index, problem)| fault(&format!("{list}[{index}]"), problem);
    check::validate(&strategy.health_checks).map_err(in_list("healthChecks"))?;

    let spared = strategy.drain.spare_pods.as_ref().map(LabelMatcher::new).transpose();
    let drain_timeout =
        strategy.drain.timeout.as_ref().map(|it| parse(&goal.name, "upgradeStrategy.drain.timeout", it));
    let drain = DrainPolicy {
        force: strategy.drain.force,
        spared: spared.map_err(|problem| fault("drain.sparePods", problem))?,
        timeout: drain_timeout.transpose()?,
        ..DrainPolicy::default()
    };
    Ok(Policy {
        windows: Windows::new(&strategy.windows).map_err(in_list("windows"))?,
        checks: strategy.health_checks.clone(),
        max_unavailable: strategy
            .max_unavailable_of(workers)
            .map_err(|problem| fault("maxUnavailable", problem.into()))?,
        topology_key: strategy.topology_key.clone(),
        canaries: strategy.canary as usize,
        soak: goal.soak,
        drain: Some(drain),
        timeout: parse(&goal.name, "upgradeStrategy.timeout", strategy.timeout())?,
        ..unfailing(strategy)
    })
}

/// Enough to see a machine through and to clean up, whatever is wrong with the rest.
pub(super) fn unfailing(strategy: &UpgradeStrategy) -> Policy {
    let hooks = HookPolicy {
        jobs: strategy.hooks.clone(),
        namespace: strategy.hook_namespace().to_owned(),
        labels: [("app.kubernetes.io/name".to_owned(), "ichor-hook".to_owned())].into(),
        label_prefix: "ichor.dev/",
    };
    let rolls_back = strategy.on_failure == OnFailure::Rollback;
    Policy { hooks, rolls_back, reboot_mode: strategy.reboot_mode, ..Policy::default() }
}

pub(super) fn for_operation(mut policy: Policy, spec: &OperationSpec) -> Policy {
    if spec.r#type == OperationType::ClusterShutdown {
        (policy.max_unavailable, policy.canaries, policy.topology_key) = (usize::MAX, 0, None);
        // Pods have nowhere to go, so no budget could ever be met, and no check once the workers are off.
        policy.drain.iter_mut().for_each(|drain| drain.disable_eviction = true);
        (policy.checks_once, policy.storage) = (true, StoragePolicy::default());
    }
    if spec.r#type == OperationType::Destroy {
        let (max_unavailable, timeout) = (usize::MAX, policy.timeout);
        return Policy {
            max_unavailable,
            timeout,
            drain: None,
            leaves_own_node: false,
            works_blind: true,
            ..Policy::default()
        };
    }
    if spec.r#type == OperationType::Defragment {
        policy.hooks = HookPolicy::default();
    }
    if !matches!(spec.r#type, OperationType::Upgrade | OperationType::Rotation) {
        policy.backups = None;
    }
    if spec.r#type == OperationType::Reset {
        policy.canaries = 0;
    }
    for gate in &spec.skip_gates {
        match gate {
            Gate::Window => policy.windows = Windows::default(),
            Gate::Storage => policy.storage = StoragePolicy::default(),
            Gate::Backup => policy.backups = None,
            Gate::HealthChecks => policy.checks.clear(),
            Gate::Hooks => policy.hooks = HookPolicy::default(),
            Gate::Drain => (policy.drain, policy.leaves_own_node, policy.works_blind) = (None, false, true),
        }
    }
    policy
}
