//! Health checks and the administrator's calls, against a simulated machine's real API server.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use ichor_api::strategy::HealthCheck;
use ichor_plan::run::FailedCheck;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::Client;
use serde_json::{Value, json};
use talos_client::{Credentials, MaintenanceNode, Node};
use talos_config::{Contract, GenerateOptions, MachineType, SecretsBundle, Version, generate};
use talos_sim::{Options, Simulator};
use tempfile::TempDir;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::admin::{is_ready, removed_api, survey_apis, sync_manifests, sync_within};
use super::admin_client;
use super::checks::Checks;

const PATIENCE: Duration = Duration::from_secs(180);

async fn eventually<T, E: Debug>(mut attempt: impl AsyncFnMut() -> Result<T, E>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => assert!(Instant::now() < deadline, "{error:?}"),
        }
        sleep(Duration::from_millis(200)).await;
    }
}

struct Cluster {
    simulator: Simulator,
    client: Client,
    kubeconfig: String,
    _dir: TempDir,
}

impl Cluster {
    async fn start() -> Self {
        let dir = TempDir::new().unwrap();
        let simulator = Simulator::start(Options::new(dir.path(), 1, "v1.12.6")).await.unwrap();
        let (address, lifetime) = (simulator.addresses()[0].to_string(), SignedDuration::from_hours(1));
        let bundle = SecretsBundle::generate(Contract::new(1, 6), Timestamp::now() - lifetime).unwrap();
        let server = format!("https://{address}:6443");
        let mut options = GenerateOptions::new(Contract::new(1, 12), "test", &server, Version::new(1, 34, 1));
        (options.install_disk, options.install_image) = (Some("/dev/sda".into()), Some("installer:v1.12.6".into()));
        let config = generate(&bundle, &options, MachineType::ControlPlane).unwrap();
        let blank = eventually(async || MaintenanceNode::connect(&address, None).await).await;
        blank.install(&config.to_yaml()).await.unwrap();

        let issued = bundle.talos_client(&["os:admin"], crate::talos::validity(lifetime)).unwrap();
        let credentials = Credentials::from_pem(&issued.ca, &issued.certificate, &issued.key).unwrap();
        let client = admin_client(&bundle, &server).await.unwrap();
        assert!(is_ready(&client).await.is_err());
        eventually(async || Node::connect(&address, &credentials).await?.bootstrap().await).await;
        eventually(async || is_ready(&client).await).await;
        let kubeconfig = bundle.kubernetes_admin(crate::talos::validity(lifetime)).unwrap().kubeconfig("test", &server);
        Self { simulator, client, kubeconfig, _dir: dir }
    }

    async fn client_without_rights(&self) -> Client {
        let kubeconfig = kube::config::Kubeconfig::from_yaml(&self.kubeconfig).unwrap();
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
        (config.auth_info.impersonate, config.proxy_url) = (Some("nobody".into()), None);
        config.try_into().unwrap()
    }
}

fn config_map(name: &str, state: &str) -> Value {
    let metadata = json!({"name": name, "labels": {"gate": "yes"}});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"state": state}})
}

fn round(fields: Value) -> BTreeMap<String, Vec<HealthCheck>> {
    let mut check = json!({"apiVersion": "v1", "kind": "ConfigMap", "expr": "object.data.state == 'good'"});
    check.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let passing =
        json!({"apiVersion": "v1", "kind": "Namespace", "name": "default", "expr": "status.phase == 'Active'"});
    [("round".into(), serde_json::from_value(json!([passing, check])).unwrap())].into()
}

/// Polls once for each notification, as the loop does.
async fn next_verdict(
    checks: &mut Checks,
    client: &Client,
    rounds: &BTreeMap<String, Vec<HealthCheck>>,
    changed: &Arc<Notify>,
) -> Result<(), FailedCheck> {
    checks.poll(client, rounds, changed);
    timeout(PATIENCE, changed.notified()).await.unwrap();
    checks.poll(client, rounds, changed).remove("round").unwrap()
}

async fn why_not(client: &Client, fields: Value) -> String {
    let verdict = next_verdict(&mut Checks::default(), client, &round(fields), &Arc::default()).await;
    verdict
        .err()
        .inspect(|failed| assert_eq!(failed.index, 1, "{failed:?}"))
        .map(|failed| failed.why)
        .unwrap_or_default()
}

#[tokio::test(flavor = "multi_thread")]
async fn checks_see_every_page_say_why_they_fail_and_pass_only_for_a_while() {
    let cluster = Cluster::start().await;
    let client = &cluster.client;
    let mut objects: Vec<_> = (0..250).map(|number| config_map(&format!("a{number}"), "good")).collect();
    objects.push(config_map("z", "bad"));
    eventually(async || sync_manifests(client, &objects).await).await;

    let labelled = json!({"labelSelector": {"matchLabels": {"gate": "yes"}}});
    for (fields, why) in [
        (labelled.clone(), "ConfigMap default/z: the expression is false"),
        (json!({"name": "a1", "namespace": "default"}), ""),
        (json!({"name": "z"}), "ConfigMap default/z: the expression is false"),
        (json!({"name": "b", "namespace": "default"}), "ConfigMap default/b does not exist"),
        (json!({"labelSelector": {"matchLabels": {"a": "b"}}}), r#"no ConfigMap matches the selector "a=b""#),
        (json!({"kind": "PersistentVolume", "namespace": "ignored"}), ""),
        (json!({"kind": "Nothing"}), "the cluster has no kind Nothing in v1"),
        (json!({"apiVersion": "example.com/v1"}), "the cluster has no kind ConfigMap in example.com/v1"),
    ] {
        assert_eq!(why_not(client, fields).await, why);
    }
    let (rounds, changed) = (round(labelled), Arc::default());
    let denied =
        next_verdict(&mut Checks::default(), &cluster.client_without_rights().await, &rounds, &Arc::default()).await;
    assert!(denied.unwrap_err().why.starts_with("access denied"));

    let mut checks = Checks::default();
    assert!(next_verdict(&mut checks, client, &rounds, &changed).await.is_err());
    sync_manifests(client, &[config_map("z", "good")]).await.unwrap();
    assert_eq!(next_verdict(&mut checks, client, &rounds, &changed).await, Ok(()));
    assert!(checks.poll(client, &BTreeMap::new(), &changed).is_empty());
    assert!(checks.poll(client, &rounds, &changed).is_empty(), "a verdict outlived its question");
    assert_eq!(next_verdict(&mut checks, client, &rounds, &changed).await, Ok(()));

    // A server that never answers keeps the next round from ending.
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let stuck = kube::Config::new(format!("http://{}", silent.local_addr().unwrap()).parse().unwrap());
    let stuck = Client::try_from(stuck).unwrap();
    let after_the_pass = eventually(async || match checks.poll(&stuck, &rounds, &changed).remove("round") {
        Some(Ok(())) => Err("it still passes"),
        other => Ok(other),
    });
    assert_eq!(after_the_pass.await, None);
    cluster.simulator.stop().await;
}

fn workload(kind: &str, name: &str, image: &str, command: &str) -> [Value; 1] {
    let container = json!({"name": "main", "image": image, "command": [command]});
    let pod = json!({"containers": [container], "tolerations": [{"operator": "Exists"}]});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    [
        json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "namespace": "kube-system"}, "spec": spec}),
    ]
}

#[tokio::test(flavor = "multi_thread")]
async fn manifests_are_applied_as_talos_and_only_new_breakage_fails_the_sync() {
    let cluster = Cluster::start().await;
    let (client, briefly) = (&cluster.client, Duration::from_secs(3));
    let version = json!({"name": "v1", "served": true, "storage": true, "deprecated": true,
        "schema": {"openAPIV3Schema": {"type": "object"}}});
    let definition = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "things.example.com"}, "spec": {"group": "example.com", "scope": "Cluster",
        "names": {"kind": "Thing", "plural": "things"}, "versions": [version]}});
    let thing = json!({"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "one"}});
    let maps = kube::Api::<ConfigMap>::namespaced(client.clone(), "default");
    let theirs = serde_json::from_value(config_map("taken", "theirs")).unwrap();
    eventually(async || maps.create(&Default::default(), &theirs).await).await;
    assert_eq!(sync_manifests(client, &[thing, definition, config_map("taken", "ours")]).await, Ok(vec![]));
    let taken = maps.get("taken").await.unwrap();
    assert_eq!(taken.data.unwrap()["state"], "ours");
    assert!(taken.metadata.managed_fields.unwrap().iter().any(|entry| entry.manager.as_deref() == Some("talos")));

    let mut created = config_map("created", "old");
    created["data"]["dropped"] = "since".into();
    created["metadata"]["annotations"] = json!({"config.k8s.io/owning-inventory": "theirs"});
    let as_talos = kube::api::PostParams { field_manager: Some("talos".into()), ..Default::default() };
    maps.create(&as_talos, &serde_json::from_value(created).unwrap()).await.unwrap();
    assert_eq!(sync_manifests(client, &[config_map("created", "new")]).await, Ok(vec![]));
    let synced = json!(maps.get("created").await.unwrap());
    assert_eq!(synced["data"], json!({"state": "new"}));
    assert_eq!(synced["metadata"]["annotations"]["config.k8s.io/owning-inventory"], "theirs");

    assert_eq!(survey_apis(client, &Version::new(1, 35, 0)).await, Ok(vec![]));
    assert!(survey_apis(&cluster.client_without_rights().await, &Version::new(1, 35, 0)).await.is_err());

    let mut invalid = config_map("invalid", "");
    invalid["metadata"]["labels"]["gate"] = "hunter2!".into();
    let why = sync_manifests(client, &[invalid]).await.unwrap_err();
    assert_eq!(why, "applying ConfigMap default/invalid: refused with 422 Invalid at metadata.labels");

    let pods = kube::Api::<Pod>::namespaced(client.clone(), "kube-system");
    for (kind, name) in [("DaemonSet", "daemon"), ("Deployment", "deployed")] {
        for image in ["app:1", "app:2"] {
            assert_eq!(sync_manifests(client, &workload(kind, name, image, "serve")).await, Ok(vec![]));
        }
        let own = pods.list(&kube::api::ListParams::default().labels(&format!("app={name}"))).await.unwrap();
        let serving = own.into_iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
        assert_eq!(Vec::from_iter(serving.filter_map(|pod| pod.spec?.containers.pop()?.image)), ["app:2"]);
        for _attempt in 0..2 {
            let why = sync_within(client, &workload(kind, name, "app:3", "false"), briefly).await.unwrap_err();
            assert!(why.contains("did not roll out"), "{why}");
        }
    }
    let warnings = sync_manifests(client, &workload("DaemonSet", "daemon", "app:4", "false")).await.unwrap();
    assert!(warnings.concat().contains("had unready pods before"), "{warnings:?}");
    cluster.simulator.stop().await;
}

#[test]
fn only_apis_that_the_target_no_longer_serves_are_warned_of() {
    let warning = |release: &str| {
        let labels =
            format!(r#"group="a.io",removed_release="{release}",resource="things",subresource="",version="v1beta1""#);
        removed_api(&format!("apiserver_requested_deprecated_apis{{{labels}}} 1"), &Version::new(1, 35, 2))
    };
    assert_eq!(
        warning("1.35").unwrap(),
        "something still asks for things in a.io/v1beta1, which Kubernetes 1.35 removes"
    );
    assert_eq!(["1.9", "1.36", ""].map(|release| warning(release).is_some()), [true, false, false]);
}
