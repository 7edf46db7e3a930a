//! What whoever asks for a rotation does before and after the operation. The operator changes no bundle.

use ichor_api::{BUNDLE_KEY, ResourceExt};
use ichor_plan::gitops::{Keeper, owner};
use ichor_plan::{Contact, Inputs, keys};
use k8s_openapi::ByteString;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{ListParams, PartialObjectMeta, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;
use talos_config::{Rotation, SecretsBundle};

use crate::kubernetes::{call, list};
use crate::manifests::encoded_secret;
use crate::talos::{contacts, first_api_server};
use crate::{Access, Error, describe, install};

/// The variable with the PEM certificates that the operator trusts its own API server by, besides its pod's CA.
pub const EXTRA_CA: &str = "ICHOR_EXTRA_CA";

/// Saves both ends of a rotation beside the cluster's bundle. Of itself, that changes no machine.
pub async fn save(client: &Client, inputs: &Inputs, rotation: &Rotation) -> Result<(), Error> {
    let namespace = inputs.cluster.namespace().unwrap_or_default();
    let secret = encoded_secret(&namespace, &inputs.rotation_secret(), &keys::secret_data(rotation));
    install::apply(client, &[secret]).await
}

/// Takes back [`save`], for a rotation that no machine has heard of.
pub async fn withdraw(client: &Client, inputs: &Inputs) -> Result<(), Error> {
    let (api, name) = (secrets(client, inputs), inputs.rotation_secret());
    let allow = Patch::Merge(json!({"metadata": {"annotations": {ichor_api::ALLOW_DELETE: "true"}}}));
    call(format!("editing Secret {name}"), api.patch(&name, &PatchParams::default(), &allow)).await?;
    call(format!("deleting Secret {name}"), api.delete(&name, &Default::default())).await.map(drop)
}

/// Puts a bundle that the machines have into the Secret that the cluster names, unless that is kept in Git.
pub async fn replace_bundle_unless_kept(
    client: &Client,
    inputs: &Inputs,
    bundle: &SecretsBundle,
) -> Result<Option<Keeper>, Error> {
    let name = &inputs.cluster.spec.secrets_ref.name;
    let mut stored = json!(call(format!("reading Secret {name}"), secrets(client, inputs).get(name)).await?);
    stored["kind"] = "Secret".into();
    match owner(&stored) {
        None => replace_bundle(client, inputs, bundle).await.map(|()| None),
        keeper => Ok(keeper),
    }
}

/// The same, whoever keeps it. This is for an operator that no rotation's Secret tells of the new keys.
pub async fn replace_bundle(client: &Client, inputs: &Inputs, bundle: &SecretsBundle) -> Result<(), Error> {
    let (api, name) = (secrets(client, inputs), &inputs.cluster.spec.secrets_ref.name);
    let patch = Patch::Merge(json!({"data": {BUNDLE_KEY: ByteString(bundle.to_yaml().into_bytes())}}));
    call(format!("writing the new bundle into Secret {name}"), api.patch(name, &PatchParams::default(), &patch))
        .await
        .map(drop)
}

fn secrets(client: &Client, inputs: &Inputs) -> Api<PartialObjectMeta<Secret>> {
    Api::namespaced(client.clone(), &inputs.cluster.namespace().unwrap_or_default())
}

/// Has the operators that run in the rotated cluster itself trust both of its CAs. That restarts them.
///
/// A pod is given the new CA only after an API server has begun to use it, which would cut the operator off halfway.
pub async fn extend_operators_trust(client: &Client, inputs: &Inputs, rotation: &Rotation) -> Result<(), Error> {
    let both = [rotation.from(), rotation.to()].map(authority);
    if rotation.changes_cas() && is_own_api(client, inputs, &both).await? {
        set_extra_ca(client, Some(both.concat())).await
    } else {
        Ok(())
    }
}

/// Takes that back, once the cluster has this bundle alone.
pub async fn end_operators_trust(client: &Client, inputs: &Inputs, bundle: &SecretsBundle) -> Result<(), Error> {
    if is_own_api(client, inputs, &[authority(bundle)]).await? { set_extra_ca(client, None).await } else { Ok(()) }
}

async fn is_own_api(client: &Client, inputs: &Inputs, authorities: &[String]) -> Result<bool, Error> {
    let maps = Api::<ConfigMap>::namespaced(client.clone(), &inputs.cluster.namespace().unwrap_or_default());
    let map = call("reading the API's own CA", maps.get_opt("kube-root-ca.crt")).await?;
    let roots = map.and_then(|map| map.data?.remove("ca.crt")).unwrap_or_default();
    Ok(authorities.iter().any(|certificate| roots.contains(certificate.trim())))
}

async fn set_extra_ca(client: &Client, certificates: Option<String>) -> Result<(), Error> {
    let ours = ListParams::default().labels("app.kubernetes.io/name=ichor");
    let operator = |it: Deployment| {
        let containers = &it.spec.as_ref()?.template.spec.as_ref()?.containers;
        containers.iter().any(|it| it.name == "operator").then_some((it.namespace()?, it.name_any()))
    };
    let variables = Vec::from_iter(certificates.map(|value| json!({"name": EXTRA_CA, "value": value})));
    let template = json!({"spec": {"containers": [{"name": "operator", "env": variables}]}});
    let patch = Patch::Apply(json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"template": template}}));
    for (namespace, name) in list(Api::all(client.clone()), ours, operator).await? {
        let (api, params) =
            (Api::<Deployment>::namespaced(client.clone(), &namespace), PatchParams::apply("ichor-rotate").force());
        call(format!("editing Deployment {namespace}/{name}"), api.patch(&name, &params, &patch)).await?;
    }
    Ok(())
}

fn authority(bundle: &SecretsBundle) -> String {
    let [certificate, _] = bundle.kubernetes_ca();
    certificate
}

/// Shows that credentials from this bundle work, from here, on every control plane and on the Kubernetes API.
pub async fn prove(bundle: &SecretsBundle, inputs: &Inputs) -> Result<(), String> {
    let members = ichor_plan::backup::members(inputs);
    let seen = contacts(&Access::from(bundle), members.values().cloned()).await.map_err(|error| describe(&error))?;
    for (address, contact) in seen {
        match contact {
            Contact::Configured(_) => {}
            Contact::Unreachable(why) => return Err(format!("{address} cannot be reached from here: {why}")),
            Contact::Blank(_) | Contact::Foreign => return Err(format!("{address} does not take them")),
        }
    }
    let servers = inputs.machines.iter().filter(|it| members.contains_key(&it.name_any())).map(|it| it.api_server());
    first_api_server(bundle, servers).await.map(drop)
}
