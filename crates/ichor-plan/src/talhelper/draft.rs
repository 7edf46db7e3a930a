//! One node's config while it is built.

use std::collections::BTreeMap;

use talos_config::{Config, Contract, GenerateOptions, MachineType, Patch};

use super::files::source;
use super::project::{Node, Project, TALCONFIG};
use super::yaml::{Written, Yaml};
use super::{Error, Gap, keys};

/// For a release newer than any that is known, a patch keeps the keys that are not.
const FUTURE: Contract = Contract::new(u32::MAX, 0);

pub(super) struct Draft<'a> {
    pub(super) project: &'a Project<'a>,
    pub(super) node: Node<'a>,
    pub(super) config: Config,
    pub(super) gaps: Vec<Gap>,
    /// Whether something secret was left out, so that whatever fills a gap may be secret.
    pub(super) lacks_secret: bool,
    pub(super) topics: BTreeMap<String, String>,
    pub(super) notes: Vec<String>,
}

impl<'a> Draft<'a> {
    pub(super) fn generate(project: &'a Project<'a>, node: Node<'a>) -> Result<Self, Error> {
        let (root, contract) = (&project.root, project.talos.contract());
        let mut options =
            GenerateOptions::new(contract, project.name(), root["endpoint"].text(), project.kubernetes.clone());
        options.allow_scheduling_on_control_planes =
            root["allowSchedulingOnControlPlanes"].is_true() || root["allowSchedulingOnMasters"].is_true();
        let role = if node.is_control_plane() { MachineType::ControlPlane } else { MachineType::Worker };
        let config = talos_config::generate(&project.secrets.bundle, &options, role)
            .map_err(|error| Error::invalid(TALCONFIG, error))?;
        let gaps = project.gaps_of(node);
        Ok(Self { project, node, config, gaps, lacks_secret: false, topics: BTreeMap::new(), notes: Vec::new() })
    }

    pub(super) fn leave_out(&mut self, place: String, what: impl Into<String>, is_secret: bool) {
        self.gaps.push(Gap { place, what: what.into() });
        self.lacks_secret |= is_secret;
    }

    /// Merges a value into the legacy document at a path such as `machine.install.disk`, unless it is null.
    pub(super) fn set(&mut self, path: &str, value: &Yaml) -> Result<(), Error> {
        if value.is_null() { Ok(()) } else { self.merge(value.clone().under(path)) }
    }

    /// Merges a document of a kind. Null entries are left out.
    pub(super) fn add<'k>(&mut self, kind: &str, body: impl IntoIterator<Item = (&'k str, Yaml)>) -> Result<(), Error> {
        let header = [("apiVersion", "v1alpha1".into()), ("kind", kind.into())];
        self.merge(Yaml::map(header.into_iter().chain(body).filter(|(_, value)| !value.is_null())))
    }

    /// Applies a patch that was made of the fields of `talconfig.yaml`.
    pub(super) fn merge(&mut self, mut patch: Yaml) -> Result<(), Error> {
        self.drop_unknown_keys(&mut patch)?;
        let written = patch.write();
        let applied = Patch::parse(&written.text, source(TALCONFIG, patch.holds_secret()))
            .and_then(|patch| self.config.apply(&patch));
        applied.map_err(|error| refusal(&error, &written))
    }

    /// talhelper ignores unknown keys within Talos's types too.
    pub(super) fn drop_unknown_keys(&mut self, patch: &mut Yaml) -> Result<(), Error> {
        loop {
            let (written, source) = (patch.write(), source(TALCONFIG, patch.holds_secret()));
            let Err(error) = Patch::parse(&written.text, source.clone()) else { return Ok(()) };
            Patch::parse_for(&written.text, source, FUTURE).map_err(|error| refusal(&error, &written))?;
            let refused = refusal(&error, &written);
            let key = line_of(&error).and_then(|line| patch.remove_line(line)).ok_or(refused)?;
            self.gaps.push(keys::unknown_key(&key));
        }
    }
}

fn line_of(error: &talos_config::Error) -> Option<usize> {
    usize::try_from(error.position()?.line).ok()
}

/// Points at the user's line in place of the line of the text that was written from it.
pub(super) fn refusal(error: &talos_config::Error, written: &Written<'_>) -> Error {
    let place = line_of(error).and_then(|line| written.origin(line)).unwrap_or(error.input().name());
    Error::invalid(place, without_position(error))
}

pub(super) fn without_position(error: &talos_config::Error) -> String {
    let (message, position) = (error.to_string(), error.position().map(|position| format!(" ({position})")));
    message.strip_suffix(&position.unwrap_or_default()).unwrap_or(&message).to_owned()
}
