//! A check's label selector, in the form that the API server reads.

use ichor_api::strategy::HealthCheck;

pub(super) fn of(check: &HealthCheck) -> Result<Option<String>, String> {
    let Some(selector) = &check.label_selector else { return Ok(None) };
    let mut terms = Vec::new();
    for (name, text) in selector.match_labels.iter().flatten() {
        terms.push(format!("{}={}", key(name)?, value(text)?));
    }
    for requirement in selector.match_expressions.iter().flatten() {
        let (key, operator) = (key(&requirement.key)?, requirement.operator.as_str());
        let values: Vec<_> = requirement.values.iter().flatten().map(|it| value(it)).collect::<Result<_, _>>()?;
        terms.push(match (operator, values.is_empty()) {
            ("In" | "NotIn", false) => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
            ("Exists", true) => key.into(),
            ("DoesNotExist", true) => format!("!{key}"),
            ("In" | "NotIn", true) => return Err(format!("{operator} needs values")),
            ("Exists" | "DoesNotExist", false) => return Err(format!("{operator} takes no values")),
            _ => return Err(format!("{operator:?} is not In, NotIn, Exists or DoesNotExist")),
        });
    }
    Ok(Some(terms.join(",")))
}

pub(crate) fn key(text: &str) -> Result<&str, String> {
    let is_domain = |it: &str| is_word(it, 253) && !it.contains(|it: char| it == '_' || it.is_ascii_uppercase());
    let is_valid =
        text.split_once('/').map_or(is_word(text, 63), |(domain, name)| is_domain(domain) && is_word(name, 63));
    if is_valid { Ok(text) } else { Err(format!("{text:?} is not a label's key")) }
}

/// Refuses what Kubernetes would not take as a label's value.
pub fn value(text: &str) -> Result<&str, String> {
    if text.is_empty() || is_word(text, 63) { Ok(text) } else { Err(format!("{text:?} is not a label's value")) }
}

pub(super) fn is_word(text: &str, longest: usize) -> bool {
    let is_plain = |character: char| character.is_ascii_alphanumeric();
    let has_plain_ends = text.starts_with(is_plain) && text.ends_with(is_plain);
    text.len() <= longest && has_plain_ends && text.chars().all(|it| is_plain(it) || "-_.".contains(it))
}
