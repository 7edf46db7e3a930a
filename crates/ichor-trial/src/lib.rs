//! Runs Ichor's real loop against the simulator's machines, in memory, through a drawn script of wishes and faults.
//!
//! ```text
//! scenario ─▶ stage ─▶ Reconciler ─▶ store, machines, session, kubernetes ─▶ world ◀─ person, mishaps
//!                                                                             └─▶ oracle
//! ```
//!
//! One thread polls every task, and time is a number. So a seed always gives the same run.

#![expect(clippy::expect_used, reason = "its only inputs are its own constants")]

mod fixtures;
mod kubernetes;
mod machines;
mod mishaps;
mod oracle;
mod person;
mod scenario;
mod session;
mod sight;
mod stage;
mod store;
mod world;

pub use self::oracle::{Finding, Rule};
pub use self::scenario::Scenario;
pub use self::stage::{Report, run};

/// With the system's, a quarter of the time goes to allocating.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The smallest scenario found that breaks the same rule.
pub fn shrink(mut scenario: Scenario, rule: Rule) -> Scenario {
    let fails = |candidate: &Scenario| run(candidate, false).finding.is_some_and(|finding| finding.rule == rule);
    while let Some(simpler) = scenario.simplifications().into_iter().find(fails) {
        scenario = simpler;
    }
    scenario
}

/// Says how a seed fails, if it does: its shrunk scenario as a line for `tests/it/found.jsonl`, and that one's trace.
pub fn explain(seed: u64) -> Option<String> {
    let scenario = Scenario::draw(seed);
    let small = shrink(scenario.clone(), run(&scenario, false).finding?.rule);
    let Report { finding, trace, .. } = run(&small, true);
    Some(format!("seed {seed}: {}\n{}\n{}", finding?, serde_json::json!(small), trace.join("\n")))
}
