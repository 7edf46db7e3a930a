//! Whether objects that were stored under one CustomResourceDefinition stay whole and valid under another.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::few;

/// What a definition promises of one field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Field {
    r#type: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    required: bool,
    /// Whether it keeps fields that the schema does not name.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    open: bool,
    /// Any value of the type will do if there are none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    values: Vec<Value>,
}

/// By path, such as `talosmachines.ichor.dev/v1alpha1 .spec.disks[].role`.
pub type Fields = BTreeMap<String, Field>;

/// Every field of each version that a definition serves.
pub fn fields(definition: &Value) -> Fields {
    let (mut fields, name) = (Fields::new(), definition["metadata"]["name"].as_str().unwrap_or_default());
    for version in definition["spec"]["versions"].as_array().into_iter().flatten().filter(|it| it["served"] == true) {
        let root = format!("{name}/{} ", version["name"].as_str().unwrap_or_default());
        collect(root, &version["schema"]["openAPIV3Schema"], false, &mut fields);
    }
    fields
}

fn collect(path: String, schema: &Value, required: bool, fields: &mut Fields) {
    for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
        let is_listed = schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name));
        collect(format!("{path}.{name}"), inner, is_listed && inner.get("default").is_none(), fields);
    }
    for (key, step) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[key].is_object() {
            collect(format!("{path}{step}"), &schema[key], false, fields);
        }
    }
    let field = Field {
        r#type: schema["type"].as_str().unwrap_or("any").to_owned(),
        required,
        open: schema["x-kubernetes-preserve-unknown-fields"] == true,
        values: schema["enum"].as_array().cloned().unwrap_or_default(),
    };
    fields.insert(path, field);
}

fn parent(path: &str) -> Option<&str> {
    let fields_from = path.find(' ')?;
    path.strip_suffix("[]").or_else(|| path.get(..path.rfind('.').filter(|&at| at > fields_from)?))
}

/// Each promise of `old` that `new` breaks, in words.
pub fn breaks(old: &Fields, new: &Fields) -> Vec<String> {
    let changed = old.iter().filter_map(|(path, was)| {
        let Some(is) = new.get(path) else {
            let is_topmost = parent(path).is_none_or(|parent| new.contains_key(parent));
            return is_topmost.then(|| format!("drops {}", path.trim_end()));
        };
        let lost = was.values.iter().find(|value| !is.values.contains(value));
        if is.r#type != was.r#type {
            Some(format!("retypes {path} from {} to {}", was.r#type, is.r#type))
        } else if was.open && !is.open {
            Some(format!("drops the unnamed fields of {path}"))
        } else if !is.values.is_empty() && (was.values.is_empty() || lost.is_some()) {
            Some(format!("no longer allows {} at {path}", lost.map_or("any value".into(), Value::to_string)))
        } else {
            None
        }
    });
    let demanded = new.iter().filter(|(path, is)| {
        is.required
            && !old.get(*path).is_some_and(|was| was.required)
            && parent(path).is_some_and(|it| old.contains_key(it))
    });
    changed.chain(demanded.map(|(path, _)| format!("requires {path}"))).collect()
}

/// Refuses to replace a `stored` definition with one that breaks any.
pub fn check(stored: &Value, wanted: &Value) -> Result<(), String> {
    let breaks = breaks(&fields(stored), &fields(wanted));
    if breaks.is_empty() { Ok(()) } else { Err(format!("the new definition {}", few(&breaks))) }
}
