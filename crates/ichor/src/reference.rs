//! Holds `docs/reference` to the commands and definitions that it is written from.

use std::collections::BTreeMap;

use clap::{Arg, Command, CommandFactory};
use serde_json::Value;

use crate::baseline::{assert_current, definitions};

const NOTICE: &str = "This page is generated. `REGENERATE=1 cargo xtask test --bins reference` writes it anew.";

#[test]
fn the_reference_has_every_command_and_flag() {
    let mut command = crate::Cli::command();
    command.build();
    assert_current("../../docs/reference/cli.md", &format!("# Commands\n\n{NOTICE}\n{}", section(&command, "ichor")));
}

#[test]
fn the_reference_has_every_kind_and_field() {
    let mut page = format!(
        "# Kinds\n\n{NOTICE}\n\nFields in bold are required. `kubectl explain` tells the same, and of each status and of the \
         kinds that come from [tuppr](../tuppr.md) and [Cluster API](../cluster-api.md).\n"
    );
    for spec in definitions().iter().map(|it| &it["spec"]).filter(|it| it["group"] == "ichor.dev") {
        let (version, kind) = (&spec["versions"][0], text(&spec["names"]["kind"]));
        let (name, scope) = (text(&version["name"]), text(&spec["scope"]));
        let schema = &version["schema"]["openAPIV3Schema"]["properties"]["spec"];
        page +=
            &format!("\n## {kind}\n\n`ichor.dev/{name}`, scope `{scope}`. {}\n", cell(text(&schema["description"])));
        page += &table("| Field of `spec` | Type | Meaning |\n|---|---|---|", &fields(schema, ""));
    }
    assert_current("../../docs/reference/api.md", &page);
}

fn section(command: &Command, path: &str) -> String {
    let about = command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default();
    let is_own = |arg: &&Arg| !arg.is_hide_set() && arg.get_id() != "help" && (path == "ichor" || !arg.is_global_set());
    let rows = Vec::from_iter(command.get_arguments().filter(is_own).map(argument));
    let inner = command.get_subcommands().filter(|it| it.get_name() != "help" && !it.is_hide_set());
    let inner = String::from_iter(inner.map(|it| section(it, &format!("{path} {}", it.get_name()))));
    let level = if path.matches(' ').count() > 1 { "###" } else { "##" };
    format!("\n{level} {path}\n\n{}\n{}{inner}", sentence(&about), table("| Argument | Meaning |\n|---|---|", &rows))
}

fn argument(arg: &Arg) -> String {
    let mut meaning = sentence(&arg.get_long_help().or(arg.get_help()).map(ToString::to_string).unwrap_or_default());
    if arg.get_action().takes_values() {
        meaning += &listed("One of", arg.get_possible_values().iter().map(|it| it.get_name().to_owned()));
        meaning += &listed("Default:", arg.get_default_values().iter().map(|it| it.display().to_string()));
    }
    meaning += &listed("Also read from", arg.get_env().map(|it| it.display().to_string()));
    let short = arg.get_short().map(|letter| format!("`-{letter}`, ")).unwrap_or_default();
    format!(
        "| {short}`{}` | {}{} |",
        cell(&arg.to_string()),
        if arg.is_required_set() { "Required. " } else { "" },
        cell(&meaning)
    )
}

fn fields(schema: &Value, prefix: &str) -> Vec<String> {
    let properties = BTreeMap::from_iter(schema["properties"].as_object().into_iter().flatten());
    let rows = properties.into_iter().flat_map(|(name, field)| {
        let (item, path) =
            field.get("items").map_or((field, format!("{prefix}{name}")), |it| (it, format!("{prefix}{name}[]")));
        let is_required = schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == name));
        let values = item["enum"].as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned);
        let default = field.get("default").filter(|it| !it.is_object() && !it.is_array()).map(Value::to_string);
        let meaning = [sentence(text(&field["description"])), listed("One of", values), listed("Default:", default)];
        let (bold, kind) = (if is_required { "**" } else { "" }, item["type"].as_str().unwrap_or("any"));
        let row = format!("| {bold}`{path}`{bold} | {kind} | {} |", cell(&meaning.concat()));
        std::iter::once(row).chain(fields(item, &format!("{path}.")))
    });
    rows.collect()
}

fn table(head: &str, rows: &[String]) -> String {
    if rows.is_empty() { String::new() } else { format!("\n{head}\n{}\n", rows.join("\n")) }
}

fn listed(lead: &str, items: impl IntoIterator<Item = String>) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| format!("`{item}`")));
    if items.is_empty() { String::new() } else { format!(" {lead} {}.", items.join(", ")) }
}

/// clap takes the full stop off a help of one sentence.
fn sentence(text: &str) -> String {
    if text.is_empty() || text.ends_with('.') { text.to_owned() } else { format!("{text}.") }
}

fn cell(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ").replace('|', "\\|")
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
