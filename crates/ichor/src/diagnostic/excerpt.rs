//! One line of a YAML or JSON file, with its keys and structure and nothing else.
//!
//! What is shown is only what the parser vouches for. So a line of a block scalar is masked although it may look like
//! a key, and so is everything from a syntax error on.

use std::ops::Range;

use granit_parser::{Event, Parser};
use talos_config::Position;

const MASK: &str = "***";

/// A longer line is slow to lay out, and no help to read.
const MAX_LINE_BYTES: usize = 16 << 10;

#[derive(Debug)]
pub(super) struct Excerpt {
    pub(super) line: String,
    /// The bytes of `line` that stand for what is at the position.
    pub(super) marked: Range<usize>,
    /// A likely cause of the error that the mask hides.
    pub(super) hint: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Key,
    Structure,
    Hidden,
}

impl Excerpt {
    pub(super) fn of(text: &str, position: Position) -> Option<Self> {
        let (document, line) = locate(text, position.line).filter(|(_, line)| line.len() <= MAX_LINE_BYTES)?;
        let hint = hint(text.get(line.clone())?);
        let classes = classify(text.get(document..)?, line.start - document..line.end - document);
        let letters: Vec<_> = text.get(line)?.char_indices().map(|(at, letter)| (letter, classes[at])).collect();

        let (mut line, mut marked) = (String::new(), None);
        let mut remaining = (position.column as usize).saturating_sub(1);
        for run in letters.chunk_by(|(_, one), (_, next)| one == next && *one != Class::Structure) {
            let start = line.len();
            match run {
                [(_, Class::Hidden), ..] => line.push_str(MASK),
                shown => line.extend(shown.iter().map(|(letter, _)| letter)),
            }
            if remaining < run.len() {
                marked.get_or_insert(start..line.len());
            }
            remaining = remaining.saturating_sub(run.len());
        }
        let marked = marked.unwrap_or(line.len()..line.len());
        Some(Self { line, marked, hint }).filter(|excerpt| !excerpt.line.trim().is_empty())
    }
}

fn hint(line: &str) -> Option<&'static str> {
    match line.trim_start() {
        line if line.starts_with("```") => Some("this line is a Markdown code fence; remove it"),
        line if line.starts_with("//") => Some("a comment starts with #"),
        _ if line.contains('\u{a0}') => Some("this line holds a no-break space (U+00A0), which is no space to YAML"),
        _ => None,
    }
}

/// Where the line's document starts, and the line without its ending.
fn locate(text: &str, number: u32) -> Option<(usize, Range<usize>)> {
    let (mut document, mut start) = (0, 0);
    for current in 1.. {
        let rest = text.get(start..)?;
        let length = rest.find(['\n', '\r']).unwrap_or(rest.len());
        if rest.get(..length)?.trim_end_matches(' ') == "---" {
            document = start;
        }
        if current == number {
            return Some((document, start..start + length));
        }
        start += length + if rest.get(length..)?.starts_with("\r\n") { 2 } else { 1 };
    }
    None
}

/// The class of each byte of a line.
fn classify(text: &str, line: Range<usize>) -> Vec<Class> {
    let Scalars { mut classes, parsed_to } = Scalars::on(text, &line);
    let bytes = text.as_bytes().get(line.clone()).unwrap_or_default();
    let indent = bytes.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
    classes.iter_mut().take(indent).for_each(|class| *class = Some(Class::Structure));

    // Between the scalars are punctuation, and comments, anchors and tags, any of which may be a stray secret.
    let (mut in_comment, mut previous) = (false, Class::Structure);
    let classify = |((at, byte), class): ((usize, &u8), Option<Class>)| {
        in_comment |= class.is_none() && *byte == b'#';
        previous = class.unwrap_or(match byte {
            _ if in_comment => Class::Hidden,
            b':' if previous == Class::Key => Class::Structure,
            b' ' if previous == Class::Structure => Class::Structure,
            _ if at >= parsed_to => Class::Hidden,
            b' ' | b',' | b'[' | b']' | b'{' | b'}' => Class::Structure,
            b'-' | b':' | b'?' if previous != Class::Hidden => Class::Structure,
            _ => Class::Hidden,
        });
        previous
    };
    line.zip(bytes).zip(classes).map(classify).collect()
}

struct Scalars {
    /// For each byte of the line, if it is part of a scalar.
    classes: Vec<Option<Class>>,
    /// The offset up to which the text is known to be valid.
    parsed_to: usize,
}

impl Scalars {
    fn on(text: &str, line: &Range<usize>) -> Self {
        let mut found = Self { classes: vec![None; line.len()], parsed_to: 0 };
        let mut parser = Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false });
        // For each collection that has begun: if it is a map, whether a key comes next.
        let mut open: Vec<Option<bool>> = Vec::new();
        while found.parsed_to < line.end {
            let Some(Ok((event, span))) = parser.next_event() else { break };
            let Some(range) = span.byte_range() else { break };
            found.parsed_to = found.parsed_to.max(range.end);
            let mut begin_node = || {
                open.last_mut().and_then(Option::as_mut).is_some_and(|is_key| {
                    *is_key = !*is_key;
                    !*is_key
                })
            };
            match event {
                Event::Scalar { .. } | Event::Alias { .. } => {
                    // In `{token: ab,cd}`, the second half of the token is a key too, but one without a colon.
                    let has_colon =
                        text.get(range.end..).is_some_and(|rest| rest.trim_start_matches(' ').starts_with(':'));
                    let class = if begin_node() && has_colon { Class::Key } else { Class::Hidden };
                    let on_line = range.start.max(line.start)..range.end.min(line.end);
                    on_line.for_each(|at| found.classes[at - line.start] = Some(class));
                }
                Event::SequenceStart { .. } | Event::MappingStart { .. } => {
                    begin_node();
                    open.push(matches!(event, Event::MappingStart { .. }).then_some(true));
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => drop(open.pop()),
                _ => {}
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str, line: u32) -> String {
        Excerpt::of(text, Position { line, column: 1 }).map(|excerpt| excerpt.line).unwrap_or_default()
    }

    #[test]
    fn keys_and_structure_are_shown_and_values_are_not() {
        for (text, line, expected) in [
            ("a:\r\n  - é: hunter2 # hunter2: x\r\n", 2, "  - é: *** ***"),
            ("a: 1\rb: hunter2\r", 2, "b: ***"),
            (r#"{"a": ["hunter2, b: c", {"d": 1}]}"#, 1, r#"{"a": [***, {"d": ***}]}"#),
            ("a: {token: hun,ter2}", 1, "a: {token: ***,***}"),
            ("a: |\n  hunter2: x\n  - y\nb: 1\n", 2, "  ***"),
            ("a: |\n  hunter2: x\n  - y\nb: 1\n", 3, "  ***"),
            ("a: \"x\n  hunter2: y\"\n", 2, "  ***"),
            ("a: !hunter-2 &hunter2 x\n", 1, "a: *** *** ***"),
            ("a: [\n---\nb: hunter2\n", 3, "b: ***"),
            ("a: 1\n", 9, ""),
        ] {
            assert_eq!(shown(text, line), expected, "{text}");
        }
    }

    #[test]
    fn a_cause_that_the_mask_hides_is_named() {
        for (line, cause) in [("```yaml", "fence"), ("a:\u{a0}b", "no-break"), ("  // a", "#")] {
            let excerpt = Excerpt::of(line, Position { line: 1, column: 1 }).unwrap();
            assert!(excerpt.hint.unwrap().contains(cause));
        }
    }

    #[test]
    fn a_line_that_does_not_parse_gives_nothing_away() {
        for text in [
            "a: hunter2: x",
            "a: \"hunter2: x",
            "a: {b: 'hunter2: x}",
            "a: *hunter2",
            "a: @hunter2",
            "a: |\n    x\n  hunter2\n",
            "a: |\n  x\nhunter2\nb: 1",
            "a: b\n  hunter2: x",
            "a: 1\n\thunter2",
            "hunter2",
        ] {
            for line in 1..=4 {
                assert!(!shown(text, line).contains("hunter"), "{text}");
            }
        }
    }
}
