//! The documents of a strategic patch as JSON that means the same, directives included.

use std::fmt;

use serde_json::Value as Json;

use super::{
    MigrateError,
    tree::{entries, identity},
};
use crate::{
    Error, Patch, Source,
    decode::{DIRECTIVE, Decoder},
    document::DocumentId,
    format::Format,
    schema::{LEGACY, Type},
    source::Origin,
    yaml::{self, Resolved, Shape, Yaml, old_boolean},
};

/// A strategic patch in a form that can be rewritten. It may hold secrets.
#[derive(Clone, Default, PartialEq)]
pub struct PatchDocuments(pub(super) Vec<Json>);

impl PatchDocuments {
    /// Reads what [`Patch::parse`] reads, except for RFC 6902.
    pub fn parse(text: &str, source: &Source) -> Result<Self, MigrateError> {
        Patch::parse(text, source.clone())?;
        let documents = yaml::read(text, source)?;
        if matches!(documents.as_slice(), [Yaml { shape: Shape::List(_), .. }]) {
            return Err(MigrateError::Operations);
        }
        let read = |document| Ok(typed(DocumentId::split(document, Decoder::Patch)?.0.place().ty, document));
        Ok(Self(documents.iter().map(read).collect::<Result<_, Error>>()?))
    }

    /// Reads what [`Patch::from_documents`] reads.
    pub fn from_documents(documents: &[Json], source: &Source) -> Result<Self, MigrateError> {
        Patch::from_documents(documents, source.clone())?;
        let origin = Origin::from(source.clone());
        let read = |document: &Json| {
            Ok(if is_legacy(document) {
                typed(LEGACY.body, &Yaml::from_json(document, &origin)?)
            } else {
                document.clone()
            })
        };
        Ok(Self(documents.iter().map(read).collect::<Result<_, Error>>()?))
    }

    /// The documents, to embed in an object.
    pub fn documents(&self) -> &[Json] {
        &self.0
    }

    /// The text of the patch.
    pub fn to_yaml(&self) -> Result<String, Error> {
        let origin = Origin::from(Source::new("migrated"));
        let documents = self.0.iter().map(|document| Yaml::from_json(document, &origin));
        Ok(yaml::write(documents.collect::<Result<Vec<_>, _>>()?))
    }

    /// What this patch says beyond another that is applied before it.
    pub fn beyond(&self, other: &Self) -> Self {
        let extra = |document: &Json| {
            let Some(twin) = other.0.iter().find(|twin| identity(twin) == identity(document)) else {
                return document.clone();
            };
            let is_new = |(key, value): &(&String, &Json)| {
                matches!(key.as_str(), "apiVersion" | "kind" | "name") || twin[key.as_str()] != **value
            };
            entries(document).filter(is_new).map(|(key, value)| (key.clone(), value.clone())).collect()
        };
        Self(self.0.iter().filter(|document| !other.0.contains(document)).map(extra).collect())
    }
}

impl fmt::Debug for PatchDocuments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PatchDocuments").finish_non_exhaustive()
    }
}

pub(super) fn is_legacy(document: &Json) -> bool {
    document["kind"].as_str().is_none_or(|kind| kind == LEGACY.name)
}

/// Reads each scalar as its field does, so that `1.10` in a text field survives. Fields that say nothing are left out.
fn typed(ty: Type, yaml: &Yaml) -> Json {
    match (&yaml.shape, ty) {
        (_, Type::Any) => yaml.to_json(),
        (Shape::Map(entries), _) => {
            let is_blank = |key: &str, value: &Yaml| {
                let is_empty = value.spelling().is_some_and(|text| text.is_empty());
                ty.field(key).is_some_and(|field| value.is_null() || (is_empty && !field.optional))
            };
            let said = entries.iter().filter(|entry| !is_blank(&entry.key, &entry.value));
            let ty_of = |key: &str| if key == DIRECTIVE { Type::Text } else { ty.child(key) };
            said.map(|entry| (entry.key.to_string(), typed(ty_of(&entry.key), &entry.value))).collect()
        }
        (Shape::List(items), _) => items.iter().filter(|it| !it.is_null()).map(|it| typed(ty.item(), it)).collect(),
        (_, Type::Text | Type::Argument) if yaml.is_null() => "".into(),
        (_, Type::Int(..) | Type::Formatted(Format::FileMode)) => yaml.to_json(),
        _ if yaml.is_null() => Json::Null,
        (Shape::Plain(text) | Shape::Text(text), Type::Bool) => match yaml.resolved() {
            Some(Resolved::Bool(on)) => on.into(),
            _ => old_boolean(text).into(),
        },
        (Shape::Plain(text) | Shape::Text(text), _) => Json::from(&**text),
    }
}
