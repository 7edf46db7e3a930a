//! The configs that talhelper generated. They are what the nodes were given, so they overrule the conversion.

use indexmap::IndexMap;
use talos_config::{Config, Difference, Edit, Patch, Source, diff, edits, write_edits};

use super::draft::Draft;
use super::files::source;
use super::{Comparison, Error, File, template};

const FOLDER: &str = "clusterconfig";
const ENCRYPTION: &str = "KubeEtcdEncryptionConfig";
const DEFAULT_NAME: &str = "{{.ClusterName}}-{{.Hostname}}.yaml";

/// Makes the draft equal to the node's generated config, if there is one, keeping the sources of what is equal.
pub(super) fn take(draft: &mut Draft<'_>) -> Result<Option<Comparison>, Error> {
    let file = path(draft).map(|path| draft.project.files.find(&path)).transpose()?.flatten();
    let Some(file) = file else {
        if draft.project.since(14) {
            draft.notes.push(
                "talhelper knew only a pre-release of Talos v1.14, so without its generated configs the defaults of \
                 v1.14 itself are used, and the nodes may hold others, down to the name of the key that \
                 encrypts etcd; run `talhelper genconfig` first, or use `ichor adopt`"
                    .to_owned(),
            );
        }
        return Ok(None);
    };
    let theirs = Config::parse_lenient(&file.text).map_err(|error| Error::invalid(file.name(), error))?;
    let overruled = diff(&theirs, &draft.config);
    let is_other_key = |change: &&Difference| {
        let is_renamed =
            change.path.starts_with(ENCRYPTION) && encryption_key(&theirs) == encryption_key(&draft.config);
        change.is_from_bundle() && change.old.is_some() && change.new.is_some() && !is_renamed
    };
    if let Some(change) = overruled.iter().find(is_other_key) {
        let (generated, secrets) = (file.name().to_owned(), draft.project.secrets.file.clone());
        return Err(Error::OtherKeys { generated, secrets, path: change.path.clone() });
    }

    let mut places = IndexMap::<_, Vec<Edit>>::new();
    for edit in edits(&draft.config, &theirs) {
        // Documents whose order matters are deleted and added as one run.
        let place = if edit.keys().next().is_none() { edit.kind().to_owned() } else { edit.path() };
        places.entry(place).or_default().push(edit);
    }
    let ours = draft.config.clone();
    for (place, steps) in &places {
        let texts = write_edits(steps);
        let shows_secret = |text: &String| ours.scrub(text) != *text || draft.project.variables.mask(text) != *text;
        let is_secret = file.was_encrypted
            || draft.lacks_secret
            || replaces_secret(&overruled, place)
            || texts.iter().any(shows_secret);
        texts.iter().try_for_each(|text| apply(&mut draft.config, text, &file, is_secret))?;
    }
    if let Some(left) = diff(&draft.config, &theirs).first() {
        return Err(Error::invalid(file.name(), format!("no patch can hold its value of {}", left.path)));
    }
    let mut taken: Vec<_> = overruled.iter().map(|change| draft.project.variables.mask(&change.path)).collect();
    taken.dedup();
    Ok(Some(Comparison { file: file.name().to_owned(), taken }))
}

/// Pre-releases of v1.14 gave the same key another name.
fn encryption_key(config: &Config) -> Option<serde_json::Value> {
    let document = config.document(ENCRYPTION, None)?;
    let provider = document.pointer("/config/resources/0/providers/0")?.as_object()?.values().next()?;
    provider.pointer("/keys/0/secret").cloned()
}

fn path(draft: &mut Draft<'_>) -> Option<String> {
    let (node, pattern) = (draft.node, draft.node.get("filenameTmpl"));
    let fields = [
        ("ClusterName", draft.project.name()),
        ("Hostname", node.hostname()),
        ("IPAddress", node.own["ipAddress"].text()),
        ("Role", if node.is_control_plane() { "controlplane" } else { "worker" }),
    ];
    let name = template::fill(Some(pattern.text()).filter(|text| !text.is_empty()).unwrap_or(DEFAULT_NAME), &fields);
    if name.is_none() {
        draft.notes.push(format!(
            "{}: the Go template in filenameTmpl is more than fields and `if`, so generated configs are looked for as \
             {FOLDER}/CLUSTER-HOSTNAME.yaml",
            pattern.place()
        ));
    }
    Some(format!("{FOLDER}/{}", name.or_else(|| template::fill(DEFAULT_NAME, &fields))?))
}

/// A generated config that is out of date may hold the earlier value of a secret.
fn replaces_secret(overruled: &[Difference], place: &str) -> bool {
    let overlaps = |change: &&Difference| change.path.starts_with(place) || place.starts_with(&change.path);
    overruled.iter().filter(overlaps).any(|change| change.sources().iter().any(Source::is_secret))
}

fn apply(config: &mut Config, text: &str, file: &File, is_secret: bool) -> Result<(), Error> {
    let applied = Patch::parse_lenient(text, source(file.name(), is_secret)).and_then(|patch| config.apply(&patch));
    applied.map_err(|error| Error::invalid(file.name(), error))
}
