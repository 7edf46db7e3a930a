//! YAML as it was written: keys in order, scalars as spelled, everything with its position.
//!
//! A general value tree will not do, because Talos reads `1.10` as text or as a number depending on the field.

mod read;
mod scalar;
mod write;

use std::sync::Arc;

pub(crate) use read::read;
pub(crate) use scalar::{Resolved, old_boolean, resolve};
use serde_json::Value as Json;
pub(crate) use write::write;

use crate::{Error, Source, error::Reason, path::Path, source::Origin};

pub(crate) const MAX_BYTES: usize = 4 << 20;
pub(crate) const MAX_DEPTH: usize = 64;

/// What a node counts for against [`MAX_BYTES`] when it is copied, beside its text.
const NODE_WEIGHT: usize = 16;

#[derive(Clone)]
pub(crate) struct Yaml {
    pub(crate) shape: Shape,
    pub(crate) origin: Origin,
}

#[derive(Clone)]
pub(crate) enum Shape {
    /// An unquoted scalar, whose type depends on who reads it.
    Plain(Arc<str>),
    /// A scalar that can only be text.
    Text(Arc<str>),
    List(Arc<Vec<Yaml>>),
    Map(Arc<Vec<Entry>>),
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) key: Arc<str>,
    pub(crate) key_origin: Origin,
    pub(crate) value: Yaml,
}

impl Entry {
    pub(crate) fn new(key: impl Into<Arc<str>>, value: Yaml) -> Self {
        Self { key: key.into(), key_origin: value.origin.clone(), value }
    }
}

impl Yaml {
    pub(crate) fn new(shape: Shape, origin: &Origin) -> Self {
        Self { shape, origin: origin.clone() }
    }

    pub(crate) fn map(entries: Vec<Entry>, origin: &Origin) -> Self {
        Self::new(Shape::Map(entries.into()), origin)
    }

    pub(crate) fn list(items: Vec<Self>, origin: &Origin) -> Self {
        Self::new(Shape::List(items.into()), origin)
    }

    /// The entries of a map; none for anything else.
    pub(crate) fn entries(&self) -> &[Entry] {
        match &self.shape {
            Shape::Map(entries) => entries,
            _ => &[],
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|entry| &*entry.key == key).map(|entry| &entry.value)
    }

    /// A scalar as it was spelled.
    pub(crate) fn spelling(&self) -> Option<&Arc<str>> {
        match &self.shape {
            Shape::Plain(text) | Shape::Text(text) => Some(text),
            _ => None,
        }
    }

    /// A scalar as a reader without a schema sees it.
    pub(crate) fn resolved(&self) -> Option<Resolved> {
        match &self.shape {
            Shape::Plain(text) => Some(resolve(text)),
            Shape::Text(_) => Some(Resolved::Text),
            _ => None,
        }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(&self.shape, Shape::Plain(text) if scalar::is_null(text))
    }

    /// The size and the depth of the tree with its aliases written out.
    pub(crate) fn extent(&self) -> Extent {
        let mut extent = Extent { weight: NODE_WEIGHT, depth: 1 };
        let mut include = |key: &str, child: &Self| {
            let child = child.extent();
            extent.weight += key.len() + child.weight;
            extent.depth = extent.depth.max(child.depth + 1);
        };
        match &self.shape {
            Shape::Plain(text) | Shape::Text(text) => return Extent { weight: NODE_WEIGHT + text.len(), depth: 0 },
            Shape::List(items) => items.iter().for_each(|item| include("", item)),
            Shape::Map(entries) => entries.iter().for_each(|entry| include(&entry.key, &entry.value)),
        }
        extent
    }

    pub(crate) fn from_json(json: &Json, origin: &Origin) -> Result<Self, Error> {
        Self::from_nested_json(json, origin, 0)
    }

    fn from_nested_json(json: &Json, origin: &Origin, depth: usize) -> Result<Self, Error> {
        let child = |json| Self::from_nested_json(json, origin, depth + 1);
        Ok(match json {
            Json::Array(_) | Json::Object(_) if depth == MAX_DEPTH => {
                return Err(Error::new(Path::TOP, Reason::TooDeep, origin));
            }
            Json::Array(items) => Self::list(items.iter().map(child).collect::<Result<_, _>>()?, origin),
            Json::Object(entries) => {
                let entries = entries.iter().map(|(key, value)| Ok(Entry::new(key.as_str(), child(value)?)));
                Self::map(entries.collect::<Result<_, Error>>()?, origin)
            }
            Json::String(text) => Self::new(Shape::Text(text.as_str().into()), origin),
            other => Self::new(Shape::Plain(other.to_string().into()), origin),
        })
    }

    pub(crate) fn to_json(&self) -> Json {
        match &self.shape {
            Shape::List(items) => items.iter().map(Self::to_json).collect(),
            Shape::Map(entries) => entries.iter().map(|entry| (entry.key.to_string(), entry.value.to_json())).collect(),
            Shape::Text(text) => Json::from(&**text),
            Shape::Plain(text) => match resolve(text) {
                Resolved::Null => Json::Null,
                Resolved::Bool(value) => value.into(),
                Resolved::Int(value) => serde_json::Number::from_i128(value).map_or(Json::Null, Json::Number),
                Resolved::Float(value) if value.is_finite() => value.into(),
                Resolved::Float(_) | Resolved::Text => Json::from(&**text),
            },
        }
    }
}

/// A value in the layout of Go's YAML library, in which Talos's tools write and hash. Past 64 levels it gives no text.
pub fn write_yaml(document: &Json) -> String {
    write(Yaml::from_json(document, &Source::secret("").into()))
}

#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub(crate) weight: usize,
    pub(crate) depth: usize,
}
