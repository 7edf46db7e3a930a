//! Random stacks of patches, applied here and by the real `talosctl machineconfig patch`, which dials nothing.
//!
//! `TALOSCTL` picks the binary, `PATCH_STACKS` the number of stacks and `PATCH_SEED` the seed of the first.

mod draw;

use std::{collections::BTreeMap, env, fmt::Write, fs, path::Path, process::Command};

use draw::{Draw, Drawn, Target, is_cel};
use jiff::Timestamp;
use serde_json::Value as Json;

use crate::{
    Config, Contract, Difference, GenerateOptions, MachineType, Patch, SecretsBundle, Source, diff, generate,
    schema::LEGACY, yaml,
};

/// After an RFC 6902 patch talosctl holds unchecked text. One more patch makes it read that as a node would.
const LAST_PATCH: &str = "debug: false\n";

/// What talosctl writes for a firewall rule without a protocol, and cannot read again.
const NO_PROTOCOL: &str = "protocol: Protocol(0)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    SameConfig,
    BothRefuse,
    Deliberate(Deviation),
    Unexplained,
}

/// The rows of "Differences from talosctl" in the manual that the draw can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Deviation {
    SelectorKept,
    EmptyPatch,
    AbsentDocumentDeleted,
    DocumentTwiceInAPatch,
    OperationsOnSeveralDocuments,
    NumberOrSizeOverwritten,
    EmptyArgumentOverwrites,
    ShareOverwritesSize,
    UrlUserOverwritten,
    IncompleteEncryptionKept,
    HalfOfAPairDeleted,
    CopyOfNothingRefused,
    MissingProtocolReadable,
    TestForNullPasses,
    OperationsSeeNormalForm,
    SpellingKeptThroughOperations,
}

struct Stack {
    base: Config,
    patches: Vec<String>,
    ours: Result<Config, crate::Error>,
    /// Judged from the config as it was before each patch.
    deletes_in_absent_document: bool,
}

impl Stack {
    fn draw(seed: u64, talos: Contract, all: &[Target], bases: &[Config]) -> Self {
        let mut draw = Draw::new(seed, talos);
        let base = draw.pick(bases).clone();
        let legacy_only = draw.one_in(3);
        let allowed: Vec<_> = all.iter().filter(|(kind, _)| !legacy_only || kind.name == LEGACY.name).collect();
        let targets: Vec<_> = (0..=draw.below(4)).map(|_| *draw.pick(&allowed)).collect();
        let mut stack = Self { ours: Ok(base.clone()), base, patches: Vec::new(), deletes_in_absent_document: false };
        let length = 2 + draw.below(4);
        while let (Ok(config), true) = (&stack.ours, stack.patches.len() < length) {
            let odds = if config.documents.len() == 1 { 4 } else { 150 };
            let drawn = if draw.one_in(odds) { draw.operations(config) } else { draw.strategic(&targets) };
            let next = patched(config, &drawn.text);
            let deletes_in_absent_document = deletes_in_absent_document(config, &drawn);
            let is_empty = drawn.text.lines().all(|line| matches!(line, "" | "---"));
            // These end the comparison, so most of them are drawn again.
            let odds = if deletes_in_absent_document || is_empty { 40 } else { 20 };
            if (next.is_ok() && !deletes_in_absent_document && !is_empty) || draw.one_in(odds) {
                stack.deletes_in_absent_document |= deletes_in_absent_document;
                stack.patches.push(drawn.text);
                stack.ours = next;
            }
        }
        stack.patches.push(LAST_PATCH.to_owned());
        stack.ours = stack.ours.and_then(|config| patched(&config, LAST_PATCH));
        stack
    }

    fn give_to_talosctl(&self, folder: &Path) -> Result<String, String> {
        fs::write(folder.join("base.yaml"), self.base.to_yaml()).unwrap();
        let mut command = talosctl();
        command.args(["machineconfig", "patch", "base.yaml"]).current_dir(folder).env("HOME", folder);
        for (index, patch) in self.patches.iter().enumerate() {
            fs::write(folder.join(format!("{index}.yaml")), patch).unwrap();
            command.arg(format!("--patch=@{index}.yaml"));
        }
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        assert!(output.status.code().is_some(), "talosctl was killed");
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    fn verdict(&self, folder: &Path, talos: Contract) -> Result<Verdict, String> {
        self.judge(&self.give_to_talosctl(folder), talos).or_else(|difference| {
            // talosctl agrees once it too has to write the config out between two RFC 6902 patches.
            let agrees = |spaced: &Self| spaced.judge(&spaced.give_to_talosctl(folder), talos).is_ok();
            let explained = self.with_operations_apart().filter(agrees);
            explained.map(|_| Verdict::Deliberate(Deviation::OperationsSeeNormalForm)).ok_or(difference)
        })
    }

    /// The same stack with a harmless merge between neighbouring RFC 6902 patches, if it has any.
    fn with_operations_apart(&self) -> Option<Self> {
        let mut patches: Vec<String> = Vec::new();
        for patch in &self.patches {
            if patch.starts_with("- ") && patches.last().is_some_and(|last| last.starts_with("- ")) {
                patches.push(LAST_PATCH.to_owned());
            }
            patches.push(patch.clone());
        }
        (patches != self.patches).then(|| Self { patches, base: self.base.clone(), ours: self.ours.clone(), ..*self })
    }

    /// The error says how the two differ.
    fn judge(&self, theirs: &Result<String, String>, talos: Contract) -> Result<Verdict, String> {
        let is_absent_delete = self.deletes_in_absent_document && !talos.has(14);
        let deviation = match (&self.ours, theirs) {
            (Err(_), Err(_)) => return Ok(Verdict::BothRefuse),
            (Err(error), Ok(_)) if self.copies_nothing(error) => Deviation::CopyOfNothingRefused,
            (Err(error), Ok(_)) => return Err(format!("only we refuse: {error}")),
            (Ok(_), Err(message))
                if is_absent_delete && (message.contains("panic:") || message.contains("*decoder.")) =>
            {
                Deviation::AbsentDocumentDeleted
            }
            (Ok(_), Ok(text)) if is_absent_delete && text.lines().any(|line| line == "{}") => {
                Deviation::AbsentDocumentDeleted
            }
            (Ok(_), Err(message)) => {
                self.explain_refusal(message, talos).ok_or_else(|| format!("only talosctl refuses: {message}"))?
            }
            (Ok(ours), Ok(text)) if text.contains(NO_PROTOCOL) => {
                compare(ours, &text.replace(NO_PROTOCOL, "protocol: null"), talos)?;
                Deviation::MissingProtocolReadable
            }
            (Ok(ours), Ok(text)) => return compare(ours, text, talos),
        };
        Ok(Verdict::Deliberate(deviation))
    }

    fn copies_nothing(&self, error: &crate::Error) -> bool {
        let refused = self.patches.iter().rev().nth(1).zip(error.position());
        let line = refused.and_then(|(patch, position)| patch.lines().nth(position.line as usize - 1));
        let from = line.and_then(|line| line.split_once("op: copy, from: ")).map(|(_, from)| from);
        let words = |text: &str| text.split(|c: char| !c.is_alphanumeric()).collect::<String>();
        error.to_string().contains("no such path")
            && from.is_some_and(|from| words(&from.replace("~1", "/")) == words(error.path()))
    }

    fn explain_refusal(&self, message: &str, talos: Contract) -> Option<Deviation> {
        let has_operations = self.patches.iter().any(|patch| patch.starts_with("- "));
        let has_empty = self.patches.iter().any(|patch| untyped(patch).is_empty());
        let says = |words| message.contains(words);
        match () {
            () if says("not supported for multi-document") && has_operations => {
                Some(Deviation::OperationsOnSeveralDocuments)
            }
            () if says("not supported for multi-document") && has_empty => Some(Deviation::EmptyPatch),
            () if says("duplicate document") && !talos.has(14) => Some(Deviation::DocumentTwiceInAPatch),
            () if says("type mismatch") && says("float64") && says(" int") => Some(Deviation::NumberOrSizeOverwritten),
            () if says("InstallDiskSizeMatcher") && says("merge") => Some(Deviation::NumberOrSizeOverwritten),
            () if says("url.Userinfo.username: merge not possible") => Some(Deviation::UrlUserOverwritten),
            () if says(".crt': lookup failed") || says(".key': lookup failed") => Some(Deviation::HalfOfAPairDeleted),
            () if says("test failed") && self.patches.iter().any(|patch| patch.contains("op: test, value: null")) => {
                Some(Deviation::TestForNullPasses)
            }
            // Removed by one patch, they are there again, as null, for the next.
            () if says("nonexistent key: machine:") || says("nonexistent key: cluster:") => {
                Some(Deviation::OperationsSeeNormalForm)
            }
            () => None,
        }
    }
}

fn patched(config: &Config, patch: &str) -> Result<Config, crate::Error> {
    let mut config = config.clone();
    config.apply(&Patch::parse(patch, Source::new("patch"))?).map(|()| config)
}

fn deletes_in_absent_document(config: &Config, drawn: &Drawn) -> bool {
    drawn.documents.iter().any(|document| document.deletes && config.document(document.kind, document.name).is_none())
}

fn compare(ours: &Config, theirs: &str, talos: Contract) -> Result<Verdict, String> {
    let read = Config::parse(theirs).map_err(|error| format!("we cannot read talosctl's result: {error}"))?;
    let mut deviation = None;
    for difference in diff(&read, ours) {
        let Difference { path, old, new, .. } = &difference;
        let unexplained = || format!("{path} is {old:?} by talosctl and {new:?} here");
        deviation = Some(explain_difference(&difference, ours, talos).ok_or_else(unexplained)?);
    }
    if let Some(deviation) = deviation {
        return Ok(Verdict::Deliberate(deviation));
    }
    // A mistake in the table could hide itself, as it would read both sides. So compare without it too.
    let (ours, theirs) = (leaves(&ours.to_yaml()), leaves(theirs));
    let only = |one: &[String], other: &[String]| one.iter().filter(|it| !other.contains(it)).cloned().collect();
    let (only_ours, only_theirs): (Vec<_>, Vec<_>) = (only(&ours, &theirs), only(&theirs, &ours));
    if only_ours.is_empty() && only_theirs.is_empty() {
        return Ok(Verdict::SameConfig);
    }
    Err(format!("only we write {only_ours:?}, and only talosctl {only_theirs:?}"))
}

fn explain_difference(difference: &Difference, ours: &Config, talos: Contract) -> Option<Deviation> {
    let field = difference.path.rsplit('.').next()?;
    if difference.old.is_none() && (is_cel(field) || matches!(field, "minSize" | "minAllocationGroupSize")) {
        return Some(Deviation::SelectorKept);
    }
    let is_share = |size: &Option<String>| size.as_ref().map(|size| size.ends_with('%'));
    if field == "maxSize" && (is_share(&difference.old), is_share(&difference.new)) == (Some(false), Some(true)) {
        return Some(Deviation::ShareOverwritesSize);
    }
    if let Some((volume, _)) = difference.path.split_once(".encryption.") {
        let encryption = ours.documents.iter().find(|(id, _)| id.to_string() == volume)?.1.get("encryption")?;
        let is_incomplete = encryption.get("provider").is_none() && encryption.get("keys").is_none();
        return (is_incomplete && difference.old.is_none()).then_some(Deviation::IncompleteEncryptionKept);
    }
    let respelled = difference.new.as_ref().map(|new| new.replace("off", "false"));
    if talos.has(13) && difference.path.contains(".extraArgs") && respelled == difference.old {
        return Some(Deviation::SpellingKeptThroughOperations);
    }
    let is_emptied = difference.old.is_some() && difference.new.as_deref() == Some("\"\"");
    (!talos.has(13) && is_emptied && difference.path.contains(".extraArgs"))
        .then_some(Deviation::EmptyArgumentOverwrites)
}

fn untyped(text: &str) -> Vec<Json> {
    yaml::read(text, &Source::new("text")).unwrap().iter().map(yaml::Yaml::to_json).collect()
}

/// Every scalar and every empty list or map of a text, after its path. Releases differ in which nulls they write.
fn leaves(text: &str) -> Vec<String> {
    fn walk(value: &Json, path: &str, all: &mut Vec<String>) {
        match value {
            // From 1.13, an empty argument is written as null.
            Json::Object(entries) if path.ends_with("/extraArgs") && !entries.is_empty() => {
                let empty = Json::from("");
                entries
                    .iter()
                    .for_each(|(key, it)| walk(if it.is_null() { &empty } else { it }, &format!("{path}/{key}"), all));
            }
            Json::Object(entries) if entries.values().any(|value| !value.is_null()) => {
                let present = entries.iter().filter(|(_, value)| !value.is_null());
                present.for_each(|(key, value)| walk(value, &format!("{path}/{key}"), all));
            }
            Json::Object(_) => all.push(format!("{path}: {{}}")),
            Json::Array(items) if !items.is_empty() => {
                items.iter().enumerate().for_each(|(index, item)| walk(item, &format!("{path}/{index}"), all));
            }
            _ => all.push(format!("{path}: {value}")),
        }
    }
    let mut all = Vec::new();
    walk(&untyped(text).into(), "", &mut all);
    all
}

fn talosctl() -> Command {
    let mut command = Command::new(env::var_os("TALOSCTL").unwrap_or_else(|| "talosctl".into()));
    // Most of a run goes into starting, which this shortens.
    command.envs([("GOGC", "off"), ("GOMAXPROCS", "1")]);
    command
}

fn talosctl_release() -> Contract {
    let output = talosctl().args(["version", "--client", "--short"]).output().expect("talosctl must be on PATH");
    String::from_utf8(output.stdout).unwrap().split_whitespace().find_map(|word| word.parse().ok()).unwrap()
}

fn bases(talos: Contract) -> Vec<Config> {
    let bundle = SecretsBundle::generate(Contract::new(1, 6), Timestamp::now()).unwrap();
    let base = |contract, role| {
        let options = GenerateOptions::new(contract, "demo", "https://192.0.2.10:6443", "1.34.1".parse().unwrap());
        generate(&bundle, &options, role).unwrap()
    };
    let contracts = [Contract::new(1, 7).min(talos), talos];
    contracts
        .iter()
        .flat_map(|contract| [MachineType::ControlPlane, MachineType::Worker].map(|role| base(*contract, role)))
        .collect()
}

#[test]
fn random_patch_stacks_give_what_talosctl_gives() {
    let setting = |name, default: u64| env::var(name).map_or(default, |text| text.parse().expect(name));
    let (first, count) = (setting("PATCH_SEED", 0), setting("PATCH_STACKS", 300));
    let talos = talosctl_release().min(Contract::LATEST);
    let (targets, bases, folder) = (draw::targets(talos), bases(talos), tempfile::tempdir().unwrap());
    let (mut counts, mut failures) = (BTreeMap::<_, u64>::new(), String::new());
    for seed in first..first + count {
        let stack = Stack::draw(seed, talos, &targets, &bases);
        let verdict = stack.verdict(folder.path(), talos).unwrap_or_else(|why| {
            let patches = stack.patches.join("# next patch\n");
            writeln!(failures, "PATCH_SEED={seed} PATCH_STACKS=1: {why}\n{patches}").unwrap();
            Verdict::Unexplained
        });
        *counts.entry(verdict).or_default() += 1;
    }
    println!("talosctl {talos}, {count} stacks from seed {first}, {} fields: {counts:?}", targets.len());
    assert!(failures.is_empty(), "{failures}");
    let same = counts.get(&Verdict::SameConfig).copied().unwrap_or(0);
    assert!(count < 100 || same > count / 2, "too few stacks came to a config that could be compared");
}

/// No referee is needed for this, but the same stacks serve: they reach every field of the table.
#[test]
fn edits_lead_from_a_base_to_whatever_a_random_stack_makes_of_it() {
    let (targets, bases) = (draw::targets(Contract::LATEST), bases(Contract::LATEST));
    let count = env::var("PATCH_STACKS").map_or(1500, |text| text.parse().unwrap());
    let stacks = (0..count).map(|seed| (seed, Stack::draw(seed, Contract::LATEST, &targets, &bases)));
    let mut compared = 0;
    for (seed, Stack { base, ours, .. }) in stacks {
        // As a node would return it.
        let Ok(Ok(wanted)) = ours.map(|config| Config::parse(&config.to_yaml())) else { continue };
        for (from, to) in [(&base, &wanted), (&wanted, &base)] {
            let texts = crate::write_edits(&crate::edits(from, to));
            let reached = texts.iter().try_fold(from.clone(), |config, text| patched(&config, text));
            let reached = reached.unwrap_or_else(|error| panic!("seed {seed}: {error}\n{}", texts.join("# next\n")));
            assert_eq!(diff(&reached, to), [], "seed {seed}");
        }
        compared += 1;
    }
    assert!(compared > count / 2);
}
