//! Builds trees from the parser's events, within the limits on size, depth and aliases.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, StrInput, Tag};

use super::{Entry, MAX_BYTES, MAX_DEPTH, Shape, Yaml};
use crate::{Error, Position, Source, error::Reason, path::Path, source::Origin};

/// Reads every document of a text that is not empty.
pub(crate) fn read(text: &str, source: &Source) -> Result<Vec<Yaml>, Error> {
    let refuse = |reason| Err(Error::new(Path::TOP, reason, &source.clone().into()));
    if text.len() > MAX_BYTES {
        return refuse(Reason::TooLarge);
    }
    // The parser would take a NUL for the end of the text and drop the rest.
    if text.contains('\0') {
        return refuse(Reason::Syntax("it holds NUL bytes; if it is UTF-16, save it as UTF-8".into()));
    }
    let options = granit_parser::options! { emit_comments: false, block_scalar_eof_without_line_feed: true };
    let parser = Parser::new_from_str_with_options(text.strip_prefix('\u{feff}').unwrap_or(text), options);
    let mut reader = Reader { parser, source, anchors: HashMap::new(), copied: 0 };
    let mut documents = Vec::new();
    loop {
        match reader.next()?.0 {
            Event::DocumentStart { .. } => documents.extend(reader.node(&Path::TOP, 0)?.filter(|root| !root.is_null())),
            Event::StreamEnd { .. } => return Ok(documents),
            _ => {}
        }
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    source: &'a Source,
    anchors: HashMap<usize, Yaml>,
    /// The weight that aliases have added so far.
    copied: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Origin), Error> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, self.origin(&span.start))),
            Some(Err(error)) => Err(Error::new(Path::TOP, syntax_error(&error), &self.origin(error.marker()))),
            None => Err(Error::new(Path::TOP, Reason::Syntax("it ends early".into()), &self.source.clone().into())),
        }
    }

    fn origin(&self, marker: &Marker) -> Origin {
        let narrow = |number: usize| u32::try_from(number).unwrap_or(u32::MAX);
        let position = Position { line: narrow(marker.line()), column: narrow(marker.col() + 1) };
        Origin { source: self.source.clone(), position: Some(position) }
    }

    /// The next node, or `None` at the end of the collection that it would be in.
    fn node(&mut self, path: &Path<'_>, depth: usize) -> Result<Option<Yaml>, Error> {
        let (event, origin) = self.next()?;
        if event.tag().is_some_and(|tag| tag.core_suffix().is_none()) {
            return Err(Error::new(
                path,
                Reason::Syntax("tags are not supported; quote a leading `!`".into()),
                &origin,
            ));
        }
        let anchor = event.anchor_id();
        let shape = match event {
            Event::Scalar { value, style, tag, .. } => scalar(value.into(), style, tag.as_deref()),
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, depth, &origin)?,
            Event::SequenceStart { .. } | Event::MappingStart { .. } if depth == MAX_DEPTH => {
                return Err(Error::new(Path::TOP, Reason::TooDeep, &origin));
            }
            Event::SequenceStart { .. } => self.list(path, depth + 1)?,
            Event::MappingStart { .. } => self.map(path, depth + 1)?,
            _ => return Ok(None),
        };
        let node = Yaml { shape, origin };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn alias(&mut self, anchor: usize, depth: usize, origin: &Origin) -> Result<Shape, Error> {
        let refuse = |reason| Err(Error::new(Path::TOP, reason, origin));
        let Some(target) = self.anchors.get(&anchor) else {
            return refuse(Reason::Syntax("an alias refers to a node that contains it".into()));
        };
        // Measuring walks the copy, but all that it can reach has already been counted against the limit.
        let extent = target.extent();
        self.copied += extent.weight;
        if self.copied > MAX_BYTES {
            return refuse(Reason::Expansion("aliases"));
        }
        if depth + extent.depth > MAX_DEPTH {
            return refuse(Reason::TooDeep);
        }
        Ok(target.shape.clone())
    }

    fn list(&mut self, path: &Path<'_>, depth: usize) -> Result<Shape, Error> {
        let mut items = Vec::new();
        while let Some(item) = self.node(&path.index(items.len()), depth)? {
            items.push(item);
        }
        Ok(Shape::List(items.into()))
    }

    fn map(&mut self, path: &Path<'_>, depth: usize) -> Result<Shape, Error> {
        let (mut entries, mut keys, mut merged) = (Vec::new(), HashSet::new(), None);
        while let Some(Yaml { shape, origin: key_origin }) = self.node(path, depth)? {
            let is_merge = matches!(&shape, Shape::Plain(key) if &**key == "<<");
            let (Shape::Plain(key) | Shape::Text(key)) = shape else {
                return Err(Error::new(path, Reason::Expected("a key that is text"), &key_origin));
            };
            let is_repeated = if is_merge { merged.is_some() } else { !keys.insert(key.clone()) };
            if is_repeated {
                return Err(Error::new(path.key(&key), Reason::DuplicateKey, &key_origin));
            }
            let Some(value) = self.node(&path.key(&key), depth)? else { break };
            if is_merge {
                merged = Some(value);
            } else {
                entries.push(Entry { key, key_origin, value });
            }
        }
        let defaults = match &merged {
            Some(Yaml { shape: Shape::List(maps), .. }) => maps.as_slice(),
            other => other.as_slice(),
        };
        for map in defaults {
            let Shape::Map(inherited) = &map.shape else {
                return Err(Error::new(path, Reason::Expected("a map or a list of maps after `<<`"), &map.origin));
            };
            entries.extend(inherited.iter().filter(|entry| keys.insert(entry.key.clone())).cloned());
        }
        Ok(Shape::Map(entries.into()))
    }
}

fn scalar(text: Arc<str>, style: ScalarStyle, tag: Option<&Tag>) -> Shape {
    let is_text = tag.map_or(!matches!(style, ScalarStyle::Plain { .. }), |tag| tag.is_yaml_core_schema_tag("str"));
    if is_text { Shape::Text(text) } else { Shape::Plain(text) }
}

fn syntax_error(error: &ScanError) -> Reason {
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => Reason::TooDeep,
        // The parser's own message quotes the character, which may be the first of a password.
        ErrorKind::UnexpectedCharacter { .. } => Reason::Syntax("unexpected character".into()),
        other => Reason::Syntax(other.to_string()),
    }
}
