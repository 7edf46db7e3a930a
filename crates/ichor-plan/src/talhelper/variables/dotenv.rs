//! `talenv` files, which look like YAML and which talhelper reads as dotenv.

use std::collections::BTreeMap;

use crate::talhelper::yaml::Yaml;

type Values = BTreeMap<String, String>;

/// Reads `NAME: value` and `NAME=value`. The error is the first line that is neither.
pub(super) fn parse(text: &str) -> Result<Values, usize> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut values, mut rest) = (Values::new(), text.trim_start());
    while !rest.is_empty() {
        let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
        let number = || text[..text.len() - rest.len()].matches('\n').count() + 1;
        let is_ignored = line.starts_with('#') || line == "---";
        rest = if is_ignored { after } else { assign(rest, &mut values).ok_or_else(number)? }.trim_start();
    }
    Ok(values)
}

/// Returns what follows the assignment.
fn assign<'a>(text: &'a str, values: &mut Values) -> Option<&'a str> {
    let (name, rest) = text.strip_prefix("export ").unwrap_or(text).split_once([':', '='])?;
    if !name.chars().all(|c| c.is_alphanumeric() || "_. \t".contains(c)) {
        return None;
    }
    let rest = rest.trim_start_matches([' ', '\t']);
    let (value, rest) = match rest.chars().next() {
        Some('\'') => quoted(rest, '\'').map(|(value, rest)| (value.to_owned(), rest))?,
        Some('"') => quoted(rest, '"').map(|(value, rest)| (expand(&unescape(value), values), rest))?,
        _ => {
            let (line, rest) = rest.split_once('\n').unwrap_or((rest, ""));
            let comment = line.rfind(" #").max(line.rfind("\t#"));
            (expand(line[..comment.unwrap_or(line.len())].trim(), values), rest)
        }
    };
    values.insert(name.trim().to_owned(), value);
    Some(rest)
}

fn quoted(text: &str, quote: char) -> Option<(&str, &str)> {
    let inner = text.strip_prefix(quote)?;
    let (end, _) = inner.match_indices(quote).find(|(at, _)| !inner[..*at].ends_with('\\'))?;
    Some((&inner[..end], &inner[end + 1..]))
}

fn unescape(text: &str) -> String {
    let (mut plain, mut chars) = (String::new(), text.chars());
    while let Some(c) = chars.next() {
        match (c == '\\').then(|| chars.next()).flatten() {
            Some('n') => plain.push('\n'),
            Some('r') => plain.push('\r'),
            Some('$') => plain.push_str("\\$"),
            escaped => plain.push(escaped.unwrap_or(c)),
        }
    }
    plain
}

/// A name in capitals stands for an earlier value of the same file, or for nothing.
fn expand(text: &str, earlier: &Values) -> String {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        let inner = after.strip_prefix('{').unwrap_or(after);
        let tail = inner.trim_start_matches(|c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
        let name = &inner[..inner.len() - tail.len()];
        if name.is_empty() || before.ends_with('\\') {
            expanded.extend([before.strip_suffix('\\').unwrap_or(before), "$"]);
            rest = after;
        } else {
            expanded.extend([before, earlier.get(name).map_or("", String::as_str)]);
            rest = tail.strip_prefix('}').unwrap_or(tail);
        }
    }
    expanded + rest
}

/// talhelper reads the YAML that `sops` writes, in which only what must be is in single quotes and so not expanded.
pub(super) fn from_decrypted(documents: &[Yaml]) -> Values {
    let mut values = Values::new();
    for (name, value) in documents.iter().flat_map(Yaml::entries) {
        let text = value.text();
        let is_quoted =
            text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c)) || text.contains(": ") || text.contains(" #");
        let text = if is_quoted { text.to_owned() } else { expand(text, &values) };
        values.insert(name.text().to_owned(), text);
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_quotes_and_references_are_read() {
        let text = "---\r\n# note\nA: a:1 # why\nexport B=${A}/b\nC: '$A # c'\nD: \"x\\n\\$A $A$lower\" # d\nE:\n";
        let values: Vec<_> = parse(text).unwrap().into_values().collect();
        assert_eq!(values, ["a:1", "a:1/b", "$A # c", "x\n$A a:1$lower", ""]);
    }

    #[test]
    fn the_line_that_is_no_assignment_is_named() {
        assert_eq!(parse("A: a\nLIST:\n  - b\n"), Err(3));
    }
}
