//! Converts a talhelper project into a request for [`adopt`](crate::adopt).
//!
//! Each node's machine config is built as talhelper builds it. The planner derives layers from those results, so
//! talhelper's patch order needs no counterpart among the objects.
//!
//! ```text
//! variables ─▶ project ─▶ fields, links, image ─▶ patches ─▶ generated (the truth, where it exists)
//! ```

mod draft;
mod fields;
mod files;
mod generated;
mod image;
mod keys;
mod links;
mod patches;
mod project;
mod reformat;
mod template;
mod variables;
mod yaml;

use std::collections::BTreeMap;
use std::fmt;

use talos_config::SecretsError;

use self::draft::Draft;
use self::files::Files;
pub use self::files::{File, Reader};
use self::project::{Node, Project};
use crate::adopt::{self, Request};

/// A project, ready to be adopted.
#[non_exhaustive]
pub struct Conversion {
    /// Holds every node's config as a file.
    pub request: Request,
    /// How far each machine's config can be trusted, by the machine's name.
    pub machines: BTreeMap<String, Converted>,
    /// Lines for the report. None quotes a secret.
    pub notes: Vec<String>,
}

/// What became of one node.
#[derive(Debug)]
#[non_exhaustive]
pub struct Converted {
    /// What the project says of the node and the conversion could not follow.
    pub gaps: Vec<Gap>,
    /// How it compared with the config that talhelper generated, if the project has that.
    pub generated: Option<Comparison>,
}

impl Converted {
    /// Whether something was left out and no generated config made up for it.
    pub fn is_incomplete(&self) -> bool {
        self.generated.is_none() && !self.gaps.is_empty()
    }
}

/// A part of the project that was not converted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// The file and line.
    pub place: String,
    /// What is there.
    pub what: String,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.what)
    }
}

/// A conversion beside talhelper's own result.
#[derive(Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// The generated config.
    pub file: String,
    /// The paths at which the two differed, and the generated config's values were taken.
    pub taken: Vec<String>,
}

/// Why a project cannot be converted. No message quotes a value.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The [`Reader`] failed.
    #[error(transparent)]
    Read(Box<dyn std::error::Error + Send + Sync>),
    /// The folder is no project.
    #[error("found no talconfig.yaml")]
    NoProject,
    /// Without a secrets file, talhelper invents keys at every run.
    #[error(
        "found no talsecret.yaml or talsecret.sops.yaml, so the cluster's keys are unknown; \
         recover them from a control plane's config with `talhelper gensecret --from-configfile`, or use `ichor adopt`"
    )]
    NoSecrets,
    /// The secrets file is no bundle.
    #[error("reading {file}")]
    Secrets {
        /// Its name.
        file: String,
        /// What is wrong with it.
        source: SecretsError,
    },
    /// A generated config belongs to another cluster, or is older than the secrets file.
    #[error("{generated} was made from other keys than {secrets} holds: {path} differs")]
    OtherKeys {
        /// The generated config.
        generated: String,
        /// The secrets file.
        secrets: String,
        /// The first key that differs.
        path: String,
    },
    /// Something that talhelper would refuse too.
    #[error("{place}: {problem}")]
    Invalid {
        /// The file, and the line if it is known.
        place: String,
        /// What is wrong there.
        problem: String,
    },
}

impl Error {
    fn invalid(place: impl Into<String>, problem: impl fmt::Display) -> Self {
        Self::Invalid { place: place.into(), problem: problem.to_string() }
    }
}

/// Converts the project that `reader` reads. `environment` gives the variables that no `talenv` file does.
pub fn convert(
    reader: &Reader<'_>,
    environment: BTreeMap<String, String>,
    namespace: &str,
) -> Result<Conversion, Error> {
    let mut notes = Vec::new();
    let project = Project::load(Files::new(reader), environment, &mut notes)?;
    let mut request = Request::new(&adopt::object_name(project.name()), namespace);
    let mut machines = BTreeMap::new();
    for node in project.nodes() {
        let name = adopt::object_name(node.hostname());
        if machines.contains_key(&name) {
            return Err(Error::invalid(node.own["hostname"].place(), "an earlier node has the same name"));
        }
        let mut draft = build(&project, node)?;
        let generated = generated::take(&mut draft)?;
        request.machines.push(adopt::machine(&request, &name, node.address()));
        request.files.insert(name.clone(), draft.config);
        request.topics.extend(draft.topics);
        for note in draft.notes {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
        machines.insert(name, Converted { gaps: draft.gaps, generated });
    }
    // A patch or a generated config may name another release than `talosVersion`, and the nodes run that one.
    let mut releases = request.files.values().filter_map(|config| config.installer_image()?.version());
    request.talos_version = releases.all(|release| release == project.talos).then(|| project.talos.clone());
    request.kubernetes_version = Some(project.kubernetes.clone());
    request.bundle = Some(project.secrets.bundle.clone());
    Ok(Conversion { request, machines, notes })
}

fn build<'a>(project: &'a Project<'a>, node: Node<'a>) -> Result<Draft<'a>, Error> {
    let mut draft = Draft::generate(project, node)?;
    fields::set(&mut draft)?;
    image::set(&mut draft)?;
    links::set(&mut draft)?;
    patches::apply(&mut draft)?;
    Ok(draft)
}
