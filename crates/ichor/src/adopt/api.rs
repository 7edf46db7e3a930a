//! A cluster's objects in the Kubernetes API.

use anyhow::{Context, Result, ensure};
use ichor_api::{ResourceExt, TalosCluster, TalosMachine};
use ichor_engine::kubernetes::{KubeStore, call};
use ichor_engine::{Store, gitops, install, manifests};
use ichor_plan::adopt::Adoption;
use ichor_plan::{Inputs, SecretData};
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use serde_json::Value;

use super::folder::title;
use super::known::{Known, Origin, bundle_secret, choose};
use super::report;
use crate::connection::{self, Connection};
use crate::keys::{bundle_in, is_same_bundle, other_bundle};
use crate::output::{self, counted};

pub(super) struct Api {
    desk: gitops::Desk,
    client: Client,
    server: String,
}

/// An object that is new, or that differs from what it was.
pub(super) struct Write {
    old: Option<Value>,
    new: Value,
    is_secret: bool,
}

impl Api {
    pub(super) async fn load(name: Option<&str>, connection: &Connection) -> Result<Known> {
        let without = "looking for objects in Kubernetes (to work with files alone, give --out and --node)";
        let server = connection.config().await.context(without)?.cluster_url.to_string();
        let (client, namespace) = (connection.client().await?, &connection.namespace);
        let clusters = connection::list(&kube::Api::<TalosCluster>::namespaced(client.clone(), namespace)).await?;
        let machines = connection::list(&kube::Api::<TalosMachine>::namespaced(client.clone(), namespace)).await?;
        let named = machines.iter().map(|machine| machine.spec.cluster_ref.name.clone());
        let named = named.chain(clusters.iter().map(ResourceExt::name_any)).map(|name| (namespace.clone(), name));
        let (_, name) = choose(name, namespace, named)?;

        let (store, api) =
            (KubeStore::new(client.clone(), namespace, &name), Self { desk: connection.desk().await?, client, server });
        let bundle = api.secret(namespace, &bundle_secret(&name)).await?;
        let mut known = Known::new(name, namespace.clone(), Origin::Api(api.into()));
        let foreign = machines.iter().filter(|machine| machine.spec.cluster_ref.name != known.name);
        known.foreign_machines = foreign.cloned().collect();
        known.existing = store.load().await?;
        if known.existing.is_none() {
            let (machines, patches) = store.members().await?;
            (known.machines, known.stray_patches) = (machines, patches.iter().map(ResourceExt::name_any).collect());
            known.bundle = bundle.as_ref().and_then(bundle_in);
        }
        Ok(known)
    }

    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<SecretData>> {
        let secrets = kube::Api::<Secret>::namespaced(self.client.clone(), namespace);
        let secret = call(format!("reading Secret {name}"), secrets.get_opt(name)).await?;
        Ok(secret.map(|secret| secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect()))
    }

    /// Prints the report, and writes what differs unless that is only to be shown.
    pub(super) async fn write(&self, known: &Known, adoption: &Adoption, only_show: bool) -> Result<()> {
        let mut writes = Vec::new();
        for write in differing(known, &adoption.inputs) {
            if self.is_needed(&write, &adoption.inputs).await? {
                writes.push(write);
            }
        }
        report::print(adoption)?;
        if only_show {
            return show(&writes);
        }
        let place = format!("namespace {} at {}", known.namespace, self.server.trim_end_matches('/'));
        if writes.is_empty() {
            return output::say(&format!("Nothing to write: {place} holds all of this already."));
        }
        // This also rehearses them all. Half of the objects would be rendered as if they were the whole.
        let objects: Vec<_> = writes.iter().map(|write| write.new.clone()).collect();
        self.desk.permit(gitops::changes_by_applying(&self.desk, &objects).await?).await?;
        for Write { old, new, .. } in &writes {
            match old {
                Some(old) => install::amend(&self.client, old, new).await?,
                None => install::apply(&self.client, std::slice::from_ref(new)).await?,
            }
        }
        output::say(&format!("Wrote {} to {place}. To follow them: ichor status", counted(writes.len(), "object")))
    }

    /// Refuses to replace a bundle, or anything that was not read as this cluster's. A run that was cut short leaves
    /// such objects, and those are as they should be.
    async fn is_needed(&self, Write { old, new, .. }: &Write, inputs: &Inputs) -> Result<bool> {
        let name = &inputs.cluster.spec.secrets_ref.name;
        if new["kind"] == "Secret" && new["metadata"]["name"] == **name {
            let stored = self.secret(&inputs.cluster.namespace().unwrap_or_default(), name).await?;
            let Some((stored, wanted)) = stored.zip(inputs.secrets.get(name)) else { return Ok(true) };
            ensure!(is_same_bundle(&stored, wanted), other_bundle(title(new)));
            return Ok(false);
        }
        if old.is_some() {
            return Ok(true);
        }
        let Some(stored) = install::stored(&self.client, new).await? else { return Ok(true) };
        let is_same = ["spec", "data"].into_iter().all(|field| stored[field] == new[field]);
        ensure!(
            is_same,
            "{} exists, and is not what this cluster needs; remove it, or use another namespace",
            title(new)
        );
        Ok(false)
    }
}

/// In the order to write them: nothing is rendered until the cluster exists, or for a machine until that does.
pub(super) fn differing(known: &Known, inputs: &Inputs) -> Vec<Write> {
    let mut before = known.existing.iter().flat_map(manifests_of).collect::<Vec<_>>();
    before.extend(known.machines.iter().map(manifests::clean));
    let write = |new: Value| {
        let old = before.iter().find(|old| title(old) == title(&new)).cloned();
        let is_encrypted = |name: &String| new["kind"] == "TalosConfigPatch" && new["metadata"]["name"] == **name;
        let is_secret = new["kind"] == "Secret" || inputs.encrypted_patches.iter().any(is_encrypted);
        (old.as_ref() != Some(&new)).then_some(Write { old, new, is_secret })
    };
    manifests_of(inputs).into_iter().filter_map(write).collect()
}

fn manifests_of(inputs: &Inputs) -> Vec<Value> {
    let namespace = inputs.cluster.namespace().unwrap_or_default();
    let secrets = inputs.secrets.iter().map(|(name, data)| manifests::encoded_secret(&namespace, name, data));
    let patches = inputs.patches.iter().map(manifests::clean);
    let machines = inputs.machines.iter().map(manifests::clean);
    secrets.chain(patches).chain([manifests::clean(&inputs.cluster)]).chain(machines).collect()
}

pub(super) fn show(writes: &[Write]) -> Result<()> {
    let texts: Vec<_> = writes.iter().map(|it| (!it.is_secret).then(|| manifests::to_yaml(&it.new))).collect();
    report::print_plan(writes.iter().zip(&texts).map(|(it, text)| (title(&it.new), it.old.is_some(), text.as_deref())))
}
