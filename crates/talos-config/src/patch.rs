//! Patches in both of `talosctl`'s forms: strategic merge, and RFC 6902.

mod delete;
mod merge;
mod operations;
#[cfg(test)]
mod referee;

use std::{fmt, sync::Arc};

use delete::Deletion;
use operations::Operation;
use serde_json::Value as Json;

use crate::{
    Config, Contract, Error, Source,
    config::Documents,
    decode::Decoder,
    document::DocumentId,
    error::Reason,
    node::Node,
    path::Path,
    redact,
    source::Origin,
    yaml::{self, Shape, Yaml},
};

/// A change to a config. It is checked against the field table once, and can be applied to any number of configs.
#[derive(Clone)]
pub struct Patch {
    source: Source,
    form: Arc<Form>,
    is_for_newer: bool,
}

enum Form {
    Strategic(Vec<(DocumentId, Step)>),
    Operations(Vec<Operation>),
}

enum Step {
    DeleteDocument,
    Delete(Deletion),
    Merge(Node),
}

impl Patch {
    /// Reads the text of a `talosctl` patch: documents to merge, or a list of RFC 6902 operations.
    pub fn parse(text: &str, source: Source) -> Result<Self, Error> {
        Self::parse_for(text, source, Contract::LATEST)
    }

    /// As [`Self::parse`], for a machine that runs this release of Talos. If that is newer than [`Contract::LATEST`],
    /// unknown kinds and fields are kept as they are written, for the node's dry run to judge. In them maps merge,
    /// lists are appended and scalars overwritten.
    pub fn parse_for(text: &str, source: Source, running: Contract) -> Result<Self, Error> {
        Self::read(text, source, running > Contract::LATEST)
    }

    /// As [`Self::parse_for`] a newer Talos, whichever one runs.
    pub fn parse_lenient(text: &str, source: Source) -> Result<Self, Error> {
        Self::read(text, source, true)
    }

    fn read(text: &str, source: Source, is_for_newer: bool) -> Result<Self, Error> {
        let form = match yaml::read(text, &source)?.as_slice() {
            [Yaml { shape: Shape::List(items), .. }] => Form::Operations(operations::parse(items)?),
            documents => Form::Strategic(steps(documents, Decoder::Patch.for_newer(is_for_newer))?),
        };
        Ok(Self { source, form: Arc::new(form), is_for_newer })
    }

    /// Reads documents that are embedded in a Kubernetes object, refusing whatever the API server or `kubectl` could
    /// have changed the meaning of. A document of kind `Config`, or of none, is the legacy one.
    pub fn from_documents(documents: &[Json], source: Source) -> Result<Self, Error> {
        Self::from_documents_for(documents, source, Contract::LATEST)
    }

    /// As [`Self::from_documents`], keeping what [`Self::parse_for`] keeps.
    pub fn from_documents_for(documents: &[Json], source: Source, running: Contract) -> Result<Self, Error> {
        let is_for_newer = running > Contract::LATEST;
        let origin = Origin::from(source.clone());
        let trees = documents.iter().map(|json| Yaml::from_json(json, &origin)).collect::<Result<Vec<_>, _>>()?;
        if documents.iter().map(|json| json.to_string().len()).sum::<usize>() > yaml::MAX_BYTES {
            return Err(Error::new(Path::TOP, Reason::TooLarge, &origin));
        }
        let form = Form::Strategic(steps(&trees, Decoder::EmbeddedPatch.for_newer(is_for_newer))?);
        Ok(Self { source, form: Arc::new(form), is_for_newer })
    }

    /// The documents in a patch's text, if [`Self::from_documents`] takes them and every value keeps its spelling.
    pub fn documents_in(text: &str) -> Option<Vec<Json>> {
        let source = Source::new("patch");
        let (written, origin) = (yaml::read(text, &source).ok()?, Origin::from(source.clone()));
        let documents: Vec<_> = written.iter().map(Yaml::to_json).collect();
        let embedded = documents.iter().map(|json| Yaml::from_json(json, &origin).ok()).collect::<Option<Vec<_>>>()?;
        (yaml::write(embedded) == text && Self::from_documents(&documents, source).is_ok()).then_some(documents)
    }

    /// Whether it sets a value that [`Config::redacted`] would hide, and so does not belong in a plain file or object.
    /// Unknown kinds and fields are hidden only out of caution, so they count only under a key such as `token`.
    pub fn holds_secrets(&self) -> bool {
        let sets_secret = |(id, step): &(DocumentId, Step)| matches!(step, Step::Merge(body) if redact::holds_secret(id.place(), body));
        match &*self.form {
            Form::Strategic(steps) => steps.iter().any(sets_secret),
            Form::Operations(operations) => operations.iter().any(Operation::holds_secret),
        }
    }

    /// Where the patch came from.
    pub fn source(&self) -> &Source {
        &self.source
    }
}

fn steps(documents: &[Yaml], decoder: Decoder<'_>) -> Result<Vec<(DocumentId, Step)>, Error> {
    let mut steps = Vec::new();
    for document in documents {
        let (id, body) = DocumentId::split(document, decoder)?;
        if delete::is_directive(&body) {
            if id.is_legacy() {
                return Err(Error::new(Path::TOP, Reason::Undeletable("the legacy document"), &body.origin));
            }
            steps.push((id, Step::DeleteDocument));
            continue;
        }
        let (deletions, rest) = delete::cut(&id, &body, decoder)?;
        steps.extend(deletions.into_iter().map(|deletion| (id.clone(), Step::Delete(deletion))));
        let rest = id.decode(&rest, decoder)?;
        // Other documents mean something by merely being there.
        if !id.is_legacy() || rest.entries().any(|(key, _)| &**key != "version") {
            steps.push((id, Step::Merge(rest)));
        }
    }
    // Talos deletes from the legacy document before it merges anything.
    steps.sort_by_key(|(id, step)| !(id.is_legacy() && matches!(step, Step::Delete(_))));
    Ok(steps)
}

impl Config {
    /// Applies a patch. On an error the config is as it was. The result is not validated.
    pub fn apply(&mut self, patch: &Patch) -> Result<(), Error> {
        let mut documents = Documents::clone(&self.documents);
        match &*patch.form {
            Form::Strategic(steps) => steps.iter().try_for_each(|(id, step)| step.apply(id, &mut documents))?,
            Form::Operations(operations) => {
                let decoder = Decoder::EditedBy(&patch.source);
                operations::apply(operations, decoder.for_newer(patch.is_for_newer), &mut documents)?;
            }
        }
        *self = Self::new(documents)?;
        Ok(())
    }
}

impl Step {
    fn apply(&self, id: &DocumentId, documents: &mut Documents) -> Result<(), Error> {
        let label = id.to_string();
        let (ty, path) = (id.place().ty, Path::Root(&label));
        match (self, documents.get_mut(id)) {
            (Self::DeleteDocument, _) => drop(documents.shift_remove(id)),
            (Self::Delete(deletion), Some(body)) => deletion.apply(ty, body)?,
            (Self::Delete(_), None) => {}
            (Self::Merge(patch), Some(body)) => merge::merge(id.place(), body, patch, &path)?,
            (Self::Merge(patch), None) => drop(documents.insert(id.clone(), merge::graft(id.place(), patch, &path)?)),
        }
        Ok(())
    }
}

impl fmt::Debug for Patch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Patch").field("source", &self.source).finish_non_exhaustive()
    }
}
