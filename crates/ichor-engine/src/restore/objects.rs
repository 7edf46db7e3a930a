//! What a restore does to the objects that it has brought back.

use ichor_api::tuppr::{KubernetesUpgrade, SUSPEND, TalosUpgrade};
use ichor_api::{ResourceExt, TalosCluster, TalosMachine};
use ichor_plan::Inputs;
use jiff::Timestamp;
use kube::api::{ListParams, PartialObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client, Resource};
use serde_json::json;
use talos_config::SecretsBundle;

use crate::kubernetes::{KubeStore, call, list};
use crate::{Error, Store, rotation};

/// Keeps every operator off them, and brings up to date what the restore itself knows better.
pub(super) async fn hold(
    client: &Client,
    keys: &SecretsBundle,
    newcomers: &[TalosMachine],
    notes: &mut Vec<String>,
) -> Result<(), Error> {
    let params = PatchParams::default();
    // Those of other clusters are as old as this one's.
    for cluster in all::<TalosCluster>(client).await? {
        let (namespace, name) = (cluster.namespace().unwrap_or_default(), cluster.name_any());
        let api = Api::<TalosCluster>::namespaced(client.clone(), &namespace);
        let patch = Patch::Merge(json!({"status": {"restoredAt": format!("{:.0}", Timestamp::now())}}));
        call(format!("holding TalosCluster {name}"), api.patch_status(&name, &params, &patch)).await?;
        notes.push(format!(
            "Ichor touches no machine of cluster {name} until: ichor resume --namespace {namespace} --cluster {name}"
        ));
    }
    notes.extend(suspend::<TalosUpgrade>(client).await?);
    notes.extend(suspend::<KubernetesUpgrade>(client).await?);

    let Some(inputs) = objects_in(client, keys).await? else { return Ok(()) };
    if inputs.named_bundle().is_ok_and(|restored| keys.succeeds(&restored)) {
        rotation::replace_bundle(client, &inputs, keys).await?;
    }
    for (old, new) in newcomers
        .iter()
        .filter_map(|new| Some((inputs.machines.iter().find(|it| it.name_any() == new.name_any())?, new)))
    {
        update(client, old.clone(), new, notes).await?;
    }
    Ok(())
}

/// The objects of the cluster that has these keys, or had them before a rotation.
pub async fn objects_in(client: &Client, keys: &SecretsBundle) -> Result<Option<Inputs>, Error> {
    for cluster in all::<TalosCluster>(client).await? {
        let inputs = KubeStore::new(client.clone(), &cluster.namespace().unwrap_or_default(), &cluster.name_any())
            .load()
            .await?;
        if inputs.as_ref().is_some_and(|it| it.named_bundle().is_ok_and(|it| it.cluster_id() == keys.cluster_id())) {
            return Ok(inputs);
        }
    }
    Ok(None)
}

async fn update(
    client: &Client,
    mut machine: TalosMachine,
    new: &TalosMachine,
    notes: &mut Vec<String>,
) -> Result<(), Error> {
    let (name, params) = (machine.name_any(), PostParams::default());
    let (api, what) = (
        Api::namespaced(client.clone(), &machine.namespace().unwrap_or_default()),
        format!("updating TalosMachine {name}"),
    );
    let before = machine.spec.clone();
    machine.spec.endpoint.clone_from(&new.spec.endpoint);
    let is_same = |old: &_| new.spec.identity.as_ref().is_some_and(|new| ichor_plan::is_same_machine(old, new));
    if before.identity.as_ref().is_some_and(|old| !is_same(old)) {
        machine.spec.identity.clone_from(&new.spec.identity);
    }
    if machine.spec != before {
        // First, since the next attempt finds nothing left to edit.
        notes.push(format!(
            "TalosMachine {name} has a new address or identity; copy that to wherever its object comes from"
        ));
        // The store reads only part of these. Left out, they stay as they are.
        machine.metadata.managed_fields = None;
        machine = call(&what, api.replace(&name, &params, &machine)).await?;
    }
    machine.status.clone_from(&new.status);
    call(what, api.replace_status(&name, &params, &machine)).await.map(drop)
}

async fn suspend<K: Resource<DynamicType = ()> + Clone + std::fmt::Debug>(
    client: &Client,
) -> Result<Vec<String>, Error> {
    let (api, kind, mut notes) = (Api::<PartialObjectMeta<K>>::all(client.clone()), K::kind(&()), Vec::new());
    let patch = Patch::Merge(json!({"metadata": {"annotations": {SUSPEND: "true"}}}));
    for name in all::<K>(client).await?.iter().map(ResourceExt::name_any) {
        call(format!("suspending {kind} {name}"), api.patch(&name, &PatchParams::default(), &patch)).await?;
        notes.push(format!(
            "{kind} {name} is suspended until: kubectl annotate {} {name} {SUSPEND}-",
            kind.to_lowercase()
        ));
    }
    Ok(notes)
}

/// None, if the kind is not installed. Its definition is asked for, since a server that is starting says 404 to any.
async fn all<K: Resource<DynamicType = ()> + Clone + std::fmt::Debug>(
    client: &Client,
) -> Result<Vec<PartialObjectMeta<K>>, Error> {
    use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
    let (definitions, name) =
        (Api::<CustomResourceDefinition>::all(client.clone()), format!("{}.{}", K::plural(&()), K::group(&())));
    match call(format!("reading the definition {name}"), definitions.get_metadata_opt(&name)).await? {
        Some(_) => list(Api::all(client.clone()), ListParams::default(), Some).await,
        None => Ok(vec![]),
    }
}
