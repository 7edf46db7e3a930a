//! A management cluster, and what Cluster API would do in its namespace `fleet`.

use std::ops::Deref;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::lab::{Lab, V1_12};

pub(super) const GROUP: &str = "bootstrap.cluster.x-k8s.io";
pub(super) const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";

/// The version of Cluster API's own kinds.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    V1Beta1,
    V1Beta2,
}

pub(super) struct Fleet {
    lab: Lab,
    layout: Layout,
    /// Every object made here has them.
    labels: Value,
}

impl Deref for Fleet {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl Fleet {
    /// The first machine becomes the management cluster, with no operator. The others stay blank.
    pub(super) fn start(machines: usize, layout: Layout, labels: Value) -> Self {
        let lab = Lab::start(machines, V1_12);
        lab.init("--preset single");
        lab.kubectl("create namespace fleet").ok();
        Self { lab, layout, labels }
    }

    fn version(&self) -> &'static str {
        match self.layout {
            Layout::V1Beta1 => "v1beta1",
            Layout::V1Beta2 => "v1beta2",
        }
    }

    pub(super) fn install_cluster_api(&self) {
        let kinds = ["Cluster", "Machine", "MachinePool"];
        self.define(&kinds.map(|kind| definition("cluster.x-k8s.io", kind, &[self.version()])));
    }

    pub(super) fn define(&self, definitions: &[Value]) {
        self.create(definitions);
        self.kubectl("wait crd --all --for condition=Established").ok();
    }

    /// Returns the objects as they were stored.
    pub(super) fn create(&self, objects: &[Value]) -> Vec<Value> {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        let stored = self.run(self.command("kubectl", "create --filename - --output json"), &list.to_string()).ok();
        serde_json::Deserializer::from_str(&stored).into_iter().map(Result::unwrap).collect()
    }

    pub(super) fn read_object(&self, object: &str) -> Value {
        self.get(&format!("{object} --namespace fleet"))
    }

    pub(super) fn list(&self, what: &str) -> Vec<Value> {
        self.read_object(what)["items"].as_array().unwrap().clone()
    }

    pub(super) fn change(&self, object: &str, patch: Value) {
        self.edit(&format!("{object} --namespace fleet"), &patch.to_string()).ok();
    }

    pub(super) fn delete(&self, object: &str) {
        self.kubectl(&format!("delete {object} --namespace fleet")).ok();
    }

    pub(super) fn object(&self, api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
        let metadata = json!({"name": name, "namespace": "fleet", "labels": self.labels});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
    }

    fn core_object(&self, kind: &str, name: &str, spec: Value) -> Value {
        self.object(&format!("cluster.x-k8s.io/{}", self.version()), kind, name, spec)
    }

    /// A Cluster whose infrastructure is not there yet.
    pub(super) fn add_cluster(&self, name: &str, host: &str) {
        let network = json!({"serviceDomain": "fleet.internal", "pods": {"cidrBlocks": ["10.128.0.0/16"]}});
        let spec = json!({"controlPlaneEndpoint": {"host": host, "port": 6443}, "clusterNetwork": network});
        self.create(&[self.core_object("Cluster", name, spec)]);
    }

    pub(super) fn provision(&self, cluster: &str) {
        let status = match self.layout {
            Layout::V1Beta1 => json!({"infrastructureReady": true}),
            Layout::V1Beta2 => json!({"initialization": {"infrastructureProvisioned": true}}),
        };
        self.change(&format!("cluster/{cluster} --subresource status"), json!({"status": status}));
    }

    fn reference(&self, group: &str, kind: &str, name: &str) -> Value {
        match self.layout {
            Layout::V1Beta1 => json!({"apiVersion": format!("{group}/v1alpha3"), "kind": kind, "name": name}),
            Layout::V1Beta2 => json!({"apiGroup": group, "kind": kind, "name": name}),
        }
    }

    /// The Machine `<config>-machine`, which runs on `<config>-metal`.
    pub(super) fn machine(&self, cluster: &str, config: &str, spec: &Value) -> Value {
        let metal = self.reference("infrastructure.cluster.x-k8s.io", "MetalMachine", &format!("{config}-metal"));
        let own = json!({
            "clusterName": cluster,
            "version": "v1.34.1",
            "bootstrap": {"configRef": self.reference(GROUP, "TalosConfig", config)},
            "infrastructureRef": metal,
        });
        let mut machine = self.core_object("Machine", &format!("{config}-machine"), own);
        machine["metadata"]["labels"][CLUSTER_NAME] = json!(cluster);
        if spec["generateType"] == "controlplane" || spec["generateType"] == "init" {
            machine["metadata"]["labels"]["cluster.x-k8s.io/control-plane"] = json!("");
        }
        machine
    }

    /// The MachinePool `<config>-pool`.
    pub(super) fn pool(&self, cluster: &str, config: &str) -> Value {
        let template = json!({"spec": self.machine(cluster, config, &Value::Null)["spec"]});
        let spec = json!({"clusterName": cluster, "template": template});
        self.core_object("MachinePool", &format!("{config}-pool"), spec)
    }

    pub(super) fn config(&self, name: &str, spec: &Value) -> Value {
        self.object(&format!("{GROUP}/v1alpha3"), "TalosConfig", name, spec.clone())
    }

    /// Makes these configs, each with a Machine that owns it.
    pub(super) fn add_machines(&self, cluster: &str, mut configs: Vec<Value>) {
        let machine = |config: &Value| self.machine(cluster, name_of(config), &config["spec"]);
        let machines = self.create(&configs.iter().map(machine).collect::<Vec<_>>());
        for (config, machine) in configs.iter_mut().zip(&machines) {
            config["metadata"]["ownerReferences"] = json!([owner(machine, true)]);
        }
        self.create(&configs);
    }

    pub(super) fn add_machine(&self, cluster: &str, config: &str, spec: &Value) {
        self.add_machines(cluster, vec![self.config(config, spec)]);
    }

    /// Gives a config its owner afterwards and in second place, as happens to those of a control plane.
    pub(super) fn adopt(&self, config: &str, by: Value) {
        let cluster = self.read_object(&format!("cluster/{}", by["spec"]["clusterName"].as_str().unwrap()));
        let owners = [owner(&cluster, false), owner(&self.create(&[by])[0], true)];
        self.change(&format!("talosconfig/{config}"), json!({"metadata": {"ownerReferences": owners}}));
    }

    /// Waits until the config has this condition with this status, and returns the condition.
    #[track_caller]
    pub(super) fn await_condition(&self, config: &str, kind: &str, status: &str) -> Value {
        self.wait(&format!("{kind} of {config} to be {status}"), || {
            let config = self.read_object(&format!("talosconfig/{config}"));
            Some(condition(&config, kind).clone()).filter(|it| it["status"] == status)
        })
    }

    /// The text of a config's bootstrap data, once either contract's reader would take it.
    #[track_caller]
    pub(super) fn await_data(&self, config: &str) -> String {
        self.await_condition(config, "ClientConfigAvailable", "True");
        self.await_condition(config, "Ready", "True");
        let status = &self.read_object(&format!("talosconfig/{config}"))["status"];
        assert!(status["ready"] == true && status["initialization"]["dataSecretCreated"] == true);
        self.secret(status["dataSecretName"].as_str().unwrap(), "value").unwrap()
    }

    pub(super) fn secret(&self, name: &str, key: &str) -> Option<String> {
        Some(decode(&self.find(&format!("secret/{name} --namespace fleet"))?["data"][key]))
    }

    pub(super) fn secret_names(&self) -> Vec<String> {
        self.list("secrets").iter().map(|secret| name_of(secret).to_owned()).collect()
    }

    /// Ends a scenario: no right was lacking, and no secret of this Cluster is in a log, an event or a condition.
    pub(super) fn finish(self, cluster: &str) {
        let conditions: String =
            self.list("talosconfigs").iter().map(|config| config["status"]["conditions"].to_string()).collect();
        let log = self.pod_files("log") + &self.read("ichor.log");
        assert!(!log.contains("forbidden"), "{log}");
        // These two are where the audit looks for what is secret, and one of the places where it must not be.
        self.write("demo/secrets.yaml", &self.secret(&format!("{cluster}-talos"), "bundle").unwrap());
        self.write("ichor.log", &(log + &conditions));
        self.lab.finish();
    }
}

/// A kind that takes any field. Its last version is the stored one.
pub(super) fn definition(group: &str, kind: &str, versions: &[&str]) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let version = |name: &&str| {
        json!({
            "name": name,
            "served": true,
            "storage": Some(name) == versions.last(),
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            "subresources": {"status": {}},
        })
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": versions.iter().map(version).collect::<Vec<_>>(),
        },
    })
}

/// A spec that gives a config which a machine can install from.
pub(super) fn spec(role: &str) -> Value {
    let install = json!({"disk": "/dev/sda", "image": format!("ghcr.io/siderolabs/installer:{V1_12}")});
    json!({
        "generateType": role,
        "talosVersion": "v1.12",
        "hostname": {"source": "MachineName"},
        "strategicPatches": [json!({"machine": {"install": install}}).to_string()],
    })
}

fn owner(object: &Value, is_controller: bool) -> Value {
    json!({
        "apiVersion": object["apiVersion"],
        "kind": object["kind"],
        "name": name_of(object),
        "uid": object["metadata"]["uid"],
        "controller": is_controller,
    })
}

pub(super) fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// Null if the config has none of this type.
pub(super) fn condition<'a>(config: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = config["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}

pub(super) fn decode(value: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap()).unwrap()
}

pub(super) fn documents(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(text).unwrap()
}
