//! YAML or JSON as SOPS sees it: entries in their order, and scalars that remember whether they were quoted.

use std::borrow::Cow;

use granit_parser::{Event, Parser, ScalarStyle};

use super::{SopsError, sealed};

const MAX_DEPTH: usize = 64;

#[derive(PartialEq)]
pub(super) enum Node {
    Scalar(Scalar),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
    /// A fault only if the file turns out to be encrypted.
    Unsupported(&'static str),
}

#[derive(PartialEq)]
pub(super) struct Scalar {
    pub(super) text: String,
    /// Unquoted, so that it may be a number, a boolean or null.
    pub(super) is_plain: bool,
}

impl Scalar {
    pub(super) fn is_sealed(&self) -> bool {
        self.text.starts_with(sealed::PREFIX)
    }

    /// What the MAC covers. Whole numbers and times are in the file as they are hashed.
    pub(super) fn hashed(&self) -> Cow<'_, str> {
        match self.text.as_str() {
            text if !self.is_plain => text.into(),
            "" | "~" | "null" | "Null" | "NULL" => "".into(),
            "true" | "TRUE" => "True".into(),
            "false" | "FALSE" => "False".into(),
            ".inf" => "+Inf".into(),
            "-.inf" => "-Inf".into(),
            ".nan" => "NaN".into(),
            text => match text.parse::<f64>() {
                Ok(number) if number.is_finite() && text.contains(['.', 'e', 'E']) => number.to_string().into(),
                _ => text.into(),
            },
        }
    }
}

impl Node {
    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        let Self::Map(entries) = self else { return None };
        entries.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub(super) fn remove(&mut self, key: &str) -> Option<Self> {
        let Self::Map(entries) = self else { return None };
        let index = entries.iter().position(|(name, _)| name == key)?;
        Some(entries.remove(index).1)
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        let Self::Scalar(scalar) = self.get(key)? else { return None };
        Some(&scalar.text)
    }

    pub(super) fn items(&self, key: &str) -> &[Self] {
        if let Some(Self::List(items)) = self.get(key) { items } else { &[] }
    }

    pub(super) fn holds_sealed(&self) -> bool {
        match self {
            Self::Scalar(scalar) => scalar.is_sealed(),
            Self::List(items) => items.iter().any(Self::holds_sealed),
            Self::Map(entries) => entries.iter().any(|(_, value)| value.holds_sealed()),
            Self::Unsupported(_) => false,
        }
    }
}

/// The documents that are not empty, or `None` if the text is not YAML.
pub(super) fn read(text: &str) -> Result<Option<Vec<Node>>, SopsError> {
    let mut parser = Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false });
    // The collections that have begun, each with what it holds so far. The first is the stream.
    let mut open = vec![Vec::new()];
    while let Some(event) = parser.next_event() {
        let Ok((event, _)) = event else { return Ok(None) };
        let node = match event {
            Event::SequenceStart { .. } | Event::MappingStart { .. } if open.len() > MAX_DEPTH => {
                return Err(SopsError::TooDeep(MAX_DEPTH));
            }
            Event::SequenceStart { .. } | Event::MappingStart { .. } => {
                open.push(Vec::new());
                continue;
            }
            Event::SequenceEnd { .. } => Node::List(open.pop().unwrap_or_default()),
            Event::MappingEnd { .. } => map(open.pop().unwrap_or_default()),
            Event::Alias { .. } => Node::Unsupported("an alias"),
            Event::Scalar { value, style, tag, .. } => {
                let is_plain = matches!(style, ScalarStyle::Plain { .. })
                    && !tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                Node::Scalar(Scalar { text: value.into_owned(), is_plain })
            }
            Event::StreamEnd { .. } => break,
            _ => continue,
        };
        if let Some(parent) = open.last_mut() {
            parent.push(node);
        }
    }
    let mut documents = open.pop().unwrap_or_default();
    documents.retain(|document| !matches!(document, Node::Scalar(scalar) if scalar.hashed().is_empty()));
    Ok(Some(documents))
}

fn map(keys_and_values: Vec<Node>) -> Node {
    let mut nodes = keys_and_values.into_iter();
    let entries = std::iter::from_fn(|| nodes.next().zip(nodes.next())).map(|entry| match entry {
        (Node::Scalar(key), value) => (key.text, value),
        _ => (String::new(), Node::Unsupported("a key that is not text")),
    });
    Node::Map(entries.collect())
}

/// Block YAML in which all text is quoted, so that no reader takes it for anything else.
pub(super) fn write(documents: &[Node]) -> String {
    let mut out = String::new();
    for document in documents {
        out.push_str("---");
        write_node(&mut out, document, 0);
        out.push('\n');
    }
    out
}

fn write_node(out: &mut String, node: &Node, indent: usize) {
    let new_line = |out: &mut String| out.extend(std::iter::once('\n').chain(std::iter::repeat_n(' ', indent)));
    match node {
        Node::Scalar(Scalar { text, is_plain }) => {
            out.push(' ');
            write_scalar(out, text, *is_plain);
        }
        Node::List(items) if items.is_empty() => out.push_str(" []"),
        Node::Map(entries) if entries.is_empty() => out.push_str(" {}"),
        Node::List(items) => items.iter().for_each(|item| {
            new_line(out);
            out.push('-');
            write_node(out, item, indent + 2);
        }),
        Node::Map(entries) => entries.iter().for_each(|(key, value)| {
            new_line(out);
            // sops expands aliases, but leaves merging them to the reader.
            write_scalar(out, key, key == "<<");
            out.push(':');
            write_node(out, value, indent + 2);
        }),
        Node::Unsupported(_) => {}
    }
}

fn write_scalar(out: &mut String, text: &str, is_plain: bool) {
    let is_word = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-._:~<".contains(&byte));
    if is_plain && is_word && !text.ends_with([':', '-']) {
        return out.push_str(text);
    }
    out.push('"');
    for letter in text.chars() {
        match letter {
            '"' | '\\' => out.extend(['\\', letter]),
            '\n' => out.push_str("\\n"),
            '\0'..='\x1f' | '\x7f'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                out.push_str(&format!("\\u{:04x}", u32::from(letter)));
            }
            _ => out.push(letter),
        }
    }
    out.push('"');
}
