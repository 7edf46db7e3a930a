//! Keeping messages short.

/// Kubernetes refuses an event whose note is longer than 1 KiB.
const MAX_MESSAGE_BYTES: usize = 1000;

/// Messages quote users and machines, and end up in logs and on terminals.
pub(crate) fn one_line(text: &str) -> String {
    let words = text.split(|letter: char| letter.is_control()).map(str::trim).filter(|part| !part.is_empty());
    let mut line = words.collect::<Vec<_>>().join(" ");
    if line.len() > MAX_MESSAGE_BYTES {
        line.truncate(line.floor_char_boundary(MAX_MESSAGE_BYTES));
        line.push('…');
    }
    line
}

/// Few enough items for a message.
pub(crate) fn few(items: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<_> = items.iter().take(SHOWN).map(AsRef::as_ref).collect();
    let separator = if shown.iter().any(|item| item.contains(' ')) { "; " } else { ", " };
    match items.len().saturating_sub(SHOWN) {
        0 => shown.join(separator),
        more => format!("{} and {more} more", shown.join(separator)),
    }
}

/// The longest go first, or a secret that begins like another would keep its end.
pub(crate) fn masked<'a>(text: &str, secrets: impl Iterator<Item = &'a String>, mask: &str) -> String {
    let mut secrets = Vec::from_iter(secrets);
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, mask))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_secret_that_begins_like_another_is_masked_whole() {
        let secrets = ["admin", "admin-S3cr3t"].map(str::to_owned);
        assert_eq!(super::masked("admin:admin-S3cr3t", secrets.iter(), "*"), "*:*");
    }
}
