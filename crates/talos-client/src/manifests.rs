//! The Kubernetes objects that a control plane renders from its config.

use prost_types::Struct;
use prost_types::value::Kind;
use serde_json::Value;

use crate::Node;
use crate::error::Error;
use crate::resources::MANIFESTS;

/// Up to here, a float holds every whole number.
const EXACT: f64 = (1_u64 << 53) as f64;

impl Node {
    /// Every object of this control plane's bootstrap manifests, **Secrets included**, in the order of their ids.
    /// The node creates those that are missing and never updates one. A worker has none.
    pub async fn manifests(&self) -> Result<Vec<Value>, Error> {
        let manifests = self.connection.read("reading the manifests of", MANIFESTS.list(&self.connection)).await?;
        let items = manifests.into_iter().flat_map(|(_, manifest)| manifest.items);
        Ok(items.filter_map(|item| item.object).map(object).collect())
    }
}

fn object(object: Struct) -> Value {
    object.fields.into_iter().map(|(key, field)| (key, value(field))).collect()
}

fn value(field: prost_types::Value) -> Value {
    match field.kind {
        None | Some(Kind::NullValue(_)) => Value::Null,
        // Protobuf has only floats here, and Kubernetes refuses `2.0` for an integer.
        Some(Kind::NumberValue(number)) if number.fract() == 0.0 && number.abs() <= EXACT => (number as i64).into(),
        Some(Kind::NumberValue(number)) => number.into(),
        Some(Kind::StringValue(text)) => text.into(),
        Some(Kind::BoolValue(flag)) => flag.into(),
        Some(Kind::StructValue(fields)) => object(fields),
        Some(Kind::ListValue(list)) => list.values.into_iter().map(value).collect(),
    }
}
