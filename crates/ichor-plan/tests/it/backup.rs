//! When backups are taken, and what waits for them.

use ichor_api::backup::REQUEST;
use ichor_api::condition::{ConditionType, Truth};
use ichor_api::operation::{Gate, Phase};
use ichor_api::{ResourceExt, TalosEtcdBackup};
use ichor_plan::backup::Stored;
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::world::{NOTHING, World};

impl World {
    pub(crate) fn add_backup(&mut self, fields: Value) {
        let mut spec =
            json!({"clusterRef": {"name": "demo"}, "schedule": "0 3 * * *", "destination": {"url": "file:///backups"}});
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.inputs.backups = vec![TalosEtcdBackup::new("nightly", serde_json::from_value(spec).unwrap())];
        self.run(1);
    }

    #[track_caller]
    pub(crate) fn end_backup(&mut self, result: Result<(), &str>) {
        let stored = Stored { url: "file:///backups/a".into(), size: 1, machine: "cp-1".into(), pruning_error: None };
        let id = self.jobs.pop().expect("no backup is under way").id;
        self.observed.backups = [(id, result.map(|()| stored).map_err(str::to_owned))].into();
        self.run(1);
    }

    fn backup_condition(&self, r#type: ConditionType) -> Option<String> {
        let condition = self.inputs.backups[0].status.as_ref()?.conditions.get(r#type)?;
        (condition.status == Truth::True).then(|| condition.message.clone())
    }

    fn skip(&mut self, minutes: i64) {
        self.now += SignedDuration::from_mins(minutes);
        self.run(1);
    }
}

#[test]
fn the_first_backup_is_taken_at_once_and_the_next_at_its_local_time() {
    let mut world = World::running("v1.13", &["cp-1"]);
    world.add_backup(json!({"timeZone": "Europe/Berlin"}));
    world.end_backup(Ok(()));
    world.skip(119);
    assert!(world.jobs.is_empty());
    world.skip(1);
    world.end_backup(Ok(()));

    world.skip(10 * 24 * 60);
    world.end_backup(Ok(()));
    assert!(world.jobs.is_empty(), "ten that were missed make one");
}

#[test]
fn a_failure_is_retried_ever_more_slowly_and_turns_stale() {
    let mut world = World::running("v1.13", &["cp-1"]);
    world.add_backup(json!({}));
    world.end_backup(Ok(()));
    world.skip(180);
    let pauses = [(); 3].map(|()| {
        world.end_backup(Err("the bucket is gone"));
        world.until(|world| !world.jobs.is_empty())
    });
    assert_eq!(pauses, [10, 20, 40]);
    assert_eq!(world.backup_condition(ConditionType::Stalled).unwrap(), "the bucket is gone");
    assert_eq!(world.backup_condition(ConditionType::Stale), None);
    world.skip(60);
    assert!(world.backup_condition(ConditionType::Stale).is_some());
    world.end_backup(Ok(()));
    assert_eq!([ConditionType::Stale, ConditionType::Stalled].map(|it| world.backup_condition(it)), [None, None]);
}

#[test]
fn a_suspended_backup_is_taken_once_for_each_request() {
    let mut world = World::running("v1.13", &["cp-1"]);
    world.add_backup(json!({"suspend": true}));
    assert!(world.jobs.is_empty());
    world.inputs.backups[0].annotations_mut().insert(REQUEST.into(), "1".into());
    world.run(1);
    world.end_backup(Err("no"));
    world.skip(600);
    assert!(world.jobs.is_empty());
}

#[test]
fn a_backup_at_fault_names_its_field_and_a_cluster_at_fault_is_still_backed_up() {
    let mut world = World::running("v1.13", &["cp-1"]);
    for (fields, expected) in [
        (json!({"schedule": "0 3 31 2 *"}), "schedule"),
        (json!({"timeZone": "Mars"}), "timeZone"),
        (json!({"recipients": ["age1foo"]}), "recipients[0]"),
        (json!({"destination": {"url": "s3://a"}}), "exactly one of"),
        (json!({"destination": {"url": "s3://a", "credentialsRef": {"name": "b"}}}), "Secret b not found"),
        (
            json!({"destination": {"url": "s3://a", "ambientCredentials": true, "endpoint": "https://example.com"}}),
            "no endpoint",
        ),
    ] {
        world.add_backup(fields);
        assert!(
            world.backup_condition(ConditionType::Stalled).unwrap().contains(expected) && world.jobs.is_empty(),
            "{expected}"
        );
    }
    world.inputs.cluster.spec.version_contract = "v9".into();
    world.add_backup(json!({}));
    assert_eq!(world.jobs.len(), 1);
}

#[test]
fn an_upgrade_waits_for_a_new_backup_unless_that_gate_is_skipped() {
    for skips in [false, true] {
        let mut world = World::running("v1.13", &["cp-1"]);
        world.add_backup(json!({}));
        world.end_backup(Ok(()));
        world.edit(json!({"talosVersion": "v1.13.9"}));
        world.approve_operation();
        world.until(|world| !world.jobs.is_empty());
        world.end_backup(Err("the bucket is gone"));
        world.until_message("which fails (the bucket is gone)");
        world.until(|world| !world.jobs.is_empty());
        assert_eq!(world.fleet.did("install"), NOTHING);
        if skips {
            world.inputs.operations[0].spec.skip_gates = vec![Gate::Backup]
        } else {
            world.end_backup(Ok(()))
        }
        world.until_phase(Phase::Completed);
    }
}

#[test]
fn defragmenting_follows_a_backup_with_the_leader_last_and_waits_for_an_unhealthy_member() {
    let mut world = World::running("v1.13", &["cp-1", "cp-2", "cp-3", "w-1"]);
    world.fleet.leader = "cp-1".into();
    world.add_backup(json!({"defragment": true}));
    world.live("cp-3").services[1].healthy = Some(false);
    world.end_backup(Ok(()));
    world.run(30);
    assert!(!world.fleet.did("defragment").contains(&"cp-2"));
    world.live("cp-3").services[1].healthy = Some(true);
    world.until_phase(Phase::Completed);
    world.run(30);
    assert_eq!((world.fleet.did("defragment").len(), world.fleet.did("defragment").pop()), (3, Some("cp-1")));
    assert_eq!(world.fleet.did("cordon"), NOTHING);
}
