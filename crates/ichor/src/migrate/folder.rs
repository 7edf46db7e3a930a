//! Copies a folder of objects, rewriting only the YAML documents that change.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ichor_engine::install::DEFAULT_NAMESPACE;
use ichor_engine::manifests::{Key, MAX_FILE_BYTES, Manifests};
use ichor_engine::{files, input};
use serde_json::{Value, json};
use talos_config::{Contract, SecretsBundle};

use super::objects::{self, Edits, Part, Renders};
use crate::objects::refusal;
use crate::output;

pub(super) fn run(folder: &Path, out: &Path, to: Contract, bundle: &SecretsBundle) -> Result<()> {
    let parent = files::folder_of(out);
    let real = |path: &Path| fs::canonicalize(path).with_context(|| format!("finding {}", path.display()));
    ensure!(!real(parent)?.starts_with(real(folder)?), "--out must be outside {}", folder.display());
    let is_free = !out.exists() || fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_none());
    ensure!(is_free, "{} exists; --out must be a new or empty folder", out.display());

    let old = load(folder)?;
    ensure!(!old.clusters.is_empty(), "{} holds no TalosCluster; migrate a patch by its file", folder.display());
    let (mut rewriter, mut renders) = (Rewriter { to, edits: BTreeMap::new() }, Vec::new());
    for (key @ (_, name), cluster) in &old.clusters {
        let inputs = old.inputs_of(key, Some(bundle));
        let before = Renders::of(&inputs).with_context(|| format!("rendering TalosCluster/{name} as it is"))?;
        let from: Contract = cluster.object.spec.version_contract.parse()?;
        ensure!(from <= to, "TalosCluster/{name} has contract {from}, which is newer than {to}");
        output::note(&format!("TalosCluster/{name}\n  versionContract {from} -> {to}"));
        rewriter.edits.insert(key.clone(), objects::convert(&inputs, &before, to)?);
        renders.push((key, before));
    }

    // What is compared is what has been written, and it gets its name only then.
    let staged = tempfile::tempdir_in(parent).with_context(|| format!("making a folder in {}", parent.display()))?;
    rewriter.copy(folder, staged.path(), true)?;
    let new = load(staged.path()).context("reading the converted objects")?;
    for (key @ (_, name), before) in renders {
        let contract = new.clusters.get(key).and_then(|it| it.object.spec.version_contract.parse().ok());
        ensure!(contract == Some(to), "the versionContract of TalosCluster/{name} could not be rewritten");
        Renders::of(&new.inputs_of(key, Some(bundle)))
            .and_then(|after| objects::compare(&before, &after, to))
            .with_context(|| format!("nothing was written: checking TalosCluster/{name} at {to}"))?;
    }
    fs::rename(staged.path(), out).with_context(|| format!("writing {}", out.display()))
}

fn load(folder: &Path) -> Result<Manifests> {
    let manifests = Manifests::load(&[folder.to_owned()], DEFAULT_NAMESPACE).map_err(refusal)?;
    manifests.check_references().map_err(refusal)?;
    Ok(manifests)
}

struct Rewriter {
    to: Contract,
    edits: BTreeMap<Key, Edits>,
}

impl Rewriter {
    /// Hidden files are copied, but hold no objects.
    fn copy(&self, from: &Path, to: &Path, may_hold_objects: bool) -> Result<()> {
        let copying = || format!("copying {}", from.display());
        if from.is_dir() {
            fs::create_dir_all(to).with_context(copying)?;
            for entry in fs::read_dir(from).with_context(copying)? {
                let name = entry.with_context(copying)?.file_name();
                let is_visible = may_hold_objects && !name.as_encoded_bytes().starts_with(b".");
                if name != ".git" {
                    self.copy(&from.join(&name), &to.join(&name), is_visible)?;
                }
            }
            return Ok(());
        }
        let has_ending = |ending| from.extension().is_some_and(|it| it.eq_ignore_ascii_case(ending));
        if may_hold_objects && ["yaml", "yml", "json"].into_iter().any(has_ending) {
            let file = input::read(from, MAX_FILE_BYTES)?;
            let documents = split(&file.text).into_iter().map(|text| self.document(text, has_ending("json")));
            let text = documents.collect::<Result<String>>().with_context(|| format!("rewriting {}", file.name))?;
            if text != file.text && file.was_encrypted {
                bail!("{} is encrypted, and would be written in the clear; decrypt a copy of the folder", file.name);
            } else if text != file.text {
                return Ok(files::write(to, &text)?);
            }
        }
        fs::copy(from, to).map(drop).with_context(copying)
    }

    fn document(&self, text: &str, is_json: bool) -> Result<String> {
        let options = serde_saphyr::options! { with_snippet: false, legacy_octal_numbers: true };
        let Some(old) = serde_saphyr::from_multiple_with_options::<Value>(text, options)?.pop() else {
            return Ok(text.to_owned());
        };
        let new = self.objects(old.clone());
        let Some((first, added)) = new.split_first().filter(|_| new != [old.clone()]) else {
            return Ok(text.to_owned());
        };
        if is_json {
            let list = json!({"apiVersion": "v1", "kind": "List", "items": new});
            return Ok(serde_json::to_string_pretty(if added.is_empty() { first } else { &list })? + "\n");
        }
        let mut text = match self.with_new_contract(text, &old, first) {
            Some(text) => text,
            None => heading(text) + &output::yaml(first)?,
        };
        for object in added {
            text = format!("{}\n---\n{}", text.strip_suffix('\n').unwrap_or(&text), output::yaml(object)?);
        }
        Ok(text)
    }

    /// Changes one word of a cluster, which keeps its comments.
    fn with_new_contract(&self, text: &str, old: &Value, new: &Value) -> Option<String> {
        let (head, tail) = text.split_at(text.find("versionContract:")?);
        let text = head.to_owned() + &tail.replacen(old["spec"]["versionContract"].as_str()?, &self.to.to_string(), 1);
        (serde_saphyr::from_str::<Value>(&text).ok()? == *new).then_some(text)
    }

    /// What takes an object's place. New objects stay in its file, which a kustomization already lists.
    fn objects(&self, mut object: Value) -> Vec<Value> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(DEFAULT_NAMESPACE).to_owned();
        let edits = |cluster: String| self.edits.get(&(namespace.clone(), cluster));
        match &*kind {
            "TalosCluster" => {
                object["spec"]["versionContract"] = self.to.to_string().into();
                let mut blank = json!({"apiVersion": object["apiVersion"], "kind": "TalosConfigPatch", "metadata": {}});
                blank["spec"] = json!({"clusterRef": {"name": name}});
                if let Some(namespace) = object["metadata"].get("namespace") {
                    blank["metadata"] = json!({"name": name, "namespace": namespace});
                }
                let added = edits(name).into_iter().flat_map(|edits| &edits.added);
                [object].into_iter().chain(added.map(|part| with_part(&blank, part))).collect()
            }
            "TalosConfigPatch" => {
                match edits(text(&object["spec"]["clusterRef"]["name"])).and_then(|edits| edits.patches.get(&name)) {
                    Some(parts) => parts.iter().map(|part| with_part(&object, part)).collect(),
                    None => vec![object],
                }
            }
            _ => {
                if let Some(Value::Array(items)) = object.get_mut("items").filter(|_| kind.ends_with("List")) {
                    *items = std::mem::take(items).into_iter().flat_map(|item| self.objects(item)).collect();
                }
                vec![object]
            }
        }
    }
}

fn with_part(patch: &Value, part: &Part) -> Value {
    let mut patch = patch.clone();
    patch["metadata"]["name"] = part.name.as_str().into();
    part.spec.as_object().into_iter().flatten().for_each(|(key, value)| patch["spec"][key] = value.clone());
    patch
}

/// The documents of a YAML stream, each with the marker that starts it.
fn split(text: &str) -> Vec<&str> {
    let (mut documents, mut start, mut end) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n') {
        if line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace)) {
            documents.push(&text[start..end]);
            start = end;
        }
        end += line.len();
    }
    documents.push(&text[start..]);
    documents
}

/// A document's marker, and the comments above its first key.
fn heading(text: &str) -> String {
    let rest = text.strip_prefix("---").map(str::trim_start);
    let comments =
        rest.unwrap_or(text).split_inclusive('\n').take_while(|line| line.trim().is_empty() || line.starts_with('#'));
    rest.map(|_| "---\n").into_iter().chain(comments).collect()
}
