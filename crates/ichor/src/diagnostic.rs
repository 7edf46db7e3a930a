//! Errors that point at a place in a file, as a compiler's do.

mod excerpt;

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use ichor_engine::input::Text;
use talos_config::Position;

use self::excerpt::Excerpt;
use crate::output::printable;

/// A report that is printed as it is. Of the file it keeps one line, with every value masked.
#[derive(Debug)]
pub(crate) struct Diagnostic {
    level: Level<'static>,
    message: String,
    place: Option<Box<Place>>,
    notes: Vec<String>,
}

#[derive(Debug)]
struct Place {
    file: String,
    position: Option<Position>,
    excerpt: Option<Excerpt>,
}

impl Diagnostic {
    pub(crate) fn error(message: impl Into<String>) -> Self {
        Self { level: Level::ERROR, message: message.into(), place: None, notes: Vec::new() }
    }

    pub(crate) fn warning(message: impl Into<String>) -> Self {
        Self { level: Level::WARNING, ..Self::error(message) }
    }

    /// A config or patch that was refused, pointing into the file that it was read from.
    pub(crate) fn refusal(error: &talos_config::Error, file: &Text) -> Self {
        let message = error.to_string();
        let place = error.position().map(|position| format!(" ({position})")).unwrap_or_default();
        Self::error(message.strip_suffix(&place).unwrap_or(&message)).at(file, error.position())
    }

    /// A position in decrypted text is no position in the file, so such a file is only named.
    pub(crate) fn at(mut self, file: &Text, position: Option<Position>) -> Self {
        let position = position.filter(|_| !file.was_encrypted);
        let excerpt = position.and_then(|position| Excerpt::of(&file.text, position));
        self.notes.extend(excerpt.as_ref().and_then(|excerpt| excerpt.hint).map(str::to_owned));
        Self { place: Some(Box::new(Place { file: file.name.clone(), position, excerpt })), ..self }
    }

    pub(crate) fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }
}

impl Place {
    fn add_to<'a>(&'a self, group: Group<'a>) -> Group<'a> {
        let origin = Origin::path(&self.file);
        let Some(Position { line, column }) = self.position else { return group.element(origin) };
        // Masking moves the columns, so the snippet is not left to work out its own.
        let group = group.element(origin.line(line as usize).char_column(column as usize));
        group.elements(self.excerpt.iter().map(|excerpt| {
            let marker = AnnotationKind::Primary.span(excerpt.marked.clone());
            Snippet::source(&excerpt.line).line_start(line as usize).annotation(marker)
        }))
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = Group::with_title(self.level.clone().primary_title(&self.message));
        let group = self.place.iter().fold(title, |group, place| place.add_to(group));
        let group = group.elements(self.notes.iter().map(|note| Level::NOTE.message(note)));
        let report = Renderer::plain().render(&[group]);
        // The renderer takes the snippet for a second file, and gives it an empty heading.
        let lines: Vec<_> = report.lines().filter(|line| line.trim() != ":::").collect();
        formatter.write_str(&printable(&lines.join("\n")))
    }
}

impl std::error::Error for Diagnostic {}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(text: &str, was_encrypted: bool) -> String {
        let file = Text { name: "a.yaml".into(), text: text.into(), was_encrypted };
        Diagnostic::error("bad").at(&file, Some(Position { line: 2, column: 23 })).note("mend it").to_string()
    }

    #[test]
    fn a_report_gives_the_true_column_and_marks_the_masked_line() {
        let expected = "\
error: bad
 --> a.yaml:2:23
  |
2 |   b: {token: ***, typo: ***}
  |                   ^^^^
  |
  = note: mend it";
        assert_eq!(report("a:\n  b: {token: hunter2, typo: 1}\n", false), expected);
    }

    #[test]
    fn a_decrypted_file_is_only_named() {
        let report = report("a:\n  b: {token: hunter2, typo: 1}\n", true);
        assert!(report.contains("--> a.yaml\n") && !report.contains("token"), "{report}");
    }

    #[test]
    fn no_control_character_is_passed_on() {
        let file = Text { name: "\x1b[2J".into(), text: "\"\u{9b}\": 1".into(), was_encrypted: false };
        let report = Diagnostic::warning("\x1b[1m").at(&file, Some(Position { line: 1, column: 1 })).note("\x07\r");
        assert!(report.to_string().starts_with("warning: "));
        assert!(!report.to_string().contains(|letter: char| letter.is_control() && letter != '\n'));
    }
}
