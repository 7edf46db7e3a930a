//! Builds trees from the parser's events, with aliases and `<<` resolved.

use std::collections::{HashMap, HashSet};

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, StrInput};

use super::{Layout, Shape, Style, Yaml};
use crate::talhelper::{Error, File};

const MAX_DEPTH: usize = 64;
/// What the trees may take with their aliases written out, at [`NODE_WEIGHT`] a node beside its text.
const MAX_WEIGHT: usize = 32 << 20;
const NODE_WEIGHT: usize = 64;

/// Every document of a file, the empty ones too.
pub(in crate::talhelper) fn read(file: &File) -> Result<Vec<Yaml>, Error> {
    // The parser would take a NUL for the end of the text.
    if file.text.contains('\0') {
        return Err(Error::invalid(file.name(), "invalid YAML: it holds NUL bytes"));
    }
    let mut reader = Reader { parser: parser(&file.text), file, anchors: HashMap::new(), weight: 0, line: 1 };
    let mut documents = Vec::new();
    loop {
        match reader.next()? {
            Event::DocumentStart { .. } => documents.extend(reader.node(0)?),
            Event::StreamEnd { .. } => return Ok(documents),
            _ => {}
        }
    }
}

pub(in crate::talhelper) fn uses_anchors_or_tags(text: &str) -> bool {
    parser(text).map_while(Result::ok).any(|(event, _)| event.anchor_id().is_some() || event.tag().is_some())
}

fn parser(text: &str) -> Parser<'_, StrInput<'_>> {
    let options = granit_parser::options! { emit_comments: false, block_scalar_eof_without_line_feed: true };
    Parser::new_from_str_with_options(text, options)
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    file: &'a File,
    /// With the weight of each.
    anchors: HashMap<usize, (Yaml, usize)>,
    weight: usize,
    line: usize,
}

impl<'a> Reader<'a> {
    fn refuse<T>(&self, problem: &str) -> Result<T, Error> {
        Err(Error::invalid(self.file.place(self.line), format!("invalid YAML: {problem}")))
    }

    fn next(&mut self) -> Result<Event<'a>, Error> {
        match self.parser.next_event() {
            Some(Ok((mut event, span))) => {
                self.line = span.start.line();
                // The parser spells a missing value as `~`.
                if let Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } = &mut event
                    && value == "~"
                    && span.slice(&self.file.text) != Some("~")
                {
                    *value = "".into();
                }
                Ok(event)
            }
            Some(Err(error)) => {
                self.line = error.marker().line();
                match error.kind() {
                    // The parser's own message quotes the character, which may be the first of a password.
                    ErrorKind::UnexpectedCharacter { .. } => self.refuse("unexpected character"),
                    other => self.refuse(&other.to_string()),
                }
            }
            None => self.refuse("it ends early"),
        }
    }

    /// The next node, or `None` at the end of the collection that it would be in.
    fn node(&mut self, depth: usize) -> Result<Option<Yaml>, Error> {
        let event = self.next()?;
        let (anchor, origin, weight_before) = (event.anchor_id(), self.file.place(self.line), self.weight);
        if depth > MAX_DEPTH {
            return self.refuse("it is nested too deeply");
        }
        self.weight += NODE_WEIGHT;
        let shape = match event {
            Event::Scalar { value, style, tag, .. } => {
                self.weight += value.len();
                let is_text = tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                Shape::Scalar(value.into(), if is_text { Style::DoubleQuoted } else { style_of(style) })
            }
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, depth)?,
            Event::SequenceStart { style, .. } => Shape::List(self.items(depth + 1)?, layout_of(style)),
            Event::MappingStart { style, .. } => Shape::Map(self.entries(depth + 1)?, layout_of(style)),
            _ => return Ok(None),
        };
        let node = Yaml { shape, origin: Some(origin.into()), is_secret: self.file.was_encrypted };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, (node.clone(), self.weight - weight_before));
        }
        Ok(Some(node))
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Shape, Error> {
        let Some((target, weight)) = self.anchors.get(&anchor) else {
            return self.refuse("an alias refers to a node that contains it");
        };
        self.weight += weight;
        if self.weight > MAX_WEIGHT || depth + height(target) > MAX_DEPTH {
            return self.refuse("its aliases expand too far");
        }
        Ok(target.shape.clone())
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Yaml>, Error> {
        std::iter::from_fn(|| self.node(depth).transpose()).collect()
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<(Yaml, Yaml)>, Error> {
        let (mut entries, mut keys, mut inherited) = (Vec::new(), HashSet::new(), Vec::new());
        while let Some(key) = self.node(depth)? {
            if !matches!(key.shape, Shape::Scalar(..)) {
                return self.refuse("expected a key that is text; quote a value that starts with `{{`");
            }
            if !keys.insert(key.text().to_owned()) {
                return self.refuse("key given twice");
            }
            let Some(mut value) = self.node(depth)? else { break };
            if key.plain() == Some("<<") {
                inherited.extend(value.items().iter().chain([&value]).flat_map(Yaml::entries).cloned());
            } else {
                value.origin.clone_from(&key.origin);
                entries.push((key, value));
            }
        }
        entries.extend(inherited.into_iter().filter(|(key, _)| keys.insert(key.text().to_owned())));
        Ok(entries)
    }
}

fn height(node: &Yaml) -> usize {
    node.children().map(|child| height(child) + 1).max().unwrap_or(0)
}

fn style_of(style: ScalarStyle) -> Style {
    match style {
        ScalarStyle::Plain { .. } => Style::Plain,
        ScalarStyle::SingleQuoted { .. } => Style::SingleQuoted,
        ScalarStyle::Literal { .. } => Style::Literal,
        ScalarStyle::Folded { .. } => Style::Folded,
        _ => Style::DoubleQuoted,
    }
}

fn layout_of(style: granit_parser::StructureStyle) -> Layout {
    if matches!(style, granit_parser::StructureStyle::Flow) { Layout::Flow } else { Layout::Block }
}
