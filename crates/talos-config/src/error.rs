//! Why a config or a patch was refused.

use std::fmt;

use crate::{
    Contract, Position, Source,
    source::Origin,
    yaml::{MAX_BYTES, MAX_DEPTH},
};

/// A config or patch that cannot be read, applied or generated.
///
/// The message names keys and positions but never quotes a value, so it is safe to log whatever the input held.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    path: String,
    reason: Reason,
    origin: Origin,
}

impl Error {
    pub(crate) fn new(path: impl fmt::Display, reason: Reason, origin: &Origin) -> Self {
        // The wrong Secret can parse as YAML too, and then what looks like a key is somebody's password.
        let may_be_no_key = matches!(reason, Reason::UnknownKey(Suggestion(None)) | Reason::DuplicateKey);
        let path = if may_be_no_key && origin.source.is_secret() { String::new() } else { path.to_string() };
        // Without a space after its colon, `{token:hunter2}` is one key with the value inside.
        let glued = path.rsplit_once("[\"").and_then(|(parent, key)| Some((parent, key.split_once([':', '='])?.0)));
        let glued = glued.filter(|_| matches!(reason, Reason::UnknownKey(_)));
        let path = glued.map(|(parent, key)| format!("{parent}[\"{key}…\"]")).unwrap_or(path);
        Self(Box::new(Details { path, reason, origin: origin.clone() }))
    }

    /// The field at fault; empty if it is the input as a whole.
    pub fn path(&self) -> &str {
        &self.0.path
    }

    /// The input at fault.
    pub fn input(&self) -> &Source {
        &self.0.origin.source
    }

    /// Where in the input, if that was text.
    pub fn position(&self) -> Option<Position> {
        self.0.origin.position
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path().is_empty() {
            write!(f, "{}: ", self.path())?;
        }
        self.0.reason.fmt(f)?;
        self.position().iter().try_for_each(|position| write!(f, " ({position})"))
    }
}

impl std::error::Error for Error {}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Reason {
    #[error("larger than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("{0} expand to more than the limit of {mib} MiB", mib = MAX_BYTES >> 20)]
    Expansion(&'static str),
    #[error("invalid YAML: {0}")]
    Syntax(String),
    #[error("key given twice")]
    DuplicateKey,
    #[error("unknown key{0}")]
    UnknownKey(Suggestion),
    #[error("unknown kind of document{0}")]
    UnknownKind(Suggestion),
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("expected one of {}", .0.join(", "))]
    ExpectedChoice(&'static [&'static str]),
    #[error("expected a whole number from {0} to {1}")]
    ExpectedInteger(i64, u64),
    #[error("is required")]
    Missing,
    #[error("{0} where text is expected, and its spelling is lost; quote it, or use `patch`")]
    Unquoted(&'static str),
    #[error("null does not survive the way through Kubernetes; leave the key out, or use `$patch: delete`")]
    EmbeddedNull,
    #[error("Kubernetes sorts keys, so a list item to delete takes exactly one key beside `$patch`")]
    AmbiguousDelete,
    #[error("holds no document")]
    Empty,
    #[error("document given twice")]
    DuplicateDocument,
    #[error("its name is already taken by {0}")]
    NameTaken(String),
    #[error("`$patch: delete` cannot remove {0}")]
    Undeletable(&'static str),
    #[error("nothing to delete: {0}")]
    NothingToDelete(&'static str),
    #[error("cannot merge {patch} into {existing}; remove the old value with `$patch: delete`")]
    Mismatch { patch: &'static str, existing: &'static str },
    #[error("no such path in the config")]
    NoSuchPath,
    #[error("the `test` operation found another value")]
    TestFailed,
    #[error("an RFC 6902 patch addresses the legacy document, and the config has none")]
    NoLegacyDocument,
    #[error("contract {0} is outside {oldest} to {latest}", oldest = Contract::OLDEST, latest = Contract::LATEST)]
    UnsupportedContract(Contract),
}

/// The valid name nearest to a misspelt one, if any is near.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Suggestion(Option<&'static str>);

impl Suggestion {
    pub(crate) fn nearest(given: &str, valid: impl Iterator<Item = &'static str>) -> Self {
        let given = given.chars().take(64).collect::<String>().to_lowercase();
        let best = valid
            .map(|name| (strsim::normalized_damerau_levenshtein(&given, &name.to_lowercase()), name))
            .max_by(|a, b| a.0.total_cmp(&b.0));
        Self(best.filter(|(likeness, _)| *likeness >= 0.55).map(|(_, name)| name))
    }
}

impl fmt::Display for Suggestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|name| write!(f, "; did you mean \"{name}\"?"))
    }
}
