//! Numbers, times and names, as people read them.

use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A message with its full stop. It may begin with a name, so its first letter stays as it is.
pub(crate) fn sentence(message: &str) -> String {
    let is_prose = |word: &str| word.chars().all(|letter| letter.is_ascii_lowercase());
    let common = ["the", "there", "it", "its", "this", "a", "an", "all", "no", "you", "user"];
    let first = message.split(' ').next().unwrap_or_default();
    let opens_plainly = common.contains(&first) || is_prose(first) && first.ends_with("ing");
    let text = if opens_plainly { capitalised(message) } else { message.to_owned() };
    if text.is_empty() || text.ends_with('.') { text } else { text + "." }
}

pub(crate) fn without_commands(message: &str) -> String {
    let mut clauses = message.split("; ");
    let first = clauses.next().and_then(|first| first.split(": ichor ").next());
    Vec::from_iter(first.into_iter().chain(clauses.filter(|clause| !clause.contains(": ichor ")))).join("; ")
}

pub(crate) fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// `CNIMissing` as `CNI missing`.
pub(crate) fn spaced(word: &str) -> String {
    let (letters, mut text) = (Vec::from_iter(word.chars()), String::new());
    for (index, letter) in letters.iter().enumerate() {
        let starts_word = letters.get(index + 1).is_some_and(char::is_ascii_lowercase);
        if index > 0 && letter.is_ascii_uppercase() && (starts_word || letters[index - 1].is_ascii_lowercase()) {
            text.extend([' ', if starts_word { letter.to_ascii_lowercase() } else { *letter }]);
        } else {
            text.push(*letter);
        }
    }
    capitalised(&text)
}

pub(crate) fn span(duration: SignedDuration) -> String {
    match duration.as_secs().unsigned_abs() as usize {
        seconds @ ..90 => format!("{seconds} s"),
        seconds @ ..5_400 => format!("{} min", (seconds + 30) / 60),
        seconds @ ..172_800 => format!("{} h", (seconds + 1_800) / 3_600),
        seconds @ ..63_072_000 => counted(seconds / 86_400, "day"),
        seconds => counted((seconds + 15_768_000) / 31_536_000, "year"),
    }
}

pub(crate) fn relative(time: Timestamp, now: Timestamp) -> String {
    match now.duration_since(time) {
        age if (-5..60).contains(&age.as_secs()) => "just now".into(),
        age if age.is_negative() => format!("in {}", span(age)),
        age => format!("{} ago", span(age)),
    }
}

/// In the decimal units that disks are sold by.
pub(crate) fn bytes(count: u64) -> String {
    let units = [("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)];
    match units.into_iter().map(|(unit, size)| (unit, count as f64 / size)).find(|(_, number)| *number >= 1.0) {
        Some((unit, number)) => format!("{number:.*} {unit}", usize::from(number < 10.0)),
        None => format!("{count} B"),
    }
}

/// Sorts `w-2` before `w-10`, and addresses and versions as their numbers go.
pub(crate) fn natural(text: &str) -> String {
    let mut key = String::with_capacity(text.len() + 16);
    for run in text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        let padding = if run[0].is_ascii_digit() { 8_usize.saturating_sub(run.len()) } else { 0 };
        key.extend(std::iter::repeat_n('0', padding).chain(String::from_utf8_lossy(run).to_lowercase().chars()));
    }
    key
}

/// Names what a person was shown, so that their answer can be held against what is there by then.
pub(crate) fn fingerprint(shown: &impl serde::Serialize) -> String {
    hex::encode(&Sha256::digest(serde_json::json!(shown).to_string())[..16])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasons_become_words() {
        let words = ["CNIMissing", "ApprovalRequired", "Ready", "NoVIP", "healthChecks", ""].map(spaced);
        assert_eq!(words, ["CNI missing", "Approval required", "Ready", "No VIP", "Health checks", ""]);
    }

    #[test]
    fn advice_for_a_terminal_is_left_out() {
        let messages = ["paused: ichor operation resume a", "w-1: edited; it may reboot; to keep that: ichor adopt"];
        assert_eq!(messages.map(without_commands), ["paused", "w-1: edited; it may reboot"]);
    }

    #[test]
    fn numbers_in_names_sort_as_numbers() {
        let mut names = ["w-10", "W-9", "10.0.0.10", "wö-1", "10.0.0.9"];
        names.sort_by_key(|name| natural(name));
        assert_eq!(names, ["10.0.0.9", "10.0.0.10", "W-9", "w-10", "wö-1"]);
    }

    #[test]
    fn a_name_at_the_start_of_a_sentence_is_left_alone() {
        assert_eq!(["cp-1 is down", "waiting for etcd"].map(sentence), ["cp-1 is down.", "Waiting for etcd."]);
    }
}
