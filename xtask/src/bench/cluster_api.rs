//! The bootstrap provider, beside a bare client that writes the very Secrets and statuses again in another namespace.
//!
//! The same kind of watch times both. What remains unequal: Ichor's time includes its start, its election and its
//! reading of every object, while curl's includes only reading its requests from a file; and curl goes second, on an
//! API server that is warmer but holds more. The keys exist beforehand, since making an RSA key takes a random time.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};

use super::curl::{AT_ONCE, Curl, Request};
use crate::process::Running;
use crate::stage::Stage;
use crate::tools::Tools;

const CONFIGS: usize = 1_000;
const CORE: &str = "cluster.x-k8s.io/v1beta2";
const BOOTSTRAP: &str = "bootstrap.cluster.x-k8s.io/v1alpha3";

pub(super) fn run(tools: &Tools, binaries: &Path) -> Result<()> {
    let stage = Stage::set_up("bench-cluster-api", tools, binaries, 1, "v1.12.6")?;
    let node = &stage.addresses()?[0];
    stage.read(&format!("ichor init --cluster demo --node {node} --preset single --install-disk /dev/sda --yes"))?;
    stage.read("ichor install --enable cluster-api")?;
    let curl = Curl::new(&stage)?;
    curl.send(["Cluster", "Machine", "MachinePool"].map(stand_in))?;
    stage.read("kubectl wait crd --all --for condition=Established")?;
    for namespace in ["ours", "bare"] {
        populate(&stage, &curl, namespace)?;
    }

    let (mut operator, log) = (None, fs::File::create(stage.path("operator.log"))?);
    let ours = time_to_ready(&curl, "ours", || {
        let began = Instant::now();
        operator = Some(Running(stage.command("ichor operator --enable cluster-api").stderr(log).spawn()?));
        Ok(began)
    })?;
    let peak = operator.context("no operator")?.memory("VmHWM")?;
    let writes = same_writes(&curl)?;
    let bare = time_to_ready(&curl, "bare", || curl.send(writes))?;

    println!("\n{CONFIGS} TalosConfigs made ready: a Secret and a status each");
    println!("  curl, {AT_ONCE} writes at once  {bare:>7.2?}");
    let factor = ours.div_duration_f64(bare);
    println!("  ichor operator           {ours:>7.2?}   {factor:.2} times as long, in {peak:.0} MiB");
    Ok(())
}

fn path(api_version: &str, namespace: &str, plural: &str) -> String {
    format!("/apis/{api_version}/namespaces/{namespace}/{plural}")
}

/// One of Cluster API's kinds, taking any field, its status included.
fn stand_in(kind: &str) -> Request {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": "cluster.x-k8s.io",
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1beta2", "served": true, "storage": true, "schema": schema}],
    });
    let definition = json!({"metadata": {"name": format!("{plural}.cluster.x-k8s.io")}, "spec": spec});
    ("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions".into(), definition)
}

/// The configs. Only those in `ours` get Machines and a Cluster, so the operator has nothing to write in `bare`.
fn populate(stage: &Stage, curl: &Curl, namespace: &str) -> Result<()> {
    stage.read(&format!("kubectl create namespace {namespace}"))?;
    let create = |api_version: &str, kind: &str, mut object: Value| {
        (object["apiVersion"], object["kind"]) = (json!(api_version), json!(kind));
        ("POST", path(api_version, namespace, &format!("{}s", kind.to_lowercase())), object)
    };
    let name = |index: usize| format!("worker-{index:04}");
    let mut owners = vec![json!([]); CONFIGS];
    if namespace == "ours" {
        stage.read("kubectl -n ours create secret generic bench-talos --from-file bundle=demo/secrets.yaml")?;
        let cluster = json!({
            "metadata": {"name": "bench"},
            "spec": {"controlPlaneEndpoint": {"host": "api.example.com", "port": 6443}},
            "status": {"initialization": {"infrastructureProvisioned": true}},
        });
        let machines = (0..CONFIGS).map(name).map(|name| {
            let reference = |group: &str, kind: &str| json!({"apiGroup": group, "kind": kind, "name": name});
            let spec = json!({
                "clusterName": "bench",
                "version": "v1.34.1",
                "bootstrap": {"configRef": reference("bootstrap.cluster.x-k8s.io", "TalosConfig")},
                "infrastructureRef": reference("infrastructure.cluster.x-k8s.io", "MetalMachine"),
            });
            let metadata = json!({"name": name, "labels": {"cluster.x-k8s.io/cluster-name": "bench"}});
            create(CORE, "Machine", json!({"metadata": metadata, "spec": spec}))
        });
        curl.send(machines.chain([create(CORE, "Cluster", cluster)]))?;
        owners = curl.list(&path(CORE, namespace, "machines"))?.iter().map(owned_by).collect();
    }
    let spec = json!({
        "generateType": "worker",
        "talosVersion": "v1.12",
        "hostname": {"source": "MachineName"},
        "configPatches": [{"op": "add", "path": "/machine/install/disk", "value": "/dev/sda"}],
        "strategicPatches": ["machine: {nodeLabels: {example.com/pool: bench}}"],
    });
    let configs = owners.into_iter().enumerate().map(|(index, owners)| {
        let metadata = json!({"name": name(index), "ownerReferences": owners});
        create(BOOTSTRAP, "TalosConfig", json!({"metadata": metadata, "spec": spec}))
    });
    curl.send(configs).map(drop)
}

fn owned_by(object: &Value) -> Value {
    let (version, kind, metadata) = (&object["apiVersion"], &object["kind"], &object["metadata"]);
    json!([{"apiVersion": version, "kind": kind, "name": metadata["name"], "uid": metadata["uid"], "controller": true}])
}

/// From the moment that `start` names until all configs of the namespace are ready.
fn time_to_ready(curl: &Curl, namespace: &str, start: impl FnOnce() -> Result<Instant>) -> Result<Duration> {
    let (events, _watch) = curl.watch_readiness(&path(BOOTSTRAP, namespace, "talosconfigs"), CONFIGS)?;
    let (began, mut ready) = (start()?, BTreeSet::new());
    loop {
        let waited = events.recv_timeout(Duration::from_secs(60));
        let (name, time) = waited.with_context(|| format!("only {} configs became ready", ready.len()))?;
        ready.insert(name);
        if ready.len() == CONFIGS {
            return Ok(time - began);
        }
    }
}

/// What the operator wrote in `ours`, addressed to the configs in `bare`.
fn same_writes(curl: &Curl) -> Result<Vec<Request>> {
    let configs = |namespace| curl.list(&path(BOOTSTRAP, namespace, "talosconfigs"));
    let mut secrets = curl.list("/api/v1/namespaces/ours/secrets")?;
    secrets.retain(|secret| secret["data"]["value"].is_string());
    ensure!(secrets.len() == CONFIGS, "the operator wrote {} bootstrap Secrets", secrets.len());

    let mut writes = Vec::new();
    for ((mut config, done), secret) in configs("bare")?.into_iter().zip(configs("ours")?).zip(secrets) {
        let (name, labels) = (&secret["metadata"]["name"], &secret["metadata"]["labels"]);
        let metadata = json!({"name": name, "labels": labels, "ownerReferences": owned_by(&config)});
        let secret = json!({"metadata": metadata, "type": secret["type"], "data": secret["data"]});
        writes.push(("POST", "/api/v1/namespaces/bare/secrets".into(), secret));

        (config["status"], config["metadata"]["managedFields"]) = (done["status"].clone(), Value::Null);
        let name = config["metadata"]["name"].as_str().unwrap_or_default();
        writes.push(("PUT", path(BOOTSTRAP, "bare", &format!("talosconfigs/{name}/status")), config));
    }
    Ok(writes)
}
