//! The little of Go's templates that file names and installer URLs are written in.

use std::sync::LazyLock;

use regex::Regex;

/// The line, from 1, of a text's first template action.
pub(super) fn first_action(text: &str) -> Option<usize> {
    text.lines().position(|line| line.contains("{{")).map(|index| index + 1)
}

/// Fills in `{{ .Field }}` and `{{ if .Field }}…{{ end }}`, for which a field that is `false` or empty is unset.
/// A template with anything else gives `None`.
pub(super) fn fill(template: &str, fields: &[(&str, &str)]) -> Option<String> {
    static ACTION: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\{\{ *(?:(if +)?\.(\w+)|end) *\}\}").ok());
    let (mut filled, mut conditions, mut done) = (String::new(), Vec::new(), 0);
    for action in ACTION.as_ref()?.captures_iter(template) {
        let (whole, is_on) = (action.get(0)?, !conditions.contains(&false));
        let text = &template[done..whole.start()];
        if text.contains("{{") {
            return None;
        }
        filled.extend(is_on.then_some(text));
        done = whole.end();
        let Some(name) = action.get(2) else {
            conditions.pop()?;
            continue;
        };
        let (_, value) = fields.iter().find(|(field, _)| *field == name.as_str())?;
        match action.get(1) {
            Some(_) => conditions.push(!["", "false"].contains(value)),
            None => filled.extend(is_on.then_some(*value)),
        }
    }
    let rest = &template[done..];
    (conditions.is_empty() && !rest.contains("{{")).then(|| filled + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_and_conditions_are_filled_in_and_nothing_else() {
        let fields = [("A", "a"), ("Off", "false")];
        assert_eq!(fill("{{.A}}/{{ if .Off }}x{{end}}{{if .A}}{{ .A }}{{ end }}.y", &fields).unwrap(), "a/a.y");
        for template in ["{{ .A | upper }}", "{{ .B }}", "{{ if .A }}", "{{ end }}", "{{if .A}}a{{else}}b{{end}}"] {
            assert_eq!(fill(template, &fields), None, "{template}");
        }
    }
}
