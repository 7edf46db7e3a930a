//! The seeds that every change is held to, and the scenarios that once failed.
#![cfg(test)]

use ichor_trial::{Scenario, explain, run};

fn assert_hold(seeds: std::ops::Range<u64>) {
    if let Some(failure) = seeds.into_iter().find_map(explain) {
        panic!("{failure}");
    }
}

#[test]
fn the_first_thousand_seeds_break_no_rule() {
    assert_hold(0..1000);
}

#[test]
fn the_second_thousand_seeds_break_no_rule() {
    assert_hold(1000..2000);
}

#[test]
fn no_scenario_that_once_failed_fails_again() {
    for line in include_str!("found.jsonl").lines() {
        let report = run(&serde_json::from_str(line).unwrap(), true);
        assert!(report.finding.is_none(), "{line}\n{}", report.trace.join("\n"));
    }
}

#[test]
fn a_seed_gives_the_same_run_each_time_and_after_it_has_been_printed() {
    for seed in 0..20 {
        let scenario = Scenario::draw(seed);
        let printed = serde_json::from_str(&serde_json::to_string(&scenario).unwrap()).unwrap();
        let (first, second) = (run(&scenario, true), run(&printed, true));
        assert!(first.turns > 0 && !first.trace.is_empty());
        assert_eq!((first.turns, first.trace), (second.turns, second.trace), "seed {seed}");
    }
}
