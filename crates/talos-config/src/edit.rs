//! The inverse of patching: the small steps that lead from one config to another.
//!
//! Merging has corners: an empty value overwrites nothing, a URL keeps its old path, two list items with one key become
//! one. So no step is reasoned to be right. Each is written as a patch, applied and compared, and where it fails a
//! blunter one is tried.

mod write;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

pub use write::write_edits;

use crate::{
    Config, Patch, Source,
    document::DocumentId,
    encode::canonical,
    node::{Entries, Node, Value},
    path::Path,
    redact::redact,
    schema::{Merge, Place, Type},
};

/// One step from a config towards another. [`write_edits`] makes patches of any number of them.
///
/// Steps at one place, such as the items of a list, depend on their order. Two such steps are equal only if all before
/// them are too, so the steps that several configs have in common can always be applied first.
#[derive(Clone)]
pub struct Edit {
    id: DocumentId,
    keys: Keys,
    action: Action,
    source: Option<Source>,
    is_secret: bool,
    removes: bool,
    fingerprint: u64,
}

type Keys = Vec<Arc<str>>;

#[derive(Clone)]
enum Action {
    Delete,
    Merge(Node),
    Append(Node),
    /// By RFC 6902, which takes a value as it is.
    Put(Node),
}

impl Action {
    fn value(&self) -> Option<&Node> {
        match self {
            Self::Delete => None,
            Self::Merge(node) | Self::Append(node) | Self::Put(node) => Some(node),
        }
    }
}

impl Edit {
    /// The kind of its document; `Config` for the legacy one.
    pub fn kind(&self) -> &str {
        self.id.kind()
    }

    /// The keys that lead to its place in that document.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(|key| &**key)
    }

    /// Its place, as a [`Difference`](crate::Difference) names it.
    pub fn path(&self) -> String {
        self.keys().fold(self.id.to_string(), |parent, key| Path::Root(&parent).key(key).to_string())
    }

    /// Where the first new value at its place came from.
    pub fn source(&self) -> Option<&Source> {
        self.source.as_ref()
    }

    /// Whether it holds what [`Config::redacted`] hides, or must come after a step that does.
    pub fn is_secret(&self) -> bool {
        self.is_secret
    }

    /// Whether it deletes something, or must come after a step that does.
    pub fn removes(&self) -> bool {
        self.removes
    }

    /// Whether it takes an RFC 6902 operation, which cannot share a patch with documents.
    pub fn is_operation(&self) -> bool {
        matches!(self.action, Action::Put(_))
    }

    fn place(&self) -> Place {
        let place = self.keys().fold(self.id.place(), Place::child);
        if matches!(self.action, Action::Append(_)) { place.item() } else { place }
    }
}

impl PartialEq for Edit {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

impl Eq for Edit {}

impl Hash for Edit {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.fingerprint.hash(state);
    }
}

impl fmt::Debug for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Edit").field(&self.path()).finish()
    }
}

/// The steps that make `to` of `from`, in their order.
///
/// A value that no patch can hold is left out, such as one that [`Config::parse_lenient`] kept although its field does
/// not allow it. So compare the result.
pub fn edits(from: &Config, to: &Config) -> Vec<Edit> {
    let mut search = Search { from, to, found: Vec::new() };
    for id in from.documents.keys().filter(|id| !id.is_ordered() && !to.documents.contains_key(*id)) {
        search.attempt(id, &[], vec![Action::Delete]);
    }
    for (id, new) in to.documents.iter().filter(|(id, _)| !id.is_ordered()) {
        match from.documents.get(id) {
            // A part of a link or a volume would mean little in a patch of its own.
            None if id.name.is_some() => _ = search.attempt(id, &[], vec![Action::Merge(new.clone())]),
            old => _ = search.value(id, id.place(), &[], old, Some(new)),
        }
    }
    let mut ordered = BTreeMap::<_, [Vec<_>; 2]>::new();
    for (side, config) in [from, to].into_iter().enumerate() {
        for id in config.documents.keys().filter(|id| id.is_ordered()) {
            ordered.entry((id.kind(), id.api_version())).or_default()[side].push(id);
        }
    }
    ordered.into_values().for_each(|[old, new]| search.ordered_documents(&old, &new));
    search.found
}

struct Search<'a> {
    from: &'a Config,
    to: &'a Config,
    found: Vec<Edit>,
}

impl Search<'_> {
    /// A patch adds documents at the end, so those from the first that is out of place on are deleted and added again.
    fn ordered_documents(&mut self, old: &[&DocumentId], new: &[&DocumentId]) {
        let staying = old.iter().filter(|id| new.contains(id)).zip(new).take_while(|(old, new)| old == new).count();
        let (kept, added) = new.split_at(staying);
        for &id in kept {
            self.value(id, id.place(), &[], self.from.documents.get(id), self.to.documents.get(id));
        }
        let deletions = old.iter().filter(|id| !kept.contains(id)).map(|&id| (id, Action::Delete));
        let additions = added.iter().filter_map(|&id| Some((id, Action::Merge(self.to.documents.get(id)?.clone()))));
        let can_be_written =
            |step: &(&DocumentId, Action)| applied(&Config::default(), &chain(&[], [step.clone()])).is_some();
        self.found.extend(chain(&[], deletions.chain(additions.filter(can_be_written))));
    }

    /// Returns whether the steps that it has found reach `new`.
    fn value(
        &mut self,
        id: &DocumentId,
        place: Place,
        keys: &[Arc<str>],
        old: Option<&Node>,
        new: Option<&Node>,
    ) -> bool {
        if old == new {
            return true;
        }
        let Some(new) = new else {
            return self.empty_out(id, place, keys, old) || self.attempt(id, keys, vec![Action::Delete]);
        };
        let put = || vec![Action::Put(new.clone())];
        let sides = || old.into_iter().chain([new]);
        let children: BTreeSet<_> = sides().flat_map(Node::entries).map(|(key, _)| key).collect();
        let is_section = sides().all(|side| matches!(side.value(), Value::Map(_))) && place.merge != Merge::Replace;
        if !is_section || children.is_empty() {
            return ways(place, old, new).chain([put()]).any(|actions| self.attempt(id, keys, actions));
        }

        let mut children = Vec::from_iter(children);
        children.sort_by_key(|key| place.ty.fields().iter().position(|field| field.name == &***key));
        let (start, mut is_whole) = (self.found.len(), true);
        for key in children {
            let keys = [keys, std::slice::from_ref(key)].concat();
            is_whole &= self.value(id, place.child(key), &keys, old.and_then(|old| old.get(key)), new.get(key));
        }
        // An operation needs its parent to exist, so it has to bring all of a new section.
        let end = self.found.len();
        if !is_whole && old.is_none() && self.attempt(id, keys, put()) {
            self.found.drain(start..end);
            return true;
        }
        is_whole
    }

    /// Deletes a map key by key, where that makes it vanish, so that keys which are added to it later stay.
    fn empty_out(&mut self, id: &DocumentId, place: Place, keys: &[Arc<str>], old: Option<&Node>) -> bool {
        let entries = old.filter(|_| matches!(place.ty, Type::Map(_))).into_iter().flat_map(Node::entries);
        let deletion = |(key, _)| chain(&[keys, std::slice::from_ref(key)].concat(), [(id, Action::Delete)]);
        let steps: Vec<_> = entries.flat_map(deletion).collect();
        let works =
            !steps.is_empty() && applied(self.from, &steps).is_some_and(|end| value_at(&end, id, keys).is_none());
        if works {
            self.found.extend(steps);
        }
        works
    }

    /// Keeps these steps if they give the wanted value at their place, both before all other steps and after them: a
    /// value merges differently into a section that is there already.
    fn attempt(&mut self, id: &DocumentId, keys: &[Arc<str>], actions: Vec<Action>) -> bool {
        let steps = chain(keys, actions.into_iter().map(|action| (id, action)));
        let value_in = |config: &Config| value_at(config, id, keys);
        let arrives = |start: &Config| applied(start, &steps).is_some_and(|end| value_in(&end) == value_in(self.to));
        let is_possible = id.is_legacy() || !steps.iter().any(Edit::is_operation);
        let works =
            is_possible && arrives(self.from) && with_value(self.to, id, keys, value_in(self.from)).iter().all(arrives);
        if works {
            self.found.extend(steps);
        }
        works
    }
}

fn value_at(config: &Config, id: &DocumentId, keys: &[Arc<str>]) -> Option<Node> {
    keys.iter().try_fold(config.documents.get(id)?, |node, key| node.get(key)).cloned()
}

/// The config with another value, or none, at a place within a document.
fn with_value(config: &Config, id: &DocumentId, keys: &[Arc<str>], value: Option<Node>) -> Option<Config> {
    fn entries(node: &mut Node) -> Option<&mut Entries> {
        if let Value::Map(entries) = node.value_mut() { Some(entries) } else { None }
    }
    let (mut config, (last, parents)) = (config.clone(), keys.split_last()?);
    let body = Arc::make_mut(&mut config.documents).get_mut(id)?;
    let section = entries(parents.iter().try_fold(body, |node, key| entries(node)?.get_mut(key))?)?;
    section.remove(last);
    section.extend(value.map(|value| (last.clone(), value)));
    Some(config)
}

/// The ways for a merge to arrive at a value that is not taken apart, gentlest first.
fn ways(place: Place, old: Option<&Node>, new: &Node) -> impl Iterator<Item = Vec<Action>> {
    let appending = |items: &[Node]| items.iter().cloned().map(Action::Append).collect::<Vec<_>>();
    let grows = place.merge != Merge::Replace && !matches!(place.ty, Type::Argument) && !new.items().is_empty();
    let whole = if grows { appending(new.items()) } else { vec![Action::Merge(new.clone())] };
    let gentle = match old.filter(|_| grows) {
        Some(old) => new.items().strip_prefix(old.items()).map(appending),
        None => Some(whole.clone()),
    };
    gentle.into_iter().chain(old.map(|_| [Action::Delete].into_iter().chain(whole).collect()))
}

/// Steps whose order matters.
fn chain<'a>(keys: &[Arc<str>], steps: impl IntoIterator<Item = (&'a DocumentId, Action)>) -> Vec<Edit> {
    let new = |(id, action): (&DocumentId, Action)| {
        let (id, keys) = (id.clone(), keys.to_vec());
        Edit { id, keys, action, source: None, is_secret: false, removes: false, fingerprint: 0 }
    };
    let mut steps: Vec<_> = steps.into_iter().map(new).collect();
    let holds_secret = |step: &Edit| step.action.value().is_some_and(|node| redact(step.place(), node) != *node);
    let first = steps.iter().find(|step| step.action.value().is_some());
    let source = first.and_then(|step| step.action.value()).map(|node| node.origin().source.clone());

    // A deletion stays with the value that takes its place.
    let (mut is_secret, mut removes, mut hasher) = (first.is_some_and(holds_secret), false, DefaultHasher::new());
    for step in &mut steps {
        is_secret |= holds_secret(step);
        removes |= step.action.value().is_none();
        let action = (std::mem::discriminant(&step.action), step.action.value().map(canonical));
        (&step.id, &step.keys, action, is_secret).hash(&mut hasher);
        (step.source, step.is_secret, step.removes) = (source.clone(), is_secret, removes);
        step.fingerprint = hasher.finish();
    }
    steps
}

fn applied(config: &Config, steps: &[Edit]) -> Option<Config> {
    let mut result = config.clone();
    for text in write_edits(steps) {
        result.apply(&Patch::parse_lenient(&text, Source::new("edit")).ok()?).ok()?;
    }
    Some(result)
}
