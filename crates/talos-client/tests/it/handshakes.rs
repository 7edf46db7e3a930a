//! Telling who answers, when something is wrong with its certificate or its connection.

use rustls::version::{TLS12, TLS13};
use talos_client::{Contact, Error, ErrorKind, MaintenanceNode, Node, probe};
use tokio::net::TcpListener;

use crate::chain;
use crate::mock::{Ca, Mock, Tls};

async fn probe_as(ca: &Ca, tls: Tls<'_>) -> Result<Contact, Error> {
    probe(&Mock::serving(tls).await.address, Some(&ca.credentials())).await
}

#[tokio::test]
async fn the_three_modes_are_told_apart_under_both_versions_of_tls() {
    let (ours, other) = (Ca::new(), Ca::new());
    for version in [&TLS12, &TLS13] {
        let contact = async |tls| probe_as(&ours, Tls { version, ..tls }).await.unwrap();
        assert!(matches!(contact(Tls::configured(&ours)).await, Contact::Configured(_)));
        assert!(matches!(contact(Tls::maintenance(&other)).await, Contact::Maintenance(_)));
        assert!(matches!(contact(Tls::configured(&other)).await, Contact::Foreign));
    }
}

#[tokio::test]
async fn a_wrong_clock_does_not_hide_whose_node_it_is() {
    let (ours, other) = (Ca::new(), Ca::new());
    let contact = async |tls| probe_as(&ours, Tls { valid_from_year: 3000, ..tls }).await;
    assert!(matches!(contact(Tls::maintenance(&other)).await, Ok(Contact::Maintenance(_))));
    assert!(matches!(contact(Tls::configured(&other)).await, Ok(Contact::Foreign)));
    let error = chain(&contact(Tls::configured(&ours)).await.unwrap_err());
    assert!(error.contains("not valid yet"), "{error}");
}

#[tokio::test]
async fn our_node_dialled_by_a_name_it_lacks_is_an_error_that_says_so() {
    let ours = Ca::new();
    let error = probe_as(&ours, Tls { name: "cp-1", ..Tls::configured(&ours) }).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotSent);
    assert!(chain(&error).contains(r#"not valid for name "127.0.0.1""#), "{}", chain(&error));
}

#[tokio::test]
async fn our_node_that_refuses_our_certificate_is_an_error_that_says_so() {
    let (ours, other) = (Ca::new(), Ca::new());
    for version in [&TLS12, &TLS13] {
        let error =
            probe_as(&ours, Tls { clients: Some(&other), version, ..Tls::configured(&ours) }).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotSent);
        assert!(chain(&error).contains("did not accept the client certificate"), "{}", chain(&error));
    }
}

#[tokio::test]
async fn a_broken_handshake_is_not_followed_by_an_unverified_connection() {
    let (ours, other) = (Ca::new(), Ca::new());
    let mock = Mock::start(vec![None, Some(Tls::maintenance(&other).acceptor())]).await;
    assert_eq!(probe(&mock.address, Some(&ours.credentials())).await.unwrap_err().kind(), ErrorKind::NotSent);
    assert_eq!(mock.script.borrow().connections, 1);
}

#[tokio::test]
async fn a_node_that_becomes_ours_during_the_probe_is_not_foreign() {
    let (ours, other) = (Ca::new(), Ca::new());
    let mock =
        Mock::start(vec![Some(Tls::maintenance(&other).acceptor()), Some(Tls::configured(&ours).acceptor())]).await;
    assert!(matches!(probe(&mock.address, Some(&ours.credentials())).await, Ok(Contact::Configured(_))));
}

#[tokio::test]
async fn another_clusters_node_is_never_shown_our_certificate() {
    let (ours, other) = (Ca::new(), Ca::new());
    for version in [&TLS12, &TLS13] {
        let mock = Mock::serving(Tls { clients: Some(&ours), version, ..Tls::configured(&other) }).await;
        assert!(matches!(probe(&mock.address, Some(&ours.credentials())).await, Ok(Contact::Foreign)));
        let error = chain(&Node::connect(&mock.address, &ours.credentials()).await.unwrap_err());
        assert!(error.contains("not from this cluster's CA"), "{error}");
        assert_eq!(mock.script.borrow().client_certificates, 0);
    }
}

#[tokio::test]
async fn a_pin_admits_only_its_own_key() {
    let ca = Ca::new();
    let (first, second) = (Tls::maintenance(&ca).acceptor(), Tls::maintenance(&ca).acceptor());
    let mock = Mock::start(vec![Some(first.clone()), Some(first), Some(second)]).await;
    let pin = MaintenanceNode::connect(&mock.address, None).await.unwrap().fingerprint().to_owned();
    MaintenanceNode::connect(&mock.address, Some(&pin)).await.unwrap();

    let error = MaintenanceNode::connect(&mock.address, Some(&pin)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotSent);
    assert!(chain(&error).ends_with(&format!("not the pinned {pin}")), "{}", chain(&error));

    for malformed in ["", "not base64", "c2hvcnQ="] {
        let error = MaintenanceNode::connect(&mock.address, Some(malformed)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
    }
    assert_eq!(mock.script.borrow().connections, 3);
}

#[tokio::test]
async fn a_certificate_without_its_key_proves_nothing() {
    let ca = Ca::new();
    for version in [&TLS12, &TLS13] {
        let mock = Mock::serving(Tls { impostor: true, version, ..Tls::maintenance(&ca) }).await;
        let unverified = MaintenanceNode::connect(&mock.address, None).await.unwrap_err();
        let verified = Node::connect(&mock.address, &ca.credentials()).await.unwrap_err();
        for error in [chain(&unverified), chain(&verified)] {
            assert!(error.contains("BadSignature"), "{error}");
        }
    }
}

#[tokio::test]
async fn a_server_that_is_not_talos_is_an_error() {
    let (ours, other) = (Ca::new(), Ca::new());
    let error = chain(&probe_as(&ours, Tls { http2: false, ..Tls::configured(&other) }).await.unwrap_err());
    assert!(error.contains("not a Talos API"), "{error}");

    let mock = Mock::serving(Tls::maintenance(&other)).await;
    mock.script.send_modify(|script| script.refusal = Some(tonic::Status::unimplemented("unknown service")));
    assert_eq!(probe(&mock.address, None).await.unwrap_err().kind(), ErrorKind::Refused);
}

#[tokio::test(start_paused = true)]
async fn a_silent_listener_meets_the_connect_deadline() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let error = probe(&address, None).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotSent);
    assert_eq!(chain(&error), format!("connecting to {address}: no answer within 5s"));
}
