//! The project's files, each read once.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use talos_config::Source;

use super::Error;
use super::yaml::Yaml;

/// Reads a path that is relative to the folder of `talconfig.yaml`, or absolute. A file that does not exist is `None`.
pub type Reader<'a> = dyn Fn(&str) -> Result<Option<File>, Box<dyn std::error::Error + Send + Sync>> + 'a;

/// A file of the project, decrypted.
pub struct File {
    name: String,
    pub(super) text: String,
    pub(super) was_encrypted: bool,
}

impl File {
    /// `name` is how reports show it. All of a file that `was_encrypted` counts as secret.
    pub fn new(name: &str, text: String, was_encrypted: bool) -> Self {
        Self { name: name.to_owned(), text, was_encrypted }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// A line of decrypted text is no line of the file.
    pub(super) fn place(&self, line: usize) -> String {
        if self.was_encrypted { self.name.clone() } else { format!("{}:{line}", self.name) }
    }
}

pub(super) fn source(name: &str, is_secret: bool) -> Source {
    if is_secret { Source::secret(name) } else { Source::new(name) }
}

pub(super) struct Files<'a> {
    reader: &'a Reader<'a>,
    seen: RefCell<HashMap<String, Option<Rc<File>>>>,
}

impl<'a> Files<'a> {
    pub(super) fn new(reader: &'a Reader<'a>) -> Self {
        Self { reader, seen: RefCell::default() }
    }

    pub(super) fn find(&self, path: &str) -> Result<Option<Rc<File>>, Error> {
        let path = path.trim_start_matches("./");
        if let Some(file) = self.seen.borrow().get(path) {
            return Ok(file.clone());
        }
        let file = (self.reader)(path).map_err(Error::Read)?.map(Rc::new);
        self.seen.borrow_mut().insert(path.to_owned(), file.clone());
        Ok(file)
    }

    /// The file that a value such as `@./patches/time.yaml` names.
    pub(super) fn named_by(&self, reference: &Yaml) -> Result<Rc<File>, Error> {
        let path = reference.text().trim_start_matches('@').trim();
        let shown = if reference.is_secret { "the file that it names" } else { path };
        self.find(path)?.ok_or_else(|| Error::invalid(reference.place(), format!("{shown} does not exist")))
    }
}
