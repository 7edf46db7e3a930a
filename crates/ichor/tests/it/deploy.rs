//! What ships in `deploy/` and `examples/`.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::{Value, json};

use crate::folder::Folder;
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
    assert_current("deploy/base/api.yaml", &ichor("install --print").stdout);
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
