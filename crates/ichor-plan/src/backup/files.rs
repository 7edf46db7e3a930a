//! The names of backups' files, and which of those files may go.

use std::collections::BTreeSet;
use std::fmt;

use ichor_api::backup::Retention;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use talos_config::SecretsBundle;

use crate::hash::Hasher;

const ENDING: &str = ".etcd.zst.age";
const TIME: &str = "%Y%m%dT%H%M%SZ";
/// With the rest, two names of this length stay within the 255 bytes of a file's name.
const LONGEST_NAME: usize = 96;

/// `CLUSTER_BACKUP_TIME_TAG.etcd.zst.age`. No object's name has an underscore.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileName {
    /// When it was taken, to a second.
    pub taken_at: Timestamp,
    /// The `TalosCluster`.
    pub cluster: String,
    /// The `TalosEtcdBackup`.
    pub backup: String,
    /// Tells it from those of another cluster of the same name.
    pub tag: String,
}

impl FileName {
    /// The name for a backup that is taken now.
    pub fn new(cluster: &str, backup: &str, bundle: &SecretsBundle, now: Timestamp) -> Self {
        let short = |name: &str| match name.get(..LONGEST_NAME).filter(|start| start.len() < name.len()) {
            Some(start) => format!("{start}.{}", Hasher::default().add(name).finish_short()),
            None => name.to_owned(),
        };
        Self {
            taken_at: crate::report::whole(now),
            cluster: short(cluster),
            backup: short(backup),
            tag: Self::tag_of(bundle),
        }
    }

    /// What stands for a cluster in names, through all rotations.
    pub fn tag_of(bundle: &SecretsBundle) -> String {
        Hasher::default().add(bundle.cluster_id()).finish()[..8].to_owned()
    }

    /// Reads a name, if it is exactly one that Ichor would give.
    pub fn parse(text: &str) -> Option<Self> {
        let [cluster, backup, time, tag] = text.strip_suffix(ENDING)?.split('_').collect::<Vec<_>>()[..] else {
            return None;
        };
        let taken_at = TimeZone::UTC.to_timestamp(DateTime::strptime(TIME, time).ok()?).ok()?;
        Some(Self { taken_at, cluster: cluster.into(), backup: backup.into(), tag: tag.into() })
            .filter(|name| name.to_string() == text)
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { taken_at, cluster, backup, tag } = self;
        write!(formatter, "{cluster}_{backup}_{}_{tag}{ENDING}", taken_at.strftime(TIME))
    }
}

/// A retention, and the time zone whose hours and days it counts.
#[derive(Clone, Debug)]
pub struct Pruning {
    pub(super) retention: Retention,
    pub(super) zone: TimeZone,
}

impl Pruning {
    /// Whether anything could ever be deleted.
    pub fn is_wanted(&self) -> bool {
        self.retention != Retention::default()
    }

    /// The files that may go now that `stored` is there: only older ones of the same object and cluster.
    pub fn expired<'a>(&self, stored: &FileName, found: impl IntoIterator<Item = &'a FileName>) -> Vec<&'a FileName> {
        let is_own =
            |it: &&FileName| (&it.cluster, &it.backup, &it.tag) == (&stored.cluster, &stored.backup, &stored.tag);
        let mut older: Vec<_> = found.into_iter().filter(is_own).filter(|it| it.taken_at < stored.taken_at).collect();
        older.sort_by(|one, other| other.cmp(one));

        let Retention { last, hourly, daily, weekly, monthly } = self.retention;
        let rules = [(last, "%F %T %z"), (hourly, "%F %H %z"), (daily, "%F"), (weekly, "%G-%V"), (monthly, "%Y-%m")];
        let mut kept = BTreeSet::new();
        for (count, period) in rules {
            let mut periods = BTreeSet::new();
            let times = std::iter::once(stored).chain(older.iter().copied()).map(|file| file.taken_at);
            let firsts = times
                .filter(|time| periods.insert(time.to_zoned_datetime(self.zone.clone()).strftime(period).to_string()));
            kept.extend(firsts.take(count as usize));
        }
        older.retain(|file| self.is_wanted() && !kept.contains(&file.taken_at));
        older
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(time: &str) -> FileName {
        FileName {
            taken_at: format!("{time}Z").parse().unwrap(),
            cluster: "a".into(),
            backup: "b".into(),
            tag: "0a".into(),
        }
    }

    fn kept(retention: Retention, zone: &str, times: &[&'static str]) -> Vec<&'static str> {
        let (files, zone) = (times.iter().map(|time| file(time)).collect::<Vec<_>>(), TimeZone::get(zone).unwrap());
        let expired = Pruning { retention, zone }.expired(&files[0], &files);
        times.iter().copied().filter(|time| !expired.contains(&&file(time))).collect()
    }

    #[test]
    fn each_rule_keeps_the_newest_of_its_periods_in_the_schedules_time_zone() {
        let times = [
            "2027-01-04T00:30",
            "2027-01-04T00:10",
            "2027-01-03T23:30",
            "2027-01-03T12:00",
            "2026-12-28T12:00",
            "2026-12-27T12:00",
            "2026-10-01T12:00",
        ];
        let none = Retention::default();
        for (retention, zone, expected) in [
            (none, "UTC", &[0, 1, 2, 3, 4, 5, 6][..]),
            (Retention { last: 2, ..none }, "UTC", &[0, 1]),
            (Retention { hourly: 3, ..none }, "UTC", &[0, 2, 3]),
            (Retention { daily: 2, ..none }, "UTC", &[0, 2]),
            (Retention { daily: 2, ..none }, "Europe/Berlin", &[0, 3]),
            (Retention { weekly: 3, ..none }, "UTC", &[0, 2, 5]),
            (Retention { last: 2, monthly: 12, ..none }, "UTC", &[0, 1, 4, 6]),
        ] {
            assert_eq!(
                kept(retention, zone, &times),
                expected.iter().map(|&at| times[at]).collect::<Vec<_>>(),
                "{retention:?}"
            );
        }
    }

    #[test]
    fn only_our_own_older_files_expire() {
        let (stored, old) = (file("2027-01-02T00:00"), file("2027-01-01T00:00"));
        let found = [
            FileName { tag: "0b".into(), ..old.clone() },
            FileName { backup: "c".into(), ..old.clone() },
            FileName { cluster: "c".into(), ..old.clone() },
            file("2030-01-01T00:00"),
            stored.clone(),
            old.clone(),
        ];
        let pruning = Pruning { retention: Retention { last: 1, ..Retention::default() }, zone: TimeZone::UTC };
        assert_eq!(pruning.expired(&stored, &found), [&old]);
    }

    #[test]
    fn a_name_is_ours_only_if_it_is_exact() {
        let name = "a_b_20270102T030405Z_0a.etcd.zst.age";
        assert_eq!(FileName::parse(name), Some(file("2027-01-02T03:04:05")));
        for other in
            [format!("{name}.keep"), format!("keep_{name}"), name.replace("0405", "045"), name.replace("01", "13")]
        {
            assert_eq!(FileName::parse(&other), None, "{other}");
        }
    }
}
