//! Reading and writing objects.

use serde_json::{Value, json};

use super::reader::Answer;
use super::{Lab, Ran, http_get};

impl Lab {
    /// A cluster whose only control plane is at this index, and whose bundle is in the Secret `keys`.
    pub(crate) fn cluster_object(&self, name: &str, index: usize, talos_version: &str) -> Value {
        let spec = json!({
            "endpoint": {"type": "address", "address": self.nodes[index]},
            "talosVersion": talos_version,
            "kubernetesVersion": "v1.34.3",
            "versionContract": talos_version.rsplit_once('.').unwrap().0,
            "secretsRef": {"name": "keys"},
            "controlPlane": {"count": 1, "schedulable": true},
            "upgradeStrategy": {"soak": "1s"},
        });
        json!({"apiVersion": "ichor.dev/v1alpha1", "kind": "TalosCluster", "metadata": {"name": name}, "spec": spec})
    }

    pub(crate) fn machine_object(&self, cluster: &str, index: usize, name: &str, role: &str) -> Value {
        let spec = json!({
            "clusterRef": {"name": cluster},
            "endpoint": self.nodes[index],
            "approvalState": "approved",
            "role": role,
            "hostname": name,
            "install": {"disk": {"devPath": "/dev/sda"}},
        });
        json!({"apiVersion": "ichor.dev/v1alpha1", "kind": "TalosMachine", "metadata": {"name": name}, "spec": spec})
    }

    pub(crate) fn get(&self, object: &str) -> Value {
        let through_kubectl = || serde_json::from_str(&self.kubectl(&format!("get {object} --output json")).ok());
        self.ask_for(object).and_then(Answer::found).unwrap_or_else(|| through_kubectl().unwrap())
    }

    pub(crate) fn apply(&self, manifest: &str) -> Ran {
        self.run(self.command("kubectl", "--namespace ichor-system apply --filename -"), manifest)
    }

    /// Applies a JSON merge patch, which must hold no space.
    pub(crate) fn edit(&self, object: &str, patch: &str) -> Ran {
        self.kubectl(&format!("patch {object} --type merge --patch {patch}"))
    }

    /// Applies a `TalosConfigPatch`, at the cluster layer unless `spec` says otherwise.
    pub(crate) fn apply_patch(&self, name: &str, mut spec: Value) -> Ran {
        spec["clusterRef"] = json!({"name": "demo"});
        spec["layer"] = spec.get("layer").cloned().unwrap_or(json!("cluster"));
        let object = json!({"apiVersion": "ichor.dev/v1alpha1", "kind": "TalosConfigPatch", "metadata": {"name": name}, "spec": spec});
        self.apply(&object.to_string())
    }

    /// An object's condition, if that describes its current generation.
    pub(crate) fn condition(&self, object: &str, kind: &str) -> Option<Value> {
        let object = self.find(object)?;
        let is_it = |it: &&Value| it["type"] == kind && it["observedGeneration"] == object["metadata"]["generation"];
        object["status"]["conditions"].as_array()?.iter().find(is_it).cloned()
    }

    /// Waits until the object's Ready condition has this reason, and returns its message.
    #[track_caller]
    pub(crate) fn wait_for(&self, object: &str, reason: &str) -> String {
        let ready = self.wait(&format!("{object} to be {reason}"), || {
            // A cluster's generation does not change with its machines, so a Ready from before they came does not count.
            let ready = self.condition(object, "Ready").filter(|ready| ready["reason"] == reason)?;
            (reason != "Ready" || !object.starts_with("taloscluster/") || self.counts_every_machine(object))
                .then_some(ready)
        });
        ready["message"].as_str().unwrap().to_owned()
    }

    fn counts_every_machine(&self, cluster: &str) -> bool {
        let machines = self.get("talosmachines");
        let approved =
            machines["items"].as_array().unwrap().iter().filter(|it| it["spec"]["approvalState"] == "approved");
        self.get(cluster)["status"]["readyMachines"] == approved.count()
    }

    /// The names of the Nodes whose Ready condition is true.
    pub(crate) fn ready_nodes(&self) -> Vec<String> {
        let is_ready = |node: &&Value| {
            node["status"]["conditions"]
                .as_array()
                .unwrap()
                .iter()
                .any(|it| it["type"] == "Ready" && it["status"] == "True")
        };
        let nodes = self.get("nodes");
        let ready = nodes["items"].as_array().unwrap().iter().filter(is_ready);
        ready.map(|node| node["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    /// An object, unless it or the API is not there.
    pub(crate) fn find(&self, object: &str) -> Option<Value> {
        let through_kubectl = || {
            serde_json::from_str(&self.kubectl(&format!("get {object} --output json --request-timeout 5s")).stdout).ok()
        };
        self.ask_for(object).map_or_else(through_kubectl, Answer::found)
    }

    /// Whether the API server itself says that the object is not there.
    pub(crate) fn lacks(&self, object: &str) -> bool {
        let through_kubectl =
            || self.kubectl(&format!("get {object} --request-timeout 5s")).stderr.contains("NotFound");
        self.ask_for(object).map_or_else(through_kubectl, |answer| matches!(answer, Answer::NotFound))
    }

    #[track_caller]
    pub(crate) fn await_gone(&self, object: &str) {
        self.wait(&format!("{object} to go"), || self.lacks(object).then_some(()));
    }

    fn ask_for(&self, object: &str) -> Option<Answer> {
        self.reader.read(self.read("demo/kubeconfig"), object)
    }

    pub(crate) fn await_node(&self, name: &str) {
        self.wait(&format!("{name} to be ready"), || {
            let node = self.find(&format!("node/{name}"))?;
            node["status"]["conditions"]
                .as_array()?
                .iter()
                .any(|it| it["type"] == "Ready" && it["status"] == "True")
                .then_some(())
        });
    }

    pub(crate) fn metrics(&self) -> String {
        self.wait("the operator to be ready", || {
            let pods = self.find("pods --selector app.kubernetes.io/name=ichor")?;
            let [pod] = &pods["items"].as_array()?[..] else { return None };
            let address = format!("{}:8081", pod["status"]["podIP"].as_str()?);
            http_get(&address, "/healthz").and(http_get(&address, "/readyz")).and(http_get(&address, "/metrics"))
        })
    }

    pub(crate) fn apply_strictly(&self, manifest: &str) {
        self.run(self.command("kubectl", "apply --validate=strict --filename -"), manifest).ok();
    }
}
