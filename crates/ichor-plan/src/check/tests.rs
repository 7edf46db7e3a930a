use serde_json::json;

use super::*;

fn check(expr: &str) -> HealthCheck {
    HealthCheck { api_version: "v1".into(), kind: "Thing".into(), expr: expr.into(), ..HealthCheck::default() }
}

fn check_with(fields: Value) -> HealthCheck {
    let mut check = json!({"apiVersion": "v1", "kind": "Thing", "expr": "true"});
    check.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    serde_json::from_value(check).unwrap()
}

fn judge(expr: &str, status: &Value) -> Result<(), String> {
    let object =
        json!({"metadata": {"namespace": "n", "name": "a"}, "spec": {"replicas": 2, "instances": 2}, "status": status});
    Judge::new(&check(expr)).unwrap().examine(&[object])
}

#[test]
fn the_expressions_that_tuppr_users_write_tell_healthy_from_unhealthy() {
    let condition =
        |kind, status| json!({"conditions": [{"type": "Other", "status": "True"}, {"type": kind, "status": status}]});
    let ceph = |health| json!({"ceph": {"health": health}});
    let (idle, busy) = (condition("Synchronizing", "False"), condition("Synchronizing", "True"));
    for (expr, healthy, unhealthy) in [
        ("has(status.availableReplicas) && status.availableReplicas > 0", json!({"availableReplicas": 1}), json!({})),
        (
            "status.robustness == 'healthy' || status.state != 'attached'",
            json!({"state": "detached"}),
            json!({"robustness": "degraded", "state": "attached"}),
        ),
        (
            "has(status.readyReplicas) && status.readyReplicas >= object.spec.replicas",
            json!({"readyReplicas": 2}),
            json!({"readyReplicas": 1}),
        ),
        (
            "!status.conditions.exists(k, k.type == 'Synchronizing' && k.status == 'True') || has(object.spec.syncthing)",
            idle.clone(),
            busy.clone(),
        ),
        ("status.ceph.health in ['HEALTH_OK']", ceph("HEALTH_OK"), ceph("HEALTH_WARN")),
        ("'HEALTH_OK' == status.ceph.health", ceph("HEALTH_OK"), ceph("HEALTH_WARN")),
        (r#"status.conditions.filter(k, k.type == "Synchronizing").all(k, k.status == "False")"#, idle, busy),
        (
            "has(status.readyInstances) && object.spec.instances == status.readyInstances \
             && status.phase == 'Cluster in healthy state'",
            json!({"readyInstances": 2, "phase": "Cluster in healthy state"}),
            json!({"readyInstances": 2, "phase": "Failing over"}),
        ),
        (
            "!has(status.phase) || !(status.phase in ['Restoring', 'Resolving'])",
            Value::Null,
            json!({"phase": "Restoring"}),
        ),
        (
            "status.conditions.exists(k, k.status == 'True' && k.type == 'Ready')",
            condition("Ready", "True"),
            condition("Ready", "Unknown"),
        ),
    ] {
        assert_eq!(judge(expr, &healthy), Ok(()), "{expr}");
        assert_eq!(judge(expr, &unhealthy), Err("Thing n/a: the expression is false".into()), "{expr}");
    }
}

#[test]
fn the_rest_of_standard_cel_works() {
    let status = json!({"count": 3, "ratio": 0.5, "names": ["ab", "cd"], "at": "2027-01-02T03:04:05Z"});
    for expr in [
        "status.count - 1 == 2 && type(status.count) == int && status.ratio < 1 && -status.count < 0",
        "status.missing || true",
        "!(status.missing && false) && !(false && status.missing)",
        "status.names.exists_one(n, n.startsWith('a')) && status.names.map(n, n + '!')[1] == 'cd!'",
        r"status.names.all(n, n.matches('^\\w+$')) && matches('abc', 'b') && !'abc'.matches('^b')",
        "size(status.names) == 2 ? {'a': [1]}['a'].size() == 1 : false",
        "timestamp(status.at) + duration('1h') > timestamp(status.at) && timestamp(status.at).getHours() == 3",
        "dyn(1) == 1 && size(bytes('a')) == 1 && int('1') == 1 && status.all(key, key != '')",
        "object.kind == 'Thing' && object.apiVersion == 'v1'",
    ] {
        assert_eq!(judge(expr, &status), Ok(()), "{expr}");
    }
}

#[test]
fn a_failure_names_its_cause_and_quotes_no_value() {
    for (expr, cause) in [
        ("status.ceph.health == 'OK'", "the field ceph is missing"),
        ("status.key", "of type string, not a boolean"),
        ("object.spec[status.key] == 1", "a key that the expression computes"),
        ("status.key + 1 == 2", "does not apply to string and int"),
        ("status.key < 1", "does not apply to string and int"),
        ("int(status.key) == 1", "cannot take"),
        ("timestamp(status.key) == timestamp(0)", "cannot take"),
        ("''.matches(status.key + '(')", "regular expression"),
        ("{status.key: 1, status.key: 2} == {}", "type"),
        ("[1][1] == 1", "out of range"),
    ] {
        let why = judge(expr, &json!({"key": "hunter2"})).unwrap_err();
        assert!(why.starts_with("Thing n/a: ") && why.contains(cause) && !why.contains("hunter2"), "{expr}: {why}");
    }
}

#[test]
fn no_objects_pass_unless_a_name_or_selector_asks_for_some() {
    let conclude = |fields| Judge::new(&check_with(fields)).unwrap().conclude();
    assert_eq!(conclude(json!({})), Ok(()));
    assert_eq!(conclude(json!({"namespace": "n", "name": "a"})), Err("Thing n/a does not exist".into()));
    let selector = json!({"matchLabels": {"a.io/b": "c"}, "matchExpressions": [
        {"key": "d", "operator": "NotIn", "values": ["e", "f"]}, {"key": "g", "operator": "DoesNotExist"}]});
    let why = conclude(json!({"labelSelector": selector})).unwrap_err();
    assert_eq!(why, r#"no Thing matches the selector "a.io/b=c,d notin (e,f),!g""#);
}

#[test]
fn a_check_that_can_never_be_evaluated_is_refused() {
    let expr = |text: &str| json!({"expr": text});
    let requirement = |it| json!({"labelSelector": {"matchExpressions": [it]}});
    for (fields, flaw) in [
        (expr("status.a =="), "line 1"),
        (expr(&"a?(b[-!c.d(".repeat(8)), "line 1"),
        (expr(&"a.".repeat(2048)), "nests"),
        (expr("status.?a.hasValue()"), "line 1"),
        (expr("spec.replicas == 1"), "spec is not declared"),
        (expr("[1].all(x, true) && x == 1"), "x is not declared"),
        (expr("status.a.lowerAscii() == ''"), "no function lowerAscii"),
        (expr("_quantity_('1') == 1"), "no function _quantity_"),
        (expr("Thing{a: 1} == 1"), "message types"),
        (expr(&format!("true{}", " ".repeat(4093))), "longer than 4096"),
        (expr(&format!("{}true{}", "(".repeat(2000), ")".repeat(2000))), "nests"),
        (expr(&"[".repeat(4096)), "nests"),
        (expr(&format!("1{}", "+1".repeat(2000))), "nests"),
        (expr(&format!("status{}", ".a".repeat(2000))), "nests"),
        (expr(&format!("{}true", "true?true:".repeat(400))), "nests"),
        (json!({"timeout": "0m"}), "timeout"),
        (json!({"name": "../secrets"}), "name"),
        (json!({"namespace": "a/b"}), "namespace"),
        (json!({"apiVersion": "a/b/c"}), "apiVersion"),
        (json!({"name": "a", "labelSelector": {}}), "not both"),
        (json!({"labelSelector": {"matchLabels": {"a": "b,c"}}}), "label's value"),
        (requirement(json!({"key": "a", "operator": "In"})), "needs values"),
        (requirement(json!({"key": "a", "operator": "Like"})), "is not In"),
    ] {
        let (index, why) = validate(&[check("true"), check_with(fields)]).unwrap_err();
        assert!(index == 1 && why.contains(flaw), "{flaw}: {why}");
    }
    assert_eq!(judge(&format!("{}true{}", "(".repeat(30), ")".repeat(30)), &Value::Null), Ok(()));
    assert_eq!(judge(&format!("true{}", "&&true".repeat(600)), &Value::Null), Ok(()));
}

#[test]
fn a_costly_expression_is_stopped_even_where_its_error_is_absorbed() {
    let status = json!({"list": Vec::from_iter(0..5000), "text": "ab".repeat(200_000)});
    for expr in [
        "status.list.all(a, status.list.all(b, status.list.all(c, true))) || true".into(),
        "status.list.map(a, status.text).size() > 0".into(),
        "status.list.all(a, status.list == status.list)".into(),
        format!("[status.text]{}.size() > 0", ".map(a, a + a + a + a)".repeat(20)),
        format!("[1]{}.size() > 0", ".map(a, [a, a, a, a, a, a, a, a])".repeat(20)),
        "status.text.matches('([ab]{50}){50}c')".into(),
        "status.list.exists(a, 'x'.matches('y' + string(a)))".into(),
    ] {
        let why = judge(&expr, &status).unwrap_err();
        assert!(why.contains("costs more than is allowed for one object"), "{expr}: {why}");
    }
    assert_eq!(judge("status.list.filter(a, a % 2 == 0).all(a, a < 5000)", &status), Ok(()));
    assert!(judge("''.matches('((a{999}){999}){999}')", &status).unwrap_err().contains("too large"));
}

#[test]
fn all_objects_of_a_check_share_a_budget() {
    let (mut judge, page) =
        (Judge::new(&check("status.text != ''")).unwrap(), [json!({"status": {"text": "a".repeat(8_000_000)}})]);
    let why = (0..101).try_for_each(|_| judge.examine(&page)).unwrap_err();
    assert!(why.contains("all objects together"), "{why}");
}
