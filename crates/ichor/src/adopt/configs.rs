//! `--from-config`: machine configs in files stand in for machines.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use ichor_api::ResourceExt;
use ichor_engine::input::{self, Text};
use ichor_plan::adopt::{self, Request};
use serde_json::Value;
use talos_config::Config;

use crate::config::MAX_FILE_BYTES;
use crate::diagnostic::Diagnostic;

pub(super) fn read(paths: &[PathBuf], request: &mut Request) -> Result<()> {
    let mut names = BTreeMap::new();
    for path in paths {
        let stem = path.file_stem().filter(|stem| *stem != "-");
        let stem = stem.with_context(|| format!("{} has no file name to name a machine after", path.display()))?;
        let name = adopt::object_name(&stem.to_string_lossy());
        if let Some(first) = names.insert(name.clone(), path) {
            bail!("{} and {} both name machine {name}; rename one", first.display(), path.display());
        }
        let config = parse(input::read(path, MAX_FILE_BYTES)?)?;
        let existing = request.existing.iter().flat_map(|inputs| &inputs.machines);
        if !existing.chain(&request.machines).any(|machine| machine.name_any() == name) {
            request.machines.push(adopt::machine(request, &name, ""));
        }
        request.files.insert(name, config);
    }
    Ok(())
}

fn parse(file: Text) -> Result<Config, Diagnostic> {
    let file = match in_resource(&file.text) {
        Some(text) => Text { name: format!("the spec in {}", file.name), text, ..file },
        None => file,
    };
    let config = Config::parse_lenient(&file.text).map_err(|error| Diagnostic::refusal(&error, &file))?;
    let legacy = config.document("Config", None).unwrap_or_default();
    if legacy["machine"]["ca"].is_null() && legacy["machine"]["type"].as_str().is_none_or(str::is_empty) {
        let diagnostic =
            Diagnostic::error("this is not a whole machine config: it has no machine.type").at(&file, None);
        return Err(diagnostic.note("`talosctl get machineconfig v1alpha1 -o jsonpath='{.spec}'` prints a machine's"));
    }
    Ok(config)
}

/// The active config in what `talosctl get machineconfig -o yaml` prints from Talos 1.12.
fn in_resource(text: &str) -> Option<String> {
    let resources: Vec<Value> = serde_saphyr::from_multiple(text).ok()?;
    let is_active =
        |it: &&Value| it["metadata"]["type"] == "MachineConfigs.config.talos.dev" && it["metadata"]["id"] == "v1alpha1";
    let [only] = resources.iter().filter(is_active).collect::<Vec<_>>()[..] else { return None };
    only["spec"].as_str().map(str::to_owned)
}
