//! The installer image, and what a schematic adds to the config.

use serde_json::json;

use super::draft::Draft;
use super::yaml::Yaml;
use super::{Error, template};
use crate::installer::FACTORY;
use crate::schematic::Schematic;

const DEFAULT_URL: &str =
    "{{.RegistryURL}}/{{.Mode}}-installer{{if .Secureboot}}-secureboot{{end}}/{{.ID}}:{{.Version}}";

pub(super) fn set(draft: &mut Draft<'_>) -> Result<(), Error> {
    let (node, project) = (draft.node, draft.project);
    if project.since(14) {
        // talhelper writes the legacy section, which v1.14's generator no longer starts.
        draft.set("machine.install", &(&json!({"wipe": false, "grubUseUKICmdline": true})).into())?;
    }
    let written = node.get("schematic");
    let parsed = if written.is_null() { Ok(Schematic::default()) } else { serde_json::from_value(written.to_json()) };
    let schematic = match parsed {
        Ok(schematic) => schematic,
        Err(error) => {
            // serde's other messages quote the value.
            let reason = Some(error.to_string()).filter(|reason| reason.starts_with("unknown field"));
            let reason = reason.filter(|_| !written.holds_secret()).unwrap_or("a value has the wrong type".to_owned());
            draft.leave_out(
                written.place(),
                format!("the schematic has no known id: {reason}"),
                written.holds_secret(),
            );
            return Ok(());
        }
    };
    if !project.since(12) && !node.get("machineSpec")["useUKI"].is_true() {
        let arguments = Yaml::from(&json!(schematic.kernel_arguments())).secret_if(written.holds_secret());
        draft.set("machine.install.extraKernelArgs", &arguments)?;
    }
    let repository = node.get("talosImageURL");
    let image = match repository.text() {
        "" => from_factory(draft, &schematic),
        text => Some(Yaml::from(format!("{text}:{}", project.talos).as_str()).secret_if(repository.is_secret)),
    };
    image.map_or(Ok(()), |image| draft.set("machine.install.image", &image))
}

fn from_factory(draft: &mut Draft<'_>, schematic: &Schematic) -> Option<Yaml> {
    let (factory, spec) = (&draft.project.root["imageFactory"], draft.node.get("machineSpec"));
    let (registry, url) = (or(&factory["registryURL"], FACTORY), &factory["installerURLTmpl"]);
    // Whoever has the id can ask the factory for the schematic.
    let is_secret = [&factory["registryURL"], url, draft.node.get("schematic")].into_iter().any(Yaml::holds_secret);
    let (id, version) = (schematic.id(), draft.project.talos.to_string());
    let fields = [
        ("RegistryURL", registry),
        ("Mode", or(&spec["mode"], "metal")),
        ("Secureboot", if spec["secureboot"].is_true() { "true" } else { "false" }),
        ("ID", &id),
        ("Version", &version),
    ];
    let Some(image) = template::fill(or(url, DEFAULT_URL), &fields) else {
        draft.leave_out(url.place(), "a Go template in installerURLTmpl that is more than fields and `if`", is_secret);
        return None;
    };
    if *schematic != Schematic::default() {
        let subject = if is_secret { "the id of a schematic".to_owned() } else { format!("the schematic id {id}") };
        draft.notes.push(format!(
            "{subject} was computed here and posted nowhere; a factory serves only an id that it has been told of, \
             which talhelper does unless it runs with --offline-mode"
        ));
    }
    Some(Yaml::from(image.as_str()).secret_if(is_secret))
}

fn or<'a>(value: &'a Yaml, default: &'a str) -> &'a str {
    if value.text().is_empty() { default } else { value.text() }
}
