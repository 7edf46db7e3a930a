#[path = "../../examples/schema_check/gaps.rs"]
mod gaps;

use std::{env, fs};

use serde_json::json;

use crate::support::in_crate;

#[test]
fn the_table_has_every_field_of_the_published_schema() {
    let file = in_crate("../../../shared/corpus/talos/config.schema.json");
    let Ok(text) = fs::read_to_string(&file) else {
        assert_ne!(env::var("CI").as_deref(), Ok("true"), "{} is missing", file.display());
        return eprintln!("skipped: {} is missing", file.display());
    };
    let gaps = gaps::find(&serde_json::from_str(&text).unwrap());
    assert_eq!(gaps.missing, [""; 0]);
    assert!(gaps.fields > 600, "only {} fields were found in the schema", gaps.fields);
}

#[test]
fn a_new_kind_field_and_value_are_each_listed() {
    let version = json!({"enum": ["v1alpha1"]});
    let mirror = json!({"properties": {"endpoints": {}, "future": {"properties": {"below": {}}}}});
    let registries = json!({"properties": {"mirrors": {"patternProperties": {".*": mirror}}}});
    let schema = json!({
        "oneOf": [
            {"properties": {"machine": {"properties": {"registries": registries}}}},
            {"properties": {"apiVersion": version, "kind": {"enum": ["FutureConfig"]}}},
            {"$ref": "#/$defs/bond"},
        ],
        "$defs": {"bond": {"properties": {
            "apiVersion": version, "kind": {"enum": ["BondConfig"]}, "name": {},
            "lacpRate": {"enum": ["slow", "faster"]},
            "routes": {"items": {"properties": {"metric": {}, "scope": {}}}},
        }}},
    });
    let expected = [
        "field Config.machine.registries.mirrors.*.future",
        "kind FutureConfig",
        "value \"faster\" of BondConfig.lacpRate",
        "field BondConfig.routes[].scope",
    ];
    assert_eq!(gaps::find(&schema).missing, expected);
}
