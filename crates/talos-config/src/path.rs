//! Names for places in a config, such as `UserVolumeConfig[data].provisioning.minSize`.

use std::fmt;

/// A path that lives on the stack of a recursive walk and costs nothing until it is printed.
#[derive(Clone, Copy)]
pub(crate) enum Path<'a> {
    /// What precedes the first step, already printed; empty for the legacy document.
    Root(&'a str),
    Key(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
    /// A named document, or an item of a keyed list.
    Named(&'a Path<'a>, &'a str),
}

impl<'a> Path<'a> {
    pub(crate) const TOP: Path<'static> = Path::Root("");

    pub(crate) fn key(&'a self, key: &'a str) -> Self {
        Self::Key(self, key)
    }

    pub(crate) fn index(&'a self, index: usize) -> Self {
        Self::Index(self, index)
    }

    pub(crate) fn named(&'a self, name: &'a str) -> Self {
        Self::Named(self, name)
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Root(text) => f.write_str(text),
            Self::Key(Self::Root(""), key) if is_bare(key, "") => f.write_str(key),
            Self::Key(parent, key) if is_bare(key, "") => write!(f, "{parent}.{key}"),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
            Self::Named(parent, name) if is_bare(name, "./:*%") => write!(f, "{parent}[{name}]"),
            // No key has an `=`, so what follows one was meant as the value.
            Self::Key(parent, text) if let Some((key, _)) = text.split_once('=') => {
                write!(f, "{parent}[{:?}]", format!("{key}=…"))
            }
            Self::Key(parent, text) | Self::Named(parent, text) => write!(f, "{parent}[{text:?}]"),
        }
    }
}

fn is_bare(text: &str, also: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_' || also.contains(c))
}
