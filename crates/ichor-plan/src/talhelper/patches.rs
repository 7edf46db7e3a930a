//! The user's patches and extra manifests, in talhelper's order.

use talos_config::Patch;

use super::draft::{Draft, without_position};
use super::files::source;
use super::yaml::{self, Yaml};
use super::{Error, File, template};
use crate::adopt::object_name;

/// The role's patches, the node's, and only then the global ones.
pub(super) fn apply(draft: &mut Draft<'_>) -> Result<(), Error> {
    let (own, of_role) = draft.node.joined("patches", "overridePatches");
    for patch in of_role.iter().chain(own).chain(draft.project.root["patches"].items()) {
        if patch.text().starts_with('@') {
            from_file(draft, &*draft.project.files.named_by(patch)?)?;
        } else {
            inline(draft, patch)?;
        }
    }
    let (own, of_role) = draft.node.joined("extraManifests", "overrideExtraManifests");
    for reference in own.iter().chain(of_role) {
        let file = draft.project.files.named_by(reference)?;
        if !is_template(draft, &file) {
            name_after(draft, &file);
            apply_text(draft, &file.text, file.name(), file.was_encrypted, |line| file.place(line))?;
        }
    }
    Ok(())
}

fn inline(draft: &mut Draft<'_>, patch: &Yaml) -> Result<(), Error> {
    if template::first_action(patch.text()).is_some() {
        let is_secret = patch.is_secret || draft.project.variables.names_secret(patch.text());
        draft.leave_out(patch.place(), "a patch that is a Go template", is_secret);
        return Ok(());
    }
    let place = patch.place();
    apply_text(draft, patch.text(), &place, patch.is_secret, |line| format!("{place}, line {line} of the patch"))
}

fn from_file(draft: &mut Draft<'_>, file: &File) -> Result<(), Error> {
    if is_template(draft, file) {
        return Ok(());
    }
    let mut documents = yaml::read(file)?;
    documents.iter_mut().try_for_each(|document| draft.project.variables.substitute_in(document))?;
    let written: Vec<_> = documents.iter().map(Yaml::write).collect();
    let text = written.iter().map(|document| document.text.as_str()).collect::<Vec<_>>().join("\n---\n");
    let place = |mut line: usize| {
        for document in &written {
            let length = document.text.lines().count();
            if line <= length {
                return document.origin(line).unwrap_or(file.name()).to_owned();
            }
            line = line.saturating_sub(length + 1);
        }
        file.name().to_owned()
    };
    name_after(draft, file);
    apply_text(draft, &text, file.name(), documents.iter().any(Yaml::holds_secret), place)
}

fn is_template(draft: &mut Draft<'_>, file: &File) -> bool {
    let Some(line) = template::first_action(&file.text) else { return false };
    let is_secret = file.was_encrypted || draft.project.variables.names_secret(&file.text);
    draft.leave_out(file.place(line), "a patch that is a Go template", is_secret);
    true
}

/// `patches/time.sops.yaml` gives `time`.
fn name_after(draft: &mut Draft<'_>, file: &File) {
    let name = file.name().rsplit(['/', '\\']).next().unwrap_or_default();
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem).trim_end_matches(".sops");
    draft.topics.insert(file.name().to_owned(), object_name(stem));
}

fn apply_text(
    draft: &mut Draft<'_>,
    text: &str,
    name: &str,
    is_secret: bool,
    place_of_line: impl Fn(usize) -> String,
) -> Result<(), Error> {
    let place = |error: &talos_config::Error| {
        let position = error.position().filter(|_| error.input().name() == name);
        let line = position.and_then(|position| usize::try_from(position.line).ok());
        line.map_or_else(|| name.to_owned(), &place_of_line)
    };
    let patch = Patch::parse(text, source(name, is_secret));
    let patch = patch.map_err(|error| Error::invalid(place(&error), without_position(&error)))?;
    let Err(error) = draft.config.apply(&patch) else { return Ok(()) };
    if draft.gaps.is_empty() {
        return Err(Error::invalid(place(&error), without_position(&error)));
    }
    let what = format!("a patch that fails, perhaps for want of what was left out: {}", without_position(&error));
    draft.leave_out(place(&error), what, is_secret);
    Ok(())
}
