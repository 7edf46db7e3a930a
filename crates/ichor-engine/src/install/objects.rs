//! Writing objects of any kind, given as JSON.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::NAME;
use crate::Error;
use crate::kubernetes::call;

/// Applies objects in order, server-side, waiting for each definition to be served before going on.
pub async fn apply(client: &Client, objects: &[Value]) -> Result<(), Error> {
    for object in objects {
        let (api, name, what) = locate(client, object);
        let params = PatchParams::apply(NAME).force();
        call(format!("applying {what}"), api.patch(name, &params, &Patch::Apply(object))).await?;
        if object["kind"] == "CustomResourceDefinition" {
            call(format!("waiting for {what} to be served"), established(client, name)).await?;
        }
    }
    Ok(())
}

/// The object as [`apply`] would store it. The API server checks it, and stores nothing.
pub(crate) async fn rehearsed(client: &Client, object: &Value) -> Result<Value, Error> {
    let (api, name, what) = locate(client, object);
    let params = PatchParams::apply(NAME).force().dry_run();
    Ok(json!(call(format!("checking {what}"), api.patch(name, &params, &Patch::Apply(object))).await?))
}

/// Creates an object, unless one of its name exists: that may have been edited since.
pub async fn create_if_absent(client: &Client, object: &Value) -> Result<(), Error> {
    let (api, _, what) = locate(client, object);
    let create = async {
        let new = serde_json::from_value(object.clone()).map_err(kube::Error::SerdeError)?;
        match api.create(&PostParams::default(), &new).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
            result => result.map(drop),
        }
    };
    call(format!("creating {what}"), create).await
}

/// The stored object of the same kind and name, if there is one.
pub async fn stored(client: &Client, object: &Value) -> Result<Option<Value>, Error> {
    let (api, name, what) = locate(client, object);
    Ok(call(format!("reading {what}"), api.get_opt(name)).await?.map(|stored| json!(stored)))
}

/// Deletes an object and what it owns, and says whether there was one.
pub(super) async fn remove(client: &Client, object: &Value) -> Result<bool, Error> {
    let (api, name, what) = locate(client, object);
    match call(format!("deleting {what}"), api.delete(name, &DeleteParams::background())).await {
        Err(error) if error.has_code(404) => Ok(false),
        result => result.map(|_| true),
    }
}

/// Changes in the stored object what differs between `old` and `new`, and so keeps what others have changed.
pub async fn amend(client: &Client, old: &Value, new: &Value) -> Result<(), Error> {
    let (api, name, what) = locate(client, new);
    let params = PatchParams { field_manager: Some(NAME.into()), ..PatchParams::default() };
    call(format!("changing {what}"), api.patch(name, &params, &Patch::Merge(merge_patch(old, new)))).await.map(drop)
}

fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return new.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key, Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    changed.map(|(key, value)| (key, merge_patch(old.get(key).unwrap_or(&Value::Null), value))).chain(removed).collect()
}

/// The object's API, its name, and both in words.
pub(super) fn locate<'a>(client: &Client, object: &'a Value) -> (Api<DynamicObject>, &'a str, String) {
    let text = |value: &'a Value| value.as_str().unwrap_or_default();
    let (api_version, kind, name) =
        (text(&object["apiVersion"]), text(&object["kind"]), text(&object["metadata"]["name"]));
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    let api = match object["metadata"]["namespace"].as_str() {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    (api, name, format!("{kind} {name}"))
}

async fn established(client: &Client, name: &str) -> kube::Result<()> {
    let definitions = Api::<CustomResourceDefinition>::all(client.clone());
    loop {
        let definition = definitions.get(name).await?;
        let conditions = definition.status.and_then(|status| status.conditions).unwrap_or_default();
        if conditions.iter().any(|condition| condition.type_ == "Established" && condition.status == "True") {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
