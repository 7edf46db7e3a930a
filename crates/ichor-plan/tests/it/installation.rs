use ichor_api::condition::ConditionType;
use ichor_plan::installation::schema::check;
use serde_json::{Value, json};

use crate::world::{NOTHING, World, assert_state};

/// As if an older Ichor had rendered the same objects without this.
fn rendered_anew(patch: &str) -> World {
    let mut world = World::running("v1.12", &["cp1", "w1"]);
    world.edit(json!({"upgradeStrategy": {"start": "automatic"}, "driftPolicy": "correct"}));
    for name in ["cp1", "w1"] {
        world.machine(name).status.as_mut().unwrap().applied.as_mut().unwrap().rendered_by = "v0.0.1".into();
    }
    world.patch("new-default", json!({"layer": "role", "target": {"role": "controlplane"}, "patch": patch}));
    world.run(60);
    assert_eq!((&world.log, &world.fleet.log), (&vec![], &vec![]));
    assert!(!world.status("cp1").conditions.is_true(ConditionType::Drifted));
    world
}

#[test]
fn what_a_new_ichor_renders_differently_is_planned_and_waits_for_approval() {
    let mut world = rendered_anew("machine: {sysctls: {new: '1'}}");
    assert_state(world.state("cp1"), "ApprovalRequired", &[ichor_plan::VERSION]);
    assert_eq!(world.status("cp1").pending.unwrap().paths, ["machine.sysctls.new"]);
    world.approve("cp1");
    world.run(60);
    world.sysctl("later", "1");
    world.run(100);
    assert_eq!(world.log, ["apply cp1", "apply w1", "apply cp1"]);
}

#[test]
fn a_new_ichor_reboots_nothing_by_itself() {
    let mut world = rendered_anew("cluster: {etcd: {extraArgs: {heartbeat-interval: '200'}}}");
    assert_state(world.operation_state(), "ApprovalRequired", &[ichor_plan::VERSION]);
    assert_eq!(world.fleet.did("reboot"), NOTHING);
    world.complete();
    assert_eq!(world.fleet.did("reboot"), ["cp1"]);
}

/// Statuses hold this hash, so a release that changed it would report every machine as drifted.
#[test]
fn the_hash_of_a_config_stays_the_same() {
    let text = "version: v1alpha1\nmachine: {type: worker, sysctls: {a: '1'}}\n---\napiVersion: v1alpha1\nkind: HostnameConfig\nhostname: w\n";
    let mut world = World::running("v1.12", &["cp1"]);
    let live = world.live("cp1");
    (live.active, live.persistent) = (ichor_plan::LiveConfig::parse(text).unwrap(), None);
    assert_eq!(live.config_state(), "bea33ad8d81db5298c7c2e3941caad0d852dddb2201c64f73d42c675dd6d647d");
}

fn definition(spec: Value) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    json!({"metadata": {"name": "things.example.com"}, "spec": {"versions": [{"name": "v1", "served": true, "schema": schema}]}})
}

#[test]
fn a_definition_may_gain_but_not_lose() {
    let item = json!({"type": "object", "properties": {"mode": {"type": "string", "enum": ["a", "b"]}}});
    let free = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let old = json!({"type": "object", "properties": {"list": {"type": "array", "items": item}, "free": free}});
    let verdict = |pointer: &str, key: &str, value: Value| {
        let mut new = old.clone();
        let fields = new.pointer_mut(pointer).unwrap().as_object_mut().unwrap();
        drop(if value.is_null() { fields.remove(key) } else { fields.insert(key.into(), value) });
        check(&definition(old.clone()), &definition(new))
            .err()
            .unwrap_or_default()
            .replace("things.example.com/v1 ", "")
    };
    let (mode, optional) = (
        "/properties/list/items/properties/mode",
        json!({"type": "object", "required": ["a"], "properties": {"a": {}}}),
    );
    for (found, expected) in [
        (verdict("/properties", "new", optional), ""),
        (verdict(mode, "enum", json!(["a", "b", "c"])), ""),
        (verdict("/properties", "list", Value::Null), "drops .spec.list"),
        (verdict(mode, "type", json!("integer")), "retypes .spec.list[].mode from string to integer"),
        (verdict(mode, "enum", json!(["a"])), "no longer allows \"b\" at .spec.list[].mode"),
        (verdict("/properties", "free", json!({"type": "object"})), "drops the unnamed fields of .spec.free"),
        (verdict("", "required", json!(["list"])), "requires .spec.list"),
    ] {
        assert_eq!(found.trim_start_matches("the new definition "), expected);
    }
    let mut unserved = definition(old.clone());
    unserved["spec"]["versions"][0]["served"] = false.into();
    assert_eq!(check(&definition(old), &unserved).unwrap_err(), "the new definition drops things.example.com/v1");
}
