//! Calls to a node that hangs, hangs up or says too much.

use std::time::Duration;

use futures::{Stream, StreamExt as _, join};
use talos_client::{ApplyMode, Error, ErrorKind, ImageStore, Node, Partition, Reset};
use talos_proto::cosi::{Event, EventType, Resource, Spec, WatchResponse};
use talos_proto::machine::apply_configuration_request::Mode;
use tonic::Status;

use crate::chain;
use crate::mock::Mock;

const WATCHES: usize = 5;

/// Once the mock has the call, the clock jumps to whatever deadline is next.
async fn time_out<T>(mock: &Mock, call: impl Future<Output = Result<T, Error>>) -> Error {
    let calls = mock.script.borrow().calls + 1;
    let skip_ahead = async {
        mock.until(|script| script.calls == calls).await;
        tokio::time::pause();
    };
    let (result, ()) = join!(call, skip_ahead);
    tokio::time::resume();
    result.err().unwrap()
}

async fn watch(mock: &Mock, node: &Node) -> impl Stream<Item = Result<(), Error>> + use<> {
    let greet = async {
        mock.until(|script| script.watches.len() == WATCHES).await;
        (0..WATCHES).for_each(|watch| send(mock, watch, Vec::new()));
    };
    join!(node.changes(), greet).0.unwrap()
}

fn send(mock: &Mock, watch: usize, event: Vec<Event>) {
    mock.script.borrow().watches[watch].unbounded_send(Ok(WatchResponse { event })).unwrap();
}

fn event(kind: EventType) -> Event {
    Event { event_type: kind.into(), ..Default::default() }
}

#[tokio::test]
async fn a_call_that_hangs_meets_its_deadline_and_leaves_the_connection_usable() {
    let (mock, node) = Mock::connected().await;
    mock.script.send_modify(|script| script.hang = true);

    let error = time_out(&mock, node.version()).await;
    assert_eq!(chain(&error), format!("reading the version of {}: no reply within 15s", mock.address));
    let error = time_out(&mock, node.apply("", ApplyMode::NoReboot)).await;
    assert_eq!(chain(&error), format!("applying a config to {}: no reply within 60s", mock.address));
    assert_eq!(error.kind(), ErrorKind::Unknown);

    mock.script.send_modify(|script| script.hang = false);
    assert_eq!(node.version().await.unwrap(), "v1.14.3");
}

#[tokio::test]
async fn a_lost_connection_is_never_made_again() {
    let (mock, node) = Mock::connected().await;
    mock.script.send_modify(|script| script.hang = true);
    let cut = async {
        mock.until(|script| script.calls == 1).await;
        mock.cut().await;
    };
    let (in_flight, ()) = join!(node.apply("", ApplyMode::NoReboot), cut);
    assert_eq!(in_flight.unwrap_err().kind(), ErrorKind::Unknown);

    mock.script.send_modify(|script| script.hang = false);
    node.version().await.unwrap_err();
    for node in [&node, &node.clone()] {
        assert_eq!(node.apply("", ApplyMode::NoReboot).await.unwrap_err().kind(), ErrorKind::NotSent);
    }
    let script = mock.script.borrow();
    assert_eq!((script.connections, script.calls), (1, 1));
}

#[tokio::test]
async fn a_reset_that_could_not_learn_the_version_was_not_sent() {
    let (mock, node) = Mock::connected().await;
    mock.script.send_modify(|script| script.refusal = Some(Status::internal("no state")));
    let error = node.reset(Reset::immediate(Partition::Ephemeral)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotSent);
    assert!(chain(&error).ends_with("no state"), "{}", chain(&error));
}

#[tokio::test]
async fn no_request_asks_for_a_reboot_or_an_instant_try() {
    let (mock, node) = Mock::connected().await;
    for timeout in [Duration::ZERO, Duration::MAX] {
        assert_eq!(node.apply("", ApplyMode::Try(timeout)).await.unwrap_err().kind(), ErrorKind::Invalid);
    }
    for mode in [ApplyMode::NoReboot, ApplyMode::Staged, ApplyMode::Try(Duration::from_secs(90))] {
        node.apply("", mode).await.unwrap();
    }
    node.dry_run("").await.unwrap();

    let script = mock.script.borrow();
    let sent = script.applied.iter().map(|sent| (sent.mode(), sent.dry_run, sent.try_mode_timeout.map(|t| t.seconds)));
    let expected = [
        (Mode::NoReboot, false, None),
        (Mode::Staged, false, None),
        (Mode::Try, false, Some(90)),
        (Mode::Auto, true, None),
    ];
    assert_eq!(sent.collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn what_a_node_says_of_a_config_is_given_only_on_request() {
    let (mock, node) = Mock::connected().await;
    mock.script.send_modify(|script| script.warnings = vec!["hunter2 is weak".into()]);
    let dry_run = node.dry_run("").await.unwrap();
    assert_eq!(dry_run.warnings, ["hunter2 is weak"]);
    assert!(!format!("{dry_run:?}").contains("hunter2"));

    let refusal = Status::invalid_argument("bad token hunter2\ndiff:\n+ key: swordfish");
    mock.script.send_modify(|script| script.refusal = Some(refusal));
    for error in [node.apply("", ApplyMode::NoReboot).await.unwrap_err(), node.dry_run("").await.unwrap_err()] {
        assert_eq!((error.kind(), error.node_message()), (ErrorKind::Invalid, Some("bad token hunter2")));
        let shown = format!("{} {error:?} {error:#?}", chain(&error));
        assert!(!shown.contains("hunter2") && !shown.contains("swordfish"), "{shown}");
    }
}

#[tokio::test]
async fn a_config_may_exceed_the_usual_grpc_limit_but_not_that_of_talos() {
    let (mock, node) = Mock::connected().await;
    let config = "#".repeat(5 << 20);
    node.apply(&config, ApplyMode::NoReboot).await.unwrap();
    assert!(node.active_config().await.unwrap() == config);

    let error = node.apply(&config.repeat(7), ApplyMode::NoReboot).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert_eq!(mock.script.borrow().applied.len(), 1);
}

#[tokio::test]
async fn changes_are_not_offered_until_every_watch_is_in_place() {
    let (mock, node) = Mock::connected().await;
    let greet_all_but_one = async {
        mock.until(|script| script.watches.len() == WATCHES).await;
        (1..WATCHES).for_each(|watch| send(&mock, watch, Vec::new()));
        node.version().await.unwrap();
        tokio::time::pause();
    };
    let error = join!(node.changes(), greet_all_but_one).0.err().unwrap();
    assert!(chain(&error).ends_with("no reply within 15s"), "{}", chain(&error));
}

#[tokio::test]
async fn changes_cover_configs_status_node_name_services_and_the_install() {
    let (mock, node) = Mock::connected().await;
    let mut changes = watch(&mock, &node).await;
    for watch in 0..WATCHES {
        send(&mock, watch, vec![event(EventType::Updated)]);
        changes.next().await.unwrap().unwrap();
    }
    let script = mock.script.borrow();
    let kinds: Vec<_> = script.watched.iter().filter_map(|name| name.split('.').next()).collect();
    assert_eq!(kinds, ["MachineConfigs", "MachineStatuses", "Nodenames", "Services", "UnattendedInstallStatuses"]);
}

#[tokio::test]
async fn changes_outlive_the_read_deadline_and_the_handle() {
    let (mock, node) = Mock::connected().await;
    let mut changes = watch(&mock, &node).await;
    drop(node);
    tokio::time::pause();
    assert!(tokio::time::timeout(Duration::from_secs(3600), changes.next()).await.is_err());
    tokio::time::resume();
    send(&mock, 2, vec![event(EventType::Destroyed)]);
    changes.next().await.unwrap().unwrap();
}

#[tokio::test]
async fn changes_end_with_an_error_when_any_watch_or_the_connection_does() {
    for fault in ["errored", "ended", "cut"] {
        let (mock, node) = Mock::connected().await;
        let mut changes = watch(&mock, &node).await;
        send(&mock, 0, vec![event(EventType::Noop)]);
        match fault {
            "errored" => send(&mock, 0, vec![event(EventType::Errored)]),
            "ended" => mock.script.borrow().watches[0].close_channel(),
            _ => mock.cut().await,
        }
        assert_eq!(changes.next().await.unwrap().unwrap_err().kind(), ErrorKind::Unknown, "{fault}");
        assert!(changes.next().await.is_none(), "{fault}");
    }
}

#[tokio::test]
async fn changes_that_nobody_reads_do_not_hold_up_other_calls() {
    let (mock, node) = Mock::connected().await;
    let _changes = watch(&mock, &node).await;
    let spec = Some(Spec { proto_spec: vec![0; 3 << 20], ..Default::default() });
    let large = Event { resource: Some(Resource { metadata: None, spec }), ..event(EventType::Updated) };
    (0..WATCHES).for_each(|watch| send(&mock, watch, vec![large.clone()]));
    let config = "#".repeat(3 << 20);
    node.apply(&config, ApplyMode::NoReboot).await.unwrap();
    assert!(node.active_config().await.unwrap() == config);
}

#[tokio::test]
async fn a_pull_is_given_up_when_its_reports_show_no_progress() {
    let (mock, node) = Mock::connected().await;
    let skip_ahead = async {
        // The first call reads the version.
        mock.until(|script| script.calls == 2).await;
        tokio::time::pause();
    };
    let error = join!(node.pull("example.com/installer:v1.14.4", ImageStore::System), skip_ahead).0.unwrap_err();
    assert!(chain(&error).ends_with("no progress for 90s") && !error.is_image_missing(), "{}", chain(&error));
}

#[tokio::test]
async fn an_installer_without_an_exit_code_may_have_run() {
    let (_mock, node) = Mock::connected().await;
    let error = node.run_installer("example.com/installer:v1.14.4").await.unwrap_err();
    assert!(error.kind() == ErrorKind::Unknown && chain(&error).ends_with("exit code"), "{}", chain(&error));
}
