//! A restore's steps, and the hold that follows it.

use std::collections::BTreeMap;

use ichor_api::ResourceExt;
use ichor_api::cluster::RESUME;
use ichor_api::machine::Identity;
use ichor_api::operation::Phase;
use ichor_plan::Inputs;
use ichor_plan::restore::{Etcd, Lineup, Progress, Step, View};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::world::{NOTHING, World, assert_state};

/// Control planes that rejoin whichever etcd still runs. `lost` is the step that the process dies before taking.
fn restore(count: usize, lost: usize) -> Vec<Step> {
    let addresses = Vec::from_iter((1..=count).map(|number| format!("192.0.2.{number}")));
    let mut progress = Progress::new(addresses.iter().map(|it| (it.clone(), Identity::default())).collect());
    let mut data: BTreeMap<_, _> = addresses.iter().map(|it| (it.clone(), (0, Some("old")))).collect();
    let (mut steps, mut has_upload) = (Vec::new(), false);
    for second in 0..200 {
        let view = |&(boot, data): &(u32, Option<_>)| View {
            boot_id: boot.to_string(),
            etcd: data.map_or(Etcd::Empty, |_| Etcd::Healthy),
        };
        let views = data.iter().map(|(address, it)| (address.clone(), Ok(view(it)))).collect();
        let step = progress.next(&views, Timestamp::UNIX_EPOCH + SignedDuration::from_secs(second));
        progress = serde_json::from_value(json!(progress)).unwrap();
        steps.extend((!matches!(step, Step::Wait(_))).then(|| step.clone()));
        let is_lost = steps.len() == lost && !matches!(step, Step::Wait(_));
        match &step {
            Step::Done => {
                assert!(data.values().all(|(_, data)| *data == Some("restored")), "{data:?}");
                return steps;
            }
            // Only one of the wipes gets through.
            Step::Wipe(due) => {
                for (address, _) in due.iter().take(if is_lost { 1 } else { count }) {
                    data.entry(address.clone()).and_modify(|it| *it = (it.0 + 1, None));
                }
            }
            _ if is_lost => continue,
            Step::Upload(..) => has_upload = true,
            Step::Bootstrap(address, _) => {
                assert!(has_upload && data.values().all(|(_, data)| data.is_none()));
                data.get_mut(address).unwrap().1 = Some("restored");
            }
            _ => {}
        }
        progress.confirm(&step);
        let running = data.values().find_map(|(_, data)| *data);
        data.values_mut().for_each(|(_, data)| *data = data.or(running));
    }
    panic!("stuck after {steps:?}");
}

#[test]
fn one_three_or_five_control_planes_end_on_the_snapshot_wherever_the_process_dies() {
    for count in [1, 3, 5] {
        let steps = restore(count, 0);
        assert!(
            matches!(&steps[..], [Step::Wipe(all), Step::Upload(..), Step::Bootstrap(..), Step::Hold(_), Step::RefreshWorkers, Step::Done] if all.len() == count)
        );
        (1..steps.len()).for_each(|lost| drop(restore(count, lost)));
    }
}

#[test]
fn none_is_wiped_while_another_is_out_of_reach() {
    let mut progress = Progress::new(["a", "b"].map(|it| (it.to_owned(), Identity::default())).into());
    let views =
        [("a".into(), Ok(View { boot_id: "1".into(), etcd: Etcd::Healthy })), ("b".into(), Err("no answer".into()))];
    assert_eq!(progress.next(&views.into(), Timestamp::UNIX_EPOCH), Step::Wait("waiting for b: no answer".into()));
}

/// One empty control plane that has the snapshot, and what to do when it shows this at that second.
fn uploaded() -> (Progress, impl Fn(&mut Progress, Etcd, i64) -> Step) {
    let mut progress = Progress::new([("a".to_owned(), Identity::default())].into());
    let next = |progress: &mut Progress, etcd, second| {
        let views = [("a".into(), Ok(View { boot_id: "1".into(), etcd }))].into();
        progress.next(&views, Timestamp::UNIX_EPOCH + SignedDuration::from_secs(second))
    };
    let upload = next(&mut progress, Etcd::Empty, 0);
    progress.confirm(&upload);
    (progress, next)
}

#[test]
fn a_bootstrap_is_repeated_after_silence_and_never_after_a_yes() {
    let (mut progress, next) = uploaded();
    let bootstrap = next(&mut progress, Etcd::Empty, 1);
    assert!(matches!(bootstrap, Step::Bootstrap(..)));
    assert_eq!(next(&mut progress, Etcd::Empty, 31), bootstrap);
    progress.confirm(&bootstrap);
    assert!(matches!(next(&mut progress, Etcd::Empty, 600), Step::Wait(_)));
}

#[test]
fn data_that_no_bootstrap_can_have_made_is_not_taken_for_the_snapshot() {
    for (asks, is_the_snapshot) in [(1, false), (2, true)] {
        let (mut progress, next) = uploaded();
        (1..=asks).for_each(|ask| _ = next(&mut progress, Etcd::Empty, ask * 30));
        progress.note_data();
        let step = next(&mut progress, Etcd::Healthy, 70);
        assert!(
            if is_the_snapshot { matches!(step, Step::Hold(_)) } else { matches!(step, Step::Wipe(_)) },
            "{step:?}"
        );
    }
}

#[test]
fn a_control_plane_of_the_type_init_is_refused() {
    let mut world = World::running("v1.12", &["cp-1"]);
    let keys = world.inputs.bundle().unwrap();
    assert!(Lineup::new(&world.observed.machines, &keys, false).is_ok());
    world.edit_by_hand("cp-1", "machine: {type: init}");
    assert!(Lineup::new(&world.observed.machines, &keys, false).err().unwrap().contains("machine.type init"));
}

/// As `talosctl` would: nobody tells the operator.
fn restore_unannounced(world: &mut World, snapshot: Inputs) {
    world.inputs = snapshot;
    world.live("cp-1").hardware.ephemeral = Some("wiped".into());
    world.fleet.restart_operator();
    world.fleet.log.clear();
    world.log.clear();
    world.run(60);
    assert_state(world.cluster_state(), "Restored", &["ichor resume"]);
}

fn resume(world: &mut World) {
    let time = world.inputs.cluster.status.as_ref().unwrap().restored_at.unwrap();
    world.inputs.cluster.annotations_mut().insert(RESUME.into(), time.to_string());
    world.run(120);
    assert_eq!(world.inputs.cluster.status.as_ref().unwrap().restored_at, None);
}

#[test]
fn an_operation_in_the_snapshot_is_not_resumed_even_under_automatic_start() {
    let mut world = World::running("v1.13", &["cp-1", "w-1", "w-2"]);
    world.edit(json!({"talosVersion": "v1.13.9", "upgradeStrategy": {"start": "automatic"}}));
    world.until(|world| world.cordoned() == ["w-1"]);
    let snapshot = world.inputs.clone();
    restore_unannounced(&mut world, snapshot);
    world.until_phase(Phase::Superseded);
    resume(&mut world);
    assert_state(world.operation_state(), "ApprovalRequired", &["etcd has been restored"]);
    assert!(!world.fleet.log.iter().any(|entry| entry.contains("w-2")), "{:?}", world.fleet.log);
    assert_eq!(world.cordoned(), NOTHING);
}

#[test]
fn objects_that_are_older_than_the_machines_undo_nothing() {
    let mut world = World::running("v1.13", &["cp-1", "w-1"]);
    world.edit(json!({"driftPolicy": "correct", "upgradeStrategy": {"start": "automatic", "soak": "0s"}}));
    let snapshot = world.inputs.clone();
    world.sysctl("a.b", "1");
    world.run(60);
    world.edit(json!({"talosVersion": "v1.13.9"}));
    world.until_phase(Phase::Completed);

    restore_unannounced(&mut world, snapshot);
    resume(&mut world);
    assert_eq!((&world.log, &world.fleet.log), (&vec![], &vec![]));
    assert!(world.config("w-1").to_yaml().contains("a.b"));
}

#[test]
fn one_control_plane_that_is_wiped_is_no_restore() {
    let mut world = World::running("v1.13", &["cp-1", "cp-2", "cp-3"]);
    for name in ["cp-1", "cp-2", "cp-3"] {
        world.live(name).hardware.ephemeral = Some(format!("wiped-{name}"));
        world.run(2);
        assert_state(world.cluster_state(), "Ready", &[]);
    }
}
