//! Finds a path's line and column. The file is read again for that, since only errors need it.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;
use talos_config::Position;

use super::parse;

/// The nearest place to a field of the object of this kind and name.
pub(super) fn in_object(text: &str, kind: &str, name: &str, path: &str) -> Option<Position> {
    descend(&find(text, kind, name)?, &steps(path)).1
}

fn find(text: &str, kind: &str, name: &str) -> Option<Spanned<Tree>> {
    let mut candidates: Vec<Spanned<Tree>> = serde_saphyr::from_multiple_with_options(text, parse::options()).ok()?;
    while let Some(candidate) = candidates.pop() {
        let its_name = candidate.value.field("metadata").and_then(|(_, it)| it.value.text_of("name"));
        if candidate.value.text_of("kind") == Some(kind) && its_name.unwrap_or_default() == name {
            return Some(candidate);
        }
        match candidate.value {
            Tree::List(items) => candidates.extend(items),
            Tree::Map(fields) => {
                candidates.extend(fields.into_iter().filter(|(key, _)| key.value == "items").map(|it| it.1))
            }
            Tree::Text(_) | Tree::Other => {}
        }
    }
    None
}

/// The same for a fault, whose path may instead be one of the Talos config, to be looked for in the object's patch.
/// `in_patch` is its position in the patch's own text.
pub(super) fn in_object_or_patch(
    text: &str,
    kind: &str,
    name: &str,
    path: &str,
    in_patch: Option<Position>,
) -> Option<Position> {
    let (object, steps) = (&find(text, kind, name)?, steps(path));
    let spec = object.value.field("spec").map(|(_, spec)| &spec.value);
    let content = |field| spec.and_then(|spec| spec.field(field));
    let leads_in = steps.first().is_some_and(|first| first == "spec");
    match (content("documents"), content("patch"), content("patchFrom")) {
        (Some((key, documents)), ..) if !leads_in => {
            in_documents(&documents.value, &steps).or(parse::position(key.referenced))
        }
        (_, Some((key, patch)), _) if !leads_in => {
            let key = parse::position(key.referenced)?;
            in_patch.and_then(|inner| in_block(text, key.line, patch.value.text()?, inner)).or(Some(key))
        }
        (.., Some((key, _))) if !leads_in => parse::position(key.referenced),
        _ => descend(object, &steps).1,
    }
}

/// How many of the steps exist below a node, and where the last of those is.
fn descend(mut node: &Spanned<Tree>, steps: &[String]) -> (usize, Option<Position>) {
    let mut found = (0, parse::position(node.referenced));
    for step in steps {
        let is_keyed_so =
            |item: &&Spanned<Tree>| item.value.fields().iter().any(|(_, it)| it.value.text() == Some(step));
        let items = node.value.items();
        let item =
            step.parse().ok().and_then(|index: usize| items.get(index)).or_else(|| items.iter().find(is_keyed_so));
        let field = node.value.field(step).map(|(key, value)| (key.referenced, value));
        let Some((location, next)) = field.or(item.map(|item| (item.referenced, item))) else { break };
        (found, node) = ((found.0 + 1, parse::position(location)), next);
    }
    found
}

/// The place in whichever document has the most of the path.
fn in_documents(documents: &Tree, steps: &[String]) -> Option<Position> {
    let depth = |document: &Spanned<Tree>| {
        let header = ["kind", "name"].into_iter().filter_map(|key| document.value.text_of(key));
        let skipped = header.zip(steps).take_while(|(header, step)| header == step).count();
        let (depth, position) = descend(document, &steps[skipped..]);
        (skipped + depth, position)
    };
    documents.items().iter().map(depth).filter(|(depth, _)| *depth > 0).max_by_key(|(depth, _)| *depth)?.1
}

/// Maps a position in a literal block, which starts on the line after its key, to the file.
fn in_block(file: &str, key_line: u32, block: &str, inner: Position) -> Option<Position> {
    let nth_line =
        |text: &'_ str, line: u32| Some(text.lines().nth(usize::try_from(line).ok()?.checked_sub(1)?)?.to_owned());
    let line = key_line + inner.line;
    let indent = nth_line(file, line)?.strip_suffix(&nth_line(block, inner.line)?)?.chars().count();
    Some(Position { line, column: inner.column + u32::try_from(indent).ok()? })
}

/// Splits `Kind[name].a["b.c"][0]` into its steps.
fn steps(mut path: &str) -> Vec<String> {
    let mut steps = Vec::new();
    while !path.is_empty() {
        let (step, rest) = match (path.strip_prefix("[\""), path.strip_prefix('[')) {
            (Some(quoted), _) => quoted.split_once("\"]").unwrap_or((quoted, "")),
            (_, Some(bracketed)) => bracketed.split_once(']').unwrap_or((bracketed, "")),
            _ => path.split_at(path.find(['.', '[']).unwrap_or(path.len())),
        };
        steps.push(step.to_owned());
        path = rest.strip_prefix('.').unwrap_or(rest);
    }
    steps
}

enum Tree {
    Map(Vec<(Spanned<String>, Spanned<Tree>)>),
    List(Vec<Spanned<Tree>>),
    Text(String),
    Other,
}

impl Tree {
    fn fields(&self) -> &[(Spanned<String>, Spanned<Self>)] {
        if let Self::Map(fields) = self { fields } else { &[] }
    }

    fn items(&self) -> &[Spanned<Self>] {
        if let Self::List(items) = self { items } else { &[] }
    }

    fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    fn field(&self, name: &str) -> Option<&(Spanned<String>, Spanned<Self>)> {
        self.fields().iter().find(|(key, _)| key.value == name)
    }

    fn text_of(&self, name: &str) -> Option<&str> {
        self.field(name)?.1.value.text()
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TreeVisitor)
    }
}

struct TreeVisitor;

macro_rules! other_scalars {
    ($($method:ident($($value:ty)?)),+) => {$(
        fn $method<E: Error>(self $(, _: $value)?) -> Result<Tree, E> {
            Ok(Tree::Other)
        }
    )+};
}

impl<'de> Visitor<'de> for TreeVisitor {
    type Value = Tree;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any YAML")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Tree, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Tree::Map)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Tree, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Tree::List)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Tree, E> {
        Ok(Tree::Text(text.to_owned()))
    }

    other_scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_unit(), visit_none());
}
