//! What goes wrong in an upgrade.

use serde_json::{Value, json};

use super::stage::{GENERIC, PREFIX, Stage};
use crate::lab::assert_mentions;

const PLAN: &str = "talosupgrade/workers";

fn workers(version: &str, policy: Value) -> String {
    let selector =
        json!({"matchExpressions": [{"key": "node-role.kubernetes.io/control-plane", "operator": "DoesNotExist"}]});
    Stage::upgrade("workers", json!({"talos": {"version": version}, "nodeSelector": selector, "policy": policy}))
        .to_string()
}

#[test]
fn an_upgrade_waits_out_what_passes_stops_at_what_does_not_and_installs_nothing_twice() {
    let stage = Stage::start("v1.13.5", "1.34.1", &["cp-1", "w-1", "w-2"].map(|name| (name, GENERIC)));
    stage.install();
    let reset = || stage.kubectl(&format!("annotate {PLAN} {PREFIX}/reset=now")).ok();

    // An image that is not published disturbs no node, not even one that has it.
    stage.guard("w-1");
    stage.kubectl("annotate pod/guarded talos-sim/linger=true").ok();
    stage.fault(2, "unpublish v1.13.6");
    stage.apply_strictly(&workers("v1.13.6", json!({})));
    assert!(stage.await_state(PLAN, "WaitingForImage", "w-2")["prePullFailure"]["attempts"].is_u64());
    stage.assert_unmarked();
    stage.fault(2, "publish v1.13.6");

    // A budget refuses for a while, and then the pod lingers.
    let status = stage.await_state(PLAN, "Draining", "may not leave");
    assert_mentions(status["message"].as_str().unwrap(), &["ichor-system/guarded", "budget guard"]);
    let (first, second) = (stage.get("node/w-1"), stage.get("node/w-2"));
    assert_eq!(first["spec"]["unschedulable"], true);
    assert_eq!(first["metadata"]["labels"][format!("{PREFIX}/upgrading")], "true");
    assert_eq!(second["spec"]["taints"], json!([{"key": format!("{PREFIX}/outdated"), "effect": "PreferNoSchedule"}]));
    assert_mentions(
        &stage.metrics(),
        &[
            r#"tuppr_talos_upgrade_phase{name="workers",phase="Draining",node_name="w-1"} 1"#,
            r#"tuppr_upgrade_progressing{upgrade_type="talos",name="workers",reason="Draining"} 1"#,
            r#"tuppr_upgrade_jobs_active{upgrade_type="talos"} 1"#,
            "tuppr_build_info{version=",
        ],
    );
    stage.kubectl("delete poddisruptionbudget/guard").ok();
    stage.await_state(PLAN, "Draining", "waiting for pods to leave: ichor-system/guarded");
    assert_eq!(stage.installs().len(), 0);

    // The installer fails, and its stream ends as if all were well.
    stage.fault(1, "fail-install");
    stage.kubectl("annotate pod/guarded talos-sim/linger-").ok();
    let failed = &stage.await_state(PLAN, "Failed", "w-1")["failedNodes"][0];
    assert_eq!((&failed["nodeName"], &failed["retries"]), (&json!("w-1"), &json!(1)));
    assert_eq!((stage.upgraded_to("v1.13.6"), stage.count("call", "Reboot")), (vec!["w-1".into()], vec![0, 0, 0]));
    stage.assert_unmarked();
    stage.wait("the failure to be counted", || {
        let metrics = stage.metrics();
        (metrics.contains(r#"tuppr_upgrades_completed_total{upgrade_type="talos",result="failure"} 1"#)
            && metrics.contains(r#"tuppr_talos_upgrade_nodes_failed{name="workers"} 1"#))
        .then_some(())
    });

    // On w-1 the installer's reply is lost. On w-2 it never comes, and the operator dies between install and reboot.
    stage.fault(1, "drop-reply LifecycleUpgrade");
    stage.fault(2, "hold-reply LifecycleUpgrade");
    reset();
    stage.wait("w-2 to install", || (stage.count("call", "LifecycleUpgrade")[2] == 1).then_some(()));
    stage.kill_operator();
    let history = stage.await_state(PLAN, "Completed", "")["history"].clone();
    assert_eq!([&history[0]["phase"], &history[1]["phase"]], ["Completed", "Failed"]);
    assert_eq!(
        (stage.count("call", "LifecycleUpgrade"), stage.count("call", "Reboot")),
        (vec![0, 2, 1], vec![0, 1, 1])
    );

    // A node never returns, and the other is left alone.
    stage.fault(1, "fail-boot");
    stage.apply_strictly(&workers("v1.13.7", json!({"timeout": "20s"})));
    assert_eq!(stage.await_state(PLAN, "Rebooting", "w-1")["rebootingNodes"][0]["nodeName"], "w-1");
    stage.await_state(PLAN, "Failed", "w-1 failed: gave up after 20s");
    assert_eq!(stage.upgraded_to("v1.13.7"), ["w-1"]);
    stage.assert_unmarked();

    // Deleting an object in mid-drain lifts its cordon.
    stage.fault(1, "power-off");
    stage.fault(1, "power-on");
    stage.guard("w-2");
    stage.apply_strictly(&workers("v1.13.7", json!({})));
    stage.await_state(PLAN, "Draining", "w-2: pod ichor-system/guarded may not leave");
    stage.kubectl(&format!("delete {PLAN}")).ok();
    assert_eq!(stage.upgraded_to("v1.13.7"), ["w-1"]);
    stage.finish();
}
