//! Where values come from.

use std::{fmt, sync::Arc};

/// Names an input, such as a file or a patch object. Every value remembers the one it was read from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Source {
    name: Arc<str>,
    is_secret: bool,
}

impl Source {
    /// An input whose values may be shown, unless their field is a secret one.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), is_secret: false }
    }

    /// An input all of whose values are masked in diffs, redacted and scrubbed. Its keys and names are not.
    pub fn secret(name: &str) -> Self {
        Self { name: name.into(), is_secret: true }
    }

    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it was made by [`Source::secret`].
    pub fn is_secret(&self) -> bool {
        self.is_secret
    }
}

/// A place in a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// Counted from 1.
    pub line: u32,
    /// In characters, counted from 1.
    pub column: u32,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)
    }
}

/// A source and, if it was text, the place in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    pub(crate) source: Source,
    pub(crate) position: Option<Position>,
}

impl Origin {
    /// Keeps the first origin of each source.
    pub(crate) fn add_to(&self, origins: &mut Vec<Self>) {
        if origins.iter().all(|origin| origin.source != self.source) {
            origins.push(self.clone());
        }
    }
}

impl From<Source> for Origin {
    fn from(source: Source) -> Self {
        Self { source, position: None }
    }
}
