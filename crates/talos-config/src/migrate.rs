//! Converts legacy fields to the documents of a newer contract, and checks that the meaning is unchanged.
//!
//! A table of moves does the converting. [`Settings`] reads a config in either form without that table, and a result
//! whose settings differ is refused.

mod draft;
mod moves;
mod patch;
mod report;
mod rules;
mod settings;
mod tree;

use std::collections::BTreeMap;

use draft::{Moved, Stay, Subject, stay};
use moves::{LEFT_ALONE, MOVES, Move};
pub use patch::PatchDocuments;
pub use report::{MigrateError, Report, Step};
use serde_json::{Value as Json, json};
pub use settings::{Change, Settings};
use tree::{Documents, contract, entries, get};

use crate::{
    Config, Contract, Error, MachineType, Patch, Platform, Problem, Source, decode::Decoder, source::Origin, yaml::Yaml,
};

/// A migration to one contract.
#[derive(Clone, Debug)]
pub struct Migration {
    to: Contract,
    /// The moves that are not to be made, and why.
    held: BTreeMap<&'static str, String>,
}

impl Migration {
    /// For a contract from v1.12, the first whose documents replace legacy fields.
    pub fn to(to: Contract) -> Result<Self, MigrateError> {
        let is_known = (contract(12)..=Contract::LATEST).contains(&to);
        is_known.then(|| Self { to, held: BTreeMap::new() }).ok_or(MigrateError::Target(to))
    }

    /// Converts a whole config. The result is valid and has the same [`Settings`].
    pub fn config(&self, config: &Config) -> Result<(Config, Report), MigrateError> {
        self.check(config, MigrateError::InvalidInput)?;
        let (result, report) = self.rewrite_config(config)?;
        self.prove(config, &result)?;
        Ok((result, report))
    }

    /// Converts a patch, and checks it on a base: the converted base with the converted patch is valid, and has the
    /// same [`Settings`] as the two had before. A section that stays in one of them stays in both.
    pub fn patch(&self, patch: &PatchDocuments, base: &Config) -> Result<(PatchDocuments, Report), MigrateError> {
        let role = base.machine_type().unwrap_or(MachineType::Worker);
        let before = patched(base, patch).map_err(MigrateError::Unfit)?;
        self.check(&before, MigrateError::InvalidInput)?;

        let mut migration = self.clone();
        let reports = [self.rewrite_patch(patch, role).1, self.survey(&before)?, self.survey(base)?];
        reports.iter().flat_map(|report| &report.steps).for_each(|step| migration.hold(step, ""));
        let (result, report) = migration.rewrite_patch(patch, role);
        let after = patched(&migration.rewrite_config(base)?.0, &result).map_err(MigrateError::Unfit)?;
        self.prove(&before, &after)?;
        Ok((result, report))
    }

    /// Refuses a result that is not valid, or whose [`Settings`] are not those of the original.
    pub fn prove(&self, original: &Config, result: &Config) -> Result<(), MigrateError> {
        let changes = Settings::of(original).changes(&Settings::of(result));
        if !changes.is_empty() {
            return Err(MigrateError::Differs(changes));
        }
        self.check(result, MigrateError::InvalidResult)
    }

    /// What would become of a config's sections.
    pub fn survey(&self, config: &Config) -> Result<Report, MigrateError> {
        Ok(self.rewrite_config(config)?.1)
    }

    /// If a step's section stays, makes it stay wherever this migration meets it. `whose` goes before the reason.
    pub fn hold(&mut self, step: &Step, whose: &str) {
        if let Some(why) = step.stays.as_ref().filter(|why| *why != UNREAD) {
            self.held.entry(step.name).or_insert_with(|| format!("{whose}{why}"));
        }
    }

    /// Converts a patch for machines of one role, and checks nothing: the caller compares what it gives.
    pub fn rewrite_patch(&self, patch: &PatchDocuments, role: MachineType) -> (PatchDocuments, Report) {
        let (legacy, mut others): (Vec<_>, Vec<_>) = patch.0.iter().cloned().partition(patch::is_legacy);
        let (mut documents, mut report) = (Vec::new(), Report::default());
        for original in &legacy {
            let subject = Subject { original, is_patch: true, is_control_plane: role == MachineType::ControlPlane };
            let from = Documents { legacy: original.clone(), others: std::mem::take(&mut others) };
            let result = self.run(from, subject, &mut report, |_| Ok(()));
            let says_something =
                entries(&result.legacy).any(|(key, _)| !matches!(key.as_str(), "apiVersion" | "kind" | "version"));
            documents.extend(says_something.then_some(result.legacy).into_iter().chain(result.others));
        }
        let has_moved = report.steps.iter().any(|step| step.stays.is_none());
        (if has_moved { PatchDocuments(documents) } else { patch.clone() }, report)
    }

    /// For each section that is held, its name and the patch that brings it back into a config that was generated
    /// for the new contract. `old` and `new` are that config for both contracts, and `patched` is `old` with its patches,
    /// whose values the result leaves alone.
    pub fn restorations(&self, old: &Config, patched: &Config, new: &Config) -> Vec<(&'static str, PatchDocuments)> {
        let [old, patched, new] = [old, patched, new].map(Documents::of);
        let restoration = |step: &Move| {
            let is_its_own = |document: &&Json| step.kinds.contains(&tree::text(&document["kind"]));
            let generated = new.others.iter().filter(is_its_own);
            let mut documents: Vec<_> = generated
                .filter(|it| !old.others.iter().any(|other| tree::identity(other) == tree::identity(it)))
                .map(|it| tree::document(tree::text(&it["kind"]), it["name"].as_str(), tree::deletion()))
                .collect();
            let mut legacy = Json::Null;
            for path in step.sections.iter().filter(|path| get(&new.legacy, path).is_null()) {
                tree::put(&mut legacy, path, not_overridden(get(&old.legacy, path), get(&patched.legacy, path)));
            }
            documents.extend(Some(legacy).filter(Json::is_object));
            (!documents.is_empty()).then_some((step.name, PatchDocuments(documents)))
        };
        MOVES.iter().filter(|step| self.held.contains_key(step.name)).filter_map(restoration).collect()
    }

    fn rewrite_config(&self, config: &Config) -> Result<(Config, Report), Error> {
        let documents = Documents::of(config);
        let original = documents.legacy.clone();
        let is_control_plane = config.machine_type() == Some(MachineType::ControlPlane);
        let known = self.errors(config);
        // Documents are stricter than the fields that they replace.
        let accept = |result: &Documents| match decode(result, &original).map(|config| self.errors(&config)) {
            Ok(errors) => match errors.iter().find(|new| known.iter().all(|old| old.message != new.message)) {
                Some(error) => stay(format!("as a document it would be refused ({error})")),
                None => Ok(()),
            },
            Err(error) => stay(format!("as a document it would be refused ({error})")),
        };
        let mut report = Report::default();
        let subject = Subject { original: &original, is_patch: false, is_control_plane };
        Ok((decode(&self.run(documents, subject, &mut report, accept), &original)?, report))
    }

    fn run(
        &self,
        mut documents: Documents,
        subject: Subject<'_>,
        report: &mut Report,
        accept: impl Fn(&Documents) -> Result<(), Stay>,
    ) -> Documents {
        for step in MOVES.iter().filter(|step| step.since <= self.to) {
            let fields = step.present(&documents.legacy);
            if fields.is_empty() && !is_implied(step, &documents, subject) {
                continue;
            }
            let outcome = match self.held.get(step.name) {
                _ if step.is_for_control_planes() && !subject.is_control_plane => for_worker(step, &documents, subject),
                Some(why) => stay(why),
                None => step.make(&documents, subject).and_then(|moved| accept(&moved.result).map(|()| moved)),
            };
            report.steps.push(match outcome {
                Ok(Moved { result, kinds, notes }) => {
                    documents = result;
                    Step { name: step.name, fields, documents: kinds, stays: None, notes }
                }
                Err(Stay(why)) => Step::staying(step.name, fields, why),
            });
        }
        for &(path, why) in LEFT_ALONE.iter().filter(|(path, _)| !get(&documents.legacy, path).is_null()) {
            report.steps.push(Step::staying(path, vec![path], why));
        }
        documents
    }

    fn errors(&self, config: &Config) -> Vec<Problem> {
        // A config for a disk image has no install section, and is as fit to convert as any other.
        config.validate(Platform::Cloud, self.to).into_iter().filter(|problem| !problem.is_warning).collect()
    }

    fn check(&self, config: &Config, refuse: fn(Vec<Problem>) -> MigrateError) -> Result<(), MigrateError> {
        // A fault that Talos accepts is one of meaning, and so the same in both forms.
        let errors: Vec<_> = self.errors(config).into_iter().filter(|problem| !problem.talos_accepts).collect();
        if errors.is_empty() { Ok(()) } else { Err(refuse(errors)) }
    }
}

const UNREAD: &str = "only control planes read it, and a worker refuses its document";

fn for_worker(step: &Move, documents: &Documents, subject: Subject<'_>) -> Result<Moved, Stay> {
    if !subject.is_patch {
        return stay(UNREAD);
    }
    let mut result = documents.clone();
    step.sections.iter().for_each(|path| drop(tree::take(&mut result.legacy, path)));
    Ok(Moved { result, kinds: Vec::new(), notes: vec![UNREAD] })
}

/// A control plane has its label and its taint even if no field mentions them.
fn is_implied(step: &Move, documents: &Documents, subject: Subject<'_>) -> bool {
    let is_missing = || documents.others.iter().all(|document| document["kind"] != step.kind());
    step.kind() == "KubeNodeConfig" && subject.is_control_plane && !subject.is_patch && is_missing()
}

/// The parts of a section that no patch gives another value. Lists are added to, so they are kept.
fn not_overridden(section: &Json, patched: &Json) -> Json {
    match section {
        Json::Object(_) => {
            let parts = entries(section).map(|(key, value)| (key.clone(), not_overridden(value, &patched[key])));
            parts.filter(|(_, value)| !value.is_null()).collect()
        }
        _ if section.is_array() || section == patched => section.clone(),
        _ => Json::Null,
    }
}

fn decode(documents: &Documents, original: &Json) -> Result<Config, Error> {
    let mut legacy = documents.legacy.clone();
    // Talos wants both sections, even when they have been emptied.
    for section in ["machine", "cluster"].into_iter().filter(|section| original[section].is_object()) {
        tree::put(&mut legacy, section, json!({}));
    }
    let origin = Origin::from(Source::new("migrated"));
    let all = [&legacy].into_iter().filter(|legacy| legacy.is_object()).chain(&documents.others);
    Config::decode(&all.map(|json| Yaml::from_json(json, &origin)).collect::<Result<Vec<_>, _>>()?, Decoder::Config)
}

/// Goes through the text, so that what is checked is what will be written.
fn patched(base: &Config, patch: &PatchDocuments) -> Result<Config, Error> {
    let mut config = base.clone();
    config.apply(&Patch::parse(&patch.to_yaml()?, Source::new("patch"))?)?;
    Ok(config)
}
