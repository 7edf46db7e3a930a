//! What differs between two configs, value by value, and what each difference takes to apply.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use indexmap::IndexMap;

use crate::{
    Config, Contract, Impact, Source,
    document::DocumentId,
    encode::canonical,
    node::{Node, Value},
    path::Path,
    redact::{MASK, redact},
    schema::{LEGACY, Merge, Place, Type},
};

/// One value that was added, removed or changed. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// Such as `machine.sysctls["vm.swappiness"]` or `UserVolumeConfig[data].provisioning.minSize`.
    pub path: String,
    /// The old value on one line, if there was one.
    pub old: Option<String>,
    /// The new value on one line, if there is one.
    pub new: Option<String>,
    document: String,
    sources: Vec<Source>,
    impact: Impact,
    is_immediate: bool,
    is_from_bundle: bool,
}

impl Difference {
    /// The document that it is in, such as `UserVolumeConfig[data]`; `Config` for the legacy one.
    pub fn document(&self) -> &str {
        &self.document
    }

    /// Where the new value came from: several sources for a list that patches added to, none for a removal.
    pub fn sources(&self) -> Vec<Source> {
        self.sources.clone()
    }

    /// What the change takes on a machine that runs this release of Talos.
    pub fn impact(&self, running: Contract) -> Impact {
        if self.is_immediate || running.has(14) { self.impact } else { Impact::Reboot }
    }

    /// Whether it touches a key, CA, token, id or encryption secret that comes from the secrets bundle.
    pub fn is_from_bundle(&self) -> bool {
        self.is_from_bundle
    }
}

/// The differences in meaning between two configs.
///
/// Maps and documents are compared value by value, also when only one side has them. A list is one value, unless
/// Talos merges it by key.
pub fn diff(old: &Config, new: &Config) -> Vec<Difference> {
    let mut differ = Differ::default();
    let removed = old.documents.keys().filter(|id| !new.documents.contains_key(*id));
    for id in new.documents.keys().chain(removed) {
        differ.document(id, Pair { old: old.documents.get(id), new: new.documents.get(id) });
    }
    let (before, after) = (shared_order(old, new), shared_order(new, old));
    for ((kind, before), after) in before.iter().zip(after.values()).filter(|((_, before), after)| before != after) {
        let names = |ids: &[&DocumentId]| ids.iter().map(|id| id.name.as_deref().unwrap_or("").to_owned()).collect();
        let place = Place::root(before.first().and_then(|id| id.spec()));
        differ.reordered(place, &Path::TOP.key(kind.0), names(before), names(after));
    }
    differ.found
}

/// Talos decides where a volume goes, how large it is and how it is formatted only until the volume exists.
fn is_read_once(id: &DocumentId, field: &str) -> bool {
    ["UserVolumeConfig", "RawVolumeConfig", "SwapVolumeConfig"].contains(&id.kind())
        && [".provisioning.", ".filesystem.type"].iter().any(|start| field.starts_with(start))
}

/// By kind, the documents whose order matters and that the other config has too.
fn shared_order<'a>(config: &'a Config, other: &Config) -> BTreeMap<(&'a str, &'a str), Vec<&'a DocumentId>> {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for id in config.documents.keys().filter(|id| id.is_ordered() && other.documents.contains_key(*id)) {
        kinds.entry((id.kind(), id.api_version())).or_default().push(id);
    }
    kinds
}

#[derive(Clone, Copy)]
struct Pair<'a> {
    old: Option<&'a Node>,
    new: Option<&'a Node>,
}

impl<'a> Pair<'a> {
    fn sides(self) -> impl Iterator<Item = &'a Node> {
        self.old.into_iter().chain(self.new)
    }

    fn map(self, step: impl Fn(&'a Node) -> Option<&'a Node>) -> Self {
        Self { old: self.old.and_then(&step), new: self.new.and_then(&step) }
    }
}

#[derive(Default)]
struct Differ {
    found: Vec<Difference>,
}

impl Differ {
    fn document(&mut self, id: &DocumentId, pair: Pair<'_>) {
        if pair.old == pair.new {
            return;
        }
        let (start, label) = (self.found.len(), id.to_string());
        self.compare(id.place(), &Path::Root(&label), pair);
        // The first accepted CA is the bundle's only on a worker, which has no issuing CA.
        let is_worker = pair.old.is_some_and(|old| old.get("issuingCA").is_none());
        for difference in self.found.iter_mut().skip(start) {
            difference.document = if id.is_legacy() { LEGACY.name.to_owned() } else { label.clone() };
            if pair.sides().count() == 2 && is_read_once(id, difference.path.strip_prefix(&label).unwrap_or_default()) {
                (difference.impact, difference.is_immediate) = (Impact::InstallOnly, true);
            } else if difference.path == "KubeAPIServerCAConfig.acceptedCAs" {
                difference.is_from_bundle &= is_worker;
            } else if difference.path.is_empty() {
                difference.path = LEGACY.name.to_owned();
            }
        }
    }

    fn compare(&mut self, place: Place, path: &Path<'_>, pair: Pair<'_>) {
        if pair.old == pair.new {
            return;
        }
        let keys: BTreeSet<_> = pair.sides().flat_map(Node::entries).map(|(key, _)| key).collect();
        if !keys.is_empty() && pair.sides().all(|side| matches!(side.value(), Value::Map(_))) {
            let start = self.found.len();
            for key in keys {
                self.compare(place.child(key), &path.key(key), pair.map(|side| side.get(key)));
            }
            // Talos's rule for rebooting excuses a field only if the section that holds it is on both sides.
            if !place.immediate && pair.sides().count() == 1 {
                self.found.iter_mut().skip(start).for_each(|difference| difference.is_immediate = false);
            }
        } else if let Some((old, new)) = by_key(place, pair.old).zip(by_key(place, pair.new)) {
            self.keyed_lists(place, path, &old, &new);
        } else {
            self.leaf(place, path, pair);
        }
    }

    fn keyed_lists(&mut self, place: Place, path: &Path<'_>, old: &Keyed<'_>, new: &Keyed<'_>) {
        for key in new.keys().chain(old.keys().filter(|key| !new.contains_key(*key))) {
            self.compare(
                place.item(),
                &path.named(key),
                Pair { old: old.get(key).copied(), new: new.get(key).copied() },
            );
        }
        let shared =
            |list: &Keyed<'_>, other: &Keyed<'_>| list.keys().filter(|key| other.contains_key(*key)).cloned().collect();
        let (before, after): (Vec<_>, Vec<_>) = (shared(old, new), shared(new, old));
        if before != after {
            self.reordered(place, path, before, after);
        }
    }

    fn reordered(&mut self, place: Place, path: &Path<'_>, before: Vec<String>, after: Vec<String>) {
        self.found.push(Difference {
            path: path.to_string(),
            old: Some(format!("order {before:?}")),
            new: Some(format!("order {after:?}")),
            document: path.to_string(),
            sources: Vec::new(),
            impact: place.impact,
            is_immediate: place.immediate,
            is_from_bundle: false,
        });
    }

    fn leaf(&mut self, place: Place, path: &Path<'_>, pair: Pair<'_>) {
        // A config read from a node does not know which of its values came from a Secret, so ask both sides.
        let is_masked = pair.sides().any(|side| side.any(&|node| node.origin().source.is_secret()));
        let show = |node| if is_masked { MASK.to_owned() } else { display(place, node) };
        let mut sources = Vec::new();
        pair.new.iter().for_each(|new| new.collect_sources(&mut sources));
        let first = pair.map(|side| side.items().first().or(Some(side)));
        self.found.push(Difference {
            path: path.to_string(),
            old: pair.old.map(show),
            new: pair.new.map(show),
            document: String::new(),
            sources,
            impact: if unknown_parts(place.ty, pair.old) == unknown_parts(place.ty, pair.new) {
                place.impact
            } else {
                Impact::Reboot
            },
            is_immediate: place.immediate,
            is_from_bundle: place.bundle && first.old != first.new,
        });
    }
}

type Keyed<'a> = IndexMap<String, &'a Node>;

/// The items of a list that Talos merges by key, if each has a key of its own.
fn by_key(place: Place, list: Option<&Node>) -> Option<Keyed<'_>> {
    let (Merge::ByKey([key, ..]) | Merge::ReplaceByKey([key, ..])) = place.merge else { return None };
    let items = list.map_or(&[][..], Node::items);
    let name = |item: &Node| item.get(key).map(|name| name.text().map_or_else(|| canonical(name), str::to_owned));
    let keyed: Keyed<'_> = items.iter().filter_map(|item| Some((name(item)?, item))).collect();
    (keyed.len() == items.len()).then_some(keyed)
}

/// The fields that the table lacks inside a value that is compared whole.
fn unknown_parts(ty: Type, node: Option<&Node>) -> HashSet<String> {
    let Some(node) = node else { return HashSet::new() };
    let in_items = node.items().iter().flat_map(|item| unknown_parts(ty.item(), Some(item)));
    let in_entries = node.entries().flat_map(|(key, value)| match ty.child(key) {
        Type::Unknown => HashSet::from([format!("{key}:{}", canonical(value))]),
        known => unknown_parts(known, Some(value)),
    });
    in_items.chain(in_entries).collect()
}

fn display(place: Place, node: &Node) -> String {
    if place.is_hidden() && !node.value().is_zero() {
        return MASK.to_owned();
    }
    let shown = redact(place, node);
    match shown.text() {
        Some(text) if !text.is_empty() && text.trim() == text && !text.contains(char::is_control) => text.to_owned(),
        _ => canonical(&shown),
    }
}
