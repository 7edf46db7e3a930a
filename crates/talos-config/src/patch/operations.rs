//! RFC 6902 patches. They see the legacy document as it would be written, so an omitted field does not exist.

use std::sync::Arc;

use crate::{
    Error, Source,
    config::Documents,
    decode::Decoder,
    document::DocumentId,
    error::Reason,
    path::Path,
    redact,
    schema::{Place, Type},
    source::Origin,
    yaml::{Entry, MAX_BYTES, MAX_DEPTH, Shape, Yaml},
};

pub(super) struct Operation {
    action: Action,
    target: Pointer,
    origin: Origin,
}

enum Action {
    Add(Yaml),
    Replace(Yaml),
    Test(Yaml),
    Remove,
    Move(Pointer),
    Copy(Pointer),
}

struct Pointer {
    steps: Vec<String>,
}

pub(super) fn parse(items: &[Yaml]) -> Result<Vec<Operation>, Error> {
    items.iter().enumerate().map(|(index, item)| Operation::parse(item, &Path::TOP.index(index))).collect()
}

pub(super) fn apply(operations: &[Operation], decoder: Decoder<'_>, documents: &mut Documents) -> Result<(), Error> {
    let Some(first) = operations.first() else { return Ok(()) };
    let id = DocumentId::LEGACY;
    let body = documents.get_mut(&id).ok_or_else(|| Error::new(Path::TOP, Reason::NoLegacyDocument, &first.origin))?;
    let (mut document, mut copied) = (id.join(body), 0);
    for operation in operations {
        operation.apply(&mut document, &mut copied)?;
    }
    *body = id.decode(&document, decoder)?;
    Ok(())
}

impl Operation {
    fn parse(item: &Yaml, path: &Path<'_>) -> Result<Self, Error> {
        if !matches!(item.shape, Shape::Map(_)) {
            return Err(Error::new(path, Reason::Expected("an RFC 6902 operation"), &item.origin));
        }
        let member = |key| item.get(key).ok_or_else(|| Error::new(path.key(key), Reason::Missing, &item.origin));
        let pointer = |key| Pointer::parse(member(key)?, &path.key(key));
        let op = member("op")?;
        let action = match op.spelling().map_or("", |op| op) {
            "add" => Action::Add(member("value")?.clone()),
            "replace" => Action::Replace(member("value")?.clone()),
            "test" => Action::Test(member("value")?.clone()),
            "remove" => Action::Remove,
            "move" => Action::Move(pointer("from")?),
            "copy" => Action::Copy(pointer("from")?),
            _ => {
                let choices = &["add", "remove", "replace", "move", "copy", "test"];
                return Err(Error::new(path.key("op"), Reason::ExpectedChoice(choices), &op.origin));
            }
        };
        Ok(Self { action, target: pointer("path")?, origin: item.origin.clone() })
    }

    pub(super) fn holds_secret(&self) -> bool {
        let (Action::Add(value) | Action::Replace(value) | Action::Test(value)) = &self.action else { return false };
        redact::spells_secret(self.target.place(), value)
    }

    fn apply(&self, document: &mut Yaml, copied: &mut usize) -> Result<(), Error> {
        let refuse = |pointer: &Pointer, reason| Error::new(pointer.path(), reason, &self.origin);
        let missing = |pointer| refuse(pointer, Reason::NoSuchPath);
        let target = &self.target;
        let value = match &self.action {
            Action::Add(value) | Action::Replace(value) => value.clone(),
            Action::Move(from) => from.take(document).ok_or_else(|| missing(from))?,
            Action::Copy(from) => find(document, &from.steps).ok_or_else(|| missing(from))?.clone(),
            Action::Remove => return target.take(document).map(drop).ok_or_else(|| missing(target)),
            Action::Test(expected) => {
                let found = find(document, &target.steps).map(|found| found.to_json()).unwrap_or_default();
                return if found == expected.to_json() { Ok(()) } else { Err(refuse(target, Reason::TestFailed)) };
            }
        };
        let extent = value.extent();
        if matches!(self.action, Action::Copy(_) | Action::Move(_)) {
            *copied += extent.weight;
        }
        if *copied > MAX_BYTES {
            return Err(refuse(target, Reason::Expansion("copies")));
        }
        if target.steps.len() + extent.depth > MAX_DEPTH {
            return Err(refuse(target, Reason::TooDeep));
        }
        let value = match &self.action {
            Action::Copy(from) | Action::Move(from) => self.adopt(from.place(), &value),
            _ => value,
        };
        self.put(document, value).ok_or_else(|| missing(target))
    }

    /// Makes a value this patch's own, so that it is checked in its new place. What was hidden stays hidden.
    fn adopt(&self, from: Place, value: &Yaml) -> Yaml {
        let shape = match &value.shape {
            Shape::List(items) => Shape::List(Arc::new(items.iter().map(|it| self.adopt(from.item(), it)).collect())),
            Shape::Map(entries) => {
                let adopt =
                    |entry: &Entry| Entry::new(entry.key.clone(), self.adopt(from.child(&entry.key), &entry.value));
                Shape::Map(Arc::new(entries.iter().map(adopt).collect()))
            }
            scalar => scalar.clone(),
        };
        let mut origin = self.origin.clone();
        if from.is_hidden() || value.origin.source.is_secret() {
            origin.source = Source::secret(origin.source.name());
        }
        Yaml { shape, origin }
    }

    /// Against the RFC, but like `talosctl`, `replace` adds a key that is not there.
    fn put(&self, document: &mut Yaml, value: Yaml) -> Option<()> {
        let Some((last, parent)) = self.target.steps.split_last() else {
            *document = value;
            return Some(());
        };
        match &mut find(document, parent)?.shape {
            Shape::Map(entries) => {
                let entries = Arc::make_mut(entries);
                entries.retain(|entry| *entry.key != **last);
                entries.push(Entry { key: last.as_str().into(), key_origin: self.origin.clone(), value });
            }
            Shape::List(items) if matches!(self.action, Action::Replace(_)) => {
                let index = index(last, items.len())?;
                *Arc::make_mut(items).get_mut(index)? = value;
            }
            Shape::List(items) => {
                let index = if last == "-" { items.len() } else { index(last, items.len() + 1)? };
                Arc::make_mut(items).insert(index, value);
            }
            _ => return None,
        }
        Some(())
    }
}

impl Pointer {
    fn parse(yaml: &Yaml, path: &Path<'_>) -> Result<Self, Error> {
        let Some(text) = yaml.spelling().filter(|text| !yaml.is_null() && (text.is_empty() || text.starts_with('/')))
        else {
            return Err(Error::new(path, Reason::Expected("a JSON pointer such as /machine/type"), &yaml.origin));
        };
        let steps: Vec<_> = text.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
        if steps.len() > MAX_DEPTH {
            return Err(Error::new(path, Reason::TooDeep, &yaml.origin));
        }
        Ok(Self { steps })
    }

    fn place(&self) -> Place {
        self.steps.iter().fold(DocumentId::LEGACY.place(), |place, step| match place.ty {
            Type::List(_) => place.item(),
            _ => place.child(step),
        })
    }

    /// The pointer in the notation of all other paths.
    fn path(&self) -> String {
        self.steps.iter().fold(String::new(), |parent, step| match step.parse() {
            Ok(index) => Path::Root(&parent).index(index).to_string(),
            Err(_) => Path::Root(&parent).key(step).to_string(),
        })
    }

    fn take(&self, document: &mut Yaml) -> Option<Yaml> {
        let (last, parent) = self.steps.split_last()?;
        match &mut find(document, parent)?.shape {
            Shape::Map(entries) => {
                let index = entries.iter().position(|entry| *entry.key == **last)?;
                Some(Arc::make_mut(entries).remove(index).value)
            }
            Shape::List(items) => index(last, items.len()).map(|index| Arc::make_mut(items).remove(index)),
            _ => None,
        }
    }
}

fn find<'a>(document: &'a mut Yaml, steps: &[String]) -> Option<&'a mut Yaml> {
    steps.iter().try_fold(document, |node, step| match &mut node.shape {
        Shape::Map(entries) => Some(&mut Arc::make_mut(entries).iter_mut().find(|entry| *entry.key == **step)?.value),
        Shape::List(items) => index(step, items.len()).and_then(|index| Arc::make_mut(items).get_mut(index)),
        _ => None,
    })
}

/// An index below `len`. A negative one counts from the end.
fn index(step: &str, len: usize) -> Option<usize> {
    let index = match step.strip_prefix('-') {
        Some(from_end) => len.checked_sub(from_end.parse().ok()?)?,
        None => step.parse().ok()?,
    };
    (index < len).then_some(index)
}
