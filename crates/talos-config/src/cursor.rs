//! Reading a config by path, where any step may be absent.

use crate::{
    Config,
    document::DocumentId,
    node::{Node, Value},
    path::Path,
    source::Origin,
};

/// A place in a config, whether or not it holds a value.
#[derive(Clone)]
pub(crate) struct Cursor<'a> {
    pub(crate) path: String,
    pub(crate) node: Option<&'a Node>,
    /// The name of the document, or the empty text.
    pub(crate) name: &'a str,
    /// The innermost value that there is on the way here.
    nearest: Option<&'a Node>,
}

impl Config {
    /// The place at a dotted path: `machine.ca.crt`, or `KubeletConfig.image` for a kind without names.
    pub(crate) fn at(&self, path: &str) -> Cursor<'_> {
        let (document, rest) = if path.as_bytes().first().is_some_and(u8::is_ascii_uppercase) {
            let (kind, rest) = path.split_once('.').unwrap_or((path, ""));
            (self.documents.iter().find(|(id, _)| id.spec().is_some_and(|spec| spec.name == kind)), rest)
        } else {
            (self.documents.first().filter(|(id, _)| id.is_legacy()), path)
        };
        match document {
            Some(named @ (DocumentId { name: Some(_), .. }, _)) => Cursor::root(named).at(rest),
            Some((_, body)) => Cursor { node: Some(body), nearest: Some(body), ..Cursor::absent(path) }.descend(rest),
            None => Cursor::absent(path),
        }
    }

    /// The first of some paths that holds a value, or else the last.
    pub(crate) fn either(&self, preferred: &str, fallback: &str) -> Cursor<'_> {
        Some(self.at(preferred)).filter(Cursor::is_set).unwrap_or_else(|| self.at(fallback))
    }

    /// The documents of a kind.
    pub(crate) fn all<'a>(&'a self, kind: &str) -> impl Iterator<Item = Cursor<'a>> {
        self.documents.iter().filter(move |(id, _)| id.spec().is_some_and(|spec| spec.name == kind)).map(Cursor::root)
    }
}

impl<'a> Cursor<'a> {
    pub(crate) fn root((id, body): (&'a DocumentId, &'a Node)) -> Self {
        Self { path: id.to_string(), node: Some(body), name: id.name.as_deref().unwrap_or(""), nearest: Some(body) }
    }

    pub(crate) fn holding(path: Path<'_>, node: &'a Node) -> Self {
        Self { node: Some(node), ..Self::lacking(path, node) }
    }

    pub(crate) fn lacking(path: Path<'_>, parent: &'a Node) -> Self {
        Self { path: path.to_string(), node: None, name: "", nearest: Some(parent) }
    }

    fn absent(path: &str) -> Self {
        Self { path: path.to_owned(), node: None, name: "", nearest: None }
    }

    fn step(&self, path: Path<'_>, node: Option<&'a Node>) -> Self {
        Self { path: path.to_string(), node, name: self.name, nearest: node.or(self.nearest) }
    }

    /// The place at a dotted path of field names below this one.
    pub(crate) fn at(&self, path: &str) -> Self {
        let dot = if self.path.is_empty() || path.is_empty() { "" } else { "." };
        Self { path: [&self.path, dot, path].concat(), ..*self }.descend(path)
    }

    /// Moves down, leaving the path as it is.
    fn descend(mut self, path: &str) -> Self {
        let mut keys = path.split_terminator('.');
        while let Some((node, key)) = self.node.and_then(|node| Some((node, keys.next()?))) {
            self.node = node.get(key);
            self.nearest = self.node.or(self.nearest);
        }
        self
    }

    pub(crate) fn items(&self) -> Vec<Self> {
        let items = self.node.map_or(&[][..], Node::items).iter().enumerate();
        items.map(|(index, item)| self.step(Path::Root(&self.path).index(index), Some(item))).collect()
    }

    pub(crate) fn entries(&self) -> Vec<(&'a str, Self)> {
        let entries = self.node.into_iter().flat_map(Node::entries);
        entries.map(|(key, value)| (&**key, self.step(Path::Root(&self.path).key(key), Some(value)))).collect()
    }

    pub(crate) fn is_set(&self) -> bool {
        self.node.is_some()
    }

    pub(crate) fn is(&self, expected: bool) -> bool {
        self.node.is_some_and(|node| *node.value() == Value::Bool(expected))
    }

    pub(crate) fn text(&self) -> Option<&'a str> {
        self.node?.text()
    }

    pub(crate) fn int(&self) -> Option<i128> {
        match self.node?.value() {
            Value::Int(value) => Some(*value),
            _ => None,
        }
    }

    /// Adds the origins of all that is here or, if nothing is, of the map that lacks it.
    pub(crate) fn collect_origins(&self, origins: &mut Vec<Origin>) {
        match (self.node, self.nearest) {
            (Some(node), _) => node.collect_origins(origins),
            (None, Some(parent)) => parent.origin().add_to(origins),
            (None, None) => {}
        }
    }
}
