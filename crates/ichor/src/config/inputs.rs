//! The configs and patches that a command has read, kept so that an error can point into them.

use std::path::Path;

use anyhow::Result;
use ichor_engine::input::{self, Text};
use talos_config::{Config, Patch, Problem, Source};

use super::MAX_FILE_BYTES;
use crate::diagnostic::Diagnostic;

#[derive(Default)]
pub(super) struct Inputs {
    texts: Vec<Text>,
    /// The name of the config, if one was read and not generated.
    config: Option<String>,
}

impl Inputs {
    pub(super) fn config(&mut self, path: &Path) -> Result<Config> {
        let text = input::read(path, MAX_FILE_BYTES)?;
        self.config = Some(text.name.clone());
        self.parse(text, Config::parse_from)
    }

    /// Reads the values of a flag as talosctl does: `@FILE`, the name of a file, or the patch itself.
    pub(super) fn patches(&mut self, flag: &str, values: &[String]) -> Result<Vec<Patch>> {
        let read = |(number, value): (u32, &String)| {
            let is_text = value.contains([' ', '\n', '[', '{']) || value.is_empty();
            let text = match value.strip_prefix('@').or((!is_text).then_some(value)) {
                Some(path) => input::read(Path::new(path), MAX_FILE_BYTES)?,
                None => Text { name: format!("<{flag} {number}>"), text: value.clone(), was_encrypted: false },
            };
            self.parse(text, Patch::parse)
        };
        (1..).zip(values).map(read).collect()
    }

    fn parse<T>(&mut self, text: Text, parse: fn(&str, Source) -> Result<T, talos_config::Error>) -> Result<T> {
        let parsed = parse(&text.text, text.source()).map_err(|error| Diagnostic::refusal(&error, &text))?;
        self.texts.push(text);
        Ok(parsed)
    }

    pub(super) fn apply(&self, config: &mut Config, patches: &[Patch]) -> Result<(), Diagnostic> {
        patches.iter().try_for_each(|patch| {
            config.apply(patch).map_err(|error| {
                let diagnostic = match self.named(error.input().name()) {
                    Some(text) => Diagnostic::refusal(&error, text),
                    None => Diagnostic::error(error.to_string()),
                };
                if error.input() == patch.source() {
                    return diagnostic;
                }
                diagnostic.note(format!("while applying {}", patch.source().name()))
            })
        })
    }

    /// Points at the last input that has a part in the problem, or else names the config.
    pub(super) fn report(&self, problem: &Problem, is_error: bool) -> Diagnostic {
        let message = problem.to_string();
        let diagnostic = if is_error { Diagnostic::error(message) } else { Diagnostic::warning(message) };
        let involved = self.texts.iter().rev().find(|text| problem.sources.contains(&text.source()));
        match involved.or_else(|| self.named(self.config.as_deref()?)) {
            Some(text) => diagnostic.at(text, problem.position_in(&text.source())),
            None => diagnostic,
        }
    }

    pub(super) fn config_name(&self) -> &str {
        self.config.as_deref().unwrap_or_default()
    }

    fn named(&self, name: &str) -> Option<&Text> {
        self.texts.iter().find(|text| text.name == name)
    }
}
