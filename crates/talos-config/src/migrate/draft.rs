//! One move, made on a copy so that it can be given up.

use serde_json::{Value as Json, json};

use super::{
    moves::{Form, Move},
    tree::{self, Documents, entries, get, identity, is_directive},
};
use crate::decode::DIRECTIVE;

/// Why a section stays as it is. It quotes no value.
pub(super) struct Stay(pub(super) String);

pub(super) fn stay<T>(why: impl Into<String>) -> Result<T, Stay> {
    Err(Stay(why.into()))
}

/// What is being converted.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    /// The legacy document before any move.
    pub(super) original: &'a Json,
    /// In a patch an absent field says nothing. In a config it has its default.
    pub(super) is_patch: bool,
    pub(super) is_control_plane: bool,
}

pub(super) struct Draft<'a> {
    pub(super) subject: Subject<'a>,
    /// What is left of the legacy document.
    pub(super) legacy: Json,
    /// The body of the move's first kind; null for no such document.
    pub(super) body: Json,
    documents: Vec<Json>,
    notes: Vec<&'static str>,
}

/// The outcome of a move that was made.
pub(super) struct Moved {
    pub(super) result: Documents,
    pub(super) kinds: Vec<String>,
    pub(super) notes: Vec<&'static str>,
}

impl Draft<'_> {
    pub(super) fn take(&mut self, path: &str) -> Json {
        tree::take(&mut self.legacy, path)
    }

    /// Takes a value that changes its shape, which a directive cannot follow.
    pub(super) fn take_value(&mut self, path: &str) -> Result<Json, Stay> {
        Some(self.take(path)).filter(|value| !is_directive(value)).ok_or_else(|| no_directive(path))
    }

    /// Sets a field of the body, unless it is set.
    pub(super) fn put(&mut self, path: &str, value: impl Into<Json>) {
        tree::put(&mut self.body, path, value.into());
    }

    pub(super) fn add(&mut self, kind: &str, name: Option<&str>, body: Json) {
        self.documents.push(tree::document(kind, name, body));
    }

    /// Sees to it that there is no such document.
    pub(super) fn remove(&mut self, kind: &str, name: Option<&str>) {
        if self.subject.is_patch {
            self.add(kind, name, tree::deletion());
        }
    }

    pub(super) fn note(&mut self, note: &'static str) {
        self.notes.push(note);
    }
}

pub(super) fn no_directive(path: &str) -> Stay {
    Stay(format!("a document cannot say what the `{DIRECTIVE}` in {path} says"))
}

pub(super) fn pem(value: &Json, path: &str) -> Result<Json, Stay> {
    match tree::from_base64(value) {
        _ if value.is_null() => Ok(Json::Null),
        Some(text) => Ok(text.into()),
        None => stay(format!("{path} does not hold PEM text")),
    }
}

impl Move {
    /// The sections that the legacy document has, or that a directive above them reaches.
    pub(super) fn present(&self, legacy: &Json) -> Vec<&'static str> {
        let is_present = |path: &&str| !get(legacy, path).is_null() || directive_above(legacy, path).is_some();
        self.sections.iter().copied().filter(is_present).collect()
    }

    pub(super) fn make(&self, from: &Documents, subject: Subject<'_>) -> Result<Moved, Stay> {
        if let Some(above) = self.sections.iter().find_map(|path| directive_above(&from.legacy, path)) {
            return Err(no_directive(above));
        }
        let legacy = from.legacy.clone();
        let mut draft = Draft { subject, legacy, body: Json::Null, documents: Vec::new(), notes: Vec::new() };
        let home = self.sections.first().copied().unwrap_or_default();
        let same = self.same.iter().map(|field| (format!("{home}.{field}"), *field, Form::Same));
        for (from, to, form) in same.chain(self.fields.iter().map(|&(from, to, form)| (from.to_owned(), to, form))) {
            let value = match form {
                Form::Same => draft.take(&from),
                Form::Negated => draft.take_value(&from)?.as_bool().map(|on| !on).into(),
                Form::Pem => pem(&draft.take_value(&from)?, &from)?,
            };
            draft.put(to, value);
        }
        (self.rule)(&mut draft)?;

        let mut left = Vec::new();
        self.sections.iter().for_each(|path| leaves(path, &draft.take(path), &mut left));
        if let Some(path) = left.iter().find_map(|path| path.strip_suffix(DIRECTIVE)) {
            return Err(no_directive(path.trim_end_matches('.')));
        } else if !left.is_empty() {
            return stay(format!("{} has no place for {}", self.kind(), left.join(", ")));
        }

        let Draft { legacy, body, mut documents, notes, .. } = draft;
        if !body.is_null() {
            documents.insert(0, tree::document(self.kind(), None, body));
        }
        let mut kinds: Vec<_> = documents.iter().map(describe).collect();
        kinds.dedup();
        Ok(Moved { result: Documents { legacy, others: self.join(from.others.clone(), documents)? }, kinds, notes })
    }

    fn join(&self, mut documents: Vec<Json>, new: Vec<Json>) -> Result<Vec<Json>, Stay> {
        let old = documents.len();
        for document in new {
            let kind = tree::text(&document["kind"]).to_owned();
            let twin = documents.iter_mut().enumerate().rfind(|(_, other)| identity(other) == identity(&document));
            match twin {
                Some((index, twin)) if index < old && is_directive(twin) => *twin = document,
                Some((index, twin)) if index < old && self.joins => tree::fill(twin, document),
                Some((index, _)) if index < old => return stay(format!("there is such a {kind} already")),
                Some((_, twin)) if !is_directive(twin) => return stay(format!("two {kind} would have one name")),
                _ => documents.push(document),
            }
        }
        Ok(documents)
    }
}

fn describe(document: &Json) -> String {
    let kind = tree::text(&document["kind"]);
    if is_directive(document) { format!("a deletion of {kind}") } else { kind.to_owned() }
}

fn directive_above<'a>(legacy: &Json, path: &'a str) -> Option<&'a str> {
    path.match_indices('.').filter_map(|(end, _)| path.get(..end)).find(|above| is_directive(get(legacy, above)))
}

/// The paths of all that a tree still says.
fn leaves(path: &str, tree: &Json, found: &mut Vec<String>) {
    if tree.is_object() {
        entries(tree).for_each(|(key, value)| leaves(&format!("{path}.{key}"), value, found));
    } else if !tree.is_null() && *tree != json!([]) {
        found.push(path.to_owned());
    }
}
