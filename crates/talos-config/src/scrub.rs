//! Removing a config's secrets from text that a node wrote about it.
//!
//! Nodes quote values whole, line by line in a diff, escaped, or cut short. Masking every word that also occurs in
//! some inline manifest would leave nothing to read, so the shorter a match is, the more exact it has to be.

use std::collections::{BTreeSet, HashMap, HashSet};

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::{Config, redact::MASK};

/// A run of this many bytes from anywhere in a secret is masked.
const RUN: usize = 16;
/// From this length the start of a secret is masked, and so is a line of one in the middle of a word.
const START: usize = 8;
/// From this length the start of a secret or of a line of one is masked if an ellipsis follows.
const CUT_START: usize = 3;

impl Config {
    /// Returns a node's message without the secrets of this config, whether whole, in base64 or cut short.
    pub fn scrub(&self, text: &str) -> String {
        let secrets: Vec<String> = self.secrets().iter().flat_map(|secret| spellings(secret)).collect();
        let mut hidden = vec![false; text.len()];
        hide_runs(text.as_bytes(), &secrets, &mut hidden);
        hide_short_matches(text.as_bytes(), &secrets, &mut hidden);

        let (mut out, mut was_hidden) = (String::new(), false);
        for (index, c) in text.char_indices() {
            let is_hidden = hidden[index..index + c.len_utf8()].contains(&true);
            match (is_hidden, was_hidden) {
                (false, _) => out.push(c),
                (true, false) => out.push_str(MASK),
                (true, true) => {}
            }
            was_hidden = is_hidden;
        }
        out
    }
}

/// The secret, the value of a `NAME=value`, and the forms in which a node may show these.
fn spellings(secret: &str) -> Vec<String> {
    let assigned = secret.split_once('=').map(|(_, value)| value).filter(|_| !secret.contains('\n'));
    let values = [Some(secret), assigned].into_iter().flatten().filter(|value| !value.trim_matches('=').is_empty());
    let forms = values.flat_map(|value| {
        let decoded = STANDARD.decode(value).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let escaped = [value.escape_debug().to_string().replace("\\'", "'"), value.replace('\'', "''")];
        let escaped = escaped.into_iter().filter(move |escaped| escaped != value);
        [value.to_owned(), STANDARD.encode(value)].into_iter().chain(decoded).chain(escaped)
    });
    forms.collect()
}

fn hide_runs(text: &[u8], secrets: &[String], hidden: &mut [bool]) {
    let mut unmatched: HashMap<&[u8], Vec<usize>> = HashMap::new();
    for (start, run) in text.windows(RUN).enumerate() {
        // Indentation is no secret, and every manifest has some.
        if run.iter().filter(|byte| !byte.is_ascii_whitespace()).count() >= START {
            unmatched.entry(run).or_default().push(start);
        }
    }
    for run in secrets.iter().flat_map(|secret| secret.as_bytes().windows(RUN)) {
        for start in unmatched.remove(run).unwrap_or_default() {
            hidden[start..start + RUN].fill(true);
        }
    }
}

fn hide_short_matches(text: &[u8], secrets: &[String], hidden: &mut [bool]) {
    let starts: HashSet<&[u8]> =
        secrets.iter().flat_map(|secret| (START..RUN).filter_map(|len| secret.as_bytes().get(..len))).collect();
    let lines = secrets.iter().flat_map(|secret| secret.lines()).map(str::trim);
    let lines =
        lines.filter(|line| line.contains(char::is_alphanumeric)).chain(secrets.iter().map(|secret| secret.trim()));
    let lines: BTreeSet<&[u8]> = lines.map(str::as_bytes).collect();
    let is_word_at =
        |index: Option<usize>| index.and_then(|index| text.get(index)).is_some_and(u8::is_ascii_alphanumeric);

    for start in 0..text.len() {
        for end in start + 1..(start + RUN).min(text.len() + 1) {
            let (part, rest) = (&text[start..end], &text[end..]);
            let Some(line) = lines.range(part..).next().filter(|line| line.starts_with(part)) else { break };
            let stands_alone = !is_word_at(start.checked_sub(1)) && !is_word_at(Some(end));
            let is_whole = *line == part && (part.len() >= START || stands_alone);
            let is_cut = part.len() >= CUT_START && (rest.starts_with(b"...") || rest.starts_with("…".as_bytes()));
            if is_whole || is_cut || starts.contains(part) {
                hidden[start..end].fill(true);
            }
        }
    }
}
