//! Leaving to Git what is kept there.

mod checkout;
mod yaml;

use std::collections::BTreeMap;

use ichor_api::TalosCluster;
use ichor_api::cluster::GitOpsMode;
use ichor_plan::gitops::{Change, Keeper, owner};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Api, Client};
use serde_json::{Value, json};

pub use self::checkout::{CheckoutError, edit_checkout};
use crate::kubernetes::{Kind, call};
use crate::{Error, manifests};

/// Where a person's changes go through. It writes nothing that is kept in Git, unless that is overridden.
#[derive(Clone)]
pub struct Desk {
    client: Client,
    namespace: String,
    overriding: Option<String>,
}

/// A change that was not made, and why.
#[derive(Clone, Debug)]
pub struct Kept {
    /// Whose the object is.
    pub keeper: Keeper,
    /// The change.
    pub change: Change,
}

impl Kept {
    /// The change as text to copy: a merge patch, or all of an object that Git may not have yet.
    pub fn to_yaml(&self) -> String {
        self.written(self.keeper == Keeper::Strict)
    }

    /// The same for a reader who is to be shown no more of a stored object than what changes.
    pub fn to_brief_yaml(&self) -> String {
        self.written(self.change.old.is_null())
    }

    fn written(&self, whole: bool) -> String {
        let Self { change, keeper } = self;
        let heading = format!("# {} {keeper}.", change.title());
        if change.new.is_null() {
            return format!("{heading} Remove it.\n");
        } else if whole {
            return format!("{heading} It is to be:\n{}", manifests::with_approval(&change.new));
        }
        let mut patch = Value::Null;
        for (path, value) in change.fields() {
            *path.iter().fold(&mut patch, |place, key| &mut place[key]) = value;
        }
        format!("{heading} Merge this into it:\n{}", manifests::yaml_of(&patch))
    }
}

impl Desk {
    /// `overriding` is the reason for writing even what is kept in Git.
    pub fn new(client: Client, namespace: &str, overriding: Option<String>) -> Self {
        Self { client, namespace: namespace.to_owned(), overriding }
    }

    /// The objects of a kind in its namespace.
    pub fn api<K: Kind>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// Fails if any of these belongs in Git. A command with several writes asks this before its first.
    pub async fn foresee(&self, changes: Vec<Change>) -> Result<(), Error> {
        let kept = if self.overriding.is_some() { vec![] } else { self.kept(changes).await? };
        if kept.is_empty() { Ok(()) } else { Err(Error::KeptInGit(kept)) }
    }

    /// The same for writes that follow at once. An override is not allowed until its event is recorded.
    pub async fn permit(&self, changes: Vec<Change>) -> Result<(), Error> {
        let Some(reason) = &self.overriding else { return self.foresee(changes).await };
        for Kept { keeper, change } in self.kept(changes).await? {
            let (object, text) = (change.object(), |value: &Value| value.as_str().map(str::to_owned));
            let reference = ObjectReference {
                api_version: text(&object["apiVersion"]),
                kind: text(&object["kind"]),
                name: text(&object["metadata"]["name"]),
                namespace: text(&object["metadata"]["namespace"]).or(Some(self.namespace.clone())),
                uid: text(&object["metadata"]["uid"]),
                ..ObjectReference::default()
            };
            let reason: String = reason.chars().filter(|letter| !letter.is_control()).take(200).collect();
            let event = Event {
                type_: EventType::Warning,
                reason: "GitOpsOverridden".into(),
                note: Some(format!("written directly, although it {keeper}: {reason}")),
                action: "Override".into(),
                secondary: None,
            };
            call(
                "recording the override",
                Recorder::new(self.client.clone(), "ichor".into()).publish(&event, &reference),
            )
            .await?;
        }
        Ok(())
    }

    async fn kept(&self, changes: Vec<Change>) -> Result<Vec<Kept>, Error> {
        let (mut modes, mut kept) = (BTreeMap::new(), Vec::new());
        for change in changes {
            let namespace = change.object()["metadata"]["namespace"].as_str().unwrap_or(&self.namespace).to_owned();
            let key = (namespace, change.cluster().unwrap_or_default().to_owned());
            if !modes.contains_key(&key) {
                modes.insert(key.clone(), self.mode_of(&key.0, &key.1).await?);
            }
            kept.extend(change.keeper(modes[&key]).map(|keeper| Kept { keeper, change }));
        }
        Ok(kept)
    }

    async fn mode_of(&self, namespace: &str, cluster: &str) -> Result<GitOpsMode, Error> {
        if cluster.is_empty() {
            return Ok(GitOpsMode::default());
        }
        let clusters = Api::<TalosCluster>::namespaced(self.client.clone(), namespace);
        let found = call(format!("reading TalosCluster {cluster}"), clusters.get_opt(cluster)).await?;
        Ok(found.map(|it| it.spec.gitops.mode).unwrap_or_default())
    }
}

/// The change that `edit` makes of a stored object.
pub fn change_of<K: Kind>(stored: &K, edit: impl FnOnce(&mut K)) -> Change {
    let mut new = stored.clone();
    edit(&mut new);
    Change { old: json!(stored), new: json!(new) }
}

/// The change that applying each of these would be. A Secret is never shown, so one that Git keeps is just refused.
pub async fn changes_by_applying(desk: &Desk, objects: &[Value]) -> Result<Vec<Change>, Error> {
    let (client, mut changes) = (&desk.client, Vec::new());
    for object in objects {
        let old = crate::install::stored(client, object).await?.unwrap_or_default();
        let rehearsed = crate::install::rehearsed(client, object).await?;
        if object["kind"] != "Secret" {
            let mut new = if old.is_null() { object.clone() } else { old.clone() };
            new["spec"] = rehearsed["spec"].clone();
            changes.push(Change { old, new });
        } else if let Some(keeper) =
            owner(&old).filter(|_| old["data"] != rehearsed["data"] && desk.overriding.is_none())
        {
            let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
            return Err(Error::SecretKeptInGit { name, keeper });
        }
    }
    Ok(changes)
}
