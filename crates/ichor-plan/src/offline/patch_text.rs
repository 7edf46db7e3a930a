//! A patch as text for a person to edit.

use ichor_api::patch::PatchSpec;
use serde_json::Value;
use talos_config::{Patch, Source, write_yaml};

/// Why a patch's text is not shown.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Withheld {
    /// It is in the Secret of this name.
    #[error("its text is in Secret {0}")]
    InSecret(String),
    /// It sets a value that would be masked in a config.
    #[error("it sets a secret value, such as a key, a password or a file's content")]
    HoldsSecrets,
    /// There is no telling what it sets.
    #[error("it cannot be read, so there is no telling whether it holds a secret")]
    Unreadable,
}

/// The patch as talosctl would take it, unless that may show a secret.
pub fn patch_text(spec: &PatchSpec) -> Result<String, Withheld> {
    if let Some(from) = &spec.patch_from {
        return Err(Withheld::InSecret(from.secret_key_ref.name.clone()));
    }
    let documents = || spec.documents.iter().flatten().map(document_text).collect::<Vec<_>>().join("---\n");
    let text = spec.patch.clone().unwrap_or_else(documents);
    match Patch::parse_lenient(&text, Source::new("patch")) {
        Ok(patch) if patch.holds_secrets() => Err(Withheld::HoldsSecrets),
        Ok(_) => Ok(text),
        Err(_) => Err(Withheld::Unreadable),
    }
}

/// The API server sorts keys, and only `documents` has a kind for the legacy document.
fn document_text(document: &Value) -> String {
    let mut fields = document.as_object().cloned().unwrap_or_default();
    if fields.get("kind").is_some_and(|kind| kind == "Config") {
        fields.retain(|key, _| key != "kind" && key != "apiVersion");
    }
    for key in ["name", "kind", "apiVersion"] {
        if let Some(value) = fields.shift_remove(key) {
            fields.shift_insert(0, key.into(), value);
        }
    }
    write_yaml(&fields.into())
}
