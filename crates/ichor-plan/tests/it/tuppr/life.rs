//! One object's life.

use ichor_api::condition::Truth;
use ichor_api::tuppr::Phase;
use ichor_plan::run::Owner;
use serde_json::json;

use super::{Home, PREFIX, hooks, only};
use crate::fleet::pod;
use crate::world::{Crash, NOTHING, assert_state};

fn checks() -> serde_json::Value {
    json!([{"apiVersion": "v1", "kind": "Node", "expr": "true"}])
}

#[test]
fn a_run_passes_through_tupprs_phases_enters_history_and_then_writes_nothing() {
    let mut home = Home::new("v1.13", &["cp", "w"]);
    home.talos("os", "v1.13.9", json!({"healthChecks": checks(), "hooks": hooks()}));
    home.until("os", "Completed", "v1.13.9");

    home.phases.truncate(7);
    let phases = ["Pending", "HealthChecking", "PreHook", "Draining", "Upgrading", "Rebooting", "Draining"];
    assert_eq!(home.phases, phases.map(|phase| format!("os {phase}")));
    assert_eq!((home.did("job"), home.did("reboot")), (vec!["pre", "post"], vec!["cp", "w"]));
    assert_eq!(["UpgradeStarted", "HealthChecksPassed", "UpgradeCompleted"].map(|reason| home.told(reason)), [1; 3]);
    let status = home.status("os");
    let [past] = &status.progress.history[..] else { panic!("{status:?}") };
    assert_eq!(
        (Some(past.started_at), &past.completed_nodes),
        (status.progress.started_at, &vec!["cp".into(), "w".into()])
    );
    assert_eq!(home.object("os").meta().finalizers, Some(vec![format!("{PREFIX}/talos-finalizer")]));
    assert_eq!(home.marked(), NOTHING);

    let writes = home.writes;
    home.run(5);
    assert_eq!(home.writes, writes);
}

#[test]
fn with_nothing_to_upgrade_no_hook_runs_and_no_history_is_made() {
    let mut home = Home::new("v1.13", &["cp"]);
    home.talos("os", "v1.13.3", json!({"hooks": hooks()}));
    home.until("os", "Completed", "");
    assert!(home.world.fleet.log.is_empty() && home.progress("os").history.is_empty());
}

#[test]
fn history_keeps_the_newest_ten_runs() {
    let mut home = Home::new("v1.13", &["cp"]);
    for patch in 4..16 {
        home.talos("os", &format!("v1.13.{patch}"), json!({}));
        home.until("os", "Completed", &format!("v1.13.{patch}"));
    }
    let versions: Vec<_> = home.progress("os").history.into_iter().map(|run| run.to_version).collect();
    assert_eq!(versions, (6..16).rev().map(|patch| format!("v1.13.{patch}")).collect::<Vec<_>>());
}

#[test]
fn a_failure_cleans_up_runs_the_post_hooks_and_stays_until_a_reset_which_counts_the_attempts() {
    let mut home = Home::new("v1.13", &["cp", "w1", "w2"]);
    home.world.fleet.fault("fail-install w1");
    home.talos("os", "v1.13.9", json!({"hooks": hooks()}));
    home.until("os", "Failed", "w1 failed: disk full");
    assert_eq!((home.did("job"), home.marked()), (vec!["pre", "post"], vec![]));
    assert_eq!(home.progress("os").condition("Ready").unwrap().status, Truth::False);

    // Suspension neither hides the failure nor lets the reset through.
    home.annotate("os", "suspend", Some(""));
    home.annotate("os", "reset", Some(""));
    home.run(5);
    assert_eq!(home.progress("os").phase, Some(Phase::Failed));
    home.annotate("os", "suspend", None);
    home.until("os", "Failed", "");
    let failed = home.status("os").failed_nodes.remove(0);
    assert_eq!((failed.retries, failed.job_name.unwrap().starts_with("os-")), (2, true));

    home.world.fleet.mend("fail-install w1");
    home.annotate("os", "reset", Some("again"));
    home.until("os", "Completed", "");
    let phases: Vec<_> = home.progress("os").history.iter().map(|run| run.phase).collect();
    assert_eq!(phases, [Phase::Completed, Phase::Failed, Phase::Failed]);
    assert_eq!((home.did("reboot"), home.status("os").failed_nodes), (vec!["cp", "w1", "w2"], vec![]));
}

#[test]
fn a_failed_pre_hook_touches_no_node() {
    let mut home = Home::new("v1.13", &["cp"]);
    home.world.fleet.fault("fail-job before");
    home.talos("os", "v1.13.9", json!({"hooks": hooks()}));
    home.until("os", "Failed", "the pre-hook before failed");
    assert_eq!(home.world.fleet.log, ["job pre", "job post"]);
    assert!(home.status("os").pre_hook_failed);
}

#[test]
fn suspension_sees_the_present_node_through_and_an_edit_made_meanwhile_is_not_lost() {
    let mut home = Home::new("v1.13", &["cp", "w"]);
    home.talos("os", "v1.13.8", json!({}));
    home.until("os", "Rebooting", "cp");
    home.annotate("os", "suspend", Some("false"));
    home.until("os", "Suspended", "");
    assert_eq!((home.status("os").completed_nodes, home.marked()), (vec!["cp".into()], vec![]));

    home.talos("os", "v1.13.9", json!({}));
    home.run(10);
    assert_eq!((home.state("os").0, home.did("reboot")), ("Suspended".into(), vec!["cp"]));
    home.annotate("os", "suspend", None);
    home.until("os", "Completed", "v1.13.9");
    assert_eq!(home.did("reboot"), ["cp", "cp", "w"]);
}

#[test]
fn an_edit_between_install_and_reboot_lets_the_node_finish_with_what_it_was_given() {
    let mut home = Home::new("v1.13", &["cp", "w"]);
    home.talos("os", "v1.13.8", json!({}));
    home.until("os", "Upgrading", "cp: installing");
    home.talos("os", "v1.13.9", only("w"));
    home.until("os", "Completed", "v1.13.9");
    let installs = ["cp ghcr.io/siderolabs/installer:v1.13.8", "w ghcr.io/siderolabs/installer:v1.13.9"];
    assert_eq!((home.did("install"), home.did("reboot"), home.marked()), (installs.into(), vec!["cp", "w"], vec![]));
}

#[test]
fn deletion_in_mid_drain_lifts_every_mark_and_runs_the_post_hooks_before_the_object_goes() {
    let mut home = Home::new("v1.13", &["cp", "w"]);
    home.world.fleet.pods.insert("cp".into(), vec![pod("db", Owner::Controller)]);
    home.world.fleet.fault("budget db");
    home.talos("os", "v1.13.9", json!({"hooks": hooks()}));
    home.until("os", "Draining", "keep-one");
    assert_eq!(home.marked(), ["cp", "w"]);

    home.change("os", |object| object["metadata"]["deletionTimestamp"] = json!("2026-01-02T00:00:00Z"));
    home.run(10);
    assert_eq!((home.inputs.upgrades.len(), home.marked(), home.did("job")), (0, vec![], vec!["pre", "post"]));
    assert_eq!(home.did("install"), NOTHING);
}

#[test]
fn a_node_that_falls_behind_reopens_the_run_and_only_one_that_keeps_doing_so_fails_it() {
    let mut home = Home::new("v1.13", &["cp", "w1", "w2"]);
    home.talos("os", "v1.13.3", json!({}));
    home.until("os", "Completed", "");
    // Upgraded by hand, and so not to be taken back.
    home.set_version("w2", "v1.13.5");
    home.run(3);
    for generation in 0..12 {
        // From the eighth on it is the same Node again.
        home.world.node("w1").uid = format!("uid-{}", generation.min(7));
        home.set_version("w1", "v1.13.1");
        home.until("os", "Completed", "");
    }
    assert_eq!((home.progress("os").completion_cycles, home.did("reboot")), (12, vec!["w1"; 12]));
    home.set_version("w1", "v1.13.1");
    home.until("os", "Failed", "w1 fell behind again");
}

#[test]
fn what_admission_cannot_refuse_stalls_with_a_reason_and_one_event() {
    let window = json!({"windows": [{"start": "0 25 * * *", "duration": "1h"}]});
    for (spec, reason, words) in [
        (json!({"parallelism": 3}), "InvalidParallelism", "is 3"),
        (json!({"maintenance": window}), "InvalidWindow", "windows[0]"),
        (
            json!({"healthChecks": [{"apiVersion": "v1", "kind": "Node", "expr": "spec.x"}]}),
            "InvalidHealthCheck",
            "[0]",
        ),
    ] {
        let mut home = Home::new("v1.13", &["cp", "w"]);
        home.talos("os", "v1.13.9", spec);
        home.run(5);
        assert_state(home.state("os"), reason, &[words]);
        assert_eq!((home.told(reason), home.world.fleet.log.len()), (1, 0));
    }
}

#[test]
fn nothing_counts_as_done_while_the_api_or_the_talosconfig_is_away() {
    let mut home = Home::new("v1.13", &["cp", "w"]);
    home.talos("os", "v1.13.9", json!({}));
    home.until("os", "Rebooting", "cp");
    let (mut observed, recorded) = (home.world.observed.clone(), home.object("os").clone());
    observed.kubernetes = None;
    let decide =
        |home: &Home| ichor_plan::tuppr::plan(&home.inputs, &observed, home.world.now).decisions.remove(0).object;
    assert_eq!(decide(&home), recorded);

    home.inputs.lacks_credentials = Some("there is no Secret".into());
    let progress = decide(&home).progress().cloned().unwrap();
    assert_eq!((&*progress.message, &progress.run), ("there is no Secret", &recorded.progress().unwrap().run));
}

#[test]
fn a_run_that_tuppr_began_is_left_alone_until_it_stops_and_then_ended_without_repeating_anything() {
    let mut home = Home::new("v1.13", &["cp", "w"]);
    home.set_version("cp", "v1.13.9");
    home.talos("os", "v1.13.9", json!({"hooks": hooks()}));
    let status = json!({"phase": "InProgress", "observedGeneration": 1, "preHookIndex": 1, "completedNodes": ["cp"]});
    home.change("os", |object| object["status"] = status);
    home.inputs.rival = Some("its pod system-upgrade/tuppr-0".into());
    home.run(5);
    assert!(home.progress("os").condition("TakenOver").unwrap().message.contains("tuppr-0"));
    assert_eq!((home.told("TupprRunning"), home.world.fleet.log.len()), (1, 0));

    home.inputs.rival = None;
    home.until("os", "Completed", "");
    assert_eq!((home.did("job"), home.did("reboot")), (vec!["post"], vec!["w"]));
    assert_eq!(home.progress("os").condition("TakenOver"), None);
}

#[test]
fn dying_before_or_after_any_step_gives_one_install_and_one_reboot_a_node() {
    let upgrade = |contract: &str, crash| {
        let mut home = Home::new(contract, &["cp", "w"]);
        (home.world.turns_with_work, home.world.crash) = (0, crash);
        home.talos("os", &format!("{contract}.9"), json!({"hooks": hooks()}));
        home.until("os", "Completed", "");
        assert_eq!((home.did("install").len(), home.did("reboot")), (2, vec!["cp", "w"]), "{crash:?}");
        assert_eq!((home.did("job"), home.marked()), (vec!["pre", "post"], vec![]), "{crash:?}");
        home.world.turns_with_work
    };
    for contract in ["v1.12", "v1.13"] {
        for turn in 1..=upgrade(contract, None) {
            upgrade(contract, Some((turn, Crash::BeforeTheWork)));
            upgrade(contract, Some((turn, Crash::AfterTheWork)));
        }
    }
}

#[test]
fn going_back_a_minor_needs_approval_and_a_longer_step_is_never_tried() {
    let mut home = Home::new("v1.14", &["cp"]);
    home.talos("os", "v1.12.6", json!({}));
    home.until("os", "SkippedMinor", "cp runs Talos v1.14.3");
    home.talos("os", "v1.13.9", json!({}));
    home.until("os", "MinorDowngrade", "ichor.dev/approve=v1.13.9");
    assert_eq!(home.did("install"), NOTHING);

    home.change("os", |object| object["metadata"]["annotations"] = json!({"ichor.dev/approve": "v1.13.9"}));
    home.until("os", "Completed", "v1.13.9");
    assert_eq!(home.told("Downgrade"), 1);
}
