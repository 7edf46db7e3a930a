//! Which operator runs a cluster. Selectors may overlap and labels change, so the cluster's status names the one.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use ichor_api::{ResourceExt, TalosCluster};

use crate::check::selector::{key, value};
use crate::hash::Hasher;

/// The Lease on which operators without a selector elect their leader. A shard's name begins with this.
pub const OPERATOR_LEASE: &str = "ichor-operator";

/// A label selector, as kubectl reads it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(BTreeSet<Term>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Term {
    key: String,
    /// Any value will do if there are none.
    values: BTreeSet<String>,
    is_negated: bool,
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut is_in_list = false;
        let ends_term = |letter| {
            is_in_list = letter == '(' || is_in_list && letter != ')';
            letter == ',' && !is_in_list
        };
        text.split(ends_term).map(|term| Term::parse(term.trim())).collect::<Result<_, _>>().map(Self)
    }
}

impl Term {
    fn parse(text: &str) -> Result<Self, String> {
        let listed = |word| {
            let (head, list) = text.strip_suffix(')')?.split_once('(')?;
            Some((head.trim_end().strip_suffix(word)?, list))
        };
        let equated = || text.split_once("==").or_else(|| text.split_once('='));
        let (name, list, is_negated) =
            match (listed(" notin").or(text.split_once("!=")), listed(" in").or_else(equated)) {
                (Some((name, list)), _) => (name, Some(list), true),
                (_, Some((name, list))) => (name, Some(list), false),
                _ => (text.strip_prefix('!').unwrap_or(text), None, text.starts_with('!')),
            };
        let values = list.into_iter().flat_map(|list| list.split(',')).map(|it| value(it.trim()).map(str::to_owned));
        Ok(Self { key: key(name.trim())?.to_owned(), values: values.collect::<Result<_, _>>()?, is_negated })
    }

    fn holds_for(&self, labels: &BTreeMap<String, String>) -> bool {
        labels.get(&self.key).is_some_and(|it| self.values.is_empty() || self.values.contains(it)) != self.is_negated
    }
}

/// One spelling for each meaning.
impl std::fmt::Display for Selector {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let spell = |Term { key, values, is_negated }: &Term| {
            let list = Vec::from_iter(values.iter().cloned()).join(",");
            match (values.len(), is_negated) {
                (0, false) => key.clone(),
                (0, true) => format!("!{key}"),
                (1, false) => format!("{key}={list}"),
                (1, true) => format!("{key}!={list}"),
                (_, false) => format!("{key} in ({list})"),
                (_, true) => format!("{key} notin ({list})"),
            }
        };
        formatter.write_str(&Vec::from_iter(self.0.iter().map(spell)).join(","))
    }
}

/// The operators of one namespace and selector, of whom one leads.
#[derive(Clone, Debug)]
pub struct Shard {
    /// The name of their Lease.
    pub lease: String,
    /// That, with its namespace, as a cluster's `status.operator` has it.
    pub name: String,
    selector: Selector,
    /// All, if there are none.
    watched: BTreeSet<String>,
}

/// What a shard's leader does about a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    /// Runs it.
    Held,
    /// Nothing.
    Foreign,
    /// Says that nobody runs it, and why not.
    Unwatched,
    /// Records its own name in the status.
    Take,
    /// The same, once nobody holds the Lease of this namespace and name.
    TakeFrom(String, String),
    /// Stops, and then removes its name.
    Release,
}

impl Shard {
    /// The default selector takes every cluster of the `watched` namespaces, and none of those stands for all.
    pub fn new(namespace: &str, selector: Selector, watched: BTreeSet<String>) -> Self {
        let lease = match selector.0.is_empty() {
            true => OPERATOR_LEASE.to_owned(),
            false => format!("{OPERATOR_LEASE}-{}", Hasher::default().add(selector.to_string()).finish_short()),
        };
        Self { name: format!("{namespace}/{lease}"), lease, selector, watched }
    }

    /// What to watch: each namespace on its own, or all at once.
    pub fn scopes(&self) -> Vec<Option<&str>> {
        if self.watched.is_empty() { vec![None] } else { self.watched.iter().map(|it| Some(it.as_str())).collect() }
    }

    fn watches(&self, cluster: &TalosCluster) -> bool {
        self.watched.is_empty() || cluster.namespace().is_some_and(|it| self.watched.contains(&it))
    }

    /// Whether the cluster's namespace and labels are among its own.
    pub fn selects(&self, cluster: &TalosCluster) -> bool {
        self.watches(cluster) && self.selector.0.iter().all(|term| term.holds_for(cluster.labels()))
    }

    /// Judges by the cluster's labels and status.
    pub fn claim(&self, cluster: &TalosCluster) -> Claim {
        let holder = cluster.status.as_ref().and_then(|status| status.operator.as_deref());
        match (self.selects(cluster), holder == Some(&self.name), holder.and_then(|name| name.split_once('/'))) {
            (true, true, _) => Claim::Held,
            (true, false, Some((namespace, lease))) => Claim::TakeFrom(namespace.to_owned(), lease.to_owned()),
            (true, false, None) => Claim::Take,
            (false, true, _) => Claim::Release,
            (false, false, None) if !self.watches(cluster) => Claim::Unwatched,
            (false, false, _) => Claim::Foreign,
        }
    }
}
