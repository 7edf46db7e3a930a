//! Strategic merge of decoded values.
//!
//! A patch is in normal form too, so the zero values that Talos's merge ignores in a struct are already gone.

use std::collections::{BTreeSet, HashMap};

use crate::{
    Error,
    encode::canonical,
    error::Reason,
    format::{Format, Url},
    node::{Entries, Node, Value},
    path::Path,
    schema::{Merge, Place, Type},
};

pub(super) fn merge(place: Place, target: &mut Node, patch: &Node, path: &Path<'_>) -> Result<(), Error> {
    if patch.replaces() || matches!(place.ty, Type::Argument) || *target.value() == Value::Null {
        *target = graft(place, patch, path)?;
        return Ok(());
    }
    match (place.ty, target.value(), patch.value()) {
        (_, Value::Map(_), Value::Map(_)) | (_, Value::List(_), Value::List(_)) => {
            merge_into(place, target, patch, path)?
        }
        (Type::Any, old, new) if old.noun() != new.noun() => {
            return Err(Error::new(path, Reason::Mismatch { patch: new.noun(), existing: old.noun() }, patch.origin()));
        }
        // In a map, an empty value creates its key but does not overwrite it.
        (Type::Any | Type::Text, _, new @ (Value::Text(_) | Value::Int(_))) if new.is_zero() => {}
        (Type::Unknown, _, Value::Null) => {}
        (Type::Formatted(Format::Url), ..) => *target = merged_url(target, patch).unwrap_or_else(|| patch.clone()),
        _ => *target = graft(place, patch, path)?,
    }
    Ok(())
}

/// A part of a patch as a part of a config. It is shared as it is, unless it has an empty replacement to drop,
/// or is a list whose items may merge with each other.
pub(super) fn graft(place: Place, patch: &Node, path: &Path<'_>) -> Result<Node, Error> {
    let empty = match patch.value() {
        Value::List(_) if matches!(place.merge, Merge::ByKey(_)) => Value::List(Vec::new()),
        _ if !patch.any(&|node| node.replaces() && node.value().is_zero()) => return Ok(patch.clone()),
        Value::List(_) => Value::List(Vec::new()),
        _ => Value::Map(Entries::new()),
    };
    let mut node = Node::new(empty, patch.origin());
    merge_into(place, &mut node, patch, path)?;
    Ok(node)
}

fn merge_into(place: Place, target: &mut Node, patch: &Node, path: &Path<'_>) -> Result<(), Error> {
    match target.value_mut() {
        Value::Map(entries) => merge_entries(place, entries, patch, path),
        Value::List(items) => merge_items(place, items, patch, path),
        _ => Ok(()),
    }
}

fn merge_entries(place: Place, entries: &mut Entries, patch: &Node, path: &Path<'_>) -> Result<(), Error> {
    for (key, value) in patch.entries() {
        let (child, path) = (place.child(key), path.key(key));
        let merged = match entries.remove(key) {
            Some(mut existing) => merge(child, &mut existing, value, &path).map(|()| existing)?,
            None => graft(child, value, &path)?,
        };
        if !place.ty.field(key).is_some_and(|field| field.is_unset(merged.value())) {
            entries.insert(key.clone(), merged);
        }
    }
    Ok(())
}

fn merge_items(place: Place, items: &mut Vec<Node>, patch: &Node, path: &Path<'_>) -> Result<(), Error> {
    let keys = match place.merge {
        Merge::ByKey(keys) | Merge::ReplaceByKey(keys) => keys,
        Merge::ByType | Merge::Replace => &[],
    };
    let mut holders = HashMap::<_, BTreeSet<usize>>::new();
    for (index, item) in items.iter().enumerate() {
        identities(item, keys).for_each(|identity| _ = holders.entry(identity).or_default().insert(index));
    }
    for (index, new) in patch.items().iter().enumerate() {
        let path = path.index(index);
        let matching = identities(new, keys).next().and_then(|identity| holders.get(&identity));
        let merges = matches!(place.merge, Merge::ByKey(_));
        let found = matching.and_then(|indices| if merges { indices.first() } else { indices.last() }).copied();
        let index = found.unwrap_or(items.len());
        match items.get_mut(index) {
            Some(old) if merges => {
                identities(old, keys).for_each(|identity| _ = holders.entry(identity).or_default().remove(&index));
                merge(place.item(), old, new, &path)?;
            }
            Some(old) => *old = graft(place.item(), new, &path)?,
            None => items.push(graft(place.item(), new, &path)?),
        }
        // Later items of the patch find this one as it is now. Where items are replaced, they do not find it at all.
        for identity in items.get(index).filter(|_| merges).into_iter().flat_map(|item| identities(item, keys)) {
            holders.entry(identity).or_default().insert(index);
        }
    }
    Ok(())
}

/// What an item of a keyed list can be matched by, best first.
fn identities(item: &Node, keys: &'static [&'static str]) -> impl Iterator<Item = (&'static str, String)> {
    keys.iter().filter_map(move |key| match item.get(key) {
        // Talos compares a selector's `physical` by its address in memory, so such a selector equals no other.
        Some(value) if value.get("physical").is_some() => None,
        Some(value) => Some((*key, canonical(value))),
        None => (keys.len() == 1).then(|| (*key, String::new())),
    })
}

/// Talos merges a URL part by part, so a path or a query outlives a patch that has none.
fn merged_url(old: &Node, new: &Node) -> Option<Node> {
    let text = Url::parse(new.text()?)?.or(Url::parse(old.text()?)?).to_string();
    let keeps_a_secret = old.origin().source.is_secret() && Some(text.as_str()) != new.text();
    Some(Node::new(Value::Text(text.into()), if keeps_a_secret { old.origin() } else { new.origin() }))
}
