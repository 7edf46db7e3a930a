//! Durations and sizes, as Go programs read and write them.

const MICROSECOND: u128 = 1_000;
const MILLISECOND: u128 = 1_000 * MICROSECOND;
const SECOND: u128 = 1_000 * MILLISECOND;
const MINUTE: u128 = 60 * SECOND;
const HOUR: u128 = 60 * MINUTE;

/// Respells a duration: `90s` becomes `1m30s`.
pub(super) fn duration(text: &str) -> Option<String> {
    let total = nanoseconds(text.strip_prefix(['+', '-']).unwrap_or(text))?;
    let sign = if text.starts_with('-') && total > 0 { "-" } else { "" };
    let seconds = decimal(total % MINUTE, SECOND);
    Some(match total {
        0 => "0s".to_owned(),
        1..MICROSECOND => format!("{sign}{total}ns"),
        MICROSECOND..MILLISECOND => format!("{sign}{}µs", decimal(total, MICROSECOND)),
        MILLISECOND..SECOND => format!("{sign}{}ms", decimal(total, MILLISECOND)),
        SECOND..MINUTE => format!("{sign}{seconds}s"),
        MINUTE..HOUR => format!("{sign}{}m{seconds}s", total / MINUTE),
        HOUR.. => format!("{sign}{}h{}m{seconds}s", total / HOUR, total % HOUR / MINUTE),
    })
}

fn nanoseconds(mut text: &str) -> Option<u128> {
    if text == "0" {
        return Some(0);
    }
    let mut total = 0_u128;
    loop {
        let (number, rest) = text.split_at(text.find(|c| !is_numeric(c))?);
        let (unit, rest) = rest.split_at(rest.find(is_numeric).unwrap_or(rest.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => MICROSECOND,
            "ms" => MILLISECOND,
            "s" => SECOND,
            "m" => MINUTE,
            "h" => HOUR,
            _ => return None,
        };
        total = total.checked_add(scale(number, unit)?).filter(|total| i64::try_from(*total).is_ok())?;
        if rest.is_empty() {
            return Some(total);
        }
        text = rest;
    }
}

fn is_numeric(c: char) -> bool {
    c.is_ascii_digit() || c == '.'
}

/// A decimal number times a unit, rounded down.
fn scale(number: &str, unit: u128) -> Option<u128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    Some(digits.checked_mul(unit)? / 10_u128.checked_pow(fraction.len().try_into().ok()?)?)
}

/// `amount / unit` without trailing zeros, for a unit that is a power of ten.
fn decimal(amount: u128, unit: u128) -> String {
    let text = format!("{}.{:0width$}", amount / unit, amount % unit, width = unit.ilog10() as usize);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// Reads a size such as `1.5 GB` or `10Gi`.
pub(crate) fn byte_count(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|c| !is_numeric(c) && c != ',').unwrap_or(text.len()));
    let unit = unit.trim().to_ascii_lowercase();
    let unit = match unit.strip_suffix('b').unwrap_or(&unit) {
        "" => 1,
        prefix => {
            let (letter, base) = prefix.strip_suffix('i').map_or((prefix, 1000_u128), |letter| (letter, 1024));
            let (power, _) = (1..).zip(["k", "m", "g", "t", "p", "e"]).find(|(_, known)| *known == letter)?;
            base.pow(power)
        }
    };
    scale(&number.replace(',', ""), unit)?.try_into().ok()
}

/// A size in decimal units, if Talos would write it so: when two or three digits say it exactly.
pub(crate) fn partition_size(bytes: u64) -> Option<String> {
    let power = bytes.checked_ilog(1000).filter(|_| bytes.is_multiple_of(1000))?;
    let name = ["B", "kB", "MB", "GB", "TB", "PB", "EB"].get(power as usize)?;
    let unit = 1000_u64.pow(power);
    let whole = bytes / unit;
    if whole < 10 {
        bytes.is_multiple_of(unit / 10).then(|| format!("{whole}.{} {name}", bytes % unit / (unit / 10)))
    } else {
        bytes.is_multiple_of(unit).then(|| format!("{whole} {name}"))
    }
}
