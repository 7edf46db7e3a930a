//! What a person can ask for. Each is an edit that they could make with kubectl, and the operator does the rest.
//!
//! Those that take a [`Desk`] may be for Git to make. The others only ask, in ways that no sync undoes.

use std::collections::BTreeMap;

use ichor_api::backup::REQUEST;
use ichor_api::cluster::{ClusterSpec, RESUME};
use ichor_api::machine::{ApprovalState, DiskSelector, MachineSpec, NetworkLink, REPLACES, Role};
use ichor_api::operation::{ABORT, Gate, KEYS_HELD, OperationSpec, PAUSE, Phase, RETRY};
use ichor_api::patch::PatchSpec;
use ichor_api::tuppr::{self, KubernetesUpgrade, TalosUpgrade, Upgrade};
use ichor_api::{
    ALLOW_DELETE, APPROVE, ResourceExt, TalosCluster, TalosConfigPatch, TalosEtcdBackup, TalosMachine, TalosOperation,
};
use ichor_plan::consent::{self, Unapprovable};
use ichor_plan::gitops::Change;
use jiff::Timestamp;
use kube::Api;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use serde_json::{Value, json};

use crate::Error;
use crate::gitops::{Desk, change_of};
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
    /// The one link that it is to use.
    pub link: Option<NetworkLink>,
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
        spec.network.links = self.link.map_or(spec.network.links, |link| vec![link]);
        spec
    }
}

/// Adds a machine that awaits approval, and returns its name. Unless one is given, that is made from the address.
pub async fn add_machine(desk: &Desk, name: Option<String>, cluster: &str, endpoint: &str) -> Result<String, Error> {
    let (bare, all) =
        (|address: &str| address.strip_suffix(":50000").unwrap_or(address).to_owned(), machines(desk).await?);
    if let Some(known) = all.iter().find(|machine| bare(machine.address()) == bare(endpoint)) {
        let why = format!("TalosMachine {} already has the address {endpoint}", known.name_any());
        return Err(Unapprovable::Other(why).into());
    }
    let name = name.unwrap_or_else(|| {
        let words: Vec<_> =
            endpoint.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
        format!("machine-{}", words.join("-").to_lowercase())
    });
    let spec = MachineSpec { cluster_ref: cluster.into(), endpoint: endpoint.to_owned(), ..MachineSpec::default() };
    create(desk, &TalosMachine::new(&name, spec)).await?;
    Ok(name)
}

/// Refuses these new specs if they take another's name or address, or make too many control planes. The operator
/// counts again, since two people may approve at once.
pub async fn check_approvals(desk: &Desk, approved: &[(&TalosMachine, MachineSpec)]) -> Result<(), Error> {
    let (all, mut joining) = (machines(desk).await?, BTreeMap::<&str, usize>::new());
    for (machine, spec) in approved {
        consent::check_unique(machine, spec, &all)?;
        if consent::is_control_plane(spec) && !consent::is_control_plane(&machine.spec) {
            *joining.entry(&spec.cluster_ref.name).or_default() += 1;
        }
    }
    for (name, more) in joining {
        let cluster = call(format!("reading TalosCluster {name}"), desk.api::<TalosCluster>().get(name)).await?;
        consent::check_room(&cluster, &all, more)?;
    }
    Ok(())
}

async fn machines(desk: &Desk) -> Result<Vec<TalosMachine>, Error> {
    Ok(call("listing talosmachines", desk.api().list(&ListParams::default())).await?.items)
}

/// Gives the machine this spec, unless its spec or the hardware behind it is no longer what the person was shown.
pub async fn set_spec(desk: &Desk, shown: &TalosMachine, spec: &MachineSpec) -> Result<(), Error> {
    desk.permit(vec![change_of(shown, |it| it.spec = spec.clone())]).await?;
    let status = json!(shown.status);
    let tests = ["identity", "certificate"].into_iter().filter(|field| !status[field].is_null());
    let tests = tests.map(|field| json!({"op": "test", "path": format!("/status/{field}"), "value": status[field]}));
    edit(&desk.api(), shown, tests.chain([set("/spec", json!(spec))])).await.map(drop)
}

/// Gives the machine this installer's repository, unless its spec has changed since it was read.
pub async fn set_installer(desk: &Desk, read: &TalosMachine, image: &str) -> Result<TalosMachine, Error> {
    desk.permit(vec![change_of(read, |it| it.spec.install.image = Some(image.into()))]).await?;
    edit(&desk.api(), read, [set("/spec/install/image", json!(image))]).await
}

/// Gives the cluster the versions and images of `spec`, unless its own spec has changed since it was read.
pub async fn set_versions(desk: &Desk, read: &TalosCluster, spec: &ClusterSpec) -> Result<TalosCluster, Error> {
    desk.permit(vec![change_of(read, |it| it.spec = spec.clone())]).await?;
    let mut edits = vec![
        set("/spec/talosVersion", json!(spec.talos_version)),
        set("/spec/kubernetesVersion", json!(spec.kubernetes_version)),
    ];
    edits.extend((spec.images != read.spec.images).then(|| set("/spec/images", json!(spec.images))));
    edit(&desk.api(), read, edits).await
}

/// The same, together with the approval of the upgrade that is foreseen. If the operator plans another, that waits.
pub async fn start_upgrade(desk: &Desk, read: &TalosCluster, spec: &ClusterSpec, plan: &str) -> Result<(), Error> {
    let mut approved = read.clone();
    approved.annotations_mut().insert(APPROVE.into(), plan.into());
    let annotate = match read.annotations().is_empty() {
        true => set("/metadata/annotations", json!(approved.annotations())),
        false => set(&format!("/metadata/annotations/{}", APPROVE.replace('/', "~1")), json!(plan)),
    };
    approved.spec = spec.clone();
    desk.permit(vec![change_of(read, |it| *it = approved)]).await?;
    let versions = [("/spec/talosVersion", &spec.talos_version), ("/spec/kubernetesVersion", &spec.kubernetes_version)];
    let versions = versions.map(|(path, version)| set(path, json!(version)));
    edit(&desk.api(), read, versions.into_iter().chain([annotate])).await.map(drop)
}

/// Gives a patch this spec, unless its own has changed since it was read.
pub async fn set_patch(desk: &Desk, read: &TalosConfigPatch, spec: &PatchSpec) -> Result<(), Error> {
    desk.permit(vec![change_of(read, |it| it.spec = spec.clone())]).await?;
    edit(&desk.api(), read, [set("/spec", json!(spec))]).await.map(drop)
}

/// Deletes a patch, unless it has been made anew since it was read. What that changes on machines awaits approval.
pub async fn delete_patch(desk: &Desk, read: &TalosConfigPatch) -> Result<(), Error> {
    desk.permit(vec![Change { old: json!(read), new: Value::Null }]).await?;
    let params = DeleteParams::default().preconditions(Preconditions { uid: read.uid(), resource_version: None });
    let (api, name) = (desk.api::<TalosConfigPatch>(), read.name_any());
    call(format!("deleting TalosConfigPatch {name}"), api.delete(&name, &params)).await.map(drop)
}

/// Adds an object.
pub async fn create<K: Kind>(desk: &Desk, object: &K) -> Result<(), Error> {
    desk.permit(vec![Change { old: Value::Null, new: json!(object) }]).await?;
    let what = format!("adding {} {}", K::kind(&()), object.name_any());
    call(what, desk.api().create(&PostParams::default(), object)).await.map(drop)
}

/// Notes on a machine whose place it takes.
pub async fn set_predecessor(api: &Api<TalosMachine>, name: &str, predecessor: &str) -> Result<(), Error> {
    merge(api, name, json!({"metadata": {"annotations": {REPLACES: predecessor}}})).await.map(drop)
}

/// Lets a removal go ahead although the machine does not answer, or no longer.
pub async fn set_force_remove(desk: &Desk, read: &TalosMachine, force: bool) -> Result<(), Error> {
    desk.permit(vec![change_of(read, |it| it.spec.force_remove = force)]).await?;
    merge(&desk.api::<TalosMachine>(), &read.name_any(), json!({"spec": {"forceRemove": force.then_some(true)}}))
        .await
        .map(drop)
}

/// Deletes machines' objects, which leaves the machines as they are. One that Git keeps is only allowed to be pruned.
pub async fn delete_machines(desk: &Desk, names: &[String]) -> Result<(), Error> {
    let (api, mut changes) = (desk.api::<TalosMachine>(), Vec::new());
    for name in names {
        let machine = merge(&api, name, json!({"metadata": {"annotations": {ALLOW_DELETE: "true"}}})).await?;
        changes.push(Change { old: json!(machine), new: Value::Null });
    }
    // One that no tool has applied would never be pruned.
    desk.permit(changes.into_iter().filter(|change| ichor_plan::gitops::owner(&change.old).is_some()).collect())
        .await?;
    for name in names {
        call(format!("deleting TalosMachine {name}"), api.delete(name, &DeleteParams::default())).await?;
    }
    Ok(())
}

/// Has Ichor start nothing on the cluster's machines, or go on.
pub async fn set_suspended(desk: &Desk, read: &TalosCluster, suspend: bool) -> Result<(), Error> {
    desk.permit(vec![change_of(read, |it| it.spec.suspend = suspend)]).await?;
    merge(&desk.api::<TalosCluster>(), &read.name_any(), json!({"spec": {"suspend": suspend.then_some(true)}}))
        .await
        .map(drop)
}

/// Lets Ichor act again after the restore of this time.
pub async fn end_hold(api: &Api<TalosCluster>, name: &str, restored_at: Timestamp) -> Result<(), Error> {
    merge(api, name, json!({"metadata": {"annotations": {RESUME: restored_at}}})).await.map(drop)
}

/// Has a backup taken at once. Its status names the request when that has ended.
pub async fn request_backup(api: &Api<TalosEtcdBackup>, name: &str, request: &str) -> Result<(), Error> {
    merge(api, name, json!({"metadata": {"annotations": {REQUEST: request}}})).await.map(drop)
}

/// Approves the plan with this hash, on a machine or a cluster.
pub async fn approve_plan<K: Kind>(desk: &Desk, read: &K, plan: &str) -> Result<(), Error> {
    desk.permit(vec![approval_on(read, plan)]).await?;
    merge(&desk.api::<K>(), &read.name_any(), json!({"metadata": {"annotations": {APPROVE: plan}}})).await.map(drop)
}

fn approval_on<K: Kind>(read: &K, plan: &str) -> Change {
    change_of(read, |it| drop(it.annotations_mut().insert(APPROVE.into(), plan.into())))
}

/// An operation under a name of its own. Nothing comes of it until its plan is approved.
pub fn new_operation(spec: OperationSpec, now: Timestamp) -> TalosOperation {
    let cluster = spec.cluster_ref.name.get(..200).unwrap_or(&spec.cluster_ref.name).trim_end_matches('.');
    let kind = spec.r#type.to_string().to_lowercase();
    TalosOperation::new(&format!("{cluster}-{kind}-{:x}", now.as_millisecond()), spec.clone())
}

/// Adds an operation and returns its name, unless the same one still awaits approval, as from Git or an earlier try.
pub async fn request_operation(api: &Api<TalosOperation>, spec: OperationSpec) -> Result<String, Error> {
    let earlier = call("listing talosoperations", api.list(&ListParams::default())).await?;
    let is_open = |it: &TalosOperation| {
        it.phase() == Phase::Pending && !it.is_asked_to(ABORT) && !it.annotations().contains_key(APPROVE)
    };
    if let Some(same) = earlier.iter().find(|it| it.spec == spec && is_open(it)) {
        return Ok(same.name_any());
    }
    let operation = new_operation(spec, Timestamp::now());
    let what = format!("creating TalosOperation {}", operation.name_any());
    Ok(call(what, api.create(&PostParams::default(), &operation)).await?.name_any())
}

/// Deletes an operation. One that is under way is aborted first.
pub async fn withdraw_operation(api: &Api<TalosOperation>, name: &str) -> Result<(), Error> {
    call(format!("deleting TalosOperation {name}"), api.delete(name, &DeleteParams::default())).await.map(drop)
}

/// What a person can say to an operation.
#[derive(Clone, Copy, Debug)]
pub enum Word<'a> {
    /// Carry out the plan with this hash.
    Approve(&'a str),
    /// Start on no further machine.
    Pause,
    /// Go on after a pause, or try again after a failure.
    Resume,
    /// Someone holds the keys with this fingerprint, so the old ones may go.
    KeysHeld(&'a str),
    /// Clean up and end.
    Abort,
}

impl Word<'_> {
    /// The annotations that say it to this operation. One without a value is to be removed.
    fn annotations(self, operation: &TalosOperation, now: Timestamp) -> BTreeMap<&'static str, Option<String>> {
        match self {
            Self::Approve(plan) => [(APPROVE, Some(plan.to_owned()))].into(),
            Self::KeysHeld(keys) => [(KEYS_HELD, Some(keys.to_owned()))].into(),
            Self::Pause => [(PAUSE, Some("true".into()))].into(),
            Self::Resume if operation.has_halted() => [(PAUSE, None), (RETRY, Some(now.to_string()))].into(),
            Self::Resume => [(PAUSE, None)].into(),
            Self::Abort => [(ABORT, Some("true".into()))].into(),
        }
    }

    /// Says it to an operation that is in no Kubernetes API.
    pub fn write_on(self, operation: &mut TalosOperation, now: Timestamp) {
        for (key, value) in self.annotations(operation, now) {
            match value {
                Some(value) => operation.annotations_mut().insert(key.to_owned(), value),
                None => operation.annotations_mut().remove(key),
            };
        }
    }
}

/// Says a word to an operation, and has it skip these gates besides those that it does already.
///
/// Git holds no operations, so an approval that belongs there goes on the cluster.
pub async fn tell_operation(
    desk: &Desk,
    operation: &TalosOperation,
    word: Word<'_>,
    skip_gates: &[Gate],
) -> Result<TalosOperation, Error> {
    let (api, name, uid) = (desk.api::<TalosOperation>(), operation.name_any(), operation.uid());
    if !skip_gates.is_empty() {
        let spec = json!({"skipGates": with_gates(&operation.spec.skip_gates, skip_gates)});
        merge(&api, &name, json!({"metadata": {"uid": uid}, "spec": spec})).await?;
    }
    let is_pending = operation.status.as_ref().is_none_or(|status| status.run.is_none());
    if let (Word::Approve(plan), true) = (word, is_pending) {
        let cluster = &operation.spec.cluster_ref.name;
        let cluster = call(format!("reading TalosCluster {cluster}"), desk.api::<TalosCluster>().get(cluster)).await?;
        desk.permit(vec![approval_on(&cluster, plan)]).await?;
    }
    merge(&api, &name, json!({"metadata": {"uid": uid, "annotations": word.annotations(operation, Timestamp::now())}}))
        .await
}

/// Has one of tuppr's kinds start on no further node, or go on. One that has failed then starts over.
pub async fn pause_upgrade(client: kube::Client, upgrade: &Upgrade, pause: bool) -> Result<(), Error> {
    let mut annotations = json!({tuppr::SUSPEND: pause.then_some("true")});
    if !pause && upgrade.progress().is_some_and(|progress| progress.phase == Some(tuppr::Phase::Failed)) {
        annotations[tuppr::RESET] = json!(Timestamp::now());
    }
    let patch = Patch::Merge(json!({"metadata": {"uid": upgrade.meta().uid, "annotations": annotations}}));
    let (name, params) = (upgrade.name(), PatchParams::default());
    let edit = async {
        match upgrade {
            Upgrade::Talos(_) => Api::<TalosUpgrade>::all(client).patch(name, &params, &patch).await.map(drop),
            Upgrade::Kubernetes(_) => {
                Api::<KubernetesUpgrade>::all(client).patch(name, &params, &patch).await.map(drop)
            }
        }
    };
    call(format!("editing {upgrade}"), edit).await
}

/// Both lists of gates, with each gate once.
pub fn with_gates(skipped: &[Gate], more: &[Gate]) -> Vec<Gate> {
    let mut gates = Vec::new();
    for gate in skipped.iter().chain(more) {
        gates.extend((!gates.contains(gate)).then_some(*gate));
    }
    gates
}

fn set(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}

/// The generation guards the edit. The resource version would also change with every status.
async fn edit<K: Kind>(api: &Api<K>, read: &K, edits: impl IntoIterator<Item = Value>) -> Result<K, Error> {
    let unchanged = json!({"op": "test", "path": "/metadata/generation", "value": read.meta().generation});
    let (name, edits) = (read.name_any(), std::iter::once(unchanged).chain(edits).collect());
    let edit = async {
        let patch = serde_json::from_value(edits).map_err(kube::Error::SerdeError)?;
        api.patch(&name, &PatchParams::default(), &Patch::<()>::Json(patch)).await
    };
    call(format!("editing {} {name}", K::kind(&())), edit).await
}

async fn merge<K: Kind>(api: &Api<K>, name: &str, patch: Value) -> Result<K, Error> {
    let what = format!("editing {} {name}", K::kind(&()));
    call(what, api.patch(name, &PatchParams::default(), &Patch::Merge(patch))).await
}
