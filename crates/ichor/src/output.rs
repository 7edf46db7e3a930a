//! Everything that reaches the terminal. Text from users and machines is printed as text, never as escape sequences.

use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Format {
    Json,
    Yaml,
}

#[derive(clap::Args)]
pub(crate) struct Output {
    /// Print for programs instead of people.
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

impl Output {
    /// Prints the value in the format asked for, or else the text.
    pub(crate) fn print(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        match self.output {
            Some(Format::Json) => verbatim(&format!("{}\n", serde_json::to_string_pretty(value)?)),
            Some(Format::Yaml) => verbatim(&yaml(value)?),
            None => say(text().trim_end()),
        }
    }
}

pub(crate) fn yaml(value: &impl Serialize) -> Result<String> {
    Ok(serde_saphyr::to_string(value)?)
}

/// Objects as one YAML stream.
pub(crate) fn yaml_stream<T: Serialize>(objects: &[T]) -> Result<String> {
    Ok(objects.iter().map(yaml).collect::<Result<Vec<_>>>()?.join("---\n"))
}

/// Prints a line of the command's result.
pub(crate) fn say(text: &str) -> Result<()> {
    verbatim(&format!("{}\n", printable(text)))
}

/// Prints what is already escaped. A reader that has seen enough, such as `head`, is no failure.
pub(crate) fn verbatim(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Prints a line that is not part of the result. If that fails, there is nowhere left to say so.
pub(crate) fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

pub(crate) fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && letter != '\n', "\u{fffd}")
}

/// A value cut to what fits a line. JSON and YAML output have it whole.
pub(crate) fn shortened(value: &str) -> String {
    const LONGEST: usize = 200;
    value.char_indices().nth(LONGEST).map_or(value.to_owned(), |(end, _)| format!("{}…", &value[..end]))
}

/// Left-aligned columns, as kubectl prints them. An empty cell shows as a dash.
pub(crate) fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let cell = |text: String| if text.is_empty() { "-".to_owned() } else { text.replace('\n', " ") };
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(cell)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let padded: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}   ")).collect();
        format!("{}\n", padded.trim_end())
    };
    rows.iter().map(line).collect()
}

/// A table under a row of headings.
pub(crate) fn headed<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    table(std::iter::once(headings.map(str::to_owned)).chain(rows))
}

/// The first few names, and how many more there are.
pub(crate) fn some_of(names: &[String]) -> String {
    const NAMED: usize = 8;
    match names.split_at_checked(NAMED).filter(|(_, rest)| !rest.is_empty()) {
        Some((first, rest)) => format!("{} and {} more", first.join(", "), rest.len()),
        None => names.join(", "),
    }
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn bytes(count: u64) -> String {
    indicatif::BinaryBytes(count).to_string()
}

/// A value that may be absent, as a cell.
pub(crate) fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_a_cell_stays_on_its_line() {
        let rows = [["é".to_owned(), String::new()], ["longer".to_owned(), "two\nlines".to_owned()]];
        assert_eq!(headed(["NAME", "NOTE"], rows), "NAME     NOTE\né        -\nlonger   two lines\n");
    }

    #[test]
    fn an_escape_sequence_is_not_passed_to_the_terminal() {
        assert_eq!(printable("a\x1b[2Jb\r\n"), "a\u{fffd}[2Jb\u{fffd}\n");
    }

    #[test]
    fn text_that_kubectl_would_read_as_another_type_is_quoted() {
        for text in ["off", "no", "y", "1.10", "010", "null", "true"] {
            assert_ne!(yaml(&[text]).unwrap(), format!("- {text}\n"));
        }
    }
}
