//! What tuppr's webhooks refuse, as far as one object tells. As rules of the schema they would need limits on lists
//! and texts that tuppr does not have.

use serde_json::{Value, json};

use crate::admission::{rule, with_binding};

const NAME: &str = "ichor-tuppr";

const RULES: [(&str, &str); 6] = [
    ("object.kind != 'TalosUpgrade' || has(object.spec.talos)", "spec.talos.version is required"),
    (
        "variables.checks.all(check, !has(check.timeout) || duration(check.timeout) > duration('0s'))",
        "a health check's timeout must be above zero",
    ),
    (
        "variables.selectors.all(selector, selector.?matchExpressions.orValue([]).all(term, \
         term.operator in (size(term.?values.orValue([])) > 0 ? ['In', 'NotIn'] : ['Exists', 'DoesNotExist'])))",
        "a selector's operator must be In or NotIn with values, or Exists or DoesNotExist without",
    ),
    (
        "object.spec.?maintenance.?windows.orValue([]).all(window, \
         duration(window.duration) > duration('0s') && duration(window.duration) <= duration('168h'))",
        "a window's duration must be above zero and at most 168h",
    ),
    (
        "[object.spec.?hooks.?pre.orValue([]), object.spec.?hooks.?post.orValue([])].all(hooks, \
         hooks.all(hook, hooks.exists_one(other, other.name == hook.name)))",
        "two hooks of one list have the same name",
    ),
    (
        "object.spec.?talosctl.?image.?tag.orValue('') == '' || object.spec.talosctl.image.repository != ''",
        "talosctl.image.tag needs a repository",
    ),
];

/// The ValidatingAdmissionPolicy for both kinds, and its binding.
pub fn admission_policies() -> Vec<Value> {
    let rule = rule("tuppr.home-operations.com", &["talosupgrades", "kubernetesupgrades"], &["CREATE", "UPDATE"]);
    let selectors = "variables.checks.filter(check, has(check.labelSelector)).map(check, check.labelSelector) + \
                     (has(object.spec.nodeSelector) ? [object.spec.nodeSelector] : [])";
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        // An object that was stored before these rules can still be annotated and deleted.
        "matchConditions": [{"name": "new-spec", "expression": "oldObject == null || object.spec != oldObject.spec"}],
        "variables": [
            {"name": "checks", "expression": "object.spec.?healthChecks.orValue([])"},
            {"name": "selectors", "expression": selectors},
        ],
        "validations": RULES.map(|(expression, message)| json!({"expression": expression, "message": message})),
    });
    with_binding(NAME, policy)
}
