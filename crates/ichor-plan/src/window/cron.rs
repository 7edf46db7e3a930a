//! Five-field cron expressions, as tuppr reads them.
//!
//! Cron libraries differ from that in wrapping ranges, in `5/15` and in repeated hours, so this is a matcher of its own.

use jiff::civil::{Date, Time, date};

const MONTHS: &[&str] = &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: &[&str] = &["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

const MINUTE: Field = Field { name: "minute", first: 0, count: 60, highest: 59, names: &[] };
const HOUR: Field = Field { name: "hour", first: 0, count: 24, highest: 23, names: &[] };
const DAY: Field = Field { name: "day of the month", first: 1, count: 31, highest: 31, names: &[] };
const MONTH: Field = Field { name: "month", first: 1, count: 12, highest: 12, names: MONTHS };
const WEEKDAY: Field = Field { name: "day of the week", first: 0, count: 7, highest: 7, names: WEEKDAYS };

#[derive(Clone, Debug)]
pub(super) struct Cron {
    minutes: Set,
    hours: Set,
    days: Set,
    months: Set,
    weekdays: Set,
}

impl Cron {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let [minutes, hours, days, months, weekdays] = text.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err("expected five fields: minute, hour, day of the month, month and day of the week".into());
        };
        let cron = Self {
            minutes: MINUTE.parse(minutes)?,
            hours: HOUR.parse(hours)?,
            days: DAY.parse(days)?,
            months: MONTH.parse(months)?,
            weekdays: WEEKDAY.parse(weekdays)?,
        };
        // Every date of a leap year falls on each day of the week in time.
        let exists = |month| (1..=date(2000, month, 1).days_in_month()).any(|day| cron.days.has(day));
        let fires = (1..=12).any(|month| cron.months.has(month) && exists(month));
        if fires { Ok(cron) } else { Err("it never fires: none of its months has such a day".into()) }
    }

    pub(super) fn fires_on(&self, day: Date) -> bool {
        self.months.has(day.month())
            && self.days.has(day.day())
            && self.weekdays.has(day.weekday().to_sunday_zero_offset())
    }

    pub(super) fn times(&self) -> impl Iterator<Item = Time> {
        let minutes =
            move |hour| (0..60).filter(|it| self.minutes.has(*it)).map(move |it| Time::constant(hour, it, 0, 0));
        (0..24).filter(|hour| self.hours.has(*hour)).flat_map(minutes)
    }
}

#[derive(Clone, Copy, Debug)]
struct Set(u64);

impl Set {
    fn has(self, number: i8) -> bool {
        self.0 >> number & 1 == 1
    }
}

struct Field {
    name: &'static str,
    first: usize,
    count: usize,
    /// The highest number that may be written. A Sunday's 7 is past the end, and wraps.
    highest: usize,
    names: &'static [&'static str],
}

impl Field {
    fn parse(&self, text: &str) -> Result<Set, String> {
        let mut set = 0;
        for item in text.split(',') {
            let (range, step) = item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)));
            let last = self.first + self.count - 1;
            let (from, to) = match range.split_once('-') {
                Some((from, to)) => (self.number(from)?, self.number(to)?),
                None if range == "*" || range == "?" => (self.first, last),
                None => self.number(range).map(|from| (from, if step.is_some() { last.max(from) } else { from }))?,
            };
            let step = step.map_or(Some(1), digits).filter(|step| *step > 0);
            let step = step.ok_or_else(|| format!("the step in {item:?} is not a number above zero"))?;
            for number in (from..=if to < from { to + self.count } else { to }).step_by(step) {
                set |= 1 << (self.first + (number - self.first) % self.count);
            }
        }
        Ok(Set(set))
    }

    fn number(&self, text: &str) -> Result<usize, String> {
        let named = self.names.iter().position(|name| name.eq_ignore_ascii_case(text)).map(|place| self.first + place);
        let number = named.or_else(|| digits(text)).filter(|number| (self.first..=self.highest).contains(number));
        number.ok_or_else(|| format!("the {} is {text:?}, and not from {} to {}", self.name, self.first, self.highest))
    }
}

fn digits(text: &str) -> Option<usize> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}
