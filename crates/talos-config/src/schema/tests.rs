//! Checks of the table itself, which is private.

use std::collections::BTreeSet;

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
