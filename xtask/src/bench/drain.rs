//! The operator's memory while it empties a machine that is far fuller than Kubernetes would make it.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::fleet::{Fleet, TALOS, memory};
use crate::stage::Stage;
use crate::tools::Tools;

const NODES: [&str; 5] = ["cp-1", "w-1", "w-2", "w-3", "w-4"];
const PODS: usize = 5_000;

pub(super) fn run(tools: &Tools, binaries: &Path) -> Result<()> {
    let stage = Stage::set_up("bench-drain", tools, binaries, NODES.len(), TALOS)?;
    let fleet = Fleet::build(&stage)?;
    // Pods with a controller are evicted, and this one makes no new ones.
    let uid = stage.read("kubectl create configmap owner --output jsonpath={.metadata.uid}")?;
    fleet.curl.send((0..PODS).map(|number| ("POST", "/api/v1/namespaces/default/pods".into(), pod(number, &uid))))?;
    let count = |selector: &str| {
        Ok(stage.read(&format!("kubectl get pods --no-headers --field-selector {selector}"))?.lines().count())
    };
    fleet.wait_for("the pods to run", || count("status.phase=Pending").map(|pending: usize| pending == 0))?;

    let operator = fleet.start_operator()?;
    println!("\nRebooting one of {} machines, with {PODS} pods on them", NODES.len());
    println!("  before        {}", memory(&operator)?);
    let began = Instant::now();
    stage.read("ichor machine reboot w-1 --yes")?;
    println!("  after {:<7.0?} {}", began.elapsed(), memory(&operator)?);
    ensure!(count("spec.nodeName=w-1")? == 0, "the drain left pods behind");
    Ok(())
}

/// About as large as an application's.
fn pod(number: usize, owner: &str) -> Value {
    let env = (0..20).map(|it| json!({"name": format!("SETTING_{it}"), "value": "https://service.example.com/api"}));
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080}});
    let container = json!({
        "name": "web",
        "image": "registry.example.com/web:1.0.0",
        "env": Vec::from_iter(env),
        "resources": {"requests": {"cpu": "1m", "memory": "1Mi"}},
        "livenessProbe": probe,
        "readinessProbe": probe,
    });
    let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner, "controller": true}]);
    json!({
        "metadata": {"name": format!("web-{number}"), "labels": {"app": "web"}, "ownerReferences": owners},
        "spec": {"nodeName": NODES[number % NODES.len()], "containers": [container]},
    })
}
