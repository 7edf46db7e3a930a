//! What identifies a document, and the keys at its top that say so.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use crate::{
    Error,
    decode::Decoder,
    encode,
    error::{Reason, Suggestion},
    node::Node,
    path::Path,
    schema::{self, API_VERSION, Kind, LEGACY, Place},
    source::Origin,
    yaml::{Entry, Shape, Yaml},
};

#[derive(Clone)]
pub(crate) struct DocumentId {
    kind: KindId,
    pub(crate) name: Option<Arc<str>>,
}

#[derive(Clone)]
enum KindId {
    Known(&'static Kind),
    Unknown { api_version: Arc<str>, kind: Arc<str> },
}

impl DocumentId {
    pub(crate) const LEGACY: Self = Self { kind: KindId::Known(&LEGACY), name: None };

    /// Splits a document into its identity and the rest.
    pub(crate) fn split(document: &Yaml, decoder: Decoder<'_>) -> Result<(Self, Yaml), Error> {
        if !matches!(document.shape, Shape::Map(_)) {
            return Err(Error::new(Path::TOP, Reason::Expected("a document that is a map"), &document.origin));
        }
        let kind = read_kind(document, decoder)?;
        let name = match (&kind, header(document, "name")) {
            (KindId::Known(Kind { named: false, .. }), _) => None,
            (KindId::Known(known), _) => Some(read_name(document, known, decoder)?),
            (KindId::Unknown { .. }, name) => name.cloned(),
        };
        let is_header = |key: &str| key == "apiVersion" || key == "kind" || (key == "name" && name.is_some());
        let body = document.entries().iter().filter(|entry| !is_header(&entry.key)).cloned().collect();
        Ok((Self { kind, name }, Yaml::map(body, &document.origin)))
    }

    /// The inverse of [`Self::split`], from a decoded body.
    pub(crate) fn join(&self, body: &Node) -> Yaml {
        Yaml::map(self.header(body.origin()).chain(encode::entries(self.place().ty, body)).collect(), body.origin())
    }

    pub(crate) fn header(&self, origin: &Origin) -> impl Iterator<Item = Entry> {
        [("apiVersion", Some(self.api_version())), ("kind", Some(self.kind())), ("name", self.name.as_deref())]
            .into_iter()
            .filter(|_| !self.is_legacy())
            .filter_map(|(key, text)| Some(Entry::new(key, Yaml::new(Shape::Text(text?.into()), origin))))
    }

    pub(crate) fn decode(&self, body: &Yaml, decoder: Decoder<'_>) -> Result<Node, Error> {
        decoder.decode(self.place().ty, body, &Path::Root(&self.to_string()))
    }

    pub(crate) fn spec(&self) -> Option<&'static Kind> {
        match self.kind {
            KindId::Known(kind) => Some(kind),
            KindId::Unknown { .. } => None,
        }
    }

    pub(crate) fn place(&self) -> Place {
        Place::root(self.spec())
    }

    pub(crate) fn kind(&self) -> &str {
        match &self.kind {
            KindId::Known(kind) => kind.name,
            KindId::Unknown { kind, .. } => kind,
        }
    }

    pub(crate) fn api_version(&self) -> &str {
        match &self.kind {
            KindId::Known(_) => API_VERSION,
            KindId::Unknown { api_version, .. } => api_version,
        }
    }

    pub(crate) fn is_legacy(&self) -> bool {
        self.spec().is_some_and(|kind| kind.name == LEGACY.name)
    }

    /// Whether its position among the documents of its kind matters, as it may for an unknown kind.
    pub(crate) fn is_ordered(&self) -> bool {
        self.spec().is_none_or(|kind| kind.ordered)
    }

    fn parts(&self) -> (bool, &str, &str, Option<&str>) {
        (self.is_legacy(), self.kind(), self.api_version(), self.name.as_deref())
    }
}

fn header<'a>(document: &'a Yaml, key: &str) -> Option<&'a Arc<str>> {
    document.get(key).filter(|value| !value.is_null())?.spelling()
}

fn read_kind(document: &Yaml, decoder: Decoder<'_>) -> Result<KindId, Error> {
    let refuse = |key, reason| Err(Error::new(key, reason, &document.get(key).unwrap_or(document).origin));
    let is_embedded = decoder.is_embedded();
    let (kind, api_version) = (header(document, "kind"), header(document, "apiVersion"));
    if let Some(key) =
        ["kind", "apiVersion"].into_iter().find(|key| document.get(key).is_some() && header(document, key).is_none())
    {
        return refuse(key, Reason::Expected("text"));
    }
    let known = match kind.map(|kind| &**kind) {
        None if api_version.is_some() && !is_embedded => return refuse("kind", Reason::Missing),
        None => Some(&LEGACY),
        Some(name) if name == LEGACY.name && is_embedded => Some(&LEGACY),
        Some(name) => schema::kinds().find(|kind| kind.name == name),
    };
    match (known, kind, api_version) {
        (Some(known), _, Some(version)) if &**version == API_VERSION => Ok(KindId::Known(known)),
        (Some(known), _, None) if known.name == LEGACY.name => Ok(KindId::Known(known)),
        (_, Some(kind), Some(version))
            if &**kind != LEGACY.name && decoder.keeps_unknown_from(&document.origin.source) =>
        {
            Ok(KindId::Unknown { api_version: version.clone(), kind: kind.clone() })
        }
        (Some(_), ..) => refuse("apiVersion", Reason::Expected(API_VERSION)),
        (None, kind, _) => {
            let names = schema::kinds().map(|kind| kind.name);
            refuse("kind", Reason::UnknownKind(Suggestion::nearest(kind.map_or("", |kind| kind), names)))
        }
    }
}

fn read_name(document: &Yaml, kind: &Kind, decoder: Decoder<'_>) -> Result<Arc<str>, Error> {
    let root = Path::Root(kind.name);
    let path = root.key("name");
    let name = document.get("name").filter(|name| !name.is_null());
    let name = name.map(|name| decoder.decode(schema::Type::Text, name, &path)).transpose()?;
    let text = name.as_ref().and_then(Node::text).filter(|name| !name.is_empty());
    text.map(Arc::from).ok_or_else(|| Error::new(path, Reason::Missing, &document.origin))
}

/// The start of every path into the document: nothing for the legacy one.
impl fmt::Display for DocumentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = Path::TOP.key(self.kind());
        match &self.name {
            _ if self.is_legacy() => Ok(()),
            Some(name) => kind.named(name).fmt(f),
            None => kind.fmt(f),
        }
    }
}

impl PartialEq for DocumentId {
    fn eq(&self, other: &Self) -> bool {
        self.parts() == other.parts()
    }
}

impl Eq for DocumentId {}

impl Hash for DocumentId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.parts().hash(state);
    }
}
