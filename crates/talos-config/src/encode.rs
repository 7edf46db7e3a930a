//! From the normal form to what Talos would write, and to the canonical form.

use std::cmp::Ordering;

use crate::{
    format::{Format, partition_size},
    node::{Entries, Node, Value},
    schema::{Field, Type},
    source::Origin,
    yaml::{Entry, Shape, Yaml},
};

pub(crate) fn encode(ty: Type, node: &Node) -> Yaml {
    let shape = match node.value() {
        Value::Null => Shape::Plain("null".into()),
        Value::Bool(value) => Shape::Plain(value.to_string().into()),
        Value::Int(value) => integer(ty, *value),
        Value::Text(text) => Shape::Text(text.clone()),
        Value::Literal(text) => Shape::Plain(text.clone()),
        Value::List(items) => Shape::List(items.iter().map(|item| encode(ty.item(), item)).collect::<Vec<_>>().into()),
        Value::Map(_) => Shape::Map(entries(ty, node).into()),
    };
    Yaml::new(shape, node.origin())
}

/// The fields of a struct in the table's order, then any other keys in natural order.
pub(crate) fn entries(ty: Type, node: &Node) -> Vec<Entry> {
    let fields = ty.fields().iter().filter_map(|field| {
        let value = match node.get(field.name) {
            Some(value) => encode(field.ty, value),
            None if field.always => encode(field.ty, &zero(field, node.origin())),
            None => return None,
        };
        Some(Entry::new(field.name, value))
    });
    let mut others: Vec<_> = node.entries().filter(|(key, _)| ty.field(key).is_none()).collect();
    others.sort_by(|(a, _), (b, _)| natural_order(a, b));
    fields.chain(others.into_iter().map(|(key, value)| Entry::new(key.clone(), encode(ty.child(key), value)))).collect()
}

fn integer(ty: Type, value: i128) -> Shape {
    let with_unit = match ty {
        Type::Formatted(Format::FileMode) if value >= 0 => return Shape::Plain(format!("0o{value:o}").into()),
        Type::Formatted(Format::PartitionSize) => value.try_into().ok().and_then(partition_size),
        _ => None,
    };
    with_unit.map_or_else(|| Shape::Plain(value.to_string().into()), |size| Shape::Text(size.into()))
}

fn zero(field: &Field, origin: &Origin) -> Node {
    let value = match field.ty {
        _ if field.optional => Value::Null,
        Type::Any | Type::Unknown => Value::Null,
        Type::Bool => Value::Bool(false),
        Type::Int(..) | Type::Formatted(Format::FileMode) => Value::Int(0),
        Type::Text | Type::Argument => Value::Text("".into()),
        Type::Choice(choices) => Value::Text(choices.first().copied().unwrap_or_default().into()),
        Type::Formatted(format) => Value::Text(format.zero().into()),
        Type::List(_) => Value::List(Vec::new()),
        Type::Map(_) | Type::Struct(_) => Value::Map(Entries::new()),
    };
    Node::new(value, origin)
}

/// Punctuation, then numbers by value, then letters: `a.`, `a2`, `a10`, `ab`.
fn natural_order(a: &str, b: &str) -> Ordering {
    fn parts(text: &str) -> impl Iterator<Item = (u8, usize, &[u8])> {
        text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(|part| match part {
            [b'0'..=b'9', ..] => (1, part.len(), part),
            [b'a'..=b'z' | b'A'..=b'Z' | 0x80..] => (2, 0, part),
            _ => (0, 0, part),
        })
    }
    parts(a).cmp(parts(b))
}

/// Writes a tree on one line, as JSON with sorted keys. It does not consult the table, and must never change:
/// callers keep hashes of it.
pub(crate) fn write_canonical(out: &mut String, node: &Node) {
    match node.value() {
        Value::Null => out.push_str("null"),
        Value::Bool(value) => out.push_str(&value.to_string()),
        Value::Int(value) => out.push_str(&value.to_string()),
        Value::Literal(text) => out.push_str(text),
        Value::Text(text) => write_quoted(out, text),
        Value::List(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                write_canonical(out, item);
            }
            out.push(']');
        }
        Value::Map(entries) => {
            out.push('{');
            for (index, (key, value)) in entries.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                write_quoted(out, key);
                out.push(':');
                write_canonical(out, value);
            }
            out.push('}');
        }
    }
}

pub(crate) fn canonical(node: &Node) -> String {
    let mut out = String::new();
    write_canonical(&mut out, node);
    out
}

pub(crate) fn write_quoted(out: &mut String, text: &str) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\0'..='\x1f' | '\x7f'..='\u{9f}' => out.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out.push('"');
}
