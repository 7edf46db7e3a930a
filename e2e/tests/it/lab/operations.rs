//! Operations, and the workloads that stand in their way.

use std::fs;

use serde_json::{Value, json};

use super::Lab;

impl Lab {
    /// The only operation that is open, or null while there is none or the API is away.
    pub(crate) fn open_operation(&self) -> Value {
        let list = self.find("talosoperations").unwrap_or_default();
        let is_open =
            |it: &&Value| ["Completed", "Aborted", "Superseded"].iter().all(|over| it["status"]["phase"] != *over);
        list["items"].as_array().into_iter().flatten().find(is_open).cloned().unwrap_or_default()
    }

    /// Waits until the open operation's Ready message has this in it, and returns the operation.
    #[track_caller]
    pub(crate) fn wait_for_operation(&self, fragment: &str) -> Value {
        self.wait(&format!("an operation to say {fragment:?}"), || {
            let operation = self.open_operation();
            let ready = operation["status"]["conditions"].as_array()?.iter().find(|it| it["type"] == "Ready")?;
            ready["message"].as_str()?.contains(fragment).then(|| operation.clone())
        })
    }

    pub(crate) fn set_strategy(&self, strategy: Value) {
        let patch = json!({"spec": {"upgradeStrategy": strategy}}).to_string();
        self.edit("taloscluster/demo", &patch).ok();
    }

    /// How many installs and how many boots each machine has had.
    pub(crate) fn installs_and_boots(&self) -> Vec<(usize, usize)> {
        self.count("event", "install").into_iter().zip(self.count("event", "boot")).collect()
    }

    /// The same, since an earlier count.
    pub(crate) fn installs_and_boots_since(&self, before: &[(usize, usize)]) -> Vec<(usize, usize)> {
        self.installs_and_boots().iter().zip(before).map(|(now, then)| (now.0 - then.0, now.1 - then.1)).collect()
    }

    /// The releases that a machine has booted, in order.
    pub(crate) fn booted(&self, index: usize) -> Vec<String> {
        let boots = self.journal().into_iter().filter(|it| it["event"] == "boot" && it["address"] == self.nodes[index]);
        boots.map(|boot| boot["version"].as_str().unwrap().to_owned()).collect()
    }

    pub(crate) fn cordoned(&self) -> Vec<String> {
        let nodes = self.get("nodes --field-selector spec.unschedulable=true");
        let nodes = nodes["items"].as_array().unwrap().iter();
        nodes.map(|node| node["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Runs one pod, labelled `app=NAME`, that fits only the machine that joined at this index.
    pub(crate) fn run_workload(&self, name: &str, index: usize, annotations: Value) {
        let labels = json!({"app": name});
        let containers = json!([{"name": name, "image": "registry.example.com/app:1"}]);
        let pod = json!({"nodeSelector": {"slot": index.to_string()}, "containers": containers});
        let template = json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": pod});
        let spec = json!({"selector": {"matchLabels": labels}, "template": template});
        let object = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec});
        self.apply(&object.to_string()).ok();
        self.wait("the workload to run", || {
            (self.get(&format!("deployment/{name}"))["status"]["readyReplicas"] == 1).then_some(())
        });
    }

    /// Writes the cluster's objects into this folder, as a checkout would hold them.
    pub(crate) fn export(&self, folder: &str) {
        fs::create_dir_all(self.path(folder)).unwrap();
        for it in self.get("talosclusters,talosmachines,talosconfigpatches")["items"].as_array().unwrap() {
            let name = it["metadata"]["name"].as_str().unwrap();
            let object = json!({"apiVersion": it["apiVersion"], "kind": it["kind"], "metadata": {"name": name}, "spec": it["spec"]});
            self.write(&format!("{folder}/{name}.json"), &object.to_string());
        }
    }

    /// Kills the operator once `has_happened`, and waits for its kubelet to start it again.
    #[track_caller]
    pub(crate) fn kill_operator_when(&self, what: &str, has_happened: impl Fn() -> bool) {
        self.wait(what, || has_happened().then_some(()));
        let killed = self.pod_files("pid");
        self.kill_operator();
        self.wait("the operator to start again", || {
            Some(self.pod_files("pid")).filter(|pid| !pid.is_empty() && *pid != killed)
        });
    }
}
