//! Applying over an object that Talos made.
//!
//! Before 1.13 Talos creates its objects and talosctl replaces them. The server keeps what they wrote apart from what
//! is applied, even under the same name, and so would never remove a field that a manifest has dropped.

use kube::Client;
use kube::api::{GetParams, Patch, PatchParams};
use kube::core::Request;
use serde_json::{Value, json};

use super::FIELD_MANAGER;
use crate::error::Error;
use crate::kubernetes::kinds::send;

/// From 1.13, Talos marks its objects with this.
const INVENTORY: &str = "config.k8s.io/owning-inventory";

pub(super) async fn apply(client: &Client, requests: &Request, title: &str, mut object: Value) -> Result<(), Error> {
    let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
    let stored = match send(client, format!("reading {title}"), requests.get(&name, &GetParams::default())).await {
        Err(error) if error.has_code(404) => Value::Null,
        text => serde_json::from_str(&text?).unwrap_or_default(),
    };
    let (metadata, operation) = (&stored["metadata"], format!("applying {title}"));
    if let Some(managers) = metadata["managedFields"].as_array().and_then(|managers| as_applied(managers)) {
        let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "managedFields": managers}});
        send(client, &operation, requests.patch(&name, &PatchParams::default(), &Patch::Merge(patch))).await?;
    }
    if let Some(inventory) = metadata["annotations"].get(INVENTORY) {
        unite(&mut object, &json!({"metadata": {"annotations": {INVENTORY: inventory}}}));
    }
    let params = PatchParams::apply(FIELD_MANAGER).force();
    send(client, operation, requests.patch(&name, &params, &Patch::Apply(object))).await.map(drop)
}

/// The managers with all of Talos's folded into one that applies, unless they already are.
fn as_applied(managers: &[Value]) -> Option<Vec<Value>> {
    let is_talos =
        |it: &Value| (it["manager"] == FIELD_MANAGER || it["manager"] == "talosctl") && it.get("subresource").is_none();
    let (own, mut others): (Vec<_>, Vec<_>) = managers.iter().cloned().partition(is_talos);
    own.iter().find(|it| it["operation"] == "Update")?;
    let mut folded = json!({"manager": FIELD_MANAGER, "operation": "Apply"});
    own.iter().for_each(|it| unite(&mut folded, it));
    others.push(folded);
    Some(others)
}

/// Adds what `into` lacks.
fn unite(into: &mut Value, more: &Value) {
    match (into, more) {
        (Value::Object(into), Value::Object(more)) => {
            more.iter().for_each(|(key, value)| unite(into.entry(key).or_insert(Value::Null), value));
        }
        (into @ Value::Null, _) => *into = more.clone(),
        _ => {}
    }
}
