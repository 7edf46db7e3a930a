//! Applying a control plane's manifests as Talos does: what is missing is created, and nothing is updated.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PostParams};
use kube::{Api, Client};

use crate::kubelet::Problem;
use crate::model::Settings;

pub(super) async fn create_missing(client: &Client, settings: &Settings) -> Result<(), Problem> {
    for object in settings.kubernetes.manifests.iter().flat_map(|manifest| &manifest.objects) {
        let object: DynamicObject = serde_json::from_value(object.clone())?;
        let kind = object.types.as_ref().and_then(|types| GroupVersionKind::try_from(types).ok());
        let resource = ApiResource::from_gvk(&kind.ok_or_else(|| Problem::Missing("an object's kind".into()))?);
        let api = match &object.metadata.namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
            None => Api::all_with(client.clone(), &resource),
        };
        match api.create(&PostParams { field_manager: Some("talos".into()), ..Default::default() }, &object).await {
            Err(kube::Error::Api(status)) if status.code == 409 => {}
            outcome => drop(outcome?),
        }
    }
    Ok(())
}
