//! Edits YAML by replacing spans of its text, so that comments and layout stay.
//!
//! Each result is read back, and refused unless it differs by exactly the edit. That catches anchors and odd layouts.

mod tree;

use std::ops::Range;

use ichor_plan::gitops::Field;
use serde_json::{Value, json};

use self::tree::{Entry, Node};
use crate::manifests::{read_all, yaml_of};

const UNSURE: &str = "its layout or its anchors would make that change more; make the change by hand";

/// The text with these fields set in one of its documents.
pub(super) fn with_fields(text: &str, document: &Value, fields: &[Field]) -> Result<String, &'static str> {
    let mut expected = read_all(text).ok_or(UNSURE)?;
    let index = expected.iter().position(|it| it == document).ok_or(UNSURE)?;
    let (mark, mut body) = split_mark(text);
    for (path, value) in fields {
        let old = path.iter().fold(&expected[index], |value, key| &value[key]);
        if old == value {
            continue;
        } else if old.as_str().is_some_and(|text| text.contains("${")) {
            return Err("the value is a variable there");
        }
        let (range, new) =
            edit(&body, tree::roots(&body).ok_or(UNSURE)?.get(index).ok_or(UNSURE)?, path, value).ok_or(UNSURE)?;
        body.replace_range(range, &if text.contains("\r\n") { new.replace('\n', "\r\n") } else { new });
        set(&mut expected[index], path, value).ok_or(UNSURE)?;
    }
    verified(format!("{mark}{body}"), &expected)
}

/// The text without one of its documents and the comments above that, which is empty if it had no other.
pub(super) fn without_document(text: &str, document: &Value) -> Result<String, &'static str> {
    let mut expected = read_all(text).ok_or(UNSURE)?;
    let index = expected.iter().position(|it| it == document).ok_or(UNSURE)?;
    expected.remove(index);
    if expected.is_empty() {
        return Ok(String::new());
    }
    let (mark, mut body) = split_mark(text);
    let span = tree::roots(&body).ok_or(UNSURE)?.get(index).ok_or(UNSURE)?.span.clone();
    let start = body[..span.start].rfind("\n---").map_or(0, |at| at + 1);
    let end = body[span.end..].find("\n---").map_or(body.len(), |at| span.end + at + 1);
    body.replace_range(start..end, "");
    verified(format!("{mark}{body}"), &expected)
}

fn split_mark(text: &str) -> (&str, String) {
    let body = text.trim_start_matches('\u{feff}');
    (&text[..text.len() - body.len()], body.to_owned())
}

fn verified(text: String, expected: &[Value]) -> Result<String, &'static str> {
    if read_all(&text).is_some_and(|read| read == expected) { Ok(text) } else { Err(UNSURE) }
}

fn set(place: &mut Value, path: &[String], value: &Value) -> Option<()> {
    let (key, rest) = path.split_first()?;
    if place.is_null() {
        *place = json!({});
    }
    let map = place.as_object_mut()?;
    match rest {
        [] if value.is_null() => drop(map.shift_remove(key)),
        [] => drop(map.insert(key.clone(), value.clone())),
        _ => set(map.entry(key).or_insert(Value::Null), rest, value)?,
    }
    Some(())
}

/// The span to replace below a map, and its new text.
fn edit(text: &str, map: &Node, path: &[String], value: &Value) -> Option<(Range<usize>, String)> {
    let (key, rest) = path.split_first()?;
    let nested = |path: &[String]| path.iter().rfold(value.clone(), |inner, key| json!({key: inner}));
    let Some(index) = map.entries.iter().position(|entry| entry.key == *key) else {
        return append(text, map, key, &nested(rest));
    };
    let entry @ Entry { value: old, .. } = &map.entries[index];
    match rest {
        [] if value.is_null() => remove(text, map, index),
        [] => Some(replace(text, entry, value)),
        [last] if value.is_null() && matches!(&old.entries[..], [only] if only.key == *last) => {
            Some(replace(text, entry, &json!({})))
        }
        _ if old.entries.is_empty() => Some(replace(text, entry, &nested(rest))),
        _ => edit(text, old, rest, value),
    }
}

fn replace(text: &str, Entry { key_span, value: old, .. }: &Entry, new: &Value) -> (Range<usize>, String) {
    let written = text.get(old.span.clone()).unwrap_or_default();
    let spelled = match new.as_str() {
        Some(_) if written.starts_with('"') => new.to_string(),
        Some(new) if written.starts_with('\'') => format!("'{}'", new.replace('\'', "''")),
        _ => inline(new),
    };
    let is_on_its_line =
        !written.is_empty() && text.get(key_span.end..old.span.start).is_some_and(|gap| !gap.contains('\n'));
    if is_on_its_line {
        return (old.span.clone(), spelled);
    }
    let colon = text[key_span.end..].find(':').map_or(0, |at| at + 1) + key_span.end;
    (colon..old.span.end.max(colon), format!(" {spelled}"))
}

fn append(text: &str, map: &Node, key: &str, value: &Value) -> Option<(Range<usize>, String)> {
    let last = map.entries.last()?;
    if map.is_flow {
        return Some((last.end()..last.end(), format!(", {}: {}", inline(&key.into()), inline(value))));
    }
    let indent = " ".repeat(last.key_span.start - line_start(text, last.key_span.start));
    let lines: String = yaml_of(&json!({key: value})).lines().map(|line| format!("\n{indent}{line}")).collect();
    let end = text[last.end()..].find(['\r', '\n']).map_or(text.len(), |at| last.end() + at);
    Some((end..end, lines))
}

fn remove(text: &str, map: &Node, index: usize) -> Option<(Range<usize>, String)> {
    let entry = map.entries.get(index)?;
    let range = match (map.is_flow, map.entries.get(index + 1)) {
        (true, Some(next)) => entry.key_span.start..next.key_span.start,
        (true, None) => map.entries.get(index.checked_sub(1)?)?.end()..entry.end(),
        (false, _) => {
            line_start(text, entry.key_span.start)
                ..text[entry.end()..].find('\n').map_or(text.len(), |at| entry.end() + at + 1)
        }
    };
    Some((range, String::new()))
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |newline| newline + 1)
}

/// A value on one line, which reads the same in a block and between braces.
fn inline(value: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::Object(map) => format!(
            "{{{}}}",
            joined(map.iter().map(|(key, it)| format!("{}: {}", inline(&json!(key)), inline(it))).collect())
        ),
        Value::Array(items) => format!("[{}]", joined(items.iter().map(inline).collect())),
        Value::String(text) if is_plain(text) => text.clone(),
        other => other.to_string(),
    }
}

/// kubectl takes more for a number than this parser does, so nothing that starts as one goes unquoted.
fn is_plain(text: &str) -> bool {
    text.starts_with(|letter: char| letter.is_ascii_alphabetic() || letter == '/')
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-./_".contains(letter))
        && read_all(text).is_some_and(|read| read == [json!(text)])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, fields: &[(&str, Value)]) -> Result<String, &'static str> {
        let fields: Vec<_> =
            fields.iter().map(|(path, it)| (path.split('.').map(String::from).collect(), it.clone())).collect();
        with_fields(text, read_all(text).unwrap().last().unwrap(), &fields)
    }

    #[test]
    fn an_edit_changes_its_own_span_and_no_other() {
        for (before, path, value, after) in [
            (
                "# é\na: 1\n---\n# nothing\n---\nv:   v1 # pinned\n",
                "v",
                json!("v2"),
                "# é\na: 1\n---\n# nothing\n---\nv:   v2 # pinned\n",
            ),
            ("v: 'a' # b\n", "v", json!("it's"), "v: 'it''s' # b\n"),
            ("v: \"a\"\n", "v", json!("b"), "v: \"b\"\n"),
            ("v: a\n", "v", json!("1e10"), "v: \"1e10\"\n"),
            ("v: a\n", "v", json!("off"), "v: \"off\"\n"),
            ("m: {a: 1} # b\n", "m.n.o", json!("p"), "m: {a: 1, \"n\": {o: p}} # b\n"),
            (
                "m:\n    a: 1 # b\n\n# c\nz: 2",
                "m.d.e",
                json!(true),
                "m:\n    a: 1 # b\n    d:\n      e: true\n\n# c\nz: 2",
            ),
            ("m:\n  a: |\n    b\nz: 2\n", "m.c", json!(1), "m:\n  a: |\n    b\n  c: 1\nz: 2\n"),
            ("m:\n  l:\n  - 1\nz: 2\n", "m.l", json!([2, 3]), "m:\n  l: [2, 3]\nz: 2\n"),
            ("m: # a\nz: 2\n", "m.b", json!(1), "m: {b: 1} # a\nz: 2\n"),
            ("m:\n  a: 1 # b\n  c: 2\n", "m.a", Value::Null, "m:\n  c: 2\n"),
            ("m: {a: 1, b: 2}\n", "m.a", Value::Null, "m: {b: 2}\n"),
            ("m: {a: 1, b: 2}\n", "m.b", Value::Null, "m: {a: 1}\n"),
            ("m:\n  a: 1\nz: 2\n", "m.a", Value::Null, "m: {}\nz: 2\n"),
            ("\u{feff}m:\r\n  a: 1\r\n", "m.b", json!(2), "\u{feff}m:\r\n  a: 1\r\n  b: 2\r\n"),
        ] {
            assert_eq!(edited(before, &[(path, value)]).as_deref(), Ok(after));
        }
    }

    #[test]
    fn a_value_that_is_shared_or_substituted_is_left_alone() {
        assert_eq!(edited("a: &v v1\nb: *v\n", &[("a", json!("v2"))]), Err(UNSURE));
        assert!(edited("a: ${VERSION}\n", &[("a", json!("v2"))]).unwrap_err().contains("variable"));
    }

    #[test]
    fn a_document_goes_with_its_comments() {
        let text = "a: 1\n---\n# b\nb: 2\n---\n# c\nc: 3\n";
        assert_eq!(without_document(text, &json!({"b": 2})).as_deref(), Ok("a: 1\n---\n# c\nc: 3\n"));
        assert_eq!(without_document("# a\na: 1\n", &json!({"a": 1})).as_deref(), Ok(""));
    }
}
