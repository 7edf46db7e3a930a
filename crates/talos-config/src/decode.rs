//! From YAML to the normal form, reading each scalar as its field's type asks.

use std::sync::Arc;

use crate::{
    Error, Source,
    error::{Reason, Suggestion},
    format::Format,
    node::{Entries, Node, Value},
    path::Path,
    schema::{Merge, Type},
    yaml::{Entry, Resolved, Shape, Yaml, old_boolean},
};

/// The key of a directive in a patch.
pub(crate) const DIRECTIVE: &str = "$patch";

/// What is being read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Decoder<'a> {
    Config,
    /// A config from a node, which may be newer than the table.
    Lenient,
    /// A config that this source has edited in place. Only what it wrote has to be known.
    EditedBy(&'a Source),
    Patch,
    /// A patch that came through Kubernetes, which keeps neither spelling nor nulls.
    EmbeddedPatch,
    /// The same input, meant for a Talos that is newer than the table: it may name kinds and fields that the table lacks.
    ForNewer(&'a Decoder<'a>),
}

impl Decoder<'_> {
    pub(crate) fn for_newer(&self, is_for_newer: bool) -> Decoder<'_> {
        if is_for_newer { Decoder::ForNewer(self) } else { *self }
    }

    pub(crate) fn is_patch(self) -> bool {
        matches!(self, Self::Patch | Self::ForNewer(Self::Patch)) || self.is_embedded()
    }

    pub(crate) fn is_embedded(self) -> bool {
        matches!(self, Self::EmbeddedPatch | Self::ForNewer(Self::EmbeddedPatch))
    }

    pub(crate) fn keeps_unknown_from(self, source: &Source) -> bool {
        matches!(self, Self::ForNewer(_)) || self.keeps_odd_values_from(source)
    }

    fn keeps_odd_values_from(self, source: &Source) -> bool {
        match self {
            Self::ForNewer(input) => input.keeps_odd_values_from(source),
            Self::Lenient => true,
            Self::EditedBy(editor) => editor.name() != source.name(),
            _ => false,
        }
    }

    pub(crate) fn decode(self, ty: Type, yaml: &Yaml, path: &Path<'_>) -> Result<Node, Error> {
        let refuse = |reason| Error::new(path, reason, &yaml.origin);
        match (&yaml.shape, ty) {
            (Shape::Map(entries), Type::Struct(_) | Type::Map(_) | Type::Any | Type::Unknown) => {
                let (mut decoded, mut replaces) = (Entries::new(), false);
                for entry in entries.iter() {
                    if self.is_replace_directive(entry, path)? {
                        replaces = true;
                    } else if let Some(value) = self.entry(ty, entry, &path.key(&entry.key))? {
                        decoded.insert(entry.key.clone(), value);
                    }
                }
                Ok(Node::new(Value::Map(decoded), &yaml.origin).replacing(replaces))
            }
            (Shape::List(items), Type::List(_) | Type::Argument | Type::Any | Type::Unknown) => {
                let (mut decoded, mut replaces) = (Vec::new(), false);
                for (index, item) in items.iter().enumerate() {
                    let path = path.index(index);
                    if matches!(item.entries(), [only] if self.is_replace_directive(only, &path)?) {
                        replaces = true;
                    } else if !self.is_null(item, &path)? || matches!(ty.item(), Type::Any | Type::Unknown) {
                        decoded.push(self.decode(ty.item(), item, &path)?);
                    }
                }
                Ok(Node::new(Value::List(decoded), &yaml.origin).replacing(replaces))
            }
            (Shape::Map(_) | Shape::List(_), _) | (_, Type::Struct(_) | Type::Map(_) | Type::List(_)) => {
                Err(refuse(expectation(ty)))
            }
            (Shape::Plain(text) | Shape::Text(text), _) => {
                let resolved = yaml.resolved().unwrap_or(Resolved::Text);
                let value = match self.scalar(ty, text, resolved) {
                    // A newer Talos may take a value that this one does not.
                    Err(_) if self.keeps_odd_values_from(&yaml.origin.source) => verbatim(text, resolved),
                    other => other.map_err(refuse)?,
                };
                Ok(Node::new(value, &yaml.origin))
            }
        }
    }

    /// The value of a struct's field or a map's key; `None` if it says nothing.
    fn entry(self, parent: Type, entry: &Entry, path: &Path<'_>) -> Result<Option<Node>, Error> {
        let Entry { key, key_origin, value } = entry;
        let field = parent.field(key);
        if field.is_none() && matches!(parent, Type::Struct(_)) && !self.keeps_unknown_from(&key_origin.source) {
            return Err(Error::new(path, unknown_key(parent, key), key_origin));
        }
        let ty = parent.child(key);
        if self.is_null(value, path)? {
            let zero = match ty {
                _ if field.is_some() => None,
                Type::Text | Type::Argument => Some(Value::Text("".into())),
                Type::Bool => Some(Value::Bool(false)),
                Type::Any | Type::Unknown => Some(Value::Null),
                _ => None,
            };
            return Ok(zero.map(|zero| Node::new(zero, key_origin)));
        }
        let mut node = self.decode(ty, value, path)?;
        let Some(field) = field else { return Ok(Some(node)) };
        // Talos takes an empty free-form map for none at all.
        let is_void = matches!(ty, Type::Map(_)) && node.value().is_zero();
        if self.is_patch() && field.merge == Merge::Replace && !is_void {
            node = node.replacing(true);
        }
        Ok((node.replaces() || !field.is_unset(node.value())).then_some(node))
    }

    fn is_null(self, yaml: &Yaml, path: &Path<'_>) -> Result<bool, Error> {
        match yaml.is_null() {
            true if self.is_embedded() => Err(Error::new(path, Reason::EmbeddedNull, &yaml.origin)),
            is_null => Ok(is_null),
        }
    }

    /// Deletions have been cut out by now, so any other directive is a mistake.
    fn is_replace_directive(self, entry: &Entry, path: &Path<'_>) -> Result<bool, Error> {
        match entry.value.spelling() {
            _ if !self.is_patch() || &*entry.key != DIRECTIVE => Ok(false),
            Some(word) if &**word == "replace" => Ok(true),
            _ => Err(Error::new(path, Reason::Expected("`$patch: delete` or `$patch: replace`"), &entry.key_origin)),
        }
    }

    fn scalar(self, ty: Type, text: &Arc<str>, resolved: Resolved) -> Result<Value, Reason> {
        let is_embedded = self.is_embedded();
        let value = match (ty, resolved) {
            (Type::Text | Type::Argument | Type::Formatted(Format::Manifest), Resolved::Bool(_)) if is_embedded => {
                return Err(Reason::Unquoted("a boolean"));
            }
            (Type::Text | Type::Argument | Type::Formatted(Format::Manifest), Resolved::Float(_)) if is_embedded => {
                return Err(Reason::Unquoted("a fraction"));
            }
            (Type::Text | Type::Argument, _) => Some(Value::Text(text.clone())),
            (Type::Bool, Resolved::Bool(value)) => Some(Value::Bool(value)),
            (Type::Bool, _) => old_boolean(text).map(Value::Bool),
            (Type::Int(min, max), _) => {
                integer(resolved).filter(|value| (min.into()..=max.into()).contains(value)).map(Value::Int)
            }
            (Type::Choice(choices), Resolved::Bool(on)) if is_embedded => {
                choice(choices, if on { "on" } else { "off" })
            }
            (Type::Choice(choices), Resolved::Int(whole)) if is_embedded => choice(choices, &format!("{whole}.0")),
            (Type::Choice(choices), _) => choice(choices, text),
            // Talos refuses a quoted mode, and "644" would not be what its author meant.
            (Type::Formatted(Format::FileMode), Resolved::Text) => None,
            (Type::Formatted(format), _) => format.parse(text),
            (Type::Any, _) => Some(free_form(text, resolved)),
            (Type::Unknown, _) => Some(verbatim(text, resolved)),
            (Type::List(_) | Type::Map(_) | Type::Struct(_), _) => None,
        };
        value.ok_or_else(|| expectation(ty))
    }
}

pub(crate) fn unknown_key(parent: Type, key: &str) -> Reason {
    Reason::UnknownKey(Suggestion::nearest(key, parent.fields().iter().map(|field| field.name)))
}

pub(crate) fn expectation(ty: Type) -> Reason {
    match ty {
        Type::Bool => Reason::Expected("true or false, unquoted"),
        Type::Int(i64::MIN, _) => Reason::Expected("a whole number, unquoted"),
        Type::Int(min, max) => Reason::ExpectedInteger(min, max),
        Type::Choice(choices) => Reason::ExpectedChoice(choices),
        Type::Formatted(format) => Reason::Expected(format.description()),
        Type::Text => Reason::Expected("text"),
        Type::Argument => Reason::Expected("text or a list of texts"),
        Type::List(_) => Reason::Expected("a list"),
        Type::Map(_) | Type::Struct(_) | Type::Any | Type::Unknown => Reason::Expected("a map"),
    }
}

fn choice(choices: &[&str], text: &str) -> Option<Value> {
    choices.iter().find(|choice| choice.eq_ignore_ascii_case(text)).map(|choice| Value::Text((*choice).into()))
}

fn integer(resolved: Resolved) -> Option<i128> {
    match resolved {
        Resolved::Int(value) => Some(value),
        Resolved::Float(value) if value.fract() == 0.0 && value.abs() < i64::MAX as f64 => Some(value as i128),
        _ => None,
    }
}

/// `1.0` is taken for `1`, which is how Talos writes it back.
fn free_form(text: &Arc<str>, resolved: Resolved) -> Value {
    match (integer(resolved), resolved) {
        (Some(whole), _) => Value::Int(whole),
        (_, Resolved::Float(value)) if value.is_finite() => Value::Literal(format!("{value:?}").into()),
        (_, Resolved::Bool(value)) => Value::Bool(value),
        _ => verbatim(text, resolved),
    }
}

fn verbatim(text: &Arc<str>, resolved: Resolved) -> Value {
    match resolved {
        Resolved::Null => Value::Null,
        Resolved::Text => Value::Text(text.clone()),
        Resolved::Bool(value) if **text == value.to_string() => Value::Bool(value),
        Resolved::Int(value) if **text == value.to_string() => Value::Int(value),
        _ => Value::Literal(text.clone()),
    }
}
