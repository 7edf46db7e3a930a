//! Steps as the text of patches, in nothing but `talosctl`'s own syntax.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{Action, Edit};
use crate::{
    Source,
    decode::DIRECTIVE,
    document::DocumentId,
    encode::encode,
    source::Origin,
    yaml::{self, Entry, Shape, Yaml},
};

/// The patches that take these steps, to be applied in order. They hold whatever secrets the steps do.
///
/// There are at most three: deletions that make room for a new value, the other documents, and RFC 6902 operations.
/// `talosctl` needs them apart. For a [`Patch`](crate::Patch) the first two may be joined by a `---` line.
pub fn write_edits(edits: &[Edit]) -> Vec<String> {
    let origin = Origin::from(Source::new("edit"));
    let (mut clearing, mut merging, mut operations) = (Documents::default(), Documents::default(), Vec::new());
    for edit in edits {
        let ty = edit.place().ty;
        match &edit.action {
            Action::Delete => {
                let refills =
                    |other: &Edit| other.action.value().is_some() && (&other.id, &other.keys) == (&edit.id, &edit.keys);
                let documents = if edits.iter().any(refills) { &mut clearing } else { &mut merging };
                *documents.slot(edit, &origin) = map([(DIRECTIVE, text("delete", &origin))], &origin);
            }
            Action::Merge(node) => *merging.slot(edit, &origin) = encode(ty, node),
            Action::Append(node) => match &mut merging.slot(edit, &origin).shape {
                Shape::List(items) => Arc::make_mut(items).push(encode(ty, node)),
                other => *other = Shape::List(vec![encode(ty, node)].into()),
            },
            Action::Put(node) => {
                let pointer: String =
                    edit.keys().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect();
                let members =
                    [("op", text("add", &origin)), ("path", text(&pointer, &origin)), ("value", encode(ty, node))];
                operations.push(map(members, &origin));
            }
        }
    }
    let operations = yaml::write((!operations.is_empty()).then(|| Yaml::list(operations, &origin)));
    [clearing.into_text(), merging.into_text(), operations].into_iter().filter(|text| !text.is_empty()).collect()
}

/// The documents of one patch, without their headers.
#[derive(Default)]
struct Documents(IndexMap<DocumentId, Yaml>);

impl Documents {
    fn slot(&mut self, edit: &Edit, origin: &Origin) -> &mut Yaml {
        let body = self.0.entry(edit.id.clone()).or_insert_with(|| map([], origin));
        edit.keys.iter().fold(body, |parent, key| child(parent, key))
    }

    fn into_text(self) -> String {
        yaml::write(self.0.into_iter().map(|(id, body)| {
            Yaml::map(id.header(&body.origin).chain(body.entries().iter().cloned()).collect(), &body.origin)
        }))
    }
}

fn child<'a>(parent: &'a mut Yaml, key: &Arc<str>) -> &'a mut Yaml {
    let empty = map([], &parent.origin);
    match parent {
        Yaml { shape: Shape::Map(entries), .. } => {
            let entries = Arc::make_mut(entries);
            // Steps come grouped by place, so the key is usually the last.
            let index = entries.iter().rposition(|entry| entry.key == *key).unwrap_or_else(|| {
                entries.push(Entry::new(key.clone(), empty));
                entries.len() - 1
            });
            &mut entries[index].value
        }
        other => {
            *other = empty;
            child(other, key)
        }
    }
}

fn map<const N: usize>(entries: [(&str, Yaml); N], origin: &Origin) -> Yaml {
    Yaml::map(entries.into_iter().map(|(key, value)| Entry::new(key, value)).collect(), origin)
}

fn text(text: &str, origin: &Origin) -> Yaml {
    Yaml::new(Shape::Text(text.into()), origin)
}
