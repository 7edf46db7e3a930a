//! Checks of the table itself, which is private.

use std::{collections::BTreeSet, env, fs};

use serde_json::{Value as Json, json};

use super::{API_VERSION, Field, Kind, LEGACY, Merge, Type, kinds};
use crate::{Config, diff, format::Format};

fn every_kind() -> impl Iterator<Item = &'static Kind> {
    kinds().chain([&LEGACY])
}

/// Calls back with each field, its path, and whether it is inside a list that is compared whole.
fn walk(ty: Type, path: &str, in_list: bool, visit: &mut impl FnMut(&str, &Field, bool)) {
    match ty {
        Type::List(inner) => walk(*inner, path, true, visit),
        Type::Map(inner) => walk(*inner, path, in_list, visit),
        _ => {
            for field in ty.fields() {
                let path = format!("{path}.{}", field.name);
                visit(&path, field, in_list);
                walk(field.ty, &path, in_list, visit);
            }
        }
    }
}

fn sample(ty: Type) -> Json {
    match ty {
        Type::Bool => json!(true),
        Type::Int(..) | Type::Formatted(Format::FileMode | Format::PortRange) => json!(7),
        Type::Text | Type::Argument | Type::Any | Type::Unknown | Type::Formatted(Format::Manifest) => json!("text"),
        Type::Choice(choices) => json!(choices.last()),
        Type::Formatted(Format::Address) => json!("192.0.2.1"),
        Type::Formatted(Format::AddressAndPort) => json!("192.0.2.1:7"),
        Type::Formatted(Format::Base64) => json!("dGV4dA=="),
        Type::Formatted(Format::Duration) => json!("7s"),
        Type::Formatted(Format::HexBytes) => json!("02:07"),
        Type::Formatted(Format::Prefix) => json!("192.0.2.0/24"),
        Type::Formatted(Format::RoutingTable) => json!("main"),
        Type::Formatted(Format::Url) => json!("https://example.com"),
        Type::Formatted(_) => json!("7.0 GB"),
        Type::List(item) => json!([sample(*item)]),
        Type::Map(value) => json!({"key": sample(*value)}),
        Type::Struct(fields) => fields.iter().map(|field| (field.name, sample(field.ty))).collect(),
    }
}

#[test]
fn there_are_89_kinds_and_no_name_is_used_twice() {
    assert_eq!(kinds().map(|kind| kind.name).collect::<BTreeSet<_>>().len(), 89);
    let mut paths = BTreeSet::new();
    for kind in every_kind() {
        walk(kind.body, kind.name, false, &mut |path, _, _| assert!(paths.insert(path.to_owned()), "{path}"));
    }
}

#[test]
fn nothing_inside_a_list_has_an_attribute_that_a_whole_list_would_lose() {
    for kind in every_kind() {
        walk(kind.body, kind.name, false, &mut |path, field, in_list| {
            assert!(!in_list || (field.impact.is_none() && !field.bundle && !field.immediate), "{path}");
            if let Merge::ByKey(keys) | Merge::ReplaceByKey(keys) = field.merge {
                assert!(keys.iter().all(|key| field.ty.item().field(key).is_some()), "{path}");
            }
        });
    }
}

#[test]
fn every_field_survives_reading_and_writing() {
    for kind in every_kind() {
        let mut document = sample(kind.body);
        if kind.name != LEGACY.name {
            (document["apiVersion"], document["kind"]) = (json!(API_VERSION), json!(kind.name));
        }
        if kind.named {
            document["name"] = json!("one");
        }
        let config = Config::parse(&document.to_string()).unwrap();
        assert_eq!(config.documents(), [document]);
        assert_eq!(diff(&config, &Config::parse(&config.to_yaml()).unwrap()), []);
    }
}

#[test]
fn the_table_has_every_field_of_the_published_schema() {
    fn published(schema: &Json, node: &Json, path: &str, paths: &mut Vec<String>) {
        if let Some(reference) = node["$ref"].as_str() {
            return published(schema, schema.pointer(&reference[1..]).unwrap(), path, paths);
        }
        for (name, field) in node["properties"].as_object().into_iter().flatten() {
            paths.push(format!("{path}.{name}"));
            published(schema, field, &format!("{path}.{name}"), paths);
        }
        for inner in [node.get("items"), node["patternProperties"].get(".*")].into_iter().flatten() {
            published(schema, inner, path, paths);
        }
    }

    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/corpus/talos/config.schema.json");
    let Ok(text) = fs::read_to_string(file) else {
        assert_ne!(env::var("CI").as_deref(), Ok("true"), "{file} is missing");
        return eprintln!("skipped: {file} is missing");
    };
    let schema: Json = serde_json::from_str(&text).unwrap();
    let mut missing = Vec::new();
    for reference in schema["oneOf"].as_array().unwrap() {
        let document = schema.pointer(&reference["$ref"].as_str().unwrap()[1..]).unwrap();
        let kind = document["properties"]["kind"]["enum"][0].as_str().unwrap_or(LEGACY.name);
        // The schema leaves the suffix off two kinds, which Talos accepts only with it.
        let suffix = if matches!(kind, "KubeSpanEndpoints" | "UnattendedInstall") { "Config" } else { "" };
        published(&schema, document, &format!("{kind}{suffix}"), &mut missing);
    }
    assert!(missing.len() > 800, "only {} fields were found in the schema", missing.len());
    for kind in every_kind() {
        let header = [("apiVersion", true), ("kind", true), ("name", kind.named)];
        missing.retain(|path| !header.iter().any(|(key, has)| *has && *path == format!("{}.{key}", kind.name)));
        walk(kind.body, kind.name, false, &mut |known, _, _| missing.retain(|path| path != known));
    }
    assert_eq!(missing, [""; 0]);
}
