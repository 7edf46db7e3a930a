//! A whole machine config: reading, writing and its canonical form.

use std::{collections::HashMap, fmt, sync::Arc};

use indexmap::IndexMap;
use serde_json::Value as Json;

use crate::{
    Error, Source,
    decode::Decoder,
    document::DocumentId,
    encode::{write_canonical, write_quoted},
    error::Reason,
    node::Node,
    path::Path,
    yaml::{self, Yaml},
};

pub(crate) type Documents = IndexMap<DocumentId, Node>;

/// The documents that configure one machine. Clones share all that they do not change.
#[derive(Clone, Default)]
pub struct Config {
    /// The legacy document, if there is one, comes first.
    pub(crate) documents: Arc<Documents>,
}

impl Config {
    /// Reads a config, refusing every kind and field that Talos up to [`Contract::LATEST`](crate::Contract) lacks.
    /// The source of its values is named `config`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::parse_from(text, Source::new("config"))
    }

    /// As [`Self::parse`], naming the source.
    pub fn parse_from(text: &str, source: Source) -> Result<Self, Error> {
        Self::read(text, source, Decoder::Config)
    }

    /// Reads a config that a node holds. Unknown kinds and fields are kept as they are, count as secret, and take
    /// part in diffs and the canonical form. The source of its values is named `node`.
    pub fn parse_lenient(text: &str) -> Result<Self, Error> {
        Self::read(text, Source::new("node"), Decoder::Lenient)
    }

    fn read(text: &str, source: Source, decoder: Decoder<'_>) -> Result<Self, Error> {
        let documents = yaml::read(text, &source)?;
        if documents.iter().all(|document| matches!(&document.shape, yaml::Shape::Map(keys) if keys.is_empty())) {
            return Err(Error::new(Path::TOP, Reason::Empty, &source.into()));
        }
        Self::decode(&documents, decoder)
    }

    pub(crate) fn decode(sources: &[Yaml], decoder: Decoder<'_>) -> Result<Self, Error> {
        let mut documents = Documents::new();
        for document in sources {
            let (id, body) = DocumentId::split(document, decoder)?;
            if documents.contains_key(&id) {
                return Err(Error::new(id, Reason::DuplicateDocument, &document.origin));
            }
            let body = id.decode(&body, decoder)?;
            documents.insert(id, body);
        }
        Self::new(documents)
    }

    pub(crate) fn new(mut documents: Documents) -> Result<Self, Error> {
        if let Some(index) = documents.get_index_of(&DocumentId::LEGACY) {
            documents.move_index(index, 0);
        }
        check_names(&documents)?;
        Ok(Self { documents: Arc::new(documents) })
    }

    /// The text to give a node, laid out as `talosctl` does it. It holds the secrets.
    pub fn to_yaml(&self) -> String {
        yaml::write(self.documents.iter().map(|(id, body)| id.join(body)))
    }

    /// A text that is equal for two configs exactly when their [`diff`](crate::diff()) is empty. It holds the secrets.
    ///
    /// Its layout never changes, so a hash of it can be stored.
    pub fn canonical(&self) -> String {
        let mut documents: Vec<_> = self.documents.iter().collect();
        documents.sort_by_key(|(id, _)| (id.kind(), id.api_version(), id.name.as_deref().filter(|_| !id.is_ordered())));
        let mut out = String::new();
        for (id, body) in documents {
            let api_version = Some(id.api_version()).filter(|_| !id.is_legacy());
            for part in [api_version, Some(id.kind()), id.name.as_deref()].into_iter().flatten() {
                write_quoted(&mut out, part);
                out.push(' ');
            }
            write_canonical(&mut out, body);
            out.push('\n');
        }
        out
    }

    /// One document as [`Self::to_yaml`] writes it. The kind of the legacy document is `Config`.
    pub fn document(&self, kind: &str, name: Option<&str>) -> Option<Json> {
        let (id, body) = self.documents.iter().find(|(id, _)| id.kind() == kind && id.name.as_deref() == name)?;
        Some(id.join(body).to_json())
    }

    /// Every document as [`Self::to_yaml`] writes it, so the legacy one comes first and has no `kind`.
    pub fn documents(&self) -> Vec<Json> {
        self.documents.iter().map(|(id, body)| id.join(body).to_json()).collect()
    }
}

/// Refuses two documents that describe the same link, virtual IP or volume.
fn check_names(documents: &Documents) -> Result<(), Error> {
    let mut owners = HashMap::new();
    for (id, body) in documents {
        let Some(namespace) = id.spec().and_then(|kind| kind.namespace) else { continue };
        let peer = (id.kind() == "VethConfig")
            .then(|| body.get("peer").and_then(|peer| peer.get("name")?.text()).unwrap_or(""));
        for name in id.name.as_deref().into_iter().chain(peer) {
            if let Some(owner) = owners.insert((namespace, name), id) {
                return Err(Error::new(id, Reason::NameTaken(owner.to_string()), body.origin()));
            }
        }
    }
    Ok(())
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Config").field(&self.documents.keys().map(DocumentId::kind).collect::<Vec<_>>()).finish()
    }
}
