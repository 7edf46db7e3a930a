//! What ships in `deploy/` and `examples/`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::{Value, json};

use crate::folder::{Folder, Ran};
use crate::ichor;

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(name)
}

fn read(name: &str) -> String {
    fs::read_to_string(path(name)).unwrap()
}

fn parsed(name: &str) -> Value {
    serde_saphyr::from_str(&read(name)).unwrap()
}

#[track_caller]
fn assert_current(name: &str, text: &[u8]) {
    if std::env::var_os("REGENERATE").is_some() {
        fs::write(path(name), text).unwrap();
    }
    assert!(fs::read(path(name)).is_ok_and(|it| it == text), "{name} is stale; run this test with REGENERATE=1");
}

#[test]
fn the_kustomize_base_is_what_install_applies() {
    let printed = String::from_utf8(ichor("install --print --image registry.invalid/ichor").stdout).unwrap();
    let (api, operator): (Vec<_>, Vec<_>) =
        printed.split("\n---\n").partition(|it| it.contains("resource-policy: keep"));
    for (part, objects) in [("api", api), ("operator", operator)] {
        assert_current(
            &format!("deploy/base/{part}/objects.yaml"),
            (objects.join("\n---\n").trim_end().to_owned() + "\n").as_bytes(),
        );
    }
}

#[test]
fn the_chart_is_current_and_has_nothing_else() {
    let files = ichor_engine::install::chart();
    files.iter().for_each(|(name, text)| assert_current(&format!("deploy/chart/{name}"), text.as_bytes()));
    let folders = ["", "api", "templates"].map(|folder| fs::read_dir(path("deploy/chart").join(folder)).unwrap());
    assert_eq!(folders.into_iter().flatten().filter(|it| it.as_ref().unwrap().path().is_file()).count(), files.len());
    Folder::new().tool("helm", &format!("lint --strict {}", path("deploy/chart").display())).ok();
}

fn helm_template(values: &Value) -> Ran {
    let folder = Folder::new();
    folder.write("values.json", values.to_string());
    folder
        .tool("helm", &format!("template one {} --namespace ops --values values.json", path("deploy/chart").display()))
}

fn by_name(objects: Vec<Value>) -> BTreeMap<String, Value> {
    let name = |it: &Value| format!("{} {} {}", it["kind"], it["metadata"]["namespace"], it["metadata"]["name"]);
    objects.into_iter().filter(|it| it["kind"] != "Namespace" && !it.is_null()).map(|it| (name(&it), it)).collect()
}

#[test]
fn helm_renders_what_install_applies_and_the_same_bytes_twice() {
    let ui = json!({"enabled": true, "publicUrl": "https://ichor.example.com", "oidc": {"issuer": "https://id.example.com", "clientId": "no: {{ \"x\" }} ${image}"}});
    let all = json!({"clusters": true, "upgrades": true, "clusterApi": true});
    for mut values in [
        json!({"image": ""}),
        json!({}),
        json!({"replicas": 1, "modules": {"clusters": false, "upgrades": true}, "healthCheckGroups": ["a.example.com", "*"]}),
        json!({"modules": {"clusters": false, "clusterApi": true}, "watchFilter": "010", "shardSelectors": ["a=b"]}),
        json!({"modules": {"clusters": false}, "ui": ui}),
        json!({"modules": all, "ui": ui, "replicas": 3, "watchNamespaces": ["no", "ops"], "shardSelectors": ["a in (b,c)", "!a"]}),
        json!({
            "watchAllNamespaces": true,
            "env": [{"name": "A", "value": "off"}],
            "volumes": [{"name": "v", "emptyDir": {}}],
            "volumeMounts": [{"name": "v", "mountPath": "/v"}],
            "nodeSelector": {"a": "1"},
            "imagePullSecrets": [{"name": "login"}],
        }),
    ] {
        values["image"] = values.get("image").cloned().unwrap_or(json!("registry.example.com/ichor:v1"));
        let rendered = helm_template(&values).ok();
        assert!(rendered == helm_template(&values).ok());
        let theirs = by_name(rendered.split("\n---\n").map(|text| serde_saphyr::from_str(text).unwrap()).collect());
        let ours = by_name(ichor_engine::install::manifests("ops", &serde_json::from_value(values.clone()).unwrap()));
        assert_eq!(Vec::from_iter(theirs.keys()), Vec::from_iter(ours.keys()), "{values}");
        theirs.values().zip(ours.values()).for_each(|(theirs, ours)| assert_eq!(theirs, ours, "{values}"));
    }
}

#[test]
fn the_charts_schema_refuses_values_that_would_not_work() {
    for (values, cause) in [
        (json!({"replica": 2}), "replica"),
        (json!({"modules": {"clusterAPI": true}}), "clusterAPI"),
        (json!({"watchNamespaces": ["Team A"]}), "watchNamespaces"),
        (json!({"ui": {"enabled": true}}), "publicUrl"),
    ] {
        helm_template(&values).fails(cause);
    }
}

#[test]
fn only_the_admin_role_writes_what_amounts_to_root_and_no_role_reads_secrets() {
    let printed = String::from_utf8(ichor("install --print --enable clusters,upgrades").stdout).unwrap();
    let objects: Vec<Value> = printed.split("\n---\n").map(|text| serde_saphyr::from_str(text).unwrap()).collect();
    let granted = |role: &str, wanted: fn(&Value) -> bool| {
        let rules = objects.iter().find(|it| it["metadata"]["name"] == role).unwrap()["rules"].as_array().unwrap();
        let rules = rules.iter().filter(|rule| rule["verbs"].as_array().unwrap().iter().any(wanted));
        BTreeSet::from_iter(rules.flat_map(|it| it["resources"].as_array().unwrap()).map(|it| it.as_str().unwrap()))
    };
    let writes = |verb: &Value| ["get", "list", "watch"].iter().all(|it| verb != it);
    assert_eq!(granted("ichor-viewer", writes), [].into());
    assert_eq!(granted("ichor-operator", writes), ["events", "talosoperations"].into());
    assert!(granted("ichor-admin", writes).is_superset(&["talosconfigpatches", "talosupgrades"].into()));
    assert!(granted("ichor-admin", |_| true).is_disjoint(&["secrets", "*"].into()));
}

/// An editor should mark a misspelt field, which a CRD's own schema lets the API server prune.
fn close(schema: &mut Value) {
    let Value::Object(fields) = schema else { return };
    if fields.contains_key("properties") && !fields.contains_key("x-kubernetes-preserve-unknown-fields") {
        fields.insert("additionalProperties".into(), false.into());
    }
    fields.retain(|key, _| !key.starts_with("x-kubernetes") && key != "nullable");
    fields
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(|it| it.values_mut())
        .for_each(close);
    fields.get_mut("items").into_iter().for_each(close);
}

#[test]
fn the_schemas_for_editors_are_those_of_the_definitions() {
    for definition in ichor_api::definitions() {
        let (kind, version) = (&definition.spec.names.kind, &definition.spec.versions[0]);
        let mut schema = json!(version.schema)["openAPIV3Schema"].take();
        close(&mut schema);
        let api_version = format!("{}/{}", definition.spec.group, version.name);
        let (object, spec) = (json!({"type": "object"}), schema["properties"]["spec"].take());
        schema["properties"] = json!({"apiVersion": {"const": api_version}, "kind": {"const": kind}, "metadata": object, "spec": spec, "status": object});
        schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
        assert_current(
            &format!("deploy/schemas/{}_{}.json", kind.to_lowercase(), version.name),
            format!("{schema:#}\n").as_bytes(),
        );
    }
}

#[test]
fn promtool_takes_the_rules_and_each_alert_fires_when_it_should() {
    let (folder, rules) = (Folder::new(), parsed("deploy/monitoring/rules.yaml")["spec"].take());
    let tests = include_str!("deploy/rules.test.yaml");
    folder.write("groups.json", rules.to_string());
    folder.write("tests.yaml", tests);
    folder.tool("promtool", "check rules groups.json").ok();
    folder.tool("promtool", "test rules tests.yaml").ok();
    for rule in rules["groups"][0]["rules"].as_array().unwrap() {
        assert!(tests.contains(&format!("alertname: {}\n", rule["alert"].as_str().unwrap())), "{rule} has no test");
    }

    let panels = parsed("deploy/monitoring/dashboard.json")["panels"].take();
    let queries = panels.as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let records: Vec<_> = queries.map(|query| json!({"record": "panel", "expr": query["expr"]})).collect();
    folder.write("panels.json", json!({"groups": [{"name": "panels", "rules": records}]}).to_string());
    folder.tool("promtool", "check rules --lint none panels.json").ok();
    assert!(
        folder
            .tool("kubectl", &format!("kustomize {}", path("deploy/monitoring").display()))
            .ok()
            .contains("ichor.json")
    );
}

#[test]
fn argo_cd_is_told_the_health_of_every_kind() {
    let folder = Folder::new();
    folder.write("cm.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}, data: {url: kept}}");
    folder.write("kustomization.yaml", "{resources: [cm.yaml], components: [ichor]}");
    ["kustomization.yaml", "argocd-cm.yaml"]
        .iter()
        .for_each(|it| folder.write(&format!("ichor/{it}"), read(&format!("deploy/argocd/{it}"))));
    let data = serde_saphyr::from_str::<Value>(&folder.tool("kubectl", "kustomize .").ok()).unwrap()["data"].take();
    assert_eq!(data["url"], "kept");

    for kind in ichor_api::definitions().into_iter().map(|definition| definition.spec.names.kind) {
        let script = data[format!("resource.customizations.health.ichor.dev_{kind}")].as_str().unwrap();
        let status = |generation, ready, other| {
            format!(
                "{{observedGeneration={generation}, conditions={{{{type='Ready', status='{ready}'}}, {{type='{other}'}}}}}}"
            )
        };
        for (status, health) in [
            ("nil".into(), "Progressing"),
            (status(1, "True", "Drifted"), "Progressing"),
            (status(2, "True", "Drifted"), "Healthy"),
            (status(2, "False", "Reconciling"), "Progressing"),
            (status(2, "False", "Stalled"), "Degraded"),
            (status(2, "False", "Drifted"), "Suspended"),
        ] {
            // Argo CD gives a script neither of these libraries.
            let object = format!("string, math, obj = nil, nil, {{metadata={{generation=2}}, status={status}}}");
            folder.write("health.lua", format!("{object}\nprint((function()\n{script}\nend)().status)"));
            assert_eq!(folder.tool("lua5.1", "health.lua").ok().trim(), health, "{status}");
        }
    }
}

#[test]
fn the_renovate_preset_finds_the_two_versions_and_nothing_else() {
    let text =
        read("examples/gitops/clusters/home/cluster.yaml") + "---\nkind: TalosConfig\nspec:\n  talosVersion: v1.9.0\n";
    let found = |manager: &Value| {
        let [outer, inner] = [0, 1].map(|index| Regex::new(manager["matchStrings"][index].as_str().unwrap()).unwrap());
        let versions = outer.find_iter(&text).flat_map(|object| inner.captures_iter(object.as_str()));
        Vec::from_iter(versions.map(|found| found["currentValue"].to_owned()))
    };
    let managers = parsed("deploy/renovate.json")["customManagers"].take();
    assert_eq!(Vec::from_iter(managers.as_array().unwrap().iter().map(found)), [["v1.14.3"], ["v1.36.3"]]);
}

#[test]
fn the_checks_of_the_example_repository_pass_and_show_a_change() {
    let folder = Folder::new();
    for entry in fs::read_dir(path("examples/gitops/clusters/home")).unwrap().map(Result::unwrap) {
        let (name, text) = (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap());
        folder.write(&format!("clusters/home/{name}"), &text);
        folder.write(&format!(".base/clusters/home/{name}"), text.replace("\"10\"", "\"60\""));
    }
    let steps = parsed("examples/gitops/.github/workflows/check.yaml")["jobs"]["check"]["steps"].take();
    let commands = steps.as_array().unwrap().iter().filter_map(|step| step["run"].as_str()?.strip_prefix("ichor "));
    let printed = Vec::from_iter(commands.map(|command| folder.ichor(command).ok()));
    assert!(matches!(&printed[..], [_, plan] if plan.contains("w-1") && plan.contains("vm.swappiness")), "{printed:?}");
}
