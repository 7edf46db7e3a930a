//! What a config makes Talos do, whichever form it is written in.
//!
//! This follows Talos's own accessors and knows nothing of the moves, so that it can catch a wrong one. A setting is
//! named after its newest form. Whatever is not interpreted here is compared as it is written.

mod kubernetes;
mod system;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde_json::{Value as Json, json};

use super::tree::{self, Documents, entries, from_base64, text};
use crate::{Config, MachineType, path::Path};

/// Settings whose values are never secret, beside those that are switches.
const SHOWN: [&str; 3] = ["KubeEtcdEncryptionConfig.providers", "KubeAuthorizerConfig.order", "HostnameConfig.auto"];

/// The effective settings of a config: defaults filled in, implied values written out, base64 decoded.
#[derive(Clone, PartialEq)]
pub struct Settings(BTreeMap<String, Json>);

/// A setting that differs. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Change {
    /// Such as `KubeletConfig.image`, also if the config says `machine.kubelet.image`.
    pub setting: String,
    /// The old value if it is fit to show, or else `set` or `unset`.
    pub before: String,
    /// The new value, likewise.
    pub after: String,
}

impl Settings {
    /// Reads a config as Talos does.
    pub fn of(config: &Config) -> Self {
        let mut reader = Reader { documents: Documents::of(config), settings: BTreeMap::new() };
        system::read(&mut reader);
        kubernetes::read(&mut reader, config.machine_type() == Some(MachineType::ControlPlane));
        reader.finish()
    }

    /// How many settings there are.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// What differs in the other.
    pub fn changes(&self, after: &Self) -> Vec<Change> {
        let names: BTreeSet<_> = self.0.keys().chain(after.0.keys()).collect();
        let changed = names.into_iter().filter(|name| !self.agrees(after, name));
        changed.map(|name| Change { setting: name.clone(), before: self.show(name), after: after.show(name) }).collect()
    }

    /// Whether a setting is the same in both.
    pub fn agrees(&self, other: &Self, setting: &str) -> bool {
        self.0.get(setting) == other.0.get(setting)
    }

    /// A setting's value if it is fit to show, or else `set` or `unset`.
    pub fn show(&self, setting: &str) -> String {
        match self.0.get(setting) {
            None => "unset".to_owned(),
            Some(Json::Bool(on)) => on.to_string(),
            Some(Json::String(value)) if SHOWN.contains(&setting) => value.clone(),
            Some(_) => "set".to_owned(),
        }
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { setting, before, after } = self;
        if before == after {
            write!(f, "{setting}: another value")
        } else {
            write!(f, "{setting}: {before} -> {after}")
        }
    }
}

/// Takes what it interprets out of the documents, so that the rest is known.
struct Reader {
    documents: Documents,
    settings: BTreeMap<String, Json>,
}

impl Reader {
    fn old(&mut self, path: &str) -> Json {
        tree::take(&mut self.documents.legacy, path)
    }

    /// Some fields of a legacy section.
    fn old_fields(&mut self, section: &str, fields: &[&str]) -> Json {
        fields.iter().map(|field| (*field, self.old(&format!("{section}.{field}")))).collect()
    }

    fn has_old(&self, path: &str) -> bool {
        !tree::get(&self.documents.legacy, path).is_null()
    }

    /// The names and bodies of the documents of a kind.
    fn all(&mut self, kind: &str) -> Vec<(String, Json)> {
        let documents = self.documents.others.extract_if(.., |document| document["kind"] == kind);
        let split = |mut document| {
            let [.., name] = ["apiVersion", "kind", "name"].map(|key| tree::take(&mut document, key));
            (text(&name).to_owned(), document)
        };
        documents.map(split).collect()
    }

    fn document(&mut self, kind: &str) -> Option<Json> {
        self.all(kind).pop().map(|(_, body)| body)
    }

    /// A document wins over the legacy fields, and either over the defaults.
    fn either(&mut self, kind: &str, legacy: Json, defaults: Json) {
        let mut body = self.document(kind).unwrap_or(legacy);
        tree::fill(&mut body, defaults);
        self.set(kind, &body);
    }

    /// Something that is on if its document is there.
    fn switch(&mut self, kind: &str, legacy: Option<Json>) {
        let body = self.document(kind).or(legacy);
        self.set(kind, &json!({"enabled": body.is_some()}));
        self.set(kind, &body.unwrap_or_default());
    }

    /// A document wins over the legacy item of the same name.
    fn by_name(&mut self, kind: &str, legacy: impl IntoIterator<Item = (String, Json)>) {
        let bodies: BTreeMap<_, _> = legacy.into_iter().chain(self.all(kind)).collect();
        bodies.iter().for_each(|(name, body)| self.set_document(kind, name, body));
    }

    fn set_document(&mut self, kind: &str, name: &str, body: &Json) {
        let path = if name.is_empty() { kind.to_owned() } else { Path::Root(kind).named(name).to_string() };
        self.set(&path, body);
        self.settings.insert(path, json!({}));
    }

    fn set(&mut self, path: &str, value: &Json) {
        if value.is_object() {
            entries(value).for_each(|(key, value)| self.set(&Path::Root(path).key(key).to_string(), value));
        } else if !value.is_null() && *value != json!([]) {
            self.settings.insert(path.to_owned(), value.clone());
        }
    }

    fn finish(mut self) -> Settings {
        let Documents { legacy, others } = std::mem::take(&mut self.documents);
        self.set("", &legacy);
        for mut document in others {
            let [_, kind, name] = ["apiVersion", "kind", "name"].map(|key| tree::take(&mut document, key));
            self.set_document(text(&kind), text(&name), &document);
        }
        Settings(self.settings)
    }
}

/// What a base64 value encodes; itself if that is no text.
fn decoded(value: &Json) -> Json {
    from_base64(value).map_or_else(|| value.clone(), Json::from)
}

fn decoded_pair(pair: &Json) -> Json {
    json!({"cert": decoded(&pair["crt"]), "key": decoded(&pair["key"])})
}
