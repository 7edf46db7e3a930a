//! What a person can ask for. Each is an edit that they could make with kubectl, and the operator does the rest.

use std::collections::BTreeMap;

use ichor_api::machine::{ApprovalState, DiskSelector, MachineSpec, Role};
use ichor_api::{APPROVE, ResourceExt, TalosMachine};
use kube::Api;
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::json;

use crate::Error;
use crate::kubernetes::{Kind, call};

/// What an approval settles about a machine. What it leaves out stays as it is.
#[derive(Clone, Debug, Default)]
pub struct Approval {
    /// The machine's role.
    pub role: Option<Role>,
    /// The disk to install on.
    pub install_disk: Option<DiskSelector>,
    /// The installer's repository.
    pub install_image: Option<String>,
    /// The host name.
    pub hostname: Option<String>,
    /// Labels to add to its Node.
    pub node_labels: BTreeMap<String, String>,
}

impl Approval {
    /// The spec as it is once approved.
    pub fn applied_to(self, mut spec: MachineSpec) -> MachineSpec {
        spec.approval_state = ApprovalState::Approved;
        spec.role = self.role.or(spec.role);
        spec.install.disk = self.install_disk.or(spec.install.disk);
        spec.install.image = self.install_image.or(spec.install.image);
        spec.hostname = self.hostname.or(spec.hostname);
        spec.node_labels.extend(self.node_labels);
        spec
    }
}

/// Adds a machine that awaits approval.
pub async fn add_machine(api: &Api<TalosMachine>, name: &str, cluster: &str, endpoint: &str) -> Result<(), Error> {
    let spec = MachineSpec { cluster_ref: cluster.into(), endpoint: endpoint.to_owned(), ..MachineSpec::default() };
    let machine = TalosMachine::new(name, spec);
    call(format!("adding TalosMachine {name}"), api.create(&PostParams::default(), &machine)).await.map(drop)
}

/// Gives the machine this spec, unless its spec or the hardware behind it is no longer what the person was shown.
pub async fn set_spec(api: &Api<TalosMachine>, shown: &TalosMachine, spec: &MachineSpec) -> Result<(), Error> {
    let test = |path, value| json!({"op": "test", "path": path, "value": value});
    let mut operations = vec![test("/metadata/generation", json!(shown.metadata.generation))];
    let identity = shown.status.as_ref().and_then(|status| status.identity.as_ref());
    operations.extend(identity.map(|identity| test("/status/identity", json!(identity))));
    operations.push(json!({"op": "replace", "path": "/spec", "value": spec}));

    let name = shown.name_any();
    let edit = async {
        let patch = serde_json::from_value(operations.into()).map_err(kube::Error::SerdeError)?;
        api.patch(&name, &PatchParams::default(), &Patch::<()>::Json(patch)).await
    };
    call(format!("editing TalosMachine {name}"), edit).await.map(drop)
}

/// Approves the plan with this hash, on a machine or a cluster.
pub async fn approve_plan<K: Kind>(api: &Api<K>, name: &str, plan: &str) -> Result<(), Error> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {APPROVE: plan}}}));
    call(format!("annotating {} {name}", K::kind(&())), api.patch(name, &PatchParams::default(), &patch))
        .await
        .map(drop)
}
