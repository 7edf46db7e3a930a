//! The decoded form of a document: a tree whose subtrees are shared, and copied on write.
//!
//! Trees are in normal form. Scalars have one spelling, and a field that Talos cannot tell from an absent one is
//! absent. So two trees mean the same to Talos when they are equal.

use std::{collections::BTreeMap, sync::Arc};

use crate::{Source, source::Origin};

pub(crate) type Entries = BTreeMap<Arc<str>, Node>;

#[derive(Clone, PartialEq)]
pub(crate) enum Value {
    Null,
    Bool(bool),
    Int(i128),
    Text(Arc<str>),
    /// A scalar written back unquoted: a fraction, or whatever stood in a field that the table lacks.
    Literal(Arc<str>),
    List(Vec<Node>),
    Map(Entries),
}

#[derive(Clone)]
pub(crate) struct Node(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    value: Value,
    origin: Origin,
    /// In a patch: takes the place of the existing value instead of merging with it.
    replaces: bool,
}

impl Value {
    pub(crate) fn is_zero(&self) -> bool {
        match self {
            Self::Null | Self::Bool(false) | Self::Int(0) => true,
            Self::Text(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Map(entries) => entries.is_empty(),
            _ => false,
        }
    }

    pub(crate) fn noun(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) | Self::Literal(_) => "a number",
            Self::Text(_) => "text",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
        }
    }
}

impl Node {
    pub(crate) fn new(value: Value, origin: &Origin) -> Self {
        Self(Arc::new(Inner { value, origin: origin.clone(), replaces: false }))
    }

    pub(crate) fn replacing(mut self, replaces: bool) -> Self {
        Arc::make_mut(&mut self.0).replaces = replaces;
        self
    }

    pub(crate) fn replaces(&self) -> bool {
        self.0.replaces
    }

    pub(crate) fn value(&self) -> &Value {
        &self.0.value
    }

    pub(crate) fn value_mut(&mut self) -> &mut Value {
        &mut Arc::make_mut(&mut self.0).value
    }

    pub(crate) fn origin(&self) -> &Origin {
        &self.0.origin
    }

    pub(crate) fn set_origin(&mut self, origin: &Origin) {
        Arc::make_mut(&mut self.0).origin = origin.clone();
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        match self.value() {
            Value::Map(entries) => entries.get(key),
            _ => None,
        }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        match self.value() {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The items of a list; none for anything else.
    pub(crate) fn items(&self) -> &[Self] {
        match self.value() {
            Value::List(items) => items,
            _ => &[],
        }
    }

    /// The entries of a map in byte order of their keys; none for anything else.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&Arc<str>, &Self)> {
        let entries = match self.value() {
            Value::Map(entries) => Some(entries),
            _ => None,
        };
        entries.into_iter().flatten()
    }

    fn children(&self) -> impl Iterator<Item = &Self> {
        self.items().iter().chain(self.entries().map(|(_, child)| child))
    }

    /// Whether this node or one below it passes the test.
    pub(crate) fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.children().any(|child| child.any(test))
    }

    /// Adds, for each source that is not there yet, the origin of its outermost value at or below this node.
    pub(crate) fn collect_origins(&self, origins: &mut Vec<Origin>) {
        self.origin().add_to(origins);
        self.children().for_each(|child| child.collect_origins(origins));
    }

    /// Adds the sources of this node and of all below it, each once.
    pub(crate) fn collect_sources(&self, sources: &mut Vec<Source>) {
        if !sources.contains(&self.origin().source) {
            sources.push(self.origin().source.clone());
        }
        self.children().for_each(|child| child.collect_sources(sources));
    }
}

/// Origins do not count.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.value() == other.value()
    }
}
