//! Tries every kind, field and listed value of a published schema on the config reader.

use serde_json::{Map, Value as Json, json};
use talos_config::Config;

/// The schema leaves the suffix `Config` off these kinds, which Talos accepts only with it.
const MISNAMED: [&str; 2] = ["KubeSpanEndpoints", "UnattendedInstall"];
/// Ends the walk of a schema that refers to itself.
const MAX_DEPTH: usize = 32;

#[derive(Default)]
pub(crate) struct Gaps {
    /// The number of fields that were tried.
    pub(crate) fields: usize,
    /// A line for each kind, field or value that the reader refuses.
    pub(crate) missing: Vec<String>,
}

pub(crate) fn find(schema: &Json) -> Gaps {
    let mut gaps = Gaps::default();
    for document in schema["oneOf"].as_array().into_iter().flatten() {
        let document = resolve(schema, document);
        let mut header = Map::new();
        let kind = document["properties"]["kind"]["enum"][0].as_str();
        let kind = kind.map(|kind| if MISNAMED.contains(&kind) { format!("{kind}Config") } else { kind.to_owned() });
        if let Some(kind) = &kind {
            header.insert("apiVersion".into(), document["properties"]["apiVersion"]["enum"][0].clone());
            header.insert("kind".into(), json!(kind));
            header.extend(document["properties"].get("name").map(|_| ("name".into(), json!("a"))));
        }
        let probe = Probe { schema, header, kind: kind.as_deref().unwrap_or("Config") };
        if kind.is_none() || probe.is_read(&[], json!({})) {
            probe.walk(document, &[], &mut gaps);
        } else {
            gaps.missing.push(format!("kind {}", probe.kind));
        }
    }
    gaps
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Field(&'a str),
    Item,
    Entry,
}

struct Probe<'a> {
    schema: &'a Json,
    kind: &'a str,
    header: Map<String, Json>,
}

impl<'a> Probe<'a> {
    fn walk(&self, node: &'a Json, steps: &[Step<'a>], gaps: &mut Gaps) {
        let node = resolve(self.schema, node);
        if steps.len() > MAX_DEPTH {
            return;
        }
        let then = |step| [steps, &[step]].concat();
        // The schema describes some lists as if they were one of their items.
        let is_item = node.get("enum").is_some() || node.get("properties").is_some();
        if is_item && !steps.is_empty() && self.is_read(steps, json!([])) && !self.is_read(steps, json!({})) {
            return self.walk(node, &then(Step::Item), gaps);
        }
        let fields = node["properties"].as_object().into_iter().flatten();
        for (name, field) in fields.filter(|(name, _)| !steps.is_empty() || !self.header.contains_key(*name)) {
            let steps = then(Step::Field(name));
            gaps.fields += 1;
            // Null fits a field of any type.
            if self.is_read(&steps, Json::Null) {
                self.walk(field, &steps, gaps);
            } else {
                gaps.missing.push(format!("field {}", self.path(&steps)));
            }
        }
        for value in node["enum"].as_array().into_iter().flatten().filter(|it| !self.is_read(steps, (*it).clone())) {
            gaps.missing.push(format!("value {value} of {}", self.path(steps)));
        }
        for (step, inner) in [(Step::Item, node.get("items")), (Step::Entry, node["patternProperties"].get(".*"))] {
            inner.into_iter().for_each(|inner| self.walk(inner, &then(step), gaps));
        }
    }

    fn is_read(&self, steps: &[Step<'_>], value: Json) -> bool {
        let body = steps.iter().rev().fold(value, |inner, step| match step {
            Step::Field(name) => json!({*name: inner}),
            Step::Item => json!([inner]),
            Step::Entry => json!({"key": inner}),
        });
        let mut document = self.header.clone();
        document.extend(body.as_object().cloned().unwrap_or_default());
        Config::parse(&Json::from(document).to_string()).is_ok()
    }

    fn path(&self, steps: &[Step<'_>]) -> String {
        steps.iter().fold(self.kind.to_owned(), |path, step| match step {
            Step::Field(name) => format!("{path}.{name}"),
            Step::Item => path + "[]",
            Step::Entry => path + ".*",
        })
    }
}

fn resolve<'a>(schema: &'a Json, node: &'a Json) -> &'a Json {
    node["$ref"].as_str().and_then(|reference| schema.pointer(reference.strip_prefix('#')?)).unwrap_or(node)
}
