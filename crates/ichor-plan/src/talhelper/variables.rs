//! The project's variables, and their substitution.

mod dotenv;

use std::collections::BTreeMap;

use super::files::Files;
use super::yaml::{self, Shape, Style, Yaml};
use super::{Error, File};

/// A later one wins.
const FILES: [&str; 4] = ["talenv.yaml", "talenv.sops.yaml", "talenv.yml", "talenv.sops.yml"];

/// A shorter value turns up everywhere by chance.
const SHORTEST_RECOGNISED: usize = 4;

#[derive(Default)]
pub(super) struct Variables(BTreeMap<String, Variable>);

struct Variable {
    value: String,
    from: Provenance,
}

#[derive(Clone, Copy, PartialEq)]
enum Provenance {
    PlainFile,
    EncryptedFile,
    /// Secret too: that is how password managers hand values to talhelper.
    Environment,
}

impl Variable {
    fn is_secret(&self) -> bool {
        self.from != Provenance::PlainFile
    }
}

pub(super) struct Substituted {
    pub(super) text: String,
    pub(super) is_secret: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Unresolved {
    #[error("the variable {0} is not set; write a dollar sign itself as `$$`")]
    Unset(String),
    #[error("the variable {0} is empty")]
    Empty(String),
    #[error("`${{` has no closing brace")]
    Unclosed,
}

impl Unresolved {
    /// In a secret, what looks like a variable's name may be the end of a password.
    pub(super) fn at(self, place: String, is_secret: bool) -> Error {
        if is_secret && matches!(self, Self::Unset(_)) {
            return Error::invalid(place, "it names a variable that is not set; write a dollar sign itself as `$$`");
        }
        Error::invalid(place, self)
    }
}

impl Variables {
    pub(super) fn load(
        files: &Files<'_>,
        environment: BTreeMap<String, String>,
        notes: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let mut variables = Self::default();
        variables.set(environment, Provenance::Environment);
        for name in FILES {
            let Some(file) = files.find(name)? else { continue };
            if file.was_encrypted {
                variables.set(dotenv::from_decrypted(&yaml::read(&file)?), Provenance::EncryptedFile);
                continue;
            }
            match dotenv::parse(&file.text) {
                Ok(values) => variables.set(values, Provenance::PlainFile),
                Err(line) => notes.push(format!(
                    "{} is not `NAME: value`, so the whole file is skipped, as talhelper skips it",
                    file.place(line)
                )),
            }
        }
        Ok(variables)
    }

    fn set(&mut self, values: BTreeMap<String, String>, from: Provenance) {
        self.0.extend(values.into_iter().map(|(name, value)| (name, Variable { value, from })));
    }

    /// Substitutes in every key and value.
    pub(super) fn substitute_in(&self, node: &mut Yaml) -> Result<(), Error> {
        match &mut node.shape {
            Shape::List(items, _) => items.iter_mut().try_for_each(|item| self.substitute_in(item)),
            Shape::Map(entries, _) => entries.iter_mut().try_for_each(|(key, value)| {
                self.substitute_in(key)?;
                value.is_secret |= key.is_secret;
                self.substitute_in(value)
            }),
            Shape::Scalar(text, style) if text.contains('$') => {
                let style = *style;
                let found = self.substitute_with(text, |value| as_written_in(style, value));
                let found = found.map_err(|error| error.at(node.place(), node.is_secret))?;
                node.is_secret |= found.is_secret;
                node.shape = reread(found.text, style);
                Ok(())
            }
            Shape::Scalar(..) => Ok(()),
        }
    }

    pub(super) fn substitute(&self, text: &str) -> Result<Substituted, Unresolved> {
        self.substitute_with(text, str::to_owned)
    }

    fn substitute_with(&self, text: &str, spell: impl Fn(&str) -> String) -> Result<Substituted, Unresolved> {
        let mut result = Substituted { text: String::new(), is_secret: false };
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('$') {
            result.text.push_str(before);
            let (term, after) =
                match (after.strip_prefix('{').filter(|inner| split_name(inner).is_some()), split_name(after)) {
                    (Some(inner), _) => {
                        let closed = inner.split_once('}').filter(|(expression, _)| !expression.contains('\n'));
                        let (expression, after) = closed.ok_or(Unresolved::Unclosed)?;
                        (self.evaluate(expression)?, after)
                    }
                    (None, Some((name, after))) => (Term::Value(self.required(name)?), after),
                    (None, None) => (Term::Text("$"), after.strip_prefix('$').unwrap_or(after)),
                };
            match term {
                Term::Text(text) => result.text.push_str(text),
                Term::Value(variable) => {
                    result.text.push_str(&spell(&variable.value));
                    result.is_secret |= variable.is_secret();
                }
            }
            rest = after;
        }
        result.text.push_str(rest);
        Ok(result)
    }

    /// What stands between `${` and `}`.
    fn evaluate<'a>(&'a self, expression: &'a str) -> Result<Term<'a>, Unresolved> {
        let (name, rest) = split_name(expression).unwrap_or_default();
        let variable = self.0.get(name);
        let operator = [":-", ":=", ":+", "-", "=", "+"].into_iter().find_map(|op| Some((op, rest.strip_prefix(op)?)));
        let word = match operator.filter(|(_, word)| !word.is_empty()) {
            Some((":-" | ":=", word)) if variable.is_none_or(|variable| variable.value.is_empty()) => word,
            Some(("-" | "=", word)) if variable.is_none() => word,
            Some((":+" | "+", word)) => variable.map_or("", |_| word),
            _ => return self.required(name).map(Term::Value),
        };
        match word.strip_prefix('$').and_then(split_name) {
            Some((name, _)) => self.required(name).map(Term::Value),
            None => Ok(Term::Text(word)),
        }
    }

    fn required(&self, name: &str) -> Result<&Variable, Unresolved> {
        match self.0.get(name) {
            None => Err(Unresolved::Unset(name.to_owned())),
            Some(variable) if variable.value.is_empty() => Err(Unresolved::Empty(name.to_owned())),
            Some(variable) => Ok(variable),
        }
    }

    /// Whether a text that cannot be substituted, such as a template, refers to a secret variable.
    pub(super) fn names_secret(&self, text: &str) -> bool {
        let by_dollar = text.split('$').skip(1).map(|after| after.trim_start_matches('{'));
        // Templates read variables with `env "NAME"`.
        let names = by_dollar.chain(text.split(['"', '`']).skip(1)).filter_map(split_name);
        names.filter_map(|(name, _)| self.0.get(name)).any(Variable::is_secret)
    }

    /// Hides the values of encrypted variables.
    pub(super) fn mask(&self, text: &str) -> String {
        let encrypted = self.0.values().filter(|variable| variable.from == Provenance::EncryptedFile);
        let values = encrypted.map(|variable| &variable.value).filter(|value| value.len() >= SHORTEST_RECOGNISED);
        crate::text::masked(text, values, "…")
    }
}

enum Term<'a> {
    Text(&'a str),
    Value(&'a Variable),
}

fn split_name(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
    Some(text.split_at(end)).filter(|(name, _)| !["", "_"].contains(name))
}

/// talhelper substitutes in the text of a file, so a value is read by the rules of the quotes that it lands in.
fn as_written_in(style: Style, value: &str) -> String {
    match style {
        Style::DoubleQuoted => fragment(format!("\"{value}\"")).map_or(value.to_owned(), |node| node.text().to_owned()),
        Style::SingleQuoted => value.replace("''", "'"),
        _ => value.to_owned(),
    }
}

/// Outside quotes a value may be a list, a map or a quoted text.
fn reread(text: String, style: Style) -> Shape {
    let is_syntax = style == Style::Plain && text.starts_with(['[', '{', '"', '\'']);
    is_syntax.then(|| fragment(text.clone())).flatten().map_or(Shape::Scalar(text, style), |node| node.shape)
}

fn fragment(text: String) -> Option<Yaml> {
    // As an encrypted file, since its parts may be taken one by one and its variable may be secret.
    yaml::read(&File::new("a variable", text, true)).ok()?.pop()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables() -> Variables {
        let mut variables = Variables::default();
        variables.set(dotenv::parse("A: a\nEMPTY:\n").unwrap(), Provenance::PlainFile);
        variables.set(dotenv::parse("KEY: hunter2").unwrap(), Provenance::EncryptedFile);
        variables
    }

    #[test]
    fn every_form_of_a_variable_is_substituted() {
        let text = "$A ${A}b ${B:-x} ${EMPTY:=y} ${B-$A} ${A:-$KEY} ${A:+z}${B+z} $$patch $ $_ $(date) ${}$";
        let result = variables().substitute(text).unwrap();
        assert_eq!(result.text, "a ab x y a a z $patch $ $_ $(date) ${}$");
        assert!(!result.is_secret);
        assert!(variables().substitute("${B:-$KEY}").unwrap().is_secret);
    }

    #[test]
    fn an_unset_or_empty_variable_is_an_error() {
        let error = |text| variables().substitute(text).err().unwrap();
        assert_eq!(error("$patch: delete"), Unresolved::Unset("patch".into()));
        assert_eq!(error("${EMPTY-x}"), Unresolved::Empty("EMPTY".into()));
        assert_eq!(error("${A\n}"), Unresolved::Unclosed);
    }
}
