//! Documents as JSON, reached by dotted paths of field names.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value as Json, json};

use crate::{Config, Contract, decode::DIRECTIVE, encode::encode, schema::API_VERSION, schema::Type};

/// The legacy document and the others, holding only the fields that are set.
#[derive(Clone, Default)]
pub(super) struct Documents {
    pub(super) legacy: Json,
    pub(super) others: Vec<Json>,
}

impl Documents {
    pub(super) fn of(config: &Config) -> Self {
        let mut documents = Self::default();
        for (id, body) in config.documents.iter() {
            let body = encode(Type::Any, body).to_json();
            if id.is_legacy() {
                documents.legacy = body;
            } else {
                let mut other = document(id.kind(), id.name.as_deref(), body);
                other["apiVersion"] = id.api_version().into();
                documents.others.push(other);
            }
        }
        documents
    }
}

pub(super) fn document(kind: &str, name: Option<&str>, body: Json) -> Json {
    let mut document = json!({"apiVersion": API_VERSION, "kind": kind, "name": name});
    fill(&mut document, body);
    if let Json::Object(entries) = &mut document {
        entries.retain(|_, value| !value.is_null());
    }
    document
}

/// The body that removes a document, or the value that removes a field.
pub(super) fn deletion() -> Json {
    json!({DIRECTIVE: "delete"})
}

/// Whether the value is, or is a list that holds, a `$patch` directive.
pub(super) fn is_directive(value: &Json) -> bool {
    value.get(DIRECTIVE).is_some() || items(value).iter().any(is_directive)
}

pub(super) fn identity(document: &Json) -> (&Json, &Json) {
    (&document["kind"], &document["name"])
}

/// Null if there is nothing at the path.
pub(super) fn get<'a>(tree: &'a Json, path: &str) -> &'a Json {
    path.split('.').fold(tree, |tree, key| &tree[key])
}

/// Removes a value, and every map that held nothing else. Null if there is nothing at the path.
pub(super) fn take(tree: &mut Json, path: &str) -> Json {
    let Json::Object(entries) = tree else { return Json::Null };
    let Some((key, rest)) = path.split_once('.') else { return entries.shift_remove(path).unwrap_or_default() };
    let Some(child) = entries.get_mut(key) else { return Json::Null };
    let taken = take(child, rest);
    if !taken.is_null() && *child == json!({}) {
        entries.shift_remove(key);
    }
    taken
}

/// Sets a value unless it is null, or there is one already.
pub(super) fn put(tree: &mut Json, path: &str, value: Json) {
    if !value.is_null() {
        fill(tree, path.rsplit('.').fold(value, |value, key| json!({key: value})));
    }
}

/// Adds what the tree lacks.
pub(super) fn fill(tree: &mut Json, more: Json) {
    match (tree, more) {
        (Json::Object(entries), Json::Object(more)) => {
            more.into_iter().for_each(|(key, value)| fill(entries.entry(key).or_insert(Json::Null), value));
        }
        (tree @ Json::Null, more) => *tree = more,
        _ => {}
    }
}

pub(super) fn or(value: Json, default: impl Into<Json>) -> Json {
    if value.is_null() { default.into() } else { value }
}

pub(super) fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn entries(map: &Json) -> impl Iterator<Item = (&String, &Json)> {
    map.as_object().into_iter().flatten()
}

pub(super) fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}

/// The text that a base64 value encodes, if it is text.
pub(super) fn from_base64(value: &Json) -> Option<String> {
    let encoded: String = value.as_str()?.split_whitespace().collect();
    String::from_utf8(STANDARD.decode(encoded).ok()?).ok()
}

pub(super) const fn contract(minor: u32) -> Contract {
    Contract::new(1, minor)
}

/// The operator and the bytes of a condition such as `>= 1TB`.
pub(super) fn size_comparison(condition: &str) -> Option<(&'static str, u64)> {
    let operator = [">=", "<=", "==", ">", "<"].into_iter().find(|operator| condition.trim().starts_with(operator));
    let size = condition.trim().trim_start_matches(operator.unwrap_or("=="));
    Some((operator.unwrap_or("=="), crate::format::byte_count(size.trim())?))
}
