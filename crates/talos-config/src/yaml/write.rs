//! Writes YAML in the layout that `talosctl` does, so that the two can be compared byte for byte.

use std::iter;

use super::{Entry, Shape, Yaml, scalar::is_ambiguous};

const INDENT: usize = 4;
/// Readers look only 1,024 characters ahead for the colon after a key, and an escape takes up to six a byte.
const LONGEST_SIMPLE_KEY: usize = 128;

/// Writes documents, each a map, with `---` between them.
pub(crate) fn write(documents: impl IntoIterator<Item = Yaml>) -> String {
    let mut out = String::new();
    for document in documents {
        if !out.is_empty() {
            out.push_str("---\n");
        }
        write_value(&mut out, &document, 0);
    }
    out
}

/// Writes a value from the current column on, and its further lines at `indent`.
fn write_value(out: &mut String, value: &Yaml, indent: usize) {
    match &value.shape {
        Shape::Map(entries) if entries.is_empty() => out.push_str("{}\n"),
        Shape::List(items) if items.is_empty() => out.push_str("[]\n"),
        Shape::Map(entries) => {
            for (index, entry) in entries.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                write_entry(out, entry, indent);
            }
        }
        Shape::List(items) => {
            for (index, item) in items.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                out.push_str("- ");
                write_value(out, item, indent + 2);
            }
        }
        Shape::Text(text) if suits_block(text) => write_block(out, text, indent),
        Shape::Text(text) => {
            write_text(out, text);
            out.push('\n');
        }
        Shape::Plain(text) => {
            out.push_str(text);
            out.push('\n');
        }
    }
}

fn write_entry(out: &mut String, entry: &Entry, indent: usize) {
    if entry.key.len() > LONGEST_SIMPLE_KEY {
        out.push_str("? ");
        write_text(out, &entry.key);
        out.push('\n');
        pad(out, indent);
    } else {
        write_text(out, &entry.key);
    }
    let inner = (indent / INDENT + 1) * INDENT;
    let is_nested = match &entry.value.shape {
        Shape::Map(entries) => !entries.is_empty(),
        Shape::List(items) => !items.is_empty(),
        _ => false,
    };
    if is_nested {
        out.push_str(":\n");
        pad(out, inner);
    } else {
        out.push_str(": ");
    }
    write_value(out, &entry.value, inner);
}

fn pad(out: &mut String, width: usize) {
    out.extend(iter::repeat_n(' ', width));
}

/// Whether a character must be escaped. YAML 1.1 readers take some of these for line breaks.
fn is_special(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Text that opens with white space would need an indentation indicator, on which readers disagree.
fn suits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with([' ', '\t', '\n'])
        && !text.ends_with(' ')
        && !text.contains(" \n")
        && !text.contains(|c| is_special(c) && c != '\n' && c != '\t')
}

fn write_block(out: &mut String, text: &str, indent: usize) {
    out.push_str(match text.len() - text.trim_end_matches('\n').len() {
        0 => "|-\n",
        1 => "|\n",
        _ => "|+\n",
    });
    for line in text.split_terminator('\n') {
        pad(out, if line.is_empty() { 0 } else { indent });
        out.push_str(line);
        out.push('\n');
    }
}

fn write_text(out: &mut String, text: &str) {
    if is_word(text) && !is_ambiguous(text) {
        out.push_str(text);
    } else if text.contains(is_special) || is_ambiguous(text) {
        write_escaped(out, text);
    } else if has_indicator(text) {
        out.push('\'');
        out.push_str(&text.replace('\'', "''"));
        out.push('\'');
    } else {
        out.push_str(text);
    }
}

/// Most of a config is keys and base64, for which one pass is enough.
fn is_word(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'+' | b'/' | b'='))
}

fn has_indicator(text: &str) -> bool {
    text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || ["- ", "? ", "---", "..."].iter().any(|start| text.starts_with(start))
        || matches!(text, "-" | "?")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
}

fn write_escaped(out: &mut String, text: &str) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            _ if is_special(c) => out.push_str(&format!("\\u{:04X}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out.push('"');
}
