//! Lays a YAML file out as talhelper does before it embeds one in a config, where every byte counts.

use super::File;
use super::yaml::{self, Layout, Shape, Style, Yaml};

/// Without comments and indented by two, or `None` if the file uses something whose layout is not known here.
pub(super) fn reformat(file: &File) -> Option<String> {
    // Decrypting does not keep the styles that talhelper would see.
    if file.was_encrypted || yaml::uses_anchors_or_tags(&file.text) {
        return None;
    }
    let documents = yaml::read(file).ok()?;
    let texts = documents.iter().map(|root| if is_block(root) { block(root, 0) } else { flow_root(root) });
    Some(texts.collect::<Option<Vec<_>>>()?.join("---\n"))
}

fn flow_root(root: &Yaml) -> Option<String> {
    inline(root, Layout::Flow).filter(|_| !matches!(root.shape, Shape::Scalar(..))).map(|text| text + "\n")
}

fn is_block(node: &Yaml) -> bool {
    matches!(node.shape, Shape::List(_, Layout::Block) | Shape::Map(_, Layout::Block))
}

/// Its first line starts at the current column, and the others at `indent`.
fn block(node: &Yaml, indent: usize) -> Option<String> {
    let inner = indent + 2;
    let item = |item| {
        Some(if is_block(item) { format!("- {}", block(item, inner)?) } else { format!("-{}", rest(item, inner)?) })
    };
    let entry = |(key, value): &(Yaml, Yaml)| {
        let key = inline(key, Layout::Block).filter(|key| (1..=128).contains(&key.len()))?;
        let value =
            if is_block(value) { format!("\n{:inner$}{}", "", block(value, inner)?) } else { rest(value, inner)? };
        Some(format!("{key}:{value}"))
    };
    let members: Option<Vec<_>> = node.items().iter().map(item).chain(node.entries().iter().map(entry)).collect();
    Some(members?.join(&" ".repeat(indent)))
}

/// What follows a dash or a colon.
fn rest(node: &Yaml, indent: usize) -> Option<String> {
    match &node.shape {
        Shape::Scalar(text, Style::Plain) if text.is_empty() => Some("\n".to_owned()),
        Shape::Scalar(text, Style::Literal) => literal(text, indent),
        _ => Some(format!(" {}\n", inline(node, Layout::Block)?)),
    }
}

fn literal(text: &str, indent: usize) -> Option<String> {
    let is_simple = text.lines().all(|line| !line.ends_with(' ') && line.chars().all(is_printable))
        && text.starts_with(|c: char| !c.is_whitespace())
        && !text.ends_with("\n\n");
    let lines =
        text.lines().map(|line| if line.is_empty() { "\n".to_owned() } else { format!("{:indent$}{line}\n", "") });
    is_simple.then(|| format!(" |{}\n{}", if text.ends_with('\n') { "" } else { "-" }, lines.collect::<String>()))
}

fn inline(node: &Yaml, within: Layout) -> Option<String> {
    let member = |node| inline(node, Layout::Flow);
    match &node.shape {
        Shape::List(items, _) => {
            Some(format!("[{}]", items.iter().map(member).collect::<Option<Vec<_>>>()?.join(", ")))
        }
        Shape::Map(entries, _) => {
            let entries = entries.iter().map(|(key, value)| Some(format!("{}: {}", member(key)?, member(value)?)));
            Some(format!("{{{}}}", entries.collect::<Option<Vec<_>>>()?.join(", ")))
        }
        Shape::Scalar(text, Style::DoubleQuoted) => {
            let is_simple = text.chars().all(|c| is_printable(c) || c == '\n' || c == '\t');
            is_simple.then(|| serde_json::Value::from(text.as_str()).to_string())
        }
        Shape::Scalar(text, _) if !text.chars().all(is_printable) => None,
        Shape::Scalar(text, Style::Plain) if text.is_empty() => None,
        Shape::Scalar(text, Style::Plain) if within == Layout::Block || !text.contains([':', '?']) => {
            Some(text.clone())
        }
        Shape::Scalar(text, Style::Plain | Style::SingleQuoted) => Some(format!("'{}'", text.replace('\'', "''"))),
        Shape::Scalar(_, Style::Literal | Style::Folded) => None,
    }
}

fn is_printable(c: char) -> bool {
    matches!(c, ' '..='~' | '\u{a0}'..='\u{2027}' | '\u{202a}'..='\u{d7ff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(text: &str) -> Option<String> {
        reformat(&File::new("file", text.to_owned(), false))
    }

    #[test]
    fn comments_go_and_styles_stay() {
        let text = "---\n# a\nkind:    A # b\n\nlist:\n- a: 'x'\n  b: [ 1,\"2\", a:b ]\n-\nnone:\ntext: |\n    a\n\n    b\n---\nb: {}\n";
        let expected =
            "kind: A\nlist:\n  - a: 'x'\n    b: [1, \"2\", 'a:b']\n  -\nnone:\ntext: |\n  a\n\n  b\n---\nb: {}\n";
        assert_eq!(of(text).unwrap(), expected);
    }

    #[test]
    fn what_is_not_known_is_not_guessed() {
        for text in ["a: &x 1\nb: *x\n", "a: >\n  b\n", "key = value\nother = 1\n", "a: [\n"] {
            assert_eq!(of(text), None, "{text}");
        }
    }
}
