//! Which values are secret, and a config without them.

use std::{borrow::Cow, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::{
    Config,
    format::Format,
    node::{Node, Value},
    schema::{Place, Type, sounds_secret},
    yaml::{Shape, Yaml},
};

/// What stands in for a secret.
pub(crate) const MASK: &str = "******";

impl Config {
    /// A copy to show to people, with every secret replaced. Empty values stay empty.
    pub fn redacted(&self) -> Self {
        let documents = self.documents.iter().map(|(id, body)| (id.clone(), redact(id.place(), body)));
        Self { documents: Arc::new(documents.collect()) }
    }

    /// Every text that [`Self::redacted`] hides.
    pub(crate) fn secrets(&self) -> Vec<Cow<'_, str>> {
        let mut secrets = Vec::new();
        self.documents.iter().for_each(|(id, body)| collect(id.place(), body, &mut secrets));
        secrets
    }
}

pub(crate) fn redact(place: Place, node: &Node) -> Node {
    let value = match node.value() {
        Value::Map(entries) => {
            Value::Map(entries.iter().map(|(key, value)| (key.clone(), redact(place.child(key), value))).collect())
        }
        Value::List(items) => Value::List(items.iter().map(|item| redact(place.item(), item)).collect()),
        Value::Null => return node.clone(),
        Value::Text(text) if text.is_empty() => return node.clone(),
        _ if is_secret(place, node) => match place.ty {
            Type::Formatted(Format::Base64) => Value::Text(STANDARD.encode(MASK).into()),
            _ => Value::Text(MASK.into()),
        },
        Value::Text(text) => Value::Text(without_credentials(text).into()),
        _ => return node.clone(),
    };
    Node::new(value, node.origin())
}

/// Whether [`redact`] would hide anything for a better reason than that the table lacks it.
pub(crate) fn holds_secret(place: Place, node: &Node) -> bool {
    match node.value() {
        Value::Map(entries) => entries.iter().any(|(key, value)| holds_secret(place.child(key), value)),
        Value::List(items) => items.iter().any(|item| holds_secret(place.item(), item)),
        _ if matches!(place.ty, Type::Unknown) => redact(Place { ty: Type::Any, ..place }, node) != *node,
        _ => redact(place, node) != *node,
    }
}

/// The same for a value that has not been decoded.
pub(crate) fn spells_secret(place: Place, value: &Yaml) -> bool {
    match &value.shape {
        Shape::Map(entries) => entries.iter().any(|entry| spells_secret(place.child(&entry.key), &entry.value)),
        Shape::List(items) => items.iter().any(|item| spells_secret(place.item(), item)),
        Shape::Plain(text) | Shape::Text(text) => place.secret || credentials(text).next().is_some(),
    }
}

fn collect<'a>(place: Place, node: &'a Node, secrets: &mut Vec<Cow<'a, str>>) {
    match node.value() {
        Value::Map(entries) => entries.iter().for_each(|(key, value)| collect(place.child(key), value, secrets)),
        Value::List(items) => items.iter().for_each(|item| collect(place.item(), item, secrets)),
        Value::Text(text) | Value::Literal(text) => {
            secrets.extend(is_secret(place, node).then_some(Cow::Borrowed(&**text)));
            secrets.extend(credentials(text).map(Cow::Borrowed));
        }
        Value::Int(number) if is_secret(place, node) => secrets.push(number.to_string().into()),
        _ => {}
    }
}

fn is_secret(place: Place, scalar: &Node) -> bool {
    place.is_hidden() || scalar.origin().source.is_secret()
}

/// The secrets that URLs and kernel arguments carry in any field.
fn credentials(text: &str) -> impl Iterator<Item = &str> {
    const IN_QUERIES: [&str; 5] = ["signature", "sig", "key", "credential", "auth"];
    const KERNEL_ARGUMENTS: [&str; 3] = ["talos.config.inline", "talos.config.early", "talos.environment"];

    let users = text.split("://").skip(1).filter_map(|rest| Some(rest.split(['/', ' ']).next()?.rsplit_once('@')?.0));
    // Rancher's import URL is itself the token.
    let imports = text.split("/v3/import/").skip(1).filter_map(|rest| rest.split(['.', ' ']).next());
    let parts = text.split(' ').flat_map(|word| word.split(['?', '&']).enumerate());
    let assigned = parts.filter_map(|(index, part)| {
        let (key, value) = part.split_once('=').filter(|(_, value)| !["true", "false"].contains(value))?;
        let signs = index > 0 && IN_QUERIES.iter().any(|word| key.to_ascii_lowercase().ends_with(word));
        (signs || sounds_secret(key) || KERNEL_ARGUMENTS.contains(&key)).then_some(value)
    });
    users.chain(imports).chain(assigned).filter(|secret| !secret.is_empty())
}

fn without_credentials(text: &str) -> String {
    let mut found = credentials(text);
    match (found.next(), found.next()) {
        (None, _) => text.to_owned(),
        (Some(secret), None) => text.replace(secret, MASK),
        // Two may overlap, and hiding one would leave a part of the other.
        (Some(_), Some(_)) => MASK.to_owned(),
    }
}
