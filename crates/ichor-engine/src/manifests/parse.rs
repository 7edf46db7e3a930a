//! From a file's text to typed objects, refusing what the API server would.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ichor_plan::SecretData;
use kube::Resource;
use kube::api::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::Value;
use talos_config::Position;

use super::{Key, ManifestError, Place, locate};
use crate::input::Text;

/// Meant for those who call the parser, not for its users.
const PARSER_ADVICE: &str = ", set DuplicateKeyPolicy in Options if acceptable";

/// YAML 1.1, as kubectl reads it. Errors quote no source line, which could hold a secret.
pub(super) fn options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        with_snippet: false,
        legacy_octal_numbers: true,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 200_000 },
        budget: serde_saphyr::budget! { max_documents: 50_000, max_nodes: 2_000_000, max_events: 4_000_000 },
    }
}

pub(super) fn position(location: serde_saphyr::Location) -> Option<Position> {
    Some(Position { line: location.line().try_into().ok()?, column: location.column().try_into().ok()? })
}

pub(super) fn documents(file: &Arc<Text>) -> Result<Vec<Value>, ManifestError> {
    serde_saphyr::from_multiple_with_options(&file.text, options()).map_err(|error| ManifestError::Content {
        message: format!("invalid YAML: {}", error.without_snippet()).replace(PARSER_ADVICE, ""),
        place: Place { file: file.clone(), position: error.location().and_then(position) },
    })
}

/// The documents of a text, as kubectl reads them.
pub(crate) fn read_all(text: &str) -> Option<Vec<Value>> {
    serde_saphyr::from_multiple_with_options(text, options()).ok()
}

/// One document, while it is being read.
pub(super) struct Object<'a> {
    pub(super) key: Key,
    pub(super) kind: &'a str,
    pub(super) file: &'a Arc<Text>,
}

impl Object<'_> {
    pub(super) fn refuse(&self, path: &str, problem: &str) -> ManifestError {
        let (kind, (_, name)) = (self.kind, &self.key);
        let place = Place { file: self.file.clone(), position: locate::in_object(&self.file.text, kind, name, path) };
        ManifestError::Content { message: format!("{kind}/{name}: {path}: {problem}"), place }
    }

    pub(super) fn typed<K: Resource<DynamicType = ()> + DeserializeOwned>(
        &self,
        mut document: Value,
    ) -> Result<K, ManifestError> {
        if document["apiVersion"] != *K::api_version(&()) {
            return Err(self.refuse("apiVersion", &format!("expected {}", K::api_version(&()))));
        }
        if !is_object_name(&self.key.1) {
            return Err(self.refuse("metadata.name", "expected text of lower-case letters, digits, `-` and `.`"));
        }
        // Progress is never taken from a manifest, and the API server would not take it either.
        if let Value::Object(fields) = &mut document {
            fields.retain(|key, _| !["apiVersion", "kind", "status"].contains(&key.as_str()));
        }
        drop_nulls(&mut document);

        let mut unknown = Vec::new();
        let mut note = |path: serde_ignored::Path| unknown.push(path.to_string().replace(".?", ""));
        let read = serde_path_to_error::deserialize::<_, K>(serde_ignored::Deserializer::new(document, &mut note));
        // A misspelt field is also the likeliest cause of a missing one.
        if let Some(path) = unknown.first() {
            return Err(self.refuse(path, "unknown field; check its spelling and indentation"));
        }
        let mut object = read.map_err(|error| {
            let problem = error.inner().to_string();
            let needs_quotes =
                problem.ends_with("expected a string") && !problem.contains("map") && !problem.contains("sequence");
            // What comes before this quotes the value, which may be a whole patch.
            let problem =
                problem.rsplit_once(", expected ").map_or(problem.clone(), |(_, it)| format!("expected {it}"));
            self.refuse(&error.path().to_string(), &if needs_quotes { format!("{problem}; quote it") } else { problem })
        })?;
        // The rest of the metadata is the API server's, and is there if the file came from `kubectl get`.
        let ObjectMeta { name, labels, annotations, .. } = std::mem::take(object.meta_mut());
        *object.meta_mut() =
            ObjectMeta { name, namespace: Some(self.key.0.clone()), labels, annotations, ..ObjectMeta::default() };
        Ok(object)
    }

    /// Read by hand, since serde's errors quote values.
    pub(super) fn secret(&self, document: &Value) -> Result<SecretData, ManifestError> {
        let mut data = SecretData::new();
        for field in ["data", "stringData"] {
            for (key, value) in document[field].as_object().into_iter().flatten() {
                let refuse = |problem| self.refuse(&format!("{field}[{key:?}]"), problem);
                let text = value.as_str().ok_or_else(|| refuse("expected text; quote it"))?;
                let bytes = match field {
                    "data" => {
                        BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| refuse("expected base64"))?
                    }
                    _ => text.into(),
                };
                data.insert(key.clone(), bytes);
            }
        }
        Ok(data)
    }
}

/// As kubectl does. Lists are not entered, so those in a patch's documents stay, and are refused.
fn drop_nulls(value: &mut Value) {
    let Value::Object(fields) = value else { return };
    fields.retain(|_, field| !field.is_null());
    fields.values_mut().for_each(drop_nulls);
}

/// Such a name is also safe as a file's.
fn is_object_name(name: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || "-.".contains(letter);
    (1..=253).contains(&name.len()) && name.chars().all(is_allowed) && name.trim_matches(['-', '.']) == name
}
