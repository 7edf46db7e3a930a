//! Maintenance windows, and the schedules that they and backups follow.

mod cron;
#[cfg(test)]
mod tests;

use ichor_api::strategy::Window;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use self::cron::Cron;

const LONGEST: SignedDuration = SignedDuration::from_hours(168);

/// The rarest start, 29 February on a given day of the week, can be 40 years away.
const DAYS_SOUGHT: usize = 41 * 366;

/// Whether a batch may start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    /// There is no window to wait for.
    Always,
    /// One is open.
    Open,
    /// None is, until then if ever.
    Closed(Option<Timestamp>),
}

/// What these windows allow at this time, or the first one's flaw.
pub fn opening(windows: &[Window], now: Timestamp) -> Result<Opening, String> {
    Ok(match Windows::new(windows).map_err(|(_, why)| why)?.closed_at(now) {
        Some(Closed { opens }) => Opening::Closed(opens),
        None if windows.is_empty() => Opening::Always,
        None => Opening::Open,
    })
}

/// The times in which a batch may start. Without any window, that is always.
#[derive(Clone, Debug, Default)]
pub(crate) struct Windows(Vec<Recurrence>);

pub(crate) struct Closed {
    pub(crate) opens: Option<Timestamp>,
}

impl Windows {
    /// Fails with the first bad window's place, and its flaw.
    pub(crate) fn new(windows: &[Window]) -> Result<Self, (usize, String)> {
        let parsed = windows.iter().enumerate().map(|(index, it)| Recurrence::new(it).map_err(|why| (index, why)));
        parsed.collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn closed_at(&self, now: Timestamp) -> Option<Closed> {
        // For each window, the start of the first opening that has not ended.
        let starts = self.0.iter().filter_map(|it| it.schedule.first_after(now.checked_sub(it.length).ok()?));
        let opens = starts.min();
        (!self.0.is_empty() && opens.is_none_or(|start| start > now)).then_some(Closed { opens })
    }
}

#[derive(Clone, Debug)]
struct Recurrence {
    schedule: Schedule,
    length: SignedDuration,
}

impl Recurrence {
    fn new(window: &Window) -> Result<Self, String> {
        let schedule = Schedule::new(&window.start, TimeZone::UTC).map_err(|why| format!("start: {why}"))?;
        let length = duration(&window.duration).map_err(|why| format!("duration: {why}"))?;
        if length.is_zero() || length > LONGEST {
            return Err("duration: it must be more than zero and at most 168h".into());
        }
        let zone = Schedule::zone(&window.timezone).map_err(|why| format!("timezone: {why}"))?;
        Ok(Self { schedule: Schedule { zone, ..schedule }, length })
    }
}

/// The moments that a cron expression names in a time zone.
#[derive(Clone, Debug)]
pub(crate) struct Schedule {
    cron: Cron,
    pub(crate) zone: TimeZone,
}

impl Schedule {
    pub(crate) fn new(cron: &str, zone: TimeZone) -> Result<Self, String> {
        Ok(Self { cron: Cron::parse(cron)?, zone })
    }

    /// No name means UTC.
    pub(crate) fn zone(name: &str) -> Result<TimeZone, String> {
        let zone = TimeZone::get(if name.is_empty() { "UTC" } else { name }).ok().filter(|zone| !zone.is_unknown());
        zone.ok_or_else(|| format!("{name:?} is not an IANA time zone"))
    }

    pub(crate) fn first_after(&self, moment: Timestamp) -> Option<Timestamp> {
        // A clock change at midnight moves starts across the date line, so the days on either side are tried too.
        let first = self.zone.to_datetime(moment).date().yesterday().ok()?;
        let days = std::iter::successors(Some(first), |day| day.tomorrow().ok()).take(DAYS_SOUGHT);
        let earliest = days.filter(|day| self.cron.fires_on(*day)).filter_map(|day| {
            let starts = self.cron.times().flat_map(|time| self.instants(day.to_datetime(time)));
            starts.flatten().filter(|start| *start > moment).min()
        });
        earliest.take(2).min()
    }

    /// A repeated time comes twice, and a skipped one when the gap ends.
    fn instants(&self, time: DateTime) -> [Option<Timestamp>; 2] {
        match self.zone.to_ambiguous_timestamp(time).offset() {
            AmbiguousOffset::Unambiguous { offset } => [offset.to_timestamp(time).ok(), None],
            AmbiguousOffset::Fold { before, after } => [before, after].map(|offset| offset.to_timestamp(time).ok()),
            AmbiguousOffset::Gap { after, .. } => {
                let change =
                    after.to_timestamp(time).ok().and_then(|before_gap| self.zone.following(before_gap).next());
                [change.map(|change| change.timestamp()), None]
            }
        }
    }
}

/// Reads hours, minutes and seconds in any order, such as `30m1h`.
pub(crate) fn duration(text: &str) -> Result<SignedDuration, String> {
    let malformed = || format!("{text:?} is not a duration such as 90m or 1h30m");
    let mut seconds = 0_i64;
    for part in text.split_inclusive(['h', 'm', 's']) {
        let mut units = [('h', 3600), ('m', 60), ('s', 1)].into_iter();
        let (number, unit) = units.find_map(|(it, unit)| Some((part.strip_suffix(it)?, unit))).ok_or_else(malformed)?;
        if number.is_empty() || !number.bytes().all(|it| it.is_ascii_digit()) {
            return Err(malformed());
        }
        let sum = number.parse::<i64>().ok().and_then(|number| number.checked_mul(unit)?.checked_add(seconds));
        // Go's limit, of about 292 years. It also keeps the sum with any timestamp of our time in range.
        seconds = sum.filter(|sum| *sum <= i64::MAX / 1_000_000_000).ok_or_else(|| format!("{text} is too long"))?;
    }
    if text.is_empty() { Err(malformed()) } else { Ok(SignedDuration::from_secs(seconds)) }
}
