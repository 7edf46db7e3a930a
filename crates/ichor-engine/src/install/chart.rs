//! The template and the settings, spelled as a Helm chart.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::template::{Directive, Piece, Test, pieces};
use super::{Settings, api, templates};

const HEADER: &str = "Generated from the templates of `ichor install`. Do not edit.";

const NOTES: &str = "\
{{- if not .Values.image }}
No operator is installed, since the value `image` is empty. Set it to an image of Ichor in a registry of yours.
{{- else }}
To see which Ichor runs: kubectl get ichorinstallation
{{- end }}
";

/// The chart's files, by their paths in it.
pub fn chart() -> Vec<(String, String)> {
    let generator = SchemaSettings::draft07().with(|it| it.inline_subschemas = true).into_generator();
    let mut schema = generator.into_root_schema_for::<Settings>().to_value();
    let values = format!("# {HEADER}\n{}", commented(&json!(Settings::default()), &schema, ""));
    // Helm gives it to every chart that is part of another.
    schema["properties"]["global"] = json!({"type": "object"});

    let version = env!("CARGO_PKG_VERSION");
    let about = format!(
        "apiVersion: v2\nname: ichor\ndescription: Runs Talos Linux clusters from Kubernetes objects\n\
         version: {version}\nappVersion: v{version}\nkubeVersion: \">=1.31.0-0\"\n"
    );
    let mut files = vec![
        ("Chart.yaml".into(), about),
        ("values.yaml".into(), values),
        ("values.schema.json".into(), format!("{schema:#}\n")),
        ("templates/NOTES.txt".into(), NOTES.into()),
    ];

    // Helm never upgrades what is in crds/, and would read the braces in a template's descriptions.
    let mut inclusions = Vec::new();
    for api::Part { name, test, objects } in api::parts() {
        let (path, documents) = (format!("api/{name}.yaml"), objects.iter().map(crate::manifests::yaml_of));
        files.push((path.clone(), documents.map(|text| format!("---\n{text}")).collect()));
        inclusions.extend([opening(&test), format!("{{{{ .Files.Get {path:?} }}}}"), END.into()]);
    }
    let templates = templates().map(|(name, objects)| (name, sequence(&objects, &document)));
    for (name, lines) in templates.into_iter().chain([("api", inclusions)]) {
        files.push((format!("templates/{name}.yaml"), format!("{{{{- /* {HEADER} */}}}}\n{}\n", lines.join("\n"))));
    }
    files
}

/// Values as YAML, each under its description.
fn commented(values: &Value, schema: &Value, indent: &str) -> String {
    let entry = |(key, value): (&String, &Value)| {
        let schema = &schema["properties"][key];
        let rest = match schema.get("properties") {
            Some(_) => format!("\n{}", commented(value, schema, &format!("{indent}  "))),
            None => format!(" {value}\n"),
        };
        format!("{indent}# {}\n{indent}{key}:{rest}", schema["description"].as_str().unwrap_or_default())
    };
    values.as_object().into_iter().flatten().map(entry).collect()
}

type Lines = Vec<String>;

const END: &str = "{{- end }}";

fn opening(test: &Test) -> String {
    format!("{{{{- if {} }}}}", condition(test))
}

fn condition(test: &Test) -> String {
    let joined = |word, tests: &[Test]| format!("({word} {})", Vec::from_iter(tests.iter().map(condition)).join(" "));
    match test {
        Test::Set(path) => variable(path),
        Test::Several(path) => format!("(gt (int {}) 1)", variable(path)),
        Test::Not(test) => format!("(not {})", condition(test)),
        Test::All(tests) if tests.is_empty() => "true".into(),
        Test::All(tests) => joined("and", tests),
        Test::Any(tests) => joined("or", tests),
    }
}

fn variable(path: &str) -> String {
    match path {
        "item" | "index" => format!("${path}"),
        "namespace" => "$.Release.Namespace".into(),
        _ => format!("$.Values.{path}"),
    }
}

/// Spells each item, and wraps those under a directive in it.
fn sequence(items: &[Value], spell: &dyn Fn(&Value) -> Lines) -> Lines {
    let lines = |item: &Value| {
        let (opening, inner) = match Directive::of(item) {
            Some(Directive::When(test, inner)) => (opening(&test), inner),
            Some(Directive::Each(path, inner)) => {
                (format!("{{{{- range $index, $item := {} }}}}", variable(&path)), inner)
            }
            None => return spell(item),
        };
        [vec![opening], sequence(&inner, spell), vec![END.into()]].concat()
    };
    items.iter().flat_map(lines).collect()
}

fn document(object: &Value) -> Lines {
    [vec!["---".into()], block(object)].concat()
}

fn block(value: &Value) -> Lines {
    let entry = |item: &Value| {
        let lines = inline(item).map_or_else(|| block(item), |line| vec![line]).into_iter().enumerate();
        lines.map(|(index, line)| format!("{} {line}", if index == 0 { '-' } else { ' ' })).collect()
    };
    let field = |key: &str, value: &Value| match inline(value) {
        Some(line) => vec![format!("{key}: {line}")],
        None => [format!("{key}:")].into_iter().chain(block(value).iter().map(|line| format!("  {line}"))).collect(),
    };
    match value {
        Value::Array(items) => sequence(items, &entry),
        other => (other.as_object().into_iter().flatten())
            .flat_map(|(key, value)| sequence(std::slice::from_ref(value), &|value| field(key, value)))
            .collect(),
    }
}

/// A value that fits one line. JSON keeps a setting's text from being read as YAML.
fn inline(value: &Value) -> Option<String> {
    let is_fixed = |item: &Value| item.as_str().is_some_and(|text| !text.contains("${"));
    let text = match value {
        Value::String(text) if !is_fixed(value) => text,
        Value::Array(items) if !items.iter().all(is_fixed) => return None,
        Value::Object(_) => return None,
        fixed => return Some(fixed.to_string()),
    };
    let word = |piece: &Piece| match piece {
        Piece::Text(text) => json!(text).to_string(),
        Piece::Hole(path) => variable(path),
    };
    Some(match &pieces(text)[..] {
        [hole] => format!("{{{{ toJson {} }}}}", word(hole)),
        several => format!("{{{{ print {} | toJson }}}}", Vec::from_iter(several.iter().map(word)).join(" ")),
    })
}
