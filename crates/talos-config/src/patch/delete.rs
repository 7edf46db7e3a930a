//! `$patch: delete` below the top of a document.

use std::sync::Arc;

use crate::{
    Error,
    decode::{DIRECTIVE, Decoder, expectation, unknown_key},
    document::DocumentId,
    error::Reason,
    node::{Entries, Node, Value},
    path::Path,
    schema::Type,
    source::Origin,
    yaml::{Entry, Shape, Yaml},
};

pub(super) struct Deletion {
    keys: Vec<Arc<str>>,
    /// For an item of the list at `keys`: a field, and the text that it holds.
    item: Option<(Arc<str>, Arc<str>)>,
    path: String,
    origin: Origin,
}

pub(super) fn is_directive(yaml: &Yaml) -> bool {
    yaml.get(DIRECTIVE).and_then(Yaml::spelling).is_some_and(|word| &**word == "delete")
}

/// Takes the directives out of a document, with every map and list that held nothing else.
pub(super) fn cut(id: &DocumentId, body: &Yaml, decoder: Decoder<'_>) -> Result<(Vec<Deletion>, Yaml), Error> {
    let mut cutter = Cutter { decoder, keys: Vec::new(), deletions: Vec::new() };
    let rest = cutter.cut(id.place().ty, body, &Path::Root(&id.to_string()))?;
    Ok((cutter.deletions, rest.unwrap_or_else(|| Yaml::map(Vec::new(), &body.origin))))
}

struct Cutter<'a> {
    decoder: Decoder<'a>,
    keys: Vec<Arc<str>>,
    deletions: Vec<Deletion>,
}

impl Cutter<'_> {
    fn cut(&mut self, ty: Type, yaml: &Yaml, path: &Path<'_>) -> Result<Option<Yaml>, Error> {
        match &yaml.shape {
            _ if !holds_directive(yaml) => Ok(Some(yaml.clone())),
            _ if is_directive(yaml) => {
                self.record(None, path, &yaml.origin);
                Ok(None)
            }
            Shape::List(items) => {
                let mut rest = Vec::new();
                for (index, item) in items.iter().enumerate() {
                    if is_directive(item) {
                        let selector = self.selector(ty, item, &path.index(index))?;
                        self.record(Some(selector), path, &item.origin);
                    } else if holds_directive(item) {
                        let reason = Reason::Undeletable("a part of a list item; delete the item and add it again");
                        return Err(Error::new(path.index(index), reason, &item.origin));
                    } else {
                        rest.push(item.clone());
                    }
                }
                Ok((!rest.is_empty()).then(|| Yaml::list(rest, &yaml.origin)))
            }
            _ if !matches!(ty, Type::Struct(_) | Type::Map(_) | Type::Any | Type::Unknown) => {
                Err(Error::new(path, expectation(ty), &yaml.origin))
            }
            _ => {
                let mut rest = Vec::new();
                for Entry { key, key_origin, value } in yaml.entries() {
                    let path = path.key(key);
                    if self.refuses_key(ty, key, key_origin) && holds_directive(value) {
                        return Err(Error::new(path, unknown_key(ty, key), key_origin));
                    }
                    self.keys.push(key.clone());
                    let value = self.cut(ty.child(key), value, &path)?;
                    self.keys.pop();
                    rest.extend(value.map(|value| Entry { key: key.clone(), key_origin: key_origin.clone(), value }));
                }
                Ok((!rest.is_empty()).then(|| Yaml::map(rest, &yaml.origin)))
            }
        }
    }

    /// Talos picks the item by the first key beside the directive, and ignores any others.
    fn selector(&self, list: Type, item: &Yaml, path: &Path<'_>) -> Result<(Arc<str>, Arc<str>), Error> {
        let refuse = |reason| Err(Error::new(path, reason, &item.origin));
        let mut others = item.entries().iter().filter(|entry| &*entry.key != DIRECTIVE);
        let (Type::Struct(_) | Type::Unknown, Some(entry)) = (list.item(), others.next()) else {
            return refuse(Reason::Undeletable("this item: it takes a list of objects, and a field to pick one by"));
        };
        if self.decoder.is_embedded() && others.next().is_some() {
            return refuse(Reason::AmbiguousDelete);
        }
        let path = path.key(&entry.key);
        if self.refuses_key(list.item(), &entry.key, &entry.key_origin) {
            return Err(Error::new(path, unknown_key(list.item(), &entry.key), &entry.key_origin));
        }
        match self.decoder.decode(list.item().child(&entry.key), &entry.value, &path)?.value() {
            Value::Text(text) => Ok((entry.key.clone(), text.clone())),
            _ => refuse(Reason::Undeletable("an item by a field that is not text")),
        }
    }

    fn refuses_key(&self, parent: Type, key: &str, origin: &Origin) -> bool {
        matches!(parent, Type::Struct(_))
            && parent.field(key).is_none()
            && !self.decoder.keeps_unknown_from(&origin.source)
    }

    fn record(&mut self, item: Option<(Arc<str>, Arc<str>)>, path: &Path<'_>, origin: &Origin) {
        self.deletions.push(Deletion { keys: self.keys.clone(), item, path: path.to_string(), origin: origin.clone() });
    }
}

fn holds_directive(yaml: &Yaml) -> bool {
    match &yaml.shape {
        Shape::List(items) => items.iter().any(holds_directive),
        _ => is_directive(yaml) || yaml.entries().iter().any(|entry| holds_directive(&entry.value)),
    }
}

impl Deletion {
    pub(super) fn apply(&self, ty: Type, body: &mut Node) -> Result<(), Error> {
        self.delete(ty, body, &self.keys)
            .map_err(|why| Error::new(&self.path, Reason::NothingToDelete(why), &self.origin))
    }

    fn delete(&self, ty: Type, node: &mut Node, keys: &[Arc<str>]) -> Result<(), &'static str> {
        const NO_KEY: &str = "the config has no such key";
        const NO_ITEM: &str = "no item of the list matches";

        let Some((key, rest)) = keys.split_first() else {
            let (Value::List(items), Some((field, text))) = (node.value_mut(), &self.item) else { return Err(NO_ITEM) };
            let index = items.iter().position(|item| item.get(field).and_then(Node::text) == Some(text));
            items.remove(index.ok_or(NO_ITEM)?);
            return Ok(());
        };
        let Value::Map(entries) = node.value_mut() else { return Err(NO_KEY) };
        let (field, child) = (ty.field(key), entries.remove(key));
        if rest.is_empty() && self.item.is_none() {
            if child.is_none() && field.is_none() {
                return Err(NO_KEY);
            }
            // So that a complaint about what is now missing names this patch.
            node.set_origin(&self.origin);
            return Ok(());
        }
        let mut child = match child {
            Some(child) => child,
            None if field.is_some_and(|field| !field.optional) => Node::new(Value::Map(Entries::new()), &self.origin),
            None => return Err(NO_KEY),
        };
        self.delete(ty.child(key), &mut child, rest)?;
        if !field.is_some_and(|field| field.is_unset(child.value())) {
            entries.insert(key.clone(), child);
        }
        Ok(())
    }
}
