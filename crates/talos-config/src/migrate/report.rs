//! What a migration did, and why it failed. Neither quotes a value.

use std::fmt;

use super::Change;
use crate::{Contract, Error, Problem};

/// What became of each legacy section.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// In the order of the table of moves.
    pub steps: Vec<Step>,
}

/// What became of some legacy fields that belong together.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// A short name for them, such as `kubelet`.
    pub name: &'static str,
    /// Their paths.
    pub fields: Vec<&'static str>,
    /// The kinds that they became.
    pub documents: Vec<String>,
    /// Why they stay as they are, if they do.
    pub stays: Option<String>,
    /// What else to know.
    pub notes: Vec<&'static str>,
}

impl Step {
    pub(super) fn staying(name: &'static str, fields: Vec<&'static str>, why: impl Into<String>) -> Self {
        Self { name, fields, documents: Vec::new(), stays: Some(why.into()), notes: Vec::new() }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = if self.fields.is_empty() { "(implied)".to_owned() } else { self.fields.join(", ") };
        match &self.stays {
            Some(why) => write!(f, "stays  {fields}: {why}"),
            None if self.documents.is_empty() => write!(f, "moved  {fields} -> no document"),
            None => write!(f, "moved  {fields} -> {}", self.documents.join(", ")),
        }?;
        self.notes.iter().try_for_each(|note| write!(f, "\n         {note}"))
    }
}

/// Why there is no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MigrateError {
    /// Nothing moves to this contract.
    #[error("expected a contract from v1.12 to {latest}, not {0}", latest = Contract::LATEST)]
    Target(Contract),
    /// The input cannot be read.
    #[error(transparent)]
    Unreadable(#[from] Error),
    /// The patch is a list of operations.
    #[error("an RFC 6902 patch cannot be converted; apply it, and migrate the whole config")]
    Operations,
    /// The patch does not apply to the config that it is checked on.
    #[error("applying the patch to the config that it is checked on")]
    Unfit(#[source] Error),
    /// The input is not valid, so no result would be.
    #[error("the config is not valid before it is converted:{}", lines(.0))]
    InvalidInput(Vec<Problem>),
    /// The result is not valid.
    #[error("the result would not be valid:{}", lines(.0))]
    InvalidResult(Vec<Problem>),
    /// The result does not mean the same.
    #[error("the result would not mean the same:{}", lines(.0))]
    Differs(Vec<Change>),
}

fn lines(items: &[impl fmt::Display]) -> String {
    items.iter().map(|item| format!("\n  {item}")).collect()
}
