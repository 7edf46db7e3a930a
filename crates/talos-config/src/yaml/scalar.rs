//! What an unquoted scalar means to the YAML library that Talos uses.

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Resolved {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text,
}

pub(super) fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

pub(crate) fn resolve(text: &str) -> Resolved {
    match text {
        _ if is_null(text) => Resolved::Null,
        "true" | "True" | "TRUE" => Resolved::Bool(true),
        "false" | "False" | "FALSE" => Resolved::Bool(false),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Resolved::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Resolved::Float(f64::NEG_INFINITY),
        ".nan" | ".NaN" | ".NAN" => Resolved::Float(f64::NAN),
        _ if starts_like_a_number(text) => {
            let digits = text.replace('_', "");
            integer(&digits)
                .map(Resolved::Int)
                .or_else(|| float(&digits).map(Resolved::Float))
                .unwrap_or(Resolved::Text)
        }
        _ => Resolved::Text,
    }
}

/// The YAML 1.1 words, which count as booleans only in a boolean field.
pub(crate) fn old_boolean(text: &str) -> Option<bool> {
    match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false),
        _ => None,
    }
}

fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    if text.starts_with('-') { Some(-magnitude).filter(|value| *value >= i64::MIN.into()) } else { Some(magnitude) }
}

fn float(text: &str) -> Option<f64> {
    // Rust also reads `inf` and `nan`, and rounds an overflow to infinity; YAML takes all of these for text.
    text.parse().ok().filter(|value: &f64| value.is_finite())
}

/// Whether some YAML reader would take this text, unquoted, for anything but text.
pub(super) fn is_ambiguous(text: &str) -> bool {
    resolve(text) != Resolved::Text
        || old_boolean(text).is_some()
        || text == "<<"
        || (starts_like_a_number(text) && (is_time(text) || is_date(text)))
}

fn starts_like_a_number(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0'..=b'9' | b'+' | b'-' | b'.', ..])
}

/// YAML 1.1 reads `12:30` as a number in base 60.
fn is_time(text: &str) -> bool {
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let is_number = |part: &str| part.bytes().all(|b| b.is_ascii_digit() || b == b'_');
    whole.split_once(':').is_some_and(|(first, rest)| {
        first.starts_with(|c: char| c.is_ascii_digit())
            && is_number(first)
            && is_number(fraction)
            && rest.split(':').all(|part| matches!(part.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']))
    })
}

fn is_date(text: &str) -> bool {
    let mut parts = text.split(['T', 't', ' ']).next().unwrap_or(text).split('-');
    let mut next_is = |digits: &[usize]| {
        parts.next().is_some_and(|part| digits.contains(&part.len()) && part.bytes().all(|b| b.is_ascii_digit()))
    };
    next_is(&[4]) && next_is(&[1, 2]) && next_is(&[1, 2]) && parts.next().is_none()
}
