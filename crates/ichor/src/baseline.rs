//! Holds the commands, flags and definitions to what `baseline/` records. `REGENERATE=1` adds what is new, and refuses
//! a break all the same.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, Command, CommandFactory};
use ichor_engine::install::{self, Settings};
use ichor_plan::installation::schema;
use serde_json::{Value, json};

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

/// `name` is relative to the crate.
pub(crate) fn assert_current(name: &str, text: &str) {
    if std::env::var_os("REGENERATE").is_some() {
        fs::write(path(name), text).unwrap();
    }
    assert!(fs::read_to_string(path(name)).unwrap() == text, "{name} lacks what is new; use REGENERATE=1");
}

pub(crate) fn definitions() -> Vec<Value> {
    let settings = Settings { modules: "clusters,upgrades,cluster-api".parse().unwrap(), ..Settings::default() };
    Vec::from_iter(
        install::manifests("ichor-system", &settings).into_iter().filter(|it| it["kind"] == "CustomResourceDefinition"),
    )
}

fn assert_recorded(name: &str, breaks: &[String], lines: impl IntoIterator<Item = String>) {
    assert!(breaks.is_empty(), "these break the promises of baseline/{name}: {breaks:#?}");
    assert_current(&format!("baseline/{name}"), &String::from_iter(lines.into_iter().map(|line| line + "\n")));
}

/// Each line is one thing that a script may rely on.
fn promises(command: &Command, path: &str) -> BTreeSet<String> {
    let mut lines = BTreeSet::from([format!("{path}: exists")]);
    for arg in command.get_arguments().filter(|it| it.get_id() != "help" && (path == "ichor" || !it.is_global_set())) {
        let facts = facts(arg);
        let longs =
            arg.get_long().into_iter().chain(arg.get_all_aliases().unwrap_or_default()).map(|it| format!("--{it}"));
        let names =
            longs.chain(arg.get_short().map(|it| format!("-{it}"))).chain(arg.get_index().map(|it| format!("#{it}")));
        lines.extend(names.flat_map(|name| Vec::from_iter(facts.iter().map(|fact| format!("{path}: {name} {fact}")))));
    }
    for inner in command.get_subcommands().filter(|it| it.get_name() != "help") {
        lines.extend(promises(inner, &format!("{path} {}", inner.get_name())));
    }
    lines
}

fn facts(arg: &Arg) -> Vec<String> {
    let takes_values = arg.get_action().takes_values();
    let mut facts = vec![if takes_values { "takes a value" } else { "is a switch" }.to_owned()];
    facts.push(if arg.is_required_set() { REQUIRED } else { OPTIONAL }.into());
    facts.extend(matches!(arg.get_action(), ArgAction::Append).then(|| "repeats".into()));
    facts.extend(arg.get_env().map(|name| format!("reads {}", name.display())));
    if takes_values {
        facts.extend(arg.get_default_values().iter().map(|it| format!("defaults to {}", it.display())));
        facts.extend(arg.get_possible_values().iter().map(|it| format!("may be {}", it.get_name())));
    }
    facts
}

const REQUIRED: &str = "is required";
const OPTIONAL: &str = "is optional";

fn broken(old: &BTreeSet<String>, new: &BTreeSet<String>) -> Vec<String> {
    let is_known = |line: &str| line.split_once(':').is_some_and(|(path, _)| old.contains(&format!("{path}: exists")));
    let lost = old.difference(new).filter(|line| !line.ends_with(REQUIRED));
    lost.chain(new.difference(old).filter(|line| line.ends_with(REQUIRED) && is_known(line))).cloned().collect()
}

fn promises_of(mut command: Command) -> BTreeSet<String> {
    command.build();
    promises(&command, "ichor")
}

#[test]
fn every_recorded_command_and_flag_still_works() {
    let old = fs::read_to_string(path("baseline/cli.txt")).unwrap().lines().map(str::to_owned).collect();
    let new = promises_of(crate::Cli::command());
    assert_recorded("cli.txt", &broken(&old, &new), new);
}

#[test]
fn a_renamed_or_newly_required_flag_is_a_break_and_a_new_one_is_not() {
    let breaks = |change: fn(Command) -> Command| {
        broken(&promises_of(crate::Cli::command()), &promises_of(crate::Cli::command().mut_subcommand("init", change)))
    };
    assert_eq!(breaks(|init| init.arg(Arg::new("new").long("new"))), [""; 0]);
    assert_eq!(breaks(|init| init.arg(Arg::new("new").long("new").required(true))), ["ichor init: --new is required"]);
    assert!(
        breaks(|init| init.mut_arg("dry_run", |it| it.long("dry")))
            .contains(&"ichor init: --dry-run is a switch".into())
    );
}

#[test]
fn every_recorded_field_of_a_definition_still_holds_what_it_did() {
    let entry =
        |line: &str| line.split_once('\t').map(|(path, field)| (path.to_owned(), serde_json::from_str(field).unwrap()));
    let old: BTreeMap<_, _> = fs::read_to_string(path("baseline/api.txt")).unwrap().lines().filter_map(entry).collect();
    let new: schema::Fields = definitions().iter().flat_map(schema::fields).collect();
    assert_recorded(
        "api.txt",
        &schema::breaks(&old, &new),
        new.iter().map(|(path, it)| format!("{path}\t{}", json!(it))),
    );
}
