//! YAML as it was written, since both substitution and Talos's decoder depend on how a scalar is spelled.

mod read;

use std::ops::Index;
use std::sync::Arc;

use serde_json::Value as Json;

pub(super) use self::read::{read, uses_anchors_or_tags};

#[derive(Clone)]
pub(super) struct Yaml {
    pub(super) shape: Shape,
    /// The file and line; in a map, those of the value's key. A value that the conversion made has none.
    pub(super) origin: Option<Arc<str>>,
    /// Whether it, or its key, was encrypted or took the value of a secret variable.
    pub(super) is_secret: bool,
}

#[derive(Clone)]
pub(super) enum Shape {
    Scalar(String, Style),
    List(Vec<Yaml>, Layout),
    Map(Vec<(Yaml, Yaml)>, Layout),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Plain,
    SingleQuoted,
    DoubleQuoted,
    Literal,
    Folded,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    Block,
    Flow,
}

pub(super) static NULL: Yaml = Yaml::new(Shape::Scalar(String::new(), Style::Plain));

impl Yaml {
    pub(super) const fn new(shape: Shape) -> Self {
        Self { shape, origin: None, is_secret: false }
    }

    pub(super) fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::new(Shape::List(items.into_iter().collect(), Layout::Block))
    }

    pub(super) fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::new(Shape::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect(), Layout::Block))
    }

    /// Wraps it in maps, by a path such as `machine.install.disk`.
    pub(super) fn under(self, path: &str) -> Self {
        path.rsplit('.').fold(self, |inner, key| Self::map([(key, inner)]))
    }

    pub(super) fn secret_if(mut self, is_secret: bool) -> Self {
        self.is_secret |= is_secret;
        self
    }

    pub(super) fn place(&self) -> String {
        self.origin.as_deref().unwrap_or(super::project::TALCONFIG).to_owned()
    }

    pub(super) fn plain(&self) -> Option<&str> {
        match &self.shape {
            Shape::Scalar(text, Style::Plain) => Some(text),
            _ => None,
        }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.plain(), Some("" | "~" | "null" | "Null" | "NULL"))
    }

    /// Empty for anything but a scalar.
    pub(super) fn text(&self) -> &str {
        match &self.shape {
            Shape::Scalar(text, _) if !self.is_null() => text,
            _ => "",
        }
    }

    pub(super) fn flag(&self) -> Option<bool> {
        match self.text().to_ascii_lowercase().as_str() {
            "true" | "yes" | "y" | "on" => Some(true),
            "false" | "no" | "n" | "off" => Some(false),
            _ => None,
        }
    }

    pub(super) fn is_true(&self) -> bool {
        self.flag() == Some(true)
    }

    pub(super) fn items(&self) -> &[Self] {
        match &self.shape {
            Shape::List(items, _) => items,
            _ => &[],
        }
    }

    pub(super) fn entries(&self) -> &[(Self, Self)] {
        match &self.shape {
            Shape::Map(entries, _) => entries,
            _ => &[],
        }
    }

    fn children(&self) -> impl Iterator<Item = &Self> {
        self.items().iter().chain(self.entries().iter().map(|(_, value)| value))
    }

    pub(super) fn holds_secret(&self) -> bool {
        self.is_secret || self.children().any(Self::holds_secret)
    }

    /// With numbers in decimal, as [`Project`](super::project::Project) leaves them. Null entries are dropped.
    pub(super) fn to_json(&self) -> Json {
        match &self.shape {
            Shape::List(items, _) => items.iter().map(Self::to_json).collect(),
            Shape::Map(entries, _) => {
                let set = entries.iter().filter(|(_, value)| !value.is_null());
                set.map(|(key, value)| (key.text(), value.to_json())).collect()
            }
            Shape::Scalar(text, Style::Plain) => text.parse().unwrap_or_else(|_| self.text().into()),
            Shape::Scalar(text, _) => text.as_str().into(),
        }
    }

    /// A text that Talos reads as it would the original. Each entry and item starts a line.
    pub(super) fn write(&self) -> Written<'_> {
        let mut written = Written { text: String::new(), lines: vec![self] };
        written.value(self);
        written
    }

    /// Removes the entry whose value starts this line of [`Self::write`].
    pub(super) fn remove_line(&mut self, line: usize) -> Option<Self> {
        self.remove_after(&mut line.checked_sub(1)?)
    }

    fn remove_after(&mut self, lines: &mut usize) -> Option<Self> {
        match &mut self.shape {
            Shape::Scalar(..) => None,
            Shape::List(items, _) => items.iter_mut().find_map(|item| {
                *lines = lines.checked_sub(1)?;
                item.remove_after(lines)
            }),
            Shape::Map(entries, _) => {
                for index in 0..entries.len() {
                    *lines = lines.checked_sub(1)?;
                    if *lines == 0 {
                        return Some(entries.remove(index).0);
                    }
                    if let Some(key) = entries[index].1.remove_after(lines) {
                        return Some(key);
                    }
                }
                None
            }
        }
    }
}

/// A missing key gives null.
impl Index<&str> for Yaml {
    type Output = Self;

    fn index(&self, name: &str) -> &Self {
        self.entries().iter().find(|(key, _)| key.text() == name).map_or(&NULL, |(_, value)| value)
    }
}

impl From<&str> for Yaml {
    fn from(text: &str) -> Self {
        Self::new(Shape::Scalar(text.to_owned(), Style::DoubleQuoted))
    }
}

/// Null entries are dropped.
impl From<&Json> for Yaml {
    fn from(json: &Json) -> Self {
        match json {
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => Self::list(items.iter().map(Self::from)),
            Json::Object(entries) => {
                let set = entries.iter().filter(|(_, value)| !value.is_null());
                Self::map(set.map(|(key, value)| (key.as_str(), value.into())))
            }
            other => Self::new(Shape::Scalar(other.to_string(), Style::Plain)),
        }
    }
}

pub(super) struct Written<'a> {
    pub(super) text: String,
    lines: Vec<&'a Yaml>,
}

impl<'a> Written<'a> {
    /// Where the value on this line of the text was read from.
    pub(super) fn origin(&self, line: usize) -> Option<&'a str> {
        let (before, after) = self.lines.split_at_checked(line)?;
        before.iter().rev().chain(after).find_map(|value| value.origin.as_deref())
    }

    fn value(&mut self, value: &'a Yaml) {
        let may_be_typed = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "+-._".contains(c));
        match &value.shape {
            _ if value.is_null() => self.text.push_str("null"),
            Shape::Scalar(text, Style::Plain) if may_be_typed(text) && text != "-" => self.text.push_str(text),
            Shape::Scalar(text, _) => self.quote(text),
            Shape::List(items, _) => self.collection(['[', ']'], items.iter().map(|item| (None, item))),
            Shape::Map(entries, _) => {
                self.collection(['{', '}'], entries.iter().map(|(key, value)| (Some(key), value)))
            }
        }
    }

    fn collection(&mut self, [open, close]: [char; 2], members: impl Iterator<Item = (Option<&'a Yaml>, &'a Yaml)>) {
        self.text.push(open);
        for (key, value) in members {
            self.text.push_str("\n ");
            self.lines.push(value);
            if let Some(key) = key {
                self.quote(key.text());
                self.text.push_str(": ");
            }
            self.value(value);
            self.text.push(',');
        }
        self.text.push(close);
    }

    fn quote(&mut self, text: &str) {
        self.text.push('"');
        for c in text.chars() {
            match c {
                '"' | '\\' => self.text.extend(['\\', c]),
                ' '..='~' => self.text.push(c),
                _ => self.text.push_str(&format!("\\U{:08X}", u32::from(c))),
            }
        }
        self.text.push('"');
    }
}
