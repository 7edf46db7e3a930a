//! JSON with holes, which is either filled in here or spelled as a Helm template.
//!
//! `${path}` in a string stands for a setting, `${namespace}` for Ichor's namespace, and `${item}` and `${index}` for
//! the place in the nearest [`each`]. A string that is nothing but one hole takes the setting's type.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Settings;

/// A question about the settings.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Test {
    /// Whether this one is other than false, zero or empty.
    Set(String),
    /// Whether this number is above one.
    Several(String),
    Not(Box<Test>),
    All(Vec<Test>),
    Any(Vec<Test>),
}

pub(super) fn set(path: &str) -> Test {
    Test::Set(path.into())
}

pub(super) fn not(test: Test) -> Test {
    Test::Not(test.into())
}

pub(super) fn all(tests: impl Into<Vec<Test>>) -> Test {
    Test::All(tests.into())
}

pub(super) fn any(tests: impl Into<Vec<Test>>) -> Test {
    Test::Any(tests.into())
}

#[derive(Serialize, Deserialize)]
pub(super) enum Directive {
    #[serde(rename = "$when")]
    When(Test, Vec<Value>),
    #[serde(rename = "$each")]
    Each(String, Vec<Value>),
}

impl Directive {
    pub(super) fn of(value: &Value) -> Option<Self> {
        Self::deserialize(value).ok()
    }
}

/// In a list, these items if the test holds. As a field's value, the field with the one item.
pub(super) fn when<T: Into<Value>>(test: Test, items: impl IntoIterator<Item = T>) -> Value {
    json!(Directive::When(test, items.into_iter().map(Into::into).collect()))
}

/// A field that has this setting, unless that is empty.
pub(super) fn optional(path: &str) -> Value {
    when(set(path), [format!("${{{path}}}")])
}

/// In a list, these items for each entry of a setting.
pub(super) fn each<T: Into<Value>>(path: &str, items: impl IntoIterator<Item = T>) -> Value {
    json!(Directive::Each(path.into(), items.into_iter().map(Into::into).collect()))
}

pub(super) enum Piece<'a> {
    Text(&'a str),
    Hole(&'a str),
}

pub(super) fn pieces(mut text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some((before, (path, rest))) =
        text.split_once("${").and_then(|(it, rest)| Some((it, rest.split_once('}')?)))
    {
        pieces.extend([Piece::Text(before), Piece::Hole(path)]);
        text = rest;
    }
    pieces.push(Piece::Text(text));
    pieces.retain(|piece| !matches!(piece, Piece::Text("")));
    pieces
}

pub(super) fn holds(test: &Test, namespace: &str, settings: &Settings) -> bool {
    Scope::new(namespace, settings).holds(test)
}

pub(super) fn fill(items: &[Value], namespace: &str, settings: &Settings) -> Vec<Value> {
    Scope::new(namespace, settings).items(items)
}

#[derive(Clone)]
struct Scope(Value);

impl Scope {
    fn new(namespace: &str, settings: &Settings) -> Self {
        Self(json!(settings)).with("namespace", json!(namespace))
    }

    fn with(mut self, name: &str, value: Value) -> Self {
        self.0[name] = value;
        self
    }

    fn get(&self, path: &str) -> &Value {
        path.split('.').fold(&self.0, |value, key| &value[key])
    }

    fn holds(&self, test: &Test) -> bool {
        match test {
            Test::Set(path) => {
                ![json!(null), json!(false), json!(0), json!(""), json!([]), json!({})].contains(self.get(path))
            }
            Test::Several(path) => self.get(path).as_u64() > Some(1),
            Test::Not(test) => !self.holds(test),
            Test::All(tests) => tests.iter().all(|test| self.holds(test)),
            Test::Any(tests) => tests.iter().any(|test| self.holds(test)),
        }
    }

    fn items(&self, items: &[Value]) -> Vec<Value> {
        items.iter().flat_map(|item| self.expand(item)).collect()
    }

    fn expand(&self, value: &Value) -> Vec<Value> {
        match (Directive::of(value), value) {
            (Some(Directive::When(test, items)), _) => self.items(if self.holds(&test) { &items } else { &[] }),
            (Some(Directive::Each(path, items)), _) => {
                let entries = self.get(&path).as_array().into_iter().flatten().enumerate();
                let scopes =
                    entries.map(|(index, it)| self.clone().with("index", index.into()).with("item", it.clone()));
                scopes.flat_map(|scope| scope.items(&items)).collect()
            }
            (None, Value::Array(items)) => vec![self.items(items).into()],
            (None, Value::Object(fields)) => {
                vec![fields.iter().filter_map(|(key, value)| Some((key, self.expand(value).pop()?))).collect()]
            }
            (None, Value::String(text)) => vec![self.text(text)],
            (None, other) => vec![other.clone()],
        }
    }

    fn text(&self, text: &str) -> Value {
        let spell = |piece: &Piece| match piece {
            Piece::Text(text) => (*text).to_owned(),
            Piece::Hole(path) => self.get(path).as_str().map_or_else(|| self.get(path).to_string(), str::to_owned),
        };
        match &pieces(text)[..] {
            [Piece::Hole(path)] => self.get(path).clone(),
            pieces => pieces.iter().map(spell).collect::<String>().into(),
        }
    }
}
