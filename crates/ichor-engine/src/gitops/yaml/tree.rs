//! Where each part of a YAML text stands.

use std::ops::Range;

use granit_parser::{Event, Parser, ScalarStyle, StructureStyle};

const MAX_DEPTH: usize = 64;

#[derive(Default)]
pub(super) struct Node {
    /// In bytes, to the end of its last value. It is empty for a value that is left out.
    pub(super) span: Range<usize>,
    pub(super) is_flow: bool,
    /// Those of a map.
    pub(super) entries: Vec<Entry>,
    text: String,
}

pub(super) struct Entry {
    pub(super) key: String,
    pub(super) key_span: Range<usize>,
    pub(super) value: Node,
}

impl Entry {
    pub(super) fn end(&self) -> usize {
        self.value.span.end.max(self.key_span.end)
    }
}

type Events<'a> = std::vec::IntoIter<(Event<'a>, Range<usize>)>;

/// The documents that are not empty.
pub(super) fn roots(text: &str) -> Option<Vec<Node>> {
    let parser = Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false });
    let events = parser.map(|event| event.ok().map(|(event, span)| (event, span.byte_range().unwrap_or_default())));
    let (mut events, mut roots) = (events.collect::<Option<Vec<_>>>()?.into_iter(), Vec::new());
    while let Some((event, _)) = events.next() {
        if matches!(event, Event::DocumentStart { .. }) {
            roots.extend(Some(node(events.next()?, &mut events, text, 0)?).filter(|root| !root.span.is_empty()));
        }
    }
    Some(roots)
}

fn node((event, span): (Event, Range<usize>), events: &mut Events, text: &str, depth: usize) -> Option<Node> {
    let (style, is_map) = match event {
        Event::MappingStart { style, .. } if depth < MAX_DEPTH => (style, true),
        Event::SequenceStart { style, .. } if depth < MAX_DEPTH => (style, false),
        Event::Scalar { value, style, .. } => {
            // The parser gives a missing value the span of what follows, and a block scalar that of its last line break.
            let written = text.get(span.clone())?.trim_end();
            let is_missing =
                matches!(style, ScalarStyle::Plain { .. }) && (value.is_empty() || value == "~" && written != "~");
            let span = if is_missing { 0..0 } else { span.start..span.start + written.len() };
            return Some(Node { span, text: value.to_string(), ..Node::default() });
        }
        Event::Alias { .. } => return Some(Node { span, ..Node::default() }),
        _ => return None,
    };
    let mut parent = Node { span, is_flow: matches!(style, StructureStyle::Flow), ..Node::default() };
    loop {
        let next = events.next()?;
        if matches!(next.0, Event::MappingEnd { .. } | Event::SequenceEnd { .. }) {
            if parent.is_flow {
                parent.span.end = next.1.start + 1;
            }
            return Some(parent);
        }
        let child = node(next, events, text, depth + 1)?;
        parent.span.end = parent.span.end.max(child.span.end);
        if is_map {
            let entry =
                Entry { key: child.text, key_span: child.span, value: node(events.next()?, events, text, depth + 1)? };
            parent.span.end = parent.span.end.max(entry.end());
            parent.entries.push(entry);
        }
    }
}
