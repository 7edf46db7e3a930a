//! tuppr's objects in the Kubernetes API. Each turn reads them anew, as for a cluster.

use std::fmt::Debug;

use futures::try_join;
use ichor_api::tuppr::{KubernetesUpgrade, TalosUpgrade, Upgrade};
use ichor_plan::run::Name;
use ichor_plan::silence::Hold;
use ichor_plan::tuppr::{Decision, Event, Inputs};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams, PostParams};
use kube::runtime::events::{self, EventType};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::json;
use talos_client::Credentials;

use super::TALOSCONFIG_KEY;
use crate::kubernetes::Chronicle;
use crate::kubernetes::call;
use crate::{Access, Error, describe};

pub(super) struct UpgradeStore {
    client: Client,
    talosconfig: Name,
    chronicle: Chronicle,
}

impl UpgradeStore {
    pub(super) fn new(client: Client, talosconfig: Name) -> Self {
        Self { chronicle: Chronicle::new(client.clone()), client, talosconfig }
    }

    pub(super) async fn load(&self) -> Result<Inputs, Error> {
        let (mut upgrades, kubernetes, machines) =
            try_join!(self.upgrades(Upgrade::Talos), self.upgrades(Upgrade::Kubernetes), self.if_served())?;
        upgrades.extend(kubernetes);
        let mut inputs =
            Inputs { upgrades, machines, namespace: self.talosconfig.namespace.clone(), ..Inputs::default() };
        if !inputs.machines.is_empty() {
            (inputs.clusters, inputs.operations, inputs.storages) =
                try_join!(self.if_served(), self.if_served(), self.if_served())?;
        }
        Ok(inputs)
    }

    /// Talos replaces the certificate every few hours. The inner error says what is wrong with the Secret.
    pub(super) async fn access(&self) -> Result<Result<Access, String>, Error> {
        let (name, secrets) =
            (&self.talosconfig, Api::<Secret>::namespaced(self.client.clone(), &self.talosconfig.namespace));
        let Some(secret) = call(format!("reading Secret {name}"), secrets.get_opt(&name.name)).await? else {
            return Ok(Err(format!(
                "there is no Secret {name} with a talosconfig; run: ichor install --enable upgrades"
            )));
        };
        let Some(text) = secret.data.unwrap_or_default().remove(TALOSCONFIG_KEY) else {
            return Ok(Err(format!("Secret {name} has no key {TALOSCONFIG_KEY}")));
        };
        let credentials = Credentials::from_talosconfig(&String::from_utf8_lossy(&text.0));
        Ok(credentials.map(Access::Issued).map_err(|error| format!("Secret {name}: {}", describe(&error))))
    }

    /// Reads the objects one by one, so that one that cannot be read stops no other.
    async fn upgrades<K>(&self, wrap: fn(Box<K>) -> Upgrade) -> Result<Vec<Upgrade>, Error>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &ApiResource::erase::<K>(&()));
        let mut upgrades = Vec::new();
        for object in call(format!("listing {}", K::plural(&())), api.list(&ListParams::default())).await? {
            match serde_path_to_error::deserialize(json!(object)) {
                Ok(readable) => upgrades.push(wrap(readable)),
                Err(error) => set_aside(&api, &object, &error.to_string()).await.unwrap_or_else(|error| error.log()),
            }
        }
        Ok(upgrades)
    }

    /// The objects of one of Ichor's own kinds, which need not be installed.
    async fn if_served<K>(&self) -> Result<Vec<K>, Error>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let api = Api::<K>::all(self.client.clone());
        match call(format!("listing {}", K::plural(&())), api.list(&ListParams::default())).await {
            Err(error) if error.has_code(404) => Ok(vec![]),
            result => Ok(result?.items),
        }
    }

    /// Stores what differs from `recorded`, and fails if the object has changed since that was read.
    pub(super) async fn record(&self, decision: &Decision, recorded: &Upgrade) -> Result<(), Error> {
        let Decision { object, metadata, .. } = decision;
        let (api, name) = (Api::<DynamicObject>::all_with(self.client.clone(), &resource(object)), object.name());
        let mut new = DynamicObject::new(name, &resource(object)).data(json!({"status": json!(object)["status"]}));
        new.metadata = object.meta().clone();
        if let Some(patch) = metadata {
            let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
            new.metadata =
                call(format!("editing the metadata of {object}"), api.patch(name, &params, &patch)).await?.metadata;
        }
        if object == recorded {
            return Ok(());
        }
        let write = async {
            let stored = api.replace_status(name, &PostParams::default(), &new).await?;
            // Under tuppr's own definition the run would be pruned, and every call made again and again.
            if stored.data["status"]["run"].is_null() && !new.data["status"]["run"].is_null() {
                let message = "the CRD has no status.run; run: ichor install --enable upgrades";
                return Err(kube::Error::Api(kube::core::Status::failure(message, "Invalid").with_code(422).boxed()));
            }
            Ok(())
        };
        call(format!("writing the status of {object}"), write).await
    }

    /// The silences exist whatever else has changed, so this write is unconditional.
    pub(super) async fn record_silences(&self, object: &Upgrade, Hold { ids, since }: &Hold) -> Result<(), Error> {
        let (api, params) =
            (Api::<DynamicObject>::all_with(self.client.clone(), &resource(object)), PatchParams::default());
        let ids = (!ids.is_empty()).then_some(ids);
        let patch = Patch::Merge(json!({"status": {"alertSilenceIDs": ids, "alertSilencesSince": since}}));
        match call(format!("recording the silences of {object}"), api.patch_status(object.name(), &params, &patch))
            .await
        {
            Err(error) if error.has_code(404) => Ok(()),
            result => result.map(drop),
        }
    }

    pub(super) async fn publish(&self, object: &Upgrade, event: &Event) {
        let reference = match object {
            Upgrade::Talos(object) => object.object_ref(&()),
            Upgrade::Kubernetes(object) => object.object_ref(&()),
        };
        let event = events::Event {
            type_: if event.is_warning { EventType::Warning } else { EventType::Normal },
            reason: event.reason.to_owned(),
            note: Some(event.note.clone()),
            action: "Upgrade".to_owned(),
            secondary: None,
        };
        self.chronicle.publish(&event, &reference).await.unwrap_or_else(|error| error.log());
    }
}

fn resource(object: &Upgrade) -> ApiResource {
    match object {
        Upgrade::Talos(_) => ApiResource::erase::<TalosUpgrade>(&()),
        Upgrade::Kubernetes(_) => ApiResource::erase::<KubernetesUpgrade>(&()),
    }
}

/// Says on an object that it cannot be read, and lets it be deleted.
async fn set_aside(api: &Api<DynamicObject>, object: &DynamicObject, why: &str) -> Result<(), Error> {
    let (name, params) = (object.name_any(), PatchParams::default());
    let message = format!("this object cannot be read, and is left alone: {why}");
    let others: Vec<_> =
        object.finalizers().iter().filter(|it| !it.starts_with("tuppr.home-operations.com/")).collect();
    if object.metadata.deletion_timestamp.is_some() && others.len() < object.finalizers().len() {
        let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "finalizers": others}});
        call(format!("releasing {name}"), api.patch(&name, &params, &Patch::Merge(patch))).await?;
    } else if object.data["status"]["message"] != message {
        tracing::warn!(object = name, "{message}");
        let patch = json!({"status": {"message": message}});
        call(format!("writing the status of {name}"), api.patch_status(&name, &params, &Patch::Merge(patch))).await?;
    }
    Ok(())
}
