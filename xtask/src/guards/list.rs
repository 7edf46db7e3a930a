//! Each guard, and the expressions that make it up. Checks that stand in for each other are taken out together.

pub(super) struct Guard {
    pub(super) name: &'static str,
    pub(super) cuts: &'static [Cut],
}

pub(super) struct Cut {
    pub(super) file: &'static str,
    pub(super) expression: &'static str,
    pub(super) instead: &'static str,
}

const fn cut(file: &'static str, expression: &'static str, instead: &'static str) -> Cut {
    Cut { file, expression, instead }
}

const ACT: &str = "crates/ichor-plan/src/run/machine/act.rs";
const BATCH: &str = "crates/ichor-plan/src/run/batch.rs";
const CHANGE: &str = "crates/ichor-plan/src/machine/change.rs";
const COURT: &str = "crates/ichor-plan/src/operation/court.rs";
const DEED: &str = "crates/ichor-engine/src/talos/deed.rs";
const DEPARTURE: &str = "crates/ichor-plan/src/run/departure.rs";
const FOUNDING: &str = "crates/ichor-plan/src/founding.rs";
const GATES: &str = "crates/ichor-plan/src/run/gates.rs";
const MARKS: &str = "crates/ichor-plan/src/run/marks.rs";
const PERFORM: &str = "crates/ichor-engine/src/talos/perform.rs";
const PLAN: &str = "crates/ichor-plan/src/plan.rs";
const QUORUM: &str = "crates/ichor-plan/src/run/quorum.rs";
const RECORDED: &str = "crates/ichor-plan/src/recorded.rs";
const ROLLOUT: &str = "crates/ichor-plan/src/rollout.rs";
const ROTATION: &str = "crates/ichor-plan/src/operation/rotation.rs";

pub(super) const GUARDS: &[Guard] = &[
    Guard {
        name: "etcd can spare the control plane",
        cuts: &[cut(QUORUM, "can_spare(views, member.name, known)", "Ok(())")],
    },
    Guard {
        name: "etcd is asked again just before the call",
        cuts: &[cut(ACT, "self.engine.check_quorum(self.assignment())", "Ok(())")],
    },
    Guard {
        name: "etcd can do without the member for good",
        cuts: &[
            cut(DEPARTURE, "voters.clone().filter(|member| is_up(member)).count() <= voters.count() / 2", "false"),
            cut(DEPARTURE, "!down.is_empty()", "false"),
        ],
    },
    Guard {
        name: "what is said of etcd comes from the machine meant",
        cuts: &[cut(QUORUM, "it.boot_id == view.boot_id", "true")],
    },
    Guard {
        name: "one machine founds etcd",
        cuts: &[
            cut(FOUNDING, "bootstrap.as_ref().and_then(|bootstrap| bootstrap.machine.as_deref())", "None"),
            cut(FOUNDING, "doubt(other)", "None"),
        ],
    },
    Guard { name: "control planes go singly", cuts: &[cut(BATCH, "take(&queue, 1, fleet, policy)", "queue.clone()")] },
    Guard {
        name: "workers go within maxUnavailable",
        cuts: &[cut(BATCH, "policy.max_unavailable.saturating_sub(sick.len())", "usize::MAX")],
    },
    Guard {
        name: "an abort waits for the call under way",
        cuts: &[cut(ACT, "node.call.iter().chain(&node.displaced).any(may_act)", "false")],
    },
    Guard { name: "a live change waits for its canary", cuts: &[cut(ROLLOUT, "gate(subjects)", "None")] },
    Guard { name: "an operation does not spread a failed change", cuts: &[cut(COURT, "!is_next(it.name)", "false")] },
    Guard {
        name: "a batch waits for the window",
        cuts: &[cut(GATES, "policy.windows.closed_at(self.now).filter(|_| !is_impaired)", "None")],
    },
    Guard {
        name: "a passing ailment is no reason for a repair",
        cuts: &[cut(GATES, "self.has_passed(since, AILING_PATIENCE)", "true")],
    },
    Guard { name: "a batch waits for the health checks", cuts: &[cut(GATES, "!policy.checks.is_empty()", "false")] },
    Guard { name: "a batch waits for another's lock", cuts: &[cut(GATES, "self.lock_held()", "None")] },
    Guard {
        name: "a call is given time before it is made again",
        cuts: &[cut(
            ACT,
            "is_under_way || rest.is_some_and(|(ended, pause)| !self.engine.has_passed(ended, pause))",
            "false",
        )],
    },
    Guard {
        name: "an installer runs once in a boot",
        cuts: &[cut(DEED, "earlier_installer(node, clock).await?", "(None, false)")],
    },
    Guard {
        name: "a call is recorded before it is made",
        cuts: &[cut(RECORDED, "!unrecorded.contains(&ObjectName::Operation(operation.clone()))", "true")],
    },
    Guard {
        name: "a step is recorded before it is taken",
        cuts: &[cut(RECORDED, "is_machine_recorded(&step.machine)", "true")],
    },
    Guard {
        name: "the machine that answers is the one meant, in that boot",
        cuts: &[
            cut(PERFORM, "ichor_plan::is_same_machine(expected, &found)", "true"),
            cut(DEED, "node.boot_id().await.map_err(not_done)? != call.boot_id", "false"),
        ],
    },
    Guard {
        name: "its config is still the one that was planned on",
        cuts: &[cut(PERFORM, "LiveConfig::state_of(&active, persistent.as_ref()) == planned_on", "true")],
    },
    Guard {
        name: "an edit by hand is not overwritten unasked",
        cuts: &[cut(CHANGE, "context.goal.spec.drift_policy == DriftPolicy::Warn", "false")],
    },
    Guard {
        name: "objects are still before they are acted on",
        cuts: &[cut(PLAN, "SETTLE - self.still_for?", "SignedDuration::ZERO")],
    },
    Guard {
        name: "kubelets get new certificates before the old CA goes",
        cuts: &[cut(ROTATION, "!is_control_plane(name)", "false")],
    },
    Guard {
        name: "a cordon is lifted",
        cuts: &[cut(MARKS, "!wanted.cordon && has_cordoned", "false"), cut(MARKS, "name == run", "false")],
    },
    Guard { name: "the lock is given up", cuts: &[cut(PLAN, "(under_way || docket.busy().is_some())", "true")] },
];
