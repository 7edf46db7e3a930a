//! A cluster as tuppr's users have it, and ways to ask after its upgrades.

use std::ops::Deref;

use serde_json::{Value, json};

use crate::lab::{Lab, ONE_OPERATOR};

pub(super) const GENERIC: &str = "ghcr.io/siderolabs/installer";
pub(super) const PREFIX: &str = "tuppr.home-operations.com";

pub(super) struct Stage {
    lab: Lab,
    names: Vec<&'static str>,
}

impl Deref for Stage {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl Stage {
    /// Machines by name and installer repository. `cp-*` are control planes, and `spare` stays blank.
    pub(super) fn start(talos: &str, kubernetes: &str, machines: &[(&'static str, &str)]) -> Self {
        let names = machines.iter().map(|(name, _)| *name).collect();
        let stage = Self { lab: Lab::start(machines.len(), talos), names };
        let access =
            json!({"enabled": true, "allowedRoles": ["os:admin"], "allowedKubernetesNamespaces": ["ichor-system"]});
        stage.write("access.json", &json!({"machine": {"features": {"kubernetesTalosAPIAccess": access}}}).to_string());
        let first = &stage.nodes[0];
        stage.talosctl_here(&format!(
            "gen config demo https://{first}:6443 --output demo --talos-version v1.11 --with-docs=false \
             --kubernetes-version {kubernetes} --with-examples=false --config-patch-control-plane @access.json"
        ));
        stage.talosctl_here(&format!("config endpoint {first}"));

        let members: Vec<_> = machines.iter().filter(|(name, _)| *name != "spare").collect();
        members.iter().for_each(|(name, repository)| stage.configure(name, &format!("{repository}:{talos}")));
        stage.wait("etcd to be bootstrapped", || (stage.talosctl(0, "bootstrap").code == Some(0)).then_some(()));
        stage.wait("a kubeconfig", || (stage.talosctl(0, "kubeconfig demo/kubeconfig").code == Some(0)).then_some(()));
        members.iter().for_each(|(name, _)| stage.await_node(name));
        stage
    }

    /// The cluster of [`Lab::cluster`], with one worker.
    pub(super) fn managed(talos: &str) -> Self {
        Self { lab: Lab::cluster(1, talos), names: vec!["cp-1", "w-1"] }
    }

    fn talosctl_here(&self, arguments: &str) {
        self.run(self.command("talosctl", arguments), "").ok();
    }

    pub(super) fn index(&self, name: &str) -> usize {
        self.names.iter().position(|it| *it == name).unwrap()
    }

    pub(super) fn configure(&self, name: &str, image: &str) {
        let role = if name.starts_with("cp-") { "controlplane" } else { "worker" };
        self.write(
            "own.json",
            &json!({"machine": {"network": {"hostname": name}, "install": {"image": image}}}).to_string(),
        );
        let arguments = format!("apply-config --insecure --file demo/{role}.yaml --config-patch @own.json");
        self.talosctl(self.index(name), &arguments).ok();
    }

    /// Installs the operator with the talosconfig that Talos gives it, and has it start on a control plane.
    pub(super) fn install(&self) {
        let workers = "--selector !node-role.kubernetes.io/control-plane";
        self.kubectl(&format!("cordon {workers}")).ok();
        self.wait("Talos to define its ServiceAccount", || self.find("crd/serviceaccounts.talos.dev"));
        self.ichor(&format!("install --enable upgrades {ONE_OPERATOR}")).ok();
        self.metrics();
        self.kubectl(&format!("uncordon {workers}")).ok();
    }

    pub(super) fn upgrade(name: &str, spec: Value) -> Value {
        let api_version = format!("{PREFIX}/v1alpha1");
        json!({"apiVersion": api_version, "kind": "TalosUpgrade", "metadata": {"name": name}, "spec": spec})
    }

    pub(super) fn set_ceph_health(&self, namespace: &str, health: &str) {
        let metadata = json!({"name": "main", "namespace": namespace});
        let status = json!({"ceph": {"health": health}});
        self.apply_strictly(
            &json!({"apiVersion": "ceph.rook.io/v1", "kind": "CephCluster", "metadata": metadata, "status": status})
                .to_string(),
        );
    }

    /// Runs a pod that has no controller on a node.
    pub(super) fn run_pod(&self, name: &str, node: &str, labels: Value) {
        let spec = json!({"nodeName": node, "containers": [{"name": "main", "image": "registry.example.com/app:1"}]});
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec});
        self.wait("pods to be admitted", || (self.apply(&pod.to_string()).code == Some(0)).then_some(()));
        self.wait("the pod to run", || {
            self.find(&format!("pod/{name}")).filter(|pod| pod["status"]["phase"] == "Running")
        });
    }

    /// Runs the pod `guarded` on a node, with the budget `guard` that does not let it go.
    pub(super) fn guard(&self, node: &str) {
        self.run_pod("guarded", node, json!({"app": "guarded"}));
        self.kubectl("create poddisruptionbudget guard --selector app=guarded --min-available 1").ok();
    }

    /// Waits until the object's status has this reason and its message these words, and returns the status.
    #[track_caller]
    pub(super) fn await_state(&self, object: &str, reason: &str, words: &str) -> Value {
        self.wait(&format!("{object} to be {reason}, with {words:?}"), || {
            let found = self.find(object)?;
            let status =
                Some(&found["status"]).filter(|it| it["observedGeneration"] == found["metadata"]["generation"])?;
            if found["metadata"]["annotations"][format!("{PREFIX}/reset")].is_string() {
                return None;
            }
            assert!(status["phase"] != "Failed" || reason == "Failed", "{object} failed: {status:#}");
            let is_it = status["conditions"][0]["reason"] == reason && status["message"].as_str()?.contains(words);
            is_it.then(|| status.clone())
        })
    }

    #[track_caller]
    pub(super) fn await_event(&self, reason: &str) {
        self.wait(&format!("the event {reason}"), || self.events(reason).first().map(drop));
    }

    pub(super) fn events(&self, reason: &str) -> Vec<Value> {
        let events = self.find(&format!("events --all-namespaces --field-selector reason={reason}"));
        events.and_then(|events| events["items"].as_array().cloned()).unwrap_or_default()
    }

    /// The calls that installed an upgrade, in order, each with its machine's name as `node`.
    pub(super) fn installs(&self) -> Vec<Value> {
        let calls =
            self.journal().into_iter().filter(|line| line["call"] == "Upgrade" || line["call"] == "LifecycleUpgrade");
        let named = |mut line: Value| {
            line["node"] = json!(self.names[self.nodes.iter().position(|it| line["address"] == *it).unwrap()]);
            line
        };
        calls.map(named).collect()
    }

    /// The nodes that were given a release, in order.
    pub(super) fn upgraded_to(&self, version: &str) -> Vec<String> {
        let calls = self.installs().into_iter().filter(|line| line["image"].as_str().unwrap().ends_with(version));
        calls.map(|line| line["node"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub(super) fn assert_unmarked(&self) {
        for node in self.get("nodes")["items"].as_array().unwrap() {
            let marks = json!([node["spec"], node["metadata"]["labels"], node["metadata"]["annotations"]]).to_string();
            assert!(
                node["spec"]["unschedulable"].is_null() && !marks.contains(PREFIX) && !marks.contains("ichor.dev"),
                "{marks}"
            );
        }
    }

    /// Ends a scenario: nothing forbidden happened, no mark is left, and no right was lacking.
    pub(super) fn finish(self) {
        let violations: Vec<_> = self.journal().into_iter().filter(|line| line.get("violation").is_some()).collect();
        assert_eq!(violations, [] as [Value; 0]);
        self.assert_unmarked();
        let log = self.pod_files("log");
        assert!(
            !log.contains("cannot watch") && !log.contains("cannot create") && !log.contains("PRIVATE KEY"),
            "{log}"
        );
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.kubectl("get talosupgrades,kubernetesupgrades --output yaml").stdout);
        }
    }
}
